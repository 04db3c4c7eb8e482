//! Functions that write values in other forms: bases, digests, addresses and UUIDs.

use std::net::{IpAddr, Ipv4Addr};

use aws_lc_rs::digest::{self, Algorithm};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use md5::{Digest, Md5};
use uuid::Uuid;

use super::{Args, Definition, define, int, truth};
use crate::error::{Code, Error, Result};
use crate::sql::call::Typing;
use crate::sql::shape::Shape;
use crate::value::{Collation, Datum, Value, truncated};

pub(super) const TABLE: &[Definition] = &[
    define(
        "HEX",
        1..=1,
        |it| it.text(if it.shapes[0].is_number() { 16 } else { 2 * byte_count(it) }),
        |args| match args[0] {
            Datum::Double(_) | Datum::Float(_) => hex_number(args, args[0].to_f64(args.rules)?.round() as i128),
            ref number if number.is_number() => hex_number(args, number.to_integer(args.rules)?),
            _ => args.text(hex(&args[0].bytes(), b"0123456789ABCDEF")),
        },
    ),
    define(
        "UNHEX",
        1..=1,
        |it| binary_shape(byte_count(it).div_ceil(2)),
        |args| {
            let nibble = |byte: u8, digit: &u8| Some(byte << 4 | char::from(*digit).to_digit(16)? as u8);
            let bytes = args[0].bytes().rchunks(2).rev().map(|pair| pair.iter().try_fold(0, nibble)).collect();
            binary(args, bytes, "unhex")
        },
    ),
    define("CONV", 3..=3, |it| it.text(65), |args| convert_base(args, args.int(1)?, args.int(2)?)),
    define("BIN", 1..=1, |it| it.text(65), |args| convert_base(args, 10, 2)),
    define("OCT", 1..=1, |it| it.text(65), |args| convert_base(args, 10, 8)),
    define(
        "TO_BASE64",
        1..=1,
        |it| it.text(byte_count(it).div_ceil(3) * 4 * 77 / 76),
        |args| {
            args.text(BASE64_STANDARD.encode(args[0].bytes()).as_bytes().chunks(76).collect::<Vec<_>>().join(&b'\n'))
        },
    ),
    define(
        "FROM_BASE64",
        1..=1,
        |it| binary_shape(byte_count(it) * 3 / 4),
        |args| {
            let text: Vec<_> = args[0].bytes().iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
            Ok(BASE64_STANDARD.decode(text).map_or(Datum::Null, |bytes| Datum::Text(bytes.into(), Collation::Binary)))
        },
    ),
    define("CRC32", 1..=1, |_| Shape::integer(10, true), |args| int(crc32fast::hash(&args[0].bytes()))),
    define("MD5", 1..=1, |it| it.text(32), |args| args.text(hex(&Md5::digest(args[0].bytes()), LOWER))),
    define("SHA1,SHA", 1..=1, |it| it.text(40), |args| sha(args, &digest::SHA1_FOR_LEGACY_USE_ONLY)),
    define(
        "SHA2",
        2..=2,
        |it| it.text(128),
        |args| match args.int(1)? {
            0 | 256 => sha(args, &digest::SHA256),
            224 => sha(args, &digest::SHA224),
            384 => sha(args, &digest::SHA384),
            512 => sha(args, &digest::SHA512),
            _ => args.rules.give_up(Error::new(
                Code::WRONG_PARAMETERS,
                "Incorrect parameters in the call to native function 'sha2'",
            )),
        },
    ),
    define(
        "INET_ATON",
        1..=1,
        |_| Shape::UNSIGNED.or_null(),
        |args| {
            let parts: Option<Vec<u8>> = args[0].to_string().split('.').take(5).map(|part| part.parse().ok()).collect();
            match parts.as_deref() {
                // In a short form, the last part is the last byte.
                Some([leading @ .., last]) if leading.len() < 4 => {
                    int(leading.iter().zip([24, 16, 8]).map(|(&part, shift)| u32::from(part) << shift).sum::<u32>()
                        + u32::from(*last))
                }
                _ => args.rules.give_up(incorrect("string", &args[0], "inet_aton")),
            }
        },
    ),
    define(
        "INET_NTOA",
        1..=1,
        |it| it.text(31),
        |args| match u32::try_from(args.int(0)?) {
            Ok(bits) => args.text(Ipv4Addr::from(bits).to_string()),
            Err(_) => args.rules.give_up(incorrect("integer", &args[0], "inet_ntoa")),
        },
    ),
    define(
        "INET6_ATON",
        1..=1,
        |_| binary_shape(16),
        |args| {
            let octets = |address| match address {
                IpAddr::V4(address) => address.octets().to_vec(),
                IpAddr::V6(address) => address.octets().to_vec(),
            };
            binary(args, args[0].to_string().parse().ok().map(octets), "inet6_aton")
        },
    ),
    define(
        "INET6_NTOA",
        1..=1,
        |it| it.text(39),
        |args| {
            let bytes = args[0].bytes();
            let address =
                <[u8; 4]>::try_from(&*bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(&*bytes).map(IpAddr::from));
            match (address, args[0].collation()) {
                (Ok(address), Some(Collation::Binary)) => args.text(address.to_string()),
                _ => args.rules.give_up(incorrect("string", &args[0], "inet6_ntoa")),
            }
        },
    ),
    define("IS_UUID", 1..=1, truth, |args| Ok(Uuid::try_parse_ascii(&args[0].bytes()).is_ok().into())).test(),
    define(
        "UUID_TO_BIN",
        1..=2,
        |_| binary_shape(16),
        |args| {
            let uuid =
                Uuid::try_parse_ascii(&args[0].bytes()).map_err(|_| incorrect("string", &args[0], "uuid_to_bin"))?;
            let bytes = uuid.as_bytes();
            let swapped = [&bytes[6..8], &bytes[4..6], &bytes[..4], &bytes[8..]].concat();
            binary(args, Some(if args.int_or(1, 0)? == 0 { bytes.into() } else { swapped }), "uuid_to_bin")
        },
    ),
    define(
        "BIN_TO_UUID",
        1..=2,
        |it| it.text(36),
        |args| {
            let mut bytes =
                <[u8; 16]>::try_from(&*args[0].bytes()).map_err(|_| incorrect("string", &args[0], "bin_to_uuid"))?;
            if args.int_or(1, 0)? != 0 {
                bytes[..8].rotate_left(4);
                bytes[4..8].rotate_left(2);
            }
            args.text(Uuid::from_bytes(bytes).to_string())
        },
    ),
];

const LOWER: &[u8; 16] = b"0123456789abcdef";

fn byte_count(typing: &Typing) -> u64 {
    typing.chars(0) * u64::from(typing.shapes[0].collation().map_or(1, Collation::max_char_bytes))
}

fn binary_shape(bytes: u64) -> Shape {
    Shape::text(bytes.try_into().unwrap_or(u32::MAX), Collation::Binary).or_null()
}

pub(super) fn incorrect(kind: &str, value: &Datum, function: &str) -> Error {
    Error::new(
        Code::WRONG_VALUE_FOR_FUNCTION,
        format!("Incorrect {kind} value: '{:.128}' for function {function}", value.to_string()),
    )
}

/// `None` says that the argument was malformed.
fn binary(args: &Args, bytes: Option<Vec<u8>>, function: &str) -> Result<Value> {
    match bytes {
        Some(bytes) => Ok(Datum::Text(bytes.into(), Collation::Binary)),
        None => args.rules.give_up(incorrect("string", &args[0], function)),
    }
}

fn hex(bytes: &[u8], digits: &[u8; 16]) -> Vec<u8> {
    bytes.iter().flat_map(|&byte| [byte >> 4, byte & 15].map(|nibble| digits[usize::from(nibble)])).collect()
}

fn hex_number(args: &Args, number: i128) -> Result<Value> {
    args.text(format!("{:X}", number.clamp(i64::MIN.into(), u64::MAX.into()) as u64))
}

fn sha(args: &Args, algorithm: &'static Algorithm) -> Result<Value> {
    args.text(hex(digest::digest(algorithm, &args[0].bytes()).as_ref(), LOWER))
}

/// A negative base reads or writes the number as signed.
fn convert_base(args: &Args, from: i64, to: i64) -> Result<Value> {
    let text = args[0].to_string();
    if text.is_empty() || [from, to].iter().any(|base| !(2..=36).contains(&base.abs())) {
        return Ok(Datum::Null);
    }
    let bits = if let Datum::Bit(..) | Datum::Hex(_) = args[0] {
        args[0].to_integer(args.rules)? as u64
    } else {
        let (radix, text) = (from.unsigned_abs() as u32, text.trim_start());
        let mut digits =
            text.strip_prefix(['-', '+']).unwrap_or(text).chars().map_while(|it| it.to_digit(radix)).peekable();
        let is_empty = digits.peek().is_none();
        let size = digits.fold(0, |size: i128, digit| (size * i128::from(radix) + i128::from(digit)).min(1 << 64));
        let number = if text.starts_with('-') { -size } else { size };
        if is_empty || size == 1 << 64 {
            args.rules.complain(truncated("DECIMAL", &args[0]))?;
        }
        match from {
            ..0 => number.clamp(i64::MIN.into(), i64::MAX.into()) as u64,
            _ if size == 1 << 64 => u64::MAX,
            _ => number as u64,
        }
    };
    let (negative, radix) = (to < 0 && (bits as i64) < 0, to.unsigned_abs());
    let sizes = std::iter::successors(Some(if negative { bits.wrapping_neg() } else { bits }), |size| {
        Some(size / radix).filter(|&it| it > 0)
    });
    let digits = sizes.filter_map(|size| char::from_digit((size % radix) as u32, 36)).chain(negative.then_some('-'));
    args.text(digits.collect::<Vec<_>>().iter().rev().collect::<String>().to_uppercase())
}
