//! Table options, as CREATE TABLE and ALTER TABLE spell them.

use super::cursor::Cursor;
use super::ddl_key;
use super::ddl_type::CollationChoice;
use crate::error::{Code, Error, Result};
use crate::schema::{EngineName, TableDef};
use crate::value::SqlMode;

const MAX_COMMENT_CHARS: usize = 2048;
/// They tune the files and statistics of MySQL's engines, and no statement's answer depends on them.
const HINTS: &[&str] = &[
    "MAX_ROWS",
    "MIN_ROWS",
    "AVG_ROW_LENGTH",
    "PACK_KEYS",
    "CHECKSUM",
    "DELAY_KEY_WRITE",
    "STATS_PERSISTENT",
    "STATS_AUTO_RECALC",
    "STATS_SAMPLE_PAGES",
];
const ROW_FORMATS: &[&str] = &["DYNAMIC", "COMPACT", "COMPRESSED", "REDUNDANT", "FIXED"];
/// They have no transactions, or keep their rows elsewhere.
const OTHER_ENGINES: &str = "MyISAM MEMORY HEAP CSV ARCHIVE BLACKHOLE MERGE MRG_MYISAM FEDERATED";

#[derive(Default)]
pub(super) struct TableOptions {
    pub collation: CollationChoice,
    pub auto_increment: Option<u64>,
    engine: Option<EngineName>,
    comment: Option<String>,
    row_format: Option<Option<String>>,
}

impl TableOptions {
    /// Takes one option, if one comes next.
    pub fn accept(&mut self, cursor: &mut Cursor, mode: SqlMode) -> Result<bool> {
        let mut option = |names: &[&str]| {
            let found = cursor.accept_any(names);
            if found {
                cursor.accept("=");
            }
            found
        };
        if option(&["ENGINE"]) {
            match find_engine(&cursor.word_or_string()?) {
                Ok(engine) => self.engine = Some(engine),
                Err(error) if mode.has(SqlMode::NO_ENGINE_SUBSTITUTION) => return Err(error),
                Err(_) => {}
            }
        } else if option(&["AUTO_INCREMENT"]) {
            self.auto_increment = Some(cursor.number::<u64>()?.max(1));
        } else if option(&["COMMENT"]) {
            self.comment = Some(ddl_key::comment(cursor, MAX_COMMENT_CHARS, Code::TABLE_COMMENT_TOO_LONG)?);
        } else if option(&["ROW_FORMAT"]) {
            let format = ROW_FORMATS.iter().find(|format| cursor.accept(format));
            match format {
                None => cursor.expect("DEFAULT")?,
                Some(&"DYNAMIC") => {}
                Some(_) => cursor.log_last_as("DEFAULT"),
            }
            self.row_format = Some(format.map(|&format| format.into()));
        } else if option(&["KEY_BLOCK_SIZE"]) {
            cursor.number::<u64>()?;
            cursor.log_last_as("0");
        } else if option(HINTS) {
            if !cursor.accept("DEFAULT") {
                cursor.number::<u64>()?;
            }
        } else if option(&["ENCRYPTION"]) {
            no_encryption(cursor)?;
        } else if cursor.accept("DEFAULT") {
            return self.collation.accept_option(cursor)?.then_some(true).ok_or_else(|| cursor.syntax_error());
        } else {
            let elsewhere = ["TABLESPACE", "DATA DIRECTORY", "INDEX DIRECTORY", "STORAGE", "COMPRESSION", "UNION"];
            cursor.refuse("the table option", &elsewhere)?;
            return self.collation.accept_option(cursor);
        }
        Ok(true)
    }

    pub fn apply(&self, def: &mut TableDef) -> Result<()> {
        def.collation = self.collation.resolve(def.collation)?;
        def.first_auto_increment = self.auto_increment.unwrap_or(def.first_auto_increment);
        def.labels.engine = self.engine.unwrap_or(def.labels.engine);
        self.comment.iter().for_each(|comment| def.labels.comment.clone_from(comment));
        self.row_format.iter().for_each(|format| def.labels.row_format.clone_from(format));
        Ok(())
    }
}

pub fn find_engine(name: &str) -> Result<EngineName> {
    let is_any = |names: &str| names.split(' ').any(|known| known.eq_ignore_ascii_case(name));
    if is_any("InnoDB") {
        Ok(EngineName::InnoDb)
    } else if is_any("NDB NDBCLUSTER") {
        Ok(EngineName::Ndb)
    } else if is_any(OTHER_ENGINES) {
        Err(Error::unsupported(format_args!("ENGINE={name}")))
    } else {
        Err(Error::new(Code::UNKNOWN_ENGINE, format!("Unknown storage engine '{name:.64}'")))
    }
}

/// The string after ENCRYPTION.
pub(super) fn no_encryption(cursor: &mut Cursor) -> Result<()> {
    cursor.string()?.eq_ignore_ascii_case("N").then_some(()).ok_or_else(|| Error::unsupported("ENCRYPTION"))
}
