//! Runs INSERT, UPDATE and DELETE within a transaction.

use std::sync::Arc;

use super::arguments::{Arguments, Params};
use super::buffer::{KeyList, recycle};
use super::lookup::{Cursor, Lookup, Pacer, Places};
use super::plan::{Assignments, ChangePlan, Fill, InsertPlan, InsertRow, Plan};
use super::scalar::{Context, FieldBuffer, Row};
use crate::error::{Code, Error, Result};
use crate::mysql::{MAX_ALLOWED_PACKET, Outcome};
use crate::schema::Column;
use crate::store::{Edit, RowRef, Table};
use crate::txn::{Engine, Snapshot, Transaction};
use crate::value::{Datum, Environment, Rules, Value};

/// Of one row's values, so that a client can read it back.
const MAX_ROW_BYTES: usize = MAX_ALLOWED_PACKET;

/// Adds up a row's values as they come, so that a huge row is refused before it is built.
#[derive(Default)]
struct RowSize(usize);

impl RowSize {
    #[inline]
    fn count<'a>(&mut self, field: Option<&'a [u8]>) -> Result<Option<&'a [u8]>> {
        self.0 += field.map_or(0, <[u8]>::len);
        if self.0 > MAX_ROW_BYTES {
            return Err(Error::new(Code::ROW_TOO_LARGE, "Row size too large: a row's values may have 64 MiB in all"));
        }
        Ok(field)
    }
}

/// Kept by the session from one statement to the next.
#[derive(Default)]
pub struct WriteBuffers {
    key: Vec<u8>,
    image: Vec<u8>,
    field: FieldBuffer,
    assigned: Vec<FieldBuffer>,
}

impl WriteBuffers {
    #[inline]
    pub fn recycle(&mut self) {
        const KEPT_FIELDS: usize = 16;
        self.assigned.truncate(KEPT_FIELDS);
        let fields = self.assigned.iter_mut().map(|field| &mut field.bytes);
        fields.chain([&mut self.key, &mut self.image, &mut self.field.bytes]).for_each(recycle);
    }
}

pub struct Writer<'a> {
    pub engine: &'a Arc<Engine>,
    pub table: &'a Arc<Table>,
    pub transaction: &'a mut Transaction,
    pub buffers: &'a mut WriteBuffers,
}

impl FieldBuffer {
    #[inline]
    fn set(&mut self, value: &Datum, column: &Column, row_number: u64, rules: Rules) -> Result<()> {
        self.bytes.clear();
        self.is_null = value.is_null() && column.nullable;
        if self.is_null { Ok(()) } else { column.ty.store(value, &column.name, row_number, rules, &mut self.bytes) }
    }
}

/// The AUTO_INCREMENT values of one INSERT. As in InnoDB, they are consecutive unless a row brings a higher one.
#[derive(Clone, Default)]
struct Numbering {
    reserved: std::ops::Range<u64>,
    first_generated: Option<u64>,
    latest: u64,
}

impl Numbering {
    fn fill(
        &mut self,
        given: &Datum,
        column: &Column,
        place: RowPlace,
        table: &Table,
        rules: Rules,
        field: &mut FieldBuffer,
    ) -> Result<()> {
        if !given.is_null() {
            field.set(given, column, place.number, rules)?;
            if let Some(number) = column.ty.integer(&field.bytes).filter(|&number| number != 0) {
                self.latest = number as u64;
                self.reserved.start = self.reserved.start.max(u64::try_from(number + 1).unwrap_or(0));
                return Ok(());
            }
        }
        if self.reserved.is_empty() {
            let count = if self.first_generated.is_none() { place.count } else { place.count + 1 - place.number };
            let first = table.reserve_auto_increment(count);
            self.reserved = first..first.saturating_add(count);
        }
        // Past the end of the type, MySQL tries its greatest value again.
        let greatest = column.ty.integer_range().map_or(u64::MAX, |(_, greatest)| greatest as u64);
        self.latest = self.reserved.next().unwrap_or(u64::MAX).min(greatest);
        self.first_generated.get_or_insert(self.latest);
        field.set(&Datum::Int(self.latest.into()), column, place.number, rules)
    }
}

/// Row `number`, counted from 1, of `count`.
#[derive(Clone, Copy)]
struct RowPlace {
    number: u64,
    count: u64,
}

#[derive(Default)]
struct Counts {
    matched: u64,
    changed: u64,
}

impl Writer<'_> {
    /// Returns the outcome, and the first AUTO_INCREMENT value that was generated.
    pub async fn insert<'v>(
        &mut self,
        (plan, insert): (&Plan, &InsertPlan),
        arguments: Arguments<'v>,
        params: &mut Params<'v>,
        inputs: &[Value],
        environment: &Environment,
    ) -> Result<(Outcome, Option<u64>)> {
        let mut rows = arguments.rows(&insert.rows);
        let mut place = RowPlace { number: 0, count: rows.count() as u64 };
        let (mut numbering, mut pacer) = (Numbering::default(), Pacer::default());
        let mut duplicates = 0;
        while let Some(row) = rows.next(params)? {
            let before = numbering.clone();
            place.number += 1;
            self.build_row(insert, row, &plan.context(params, inputs, environment), place, &mut numbering)?;
            match self.transaction.insert(self.table, &self.buffers.image).await {
                Err(error) if insert.ignore && error.code() == Code::DUPLICATE_ENTRY => {
                    duplicates += 1;
                    environment.rules(false).warn(error);
                    (numbering.first_generated, numbering.latest) = (before.first_generated, before.latest);
                }
                other => other?,
            }
            pacer.step().await;
        }
        let RowPlace { count, .. } = place;
        let info = if count > 1 {
            format!("Records: {count}  Duplicates: {duplicates}  Warnings: {}", environment.warning_count())
        } else {
            String::new()
        };
        let last_insert_id = numbering.first_generated.unwrap_or(numbering.latest);
        Ok((Outcome { affected_rows: count - duplicates, last_insert_id, info }, numbering.first_generated))
    }

    fn build_row(
        &mut self,
        insert: &InsertPlan,
        row: &InsertRow,
        context: &Context,
        place: RowPlace,
        numbering: &mut Numbering,
    ) -> Result<()> {
        let WriteBuffers { image, field, .. } = self.buffers;
        let rules = context.rules;
        image.clear();
        let (mut builder, mut size) = (self.table.layout().builder(image), RowSize::default());
        for (column, fill) in self.table.def().columns.iter().zip(&insert.fills) {
            let value = match fill {
                Fill::Given(position) => row.values[*position].eval_constant(context)?,
                Fill::Default(default) => default.eval_constant(context)?,
            };
            if column.auto_increment {
                numbering.fill(&value, column, place, self.table, rules, field)?;
            } else {
                field.set(&value, column, place.number, rules)?;
            }
            builder.push(size.count(field.get())?);
        }
        Ok(())
    }

    /// With `found_rows`, rows count as affected even if they already had their new values.
    pub async fn change(&mut self, plan: &ChangePlan, context: &Context<'_>, found_rows: bool) -> Result<Outcome> {
        let mut counts = Counts::default();
        if plan.search.point_key(self.table, context, &mut self.buffers.key)? {
            self.change_row(plan, context, &mut counts).await?;
        } else {
            Box::pin(self.change_rows(plan, context, &mut counts)).await?;
        }
        let mut info = String::new();
        if plan.update.is_some() {
            let (mut matched, mut changed) = (itoa::Buffer::new(), itoa::Buffer::new());
            let (matched, changed) = (matched.format(counts.matched), changed.format(counts.changed));
            info = ["Rows matched: ", matched, "  Changed: ", changed, "  Warnings: 0"].concat();
        }
        Ok(Outcome { affected_rows: if found_rows { counts.matched } else { counts.changed }, last_insert_id: 0, info })
    }

    /// Rows are found in a snapshot but changed as they are now. If another transaction came in between,
    /// the statement may have met only half of it, so it starts again, and this time locks all rows first.
    async fn change_rows(&mut self, plan: &ChangePlan, context: &Context<'_>, counts: &mut Counts) -> Result<()> {
        let (savepoint, snapshot) = (self.transaction.savepoint(), self.engine.snapshot(Some(self.transaction)));
        // A row could move to a listed key that is still to come.
        let moves_rows = plan.update.as_ref().is_some_and(|update| update.sets_primary_key);
        let (keys, are_listed) = match plan.search.lookup(self.table, context)? {
            Lookup { places: Places::Keys(keys), .. } if !moves_rows => (keys, true),
            lookup => (self.candidates(plan, context, &snapshot, lookup).await?, false),
        };
        self.change_keys(&keys, plan, context, counts).await?;
        let has_all_there_are = are_listed && counts.matched == keys.iter().count() as u64;
        if has_all_there_are || !snapshot.is_overtaken(self.transaction) {
            return Ok(());
        }
        drop(snapshot);
        self.transaction.rollback_to(&savepoint);
        *counts = Counts::default();
        let keys = self.lock_rows(plan, context).await?;
        self.change_keys(&keys, plan, context, counts).await
    }

    /// Locks the rows that match at one moment. The locks stay, so each pass has fewer that can change under it.
    async fn lock_rows(&mut self, plan: &ChangePlan, context: &Context<'_>) -> Result<KeyList> {
        let (table, mut pacer) = (self.table, Pacer::default());
        let lock = |row: RowRef, _: &mut Vec<u8>| {
            Ok(if plan.search.accepts(context, &Row::new(table.layout(), row))? { Edit::Lock } else { Edit::Skip })
        };
        loop {
            self.transaction.settle().await;
            let snapshot = self.engine.snapshot(Some(self.transaction));
            let keys = self.candidates(plan, context, &snapshot, plan.search.lookup(table, context)?).await?;
            for key in keys.iter() {
                self.transaction.modify(table, key, lock).await?;
                pacer.step().await;
            }
            if !snapshot.is_overtaken(self.transaction) {
                return Ok(keys);
            }
        }
    }

    async fn change_keys(
        &mut self,
        keys: &KeyList,
        plan: &ChangePlan,
        context: &Context<'_>,
        counts: &mut Counts,
    ) -> Result<()> {
        let mut pacer = Pacer::default();
        for key in keys.iter() {
            key.clone_into(&mut self.buffers.key);
            self.change_row(plan, context, counts).await?;
            pacer.step().await;
        }
        Ok(())
    }

    /// All keys are found before any row changes, so no row is met twice. They are sorted, so that
    /// statements take their locks in one order.
    async fn candidates(
        &mut self,
        plan: &ChangePlan,
        context: &Context<'_>,
        snapshot: &Snapshot,
        lookup: Lookup,
    ) -> Result<KeyList> {
        let (table, key) = (self.table, &mut self.buffers.key);
        let (mut cursor, mut pacer) = (Cursor::new(snapshot, table, lookup), Pacer::default());
        let mut keys = KeyList::default();
        let mut collect = |row: RowRef| {
            if plan.search.accepts(context, &Row::new(table.layout(), row))? {
                key.clear();
                table.primary_key().append(table.layout(), row.image, key);
                keys.push(key);
            }
            Ok(())
        };
        while cursor.next(&mut collect)?.is_some() {
            pacer.step().await;
        }
        keys.sort(false);
        Ok(keys)
    }

    /// Changes the row with the key in the buffers, if its latest version satisfies the WHERE clause.
    async fn change_row(&mut self, plan: &ChangePlan, context: &Context<'_>, counts: &mut Counts) -> Result<()> {
        let (table, WriteBuffers { key, assigned, .. }) = (self.table, &mut *self.buffers);
        let (mut matched, mut changed) = (false, false);
        let edit = |row: RowRef, image: &mut Vec<u8>| {
            matched = plan.search.accepts(context, &Row::new(table.layout(), row))?;
            let edit = match &plan.update {
                _ if !matched => Edit::Skip,
                None => Edit::Delete,
                Some(update) => {
                    update.evaluate(table, row, context, counts.matched + 1, assigned)?;
                    update.build_image(table, row, assigned, image)?;
                    if image == row.image { Edit::Lock } else { Edit::Update }
                }
            };
            changed = matches!(edit, Edit::Update | Edit::Delete);
            Ok(edit)
        };
        if self.transaction.modify(table, key, edit).await? {
            counts.matched += u64::from(matched);
            counts.changed += u64::from(changed);
        }
        Ok(())
    }
}

impl Assignments {
    /// Each assignment sees the ones before it.
    #[inline]
    fn evaluate(
        &self,
        table: &Table,
        row: RowRef,
        context: &Context,
        row_number: u64,
        assigned: &mut Vec<FieldBuffer>,
    ) -> Result<()> {
        assigned.resize_with(assigned.len().max(self.list.len()), FieldBuffer::default);
        let mut size = RowSize::default();
        for (position, (column, value)) in self.list.iter().enumerate() {
            let (earlier, rest) = assigned.split_at_mut(position);
            let value = value.eval(context, &Row::new(table.layout(), row).with_assigned(earlier))?;
            rest[0].set(&value, &table.def().columns[*column], row_number, context.rules)?;
            size.count(rest[0].get())?;
        }
        Ok(())
    }

    #[inline]
    fn build_image(&self, table: &Table, row: RowRef, assigned: &[FieldBuffer], image: &mut Vec<u8>) -> Result<()> {
        image.clear();
        let (mut builder, mut size) = (table.layout().builder(image), RowSize::default());
        for (old, assignment) in table.layout().fields(row.image).zip(&self.last) {
            builder.push(size.count(assignment.map_or(old, |position| assigned[position].get()))?);
        }
        Ok(())
    }
}
