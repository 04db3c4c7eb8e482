//! Transaction_payload events: a transaction's events, but for its GTID event, compressed into one.
//!
//! ```text
//! fields, each: tag | length | value, all length-encoded | 0 | the events, without positions or checksums
//! ```

use std::io::{self, Read, Write};

use zstd::zstd_safe::{DCtx, ResetDirective};

use super::event::{self, CHECKSUM_BYTES, HEADER_BYTES, Header, kind, malformed};
use crate::error::{Error, Result};
use crate::mysql::{Put, Reader};

const END: u8 = 0;
const PAYLOAD_BYTES: u8 = 1;
const COMPRESSION: u8 = 2;
const UNCOMPRESSED_BYTES: u8 = 3;
const ZSTD: u64 = 0;
const UNCOMPRESSED: u64 = 255;

/// Keeps zstd's state from one payload to the next, which costs more to make than a small one takes to read.
#[derive(Default)]
pub struct Unpacker(Option<DCtx<'static>>);

impl Unpacker {
    /// The body of the event after BEGIN, which in an epoch is its marker.
    pub(super) fn marker_body(&mut self, body: &[u8]) -> Result<Vec<u8>> {
        let event = self.events(body)?.nth(1).transpose()?;
        Ok(event.map(|mut event| event.split_off(HEADER_BYTES)).unwrap_or_default())
    }

    /// The events in a payload's body. Each is decompressed when it is asked for.
    pub fn events<'a>(&'a mut self, body: &'a [u8]) -> Result<impl Iterator<Item = Result<Vec<u8>>>> {
        let read = |mut fields: Reader<'a>| {
            let mut compression = ZSTD;
            while let tag @ 1.. = fields.varint()? {
                let mut value = Reader(fields.counted()?);
                if tag == u64::from(COMPRESSION) {
                    compression = value.varint()?;
                }
            }
            Ok((compression, fields.rest()))
        };
        let mut events: Box<dyn Read> = match read(Reader(body)).map_err(|_: Error| malformed("a payload is cut"))? {
            (UNCOMPRESSED, payload) => Box::new(payload),
            (ZSTD, payload) => {
                let context = self.0.get_or_insert_with(DCtx::create);
                context.reset(ResetDirective::SessionOnly).map_err(|_| malformed("zstd cannot start"))?;
                Box::new(zstd::stream::read::Decoder::with_context(payload, context))
            }
            (other, _) => return Err(malformed(format_args!("a payload has the unknown compression {other}"))),
        };
        Ok(std::iter::from_fn(move || next_event(&mut events).transpose()))
    }
}

fn next_event(events: &mut impl Read) -> Result<Option<Vec<u8>>> {
    /// MySQL's ceiling for a packet.
    const MAX_EVENT_BYTES: usize = 1 << 30;
    let mut fill = |event: &mut Vec<u8>, size: usize| {
        // A size alone claims little memory.
        event.reserve(size.min(1 << 16));
        let read = events.take((size - event.len()) as u64).read_to_end(event);
        read.map_err(|error| malformed(format_args!("a payload cannot be decompressed: {error}")))
    };
    let mut event = Vec::new();
    if fill(&mut event, HEADER_BYTES)? == 0 {
        return Ok(None);
    }
    let size = Header::decode(&event)?.size as usize;
    if !(HEADER_BYTES..=MAX_EVENT_BYTES).contains(&size) || HEADER_BYTES + fill(&mut event, size)? != size {
        return Err(malformed("an event in a payload has a wrong size"));
    }
    Ok(Some(event))
}

pub(super) struct Packer {
    compressed: zstd::Encoder<'static, Vec<u8>>,
    bytes: u64,
}

impl Packer {
    pub fn new(level: i32) -> io::Result<Self> {
        Ok(Self { compressed: zstd::Encoder::new(Vec::new(), level)?, bytes: 0 })
    }

    /// Takes whole events as they would lie in a file, and leaves out the GTID event.
    pub fn add(&mut self, mut events: &[u8]) -> io::Result<()> {
        while let Some(event) = event::first(events) {
            let (header, size) = (Header::decode(event).map_err(io::Error::other)?, event.len() - CHECKSUM_BYTES);
            events = &events[event.len()..];
            if kind::is_gtid(header.kind) {
                continue;
            }
            self.compressed.write_all(&Header { size: size as u32, end: 0, ..header }.encode())?;
            self.compressed.write_all(&event[HEADER_BYTES..size])?;
            self.bytes += size as u64;
        }
        Ok(())
    }

    /// The body of the event.
    pub fn finish(self) -> io::Result<Vec<u8>> {
        let (payload, mut body) = (self.compressed.finish()?, Vec::new());
        for (tag, value) in
            [(COMPRESSION, ZSTD), (UNCOMPRESSED_BYTES, self.bytes), (PAYLOAD_BYTES, payload.len() as u64)]
        {
            let mut field = Vec::new();
            field.put_varint(value);
            body.push(tag);
            body.put_counted(&field);
        }
        body.push(END);
        body.extend(payload);
        Ok(body)
    }
}
