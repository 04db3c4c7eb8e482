//! Plans: statements with their names looked up and their indexes chosen, ready to run with any values.

use std::cell::OnceCell;
use std::sync::{Arc, Weak};

use super::bind::{Binder, Clause, Gathered};
use super::input::Input;
use super::query::{Explanation, FrameSize};
use super::scalar::{Context, Scalar};
use super::select::SelectPlan;
use super::session::Session;
use super::write::{ChangePlan, InsertPlan};
use crate::accounts::Need;
use crate::error::Result;
use crate::schema::TableName;
use crate::store::Table;
use crate::syntax::statement::{Control, Expr, Setting, Statement};
use crate::txn::{Engine, table_changed};
use crate::value::{Datum, Environment, Value};

pub struct Plan {
    pub action: Action,
    pub inputs: Vec<Input>,
    pub param_count: usize,
    /// Checked at every run, as sessions share plans and privileges change.
    pub needs: Vec<Need>,
    /// The tables of `information_schema` that it reads.
    pub views: Vec<TableName>,
    pub frame_size: FrameSize,
    pub held_count: usize,
    /// Whether a query in it locks rows.
    pub locks: bool,
    set_count: usize,
    /// One for each mention, the changed one first. Weak, so that a cached plan keeps no dropped table in memory.
    tables: Vec<Weak<Table>>,
    engine: Weak<Engine>,
    catalog_version: u64,
}

pub enum Action {
    Select(SelectPlan),
    Insert(InsertPlan),
    Change(ChangePlan),
    Explain(Explanation),
    Do(Vec<Scalar>),
    Set(Vec<Setting<Scalar>>),
    Control(Control),
}

impl Plan {
    pub fn new(
        (statement, param_count): (Statement, usize),
        session: &Session,
        database: Option<&str>,
    ) -> Result<Self> {
        let engine = &session.services.engine;
        // Read first: a plan that is newer than its version is only made again.
        let (catalog_version, catalog) = (engine.catalog_version(), engine.catalog());
        let mut binder = Binder::new(&catalog, &session.login.access, database, session.has_full_group_by());
        let action = Action::new(statement, &mut binder, session)?;
        let Gathered { inputs, needs, tables, views, frame_size, set_count, held_count, locks, .. } = binder.gathered;
        let (tables, engine) = (tables.iter().map(Arc::downgrade).collect(), Arc::downgrade(engine));
        Ok(Self {
            action,
            inputs,
            param_count,
            needs,
            views,
            frame_size,
            held_count,
            locks,
            set_count,
            tables,
            engine,
            catalog_version,
        })
    }

    /// Whether the plan was made for this engine, and no DDL has run since.
    #[inline]
    pub fn is_current(&self, engine: &Arc<Engine>) -> bool {
        self.engine.as_ptr() == Arc::as_ptr(engine) && self.catalog_version == engine.catalog_version()
    }

    #[inline]
    pub fn table_count(&self) -> usize {
        self.tables.len()
    }

    #[inline]
    pub fn table(&self, number: usize) -> Result<Arc<Table>> {
        self.tables[number].upgrade().ok_or_else(table_changed)
    }

    #[inline]
    pub fn context<'a>(
        &self,
        params: &'a [Datum<'a>],
        inputs: &'a [Value],
        environment: &'a Environment,
    ) -> Context<'a> {
        let sets = std::iter::repeat_with(OnceCell::new).take(self.set_count).collect();
        let is_strict = matches!(
            self.action,
            Action::Insert(InsertPlan { ignore: false, .. }) | Action::Change(ChangePlan { ignore: false, .. })
        );
        Context { params, inputs, sets, rules: environment.rules(is_strict) }
    }
}

impl Action {
    fn new(statement: Statement, binder: &mut Binder, session: &Session) -> Result<Self> {
        binder.may_wait = matches!(statement, Statement::Select { .. } | Statement::Do(_) | Statement::Set(_));
        Ok(match statement {
            Statement::Select { query, into } => {
                Self::Select(SelectPlan::new(binder.query(query)?, into, session.variables.results_charset)?)
            }
            Statement::Insert(insert) => Self::Insert(InsertPlan::new(insert, binder)?),
            Statement::Change(change) => Self::Change(ChangePlan::new(change, binder)?),
            Statement::Explain(statement) => {
                let explained = Self::new(*statement, binder, session)?;
                let explanation = Explanation::new(&explained, &binder.gathered);
                // Nothing of the statement runs.
                binder.gathered = Gathered { needs: std::mem::take(&mut binder.gathered.needs), ..Gathered::default() };
                Self::Explain(explanation)
            }
            Statement::Do(exprs) => Self::Do(binder.scalars(exprs)?),
            Statement::Set(settings) => Self::Set(plan_settings(settings, binder)?),
            Statement::Control(control) => Self::Control(control),
        })
    }
}

fn plan_settings(settings: Vec<Setting<Expr>>, binder: &mut Binder) -> Result<Vec<Setting<Scalar>>> {
    let setting = |setting| match setting {
        Setting::Names(charset, collation) => Ok(Setting::Names(charset, collation)),
        Setting::Variable(name, value) => Ok(Setting::Variable(name, binder.bind_optional(value, Clause::Assignment)?)),
    };
    settings.into_iter().map(setting).collect()
}
