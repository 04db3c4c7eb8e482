//! DDL statements, from text to a schema change with its names qualified and its defaults filled in.
//!
//! A statement that builds on a definition looks it up here. All other checks of what exists are the engine's.

use std::collections::HashSet;

use super::cursor::{Cursor, choose_database};
use super::ddl_alter::{Clauses, Dropped};
use super::ddl_options::no_encryption;
use super::ddl_redefine::{leave_out_done, redefine};
use super::ddl_type::CollationChoice;
use super::{ddl_key, ddl_table};
use crate::error::{Code, Error, Result};
use crate::schema::{Alteration, DatabaseDef, Ddl, DdlSettings, EngineName, KeyKind, TableDef, TableName};
use crate::value::Collation;

/// The definitions that a statement may build on.
pub trait Definitions {
    /// The default collation of a database's tables.
    fn database_collation(&self, name: &str) -> Result<Collation>;
    fn table_def(&self, name: &TableName) -> Result<&TableDef>;

    /// Whether CREATE TABLE ... LIKE may copy this table's definition.
    fn check_copy(&self, _name: &TableName) -> Result<()> {
        Ok(())
    }
}

/// What a statement is read against.
#[derive(Clone, Copy)]
pub struct DdlContext<'a> {
    pub database: Option<&'a str>,
    pub definitions: &'a dyn Definitions,
    pub settings: &'a DdlSettings,
    pub default_engine: EngineName,
    /// ALTER TABLE passes over what the table has already: for a change that two clusters both made.
    pub may_be_done: bool,
}

impl<'a> DdlContext<'a> {
    pub fn new(database: Option<&'a str>, definitions: &'a dyn Definitions, settings: &'a DdlSettings) -> Self {
        Self { database, definitions, settings, default_engine: EngineName::default(), may_be_done: false }
    }
}

/// `None` if `sql` is not DDL.
pub fn parse_ddl(sql: &str, context: DdlContext) -> Result<Option<Ddl>> {
    Ok(parse_ddl_to_log(sql, context)?.map(|(ddl, _)| ddl))
}

/// Also returns the text for the binlog. It lacks the clauses that mean nothing here and that InnoDB may refuse.
pub fn parse_ddl_to_log(sql: &str, context: DdlContext) -> Result<Option<(Ddl, String)>> {
    let Some(cursor) = Cursor::open(sql, &["CREATE", "DROP", "ALTER", "TRUNCATE", "RENAME"])? else {
        return Ok(None);
    };
    let mut parser = Parser { cursor, context };
    let ddl = parser.statement()?;
    parser.cursor.expect_end()?;
    Ok(Some((ddl, parser.cursor.logged_text())))
}

struct Parser<'a> {
    cursor: Cursor<'a>,
    context: DdlContext<'a>,
}

impl<'a> Parser<'a> {
    fn statement(&mut self) -> Result<Ddl> {
        if self.cursor.accept("CREATE") {
            self.create()
        } else if self.cursor.accept("DROP") {
            self.drop()
        } else if self.cursor.accept("ALTER TABLE") {
            let name = self.table_name()?;
            let clauses = Clauses::parse(&mut self.cursor, self.context.settings.sql_mode)?;
            self.alteration(&name, clauses, false)
        } else if self.cursor.accept_any(&["ALTER DATABASE", "ALTER SCHEMA"]) {
            self.alter_database()
        } else if self.cursor.accept_any(&["TRUNCATE TABLE", "TRUNCATE"]) {
            Ok(Ddl::Truncate { name: self.table_name()? })
        } else if self.cursor.accept_any(&["RENAME TABLE", "RENAME TABLES"]) {
            self.rename_tables()
        } else if self.cursor.accept("ALTER") {
            Err(self.unsupported_object("ALTER"))
        } else {
            self.cursor.advance();
            Err(self.cursor.syntax_error())
        }
    }

    /// Names the kind of object, which may follow a DEFINER and the like.
    fn unsupported_object(&self, verb: &str) -> Error {
        let mut ahead = self.cursor.clone();
        while !ahead.at_end() {
            if let Err(error) = ahead.refuse(verb, &["VIEW", "TRIGGER", "PROCEDURE", "FUNCTION", "EVENT"]) {
                return error;
            } else if ahead.sees("TABLE") || ahead.sees("INDEX") {
                break;
            }
            ahead.advance();
        }
        self.cursor.unsupported(verb)
    }

    fn create(&mut self) -> Result<Ddl> {
        if self.cursor.accept_any(&["DATABASE", "SCHEMA"]) {
            let (if_not_exists, name) = (self.cursor.accept("IF NOT EXISTS"), self.cursor.database_name()?);
            let collation = self.database_options()?.resolve(self.context.settings.server_collation)?;
            Ok(Ddl::CreateDatabase { def: DatabaseDef { name, collation }, if_not_exists })
        } else if self.cursor.accept("TABLE") {
            let if_not_exists = self.cursor.accept("IF NOT EXISTS");
            Ok(Ddl::CreateTable { def: self.new_table()?, if_not_exists })
        } else if self.cursor.accept("UNIQUE INDEX") {
            self.create_index(KeyKind::Unique)
        } else if self.cursor.accept("INDEX") {
            self.create_index(KeyKind::Plain)
        } else {
            Err(self.unsupported_object("CREATE"))
        }
    }

    fn database_options(&mut self) -> Result<CollationChoice> {
        let mut choice = CollationChoice::default();
        while !self.cursor.at_end() {
            self.cursor.accept("DEFAULT");
            self.cursor.refuse("ALTER DATABASE", &["READ ONLY"])?;
            if self.cursor.accept_any(&["ENCRYPTION =", "ENCRYPTION"]) {
                no_encryption(&mut self.cursor)?;
            } else if !choice.accept_option(&mut self.cursor)? {
                return Err(self.cursor.syntax_error());
            }
        }
        Ok(choice)
    }

    fn alter_database(&mut self) -> Result<Ddl> {
        let is_named = self.cursor.sees_identifier() && !self.cursor.sees("CHARSET") && !self.cursor.sees("ENCRYPTION");
        let named = is_named.then(|| self.cursor.database_name()).transpose()?;
        if self.cursor.at_end() {
            return Err(self.cursor.syntax_error());
        }
        let choice = self.database_options()?;
        let name = choose_database(named.as_deref(), self.context.database)?.to_owned();
        let old = self.context.definitions.database_collation(&name).map_err(|error| match error.code() {
            Code::UNKNOWN_DATABASE => {
                Error::new(Code::ALTER_MISSING_DATABASE, format!("Database '{name}' doesn't exist"))
            }
            _ => error,
        })?;
        Ok(Ddl::AlterDatabase { def: DatabaseDef { name, collation: choice.resolve(old)? } })
    }

    fn new_table(&mut self) -> Result<TableDef> {
        let name = self.table_name()?;
        let in_parentheses = self.cursor.accept("( LIKE");
        if in_parentheses || self.cursor.accept("LIKE") {
            let model = self.table_name()?;
            if in_parentheses {
                self.cursor.expect(")")?;
            }
            if model == name {
                return Err(repeated_table(&name));
            }
            self.context.definitions.check_copy(&model)?;
            return Ok(TableDef { name, first_auto_increment: 1, ..self.existing_table(&model)?.clone() });
        }
        let collation = self.context.definitions.database_collation(&name.database)?;
        let mut def = TableDef::new(name, collation, Vec::new(), Vec::new());
        def.labels.engine = self.context.default_engine;
        ddl_table::table_def(&mut self.cursor, def, self.context.settings)
    }

    fn existing_table(&self, name: &TableName) -> Result<&'a TableDef> {
        self.context.definitions.database_collation(&name.database)?;
        self.context.definitions.table_def(name)
    }

    fn create_index(&mut self, kind: KeyKind) -> Result<Ddl> {
        let index = self.cursor.identifier()?;
        let type_at = ddl_key::index_type(&mut self.cursor)?;
        self.cursor.expect("ON")?;
        let name = self.table_name()?;
        let keys = vec![ddl_key::parts_and_options(&mut self.cursor, kind, Some(index), type_at)?];
        self.alteration(&name, Clauses { keys, ..Clauses::default() }, true)
    }

    fn alteration(&mut self, name: &TableName, mut clauses: Clauses, is_index_statement: bool) -> Result<Ddl> {
        while is_index_statement && clauses.accept_method(&mut self.cursor)? {}
        self.cursor.expect_end()?;
        let new_name = clauses.new_name.as_ref().map(|name| name.qualify(self.context.database)).transpose()?;
        let is_renamed = self.context.may_be_done && self.existing_table(name).is_err();
        let from = self.existing_table(new_name.as_ref().filter(|_| is_renamed).unwrap_or(name))?;
        let only_renames = !is_index_statement && !clauses.redefines;
        if self.context.may_be_done {
            leave_out_done(&mut clauses, from);
        }
        let (mut to, reshape) = redefine(from, clauses, self.context.settings)?;
        to.name = new_name.unwrap_or(to.name);
        Ok(Ddl::AlterTable(Box::new(Alteration { from: from.clone(), to, reshape, is_index_statement, only_renames })))
    }

    fn rename_tables(&mut self) -> Result<Ddl> {
        let pairs = self.cursor.list(|cursor| {
            let old = cursor.table_reference()?.qualify(self.context.database)?;
            cursor.expect("TO")?;
            Ok((old, cursor.table_reference()?.qualify(self.context.database)?))
        })?;
        Ok(Ddl::RenameTables { pairs })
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
            self.alteration(&name, Clauses { dropped_keys: vec![(Dropped::Key, index)], ..Clauses::default() }, true)
        } else if self.cursor.accept("VIEW IF EXISTS") {
            // Dump files and migrations clear the way with it. There never is one.
            self.cursor.list(|cursor| cursor.table_reference()?.qualify(self.context.database))?;
            Ok(Ddl::DropTables { names: Vec::new(), if_exists: true })
        } else {
            Err(self.cursor.unsupported("DROP"))
        }
    }

    fn drop_tables(&mut self) -> Result<Ddl> {
        let if_exists = self.cursor.accept("IF EXISTS");
        let names = self.cursor.list(|cursor| cursor.table_reference()?.qualify(self.context.database))?;
        let mut seen = HashSet::new();
        if let Some(name) = names.iter().find(|&name| !seen.insert(name)) {
            return Err(repeated_table(name));
        }
        // MySQL gives these no meaning either.
        self.cursor.accept_any(&["RESTRICT", "CASCADE"]);
        Ok(Ddl::DropTables { names, if_exists })
    }

    fn table_name(&mut self) -> Result<TableName> {
        self.cursor.table_reference()?.qualify(self.context.database)
    }
}

fn repeated_table(name: &TableName) -> Error {
    Error::new(Code::REPEATED_TABLE, format!("Not unique table/alias: '{}'", name.table))
}

#[cfg(test)]
#[path = "ddl_tests.rs"]
mod tests;
