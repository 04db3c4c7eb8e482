//! The protocol's zstd compression. Frames, cut anywhere, travel in envelopes.
//!
//! ```text
//! envelope: length (3) | sequence (1) | length before compression (3), or 0 if it is not compressed | bytes
//! ```

use std::io;

use bytes::{Buf, BufMut, BytesMut};
use zstd::bulk::{Compressor, Decompressor};

const HEADER_BYTES: usize = 7;
const ENVELOPE_BYTES: usize = 256 << 10;
/// Less would hardly shrink.
const MIN_COMPRESSED_BYTES: usize = 50;

pub(super) struct Compression {
    compressor: Compressor<'static>,
    decompressor: Decompressor<'static>,
    /// What has been received, and not yet opened.
    pub envelopes: BytesMut,
    pub sequence: u8,
}

impl Compression {
    pub fn new(level: u8, envelopes: BytesMut) -> io::Result<Self> {
        let compressor = Compressor::new(level.clamp(1, 22).into())?;
        Ok(Self { compressor, decompressor: Decompressor::new()?, envelopes, sequence: 0 })
    }

    /// Replaces frames with their envelopes.
    pub fn seal(&mut self, frames: &mut Vec<u8>) -> io::Result<()> {
        for plain in std::mem::take(frames).chunks(ENVELOPE_BYTES) {
            let compressed =
                (plain.len() >= MIN_COMPRESSED_BYTES).then(|| self.compressor.compress(plain)).transpose()?;
            let compressed = compressed.as_deref().filter(|compressed| compressed.len() < plain.len());
            frames.put_uint_le(compressed.unwrap_or(plain).len() as u64, 3);
            frames.push(self.sequence);
            frames.put_uint_le(compressed.map_or(0, |_| plain.len() as u64), 3);
            frames.extend_from_slice(compressed.unwrap_or(plain));
            self.sequence = self.sequence.wrapping_add(1);
        }
        Ok(())
    }

    /// Appends the contents of the next envelope, if it has arrived whole.
    pub fn open(&mut self, frames: &mut BytesMut) -> io::Result<bool> {
        let Some(mut header) = self.envelopes.get(..HEADER_BYTES) else { return Ok(false) };
        let (length, sequence, plain_length) = (header.get_uint_le(3) as usize, header.get_u8(), header.get_uint_le(3));
        let Some(contents) = self.envelopes.get(HEADER_BYTES..HEADER_BYTES + length) else { return Ok(false) };
        match plain_length {
            0 => frames.extend_from_slice(contents),
            _ => frames.extend_from_slice(&self.decompressor.decompress(contents, plain_length as usize)?),
        }
        self.envelopes.advance(HEADER_BYTES + length);
        self.sequence = sequence.wrapping_add(1);
        Ok(true)
    }
}
