//! The binlog writer: appends epochs, syncs, publishes, indexes and rotates.
//!
//! Before a new file is begun, the index rows of the old one are on disk, and the new one opens with a
//! marker of how far logging has come. So a restart has only the last file to read.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::dependency::History;
use super::epoch_rows::sequels;
use super::event::{self, EventBuffer, Header, MAGIC, flag, kind};
use super::files::Published;
use super::full_disk::{Space, as_io_error};
use super::index_table::{self, Entry};
use super::list::LogFile;
use super::payload::Packer;
use super::{Backlog, BinlogConfig, BinlogTuning, EpochEncoder, Marker, Tail, control, now_us, origins};
use crate::epoch::{Epoch, Original};
use crate::runtime::{self, File, SegmentWriter};
use crate::suma::EpochChanges;
use crate::txn::{Engine, system};

/// Encoded and appended in one go, before the core's other tasks get a turn.
const STEP_BYTES: usize = 256 << 10;
/// A larger epoch is not compressed: its one event is built in memory, and must fit a packet of 1 GiB.
const MAX_COMPRESSED_BYTES: usize = 256 << 20;
const IN_USE_AT: usize = MAGIC.len() + event::FLAGS_AT;

/// The file that is being written.
struct OpenFile {
    number: u64,
    segment: SegmentWriter,
    events: EventBuffer,
    transactions: u64,
    history: History,
    last_transaction_end: u64,
}

impl OpenFile {
    async fn create(config: &BinlogConfig, space: &Space, number: u64, opening: Marker) -> io::Result<Self> {
        let (mut events, own) = (EventBuffer::new(0), config.identity.server_id);
        events.timestamp = (now_us() / 1_000_000) as u32;
        events.bytes.extend(MAGIC);
        events.event(kind::FORMAT_DESCRIPTION, own, 0, control::format_description);
        events.bytes[IN_USE_AT] = flag::IN_USE as u8;
        events.event(kind::PREVIOUS_GTIDS, own, flag::IGNORABLE, |body| body.extend([0; 8]));
        events.event(kind::IGNORABLE, own, flag::IGNORABLE, |body| opening.encode(body));
        let segment = space.retry(async || SegmentWriter::create(&config.path(number))).await?;
        let mut file =
            Self { number, segment, events, transactions: 0, history: History::default(), last_transaction_end: 0 };
        file.append(space).await?;
        file.segment.segment().file().sync().await?;
        Ok(file)
    }

    fn listed(&self) -> LogFile {
        let (bytes, last_event_s) = (self.events.position(), self.events.timestamp.into());
        let Self { number, last_transaction_end, .. } = *self;
        LogFile { number, bytes, last_transaction_end, last_event_s, intact_at_ns: None }
    }

    async fn append(&mut self, space: &Space) -> io::Result<()> {
        // `mysqlbinlog` may be reading. In an open file it takes an event that is cut short for the end,
        // so until the bytes are all there it is shown the start of a very long one.
        let stand_in = Header { kind: kind::IGNORABLE, size: 1 << 29, flags: flag::IGNORABLE, ..Header::default() };
        space.retry(async || self.segment.append(&self.events.bytes, &stand_in.encode())).await?;
        self.events.advance();
        self.events.bytes.shrink_to(4 * STEP_BYTES);
        Ok(())
    }

    /// Appends one event that stands outside all transactions.
    async fn end_with(&mut self, space: &Space, kind: u8, server_id: u32, body: &[u8]) -> io::Result<()> {
        self.events.timestamp = (now_us() / 1_000_000) as u32;
        self.events.event(kind, server_id, 0, |out| out.extend(body));
        self.append(space).await?;
        close(self.segment.segment().file(), space, self.events.position()).await
    }
}

/// Cuts off whatever lies past `size`, reserved blocks included, and marks the file as complete.
async fn close(file: &File, space: &Space, size: u64) -> io::Result<()> {
    space.retry(async || file.set_size(size).and_then(|()| file.write_now(&[0], IN_USE_AT as u64))).await?;
    file.sync().await
}

pub(super) struct Writer {
    config: BinlogConfig,
    tuning: Arc<BinlogTuning>,
    engine: Arc<Engine>,
    published: Arc<Published>,
    space: Space,
    file: OpenFile,
    last_logged: Epoch,
    covered: Epoch,
}

impl Writer {
    pub async fn start(
        mut config: BinlogConfig,
        tuning: Arc<BinlogTuning>,
        engine: Arc<Engine>,
        published: Arc<Published>,
        mut tail: Tail,
        backlog: Backlog,
    ) -> io::Result<Self> {
        config.identity.history = tail.history.unwrap_or_else(|| engine.history());
        let space = Space { engine: engine.clone(), published: published.clone(), waits: false };
        let (mut number, mut gap) =
            (tail.list.last() + 1, backlog.has_gap.then_some("the source ran without a binlog"));
        if let Some(last) = tail.list.files.last() {
            let indexed = index_table::last_epoch(&engine.catalog());
            // An epoch is indexed once it is synced. What follows may be in the page cache only.
            let synced = tail.entries.iter().rfind(|entry| entry.marker.epoch <= indexed).map_or(0, |entry| entry.end);
            let file = File::open(&config.path(last.number))?;
            file.rewrite(synced..last.bytes)?;
            close(&file, &space, last.bytes).await?;
            tail.entries.retain(|entry| entry.marker.epoch > indexed);
            index_table::insert(&engine, &config.name(last.number), &tail.entries).await.map_err(as_io_error)?;
        } else {
            (tail.covered, tail.last_logged) = (backlog.last_epoch, backlog.last_loggable);
            // There was a binlog, and it has been given up. Its positions must not come to mean something else.
            if let Some((_, file)) = index_table::last_row(&engine.catalog()) {
                (number, gap) = (config.number(&file).unwrap_or(0) + 1, Some("the source's earlier binlog is gone"));
            }
        }
        let first = tail.list.files.first().map_or(u64::MAX, |file| file.number);
        index_table::remove_before(&engine, &config, first).await.map_err(as_io_error)?;
        engine.sync().await;

        let (covered, last_logged) = (tail.covered, tail.last_logged);
        let opening =
            Marker { history: config.identity.history, epoch: covered, previous: last_logged, ..Marker::default() };
        let file = OpenFile::create(&config, &space, number, opening).await?;
        *published.list.lock() = tail.list;
        published.logged.lock().0 = last_logged;
        let mut writer = Self { config, tuning, engine, published, space, file, last_logged, covered };
        writer.list_open_file(None)?;

        for changes in &backlog.epochs {
            writer.follow_history(changes.epoch).await?;
            writer.log(changes).await?;
        }
        if let Some(cause) = gap {
            (writer.covered, writer.last_logged) = (backlog.last_epoch, backlog.last_loggable);
            writer.log_gap(cause);
            writer.rotate().await?;
        }
        writer.space.waits = true;
        Ok(writer)
    }

    /// Adds the open file to the stored list, and shows it to readers along with the end of the one before.
    fn list_open_file(&self, before: Option<&OpenFile>) -> io::Result<()> {
        let _turn = self.published.list_turn.lock();
        let mut stored = self.published.list.lock().clone();
        if let Some((before, last)) = before.zip(stored.files.last_mut()) {
            *last = before.listed();
        }
        stored.push(&self.config, self.file.listed());
        stored.save(&self.config)?;

        before.into_iter().chain([&self.file]).for_each(|file| file.segment.publish());
        let mut list = self.published.list.lock();
        list.files = stored.files;
        *self.published.open.lock() = Some(self.file.segment.segment().clone());
        drop(list);
        self.published.changed.notify_waiters();
        Ok(())
    }

    /// Appends one transaction, unless the epoch has nothing to log.
    async fn append_transaction(&mut self, changes: &EpochChanges, previous: Epoch) -> io::Result<Option<Entry>> {
        let switches = &self.engine.switches;
        let Some(mut encoder) = EpochEncoder::new(self.config.identity, changes, previous, switches) else {
            return Ok(None);
        };
        let (file, status_table) = (&mut self.file, self.engine.catalog().system_table(system::APPLY_STATUS));
        let start = file.events.position();
        file.transactions += 1;
        if switches.origins.load(Relaxed) {
            encoder.origins = origins::of(changes, self.config.identity.server_id, &self.engine.own_server_ids());
        }
        if switches.transaction_dependency.load(Relaxed) {
            encoder.depends_on = Some(file.history.add(changes, file.transactions));
        }
        let row_bytes = || changes.pieces().map(|piece| piece.changes.len()).sum::<usize>();
        if switches.compression.load(Relaxed) && changes.ddl.is_none() && row_bytes() <= MAX_COMPRESSED_BYTES {
            let mut packer = Packer::new(self.tuning.compression_level.load(Relaxed) as i32)?;
            let mut inner = EventBuffer::new(start);
            encoder.begin(&status_table.schema, file.transactions, now_us(), &mut inner);
            file.events.bytes.extend(event::first(&inner.bytes).expect("the GTID event is whole"));
            file.events.timestamp = inner.timestamp;
            while encoder.fill(STEP_BYTES, &mut inner) {
                packer.add(&inner.bytes)?;
                inner.advance();
                runtime::yield_now().await;
            }
            packer.add(&inner.bytes)?;
            let body = packer.finish()?;
            file.events.event(kind::TRANSACTION_PAYLOAD, self.config.identity.server_id, 0, |out| out.extend(body));
        } else {
            encoder.begin(&status_table.schema, file.transactions, now_us(), &mut file.events);
            while encoder.fill(STEP_BYTES, &mut file.events) {
                file.append(&self.space).await?;
                runtime::yield_now().await;
            }
        }
        file.append(&self.space).await?;
        Ok(Some(Entry { marker: encoder.marker, origins: encoder.origins, start, end: file.events.position() }))
    }

    pub async fn log(&mut self, changes: &EpochChanges) -> io::Result<()> {
        // A binlog that a follower begins may begin inside an epoch, and then begins after it.
        if changes.epoch <= self.covered && changes.original.is_none() {
            return Ok(());
        }
        self.covered = changes.epoch;
        let Some(entry) = self.append_transaction(changes, self.last_logged).await? else { return Ok(()) };
        for sequel in sequels(changes) {
            self.append_transaction(&sequel, changes.epoch).await?;
        }
        let file = &mut self.file;
        file.segment.segment().file().sync().await?;

        let end = file.events.position();
        file.last_transaction_end = end;
        file.segment.publish();
        *self.published.list.lock().files.last_mut().expect("the open file is listed") = file.listed();
        self.published.changed.notify_waiters();
        self.last_logged = changes.epoch;
        let (rows, earlier) = (entry.marker.counts[..3].iter().copied().map(u64::from), self.published.logged.lock().1);
        *self.published.logged.lock() = (changes.epoch, earlier + rows.sum::<u64>());
        self.index(entry).await?;
        if end >= self.tuning.max_file_bytes.load(Relaxed) {
            self.rotate().await?;
        }
        Ok(())
    }

    async fn index(&self, entry: Entry) -> io::Result<()> {
        let (name, entries) = (self.config.name(self.file.number), [entry]);
        self.space.retry(async || index_table::insert(&self.engine, &name, &entries).await.map_err(as_io_error)).await
    }

    /// With `ndb_log_empty_epochs`, an epoch that had nothing to log gets an index row all the same.
    pub async fn index_if_empty(&self, epoch: Epoch) -> io::Result<()> {
        if epoch == self.last_logged || !self.engine.switches.empty_epochs.load(Relaxed) {
            return Ok(());
        }
        let (marker, end) = (Marker { epoch, ..Marker::default() }, self.file.events.position());
        self.index(Entry { marker, origins: Vec::new(), start: end, end }).await
    }

    /// If a new history has begun by `epoch`, ends the old one with a GAP, at which all its readers stop.
    pub async fn follow_history(&mut self, epoch: Epoch) -> io::Result<()> {
        let renewed = self.engine.renewed_history(epoch).filter(|&history| history != self.config.identity.history);
        let Some(history) = renewed else { return Ok(()) };
        self.log_gap("the source's data was replaced by a copy of another's");
        self.config.identity.history = history;
        self.rotate().await
    }

    /// It ends its file. It has no marker: a parallel MySQL replica waits for ever if an event precedes the incident.
    fn log_gap(&mut self, cause: &str) {
        let (file, own) = (&mut self.file, self.config.identity.server_id);
        file.transactions += 1;
        let order = [file.transactions - 1, file.transactions];
        file.events.event(kind::ANONYMOUS_GTID, own, 0, |body| control::anonymous_gtid(order, false, now_us(), body));
        let lost = Original { history: self.config.identity.history, epoch: self.covered };
        file.events.event(kind::INCIDENT, own, 0, |body| control::incident(cause, lost, body));
        file.last_transaction_end = file.events.position();
    }

    pub async fn rotate(&mut self) -> io::Result<()> {
        self.engine.sync().await;
        let (number, identity) = (self.file.number + 1, self.config.identity);
        let rotate = control::rotate(&self.config.name(number), MAGIC.len() as u64);
        self.file.end_with(&self.space, kind::ROTATE, identity.server_id, &rotate).await?;
        let opening =
            Marker { history: identity.history, epoch: self.covered, previous: self.last_logged, ..Marker::default() };
        let next = OpenFile::create(&self.config, &self.space, number, opening).await?;
        let before = std::mem::replace(&mut self.file, next);
        // Each attempt writes a new draft whole, so none rests on an earlier one's sync.
        self.space.retry(async || self.list_open_file(Some(&before))).await
    }

    pub async fn stop(mut self) -> io::Result<()> {
        self.file.end_with(&self.space, kind::STOP, self.config.identity.server_id, &[]).await
    }
}
