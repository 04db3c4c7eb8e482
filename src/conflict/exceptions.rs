//! Exceptions tables: whether `<table>$EX` is valid, and the row that it gets for a rejected change.

use std::sync::Arc;

use super::rule::unworkable;
use crate::error::{Code, Result};
use crate::schema::{Column, TableDef, TableName, TableSchema};
use crate::stamp::Marks;
use crate::store::{Cause, Incoming, Operation, Table};
use crate::txn::Catalog;
use crate::value::{ColumnType, Datum, Rules};

const SUFFIXES: [&str; 2] = ["$EX", "$ex"];
/// The applier's id, the source's id, the source's epoch and a count.
const FIXED_COLUMNS: usize = 4;
const READ_ROW: u64 = 5;

pub(super) fn is_exceptions_table(name: &TableName) -> bool {
    SUFFIXES.iter().any(|suffix| name.table.ends_with(suffix))
}

/// What goes into a column. A number is a column of the base table.
#[derive(Clone, Copy)]
enum Fill {
    Fixed(usize),
    Operation,
    Cause,
    Transaction,
    Latest(usize),
    Old(usize),
    New(usize),
    Default,
}

enum Content<'a> {
    Value(Datum<'a>),
    Field(Option<&'a [u8]>),
}

pub struct Exceptions {
    pub table: Arc<Table>,
    fills: Vec<Fill>,
}

/// Whether a column of type `wide` can hold every value of type `ty`.
fn holds(wide: ColumnType, ty: ColumnType) -> bool {
    use ColumnType::{Char, Varchar};
    match (wide, ty, wide.integer_range().zip(ty.integer_range())) {
        (_, _, Some(((least, greatest), (low, high)))) => least <= low && high <= greatest,
        (
            Char { chars: room, collation: ours } | Varchar { chars: room, collation: ours },
            Char { chars, collation } | Varchar { chars, collation },
            _,
        ) => room >= chars && ours.charset() == collation.charset(),
        _ => wide == ty,
    }
}

fn is_unsigned(column: &Column, bytes: u8) -> bool {
    column.ty == ColumnType::Int { bytes, unsigned: true }
}

/// The error says what the column must be.
fn fill_by_name(column: &Column, base: &TableDef) -> Result<Fill, &'static str> {
    let name = column.name.to_uppercase();
    let takes = |count: usize| match column.ty {
        ColumnType::Enum { members, .. } => members.names().len() >= count,
        _ => is_unsigned(column, 4),
    };
    let with_suffix = |suffix| name.strip_suffix(suffix).and_then(|name| base.column(name));
    let (fill, source) = match (name.as_str(), base.column(&name), with_suffix("$OLD"), with_suffix("$NEW")) {
        ("NDB$OP_TYPE", ..) => {
            return takes(5).then_some(Fill::Operation).ok_or("INT UNSIGNED, or an ENUM of 5 values");
        }
        ("NDB$CFT_CAUSE", ..) => return takes(4).then_some(Fill::Cause).ok_or("INT UNSIGNED, or an ENUM of 4 values"),
        ("NDB$ORIG_TRANSID", ..) => {
            return is_unsigned(column, 8).then_some(Fill::Transaction).ok_or("BIGINT UNSIGNED");
        }
        (_, Some(at), ..) => (Fill::Latest(at), at),
        (_, _, Some(at), _) => (Fill::Old(at), at),
        (_, _, _, Some(at)) => (Fill::New(at), at),
        _ => return optional(column, Fill::Default),
    };
    match (base.primary_key.contains(&source), fill) {
        _ if !holds(column.ty, base.columns[source].ty) => Err("of its base column's type, or wider"),
        (true, Fill::Latest(_)) if !column.nullable => Ok(fill),
        (true, _) => Err("NOT NULL and without a suffix, as it stands for a key column"),
        (false, _) => optional(column, fill),
    }
}

fn optional(column: &Column, fill: Fill) -> Result<Fill, &'static str> {
    (column.nullable || column.default.is_some() || column.default_now)
        .then_some(fill)
        .ok_or("nullable, or have a default")
}

impl Exceptions {
    pub(super) fn find(catalog: &Catalog, base: &TableDef) -> Result<Option<Self>> {
        let named =
            |suffix| catalog.table(&TableName::new(&base.name.database, format!("{}{suffix}", base.name.table))).ok();
        let Some(table) = SUFFIXES.into_iter().find_map(named) else { return Ok(None) };
        let fills = Self::fills(table.def(), base).map_err(|why| {
            unworkable(Code::CANNOT_CREATE_TABLE, base, format_args!("in '{}', {why}", table.def().name.table))
        })?;
        Ok(Some(Self { table: table.clone(), fills }))
    }

    fn fills(def: &TableDef, base: &TableDef) -> Result<Vec<Fill>, String> {
        let (fixed, rest) = def.columns.split_at_checked(FIXED_COLUMNS).unwrap_or_default();
        if def.primary_key != [0, 1, 2, 3]
            || !fixed.iter().zip([4, 4, 8, 4]).all(|(column, bytes)| is_unsigned(column, bytes))
        {
            return Err(
                "the first four columns must be INT, INT, BIGINT and INT, all UNSIGNED, and the primary key".into()
            );
        }
        if let Some(index) = def.indexes.iter().find(|index| index.unique) {
            return Err(format!("the unique key '{}' could refuse a conflict", index.name));
        }
        let mut key = base.primary_key.clone();
        key.sort_unstable();
        let is_ndbs = |column: &Column| column.name.to_uppercase().starts_with("NDB$");
        let is_plain = !def.columns.iter().any(is_ndbs)
            && rest.len() >= key.len()
            && key.iter().zip(rest).all(|(&at, column)| holds(column.ty, base.columns[at].ty));
        if !is_plain && !fixed.iter().all(is_ndbs) {
            let plain = "the base table's key columns must follow the first four, in order and with their types";
            return Err(format!("either {plain}, or the names of those four must start with NDB$"));
        }
        let fill = |(position, column): (usize, &Column)| {
            let fill = match key.get(position) {
                _ if !is_plain => fill_by_name(column, base),
                Some(&at) => Ok(Fill::Latest(at)),
                None => optional(column, Fill::Default),
            };
            fill.map_err(|must| format!("column '{}' must be {must}", column.name))
        };
        (0..FIXED_COLUMNS).map(|at| Ok(Fill::Fixed(at))).chain(rest.iter().enumerate().map(fill)).collect()
    }

    /// Appends the image of the row for a rejected change.
    pub(super) fn row(
        &self,
        fixed: [u64; FIXED_COLUMNS],
        base: &TableSchema,
        change: &Incoming,
        cause: Cause,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let (is_whole_transaction, shape) = (cause == Cause::TransInConflict, change.source.shape.as_deref());
        let field_of = |is_after: bool, at: usize| {
            let image = if is_after { change.after } else { change.before };
            let is_there = !image.is_empty()
                && shape.is_none_or(|shape| if is_after { shape.after[at] } else { shape.before[at] });
            is_there.then(|| (base.def.columns[at].ty, base.layout.field(image, at)))
        };
        let (mut builder, mut buffer) = (self.table.layout().builder(out), Vec::new());
        for (column, fill) in self.table.def().columns.iter().zip(&self.fills) {
            let number = match *fill {
                Fill::Fixed(at) => Some(fixed[at]),
                Fill::Operation if is_whole_transaction && change.source.marks.has(Marks::READ) => Some(READ_ROW),
                Fill::Operation => Some(change.operation as u64 + 1),
                Fill::Cause => Some(cause as u64),
                Fill::Transaction if is_whole_transaction => Some(change.source.transaction),
                Fill::Transaction if !column.nullable => Some(u64::MAX),
                _ => None,
            };
            let copied = match *fill {
                Fill::Latest(at) => field_of(change.operation != Operation::Delete, at),
                Fill::Old(at) if change.operation != Operation::Write => field_of(false, at),
                Fill::New(at) if change.operation != Operation::Delete => field_of(true, at),
                Fill::Default => None,
                _ => Some((column.ty, None)),
            };
            let content = match (number, copied) {
                (Some(number), _) => Content::Value(Datum::Int(number.into())),
                // As it is: a lenient session may have stored what no conversion accepts.
                (_, Some((ty, field)))
                    if (ty == column.ty && field.is_some()) || (field.is_none() && column.nullable) =>
                {
                    Content::Field(field)
                }
                (_, Some((ty, Some(field)))) => Content::Value(ty.value(Some(field))),
                _ if column.default_now => Content::Value(column.now(Rules::LENIENT)),
                _ => Content::Field(column.default.as_deref()),
            };
            buffer.clear();
            builder.push(match content {
                Content::Value(value) => {
                    column.ty.store(&value, &column.name, 1, Rules::LENIENT, &mut buffer).map(|()| Some(&buffer[..]))?
                }
                Content::Field(field) => field,
            });
        }
        Ok(())
    }
}
