//! The grammar of ALTER TABLE. `ddl_redefine` works out what its clauses make of a table.

use super::cursor::{Cursor, TableReference};
use super::ddl_column::{ColumnSpec, DefaultSpec};
use super::ddl_key;
use super::ddl_options::TableOptions;
use super::ddl_partition::Partitioning;
use super::ddl_type::CollationChoice;
use crate::error::{Code, Error, Result};
use crate::schema::{KeySpec, PRIMARY};
use crate::value::SqlMode;

const PARTITION_VERBS: &[&str] =
    &["REORGANIZE", "COALESCE", "EXCHANGE", "REBUILD", "OPTIMIZE", "ANALYZE", "CHECK", "REPAIR", "TRUNCATE"];

/// As in MySQL, clauses name the table's columns and keys as they were, wherever they stand in the statement.
#[derive(Default)]
pub(super) struct Clauses {
    pub columns: Vec<ColumnClause>,
    pub edits: Vec<(String, ColumnEdit)>,
    pub dropped_columns: Vec<String>,
    pub keys: Vec<KeySpec>,
    pub dropped_keys: Vec<(Dropped, String)>,
    pub renamed_keys: Vec<(String, String)>,
    pub options: TableOptions,
    pub convert_to: Option<CollationChoice>,
    pub new_name: Option<TableReference>,
    pub partitioning: Option<Partitioning>,
    /// LOCK=NONE.
    pub must_not_block: bool,
    /// Some clause is about columns, keys or options.
    pub redefines: bool,
}

/// ADD, MODIFY or CHANGE.
pub(super) struct ColumnClause {
    pub replaces: Option<String>,
    pub spec: ColumnSpec,
    pub place: Option<Place>,
}

pub(super) enum Place {
    First,
    After(String),
}

pub(super) enum ColumnEdit {
    Rename(String),
    Default(Option<DefaultSpec>),
}

/// What a DROP calls the key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dropped {
    Key,
    Constraint,
    ForeignKey,
    Check,
}

impl Clauses {
    pub fn parse(cursor: &mut Cursor, mode: SqlMode) -> Result<Self> {
        let mut clauses = Self::default();
        if !cursor.at_end() && !cursor.sees("PARTITION BY") && !cursor.sees("REMOVE PARTITIONING") {
            cursor.list(|cursor| clauses.clause(cursor, mode))?;
        }
        let start = cursor.position();
        if cursor.accept("REMOVE PARTITIONING") {
            cursor.leave_unlogged(start);
        } else {
            clauses.partitioning = Partitioning::accept(cursor)?;
        }
        Ok(clauses)
    }

    fn clause(&mut self, cursor: &mut Cursor, mode: SqlMode) -> Result<()> {
        cursor.refuse("ALTER TABLE", &["ADD PARTITION", "DROP PARTITION", "ORDER BY", "DISCARD", "IMPORT"])?;
        cursor.refuse("ALTER TABLE", &["ALTER INDEX", "ALTER CHECK", "ALTER CONSTRAINT"])?;
        cursor.refuse("ALTER TABLE", PARTITION_VERBS)?;
        let renames_table =
            cursor.sees("RENAME") && !["RENAME COLUMN", "RENAME INDEX", "RENAME KEY"].iter().any(|it| cursor.sees(it));
        self.redefines |= !renames_table && !cursor.sees("DISABLE") && !cursor.sees("ENABLE");
        if cursor.accept("ADD") {
            self.add(cursor)?;
        } else if cursor.accept("DROP") {
            self.drop(cursor)?;
        } else if cursor.accept_any(&["MODIFY COLUMN", "MODIFY"]) {
            let spec = ColumnSpec::parse(cursor, &mut self.keys)?;
            self.columns.push(ColumnClause { replaces: Some(spec.name.clone()), spec, place: place(cursor)? });
        } else if cursor.accept_any(&["CHANGE COLUMN", "CHANGE"]) {
            let (replaces, spec) = (Some(cursor.identifier()?), ColumnSpec::parse(cursor, &mut self.keys)?);
            self.columns.push(ColumnClause { replaces, spec, place: place(cursor)? });
        } else if cursor.accept_any(&["ALTER COLUMN", "ALTER"]) {
            let name = cursor.identifier()?;
            cursor.refuse("ALTER COLUMN", &["SET VISIBLE", "SET INVISIBLE"])?;
            let default = match cursor.accept("DROP DEFAULT") {
                true => None,
                false => Some(cursor.expect("SET DEFAULT").and_then(|()| DefaultSpec::parse(cursor))?),
            };
            self.edits.push((name, ColumnEdit::Default(default)));
        } else if cursor.accept("RENAME") {
            self.rename(cursor)?;
        } else if cursor.accept("CONVERT TO") {
            let choice = self.convert_to.insert(CollationChoice::default());
            if !choice.accept_option(cursor)? {
                return Err(cursor.syntax_error());
            }
            choice.accept_option(cursor)?;
        } else if self.options.accept(cursor, mode)? {
            while self.options.accept(cursor, mode)? {}
        } else if !self.accept_method(cursor)? {
            // None of these changes what a table holds or how it answers.
            let idle = ["FORCE", "DISABLE KEYS", "ENABLE KEYS", "WITH VALIDATION", "WITHOUT VALIDATION"];
            return cursor.accept_any(&idle).then_some(()).ok_or_else(|| cursor.syntax_error());
        }
        Ok(())
    }

    fn add(&mut self, cursor: &mut Cursor) -> Result<()> {
        let is_column = cursor.accept("COLUMN");
        if cursor.accept("(") {
            cursor.list(|cursor| self.add_element(cursor, false))?;
            return cursor.expect(")");
        }
        if let Some(column) = self.add_element(cursor, is_column)? {
            self.columns[column].place = place(cursor)?;
        }
        Ok(())
    }

    /// Returns the number of the clause, if it adds a column.
    fn add_element(&mut self, cursor: &mut Cursor, is_column: bool) -> Result<Option<usize>> {
        if !is_column && let Some(key) = ddl_key::accept_key(cursor)? {
            self.keys.push(key);
            return Ok(None);
        }
        let spec = ColumnSpec::parse(cursor, &mut self.keys)?;
        self.columns.push(ColumnClause { replaces: None, spec, place: None });
        Ok(Some(self.columns.len() - 1))
    }

    fn drop(&mut self, cursor: &mut Cursor) -> Result<()> {
        let kinds = [
            ("INDEX", Dropped::Key),
            ("KEY", Dropped::Key),
            ("CONSTRAINT", Dropped::Constraint),
            ("FOREIGN KEY", Dropped::ForeignKey),
            ("CHECK", Dropped::Check),
        ];
        if cursor.accept("PRIMARY KEY") {
            self.dropped_keys.push((Dropped::Key, PRIMARY.into()));
        } else if let Some((_, kind)) = kinds.into_iter().find(|(words, _)| cursor.accept(words)) {
            self.dropped_keys.push((kind, cursor.identifier()?));
        } else {
            cursor.accept("COLUMN");
            self.dropped_columns.push(cursor.identifier()?);
            cursor.accept_any(&["RESTRICT", "CASCADE"]);
        }
        Ok(())
    }

    fn rename(&mut self, cursor: &mut Cursor) -> Result<()> {
        if cursor.accept("COLUMN") {
            let old = cursor.identifier()?;
            cursor.expect("TO")?;
            self.edits.push((old, ColumnEdit::Rename(cursor.column_name()?)));
        } else if cursor.accept_any(&["INDEX", "KEY"]) {
            let old = cursor.identifier()?;
            cursor.expect("TO")?;
            self.renamed_keys.push((old, cursor.identifier()?));
        } else {
            cursor.accept_any(&["TO", "AS", "="]);
            self.new_name = Some(cursor.table_reference()?);
        }
        Ok(())
    }

    /// ALGORITHM or LOCK, if one comes next. The outcome is the same by any method.
    pub fn accept_method(&mut self, cursor: &mut Cursor) -> Result<bool> {
        let (option, known, code) = if cursor.accept("ALGORITHM") {
            ("ALGORITHM", ["DEFAULT", "COPY", "INPLACE", "INSTANT"], Code::UNKNOWN_ALGORITHM)
        } else if cursor.accept("LOCK") {
            ("LOCK type", ["DEFAULT", "SHARED", "EXCLUSIVE", "NONE"], Code::UNKNOWN_LOCK)
        } else {
            return Ok(false);
        };
        cursor.accept("=");
        self.must_not_block |= cursor.sees("NONE");
        if !cursor.accept_any(&known) {
            return Err(Error::new(code, format!("Unknown {option} '{}'", cursor.identifier()?)));
        }
        cursor.log_last_as("DEFAULT");
        Ok(true)
    }
}

fn place(cursor: &mut Cursor) -> Result<Option<Place>> {
    if cursor.accept("AFTER") {
        return Ok(Some(Place::After(cursor.identifier()?)));
    }
    Ok(cursor.accept("FIRST").then_some(Place::First))
}
