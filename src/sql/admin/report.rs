//! A small result set, built whole and then sent.

use crate::error::{Error, Result};
use crate::mysql::{Cell, ColumnInfo, ResultSink, column_flag, type_code};
use crate::schema::{Column, TableDef, TableName};
use crate::value::{Charset, Collation, ColumnType, Value};

const TEXT_CHARS: u32 = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::sql) enum Field {
    Text(Option<String>),
    Number(Option<u64>),
}

pub(super) const NULL: Field = Field::Text(None);

pub(in crate::sql) fn text(text: impl Into<String>) -> Field {
    Field::Text(Some(text.into()))
}

pub(in crate::sql) fn number(number: impl Into<u64>) -> Field {
    Field::Number(Some(number.into()))
}

/// A column's name, and how to get its field from an item.
pub(in crate::sql) type ReportColumn<'a, T> = (&'a str, fn(&T) -> Field);

pub(in crate::sql) struct Report {
    columns: Vec<Column>,
    rows: Vec<Vec<Field>>,
    /// The column that LIKE is matched against.
    like_column: usize,
}

/// `#NAME` is BIGINT UNSIGNED, `NAME:kind` is one of the kinds below, and any other is VARCHAR.
fn column(spelling: &str) -> Column {
    let (chars, collation) = (TEXT_CHARS, Collation::Utf8mb4AiCi);
    let (name, ty) = match spelling.rsplit_once(':') {
        Some((name, "name")) => (name, ColumnType::Varchar { chars, collation: Collation::Utf8mb4Bin }),
        Some((name, "word")) => (name, ColumnType::Char { chars: 64, collation }),
        Some((name, "text")) => (name, ColumnType::Text { length_bytes: 3, collation }),
        Some((name, "int")) => (name, ColumnType::Int { bytes: 4, unsigned: false }),
        Some((name, "uint")) => (name, ColumnType::Int { bytes: 4, unsigned: true }),
        Some((name, "bigint")) => (name, ColumnType::Int { bytes: 8, unsigned: false }),
        Some((name, "time")) => (name, ColumnType::DateTime { fraction: 0 }),
        _ => match spelling.strip_prefix('#') {
            Some(name) => (name, ColumnType::Int { bytes: 8, unsigned: true }),
            None => (spelling, ColumnType::Varchar { chars, collation }),
        },
    };
    Column { nullable: true, ..Column::new(name, ty) }
}

impl Report {
    /// A name that begins with `#` makes a column of numbers.
    pub fn new(names: impl IntoIterator<Item = impl AsRef<str>>, rows: impl IntoIterator<Item = Vec<Field>>) -> Self {
        let columns = names.into_iter().map(|name| column(name.as_ref())).collect();
        Self { columns, rows: rows.into_iter().collect(), like_column: 0 }
    }

    /// The columns that `choice` lists, with commas between: each a name, or `Heading=NAME`. `*` marks the one for LIKE.
    pub(super) fn select(self, choice: &str) -> Self {
        let (mut columns, mut positions, mut like_column) = (Vec::new(), Vec::new(), 0);
        for item in choice.split(", ") {
            if item.starts_with('*') {
                like_column = columns.len();
            }
            let item = item.trim_start_matches('*');
            let (heading, name) = item.split_once('=').unwrap_or((item, item));
            let position = self.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name));
            let position = position.expect("a listing names its view's columns");
            columns.push(Column { name: heading.into(), ..self.columns[position].clone() });
            positions.push(position);
        }
        let row = |row: Vec<Field>| positions.iter().map(|&position| row[position].clone()).collect();
        Self { columns, rows: self.rows.into_iter().map(row).collect(), like_column }
    }

    pub(super) fn with_first_heading(mut self, heading: String) -> Self {
        self.columns[0].name = heading;
        self
    }

    /// The report as a table, for expressions to be evaluated on.
    pub fn def(&self, name: TableName) -> TableDef {
        TableDef::new(name, Collation::Utf8mb4AiCi, self.columns.clone(), Vec::new())
    }

    pub fn values(&self) -> impl Iterator<Item = Vec<Value>> {
        let value = |(field, column): (&Field, &Column)| match (field, column.ty.collation()) {
            (Field::Number(Some(number)), _) => Value::Int((*number).into()),
            (Field::Text(Some(text)), Some(collation)) => Value::Text(text.clone().into_bytes().into(), collation),
            _ => Value::Null,
        };
        self.rows.iter().map(move |row| row.iter().zip(&self.columns).map(value).collect())
    }

    /// Keeps each row whose entry in `kept` is true.
    pub fn retain(&mut self, kept: Vec<bool>) {
        let mut kept = kept.into_iter();
        self.rows.retain(|_| kept.next() == Some(true));
    }

    /// Keeps the rows that match a LIKE pattern.
    pub fn like(&mut self, pattern: &str) -> Result<()> {
        let collation = self.columns[self.like_column].ty.collation();
        let matches = |row: &Vec<Field>| match (&row[self.like_column], collation) {
            (Field::Text(Some(name)), Some(collation)) => collation.like(name.as_bytes(), pattern.as_bytes(), b"\\"),
            _ => Some(false),
        };
        let kept = self.rows.iter().map(matches).collect::<Option<_>>();
        kept.map(|kept| self.retain(kept)).ok_or_else(|| Error::unsupported("a LIKE pattern this costly"))
    }

    pub async fn send(self, charset: Option<Charset>, sink: &mut impl ResultSink) -> Result<()> {
        let info = |column: &Column| column_info(column.clone(), charset.unwrap_or(Charset::Utf8mb4));
        sink.columns(&self.columns.iter().map(info).collect::<Vec<_>>());
        self.send_rows(charset, sink).await
    }

    /// Adds to a result whose columns have been sent.
    pub async fn send_rows(self, charset: Option<Charset>, sink: &mut impl ResultSink) -> Result<()> {
        let charset = charset.unwrap_or(Charset::Utf8mb4);
        for row in &self.rows {
            debug_assert_eq!(row.len(), self.columns.len());
            for field in row {
                match field {
                    Field::Text(None) | Field::Number(None) => sink.cell(Cell::Null),
                    Field::Number(Some(number)) => sink.cell(Cell::UInt(*number)),
                    Field::Text(Some(text)) => {
                        sink.cell(Cell::Bytes(&Charset::Utf8mb4.convert_lossy(text.as_bytes(), charset)));
                    }
                }
            }
            if sink.is_full() {
                sink.flush().await?;
            }
        }
        Ok(())
    }
}

fn column_info(Column { name, ty, .. }: Column, charset: Charset) -> ColumnInfo {
    let unsigned = if ty.is_unsigned() == Some(true) { column_flag::UNSIGNED } else { 0 };
    let (type_code, flags) = match ty {
        ColumnType::Int { bytes, .. } => (
            if bytes == 8 { type_code::LONGLONG } else { type_code::LONG },
            unsigned | column_flag::BINARY | column_flag::NUM,
        ),
        ColumnType::DateTime { .. } => (type_code::DATETIME, column_flag::BINARY),
        ColumnType::Text { .. } => (type_code::BLOB, column_flag::BLOB),
        ColumnType::Char { .. } => (type_code::STRING, 0),
        _ => (type_code::VAR_STRING, 0),
    };
    let charset = if ty.collation().is_some() { charset } else { Charset::Binary };
    let (collation, length) = (charset.literal_collation().id(), ty.display_chars() * charset.max_char_bytes());
    ColumnInfo { name, type_code, collation, length, flags, ..ColumnInfo::default() }
}
