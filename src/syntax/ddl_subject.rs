//! What a replicated statement is about, read from its first words. The rest need not be supported.

use super::cursor::Cursor;
use crate::error::Result;
use crate::schema::{Filters, TableName};

#[derive(Debug, PartialEq, Eq)]
pub enum Subject {
    Database(String),
    Tables(Vec<TableName>),
    /// Old and new names, of RENAME TABLE or of an ALTER TABLE that renames.
    Renames(Vec<(TableName, TableName)>),
    /// A partitioned table, and the one that ALTER TABLE ... EXCHANGE PARTITION swaps rows with.
    Exchange([TableName; 2]),
    /// A trigger, a routine or an event of this database.
    Program(String),
    /// It changes neither rows nor definitions, as SAVEPOINT and ANALYZE TABLE.
    Nothing,
    Other,
}

impl Subject {
    pub fn passes(&self, filters: &Filters, current_database: Option<&str>) -> bool {
        match self {
            Self::Database(name) | Self::Program(name) => filters.admits_database_statement(name),
            Self::Tables(names) => names.iter().any(|name| filters.admits_table(name)),
            Self::Exchange(names) => names.iter().any(|name| filters.admits_table(name)),
            Self::Renames(pairs) => {
                let renames = filters.sort_renames(pairs);
                !renames.kept.is_empty() || renames.entering.is_some()
            }
            Self::Nothing | Self::Other => current_database.is_none_or(|name| filters.admits_database(name)),
        }
    }
}

const PROGRAMS: &[&str] = &["TRIGGER", "PROCEDURE", "FUNCTION", "EVENT"];
const WITHOUT_EFFECT: &[&str] = &["SAVEPOINT", "ANALYZE", "OPTIMIZE", "REPAIR", "FLUSH"];

pub fn subject(sql: &str, current_database: Option<&str>) -> Subject {
    if matches!(Cursor::open(sql, WITHOUT_EFFECT), Ok(Some(_))) {
        return Subject::Nothing;
    }
    let cursor = Cursor::open(sql, &["CREATE", "DROP", "ALTER", "TRUNCATE", "RENAME"]).ok().flatten();
    cursor.and_then(|mut cursor| read(&mut cursor, current_database).ok()).unwrap_or(Subject::Other)
}

fn read(cursor: &mut Cursor, current_database: Option<&str>) -> Result<Subject> {
    let table = |cursor: &mut Cursor| cursor.table_reference()?.qualify(current_database);
    let [is_truncate, is_rename, is_alter] = ["TRUNCATE", "RENAME", "ALTER TABLE"].map(|verb| cursor.sees(verb));
    cursor.advance();
    cursor.accept_any(&["TEMPORARY", "UNIQUE", "FULLTEXT", "SPATIAL"]);
    if cursor.accept_any(&["OR REPLACE", "ALGORITHM", "DEFINER", "SQL SECURITY"]) {
        while !cursor.at_end() && !cursor.sees("VIEW") && !PROGRAMS.iter().any(|kind| cursor.sees(kind)) {
            cursor.advance();
        }
    }
    if cursor.accept_any(&["DATABASE", "SCHEMA"]) {
        cursor.accept_any(&["IF NOT EXISTS", "IF EXISTS"]);
        let is_named = cursor.sees_identifier() && !cursor.sees("CHARSET") && !cursor.sees("ENCRYPTION");
        let name = if is_named { cursor.database_name()? } else { current_database.unwrap_or_default().into() };
        Ok(Subject::Database(name))
    } else if !is_truncate && cursor.accept_any(PROGRAMS) {
        cursor.accept_any(&["IF NOT EXISTS", "IF EXISTS"]);
        Ok(Subject::Program(table(cursor)?.database))
    } else if cursor.accept_any(&["TABLE", "TABLES"]) || is_truncate || cursor.accept("VIEW") {
        cursor.accept_any(&["IF NOT EXISTS", "IF EXISTS"]);
        let mut tables = vec![table(cursor)?];
        while cursor.accept_any(&[",", "TO"]) {
            tables.push(table(cursor)?);
        }
        // The word is reserved, so it is a name only after a dot. The last clause wins.
        while is_alter && !cursor.at_end() {
            if cursor.accept("RENAME") && !cursor.accept_any(&["COLUMN", "INDEX", "KEY"]) {
                cursor.accept_any(&["TO", "AS", "="]);
                tables.splice(1.., [table(cursor)?]);
            } else if cursor.accept("WITH TABLE") {
                return Ok(Subject::Exchange([tables.swap_remove(0), table(cursor)?]));
            } else if !cursor.accept(". RENAME") {
                cursor.advance();
            }
        }
        Ok(match tables.as_chunks() {
            (pairs, []) if is_rename || is_alter => Subject::Renames(pairs.iter().cloned().map(Into::into).collect()),
            _ => Subject::Tables(tables),
        })
    } else {
        cursor.expect("INDEX")?;
        while !cursor.at_end() && !cursor.accept("ON") {
            cursor.advance();
        }
        Ok(Subject::Tables(vec![table(cursor)?]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_found_in_statements_that_are_not_supported() {
        let tables =
            |names: &[(&str, &str)]| Subject::Tables(names.iter().map(|it| TableName::new(it.0, it.1)).collect());
        let renamed = || Subject::Renames(vec![(TableName::new("d", "a"), TableName::new("e", "b"))]);
        for (sql, expected) in [
            ("CREATE TABLE IF NOT EXISTS t (g GEOMETRY)", tables(&[("d", "t")])),
            ("create fulltext index i on e.t (c)", tables(&[("e", "t")])),
            ("RENAME TABLE a TO e.b", renamed()),
            ("ALTER TABLE a RENAME KEY i TO j, ADD g GEOMETRY, RENAME c, RENAME AS e.b", renamed()),
            ("ALTER TABLE d.rename RENAME COLUMN a TO b", tables(&[("d", "rename")])),
            (
                "ALTER TABLE e.p EXCHANGE PARTITION p0 WITH TABLE t",
                Subject::Exchange([TableName::new("e", "p"), TableName::new("d", "t")]),
            ),
            ("TRUNCATE t", tables(&[("d", "t")])),
            ("ALTER SCHEMA CHARSET latin1", Subject::Database("d".into())),
            ("DROP DATABASE IF EXISTS e", Subject::Database("e".into())),
            ("SAVEPOINT `a`", Subject::Nothing),
            ("CREATE ALGORITHM=MERGE DEFINER=`a`@`%` SQL SECURITY DEFINER VIEW e.v AS SELECT 1", tables(&[("e", "v")])),
            ("DROP TRIGGER IF EXISTS e.t", Subject::Program("e".into())),
            ("TRUNCATE event", tables(&[("d", "event")])),
            ("CREATE TABLESPACE s", Subject::Other),
        ] {
            assert_eq!(subject(sql, Some("d")), expected, "{sql}");
        }
    }
}
