//! What a backup holds. These types are stored in `manifest.json`, so their serde form is a file format.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// Of the folder, and of the stream that fills it.
pub const FORMAT: u32 = 1;

/// What the server says of a backup, in the first packet of its stream.
#[derive(Default, Serialize, Deserialize)]
pub struct Origin {
    pub history: Uuid,
    pub server_id: u32,
    pub server_version: String,
    /// The backup holds exactly the epochs up to this one. Its lower half is 0xffffffff.
    pub epoch: u64,
    /// When it was cut, by the server's clock, in microseconds since 1970.
    pub time_us: u64,
    /// For the progress display.
    pub estimated_rows: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Manifest {
    pub origin: Origin,
    /// Of the users' tables.
    pub tables: u64,
    pub rows: u64,
    pub image_bytes: u64,
    /// The size and CRC-32 of the image's file, which is compressed.
    pub file_bytes: u64,
    pub file_crc32: u32,
}
