//! Exact fractions, and DECIMAL's form in a row.
//!
//! ```text
//! field: digits before the point | digits after it
//! ```
//!
//! Each side is cut into groups of nine digits, counted from the point, and each group is a big-endian integer in as few
//! bytes as hold it. A negative number has all bits inverted. Then the top bit is flipped, so fields sort as bytes.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;

use dashu_int::ops::{Abs, DivRem, UnsignedAbs};
use dashu_int::{IBig, UBig};

use serde::{Deserialize, Serialize};

/// `units / 10^scale`. Numbers of up to 38 digits need no allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decimal {
    units: IBig,
    scale: u8,
    /// The digits shown after the point: fewer than `scale` after a division.
    shown: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    /// Halves go away from zero.
    Nearest,
    Truncate,
    Floor,
    Ceiling,
}

impl From<i128> for Decimal {
    #[inline]
    fn from(units: i128) -> Self {
        Self::new(units, 0)
    }
}

#[inline]
fn power(exponent: usize) -> IBig {
    if exponent <= 19 { 10u64.pow(exponent as u32).into() } else { IBig::from(10).pow(exponent) }
}

/// The sizes in digits of a field's groups, in order.
fn groups(precision: u8, scale: u8) -> impl DoubleEndedIterator<Item = usize> {
    let (whole, scale) = (usize::from(precision.saturating_sub(scale)), usize::from(scale));
    [whole % 9].into_iter().chain(std::iter::repeat_n(9, whole / 9 + scale / 9)).chain([scale % 9])
}

const GROUP_BYTES: [usize; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];

impl Decimal {
    pub const MAX_PRECISION: u8 = 65;
    pub const MAX_SCALE: u8 = 30;
    /// The digits that a division adds: MySQL's `div_precision_increment`.
    pub const DIVISION_SCALE: u8 = 4;
    /// The digits that MySQL computes with.
    const WORKING_DIGITS: u8 = 81;

    #[inline]
    pub fn new(units: i128, scale: u8) -> Self {
        Self { units: units.into(), scale, shown: scale }
    }

    /// Reads a sign, digits, a point and an exponent. `None` if it is no number, or has too many digits before the point.
    pub fn parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = match text.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, exponent.parse::<f64>().ok()?.clamp(-1e12, 1e12) as i64),
            None => (text, 0),
        };
        let unsigned = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let digits = || whole.bytes().chain(fraction.bytes());
        if digits().next().is_none() || !digits().all(|digit| digit.is_ascii_digit()) {
            return None;
        }
        let zeros = digits().take_while(|&digit| digit == b'0').count();
        let is_zero = zeros == whole.len() + fraction.len();
        let before_point = if is_zero { 0 } else { whole.len() as i64 - zeros as i64 + exponent };
        let room = i64::from(Self::WORKING_DIGITS) - before_point.max(0);
        let scale = u8::try_from((fraction.len() as i64 - exponent).max(0).min(room)).ok()?;
        let kept =
            digits().skip(zeros).chain(std::iter::repeat(b'0')).take((before_point + i64::from(scale)).max(0) as usize);
        let units = kept.fold(IBig::ZERO, |units, digit| units * 10u8 + (digit - b'0'));
        Some(Self { units: if text.starts_with('-') { -units } else { units }, scale, shown: scale })
    }

    /// The shortest decimal that reads back as `number`.
    pub fn from_f64(number: f64) -> Option<Self> {
        Self::parse(&format!("{number:e}"))
    }

    /// The greatest value of DECIMAL(precision, scale), or the least.
    pub fn limit(precision: u8, scale: u8, negative: bool) -> Self {
        let units = power(precision.into()) - 1u8;
        Self { units: if negative { -units } else { units }, scale, shown: scale }
    }

    pub fn shown_scale(&self) -> u8 {
        self.shown
    }

    pub fn is_negative(&self) -> bool {
        self.units < IBig::ZERO
    }

    pub fn is_zero(&self) -> bool {
        self.units.is_zero()
    }

    /// The number of digits before the point.
    pub fn whole_digits(&self) -> u8 {
        let digits = if self.is_zero() { 0 } else { self.units.ilog(&UBig::from(10u8)) + 1 };
        digits.saturating_sub(self.scale.into()) as u8
    }

    /// Whether it has at most this many digits before the point.
    #[inline]
    pub fn fits(&self, whole_digits: u8) -> bool {
        (&self.units).abs() < power(usize::from(whole_digits) + usize::from(self.scale))
    }

    /// The number as it is shown.
    pub fn rounded(&self) -> Self {
        self.rescale(self.shown)
    }

    pub fn rescale(&self, scale: u8) -> Self {
        self.round_to(scale.into(), Rounding::Nearest)
    }

    /// With `places` digits after the point. Negative places leave zeros before it.
    pub fn round_to(&self, places: i32, rounding: Rounding) -> Self {
        let places = places.clamp(-100, Self::WORKING_DIGITS.into());
        let (scale, dropped) = (places.max(0) as u8, i32::from(self.scale) - places);
        if dropped <= 0 {
            return Self { units: self.units_at(scale), scale, shown: scale };
        }
        let divisor = power(dropped as usize);
        let (kept, rest) = (&self.units).div_rem(&divisor);
        let away = match rounding {
            Rounding::Nearest => rest.abs() * 2u8 >= divisor,
            Rounding::Truncate => false,
            Rounding::Floor => rest < IBig::ZERO,
            Rounding::Ceiling => rest > IBig::ZERO,
        };
        let units = if away { kept + self.units.signum() } else { kept };
        Self { units: units * power((-places).max(0) as usize), scale, shown: scale }
    }

    /// `scale` is at least the number's own.
    #[inline]
    fn units_at(&self, scale: u8) -> IBig {
        if scale == self.scale { self.units.clone() } else { &self.units * power((scale - self.scale).into()) }
    }

    /// Saturates far beyond every integer type.
    pub fn to_integer(&self, rounding: Rounding) -> i128 {
        const LIMIT: i128 = 1 << 100;
        let beyond = if self.is_negative() { -LIMIT } else { LIMIT };
        i128::try_from(self.round_to(0, rounding).units).map_or(beyond, |number| number.clamp(-LIMIT, LIMIT))
    }

    pub fn round(&self) -> i128 {
        self.to_integer(Rounding::Nearest)
    }

    /// The number in millionths.
    pub fn to_micros(&self) -> i128 {
        Self { units: self.rescale(6).units, scale: 0, shown: 0 }.round()
    }

    pub fn to_f64(&self) -> f64 {
        match i64::try_from(&self.units) {
            // Both operands are exact, so the quotient is rounded correctly.
            Ok(units) if units.unsigned_abs() < 1 << 53 && self.scale <= 19 => {
                units as f64 / 10u64.pow(self.scale.into()) as f64
            }
            _ => format!("{}e-{}", self.units, self.scale).parse().unwrap_or_default(),
        }
    }

    pub fn negated(&self) -> Self {
        Self { units: -&self.units, ..*self }
    }

    /// `None` if there are too many digits before the point. Those after it give way.
    #[inline]
    fn checked(units: IBig, scale: usize, shown: u8) -> Option<Self> {
        let number = Self { units, scale: scale as u8, shown: shown.min(Self::MAX_SCALE).min(scale as u8) };
        if scale <= 40 && i128::try_from(&number.units).is_ok() {
            return Some(number);
        }
        let room = Self::WORKING_DIGITS.checked_sub(number.whole_digits().checked_next_multiple_of(9)?)?;
        let kept = number.round_to(number.scale.min(room).into(), Rounding::Truncate);
        Some(Self { shown: number.shown.min(room), ..kept })
    }

    #[inline]
    fn aligned(&self, other: &Self, operation: impl FnOnce(IBig, IBig) -> IBig) -> Option<Self> {
        let scale = self.scale.max(other.scale);
        Self::checked(operation(self.units_at(scale), other.units_at(scale)), scale.into(), self.shown.max(other.shown))
    }

    pub fn checked_add(&self, other: &Self) -> Option<Self> {
        self.aligned(other, |left, right| left + right)
    }

    pub fn checked_sub(&self, other: &Self) -> Option<Self> {
        self.aligned(other, |left, right| left - right)
    }

    pub fn checked_rem(&self, other: &Self) -> Option<Self> {
        if other.is_zero() { None } else { self.aligned(other, |left, right| left % right) }
    }

    pub fn checked_mul(&self, other: &Self) -> Option<Self> {
        let scale = usize::from(self.scale) + usize::from(other.scale);
        Self::checked(&self.units * &other.units, scale, self.shown + other.shown)
    }

    /// As in MySQL, a quotient keeps whole groups of nine digits, more than are shown, for what is computed from it.
    pub fn checked_div(&self, other: &Self) -> Option<Self> {
        let groups = |scale: u8| scale.next_multiple_of(9);
        let least = self.scale + other.scale + Self::DIVISION_SCALE;
        let scale = groups(least).max(groups(self.scale) + groups(other.scale)).min(Self::WORKING_DIGITS);
        let units = (!other.is_zero()).then(|| self.units_at(scale + other.scale) / &other.units)?;
        Self::checked(units, scale.into(), self.shown + Self::DIVISION_SCALE)
    }

    #[inline]
    pub fn compare(&self, other: &Self) -> Ordering {
        let scale = self.scale.max(other.scale);
        self.units_at(scale).cmp(&other.units_at(scale))
    }

    /// Appends bytes that sort as the numbers do, whatever their scales, and are no prefix of another's.
    pub fn append_key(&self, key: &mut Vec<u8>) {
        let mut buffer = itoa::Buffer::new();
        let digits = &self.digits(&mut buffer);
        append_digits_key(self.is_negative(), digits, digits.len() as i16 - i16::from(self.scale), key);
    }

    /// Of the units, without a sign.
    fn digits<'a>(&self, buffer: &'a mut itoa::Buffer) -> Cow<'a, str> {
        let size = (&self.units).unsigned_abs();
        u128::try_from(&size).map_or_else(|_| size.to_string().into(), |size| buffer.format(size).into())
    }

    pub fn field_bytes(precision: u8, scale: u8) -> u8 {
        groups(precision, scale).map(|digits| GROUP_BYTES[digits] as u8).sum()
    }

    /// The number must have this scale, and fit.
    pub fn append_field(&self, precision: u8, scale: u8, field: &mut Vec<u8>) {
        let (start, mut rest) = (field.len(), (&self.units).unsigned_abs());
        for digits in groups(precision, scale).rev() {
            let group: u32;
            (rest, group) = rest.div_rem(10u32.pow(digits as u32));
            let group = if self.is_negative() { !group } else { group };
            field.extend_from_slice(&group.to_le_bytes()[..GROUP_BYTES[digits]]);
        }
        field[start..].reverse();
        field[start] ^= 0x80;
    }

    pub fn from_field(field: &[u8], precision: u8, scale: u8) -> Self {
        let negative = field.first().is_some_and(|first| first & 0x80 == 0);
        let mask = if negative { 0xff } else { 0 };
        let mut bytes = field.iter().enumerate().map(|(at, byte)| byte ^ mask ^ if at == 0 { 0x80 } else { 0 });
        let groups = groups(precision, scale).map(|digits| {
            let group = bytes.by_ref().take(GROUP_BYTES[digits]).fold(0, |group, byte| group << 8 | u32::from(byte));
            (10u32.pow(digits as u32), group)
        });
        let units: IBig = match precision {
            ..=36 => groups.fold(0, |units, (shift, group)| units * u128::from(shift) + u128::from(group)).into(),
            _ => groups.fold(IBig::ZERO, |units, (shift, group)| units * shift + group),
        };
        Self { units: if negative { -units } else { units }, scale, shown: scale }
    }
}

/// The key of `0.digits * 10^exponent`, where `digits` has no leading zero unless it is zero.
pub(super) fn append_digits_key(negative: bool, digits: &str, exponent: i16, key: &mut Vec<u8>) {
    let (digits, start) = (digits.trim_end_matches('0'), key.len());
    if digits.is_empty() {
        return key.push(0x80);
    }
    key.extend_from_slice(&(0xc000u16.wrapping_add_signed(exponent)).to_be_bytes());
    key.extend_from_slice(digits.as_bytes());
    key.push(0);
    if negative {
        key[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (number, mut buffer) = (self.rounded(), itoa::Buffer::new());
        f.write_str(if number.is_negative() { "-" } else { "" })?;
        let (digits, shown) = (number.digits(&mut buffer), usize::from(self.shown));
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(shown));
        f.write_str(if whole.is_empty() { "0" } else { whole })?;
        f.write_str(if shown > 0 { "." } else { "" })?;
        (fraction.len()..shown).try_for_each(|_| f.write_str("0"))?;
        f.write_str(fraction)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_as_mysqls_manual_shows_them() {
        for (text, expected) in [
            ("1234567890.1234", [0x81, 0x0d, 0xfb, 0x38, 0xd2, 0x04, 0xd2]),
            ("-1234567890.1234", [0x7e, 0xf2, 0x04, 0xc7, 0x2d, 0xfb, 0x2d]),
        ] {
            let mut field = Vec::new();
            Decimal::parse(text).unwrap().append_field(14, 4, &mut field);
            assert_eq!(field, expected);
            assert_eq!(Decimal::from_field(&field, 14, 4).to_string(), text);
        }
    }

    #[test]
    fn keys_sort_as_numbers_of_any_scale() {
        let key = |text| {
            let mut key = Vec::new();
            Decimal::parse(text).unwrap().append_key(&mut key);
            key
        };
        let keys =
            ["-1e60", "-10", "-1.5", "-1", "-0.001", "0", "1e-30", "0.1", "0.11", "1", "9.9", "10", "1e60"].map(key);
        assert!(keys.windows(2).all(|pair| pair[0] < pair[1]));
        assert_eq!(key("1.50"), key("1.5"));
    }
}
