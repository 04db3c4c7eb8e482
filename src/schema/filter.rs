//! Which databases and tables are logged or applied, by MySQL's `binlog-*` and `replicate-*` rules.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::TableName;
use crate::error::{Code, Error, Result};
use crate::value::Collation;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FilterKind {
    DoDb,
    IgnoreDb,
    DoTable,
    IgnoreTable,
    WildDoTable,
    WildIgnoreTable,
}

impl FilterKind {
    pub const NAMED: [(&str, Self); 6] = [
        ("REPLICATE_DO_DB", Self::DoDb),
        ("REPLICATE_IGNORE_DB", Self::IgnoreDb),
        ("REPLICATE_DO_TABLE", Self::DoTable),
        ("REPLICATE_IGNORE_TABLE", Self::IgnoreTable),
        ("REPLICATE_WILD_DO_TABLE", Self::WildDoTable),
        ("REPLICATE_WILD_IGNORE_TABLE", Self::WildIgnoreTable),
    ];
}

/// For each kind its rules: a database, `database.table`, or a LIKE pattern for that.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filters([Vec<String>; 6]);

/// The pairs of one statement's renames, as a filter sees them.
pub struct Renames {
    /// Those of tables that passed it before the statement. A name in between that does not pass is replaced, as
    /// a replica may lack its database.
    pub kept: Vec<(TableName, TableName)>,
    /// The first and the last name of a table that passes only afterwards, and of each that passed only before.
    pub entering: Option<(TableName, TableName)>,
    pub leaving: Vec<(TableName, TableName)>,
    /// Whether some table passes both before and afterwards.
    pub has_staying: bool,
}

impl Filters {
    /// The names that a table has in between do not count, so a swap may use any.
    pub fn sort_renames(&self, pairs: &[(TableName, TableName)]) -> Renames {
        // By each table's present name: its first one, and its last pair in `kept`.
        let (mut tables, mut kept) = (BTreeMap::new(), Vec::<(TableName, TableName)>::new());
        for (old, new) in pairs {
            let (first, earlier) = tables.remove(old).unwrap_or((old, None::<usize>));
            let place = self.admits_table(first).then_some(kept.len());
            let mut old = old.clone();
            if let Some(earlier) = earlier.filter(|_| !self.admits_table(&old)) {
                old = TableName::new(&first.database, format!("epochline_rename_{earlier}"));
                kept[earlier].1.clone_from(&old);
            }
            kept.extend(place.map(|_| (old, new.clone())));
            tables.insert(new, (first, place));
        }
        let [entering, leaving, staying] = [[false, true], [true, false], [true, true]].map(|wanted| {
            let moves = tables.iter().map(|(&last, &(first, _))| (first.clone(), last.clone()));
            moves
                .filter(|(first, last)| [first, last].map(|name| self.admits_table(name)) == wanted)
                .collect::<Vec<_>>()
        });
        Renames { kept, entering: entering.into_iter().next(), leaving, has_staying: !staying.is_empty() }
    }

    pub fn rules(&self, kind: FilterKind) -> &[String] {
        &self.0[kind as usize]
    }

    pub fn clear(&mut self, kind: FilterKind) {
        self.0[kind as usize].clear();
    }

    pub fn add(&mut self, kind: FilterKind, rule: &str) -> Result<()> {
        if !matches!(kind, FilterKind::DoDb | FilterKind::IgnoreDb) && !rule.contains('.') {
            let message =
                "Supplied filter list contains a value which is not in the required format 'db_pattern.table_pattern'";
            return Err(Error::new(Code::INVALID_FILTER, message));
        }
        self.0[kind as usize].push(rule.into());
        Ok(())
    }

    fn matches(&self, kind: FilterKind, name: &str) -> bool {
        let is_wild = matches!(kind, FilterKind::WildDoTable | FilterKind::WildIgnoreTable);
        let is_like = |rule: &str| Collation::Utf8mb4Bin.like(name.as_bytes(), rule.as_bytes(), b"\\") == Some(true);
        self.rules(kind).iter().any(|rule| if is_wild { is_like(rule) } else { rule == name })
    }

    /// By the rules about databases alone.
    pub fn admits_database(&self, database: &str) -> bool {
        match self.rules(FilterKind::DoDb) {
            [] => !self.matches(FilterKind::IgnoreDb, database),
            _ => self.matches(FilterKind::DoDb, database),
        }
    }

    /// For CREATE, ALTER and DROP DATABASE, which a pattern for all of a database's tables also covers.
    pub fn admits_database_statement(&self, database: &str) -> bool {
        use FilterKind::{DoDb, IgnoreDb, WildDoTable, WildIgnoreTable};
        let all_tables = format!("{database}.");
        match self.rules(DoDb).len() + self.rules(IgnoreDb).len() {
            0 if self.matches(WildDoTable, &all_tables) => true,
            0 => !self.matches(WildIgnoreTable, &all_tables) && self.rules(WildDoTable).is_empty(),
            _ => self.admits_database(database),
        }
    }

    pub fn admits_table(&self, name: &TableName) -> bool {
        use FilterKind::{DoTable, IgnoreTable, WildDoTable, WildIgnoreTable};
        let verdicts = [(DoTable, true), (IgnoreTable, false), (WildDoTable, true), (WildIgnoreTable, false)];
        let first_match = verdicts.into_iter().find(|&(kind, _)| self.matches(kind, &name.to_string()));
        let otherwise = self.rules(DoTable).is_empty() && self.rules(WildDoTable).is_empty();
        self.admits_database(&name.database) && first_match.map_or(otherwise, |(_, admits)| admits)
    }
}
