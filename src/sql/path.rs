//! Chooses the index that a statement reads through.
//!
//! A path only narrows the search. It may yield rows that the WHERE clause rejects, so the clause is
//! always checked too, and a path is free to ignore whatever it cannot use.

use super::scalar::{Context, Row, Scalar};
use crate::error::Result;
use crate::schema::{Column, TableDef};
use crate::syntax::statement::{Comparison, Operator, Order};
use crate::value::ColumnType;

/// A WHERE clause, and the way to the rows that may satisfy it.
#[derive(Debug, Default)]
pub struct Search {
    filter: Option<Scalar>,
    /// Without one, all rows are read in no particular order.
    pub path: Option<Path>,
}

#[derive(Debug)]
pub struct Path {
    /// `None` for the primary key.
    pub index: Option<usize>,
    pub parts: Vec<Part>,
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

/// A condition on one column. Its scalars are constant.
#[derive(Debug)]
pub enum Condition {
    Compare(Comparison, Scalar),
    Between(Scalar, Scalar),
    In(Vec<Scalar>),
    IsNull,
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

impl Search {
    pub fn new(def: Option<&TableDef>, filter: Option<Scalar>, order: &[Order<Scalar>]) -> Self {
        let Some(def) = def else { return Self { filter, path: None } };
        let mut conjuncts = Vec::new();
        if let Some(filter) = &filter {
            split_conjuncts(filter, &mut conjuncts);
        }
        let secondary = def.indexes.iter().enumerate().map(|(at, index)| (Some(at), &index.columns, index.unique));
        // The primary key comes last, so it wins a tie.
        let ranked = secondary.chain([(None, &def.primary_key, true)]).map(|(index, columns, unique)| {
            let path = Path::new(def, index, columns, &conjuncts, order);
            let lists = matches!(path.next, Some(Condition::In(_)));
            let pinned = path.prefix.len() + usize::from(lists);
            let one_row = unique && path.prefix.len() == columns.len();
            let few_rows = unique && pinned == columns.len();
            let rank = (path.is_point(), one_row, few_rows, pinned, path.next.is_some(), path.ordered);
            (rank, path)
        });
        let best = ranked.max_by_key(|(rank, _)| *rank).map(|(_, path)| path);
        let path = best.filter(|path| !path.prefix.is_empty() || path.next.is_some() || path.ordered);
        Self { filter, path }
    }

    #[inline]
    pub fn accepts<'a>(&'a self, context: &'a Context, row: &Row<'a>) -> Result<bool> {
        self.filter.as_ref().map_or(Ok(true), |filter| Ok(filter.truth(context, row)? == Some(true)))
    }
}

impl Path {
    fn new(
        def: &TableDef,
        index: Option<usize>,
        columns: &[usize],
        conjuncts: &[&Scalar],
        order: &[Order<Scalar>],
    ) -> Self {
        let (mut prefix, mut next) = (Vec::new(), None);
        for &column in columns {
            let mut known: Vec<_> = conjuncts.iter().filter_map(|conjunct| condition(conjunct, column)).collect();
            let equal = known.iter().find_map(|condition| match condition {
                Condition::Compare(Comparison::Equal, value) => Some(value.clone()),
                _ => None,
            });
            let Some(value) = equal else {
                next = match known.iter().position(|condition| matches!(condition, Condition::In(_))) {
                    Some(list) => Some(known.swap_remove(list)),
                    None => all(known),
                };
                break;
            };
            prefix.push(value);
        }
        let (fixed, free) = columns.split_at(prefix.len());
        let column_of =
            |item: &Order<Scalar>| if let Scalar::Column(column, _) = item.expr { Some(column) } else { None };
        let varying: Vec<_> =
            order.iter().filter(|item| column_of(item).is_none_or(|at| !fixed.contains(&at))).collect();
        let reverse = varying.first().is_some_and(|item| item.descending);
        let follows =
            |(item, &column): (&&Order<Scalar>, _)| column_of(item) == Some(column) && item.descending == reverse;
        // Whatever comes after a whole primary key has no ties to break.
        let covered = varying.len() <= free.len() || index.is_none();
        let ordered = !order.is_empty() && covered && varying.iter().zip(free).all(follows);
        let part = |&column: &usize| {
            let Column { ty, nullable, .. } = def.columns[column];
            Part { ty, nullable }
        };
        Self { index, parts: columns.iter().map(part).collect(), prefix, next, ordered, reverse: ordered && reverse }
    }

    /// Whether the path names one whole primary key.
    #[inline]
    pub fn is_point(&self) -> bool {
        self.index.is_none() && self.prefix.len() == self.parts.len()
    }
}

fn split_conjuncts<'a>(filter: &'a Scalar, conjuncts: &mut Vec<&'a Scalar>) {
    match filter.operator() {
        Some((Operator::And, operands)) => operands.iter().for_each(|operand| split_conjuncts(operand, conjuncts)),
        _ => conjuncts.push(filter),
    }
}

fn all(mut conditions: Vec<Condition>) -> Option<Condition> {
    if conditions.len() > 1 { Some(Condition::All(conditions)) } else { conditions.pop() }
}

/// What must hold of `column` wherever `predicate` is true.
fn condition(predicate: &Scalar, column: usize) -> Option<Condition> {
    use Comparison::*;
    let is_column = |scalar: &Scalar| matches!(*scalar, Scalar::Column(other, _) if other == column);
    let compare =
        |comparison, value: &Scalar| value.is_constant().then(|| Condition::Compare(comparison, value.clone()));
    match predicate.operator()? {
        (Operator::And, operands) => all(operands.iter().filter_map(|operand| condition(operand, column)).collect()),
        (Operator::Or, operands) => {
            operands.iter().map(|operand| condition(operand, column)).collect::<Option<_>>().map(Condition::Any)
        }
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
        (Operator::Between, [tested, low, high]) if is_column(tested) && low.is_constant() && high.is_constant() => {
            Some(Condition::Between(low.clone(), high.clone()))
        }
        (Operator::In, [tested, list @ ..]) if is_column(tested) && list.iter().all(Scalar::is_constant) => {
            Some(Condition::In(list.to_vec()))
        }
        (Operator::IsNull, [tested]) if is_column(tested) => Some(Condition::IsNull),
        _ => None,
    }
}
