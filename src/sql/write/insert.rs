//! Runs an INSERT or a REPLACE.

use super::assignments::{RowSize, check_default};
use super::insert_plan::{InsertPlan, InsertRow, OnDuplicate, RowSource};
use super::numbering::Numbering;
use super::{Buffers, Writer, info};
use crate::error::{Code, Error, Result};
use crate::mysql::{Outcome, ResultSink};
use crate::sql::arguments::{Arguments, Params};
use crate::sql::lookup::Pacer;
use crate::sql::query::{Block, Slot};
use crate::sql::scalar::{Context, FieldBuffer, Row};
use crate::sql::select::gather;
use crate::value::{Datum, Environment, Rules, Value};

/// How far a statement that inserts has come.
pub struct Progress {
    pub numbering: Numbering,
    /// The rows so far, the present one included.
    pub records: u64,
    pub inserted: u64,
    /// By REPLACE.
    pub deleted: u64,
    /// The rows that ON DUPLICATE KEY UPDATE met, and those of them that it changed.
    pub met: u64,
    pub updated: u64,
    pub pacer: Pacer,
}

impl Writer<'_> {
    /// Returns the outcome, and the first AUTO_INCREMENT value that was generated.
    pub async fn insert<'v>(
        &mut self,
        plan: &InsertPlan,
        arguments: Arguments<'v>,
        params: &mut Params<'v>,
        inputs: &[Value],
        environment: &Environment,
        sink: &mut impl ResultSink,
    ) -> Result<(Outcome, Option<u64>)> {
        let (mut rows, rules) = (arguments.rows(&plan.rows), environment.rules(!plan.ignore));
        // These are the parser's warnings, which an execution of a prepared statement does not repeat.
        for _ in (0..plan.old_style_values).filter(|_| matches!(arguments, Arguments::Lifted(..))) {
            rules.warn(Error::new(Code::DEPRECATED, "'VALUES function' is deprecated. Please use an alias instead"));
        }
        if !matches!(plan.source, RowSource::File(_)) {
            let left_out = self.table.def().columns.iter().zip(&plan.given).filter(|(_, given)| given.is_none());
            left_out.map(|(column, _)| column).try_for_each(|column| check_default(column, rules))?;
        }
        let row_count = matches!(plan.source, RowSource::Values).then(|| rows.count() as u64);
        self.session.services.admin.refresh_numbering(&mut self.session.variables);
        let (numbering, pacer) = (Numbering::new(&self.session.variables, row_count), Pacer::default());
        let mut progress = Progress { numbering, records: 0, inserted: 0, deleted: 0, met: 0, updated: 0, pacer };
        match &plan.source {
            RowSource::Values => {
                // Of one row alone, a NULL is an error whatever the sql_mode.
                let refuses_null = row_count == Some(1) && !plan.ignore;
                while let Some(row) = rows.next(params)? {
                    let context = self.plan.context(params, inputs, environment);
                    self.assign(row, refuses_null, &context, &mut progress)?;
                    self.store(plan, &context, &mut progress).await?;
                }
            }
            RowSource::Query(block, slots) => {
                Box::pin(self.insert_selected(
                    plan,
                    (block, slots),
                    &self.plan.context(params, inputs, environment),
                    &mut progress,
                ))
                .await?
            }
            RowSource::File(load) => {
                Box::pin(self.load(plan, load, &self.plan.context(params, inputs, environment), &mut progress, sink))
                    .await?
            }
        }
        Ok((self.outcome(plan, &progress, rules), progress.numbering.first_generated))
    }

    #[inline]
    fn outcome(&self, plan: &InsertPlan, progress: &Progress, rules: Rules) -> Outcome {
        let &Progress { ref numbering, records, inserted, deleted, met, updated, .. } = progress;
        let (touched, warnings) = (if self.session.login.found_rows { met } else { updated }, rules.warning_count());
        let duplicates = if plan.ignore { records - inserted - updated } else { deleted + touched };
        let info = match plan.source {
            RowSource::Values if records == 1 => String::new(),
            RowSource::File(_) => info(&[
                ("Records", records),
                ("Deleted", deleted),
                ("Skipped", records - inserted),
                ("Warnings", warnings),
            ]),
            _ => info(&[("Records", records), ("Duplicates", duplicates), ("Warnings", warnings)]),
        };
        let last_insert_id = if matches!(plan.source, RowSource::File(_)) {
            0
        } else {
            numbering.first_generated.unwrap_or(numbering.latest)
        };
        Outcome { affected_rows: inserted + deleted + updated + touched, last_insert_id, info }
    }

    /// The query is done before the first row goes in, so it may read the same table.
    async fn insert_selected(
        &mut self,
        plan: &InsertPlan,
        (block, slots): (&Block, &[Slot]),
        context: &Context<'_>,
        progress: &mut Progress,
    ) -> Result<()> {
        let (mut reads, statement, locks) = (self.session.reads(self.plan, true)?, (self.plan, block), self.plan.locks);
        let (transaction, buffers) = self.parts();
        let rows = gather(statement, usize::MAX, context, &mut reads, &mut buffers.frame, locks.then_some(transaction))
            .await?;
        drop(reads);
        for values in rows.iter() {
            values.restore(slots, &mut self.session.buffers.frame);
            self.assign(&plan.rows[0], false, context, progress)?;
            self.store(plan, context, progress).await?;
        }
        Ok(())
    }

    #[inline]
    fn assign(
        &mut self,
        row: &InsertRow,
        refuses_null: bool,
        context: &Context,
        progress: &mut Progress,
    ) -> Result<()> {
        progress.records += 1;
        let mut size = RowSize::default();
        (0..row.list.len())
            .try_for_each(|number| self.assign_one((row, number), refuses_null, context, progress.records, &mut size))
    }

    /// Evaluates one of a row's assignments into its field.
    #[inline]
    pub(super) fn assign_one(
        &mut self,
        (row, number): (&InsertRow, usize),
        refuses_null: bool,
        context: &Context,
        row_number: u64,
        size: &mut RowSize,
    ) -> Result<()> {
        let (Buffers { assigned, frame, .. }, (column, value)) = (&mut self.session.buffers, &row.list[number]);
        assigned.resize_with(assigned.len().max(row.list.len()), FieldBuffer::default);
        let ((earlier, rest), column) = (assigned.split_at_mut(number), &self.table.def().columns[*column]);
        let (field, row) = (&mut rest[0], Row::default().with_assigned(earlier).with_values(&frame.values));
        match value.as_ref().map(|value| value.eval(context, &row)).transpose()? {
            None | Some(Datum::Null) if column.auto_increment => field.is_null = true,
            None => check_default(column, context.rules).and_then(|()| field.set_default(column, context.rules))?,
            Some(value) => field.set(
                &value,
                column,
                row_number,
                if refuses_null && value.is_null() { Rules::STRICT } else { context.rules },
            )?,
        }
        size.count(field.get()).map(drop)
    }

    /// Builds the row from its assigned fields, and puts it into the table.
    #[inline]
    pub(super) async fn store(
        &mut self,
        plan: &InsertPlan,
        context: &Context<'_>,
        progress: &mut Progress,
    ) -> Result<()> {
        self.build_image(plan, context.rules, progress)?;
        let (table, (transaction, buffers)) = (self.table, self.parts());
        let stored = match &plan.on_duplicate {
            OnDuplicate::Fail => transaction.insert(table, &buffers.image).await.map(|()| true),
            on_duplicate => Box::pin(self.insert_or_else(on_duplicate, context, progress)).await,
        };
        match stored {
            Ok(true) => {
                progress.inserted += 1;
                progress.numbering.confirm();
            }
            Ok(false) => {}
            Err(error) if plan.ignore && error.code() == Code::DUPLICATE_ENTRY => context.rules.warn(error),
            Err(error) => return Err(error),
        }
        progress.pacer.step().await;
        Ok(())
    }

    #[inline]
    fn build_image(&mut self, plan: &InsertPlan, rules: Rules, progress: &mut Progress) -> Result<()> {
        let Buffers { image, field: spare, assigned, .. } = &mut self.session.buffers;
        image.clear();
        let (mut builder, mut size) = (self.table.layout().builder(image), RowSize::default());
        for (column, given) in self.table.def().columns.iter().zip(&plan.given) {
            let field = match given {
                Some(number) => &mut assigned[*number],
                None => {
                    spare.set_default(column, rules)?;
                    spare.is_null |= column.auto_increment;
                    &mut *spare
                }
            };
            if column.auto_increment {
                progress.numbering.fill(field, column, progress.records, self.table)?;
            }
            builder.push(size.count(field.get())?);
        }
        Ok(())
    }
}
