//! The type of an expression. It must agree with what evaluation yields, or binary rows break.

use crate::error::{Code, Error, Result};
use crate::mysql::{Cell, ColumnInfo, ResultSink, column_flag, type_code};
use crate::schema::Column;
use crate::value::temporal::MAX_FRACTION;
use crate::value::{Charset, Collation, ColumnType, Datum, Decimal, Rules};

/// The `decimals` of a type without a fixed scale.
pub const FLOATING: u8 = 31;

/// Whose collation gives way where two strings meet: MySQL's coercibility. The first is the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// From COLLATE.
    Explicit,
    /// Of a mix of two collations that cannot be compared by.
    Undecided,
    Column,
    Literal = 4,
    Number,
    Null,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    /// `None` is the type of NULL.
    pub ty: Option<ColumnType>,
    /// The length of the longest value as text.
    pub chars: u32,
    pub nullable: bool,
    pub standing: Standing,
    /// Whether it is a column's own type, and not computed.
    pub is_stored: bool,
    /// Whether it follows from parameters or variables, and so may differ between executions.
    pub varies: bool,
}

impl Shape {
    pub const NULL: Self =
        Self { ty: None, chars: 0, nullable: true, standing: Standing::Null, is_stored: false, varies: false };
    pub const SIGNED: Self = Self::integer(21, false);
    pub const UNSIGNED: Self = Self::integer(21, true);
    pub const TRUTH: Self = Self::integer(1, false);
    pub const DOUBLE: Self = Self::number(ColumnType::DOUBLE, 23);

    const fn number(ty: ColumnType, chars: u32) -> Self {
        Self { ty: Some(ty), chars, nullable: false, standing: Standing::Number, ..Self::NULL }
    }

    pub const fn integer(chars: u32, unsigned: bool) -> Self {
        Self::number(ColumnType::Int { bytes: 8, unsigned }, chars)
    }

    pub fn decimal(whole_digits: u32, scale: u8) -> Self {
        let scale = scale.min(Decimal::MAX_SCALE);
        let precision = whole_digits.saturating_add(scale.into()).clamp(1, Decimal::MAX_PRECISION.into()) as u8;
        Self::computed(ColumnType::Decimal { precision, scale, unsigned: false })
    }

    /// A string that gives way as a literal does.
    pub fn text(chars: u32, collation: Collation) -> Self {
        Self { standing: Standing::Literal, ..Self::computed(ColumnType::Varchar { chars, collation }) }
    }

    pub fn computed(ty: ColumnType) -> Self {
        let is_string = ty.collation().is_some() || ty == ColumnType::Json;
        Self {
            standing: if is_string { Standing::Column } else { Standing::Number },
            ..Self::number(ty, ty.display_chars())
        }
    }

    /// Of a column that may be NULL.
    pub fn stored(ty: ColumnType) -> Self {
        Self { is_stored: true, nullable: true, ..Self::computed(ty) }
    }

    pub fn of_column(column: &Column) -> Self {
        let shape = Self::stored(column.ty).with_nullable(column.nullable);
        if column.is_boolean { Self { chars: 1, ..shape } } else { shape }
    }

    pub fn of(value: &Datum) -> Self {
        match *value {
            Datum::Null => Self::NULL,
            Datum::Int(number) => {
                Self::integer(number.unsigned_abs().checked_ilog10().unwrap_or(0) + 2, number > i64::MAX.into())
            }
            Datum::Decimal(ref number) => Self::decimal(number.whole_digits().max(1).into(), number.shown_scale()),
            Datum::Double(_) => Self::DOUBLE,
            Datum::Float(_) => Self::computed(ColumnType::Float { bytes: 4, digits: None, unsigned: false }),
            Datum::Bit(_, bytes) => Self::computed(ColumnType::Bit { bits: 8 * bytes }),
            Datum::Date(_) => Self::computed(ColumnType::Date),
            Datum::DateTime(_, fraction) => Self::computed(ColumnType::DateTime { fraction }),
            Datum::Time(_, fraction) => Self::computed(ColumnType::Time { fraction }),
            Datum::Json(_) => Self::computed(ColumnType::Json),
            Datum::Text(..) | Datum::Hex(_) | Datum::Member(..) => {
                let collation = value.text_collation();
                Self::text(collation.charset().char_count(&value.bytes()) as u32, collation)
            }
        }
    }

    /// Of a parameter or a variable, whose value may not be known yet.
    pub fn of_given(value: Option<&Datum>) -> Self {
        Self { varies: true, nullable: true, ..value.map_or(Self::NULL, Self::of) }
    }

    pub const fn with_nullable(self, nullable: bool) -> Self {
        Self { nullable, ..self }
    }

    pub const fn or_null(self) -> Self {
        self.with_nullable(true)
    }

    /// `None` unless this is a string, or is one among strings.
    pub fn collation(self) -> Option<Collation> {
        match self.ty? {
            ColumnType::Json => Some(Collation::Utf8mb4Bin),
            ColumnType::Bit { .. } => Some(Collation::Binary),
            ty => ty.collation(),
        }
    }

    pub fn is_string(self) -> bool {
        self.ty.and_then(ColumnType::collation).is_some()
    }

    pub fn is_number(self) -> bool {
        self.ty.is_some_and(|ty| ty.is_unsigned().is_some() || matches!(ty, ColumnType::Bit { .. }))
    }

    pub fn is_temporal(self) -> bool {
        self.ty.is_some_and(ColumnType::is_temporal)
    }

    pub fn is_unsigned(self) -> bool {
        matches!(self.ty, Some(ColumnType::Int { unsigned: true, .. } | ColumnType::Bit { .. } | ColumnType::Year))
    }

    /// Whether arithmetic takes it as an integer.
    pub fn is_integer(self) -> bool {
        self.scale() == Some(0) && !matches!(self.ty, Some(ColumnType::Decimal { .. }))
    }

    /// The digits after the point, if arithmetic on this is exact.
    pub fn scale(self) -> Option<u8> {
        match self.ty? {
            ColumnType::Int { .. } | ColumnType::Bit { .. } | ColumnType::Year | ColumnType::Date => Some(0),
            ColumnType::Decimal { scale, .. } => Some(scale),
            ty => ty.fraction(),
        }
    }

    /// The digits before the point.
    pub fn whole_digits(self) -> u32 {
        match self.ty {
            Some(ColumnType::Decimal { precision, scale, .. }) => (precision - scale).into(),
            Some(ColumnType::Date) => 8,
            Some(ColumnType::Time { .. }) => 7,
            Some(ColumnType::DateTime { .. } | ColumnType::Timestamp { .. }) => 14,
            _ => self.chars.saturating_sub((!self.is_unsigned()).into()).clamp(1, 65),
        }
    }

    /// The digits after the seconds' point that it may bring to a time.
    pub fn fraction(self) -> u8 {
        self.scale().unwrap_or(if self.ty.is_none() { 0 } else { MAX_FRACTION }).min(MAX_FRACTION)
    }

    /// Of `SUM(self)`.
    pub fn sum(self) -> Self {
        self.widened(22, 0)
    }

    /// Of `AVG(self)`.
    pub fn average(self) -> Self {
        self.widened(0, Decimal::DIVISION_SCALE)
    }

    fn widened(self, whole_digits: u32, scale: u8) -> Self {
        let exact = self.scale().map(|own| Self::decimal(self.whole_digits() + whole_digits, own + scale));
        Self { nullable: true, varies: self.varies, ..exact.unwrap_or(Self::DOUBLE) }
    }

    /// The type that holds the values of both, as for CASE or UNION.
    pub fn merge(self, other: Self) -> Self {
        use ColumnType::*;
        let (collation, standing) =
            mix(self.strength(), other.strength()).unwrap_or((self.collation(), Standing::Undecided));
        let (chars, collation) = (self.chars.max(other.chars), collation.unwrap_or(Collation::Utf8mb4AiCi));
        let fraction = self.fraction().max(other.fraction());
        let merged = match (self.ty.or(other.ty), other.ty.or(self.ty)) {
            (None, _) | (_, None) => Self::NULL,
            (Some(left), Some(right)) if left == right && left.collation().is_none() => {
                Self { chars, ..Self::computed(left) }
            }
            (Some(Bit { bits: left }), Some(Bit { bits: right })) => Self::computed(Bit { bits: left.max(right) }),
            _ if self.is_number() && other.is_number() => self.merge_numbers(other),
            (Some(Time { .. }), Some(Time { .. })) => Self::computed(Time { fraction }),
            (Some(Timestamp { .. }), Some(Timestamp { .. })) => Self::computed(Timestamp { fraction }),
            _ if self.is_temporal() && other.is_temporal() => Self::computed(DateTime { fraction }),
            (Some(left), Some(right)) if left.is_blob() || right.is_blob() => {
                Self { chars, standing, ..Self::computed(Text { length_bytes: 4, collation }) }
            }
            (Some(Char { .. }), Some(other)) | (Some(other), Some(Char { .. })) if !matches!(other, Varchar { .. }) => {
                Self { standing, ..Self::computed(Char { chars, collation }) }
            }
            _ => Self { standing, ..Self::text(chars, collation) },
        };
        Self { nullable: self.nullable || other.nullable, varies: self.varies || other.varies, ..merged }
    }

    fn merge_numbers(self, other: Self) -> Self {
        let bytes = |shape: Self| match shape.ty {
            Some(ColumnType::Int { bytes, .. } | ColumnType::Float { bytes, .. }) => bytes,
            Some(ColumnType::Year) => 2,
            _ => 8,
        };
        let Some((left, right)) = self.scale().zip(other.scale()) else {
            // MySQL keeps FLOAT beside every integer type but INT, and a BIGINT that comes first.
            let is_narrow = |shape: Self| (bytes(shape) == 4) != shape.is_integer();
            return if is_narrow(self) && bytes(self) < 8 && is_narrow(other) {
                Self::of(&Datum::Float(0.0))
            } else {
                Self::DOUBLE
            };
        };
        let unsigned = self.is_unsigned() && other.is_unsigned();
        let needed = |shape: Self| bytes(shape) + u8::from(shape.is_unsigned() && !unsigned);
        match needed(self).max(needed(other)) {
            bytes @ ..=8 if self.is_integer() && other.is_integer() => Self::number(
                ColumnType::Int { bytes: if bytes > 4 { 8 } else { bytes }, unsigned },
                self.chars.max(other.chars),
            ),
            _ => Self::decimal(self.whole_digits().max(other.whole_digits()), left.max(right)),
        }
    }

    pub fn strength(self) -> Strength {
        (self.collation(), self.standing)
    }

    /// A value of one of the types that were merged, as one of this.
    pub fn coerce<'a>(self, value: Datum<'a>, rules: Rules) -> Result<Datum<'a>> {
        let (Some(ty), false) = (self.ty, value.is_null()) else { return Ok(value) };
        Ok(match (ty, ty.collation()) {
            (_, Some(collation)) if value.text_collation().charset() == collation.charset() => {
                Datum::Text(value.into_bytes(), collation)
            }
            (_, Some(collation)) => Datum::Text(value.bytes_in(collation)?.into_owned().into(), collation),
            (ColumnType::Int { .. } | ColumnType::Year, _) => Datum::Int(value.to_integer(rules)?),
            (ColumnType::Bit { bits }, _) => Datum::Bit(value.to_integer(rules)? as u64, bits.div_ceil(8)),
            (ColumnType::Decimal { scale, .. }, _) => Datum::Decimal(value.to_decimal(rules)?.rescale(scale)),
            (ColumnType::Float { bytes: 4, digits: None, .. }, _) => Datum::Float(value.to_f64(rules)? as f32),
            (ColumnType::Float { .. }, _) => Datum::Double(value.to_f64(rules)?),
            (ColumnType::Date, _) => value.to_datetime(rules)?.map_or(Datum::Null, |it| Datum::Date(it.value.date())),
            (ColumnType::Time { fraction }, _) => value
                .to_time(rules)?
                .map_or(Datum::Null, |it| Datum::Time(it.value.round(fraction).clamped(), fraction)),
            (ColumnType::DateTime { fraction } | ColumnType::Timestamp { fraction }, _) => {
                let moment = value.to_datetime(rules)?.and_then(|reading| reading.value.round(fraction));
                moment.map_or(Datum::Null, |moment| Datum::DateTime(moment, fraction))
            }
            _ => value,
        })
    }

    /// A result column's definition, without its names and keys.
    pub fn column_info(self, results_charset: Option<Charset>) -> ColumnInfo {
        use column_flag::{BINARY, BLOB, ENUM, NOT_NULL, SET, UNSIGNED, ZEROFILL};
        let flag = |set: bool, flag: u16| if set { flag } else { 0 };
        let mut info = ColumnInfo {
            type_code: self.ty.map_or(type_code::NULL, type_code::of),
            collation: Collation::Binary.id(),
            length: self.chars,
            flags: flag(!self.nullable, NOT_NULL),
            ..ColumnInfo::default()
        };
        let Some(ty) = self.ty else { return ColumnInfo { flags: BINARY, ..info } };
        info.decimals = match ty {
            ColumnType::Float { digits: Some((_, scale)), .. } => scale,
            ColumnType::Float { .. } => FLOATING,
            _ => self.scale().unwrap_or(if self.is_stored { 0 } else { FLOATING }),
        };
        info.flags |= flag(self.is_unsigned() || ty.is_unsigned() == Some(true), UNSIGNED)
            | flag(ty.is_blob() && self.is_stored, BLOB)
            | flag(ty == ColumnType::Year && self.is_stored, ZEROFILL)
            | flag(matches!(ty, ColumnType::Enum { .. }), ENUM)
            | flag(matches!(ty, ColumnType::Set { .. }), SET)
            | flag(ty.collation().map_or(!self.is_stored || !self.is_number(), Collation::sorts_by_bytes), BINARY);
        if ty == ColumnType::Json && !self.is_stored {
            info.collation = results_charset.unwrap_or(Charset::Utf8mb4).default_collation_id();
        }
        let Some(collation) = ty.collation() else { return info };
        let shown =
            results_charset.filter(|_| collation != Collation::Binary).map_or(collation, Charset::literal_collation);
        (info.collation, info.length) = (shown.id(), self.chars.saturating_mul(shown.max_char_bytes()));
        match self.chars.saturating_mul(collation.max_char_bytes()) {
            _ if self.is_stored || ty.is_blob() => {}
            0x100_0000.. => info.type_code = type_code::LONG_BLOB,
            0x1_0000.. => info.type_code = type_code::MEDIUM_BLOB,
            _ => {}
        }
        info
    }
}

/// A string's collation, and how firmly it holds.
pub type Strength = (Option<Collation>, Standing);

/// The collation that two operands meet in, or error 1267.
pub fn mix(left: Strength, right: Strength) -> Result<Strength> {
    let ((Some(one), one_standing), (Some(other), other_standing)) = (left, right) else {
        return Ok(if left.0.is_some() { left } else { right });
    };
    if one_standing != other_standing {
        return Ok(if one_standing < other_standing { left } else { right });
    }
    let merged = one.merge(other);
    let is_clear = one == other
        || one.charset() != other.charset()
        || (one_standing != Standing::Explicit && one.sorts_by_bytes() != other.sorts_by_bytes());
    if !is_clear && one_standing < Standing::Literal {
        let message = format!("Illegal mix of collations ({}) and ({})", one.name(), other.name());
        return Err(Error::new(Code::MIXED_COLLATIONS, message));
    }
    Ok((Some(merged), one_standing))
}

/// Sends a value as the next cell of a result.
#[inline]
pub fn send(value: &Datum, results_charset: Option<Charset>, sink: &mut impl ResultSink) {
    let cell = match *value {
        Datum::Null => Cell::Null,
        Datum::Int(number) => i64::try_from(number).map_or(Cell::UInt(number as u64), Cell::Int),
        Datum::Double(number) => Cell::Double(number),
        Datum::Float(number) => Cell::Float(number),
        Datum::Date(date) => Cell::DateTime(date, None),
        Datum::DateTime(moment, fraction) => Cell::DateTime(moment, Some(fraction)),
        Datum::Time(time, fraction) => Cell::Time(time, fraction),
        _ => {
            let (text, charset) = (value.bytes(), value.text_collation().charset());
            return sink.cell(Cell::Bytes(&charset.convert_lossy(&text, results_charset.unwrap_or(charset))));
        }
    };
    sink.cell(cell);
}
