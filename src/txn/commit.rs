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
use crate::schema::LogFormat;
use crate::stamp::{Marks, Provenance, Stamp};
use crate::store::{Fragment, Lsn, Superseded, Table, TableKind, WriterId};
use crate::suma::{Change, Piece};

/// Undo records that go into one redo record, under one latch.
pub(super) const SEALED_UNDOS: usize = 1024;

/// A redo record of row changes.
pub struct Sealed {
    /// In the transaction's `parts`.
    pub(super) part: usize,
    pub(super) logging: Logging,
    pub(super) format: LogFormat,
    pub(super) record: Bytes,
}

impl Sealed {
    /// A whole record that stays out of the binlog.
    pub fn unlogged(record: Bytes) -> Self {
        Self { part: 0, logging: Logging::Unlogged, format: LogFormat::FULL, record }
    }
}

/// How a transaction's changes to one fragment go into redo.
#[derive(Clone, Copy)]
pub(super) struct Sealer {
    /// In the transaction's `parts`.
    pub part: usize,
    /// For changes that came from other servers, and for this server's own.
    pub logging: [Logging; 2],
    pub has_source: bool,
}

impl Sealer {
    /// Encodes the net changes of some of a writer's undo records, if they have any.
    pub fn seal(
        self,
        table: &Table,
        fragment: &Fragment,
        writer: WriterId,
        undos: Range<usize>,
        out: &mut impl Extend<Sealed>,
    ) {
        const ENTRY_OVERHEAD_BYTES: usize = 8 + Stamp::BYTES;
        const MAX_GUESS_BYTES: usize = 1 << 20;
        // A cluster that also takes changes in may have to judge its own against others', whole.
        let converges = fragment.format.latest_wins && self.has_source && table.kind().is_replicated();
        let format = if converges {
            LogFormat { updated_only: false, minimal: false, ..fragment.format }
        } else {
            fragment.format
        };
        let logging = if format.is_logged { self.logging } else { [Logging::Unlogged; 2] };
        let (mut key, rows) = (Vec::new(), undos.len());
        let mut records = [(Vec::new(), Stamp::PENDING), (Vec::new(), Stamp::PENDING)];
        // Netting one server's change with another's would keep it from ever reaching the second, which may have
        // to apply it, or record that it lost. A refresh stands for all that came before it.
        let superseded = |by: Provenance| match () {
            _ if !logging[1].reaches_binlog() || by.marks.has(Marks::REFRESH) => Superseded::Netted,
            _ if converges && by.stamp != Stamp::PENDING => Superseded::Ghosts,
            _ => Superseded::Apart,
        };
        fragment.net_changes(writer, undos, superseded, |net| {
            let (which, mut by) = (usize::from(net.by.is_own() && logging[0] != logging[1]), net.by);
            let (is_logged, is_refresh) = (logging[which].reaches_binlog(), by.marks.has(Marks::REFRESH));
            let change = match (net.before, net.after) {
                _ if by.marks.has(Marks::GHOST) && !is_logged => return,
                (Some(before), Some(after)) if is_logged && !is_refresh => Change::Update { before, after },
                (_, Some(after)) => Change::Write { after },
                (Some(before), None) if is_logged => Change::Delete { before },
                (Some(before), None) => Change::DeleteKey { key: table.schema.primary_key_of(before, &mut key) },
                (None, None) if is_refresh => Change::Delete { before: net.image },
                // Its AUTO_INCREMENT value stays used, after a restart and on a replica too.
                (None, None) if converges || table.schema.auto_increment_of(net.image) > 0 => {
                    by.marks = Marks::GHOST;
                    Change::Delete { before: net.image }
                }
                (None, None) => return,
            };
            let (record, last_stamp) = &mut records[which];
            if record.is_empty() {
                let guess = ((change.bytes() + ENTRY_OVERHEAD_BYTES) * rows).min(MAX_GUESS_BYTES);
                *record = format::begin_changes(table.schema.id, logging[which], format, guess);
            }
            match format.updated_only {
                true => change.encode_assigned(fragment.assigned_columns(writer, net.row), by, last_stamp, record),
                false => change.encode(by, last_stamp, record),
            }
        });
        for ((mut record, _), logging) in records.into_iter().zip(logging).filter(|((record, _), _)| !record.is_empty())
        {
            // SUMA counts a record's length against its limit, so a guess that was far too high must not linger.
            record.shrink_to(record.len() * 2);
            format::frame(&mut record);
            out.extend([Sealed { part: self.part, logging, format, record: record.into() }]);
        }
    }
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

    pub(super) fn sealer(&self, part: usize) -> Sealer {
        let log = self.engine.log;
        let logging = match self.tables[self.parts[part].table].kind() {
            // An applier's own changes, such as refreshes, are logged even if what it applies is not.
            kind if kind.is_replicated() => {
                [self.wants_logging(), self.options.log_bin].map(|wanted| log.logging(wanted))
            }
            TableKind::ApplyStatus if log.binlog && log.apply_status && self.state.is_applier => {
                // Applied rows make an epoch worth logging even if they are left out of it.
                [if !log.replica_updates && self.touches(TableKind::User) { Logging::Logged } else { Logging::Passive };
                    2]
            }
            _ => [Logging::Unlogged; 2],
        };
        Sealer { part, logging, has_source: self.engine.has_source() }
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
                    self.sealer(at).seal(table, &fragment, part.writer, start..done, &mut sealed);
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
            let has_room = Box::pin(engine.suma.wait_for_room(self.given.is_some())).await;
            has_room.then_some(()).ok_or_else(|| disk_full("the binlog cannot be written"))?;
        }
        if let Some(lsn) = engine.redo.backlog_limit() {
            Box::pin(engine.redo.write_through(lsn)).await;
        }

        let edits_rules = self.touches(TableKind::Rules);
        let rules_turn = if edits_rules { Some(Box::pin(engine.schema_turn.lock()).await) } else { None };
        let rules = rules_turn.as_ref().map(|_| self.review_rules(&engine.catalog())).transpose()?;
        let _turn = if schema.is_some() { Some(Box::pin(engine.turn_to_close()).await) } else { None };
        let entrant = Entrant {
            state: &self.state,
            schema,
            is_loggable: loggings().any(Logging::is_loggable),
            is_bookkeeping: self.touches(TableKind::BinlogIndex),
            refused_from: self.options.refused_from,
            horizon: self.horizon,
            given: self.given,
        };
        let schema_record = schema.map(|schema| Bytes::from(format::schema_record(&schema.to_json())));
        let records = schema_record.iter().chain(sealed.iter().map(|sealed| &sealed.record)).chain(&self.receipt);
        let (lsn, commit, ticket) = engine.sequence(entrant, records)?;
        rules.into_iter().for_each(|rules| engine.install_rules(rules));
        self.state.release();
        for sealed in sealed.iter().filter(|sealed| sealed.logging.reaches_binlog()) {
            let part = &self.parts[sealed.part];
            let piece = Piece {
                lsn,
                stamp: commit.stamp,
                format: sealed.format,
                table: self.tables[part.table].schema.clone(),
                changes: sealed.record.slice(ENTRIES_AT..),
                passive: sealed.logging == Logging::Passive,
            };
            engine.suma.add(part.partition, commit.epoch, piece);
        }
        drop(ticket);
        Ok(lsn)
    }
}
