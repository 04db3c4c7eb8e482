//! Replaces a folder's data with another node's image.
//!
//! A marker file stands from before the first change until the last, and a folder that has it holds no data.

use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::files::{self, CHECKPOINT, DRAFT, REDO};
use super::image::ImageDecoder;
use crate::runtime::{self, File};
use crate::txn::redo::format::Header;

const MARKER: &str = "wants-copy";

pub fn has_data(folder: &Path) -> io::Result<bool> {
    Ok(!folder.join(MARKER).try_exists()? && !files::numbers(folder, REDO)?.is_empty())
}

/// Gives up the folder's data.
pub fn want_copy(folder: &Path) -> io::Result<()> {
    runtime::write_atomically(&folder.join(MARKER), b"This node copies its data from the leader at its next start.\n")
}

pub struct Copy {
    folder: PathBuf,
    draft: File,
    decoder: ImageDecoder,
    pub bytes: u64,
}

impl Copy {
    pub fn begin(folder: &Path) -> io::Result<Self> {
        want_copy(folder)?;
        files::outdated(folder, u32::MAX, 0)?.iter().try_for_each(|path| files::remove(path))?;
        runtime::sync_parent(&folder.join(DRAFT))?;
        let draft = File::open(&folder.join(DRAFT))?;
        Ok(Self { folder: folder.into(), draft, decoder: ImageDecoder::default(), bytes: 0 })
    }

    /// Takes the image's next record. Returns whether that was the last.
    pub fn append(&mut self, record: Bytes) -> io::Result<bool> {
        self.draft.write_now(&record, self.bytes)?;
        self.bytes += record.len() as u64;
        self.decoder.decode(record).map_err(io::Error::other)?;
        Ok(self.decoder.is_complete())
    }

    pub async fn finish(self) -> io::Result<()> {
        // As after a first checkpoint: redo file 1 would claim to begin with the history.
        const NUMBER: u32 = 2;
        self.draft.sync().await?;
        let path = files::path(&self.folder, CHECKPOINT, NUMBER);
        std::fs::rename(self.draft.path(), &path).map_err(runtime::about(&path))?;
        runtime::write_atomically(&files::path(&self.folder, REDO, NUMBER), &Header::empty_file(NUMBER, 1))?;
        files::remove(&self.folder.join(MARKER))?;
        runtime::sync_parent(&path)
    }
}
