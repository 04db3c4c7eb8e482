//! Runs a block: its join or its groups, then HAVING, DISTINCT, ORDER BY and LIMIT.
//!
//! Rows go straight to the output unless they must be sorted.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::block::Block;
use super::frame::Frame;
use super::group::Groups;
use super::hash_index::HashIndex;
use super::held::{RowList, Unpacker, pack_scalar};
use super::join::{Held, Joiner, next_row};
use super::join_plan::{Fill, Filter, Holding, Level};
use super::names::Item;
use super::sort::{Sorter, ascending, directed, write_key};
use crate::error::Result;
use crate::sql::buffer::{KeySet, check_size};
use crate::sql::input::wrong_arguments;
use crate::sql::lookup::Pacer;
use crate::sql::plain::Plain;
use crate::sql::plan::Plan;
use crate::sql::scalar::{Context, Row, Scalar};
use crate::sql::shape::Shape;
use crate::store::Table;
use crate::txn::{Snapshot, Transaction};
use crate::value::{ColumnType, Datum, Rules, Value};

/// Takes the rows of a query.
pub trait Output {
    fn row<'v>(&mut self, values: impl Iterator<Item = Result<Datum<'v>>>, context: &Context) -> Result<()>;

    /// Takes the row that a block's items give.
    #[inline]
    fn items<'v>(&mut self, items: &'v [Item], context: &'v Context, row: &Row<'v>) -> Result<()> {
        self.row(items.iter().map(|item| item.scalar.eval(context, row)), context)
    }

    /// Takes a row that was held.
    #[inline]
    fn packed(&mut self, values: Unpacker, context: &Context) -> Result<()> {
        self.row(values.map(Ok), context)
    }

    /// Is asked after each row: whether it has to be drained.
    fn is_full(&self) -> bool {
        false
    }

    /// Waits for its reader.
    async fn drain(&mut self) -> Result<()> {
        Ok(())
    }
}

/// What a statement reads from.
pub struct Reads {
    pub tables: SmallVec<[Arc<Table>; 2]>,
    /// The rows of the tables of `information_schema`.
    pub views: Vec<Vec<Vec<Value>>>,
    /// `None` without stored tables.
    pub snapshot: Option<Snapshot>,
    /// `group_concat_max_len`
    pub max_concat_bytes: usize,
}

impl Reads {
    #[inline]
    pub(super) fn snapshot(&self) -> &Snapshot {
        self.snapshot.as_ref().expect("a statement with a table has a snapshot")
    }

    /// Whether `transaction` has met a row that was changed after the snapshot.
    pub fn is_overtaken(&self, transaction: &Transaction) -> bool {
        self.snapshot.as_ref().is_some_and(|snapshot| snapshot.is_overtaken(transaction))
    }

    /// Moves on to a snapshot with all that `transaction` has met.
    pub async fn renew(&mut self, transaction: &mut Transaction) {
        transaction.settle().await;
        self.snapshot = Some(transaction.snapshot());
    }
}

/// One execution of a statement's queries.
pub struct Run<'a> {
    pub(super) context: &'a Context<'a>,
    pub(super) reads: &'a Reads,
    pub(super) frame: &'a mut Frame,
    /// For queries that lock.
    pub(super) transaction: Option<&'a mut Transaction>,
    pub(super) held: Vec<Held>,
    held_bytes: usize,
    pub(super) pacer: Pacer,
    pub(super) key: Vec<u8>,
    pub(super) spare: Vec<u8>,
}

impl<'a> Run<'a> {
    pub fn new(
        plan: &Plan,
        context: &'a Context<'a>,
        reads: &'a Reads,
        frame: &'a mut Frame,
        transaction: Option<&'a mut Transaction>,
    ) -> Self {
        frame.make_room(plan.frame_size);
        let held = std::iter::repeat_with(Held::default).take(plan.held_count).collect();
        Self {
            context,
            reads,
            frame,
            transaction,
            held,
            held_bytes: 0,
            pacer: Pacer::default(),
            key: Vec::new(),
            spare: Vec::new(),
        }
    }

    /// Empties what is held under `number`, to be filled and given to [`Self::hold`].
    pub(super) fn release(&mut self, number: usize) -> RowList {
        let mut rows = std::mem::take(&mut self.held[number].rows);
        self.held_bytes -= rows.bytes();
        rows.clear();
        rows
    }

    pub(super) fn hold(&mut self, number: usize, rows: RowList, index: Option<HashIndex>) -> Result<()> {
        self.held_bytes += rows.bytes();
        let held = &mut self.held[number];
        (held.rows, held.index, held.is_filled) = (rows, index, true);
        check_size(self.held_bytes)
    }

    #[inline]
    pub(super) async fn passes(&mut self, filter: &'a Filter) -> Result<bool> {
        Ok(filter.accepts(self.context, &Row::of_frame(self.frame))? && self.passes_nested(filter).await?)
    }

    #[inline]
    pub(super) async fn passes_nested(&mut self, filter: &'a Filter) -> Result<bool> {
        for (pending, condition) in &filter.nested {
            self.prepare(pending).await?;
            if condition.truth(self.context, &Row::of_frame(self.frame))? != Some(true) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Gives `output` the block's rows, but no more than `most`.
    pub async fn block(&mut self, block: &'a Block, most: usize, output: &mut impl Output) -> Result<()> {
        let context = self.context;
        let mut window = block.window(context)?;
        window.end = window.end.min(window.start.saturating_add(most));
        if window.is_empty() {
            return Ok(());
        }
        let mut joiner = Joiner::new(&block.join, false, self).await?;
        let mut groups = match &block.grouping {
            Some(grouping) => Some(Groups::gather(grouping, &block.join, &mut joiner, self).await?),
            None => None,
        };
        let (mut seen, mut sorter, mut sort_key, mut count) = (None, None, Vec::new(), 0);
        while count < window.end {
            let has_row = match &mut groups {
                Some(groups) => {
                    if self.pacer.is_due() {
                        Pacer::pause().await;
                    }
                    groups.next(self)?
                }
                None => next_row!(joiner, self),
            };
            if !has_row {
                break;
            }
            if !block.having.is_empty() && !self.passes(&block.having).await? {
                continue;
            }
            let sorts = !block.order.is_empty() && (groups.is_some() || !joiner.ordered);
            if !block.before_order.is_empty() {
                self.prepare(&block.before_order).await?;
            }
            let sorter = sorts.then(|| sorter.get_or_insert_with(|| Sorter::new(window.end)));
            if let Some(sorter) = &sorter {
                write_key(directed(&block.order), context, &Row::of_frame(self.frame), &mut sort_key)?;
                if !sorter.admits(&sort_key) {
                    continue;
                }
            }
            if !block.before_items.is_empty() {
                self.prepare(&block.before_items).await?;
            }
            let row = Row::of_frame(self.frame);
            if block.distinct {
                let key = if sorts && block.orders_by_items {
                    &sort_key
                } else {
                    write_key(ascending(block.scalars()), context, &row, &mut self.key)?;
                    &self.key
                };
                if !seen.get_or_insert_with(KeySet::default).insert(key)?.1 {
                    continue;
                }
            }
            if let Some(sorter) = sorter {
                sorter.push(&mut sort_key, |out| {
                    block.scalars().try_for_each(|item| pack_scalar(item, context, &row, out))
                })?;
                continue;
            }
            count += 1;
            if count > window.start {
                output.items(&block.items, context, &row)?;
                if output.is_full() {
                    output.drain().await?;
                }
            }
        }
        let Some(sorter) = &mut sorter else { return Ok(()) };
        for (position, values) in sorter.rows().take(window.end).enumerate() {
            if position >= window.start {
                output.packed(values, context)?;
                if output.is_full() {
                    output.drain().await?;
                }
            }
            if self.pacer.is_due() {
                Pacer::pause().await;
            }
        }
        Ok(())
    }

    /// As [`Self::block`], but the branches of a plain UNION ALL are not held.
    pub async fn stream(&mut self, block: &'a Block, most: usize, output: &mut impl Output) -> Result<()> {
        let Some(branches) = block.plain_union().filter(|_| most == usize::MAX) else {
            return self.block(block, most, output).await;
        };
        let mut coerced = Coerced::new(block.scalars(), self.context, output);
        for branch in branches {
            Box::pin(self.block(branch, most, &mut coerced)).await?;
        }
        Ok(())
    }
}

/// Gives the values of a union's branches the types of its columns.
pub(super) struct Coerced<'a, O> {
    shapes: Vec<Shape>,
    output: &'a mut O,
}

impl<'a, O> Coerced<'a, O> {
    pub fn new<'c>(columns: impl IntoIterator<Item = &'c Scalar>, context: &Context, output: &'a mut O) -> Self {
        Self { shapes: columns.into_iter().map(|column| column.shape(context)).collect(), output }
    }
}

impl<O: Output> Output for Coerced<'_, O> {
    #[inline]
    fn row<'v>(&mut self, values: impl Iterator<Item = Result<Datum<'v>>>, context: &Context) -> Result<()> {
        self.output.row(values.zip(&self.shapes).map(|(value, shape)| shape.coerce(value?, context.rules)), context)
    }

    #[inline]
    fn items<'v>(&mut self, items: &'v [Item], context: &'v Context, row: &Row<'v>) -> Result<()> {
        let has_type = |(item, shape): (&'v Item, &Shape)| match (item.scalar.plain(context, row), shape.ty) {
            (Plain::Null, _) | (Plain::Int(_), Some(ColumnType::Int { .. })) => true,
            (Plain::Text(_, collation), Some(ty)) => ty.collation() == Some(collation),
            _ => false,
        };
        if items.len() == self.shapes.len() && items.iter().zip(&self.shapes).all(has_type) {
            return self.output.items(items, context, row);
        }
        self.row(items.iter().map(|item| item.scalar.eval(context, row)), context)
    }

    fn is_full(&self) -> bool {
        self.output.is_full()
    }

    async fn drain(&mut self) -> Result<()> {
        self.output.drain().await
    }
}

impl Block {
    /// The branches, if it passes on their rows as they are.
    fn plain_union(&self) -> Option<&[Block]> {
        let [Level { holding: Some(Holding { fill: Fill::Queries(branches, columns), .. }), matching, .. }] =
            &self.join.levels[..]
        else {
            return None;
        };
        let keeps_rows =
            matching.is_empty() && self.join.precondition.is_empty() && self.having.is_empty() && self.limit.is_none();
        let keeps_order = self.grouping.is_none() && !self.distinct && self.order.is_empty();
        (branches.len() > 1 && keeps_rows && keeps_order && self.scalars().eq(columns)).then_some(branches)
    }

    #[inline]
    pub fn scalars(&self) -> impl Iterator<Item = &Scalar> {
        self.items.iter().map(|item| &item.scalar)
    }

    /// The positions of the rows that OFFSET and LIMIT let through.
    #[inline]
    pub fn window(&self, context: &Context) -> Result<Range<usize>> {
        let count = |count: &Scalar| match count.eval_constant(context)?.comparand(Rules::STRICT) {
            Ok(Datum::Int(count @ 0..)) => Ok(count as usize),
            _ => Err(wrong_arguments("LIMIT")),
        };
        let offset = self.offset.as_ref().map_or(Ok(0), count)?;
        Ok(offset..offset.saturating_add(self.limit.as_ref().map_or(Ok(usize::MAX), count)?))
    }
}
