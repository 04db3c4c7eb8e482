//! Exact fractions of up to 38 digits, for literals, division, SUM and AVG.

use std::cmp::Ordering;
use std::fmt;

/// `units / 10^scale`. Operations return `None` when the result has too many digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decimal {
    units: i128,
    scale: u8,
    /// The digits shown after the point: fewer than `scale` after a division.
    shown: u8,
}

impl From<i128> for Decimal {
    fn from(units: i128) -> Self {
        Self { units, scale: 0, shown: 0 }
    }
}

impl Decimal {
    pub const MAX_SCALE: u8 = 30;
    /// The digits that a division adds: MySQL's `div_precision_increment`.
    pub const DIVISION_SCALE: u8 = 4;

    /// Reads an optional sign, then digits with an optional point.
    pub fn parse(text: &str) -> Option<Self> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let scale = u8::try_from(fraction.len()).ok().filter(|&scale| scale <= Self::MAX_SCALE)?;
        Some(Self { units: [whole, fraction].concat().parse().ok()?, scale, shown: scale })
    }

    pub fn units(self) -> i128 {
        self.units
    }

    pub fn shown_scale(self) -> u8 {
        self.shown
    }

    /// The number as it is shown.
    pub fn rounded(self) -> Self {
        self.rescale(self.shown).unwrap_or(self)
    }

    fn one(self) -> i128 {
        10i128.pow(self.scale.into())
    }

    pub fn floor(self) -> i128 {
        self.units.div_euclid(self.one())
    }

    /// Halves round away from zero.
    pub fn round(self) -> i128 {
        self.rescale(0).map_or(self.units, Self::units)
    }

    fn rescale(self, scale: u8) -> Option<Self> {
        let factor = 10i128.checked_pow(scale.abs_diff(self.scale).into())?;
        let units =
            if scale < self.scale { divide_rounding(self.units, factor) } else { self.units.checked_mul(factor) };
        Some(Self { units: units?, scale, shown: self.shown.min(scale) })
    }

    pub fn to_f64(self) -> f64 {
        self.units as f64 / self.one() as f64
    }

    /// Applies `operation` to the units of both at a common scale.
    pub fn aligned(self, other: Self, operation: fn(i128, i128) -> Option<i128>) -> Option<Self> {
        let scale = self.scale.max(other.scale);
        let units = operation(self.rescale(scale)?.units, other.rescale(scale)?.units)?;
        Some(Self { units, scale, shown: self.shown.max(other.shown) })
    }

    pub fn checked_mul(self, other: Self) -> Option<Self> {
        let (units, scale) = (self.units.checked_mul(other.units)?, self.scale + other.scale);
        Self { units, scale, shown: self.shown + other.shown }.rescale(scale.min(Self::MAX_SCALE))
    }

    /// As in MySQL, a quotient keeps whole groups of nine digits, more than are shown, for what is computed from it.
    pub fn checked_div(self, other: Self) -> Option<Self> {
        let groups = |scale: u8| scale.next_multiple_of(9);
        let least = self.scale + other.scale + Self::DIVISION_SCALE;
        let scale = groups(least).max(groups(self.scale) + groups(other.scale)).min(Self::MAX_SCALE);
        let units = self.rescale(scale + other.scale)?.units.checked_div(other.units)?;
        Some(Self { units, scale, shown: (self.shown + Self::DIVISION_SCALE).min(scale) })
    }

    pub fn compare(self, other: Self) -> Ordering {
        let parts = |number: Self| {
            let fraction = number.units.rem_euclid(number.one());
            (number.floor(), fraction * 10i128.pow((Self::MAX_SCALE - number.scale).into()))
        };
        parts(self).cmp(&parts(other))
    }
}

fn divide_rounding(units: i128, divisor: i128) -> Option<i128> {
    let round_away = (units % divisor).abs() >= divisor - divisor / 2;
    (units / divisor).checked_add(if round_away { units.signum() } else { 0 })
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = self.rounded();
        let (size, one) = (number.units.unsigned_abs(), number.one().unsigned_abs());
        write!(f, "{}{}", if number.units < 0 { "-" } else { "" }, size / one)?;
        if self.shown > 0 {
            write!(f, ".{:0width$}", size % one, width = self.shown.into())?;
        }
        Ok(())
    }
}
