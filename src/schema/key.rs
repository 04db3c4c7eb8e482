//! Keys: byte strings that are equal and ordered exactly as the indexed columns are.
//!
//! A key is its parts in turn. A nullable part starts with 0 for NULL and 1 otherwise.
//! A key without parts is the row's hidden key.

use std::ops::Bound;

use super::{IndexDef, RowLayout, TableDef};
use crate::stamp::Stamp;
use crate::value::{ColumnType, Storage};

#[derive(Clone, Debug)]
pub struct KeyLayout {
    parts: Box<[Part]>,
}

#[derive(Clone, Debug)]
struct Part {
    column: usize,
    ty: ColumnType,
    nullable: bool,
    /// Only this many characters count.
    prefix_chars: Option<u32>,
}

impl Part {
    #[inline]
    fn cut<'a>(&self, field: &'a [u8]) -> &'a [u8] {
        let Some(chars) = self.prefix_chars else { return field };
        let prefix =
            self.ty.collation().map_or(field, |collation| collation.charset().split_at(field, chars as usize).0);
        self.ty.without_padding(prefix)
    }
}

impl KeyLayout {
    pub fn new(def: &TableDef, columns: &[usize]) -> Self {
        let part = |&column: &usize| Part {
            column,
            ty: def.columns[column].ty,
            nullable: def.columns[column].nullable,
            prefix_chars: None,
        };
        Self { parts: columns.iter().map(part).collect() }
    }

    pub fn of_index(def: &TableDef, index: &IndexDef) -> Self {
        let mut layout = Self::new(def, &index.columns);
        if !index.is_whole() {
            layout.parts.iter_mut().for_each(|part| part.prefix_chars = index.options.prefix_of(part.column));
        }
        layout
    }

    /// Appends the key of a row.
    #[inline]
    pub fn append(&self, layout: &RowLayout, image: &[u8], key: &mut Vec<u8>) {
        if self.parts.is_empty() {
            key.extend_from_slice(layout.split_hidden_key(image).1);
        }
        for (position, part) in self.parts.iter().enumerate() {
            self.append_part(position, layout.field(image, part.column), key);
        }
    }

    /// Appends one part, to build a key or a leading piece of one from values.
    #[inline]
    pub fn append_part(&self, position: usize, field: Option<&[u8]>, key: &mut Vec<u8>) {
        let part = &self.parts[position];
        if part.nullable {
            key.push(field.is_some().into());
        }
        if let Some(field) = field {
            part.ty.append_key(part.cut(field), key);
        }
    }

    /// Whether two rows hold the same bytes in the key's columns.
    #[inline]
    pub fn same_fields(&self, layout: &RowLayout, left: &[u8], right: &[u8]) -> bool {
        if self.parts.is_empty() {
            return layout.split_hidden_key(left).1 == layout.split_hidden_key(right).1;
        }
        self.parts.iter().all(|part| layout.field(left, part.column) == layout.field(right, part.column))
    }

    pub fn has_null(&self, layout: &RowLayout, image: &[u8]) -> bool {
        self.parts.iter().any(|part| part.nullable && layout.field(image, part.column).is_none())
    }

    /// The length of the longest key, if every part has a fixed size.
    pub fn fixed_bytes(&self) -> Option<usize> {
        let part_bytes = |part: &Part| match part.ty.storage() {
            Storage::Fixed { bytes } => Some(usize::from(bytes) + usize::from(part.nullable)),
            Storage::Prefixed { .. } => None,
        };
        if self.parts.is_empty() { Some(Stamp::BYTES) } else { self.parts.iter().map(part_bytes).sum() }
    }

    /// A row's key as error 1062 shows it.
    pub fn describe(&self, layout: &RowLayout, image: &[u8]) -> String {
        let part = |part: &Part| {
            layout.field(image, part.column).map_or("NULL".into(), |field| part.ty.describe(part.cut(field)))
        };
        self.parts.iter().map(part).collect::<Vec<_>>().join("-")
    }
}

/// The keys from `start` up to, but without, `end`.
#[derive(Clone, Debug, Default)]
pub struct KeyRange {
    pub start: Vec<u8>,
    pub end: Option<Vec<u8>>,
}

impl KeyRange {
    /// Each bound is a whole number of leading parts, and stands for all keys that begin with it.
    pub fn new(lower: Bound<&[u8]>, upper: Bound<&[u8]>) -> Self {
        let start = match lower {
            Bound::Unbounded => Some(Vec::new()),
            Bound::Included(prefix) => Some(prefix.to_vec()),
            Bound::Excluded(prefix) => successor(prefix),
        };
        let end = match upper {
            Bound::Unbounded => None,
            Bound::Included(prefix) => successor(prefix),
            Bound::Excluded(prefix) => Some(prefix.to_vec()),
        };
        match start {
            Some(start) => Self { start, end },
            None => Self { start: Vec::new(), end: Some(Vec::new()) },
        }
    }

    pub fn with_prefix(prefix: &[u8]) -> Self {
        Self::new(Bound::Included(prefix), Bound::Included(prefix))
    }
}

/// The least byte string above all that begin with `prefix`.
fn successor(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|&byte| byte != 0xff)?;
    let mut next = prefix[..=last].to_vec();
    next[last] += 1;
    Some(next)
}
