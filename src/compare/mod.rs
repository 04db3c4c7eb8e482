//! A server's part in `epochline verify`: it shows its data at an agreed moment, as hashes, and logs repairs.
//!
//! The client drives each step with a `COMPARE` statement. A session *pins* a cut, which keeps all later versions.
//! It then *settles* on a second one, which a replica moves back to the commit that applied its source's cut. All
//! hashes and rows are read there. The undo lists between the two say which keys may have a write on its way.

mod digest;
mod repair;
mod standing;
pub mod wire;

use std::collections::BTreeSet;
use std::sync::Arc;

use hashbrown::HashSet;
pub use standing::Server;

use self::wire::{Contents, Flux, Message, Request, TableFacts, Totals};
use crate::conflict::Rule;
use crate::error::{Code, Error, Result};
use crate::mysql::Put;
use crate::runtime;
use crate::schema::{TableKind, TableName};
use crate::store::Table;
use crate::txn::{Catalog, Cut, Engine, Snapshot, Span, TxnOptions, system};

const MAX_STAGED_BYTES: usize = 1 << 30;

/// What one session's COMPARE statements share.
#[derive(Default)]
pub struct Comparison {
    /// Of the first pin. It keeps the rows deleted since, whose stamps hold off the repairs of later rounds.
    anchor: Option<Snapshot>,
    pinned: Option<Cut>,
    span: Option<Span>,
    /// Of the last digest.
    buckets: Vec<u64>,
    /// The start of the next request's body.
    staged: Vec<u8>,
}

fn misplaced() -> Error {
    Error::new(Code::WRONG_ARGUMENTS, "This step of COMPARE is out of its place")
}

/// Lets the core's other work run now and then.
#[derive(Default)]
struct Turns(u32);

impl Turns {
    const ROWS: u32 = 1024;
    const LATCHES: u32 = 8;

    async fn one_of(&mut self, steps: u32) {
        self.0 += 1;
        if self.0 >= steps {
            self.0 = 0;
            runtime::yield_now().await;
        }
    }
}

impl Comparison {
    /// `options` are for a repair's transaction.
    pub async fn answer(
        &mut self,
        server: Server<'_>,
        request: Message<Request>,
        options: TxnOptions,
    ) -> Result<Vec<u8>> {
        let (engine, mut body) = (server.engine, std::mem::take(&mut self.staged));
        if body.len() + request.body.len() > MAX_STAGED_BYTES {
            return Err(Error::new(Code::TRANSACTION_TOO_LARGE, "A step of COMPARE takes at most 1 GiB"));
        }
        body.extend(request.body);
        Ok(match request.head {
            Request::Stage => {
                self.staged = body;
                Message::pack(&(), &[])
            }
            Request::Standing => Message::pack(&server.standing(None).await, &[]),
            Request::Nudge => Message::pack(&repair::nudge(engine).await?, &[]),
            Request::Pin { is_kept } => {
                (self.pinned, self.span) = (None, None);
                let cut = engine.cut_at_gci_end().await;
                let standing = server.standing(Some(&cut)).await;
                if is_kept {
                    self.anchor.get_or_insert_with(|| cut.snapshot.with_own(None));
                    self.pinned = Some(cut);
                }
                Message::pack(&standing, &[])
            }
            Request::Settle { follows, flux } => {
                let start = self.pinned.take().ok_or_else(misplaced)?;
                let mut span = Span { start, end: engine.cut_at_gci_end().await };
                if let Some((history, epoch)) = follows {
                    let catalog = span.end.catalog.clone();
                    span.end_at_last(|snapshot| {
                        let applied = standing::applied(&catalog, snapshot);
                        applied.iter().all(|applied| applied.history != history || applied.epoch <= epoch)
                    });
                }
                let (contents, keys) = contents(server, &span, flux).await;
                self.span = Some(span);
                Message::pack(&contents, &keys)
            }
            Request::Digest { table, grid } => {
                let (table, span) = self.table(&table)?;
                let (buckets, rows) = digest::buckets(table, span, grid, &body).await?;
                let sum = buckets.iter().fold(0, |sum: u64, &bucket| sum.wrapping_add(bucket));
                self.buckets = buckets;
                Message::pack(&Totals { rows, sum }, &[])
            }
            Request::Buckets => Message::pack(&self.buckets, &[]),
            Request::List { table, grid, buckets } => {
                let (table, span) = self.table(&table)?;
                Message::pack(&(), &digest::list(table, span, grid, &buckets).await?)
            }
            Request::Hash { table, grid } => {
                let (table, span) = self.table(&table)?;
                Message::pack(&(), &digest::hash(table, span, grid, &body).await?)
            }
            Request::Read { table } => {
                let (table, span) = self.table(&table)?;
                Message::pack(&(), &digest::read(table, span, &body).await?)
            }
            Request::Repair { table, adopts } => {
                let (table, span) = self.table(&table)?;
                Message::pack(&repair::repair(engine, table, span, adopts, &body, options).await?, &[])
            }
        })
    }

    fn table(&self, name: &TableName) -> Result<(&Arc<Table>, &Span)> {
        let span = self.span.as_ref().ok_or_else(misplaced)?;
        let table = Some(span.end.catalog.table(name)?).filter(|table| table.kind() == TableKind::User);
        Ok((table.ok_or_else(misplaced)?, span))
    }
}

fn user_tables(catalog: &Catalog) -> impl Iterator<Item = &Arc<Table>> {
    catalog.all_tables().filter(|table| table.kind() == TableKind::User)
}

/// The schema at the span's end, and for each of its tables in turn the keys that were written, counted.
async fn contents(server: Server<'_>, span: &Span, flux: Flux) -> (Contents, Vec<u8>) {
    let (before, now) = (&*span.start.catalog, &*span.end.catalog);
    let (mut tables, mut all_keys, mut turns) = (Vec::new(), Vec::new(), Turns::default());
    for table in user_tables(now) {
        tables.push(facts(server.engine, now, table));
        let mut keys = Vec::new();
        for partition in (0..table.partitions()).filter(|_| flux != Flux::None) {
            let (mut place, mut seen) = ((0, 0), HashSet::new());
            let (views, own_only) = (span.views(), flux == Flux::Own);
            let mut is_new = |id| seen.insert(id);
            while table
                .visit_written((partition, &mut place), views, own_only, &mut is_new, |key| keys.put_counted(key))
            {
                turns.one_of(1).await;
            }
        }
        all_keys.put_counted(&keys);
        turns.one_of(Turns::LATCHES).await;
    }
    let is_kept =
        |name: &TableName| before.table(name).ok().zip(now.table(name).ok()).is_some_and(|(a, b)| Arc::ptr_eq(a, b));
    let names = user_tables(before).chain(user_tables(now)).map(|table| &table.def().name);
    let databases = before.databases().chain(now.databases()).map(|database| &database.name);
    let contents = Contents {
        standing: server.standing(Some(&span.end)).await,
        databases: now.databases().filter(|database| !system::is_system_database(&database.name)).cloned().collect(),
        tables,
        altered_tables: names.filter(|name| !is_kept(name)).cloned().collect(),
        altered_databases: databases
            .filter(|name| before.database(name) != now.database(name))
            .cloned()
            .collect::<BTreeSet<_>>(),
    };
    (contents, all_keys)
}

fn facts(engine: &Engine, catalog: &Catalog, table: &Table) -> TableFacts {
    let (format, rule) = (table.format(), Rule::find(engine, catalog, &engine.rule_rows(), table.def()));
    TableFacts {
        def: table.def().clone(),
        estimated_rows: table.row_count_estimate() as u64,
        is_logged: format.is_logged,
        overwrites: format.latest_wins && (engine.has_source() || !(format.updated_only || format.minimal)),
        refreshes: rule.is_ok_and(|rule| rule.uses_epochs()),
    }
}
