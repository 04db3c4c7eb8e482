//! Rolls a restored backup forward through its source's binlog files.
//!
//! Every epoch, and every file's opening marker, names the epoch that was logged before it. So a missing
//! file or a GAP shows as a marker whose predecessor has not been reached.

use std::fmt;
use std::io;
use std::path::PathBuf;

use bytes::Bytes;
use jiff::Timestamp;

use super::Origin;
use super::binlog_file::{BinlogFile, Item};
use crate::binlog::Marker;
use crate::binlog::event::{HEADER_BYTES, Header, kind};
use crate::epoch::Epoch;
use crate::replica::{Applier, Group};
use crate::runtime::about;
use crate::stamp::ADOPTED;
use crate::txn::{Engine, are_related};

/// The last epoch to apply.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    EndOfFiles,
    Epoch(Epoch),
    /// The last one that was logged by then.
    Time(Timestamp),
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::EndOfFiles => write!(f, "the end of the files"),
            Self::Epoch(epoch) => write!(f, "epoch {epoch}"),
            Self::Time(time) => write!(f, "{time}"),
        }
    }
}

/// The epochs after a backup and up to a target, in order, and without a hole.
pub struct Epochs<'a> {
    /// The first is the one being read.
    paths: &'a [PathBuf],
    file: Option<BinlogFile>,
    history: u128,
    target: Target,
    /// The last epoch that was given out, or the backup's.
    reached: Epoch,
    /// A GAP came, and no marker has yet shown that it lies before the backup.
    after_gap: bool,
    is_done: bool,
}

impl<'a> Epochs<'a> {
    pub fn new(origin: &Origin, paths: &'a [PathBuf], target: Target) -> io::Result<Self> {
        let reached = Epoch(origin.epoch);
        let is_too_early = match target {
            Target::EndOfFiles => false,
            Target::Epoch(epoch) => epoch < reached,
            Target::Time(time) => time.as_microsecond() < origin.time_us as i64,
        };
        if is_too_early {
            let time = Timestamp::from_microsecond(origin.time_us as i64).unwrap_or_default();
            let why = format!("{target} is before this backup, of epoch {reached} at {time}; use an earlier backup");
            return Err(io::Error::other(why));
        }
        let history = origin.history.as_u128();
        Ok(Self { paths, file: None, history, target, reached, after_gap: false, is_done: false })
    }

    /// Reads all files without applying them. Returns the number of epochs.
    pub fn check(mut self) -> io::Result<u64> {
        std::iter::from_fn(|| self.next().transpose()).try_fold(0, |count, group| group.map(|_| count + 1))
    }

    fn next(&mut self) -> io::Result<Option<Group>> {
        while let (false, [path, later @ ..]) = (self.is_done, self.paths) {
            let file = match &mut self.file {
                Some(file) => file,
                none => none.insert(BinlogFile::open(path).map_err(about(path))?),
            };
            match file.next_item().map_err(about(path))? {
                None => (self.paths, self.file) = (later, None),
                Some(item) => match self.consider(item).map_err(io::Error::other).map_err(about(path))? {
                    None => {}
                    group => return Ok(group),
                },
            }
        }
        let (target, reached) = (self.target, self.reached);
        match target {
            _ if self.is_done => Ok(None),
            _ if self.after_gap => Err(io::Error::other(format!(
                "the binlog files end with a GAP, so changes after epoch {reached} may be lost; stop with --until-epoch"
            ))),
            Target::EndOfFiles => Ok(None),
            _ => Err(io::Error::other(format!(
                "the binlog files end before {target}, and reach epoch {reached}; add the later files, after \
                 FLUSH BINARY LOGS if the source still runs, or give no target to apply all that they hold"
            ))),
        }
    }

    fn consider(&mut self, item: Item) -> Result<Option<Group>, String> {
        let target = self.target;
        let is_late = |time_us: u64| matches!(target, Target::Time(time) if time_us as i64 > time.as_microsecond());
        let (marker, group) = match item {
            Item::Opening(marker) => (marker, None),
            Item::Epoch { marker, time_us, group } => (marker, Some((group, time_us))),
            Item::Gap => {
                self.after_gap = true;
                return Ok(None);
            }
            Item::Closing { time_us } => {
                self.is_done = !self.after_gap && is_late(time_us);
                return Ok(None);
            }
        };
        // Files from before a join are of no concern to a backup from after it.
        if marker.history != self.history && are_related(marker.history, self.history) && marker.epoch <= self.reached {
            return Ok(None);
        }
        self.admit(&marker)?;
        self.is_done = matches!(target, Target::Epoch(last) if marker.epoch >= last.max(self.reached));
        match group {
            Some(_) if marker.epoch <= self.reached => Ok(None),
            Some(_) if matches!(target, Target::Epoch(last) if marker.epoch > last) => Ok(None),
            Some((_, time_us)) if is_late(time_us) => {
                self.is_done = true;
                Ok(None)
            }
            Some((group, _)) => {
                self.reached = marker.epoch;
                Ok(Some(group))
            }
            None => Ok(None),
        }
    }

    fn admit(&mut self, marker: &Marker) -> Result<(), String> {
        let (history, reached) = (self.history, self.reached);
        if marker.history != history {
            return Err(format!(
                "it has another history, {:032x}, than the backup, {history:032x}; use the files of the server \
                 that the backup was taken from",
                marker.history
            ));
        }
        if marker.previous > reached {
            let cause = if self.after_gap { "the binlog has a GAP" } else { "a file is missing or out of order" };
            return Err(format!(
                "there is a hole between epoch {reached}, which has been reached, and epoch {}: {cause}",
                marker.previous
            ));
        }
        self.after_gap = false;
        Ok(())
    }
}

/// Under the source's id, these changes would be skipped by a replica that has that id.
fn mark_as_restored(event: &mut Bytes) -> crate::error::Result<()> {
    let header = Header::decode(event)?;
    if matches!(header.kind, kind::WRITE_ROWS | kind::UPDATE_ROWS | kind::DELETE_ROWS | kind::QUERY | kind::IGNORABLE) {
        *event = [&Header { server_id: ADOPTED, ..header }.encode(), &event[HEADER_BYTES..]].concat().into();
    }
    Ok(())
}

/// Applies the epochs, calling `progress` after each. Returns the last one that the data now holds.
pub async fn roll_forward(
    mut epochs: Epochs<'_>,
    engine: &Engine,
    mut applier: Applier,
    mut progress: impl FnMut(),
) -> io::Result<Epoch> {
    while let Some(mut group) = epochs.next()? {
        group.events.iter_mut().try_for_each(mark_as_restored).map_err(io::Error::other)?;
        let lsn = applier.apply(&group, std::future::pending).await;
        let lsn = lsn.map_err(|error| io::Error::other(format!("cannot apply epoch {}: {error}", epochs.reached)))?;
        engine.make_durable(lsn).await;
        progress();
    }
    Ok(epochs.reached)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::backup::binlog_file::COMMIT_TIME_AT;
    use crate::binlog::Query;
    use crate::binlog::event::{EventBuffer, MAGIC, flag};

    const BACKUP: u64 = 20;

    /// A file that opens after the epoch `previous`. Epoch n is logged at second n.
    fn file(mut previous: u64, epochs: &[u64], ending: &[u8]) -> Vec<u8> {
        let mut out = EventBuffer::new(0);
        let mark = |out: &mut EventBuffer, epoch, previous| {
            let marker = Marker { epoch: Epoch(epoch), previous: Epoch(previous), ..Marker::default() };
            out.event(kind::IGNORABLE, 1, flag::IGNORABLE, |body| marker.encode(body));
        };
        out.bytes.extend(MAGIC);
        let in_use = if ending.is_empty() { flag::IN_USE } else { 0 };
        out.event(kind::FORMAT_DESCRIPTION, 1, 0, |body| body.extend([4, 0, 1]));
        out.bytes[MAGIC.len() + HEADER_BYTES - 2] = in_use as u8;
        mark(&mut out, previous, previous);
        for &epoch in epochs {
            let gtid = [&[0; COMMIT_TIME_AT][..], &(epoch * 1_000_000).to_le_bytes()].concat();
            out.event(kind::ANONYMOUS_GTID, 1, 0, |body| body.extend(gtid));
            mark(&mut out, epoch, std::mem::replace(&mut previous, epoch));
            out.event(kind::QUERY, 1, 0, |body| Query { database: b"", sql: b"DROP TABLE t" }.encode(body));
        }
        out.timestamp = previous as u32 + 5;
        ending.iter().for_each(|&kind| out.event(kind, 1, 0, |_| ()));
        out.bytes
    }

    fn closed(previous: u64, epochs: &[u64]) -> Vec<u8> {
        file(previous, epochs, &[kind::STOP])
    }

    fn read(files: &[&[u8]], target: Target) -> io::Result<Vec<u64>> {
        let folder = tempfile::tempdir()?;
        let paths: Vec<_> = (0..files.len()).map(|number| folder.path().join(number.to_string())).collect();
        paths.iter().zip(files).try_for_each(|(path, bytes)| std::fs::write(path, bytes))?;
        let origin = Origin { epoch: BACKUP, time_us: BACKUP * 1_000_000, ..Origin::default() };
        let mut epochs = Epochs::new(&origin, &paths, target)?;
        std::iter::from_fn(|| epochs.next().map(|group| group.map(|_| epochs.reached.0)).transpose()).collect()
    }

    fn at(second: i64) -> Target {
        Target::Time(Timestamp::from_second(second).unwrap())
    }

    #[test]
    fn a_target_is_the_last_epoch_or_time_to_apply() {
        let files: [&[u8]; 2] = [&closed(0, &[10, 30]), &closed(30, &[40, 50])];
        assert_eq!(read(&files, Target::EndOfFiles).unwrap(), [30, 40, 50]);
        for (last, expected) in [(20, &[][..]), (39, &[30]), (40, &[30, 40]), (50, &[30, 40, 50])] {
            assert_eq!(read(&files, Target::Epoch(Epoch(last))).unwrap(), expected);
            assert_eq!(read(&files, at(last as i64)).unwrap(), expected);
        }
        for (target, why) in [(Target::Epoch(Epoch(51)), "end before"), (at(55), "end before"), (at(19), "is before")] {
            assert!(read(&files, target).unwrap_err().to_string().contains(why), "{target}");
        }
    }

    #[test]
    fn a_hole_counts_only_between_the_backup_and_the_target() {
        let gap_after = |epoch| file(0, &[epoch], &[kind::INCIDENT, kind::STOP]);
        assert_eq!(read(&[&gap_after(10), &closed(15, &[30])], Target::EndOfFiles).unwrap(), [30]);
        assert_eq!(read(&[&gap_after(30), &closed(35, &[40])], Target::Epoch(Epoch(30))).unwrap(), [30]);
        for (files, why) in [
            (vec![closed(30, &[40])], "a file is missing"),
            (vec![closed(0, &[30]), closed(40, &[])], "a file is missing"),
            (vec![gap_after(30), closed(35, &[40])], "has a GAP"),
            (vec![gap_after(30)], "end with a GAP"),
        ] {
            let files: Vec<_> = files.iter().map(Vec::as_slice).collect();
            for target in [Target::EndOfFiles, at(45)] {
                assert!(read(&files, target).unwrap_err().to_string().contains(why), "{why}");
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn damage_is_refused_and_only_an_open_file_may_be_torn(is_open: bool, at: Index, flip in 2..=255u8) {
            let mut bytes = file(0, &[30, 40, 50], if is_open { &[] } else { &[kind::STOP] });
            let at = at.index(bytes.len());
            match read(&[&bytes[..at]], Target::EndOfFiles) {
                Ok(epochs) => prop_assert!([30, 40, 50].starts_with(&epochs)),
                Err(error) => prop_assert!(!is_open || at < 30, "{error}"),
            }
            bytes[at] ^= flip;
            prop_assert!(read(&[&bytes], Target::EndOfFiles).is_err());
        }
    }
}
