//! The slots that hold a statement's current rows, and what a scalar reads of them.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use super::aggregate::Aggregate;
use super::subquery::Subquery;
use crate::error::Result;
use crate::sql::buffer::recycle;
use crate::sql::scalar::{Context, FieldBuffer, Scalar};
use crate::sql::shape::Shape;
use crate::value::{Datum, Value};

#[derive(Default)]
pub struct Frame {
    /// For each column of each stored table.
    pub fields: Vec<FieldBuffer>,
    /// For each [`Computed`].
    pub values: Vec<Result<Value>>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct FrameSize {
    pub fields: usize,
    pub values: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Slot {
    Field(usize),
    Value(usize),
}

impl Slot {
    /// Whether it was handed out between two moments of binding.
    pub fn is_in(self, span: &Range<FrameSize>) -> bool {
        match self {
            Self::Field(slot) => (span.start.fields..span.end.fields).contains(&slot),
            Self::Value(slot) => (span.start.values..span.end.values).contains(&slot),
        }
    }
}

impl Frame {
    #[inline]
    pub fn make_room(&mut self, size: FrameSize) {
        self.fields.resize_with(size.fields.max(self.fields.len()), FieldBuffer::default);
        self.values.resize_with(size.values, || Ok(Value::Null));
    }

    /// A string reuses the memory of the one before.
    #[inline]
    pub fn set_value(&mut self, slot: usize, value: Datum) {
        match (&mut self.values[slot], value) {
            (Ok(Datum::Text(Cow::Owned(old), old_collation)), Datum::Text(Cow::Borrowed(new), collation)) => {
                new.clone_into(old);
                *old_collation = collation;
            }
            (old, new) => *old = Ok(new.into_owned()),
        }
    }

    #[inline(always)]
    pub fn set_integer(&mut self, slot: usize, number: i128) {
        match &mut self.values[slot] {
            Ok(Datum::Int(old)) => *old = number,
            old => *old = Ok(Datum::Int(number)),
        }
    }

    pub fn set_null(&mut self, slots: &[Slot]) {
        for &slot in slots {
            match slot {
                Slot::Field(slot) => self.fields[slot].is_null = true,
                Slot::Value(slot) => self.values[slot] = Ok(Value::Null),
            }
        }
    }

    pub fn recycle(&mut self) {
        const KEPT_FIELDS: usize = 32;
        const KEPT_FIELD_BYTES: usize = 1024;
        self.fields.truncate(KEPT_FIELDS);
        self.fields.retain(|field| field.bytes.capacity() <= KEPT_FIELD_BYTES);
        recycle(&mut self.values);
    }
}

/// A value that is put into a slot before the scalars that read it are evaluated.
pub struct Computed {
    pub slot: usize,
    pub origin: Origin,
    /// Whether an outer join can make it NULL.
    outer_joined: bool,
    /// As far as it is known without the statement's values.
    shape: Shape,
    size: (usize, usize),
}

pub enum Origin {
    /// A hidden column, or a column of `information_schema`.
    Fixed(Shape),
    /// A column of a derived table, with its value in each branch of a union.
    Column(Vec<Scalar>),
    Aggregate(Aggregate),
    Subquery(Box<Subquery>),
    /// An item such as RAND(), which every clause must see alike.
    Once(Scalar),
    AnyValue(Scalar),
}

impl Computed {
    pub fn scalar(slot: usize, origin: Origin, outer_joined: bool) -> Scalar {
        let mut computed = Self { slot, origin, outer_joined, shape: Shape::NULL, size: (0, 0) };
        computed.shape = computed.work_out_shape(&Context::default());
        computed.size = size_above(computed.prerequisites().unwrap_or_default().iter().chain(computed.typed_by()));
        Scalar::Computed(Rc::new(computed))
    }

    pub fn shape(&self, context: &Context) -> Shape {
        if self.shape.varies { self.work_out_shape(context) } else { self.shape }
    }

    fn work_out_shape(&self, context: &Context) -> Shape {
        let shape = match &self.origin {
            Origin::Fixed(shape) => *shape,
            Origin::Column(branches) => {
                let shapes = branches.iter().map(|branch| branch.shape(context));
                shapes.reduce(Shape::merge).expect("a query has a branch")
            }
            Origin::Aggregate(aggregate) => aggregate.shape(context),
            Origin::Subquery(subquery) => subquery.shape(context),
            Origin::Once(scalar) | Origin::AnyValue(scalar) => scalar.shape(context),
        };
        let varies = self.shape.varies || self.typed_by().any(Scalar::type_varies);
        Shape { nullable: shape.nullable || self.outer_joined, varies, ..shape }
    }

    /// The scalars that its type follows from.
    fn typed_by(&self) -> impl Iterator<Item = &Scalar> {
        let (scalars, item): (&[Scalar], _) = match &self.origin {
            Origin::Fixed(_) => (&[], None),
            Origin::Column(branches) => (branches, None),
            Origin::Aggregate(aggregate) => (&aggregate.args, None),
            Origin::Subquery(subquery) => (&[], subquery.item()),
            Origin::Once(scalar) | Origin::AnyValue(scalar) => (&[], Some(scalar)),
        };
        scalars.iter().chain(item)
    }

    /// What must be in the frame for it to be computed on demand. `None` if it is not of that kind.
    pub fn prerequisites(&self) -> Option<&[Scalar]> {
        match &self.origin {
            Origin::Subquery(subquery) => Some(&subquery.reads),
            Origin::Once(scalar) | Origin::AnyValue(scalar) => Some(std::slice::from_ref(scalar)),
            Origin::Fixed(_) | Origin::Column(_) | Origin::Aggregate(_) => None,
        }
    }
}

impl PartialEq for Computed {
    fn eq(&self, other: &Self) -> bool {
        self.slot == other.slot
    }
}

impl fmt::Debug for Computed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "slot {}", self.slot)
    }
}

impl Scalar {
    #[inline]
    pub fn slot(&self) -> Option<Slot> {
        match self {
            Self::Column(slot, ..) => Some(Slot::Field(*slot)),
            Self::Computed(computed) => Some(Slot::Value(computed.slot)),
            _ => None,
        }
    }

    /// Shows `test` this scalar and all that must be known to evaluate it, until it returns true.
    pub fn any_part(&self, test: &mut impl FnMut(&Scalar) -> bool) -> bool {
        test(self) || self.parts().iter().any(|part| part.any_part(test))
    }

    pub(super) fn parts(&self) -> &[Scalar] {
        match self {
            Self::Call(call) => &call.args,
            Self::Computed(computed) => computed.prerequisites().unwrap_or_default(),
            _ => &[],
        }
    }

    pub(super) fn add_slots(&self, slots: &mut impl Extend<Slot>) {
        self.any_part(&mut |part| {
            slots.extend(part.slot());
            false
        });
    }

    /// Whether it may differ each time on the same row, as RAND() does.
    pub fn is_volatile(&self) -> bool {
        self.any_part(&mut |part| {
            matches!(part, Self::Call(call) if !part.is_constant() && call.args.iter().all(Self::is_constant))
        })
    }

    pub(super) fn has_aggregate(&self) -> bool {
        self.any_part(&mut |part| matches!(part, Self::Computed(it) if matches!(it.origin, Origin::Aggregate(_))))
    }

    /// Whether its type follows from parameters or inputs.
    pub fn type_varies(&self) -> bool {
        match self {
            Self::Param(_) | Self::Input(_) => true,
            Self::Call(call) => call.args.iter().any(Self::type_varies),
            Self::Computed(computed) => computed.shape.varies,
            _ => false,
        }
    }

    /// The steps and the depth that typing or evaluating it takes. Names can make them far more than its tokens.
    pub fn size(&self) -> (usize, usize) {
        if let Self::Computed(computed) = self { computed.size } else { size_above(self.parts().iter()) }
    }

    /// Adds the computed values that evaluating it reads.
    pub fn add_computed(&self, list: &mut Vec<Rc<Computed>>) {
        match self {
            Self::Computed(computed) => list.push(computed.clone()),
            _ => self.parts().iter().for_each(|part| part.add_computed(list)),
        }
    }
}

fn size_above<'a>(parts: impl Iterator<Item = &'a Scalar>) -> (usize, usize) {
    parts.map(Scalar::size).fold((1, 1), |(steps, depth), part| (part.0.saturating_add(steps), depth.max(part.1 + 1)))
}

/// What must be computed before some scalars are evaluated, in order.
pub fn pending<'a>(scalars: impl IntoIterator<Item = &'a Scalar>) -> Vec<Rc<Computed>> {
    let mut pending = Vec::new();
    for scalar in scalars {
        scalar.any_part(&mut |part| {
            if let Scalar::Computed(computed) = part
                && computed.prerequisites().is_some()
            {
                pending.push(computed.clone());
            }
            false
        });
    }
    // A slot is handed out after those of its prerequisites.
    pending.sort_by_key(|computed| computed.slot);
    pending.dedup();
    pending
}
