//! Lists of columns with their new values, and the row images that they lead to.

use crate::error::{Code, Error, Result};
use crate::mysql::MAX_ALLOWED_PACKET;
use crate::schema::{Column, TableDef};
use crate::sql::bind::{Binder, Clause, no_default};
use crate::sql::scalar::{Context, FieldBuffer, Row, Scalar};
use crate::store::{Edit, RowRef, Table};
use crate::syntax::statement::Expr;
use crate::syntax::tree;
use crate::value::{ColumnType, Datum, Rules, Value};

/// Of one row's values, so that a client can read it back.
const MAX_ROW_BYTES: usize = MAX_ALLOWED_PACKET;

/// Adds up a row's values as they come, so that a huge row is refused before it is built.
#[derive(Default)]
pub struct RowSize(usize);

impl RowSize {
    #[inline]
    pub fn count<'a>(&mut self, field: Option<&'a [u8]>) -> Result<Option<&'a [u8]>> {
        self.0 += field.map_or(0, <[u8]>::len);
        if self.0 > MAX_ROW_BYTES {
            return Err(Error::new(Code::ROW_TOO_LARGE, "Row size too large: a row's values may have 64 MiB in all"));
        }
        Ok(field)
    }
}

impl FieldBuffer {
    #[inline]
    pub(super) fn set(&mut self, value: &Datum, column: &Column, row_number: u64, rules: Rules) -> Result<()> {
        self.bytes.clear();
        self.is_null = value.is_null() && column.nullable;
        if self.is_null { Ok(()) } else { column.ty.store(value, &column.name, row_number, rules, &mut self.bytes) }
    }

    /// A column without a default gets its type's zero.
    pub(super) fn set_default(&mut self, column: &Column, rules: Rules) -> Result<()> {
        if column.default_now {
            return self.set_now(column, rules);
        }
        match (&column.default, column.ty) {
            (Some(default), _) => self.copy(Some(default)),
            (None, ColumnType::Enum { .. }) if !column.nullable => return self.set(&Datum::Int(1), column, 0, rules),
            (None, _) => self.set_zero(column, column.nullable),
        }
        Ok(())
    }

    pub(super) fn set_zero(&mut self, column: &Column, is_null: bool) {
        self.bytes.clear();
        self.is_null = is_null;
        column.ty.append_zero(&mut self.bytes);
    }

    pub(super) fn set_now(&mut self, column: &Column, rules: Rules) -> Result<()> {
        self.set(&column.now(rules), column, 0, rules)
    }
}

/// Complains if a column is left to a default that it lacks.
pub fn check_default(column: &Column, rules: Rules) -> Result<()> {
    if column.has_default() || column.default_value(rules).is_some() {
        Ok(())
    } else {
        rules.complain(no_default(&column.name))
    }
}

/// A column and its value. `None` is DEFAULT.
pub type Assignment = (usize, Option<Scalar>);

impl Binder<'_> {
    /// Later expressions see the column's new value, as that of assignment number `number`.
    pub(super) fn assignment(
        &mut self,
        column: usize,
        expr: Expr,
        number: usize,
        clause: Clause,
    ) -> Result<Assignment> {
        let value = self.bind_optional(Some(expr).filter(|expr| !matches!(expr, Expr::Default)), clause)?;
        self.assigned[column] = Some(number);
        Ok((column, value))
    }
}

/// What UPDATE or ON DUPLICATE KEY UPDATE does to a row.
pub struct Update {
    /// In the order of the statement.
    pub list: Vec<Assignment>,
    /// The number of the first one's field. Those before it hold the row that was to be inserted.
    first: usize,
    /// For each column, the field of its last assignment.
    last: Vec<Option<usize>>,
    /// Whether a column that is not assigned has ON UPDATE CURRENT_TIMESTAMP.
    stamps: bool,
    pub sets_primary_key: bool,
}

impl Update {
    pub fn new(assignments: tree::Assignments, first: usize, def: &TableDef, binder: &mut Binder) -> Result<Self> {
        binder.assigned = vec![None; def.columns.len()];
        let assignment =
            |(number, (name, expr))| binder.assignment(binder.target_column(&name)?, expr, number, Clause::Assignment);
        let list = (first..).zip(assignments).map(assignment).collect::<Result<_>>()?;
        let last = std::mem::take(&mut binder.assigned);
        let stamps = def.columns.iter().zip(&last).any(|(column, last)| column.on_update_now && last.is_none());
        Ok(Self {
            list,
            first,
            stamps,
            sets_primary_key: def.primary_key.iter().any(|&column| last[column].is_some()),
            last,
        })
    }

    /// After `apply` has changed the row with this key.
    #[inline]
    pub fn note_assigned(&self, table: &Table, key: &[u8]) {
        let columns = table.def().columns.iter().zip(&self.last);
        table.note_assigned(key, columns.map(|(column, last)| last.is_some() || column.on_update_now));
    }

    /// Leaves the row's new image in `image`, and says whether that is a change. Each assignment sees those before it.
    #[inline]
    pub fn apply(
        &self,
        (table, row): (&Table, RowRef),
        row_number: u64,
        (context, values): (&Context, &[Result<Value>]),
        assigned: &mut Vec<FieldBuffer>,
        image: &mut Vec<u8>,
    ) -> Result<Edit> {
        let end = self.first + self.list.len();
        assigned.resize_with(assigned.len().max(end + 1), FieldBuffer::default);
        let mut size = RowSize::default();
        for (number, (column, value)) in (self.first..).zip(&self.list) {
            let ((earlier, rest), column) = (assigned.split_at_mut(number), &table.def().columns[*column]);
            match value {
                Some(value) => {
                    let row = Row::new(table.layout(), row).with_assigned(earlier).with_values(values);
                    rest[0].set(&value.eval(context, &row)?, column, row_number, context.rules)?;
                }
                None => {
                    check_default(column, context.rules).and_then(|()| rest[0].set_default(column, context.rules))?
                }
            }
            size.count(rest[0].get())?;
        }
        let (assigned, spare) = assigned.split_at_mut(end);
        self.build_image(table, row, assigned, None, image)?;
        if image == row.image {
            return Ok(Edit::Lock);
        }
        if self.stamps {
            self.build_image(table, row, assigned, Some((&mut spare[0], context.rules)), image)?;
        }
        Ok(Edit::Update)
    }

    /// With a `stamp` to work in, columns with ON UPDATE get the time.
    #[inline]
    fn build_image(
        &self,
        table: &Table,
        row: RowRef,
        assigned: &[FieldBuffer],
        mut stamp: Option<(&mut FieldBuffer, Rules)>,
        image: &mut Vec<u8>,
    ) -> Result<()> {
        image.clear();
        let (mut builder, mut size) = (table.layout().builder(image), RowSize::default());
        for ((old, last), column) in table.layout().fields(row.image).zip(&self.last).zip(&table.def().columns) {
            let field = match (last, &mut stamp) {
                (Some(number), _) => assigned[*number].get(),
                (None, Some((now, rules))) if column.on_update_now => {
                    now.set_now(column, *rules).map(|()| now.get())?
                }
                _ => old,
            };
            builder.push(size.count(field)?);
        }
        Ok(())
    }
}
