//! Small files that are replaced whole: JSON with a format version, under a checksum.
//!
//! ```text
//! {"format":1,"content":…,"crc32":"CRC-32 of all before this field's comma, in 8 hex digits"} newline
//! ```

use std::io;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{about, write_atomically};

fn trailer(covered: &[u8]) -> String {
    format!(",\"crc32\":\"{:08x}\"}}\n", crc32fast::hash(covered))
}

/// Replaces the file atomically, with mode 0600.
pub fn save_checked(path: &Path, format: u32, content: &impl Serialize) -> io::Result<()> {
    let mut text = format!("{{\"format\":{format},\"content\":{}", serde_json::to_string(content)?);
    text += &trailer(text.as_bytes());
    write_atomically(path, text.as_bytes())
}

/// `None` if there is no such file.
pub fn load_checked<T: DeserializeOwned>(path: &Path, format: u32) -> io::Result<Option<T>> {
    match std::fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => {
            bytes.and_then(|bytes| decode(&bytes, format).map_err(io::Error::other)).map_err(about(path)).map(Some)
        }
    }
}

fn decode<T: DeserializeOwned>(bytes: &[u8], known: u32) -> Result<T, String> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    #[derive(Deserialize)]
    struct Content<T> {
        content: T,
    }
    let (covered, stored) = bytes.split_at(bytes.len().saturating_sub(trailer(&[]).len()));
    if stored != trailer(covered).as_bytes() {
        return Err(format!("damaged between offset 0 and {}: the checksum is wrong", bytes.len()));
    }
    let unreadable = |error| format!("damaged: {error}");
    match serde_json::from_slice::<Version>(bytes).map_err(unreadable)?.format {
        format if format != known => Err(format!("has format {format}, not {known}; run the release that wrote it")),
        _ => Ok(serde_json::from_slice::<Content<T>>(bytes).map_err(unreadable)?.content),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flipped_bit_every_cut_and_another_format_are_refused() {
        let folder = tempfile::tempdir().unwrap();
        let (path, content) = (folder.path().join("file"), ("name".to_owned(), 17u64));
        assert_eq!(load_checked::<u8>(&path, 1).unwrap(), None);
        save_checked(&path, 1, &content).unwrap();
        assert_eq!(load_checked(&path, 1).unwrap(), Some(content));
        assert!(load_checked::<(String, u64)>(&path, 2).unwrap_err().to_string().contains("has format 1, not 2"));

        let bytes = std::fs::read(&path).unwrap();
        for bit in 0..bytes.len() * 8 {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            for damaged in [&flipped, &bytes[..bit / 8]] {
                assert!(decode::<(String, u64)>(damaged, 1).unwrap_err().starts_with("damaged"));
            }
        }
    }
}
