//! A row is stored as its full binlog image, so logging and applying it are copies.
//!
//! ```text
//! NULL bitmap, a bit per column, unused bits clear | each field that is not NULL, in column order
//! ```
//!
//! In a table without a primary key, the row's hidden key follows: a [`Stamp`] that no other row has.

use super::Column;
use crate::stamp::Stamp;
use crate::value::Storage;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowLayout {
    columns: Box<[Slot]>,
    bitmap_bytes: usize,
    hidden_key_bytes: usize,
}

/// `Storage` and nullability in a form that is read without a branch on the kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Slot {
    length_bytes: u8,
    nullable: bool,
    /// The size of a fixed field, the greatest size of a prefixed one.
    bytes: u32,
}

impl Slot {
    fn new(storage: Storage, nullable: bool) -> Self {
        match storage {
            Storage::Fixed { bytes } => Self { length_bytes: 0, nullable, bytes: bytes.into() },
            Storage::Prefixed { length_bytes, max_bytes } => Self { length_bytes, nullable, bytes: max_bytes },
        }
    }

    /// Appends the field at `position` of the image that begins at `start`.
    #[inline(always)]
    fn append(self, field: Option<&[u8]>, (start, position): (usize, usize), out: &mut Vec<u8>) {
        match field {
            None => out[start + position / 8] |= 1 << (position % 8),
            Some(field) => {
                debug_assert!(field.len() <= self.bytes as usize);
                debug_assert!(self.length_bytes > 0 || field.len() == self.bytes as usize);
                out.extend_from_slice(&(field.len() as u32).to_le_bytes()[..self.length_bytes.into()]);
                out.extend_from_slice(field);
            }
        }
    }

    /// Splits this column's field off the front of `bytes`.
    #[inline(always)]
    fn split(self, bytes: &[u8]) -> Option<(&[u8], &[u8])> {
        let (length, rest) = match self.length_bytes {
            0 => (self.bytes as usize, bytes),
            1 => bytes.split_first().map(|(&length, rest)| (usize::from(length), rest))?,
            width => {
                let (prefix, rest) = bytes.split_at_checked(width.into())?;
                (prefix.iter().rev().fold(0, |length, &byte| length << 8 | usize::from(byte)), rest)
            }
        };
        rest.split_at_checked(length)
    }
}

#[inline(always)]
fn is_null(bitmap: &[u8], column: usize) -> bool {
    bitmap[column / 8] >> (column % 8) & 1 != 0
}

impl RowLayout {
    pub fn new<'a>(columns: impl IntoIterator<Item = &'a Column>) -> Self {
        Self::of(columns.into_iter().map(|column| (column.ty.storage(), column.nullable)))
    }

    /// From each column's storage, and whether it may be NULL.
    pub fn of(columns: impl Iterator<Item = (Storage, bool)>) -> Self {
        let columns: Box<[Slot]> = columns.map(|(storage, nullable)| Slot::new(storage, nullable)).collect();
        Self { bitmap_bytes: columns.len().div_ceil(8), columns, hidden_key_bytes: 0 }
    }

    pub fn with_hidden_key(self, has_one: bool) -> Self {
        Self { hidden_key_bytes: if has_one { Stamp::BYTES } else { 0 }, ..self }
    }

    #[inline]
    pub fn has_hidden_key(&self) -> bool {
        self.hidden_key_bytes != 0
    }

    /// A stored image's columns, and its hidden key.
    #[inline]
    pub fn split_hidden_key<'a>(&self, image: &'a [u8]) -> (&'a [u8], &'a [u8]) {
        image.split_at(image.len() - self.hidden_key_bytes)
    }

    /// Appends the row `old` with the `taken` columns of `new`.
    pub fn merge(&self, old: &[u8], new: &[u8], taken: &[bool], out: &mut Vec<u8>) {
        let mut builder = self.builder(out);
        for ((old, new), &is_taken) in self.fields(old).zip(self.fields(new)).zip(taken) {
            builder.push(if is_taken { new } else { old });
        }
        out.extend_from_slice(self.split_hidden_key(old).1);
    }

    /// Appends the binlog image that has only the `present` columns of a row.
    pub fn project(&self, image: &[u8], present: &[bool], out: &mut Vec<u8>) {
        let start = out.len();
        out.resize(start + present.iter().filter(|&&is_present| is_present).count().div_ceil(8), 0);
        let fields = self.fields(image).zip(&self.columns).zip(present).filter(|(_, is_present)| **is_present);
        for (position, ((field, slot), _)) in fields.enumerate() {
            slot.append(field, (start, position), out);
        }
    }

    /// The length of the image at the front of untrusted `bytes`, or `None` if no valid one is there.
    /// The other methods take only images that passed here or came from a [`RowBuilder`].
    #[inline]
    pub fn measure(&self, bytes: &[u8]) -> Option<usize> {
        let (bitmap, mut rest) = bytes.split_at_checked(self.bitmap_bytes)?;
        for (column, slot) in self.columns.iter().enumerate() {
            if is_null(bitmap, column) {
                if !slot.nullable {
                    return None;
                }
                continue;
            }
            let (field, after) = slot.split(rest)?;
            if field.len() > slot.bytes as usize {
                return None;
            }
            rest = after;
        }
        Some(bytes.len() - rest.get(self.hidden_key_bytes..)?.len())
    }

    /// Each column's field in order, `None` for NULL.
    #[inline]
    pub fn fields<'a>(&'a self, image: &'a [u8]) -> Fields<'a> {
        let (bitmap, rest) = image.split_at(self.bitmap_bytes);
        Fields { slots: self.columns.iter().enumerate(), bitmap, rest }
    }

    #[inline]
    pub fn field<'a>(&'a self, image: &'a [u8], column: usize) -> Option<&'a [u8]> {
        self.fields(image).nth(column).flatten()
    }

    /// Starts an image at the end of `out`. The caller pushes one field for every column.
    #[inline]
    pub fn builder<'a>(&'a self, out: &'a mut Vec<u8>) -> RowBuilder<'a> {
        let start = out.len();
        out.resize(start + self.bitmap_bytes, 0);
        RowBuilder { layout: self, out, start, column: 0 }
    }
}

pub struct Fields<'a> {
    slots: std::iter::Enumerate<std::slice::Iter<'a, Slot>>,
    bitmap: &'a [u8],
    rest: &'a [u8],
}

impl<'a> Iterator for Fields<'a> {
    type Item = Option<&'a [u8]>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (column, slot) = self.slots.next()?;
        if is_null(self.bitmap, column) {
            return Some(None);
        }
        let (field, rest) = slot.split(self.rest).expect("stored images are well formed");
        self.rest = rest;
        Some(Some(field))
    }
}

pub struct RowBuilder<'a> {
    layout: &'a RowLayout,
    out: &'a mut Vec<u8>,
    start: usize,
    column: usize,
}

impl RowBuilder<'_> {
    /// Appends the next column's field, which the caller has already fitted to the column's type.
    #[inline]
    pub fn push(&mut self, field: Option<&[u8]>) {
        self.layout.columns[self.column].append(field, (self.start, self.column), self.out);
        self.column += 1;
    }
}
