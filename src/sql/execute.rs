//! Runs a plan in a session: transactions, autocommit and statement rollback.
//!
//! Point reads and writes run inline. Everything else is boxed, to keep their future small.

use std::cell::OnceCell;
use std::pin::pin;
use std::sync::Arc;

use super::arguments::{Arguments, Params};
use super::command::stored_value;
use super::plan::{Action, Plan};
use super::select::Query;
use super::session::{Session, TransactionState};
use super::write::Writer;
use crate::error::{Code, Error, Result};
use crate::mysql::{Outcome, ResultSink};
use crate::store::Table;
use crate::syntax::statement::Control;
use crate::txn::{Savepoint, Transaction, TxnOptions};

impl Session {
    pub(super) async fn run(
        &mut self,
        plan: &Plan,
        arguments: Arguments<'_>,
        sink: &mut impl ResultSink,
    ) -> Result<Outcome> {
        self.login.access.check(&plan.needs)?;
        let (mut params, environment) = (Params::new(), self.environment.clone());
        arguments.decode(plan.param_count, &mut params)?;
        let inputs = if plan.inputs.is_empty() {
            Vec::new()
        } else {
            self.hang_up.watch(Box::pin(self.inputs(plan, &params)).as_mut()).await?
        };
        match &plan.action {
            Action::Select(select) => {
                let (context, results_charset) =
                    (&plan.context(&params, &inputs, &environment), self.variables.results_charset);
                let mut kept = OnceCell::new();
                let query = Query { plan: select, inputs: &plan.inputs, context, results_charset, kept: &kept };
                if select.table_label.is_none() {
                    query.run_without_table(sink)?;
                } else {
                    let (table, own) = (self.open_table(plan)?, self.transaction.as_ref());
                    if !query.try_point(&self.services.engine, &table, own, &mut self.select_buffers, sink)? {
                        let result = Box::pin(self.select(query, &table, sink)).await;
                        self.select_buffers.recycle();
                        result?;
                    }
                }
                if let Some(row) = kept.take() {
                    self.variables.user.extend(select.into.iter().cloned().zip(row.into_iter().map(stored_value)));
                    return Ok(Outcome { affected_rows: 1, ..Outcome::default() });
                }
            }
            Action::Insert(insert) => {
                let table = self.open_table(plan)?;
                let hang_up = self.hang_up.clone();
                let (mut writer, savepoint) = self.writer(&table)?;
                let result = hang_up
                    .watch(pin!(writer.insert((plan, insert), arguments, &mut params, &inputs, &environment)))
                    .await;
                let (outcome, generated) = self.end_statement(result, savepoint).await?;
                self.last_insert_id = generated.unwrap_or(self.last_insert_id);
                return Ok(outcome);
            }
            Action::Change(change) => {
                let (table, found_rows) = (self.open_table(plan)?, self.login.found_rows);
                let (hang_up, context) = (self.hang_up.clone(), plan.context(&params, &inputs, &environment));
                let (mut writer, savepoint) = self.writer(&table)?;
                let result = hang_up.watch(pin!(writer.change(change, &context, found_rows))).await;
                return self.end_statement(result, savepoint).await;
            }
            Action::Set(settings) => {
                Box::pin(self.set(settings, &plan.context(&params, &inputs, &environment))).await?
            }
            Action::Control(Control::Begin { read_only }) => {
                self.commit().await?;
                self.state = if *read_only { TransactionState::ReadOnly } else { TransactionState::Open };
            }
            Action::Control(Control::Commit) => self.commit().await?,
            Action::Control(Control::Rollback) => self.rollback(),
            Action::Control(Control::Use(database)) => self.select_database(database)?,
        }
        Ok(Outcome::default())
    }

    async fn select(&mut self, query: Query<'_>, table: &Arc<Table>, sink: &mut impl ResultSink) -> Result<()> {
        if !query.plan.for_update {
            let (engine, own) = (&self.services.engine, self.transaction.as_ref());
            return query.run(engine, table, own, &mut self.select_buffers, sink).await;
        }
        let (mut buffers, hang_up) = (std::mem::take(&mut self.select_buffers), self.hang_up.clone());
        let (Writer { engine, transaction, .. }, savepoint) = self.writer(table)?;
        let result = hang_up.watch(pin!(query.lock(engine, table, transaction, &mut buffers, sink))).await;
        self.end_statement(result, savepoint).await?;
        let result = query.send_gathered(table, &mut buffers, sink).await;
        self.select_buffers = buffers;
        result
    }

    /// Without autocommit, the first statement that uses a table opens a transaction.
    #[inline]
    fn open_table(&mut self, plan: &Plan) -> Result<Arc<Table>> {
        if !self.variables.autocommit && self.state == TransactionState::Closed {
            self.state = TransactionState::Open;
        }
        plan.table()
    }

    pub(super) fn transaction_options(&self) -> TxnOptions {
        TxnOptions {
            log_bin: self.variables.sql_log_bin,
            lock_wait: self.variables.lock_wait,
            refused_from: self.refused_from(),
        }
    }

    /// Starts a statement that writes or locks, which [`Self::end_statement`] must end.
    #[inline]
    fn writer<'a>(&'a mut self, table: &'a Arc<Table>) -> Result<(Writer<'a>, Savepoint)> {
        self.check_writable()?;
        let (options, engine) = (self.transaction_options(), &self.services.engine);
        let transaction = self.transaction.get_or_insert_with(|| engine.begin(options));
        transaction.set_lock_wait(self.variables.lock_wait);
        transaction.track_reads(self.variables.log_exclusive_reads);
        let savepoint = transaction.savepoint();
        Ok((Writer { engine, table, transaction, buffers: &mut self.write_buffers }, savepoint))
    }

    pub(super) fn check_writable(&self) -> Result<()> {
        if self.state == TransactionState::ReadOnly {
            return Err(Error::new(
                Code::READ_ONLY_TRANSACTION,
                "Cannot execute statement in a READ ONLY transaction.",
            ));
        }
        self.services.engine.check_read_only(self.refused_from())
    }

    async fn end_statement<T>(&mut self, result: Result<T>, savepoint: Savepoint) -> Result<T> {
        self.write_buffers.recycle();
        let stays_open = self.in_transaction();
        let result =
            result.and_then(|done| self.transaction.as_ref().map_or(Ok(()), Transaction::check_rules).map(|()| done));
        match (&result, &mut self.transaction) {
            (Err(error), _) if error.code() == Code::DEADLOCK => self.rollback(),
            (Ok(_), _) if !stays_open => self.commit().await?,
            (_, None) => {}
            (_, Some(transaction)) => {
                if result.is_err() {
                    transaction.rollback_to(&savepoint);
                }
                transaction.settle().await;
                if !stays_open {
                    self.rollback();
                }
            }
        }
        result
    }

    pub(super) async fn commit(&mut self) -> Result<()> {
        self.state = TransactionState::Closed;
        match self.transaction.take().map(Transaction::commit) {
            Some(commit) => commit.await,
            None => Ok(()),
        }
    }

    pub(super) fn rollback(&mut self) {
        self.state = TransactionState::Closed;
        self.transaction = None;
    }
}
