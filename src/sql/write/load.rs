//! LOAD DATA LOCAL: inserts the lines of a file as the client sends it.

use std::borrow::Cow;

use super::Writer;
use super::assignments::{Assignment, RowSize};
use super::delimited::{Line, Splitter};
use super::insert::Progress;
use super::insert_plan::InsertPlan;
use crate::error::{Code, Error, Result};
use crate::mysql::{MAX_ALLOWED_PACKET, ResultSink};
use crate::schema::TableDef;
use crate::sql::admin::Scope;
use crate::sql::bind::{Binder, Clause};
use crate::sql::query::{Origin, Slot};
use crate::sql::scalar::{Context, FieldBuffer, Scalar};
use crate::sql::shape::Shape;
use crate::syntax::tree::{FileFormat, Load, LoadField};
use crate::value::{Charset, Collation, ColumnType, Datum};

/// Escapes may double the size of the largest row.
const MAX_LINE_BYTES: usize = 2 * MAX_ALLOWED_PACKET;

pub struct LoadPlan {
    file: Vec<u8>,
    /// Without one, that of the current database.
    charset: Option<Charset>,
    format: FileFormat,
    ignored_lines: u64,
    /// For each field of a line, its slot, and whether it is the next assignment's value or only a variable's.
    fields: Vec<(usize, bool)>,
}

impl LoadPlan {
    /// Also returns the assignments of a row: those of the fields, then those of SET.
    pub fn new(load: Load, def: &TableDef, binder: &mut Binder) -> Result<(Self, Vec<Assignment>)> {
        let Load { file, charset, format, ignored_lines, fields: listed, assignments } = load;
        let shape = Shape::text(u16::MAX.into(), charset.map_or(def.collation, Charset::literal_collation)).or_null();
        let target = |field| match field {
            LoadField::Column(name) => binder.target_column(&name).map(Ok),
            LoadField::Variable(name) => Ok(Err(name)),
        };
        let mut targets = listed.into_iter().map(target).collect::<Result<Vec<_>>>()?;
        if targets.is_empty() {
            targets.extend((0..def.columns.len()).map(Ok));
        }
        let (mut fields, mut list) = (Vec::new(), Vec::<(usize, Option<Scalar>)>::new());
        binder.assigned = vec![None; def.columns.len()];
        for target in targets {
            let value = binder.computed(Origin::Fixed(shape), false);
            if let Some(Slot::Value(slot)) = value.slot() {
                fields.push((slot, target.is_ok()));
            }
            match target {
                Ok(column) => {
                    binder.assigned[column] = Some(list.len());
                    list.push((column, Some(value)));
                }
                Err(name) => binder.line_variables.push((name, value)),
            }
        }
        for (name, expr) in assignments {
            list.push(binder.assignment(binder.target_column(&name)?, expr, list.len(), Clause::Values)?);
        }
        Ok((Self { file, charset, format, ignored_lines, fields }, list))
    }
}

impl Writer<'_> {
    /// After an error, the rest of the file is still to be read from the client.
    pub(super) async fn load(
        &mut self,
        plan: &InsertPlan,
        load: &LoadPlan,
        context: &Context<'_>,
        progress: &mut Progress,
        sink: &mut impl ResultSink,
    ) -> Result<()> {
        let collation = match load.charset {
            Some(charset) => charset.literal_collation(),
            None => self.session.database_collation(Scope::Default),
        };
        self.session.buffers.frame.make_room(self.plan.frame_size);
        let (hang_up, mut input, mut line) = (self.session.hang_up.clone(), Vec::new(), Line::default());
        let (mut ignored, mut tried_bytes, mut is_last) = (0, 0, false);
        hang_up.shield(sink.ask_for_file(&load.file)).await?;
        while !is_last {
            is_last = !hang_up.shield(sink.read_file(&mut input)).await?;
            hang_up.check()?;
            // A line that spans many pieces is not read anew for each.
            if input.len() < 2 * tried_bytes && !is_last {
                continue;
            }
            let mut splitter = Splitter { format: &load.format, rest: &input, is_last };
            while ignored < load.ignored_lines && splitter.ignore_line() {
                ignored += 1;
            }
            while ignored == load.ignored_lines && splitter.line(load.fields.len(), &mut line) {
                progress.records += 1;
                self.assign_line((plan, load), &line, collation, context, progress.records)?;
                self.store(plan, context, progress).await?;
                if line.has_more {
                    let message = format!(
                        "Row {} was truncated; it contained more data than there were input columns",
                        progress.records
                    );
                    context.rules.complain(Error::new(Code::TOO_MANY_FIELDS, message))?;
                }
            }
            tried_bytes = splitter.rest.len();
            input.drain(..input.len() - tried_bytes);
            if tried_bytes > MAX_LINE_BYTES {
                return Err(Error::new(
                    Code::ROW_TOO_LARGE,
                    "A line of the file is over 128 MiB; check LINES TERMINATED BY and ENCLOSED BY",
                ));
            }
        }
        Ok(())
    }

    fn assign_line(
        &mut self,
        (plan, load): (&InsertPlan, &LoadPlan),
        line: &Line,
        collation: Collation,
        context: &Context,
        row_number: u64,
    ) -> Result<()> {
        let (row, rules, mut number, mut size) = (&plan.rows[0], context.rules, 0, RowSize::default());
        let assigned = &mut self.session.buffers.assigned;
        assigned.resize_with(assigned.len().max(row.list.len()), FieldBuffer::default);
        for (position, &(slot, is_assigned)) in load.fields.iter().enumerate() {
            let (field, buffers) = (line.field(position), &mut self.session.buffers);
            buffers.frame.set_value(
                slot,
                field.flatten().map_or(Datum::Null, |text| Datum::Text(Cow::Borrowed(text), collation)),
            );
            if !is_assigned {
                continue;
            }
            let (column, buffer) = (&self.table.def().columns[row.list[number].0], &mut buffers.assigned[number]);
            let takes_time = !column.nullable && matches!(column.ty, ColumnType::Timestamp { .. });
            match field {
                None => {
                    rules.complain(Error::new(
                        Code::TOO_FEW_FIELDS,
                        format!("Row {row_number} doesn't contain data for all columns"),
                    ))?;
                    if takes_time { buffer.set_now(column, rules)? } else { buffer.set_zero(column, column.nullable) }
                }
                Some(None) if takes_time => buffer.set_now(column, rules)?,
                Some(None) if !column.nullable && !column.auto_increment => {
                    let message = format!(
                        "Column set to default value; NULL supplied to NOT NULL column '{}' at row {row_number}",
                        column.name
                    );
                    rules.complain(Error::new(Code::NULL_LOADED, message))?;
                    buffer.set_zero(column, false);
                }
                Some(_) => self.assign_one((row, number), false, context, row_number, &mut size)?,
            }
            number += 1;
        }
        (number..row.list.len())
            .try_for_each(|number| self.assign_one((row, number), false, context, row_number, &mut size))
    }
}
