//! Rebuilds the source's images in this server's layout, where they leave out columns or the tables differ.

use std::sync::Arc;

use super::router::Row;
use crate::binlog::event::{kind, malformed};
use crate::binlog::{Matched, is_set, schemas_differ};
use crate::error::Result;
use crate::mysql::Reader;
use crate::schema::{RowLayout, TableSchema};
use crate::store::Shape;

/// The columns that one kind of image has.
struct Form {
    layout: RowLayout,
    /// For each of its fields, the column here.
    positions: Vec<Option<usize>>,
}

/// For one table, and one choice of columns.
pub(super) struct Reshaper {
    schema: Arc<TableSchema>,
    forms: [Form; 2],
    /// For each of the source's JSON columns, the column here if the second image has it.
    json_columns: Vec<Option<usize>>,
    /// What stands in each column that an image lacks.
    blanks: Vec<Option<Vec<u8>>>,
    /// `None` if the images have every column.
    pub shape: Option<Arc<Shape>>,
}

impl Reshaper {
    /// `present` has the bitmaps of the first and of the second image.
    ///
    /// With `is_insert`, a column that is left out had its default on the source. That holds for MySQL's writes, but
    /// not for those of an epoch, which may stand for updates.
    pub fn new(schema: &Arc<TableSchema>, columns: &[Matched], present: [&[u8]; 2], is_insert: bool) -> Result<Self> {
        let def = &schema.def;
        let forms = present.map(|present| {
            let columns = columns.iter().enumerate().filter(|(at, _)| is_set(present, *at)).map(|(_, column)| column);
            let layout = RowLayout::of(columns.clone().map(|column| (column.storage, true)));
            Form { layout, positions: columns.map(|column| column.position).collect() }
        });
        let [before, mut after] = forms.each_ref().map(|form| {
            let mut has = vec![false; def.columns.len()].into_boxed_slice();
            form.positions.iter().flatten().for_each(|&column| has[column] = true);
            if is_insert {
                columns.iter().filter_map(|column| column.position).for_each(|column| has[column] = true);
            }
            has
        });
        if forms[0].positions.is_empty() || def.primary_key.iter().any(|&column| !before[column]) {
            return Err(schemas_differ(&def.name, "its row images lack a column of the primary key"));
        }
        // An after-image that lacks a key column takes it from the before-image.
        def.primary_key.iter().for_each(|&column| after[column] = true);
        let is_partial = columns.iter().filter_map(|column| column.position).any(|column| !after[column]);
        let can_insert = def
            .columns
            .iter()
            .zip(&after)
            .all(|(column, &has)| has || column.nullable || column.default.is_some() || column.default_now);
        let is_whole = before.iter().chain(&after).all(|&has| has);
        let blank = |column: &crate::schema::Column| {
            let implicit = || (!column.nullable).then(|| column.implicit_field());
            let now = || {
                let mut field = Vec::new();
                column.ty.fit(&column.now(Default::default()), &column.name, 1, &mut field).ok().map(|()| field)
            };
            if column.default_now { now() } else { column.default.clone().or_else(implicit) }
        };
        let shape = (!is_whole).then(|| Arc::new(Shape { before, after, is_partial, can_insert }));
        let json_columns = columns.iter().enumerate().filter(|(_, column)| column.is_json);
        let json_columns =
            json_columns.map(|(at, column)| column.position.filter(|_| is_set(present[1], at))).collect();
        Ok(Self { schema: schema.clone(), forms, json_columns, blanks: def.columns.iter().map(blank).collect(), shape })
    }

    /// Takes off what precedes the after-image of a partial update. Returns the columns that hold edits.
    fn take_value_options(&self, bytes: &mut &[u8]) -> Option<Vec<usize>> {
        const HAS_EDITS: u64 = 1;
        let mut rest = Reader(bytes);
        let bitmap_bytes = if rest.varint().ok()? & HAS_EDITS != 0 { self.json_columns.len().div_ceil(8) } else { 0 };
        let bitmap = rest.take(bitmap_bytes).ok()?;
        *bytes = rest.0;
        Some(
            self.json_columns
                .iter()
                .enumerate()
                .filter_map(|(at, column)| column.filter(|_| is_set(bitmap, at)))
                .collect(),
        )
    }

    /// Rebuilds in `out` the images of the row at the front of `bytes`, and takes them off.
    pub fn row<'a>(
        &'a self,
        bytes: &mut &'a [u8],
        event_kind: u8,
        hidden_key: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<Row> {
        let (def, mut row) = (&self.schema.def, Row::default());
        let misfit = || malformed(format_args!("a row does not fit the columns of '{}'", def.name));
        let count = if matches!(event_kind, kind::WRITE_ROWS | kind::DELETE_ROWS) { 1 } else { 2 };
        let mut fields: smallvec::SmallVec<[_; 16]> = self.blanks.iter().map(Option::as_deref).collect();
        for (at, form) in self.forms.iter().enumerate().take(count) {
            if at == 1 && event_kind == kind::PARTIAL_UPDATE_ROWS {
                row.edited = self.take_value_options(bytes).ok_or_else(misfit)?;
            }
            let image = form.layout.measure(bytes).and_then(|length| bytes.split_off(..length));
            for (field, position) in form.layout.fields(image.ok_or_else(misfit)?).zip(&form.positions) {
                let Some(column) = *position else { continue };
                if field.is_none() && !def.columns[column].nullable {
                    return Err(schemas_differ(
                        &def.name,
                        format_args!("column '{}' cannot be NULL here", def.columns[column].name),
                    ));
                }
                fields[column] = field;
            }
            let start = out.len();
            let mut builder = self.schema.layout.builder(out);
            fields.iter().for_each(|&field| builder.push(field));
            out.extend_from_slice(hidden_key);
            row.images[at] = start..out.len();
        }
        Ok(row)
    }
}
