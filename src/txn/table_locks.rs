//! LOCK TABLES: keeps other sessions and the appliers from writing some tables. Readers never wait.

use std::sync::Arc;

use super::locks::Patience;
use super::{Engine, TxnOptions};
use crate::error::{Code, Error, Result};
use crate::store::{Gate, Table, TableLock, TxnState};

/// Dropping them unlocks the tables.
pub struct TableLocks {
    state: Arc<TxnState>,
    tables: Vec<Arc<Table>>,
}

impl Engine {
    /// Waits until the tables have no writers. Each comes with whether the lock excludes other locks too.
    pub async fn lock_tables(&self, mut tables: Vec<(Arc<Table>, bool)>, options: TxnOptions) -> Result<TableLocks> {
        let (mut locks, mut patience) =
            (TableLocks { state: TxnState::new(false), tables: Vec::new() }, Patience::new(options.lock_wait));
        tables.sort_by_key(|(table, _)| table.def().name.to_string());
        for (table, is_exclusive) in tables {
            let mut lock = Some(TableLock { holder: locks.state.clone(), session: options.session, is_exclusive });
            loop {
                let blocker = {
                    let Gate { writers, closed_by, retired, locks: held, .. } = &mut *table.gate.lock();
                    if *retired {
                        return Err(Error::new(Code::TABLE_CHANGED, "Table definition has changed"));
                    }
                    let rival = held
                        .iter()
                        .find(|other| other.session != options.session && (is_exclusive || other.is_exclusive));
                    let rival = rival
                        .map(|other| &other.holder)
                        .or(closed_by.as_ref())
                        .filter(|_| lock.is_some())
                        .map(TxnState::blocker);
                    if let Some(lock) = lock.take_if(|_| rival.is_none()) {
                        held.push(lock);
                        locks.tables.push(table.clone());
                    }
                    rival.or_else(|| writers.first().map(TxnState::blocker))
                };
                let Some(blocker) = blocker else { break };
                self.wait(&locks.state, blocker, &mut patience).await?;
            }
        }
        Ok(locks)
    }
}

impl Drop for TableLocks {
    fn drop(&mut self) {
        for table in &self.tables {
            table.gate.lock().locks.retain(|lock| !Arc::ptr_eq(&lock.holder, &self.state));
        }
        self.state.release();
    }
}
