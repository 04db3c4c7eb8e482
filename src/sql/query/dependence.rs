//! ONLY_FULL_GROUP_BY: which columns have one value in a group, by keys and equalities.

use std::ops::Range;

use hashbrown::HashSet;

use super::frame::{FrameSize, Origin, Slot};
use super::hash_index::Equal;
use crate::sql::scalar::Scalar;

/// Rows that agree in some slots agree in others.
pub struct Dependence {
    pub from: Vec<Slot>,
    to: Range<FrameSize>,
}

impl Dependence {
    pub fn of_key(key: impl Iterator<Item = Slot>, table: &Range<FrameSize>) -> Self {
        Self { from: key.collect(), to: table.clone() }
    }

    fn of_slot(from: Vec<Slot>, to: Slot) -> Self {
        let to = match to {
            Slot::Field(fields) => FrameSize { fields, values: 0 }..FrameSize { fields: fields + 1, values: 0 },
            Slot::Value(values) => FrameSize { fields: 0, values }..FrameSize { fields: 0, values: values + 1 },
        };
        Self { from, to }
    }

    pub fn of_equality(condition: &Scalar) -> impl Iterator<Item = Self> + use<> {
        Equal::both_ways(condition).into_iter().flatten().filter_map(|Equal { held, probe, .. }| {
            let is_simple = probe.is_constant() || probe.slot().is_some();
            Some(Self::of_slot(probe.slot().into_iter().collect(), held.slot().filter(|_| is_simple)?))
        })
    }

    /// Whether a row finds a match depends on all that `on` reads of it.
    pub fn of_outer_join(on: &[Scalar], inner: &Range<FrameSize>) -> Vec<Self> {
        let mut from = Vec::new();
        on.iter().for_each(|condition| condition.add_slots(&mut from));
        from.retain(|slot| !slot.is_in(inner));
        let equalities = on.iter().flat_map(Self::of_equality);
        let inward = equalities.filter(|it| it.from.iter().all(|slot| !slot.is_in(inner)));
        let is_inner = |it: &Self| {
            [Slot::Field(it.to.start.fields), Slot::Value(it.to.start.values)]
                .iter()
                .any(|slot| slot.is_in(&it.to) && slot.is_in(inner))
        };
        inward.filter(is_inner).map(|it| Self { from: from.clone(), ..it }).collect()
    }
}

/// What has one value in each group.
pub struct Determined<'a> {
    keys: &'a [Scalar],
    slots: HashSet<Slot>,
    /// Slots before these belong to outer queries.
    start: FrameSize,
}

impl<'a> Determined<'a> {
    pub fn new(keys: &'a [Scalar], dependences: &[Dependence], start: FrameSize) -> Self {
        let mut determined = Self { keys, slots: keys.iter().filter_map(Scalar::slot).collect(), start };
        let mut unused: Vec<_> = dependences.iter().collect();
        loop {
            let (due, rest): (Vec<&Dependence>, _) =
                unused.into_iter().partition(|it| it.from.iter().all(|&slot| determined.has(slot)));
            if due.is_empty() {
                return determined;
            }
            for Dependence { to: Range { start, end }, .. } in due {
                let (fields, values) =
                    ((start.fields..end.fields).map(Slot::Field), (start.values..end.values).map(Slot::Value));
                determined.slots.extend(fields.chain(values));
            }
            unused = rest;
        }
    }

    fn has(&self, slot: Slot) -> bool {
        slot.is_in(&(FrameSize::default()..self.start)) || self.slots.contains(&slot)
    }

    /// A column that `scalar` reads and that may differ within a group.
    pub fn loose_column<'s>(&self, scalar: &'s Scalar) -> Option<&'s Scalar> {
        let in_parts = || scalar.parts().iter().find_map(|part| self.loose_column(part));
        match (scalar, scalar.slot()) {
            (_, Some(slot)) if self.has(slot) => None,
            (Scalar::Computed(computed), _) => match computed.origin {
                Origin::Aggregate(_) | Origin::AnyValue(_) => None,
                Origin::Subquery(_) | Origin::Once(_) => in_parts(),
                Origin::Fixed(_) | Origin::Column(_) => Some(scalar),
            },
            (_, Some(_)) => Some(scalar),
            _ if scalar.is_constant() || self.keys.contains(scalar) => None,
            _ => in_parts(),
        }
    }
}
