//! Orders the tables of a join, and gives each its index, its hash keys and its conditions.

use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use super::block::Block;
use super::frame::{Computed, FrameSize, Slot, pending};
use super::from::{Member, Source, Sources};
use super::hash_index::Equal;
use crate::error::Result;
use crate::sql::bind::Binder;
use crate::sql::path::{Path, Searched};
use crate::sql::scalar::{Context, Row, Scalar};
use crate::syntax::statement::Operator;
use crate::syntax::tree::{Lock, Order};

/// Larger joins take the first table that looks best, instead of trying each.
const MAX_TRIED_FIRST: usize = 8;
/// The share of rows that a condition is taken to leave.
const SELECTIVITY: f64 = 0.3;
/// Of putting a row into a hash table, in rows read. High enough that the smaller table is the one copied.
const COPY_COST: f64 = 6.0;
const DERIVED_ROWS: f64 = 100.0;

pub struct Join {
    /// The conditions that read none of its tables.
    pub precondition: Filter,
    /// From the outermost loop.
    pub levels: Vec<Level>,
    pub lock: Option<Lock>,
}

pub struct Level {
    pub label: String,
    pub direct: Option<Direct>,
    pub holding: Option<Holding>,
    /// What its index or its hash keys need.
    pub opening: Vec<Rc<Computed>>,
    pub matching: Filter,
    /// Whether a row of NULLs stands in when none matches.
    pub is_outer: bool,
    /// The conditions that such a row must pass too.
    pub afterwards: Filter,
    /// Those of its slots that something reads.
    pub slots: Vec<Slot>,
    /// The rows that one opening is thought to read.
    pub rows: f64,
}

/// How a stored table is read.
#[derive(Clone)]
pub struct Direct {
    /// Among the statement's tables.
    pub table: usize,
    pub first_field: usize,
    pub first_value: usize,
    /// Those that something reads, ascending.
    pub columns: Vec<usize>,
    pub hidden: Vec<Hidden>,
    /// Without one, all rows are read in no particular order.
    pub path: Option<Path>,
}

/// What a stored row has beside its columns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hidden {
    Epoch,
    Author,
    Key,
}

impl Hidden {
    pub const ALL: [Self; 3] = [Self::Epoch, Self::Author, Self::Key];
}

/// How rows are gathered once and read many times.
pub struct Holding {
    /// In `Run::held`.
    pub number: usize,
    pub fill: Fill,
    pub slots: Vec<Slot>,
    pub keys: Vec<Equal>,
    /// Whether the rows depend on a query around the join.
    pub is_correlated: bool,
}

pub enum Fill {
    Join(Join),
    /// The branches of a derived table, and its columns.
    Queries(Vec<Block>, Vec<Scalar>),
    View(usize, Vec<Scalar>),
}

/// Conditions that must all be true. Those with subqueries come last.
#[derive(Default)]
pub struct Filter {
    pub plain: Vec<Scalar>,
    pub nested: Vec<(Vec<Rc<Computed>>, Scalar)>,
}

impl Filter {
    pub fn new(conditions: impl IntoIterator<Item = Scalar>) -> Self {
        let mut filter = Self::default();
        for condition in conditions {
            match pending([&condition]) {
                pending if pending.is_empty() => filter.plain.push(condition),
                pending => filter.nested.push((pending, condition)),
            }
        }
        filter
    }

    pub fn is_empty(&self) -> bool {
        self.plain.is_empty() && self.nested.is_empty()
    }

    /// Tests the plain conditions.
    #[inline(always)]
    pub fn accepts<'a>(&'a self, context: &'a Context, row: &Row<'a>) -> Result<bool> {
        for condition in &self.plain {
            if condition.truth(context, row)? != Some(true) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// What the query around a join asks of it.
#[derive(Clone, Copy)]
pub struct Wishes<'a> {
    pub reads: &'a BTreeSet<Slot>,
    pub order: &'a [Order<Scalar>],
    /// Whether only the first rows are wanted.
    pub is_limited: bool,
    pub lock: Option<Lock>,
}

/// A condition, with a bit for each table that it reads.
struct Conjunct {
    scalar: Scalar,
    tables: u64,
    /// The table that it outer-joins, if it is not part of WHERE.
    joins: Option<usize>,
}

struct Planner<'a> {
    members: &'a [Member],
    conjuncts: &'a [Conjunct],
    wishes: Wishes<'a>,
}

/// One table's place in an order of them.
struct Step {
    member: usize,
    path: Option<Path>,
    keys: Vec<Equal>,
    /// The rows that an opening reads and that it leaves.
    reads: f64,
    leaves: f64,
    /// The rows that are copied beforehand.
    copies: f64,
}

fn tables_of(scalar: &Scalar, members: &[Member]) -> u64 {
    let mut slots = Vec::new();
    scalar.add_slots(&mut slots);
    let owners = slots.iter().filter_map(|slot| members.iter().position(|member| slot.is_in(&member.span)));
    owners.fold(0, |tables, owner| tables | 1 << owner)
}

/// Whether it reads a slot outside `span`, apart from the results of its own subqueries.
fn reads_outside(scalar: &Scalar, span: &Range<FrameSize>) -> bool {
    scalar.any_part(&mut |part| match part {
        Scalar::Computed(computed) if computed.prerequisites().is_some() => false,
        _ => part.slot().is_some_and(|slot| !slot.is_in(span)),
    })
}

/// Whether `condition` cannot be true of a table's row of NULLs.
fn rejects_nulls(condition: &Scalar, span: &Range<FrameSize>) -> bool {
    let is_column = |scalar: &Scalar| scalar.slot().is_some_and(|slot| slot.is_in(span));
    match condition.operator() {
        Some((Operator::Compare(_), operands)) => operands.iter().any(is_column),
        Some((Operator::In | Operator::Between | Operator::Like, [tested, ..])) => is_column(tested),
        _ => false,
    }
}

impl Join {
    pub fn new(Sources { mut members, mut conditions, .. }: Sources, wishes: Wishes, binder: &mut Binder) -> Self {
        for member in members.iter_mut().rev() {
            let rejected = conditions.iter().any(|condition| rejects_nulls(condition, &member.span));
            conditions.extend(member.on.take_if(|_| rejected).into_iter().flatten());
        }
        let mut reads = wishes.reads.clone();
        let joining = members
            .iter()
            .enumerate()
            .flat_map(|(at, member)| member.on.iter().flatten().map(move |on| (on, Some(at))));
        let conjuncts = conditions.iter().map(|condition| (condition, None)).chain(joining).map(|(scalar, joins)| {
            scalar.add_slots(&mut reads);
            // A condition such as RAND() < 0.5 is asked of each whole row.
            let all = if joins.is_none() && scalar.is_volatile() { (1 << members.len()) - 1 } else { 0 };
            Conjunct { scalar: scalar.clone(), tables: all | tables_of(scalar, &members), joins }
        });
        let conjuncts: Vec<_> = conjuncts.collect();
        let steps = Planner { members: &members, conjuncts: &conjuncts, wishes }.best_order();

        let chosen = |test: &dyn Fn(&Conjunct) -> bool| {
            Vec::from_iter(conjuncts.iter().filter(|conjunct| test(conjunct)).map(|conjunct| conjunct.scalar.clone()))
        };
        let (mut members, mut bound) = (Vec::from_iter(members.into_iter().map(Some)), 0);
        let level = |step: Step| {
            let (member, own) = (members[step.member].take().expect("a table has one place"), 1 << step.member);
            bound |= own;
            let due = chosen(&|it| it.joins.is_none() && it.tables & own != 0 && it.tables & !bound == 0);
            let (matching, afterwards) = match member.on {
                Some(_) => (chosen(&|it| it.joins == Some(step.member)), due),
                None => (due, Vec::new()),
            };
            let wishes = Wishes { reads: &reads, order: &[], is_limited: false, ..wishes };
            Level { afterwards: Filter::new(afterwards), ..Level::new(member, step, matching, wishes, binder) }
        };
        let levels = steps.into_iter().map(level).collect();
        Self {
            precondition: Filter::new(chosen(&|it| it.joins.is_none() && it.tables == 0)),
            levels,
            lock: wishes.lock,
        }
    }

    /// Whether the first table's index is expected to give the order that was wished for.
    pub fn is_ordered(&self) -> bool {
        let path = self.levels.first().and_then(|level| level.direct.as_ref()?.path.as_ref());
        path.is_some_and(|path| path.ordered)
    }
}

impl Level {
    fn new(member: Member, step: Step, matching: Vec<Scalar>, wishes: Wishes, binder: &mut Binder) -> Self {
        let Member { label, source, span, on, is_correlated } = member;
        let mut slots = Vec::from_iter(wishes.reads.iter().copied().filter(|slot| slot.is_in(&span)));
        let probes = step.keys.iter().map(|key| &key.probe);
        let opening = pending(probes.chain(step.path.iter().flat_map(Path::scalars)));
        let all = |columns: &[Scalar]| columns.iter().filter_map(Scalar::slot).collect();
        let (direct, fill) = match source {
            Source::Stored(number, table) => {
                let FrameSize { fields: first_field, values: first_value } = span.start;
                let is_read = |hidden: &Hidden| {
                    slots.contains(&Slot::Value(first_value + *hidden as usize))
                        || (*hidden == Hidden::Key && wishes.lock.is_some())
                };
                let column = |slot: &Slot| if let Slot::Field(field) = slot { Some(field - first_field) } else { None };
                let (columns, hidden) = (slots.iter().filter_map(column), Hidden::ALL.into_iter().filter(is_read));
                let (columns, hidden) = (columns.collect(), hidden.collect());
                // A copy would lock more rows than the index finds.
                let is_copied = !step.keys.is_empty() && (wishes.lock.is_none() || step.path.is_none());
                let copy = is_copied.then(|| {
                    let is_local = |condition: &&Scalar| !reads_outside(condition, &span) && !condition.is_volatile();
                    let conditions = matching.iter().filter(is_local).cloned().collect();
                    let (label, source, span) = (label.clone(), Source::Stored(number, table), span.clone());
                    let members = vec![Member { label, source, span, on: None, is_correlated }];
                    Fill::Join(Join::new(Sources { members, conditions, ..Sources::default() }, wishes, binder))
                });
                (Some(Direct { table: number, first_field, first_value, columns, hidden, path: step.path }), copy)
            }
            Source::Nest(sources) => (None, Some(Fill::Join(Join::new(sources, wishes, binder)))),
            Source::Queries(blocks, columns) => {
                slots = all(&columns);
                (None, Some(Fill::Queries(blocks, columns)))
            }
            Source::View(view, columns) => {
                slots = all(&columns);
                (None, Some(Fill::View(view, columns)))
            }
        };
        let hold =
            |fill| Holding { number: binder.new_held(), fill, slots: slots.clone(), keys: step.keys, is_correlated };
        let (holding, matching, afterwards) = (fill.map(hold), Filter::new(matching), Filter::default());
        Self { label, direct, holding, opening, matching, is_outer: on.is_some(), afterwards, slots, rows: step.reads }
    }
}

impl Planner<'_> {
    fn best_order(&self) -> Vec<Step> {
        let firsts = self.ready(0).take(if self.members.len() > MAX_TRIED_FIRST { 0 } else { usize::MAX });
        let orders = firsts.map(|first| self.order_from(Some(first)));
        orders.min_by(|left, right| left.0.total_cmp(&right.0)).unwrap_or_else(|| self.order_from(None)).1
    }

    /// The tables that may follow those in `bound`. An outer-joined one follows all that its ON reads.
    fn ready(&self, bound: u64) -> impl Iterator<Item = usize> {
        let waits = move |at: usize| {
            self.conjuncts.iter().any(|it| it.joins == Some(at) && it.tables & !bound & !(1 << at) != 0)
        };
        (0..self.members.len()).filter(move |&at| bound >> at & 1 == 0 && !waits(at))
    }

    /// Adds the table that leaves the fewest rows, until all are there. Returns the cost too.
    fn order_from(&self, first: Option<usize>) -> (f64, Vec<Step>) {
        let (mut steps, mut bound, mut rows, mut cost, mut copies) = (Vec::<Step>::new(), 0, 1.0, 0.0, 0.0);
        loop {
            let candidates = self.ready(bound).filter(|&at| bound != 0 || first.is_none_or(|first| first == at));
            let best =
                candidates.map(|at| self.step(at, bound)).min_by(|left, right| left.leaves.total_cmp(&right.leaves));
            let Some(step) = best else { break };
            bound |= 1 << step.member;
            (cost, copies, rows) = (cost + rows * (step.reads + 1.0), copies + step.copies, rows * step.leaves);
            steps.push(step);
        }
        let stops_early = self.wishes.is_limited
            && steps.first().is_some_and(|step| step.path.as_ref().is_some_and(|path| path.ordered));
        (COPY_COST * copies + if stops_early { cost * (100.0 / rows).min(1.0) } else { cost }, steps)
    }

    fn step(&self, at: usize, bound: u64) -> Step {
        let (member, own) = (&self.members[at], 1 << at);
        let joins = member.on.as_ref().map(|_| at);
        let usable = self.conjuncts.iter().filter(|it| it.joins == joins && it.tables & own != 0);
        let (due, conditions): (Vec<_>, Vec<_>) =
            usable.map(|it| (it.tables & !(bound | own) == 0, &it.scalar)).unzip();
        let is_known = |scalar: &Scalar| {
            scalar.is_constant() || (tables_of(scalar, self.members) & !bound == 0 && !scalar.is_volatile())
        };
        let is_own = |scalar: &Scalar| {
            !reads_outside(scalar, &member.span) && !scalar.is_volatile() && pending([scalar]).is_empty()
        };
        let is_key =
            |Equal { held, probe, .. }: &Equal| is_known(probe) && reads_outside(probe, &member.span) && is_own(held);
        let keys: Vec<_> =
            conditions.iter().filter_map(|condition| Equal::both_ways(condition)?.into_iter().find(is_key)).collect();
        let (path, all) = match &member.source {
            Source::Stored(_, table) => {
                let order = if bound == 0 && joins.is_none() { self.wishes.order } else { &[] };
                let first_field = member.span.start.fields;
                let searched = Searched { def: table.def(), first_field, conditions: &conditions, is_known: &is_known };
                // A plan outlives the sizes that it was made for, so a small table does not count as empty.
                (searched.best_path(order), (table.row_count_estimate() as f64).max(DERIVED_ROWS))
            }
            _ => (None, DERIVED_ROWS),
        };
        let indexed = path.as_ref().map_or(all, |path| path.estimate(all));
        let is_hashed = !keys.is_empty() && indexed > all.sqrt();
        let (reads, copies) = if is_hashed { (2.0, indexed) } else { (indexed, 0.0) };
        let served = usize::from(reads < all).max(path.as_ref().map_or(0, |path| path.prefix.len()));
        let others = due.iter().filter(|&&is_due| is_due).count().saturating_sub(served);
        let leaves = reads * SELECTIVITY.powi(others.min(3) as i32);
        Step { member: at, path, keys, reads, leaves: if joins.is_some() { leaves.max(1.0) } else { leaves }, copies }
    }
}
