//! A session's transaction: autocommit, isolation, savepoints and the undoing of a failed statement.

use std::pin::pin;
use std::sync::Arc;

use super::bind::Binder;
use super::plan::Plan;
use super::session::Session;
use crate::accounts::Privileges;
use crate::error::{Code, Error, Result};
use crate::mysql::Outcome;
use crate::schema::TableName;
use crate::store::Table;
use crate::syntax::TableReference;
use crate::syntax::statement::{Characteristics, Control};
use crate::txn::{Catalog, Engine, Savepoint, Snapshot, TableLocks, Transaction, TxnOptions};

const MAX_SAVEPOINTS: usize = 10_000;

/// All but the writes and locks of a transaction.
#[derive(Default)]
pub(super) struct TransactionState {
    /// If not, statements commit by themselves.
    pub is_open: bool,
    is_read_only: bool,
    /// REPEATABLE READ
    pub repeats_reads: bool,
    /// What such a transaction reads, from its first query on.
    pub moment: Option<Moment>,
    /// From the oldest, with their names in lower case.
    savepoints: Vec<(String, Savepoint)>,
    /// From SET TRANSACTION, for the next one.
    next: Characteristics,
}

/// What LOCK TABLES holds.
pub(super) struct Locked {
    /// Each with whether it is locked for writing.
    tables: Vec<(TableName, bool)>,
    /// By FLUSH TABLES WITH READ LOCK, whose locks neither end with BEGIN nor end a transaction.
    is_global: bool,
    _locks: TableLocks,
}

/// The tables and their rows as they were at one time.
pub(super) struct Moment {
    catalog: Arc<Catalog>,
    snapshot: Snapshot,
}

impl Moment {
    pub fn now(engine: &Arc<Engine>) -> Self {
        // In this order, no table is newer than the snapshot.
        let catalog = engine.catalog();
        Self { catalog, snapshot: engine.snapshot(None) }
    }

    /// With the changes of `own`. `None` if DDL has made one of `tables` since.
    pub fn view(&self, tables: &[Arc<Table>], own: Option<&Transaction>) -> Option<Snapshot> {
        let existed =
            |table: &Arc<Table>| self.catalog.table(&table.def().name).is_ok_and(|old| Arc::ptr_eq(old, table));
        tables.iter().all(existed).then(|| self.snapshot.with_own(own))
    }
}

impl Session {
    pub(super) async fn control(&mut self, control: &Control) -> Result<()> {
        match control {
            &Control::Begin { read_only, with_snapshot } => {
                let next = self.transaction_state.next;
                self.commit().await?;
                self.table_locks.take_if(|locked| !locked.is_global);
                self.open(Characteristics { read_only: read_only.or(next.read_only), ..next });
                if with_snapshot {
                    self.transaction_state.repeats_reads = true;
                    self.transaction_state.moment = Some(Moment::now(&self.services.engine));
                }
            }
            &Control::End { commits, chains } => {
                let TransactionState { is_open, is_read_only, repeats_reads, .. } = self.transaction_state;
                if commits {
                    self.commit().await?
                } else {
                    self.rollback()
                }
                if chains {
                    self.open(Characteristics {
                        read_only: is_open.then_some(is_read_only),
                        repeatable_read: is_open.then_some(repeats_reads),
                    });
                }
            }
            Control::Characterize(_) if self.in_transaction() => {
                let message = "Transaction characteristics can't be changed while a transaction is in progress";
                return Err(Error::new(Code::TRANSACTION_IN_PROGRESS, message));
            }
            Control::Characterize(given) => {
                let next = &mut self.transaction_state.next;
                (next.read_only, next.repeatable_read) =
                    (given.read_only.or(next.read_only), given.repeatable_read.or(next.repeatable_read));
            }
            Control::Savepoint(name) => self.set_savepoint(name)?,
            Control::RollbackTo(name) => {
                let position = self.find_savepoint(name)?;
                let savepoints = &mut self.transaction_state.savepoints;
                savepoints.truncate(position + 1);
                if let Some(transaction) = &mut self.transaction {
                    transaction.rollback_to(&savepoints[position].1);
                }
            }
            Control::Release(name) => {
                let position = self.find_savepoint(name)?;
                self.transaction_state.savepoints.truncate(position);
            }
            Control::LockTables(tables) => {
                let named =
                    |(table, writes): &(TableReference, bool)| Ok((table.qualify(self.database.as_deref())?, *writes));
                let tables = tables.iter().map(named).collect::<Result<_>>()?;
                self.commit().await?;
                Box::pin(self.lock_tables(tables)).await?;
            }
            Control::UnlockTables => {
                if self.table_locks.as_ref().is_some_and(|locked| !locked.is_global) {
                    self.commit().await?;
                }
                self.table_locks = None;
            }
            Control::Use(database) => self.select_database(database)?,
        }
        Ok(())
    }

    async fn lock_tables(&mut self, tables: Vec<(TableName, bool)>) -> Result<()> {
        let (engine, catalog) = (&self.services.engine, self.services.engine.catalog());
        let mut binder = Binder::new(&catalog, &self.login.access, None, false);
        let find = |(name, writes): &(TableName, bool)| {
            Ok((binder.find_table(name, Privileges::SELECT | Privileges::LOCK_TABLES, *writes)?, *writes))
        };
        let found = tables.iter().map(find).collect::<Result<_>>()?;
        self.table_locks = None;
        let locks = self.hang_up.watch(pin!(engine.lock_tables(found, self.transaction_options()))).await?;
        self.table_locks = Some(Locked { tables, is_global: false, _locks: locks });
        // A snapshot that is taken next must hold every commit that the binlog's position covers.
        engine.settle_commits().await;
        Ok(())
    }

    /// Keeps every writer out of the tables that exist, so that a snapshot and a binlog position can be taken together.
    pub(super) async fn lock_all_tables(&mut self) -> Result<()> {
        let engine = &self.services.engine;
        self.table_locks = None;
        loop {
            let (version, catalog) = (engine.catalog_version(), engine.catalog());
            let found: Vec<_> =
                catalog.all_tables().filter(|it| it.kind().is_replicated()).map(|it| (it.clone(), false)).collect();
            let tables = found.iter().map(|(table, writes)| (table.def().name.clone(), *writes)).collect();
            let locks = self.hang_up.watch(pin!(engine.lock_tables(found, self.transaction_options()))).await;
            engine.settle_commits().await;
            if engine.catalog_version() == version {
                self.table_locks = Some(Locked { tables, is_global: true, _locks: locks? });
                return Ok(());
            }
            locks.map(drop).or_else(|error| if error.code() == Code::TABLE_CHANGED { Ok(()) } else { Err(error) })?;
        }
    }

    /// DDL makes new tables in place of the locked ones.
    pub(super) async fn lock_tables_again(&mut self) -> Result<()> {
        let Some(Locked { tables, is_global, .. }) = &self.table_locks else { return Ok(()) };
        if *is_global {
            return self.lock_all_tables().await;
        }
        let catalog = self.services.engine.catalog();
        self.lock_tables(tables.iter().filter(|(name, _)| catalog.table(name).is_ok()).cloned().collect()).await
    }

    /// The table that a statement changes.
    #[inline]
    pub(super) fn changed_table(&self, plan: &Plan) -> Result<Arc<Table>> {
        let table = plan.table(0)?;
        let (Some(Locked { tables, .. }), name) = (&self.table_locks, &table.def().name) else { return Ok(table) };
        if tables.contains(&(name.clone(), false)) && !tables.contains(&(name.clone(), true)) {
            let message = format!("Table '{}' was locked with a READ lock and can't be updated", name.table);
            return Err(Error::new(Code::LOCKED_FOR_READING, message));
        }
        Ok(table)
    }

    #[inline]
    fn open(&mut self, Characteristics { read_only, repeatable_read }: Characteristics) {
        let state = &mut self.transaction_state;
        state.is_open = true;
        state.is_read_only = read_only.unwrap_or(self.variables.read_only_transactions);
        state.repeats_reads = repeatable_read.unwrap_or(self.variables.repeatable_read);
    }

    /// Without autocommit, the first statement that uses a table opens a transaction. With it, that statement
    /// is the transaction that SET TRANSACTION was for.
    #[inline]
    pub(super) fn touch_tables(&mut self) {
        if !self.transaction_state.is_open {
            let next = std::mem::take(&mut self.transaction_state.next);
            if !self.variables.autocommit {
                self.open(next);
            }
        }
    }

    fn set_savepoint(&mut self, name: &str) -> Result<()> {
        self.touch_tables();
        let savepoint = self.transaction.as_ref().map(Transaction::savepoint).unwrap_or_default();
        let TransactionState { is_open: true, savepoints, .. } = &mut self.transaction_state else { return Ok(()) };
        let name = name.to_lowercase();
        savepoints.retain(|(other, _)| *other != name);
        if savepoints.len() == MAX_SAVEPOINTS {
            return Err(Error::unsupported(format_args!("over {MAX_SAVEPOINTS} savepoints at once")));
        }
        savepoints.push((name, savepoint));
        Ok(())
    }

    fn find_savepoint(&self, name: &str) -> Result<usize> {
        let (lowered, missing) =
            (name.to_lowercase(), || Error::new(Code::NO_SAVEPOINT, format!("SAVEPOINT {name} does not exist")));
        self.transaction_state.savepoints.iter().rposition(|(other, _)| *other == lowered).ok_or_else(missing)
    }

    pub(super) fn transaction_options(&self) -> TxnOptions {
        TxnOptions {
            log_bin: self.variables.sql_log_bin,
            lock_wait: self.variables.lock_wait,
            session: self.login.connection_id,
            refused_from: self.refused_from(),
        }
    }

    /// Starts a statement that writes or locks, which [`Self::end_statement`] must end.
    #[inline]
    pub(super) fn begin_writing(&mut self) -> Result<Savepoint> {
        let writable = self.check_writable();
        self.touch_tables();
        writable?;
        let (options, engine) = (self.transaction_options(), &self.services.engine);
        let transaction = self.transaction.get_or_insert_with(|| engine.begin(options));
        transaction.set_lock_wait(self.variables.lock_wait);
        transaction.track_reads(self.variables.log_exclusive_reads);
        Ok(transaction.savepoint())
    }

    #[inline]
    pub(super) fn check_writable(&self) -> Result<()> {
        let TransactionState { is_open, is_read_only, next, .. } = self.transaction_state;
        if if is_open { is_read_only } else { next.read_only.unwrap_or(self.variables.read_only_transactions) } {
            return Err(Error::new(
                Code::READ_ONLY_TRANSACTION,
                "Cannot execute statement in a READ ONLY transaction.",
            ));
        }
        self.services.engine.check_read_only(self.refused_from())
    }

    pub(super) async fn end_statement<T>(&mut self, result: Result<T>, savepoint: Savepoint) -> Result<T> {
        self.buffers.recycle();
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
        self.transaction_state = TransactionState::default();
        if let (Some(transaction), Some(receipt)) = (&mut self.transaction, &self.receipt) {
            transaction.attach_receipt(&receipt.encode());
        }
        match self.transaction.take().map(Transaction::commit) {
            Some(commit) => commit.await,
            None => Ok(()),
        }
    }

    /// For the receipt of a write that is about to commit by itself.
    #[inline]
    pub(super) fn note_outcome(&mut self, outcome: &Outcome, generated_id: Option<u64>) {
        if let Some(receipt) = &mut self.receipt {
            let given_id = self.environment.insert_id.get();
            receipt.affected_rows = outcome.affected_rows;
            receipt.last_insert_id = given_id.unwrap_or(outcome.last_insert_id);
            receipt.generated_id = given_id.or(generated_id);
        }
    }

    /// Whether it has locks or a snapshot that outlast a transaction.
    pub(super) fn holds_locks(&self) -> bool {
        self.table_locks.is_some() || self.named_locks.holds_any() || self.comparison.is_some()
    }

    /// Whether a transaction is open, or has been described by SET TRANSACTION.
    pub(super) fn holds_transaction(&self) -> bool {
        let TransactionState { is_open, next, .. } = self.transaction_state;
        is_open || next.read_only.or(next.repeatable_read).is_some()
    }

    /// The transaction itself is on another node.
    pub(super) fn mirror_transaction(&mut self, is_open: bool) {
        self.transaction_state = TransactionState { is_open, ..TransactionState::default() };
    }

    pub(super) fn rollback(&mut self) {
        self.transaction_state = TransactionState::default();
        self.transaction = None;
    }
}
