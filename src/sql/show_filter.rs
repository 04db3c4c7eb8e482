//! The LIKE and WHERE of SHOW.

use super::admin::report::Report;
use super::bind::{Binder, Clause, Gathered};
use super::query::{Frame, Item, Names, Origin, TableLabel};
use super::scalar::{Context, Row};
use super::session::Session;
use super::shape::Shape;
use crate::error::{Error, Result};
use crate::schema::{Column, TableName};
use crate::syntax::{self, Encoding, Filter};
use crate::value::Charset;

impl Session {
    pub(super) fn filter_report(&self, report: &mut Report, filter: &Filter) -> Result<()> {
        let condition = match filter {
            Filter::All => return Ok(()),
            Filter::Like(pattern) => return report.like(pattern),
            Filter::Where(condition) => condition,
        };
        let encoding = Encoding { client: Charset::Utf8mb4, ..self.encoding() };
        let catalog = self.services.engine.catalog();
        let mut binder = Binder::new(&catalog, &self.login.access, self.database.as_deref(), true);
        let item = |column: Column| {
            let scalar = binder.computed(Origin::Fixed(Shape::of_column(&column)), false);
            Item::computed(column.name, scalar)
        };
        let items = report.def(TableName::new("", "")).columns.into_iter().map(item).collect();
        let label = TableLabel { database: String::new(), name: String::new() };
        (binder.scope().names, binder.has_rows) = (Names::of_table(label.into(), items, Vec::new()), true);
        let condition = binder.bind(syntax::parse_condition(condition.as_bytes(), encoding)?, Clause::Where)?;
        let Gathered { inputs, subqueries, frame_size, set_count, .. } = binder.gathered;
        if binder.param_count > 0 || !subqueries.is_empty() {
            return Err(Error::unsupported("parameters and subqueries in SHOW"));
        }

        let mut bytes = 0;
        let inputs: Vec<_> =
            inputs.iter().map(|input| self.immediate_input(input, &mut bytes)).collect::<Result<_>>()?;
        let sets = std::iter::repeat_with(Default::default).take(set_count).collect();
        let context = Context { params: &[], inputs: &inputs, sets, rules: self.environment.rules(false) };
        let (mut frame, mut kept) = (Frame::default(), Vec::new());
        frame.make_room(frame_size);
        for values in report.values() {
            values.into_iter().enumerate().for_each(|(slot, value)| frame.set_value(slot, value));
            kept.push(condition.truth(&context, &Row::of_frame(&frame))? == Some(true));
        }
        report.retain(kept);
        Ok(())
    }
}
