//! The binlog writer: appends epochs, syncs, publishes, indexes and rotates.
//!
//! Before a new file is begun, the index rows of the old one are on disk, and the new one opens with a
//! marker of how far logging has come. So a restart has only the last file to read.

use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use super::event::{self, EventBuffer, Header, MAGIC, flag, kind};
use super::files::{Published, split_name};
use super::index_table::{self, Entry};
use super::{Backlog, BinlogConfig, EpochEncoder, Marker, Tail, control};
use crate::epoch::Epoch;
use crate::runtime::{self, File, SegmentWriter};
use crate::suma::EpochChanges;
use crate::txn::{Engine, system};

/// Encoded and appended in one go, before the core's other tasks get a turn.
const STEP_BYTES: usize = 256 << 10;
const IN_USE_AT: usize = MAGIC.len() + event::FLAGS_AT;

fn now_us() -> u64 {
    runtime::time_of_day().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros() as u64
}

/// The file that is being written.
struct OpenFile {
    name: String,
    segment: SegmentWriter,
    events: EventBuffer,
    transactions: u64,
}

impl OpenFile {
    async fn create(config: &BinlogConfig, name: String, opening: Marker) -> io::Result<Self> {
        let (mut events, own) = (EventBuffer::new(0), config.identity.server_id);
        events.timestamp = (now_us() / 1_000_000) as u32;
        events.bytes.extend(MAGIC);
        events.event(kind::FORMAT_DESCRIPTION, own, 0, control::format_description);
        events.bytes[IN_USE_AT] = flag::IN_USE as u8;
        events.event(kind::PREVIOUS_GTIDS, own, flag::IGNORABLE, |body| body.extend([0; 8]));
        events.event(kind::IGNORABLE, own, flag::IGNORABLE, |body| opening.encode(body));
        let mut file =
            Self { segment: SegmentWriter::create(&config.folder.join(&name))?, name, events, transactions: 0 };
        file.append_and_sync().await?;
        Ok(file)
    }

    fn append(&mut self) -> io::Result<()> {
        // `mysqlbinlog` may be reading. In an open file it takes an event that is cut short for the end,
        // so until the bytes are all there it is shown the start of a very long one.
        let stand_in = Header { kind: kind::IGNORABLE, size: 1 << 29, flags: flag::IGNORABLE, ..Header::default() };
        self.segment.append(&self.events.bytes, &stand_in.encode())?;
        self.events.advance();
        self.events.bytes.shrink_to(4 * STEP_BYTES);
        Ok(())
    }

    async fn append_and_sync(&mut self) -> io::Result<()> {
        self.append()?;
        self.segment.segment().file().sync().await
    }

    /// Appends one event that stands outside all transactions.
    async fn end_with(&mut self, kind: u8, server_id: u32, body: &[u8]) -> io::Result<()> {
        self.events.timestamp = (now_us() / 1_000_000) as u32;
        self.events.event(kind, server_id, 0, |out| out.extend(body));
        self.append()?;
        close(self.segment.segment().file(), self.events.position()).await
    }
}

/// Cuts off whatever lies past `size`, reserved blocks included, and marks the file as complete.
async fn close(file: &File, size: u64) -> io::Result<()> {
    file.set_size(size)?;
    file.write_now(&[0], IN_USE_AT as u64)?;
    file.sync().await
}

pub(super) struct Writer {
    config: BinlogConfig,
    engine: Arc<Engine>,
    published: Arc<Published>,
    file: OpenFile,
    last_logged: Epoch,
    covered: Epoch,
}

fn next_name(config: &BinlogConfig, last: Option<&str>) -> String {
    format!("{}.{:06}", config.base_name, last.and_then(split_name).map_or(0, |(_, number)| number) + 1)
}

impl Writer {
    pub async fn start(
        config: BinlogConfig,
        engine: Arc<Engine>,
        published: Arc<Published>,
        mut tail: Tail,
        backlog: Backlog,
    ) -> io::Result<Self> {
        if let Some((name, size)) = tail.files.last() {
            let (path, indexed) = (config.folder.join(name), index_table::last_epoch(&engine));
            let fail = |problem: String| Err(runtime::about(&path)(io::Error::other(problem)));
            if indexed > tail.last_logged {
                return fail(format!("damaged at offset {size}: epoch {indexed} was logged, and is not there"));
            }
            if tail.last_logged > backlog.last_epoch {
                return fail(format!("it holds epoch {}, which the redo log lacks", tail.last_logged));
            }
            close(&File::open(&path)?, *size).await?;
            tail.entries.retain(|entry| entry.marker.epoch > indexed);
            index_table::insert(&engine, name, &tail.entries).await.map_err(io::Error::other)?;
        } else {
            (tail.covered, tail.last_logged) = (backlog.last_epoch, backlog.last_loggable);
            index_table::clear(&engine).await.map_err(io::Error::other)?;
        }
        engine.sync().await;

        let (covered, last_logged) = (tail.covered, tail.last_logged);
        let name = next_name(&config, tail.files.last().map(|(name, _)| name.as_str()));
        let opening =
            Marker { history: config.identity.history, epoch: covered, previous: last_logged, counts: [0; 4] };
        let file = OpenFile::create(&config, name, opening).await?;
        published.files.lock().list = tail.files;
        let mut writer = Self { config, engine, published, file, last_logged, covered };
        writer.list_open_file(None)?;

        for changes in &backlog.epochs {
            writer.log(changes).await?;
        }
        if backlog.has_gap {
            (writer.covered, writer.last_logged) = (backlog.last_epoch, backlog.last_loggable);
            writer.log_gap("the source ran without a binlog").await?;
        }
        Ok(writer)
    }

    /// Adds the open file to the index file, and shows it to readers along with the end of the one before.
    fn list_open_file(&self, before: Option<&OpenFile>) -> io::Result<()> {
        let mut list = self.published.files.lock().list.clone();
        if let Some((before, (_, size))) = before.zip(list.last_mut()) {
            *size = before.events.position();
        }
        list.push((self.file.name.clone(), self.file.events.position()));
        let index: String = list.iter().map(|(name, _)| format!("./{name}\n")).collect();
        runtime::write_atomically(&self.config.index_path(), index.as_bytes())?;

        before.into_iter().chain([&self.file]).for_each(|file| file.segment.publish());
        let files = &mut *self.published.files.lock();
        (files.list, files.open) = (list, Some(self.file.segment.segment().clone()));
        self.published.changed.notify_waiters();
        Ok(())
    }

    pub async fn log(&mut self, changes: &EpochChanges) -> io::Result<()> {
        self.covered = changes.epoch;
        let Some(mut encoder) = EpochEncoder::new(self.config.identity, changes, self.last_logged) else {
            return Ok(());
        };
        let (file, status_table) = (&mut self.file, self.engine.catalog().system_table(system::APPLY_STATUS));
        let start = file.events.position();
        file.transactions += 1;
        encoder.begin(&status_table.schema, file.transactions, now_us(), &mut file.events);
        while encoder.fill(STEP_BYTES, &mut file.events) {
            file.append()?;
            runtime::yield_now().await;
        }
        file.append_and_sync().await?;

        let end = file.events.position();
        file.segment.publish();
        self.published.files.lock().list.last_mut().expect("the open file is listed").1 = end;
        self.published.changed.notify_waiters();
        self.last_logged = changes.epoch;
        let entry = Entry { marker: encoder.marker, start, end };
        index_table::insert(&self.engine, &file.name, &[entry]).await.map_err(io::Error::other)?;
        if end >= self.config.max_file_bytes {
            self.rotate().await?;
        }
        Ok(())
    }

    async fn log_gap(&mut self, message: &str) -> io::Result<()> {
        let (file, own) = (&mut self.file, self.config.identity.server_id);
        file.transactions += 1;
        let sequence = file.transactions;
        file.events
            .event(kind::ANONYMOUS_GTID, own, 0, |body| control::anonymous_gtid(sequence, false, now_us(), body));
        file.events.event(kind::INCIDENT, own, 0, |body| control::incident(message, body));
        self.rotate().await
    }

    pub async fn rotate(&mut self) -> io::Result<()> {
        self.engine.sync().await;
        let (name, identity) = (next_name(&self.config, Some(&self.file.name)), self.config.identity);
        self.file.end_with(kind::ROTATE, identity.server_id, &control::rotate(&name, MAGIC.len() as u64)).await?;
        let opening =
            Marker { history: identity.history, epoch: self.covered, previous: self.last_logged, counts: [0; 4] };
        let before = std::mem::replace(&mut self.file, OpenFile::create(&self.config, name, opening).await?);
        self.list_open_file(Some(&before))
    }

    pub async fn stop(mut self) -> io::Result<()> {
        self.file.end_with(kind::STOP, self.config.identity.server_id, &[]).await
    }
}
