//! Gathers a join's rows into groups, and then puts each group into the frame as if it were a row.

use std::rc::Rc;

use super::aggregate::{Aggregate, Fold, Total};
use super::frame::{Computed, Slot};
use super::held::RowList;
use super::join::{Joiner, next_row};
use super::join_plan::Join;
use super::run::Run;
use super::sort::{ascending, write_key};
use crate::error::Result;
use crate::sql::buffer::{KeySet, check_size};
use crate::sql::scalar::{Row, Scalar};

pub struct Grouping {
    /// Without any, all rows are one group, even if there are none.
    pub keys: Vec<Scalar>,
    pub aggregates: Vec<Scalar>,
    /// What the keys and the aggregates' arguments need.
    pub pending: Vec<Rc<Computed>>,
    /// The slots that are read outside aggregates. A group keeps those of its first row.
    pub kept: Vec<Slot>,
    pub shortcut: Option<Shortcut>,
}

/// A way to the totals of all rows that does not evaluate each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shortcut {
    /// All aggregates are `COUNT(*)` of this whole table.
    Count(usize),
    /// All are MIN, or all MAX, of the column that the join was asked to be ordered by.
    FirstValue,
    /// Some are MIN and some MAX of it.
    BothEnds,
}

pub struct Groups<'a> {
    grouping: &'a Grouping,
    first_rows: RowList,
    /// For each group, one for each aggregate.
    totals: std::vec::IntoIter<Total>,
    next: usize,
}

struct Gatherer<'a> {
    grouping: &'a Grouping,
    aggregates: Vec<&'a Aggregate>,
    numbers: KeySet,
    first_rows: RowList,
    totals: Vec<Total>,
    /// The arguments of DISTINCT aggregates, each with its total's place.
    seen: KeySet,
    bytes: usize,
}

impl<'a> Gatherer<'a> {
    fn add_group(&mut self, run: &Run) -> Result<()> {
        self.totals.extend(self.aggregates.iter().map(|aggregate| aggregate.new_total()));
        self.bytes += self.aggregates.len() * size_of::<Total>();
        self.first_rows.save(&self.grouping.kept, run.frame)
    }

    /// Returns whether any aggregate took the row.
    #[inline]
    fn add_row(&mut self, run: &mut Run) -> Result<bool> {
        let context = run.context;
        let (group, is_new) = if self.grouping.keys.is_empty() {
            (0, self.first_rows.len() == 0)
        } else {
            write_key(ascending(&self.grouping.keys), context, &Row::of_frame(run.frame), &mut run.key)?;
            self.numbers.insert(&run.key)?
        };
        if is_new {
            self.add_group(run)?;
        }
        let (row, key, mut is_taken) = (Row::of_frame(run.frame), &mut run.key, false);
        'aggregates: for (place, aggregate) in (group * self.aggregates.len()..).zip(&self.aggregates) {
            if aggregate.add_plain(&mut self.totals[place], context, &row) {
                is_taken = true;
                continue;
            }
            let value = aggregate.args[0].eval(context, &row)?;
            if value.is_null() {
                continue;
            }
            if aggregate.distinct || aggregate.args.len() > 1 {
                key.clear();
                key.extend_from_slice(&(place as u32).to_le_bytes());
                value.append_sort_key(key);
                for arg in &aggregate.args[1..] {
                    match arg.eval(context, &row)? {
                        value if value.is_null() => continue 'aggregates,
                        value => value.append_sort_key(key),
                    }
                    check_size(key.len())?;
                }
                if aggregate.distinct && !self.seen.insert(key)?.1 {
                    continue;
                }
            }
            self.bytes += aggregate.add(&mut self.totals[place], value, context, &row, key)?;
            is_taken = true;
        }
        check_size(self.bytes)?;
        Ok(is_taken)
    }

    /// With a shortcut, an ordered join is read only up to its first value.
    async fn add_rows(&mut self, joiner: &mut Joiner<'a>, run: &mut Run<'a>) -> Result<()> {
        while next_row!(joiner, run) {
            if !self.grouping.pending.is_empty() {
                run.prepare(&self.grouping.pending).await?;
            }
            if self.add_row(run)? && self.grouping.shortcut.is_some() && joiner.ordered {
                break;
            }
        }
        Ok(())
    }
}

impl<'a> Groups<'a> {
    pub async fn gather(
        grouping: &'a Grouping,
        join: &'a Join,
        joiner: &mut Joiner<'a>,
        run: &mut Run<'a>,
    ) -> Result<Self> {
        let aggregates = grouping.aggregates.iter().filter_map(Scalar::aggregate).collect();
        let (numbers, first_rows, totals, seen) = Default::default();
        let mut gatherer = Gatherer { grouping, aggregates, numbers, first_rows, totals, seen, bytes: 0 };
        if let Some(Shortcut::Count(table)) = grouping.shortcut {
            let count = run.reads.snapshot().count(&run.reads.tables[table]).await;
            gatherer.add_group(run)?;
            gatherer.totals.iter_mut().for_each(|total| total.count = count);
        } else {
            gatherer.add_rows(joiner, run).await?;
        }
        if grouping.shortcut == Some(Shortcut::BothEnds) && joiner.ordered && gatherer.first_rows.len() > 0 {
            *joiner = Joiner::new(join, true, run).await?;
            gatherer.add_rows(joiner, run).await?;
        }
        if grouping.keys.is_empty() && gatherer.first_rows.len() == 0 {
            run.frame.set_null(&grouping.kept);
            gatherer.add_group(run)?;
        }
        Ok(Self { grouping, first_rows: gatherer.first_rows, totals: gatherer.totals.into_iter(), next: 0 })
    }

    pub fn next(&mut self, run: &mut Run<'a>) -> Result<bool> {
        if self.next == self.first_rows.len() {
            return Ok(false);
        }
        self.first_rows.restore(self.next, &self.grouping.kept, run.frame);
        self.next += 1;
        for (scalar, total) in self.grouping.aggregates.iter().zip(&mut self.totals) {
            if let (Some(Slot::Value(slot)), Some(aggregate)) = (scalar.slot(), scalar.aggregate()) {
                match aggregate.fold {
                    Fold::Count => run.frame.set_integer(slot, total.count.into()),
                    _ => {
                        run.frame.values[slot] = Ok(aggregate.result(total, run.reads.max_concat_bytes, run.context)?)
                    }
                }
            }
        }
        Ok(true)
    }
}
