//! Plans a SELECT.

use super::aggregate::Aggregate;
use super::bind::{Binder, Clause, unknown_column};
use super::columns::Describer;
use super::path::Search;
use super::plan::no_tables_used;
use super::scalar::{Context, Scalar};
use crate::error::{Code, Error, Result};
use crate::mysql::ColumnInfo;
use crate::syntax::statement::{ColumnName, Expr, Order, Select, SelectItem};
use crate::value::{Charset, Value};

const MAX_ITEMS: usize = 4096;

pub struct SelectPlan {
    /// What the statement calls its table, if it has one.
    pub table_label: Option<String>,
    pub search: Search,
    /// Each result column's name and value.
    pub items: Vec<(String, Scalar)>,
    pub aggregates: Vec<std::rc::Rc<Aggregate>>,
    pub distinct: bool,
    pub order: Vec<Order<Scalar>>,
    /// Whether ORDER BY lists just the select list, so that one key serves it and DISTINCT.
    pub orders_by_items: bool,
    pub limit: Option<Scalar>,
    pub offset: Option<Scalar>,
    pub for_update: bool,
    /// The user variables that take the result's one row.
    pub into: Vec<String>,
    /// The result's columns in one character set, unless their types follow from parameters or inputs.
    pub columns: Option<(Option<Charset>, Vec<ColumnInfo>)>,
}

impl SelectPlan {
    pub fn new(select: Select, binder: &mut Binder, results_charset: Option<Charset>) -> Result<Self> {
        binder.may_wait &= select.filter.is_none();
        if select.items.len().max(select.order.len()) > MAX_ITEMS {
            return Err(too_many_columns());
        }
        select.items.into_iter().try_for_each(|item| bind_item(item, binder))?;
        let types_vary = binder.param_count > 0 || !binder.inputs.is_empty();
        if let (Some(column), false) = (&binder.bare_column, binder.aggregates.is_empty()) {
            let message = format!(
                "In aggregated query without GROUP BY, the SELECT list contains nonaggregated column '{column}'; \
                 this is incompatible with sql_mode=only_full_group_by"
            );
            return Err(Error::new(Code::MIXED_AGGREGATE, message));
        }
        let filter = binder.bind_optional(select.filter, Clause::Where)?;
        let mut order = select.order.into_iter().map(|item| bind_order(item, binder)).collect::<Result<Vec<_>>>()?;
        // Aggregates make one row.
        order.retain(|item| !item.expr.is_constant() && binder.aggregates.is_empty());
        let items = std::mem::take(&mut binder.items);
        if select.distinct && !order.iter().all(|item| follows_from(&item.expr, &items)) {
            let message = "An expression of ORDER BY is not in SELECT list; this is incompatible with DISTINCT";
            return Err(Error::new(Code::ORDER_NOT_IN_DISTINCT, message));
        }
        let def = binder.source.map(|source| source.def);
        let mut plan = Self {
            table_label: binder.source.map(|source| source.label().into()),
            search: Search::new(def, filter, &order),
            orders_by_items: order.iter().map(|item| &item.expr).eq(items.iter().map(|(_, scalar)| scalar)),
            items,
            distinct: select.distinct,
            order,
            limit: binder.bind_optional(select.limit, Clause::Items)?,
            offset: binder.bind_optional(select.offset, Clause::Items)?,
            aggregates: std::mem::take(&mut binder.aggregates),
            for_update: select.for_update && def.is_some(),
            into: select.into,
            columns: None,
        };
        if !plan.into.is_empty() && plan.into.len() != plan.items.len() {
            let message = "The used SELECT statements have a different number of columns";
            return Err(Error::new(Code::COLUMN_COUNTS_DIFFER, message));
        }
        if !types_vary {
            let describer = Describer { plan: &plan, def, inputs: &[], context: &Context::default(), results_charset };
            plan.columns = Some((results_charset, describer.columns()));
        }
        Ok(plan)
    }
}

fn too_many_columns() -> Error {
    Error::new(Code::TOO_MANY_COLUMNS, "Too many columns")
}

fn bind_item(item: SelectItem, binder: &mut Binder) -> Result<()> {
    match item {
        SelectItem::Expr { expr, name } => {
            let scalar = binder.bind(expr, Clause::Items)?;
            binder.add_item(name, scalar);
        }
        SelectItem::All(qualifier) => {
            let source = binder.source.ok_or_else(no_tables_used)?;
            if !source.is_named(&qualifier) {
                return Err(Error::new(
                    Code::DROP_MISSING_TABLE,
                    format!("Unknown table '{:.130}'", qualifier.join(".")),
                ));
            }
            for (position, column) in source.def.columns.iter().enumerate() {
                binder.bare_column.get_or_insert_with(|| column.name.clone());
                binder.add_item(column.name.clone(), Scalar::Column(position, column.ty));
            }
        }
    }
    if binder.items.len() > MAX_ITEMS { Err(too_many_columns()) } else { Ok(()) }
}

/// A number is a position in the select list, and a bare name is looked for there first.
fn bind_order(Order { expr, descending }: Order<Expr>, binder: &mut Binder) -> Result<Order<Scalar>> {
    let listed = match &expr {
        Expr::Constant(Value::Int(position)) => {
            let item = usize::try_from(position - 1).ok().and_then(|position| binder.items.get(position));
            let name = ColumnName { qualifier: Vec::new(), name: position.to_string() };
            Some(item.ok_or_else(|| unknown_column(&name, Clause::Order))?.1.clone())
        }
        Expr::Column(name) => binder.item(name)?,
        Expr::Param(_) => return Err(Error::unsupported("ORDER BY ?")),
        _ => None,
    };
    Ok(Order { expr: listed.map_or_else(|| binder.bind(expr, Clause::Order), Ok)?, descending })
}

/// Whether the select list determines `scalar`.
fn follows_from(scalar: &Scalar, items: &[(String, Scalar)]) -> bool {
    scalar.is_constant()
        || items.iter().any(|(_, item)| item == scalar)
        || matches!(scalar, Scalar::Call(call) if call.args.iter().all(|arg| follows_from(arg, items)))
}
