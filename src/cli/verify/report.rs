//! What a comparison has found, as text and as JSON.

use std::fmt::Write;
use std::time::Duration;

use indicatif::HumanCount;
use serde::{Serialize, Serializer};

use crate::epoch::Epoch;
use crate::inert;
use crate::schema::TableName;

/// Each is its exit code.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Equal = 0,
    Different = 1,
    #[default]
    Unknown = 2,
}

/// How the second side differs from the first.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Changed,
    Missing,
    Extra,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub verdict: Verdict,
    pub error: Option<String>,
    pub sides: Vec<SideReport>,
    pub compared_tables: u64,
    pub compared_rows: u64,
    /// Those that had a write on its way in every round.
    pub busy_rows: u64,
    pub seconds: f64,
    pub databases: Vec<DatabaseReport>,
    pub tables: Vec<TableReport>,
    pub skipped: Vec<Skipped>,
    /// What could not be compared.
    pub doubts: Vec<String>,
    /// Why differences prove nothing, if so.
    pub may_be_lag: Option<String>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct SideReport {
    pub address: String,
    pub server_id: u32,
    pub epoch: Epoch,
}

#[derive(Serialize)]
pub struct DatabaseReport {
    pub database: String,
    pub schema: Vec<String>,
}

#[derive(Serialize)]
pub struct TableReport {
    #[serde(flatten)]
    pub name: TableName,
    pub schema: Vec<String>,
    pub changed: u64,
    pub missing: u64,
    pub extra: u64,
    /// How many of those three are equal by now.
    pub repaired: u64,
    pub rows: Vec<RowDifference>,
}

#[derive(Serialize)]
pub struct RowDifference {
    pub kind: Kind,
    /// Without a primary key, all columns.
    #[serde(serialize_with = "as_object")]
    pub key: Vec<(String, Option<String>)>,
    /// Those that differ.
    pub columns: Vec<String>,
}

#[derive(Serialize)]
pub struct Skipped {
    #[serde(flatten)]
    pub name: TableName,
    pub why: String,
}

fn as_object<S: Serializer>(pairs: &[(String, Option<String>)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(name, value)| (name, value)))
}

impl TableReport {
    fn remaining_rows(&self) -> u64 {
        self.changed + self.missing + self.extra - self.repaired
    }

    fn add_lines(&self, lines: &mut Vec<String>) {
        let Self { name, changed, missing, extra, repaired, .. } = self;
        lines.extend(self.schema.iter().map(|difference| format!("{name}: {difference}")));
        let count = changed + missing + extra;
        if count > 0 {
            let repaired = if *repaired > 0 { format!("; {repaired} repaired") } else { String::new() };
            lines.push(format!("{name}: on the second, {changed} changed, {missing} missing, {extra} extra{repaired}"));
        }
        for RowDifference { kind, key, columns } in &self.rows {
            let part =
                |(name, value): &(String, Option<String>)| format!("{name}={}", value.as_deref().unwrap_or("NULL"));
            let (kind, key) =
                (["changed", "missing", "extra"][*kind as usize], key.iter().map(part).collect::<Vec<_>>());
            let columns = if columns.is_empty() { String::new() } else { format!("  (in {})", columns.join(", ")) };
            lines.push(format!("  {kind:<7}  {}{columns}", key.join(", ")));
        }
        if let Some(more @ 1..) = count.checked_sub(self.rows.len() as u64) {
            lines.push(format!("  and {} more; --max-keys names them", HumanCount(more)));
        }
    }
}

impl Report {
    pub fn conclude(&mut self, elapsed: Duration) {
        let differs = |table: &TableReport| table.remaining_rows() > 0 || !table.schema.is_empty();
        let is_different = !self.databases.is_empty() || self.tables.iter().any(differs);
        self.may_be_lag.take_if(|_| !is_different);
        if self.compared_tables == 0 && !self.skipped.is_empty() && self.tables.is_empty() && self.doubts.is_empty() {
            self.doubts.push("every table was skipped".into());
        }
        self.seconds = elapsed.as_secs_f64();
        self.verdict = match () {
            _ if self.error.is_some() || self.may_be_lag.is_some() => Verdict::Unknown,
            _ if is_different => Verdict::Different,
            _ if self.doubts.is_empty() => Verdict::Equal,
            _ => Verdict::Unknown,
        };
    }

    pub fn json(&self) -> String {
        let json = serde_json::to_string_pretty(self).expect("its only maps have text as keys");
        format!("{}\n", inert::json(&json))
    }

    pub fn text(&self) -> String {
        let mut lines = Vec::new();
        for DatabaseReport { database, schema } in &self.databases {
            lines.extend(schema.iter().map(|difference| format!("{database}: {difference}")));
        }
        self.tables.iter().for_each(|table| table.add_lines(&mut lines));
        lines.extend(self.skipped.iter().map(|Skipped { name, why }| format!("{name}: skipped, as {why}")));
        lines.extend(self.doubts.iter().map(|doubt| format!("Not compared: {doubt}.")));
        lines.extend(self.may_be_lag.iter().map(|why| format!("These differences may be lag: {why}.")));
        lines.extend(self.notes.iter().cloned());
        if let ([first, second], None) = (&self.sides[..], &self.error) {
            lines.push(self.summary(first, second));
        }
        lines.iter().map(|line| format!("{}\n", inert::text(line))).collect()
    }

    fn summary(&self, first: &SideReport, second: &SideReport) -> String {
        let repaired: u64 = self.tables.iter().map(|table| table.repaired).sum();
        let counted = |count, noun| format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" });
        let mut line = match self.verdict {
            Verdict::Equal if repaired > 0 => format!("Equal after repairing {}", counted(repaired, "row")),
            Verdict::Equal => "Equal".into(),
            Verdict::Different => "Different".into(),
            Verdict::Unknown => "Could not tell".into(),
        };
        let [rows, tables] = [counted(self.compared_rows, "row"), counted(self.compared_tables, "table")];
        let [first, second] = [first, second].map(|side| format!("{} at epoch {}", side.address, side.epoch));
        let _ = write!(line, ": compared {rows} in {tables} of {first} and {second}, in {:.1} s.", self.seconds);
        if self.busy_rows > 0 {
            let _ =
                write!(line, " Left out {} with a write on its way in every round.", counted(self.busy_rows, "row"));
        }
        line
    }
}
