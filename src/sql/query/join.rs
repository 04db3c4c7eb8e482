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
use super::subquery::Subquery;
use crate::error::{Code, Error, Result};
use crate::sql::lookup::{Cursor, Lookup, Pacer};
use crate::sql::scalar::{Context, Row};
use crate::store::{Edit, RowRef, Table};
use crate::syntax::tree::Lock;
use crate::value::{Collation, Datum};

/// Opening an index costs about as much as copying this many rows of a scan, and each row that it finds this many.
const OPENING_ROWS: usize = 32;
const FOUND_ROW_ROWS: usize = 4;
/// A copy that leaves rows out costs little more than the scan, which is this many times cheaper.
const FILTERED_COPY_GAIN: usize = 4;

/// What a level or a subquery keeps from one reading to the next.
#[derive(Default)]
pub struct Held {
    pub rows: RowList,
    pub index: Option<HashIndex>,
    pub is_filled: bool,
    /// What reading the table directly has cost so far, in rows, and what copying it would, once that matters.
    spent: usize,
    copy_cost: Option<usize>,
}

enum Reading<'a> {
    /// The row with the key in [`Run::key`].
    Key(&'a Direct),
    Cursor(&'a Direct, Box<Cursor<'a>>),
    Held(&'a Holding, Candidates),
    Done,
}

struct Loop<'a> {
    reading: Reading<'a>,
    matched: bool,
}

/// Where the loops have stopped. From all but the first two, they go on only after something that may wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Row,
    End,
    Pause,
    /// The next level needs subqueries to open.
    Opening,
    /// The next level's rows are not held yet.
    Filling,
    /// The innermost row has still to pass subqueries, or to be locked.
    Matching,
    Afterwards,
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

/// Puts a joiner's next row into the frame. False after the last. A macro, as a future for each row would cost more
/// than most rows do.
macro_rules! next_row {
    ($joiner:expr, $run:expr) => {
        match $joiner.advance($run)? {
            $crate::sql::query::join::Stop::Row => true,
            stop => $joiner.resume(stop, $run).await?,
        }
    };
}
pub(super) use next_row;

impl<'a> Joiner<'a> {
    /// `backwards` reverses the order of an ordered join.
    pub async fn new(join: &'a Join, backwards: bool, run: &mut Run<'a>) -> Result<Self> {
        for holding in join.levels.iter().filter_map(|level| level.holding.as_ref()) {
            if holding.is_correlated {
                run.held[holding.number].is_filled = false;
            }
        }
        let descends = join.precondition.is_empty() || run.passes(&join.precondition).await?;
        Ok(Self { join, loops: SmallVec::new(), descends, ordered: false, backwards })
    }

    /// Goes on from where [`Self::advance`] stopped until the next row is in the frame. False after the last.
    pub async fn resume(&mut self, mut stop: Stop, run: &mut Run<'a>) -> Result<bool> {
        let (levels, lock) = (&self.join.levels, self.join.lock);
        loop {
            let depth = self.loops.len();
            match stop {
                Stop::Row | Stop::End => return Ok(stop == Stop::Row),
                Stop::Pause => Pacer::pause().await,
                Stop::Opening => {
                    run.prepare(&levels[depth].opening).await?;
                    if let Some(list) = levels[depth].list() {
                        run.gather(list).await?;
                    }
                    if !self.open(&levels[depth], run)? {
                        stop = Stop::Filling;
                        continue;
                    }
                }
                Stop::Filling => {
                    Box::pin(fill(levels[depth].held(), run)).await?;
                    self.open_held(&levels[depth], run)?;
                }
                Stop::Matching => {
                    let (level, innermost) = (&levels[depth - 1], &mut self.loops[depth - 1]);
                    let mut matches = run.passes_nested(&level.matching).await?;
                    if let (true, Some(lock), Some(direct), Some(_)) = (matches, lock, &level.direct, &run.transaction)
                        && !matches!(innermost.reading, Reading::Held(..))
                    {
                        matches = lock_row(lock, level, direct, run).await?;
                    }
                    innermost.matched |= matches;
                    self.descends = matches && (level.afterwards.is_empty() || run.passes(&level.afterwards).await?);
                }
                Stop::Afterwards => self.descends = run.passes(&levels[depth - 1].afterwards).await?,
            }
            stop = self.advance(run)?;
        }
    }

    /// Runs the loops for as long as nothing has to wait, which is mostly up to the next row.
    pub fn advance(&mut self, run: &mut Run<'a>) -> Result<Stop> {
        let levels = &self.join.levels[..];
        loop {
            if std::mem::take(&mut self.descends) {
                let Some(level) = levels.get(self.loops.len()) else { return Ok(Stop::Row) };
                if !level.opening.is_empty() || level.list().is_some() {
                    return Ok(Stop::Opening);
                }
                if !self.open(level, run)? {
                    return Ok(Stop::Filling);
                }
            }
            let Some(depth) = self.loops.len().checked_sub(1) else { return Ok(Stop::End) };
            let (level, innermost) = (&levels[depth], &mut self.loops[depth]);
            let has_row = loop {
                if run.pacer.is_due() {
                    return Ok(Stop::Pause);
                }
                let has_row = innermost.reading.advance(level, run)?;
                if !has_row || level.matching.accepts(run.context, &Row::of_frame(run.frame))? {
                    break has_row;
                }
            };
            if has_row {
                if !level.matching.nested.is_empty() || self.join.lock.is_some() {
                    return Ok(Stop::Matching);
                }
            } else if level.is_outer && !innermost.matched {
                innermost.reading = Reading::Done;
                run.frame.set_null(&level.slots);
            } else {
                self.loops.pop();
                continue;
            }
            innermost.matched = true;
            if !level.afterwards.nested.is_empty() {
                return Ok(Stop::Afterwards);
            }
            self.descends = level.afterwards.accepts(run.context, &Row::of_frame(run.frame))?;
        }
    }

    /// False if the level's rows must be held first.
    #[inline(always)]
    fn open(&mut self, level: &'a Level, run: &mut Run<'a>) -> Result<bool> {
        // Once a table is held, only a primary key is still looked up directly.
        if level.holding.as_ref().is_some_and(|holding| run.held[holding.number].is_filled)
            && !level.direct.as_ref().is_some_and(Direct::is_point)
        {
            return self.open_held(level, run).map(|()| true);
        }
        match self.open_directly(level, run)? {
            Some(reading) => self.loops.push(Loop { reading, matched: false }),
            None if run.held[level.held().number].is_filled => self.open_held(level, run)?,
            None => return Ok(false),
        }
        Ok(true)
    }

    #[inline(always)]
    fn open_held(&mut self, level: &'a Level, run: &mut Run<'a>) -> Result<()> {
        let holding = level.held();
        let candidates = match &run.held[holding.number].index {
            Some(index) => index.find(&holding.keys, run.context, &Row::of_frame(run.frame), &mut run.key)?,
            None => Some(Candidates::From(0)),
        };
        let candidates = candidates.unwrap_or(Candidates::NONE);
        if level.is_outer || candidates != Candidates::NONE {
            self.loops.push(Loop { reading: Reading::Held(holding, candidates), matched: false });
        }
        Ok(())
    }

    #[inline(never)]
    fn open_directly(&mut self, level: &'a Level, run: &mut Run<'a>) -> Result<Option<Reading<'a>>> {
        let Some(direct) = &level.direct else { return Ok(None) };
        let (table, row) = (&run.reads.tables[direct.table], Row::of_frame(run.frame));
        if direct.point_key(table, run.context, &row, &mut run.key)? {
            self.ordered |= self.loops.is_empty() && self.join.is_ordered();
            return Ok(Some(Reading::Key(direct)));
        }
        if let Some(holding) = &level.holding {
            let Held { spent, copy_cost, .. } = &mut run.held[holding.number];
            if *spent > 0 && *spent >= *copy_cost.get_or_insert_with(|| holding.cost(table)) {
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
        Ok(Some(Reading::Cursor(direct, Box::new(Cursor::new(run.reads.snapshot(), table, lookup)))))
    }
}

impl Level {
    #[inline]
    fn held(&self) -> &Holding {
        self.holding.as_ref().expect("what is not read directly is held")
    }

    /// The subquery whose values its index looks up.
    #[inline]
    fn list(&self) -> Option<&Subquery> {
        self.direct.as_ref()?.path.as_ref()?.list()
    }
}

impl Holding {
    /// What copying a table costs, in rows.
    fn cost(&self, table: &Table) -> usize {
        let filters =
            matches!(&self.fill, Fill::Join(join) if join.levels.iter().any(|level| !level.matching.is_empty()));
        table.row_count_estimate() / if filters { FILTERED_COPY_GAIN } else { 1 }
    }
}

async fn fill<'a>(holding: &'a Holding, run: &mut Run<'a>) -> Result<()> {
    let mut rows = run.release(holding.number);
    match &holding.fill {
        Fill::Join(join) => {
            let mut joiner = Joiner::new(join, false, run).await?;
            while next_row!(joiner, run) {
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
    #[inline(always)]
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
    #[inline(always)]
    fn load(&self, table: &Table, row: RowRef, frame: &mut Frame, scratch: Option<&mut Vec<u8>>) {
        let (mut fields, mut next) = (table.layout().fields(row.image), 0);
        for &column in &self.columns {
            for _ in next..column {
                fields.next();
            }
            frame.fields[self.first_field + column].copy(fields.next().flatten());
            next = column + 1;
        }
        if !self.hidden.is_empty() {
            self.load_hidden(table, row, frame, scratch);
        }
    }

    fn load_hidden(&self, table: &Table, row: RowRef, frame: &mut Frame, mut scratch: Option<&mut Vec<u8>>) {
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
