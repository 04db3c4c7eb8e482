//! Commit: encode the net changes once, give them a place in redo and an epoch, and share them with SUMA.

use std::ops::Range;

use bytes::Bytes;
use smallvec::SmallVec;

use super::clock::Entrant;
use super::ddl::SchemaRecord;
use super::redo::format::{self, ENTRIES_AT, Logging};
use super::{LogPolicy, Transaction};
use crate::error::{Code, Error, Result};
use crate::runtime;
use crate::store::{Fragment, Lsn, Table, TableKind, WriterId};
use crate::suma::{Change, Piece};

/// Undo records that go into one redo record, under one latch.
pub(super) const SEALED_UNDOS: usize = 1024;

/// A redo record of row changes.
pub struct Sealed {
    /// In the transaction's `parts`.
    part: usize,
    logging: Logging,
    record: Bytes,
}

/// Encodes the net changes of some of a writer's undo records, if they have any.
pub(super) fn seal(
    table: &Table,
    fragment: &Fragment,
    writer: WriterId,
    undos: Range<usize>,
    part: usize,
    logging: Logging,
) -> Option<Sealed> {
    const ENTRY_OVERHEAD_BYTES: usize = 8;
    const MAX_GUESS_BYTES: usize = 1 << 20;
    let (mut record, mut key, rows) = (Vec::new(), Vec::new(), undos.len());
    fragment.net_changes(writer, undos, logging.reaches_binlog(), |net| {
        let (change, bytes) = match (net.before, net.after) {
            (Some(before), Some(after)) if logging.reaches_binlog() => {
                (Change::Update { before, after }, before.len() + after.len())
            }
            (_, Some(after)) => (Change::Write { after }, after.len()),
            (Some(before), None) if logging.reaches_binlog() => (Change::Delete { before }, before.len()),
            (Some(before), None) => {
                let key = table.schema.primary_key_of(before, &mut key);
                (Change::DeleteKey { key }, key.len())
            }
            (None, None) => return,
        };
        if record.is_empty() {
            let guess = ((bytes + ENTRY_OVERHEAD_BYTES) * rows).min(MAX_GUESS_BYTES);
            record = format::begin_changes(table.schema.id, logging, guess);
        }
        change.encode(net.origin, &mut record);
    });
    (!record.is_empty()).then(|| {
        // SUMA counts a record's length against its limit, so a guess that was far too high must not linger.
        record.shrink_to(record.len() * 2);
        format::frame(&mut record);
        Sealed { part, logging, record: record.into() }
    })
}

pub(super) fn disk_full(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::DISK_FULL, format!("Disk full ({cause}); the transaction was rolled back. Free some space"))
}

impl LogPolicy {
    /// What becomes of a change that `wanted` says belongs in a binlog, or does not.
    pub(super) fn logging(self, wanted: bool) -> Logging {
        match (wanted, self.binlog) {
            (false, _) => Logging::Unlogged,
            (true, true) => Logging::Logged,
            (true, false) => Logging::Missed,
        }
    }
}

impl Transaction {
    /// Whether its changes to user tables and schemas belong in a binlog.
    pub(super) fn wants_logging(&self) -> bool {
        self.options.log_bin && (!self.state.is_applier || self.engine.log.replica_updates)
    }

    pub(super) fn logging(&self, table: &Table) -> Logging {
        let log = self.engine.log;
        match table.kind() {
            TableKind::User => log.logging(self.wants_logging()),
            TableKind::ApplyStatus if log.binlog && log.apply_status && self.state.is_applier => {
                // Applied rows make an epoch worth logging even if they are left out of it.
                if !log.replica_updates && self.touches(TableKind::User) { Logging::Logged } else { Logging::Passive }
            }
            _ => Logging::Unlogged,
        }
    }

    /// Commits, and returns once the commit is durable and visible.
    pub async fn commit(mut self) -> Result<()> {
        let mut sealed = SmallVec::<[Sealed; 4]>::new();
        for (at, part) in self.parts.iter().enumerate() {
            let (table, mut done) = (&self.tables[part.table], 0);
            loop {
                {
                    let fragment = table.latch(part.partition);
                    let (start, count) = (done, fragment.undo_count(part.writer));
                    done = count.min(start + SEALED_UNDOS);
                    sealed.extend(seal(table, &fragment, part.writer, start..done, at, self.logging(table)));
                    if done == count {
                        break;
                    }
                }
                Box::pin(runtime::yield_now()).await;
            }
        }
        if !sealed.is_empty() {
            self.seen = self.commit_sealed(&sealed, None).await?;
            // The core's other sessions get to add their commits, so that one write serves them all.
            runtime::go_last().await;
        }
        if self.seen > self.engine.redo.durable() {
            self.engine.make_durable(self.seen).await;
        }
        Ok(())
    }

    /// Commits with redo that its shares have encoded, which must cover all that it wrote. Returns the
    /// commit's position, for `Engine::make_durable`; until then no reader sees it.
    pub async fn commit_sealed(&mut self, sealed: &[Sealed], schema: Option<&SchemaRecord>) -> Result<Lsn> {
        let engine = &self.engine;
        let loggings = || sealed.iter().map(|sealed| sealed.logging).chain(schema.map(SchemaRecord::logging));
        if loggings().any(Logging::reaches_binlog) && (!engine.suma.has_room() || engine.suma.is_stuck()) {
            let has_room = Box::pin(engine.suma.wait_for_room()).await;
            has_room.then_some(()).ok_or_else(|| disk_full("the binlog cannot be written"))?;
        }
        if let Some(lsn) = engine.redo.backlog_limit() {
            Box::pin(engine.redo.write_through(lsn)).await;
        }

        let _turn = if schema.is_some() { Some(Box::pin(engine.turn_to_close()).await) } else { None };
        let entrant = Entrant {
            state: &self.state,
            schema,
            is_loggable: loggings().any(Logging::is_loggable),
            is_bookkeeping: self.touches(TableKind::BinlogIndex),
            refused_from: self.options.refused_from,
        };
        let schema_record = schema.map(|schema| Bytes::from(format::schema_record(&schema.to_json())));
        let records = schema_record.iter().chain(sealed.iter().map(|sealed| &sealed.record));
        let (lsn, epoch, ticket) = engine.sequence(entrant, records)?;
        self.state.release();
        for sealed in sealed.iter().filter(|sealed| sealed.logging.reaches_binlog()) {
            let part = &self.parts[sealed.part];
            let piece = Piece {
                lsn,
                table: self.tables[part.table].schema.clone(),
                changes: sealed.record.slice(ENTRIES_AT..),
                passive: sealed.logging == Logging::Passive,
            };
            engine.suma.add(part.partition, epoch, piece);
        }
        drop(ticket);
        Ok(lsn)
    }
}
