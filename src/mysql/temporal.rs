//! Dates and times in the binary protocol. Each follows its length in a byte, and leaves out trailing parts of zeros.
//!
//! ```text
//! date: year (2) | month | day | hour | minute | second | microsecond (4)
//! time: negative | days (4)    | hour | minute | second | microsecond (4)
//! ```

use bytes::BufMut;

use super::codec::Put;
use crate::value::{DateTime, Time};

/// `lengths` are those that the value may be cut to.
fn put_shortest(lead: &[u8], time: Time, lengths: &[usize], out: &mut Vec<u8>) {
    let ([hour, minute, second, micros], mut bytes) = (time.parts(), [0; 12]);
    let mut rest = &mut bytes[..];
    rest.put_slice(lead);
    rest.put_slice(&[(hour % 24) as u8, minute as u8, second as u8]);
    rest.put_u32_le(micros as u32);
    let length = lengths.iter().find(|&&length| bytes[length..].iter().all(|&byte| byte == 0));
    out.put_counted(&bytes[..*length.unwrap_or(&bytes.len())]);
}

pub fn put_datetime(moment: DateTime, out: &mut Vec<u8>) {
    let [low, high] = moment.year.to_le_bytes();
    put_shortest(&[low, high, moment.month, moment.day], moment.time, &[0, 4, 7, 11], out);
}

pub fn put_time(time: Time, out: &mut Vec<u8>) {
    put_shortest(&[(time.0 < 0).into(), (time.parts()[0] / 24) as u8, 0, 0, 0], time, &[0, 8], out);
}

/// The parts that `bytes` leave out are zero.
fn number(bytes: &[u8], start: usize, length: usize) -> i64 {
    bytes.iter().skip(start).take(length).rev().fold(0, |number, &byte| number << 8 | i64::from(byte))
}

fn clock(bytes: &[u8], start: usize, days: i64) -> Time {
    let [hour, minute, second] = [0, 1, 2].map(|at| number(bytes, start + at, 1));
    Time::new(days.min(1 << 16) * 24 + hour, minute, second, number(bytes, start + 3, 4))
}

/// The result may be no valid date.
pub fn read_datetime(bytes: &[u8]) -> DateTime {
    let (year, month, day) = (number(bytes, 0, 2) as u16, number(bytes, 2, 1) as u8, number(bytes, 3, 1) as u8);
    DateTime { year, month, day, time: clock(bytes, 4, 0) }
}

pub fn read_time(bytes: &[u8]) -> Time {
    Time(clock(bytes, 5, number(bytes, 1, 4)).0 * if number(bytes, 0, 1) == 0 { 1 } else { -1 })
}
