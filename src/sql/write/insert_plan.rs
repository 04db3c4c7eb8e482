//! Plans an INSERT, a REPLACE or a LOAD DATA.

use std::ops::Range;
use std::rc::Rc;

use super::assignments::{Assignment, Update};
use super::load::LoadPlan;
use crate::accounts::Privileges;
use crate::error::{Code, Error, Result};
use crate::schema::TableDef;
use crate::sql::bind::{Binder, Clause};
use crate::sql::query::{Block, Item, NamedTable, Names, Origin, Slot, TableLabel};
use crate::sql::scalar::Scalar;
use crate::syntax::statement::{ColumnName, Expr};
use crate::syntax::tree::{self, Body, Insert, InsertRows, Query, SelectItem};

pub struct InsertPlan {
    pub source: RowSource,
    /// One for each row of VALUES, or one that reads the frame.
    pub rows: Vec<InsertRow>,
    /// For each column of the table, the number of its assignment in a row.
    pub given: Vec<Option<usize>>,
    pub on_duplicate: OnDuplicate,
    /// Whether errors in values and duplicates are only warnings.
    pub ignore: bool,
    /// How often it has the deprecated `VALUES(column)`.
    pub old_style_values: usize,
}

pub enum RowSource {
    Values,
    /// With the slots that each of its rows goes into.
    Query(Box<Block>, Vec<Slot>),
    File(LoadPlan),
}

pub struct InsertRow {
    pub list: Vec<Assignment>,
    /// The numbers of its `?`s.
    pub params: Range<usize>,
}

pub enum OnDuplicate {
    Fail,
    Replace,
    Update(Update),
}

fn wrong_value_count(row: usize) -> Error {
    Error::new(Code::VALUE_COUNT, format!("Column count doesn't match value count at row {row}"))
}

/// Shows `visit` the parts of an expression, but not those in its subqueries.
fn walk<'e>(expr: &'e Expr, visit: &mut impl FnMut(&'e Expr)) {
    visit(expr);
    if let Expr::Operator(_, args) | Expr::Function { args, .. } = expr {
        args.iter().for_each(|arg| walk(arg, visit));
    }
}

impl InsertPlan {
    pub fn new(Insert { target, columns, rows, ignore, on_duplicate }: Insert, binder: &mut Binder) -> Result<Self> {
        let (privileges, updates) = match &on_duplicate {
            tree::OnDuplicate::Fail => (Privileges::INSERT, &[][..]),
            tree::OnDuplicate::Replace => (Privileges::INSERT | Privileges::DELETE, &[][..]),
            tree::OnDuplicate::Update { assignments, .. } => {
                let reads =
                    if super::change::reads_columns(assignments) { Privileges::SELECT } else { Privileges::NONE };
                (Privileges::INSERT | Privileges::UPDATE | reads, &assignments[..])
            }
        };
        let table = binder.find_table(&target.table.qualify(binder.database)?, privileges, true)?;
        let def = table.def();
        binder.scope().names = binder.stored(table.clone(), None, false).1;
        // Only a query fills their slots.
        binder.scope().names.tables[0].hidden.clear();
        let mut listed = Vec::new();
        for name in &columns {
            let column = binder.target_column(name)?;
            if listed.contains(&column) {
                return Err(Error::new(Code::COLUMN_TWICE, format!("Column '{}' specified twice", name.name)));
            }
            listed.push(column);
        }
        if columns.is_empty() && !matches!(&rows, InsertRows::Values(rows) if rows[0].is_empty()) {
            listed.extend(0..def.columns.len());
        }
        let (mut old_style_values, mut foreign) = (0, Vec::new());
        for (_, expr) in updates {
            walk(expr, &mut |part| match part {
                Expr::Function { name, .. } if name == "VALUES" => old_style_values += 1,
                Expr::Column(name) if binder.target_column(name).is_err() => foreign.push(name),
                _ => {}
            });
        }

        binder.target = (!matches!(rows, InsertRows::Query(_))).then(|| table.clone());
        let (source, rows) = match rows {
            InsertRows::Values(rows) => (RowSource::Values, plan_values(rows, &listed, def, binder)?),
            InsertRows::Query(query) => plan_query(query, &listed, &foreign, binder)?,
            InsertRows::File(load) => {
                let (load, list) = LoadPlan::new(*load, def, binder)?;
                (RowSource::File(load), vec![InsertRow { list, params: 0..0 }])
            }
        };
        let mut given = vec![None; def.columns.len()];
        rows[0].list.iter().enumerate().for_each(|(number, (column, _))| given[*column] = Some(number));
        let on_duplicate = match on_duplicate {
            tree::OnDuplicate::Fail => OnDuplicate::Fail,
            tree::OnDuplicate::Replace => OnDuplicate::Replace,
            tree::OnDuplicate::Update { alias, assignments } => {
                alias.map_or(Ok(()), |alias| name_new_row(alias, &listed, def, binder))?;
                binder.has_new_row = true;
                OnDuplicate::Update(Update::new(assignments, def.columns.len(), def, binder)?)
            }
        };
        Ok(Self { source, rows, given, on_duplicate, ignore, old_style_values })
    }
}

fn plan_values(rows: Vec<Vec<Expr>>, listed: &[usize], def: &TableDef, binder: &mut Binder) -> Result<Vec<InsertRow>> {
    let plan_row = |(position, row): (usize, Vec<Expr>)| {
        if row.len() != listed.len() {
            return Err(wrong_value_count(position + 1));
        }
        let first_param = binder.param_count;
        binder.assigned = vec![None; def.columns.len()];
        let assignment = |(number, expr)| binder.assignment(listed[number], expr, number, Clause::Values);
        let list = row.into_iter().enumerate().map(assignment).collect::<Result<_>>()?;
        Ok(InsertRow { list, params: first_param..binder.param_count })
    };
    rows.into_iter().enumerate().map(plan_row).collect()
}

/// The `foreign` names in ON DUPLICATE KEY UPDATE are the query's. They become further items of it.
fn plan_query(
    mut query: Query,
    listed: &[usize],
    foreign: &[&ColumnName],
    binder: &mut Binder,
) -> Result<(RowSource, Vec<InsertRow>)> {
    let mut added = &foreign[..0];
    if let Body::Select(select) = &mut query.body
        && !select.distinct
        && select.group.is_empty()
    {
        added = foreign;
        let item =
            |name: &&ColumnName| SelectItem::Expr { expr: Expr::Column(ColumnName::clone(name)), name: String::new() };
        select.items.extend(added.iter().map(item));
    }
    let mut names = std::mem::take(&mut binder.scope().names);
    let block = binder.query(query)?;
    if block.items.len() != listed.len() + added.len() {
        return Err(wrong_value_count(1));
    }
    let values: Vec<_> =
        block.items.iter().map(|item| binder.computed(Origin::Column(vec![item.scalar.clone()]), false)).collect();
    for (ColumnName { qualifier, name }, value) in added.iter().zip(&values[listed.len()..]) {
        let (item, mut parts) = (Rc::new(Item::computed(name.clone(), value.clone())), qualifier.iter().rev().cloned());
        let label =
            Rc::new(TableLabel { name: parts.next().unwrap_or_default(), database: parts.next().unwrap_or_default() });
        if !matches!(
            names.find(&ColumnName { qualifier: qualifier.clone(), name: name.clone() }, Clause::Items),
            Ok(Some(_))
        ) {
            names.columns.extend(qualifier.is_empty().then(|| item.clone()));
            names.tables.push(NamedTable { label, columns: vec![item], hidden: Vec::new() });
        }
    }
    binder.scope().names = names;
    let slots = values.iter().filter_map(Scalar::slot).collect();
    let list = listed.iter().copied().zip(values.into_iter().map(Some)).collect();
    Ok((RowSource::Query(Box::new(block), slots), vec![InsertRow { list, params: 0..0 }]))
}

/// `AS alias (names)`
fn name_new_row(
    (alias, names): (String, Vec<String>),
    listed: &[usize],
    def: &TableDef,
    binder: &mut Binder,
) -> Result<()> {
    if !names.is_empty() && names.len() != listed.len() {
        return Err(Error::new(
            Code::COLUMN_NAMES_COUNT,
            "The row alias and the inserted row have different column counts",
        ));
    }
    let item = |(position, &column): (usize, &usize)| {
        Item::computed(
            names.get(position).unwrap_or(&def.columns[column].name).clone(),
            Scalar::Assigned(column, def.columns[column].ty),
        )
    };
    let label = Rc::new(TableLabel { database: def.name.database.clone(), name: alias });
    binder.scope().names.append(Names::of_table(label, listed.iter().enumerate().map(item).collect(), Vec::new()))
}
