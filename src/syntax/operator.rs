//! The operators that planning looks into. All others are functions.

use crate::value::{Collation, ColumnType};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    /// Any number of operands.
    And,
    Or,
    Not,
    Compare(Comparison),
    /// `<=>`
    Same,
    IsNull,
    IsTrue,
    IsFalse,
    /// The value, then the bounds.
    Between,
    /// The value, then the list.
    In,
    /// The value, the pattern and perhaps an escape character.
    Like,
    Negate,
    Arithmetic(Arithmetic),
    /// `(a, b)`
    Row,
    Cast(Cast),
    Collate(Collation),
    /// Its operand's value. It hides a column that is not compared in the order of its index.
    Opaque,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cast {
    /// CHAR or BINARY.
    Text {
        chars: Option<u32>,
        collation: Collation,
    },
    Typed(ColumnType),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// DIV
    Quotient,
    Remainder,
}
