//! Hashes of a table's rows: summed by bucket, and one by one.
//!
//! Sums do not depend on the order of rows, so the two servers may have any numbers of partitions.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Turns;
use super::wire::{Grid, Version, items};
use crate::error::{Code, Error, Result};
use crate::mysql::{Put, Reader};
use crate::store::Table;
use crate::txn::Span;

/// An answer with rows ends at the first one past this size.
const READ_BYTES: usize = 4 << 20;

struct Hasher<'a> {
    table: &'a Table,
    grid: Grid,
    key: Vec<u8>,
    image: Vec<u8>,
}

impl<'a> Hasher<'a> {
    fn new(table: &'a Table, grid: Grid) -> Result<Self> {
        match grid.bits {
            ..=Grid::MAX_BITS => Ok(Self { table, grid, key: Vec::new(), image: Vec::new() }),
            _ => Err(Error::new(Code::WRONG_ARGUMENTS, "COMPARE is asked for too many buckets")),
        }
    }

    /// A row's bucket, and the hash of its key, which is left in `self.key`.
    #[inline]
    fn place(&mut self, image: &[u8]) -> (usize, u64) {
        let hash = xxh3_64_with_seed(self.table.schema.primary_key_of(image, &mut self.key), self.grid.seed);
        (hash as usize & ((1 << self.grid.bits) - 1), hash)
    }

    #[inline]
    fn hash_columns(&mut self, image: &[u8], seed: u64) -> u64 {
        let (columns, count) = (self.table.layout().split_hidden_key(image).0, self.table.def().columns.len());
        // MySQL sets the unused bits of the NULL bitmap, and they are stored as they come.
        if count % 8 == 0 || columns[count / 8] >> (count % 8) == 0 {
            return xxh3_64_with_seed(columns, seed);
        }
        columns.clone_into(&mut self.image);
        self.image[count / 8] &= (1 << (count % 8)) - 1;
        xxh3_64_with_seed(&self.image, seed)
    }

    /// A row's bucket, and what it adds there.
    #[inline]
    fn term(&mut self, image: &[u8]) -> (usize, u64) {
        let (bucket, key_hash) = self.place(image);
        (bucket, self.hash_columns(image, key_hash))
    }

    /// After [`Self::place`].
    fn put_entry(&mut self, image: &[u8], out: &mut Vec<u8>) {
        out.put_counted(&self.key);
        out.extend(self.hash_columns(image, self.grid.seed).to_le_bytes());
    }
}

async fn for_each_row(table: &Table, span: &Span, mut visit: impl FnMut(&[u8])) {
    let ([_, view], mut turns) = (span.views(), Turns::default());
    for partition in 0..table.partitions() {
        let mut next = 0;
        while table.visit_some(partition, view, &mut next, &mut visit) {
            turns.one_of(Turns::LATCHES).await;
        }
    }
}

async fn for_each_of(table: &Table, span: &Span, keys: &[u8], mut visit: impl FnMut(&[u8])) -> Result<()> {
    let ([_, view], mut turns) = (span.views(), Turns::default());
    for key in items(keys, Reader::counted) {
        table.visit_version(key?, view, |image, _| image.map(&mut visit));
        turns.one_of(Turns::ROWS).await;
    }
    Ok(())
}

/// The sum of each bucket and the number of rows, without the `left_out` keys.
pub async fn buckets(table: &Table, span: &Span, grid: Grid, left_out: &[u8]) -> Result<(Vec<u64>, u64)> {
    let mut hasher = Hasher::new(table, grid)?;
    let (mut sums, mut rows) = (vec![0u64; 1 << grid.bits], 0u64);
    let mut add = |image: &[u8], sign: i64| {
        let (bucket, term) = hasher.term(image);
        sums[bucket] = sums[bucket].wrapping_add(term.wrapping_mul(sign as u64));
        rows = rows.wrapping_add_signed(sign);
    };
    for_each_row(table, span, |image| add(image, 1)).await;
    for_each_of(table, span, left_out, |image| add(image, -1)).await?;
    Ok((sums, rows))
}

pub async fn list(table: &Table, span: &Span, grid: Grid, buckets: &[u32]) -> Result<Vec<u8>> {
    let mut hasher = Hasher::new(table, grid)?;
    let (mut is_wanted, mut out) = (vec![false; 1 << grid.bits], Vec::new());
    buckets.iter().for_each(|&bucket| is_wanted.get_mut(bucket as usize).into_iter().for_each(|it| *it = true));
    let visit = |image: &[u8]| {
        if is_wanted[hasher.place(image).0] {
            hasher.put_entry(image, &mut out);
        }
    };
    for_each_row(table, span, visit).await;
    Ok(out)
}

pub async fn hash(table: &Table, span: &Span, grid: Grid, keys: &[u8]) -> Result<Vec<u8>> {
    let (mut hasher, mut out) = (Hasher::new(table, grid)?, Vec::new());
    let visit = |image: &[u8]| {
        hasher.place(image);
        hasher.put_entry(image, &mut out);
    };
    for_each_of(table, span, keys, visit).await?;
    Ok(out)
}

pub async fn read(table: &Table, span: &Span, keys: &[u8]) -> Result<Vec<u8>> {
    let ([_, view], mut turns, mut out) = (span.views(), Turns::default(), Vec::new());
    for key in items(keys, Reader::counted) {
        table.visit_version(key?, view, |image, stamp| {
            Version { exists: image.is_some(), stamp, image: image.unwrap_or_default() }.encode(&mut out);
        });
        if out.len() >= READ_BYTES {
            break;
        }
        turns.one_of(Turns::ROWS).await;
    }
    Ok(out)
}
