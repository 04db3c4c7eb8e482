//! Plans: statements with their names looked up and their index chosen, ready to run with any values.

use std::cell::OnceCell;
use std::sync::{Arc, Weak};

use super::bind::{Binder, Clause, Source};
use super::call::Call;
use super::input::Input;
use super::path::Search;
use super::scalar::{Context, Scalar};
use super::select_plan::SelectPlan;
use crate::error::{Code, Error, Result};
use crate::schema::{Column, TableDef, TableName};
use crate::store::{Table, TableKind};
use crate::syntax::statement::{ColumnName, Control, Expr, Insert, Setting, Statement, Target};
use crate::txn::Engine;
use crate::value::{Charset, Datum, Environment, Rules, Value};

pub struct Plan {
    pub action: Action,
    pub inputs: Vec<Input>,
    pub param_count: usize,
    /// Checked at every run, as sessions share plans and privileges change.
    pub needs: Vec<crate::accounts::Need>,
    /// The tables that the statement names, and what it does to them.
    #[allow(dead_code)]
    pub uses: Vec<(TableName, Use)>,
    set_count: usize,
    /// Weak, so that a cached plan keeps no dropped table in memory.
    table: Weak<Table>,
    engine: Weak<Engine>,
    catalog_version: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Select,
    Insert,
    Update,
    Delete,
    /// FOR UPDATE
    Lock,
}

pub enum Action {
    Select(SelectPlan),
    Insert(InsertPlan),
    Change(ChangePlan),
    Set(Vec<Setting<Scalar>>),
    Control(Control),
}

pub struct InsertPlan {
    /// For each column of the table.
    pub fills: Vec<Fill>,
    pub rows: Vec<InsertRow>,
    /// Whether a row that repeats a unique key is left out.
    pub ignore: bool,
}

pub enum Fill {
    /// The row's value at this position.
    Given(usize),
    Default(Scalar),
}

pub struct InsertRow {
    pub values: Vec<Scalar>,
    /// The numbers of its `?`s.
    pub params: std::ops::Range<usize>,
}

/// An UPDATE or a DELETE.
pub struct ChangePlan {
    pub search: Search,
    /// `None` deletes.
    pub update: Option<Assignments>,
}

pub struct Assignments {
    /// Columns and their values, in the order of the statement.
    pub list: Vec<(usize, Scalar)>,
    /// For each column, its last assignment.
    pub last: Vec<Option<usize>>,
    pub sets_primary_key: bool,
}

impl Plan {
    pub fn new(
        (statement, param_count): (Statement, usize),
        engine: &Arc<Engine>,
        database: Option<&str>,
        results_charset: Option<Charset>,
    ) -> Result<Self> {
        // Read first: a plan that is newer than its version is only made again.
        let catalog_version = engine.catalog_version();
        let (target, writes) = match &statement {
            Statement::Select(select) => (select.target.as_ref(), select.for_update),
            Statement::Insert(Insert { target, .. })
            | Statement::Update { target, .. }
            | Statement::Delete { target, .. } => (Some(target), true),
            Statement::Set(_) | Statement::Control(_) => (None, false),
        };
        let table = target.map(|target| find_table(engine, target, database, writes)).transpose()?;
        let alias = target.and_then(|target| target.alias.clone());
        let def = table.as_deref().map(Table::def);
        let ways: &[Use] = match &statement {
            Statement::Select(select) if select.for_update => &[Use::Select, Use::Lock],
            Statement::Insert(_) => &[Use::Insert],
            Statement::Update { .. } => &[Use::Select, Use::Update],
            Statement::Delete { .. } => &[Use::Select, Use::Delete],
            _ => &[Use::Select],
        };
        let uses = def.iter().flat_map(|def| ways.iter().map(|&way| (def.name.clone(), way))).collect();
        let mut binder = Binder::new(def.map(|def| Source { def, alias: alias.as_deref() }));
        let action = match (statement, def) {
            (Statement::Select(select), _) => Action::Select(SelectPlan::new(select, &mut binder, results_charset)?),
            (Statement::Insert(insert), Some(def)) => Action::Insert(plan_insert(insert, def, &mut binder)?),
            (Statement::Update { assignments, filter, .. }, Some(def)) => {
                let search = Search::new(Some(def), binder.bind_optional(filter, Clause::Where)?, &[]);
                Action::Change(ChangePlan { search, update: Some(plan_assignments(assignments, def, &mut binder)?) })
            }
            (Statement::Delete { filter, .. }, def) => {
                let search = Search::new(def, binder.bind_optional(filter, Clause::Where)?, &[]);
                Action::Change(ChangePlan { search, update: None })
            }
            (Statement::Set(settings), _) => Action::Set(plan_settings(settings, &mut binder)?),
            (Statement::Control(control), _) => Action::Control(control),
            (Statement::Insert(_) | Statement::Update { .. }, None) => return Err(no_tables_used()),
        };
        let Binder { inputs, set_count, .. } = binder;
        let (table, engine) = (table.as_ref().map_or(Weak::new(), Arc::downgrade), Arc::downgrade(engine));
        Ok(Self { action, needs: Vec::new(), inputs, param_count, uses, set_count, table, engine, catalog_version })
    }

    /// Whether the plan was made for this engine, and no DDL has run since.
    #[inline]
    pub fn is_current(&self, engine: &Arc<Engine>) -> bool {
        self.engine.as_ptr() == Arc::as_ptr(engine) && self.catalog_version == engine.catalog_version()
    }

    #[inline]
    pub fn table(&self) -> Result<Arc<Table>> {
        self.table.upgrade().ok_or_else(|| Error::new(Code::TABLE_CHANGED, "Table definition has changed"))
    }

    #[inline]
    pub fn context<'a>(
        &self,
        params: &'a [Datum<'a>],
        inputs: &'a [Value],
        environment: &'a Environment,
    ) -> Context<'a> {
        let sets = std::iter::repeat_with(OnceCell::new).take(self.set_count).collect();
        let rules = environment
            .rules(matches!(self.action, Action::Insert(InsertPlan { ignore: false, .. }) | Action::Change(_)));
        Context { params, inputs, sets, rules }
    }
}

pub fn no_tables_used() -> Error {
    Error::new(Code::NO_TABLES_USED, "No tables used")
}

pub fn unknown_database(name: &str) -> Error {
    Error::new(Code::UNKNOWN_DATABASE, format!("Unknown database '{name:.64}'"))
}

fn find_table(engine: &Engine, target: &Target, database: Option<&str>, writes: bool) -> Result<Arc<Table>> {
    let (name, catalog) = (target.table.qualify(database)?, engine.catalog());
    if catalog.database(&name.database).is_none() {
        let is_views = ["information_schema", "performance_schema"].contains(&name.database.to_lowercase().as_str());
        return Err(if is_views { Error::unsupported(name.database) } else { unknown_database(&name.database) });
    }
    let table = catalog.table(&name)?;
    match table.kind() {
        TableKind::Internal => Err(Error::new(Code::UNKNOWN_TABLE, format!("Table '{name}' doesn't exist"))),
        TableKind::BinlogIndex if writes => {
            Err(Error::new(Code::READ_ONLY_TABLE, format!("Table '{}' is read only", name.table)))
        }
        _ => Ok(table.clone()),
    }
}

fn default_of(column: &Column) -> Result<Scalar> {
    if column.default_now {
        return Call::now(column);
    }
    let missing = || Error::new(Code::NO_DEFAULT, format!("Field '{}' doesn't have a default value", column.name));
    Ok(Scalar::Constant(column.default_value(Rules::LENIENT).ok_or_else(missing)?.into_owned()))
}

fn bind_value(expr: Expr, column: &Column, clause: Clause, binder: &mut Binder) -> Result<Scalar> {
    if matches!(expr, Expr::Default) { default_of(column) } else { binder.bind(expr, clause) }
}

fn plan_insert(
    Insert { columns, rows, ignore, .. }: Insert,
    def: &TableDef,
    binder: &mut Binder,
) -> Result<InsertPlan> {
    let mut listed = Vec::new();
    for name in &columns {
        let column = binder.target_column(name)?;
        if listed.contains(&column) {
            return Err(Error::new(Code::COLUMN_TWICE, format!("Column '{}' specified twice", name.name)));
        }
        listed.push(column);
    }
    if columns.is_empty() && rows.iter().any(|row| !row.is_empty()) {
        listed.extend(0..def.columns.len());
    }
    if rows.iter().any(|row| row.len() != listed.len()) {
        return Err(Error::new(Code::VALUE_COUNT, "Column count doesn't match value count"));
    }
    let plan_row = |row: Vec<Expr>| {
        let first_param = binder.param_count;
        let value = |(expr, &column): (Expr, &usize)| bind_value(expr, &def.columns[column], Clause::Values, binder);
        let values = row.into_iter().zip(&listed).map(value).collect::<Result<_>>()?;
        Ok(InsertRow { values, params: first_param..binder.param_count })
    };
    let rows = rows.into_iter().map(plan_row).collect::<Result<_>>()?;
    let fill = |(column, definition)| match listed.iter().position(|&other| other == column) {
        Some(position) => Ok(Fill::Given(position)),
        None => default_of(definition).map(Fill::Default),
    };
    Ok(InsertPlan { fills: def.columns.iter().enumerate().map(fill).collect::<Result<_>>()?, rows, ignore })
}

fn plan_assignments(assignments: Vec<(ColumnName, Expr)>, def: &TableDef, binder: &mut Binder) -> Result<Assignments> {
    let mut list = Vec::new();
    binder.assigned = vec![None; def.columns.len()];
    for (name, expr) in assignments {
        let column = binder.target_column(&name)?;
        list.push((column, bind_value(expr, &def.columns[column], Clause::Assignment, binder)?));
        binder.assigned[column] = Some(list.len() - 1);
    }
    let last = std::mem::take(&mut binder.assigned);
    Ok(Assignments { list, sets_primary_key: def.primary_key.iter().any(|&column| last[column].is_some()), last })
}

fn plan_settings(settings: Vec<Setting<Expr>>, binder: &mut Binder) -> Result<Vec<Setting<Scalar>>> {
    let setting = |setting| match setting {
        Setting::Names(charset, collation) => Ok(Setting::Names(charset, collation)),
        Setting::Variable(name, value) => Ok(Setting::Variable(name, binder.bind_optional(value, Clause::Assignment)?)),
    };
    settings.into_iter().map(setting).collect()
}
