//! System variables and administration statements: SHOW, FLUSH and the control of replication.

mod describe;
mod report;
mod show;
mod variable_table;
mod variables;

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
pub use variables::{Scope, Variables};

use crate::error::{Error, Result};
use crate::mysql::{Outcome, ResultSink};
use crate::syntax::AdminStatement;
use crate::txn::Engine;
use crate::value::Value;

type Binlog = std::convert::Infallible;
type Replica = std::convert::Infallible;

/// One for the whole server.
pub struct Admin {
    engine: Arc<Engine>,
    binlog: Option<Arc<Binlog>>,
    replica: Option<Arc<Replica>>,
    settings: Vec<(&'static str, Value)>,
    /// What a new session starts with; SET GLOBAL changes it.
    defaults: Mutex<Variables>,
    started: Instant,
}

impl Admin {
    /// `settings` are read-only global variables, from the command line.
    pub fn new(
        engine: Arc<Engine>,
        binlog: Option<Arc<Binlog>>,
        replica: Option<Arc<Replica>>,
        settings: Vec<(&'static str, Value)>,
    ) -> Self {
        Self { engine, binlog, replica, settings, defaults: Mutex::default(), started: Instant::now() }
    }

    pub async fn source_pos_wait(&self, _: &str, _: u64, _: Option<std::time::Duration>) -> Option<i64> {
        self.replica.as_ref().map(|replica| match **replica {})
    }

    pub async fn execute(
        &self,
        statement: &AdminStatement,
        database: Option<&str>,
        variables: &Variables,
        sink: &mut impl ResultSink,
    ) -> Result<Outcome> {
        match *statement {
            AdminStatement::Show(ref show) => {
                self.show(show, database, variables).await?.send(variables.results_charset, sink).await?;
            }
            _ => return Err(Error::unsupported("replication")),
        }
        Ok(Outcome::default())
    }
}
