//! Subqueries in expressions. One that reads nothing of the query around it runs once.

use std::rc::Rc;

use super::block::Block;
use super::frame::{Computed, Origin, Slot};
use super::hash_index::{Candidates, Equal, HashIndex};
use super::held::RowList;
use super::join::Held;
use super::run::{Output, Run};
use crate::error::{Code, Error, Result};
use crate::sql::bind::Binder;
use crate::sql::plain::Plain;
use crate::sql::scalar::{Context, Row, Scalar};
use crate::sql::shape::Shape;
use crate::syntax::statement::{Comparison, Expr, Operator};
use crate::syntax::tree::{self, SelectItem, SubqueryUse};
use crate::value::{Datum, Value};

pub struct Subquery {
    pub block: Block,
    /// In `Run::held`.
    pub number: usize,
    /// What it reads of the queries around it, the tested values included.
    pub reads: Vec<Scalar>,
    kind: Kind,
}

enum Kind {
    Scalar,
    Exists,
    Any(Any),
}

/// Whether some values compare in a certain way with any row. ALL is the negation of one.
struct Any {
    tested: Vec<Scalar>,
    comparison: Comparison,
    /// Where a row goes to be tested.
    members: Vec<Slot>,
    test: Scalar,
    keys: Vec<Equal>,
}

fn opposite(comparison: Comparison) -> Comparison {
    use Comparison::*;
    match comparison {
        Equal => NotEqual,
        NotEqual => Equal,
        Less => GreaterOrEqual,
        LessOrEqual => Greater,
        Greater => LessOrEqual,
        GreaterOrEqual => Less,
    }
}

fn check_width(block: &Block, wanted: usize) -> Result<()> {
    let message = || format!("Operand should contain {wanted} column(s)");
    if block.items.len() == wanted { Ok(()) } else { Err(Error::new(Code::OPERAND_COLUMNS, message())) }
}

impl Binder<'_> {
    pub fn subquery(&mut self, tree::Subquery { mut query, usage }: tree::Subquery) -> Result<Scalar> {
        let (tested, comparison, all) = match usage {
            SubqueryUse::Scalar => {
                let block = self.query(query)?;
                check_width(&block, 1)?;
                return self.add_subquery(block, Kind::Scalar);
            }
            SubqueryUse::Exists => {
                // The columns of `*` would be copied for nothing.
                if let tree::Body::Select(select) = &mut query.body
                    && matches!(&select.items[..], [SelectItem::All(qualifier)] if qualifier.is_empty())
                    && select.from.is_some()
                    && (select.group.is_empty()
                        && select.having.is_none()
                        && !select.distinct
                        && query.order.is_empty())
                {
                    select.items = vec![SelectItem::Expr { expr: Expr::Constant(Value::Int(1)), name: String::new() }];
                }
                let block = self.query(query)?;
                return self.add_subquery(block, Kind::Exists);
            }
            SubqueryUse::Quantified { tested, comparison, all } => (tested, comparison, all),
        };
        let comparison = if all { opposite(comparison) } else { comparison };
        let tested = match tested {
            Expr::Operator(Operator::Row, values) if comparison == Comparison::Equal => self.scalars(values)?,
            single => vec![self.scalar(single)?],
        };
        let block = self.query(query)?;
        check_width(&block, tested.len())?;
        let (mut members, mut tests, mut keys) = (Vec::new(), Vec::new(), Vec::new());
        for (value, item) in tested.iter().zip(&block.items) {
            let member = self.computed(Origin::Column(vec![item.scalar.clone()]), false);
            members.extend(member.slot());
            let test = self.operate(Operator::Compare(comparison), vec![value.clone(), member])?;
            keys.extend(Equal::both_ways(&test).filter(|_| block.outer.is_empty()).map(|[_, key]| key));
            tests.push(test);
        }
        let test = if tests.len() == 1 { tests.remove(0) } else { self.operate(Operator::And, tests)? };
        let any = self.add_subquery(block, Kind::Any(Any { tested, comparison, members, test, keys }))?;
        if all { self.operate(Operator::Not, vec![any]) } else { Ok(any) }
    }

    fn add_subquery(&mut self, block: Block, kind: Kind) -> Result<Scalar> {
        let tested = if let Kind::Any(any) = &kind { any.tested.as_slice() } else { &[] };
        let reads = block.outer.iter().chain(tested).cloned().collect();
        let subquery = Subquery { block, number: self.new_held(), reads, kind };
        self.on_demand(Origin::Subquery(Box::new(subquery)))
    }
}

impl Subquery {
    /// The item that gives it its type.
    pub fn item(&self) -> Option<&Scalar> {
        matches!(self.kind, Kind::Scalar).then(|| &self.block.items[0].scalar)
    }

    pub fn shape(&self, context: &Context) -> Shape {
        let shape = self.item().map_or(Shape::SIGNED, |item| item.shape(context));
        Shape { nullable: !matches!(self.kind, Kind::Exists), ..shape }
    }

    /// If this is `column IN (SELECT ...)` and runs once: the column.
    pub fn listed_column(&self) -> Option<&Scalar> {
        let Kind::Any(Any { keys, .. }) = &self.kind else { return None };
        if let [Equal { probe, held: Scalar::Computed(_), .. }] = &keys[..] { Some(probe) } else { None }
    }
}

impl<'a> Run<'a> {
    /// Fills the slots of values that are computed on demand.
    #[inline]
    pub async fn prepare(&mut self, pending: &'a [Rc<Computed>]) -> Result<()> {
        for computed in pending {
            let value = match &computed.origin {
                Origin::Subquery(subquery) => {
                    let is_known = subquery.block.outer.is_empty() && self.held[subquery.number].is_filled;
                    if is_known && !matches!(subquery.kind, Kind::Any(_)) {
                        continue;
                    }
                    if is_known && let Some(truth) = self.has_integer(subquery) {
                        self.frame.set_integer(computed.slot, truth.into());
                        continue;
                    }
                    self.subquery(subquery).await
                }
                Origin::Once(scalar) | Origin::AnyValue(scalar) => {
                    scalar.eval(self.context, &Row::of_frame(self.frame)).map(Datum::into_owned)
                }
                Origin::Fixed(_) | Origin::Column(_) | Origin::Aggregate(_) => continue,
            };
            // This error counts only if the value is read: the subquery may stand in a branch that is not taken.
            self.frame.values[computed.slot] = match value {
                Err(error) if error.code() != Code::SUBQUERY_ROWS => return Err(error),
                value => value,
            };
        }
        Ok(())
    }

    /// The value of a subquery that is an input of its statement.
    pub async fn value_of(&mut self, computed: &'a Rc<Computed>) -> Result<Value> {
        self.prepare(std::slice::from_ref(computed)).await?;
        std::mem::replace(&mut self.frame.values[computed.slot], Ok(Value::Null))
    }

    /// The answer of an IN whose rows are held, if it tests an integer and the first candidate decides.
    #[inline]
    fn has_integer(&mut self, subquery: &Subquery) -> Option<bool> {
        let (Kind::Any(Any { tested, keys, .. }), Held { rows, index: Some(index), .. }) =
            (&subquery.kind, &self.held[subquery.number])
        else {
            return None;
        };
        let ([_], [key], row) = (&tested[..], &keys[..], Row::of_frame(self.frame)) else { return None };
        let Plain::Int(number) = key.probe.plain(self.context, &row) else { return None };
        match index.find(keys, self.context, &row, &mut self.key).ok()??.next(rows, Some(index)) {
            Some(found) => (i64::from(rows.get(found).small_int()?) == number).then_some(true),
            None => (index.with_null() == Candidates::NONE).then_some(false),
        }
    }

    async fn subquery(&mut self, subquery: &'a Subquery) -> Result<Value> {
        self.gather(subquery).await?;
        let rows = &self.held[subquery.number].rows;
        match &subquery.kind {
            Kind::Exists => Ok((rows.len() > 0).into()),
            Kind::Scalar if rows.len() > 1 => Err(Error::new(Code::SUBQUERY_ROWS, "Subquery returns more than 1 row")),
            Kind::Scalar => Ok(rows.iter().flatten().next().unwrap_or_default().into_owned()),
            Kind::Any(any) => Ok(self.holds_for_any(any, subquery.number).await?.map_or(Value::Null, Value::from)),
        }
    }

    /// Runs a subquery, unless its rows are known.
    #[inline]
    pub(super) async fn gather(&mut self, subquery: &'a Subquery) -> Result<()> {
        if subquery.block.outer.is_empty() && self.held[subquery.number].is_filled {
            return Ok(());
        }
        Box::pin(self.gather_anew(subquery)).await
    }

    async fn gather_anew(&mut self, Subquery { block, number, kind, .. }: &'a Subquery) -> Result<()> {
        let (mut rows, mut index) = (self.release(*number), None);
        let most = match kind {
            Kind::Exists => 1,
            Kind::Scalar => 2,
            Kind::Any(_) => usize::MAX,
        };
        self.block(block, most, &mut rows).await?;
        match kind {
            Kind::Any(any) if any.comparison != Comparison::Equal => rows = self.extremes(&rows).await?,
            Kind::Any(Any { keys, members, .. }) if !keys.is_empty() => {
                index = Some(HashIndex::new(keys, &rows, members, self).await?);
            }
            _ => {}
        }
        self.hold(*number, rows, index)
    }

    /// The least value, the greatest and a NULL, which decide any comparison but equality.
    async fn extremes(&mut self, rows: &RowList) -> Result<RowList> {
        let (rules, mut kept) = (self.context.rules, [None, None, None]);
        for value in rows.iter().flatten() {
            let [least, greatest, null] = &mut kept;
            for (extreme, beyond) in [(least, std::cmp::Ordering::Less), (greatest, std::cmp::Ordering::Greater)] {
                if value
                    .compare(extreme.as_ref().unwrap_or(&value), None, rules)?
                    .is_some_and(|order| order == beyond || extreme.is_none())
                {
                    *extreme = Some(value.clone());
                }
            }
            if value.is_null() {
                *null = Some(value);
            }
            self.pacer.step().await;
        }
        let mut extremes = RowList::default();
        kept.into_iter().flatten().try_for_each(|value| extremes.row([Ok(value)].into_iter(), self.context))?;
        Ok(extremes)
    }

    async fn holds_for_any(&mut self, any: &Any, number: usize) -> Result<Option<bool>> {
        let Held { rows, index, .. } = &self.held[number];
        // The rows that can make it true, and those that can only make it unknown.
        let (hopeful, doubtful) = match index {
            None => (Candidates::From(0), Candidates::NONE),
            Some(index) => match index.find(&any.keys, self.context, &Row::of_frame(self.frame), &mut self.key)? {
                Some(equal) => (equal, index.with_null()),
                None => (Candidates::NONE, Candidates::From(0)),
            },
        };
        let mut truth = Some(false);
        for (mut candidates, can_be_true) in [(hopeful, true), (doubtful, false)] {
            while let Some(row) = candidates.next(rows, index.as_ref()).filter(|_| can_be_true || truth.is_some()) {
                rows.restore(row, &any.members, self.frame);
                match any.test.truth(self.context, &Row::of_frame(self.frame))? {
                    Some(true) => return Ok(Some(true)),
                    Some(false) => {}
                    None => truth = None,
                }
                self.pacer.step().await;
            }
        }
        Ok(truth)
    }
}
