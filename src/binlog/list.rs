//! Which files the binlog has, and which of them replicas need.
//!
//! `NAME.state` is the checked record of that. `NAME.index` repeats the names as MySQL's plain list, for
//! other tools; it is never read, and each start writes it anew.
//!
//! A file is listed after its opening events are synced. It is removed, oldest first, before it leaves
//! the list: so purging frees a full disk, and a start takes missing files at the front as purged.

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};

use super::BinlogConfig;
use super::event::{self, MAGIC};
use crate::runtime::{self, Segment, about};

const FORMAT: u32 = 1;
const STATE: &str = "state";
const INDEX: &str = "index";

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct LogFile {
    pub number: u64,
    /// As far as it is published.
    pub bytes: u64,
    /// 0 if it holds no transaction.
    pub last_transaction_end: u64,
    pub last_event_s: u64,
    /// The file's change time when it was closed, or last found intact.
    #[serde(default)]
    pub intact_at_ns: Option<i64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct FileList {
    /// Oldest first, with consecutive numbers. The stored facts about the last one may be out of date.
    pub files: Vec<LogFile>,
    /// The file and the offset at which the last purged transaction ended.
    purged_end: (u64, u64),
    /// For each known replica's server id, the oldest file that it may ask for.
    pub replicas: BTreeMap<u32, u64>,
}

impl FileList {
    /// Empty if the folder has no binlog. Checks the sizes of all files but the last.
    pub fn load(config: &BinlogConfig) -> io::Result<Self> {
        let Some(mut list) = runtime::load_checked::<Self>(&config.side_file(STATE), FORMAT)? else {
            return expect_no_binlog(config).map(|()| Self::default());
        };
        let closed = &list.files[..list.files.len().saturating_sub(1)];
        let is_gone = |file: &&LogFile| config.path(file.number).try_exists().is_ok_and(|exists| !exists);
        let gone = closed.iter().take_while(is_gone).count();
        for file in &closed[gone..] {
            let path = config.path(file.number);
            file.expect_size(std::fs::metadata(&path).map_err(about(&path))?.len()).map_err(about(&path))?;
        }
        list.drop_before(list.first() + gone as u64);
        Ok(list)
    }

    /// Checks the checksums of closed files: the newest, until `budget_bytes` are spent, and any that has been
    /// changed since it was known to be intact. So the time this takes does not follow the binlog's length.
    pub fn verify_closed(&mut self, config: &BinlogConfig, mut budget_bytes: u64) -> io::Result<()> {
        for file in self.files.iter_mut().rev().skip(1) {
            let path = config.path(file.number);
            let changed_ns = runtime::change_time_ns(&path);
            if budget_bytes > 0 || changed_ns.is_none() || changed_ns != file.intact_at_ns {
                if let Some(offset) = first_damage(Segment::open(&path)?.bytes()) {
                    let remedy = "put back a copy, or purge it by removing it and all older binlog files";
                    return Err(about(&path)(io::Error::other(format!("damaged at offset {offset}; {remedy}"))));
                }
                file.intact_at_ns = changed_ns;
            }
            budget_bytes = budget_bytes.saturating_sub(file.bytes);
        }
        Ok(())
    }

    /// Lists a new open file. The one before it has been closed.
    pub fn push(&mut self, config: &BinlogConfig, open: LogFile) {
        if let Some(closed) = self.files.last_mut() {
            closed.intact_at_ns = runtime::change_time_ns(&config.path(closed.number));
        }
        self.files.push(open);
    }

    pub fn save(&self, config: &BinlogConfig) -> io::Result<()> {
        runtime::save_checked(&config.side_file(STATE), FORMAT, self)?;
        let index: String = self.files.iter().map(|file| format!("./{}\n", config.name(file.number))).collect();
        runtime::write_atomically(&config.side_file(INDEX), index.as_bytes())
    }

    pub fn first(&self) -> u64 {
        self.files.first().map_or(0, |file| file.number)
    }

    pub fn last(&self) -> u64 {
        self.files.last().map_or(0, |file| file.number)
    }

    pub fn get(&self, number: u64) -> Option<&LogFile> {
        self.files.get(usize::try_from(number.checked_sub(self.first())?).ok()?)
    }

    /// Whether a reader that has come this far in a purged file has seen all transactions that were purged.
    pub fn has_missed_nothing(&self, number: u64, offset: u64) -> bool {
        number < self.first() && offset > MAGIC.len() as u64 && (number, offset) >= self.purged_end
    }

    /// Drops the older files, and forgets the replicas that needed them.
    pub fn drop_before(&mut self, number: u64) {
        let count = self.files.partition_point(|file| file.number < number);
        if let Some(file) = self.files.drain(..count).rfind(|file| file.last_transaction_end > 0) {
            self.purged_end = (file.number, file.last_transaction_end);
        }
        self.replicas.retain(|_, needed| *needed >= number);
    }
}

impl LogFile {
    pub fn expect_size(&self, found: u64) -> io::Result<()> {
        let Self { bytes, .. } = *self;
        let damaged = || format!("damaged at offset {}: it has {found} bytes, not {bytes}", found.min(bytes));
        if found == bytes { Ok(()) } else { Err(io::Error::other(damaged())) }
    }
}

/// The offset of the first event that is not intact.
fn first_damage(file: &[u8]) -> Option<usize> {
    let Some(mut rest) = file.strip_prefix(MAGIC) else { return Some(0) };
    while let Some(whole) = event::first(rest).filter(|whole| event::verified(whole).is_ok()) {
        rest = &rest[whole.len()..];
    }
    (!rest.is_empty()).then_some(file.len() - rest.len())
}

/// A new binlog must not overwrite an old one. A first start that was cut short leaves only file 1.
fn expect_no_binlog(config: &BinlogConfig) -> io::Result<()> {
    for entry in std::fs::read_dir(&config.folder).map_err(about(&config.folder))? {
        let entry = entry?;
        // Only one binlog at a time can be level with the data.
        if let Some(other) =
            entry.file_name().to_string_lossy().strip_suffix(STATE).and_then(|name| name.strip_suffix('.'))
        {
            let remedy =
                format!("the binlog has this name; start with --log-bin={other}, or move all of {other}.* away");
            return Err(about(&entry.path())(io::Error::other(remedy)));
        }
        if entry.path() == config.side_file(INDEX) || config.number(&entry.file_name().to_string_lossy()) > Some(1) {
            let remedy = format!("missing; to begin a new binlog, move all of {}.* away", config.base_name);
            return Err(about(&config.side_file(STATE))(io::Error::other(remedy)));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binlog::event::{EventBuffer, kind};
    use crate::binlog::{Identity, Retention};

    #[test]
    fn closed_files_are_verified_within_the_budget_and_beyond_it_if_they_were_changed() {
        let folder = tempfile::tempdir().unwrap();
        let config = BinlogConfig {
            folder: folder.path().into(),
            base_name: "log".into(),
            max_file_bytes: 0,
            retention: Retention::default(),
            identity: Identity { server_id: 1, history: 1 },
        };
        let (mut events, mut list) = (EventBuffer::new(0), FileList::default());
        events.bytes.extend(MAGIC);
        events.event(kind::STOP, 1, 0, |_| ());
        let (second_event, bytes) = (events.position(), 100);
        events.event(kind::IGNORABLE, 1, 0, |body| body.extend([0; 50]));
        for number in 1..=4 {
            // File 1 has decayed without a change that the file system knows of.
            let mut content = events.bytes.clone();
            content[60] ^= u8::from(number == 1);
            std::fs::write(config.path(number), content).unwrap();
            list.push(&config, LogFile { number, bytes, ..LogFile::default() });
        }
        let refusal = |list: &mut FileList, budget| list.verify_closed(&config, budget).unwrap_err().to_string();
        let damage = format!("log.000001: damaged at offset {second_event};");
        assert!(refusal(&mut list, 2 * bytes + 1).contains(&damage));
        list.verify_closed(&config, 2 * bytes).unwrap();

        let intact_at_ns = list.files[1].intact_at_ns.replace(0);
        list.verify_closed(&config, 0).unwrap();
        assert_eq!(list.files[1].intact_at_ns, intact_at_ns, "the next start need not read it");
        list.files[0].intact_at_ns = Some(0);
        assert!(refusal(&mut list, 0).contains(&damage));
    }
}
