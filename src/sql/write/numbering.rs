//! The AUTO_INCREMENT values of one statement. As in InnoDB, they follow each other unless a row brings a higher one.

use crate::error::Result;
use crate::schema::Column;
use crate::sql::admin::Variables;
use crate::sql::scalar::FieldBuffer;
use crate::store::Table;
use crate::value::{Datum, Rules, SqlMode};

/// A statement that does not know its number of rows reserves 1, 2, 4 and so on, up to this.
const MAX_BATCH: u64 = 65_535;

pub struct Numbering {
    /// Only some of these are of the form `offset + n * increment`.
    reserved: std::ops::Range<u64>,
    increment: u64,
    offset: u64,
    keeps_zero: bool,
    row_count: Option<u64>,
    batches: u32,
    /// The present row's value, and whether it was generated.
    current: (u64, bool),
    /// Of the rows that were stored.
    pub first_generated: Option<u64>,
    pub latest: u64,
}

impl Numbering {
    #[inline]
    pub fn new(variables: &Variables, row_count: Option<u64>) -> Self {
        let (increment, offset) = (variables.auto_increment_increment, variables.auto_increment_offset);
        Self {
            reserved: 0..0,
            increment,
            // MySQL ignores an offset that is greater than the increment.
            offset: if offset > increment { 0 } else { offset },
            keeps_zero: variables.sql_mode.has(SqlMode::NO_AUTO_VALUE_ON_ZERO),
            row_count,
            batches: 0,
            current: (0, false),
            first_generated: None,
            latest: 0,
        }
    }

    /// Leaves the value that a row gives, if it gives one, or else puts the next into `field`.
    pub fn fill(&mut self, field: &mut FieldBuffer, column: &Column, row_number: u64, table: &Table) -> Result<()> {
        if let Some(number) =
            field.get().and_then(|field| column.ty.integer(field)).filter(|&number| number != 0 || self.keeps_zero)
        {
            self.current = (number as u64, false);
            self.reserved.start = self.reserved.start.max(u64::try_from(number + 1).unwrap_or(0));
            return Ok(());
        }
        if self.next() >= self.reserved.end {
            let count = match self.row_count {
                Some(count) if self.batches == 0 => count,
                Some(count) => count + 1 - row_number,
                None => (1 << self.batches.min(16)).min(MAX_BATCH),
            };
            let first = table.reserve_auto_increment(count * self.increment);
            self.reserved = first..first.saturating_add(count * self.increment);
            self.batches += 1;
        }
        // Past the end of the type, MySQL tries its greatest value again.
        let greatest = column.ty.integer_range().map_or(u64::MAX, |(_, greatest)| greatest as u64);
        self.current = (self.next().min(greatest), true);
        field.set(&Datum::Int(self.current.0.into()), column, row_number, Rules::STRICT)
    }

    #[inline]
    fn next(&self) -> u64 {
        let start = self.reserved.start;
        if self.increment == 1 {
            start
        } else {
            start.saturating_add((self.offset + self.increment - start % self.increment) % self.increment)
        }
    }

    /// Notes that the present row was stored. Otherwise the next row gets its value.
    #[inline]
    pub fn confirm(&mut self) {
        let (value, is_generated) = self.current;
        self.latest = value;
        if is_generated {
            self.first_generated.get_or_insert(value);
            self.reserved.start = value.saturating_add(1);
        }
    }
}
