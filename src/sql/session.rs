//! A client's state, and the way from its text or prepared statements to a plan.

use std::rc::Rc;
use std::sync::Arc;

use super::admin::{Counter, Tally, Variables, is_information_schema};
use super::arguments::Arguments;
use super::cache::PlanKey;
use super::named_locks::HeldLocks;
use super::plan::{Action, Plan};
use super::query::Explanation;
use super::remote::{Forwarding, Work};
use super::transactions::{Locked, TransactionState};
use super::write::{Buffers, RowSource};
use super::{HangUp, Services};
use crate::accounts::Access;
use crate::cluster::Receipt;
use crate::error::{Code, Error, Result};
use crate::mysql::{ColumnInfo, Outcome, Param, ResultSink};
use crate::runtime;
use crate::syntax::{self, Encoding, ShowWarnings, Template};
use crate::txn::Transaction;
use crate::value::{Charset, Collation, Environment, SqlMode, Value};

/// What the handshake told.
#[derive(Clone)]
pub struct Login {
    pub connection_id: u32,
    pub user: String,
    pub host: String,
    pub collation_id: u16,
    /// Whether UPDATE reports the rows it matched instead of those it changed.
    pub found_rows: bool,
    pub access: Access,
}

/// Dropping a session rolls its transaction back.
pub struct Session {
    pub(super) services: Arc<Services>,
    pub(super) login: Login,
    pub(super) variables: Variables,
    pub(super) database: Option<String>,
    pub(super) last_insert_id: u64,
    /// The rows that the last statement affected. `None` if it failed or was a query.
    pub(super) row_count: Option<u64>,
    /// Whether the statement under way has a result set.
    pub(super) is_query: bool,
    pub(super) named_locks: HeldLocks,
    pub(super) transaction_state: TransactionState,
    /// Begun by the first statement that writes or locks.
    pub(super) transaction: Option<Transaction>,
    pub(super) table_locks: Option<Locked>,
    pub(super) script: crate::replica::Script,
    pub(super) comparison: Option<Box<crate::compare::Comparison>>,
    pub(super) buffers: Buffers,
    pub(super) hang_up: HangUp,
    pub(super) tally: Tally,
    /// As last gathered.
    pub(super) process_rows: Vec<Vec<Value>>,
    pub(super) environment: Rc<Environment>,
    pub(super) template: Template,
    /// On a node that follows.
    pub(super) forwarding: Option<Box<Forwarding>>,
    /// On a twin: what goes with the statement's commit.
    pub(super) receipt: Option<Receipt>,
    /// On a twin: those of the node that its client talks to.
    pub(super) node_variables: Vec<(String, Value)>,
}

/// A statement keeps the database and the character set that it was prepared with.
pub struct Prepared {
    sql: Box<[u8]>,
    database: Option<String>,
    encoding: Encoding,
    /// DDL and administration have none.
    plan: Option<Rc<Plan>>,
    columns: Vec<ColumnInfo>,
}

impl Prepared {
    pub fn param_count(&self) -> usize {
        self.plan.as_ref().map_or(0, |plan| plan.param_count)
    }

    /// Each execution describes its result again, since types may follow from the parameters.
    pub fn columns(&self) -> &[ColumnInfo] {
        &self.columns
    }
}

impl Session {
    pub fn new(services: Arc<Services>, login: Login) -> Result<Self> {
        let id = login.collation_id;
        let charset = Charset::from_collation_id(id)
            .ok_or_else(|| Error::unsupported(format_args!("the character set of collation number {id}")))?;
        let mut variables = services.admin.session_variables();
        set_names(&mut variables, charset, Collation::from_id(id));
        let environment = Rc::<Environment>::default();
        environment.configure(variables.settings());
        Ok(Self {
            named_locks: HeldLocks::new(services.named_locks.clone(), login.connection_id),
            environment,
            tally: services.admin.new_tally(),
            services,
            login,
            variables,
            database: None,
            last_insert_id: 0,
            row_count: Some(0),
            is_query: false,
            transaction_state: TransactionState::default(),
            transaction: None,
            table_locks: None,
            script: Default::default(),
            comparison: None,
            buffers: Buffers::default(),
            hang_up: HangUp::default(),
            process_rows: Vec::new(),
            template: Template::default(),
            forwarding: None,
            receipt: None,
            node_variables: Vec::new(),
        })
    }

    pub fn watch_for(&mut self, hang_up: HangUp) {
        self.hang_up = hang_up;
    }

    pub fn login(&self) -> &Login {
        &self.login
    }

    pub fn database(&self) -> Option<&str> {
        self.database.as_deref()
    }

    /// For a client that says a person is typing.
    pub fn note_mysqld_version(&mut self, version: Option<(u32, u32)>) {
        self.variables.mysqld_version = version;
    }

    pub fn become_interactive(&mut self) {
        self.variables.wait_timeout = self.variables.interactive_timeout;
    }

    pub fn use_database(&mut self, name: &[u8]) -> Result<()> {
        self.forwarding.iter_mut().for_each(|forwarding| forwarding.note_settings());
        self.select_database(&self.variables.client_charset.decode(name)?)
    }

    pub(super) fn select_database(&mut self, name: &str) -> Result<()> {
        let name = syntax::choose_database(Some(name).filter(|name| !name.is_empty()), None)?;
        if is_information_schema(name) {
            self.database = Some(name.to_lowercase());
            return Ok(());
        }
        self.login.access.check_enters(name)?;
        self.services.engine.catalog().find_database(name)?;
        self.database = Some(name.into());
        Ok(())
    }

    /// Rolls back, and forgets everything but the login and the database.
    pub fn reset(&mut self) {
        self.rollback();
        (self.table_locks, self.script, self.comparison) = Default::default();
        self.forwarding.iter_mut().for_each(|forwarding| forwarding.reset());
        self.variables = self.services.admin.session_variables();
        self.last_insert_id = 0;
        self.named_locks.release_all();
        self.environment.begin_statement();
        self.configure_environment();
    }

    pub fn in_transaction(&self) -> bool {
        self.transaction_state.is_open
    }

    pub fn autocommit(&self) -> bool {
        self.variables.autocommit
    }

    pub fn variables(&self) -> &Variables {
        &self.variables
    }

    #[inline]
    pub(super) fn encoding(&self) -> Encoding {
        Encoding { client: self.variables.client_charset, connection: self.variables.connection_collation }
    }

    pub async fn query(&mut self, sql: &[u8], sink: &mut impl ResultSink) -> Result<Outcome> {
        self.tally.count(Counter::Questions);
        if self.may_be_elsewhere()
            && let Some(result) = Box::pin(self.forward(Work::Query(sql), sink)).await
        {
            return result;
        }
        let mut template = std::mem::take(&mut self.template);
        let result = self.query_with(sql, &mut template, sink).await;
        template.clear();
        self.template = template;
        self.conclude(result, sink)
    }

    async fn query_with(&mut self, sql: &[u8], template: &mut Template, sink: &mut impl ResultSink) -> Result<Outcome> {
        let (encoding, lifted) = (self.encoding(), template.lift(sql));
        if let Some(show) = matches!(lifted, Ok(false)).then(|| ShowWarnings::parse(sql)).flatten() {
            self.show_warnings(show, sink);
            return Ok(Outcome::default());
        }
        self.environment.begin_statement();
        let lifted = lifted?;
        loop {
            let database = self.database.as_deref();
            let plan = match lifted {
                true => self.cached_plan(PlanKey {
                    template: &template.text,
                    database,
                    encoding,
                    full_group_by: self.has_full_group_by(),
                })?,
                false => self.plan(sql, database, encoding)?,
            };
            let Some(plan) = plan else {
                if let Some(within) = syntax::parse_immediate(sql)? {
                    return Box::pin(async { self.query_with(&within, &mut Template::default(), sink).await }).await;
                }
                if let Some(request) = syntax::parse_compare(sql)? {
                    return Box::pin(self.compare(request, sink)).await;
                }
                return Box::pin(self.run_unplanned(sql, self.database.clone(), encoding, sink)).await;
            };
            if !lifted && plan.param_count > 0 {
                return Err(Error::new(Code::SYNTAX, "You have an error in your SQL syntax near '?'"));
            }
            match self.run(&plan, Arguments::Lifted(sql, template, encoding), sink).await {
                Err(error) if self.may_retry(&error, &plan) => Box::pin(runtime::yield_now()).await,
                result => return result,
            }
        }
    }

    pub fn prepare(&mut self, sql: &[u8]) -> Result<Prepared> {
        self.tally.count(Counter::Prepare);
        let (database, encoding) = (self.database.clone(), self.encoding());
        let plan = self.plan(sql, database.as_deref(), encoding)?;
        let columns = match &plan {
            Some(plan) if plan.param_count > u16::MAX.into() => {
                return Err(Error::new(
                    Code::TOO_MANY_PLACEHOLDERS,
                    "Prepared statement contains too many placeholders",
                ));
            }
            Some(plan) => self.describe(plan)?,
            None => self.parse_unplanned(sql, database.as_deref(), encoding).map(|_| Vec::new())?,
        };
        Ok(Prepared { sql: sql.into(), database, encoding, plan, columns })
    }

    /// A statement that was prepared on another node.
    pub(super) fn recall(&self, sql: &[u8], database: Option<&str>, encoding: Encoding) -> Result<Prepared> {
        let plan =
            self.cached_plan(PlanKey { template: sql, database, encoding, full_group_by: self.has_full_group_by() })?;
        Ok(Prepared { sql: sql.into(), database: database.map(Into::into), encoding, plan, columns: Vec::new() })
    }

    pub async fn execute(
        &mut self,
        prepared: &mut Prepared,
        params: &[Param<'_>],
        sink: &mut impl ResultSink,
    ) -> Result<Outcome> {
        self.tally.count(Counter::Questions);
        self.tally.count(Counter::Execute);
        if self.may_be_elsewhere() {
            let Prepared { sql, database, encoding, .. } = prepared;
            let work =
                Work::Execute { sql, database: database.as_deref(), encoding: *encoding, params: params.to_vec() };
            if let Some(result) = Box::pin(self.forward(work, sink)).await {
                return result;
            }
        }
        self.environment.begin_statement();
        let result = self.execute_plan(prepared, params, sink).await;
        self.conclude(result, sink)
    }

    async fn execute_plan(
        &mut self,
        prepared: &mut Prepared,
        params: &[Param<'_>],
        sink: &mut impl ResultSink,
    ) -> Result<Outcome> {
        loop {
            let Prepared { sql, database, encoding, plan, .. } = prepared;
            if plan.as_ref().is_some_and(|plan| !plan.is_current(&self.services.engine)) {
                *plan = self.plan(sql, database.as_deref(), *encoding)?;
            }
            let Some(plan) = plan else {
                return Box::pin(self.run_unplanned(sql, database.clone(), *encoding, sink)).await;
            };
            match self.run(plan, Arguments::Bound(params, self.encoding()), sink).await {
                Err(error) if self.may_retry(&error, plan) => Box::pin(runtime::yield_now()).await,
                result => return result,
            }
        }
    }

    #[inline]
    pub(super) fn cached_plan(&self, key: PlanKey) -> Result<Option<Rc<Plan>>> {
        match key.get() {
            Some(plan) if plan.is_current(&self.services.engine) => Ok(Some(plan)),
            _ => Ok(self.plan(key.template, key.database, key.encoding)?.inspect(|plan| key.put(plan))),
        }
    }

    pub(super) fn plan(&self, sql: &[u8], database: Option<&str>, encoding: Encoding) -> Result<Option<Rc<Plan>>> {
        let Some(parsed) = syntax::parse(sql, encoding)? else { return Ok(None) };
        Ok(Some(Rc::new(Plan::new(parsed, self, database)?)))
    }

    #[inline]
    pub(super) fn has_full_group_by(&self) -> bool {
        self.variables.sql_mode.has(SqlMode::ONLY_FULL_GROUP_BY)
    }

    /// After DDL a statement is planned again, unless its snapshot is older than its tables or its file has been read.
    fn may_retry(&self, error: &Error, plan: &Plan) -> bool {
        let is_hopeless = self.transaction_state.moment.is_some() && plan.is_current(&self.services.engine);
        let has_file = matches!(&plan.action, Action::Insert(insert) if matches!(insert.source, RowSource::File(_)));
        error.code() == Code::TABLE_CHANGED && !is_hopeless && !has_file
    }

    /// The columns of a plan's result if all its parameters were strings.
    fn describe(&self, plan: &Plan) -> Result<Vec<ColumnInfo>> {
        let select = match &plan.action {
            Action::Select(select) if select.into.is_empty() => select,
            Action::Explain(_) => return Ok(Explanation::columns(self.variables.results_charset).into()),
            _ => return Ok(Vec::new()),
        };
        let params = vec![Value::text(""); plan.param_count];
        let mut bytes = 0;
        let inputs = plan.inputs.iter().map(|input| self.immediate_input(input, &mut bytes));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        Ok(select.describe(
            &plan.inputs,
            &plan.context(&params, &inputs, &self.environment),
            self.variables.results_charset,
        ))
    }
}

pub(super) fn set_names(variables: &mut Variables, charset: Charset, collation: Option<Collation>) {
    variables.client_charset = charset;
    variables.results_charset = Some(charset);
    variables.connection_collation = collation.unwrap_or(charset.literal_collation());
}
