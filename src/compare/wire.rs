//! What `epochline verify` and a server say to each other.
//!
//! A message is a head in JSON, a line end, and a body of bytes. A request goes as `COMPARE 'base64'`, and its answer
//! comes back in pieces, as the rows of one column. Keys and images in a body are length-encoded strings.

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::binlog::Position;
use crate::epoch::Epoch;
use crate::error::{Code, Error, Result};
use crate::mysql::{Put, Reader};
use crate::schema::{DatabaseDef, FilterKind, Filters, TableDef, TableName};
use crate::stamp::{Stamp, Time};

pub struct Message<T> {
    pub head: T,
    pub body: Vec<u8>,
}

impl<T: Serialize + DeserializeOwned> Message<T> {
    pub fn pack(head: &T, body: &[u8]) -> Vec<u8> {
        let mut bytes = serde_json::to_vec(head).expect("no head has a map that JSON could refuse");
        bytes.push(b'\n');
        bytes.extend_from_slice(body);
        bytes
    }

    pub fn unpack(mut bytes: Vec<u8>) -> Result<Self> {
        let end = memchr::memchr(b'\n', &bytes).map_or(bytes.len(), |at| at + 1);
        let head = serde_json::from_slice(&bytes[..end]).map_err(|error| {
            Error::new(
                Code::WRONG_ARGUMENTS,
                format!("A message of COMPARE is malformed or from another release: {error}"),
            )
        })?;
        bytes.drain(..end);
        Ok(Self { head, body: bytes })
    }
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Its body goes before that of the next request.
    Stage,
    /// Answers with a [`Standing`].
    Standing,
    /// Logs a change that changes nothing, and goes all the way round a circle.
    Nudge,
    /// Cuts, and answers with the [`Standing`] there.
    Pin { is_kept: bool },
    /// Cuts again, and goes back to before it had applied more than `follows`, a history's epoch. Answers with
    /// [`Contents`], and a string of keys for each table.
    Settle { follows: Option<(u128, Epoch)>, flux: Flux },
    /// Hashes all rows but the keys in the body. Answers with [`Totals`].
    Digest { table: TableName, grid: Grid },
    /// Answers with the last digest's sum for each bucket.
    Buckets,
    /// Answers with the key and the hash of each row in these buckets.
    List { table: TableName, grid: Grid, buckets: Vec<u32> },
    /// The same, for the keys in the body.
    Hash { table: TableName, grid: Grid },
    /// Answers with a [`Version`] for each of the first few keys in the body.
    Read { table: TableName },
    /// The body has a [`Version`] for each row, with the other server's stamp. The server logs its own rows anew,
    /// or else `adopts` these. Answers with the number of rows that had no later write.
    Repair { table: TableName, adopts: bool },
}

/// The writes since the pin that the other server may lack.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Flux {
    None,
    Own,
    All,
}

/// How rows are hashed: into `2^bits` buckets, by their keys.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Grid {
    pub seed: u64,
    pub bits: u32,
}

impl Grid {
    pub const MAX_BITS: u32 = 16;
}

#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub rows: u64,
    pub sum: u64,
}

/// Who a server is, and how far it has come.
#[derive(Clone, Serialize, Deserialize)]
pub struct Standing {
    /// The one in its stamps.
    pub server_id: u32,
    /// Those of all its nodes.
    pub server_ids: Vec<u32>,
    /// Of the node that answers.
    pub uuid: String,
    pub history: u128,
    /// Of the cut, if there is one.
    pub epoch: Epoch,
    /// The last epoch up to there that belongs in the binlog.
    pub logged: Epoch,
    /// No stamp up to there is later.
    pub clock: Time,
    /// A place in the binlog at or after the cut.
    pub log_end: Option<Position>,
    pub applied: Vec<Applied>,
    pub source: Option<SourceState>,
    pub log_filters: FilterRules,
}

/// A row of `mysql.ndb_apply_status`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Applied {
    pub server_id: u32,
    /// 0 unless the server was a direct source, and an Epochline one.
    pub history: u128,
    pub epoch: Epoch,
    pub position: Position,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SourceState {
    /// 0 and empty until the receiver has connected.
    pub server_id: u32,
    pub uuid: String,
    pub applied: Position,
    pub is_connecting: bool,
    /// It will apply nothing more by itself.
    pub is_stopped: bool,
    pub error: Option<String>,
    pub filters: FilterRules,
}

/// In the order of [`FilterKind::NAMED`].
#[derive(Clone, Serialize, Deserialize)]
pub struct FilterRules([Vec<String>; 6]);

impl FilterRules {
    pub fn of(filters: &Filters) -> Self {
        Self(FilterKind::NAMED.map(|(_, kind)| filters.rules(kind).to_vec()))
    }

    pub fn filters(&self) -> Result<Filters> {
        let mut filters = Filters::default();
        for ((_, kind), rules) in FilterKind::NAMED.into_iter().zip(&self.0) {
            rules.iter().try_for_each(|rule| filters.add(kind, rule))?;
        }
        Ok(filters)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Contents {
    pub standing: Standing,
    pub databases: Vec<DatabaseDef>,
    pub tables: Vec<TableFacts>,
    /// Made, changed or dropped since the pin.
    pub altered_tables: BTreeSet<TableName>,
    pub altered_databases: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
pub struct TableFacts {
    pub def: TableDef,
    pub estimated_rows: u64,
    pub is_logged: bool,
    /// Each write is logged whole, and the latest wins.
    pub overwrites: bool,
    /// It has an epoch function, whose refreshes undo what loses.
    pub refreshes: bool,
}

/// A row, or its absence.
#[derive(Clone, Copy)]
pub struct Version<'a> {
    pub exists: bool,
    pub stamp: Stamp,
    /// Of a row that does not exist: empty, or any image with its key.
    pub image: &'a [u8],
}

impl<'a> Version<'a> {
    pub fn encode(self, out: &mut Vec<u8>) {
        out.push(self.exists.into());
        out.extend(self.stamp.encode());
        out.put_counted(self.image);
    }

    pub fn decode(reader: &mut Reader<'a>) -> Result<Self> {
        let (exists, stamp) = (reader.u8()? != 0, Stamp::decode(reader.take(Stamp::BYTES)?).unwrap_or_default());
        Ok(Self { exists, stamp, image: reader.counted()? })
    }
}

/// Reads a body that is a list. It ends with its first error.
pub fn items<'a, T>(
    body: &'a [u8],
    mut decode: impl FnMut(&mut Reader<'a>) -> Result<T>,
) -> impl Iterator<Item = Result<T>> {
    let mut reader = Reader(body);
    std::iter::from_fn(move || (!reader.is_empty()).then(|| decode(&mut reader).inspect_err(|_| reader.0 = &[])))
}
