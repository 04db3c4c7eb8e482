//! A row is stored as its full binlog image, so logging and applying it are copies.
//!
//! ```text
//! NULL bitmap, a bit per column, unused bits clear | each field that is not NULL, in column order
//! ```

use super::Column;
use crate::value::Storage;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowLayout {
    columns: Box<[Slot]>,
    bitmap_bytes: usize,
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
        let slot = |column: &Column| match column.ty.storage() {
            Storage::Fixed { bytes } => Slot { length_bytes: 0, nullable: column.nullable, bytes: bytes.into() },
            Storage::Prefixed { length_bytes, max_bytes } => {
                Slot { length_bytes, nullable: column.nullable, bytes: max_bytes }
            }
        };
        let columns: Box<[Slot]> = columns.into_iter().map(slot).collect();
        Self { bitmap_bytes: columns.len().div_ceil(8), columns }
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
        Some(bytes.len() - rest.len())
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
        let slot = self.layout.columns[self.column];
        match field {
            None => self.out[self.start + self.column / 8] |= 1 << (self.column % 8),
            Some(field) => {
                debug_assert!(field.len() <= slot.bytes as usize);
                debug_assert!(slot.length_bytes > 0 || field.len() == slot.bytes as usize);
                self.out.extend_from_slice(&(field.len() as u32).to_le_bytes()[..slot.length_bytes.into()]);
                self.out.extend_from_slice(field);
            }
        }
        self.column += 1;
    }
}
