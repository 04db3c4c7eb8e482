//! Runs a join as nested loops, each of which reads an index, a whole table or a hash table.
//!
//! A table that is read again and again without a primary key is first read directly. Once that has cost
//! as much as reading all of it, it is copied into a hash table.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::frame::Frame;
use super::hash_index::{Candidates, HashIndex};
use super::held::RowList;
use super::join_plan::{Direct, Fill, Hidden, Holding, Join, Level};
use super::run::{Coerced, Output, Run};
use crate::error::{Code, Error, Result};
use crate::sql::lookup::{Cursor, Lookup};
use crate::sql::scalar::{Context, Row};
use crate::store::{Edit, RowRef, Table};
use crate::syntax::tree::Lock;
use crate::value::{Collation, Datum};

/// Opening an index costs about as much as copying this many rows of a scan, and each row that it finds this many.
const OPENING_ROWS: usize = 32;
const FOUND_ROW_ROWS: usize = 4;

/// What a level or a subquery keeps from one reading to the next.
#[derive(Default)]
pub struct Held {
    pub rows: RowList,
    pub index: Option<HashIndex>,
    pub is_filled: bool,
    /// What reading the table directly has cost so far, in rows, and the table's size once that matters.
    spent: usize,
    table_rows: Option<usize>,
}

enum Reading<'a> {
    /// The row with the key in [`Run::key`].
    Key(&'a Direct),
    Cursor(&'a Direct, Cursor<'a>),
    Held(&'a Holding, Candidates),
    Done,
}

struct Loop<'a> {
    reading: Reading<'a>,
    matched: bool,
}

pub struct Joiner<'a> {
    join: &'a Join,
    /// The open loops, from the outermost.
    loops: SmallVec<[Loop<'a>; 2]>,
    /// Whether the innermost open loop is at a row that has passed.
    descends: bool,
    /// Whether the rows come as ORDER BY wants them. Known from the first row on.
    pub ordered: bool,
    backwards: bool,
}

impl<'a> Joiner<'a> {
    /// `backwards` reverses the order of an ordered join.
    pub async fn new(join: &'a Join, backwards: bool, run: &mut Run<'a>) -> Result<Self> {
        for holding in join.levels.iter().filter_map(|level| level.holding.as_ref()) {
            if holding.is_correlated {
                run.held[holding.number].is_filled = false;
            }
        }
        let descends = run.passes(&join.precondition).await?;
        Ok(Self { join, loops: SmallVec::new(), descends, ordered: false, backwards })
    }

    /// Puts the next row into the frame. False after the last.
    #[inline]
    pub async fn next(&mut self, run: &mut Run<'a>) -> Result<bool> {
        loop {
            if std::mem::take(&mut self.descends) {
                let Some(level) = self.join.levels.get(self.loops.len()) else { return Ok(true) };
                run.prepare(&level.opening).await?;
                if let Some(list) = level.direct.as_ref().and_then(|direct| direct.path.as_ref()?.list()) {
                    run.gather(list).await?;
                }
                let reading = match self.open_directly(level, run)? {
                    Some(reading) => reading,
                    None => open_held(level, run).await?,
                };
                self.loops.push(Loop { reading, matched: false });
            }
            let Some(depth) = self.loops.len().checked_sub(1) else { return Ok(false) };
            let (level, innermost) = (&self.join.levels[depth], &mut self.loops[depth]);
            run.pacer.step().await;
            if innermost.reading.advance(level, run)? {
                if !run.passes(&level.matching).await? {
                    continue;
                }
                if let (Some(lock), Some(direct), Some(_)) = (self.join.lock, &level.direct, &run.transaction)
                    && !matches!(innermost.reading, Reading::Held(..))
                    && !lock_row(lock, level, direct, run).await?
                {
                    continue;
                }
            } else if level.is_outer && !innermost.matched {
                innermost.reading = Reading::Done;
                run.frame.set_null(&level.slots);
            } else {
                self.loops.truncate(depth);
                continue;
            }
            innermost.matched = true;
            self.descends = run.passes(&level.afterwards).await?;
        }
    }

    #[inline]
    fn open_directly(&mut self, level: &'a Level, run: &mut Run<'a>) -> Result<Option<Reading<'a>>> {
        let Some(direct) = &level.direct else { return Ok(None) };
        let (table, row) = (&run.reads.tables[direct.table], Row::of_frame(run.frame));
        if direct.point_key(table, run.context, &row, &mut run.key)? {
            self.ordered |= self.loops.is_empty() && self.join.is_ordered();
            return Ok(Some(Reading::Key(direct)));
        }
        if let Some(holding) = &level.holding {
            let Held { spent, table_rows, .. } = &mut run.held[holding.number];
            if *spent > 0 && *spent >= *table_rows.get_or_insert_with(|| table.row_count_estimate()) {
                return Ok(None);
            }
            *spent += OPENING_ROWS;
        }
        let mut lookup = match &direct.path {
            Some(path) => path.lookup(table, run.context, &row, &run.held)?,
            None => Lookup::everything(),
        };
        if self.loops.is_empty() {
            self.ordered = lookup.ordered;
            if self.backwards {
                lookup.turn_around();
            }
        }
        Ok(Some(Reading::Cursor(direct, Cursor::new(run.reads.snapshot(), table, lookup))))
    }
}

#[inline]
async fn open_held<'a>(level: &'a Level, run: &mut Run<'a>) -> Result<Reading<'a>> {
    let holding = level.holding.as_ref().expect("what is not read directly is held");
    if !run.held[holding.number].is_filled {
        Box::pin(fill(holding, run)).await?;
    }
    let candidates = match &run.held[holding.number].index {
        Some(index) => index.find(&holding.keys, run.context, &Row::of_frame(run.frame), &mut run.key)?,
        None => Some(Candidates::From(0)),
    };
    Ok(Reading::Held(holding, candidates.unwrap_or(Candidates::NONE)))
}

async fn fill<'a>(holding: &'a Holding, run: &mut Run<'a>) -> Result<()> {
    let mut rows = run.release(holding.number);
    match &holding.fill {
        Fill::Join(join) => {
            let mut joiner = Joiner::new(join, false, run).await?;
            while joiner.next(run).await? {
                rows.save(&holding.slots, run.frame)?;
            }
        }
        Fill::Queries(blocks, _) if blocks.len() == 1 => run.block(&blocks[0], usize::MAX, &mut rows).await?,
        Fill::Queries(blocks, columns) => {
            let mut coerced = Coerced::new(columns, run.context, &mut rows);
            for block in blocks {
                run.block(block, usize::MAX, &mut coerced).await?;
            }
        }
        Fill::View(view, columns) => {
            let mut coerced = Coerced::new(columns, run.context, &mut rows);
            for values in &run.reads.views[*view] {
                coerced.row(values.iter().map(|value| Ok(value.borrowed())), run.context)?;
                run.pacer.step().await;
            }
        }
    }
    let index = match holding.keys.is_empty() {
        true => None,
        false => Some(HashIndex::new(&holding.keys, &rows, &holding.slots, run).await?),
    };
    run.hold(holding.number, rows, index)
}

impl Reading<'_> {
    /// Puts the next row of one loop into the frame.
    #[inline]
    fn advance(&mut self, level: &Level, run: &mut Run) -> Result<bool> {
        match self {
            Self::Cursor(direct, cursor) => {
                if let Some(holding) = &level.holding {
                    run.held[holding.number].spent += if direct.path.is_some() { FOUND_ROW_ROWS } else { 1 };
                }
                let table = &run.reads.tables[direct.table];
                let load = |row: RowRef| {
                    direct.load(table, row, run.frame, Some(&mut run.key));
                    Ok(())
                };
                Ok(cursor.next(load)?.is_some())
            }
            Self::Key(direct) => {
                let (table, direct) = (&run.reads.tables[direct.table], *direct);
                *self = Self::Done;
                let load =
                    |row: Option<RowRef>| row.map(|row| direct.load(table, row, run.frame, Some(&mut run.spare)));
                Ok(run.reads.snapshot().read(table, &run.key, load).is_some())
            }
            Self::Held(holding, candidates) => {
                let Held { rows, index, .. } = &run.held[holding.number];
                let row = candidates.next(rows, index.as_ref());
                Ok(row.map(|row| rows.restore(row, &holding.slots, run.frame)).is_some())
            }
            Self::Done => Ok(false),
        }
    }
}

impl Direct {
    pub fn is_point(&self) -> bool {
        self.path.as_ref().is_some_and(|path| path.is_point())
    }

    /// Writes the only primary key that can match into `key`, if there is one.
    #[inline]
    pub fn point_key<'a>(
        &'a self,
        table: &Table,
        context: &'a Context,
        row: &Row<'a>,
        key: &mut Vec<u8>,
    ) -> Result<bool> {
        self.path.as_ref().map_or(Ok(false), |path| path.point_key(table, context, row, key))
    }

    /// Without `scratch`, the row's key is already in the frame.
    #[inline]
    fn load(&self, table: &Table, row: RowRef, frame: &mut Frame, mut scratch: Option<&mut Vec<u8>>) {
        let (mut fields, mut next) = (table.layout().fields(row.image), 0);
        for &column in &self.columns {
            frame.fields[self.first_field + column].copy(fields.nth(column - next).flatten());
            next = column + 1;
        }
        for &hidden in &self.hidden {
            let value = match hidden {
                Hidden::Epoch => Datum::Int(row.gci.0.into()),
                Hidden::Author => Datum::Int(row.author.into()),
                Hidden::Key => {
                    let Some(scratch) = &mut scratch else { continue };
                    scratch.clear();
                    table.primary_key().append(table.layout(), row.image, scratch);
                    Datum::Text(Cow::Borrowed(scratch), Collation::Binary)
                }
            };
            frame.set_value(self.first_value + hidden as usize, value);
        }
    }
}

/// Locks the row in the frame and puts its latest version there. False if that no longer matches.
async fn lock_row(lock: Lock, level: &Level, direct: &Direct, run: &mut Run<'_>) -> Result<bool> {
    let Run { transaction, reads, frame, key, context, .. } = run;
    let (table, context): (_, &Context) = (&reads.tables[direct.table], context);
    let transaction = transaction.as_mut().expect("a statement that locks has a transaction");
    key.clear();
    key.extend_from_slice(
        &frame.values[direct.first_value + Hidden::Key as usize].as_ref().map_err(Error::clone)?.bytes(),
    );
    let mut matches = false;
    let edit = |row: RowRef, _: &mut Vec<u8>| {
        direct.load(table, row, frame, None);
        matches = level.matching.accepts(context, &Row::of_frame(frame))?;
        Ok(if matches { Edit::Lock } else { Edit::Skip })
    };
    let patience = transaction.lock_wait();
    if lock != Lock::Wait {
        transaction.set_lock_wait(std::time::Duration::ZERO);
    }
    let exists = transaction.modify(table, key, edit).await;
    transaction.set_lock_wait(patience);
    match exists {
        Err(error) if error.code() == Code::LOCK_WAIT_TIMEOUT && lock == Lock::SkipLocked => Ok(false),
        Err(error) if error.code() == Code::LOCK_WAIT_TIMEOUT && lock == Lock::NoWait => {
            let message = "Statement aborted because lock(s) could not be acquired immediately and NOWAIT is set.";
            Err(Error::new(Code::LOCK_NOWAIT, message))
        }
        exists => Ok(exists? && matches),
    }
}
