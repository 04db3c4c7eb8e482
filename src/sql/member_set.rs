//! The members of a long IN list, sorted once so that each row costs a search instead of a walk.

use super::scalar::{Context, Scalar};
use crate::value::{Collation, Datum};

pub struct MemberSet {
    members: Members,
    has_null: bool,
}

enum Members {
    Integers(Vec<i128>),
    Strings(Vec<Vec<u8>>, Collation),
}

impl MemberSet {
    /// Shorter lists are walked.
    pub const LEAST_MEMBERS: usize = 8;

    /// `None` unless all members compare with values like `sample` as integers, or all as strings of one collation.
    pub fn new(list: &[Scalar], sample: &Datum, collation: Option<Collation>, context: &Context) -> Option<Self> {
        let mut values = list.iter().map(|member| member.eval_constant(context).ok()).collect::<Option<Vec<_>>>()?;
        values.retain(|value| !value.is_null());
        let members = match collation {
            Some(collation) if values.iter().all(|value| value.collation().is_some()) => {
                let text = |value: &Datum| Some(value.bytes_in(collation).ok()?.into_owned());
                let mut strings = values.iter().map(text).collect::<Option<Vec<_>>>()?;
                strings.sort_unstable_by(|left, right| collation.compare(left, right));
                Members::Strings(strings, collation)
            }
            _ if !matches!(sample, Datum::Int(_)) || values.iter().any(Datum::is_temporal) => return None,
            _ => {
                let integer = |value: &Datum| match value.comparand(context.rules) {
                    Ok(Datum::Int(number)) => Some(number),
                    _ => None,
                };
                let mut integers = values.iter().map(integer).collect::<Option<Vec<_>>>()?;
                integers.sort_unstable();
                Members::Integers(integers)
            }
        };
        Some(Self { members, has_null: values.len() < list.len() })
    }

    /// The truth of `tested IN (...)`, or `None` if `tested` is of another kind than the members.
    pub fn contains(&self, tested: &Datum) -> Option<Option<bool>> {
        let found = match (&self.members, tested) {
            (_, Datum::Null) => return Some(None),
            (Members::Integers(integers), Datum::Int(number)) => integers.binary_search(number).is_ok(),
            (Members::Strings(strings, collation), Datum::Text(text, own)) if own == collation => {
                strings.binary_search_by(|member| collation.compare(member, text)).is_ok()
            }
            _ => return None,
        };
        Some((found || !self.has_null).then_some(found))
    }
}
