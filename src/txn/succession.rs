//! A table that takes over the rows of one that the same statement drops.
//!
//! If rows and indexes stay as they are, the two share them. Otherwise the rows are copied from a snapshot while
//! writers go on, and then again those that changed meanwhile, until few are left for when the gate is closed.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::transaction::duplicate_entry;
use super::{Catalog, Engine, SchemaChange, Snapshot};
use crate::error::{Code, Error, Result};
use crate::runtime;
use crate::schema::{Reshape, TableKind, TableSchema};
use crate::stamp::Stamp;
use crate::store::{Growth, Lsn, Misfit, Table, TableCopy, TxnState};

/// Once a round takes no more rows than this, the next is short enough for writers to wait for.
const FEW_ROWS: usize = 1000;
/// Writers that outrun the copy must wait in the end.
const MAX_ROUNDS: usize = 16;
const STEPS_PER_TURN: usize = 2;

pub(super) struct Succession {
    from: Arc<Table>,
    pub to: Arc<Table>,
    reshape: Reshape,
    truncated: Option<Stamp>,
    shares_rows: bool,
}

impl Succession {
    /// Those of a statement's `changes` to `old`.
    pub fn all(changes: &[SchemaChange], old: &Catalog, truncated: Option<Stamp>) -> Vec<Self> {
        let succession = |change: &SchemaChange| {
            let SchemaChange::CreateTable { id, def, rows_of, reshape } = change else { return None };
            let from = old.table_by_id((*rows_of)?)?.clone();
            let reshape = reshape.clone().unwrap_or_else(|| Reshape::none(def));
            let shares_rows = truncated.is_none() && reshape.keeps_store(from.def(), def);
            let schema = TableSchema::new(*id, TableKind::User, def.clone());
            let to = if shares_rows { from.with_schema(schema) } else { old.new_table(schema) };
            Some(Self { from, to, reshape, truncated, shares_rows })
        };
        changes.iter().filter_map(succession).collect()
    }

    pub fn copier(&self) -> Copier<'_> {
        let copy = (!self.shares_rows).then(|| TableCopy::new(&self.from, &self.to, &self.reshape, self.truncated));
        Copier { succession: self, copy, last_round: None }
    }
}

pub(super) struct Copier<'a> {
    succession: &'a Succession,
    copy: Option<TableCopy<'a>>,
    /// Keeps the versions that the next round needs.
    last_round: Option<Snapshot>,
}

impl Copier<'_> {
    /// Copies all but the latest changes of a table that has writers.
    pub async fn catch_up(&mut self, engine: &Arc<Engine>, state: &TxnState) -> Result<()> {
        for round in 0..MAX_ROUNDS {
            let is_close = |copy: &TableCopy| round > 1 && copy.changed_rows() <= FEW_ROWS;
            if self.copy.as_ref().is_none_or(|copy| !copy.can_run_beside_writers() || is_close(copy)) {
                break;
            }
            let snapshot = engine.snapshot(None);
            self.run_round(snapshot.lsn(), state).await?;
            self.last_round = Some(snapshot);
        }
        Ok(())
    }

    /// Copies the rest, once the table has no writers.
    pub async fn finish(mut self, state: &TxnState) -> Result<()> {
        self.run_round(TableCopy::LAST_ROUND, state).await?;
        self.carry_counter();
        Ok(())
    }

    /// Copies everything at once, for recovery.
    pub fn replay(mut self) -> Option<()> {
        if let Some(copy) = &mut self.copy {
            copy.begin_round(TableCopy::LAST_ROUND);
            while copy.step().ok()? {}
        }
        self.carry_counter();
        Some(())
    }

    async fn run_round(&mut self, lsn: Lsn, state: &TxnState) -> Result<()> {
        let (Some(copy), to) = (&mut self.copy, &self.succession.to) else { return Ok(()) };
        let explain = |misfit| match misfit {
            Misfit::Value(error) => error,
            Misfit::Duplicate(index, image) => duplicate_entry(to, index, &image),
        };
        copy.begin_round(lsn);
        let mut steps = 0;
        while copy.step().map_err(explain)? {
            to.check_memory(Growth::NewRows)?;
            if state.interrupted.load(SeqCst) {
                return Err(Error::new(Code::INTERRUPTED, "Query execution was interrupted"));
            }
            steps += 1;
            if steps % STEPS_PER_TURN == 0 {
                runtime::yield_now().await;
            }
        }
        Ok(())
    }

    fn carry_counter(&self) {
        let Succession { from, to, reshape, truncated, .. } = self.succession;
        if truncated.is_none() && !reshape.restarts_counter && reshape.numbered_column(from.def(), to.def()).is_none() {
            to.raise_auto_increment(from.peek_auto_increment() - 1);
        }
    }
}
