//! Runs a plan in a session.
//!
//! Point reads and writes run inline. Everything else is boxed, to keep their future small.

use std::pin::pin;

use super::arguments::{Arguments, Params};
use super::plan::{Action, Plan};
use super::session::Session;
use super::write::{InsertPlan, OnDuplicate, RowSource, Writer};
use crate::error::Result;
use crate::mysql::{Outcome, ResultSink};

impl Session {
    pub(super) async fn run(
        &mut self,
        plan: &Plan,
        arguments: Arguments<'_>,
        sink: &mut impl ResultSink,
    ) -> Result<Outcome> {
        self.login.access.check(&plan.needs)?;
        self.tally.count_plan(plan);
        if plan.views.iter().any(super::admin::is_process_list) {
            Box::pin(self.gather_processes()).await;
        }
        let (mut params, environment) = (Params::new(), self.environment.clone());
        arguments.decode(plan.param_count, &mut params)?;
        if let Action::Insert(InsertPlan { on_duplicate: OnDuplicate::Update(_), rows, .. }) = &plan.action {
            arguments.decode_after_rows(rows.last().map_or(0, |row| row.params.end), &mut params)?;
        }
        let inputs = if plan.inputs.is_empty() {
            Vec::new()
        } else {
            self.hang_up.clone().watch(Box::pin(self.inputs(plan, &params)).as_mut()).await?
        };
        match &plan.action {
            Action::Select(select) => {
                self.is_query = select.into.is_empty();
                let context = plan.context(&params, &inputs, &environment);
                if !self.try_point(plan, select, &context, sink)? {
                    let result = Box::pin(self.select(plan, select, &context, sink)).await;
                    self.buffers.frame.recycle();
                    return result;
                }
            }
            Action::Insert(insert) => {
                let (table, hang_up, savepoint) =
                    (self.changed_table(plan)?, self.hang_up.clone(), self.begin_writing()?);
                let mut writer = Writer { session: self, plan, table: &table };
                let result = hang_up
                    .watch(pin!(writer.insert(insert, arguments, &mut params, &inputs, &environment, sink)))
                    .await;
                result.iter().for_each(|(outcome, generated)| self.note_outcome(outcome, *generated));
                let result = self.end_statement(result, savepoint).await;
                if let RowSource::File(_) = insert.source {
                    // The client takes no answer before it has sent all of its file.
                    while Box::pin(sink.read_file(&mut Vec::new())).await? {}
                }
                let (outcome, generated) = result?;
                self.last_insert_id = generated.unwrap_or(self.last_insert_id);
                return Ok(outcome);
            }
            Action::Change(change) => {
                let (table, hang_up, savepoint) =
                    (self.changed_table(plan)?, self.hang_up.clone(), self.begin_writing()?);
                let (mut writer, context) =
                    (Writer { session: self, plan, table: &table }, plan.context(&params, &inputs, &environment));
                let result = hang_up.watch(pin!(writer.change(change, &context))).await;
                result.iter().for_each(|outcome| self.note_outcome(outcome, None));
                return self.end_statement(result, savepoint).await;
            }
            Action::Explain(explanation) => explanation.send(self.variables.results_charset, sink),
            Action::Do(scalars) => {
                let context = plan.context(&params, &inputs, &environment);
                scalars.iter().try_for_each(|scalar| scalar.eval_constant(&context).map(drop))?;
            }
            Action::Set(settings) => {
                Box::pin(self.set(settings, &plan.context(&params, &inputs, &environment))).await?
            }
            Action::Control(control) => self.control(control).await?,
        }
        Ok(Outcome::default())
    }
}
