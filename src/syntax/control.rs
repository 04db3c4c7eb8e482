//! The grammar of statements that steer transactions and locks.

use super::parser::Parser;
use super::statement::{Characteristics, Control};
use crate::error::{Error, Result};

/// How they begin.
pub const VERBS: &[&str] = &[
    "USE",
    "BEGIN",
    "START TRANSACTION",
    "COMMIT",
    "ROLLBACK",
    "SAVEPOINT",
    "RELEASE",
    "SET TRANSACTION",
    "LOCK TABLES",
    "LOCK TABLE",
    "UNLOCK TABLES",
    "UNLOCK TABLE",
];

impl Parser<'_> {
    pub fn control(&mut self) -> Result<Control> {
        Ok(if self.accept("USE") {
            Control::Use(self.word()?)
        } else if self.accept_any(&["BEGIN WORK", "BEGIN"]) {
            Control::Begin { read_only: None, with_snapshot: false }
        } else if self.accept("START TRANSACTION") {
            self.start()?
        } else if self.accept("SAVEPOINT") {
            Control::Savepoint(self.identifier()?)
        } else if self.accept("RELEASE SAVEPOINT") {
            Control::Release(self.identifier()?)
        } else if self.accept_any(&["ROLLBACK TO", "ROLLBACK WORK TO"]) {
            self.accept("SAVEPOINT");
            Control::RollbackTo(self.identifier()?)
        } else if self.accept("SET TRANSACTION") {
            Control::Characterize(self.characteristics()?)
        } else if self.accept_any(&["LOCK TABLES", "LOCK TABLE"]) {
            Control::LockTables(self.list(|parser| Ok((parser.target()?.table, parser.locks_for_writing()?)))?)
        } else if self.accept_any(&["UNLOCK TABLES", "UNLOCK TABLE"]) {
            Control::UnlockTables
        } else {
            self.end()?
        })
    }

    fn access_mode(&mut self) -> Option<bool> {
        let read_only = self.sees("READ ONLY");
        self.accept_any(&["READ ONLY", "READ WRITE"]).then_some(read_only)
    }

    fn start(&mut self) -> Result<Control> {
        let (mut read_only, mut with_snapshot) = (None, false);
        let option = |parser: &mut Self| {
            match parser.access_mode() {
                Some(mode) if read_only.is_none_or(|known| known == mode) => read_only = Some(mode),
                None if parser.accept("WITH CONSISTENT SNAPSHOT") => with_snapshot = true,
                _ => return Err(parser.syntax_error()),
            }
            Ok(())
        };
        if !self.at_end() {
            self.list(option)?;
        }
        Ok(Control::Begin { read_only, with_snapshot })
    }

    fn end(&mut self) -> Result<Control> {
        let commits = self.accept("COMMIT");
        if !commits {
            self.expect("ROLLBACK")?;
        }
        self.accept("WORK");
        let chains = !self.accept("AND NO CHAIN") && self.accept("AND CHAIN");
        if !self.accept("NO RELEASE") && self.sees("RELEASE") {
            return Err(Error::unsupported("COMMIT RELEASE and ROLLBACK RELEASE"));
        }
        Ok(Control::End { commits, chains })
    }

    pub fn characteristics(&mut self) -> Result<Characteristics> {
        let mut given = Characteristics::default();
        self.list(|parser| {
            parser.refuse(&["ISOLATION LEVEL SERIALIZABLE", "ISOLATION LEVEL READ UNCOMMITTED"])?;
            let repeats = parser.sees("ISOLATION LEVEL REPEATABLE READ");
            let earlier =
                match parser.accept_any(&["ISOLATION LEVEL REPEATABLE READ", "ISOLATION LEVEL READ COMMITTED"]) {
                    true => given.repeatable_read.replace(repeats),
                    false => given.read_only.replace(parser.access_mode().ok_or_else(|| parser.syntax_error())?),
                };
            earlier.map_or(Ok(()), |_| Err(parser.syntax_error()))
        })?;
        Ok(given)
    }

    fn locks_for_writing(&mut self) -> Result<bool> {
        if self.accept_any(&["READ LOCAL", "READ"]) {
            return Ok(false);
        }
        self.accept("LOW_PRIORITY");
        self.expect("WRITE").map(|()| true)
    }
}
