//! The protocol's integers and strings. Reading checks every length, so no packet can cause a panic.

use std::fmt::Display;

use crate::error::{Code, Error, Result};

#[cold]
pub fn malformed(reason: impl Display) -> Error {
    Error::new(Code::MALFORMED_PACKET, format!("Malformed communication packet: {reason}"))
}

/// The part of a packet that has not been read yet.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn rest(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.0)
    }

    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(|| malformed("it ends in the middle of a field"))
    }

    /// A little-endian integer of up to eight bytes.
    pub fn uint(&mut self, width: usize) -> Result<u64> {
        let mut bytes = [0; 8];
        bytes[..width].copy_from_slice(self.take(width)?);
        Ok(u64::from_le_bytes(bytes))
    }

    pub fn u8(&mut self) -> Result<u8> {
        Ok(self.uint(1)? as u8)
    }

    pub fn u16(&mut self) -> Result<u16> {
        Ok(self.uint(2)? as u16)
    }

    pub fn u32(&mut self) -> Result<u32> {
        Ok(self.uint(4)? as u32)
    }

    /// A length-encoded integer.
    pub fn varint(&mut self) -> Result<u64> {
        match self.u8()? {
            small @ 0..=0xfa => Ok(small.into()),
            0xfc => self.uint(2),
            0xfd => self.uint(3),
            0xfe => self.uint(8),
            other => Err(malformed(format_args!("{other:#04x} cannot begin a length"))),
        }
    }

    /// A length-encoded string.
    pub fn counted(&mut self) -> Result<&'a [u8]> {
        let length = self.varint()?;
        self.take(usize::try_from(length).unwrap_or(usize::MAX))
    }

    /// A string after a length of one byte.
    pub fn short(&mut self) -> Result<&'a [u8]> {
        let length = self.u8()?;
        self.take(length.into())
    }

    /// A string that ends with a zero byte.
    pub fn terminated(&mut self) -> Result<&'a [u8]> {
        let length = memchr::memchr(0, self.0).ok_or_else(|| malformed("a string has no end"))?;
        Ok(&self.take(length + 1)?[..length])
    }
}

/// The writing half of [`Reader`]; [`bytes::BufMut`] has the fixed-width integers.
pub trait Put {
    fn put_varint(&mut self, value: u64);
    fn put_counted(&mut self, bytes: &[u8]);
    fn put_terminated(&mut self, bytes: &[u8]);
}

impl Put for Vec<u8> {
    fn put_varint(&mut self, value: u64) {
        let (prefix, width) = match value {
            0..=0xfa => return self.push(value as u8),
            0xfb..=0xffff => (0xfc, 2),
            0x1_0000..=0xff_ffff => (0xfd, 3),
            _ => (0xfe, 8),
        };
        self.push(prefix);
        self.extend_from_slice(&value.to_le_bytes()[..width]);
    }

    #[inline(always)]
    fn put_counted(&mut self, bytes: &[u8]) {
        match bytes.len() {
            short @ 0..=0xfa => self.push(short as u8),
            long => self.put_varint(long as u64),
        }
        self.extend_from_slice(bytes);
    }

    fn put_terminated(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
        self.push(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_take_the_shortest_form_and_read_back() {
        for (value, width) in [(0, 1), (250, 1), (251, 3), (0xffff, 3), (0x1_0000, 4), (1 << 24, 9), (u64::MAX, 9)] {
            let mut bytes = Vec::new();
            bytes.put_varint(value);
            assert_eq!(bytes.len(), width);
            assert_eq!(Reader(&bytes).varint(), Ok(value));
        }
    }

    #[test]
    fn a_length_past_the_end_is_malformed() {
        let huge = [0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, b'x'];
        assert_eq!(Reader(&huge).counted().unwrap_err().code(), Code::MALFORMED_PACKET);
    }
}
