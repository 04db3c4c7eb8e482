//! The row changes of a binlog as SQL statements. No name or value shows a control character.

use crate::binlog::event::{kind, malformed};
use crate::binlog::{RowsEvent, TableMap, is_set};
use crate::error::Result;
use crate::inert;
use crate::mysql::{quote_identifier, quote_table};
use crate::schema::{Column, RowLayout};
use crate::value::{Charset, ColumnType, Datum};

pub(super) struct TableText {
    name: String,
    pub columns: Vec<Column>,
    key: Vec<usize>,
}

/// A field for each column: `None` if the image leaves it out, `Some(None)` for NULL. Empty without an image.
type Image<'a> = Vec<Option<Option<&'a [u8]>>>;

pub(super) struct RowChange<'a> {
    before: Image<'a>,
    pub after: Image<'a>,
}

impl TableText {
    pub fn new(map: &TableMap) -> Result<Self> {
        let (name, (columns, key)) = (map.name(), map.definition()?);
        Ok(Self { name: quote_table(&name.database, &name.table), columns, key })
    }

    /// The rows of an event, whose `images` follow its `front`.
    pub fn changes<'a>(&self, event_kind: u8, front: &RowsEvent, mut images: &'a [u8]) -> Result<Vec<RowChange<'a>>> {
        let layouts = front.present.map(|present| {
            let columns = self.columns.iter().enumerate().filter(|(at, _)| is_set(present, *at));
            RowLayout::new(columns.map(|(_, column)| column))
        });
        let take = |images: &mut &'a [u8], which: usize| {
            let length = layouts[which].measure(images).filter(|&length| length > 0);
            let image =
                length.and_then(|length| images.split_off(..length)).ok_or_else(|| malformed("a row is cut short"))?;
            // The fields borrow from the layout too, so they are found again by their places.
            let mut fields = layouts[which]
                .fields(image)
                .map(|field| field.map(|field| &image[field.as_ptr().addr() - image.as_ptr().addr()..][..field.len()]));
            let field = |at| is_set(front.present[which], at).then(|| fields.next().flatten());
            Result::Ok((0..self.columns.len()).map(field).collect())
        };
        let mut changes = Vec::new();
        while !images.is_empty() {
            let first = take(&mut images, 0)?;
            changes.push(match event_kind {
                kind::WRITE_ROWS => RowChange { before: Vec::new(), after: first },
                kind::DELETE_ROWS => RowChange { before: first, after: Vec::new() },
                _ => RowChange { before: first, after: take(&mut images, 1)? },
            });
        }
        Ok(changes)
    }

    /// The name and the literal of each column that `image` has and `wanted` takes.
    fn pairs(&self, image: &Image, wanted: impl Fn(usize) -> bool) -> Vec<(String, String)> {
        let fields = self.columns.iter().zip(image).enumerate().filter(|(at, _)| wanted(*at));
        fields
            .filter_map(|(_, (column, field))| Some((quote_identifier(&column.name), literal(column.ty, (*field)?))))
            .collect()
    }
}

fn hex(bytes: &[u8]) -> String {
    format!("X'{}'", bytes.iter().map(|byte| format!("{byte:02X}")).collect::<String>())
}

/// SQL has no escapes for names, so this is the only way to write a control character in one and not show it.
pub(super) fn in_hex(sql: &str) -> String {
    format!("-- {}\nEXECUTE IMMEDIATE {};", inert::text(sql), hex(sql.as_bytes()))
}

/// With its semicolon.
pub(super) fn ended(sql: &str) -> String {
    if inert::text(sql) == sql { format!("{sql};") } else { in_hex(sql) }
}

fn string(bytes: &[u8], charset: Charset) -> String {
    let escape = |text: &str| {
        let escapes = [('\\', r"\\"), ('\'', "''"), ('\n', r"\n"), ('\r', r"\r"), ('\t', r"\t"), ('\0', r"\0")];
        escapes.iter().fold(text.to_owned(), |text, (plain, escaped)| text.replace(*plain, escaped))
    };
    match charset.decode(bytes).map(|text| escape(&text)) {
        _ if charset == Charset::Binary => hex(bytes),
        Ok(text) if inert::text(&text) == text => format!("'{text}'"),
        _ => format!("_{} {}", charset.name(), hex(bytes)),
    }
}

fn literal(ty: ColumnType, field: Option<&[u8]>) -> String {
    match ty.value(field) {
        Datum::Null => "NULL".into(),
        Datum::Float(number) => format!("{:e}", f64::from(number)),
        Datum::Double(number) => format!("{number:e}"),
        Datum::Bit(number, _) => number.to_string(),
        // A table map does not tell the members' character set.
        Datum::Member(name, _, number) if name.is_empty() || str::from_utf8(&name).is_err() => number.to_string(),
        Datum::Text(bytes, collation) | Datum::Member(bytes, collation, _) => string(&bytes, collation.charset()),
        number @ (Datum::Int(_) | Datum::Decimal(_)) => number.to_string(),
        json @ Datum::Json(_) => format!("CAST({} AS JSON)", string(&json.bytes(), Charset::Utf8mb4)),
        other => string(&other.bytes(), Charset::Utf8mb4),
    }
}

fn listed(pairs: &[(String, String)], operator: &str, separator: &str) -> String {
    pairs.iter().map(|(name, value)| format!("{name} {operator} {value}")).collect::<Vec<_>>().join(separator)
}

/// What the change overwrote or deleted follows in a comment.
pub(super) fn statement(table: &TableText, RowChange { before, after }: &RowChange) -> String {
    let name = &table.name;
    if before.is_empty() {
        let pairs = table.pairs(after, |_| true);
        let (columns, values): (Vec<_>, Vec<_>) = pairs.iter().cloned().unzip();
        // Only an update that was logged as a write leaves columns out.
        return match pairs.len() == table.columns.len() {
            true => ended(&format!("INSERT INTO {name} ({}) VALUES ({})", columns.join(", "), values.join(", "))),
            false => statement(table, &RowChange { before: key_only(table, after), after: after.clone() }),
        };
    }
    let is_key = |at| table.key.is_empty() || table.key.contains(&at);
    let condition = match table.key.is_empty() {
        true => listed(&table.pairs(before, is_key), "<=>", " AND ") + " LIMIT 1",
        false => listed(&table.pairs(before, is_key), "=", " AND "),
    };
    let is_changed = |at: usize| after.get(at).is_none_or(|field| field.is_some() && *field != before[at]);
    let was = table.pairs(before, |at| is_changed(at) && !is_key(at));
    let was = if was.is_empty() { String::new() } else { format!(" -- was {}", inert::text(&listed(&was, "=", ", "))) };
    match table.pairs(after, is_changed) {
        _ if after.is_empty() => ended(&format!("DELETE FROM {name} WHERE {condition}")) + &was,
        changed if changed.is_empty() => format!("-- unchanged: {}", inert::text(&format!("{name} WHERE {condition}"))),
        changed => ended(&format!("UPDATE {name} SET {} WHERE {condition}", listed(&changed, "=", ", "))) + &was,
    }
}

fn key_only<'a>(table: &TableText, image: &Image<'a>) -> Image<'a> {
    image.iter().enumerate().map(|(at, field)| field.filter(|_| table.key.contains(&at))).collect()
}
