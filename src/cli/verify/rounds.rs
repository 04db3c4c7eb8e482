//! The rounds of a comparison, and what each leaves open for the next.

use std::collections::{BTreeMap, BTreeSet};

use super::pair::{Keys, Matched, Pair};
use super::report::{DatabaseReport, Report, RowDifference, SideReport, Skipped, TableReport};
use super::rows::{self, Differences, Repairs, Rows};
use super::schema::{self, Flows};
use crate::cli::{CliResult, progress};
use crate::compare::wire::TableFacts;
use crate::error::Code;
use crate::schema::TableName;

/// Each side of a pair leads in half of them.
const ROUNDS: usize = 4;
const REPAIRING_ROUNDS: usize = 8;

pub struct Job {
    pub database: Option<String>,
    pub repairs: bool,
    pub max_keys: usize,
}

/// What is known of a table.
#[derive(Default)]
struct Findings {
    /// Whether `open_keys` are all that is left to compare.
    is_scanned: bool,
    open_keys: Keys,
    differences: Differences,
    examples: BTreeMap<Vec<u8>, RowDifference>,
    /// Rows that differed and do no longer, by kind.
    mended: [u64; 3],
    schema: Vec<String>,
    skipped: Option<String>,
    rows: u64,
    /// Whether a logged write makes both copies of its row equal, whatever they were.
    converges: bool,
    /// Why the last repair failed.
    obstacle: Option<String>,
}

impl Findings {
    fn is_open(&self) -> bool {
        !self.is_scanned || !self.open_keys.is_empty()
    }
}

struct Run<'a> {
    pair: &'a mut Pair,
    job: &'a Job,
    seed: u64,
    tables: BTreeMap<TableName, Findings>,
    /// Their differences, or `None` while they are being changed.
    databases: BTreeMap<String, Option<Vec<String>>>,
}

pub async fn run(pair: &mut Pair, job: &Job, report: &mut Report) -> CliResult<()> {
    pair.meet().await?;
    // Without pins, as a long lag would make them keep many old versions.
    pair.catch_up(false).await?;
    let mut run = Run { pair, job, seed: rand::random(), tables: BTreeMap::new(), databases: BTreeMap::new() };
    let done = run.rounds(report).await;
    run.sum_up(report, done.is_ok());
    done
}

impl Run<'_> {
    async fn rounds(&mut self, report: &mut Report) -> CliResult<()> {
        let rounds = if self.job.repairs { REPAIRING_ROUNDS } else { ROUNDS };
        let mut began = None;
        for round in 0..rounds {
            let matched = self.pair.match_epochs(round).await?;
            let (began, first_id) = (*began.get_or_insert(matched.pins[1].clock), matched.pins[0].server_id);
            if round == 0 {
                self.begin(&matched, report)?;
            }
            if let Some(side) = matched.unaccounted {
                report.may_be_lag.get_or_insert(format!(
                    "{} has a source, but it is not known how that is tied to {}",
                    self.pair.sides[side],
                    self.pair.sides[1 - side]
                ));
            }
            // The last two rounds only check, so that each side leads once after any repair.
            let repairs = self.job.repairs && round + 2 < rounds;
            let writer = (0..2).find(|&side| self.pair.ties[1 - side].brings_changes());
            let writer = writer.filter(|_| repairs && report.may_be_lag.is_none());
            if self.compare(&matched, writer.map(|writer| Repairs { writer, began, first_id })).await? {
                self.pair.deliver(writer.unwrap_or(0)).await?;
            }
            if !self.tables.values().any(Findings::is_open) && self.databases.values().all(Option::is_some) {
                break;
            }
        }
        let is_untied = !self.pair.ties.iter().any(|tie| tie.brings_changes());
        if self.job.repairs && is_untied && self.tables.values().any(|table| !table.differences.is_empty()) {
            report.notes.push(
                "Nothing was repaired, as neither gets the other's changes. Compare each with its source.".into(),
            );
        }
        Ok(())
    }

    /// Takes the objects that either side has now, or had a moment ago.
    fn begin(&mut self, matched: &Matched, report: &mut Report) -> CliResult<()> {
        let is_wanted = |database: &str| self.job.database.as_ref().is_none_or(|only| only == database);
        for (contents, side) in matched.contents.iter().zip(&self.pair.sides) {
            let standing = &contents.standing;
            report.sides.push(SideReport {
                address: side.to_string(),
                server_id: standing.server_id,
                epoch: standing.epoch,
            });
            let tables = contents.tables.iter().map(|table| &table.def.name).chain(&contents.altered_tables);
            let tables = tables.filter(|name| is_wanted(&name.database));
            self.tables.extend(tables.map(|name| (name.clone(), Findings::default())));
            let databases = contents.databases.iter().map(|def| &def.name).chain(&contents.altered_databases);
            self.databases.extend(databases.filter(|name| is_wanted(name)).map(|name| (name.clone(), None)));
        }
        match &self.job.database {
            Some(name) if self.databases.is_empty() => Err(format!("neither side has a database '{name}'").into()),
            _ => Ok(()),
        }
    }

    /// Returns whether it has sent repairs.
    async fn compare(&mut self, matched: &Matched, repairs: Option<Repairs>) -> CliResult<bool> {
        let Matched { contents, flux, .. } = matched;
        let flows = Flows::new(contents, self.pair.ties)?;
        for (name, found) in self.databases.iter_mut().filter(|(_, found)| found.is_none()) {
            let defs = contents.each_ref().map(|side| side.databases.iter().find(|def| def.name == *name));
            if flows.skips_database(name) {
                *found = Some(Vec::new());
            } else if !contents.iter().any(|side| side.altered_databases.contains(name)) {
                *found = Some(if defs == [None; 2] { Vec::new() } else { schema::database_differences(defs) });
            }
        }

        let by_name = contents.each_ref().map(|side| side.tables.iter().map(|it| (&it.def.name, it)));
        let by_name = by_name.map(BTreeMap::from_iter);
        let facts_of = |name: &TableName| by_name.each_ref().map(|side| side.get(name).copied());
        let size_of = |name: &TableName| facts_of(name).iter().flatten().map(|it| it.estimated_rows).max().unwrap_or(0);
        let total = self.tables.iter().filter(|(_, found)| !found.is_scanned).map(|(name, _)| size_of(name)).sum();
        let (mut display, mut done) = (progress::Display::new("comparing", "rows"), 0);
        let (no_keys, mut has_repaired) = (Keys::new(), false);
        for (name, found) in self.tables.iter_mut().filter(|(_, found)| found.is_open()) {
            display.show(done, total);
            done += if found.is_scanned { 0 } else { size_of(name) };
            let facts = facts_of(name);
            let close = |schema, skipped| Findings { is_scanned: true, schema, skipped, ..Findings::default() };
            if let Some(why) = flows.skips_table(name, facts) {
                *found = close(Vec::new(), Some(why));
                continue;
            }
            if contents.iter().any(|side| side.altered_tables.contains(name)) {
                *found = Findings::default();
                continue;
            }
            found.schema = match facts {
                [None, None] => Vec::new(),
                _ => schema::table_differences(facts.map(|it| it.map(|it| &it.def))),
            };
            let Some((first, second)) = facts[0].zip(facts[1]).filter(|(a, b)| schema::have_same_rows(&a.def, &b.def))
            else {
                *found = close(std::mem::take(&mut found.schema), None);
                continue;
            };
            let is_tied = self.pair.ties.iter().any(|tie| tie.brings_changes());
            let mut rows = Rows::new(&mut self.pair.sides, &first.def, size_of(name), self.seed)?;
            let fresh = found.compare(&mut rows, [first, second], flux.get(name).unwrap_or(&no_keys), is_tied).await?;
            let fresh: Vec<_> = fresh.iter().collect();
            let unnamed = fresh.iter().copied().filter(|key| !found.examples.contains_key(*key));
            let unnamed: Vec<_> = unnamed.take(self.job.max_keys.saturating_sub(found.examples.len())).collect();
            let described = rows.describe(&unnamed).await?;
            found.examples.extend(unnamed.into_iter().cloned().zip(described));
            if let Some(repairs) = repairs.filter(|_| !fresh.is_empty()) {
                has_repaired |= found.repair(&mut rows, &fresh, repairs, [first, second]).await?;
            }
        }
        Ok(has_repaired)
    }

    fn sum_up(self, report: &mut Report, is_complete: bool) {
        for (database, found) in self.databases {
            match found {
                None if is_complete => report.doubts.push(format!("database {database} kept being changed")),
                Some(schema) if !schema.is_empty() => report.databases.push(DatabaseReport { database, schema }),
                _ => {}
            }
        }
        for (name, mut found) in self.tables {
            if let Some(why) = found.skipped {
                report.skipped.push(Skipped { name, why });
                continue;
            }
            if !found.is_scanned && is_complete {
                report.doubts.push(format!("table {name} kept being changed"));
            }
            let busy = found.open_keys.iter().filter(|key| !found.differences.contains_key(*key)).count() as u64;
            if busy > 0 && !found.converges && is_complete {
                report.doubts.push(format!("{busy} rows of {name} always had a write on its way"));
            }
            report.compared_tables += u64::from(found.is_scanned);
            (report.compared_rows, report.busy_rows) = (report.compared_rows + found.rows, report.busy_rows + busy);
            report.notes.extend(found.obstacle.filter(|_| !found.differences.is_empty()));
            let repaired = found.mended.iter().sum();
            found.differences.values().for_each(|&(kind, _)| found.mended[kind as usize] += 1);
            let [changed, missing, extra] = found.mended;
            if changed + missing + extra > 0 || !found.schema.is_empty() {
                let rows = found.examples.into_values().collect();
                report.tables.push(TableReport { name, schema: found.schema, changed, missing, extra, repaired, rows });
            }
        }
    }
}

impl Findings {
    /// Compares what is open, but for the keys in `flux`. Returns the keys that differ.
    async fn compare(
        &mut self,
        rows: &mut Rows<'_>,
        facts: [&TableFacts; 2],
        flux: &Keys,
        is_tied: bool,
    ) -> CliResult<Keys> {
        self.converges = facts.iter().all(|it| it.overwrites) || facts.iter().any(|it| it.refreshes);
        let mut fresh = if self.is_scanned {
            let (still_open, settled): (Keys, Keys) =
                std::mem::take(&mut self.open_keys).into_iter().partition(|key| flux.contains(key));
            self.open_keys = still_open;
            let fresh = rows.compare_keys(&settled).await?;
            for key in settled.iter().filter(|key| !fresh.contains_key(*key)) {
                match self.differences.remove(key) {
                    Some((kind, _)) => self.mended[kind as usize] += 1,
                    None => self.rows += 1,
                }
            }
            fresh
        } else {
            let (fresh, count) = rows.compare_all(flux).await?;
            (self.is_scanned, self.open_keys, self.rows) = (true, flux.clone(), count);
            fresh
        };
        // Servers that do not get each other's changes may have given the same rows different hidden keys.
        if facts[0].def.primary_key.is_empty() && !is_tied {
            rows::cancel_equal_rows(&mut fresh);
            let is_whole_story = flux.is_empty() && self.differences.is_empty() && self.open_keys.is_empty();
            if !fresh.is_empty() && !is_whole_story {
                *self = Self::default();
                return Ok(Keys::new());
            }
        }
        let keys: BTreeSet<_> = fresh.keys().cloned().collect();
        self.differences.append(&mut fresh);
        Ok(keys)
    }

    /// Returns whether any repair may have been logged.
    async fn repair(
        &mut self,
        rows: &mut Rows<'_>,
        keys: &[&Vec<u8>],
        repairs: Repairs,
        facts: [&TableFacts; 2],
    ) -> CliResult<bool> {
        let name = &facts[0].def.name;
        if schema::unique_keys(&facts[0].def) != schema::unique_keys(&facts[1].def) {
            self.obstacle = Some(format!("{name} was not repaired, as its unique keys differ."));
            return Ok(false);
        }
        self.open_keys.extend(keys.iter().copied().cloned());
        let passing = [Code::DEADLOCK, Code::LOCK_WAIT_TIMEOUT, Code::TABLE_CHANGED, Code::DUPLICATE_ENTRY];
        self.obstacle = match rows.repair(keys, repairs).await {
            Ok(()) => None,
            Err(error) if passing.contains(&error.code()) => {
                Some(format!("{name} was not repaired: {}", error.message()))
            }
            Err(error) => return Err(error.into()),
        };
        Ok(true)
    }
}
