//! The relay: a queue of groups from the receiver to the applier.
//!
//! While the applier keeps up, groups stay in the buffers they were received in. When it is stopped or
//! stalls, they go to the relay log, and all later ones follow until it has caught up. The log is never
//! synced and does not outlive the process: the source has its contents, and the status row says from where.
//!
//! ```text
//! group = start u64 | end u64 | file name, length-encoded | event count u64 | events, each length-encoded
//! ```

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::BufMut;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Group;
use crate::binlog::Position;
use crate::error::Result;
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
}

impl State {
    fn keep(&mut self, group: Group) {
        self.memory_bytes += group.bytes + GROUP_OVERHEAD_BYTES;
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
        let mut rest = Reader(&file[self.read_offset..]);
        let (start, offset) = (rest.uint(8)?, rest.uint(8)?);
        let end = Position { file: String::from_utf8_lossy(rest.counted()?).into_owned(), offset };
        let events: Vec<_> = (0..rest.uint(8)?).map(|_| Ok(file.slice_ref(rest.counted()?))).collect::<Result<_>>()?;
        self.read_offset = file.len() - rest.0.len();
        self.groups_on_disk -= 1;
        Ok(Group { start, end, bytes: events.iter().map(|event| event.len()).sum(), events })
    }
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
        } else {
            let has_space = || {
                let state = self.state.lock();
                (state.groups_on_disk == 0 || state.disk_bytes() < self.space_limit).then_some(())
            };
            runtime::wait_until(&self.changed, has_space).await;
            self.spill(&group).await?;
        }
        self.changed.notify_waiters();
        Ok(())
    }

    async fn spill(&self, group: &Group) -> io::Result<()> {
        // Taken out, so that after a failure or a stop the next group starts a new file.
        let writer = self.writer.lock().take().filter(|writer| writer.written() < FILE_BYTES);
        let mut writer = writer.map_or_else(|| self.new_file(), Ok)?;
        let mut bytes = Vec::new();
        bytes.put_u64_le(group.start);
        bytes.put_u64_le(group.end.offset);
        bytes.put_counted(group.end.file.as_bytes());
        bytes.put_u64_le(group.events.len() as u64);
        for event in &group.events {
            if bytes.len() >= STEP_BYTES {
                writer.append(&bytes, &[])?;
                bytes.clear();
                runtime::yield_now().await;
            }
            bytes.put_counted(event);
        }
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

    pub fn pop(&self) {
        let mut state = self.state.lock();
        let group = state.memory.pop_front().expect("the applier has just had the front group");
        state.memory_bytes -= group.bytes + GROUP_OVERHEAD_BYTES;
        drop(state);
        self.changed.notify_waiters();
    }

    /// Forgets everything. Both threads must be stopped.
    pub fn clear(&self) {
        *self.writer.lock() = None;
        let mut state = self.state.lock();
        state.remove_files();
        *state = State { files_made: state.files_made, ..State::default() };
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
