//! Runs a SELECT. Rows go straight to the sink unless they must be sorted, totalled or locked first.

use std::cell::OnceCell;
use std::sync::Arc;

use super::aggregate::Total;
use super::buffer::{KeySet, RowBuffer, check_size, recycle};
use super::columns::Describer;
use super::input::{Input, wrong_arguments};
use super::lookup::{Cursor, Pacer};
use super::scalar::{Context, Row, Scalar};
use super::select_plan::SelectPlan;
use super::shape::send;
use crate::error::{Code, Error, Result};
use crate::mysql::{ColumnInfo, MAX_ALLOWED_PACKET, ResultSink};
use crate::schema::TableDef;
use crate::store::{Edit, RowRef, Table};
use crate::txn::{Engine, Transaction};
use crate::value::{Charset, Datum, Rules, Value};

const MAX_ROW_BYTES: usize = 4 * MAX_ALLOWED_PACKET;

/// Kept by the session from one query to the next.
#[derive(Default)]
pub struct SelectBuffers {
    key: Vec<u8>,
    seen: KeySet,
    rows: RowBuffer,
    totals: Vec<Total>,
}

impl SelectBuffers {
    pub fn recycle(&mut self) {
        recycle(&mut self.key);
        recycle(&mut self.totals);
        self.seen.recycle();
        self.rows.recycle();
    }
}

/// One execution of a SELECT.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub plan: &'a SelectPlan,
    pub inputs: &'a [Input],
    pub context: &'a Context<'a>,
    pub results_charset: Option<Charset>,
    /// The row of a SELECT ... INTO.
    pub kept: &'a OnceCell<Vec<Value>>,
}

impl<'a> Query<'a> {
    /// Answers a plain query for one primary key, without a snapshot or a wait. False for any other query.
    #[inline]
    pub fn try_point(
        self,
        engine: &Engine,
        table: &Table,
        own: Option<&Transaction>,
        buffers: &mut SelectBuffers,
        sink: &mut impl ResultSink,
    ) -> Result<bool> {
        let SelectPlan { search, aggregates, for_update: false, .. } = self.plan else { return Ok(false) };
        if !aggregates.is_empty() || !search.point_key(table, self.context, &mut buffers.key)? {
            return Ok(false);
        }
        let shown = self.window()?.contains(&0);
        self.send_columns(Some(table.def()), sink);
        engine.read(table, &buffers.key, own, |row| match row.map(|row| Row::new(table.layout(), row)) {
            Some(row) if shown && search.accepts(self.context, &row)? => self.send_row(&row, sink),
            _ => Ok(()),
        })?;
        Ok(true)
    }

    pub fn run_without_table(self, sink: &mut impl ResultSink) -> Result<()> {
        let (row, shown) = (Row::default(), self.window()?.contains(&0));
        let accepted = self.plan.search.accepts(self.context, &row)?;
        if !self.plan.aggregates.is_empty() {
            let mut totals = self.new_totals();
            if accepted {
                self.add_to_totals(&mut totals, &row)?;
            }
            return self.send_totals(None, &totals, sink);
        }
        self.send_columns(None, sink);
        if accepted && shown { self.send_row(&row, sink) } else { Ok(()) }
    }

    /// Reads the rows without locking them, and sends the result.
    pub async fn run(
        self,
        engine: &Arc<Engine>,
        table: &Table,
        own: Option<&Transaction>,
        buffers: &mut SelectBuffers,
        sink: &mut impl ResultSink,
    ) -> Result<()> {
        let lookup = self.plan.search.lookup(table, self.context)?;
        let mut gatherer = Gatherer::new(self, table, lookup.ordered, buffers)?;
        if gatherer.streams {
            self.send_columns(Some(table.def()), sink);
        }
        {
            let snapshot = engine.snapshot(own);
            let (mut cursor, mut pacer) = (Cursor::new(&snapshot, table, lookup), Pacer::default());
            while !gatherer.has_enough() && cursor.next(|row| gatherer.offer(row, sink))?.is_some() {
                if sink.is_full() {
                    sink.flush().await?;
                }
                pacer.step().await;
            }
        }
        if gatherer.streams { Ok(()) } else { self.send_gathered(table, buffers, sink).await }
    }

    /// Locks the rows and gathers their latest versions, for [`Self::send_gathered`].
    pub async fn lock(
        self,
        engine: &Arc<Engine>,
        table: &Arc<Table>,
        transaction: &mut Transaction,
        buffers: &mut SelectBuffers,
        sink: &mut impl ResultSink,
    ) -> Result<()> {
        // The locks stay, so each further pass has fewer rows that can change under it.
        while !self.lock_once(engine, table, transaction, buffers, sink).await? {
            buffers.recycle();
            transaction.settle().await;
        }
        Ok(())
    }

    /// Returns whether the rows are those of one moment.
    async fn lock_once(
        self,
        engine: &Arc<Engine>,
        table: &Arc<Table>,
        transaction: &mut Transaction,
        buffers: &mut SelectBuffers,
        sink: &mut impl ResultSink,
    ) -> Result<bool> {
        let search = &self.plan.search;
        let accepts = |row: RowRef| search.accepts(self.context, &Row::new(table.layout(), row));
        let lookup = search.lookup(table, self.context)?;
        let mut gatherer = Gatherer::new(self, table, lookup.ordered, buffers)?;
        let snapshot = engine.snapshot(Some(transaction));
        let (mut cursor, mut pacer) = (Cursor::new(&snapshot, table, lookup), Pacer::default());
        let (mut key, mut image) = (Vec::new(), Vec::new());
        while !gatherer.has_enough() {
            key.clear();
            let candidate = cursor.next(|row| {
                table.primary_key().append(table.layout(), row.image, &mut key);
                accepts(row)
            })?;
            pacer.step().await;
            match candidate {
                None => break,
                Some(false) => continue,
                Some(true) => {}
            }
            let mut locked = None;
            let lock = |row: RowRef, _: &mut Vec<u8>| {
                row.image.clone_into(&mut image);
                locked = accepts(row)?.then_some((row.gci, row.author));
                Ok(if locked.is_some() { Edit::Lock } else { Edit::Skip })
            };
            if let (true, Some((gci, author))) = (transaction.modify(table, &key, lock).await?, locked) {
                gatherer.offer(RowRef { image: &image, gci, author }, sink)?;
            }
        }
        Ok(!snapshot.is_overtaken(transaction))
    }

    pub async fn send_gathered(
        self,
        table: &Table,
        buffers: &mut SelectBuffers,
        sink: &mut impl ResultSink,
    ) -> Result<()> {
        if !self.plan.aggregates.is_empty() {
            return self.send_totals(Some(table.def()), &buffers.totals, sink);
        }
        let (window, mut pacer) = (self.window()?, Pacer::default());
        buffers.rows.sort();
        self.send_columns(Some(table.def()), sink);
        for row in buffers.rows.iter().take(window.end).skip(window.start) {
            self.send_row(&Row::new(table.layout(), row), sink)?;
            if sink.is_full() {
                sink.flush().await?;
            }
            pacer.step().await;
        }
        Ok(())
    }

    /// The positions of the rows that OFFSET and LIMIT let through.
    #[inline]
    fn window(self) -> Result<std::ops::Range<usize>> {
        let count = |count: &Scalar| match count.eval_constant(self.context)?.comparand(Rules::STRICT) {
            Ok(Datum::Int(count @ 0..)) => Ok(count as usize),
            _ => Err(wrong_arguments("LIMIT")),
        };
        let offset = self.plan.offset.as_ref().map_or(Ok(0), count)?;
        Ok(offset..offset.saturating_add(self.plan.limit.as_ref().map_or(Ok(usize::MAX), count)?))
    }

    fn new_totals(self) -> Vec<Total> {
        self.plan.aggregates.iter().map(|_| Total::default()).collect()
    }

    #[inline]
    fn add_to_totals<'r>(self, totals: &mut [Total], row: &Row<'r>) -> Result<()>
    where
        'a: 'r,
    {
        totals.iter_mut().zip(&self.plan.aggregates).try_for_each(|(total, of)| total.add(of, self.context, row))
    }

    fn send_totals(self, def: Option<&TableDef>, totals: &[Total], sink: &mut impl ResultSink) -> Result<()> {
        let results = totals.iter().zip(&self.plan.aggregates).map(|(total, of)| total.result(of.fold));
        let (results, shown) = (results.collect::<Result<Vec<_>>>()?, self.window()?.contains(&0));
        self.send_columns(def, sink);
        if shown { self.send_row(&Row::of_aggregates(&results), sink) } else { Ok(()) }
    }

    pub fn describe(self, def: Option<&TableDef>) -> Vec<ColumnInfo> {
        let Self { plan, inputs, context, results_charset, .. } = self;
        Describer { plan, def, inputs, context, results_charset }.columns()
    }

    #[inline]
    fn send_columns(self, def: Option<&TableDef>, sink: &mut impl ResultSink) {
        match &self.plan.columns {
            _ if !self.plan.into.is_empty() => {}
            Some((charset, columns)) if *charset == self.results_charset => sink.columns(columns),
            _ => sink.columns(&self.describe(def)),
        }
    }

    #[inline]
    fn send_row<'r>(self, row: &Row<'r>, sink: &mut impl ResultSink) -> Result<()>
    where
        'a: 'r,
    {
        if !self.plan.into.is_empty() {
            let values = self.plan.items.iter().map(|(_, item)| Ok(item.eval(self.context, row)?.into_owned()));
            let too_many = |_| Error::new(Code::TOO_MANY_ROWS, "Result consisted of more than one row");
            return self.kept.set(values.collect::<Result<_>>()?).map_err(too_many);
        }
        let mut row_bytes = 0;
        for (_, item) in &self.plan.items {
            let value = item.eval(self.context, row)?;
            row_bytes += value.byte_count();
            if row_bytes > MAX_ROW_BYTES {
                return Err(Error::new(Code::PACKET_TOO_LARGE, "A row of the result is over 256 MB"));
            }
            send(&value, self.results_charset, sink);
        }
        Ok(())
    }
}

/// Takes a query's rows through WHERE, DISTINCT and LIMIT to the sink, the totals or the row buffer.
struct Gatherer<'a> {
    query: Query<'a>,
    table: &'a Table,
    buffers: &'a mut SelectBuffers,
    sorts: bool,
    streams: bool,
    window: std::ops::Range<usize>,
    /// The rows that passed WHERE and DISTINCT.
    count: usize,
}

impl<'a> Gatherer<'a> {
    fn new(query: Query<'a>, table: &'a Table, ordered: bool, buffers: &'a mut SelectBuffers) -> Result<Self> {
        let plan = query.plan;
        buffers.totals = query.new_totals();
        let sorts = !plan.order.is_empty() && !ordered;
        let streams = !sorts && !plan.for_update && plan.aggregates.is_empty();
        Ok(Self { query, table, buffers, sorts, streams, window: query.window()?, count: 0 })
    }

    #[inline]
    fn has_enough(&self) -> bool {
        self.window.is_empty() || (!self.sorts && self.count >= self.window.end)
    }

    #[inline]
    fn offer(&mut self, stored: RowRef, sink: &mut impl ResultSink) -> Result<()> {
        let (Query { plan, context, .. }, row) = (self.query, Row::new(self.table.layout(), stored));
        let SelectBuffers { key, seen, rows, totals } = self.buffers;
        if !plan.search.accepts(context, &row)? {
            return Ok(());
        }
        if !totals.is_empty() {
            return self.query.add_to_totals(totals, &row);
        }
        let one_key = !self.streams && plan.orders_by_items;
        if plan.distinct && !one_key {
            sort_key(plan.items.iter().map(|(_, item)| (item, false)), context, &row, key)?;
            if !seen.insert(key)? {
                return Ok(());
            }
        }
        if self.streams {
            self.count += 1;
            return if self.count > self.window.start { self.query.send_row(&row, sink) } else { Ok(()) };
        }
        sort_key(plan.order.iter().map(|item| (&item.expr, item.descending)), context, &row, key)?;
        if plan.distinct && one_key && !seen.insert(key)? {
            return Ok(());
        }
        self.count += 1;
        rows.push(key, stored)?;
        rows.prune(self.window.end)
    }
}

/// Writes the key of some values, each of which may be descending.
#[inline]
fn sort_key<'a>(
    parts: impl Iterator<Item = (&'a Scalar, bool)>,
    context: &'a Context,
    row: &Row<'a>,
    key: &mut Vec<u8>,
) -> Result<()> {
    key.clear();
    for (scalar, descending) in parts {
        let start = key.len();
        scalar.eval(context, row)?.append_sort_key(key);
        check_size(key.len())?;
        if descending {
            key[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
    }
    Ok(())
}
