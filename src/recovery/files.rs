//! The numbered files of a data folder. `checkpoint.N` holds all that came before `redo.N`.

use std::io;
use std::path::{Path, PathBuf};

use crate::runtime::about;

pub(super) const REDO: &str = "redo";
pub(super) const CHECKPOINT: &str = "checkpoint";
/// A checkpoint that is being written.
pub(super) const DRAFT: &str = "checkpoint.draft";

pub(super) fn path(folder: &Path, kind: &str, number: u32) -> PathBuf {
    folder.join(format!("{kind}.{number:06}"))
}

/// The numbers of the files of one kind, ascending.
pub(super) fn numbers(folder: &Path, kind: &str) -> io::Result<Vec<u32>> {
    let mut numbers = Vec::new();
    for entry in std::fs::read_dir(folder).map_err(about(folder))? {
        let name = entry.map_err(about(folder))?.file_name();
        let number = name.to_str().and_then(|name| name.strip_prefix(kind)?.strip_prefix('.')?.parse::<u32>().ok());
        numbers.extend(number.filter(|&number| path(folder, kind, number).ends_with(&name)));
    }
    numbers.sort_unstable();
    Ok(numbers)
}

/// The files that checkpoint `number` has made needless, and any unfinished checkpoint. The newest
/// `kept_bytes` of redo are spared.
pub(super) fn outdated(folder: &Path, number: u32, mut kept_bytes: u64) -> io::Result<Vec<PathBuf>> {
    let mut paths: Vec<_> = [folder.join(DRAFT)].into_iter().filter(|draft| draft.exists()).collect();
    let mut first_kept = number;
    while let Ok(file) = std::fs::metadata(path(folder, REDO, first_kept.wrapping_sub(1)))
        && let Some(left) = kept_bytes.checked_sub(file.len().max(1))
    {
        (first_kept, kept_bytes) = (first_kept - 1, left);
    }
    for (kind, number) in [(CHECKPOINT, number), (REDO, first_kept)] {
        let older = numbers(folder, kind)?.into_iter().filter(|&older| older < number);
        paths.extend(older.map(|older| path(folder, kind, older)));
    }
    Ok(paths)
}

pub(super) fn remove(path: &Path) -> io::Result<()> {
    std::fs::remove_file(path).map_err(about(path))
}
