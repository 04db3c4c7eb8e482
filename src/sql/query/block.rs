//! Binds and plans one SELECT, or the SELECT that reads a union.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::aggregate::{Aggregate, Fold};
use super::dependence::Determined;
use super::frame::{Computed, FrameSize, Origin, Slot, pending};
use super::from::{Member, Source, Sources};
use super::group::{Grouping, Shortcut};
use super::join_plan::{Direct, Filter, Join, Level, Wishes};
use super::names::{Item, Names};
use crate::error::{Code, Error, Result};
use crate::sql::bind::{Binder, Clause, Scope};
use crate::sql::scalar::Scalar;
use crate::syntax::statement::Expr;
use crate::syntax::tree::{Body, Lock, Order, Query, Select, SelectItem};
use crate::value::ColumnType;

const MAX_ITEMS: usize = 4096;

pub struct Block {
    pub join: Join,
    pub grouping: Option<Grouping>,
    pub having: Filter,
    pub items: Vec<Item>,
    pub distinct: bool,
    pub order: Vec<Order<Scalar>>,
    /// Whether ORDER BY lists just the select list, so that one key serves it and DISTINCT.
    pub orders_by_items: bool,
    /// What must be computed for ORDER BY, and then for the items.
    pub before_order: Vec<Rc<Computed>>,
    pub before_items: Vec<Rc<Computed>>,
    pub limit: Option<Scalar>,
    pub offset: Option<Scalar>,
    /// What it reads of the queries around it.
    pub outer: Vec<Scalar>,
}

/// A block whose names are looked up.
#[derive(Default)]
pub struct Unplanned {
    pub sources: Sources,
    pub items: Vec<Item>,
    pub order: Vec<Order<Scalar>>,
    pub limit: Option<Scalar>,
    offset: Option<Scalar>,
    keys: Vec<Scalar>,
    aggregates: Vec<Scalar>,
    having: Option<Scalar>,
    distinct: bool,
    pub lock: Option<Lock>,
    outer: Vec<Scalar>,
    start: FrameSize,
}

fn check_count(count: usize) -> Result<()> {
    if count > MAX_ITEMS { Err(Error::new(Code::TOO_MANY_COLUMNS, "Too many columns")) } else { Ok(()) }
}

impl Binder<'_> {
    pub fn query(&mut self, query: Query) -> Result<Block> {
        self.unplanned(query)?.plan(self)
    }

    pub(super) fn unplanned(&mut self, Query { body, order, limit, offset, lock }: Query) -> Result<Unplanned> {
        let start = self.gathered.frame_size;
        self.enter(Scope { start, locks: lock.is_some(), ..Scope::default() });
        let mut block = Unplanned { lock, start, ..Unplanned::default() };
        match body {
            Body::Select(select) => self.select(*select, &mut block)?,
            Body::Union { branches, distinct } => {
                let blocks = branches
                    .into_iter()
                    .map(|branch| self.nested(|binder| binder.query(branch)))
                    .collect::<Result<_>>()?;
                let (sources, items) = self.as_table(blocks, "<union>", start, false)?;
                (block.sources, block.distinct) = (sources, distinct);
                self.scope().items = items.into_iter().map(Rc::new).collect();
            }
        }
        let is_grouped = !block.keys.is_empty() || !self.scope().aggregates.is_empty();
        block.order = self.order(order)?;
        (block.limit, block.offset) =
            (self.bind_optional(limit, Clause::Items)?, self.bind_optional(offset, Clause::Items)?);
        let Scope { names, items, aggregates, outer, .. } = self.leave();
        if !is_grouped && !aggregates.is_empty() {
            let message = "Expression #1 of ORDER BY contains aggregate function and applies to the result of a non-aggregated query";
            return Err(Error::new(Code::AGGREGATE_ONLY_IN_ORDER, message));
        }
        (block.items, block.aggregates, block.outer) =
            (items.into_iter().map(Rc::unwrap_or_clone).collect(), aggregates, outer);
        if is_grouped && block.keys.is_empty() {
            block.order.clear(); // There is one row.
        }
        if self.full_group_by {
            block.check_determined(&names)?;
        }
        Ok(block)
    }

    fn select(
        &mut self,
        Select { distinct, items, from, filter, group, having }: Select,
        block: &mut Unplanned,
    ) -> Result<()> {
        self.may_wait &= from.is_none() && filter.is_none();
        if let Some(from) = from {
            (block.sources, self.scope().names) = self.sources(from, false)?;
        }
        for item in items {
            match item {
                SelectItem::Expr { expr, name } => {
                    let item = self.select_item(expr, name)?;
                    self.scope().items.push(Rc::new(item));
                }
                SelectItem::All(qualifier) => {
                    let Scope { names, items, .. } = self.scope();
                    let all = names.all(&qualifier)?.to_vec();
                    items.extend_from_slice(&all);
                    all.iter().try_for_each(|item| self.count_use(&item.scalar))?;
                }
            }
            check_count(self.scope().items.len())?;
        }
        self.bind_optional(filter, Clause::Where)?.inspect(|filter| block.sources.add_condition(filter));
        check_count(group.len())?;
        for expr in group {
            let key = self.listed_or_bound(expr, Clause::Group)?;
            if key.has_aggregate() {
                return Err(Error::new(Code::GROUP_BY_AGGREGATE, "Can't group on an aggregate"));
            }
            block.keys.push(key);
        }
        self.scope().keys.clone_from(&block.keys);
        (block.having, block.distinct) = (self.bind_optional(having, Clause::Having)?, distinct);
        Ok(())
    }

    fn select_item(&mut self, expr: Expr, name: String) -> Result<Item> {
        self.scope().clause = Clause::Items;
        if let Expr::Column(column) = &expr {
            return Ok(Item { name, ..Rc::unwrap_or_clone(self.column(column)?) });
        }
        let scalar = self.scalar(expr)?;
        Ok(Item::computed(name, if scalar.is_volatile() { self.on_demand(Origin::Once(scalar))? } else { scalar }))
    }

    pub fn order(&mut self, order: Vec<Order<Expr>>) -> Result<Vec<Order<Scalar>>> {
        check_count(order.len())?;
        let item =
            |Order { expr, descending }| Ok(Order { expr: self.listed_or_bound(expr, Clause::Order)?, descending });
        let mut order = order.into_iter().map(item).collect::<Result<Vec<_>>>()?;
        order.retain(|item| !item.expr.is_constant());
        Ok(order)
    }

    /// A number is a position in the select list. In ORDER BY, a bare name is looked for there first.
    fn listed_or_bound(&mut self, expr: Expr, clause: Clause) -> Result<Scalar> {
        self.scope().clause = clause;
        let count = self.scope().items.len();
        let listed = match (self.listed(&expr, count)?, &expr) {
            (Some(position), _) => Some(self.scope().items[position].scalar.clone()),
            (None, Expr::Column(name)) if clause == Clause::Order => {
                self.scope().item(name)?.map(|item| item.scalar.clone())
            }
            _ => None,
        };
        match listed {
            Some(scalar) => self.count_use(&scalar).map(|()| scalar),
            None => self.scalar(expr),
        }
    }
}

impl Unplanned {
    pub fn of(sources: Sources) -> Self {
        Self { sources, ..Self::default() }
    }

    fn is_grouped(&self) -> bool {
        !self.keys.is_empty() || !self.aggregates.is_empty()
    }

    /// Whether it only picks rows and columns of its tables.
    pub(super) fn is_mergeable(&self) -> bool {
        let is_column = |item: &Item| {
            item.scalar.slot().is_some() && item.scalar.parts().is_empty() && pending([&item.scalar]).is_empty()
        };
        let is_plain = !self.is_grouped() && !self.distinct && self.having.is_none() && self.lock.is_none();
        is_plain
            && self.order.is_empty()
            && self.limit.is_none()
            && self.outer.is_empty()
            && self.items.iter().all(is_column)
    }

    fn check_determined(&self, names: &Names) -> Result<()> {
        let items = self.items.iter().map(|item| &item.scalar);
        let order = self.order.iter().map(|item| &item.expr);
        let mode = "this is incompatible with sql_mode=only_full_group_by";
        if self.is_grouped() {
            let determined = Determined::new(&self.keys, &self.sources.dependences, self.start);
            let listed = items.clone().enumerate().map(|item| (item, "SELECT list"));
            for ((position, scalar), clause) in
                listed.chain(order.clone().enumerate().map(|item| (item, "ORDER BY clause")))
            {
                let Some(column) = determined.loose_column(scalar) else { continue };
                let (number, column) = (position + 1, names.describe(column));
                return Err(if self.keys.is_empty() {
                    let message = format!(
                        "In aggregated query without GROUP BY, expression #{number} of {clause} contains nonaggregated column '{column}'; {mode}"
                    );
                    Error::new(Code::MIXED_AGGREGATE, message)
                } else {
                    let message = format!(
                        "Expression #{number} of {clause} is not in GROUP BY clause and contains nonaggregated column '{column}' \
                         which is not functionally dependent on columns in GROUP BY clause; {mode}"
                    );
                    Error::new(Code::NOT_IN_GROUP_BY, message)
                });
            }
        }
        if self.distinct && !self.order.is_empty() {
            let listed = Vec::from_iter(items.cloned());
            let determined = Determined::new(&listed, &[], self.start);
            let is_loose = |scalar| determined.loose_column(scalar).is_some();
            if let Some(position) = order.clone().position(is_loose) {
                let message = format!(
                    "Expression #{} of ORDER BY clause is not in SELECT list; this is incompatible with DISTINCT",
                    position + 1
                );
                return Err(Error::new(Code::ORDER_NOT_IN_DISTINCT, message));
            }
            if order.clone().any(|scalar| scalar.aggregate().is_some() && !listed.contains(scalar)) {
                let message = "An expression of ORDER BY clause contains an aggregate function; this is incompatible with DISTINCT";
                return Err(Error::new(Code::AGGREGATE_NOT_IN_DISTINCT, message));
            }
        }
        Ok(())
    }

    /// Also returns the order that it needs.
    fn shortcut(&self) -> Option<(Shortcut, Option<Order<Scalar>>)> {
        let ([Member { source: Source::Stored(table, _), .. }], []) = (&self.sources.members[..], &self.keys[..])
        else {
            return None;
        };
        let aggregates = || self.aggregates.iter().filter_map(Scalar::aggregate);
        let Aggregate { fold: first, args, .. } = aggregates().next()?;
        if aggregates().all(Aggregate::counts_rows) && self.sources.conditions.is_empty() && self.lock.is_none() {
            return Some((Shortcut::Count(*table), None));
        }
        // An ENUM is indexed by number, but compared as a string.
        let is_sorted =
            matches!(args[0], Scalar::Column(_, ty) if !matches!(ty, ColumnType::Enum { .. } | ColumnType::Set { .. }));
        let wants_ends =
            is_sorted && aggregates().all(|it| matches!(it.fold, Fold::Min | Fold::Max) && it.args == *args);
        let shortcut = if aggregates().all(|it| it.fold == *first) { Shortcut::FirstValue } else { Shortcut::BothEnds };
        wants_ends.then(|| (shortcut, Some(Order { expr: args[0].clone(), descending: *first == Fold::Max })))
    }

    pub fn plan(self, binder: &mut Binder) -> Result<Block> {
        let (is_grouped, (shortcut, ends)) = (self.is_grouped(), self.shortcut().unzip());
        let ends = ends.flatten();
        let Self { sources, items, order, limit, offset, keys, aggregates, having, distinct, lock, outer, .. } = self;
        let (listed, ordering) = (items.iter().map(|item| &item.scalar), order.iter().map(|item| &item.expr));
        let mut reads = BTreeSet::<Slot>::new();
        listed.clone().chain(ordering.clone()).for_each(|scalar| scalar.add_slots(&mut reads));
        having.iter().for_each(|having| having.add_slots(&mut reads));
        let is_joined = |slot: &Slot| sources.members.iter().any(|member| slot.is_in(&member.span));
        let mut kept: Vec<_> = reads.iter().copied().filter(is_joined).collect();
        // A key such as RAND() would come out differently a second time.
        let mut settled = pending(&keys);
        settled.retain(|computed| matches!(computed.origin, Origin::Once(_)));
        kept.extend(settled.iter().map(|computed| Slot::Value(computed.slot)));
        let shortcut = shortcut.filter(|_| kept.is_empty());
        let per_row = || keys.iter().chain(aggregates.iter().filter_map(Scalar::aggregate).flat_map(|it| it.scalars()));
        per_row().for_each(|scalar| scalar.add_slots(&mut reads));
        let per_row: Vec<Rc<Computed>> = pending(per_row());

        let wished = if is_grouped { ends.as_slice() } else { &order };
        let join = Join::new(
            sources,
            Wishes { reads: &reads, order: wished, is_limited: limit.is_some() || ends.is_some(), lock },
            binder,
        );
        let grouping = is_grouped.then(|| Grouping { keys, aggregates, pending: per_row, kept, shortcut });

        // What one clause has computed for a row stays in the frame for the next.
        let mut unsettled = |mut pending: Vec<Rc<Computed>>| {
            pending.retain(|computed| !settled.contains(computed));
            settled.extend(pending.iter().cloned());
            pending
        };
        let mut having = Filter::new(having);
        having.nested.iter_mut().for_each(|(pending, _)| *pending = unsettled(std::mem::take(pending)));
        let (before_order, before_items) = (unsettled(pending(ordering.clone())), unsettled(pending(listed.clone())));
        let orders_by_items = ordering.eq(listed);
        Ok(Block {
            join,
            grouping,
            having,
            items,
            distinct,
            order,
            orders_by_items,
            before_order,
            before_items,
            limit,
            offset,
            outer,
        })
    }
}

impl Block {
    /// Items that no two of its rows agree in.
    pub(super) fn key(&self) -> Option<Vec<usize>> {
        let position = |key: &Scalar| self.items.iter().position(|item| item.scalar == *key);
        self.grouping.as_ref()?.keys.iter().map(position).collect()
    }

    #[inline]
    pub fn first_table(&self) -> Option<&Direct> {
        self.join.levels.first()?.direct.as_ref()
    }

    /// The one table that it reads, if its conditions and items can be evaluated on a stored row as it is.
    pub fn sole_table(&self) -> Option<(&Direct, &Filter)> {
        let [Level { direct: Some(direct), matching, opening, .. }] = &self.join.levels[..] else { return None };
        let computes = !(opening.is_empty() && matching.nested.is_empty() && self.before_items.is_empty());
        let is_plain = self.grouping.is_none()
            && self.having.is_empty()
            && self.before_order.is_empty()
            && self.join.precondition.is_empty();
        (is_plain && !computes && direct.first_field == 0).then_some((direct, matching))
    }
}
