//! A disk that keeps only what POSIX promises.
//!
//! The real files in the folder play the page cache. Beside them this keeps what syncs have made durable:
//! each file's bytes, and which file each name stood for. A power cut settles every difference by chance,
//! sector by sector and name by name.
//!
//! A sync that fails does as on Linux: its sectors stay in the cache and count as clean, so no later sync
//! writes them unless they are written again.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, DirEntry, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{DirEntryExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustix::fs::{SeekFrom, seek};

use crate::world::World;

const SECTOR_BYTES: usize = 512;
const BLOCK_BYTES: u64 = 4096;
const ZEROS: &[u8] = &[0; SECTOR_BYTES];

#[derive(Clone, Default, PartialEq)]
pub struct Content {
    size: u64,
    /// Whole sectors, up to the last that is not all zeros.
    pub bytes: Vec<u8>,
}

impl Content {
    fn of(file: &File) -> Self {
        let mut end = 0;
        while let Ok(data) = seek(file, SeekFrom::Data(end)) {
            end = seek(file, SeekFrom::Hole(data)).unwrap();
        }
        let mut bytes = vec![0; (end as usize).next_multiple_of(SECTOR_BYTES)];
        file.read_exact_at(&mut bytes[..end as usize], 0).unwrap();
        while bytes.ends_with(ZEROS) {
            bytes.truncate(bytes.len() - SECTOR_BYTES);
        }
        Self { size: file.metadata().unwrap().len(), bytes }
    }

    fn sector(&self, at: usize) -> &[u8] {
        self.bytes.get(at..at + SECTOR_BYTES).unwrap_or(ZEROS)
    }

    /// What is left when the power fails on the way from `self` to `cached`.
    fn torn(&self, cached: &Self, world: &World) -> Self {
        let between = world.within(self.size.min(cached.size)..=self.size.max(cached.size));
        let (size, kept_quarters) = (world.pick(&[self.size, cached.size, cached.size, between]), world.within(0..=4));
        let mut bytes = Vec::new();
        for at in (0..self.bytes.len().max(cached.bytes.len())).step_by(SECTOR_BYTES) {
            let is_kept = self.sector(at) != cached.sector(at) && world.within(0..4) < kept_quarters;
            bytes.extend_from_slice(if is_kept { cached } else { self }.sector(at));
        }
        Self { size, bytes }
    }
}

struct Inode {
    /// Keeps the bytes of a removed file, and its number from being reused.
    handle: File,
    durable: Content,
    /// The number of the sync that `durable` is from.
    synced_by: u64,
    /// Up to here it has blocks, so that writing needs no free space.
    allocated: u64,
    /// The sectors that a failed sync gave up, by offset, with what the cache held for them.
    dropped: BTreeMap<usize, Vec<u8>>,
}

impl Inode {
    fn new(handle: File, durable: Content) -> SharedInode {
        let allocated = durable.size;
        Rc::new(RefCell::new(Self { handle, durable, synced_by: 0, allocated, dropped: BTreeMap::new() }))
    }

    /// What the disk would hold once the kernel had written all that it takes for dirty.
    fn written_back(&self) -> Content {
        let mut content = Content::of(&self.handle);
        for (&at, cached) in &self.dropped {
            if let Some(sector) = content.bytes.get_mut(at..at + SECTOR_BYTES).filter(|sector| sector == cached) {
                sector.copy_from_slice(self.durable.sector(at));
            }
        }
        content
    }
}

type SharedInode = Rc<RefCell<Inode>>;

/// A sync that has begun. It covers what was written by then.
pub struct Sync {
    inode: SharedInode,
    number: u64,
    pub content: Content,
}

impl Sync {
    pub fn fail(self) {
        let Inode { durable, dropped, .. } = &mut *self.inode.borrow_mut();
        let sectors = (0..self.content.bytes.len()).step_by(SECTOR_BYTES).map(|at| (at, self.content.sector(at)));
        dropped.extend(sectors.filter(|&(at, new)| new != durable.sector(at)).map(|(at, new)| (at, new.into())));
    }

    pub fn complete(self) {
        let mut inode = self.inode.borrow_mut();
        if self.number > inode.synced_by {
            (inode.durable, inode.synced_by) = (self.content, self.number);
        }
    }
}

#[derive(Default)]
pub struct Disk {
    pub folder: PathBuf,
    pub is_full: bool,
    inodes: HashMap<u64, SharedInode>,
    durable_names: BTreeMap<PathBuf, SharedInode>,
    syncs: u64,
    /// The files at the instant of a crash. The process may touch the real ones until it is dropped.
    remains: BTreeMap<PathBuf, (SharedInode, Content)>,
}

/// Paths and inode numbers.
fn files_in(folder: &Path) -> Vec<(PathBuf, u64)> {
    let files = |entry: DirEntry| match entry.file_type().unwrap().is_dir() {
        true => files_in(&entry.path()),
        false => vec![(entry.path(), entry.ino())],
    };
    fs::read_dir(folder).unwrap().map(Result::unwrap).flat_map(files).collect()
}

impl Disk {
    pub fn new(folder: PathBuf) -> Self {
        fs::create_dir(&folder).unwrap();
        Self { folder, ..Self::default() }
    }

    fn inode(&mut self, file: &File) -> SharedInode {
        let new = || Inode::new(file.try_clone().unwrap(), Content::default());
        self.inodes.entry(file.metadata().unwrap().ino()).or_insert_with(new).clone()
    }

    /// Also forgets the files that have none.
    fn names(&mut self) -> BTreeMap<PathBuf, SharedInode> {
        let (mut known, folder) = (std::mem::take(&mut self.inodes), self.folder.clone());
        let with_inode = |(path, number): (PathBuf, u64)| {
            self.inodes.extend(known.remove_entry(&number));
            let inode = self.inodes.get(&number).cloned();
            let inode = inode.unwrap_or_else(|| self.inode(&File::open(&path).unwrap()));
            (path, inode)
        };
        files_in(&folder).into_iter().map(with_inode).collect()
    }

    pub fn claim_space(&mut self, file: &File, end: u64) -> io::Result<()> {
        let inode = self.inode(file);
        let allocated = &mut inode.borrow_mut().allocated;
        if self.is_full && end > *allocated {
            return Err(rustix::io::Errno::NOSPC.into());
        }
        *allocated = end.next_multiple_of(BLOCK_BYTES).max(*allocated);
        Ok(())
    }

    pub fn resize(&mut self, file: &File, bytes: u64) {
        if bytes <= file.metadata().unwrap().len() {
            let inode = self.inode(file);
            let Inode { allocated, dropped, .. } = &mut *inode.borrow_mut();
            *allocated = bytes.next_multiple_of(BLOCK_BYTES).min(*allocated);
            dropped.retain(|&at, _| (at as u64) < bytes);
        }
    }

    pub fn write(&mut self, file: &File, range: Range<u64>) {
        let is_spared = |at: u64| at >= range.end || at + SECTOR_BYTES as u64 <= range.start;
        self.inode(file).borrow_mut().dropped.retain(|&at, _| is_spared(at as u64));
    }

    pub fn begin_sync(&mut self, file: &File) -> Sync {
        self.syncs += 1;
        let inode = self.inode(file);
        let content = inode.borrow().written_back();
        Sync { inode, number: self.syncs, content }
    }

    pub fn sync_folder(&mut self, folder: &Path) {
        let names = self.names();
        self.durable_names.retain(|path, _| path.parent() != Some(folder));
        self.durable_names.extend(names.into_iter().filter(|(path, _)| path.parent() == Some(folder)));
    }

    fn durable_files(&self, prefix: &str) -> impl Iterator<Item = &SharedInode> {
        let is_wanted = move |path: &Path| path.file_name().unwrap().as_encoded_bytes().starts_with(prefix.as_bytes());
        self.durable_names.iter().filter(move |(path, _)| is_wanted(path)).map(|(_, inode)| inode)
    }

    pub fn has_file(&self, prefix: &str) -> bool {
        self.durable_files(prefix).next().is_some()
    }

    pub fn is_named(&self, sync: &Sync, prefix: &str) -> bool {
        self.durable_files(prefix).any(|inode| Rc::ptr_eq(inode, &sync.inode))
    }

    /// Whether `bytes` would be found in this place after a power cut.
    pub fn is_durable(&self, name: &str, offset: usize, bytes: &[u8]) -> bool {
        self.durable_names.get(&self.folder.join(name)).is_some_and(|inode| {
            let durable = &inode.borrow().durable;
            let stored = durable.bytes.get(offset..).unwrap_or_default();
            let (front, rest) = bytes.split_at(bytes.len().min(stored.len()));
            (offset + bytes.len()) as u64 <= durable.size
                && stored.starts_with(front)
                && rest.iter().all(|&byte| byte == 0)
        })
    }

    /// The process dies, and the page cache lives on.
    pub fn freeze(&mut self) {
        let with_content = |(path, inode): (PathBuf, SharedInode)| {
            let content = Content::of(&inode.borrow().handle);
            (path, (inode, content))
        };
        self.remains = self.names().into_iter().map(with_content).collect();
    }

    pub fn cut_power(&mut self, world: &World, who: &str) {
        let (cached_names, durable_names) = (self.names(), std::mem::take(&mut self.durable_names));
        for path in cached_names.keys().chain(durable_names.keys()).collect::<BTreeSet<_>>() {
            let (mut survivor, durable) = (cached_names.get(path), durable_names.get(path));
            if survivor.map(Rc::as_ptr) != durable.map(Rc::as_ptr) && world.one_in(2) {
                world.count(who, "undone change to a folder");
                survivor = durable;
            }
            let Some(survivor) = survivor.map(|inode| inode.borrow()) else { continue };
            let mut content = survivor.written_back();
            if content != survivor.durable {
                world.count(who, "torn file");
                content = survivor.durable.torn(&content, world);
            }
            let inode = Inode::new(survivor.handle.try_clone().unwrap(), content.clone());
            self.durable_names.insert(path.clone(), inode.clone());
            self.remains.insert(path.clone(), (inode, content));
        }
    }

    /// Puts back what the crash left, once the process is gone.
    pub fn thaw(&mut self) {
        files_in(&self.folder).iter().for_each(|(path, _)| fs::remove_file(path).unwrap());
        self.inodes.clear();
        for (path, (inode, content)) in std::mem::take(&mut self.remains) {
            if path.parent() != Some(&self.folder) {
                fs::create_dir_all(path.parent().unwrap()).unwrap();
            }
            let file = File::create_new(path).unwrap();
            file.write_all_at(&content.bytes, 0).unwrap();
            file.set_len(content.size).unwrap();
            self.inodes.insert(file.metadata().unwrap().ino(), inode.clone());
            inode.borrow_mut().handle = file;
        }
    }
}
