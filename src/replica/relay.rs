//! The relay: a queue of groups from the receiver to the applier.
//!
//! While the applier keeps up, groups stay in the buffers they were received in. When it is stopped or
//! stalls, they go to the relay log, and all later ones follow until it has caught up. The log is never
//! synced and does not outlive the process: the source has its contents, and the status row says from where.
//!
//! ```text
//! group = source id u32 | start u64 | end u64 | file name, length-encoded | event count u64 | events, each length-encoded | CRC-32
//! ```

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Group;
use super::place::Place;
use crate::binlog::Position;
use crate::error::{Code, Error, Result};
use crate::mysql::{Put, Reader};
use crate::runtime::{self, Segment, SegmentWriter};

const FOLDER: &str = "relay";
/// Beyond this, and beyond two groups, the receiver waits for the applier.
const MEMORY_BYTES: usize = 8 << 20;
const GROUP_OVERHEAD_BYTES: usize = 256;
/// An applier that frees nothing for this long is stalled, and no longer holds the receiver back.
const STALL: Duration = Duration::from_millis(500);
const FILE_BYTES: usize = 64 << 20;
const STEP_BYTES: usize = 1 << 20;

pub(super) struct Relay {
    folder: PathBuf,
    space_limit: u64,
    state: Mutex<State>,
    /// The receiver's end of the last file.
    writer: Mutex<Option<SegmentWriter>>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// Older than all that is on disk. The front one stays until the applier has committed it.
    memory: VecDeque<Arc<Group>>,
    memory_bytes: usize,
    files: VecDeque<Arc<Segment>>,
    /// In the first of `files`.
    read_offset: usize,
    groups_on_disk: usize,
    files_made: u64,
    /// Where the last group that came into memory ends.
    kept_end: Place,
    /// Where the last of all ends.
    end: Place,
    /// Takes the place of the space limit after the disk was full, until the applier has caught up.
    lowered_limit: Option<u64>,
}

impl State {
    fn keep(&mut self, group: Group) {
        self.memory_bytes += group.bytes + GROUP_OVERHEAD_BYTES;
        self.kept_end.pass(&group);
        self.memory.push_back(Arc::new(group));
    }

    fn disk_bytes(&self) -> u64 {
        self.files.iter().map(|file| file.bytes().len() as u64).sum()
    }

    fn remove_first_file(&mut self) {
        // Its groups keep the map, and so the bytes, for as long as they need them.
        self.files.pop_front().inspect(|file| drop(std::fs::remove_file(file.file().path())));
        self.read_offset = 0;
    }

    fn remove_files(&mut self) {
        while !self.files.is_empty() {
            self.remove_first_file();
        }
    }

    fn read_group(&mut self) -> Result<Group> {
        while self.read_offset == self.files[0].bytes().len() {
            self.remove_first_file();
        }
        let file = self.files[0].share();
        let (group, bytes) = decode(&file.slice(self.read_offset..)).ok_or_else(|| {
            let (path, offset) = (self.files[0].file().path().display(), self.read_offset);
            let remedy = "restart the replica, which then fetches these events again";
            Error::new(Code::MALFORMED_EVENT, format!("{path} is damaged at offset {offset}; {remedy}"))
        })?;
        self.read_offset += bytes;
        self.groups_on_disk -= 1;
        Ok(group)
    }
}

/// The group at the front of `stored`, and its size there.
fn decode(stored: &Bytes) -> Option<(Group, usize)> {
    let mut rest = Reader(stored);
    let (source_id, start, offset) = (rest.u32().ok()?, rest.uint(8).ok()?, rest.uint(8).ok()?);
    let end = Position { file: String::from_utf8_lossy(rest.counted().ok()?).into_owned(), offset };
    let events = (0..rest.uint(8).ok()?).map(|_| rest.counted().ok().map(|event| stored.slice_ref(event)));
    let events: Vec<_> = events.collect::<Option<_>>()?;
    let is_intact = crc32fast::hash(&stored[..stored.len() - rest.0.len()]) == rest.u32().ok()?;
    let group = Group { source_id, start, end, bytes: events.iter().map(|event| event.len()).sum(), events };
    is_intact.then_some((group, stored.len() - rest.0.len()))
}

impl Relay {
    pub fn new(data_folder: &Path, space_limit: u64) -> io::Result<Self> {
        let folder = data_folder.join(FOLDER);
        match std::fs::remove_dir_all(&folder) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(runtime::about(&folder)(error)),
            _ => {}
        }
        Ok(Self { folder, space_limit, state: Mutex::default(), writer: Mutex::default(), changed: Notify::new() })
    }

    /// Queues a group. If this fails or is dropped, the group is not queued.
    pub async fn push(&self, group: Group, is_applying: bool) -> io::Result<()> {
        let fits_memory = || {
            let state = self.state.lock();
            let has_room = state.memory.len() < 2 || state.memory_bytes < MEMORY_BYTES;
            if state.groups_on_disk > 0 { Some(false) } else { has_room.then_some(true) }
        };
        if is_applying && runtime::timeout(STALL, runtime::wait_until(&self.changed, fits_memory)).await == Ok(true) {
            *self.writer.lock() = None;
            let mut state = self.state.lock();
            state.remove_files();
            state.keep(group);
            state.end = state.kept_end.clone();
        } else {
            let has_space = || {
                let state = self.state.lock();
                let limit = state.lowered_limit.unwrap_or(self.space_limit);
                (state.groups_on_disk == 0 || state.disk_bytes() < limit).then_some(())
            };
            runtime::wait_until(&self.changed, has_space).await;
            self.spill(&group).await?;
            self.state.lock().end.pass(&group);
        }
        self.changed.notify_waiters();
        Ok(())
    }

    async fn spill(&self, group: &Group) -> io::Result<()> {
        // Taken out, so that after a failure or a stop the next group starts a new file.
        let writer = self.writer.lock().take().filter(|writer| writer.written() < FILE_BYTES);
        let mut writer = writer.map_or_else(|| self.new_file(), Ok)?;
        let (mut bytes, mut checksum) = (Vec::new(), crc32fast::Hasher::new());
        bytes.put_u32_le(group.source_id);
        bytes.put_u64_le(group.start);
        bytes.put_u64_le(group.end.offset);
        bytes.put_counted(group.end.file.as_bytes());
        bytes.put_u64_le(group.events.len() as u64);
        for event in &group.events {
            if bytes.len() >= STEP_BYTES {
                checksum.update(&bytes);
                writer.append(&bytes, &[])?;
                bytes.clear();
                runtime::yield_now().await;
            }
            bytes.put_counted(event);
        }
        checksum.update(&bytes);
        bytes.put_u32_le(checksum.finalize());
        writer.append(&bytes, &[])?;
        writer.publish();
        self.state.lock().groups_on_disk += 1;
        *self.writer.lock() = Some(writer);
        Ok(())
    }

    fn new_file(&self) -> io::Result<SegmentWriter> {
        std::fs::create_dir_all(&self.folder).map_err(runtime::about(&self.folder))?;
        let mut state = self.state.lock();
        state.files_made += 1;
        let writer = SegmentWriter::create(&self.folder.join(format!("relay.{:06}", state.files_made)))?;
        state.files.push_back(writer.segment().clone());
        Ok(writer)
    }

    /// Waits for the oldest group. It stays queued until `pop`.
    pub async fn front(&self) -> Result<Arc<Group>> {
        let front = || {
            let mut state = self.state.lock();
            if state.memory.is_empty() && state.groups_on_disk > 0 {
                match state.read_group() {
                    Ok(group) => state.keep(group),
                    Err(error) => return Some(Err(error)),
                }
            }
            state.memory.front().cloned().map(Ok)
        };
        runtime::wait_until(&self.changed, front).await
    }

    /// Replaces the oldest group with the transactions that were joined in it.
    pub fn split_front(&self) {
        let mut state = self.state.lock();
        let parts = state.memory.pop_front().expect("the applier has just had the front group").split();
        state.memory_bytes += (parts.len() - 1) * GROUP_OVERHEAD_BYTES;
        parts.into_iter().rev().for_each(|part| state.memory.push_front(Arc::new(part)));
    }

    pub fn pop(&self) {
        let (mut writer, mut state) = (self.writer.lock(), self.state.lock());
        let group = state.memory.pop_front().expect("the applier has just had the front group");
        state.memory_bytes -= group.bytes + GROUP_OVERHEAD_BYTES;
        if state.memory.is_empty() && state.groups_on_disk == 0 {
            state.lowered_limit = None;
            // While a group is on its way to the last file, the writer is taken out.
            if writer.take().is_some() {
                state.remove_files();
            }
        }
        drop((writer, state));
        self.changed.notify_waiters();
    }

    /// Forgets the groups on disk, and from now on takes half the space. Returns from where to fetch again.
    pub fn give_up_disk(&self) -> Position {
        let (mut writer, mut state) = (self.writer.lock(), self.state.lock());
        (*writer, state.groups_on_disk, state.lowered_limit) = (None, 0, Some(state.disk_bytes() / 2));
        state.remove_files();
        state.end = state.kept_end.clone();
        state.end.position.clone()
    }

    /// Where the next group must follow on.
    pub fn end(&self) -> Place {
        self.state.lock().end.clone()
    }

    /// Forgets everything, to go on from `place`. Both threads must be stopped.
    pub fn clear(&self, place: Place) {
        *self.writer.lock() = None;
        let mut state = self.state.lock();
        state.remove_files();
        *state = State { files_made: state.files_made, kept_end: place.clone(), end: place, ..State::default() };
    }

    pub fn is_empty(&self) -> bool {
        let state = self.state.lock();
        state.memory.is_empty() && state.groups_on_disk == 0
    }

    /// The file that is being read, if any, the offset in it, and the size of all files.
    pub fn usage(&self) -> (String, u64, u64) {
        let state = self.state.lock();
        let name = state.files.front().and_then(|file| file.file().path().file_name()).unwrap_or_default();
        (name.to_string_lossy().into_owned(), state.read_offset as u64, state.disk_bytes())
    }
}
