//! A statement's warnings: their count in its answer, and SHOW WARNINGS after it.

use super::session::Session;
use super::shape::{Shape, send};
use crate::error::Result;
use crate::mysql::{ColumnInfo, Outcome, ResultSink};
use crate::syntax::ShowWarnings;
use crate::value::{Collation, ColumnType, Level, Value};

impl Session {
    /// An error joins the statement's warnings, and what `LAST_INSERT_ID(n)` was given takes effect.
    #[inline]
    pub(super) fn conclude(&mut self, result: Result<Outcome>, sink: &mut impl ResultSink) -> Result<Outcome> {
        if let Err(error) = &result {
            self.environment.report(Level::Error, error.clone());
        }
        self.last_insert_id = self.environment.insert_id.get().unwrap_or(self.last_insert_id);
        let is_query = std::mem::take(&mut self.is_query);
        self.row_count = result.as_ref().ok().filter(|_| !is_query).map(|outcome| outcome.affected_rows);
        sink.warnings(self.environment.take_unreported());
        result.map(|outcome| Outcome {
            last_insert_id: self.environment.insert_id.get().unwrap_or(outcome.last_insert_id),
            ..outcome
        })
    }

    /// Passes on the variables that conversions depend on.
    pub(super) fn configure_environment(&self) {
        self.environment.configure(self.variables.settings());
    }

    pub(super) fn show_warnings(&self, show: ShowWarnings, sink: &mut impl ResultSink) {
        let charset = self.variables.results_charset;
        let column = |name: &str, shape: Shape| ColumnInfo { name: name.into(), ..shape.column_info(charset) };
        let mut warnings = self.environment.warnings();
        warnings.retain(|(level, _)| !show.errors_only || *level == Level::Error);
        let Some(window) = show.window else {
            let (name, count) = match show.errors_only {
                true => ("@@session.error_count", warnings.len() as u64),
                false => ("@@session.warning_count", self.environment.warning_count()),
            };
            sink.columns(&[column(name, Shape::UNSIGNED.or_null())]);
            send(&Value::Int(count.into()), charset, sink);
            return;
        };
        let text = |chars| Shape::text(chars, Collation::Utf8mb4AiCi);
        let code = Shape { chars: 5, ..Shape::computed(ColumnType::Int { bytes: 4, unsigned: true }) };
        sink.columns(&[column("Level", text(7)), column("Code", code), column("Message", text(512))]);
        for (level, error) in warnings.iter().take(window.end).skip(window.start) {
            for value in
                [Value::text(format!("{level:?}")), Value::Int(error.code().0.into()), Value::text(error.message())]
            {
                send(&value, charset, sink);
            }
        }
    }
}
