//! Packet framing over one connection.
//!
//! ```text
//! frame: length (3) | sequence (1) | payload
//! ```
//!
//! A full frame is continued by the next, which may be empty. Packets are split off the input
//! buffer without a copy, and written in place into the output buffer, which one send empties.

use std::collections::VecDeque;

use bytes::{Buf, Bytes, BytesMut};

use super::codec::malformed;
use super::compression::Compression;
use super::tls::Tls;
use super::{TlsFacts, Upstream, marker};
use crate::error::{Code, Error, Result};
use crate::runtime::TcpStream;

/// The largest request that a client may send once it has logged in.
pub const MAX_ALLOWED_PACKET: usize = 64 << 20;

const HEADER_BYTES: usize = 4;
const FULL_FRAME_BYTES: usize = 0xff_ffff;
const DEFAULT_READ_BYTES: usize = 16 << 10;
/// An output buffer that grew past this is given back once it has been sent.
const KEPT_OUTPUT_BYTES: usize = 1 << 20;

pub struct Channel {
    stream: TcpStream,
    tls: Option<Tls>,
    zstd_level: Option<u8>,
    /// Made at the first request.
    compression: Option<Box<Compression>>,
    input: BytesMut,
    /// The size of the allocation behind `input`, which splitting packets off hides.
    input_allocation: usize,
    read_bytes: usize,
    packet_limit: usize,
    pub output: Vec<u8>,
    sequence: u8,
}

impl Channel {
    pub fn new(stream: TcpStream, packet_limit: usize) -> Self {
        let (input, output, read_bytes) = (BytesMut::new(), Vec::new(), DEFAULT_READ_BYTES);
        Self {
            stream,
            tls: None,
            zstd_level: None,
            compression: None,
            input,
            input_allocation: 0,
            read_bytes,
            packet_limit,
            output,
            sequence: 0,
        }
    }

    /// Encrypts from here on. Bytes that came early belong to the handshake, and are never taken as packets.
    pub async fn start_tls(&mut self, connection: std::io::Result<rustls::Connection>) -> Result<()> {
        let failed = |error| Error::new(Code::TLS_FAILED, format!("SSL connection error: {error}"));
        let handshake = Tls::handshake(connection.map_err(failed)?, self.input.split(), &mut self.stream);
        self.tls = Some(Box::pin(handshake).await.map_err(failed)?);
        Ok(())
    }

    pub fn tls_facts(&self) -> Option<TlsFacts> {
        self.tls.as_ref().map(Tls::facts)
    }

    /// Bytes that only the two ends of this TLS session know. Empty without TLS.
    pub fn session_binding(&self) -> Vec<u8> {
        self.tls.as_ref().map(Tls::session_binding).unwrap_or_default()
    }

    pub fn upstream(&self) -> Upstream {
        Upstream::of(self.tls.as_ref())
    }

    pub fn set_packet_limit(&mut self, bytes: usize) {
        self.packet_limit = bytes;
    }

    pub fn set_read_bytes(&mut self, bytes: usize) {
        self.read_bytes = bytes;
    }

    /// Every request starts to number its packets afresh.
    pub fn begin_request(&mut self) {
        self.sequence = 0;
        if let Some(level) = self.zstd_level {
            let start = || Compression::new(level, self.input.split()).expect("zstd takes any level").into();
            self.compression.get_or_insert_with(start).sequence = 0;
        }
    }

    pub fn compress_after_login(&mut self, zstd_level: Option<u8>) {
        self.zstd_level = zstd_level;
    }

    pub fn is_compressed(&self) -> bool {
        self.zstd_level.is_some()
    }

    /// The next packet's payload. Drop it before the next call, and the buffer is reused.
    pub async fn receive(&mut self) -> Result<BytesMut> {
        let mut packet = self.receive_frame(self.packet_limit).await?;
        let mut continued = packet.len() == FULL_FRAME_BYTES;
        while continued {
            let frame = self.receive_frame(self.packet_limit - packet.len()).await?;
            continued = frame.len() == FULL_FRAME_BYTES;
            packet.extend_from_slice(&frame);
        }
        Ok(packet)
    }

    /// Whether a whole frame has arrived, so that receiving it will not wait.
    pub fn has_frame(&self) -> bool {
        self.input.len() >= HEADER_BYTES && self.input.len() >= HEADER_BYTES + self.frame_length()
    }

    fn frame_length(&self) -> usize {
        u32::from_le_bytes([self.input[0], self.input[1], self.input[2], 0]) as usize
    }

    async fn receive_frame(&mut self, limit: usize) -> Result<BytesMut> {
        while self.input.len() < HEADER_BYTES {
            self.read(HEADER_BYTES).await?;
        }
        let (length, sequence) = (self.frame_length(), self.input[3]);
        let expected = std::mem::replace(&mut self.sequence, sequence.wrapping_add(1));
        if length > limit {
            let message = format!("Got a packet bigger than 'max_allowed_packet' ({}) bytes", self.packet_limit);
            return Err(Error::new(Code::PACKET_TOO_LARGE, message));
        }
        while self.input.len() < HEADER_BYTES + length {
            self.read(HEADER_BYTES + length).await?;
        }
        self.input.advance(HEADER_BYTES);
        let frame = self.input.split_to(length);
        if let Some(compression) = &self.compression {
            // Peers number the frames in envelopes each in its own way, and go on from the envelopes' number.
            self.sequence = compression.sequence;
            return Ok(frame);
        }
        // A server that hangs up says why without waiting for its turn.
        if sequence != expected && frame.first() != Some(&marker::ERROR) {
            let message = format!("Got packets out of order: number {sequence} instead of {expected}");
            return Err(Error::new(Code::PACKETS_OUT_OF_ORDER, message));
        }
        Ok(frame)
    }

    /// One read, on the way to holding `goal` bytes.
    async fn read(&mut self, goal: usize) -> Result<()> {
        let held = self.input.len();
        // At most doubling, so that a header alone cannot claim memory.
        let room = (goal - held).min(held).max(self.read_bytes);
        let oversized = self.input_allocation > 4 * self.read_bytes && goal <= self.read_bytes;
        let has_room = self.input.capacity() - held >= (self.read_bytes / 8);
        if oversized || !(has_room || self.input.try_reclaim(room / 2)) {
            let mut fresh = BytesMut::with_capacity(held + room);
            fresh.extend_from_slice(&self.input);
            (self.input, self.input_allocation) = (fresh, held + room);
        }
        let mut buffer = &mut self.input;
        if let Some(compression) = &mut self.compression {
            while buffer.len() < goal.max(self.read_bytes) && compression.open(buffer).map_err(malformed)? {}
            if buffer.len() > held {
                self.input_allocation = self.input_allocation.max(buffer.capacity());
                return Ok(());
            }
            buffer = &mut compression.envelopes;
            if buffer.capacity() - buffer.len() < self.read_bytes / 8 {
                buffer.reserve(self.read_bytes);
            }
        }
        let count = match &mut self.tls {
            None => self.stream.read(buffer).await,
            Some(tls) => tls.read(&mut self.stream, buffer, self.read_bytes).await,
        };
        match count.map_err(lost)? {
            0 => Err(lost("the other side closed it")),
            _ => Ok(()),
        }
    }

    /// Queues the packet that `write` appends.
    pub fn packet(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.begin_packet();
        write(&mut self.output);
        self.end_packet(start);
    }

    /// Starts a packet that is then appended to `output`. Returns what `end_packet` needs.
    #[inline]
    pub fn begin_packet(&mut self) -> usize {
        self.output.extend_from_slice(&[0; HEADER_BYTES]);
        self.output.len() - HEADER_BYTES
    }

    pub fn end_packet(&mut self, start: usize) {
        let length = self.output.len() - start - HEADER_BYTES;
        if length < FULL_FRAME_BYTES {
            let header = self.next_header(length);
            return self.output[start..start + HEADER_BYTES].copy_from_slice(&header);
        }
        let payload = self.output.split_off(start + HEADER_BYTES);
        self.output.truncate(start);
        for offset in (0..=length).step_by(FULL_FRAME_BYTES) {
            let frame = &payload[offset..length.min(offset + FULL_FRAME_BYTES)];
            let header = self.next_header(frame.len());
            self.output.extend_from_slice(&header);
            self.output.extend_from_slice(frame);
        }
    }

    fn next_header(&mut self, length: usize) -> [u8; HEADER_BYTES] {
        let header = length as u32 | u32::from(self.sequence) << 24;
        self.sequence = self.sequence.wrapping_add(1);
        header.to_le_bytes()
    }

    /// Takes the packets that have been queued, each of one frame, as if they never had been.
    pub fn take_back(&mut self) -> VecDeque<Bytes> {
        let (mut queued, mut payloads) = (Bytes::from(std::mem::take(&mut self.output)), VecDeque::new());
        while queued.has_remaining() {
            let length = queued.get_u32_le() as usize & FULL_FRAME_BYTES;
            payloads.push_back(queued.split_to(length));
            self.sequence = self.sequence.wrapping_sub(1);
        }
        payloads
    }

    /// Sends the queued packets.
    pub fn flush(&mut self) -> impl Future<Output = Result<()>> {
        if let Some(compression) = &mut self.compression {
            compression.seal(&mut self.output).expect("zstd compresses any bytes");
        }
        self.send_output()
    }

    /// Sends the output as it is, in no envelope.
    pub async fn send_output(&mut self) -> Result<()> {
        match &mut self.tls {
            _ if self.output.is_empty() => {}
            None => self.stream.write_all(&mut self.output).await.map_err(lost)?,
            Some(tls) => tls.write_all(&mut self.stream, &mut self.output).await.map_err(lost)?,
        }
        if self.output.capacity() > KEPT_OUTPUT_BYTES {
            self.output = Vec::new();
        }
        Ok(())
    }

    /// Sends one packet and waits for the answer.
    pub async fn exchange(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Result<BytesMut> {
        self.packet(write);
        self.flush().await?;
        self.receive().await
    }
}

#[cold]
fn lost(reason: impl std::fmt::Display) -> Error {
    Error::new(Code::CONNECTION_LOST, format!("Lost the connection: {reason}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::{self, Backend};

    fn pair(limit: usize) -> (Channel, Channel) {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let near = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let channel = |stream| Channel::new(TcpStream::from_std(stream).unwrap(), limit);
        (channel(near), channel(listener.accept().unwrap().0))
    }

    #[test]
    fn packets_around_the_frame_size_arrive_whole_and_buffers_shrink_again() {
        let test = async {
            let (mut near, mut far) = pair(MAX_ALLOWED_PACKET);
            for length in [0, FULL_FRAME_BYTES - 1, FULL_FRAME_BYTES, 2 * FULL_FRAME_BYTES + 1, 9] {
                let payload = &b"0123456".repeat(length / 7 + 1)[..length];
                near.packet(|out| out.extend_from_slice(payload));
                let (sent, received) = tokio::join!(near.flush(), far.receive());
                sent.unwrap();
                assert!(received.unwrap() == payload, "{length} bytes");
            }
            assert_eq!(far.input_allocation, DEFAULT_READ_BYTES);
            assert!(near.output.capacity() <= KEPT_OUTPUT_BYTES);
        };
        runtime::block_on(Backend::detect(), test).unwrap();
    }

    #[test]
    fn a_header_alone_claims_no_memory() {
        let test = async {
            let (mut near, mut far) = pair(MAX_ALLOWED_PACKET);
            near.output.extend_from_slice(&[0xff, 0xff, 0xff, 0, b'x']);
            near.flush().await.unwrap();
            drop(near);
            assert_eq!(far.receive().await.unwrap_err().code(), Code::CONNECTION_LOST);
            assert_eq!(far.input_allocation, DEFAULT_READ_BYTES);
        };
        runtime::block_on(Backend::Epoll, test).unwrap();
    }
}
