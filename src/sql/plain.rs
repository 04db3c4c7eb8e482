//! The commonest values, read where they lie. A [`Datum`] is large and has to be dropped, which shows in a scan.
//!
//! Reading a scalar this way has no effects, so whoever gets [`Plain::Other`] just evaluates it.

use super::scalar::{Context, Row, Scalar};
use crate::value::{Collation, ColumnType, Datum};

#[derive(Clone, Copy)]
pub enum Plain<'a> {
    Null,
    Int(i64),
    Text(&'a [u8], Collation),
    Other,
}

impl Plain<'_> {
    #[inline(always)]
    fn integer(number: i128) -> Self {
        i64::try_from(number).map_or(Self::Other, Self::Int)
    }
}

impl Scalar {
    #[inline(always)]
    pub fn plain<'a>(&'a self, context: &'a Context, row: &Row<'a>) -> Plain<'a> {
        use ColumnType::{Char, Int, Text, Varchar};
        let value = match *self {
            Self::Column(column, ty @ Int { .. }) => {
                return row.field(column).and_then(|field| ty.integer(field)).map_or(Plain::Null, Plain::integer);
            }
            Self::Column(_, Char { collation: Collation::Binary, .. }) => return Plain::Other,
            Self::Column(column, Char { collation, .. } | Varchar { collation, .. } | Text { collation, .. }) => {
                return row.field(column).map_or(Plain::Null, |field| Plain::Text(field, collation));
            }
            Self::Constant(ref value) => value,
            Self::Param(number) => &context.params[number],
            Self::Input(number) => &context.inputs[number],
            Self::Computed(ref computed) => match row.value(computed.slot) {
                Ok(value) => value,
                Err(_) => return Plain::Other,
            },
            _ => return Plain::Other,
        };
        match value {
            Datum::Int(number) => Plain::integer(*number),
            Datum::Text(text, collation) => Plain::Text(text, *collation),
            Datum::Null => Plain::Null,
            _ => Plain::Other,
        }
    }
}
