//! The members of an ENUM or a SET.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize};

use super::Collation;

/// Names in the column's character set. Each distinct list is kept once and for good, so that types are `Copy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Members(&'static Vec<Vec<u8>>);

impl Members {
    pub fn new(names: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        static KNOWN: Mutex<BTreeSet<&'static Vec<Vec<u8>>>> = Mutex::new(BTreeSet::new());
        let (names, mut known) = (names.into_iter().map(Into::into).collect::<Vec<_>>(), KNOWN.lock());
        let kept = known.get(&names).copied().unwrap_or_else(|| Box::leak(Box::new(names)));
        known.insert(kept);
        Self(kept)
    }

    #[inline]
    pub fn names(self) -> &'static [Vec<u8>] {
        self.0
    }

    /// Counted from zero.
    pub fn position(self, name: &[u8], collation: Collation) -> Option<usize> {
        let exact = self.0.iter().position(|member| member == name);
        exact.or_else(|| self.0.iter().position(|member| collation.compare(member, name).is_eq()))
    }

    /// An ENUM's members are numbered from 1. Any other number stands for the empty string.
    #[inline]
    pub(super) fn name(self, number: u64) -> &'static [u8] {
        self.0.get((number as usize).wrapping_sub(1)).map_or(&[], Vec::as_slice)
    }

    /// A SET's members, with commas between them.
    pub(super) fn join(self, bits: u64) -> Vec<u8> {
        let chosen = self.0.iter().zip(0..64).filter(|(_, bit)| bits >> bit & 1 != 0);
        chosen.map(|(name, _)| name.as_slice()).collect::<Vec<_>>().join(&b',')
    }
}

impl<'de> Deserialize<'de> for Members {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<Vec<u8>>::deserialize(deserializer).map(Self::new)
    }
}
