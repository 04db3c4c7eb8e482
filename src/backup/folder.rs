//! A backup's folder: filling one from a server, and reading one back.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;

use super::{FORMAT, Manifest, Origin};
use crate::error::Code;
use crate::mysql::Client;
use crate::recovery::image::{FRAME_BYTES, ImageDecoder, Part, record_bytes};
use crate::runtime::{self, Instant, SpareTime, about};

const MANIFEST_FILE: &str = "manifest.json";
const IMAGE_FILE: &str = "image.zst";
const MISSING: &str = "missing, so this is no backup, or an incomplete one";
/// The fastest of zstd's ordinary levels: the server keeps old row versions for as long as this takes.
const COMPRESSION_LEVEL: i32 = 1;
/// How much may be unsynced: while the server rests for the sake of its commits, and otherwise.
/// A large sync would hold up those commits if they go to the same disk.
const UNSYNCED_BYTES: (u64, u64) = (32 << 10, 2 << 20);
/// A wait this long for a record shows that the server is resting.
const REST: Duration = Duration::from_micros(200);
/// The server still counts as resting while the client catches up after a slow sync.
const RESTING_LASTS: Duration = Duration::from_millis(50);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(120);

/// Counts and checksums the bytes on their way into `W`.
struct Tally<W> {
    inner: W,
    bytes: u64,
    crc: crc32fast::Hasher,
}

impl<W> Tally<W> {
    fn new(inner: W) -> Self {
        Self { inner, bytes: 0, crc: crc32fast::Hasher::new() }
    }
}

impl<W: Write> Write for Tally<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.bytes += written as u64;
        self.crc.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

/// Compresses and stores an image without getting in the way of a server on the same machine.
struct ImageWriter {
    file: runtime::File,
    compressor: zstd::Encoder<'static, Tally<Vec<u8>>>,
    spare_time: SpareTime,
    synced_bytes: u64,
    /// Until a manifest names the file, dropping the writer removes it.
    is_named: bool,
}

impl ImageWriter {
    fn create(path: &Path) -> io::Result<Self> {
        let compressor = zstd::Encoder::new(Tally::new(Vec::new()), COMPRESSION_LEVEL)?;
        // Of two backups into one folder, the second fails here.
        File::options().write(true).create_new(true).mode(0o600).open(path).map_err(about(path))?;
        let (file, spare_time) = (runtime::File::open(path)?, SpareTime::default());
        Ok(Self { file, compressor, spare_time, synced_bytes: 0, is_named: false })
    }

    fn tally(&self) -> &Tally<Vec<u8>> {
        self.compressor.get_ref()
    }

    fn append(&mut self, record: &[u8], max_unsynced_bytes: u64) -> io::Result<()> {
        self.spare_time.run(|| self.compressor.write_all(record))?;
        if self.tally().bytes >= self.synced_bytes + max_unsynced_bytes { self.sync() } else { Ok(()) }
    }

    fn finish(&mut self) -> io::Result<()> {
        self.compressor.do_finish()?;
        self.sync()
    }

    fn sync(&mut self) -> io::Result<()> {
        let Tally { inner: unwritten, bytes, .. } = self.compressor.get_mut();
        self.file.write_now(unwritten, self.synced_bytes)?;
        unwritten.clear();
        self.synced_bytes = *bytes;
        self.file.sync_now().map(|()| self.file.uncache(self.synced_bytes))
    }
}

impl Drop for ImageWriter {
    fn drop(&mut self) {
        if !self.is_named {
            let _ = fs::remove_file(self.file.path());
        }
    }
}

fn create_empty(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name();
        if name != "lost+found" {
            return Err(io::Error::other(format!("holds {name:?}; choose a new or empty folder for the backup")));
        }
    }
    fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    runtime::sync_parent(folder)
}

async fn next_packet(client: &mut Client) -> io::Result<Option<Bytes>> {
    match runtime::timeout(SILENCE_TIMEOUT, client.next_event()).await {
        Err(_) => Err(io::Error::other(format!("the server sent nothing for {SILENCE_TIMEOUT:?}"))),
        Ok(Err(error)) if error.code() == Code::UNKNOWN_COMMAND => Err(no_backups(client)),
        Ok(Err(error)) if error.code() == Code::CONNECTION_LOST => {
            Err(io::Error::other(format!("{error}; the server's log says if it dropped this client as too slow")))
        }
        Ok(packet) => packet.map_err(io::Error::other),
    }
}

fn no_backups(client: &Client) -> io::Error {
    let version = client.server_version();
    io::Error::other(format!(
        "the server, version {version:?}, cannot send backups; only Epochline can. For MySQL, use mysqldump"
    ))
}

fn damaged_stream(problem: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("the server's stream is damaged: {problem}"))
}

/// An image as a server sends it.
pub(super) struct ImageStream<'a> {
    client: &'a mut Client,
    decoder: ImageDecoder,
}

impl<'a> ImageStream<'a> {
    pub async fn open(client: &'a mut Client) -> io::Result<(Self, Origin)> {
        client.request_backup(FORMAT).await.map_err(io::Error::other)?;
        let origin = serde_json::from_slice(&next_packet(client).await?.unwrap_or_default()).map_err(damaged_stream)?;
        Ok((Self { client, decoder: ImageDecoder::default() }, origin))
    }

    /// The next record, as it came and decoded.
    pub async fn next(&mut self) -> io::Result<Option<(Bytes, Part)>> {
        match next_packet(self.client).await? {
            Some(record) => Ok(Some((record.clone(), self.decoder.decode(record).map_err(damaged_stream)?))),
            None if self.decoder.is_complete() => Ok(None),
            None => Err(damaged_stream("it ends too soon")),
        }
    }
}

/// Takes a backup into a new or empty folder. `progress` sees the manifest as it grows.
/// If this fails or is dropped, it leaves the folder empty.
pub async fn download(client: &mut Client, folder: &Path, mut progress: impl FnMut(&Manifest)) -> io::Result<Manifest> {
    // Another server might give the command's number a meaning of its own.
    if !client.server_version().contains("-epochline-") {
        return Err(no_backups(client));
    }
    create_empty(folder).map_err(about(folder))?;
    let mut image = ImageWriter::create(&folder.join(IMAGE_FILE))?;

    let (mut stream, origin) = ImageStream::open(client).await?;
    let mut manifest = Manifest { origin, ..Manifest::default() };
    let mut user_tables = BTreeSet::new();
    let (mut asked, mut rests_until) = (Instant::now(), Instant::now());
    while let Some((record, part)) = stream.next().await? {
        let now = Instant::now();
        if now >= asked + REST {
            rests_until = now + RESTING_LASTS;
        }
        image.append(&record, if now < rests_until { UNSYNCED_BYTES.0 } else { UNSYNCED_BYTES.1 })?;
        manifest.image_bytes += record.len() as u64;
        manifest.file_bytes = image.tally().bytes;
        match part {
            Part::Head(head) => user_tables.extend(head.tables.iter().map(|table| table.id)),
            Part::Rows { table, rows } if user_tables.contains(&table) => manifest.rows += rows.iter().count() as u64,
            Part::Rows { .. } | Part::Tombstones(_) | Part::End => {}
        }
        progress(&manifest);
        asked = Instant::now();
    }
    image.finish()?;
    (manifest.file_bytes, manifest.file_crc32) = (image.tally().bytes, image.tally().crc.clone().finalize());
    manifest.tables = user_tables.len() as u64;
    runtime::save_checked(&folder.join(MANIFEST_FILE), FORMAT, &manifest)?;
    image.is_named = true;
    Ok(manifest)
}

/// A backup whose files are all there, and match their checksums.
pub struct Backup {
    pub manifest: Manifest,
    pub(super) image: PathBuf,
}

impl Backup {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let (path, image) = (folder.join(MANIFEST_FILE), folder.join(IMAGE_FILE));
        fs::read_dir(folder).map_err(about(folder))?;
        let manifest = runtime::load_checked(&path, FORMAT)?.ok_or_else(|| about(&path)(io::Error::other(MISSING)))?;
        check_image(&image, &manifest).map_err(about(&image))?;
        Ok(Self { manifest, image })
    }

    pub(super) fn parts(&self) -> io::Result<Parts<impl Read + use<>>> {
        Ok(Parts::new(File::open(&self.image).and_then(zstd::Decoder::new).map_err(about(&self.image))?))
    }
}

fn check_image(path: &Path, manifest: &Manifest) -> io::Result<()> {
    let (mut file, expected) = (File::open(path)?, manifest.file_bytes);
    let bytes = file.metadata()?.len();
    if bytes != expected {
        return Err(io::Error::other(format!("incomplete or damaged: it has {bytes} bytes instead of {expected}")));
    }
    let mut tally = Tally::new(io::sink());
    io::copy(&mut file, &mut tally)?;
    if tally.crc.finalize() != manifest.file_crc32 {
        return Err(io::Error::other("damaged: its checksum is not the one in the manifest"));
    }
    Ok(())
}

/// Cuts an image into its records, and decodes them.
pub(super) struct Parts<R> {
    image: R,
    decoder: ImageDecoder,
}

impl<R: Read> Parts<R> {
    fn new(image: R) -> Self {
        Self { image, decoder: ImageDecoder::default() }
    }

    pub fn next(&mut self) -> io::Result<Option<Part>> {
        /// A record's claim to be larger has to be borne out by its bytes.
        const TRUSTED_BYTES: usize = 1 << 20;
        if self.decoder.is_complete() {
            return Ok(None);
        }
        let mut frame = [0; FRAME_BYTES];
        self.image.read_exact(&mut frame)?;
        let bytes = record_bytes(&frame);
        let mut record = Vec::with_capacity(bytes.min(TRUSTED_BYTES));
        frame.chain(&mut self.image).take(bytes as u64).read_to_end(&mut record)?;
        self.decoder.decode(record.into()).map(Some).map_err(io::Error::other)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn count_parts(image: &[u8]) -> io::Result<usize> {
        let mut parts = Parts::new(image);
        std::iter::from_fn(|| parts.next().transpose()).try_fold(0, |count, part| part.map(|_| count + 1))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn an_image_with_a_changed_or_missing_byte_is_refused(at: Index, flip in 1..=255u8) {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1/backup");
            let mut image = zstd::decode_all(File::open(folder.join(IMAGE_FILE))?)?;
            prop_assert!(count_parts(&image)? > 2);
            let at = at.index(image.len());
            prop_assert!(count_parts(&image[..at]).is_err());
            image[at] ^= flip;
            prop_assert!(count_parts(&image).is_err());
        }
    }
}
