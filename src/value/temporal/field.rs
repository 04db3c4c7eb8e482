//! Dates and times in a row. All but DATE are big-endian, and sort as bytes.
//!
//! ```text
//! DATE:      year (15) | month (4) | day (5), little-endian
//! DATETIME:  1 | year * 13 + month (17) | day (5) | hour (5) | minute (6) | second (6) | fraction
//! TIME:      hour (12) | minute (6) | second (6) | fraction, negated as a whole if negative, top bit flipped
//! TIMESTAMP: seconds since 1970 (32) | fraction
//! fraction:  a byte for each two digits
//! ```
//!
//! The *packed* form, which JSON holds, has 24 bits of microseconds in place of the fraction and no flipped bit.

use bytes::BufMut;

use super::{DateTime, SECOND, Time, step};

pub fn fraction_bytes(fraction: u8) -> u8 {
    fraction.div_ceil(2)
}

/// Appends a packed value whose whole seconds take `whole_bytes`.
fn append(packed: i64, whole_bytes: u8, signed: bool, fraction: u8, field: &mut Vec<u8>) {
    let (bytes, size) = (fraction_bytes(fraction), packed.abs());
    let bits = ((size >> 24 << (8 * bytes)) + (size & 0xff_ffff) / step(2 * bytes)) * packed.signum();
    let length = whole_bytes + bytes;
    field.put_uint(bits as u64 ^ u64::from(signed) << (8 * length - 1), length.into());
}

fn read(field: &[u8], signed: bool, fraction: u8) -> i64 {
    let (bytes, unused) = (fraction_bytes(fraction), 64 - 8 * field.len());
    let bits = field.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    let bits = if signed { (bits << unused ^ 1 << 63) as i64 >> unused } else { bits as i64 };
    let size = bits.saturating_abs();
    let micros = ((size & ((1 << (8 * bytes)) - 1)) * step(2 * bytes)).min(SECOND - 1);
    (size >> (8 * bytes) << 24 | micros) * bits.signum()
}

pub fn append_timestamp(unix_micros: i64, fraction: u8, field: &mut Vec<u8>) {
    append((unix_micros / SECOND) << 24 | (unix_micros % SECOND), 4, false, fraction, field);
}

/// Microseconds since 1970. Zero stands for the zero date.
pub fn read_timestamp(field: &[u8], fraction: u8) -> i64 {
    let packed = read(field, false, fraction);
    (packed >> 24) * SECOND + (packed & 0xff_ffff)
}

impl Time {
    pub(in crate::value) fn packed(self) -> i64 {
        let [hour, minute, second, micros] = self.parts();
        (hour << 36 | minute << 30 | second << 24 | micros) * self.0.signum()
    }

    pub(in crate::value) fn from_packed(packed: i64) -> Self {
        let size = packed.saturating_abs();
        Self(Self::new(size >> 36 & 0x3ff, size >> 30 & 63, size >> 24 & 63, size & 0xff_ffff).0 * packed.signum())
    }

    pub(in crate::value) fn append_field(self, fraction: u8, field: &mut Vec<u8>) {
        append(self.packed(), 3, true, fraction, field);
    }

    pub(in crate::value) fn from_field(field: &[u8], fraction: u8) -> Self {
        Self::from_packed(read(field, true, fraction))
    }
}

impl DateTime {
    pub(in crate::value) fn packed(self) -> i64 {
        (i64::from(self.year) * 13 + i64::from(self.month)) << 46 | i64::from(self.day) << 41 | self.time.packed()
    }

    pub(in crate::value) fn from_packed(packed: i64) -> Self {
        let (months, time) = (packed >> 46 & 0x1_ffff, Time::from_packed(packed & ((1 << 41) - 1)));
        Self { year: (months / 13) as u16, month: (months % 13) as u8, day: (packed >> 41 & 31) as u8, time }
    }

    pub(in crate::value) fn append_field(self, fraction: u8, field: &mut Vec<u8>) {
        append(self.packed(), 5, true, fraction, field);
    }

    pub(in crate::value) fn from_field(field: &[u8], fraction: u8) -> Self {
        Self::from_packed(read(field, true, fraction))
    }

    pub(in crate::value) fn append_date_field(self, field: &mut Vec<u8>) {
        field.put_uint_le(u64::from(self.year) << 9 | u64::from(self.month) << 5 | u64::from(self.day), 3);
    }

    pub(in crate::value) fn from_date_bits(bits: u64) -> Self {
        Self::midnight((bits >> 9) as u16, (bits >> 5 & 15).min(12) as u8, (bits & 31) as u8)
    }
}
