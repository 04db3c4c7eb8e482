//! Expressions with their names looked up, and their evaluation on the borrowed fields of a row.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use super::call::{Call, Callee};
use super::member_set::MemberSet;
use super::query::{Computed, Frame};
use super::shape::Shape;
use crate::error::Result;
use crate::schema::{Fields, RowLayout};
use crate::store::RowRef;
use crate::syntax::statement::Operator;
use crate::value::{ColumnType, Datum, Rules, Value};

#[derive(Clone, Debug, PartialEq)]
pub enum Scalar {
    Constant(Value),
    Param(usize),
    /// One of the plan's inputs, which are computed before the statement runs.
    Input(usize),
    /// The columns of a statement's tables are numbered through.
    Column(usize, ColumnType),
    /// What an earlier assignment of the same statement gave a column.
    Assigned(usize, ColumnType),
    Computed(Rc<Computed>),
    Call(Rc<Call>),
}

/// What stays the same while a statement runs.
#[derive(Default)]
pub struct Context<'a> {
    pub params: &'a [Datum<'a>],
    pub inputs: &'a [Value],
    pub sets: Vec<OnceCell<Option<MemberSet>>>,
    pub rules: Rules<'a>,
}

/// A field that is being written.
#[derive(Default)]
pub struct FieldBuffer {
    pub is_null: bool,
    pub bytes: Vec<u8>,
}

impl FieldBuffer {
    #[inline]
    pub fn get(&self) -> Option<&[u8]> {
        (!self.is_null).then_some(&self.bytes)
    }

    #[inline(always)]
    pub fn copy(&mut self, field: Option<&[u8]>) {
        self.is_null = field.is_none();
        self.bytes.clear();
        // A copy of constant size is one store.
        match field.unwrap_or_default() {
            field if field.len() == 4 => self.bytes.extend_from_slice(&field[..4]),
            field if field.len() == 8 => self.bytes.extend_from_slice(&field[..8]),
            field => self.bytes.extend_from_slice(field),
        }
    }
}

/// What changes from row to row. The default serves constant expressions.
#[derive(Default)]
pub struct Row<'a> {
    stored: Option<(&'a RowLayout, RowRef<'a>)>,
    /// The next column and the fields from there on, so that reading columns in order is linear.
    unread: RefCell<Option<(usize, Fields<'a>)>>,
    assigned: &'a [FieldBuffer],
    /// Of a [`Frame`]. They stand in for a stored row.
    fields: &'a [FieldBuffer],
    values: &'a [Result<Value>],
}

impl<'a> Row<'a> {
    #[inline]
    pub fn new(layout: &'a RowLayout, row: RowRef<'a>) -> Self {
        Self { stored: Some((layout, row)), ..Self::default() }
    }

    #[inline]
    pub fn with_assigned(self, assigned: &'a [FieldBuffer]) -> Self {
        Self { assigned, ..self }
    }

    #[inline]
    pub fn with_values(self, values: &'a [Result<Value>]) -> Self {
        Self { values, ..self }
    }

    #[inline]
    pub fn of_frame(Frame { fields, values }: &'a Frame) -> Self {
        Self { fields, values, ..Self::default() }
    }

    #[inline(always)]
    pub(super) fn value(&self, slot: usize) -> &'a Result<Value> {
        &self.values[slot]
    }

    #[inline(always)]
    pub(super) fn field(&self, column: usize) -> Option<&'a [u8]> {
        self.fields.get(column).map_or_else(|| self.stored_field(column), FieldBuffer::get)
    }

    #[inline(never)]
    fn stored_field(&self, column: usize) -> Option<&'a [u8]> {
        let (layout, row) = self.stored?;
        let mut unread = self.unread.borrow_mut();
        let (next, fields) = match &mut *unread {
            Some(place) if place.0 <= column => place,
            behind => behind.insert((0, layout.fields(row.image))),
        };
        fields.nth(column - std::mem::replace(next, column + 1)).flatten()
    }
}

impl Scalar {
    pub fn is_constant(&self) -> bool {
        match self {
            Self::Constant(_) | Self::Param(_) | Self::Input(_) => true,
            Self::Call(call) => call.constant,
            _ => false,
        }
    }

    /// `context` may lack the statement's values, as it does while names are looked up.
    pub fn shape(&self, context: &Context) -> Shape {
        match *self {
            Self::Constant(ref value) => Shape::of(value),
            Self::Param(number) => Shape::of_given(context.params.get(number)),
            Self::Input(number) => Shape::of_given(context.inputs.get(number)),
            Self::Column(_, ty) | Self::Assigned(_, ty) => Shape::stored(ty),
            Self::Computed(ref computed) => computed.shape(context),
            Self::Call(ref call) => call.shape(context),
        }
    }

    /// The operator and its operands, if this applies one.
    pub fn operator(&self) -> Option<(Operator, &[Scalar])> {
        let Self::Call(call) = self else { return None };
        let Callee::Operator(operator) = call.callee else { return None };
        Some((operator, &call.args))
    }

    #[inline]
    pub fn eval<'a>(&'a self, context: &'a Context, row: &Row<'a>) -> Result<Datum<'a>> {
        Ok(match *self {
            Self::Constant(ref value) => value.borrowed(),
            Self::Param(number) => context.params[number].borrowed(),
            Self::Input(number) => context.inputs[number].borrowed(),
            Self::Column(column, ty) => ty.read(row.field(column), context.rules),
            Self::Assigned(number, ty) => ty.read(row.assigned[number].get(), context.rules),
            Self::Computed(ref computed) => row.values[computed.slot].as_ref().map_err(Clone::clone)?.borrowed(),
            Self::Call(ref call) => return call.eval(context, row),
        })
    }

    #[inline]
    pub fn eval_constant<'a>(&'a self, context: &'a Context) -> Result<Datum<'a>> {
        self.eval(context, &Row::default())
    }

    /// `None` for NULL.
    #[inline(always)]
    pub fn truth<'a>(&'a self, context: &'a Context, row: &Row<'a>) -> Result<Option<bool>> {
        match self {
            Self::Call(call) => call.truth(context, row),
            _ => self.eval(context, row)?.truth(context.rules),
        }
    }
}

impl Datum<'_> {
    #[inline]
    pub(super) fn truth(&self, rules: Rules) -> Result<Option<bool>> {
        Ok(match self {
            Datum::Null => None,
            Datum::Int(number) => Some(*number != 0),
            other => Some(other.to_f64(rules)? != 0.0),
        })
    }
}
