//! Chooses the index that a table is read through.
//!
//! A path only narrows the search. It may yield rows that the conditions reject, so they are always
//! checked too, and a path is free to ignore whatever it cannot use.

use std::rc::Rc;

use super::query::{Computed, Origin, Subquery};
use super::scalar::Scalar;
use crate::schema::{Column, TableDef};
use crate::syntax::statement::{Comparison, Operator};
use crate::syntax::tree::Order;
use crate::value::ColumnType;

#[derive(Clone, Debug)]
pub struct Path {
    /// `None` for the primary key.
    pub index: Option<usize>,
    pub parts: Vec<Part>,
    pub is_unique: bool,
    /// What the leading columns of the index are equal to.
    pub prefix: Vec<Scalar>,
    /// What is known of the column after those.
    pub next: Option<Condition>,
    /// Whether the index yields rows as ORDER BY wants them,
    pub ordered: bool,
    /// when read in this direction.
    pub reverse: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub ty: ColumnType,
    pub nullable: bool,
}

/// A condition on one column. Its scalars are known before the table is read.
#[derive(Clone, Debug)]
pub enum Condition {
    Compare(Comparison, Scalar),
    Between(Scalar, Scalar),
    In(Vec<Scalar>),
    /// `IN (SELECT ...)`. Never part of another condition.
    Among(Rc<Computed>),
    Like(Scalar),
    IsNull,
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

/// A table, and what must be true of its rows.
pub struct Searched<'a> {
    pub def: &'a TableDef,
    /// The number that scalars know its first column by.
    pub first_field: usize,
    pub conditions: &'a [&'a Scalar],
    pub is_known: &'a dyn Fn(&Scalar) -> bool,
}

impl Searched<'_> {
    /// `None` if no index helps.
    pub fn best_path(&self, order: &[Order<Scalar>]) -> Option<Path> {
        let def = self.def;
        let secondary = def
            .indexes
            .iter()
            .enumerate()
            .filter(|(_, index)| index.is_whole())
            .map(|(at, index)| (Some(at), &index.columns, index.unique));
        // The primary key comes last, so it wins a tie.
        let indexes = secondary.chain([(None, &def.primary_key, true)]).filter(|(_, columns, _)| !columns.is_empty());
        let rank = |path: &Path| {
            let pinned =
                path.prefix.len() + usize::from(matches!(path.next, Some(Condition::In(_) | Condition::Among(_))));
            let few_rows = path.is_unique && pinned == path.parts.len() && path.list().is_none();
            let joins = !path.prefix.iter().all(Scalar::is_constant);
            (
                path.is_point(),
                path.finds_one_row(),
                few_rows,
                pinned,
                joins,
                path.list().is_none() && path.next.is_some(),
                path.ordered,
            )
        };
        let best = indexes.map(|(index, columns, unique)| self.path(index, columns, unique, order)).max_by_key(rank);
        best.filter(|path| !path.prefix.is_empty() || path.next.is_some() || path.ordered)
    }

    fn path(&self, index: Option<usize>, columns: &[usize], is_unique: bool, order: &[Order<Scalar>]) -> Path {
        let (mut prefix, mut next) = (Vec::new(), None);
        for &column in columns {
            let mut known: Vec<_> =
                self.conditions.iter().filter_map(|predicate| self.condition(predicate, column)).collect();
            let equal = known.iter().find_map(|condition| match condition {
                Condition::Compare(Comparison::Equal, value) => Some(value.clone()),
                _ => None,
            });
            let Some(value) = equal else {
                next = match known.iter().position(|condition| matches!(condition, Condition::In(_))) {
                    Some(list) => Some(known.swap_remove(list)),
                    None => self
                        .conditions
                        .iter()
                        .find_map(|predicate| self.among(predicate, column))
                        .or_else(|| all(known)),
                };
                break;
            };
            prefix.push(value);
        }
        let (fixed, free) = columns.split_at(prefix.len());
        let varying: Vec<_> =
            order.iter().filter(|item| !fixed.iter().any(|&column| self.is_column(&item.expr, column))).collect();
        let reverse = varying.first().is_some_and(|item| item.descending);
        let follows =
            |(item, &column): (&&Order<Scalar>, _)| self.is_column(&item.expr, column) && item.descending == reverse;
        // After a whole primary key, only the columns of other tables have ties to break.
        let is_own =
            |item: &&Order<Scalar>| (0..self.def.columns.len()).any(|column| self.is_column(&item.expr, column));
        let covered = varying.len() <= free.len() || (index.is_none() && varying[free.len()..].iter().all(is_own));
        let ordered = !order.is_empty() && covered && varying.iter().zip(free).all(follows);
        let part = |&column: &usize| {
            let Column { ty, nullable, .. } = self.def.columns[column];
            Part { ty, nullable }
        };
        Path {
            index,
            parts: columns.iter().map(part).collect(),
            is_unique,
            prefix,
            next,
            ordered,
            reverse: ordered && reverse,
        }
    }

    fn is_column(&self, scalar: &Scalar, column: usize) -> bool {
        matches!(*scalar, Scalar::Column(field, _) if field == self.first_field + column)
    }

    fn among(&self, predicate: &Scalar, column: usize) -> Option<Condition> {
        let Scalar::Computed(computed) = predicate else { return None };
        let Origin::Subquery(subquery) = &computed.origin else { return None };
        self.is_column(subquery.listed_column()?, column).then(|| Condition::Among(computed.clone()))
    }

    /// What must hold of `column` wherever `predicate` is true.
    fn condition(&self, predicate: &Scalar, column: usize) -> Option<Condition> {
        use Comparison::*;
        let (is_column, is_known) = (|scalar| self.is_column(scalar, column), self.is_known);
        let compare =
            |comparison, value: &Scalar| is_known(value).then(|| Condition::Compare(comparison, value.clone()));
        match predicate.operator()? {
            (Operator::And, operands) => {
                all(operands.iter().filter_map(|operand| self.condition(operand, column)).collect())
            }
            (Operator::Or, operands) => operands
                .iter()
                .map(|operand| self.condition(operand, column))
                .collect::<Option<_>>()
                .map(Condition::Any),
            (Operator::Compare(NotEqual), _) => None,
            (Operator::Compare(comparison), [left, right]) if is_column(left) => compare(comparison, right),
            (Operator::Compare(comparison), [left, right]) if is_column(right) => {
                let mirrored = match comparison {
                    Less => Greater,
                    LessOrEqual => GreaterOrEqual,
                    Greater => Less,
                    GreaterOrEqual => LessOrEqual,
                    symmetric => symmetric,
                };
                compare(mirrored, left)
            }
            (Operator::Between, [tested, low, high]) if is_column(tested) && is_known(low) && is_known(high) => {
                Some(Condition::Between(low.clone(), high.clone()))
            }
            (Operator::In, [tested, list @ ..]) if is_column(tested) && list.iter().all(is_known) => {
                Some(Condition::In(list.to_vec()))
            }
            (Operator::Like, [tested, pattern]) if is_column(tested) && is_known(pattern) => {
                self.def.columns[column].ty.collation().map(|_| Condition::Like(pattern.clone()))
            }
            (Operator::IsNull, [tested]) if is_column(tested) => Some(Condition::IsNull),
            _ => None,
        }
    }
}

fn all(mut conditions: Vec<Condition>) -> Option<Condition> {
    if conditions.len() > 1 { Some(Condition::All(conditions)) } else { conditions.pop() }
}

impl Path {
    /// Whether it names one whole primary key.
    #[inline]
    pub fn is_point(&self) -> bool {
        self.index.is_none() && self.prefix.len() == self.parts.len()
    }

    pub fn finds_one_row(&self) -> bool {
        self.is_unique && self.prefix.len() == self.parts.len()
    }

    /// Whether a list of values completes the primary key.
    pub fn lists_keys(&self) -> bool {
        let lists = matches!(self.next, Some(Condition::In(_) | Condition::Among(_)));
        lists && self.index.is_none() && self.prefix.len() + 1 == self.parts.len()
    }

    /// The subquery that must have run before it is followed.
    #[inline]
    pub fn list(&self) -> Option<&Subquery> {
        let Some(Condition::Among(computed)) = &self.next else { return None };
        if let Origin::Subquery(subquery) = &computed.origin { Some(subquery) } else { None }
    }

    /// All that it evaluates.
    pub fn scalars(&self) -> Vec<&Scalar> {
        let (mut scalars, mut unread) = (Vec::from_iter(&self.prefix), Vec::from_iter(&self.next));
        while let Some(condition) = unread.pop() {
            match condition {
                Condition::Compare(_, value) | Condition::Like(value) => scalars.push(value),
                Condition::Between(low, high) => scalars.extend([low, high]),
                Condition::In(list) => scalars.extend(list),
                Condition::All(conditions) | Condition::Any(conditions) => unread.extend(conditions),
                Condition::Among(_) | Condition::IsNull => {}
            }
        }
        scalars
    }

    /// A guess, from its shape alone, at how many of a table's rows it yields.
    pub fn estimate(&self, table_rows: f64) -> f64 {
        const ROWS_PER_VALUE: f64 = 10.0;
        let per_value = if self.is_unique && self.prefix.len() + 1 >= self.parts.len() { 1.0 } else { ROWS_PER_VALUE };
        let rows = match &self.next {
            _ if self.finds_one_row() => 1.0,
            Some(Condition::In(list)) => list.len() as f64 * per_value,
            _ if !self.prefix.is_empty() => ROWS_PER_VALUE,
            Some(Condition::Among(_) | Condition::Between(..) | Condition::All(_)) => table_rows / 16.0,
            Some(_) => table_rows / 4.0,
            None => table_rows,
        };
        rows.min(table_rows)
    }
}
