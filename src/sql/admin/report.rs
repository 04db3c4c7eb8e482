//! A small result set, built whole and then sent.

use crate::error::{Error, Result};
use crate::mysql::{Cell, ColumnInfo, ResultSink, column_flag, type_code};
use crate::value::{Charset, Collation};

const TEXT_CHARS: u32 = 1024;
const NUMBER_DIGITS: u32 = 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::sql) enum Field {
    Text(Option<String>),
    Number(Option<u64>),
}

pub(in crate::sql) fn text(text: impl Into<String>) -> Field {
    Field::Text(Some(text.into()))
}

pub(in crate::sql) fn number(number: impl Into<u64>) -> Field {
    Field::Number(Some(number.into()))
}

/// A column's name, and how to get its field from an item.
pub(in crate::sql) type ReportColumn<'a, T> = (&'a str, fn(&T) -> Field);

pub(in crate::sql) struct Report {
    /// Each column's name, and whether it holds numbers.
    columns: Vec<(String, bool)>,
    rows: Vec<Vec<Field>>,
}

impl Report {
    /// A name that begins with `#` makes a column of numbers.
    pub fn new(names: impl IntoIterator<Item = impl AsRef<str>>, rows: impl IntoIterator<Item = Vec<Field>>) -> Self {
        let column = |name: &str| (name.trim_start_matches('#').to_owned(), name.starts_with('#'));
        Self {
            columns: names.into_iter().map(|name| column(name.as_ref())).collect(),
            rows: rows.into_iter().collect(),
        }
    }

    /// Keeps the rows whose first field matches a LIKE pattern.
    pub fn like(mut self, pattern: Option<&str>, collation: Collation) -> Result<Self> {
        let Some(pattern) = pattern else { return Ok(self) };
        for row in std::mem::take(&mut self.rows) {
            let Field::Text(Some(name)) = &row[0] else { continue };
            let matches = collation.like(name.as_bytes(), pattern.as_bytes(), b"\\");
            if matches.ok_or_else(|| Error::unsupported("a LIKE pattern this costly"))? {
                self.rows.push(row);
            }
        }
        Ok(self)
    }

    pub async fn send(self, charset: Option<Charset>, sink: &mut impl ResultSink) -> Result<()> {
        let charset = charset.unwrap_or(Charset::Utf8mb4);
        let columns: Vec<_> =
            self.columns.into_iter().map(|(name, numeric)| column_info(name, numeric, charset)).collect();
        sink.columns(&columns);
        for row in &self.rows {
            debug_assert_eq!(row.len(), columns.len());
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

fn column_info(name: String, numeric: bool, charset: Charset) -> ColumnInfo {
    let (type_code, collation, length, flags) = if numeric {
        let flags = column_flag::UNSIGNED | column_flag::BINARY | column_flag::NUM;
        (type_code::LONGLONG, Collation::Binary.id(), NUMBER_DIGITS, flags)
    } else {
        (type_code::VAR_STRING, charset.default_collation_id(), TEXT_CHARS * charset.max_char_bytes(), 0)
    };
    ColumnInfo { name, type_code, collation, length, flags, ..ColumnInfo::default() }
}
