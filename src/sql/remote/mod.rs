//! Sessions on a node that follows. Each has a *twin* on the leader, which runs all that touches shared data.
//!
//! The session keeps its variables, warnings and prepared statements, and sends the twin what it needs. So it
//! outlives the twin: after a takeover it loses only its transaction and its locks.

mod forward;
mod locality;
mod twin;

use serde::{Deserialize, Serialize};

pub(super) use forward::Forwarding;
pub(super) use twin::Twins;
pub use twin::host;

use super::admin::Variables;
use super::session::Session;
use crate::accounts::Credential;
use crate::epoch::Epoch;
use crate::error::{Error, Result};
use crate::mysql::{Cell, ColumnInfo, Outcome, Param};
use crate::syntax::Encoding;
use crate::value::{Level, Value};

/// The first message on a link. An empty one answers it.
#[derive(Serialize, Deserialize)]
enum Opening {
    /// Answered once any earlier twin with this address has ended.
    Twin {
        address: u64,
        connection_id: u32,
        user: String,
        collation_id: u16,
        found_rows: bool,
        credential: Credential,
        node_variables: Vec<(String, Value)>,
    },
    /// KILL QUERY
    Interruption { address: u64 },
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Work<'a> {
    Query(&'a [u8]),
    Execute {
        sql: &'a [u8],
        database: Option<&'a str>,
        encoding: Encoding,
        params: Vec<Param<'a>>,
    },
    /// Answered with the epoch of the last commit.
    CloseEpoch,
}

#[derive(Serialize, Deserialize)]
struct Request<'a> {
    number: u64,
    #[serde(borrow)]
    work: Work<'a>,
    context: Context,
    wants_settings: bool,
}

/// What one statement leaves for the next.
#[derive(Serialize, Deserialize)]
struct Context {
    last_insert_id: u64,
    row_count: Option<u64>,
    /// The variables and the database, if the other end may lack them.
    settings: Option<Box<(Variables, Option<String>)>>,
}

/// A packet holds any number of these.
#[derive(Serialize, Deserialize)]
enum Answer<'a> {
    Columns(Vec<ColumnInfo>),
    Cell(Cell<'a>),
    /// The client is to get what there is, though it is little.
    Flush,
    /// These two are answered with a `Result`: of nothing, and of whether the packet's rest is a piece of the file.
    AskForFile(&'a [u8]),
    ReadFile,
    Closed(Epoch),
    Done(Done),
}

#[derive(Serialize, Deserialize)]
struct Done {
    result: Result<Outcome>,
    warnings: Vec<(Level, Error)>,
    warning_count: u64,
    context: Context,
    in_transaction: bool,
    /// The twin has a transaction, locks or the like, which would be lost with it.
    holds: bool,
}

impl Session {
    fn context(&self, with_settings: bool) -> Context {
        let settings = with_settings.then(|| Box::new((self.variables.clone(), self.database.clone())));
        Context { last_insert_id: self.last_insert_id, row_count: self.row_count, settings }
    }

    fn take_context(&mut self, context: Context) {
        (self.last_insert_id, self.row_count) = (context.last_insert_id, context.row_count);
        if let Some(settings) = context.settings {
            (self.variables, self.database) = *settings;
            self.services.admin.keep_numbering(&mut self.variables);
            self.configure_environment();
        }
    }
}
