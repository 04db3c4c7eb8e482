//! DDL statements, from text to a schema change with its names qualified and its defaults filled in.
//!
//! Whether the databases, tables and indexes exist is the engine's business.

use std::collections::HashSet;

use super::cursor::Cursor;
use super::ddl_key::{self, Key};
use super::ddl_table;
use super::ddl_type::CollationChoice;
use crate::error::{Code, Error, Result};
use crate::schema::{Alteration, DatabaseDef, Ddl, TableName};
use crate::value::Collation;

/// `None` if `sql` is not DDL.
pub fn parse_ddl(
    sql: &str,
    current_database: Option<&str>,
    database_collation: impl Fn(&str) -> Option<Collation>,
    server_collation: Collation,
) -> Result<Option<Ddl>> {
    let Some(cursor) = Cursor::open(sql, &["CREATE", "DROP", "ALTER", "TRUNCATE", "RENAME"])? else {
        return Ok(None);
    };
    let mut parser = Parser { cursor, current_database, database_collation: &database_collation, server_collation };
    let ddl = parser.statement()?;
    parser.cursor.expect_end()?;
    Ok(Some(ddl))
}

struct Parser<'a> {
    cursor: Cursor<'a>,
    current_database: Option<&'a str>,
    database_collation: &'a dyn Fn(&str) -> Option<Collation>,
    server_collation: Collation,
}

impl Parser<'_> {
    fn statement(&mut self) -> Result<Ddl> {
        if self.cursor.accept("CREATE") {
            self.create()
        } else if self.cursor.accept("DROP") {
            self.drop()
        } else if self.cursor.accept("ALTER TABLE") {
            let name = self.table_name()?;
            let alterations = self.cursor.list(alteration)?;
            Ok(Ddl::AlterTable { name, alterations: drops_first(alterations.into_iter().flatten().collect()) })
        } else if self.cursor.accept_any(&["TRUNCATE TABLE", "TRUNCATE"]) {
            Ok(Ddl::Truncate { name: self.table_name()? })
        } else if self.cursor.accept("ALTER") {
            Err(self.cursor.unsupported("ALTER"))
        } else {
            self.cursor.expect("RENAME")?;
            Err(self.cursor.unsupported("RENAME"))
        }
    }

    fn create(&mut self) -> Result<Ddl> {
        if self.cursor.accept_any(&["DATABASE", "SCHEMA"]) {
            self.create_database()
        } else if self.cursor.accept("TABLE") {
            let if_not_exists = self.cursor.accept("IF NOT EXISTS");
            let name = self.table_name()?;
            let inherited = (self.database_collation)(&name.database)
                .ok_or_else(|| Error::new(Code::UNKNOWN_DATABASE, format!("Unknown database '{}'", name.database)))?;
            Ok(Ddl::CreateTable { def: ddl_table::table_def(&mut self.cursor, name, inherited)?, if_not_exists })
        } else if self.cursor.accept("UNIQUE INDEX") {
            self.create_index(true)
        } else if self.cursor.accept("INDEX") {
            self.create_index(false)
        } else {
            Err(self.cursor.unsupported("CREATE"))
        }
    }

    fn create_database(&mut self) -> Result<Ddl> {
        let if_not_exists = self.cursor.accept("IF NOT EXISTS");
        let name = self.cursor.database_name()?;
        let mut choice = CollationChoice::default();
        while !self.cursor.at_end() {
            self.cursor.accept("DEFAULT");
            if self.cursor.accept("ENCRYPTION") {
                self.cursor.accept("=");
                if !self.cursor.string()?.eq_ignore_ascii_case("N") {
                    return Err(Error::unsupported("ENCRYPTION"));
                }
            } else if !choice.accept_option(&mut self.cursor)? {
                return Err(self.cursor.syntax_error());
            }
        }
        let def = DatabaseDef { name, collation: choice.resolve(self.server_collation)? };
        Ok(Ddl::CreateDatabase { def, if_not_exists })
    }

    fn create_index(&mut self, unique: bool) -> Result<Ddl> {
        let index = self.cursor.identifier()?;
        ddl_key::index_type(&mut self.cursor)?;
        self.cursor.expect("ON")?;
        let name = self.table_name()?;
        let columns = ddl_key::columns_and_options(&mut self.cursor)?;
        while method_hint(&mut self.cursor)? {}
        Ok(Ddl::AlterTable { name, alterations: vec![Alteration::AddIndex { name: Some(index), columns, unique }] })
    }

    fn drop(&mut self) -> Result<Ddl> {
        if self.cursor.accept_any(&["DATABASE", "SCHEMA"]) {
            let if_exists = self.cursor.accept("IF EXISTS");
            Ok(Ddl::DropDatabase { name: self.cursor.database_name()?, if_exists })
        } else if self.cursor.accept_any(&["TABLE", "TABLES"]) {
            self.drop_tables()
        } else if self.cursor.accept("INDEX") {
            let index = self.cursor.identifier()?;
            self.cursor.expect("ON")?;
            let name = self.table_name()?;
            while method_hint(&mut self.cursor)? {}
            Ok(Ddl::AlterTable { name, alterations: vec![Alteration::DropIndex { name: index }] })
        } else {
            Err(self.cursor.unsupported("DROP"))
        }
    }

    fn drop_tables(&mut self) -> Result<Ddl> {
        let if_exists = self.cursor.accept("IF EXISTS");
        let names = self.cursor.list(|cursor| cursor.table_reference()?.qualify(self.current_database))?;
        let mut seen = HashSet::new();
        if let Some(name) = names.iter().find(|&name| !seen.insert(name)) {
            return Err(Error::new(Code::REPEATED_TABLE, format!("Not unique table/alias: '{}'", name.table)));
        }
        // MySQL gives these no meaning either.
        self.cursor.accept_any(&["RESTRICT", "CASCADE"]);
        Ok(Ddl::DropTables { names, if_exists })
    }

    fn table_name(&mut self) -> Result<TableName> {
        self.cursor.table_reference()?.qualify(self.current_database)
    }
}

/// One item of ALTER TABLE; `None` for a hint.
fn alteration(cursor: &mut Cursor) -> Result<Option<Alteration>> {
    if cursor.accept("ADD") {
        match ddl_key::accept_key(cursor)? {
            Some(Key::Secondary(index)) => Ok(Some(index)),
            Some(Key::Primary(_)) => Err(Error::unsupported("ALTER TABLE ADD PRIMARY KEY")),
            None => Err(Error::unsupported("ALTER TABLE ADD COLUMN")),
        }
    } else if cursor.accept_any(&["DROP INDEX", "DROP KEY"]) {
        Ok(Some(Alteration::DropIndex { name: cursor.identifier()? }))
    } else if cursor.accept("DROP") {
        cursor.refuse("ALTER TABLE DROP", &["PRIMARY KEY", "FOREIGN KEY", "CHECK", "CONSTRAINT", "PARTITION"])?;
        Err(Error::unsupported("ALTER TABLE DROP COLUMN"))
    } else if method_hint(cursor)? {
        Ok(None)
    } else {
        Err(cursor.unsupported("ALTER TABLE"))
    }
}

/// In MySQL a DROP refers to the table as it was, wherever it stands in the statement.
fn drops_first(mut alterations: Vec<Alteration>) -> Vec<Alteration> {
    alterations.sort_by_key(|alteration| !matches!(alteration, Alteration::DropIndex { .. }));
    alterations
}

/// ALGORITHM and LOCK, but not the values that demand a change beside running writers.
fn method_hint(cursor: &mut Cursor) -> Result<bool> {
    let (option, allowed) = if cursor.accept("ALGORITHM") {
        ("ALGORITHM =", ["DEFAULT", "COPY", "INPLACE"])
    } else if cursor.accept("LOCK") {
        ("LOCK =", ["DEFAULT", "SHARED", "EXCLUSIVE"])
    } else {
        return Ok(false);
    };
    cursor.accept("=");
    if cursor.accept_any(&allowed) { Ok(true) } else { Err(cursor.unsupported(option)) }
}

#[cfg(test)]
#[path = "ddl_tests.rs"]
mod tests;
