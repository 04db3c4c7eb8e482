//! The types of a result's columns. They must agree with what evaluation yields, or binary rows break.

use super::aggregate::Fold;
use super::function::{Function, collation_of};
use super::input::Input;
use super::scalar::{Call, Callee, Context, Scalar};
use super::select_plan::SelectPlan;
use crate::mysql::{ColumnInfo, column_flag, type_code};
use crate::schema::TableDef;
use crate::syntax::statement::{Arithmetic, Operator};
use crate::value::{Charset, Collation, ColumnType, Datum, Decimal, Storage};

/// The `decimals` of a type without a fixed scale.
const FLOATING: u8 = 31;
/// The width given for computed strings, in characters.
const COMPUTED_CHARS: u32 = 16_383;

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Null,
    Stored(ColumnType),
    Decimal { scale: u8 },
    Double,
}

impl Shape {
    const SIGNED: Self = Self::integer(false);
    const UNSIGNED: Self = Self::integer(true);

    const fn integer(unsigned: bool) -> Self {
        Self::Stored(ColumnType::Int { bytes: 8, unsigned })
    }

    fn text(collation: Collation) -> Self {
        Self::Stored(ColumnType::Varchar { chars: COMPUTED_CHARS, collation })
    }

    fn of(value: &Datum) -> Self {
        match (value, value.collation()) {
            (_, Some(collation)) => {
                let chars = collation.charset().char_count(&value.bytes()) as u32;
                Self::Stored(ColumnType::Varchar { chars, collation })
            }
            (Datum::Int(number), _) => Self::integer(*number > i64::MAX.into()),
            (Datum::Decimal(number), _) => Self::Decimal { scale: number.shown_scale() },
            (Datum::Double(_), _) => Self::Double,
            _ => Self::Null,
        }
    }

    fn collation(self) -> Option<Collation> {
        if let Self::Stored(ty) = self { ty.collation() } else { None }
    }

    fn is_unsigned(self) -> bool {
        matches!(self, Self::Stored(ColumnType::Int { unsigned: true, .. }))
    }

    /// The digits after the point, if arithmetic on this is exact.
    fn scale(self) -> Option<u8> {
        match self {
            Self::Stored(ColumnType::Int { .. }) => Some(0),
            Self::Decimal { scale } => Some(scale),
            _ => None,
        }
    }

    fn decimal(scale: Option<u8>) -> Self {
        scale.map_or(Self::Double, |scale| Self::Decimal { scale: scale.min(Decimal::MAX_SCALE) })
    }
}

pub struct Describer<'a> {
    pub plan: &'a SelectPlan,
    pub def: Option<&'a TableDef>,
    pub inputs: &'a [Input],
    pub context: &'a Context<'a>,
    pub results_charset: Option<Charset>,
}

impl Describer<'_> {
    pub fn columns(&self) -> Vec<ColumnInfo> {
        self.plan.items.iter().map(|(name, scalar)| self.column(name, scalar)).collect()
    }

    fn column(&self, name: &str, scalar: &Scalar) -> ColumnInfo {
        let mut info = self.info(self.shape(scalar));
        info.name = name.into();
        if !self.is_nullable(scalar) {
            info.flags |= column_flag::NOT_NULL;
        }
        if let (&Scalar::Column(column, _), Some(def)) = (scalar, self.def) {
            info.database.clone_from(&def.name.database);
            info.table = self.plan.table_label.clone().unwrap_or_default();
            info.flags |= key_flags(def, column);
        }
        info
    }

    fn info(&self, shape: Shape) -> ColumnInfo {
        let numeric = |type_code, length, decimals, flags| ColumnInfo {
            type_code,
            length,
            decimals,
            flags,
            collation: Collation::Binary.id(),
            ..ColumnInfo::default()
        };
        let (code, chars, collation) = match shape {
            Shape::Null => return numeric(type_code::NULL, 0, 0, column_flag::BINARY),
            Shape::Double => return numeric(type_code::DOUBLE, 23, FLOATING, column_flag::BINARY),
            Shape::Decimal { scale } => return numeric(type_code::NEWDECIMAL, 42, scale, column_flag::BINARY),
            Shape::Stored(ColumnType::Int { bytes, unsigned }) => {
                let (code, digits) = match bytes {
                    1 => (type_code::TINY, 3),
                    2 => (type_code::SHORT, 5),
                    3 => (type_code::INT24, 8),
                    4 => (type_code::LONG, 10),
                    _ => (type_code::LONGLONG, 19 + u32::from(unsigned)),
                };
                return numeric(
                    code,
                    digits + u32::from(!unsigned),
                    0,
                    if unsigned { column_flag::UNSIGNED } else { 0 },
                );
            }
            Shape::Stored(ColumnType::Char { chars, collation }) => (type_code::STRING, chars, collation),
            Shape::Stored(ColumnType::Varchar { chars, collation }) => (type_code::VAR_STRING, chars, collation),
            Shape::Stored(ty @ ColumnType::Text { collation, .. }) => match ty.storage() {
                Storage::Prefixed { max_bytes, .. } => (type_code::BLOB, max_bytes, collation),
                Storage::Fixed { bytes } => (type_code::BLOB, bytes.into(), collation),
            },
        };
        let (id, charset) = match self.results_charset {
            Some(charset) if collation != Collation::Binary => (charset.default_collation_id(), charset),
            _ => (collation.id(), collation.charset()),
        };
        let sorts_by_bytes = matches!(collation, Collation::Binary | Collation::Latin1Bin | Collation::Utf8mb4Bin);
        ColumnInfo {
            type_code: code,
            collation: id,
            length: chars.saturating_mul(charset.max_char_bytes()),
            flags: flag(code == type_code::BLOB, column_flag::BLOB) | flag(sorts_by_bytes, column_flag::BINARY),
            ..ColumnInfo::default()
        }
    }

    fn shape(&self, scalar: &Scalar) -> Shape {
        match *scalar {
            Scalar::Constant(ref value) => Shape::of(value),
            Scalar::Param(number) => Shape::of(&self.context.params[number]),
            Scalar::Input(number) => match (&self.inputs[number], &self.context.inputs[number]) {
                (Input::ConnectionId | Input::LastInsertId, _) => Shape::UNSIGNED,
                (Input::Sleep(_) | Input::SourcePosWait(_), _) => Shape::SIGNED,
                (Input::Database, _) => Shape::text(Collation::Utf8mb4AiCi),
                (_, Datum::Null) => Shape::text(Collation::Binary),
                (_, value) => Shape::of(value),
            },
            Scalar::Column(_, ty) | Scalar::Assigned(_, ty) => Shape::Stored(ty),
            Scalar::RowGci | Scalar::RowAuthor => Shape::UNSIGNED,
            Scalar::Aggregate(number) => {
                let aggregate = &self.plan.aggregates[number];
                let scale = self.number_shape(&aggregate.arg).scale();
                match aggregate.fold {
                    Fold::Count => Shape::SIGNED,
                    Fold::Sum => Shape::decimal(scale),
                    Fold::Average => Shape::decimal(scale.map(|scale| scale + Decimal::DIVISION_SCALE)),
                    Fold::Min | Fold::Max => self.shape(&aggregate.arg),
                }
            }
            Scalar::Call(ref call) => self.call_shape(scalar, call),
        }
    }

    /// The shape of an operand of arithmetic.
    fn number_shape(&self, scalar: &Scalar) -> Shape {
        if let Scalar::Constant(Datum::Hex(_)) = scalar { Shape::UNSIGNED } else { self.shape(scalar) }
    }

    fn call_shape(&self, scalar: &Scalar, call: &Call) -> Shape {
        match call.callee {
            Callee::Function(Function::Length | Function::CharLength) => Shape::SIGNED,
            Callee::Function(function) => {
                let args = call.args.iter().take(function.collating_args());
                Shape::text(collation_of(call, args.map(|arg| self.shape(arg).collation())))
            }
            Callee::Operator(Operator::Negate) => match self.number_shape(&call.args[0]) {
                Shape::Stored(ColumnType::Int { .. }) => {
                    let value = call.constant.then(|| scalar.eval_constant(self.context));
                    if let Some(Ok(Datum::Decimal(_))) = value { Shape::decimal(Some(0)) } else { Shape::SIGNED }
                }
                other => Shape::decimal(other.scale()),
            },
            Callee::Operator(Operator::Arithmetic(operation)) => {
                let (left, right) = (self.number_shape(&call.args[0]), self.number_shape(&call.args[1]));
                let unsigned = left.is_unsigned() || (operation != Arithmetic::Remainder && right.is_unsigned());
                let integers = [left, right].iter().all(|shape| matches!(shape, Shape::Stored(ColumnType::Int { .. })));
                let scales = left.scale().zip(right.scale());
                match operation {
                    Arithmetic::Divide => Shape::decimal(scales.map(|(left, _)| left + Decimal::DIVISION_SCALE)),
                    _ if integers || operation == Arithmetic::Quotient => Shape::integer(unsigned),
                    Arithmetic::Multiply => Shape::decimal(scales.map(|(left, right)| left + right)),
                    _ => Shape::decimal(scales.map(|(left, right)| left.max(right))),
                }
            }
            Callee::Operator(_) => Shape::SIGNED,
        }
    }

    fn is_nullable(&self, scalar: &Scalar) -> bool {
        match *scalar {
            Scalar::Constant(ref value) => value.is_null(),
            Scalar::Column(column, _) => self.def.is_none_or(|def| def.columns[column].nullable),
            Scalar::RowGci | Scalar::RowAuthor => false,
            Scalar::Aggregate(number) => self.plan.aggregates[number].fold != Fold::Count,
            _ => true,
        }
    }
}

fn flag(set: bool, flag: u16) -> u16 {
    if set { flag } else { 0 }
}

fn key_flags(def: &TableDef, position: usize) -> u16 {
    let column = &def.columns[position];
    let is_primary = def.primary_key.contains(&position);
    let led = || def.indexes.iter().filter(|index| index.columns.first() == Some(&position));
    let is_indexed = is_primary || def.indexes.iter().any(|index| index.columns.contains(&position));
    flag(is_primary, column_flag::PRIMARY_KEY)
        | flag(led().any(|index| index.unique && index.columns.len() == 1), column_flag::UNIQUE_KEY)
        | flag(led().any(|index| !index.unique || index.columns.len() > 1), column_flag::MULTIPLE_KEY)
        | flag(is_indexed, column_flag::PART_KEY)
        | flag(column.auto_increment, column_flag::AUTO_INCREMENT)
        | flag(!column.nullable && !column.auto_increment && column.default.is_none(), column_flag::NO_DEFAULT_VALUE)
}
