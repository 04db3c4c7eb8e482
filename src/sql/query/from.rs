//! Binds a FROM clause into a flat list of tables and conditions, whatever its nesting was.
//!
//! Only the inner side of an outer join stays a unit, if it has several tables.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::block::Block;
use super::dependence::Dependence;
use super::frame::{Computed, FrameSize, Origin, Slot};
use super::join_plan::Hidden;
use super::names::{Item, Names, TableLabel, key_flags, only};
use crate::accounts::Privileges;
use crate::error::{Code, Error, Result};
use crate::sql::admin::view_def;
use crate::sql::bind::{Binder, Clause, check_index_hints, unknown_column};
use crate::sql::scalar::Scalar;
use crate::sql::shape::Shape;
use crate::store::Table;
use crate::syntax::statement::{ColumnName, Comparison, Operator};
use crate::syntax::tree::{FromItem, Join, JoinKind, Pairing, Query, Target};
use crate::syntax::{MAX_JOINED, too_many_tables};
use crate::value::{Collation, ColumnType};

#[derive(Default)]
pub struct Sources {
    pub members: Vec<Member>,
    /// All must be true.
    pub conditions: Vec<Scalar>,
    pub dependences: Vec<Dependence>,
}

pub struct Member {
    pub label: String,
    pub source: Source,
    /// The slots that it fills.
    pub span: Range<FrameSize>,
    /// The conditions of an outer join, if this is its inner side.
    pub on: Option<Vec<Scalar>>,
    pub is_correlated: bool,
}

pub enum Source {
    /// With its number among the statement's tables.
    Stored(usize, Arc<Table>),
    Nest(Sources),
    /// The branches of a derived table or a union, and its columns.
    Queries(Vec<Block>, Vec<Scalar>),
    View(usize, Vec<Scalar>),
}

impl Sources {
    fn of(label: &str, source: Source, span: Range<FrameSize>, is_correlated: bool) -> Self {
        Self { members: vec![Member { label: label.into(), source, span, on: None, is_correlated }], ..Self::default() }
    }

    pub fn add_condition(&mut self, condition: &Scalar) {
        let start = self.conditions.len();
        split_conjuncts(condition, &mut self.conditions);
        self.dependences.extend(self.conditions[start..].iter().flat_map(Dependence::of_equality));
    }

    fn append(&mut self, mut other: Self) -> Result<()> {
        self.members.append(&mut other.members);
        self.conditions.append(&mut other.conditions);
        self.dependences.append(&mut other.dependences);
        if self.members.len() > MAX_JOINED { Err(too_many_tables()) } else { Ok(()) }
    }

    /// Makes these the inner side of an outer join.
    fn outer_joined(mut self, span: Range<FrameSize>, conditions: &[Scalar]) -> Self {
        let mut on = Vec::new();
        conditions.iter().for_each(|condition| split_conjuncts(condition, &mut on));
        // A constant no longer decides a column that may be NULL instead.
        let mut dependences = std::mem::take(&mut self.dependences);
        dependences.retain(|dependence| !dependence.from.is_empty());
        dependences.extend(Dependence::of_outer_join(&on, &span));
        let mut member = if let [Member { on: None, .. }] = &self.members[..] {
            on.append(&mut self.conditions);
            self.members.remove(0)
        } else {
            let mut slots = Vec::new();
            let joining = self.members.iter().flat_map(|member| member.on.iter().flatten());
            self.conditions.iter().chain(joining).for_each(|condition| condition.add_slots(&mut slots));
            let is_correlated =
                self.members.iter().any(|member| member.is_correlated) || slots.iter().any(|slot| !slot.is_in(&span));
            Member { label: "<join>".into(), source: Source::Nest(self), span, on: None, is_correlated }
        };
        member.on = Some(on);
        Self { members: vec![member], conditions: Vec::new(), dependences }
    }
}

fn split_conjuncts(condition: &Scalar, conjuncts: &mut Vec<Scalar>) {
    match condition.operator() {
        Some((Operator::And, operands)) => operands.iter().for_each(|operand| split_conjuncts(operand, conjuncts)),
        _ => conjuncts.push(condition.clone()),
    }
}

impl Binder<'_> {
    /// `outer_joined` says whether the item's columns can be NULL for want of a match.
    pub(super) fn sources(&mut self, item: FromItem, outer_joined: bool) -> Result<(Sources, Names)> {
        match item {
            FromItem::Table(target) => self.table(target, outer_joined),
            FromItem::Derived { query, alias, columns } => self.derived(*query, alias, columns, outer_joined),
            FromItem::Join(join) => self.nested(|binder| binder.join(*join, outer_joined)),
        }
    }

    fn table(&mut self, Target { table, alias, hinted }: Target, outer_joined: bool) -> Result<(Sources, Names)> {
        let name = table.qualify(self.database)?;
        let Some(def) = view_def(&name) else {
            let locks = self.scope().locks;
            let privileges = if locks { Privileges::SELECT | Privileges::UPDATE } else { Privileges::SELECT };
            let found = self.find_table(&name, privileges, locks)?;
            self.check_not_target(&found)?;
            check_index_hints(&hinted, found.def())?;
            self.gathered.locks |= locks;
            return Ok(self.stored(found, alias, outer_joined));
        };
        let label = Rc::new(TableLabel { database: def.name.database.clone(), name: alias.unwrap_or(table.table) });
        let (start, number) = (self.gathered.frame_size, self.gathered.views.len());
        let column = |column: &crate::schema::Column| {
            Item::computed(column.name.clone(), self.computed(Origin::Fixed(Shape::of_column(column)), outer_joined))
        };
        let items: Vec<_> = def.columns.iter().map(column).collect();
        self.gathered.views.push(name);
        let source = Source::View(number, items.iter().map(|item| item.scalar.clone()).collect());
        Ok((
            Sources::of(&label.name, source, start..self.gathered.frame_size, false),
            Names::of_table(label, items, Vec::new()),
        ))
    }

    /// Gives slots to a stored table's columns, and then to its hidden ones.
    pub(in crate::sql) fn stored(
        &mut self,
        table: Arc<Table>,
        alias: Option<String>,
        outer_joined: bool,
    ) -> (Sources, Names) {
        let (def, start) = (table.def(), self.gathered.frame_size);
        let label = Rc::new(TableLabel {
            database: def.name.database.clone(),
            name: alias.unwrap_or_else(|| def.name.table.clone()),
        });
        let items = def.columns.iter().enumerate().map(|(position, column)| {
            let declared =
                (Shape::of_column(column).with_nullable(column.nullable || outer_joined), key_flags(def, position));
            Item {
                declared: Some(declared),
                ..Item::computed(column.name.clone(), Scalar::Column(start.fields + position, column.ty))
            }
        });
        let items = items.collect();
        self.gathered.frame_size.fields += def.columns.len();
        self.gathered.frame_size.values += Hidden::ALL.len();
        let hidden = [("ROW_GCI64", Hidden::Epoch), ("ROW_AUTHOR", Hidden::Author)];
        let hidden = hidden.map(|(name, hidden)| Item::computed(name.into(), hidden.scalar(start, outer_joined)));
        let span = start..self.gathered.frame_size;
        let keys =
            def.indexes.iter().filter(|index| index.unique).map(|index| &index.columns).chain([&def.primary_key]);
        let keys = keys.filter(|key| !key.is_empty() && key.iter().all(|&column| !def.columns[column].nullable));
        let dependence =
            |key: &Vec<usize>| Dependence::of_key(key.iter().map(|column| Slot::Field(start.fields + column)), &span);
        let dependences = keys.map(dependence).collect();
        self.gathered.tables.push(table.clone());
        let sources = Sources::of(&label.name, Source::Stored(self.gathered.tables.len() - 1, table), span, false);
        (Sources { dependences, ..sources }, Names::of_table(label, items, hidden.into()))
    }

    fn derived(
        &mut self,
        query: Query,
        alias: String,
        names: Vec<String>,
        outer_joined: bool,
    ) -> Result<(Sources, Names)> {
        let (start, was_derived) = (self.gathered.frame_size, std::mem::replace(&mut self.in_derived, true));
        let unplanned = self.nested(|binder| binder.unplanned(query));
        self.in_derived = was_derived;
        let (sources, mut items) = match unplanned? {
            // It only picks rows and columns, so its tables join the others.
            unplanned if unplanned.is_mergeable() && !outer_joined => (unplanned.sources, unplanned.items),
            unplanned => {
                let block = unplanned.plan(self)?;
                self.as_table(vec![block], &alias, start, outer_joined)?
            }
        };
        if !names.is_empty() && names.len() != items.len() {
            let message = "In definition of view, derived table or common table expression, SELECT list and column names list have different column counts";
            return Err(Error::new(Code::COLUMN_NAMES_COUNT, message));
        }
        items.iter_mut().zip(names).for_each(|(item, name)| item.name = name);
        let mut seen = hashbrown::HashSet::new();
        if let Some(item) = items.iter().find(|item| !seen.insert(item.name.to_lowercase())) {
            return Err(Error::new(Code::DUPLICATE_COLUMN, format!("Duplicate column name '{}'", item.name)));
        }
        Ok((sources, Names::of_table(Rc::new(TableLabel { database: String::new(), name: alias }), items, Vec::new())))
    }

    /// The rows of some blocks as one table. Their slots begin at `start`.
    pub(super) fn as_table(
        &mut self,
        blocks: Vec<Block>,
        label: &str,
        start: FrameSize,
        outer_joined: bool,
    ) -> Result<(Sources, Vec<Item>)> {
        if blocks.iter().any(|block| block.items.len() != blocks[0].items.len()) {
            return Err(different_widths());
        }
        let column = |(position, first): (usize, &Item)| {
            let branches = blocks.iter().map(|block| block.items[position].scalar.clone()).collect();
            Item::computed(first.name.clone(), self.computed(Origin::Column(branches), outer_joined))
        };
        let items: Vec<_> = blocks[0].items.iter().enumerate().map(column).collect();
        let (columns, span) =
            (Vec::from_iter(items.iter().map(|item| item.scalar.clone())), start..self.gathered.frame_size);
        let key = if let [block] = &blocks[..] { block.key() } else { None };
        let key =
            key.map(|key| Dependence::of_key(key.into_iter().filter_map(|position| columns[position].slot()), &span));
        let is_correlated = blocks.iter().any(|block| !block.outer.is_empty());
        let sources = Sources::of(label, Source::Queries(blocks, columns), span, is_correlated);
        Ok((Sources { dependences: key.into_iter().collect(), ..sources }, items))
    }

    fn join(&mut self, Join { left, right, kind, pairing }: Join, outer_joined: bool) -> Result<(Sources, Names)> {
        let start = self.gathered.frame_size;
        let (left, mut names) = self.sources(left, outer_joined || kind == JoinKind::Right)?;
        let middle = self.gathered.frame_size;
        let (right, mut right_names) = self.sources(right, outer_joined || kind == JoinKind::Left)?;
        let end = self.gathered.frame_size;
        let (shared, on) = match pairing {
            Pairing::All => (Vec::new(), None),
            Pairing::On(on) => (Vec::new(), Some(on)),
            Pairing::Using(shared) => (shared, None),
            Pairing::Natural => {
                let is_shared = |item: &&Rc<Item>| right_names.columns.iter().any(|other| other.is_named(&item.name));
                (names.columns.iter().filter(is_shared).map(|item| item.name.clone()).collect(), None)
            }
        };
        let (mut conditions, mut columns) = (Vec::new(), None);
        if !shared.is_empty() {
            let (kept, other) =
                if kind == JoinKind::Right { (&mut right_names, &mut names) } else { (&mut names, &mut right_names) };
            for name in &shared {
                let unknown =
                    || unknown_column(&ColumnName { qualifier: Vec::new(), name: name.clone() }, Clause::From);
                let scalar = |side: &Names| {
                    Ok(only(side.columns.iter(), name, Clause::From)?.ok_or_else(unknown)?.scalar.clone())
                };
                let operands = [&*kept, &*other].into_iter().map(scalar).collect::<Result<_>>()?;
                conditions.push(self.operate(Operator::Compare(Comparison::Equal), operands)?);
            }
            let is_shared = |item: &Rc<Item>| shared.iter().any(|name| item.is_named(name));
            let (first, rest): (Vec<_>, Vec<_>) = kept.columns.drain(..).partition(is_shared);
            columns = Some(
                first.into_iter().chain(rest).chain(other.columns.drain(..).filter(|item| !is_shared(item))).collect(),
            );
        }
        names.append(right_names)?;
        names.columns = columns.unwrap_or(names.columns);
        if let Some(on) = on {
            self.scope().names = names;
            conditions.push(self.bind(on, Clause::On)?);
            names = std::mem::take(&mut self.scope().names);
        }
        let (mut sources, inner) = match kind {
            JoinKind::Inner => (left, right),
            JoinKind::Left => (left, right.outer_joined(middle..end, &conditions)),
            JoinKind::Right => (right, left.outer_joined(start..middle, &conditions)),
        };
        sources.append(inner)?;
        conditions.iter().filter(|_| kind == JoinKind::Inner).for_each(|condition| sources.add_condition(condition));
        Ok((sources, names))
    }
}

pub fn different_widths() -> Error {
    Error::new(Code::COLUMN_COUNTS_DIFFER, "The used SELECT statements have a different number of columns")
}

impl Hidden {
    /// For the table whose slots begin at `start`.
    pub(in crate::sql) fn scalar(self, start: FrameSize, outer_joined: bool) -> Scalar {
        let key = ColumnType::Text { length_bytes: 2, collation: Collation::Binary };
        let origin = Origin::Fixed(if self == Self::Key { Shape::stored(key) } else { Shape::UNSIGNED });
        Computed::scalar(start.values + self as usize, origin, outer_joined)
    }
}
