//! Definitions as SHOW CREATE presents them, in MySQL's layout.

use crate::mysql::{self, quote_identifier};
use crate::schema::{Column, DatabaseDef, KeyKind, KeyRef, TableDef};
use crate::value::{Collation, ColumnType, Datum, Environment, Settings, Zone};

pub(super) fn create_database(def: &DatabaseDef, if_not_exists: bool) -> String {
    let (name, charset) = (quote_identifier(&def.name), def.collation.charset().name());
    let condition = if if_not_exists { "/*!32312 IF NOT EXISTS*/ " } else { "" };
    let collate = spelt_out(def.collation).map(|collation| format!(" COLLATE {collation}")).unwrap_or_default();
    format!(
        "CREATE DATABASE {condition}{name} /*!40100 DEFAULT CHARACTER SET {charset}{collate} */ \
         /*!80016 DEFAULT ENCRYPTION='N' */"
    )
}

pub(super) fn create_table(def: &TableDef, next_auto_increment: u64, zone: &Zone) -> String {
    let columns = def.columns.iter().map(|column| column_definition(column, def.collation, zone));
    let lines: Vec<_> = columns.chain(def.keys().into_iter().map(|key| key_definition(def, key))).collect();
    let (name, engine) = (quote_identifier(&def.name.table), def.labels.engine.name());
    let storage = def.labels.storage.as_ref().map(|place| format!(" /*!50100 STORAGE {place} */")).unwrap_or_default();
    let mut sql = format!("CREATE TABLE {name} (\n  {}\n){storage} ENGINE={engine}", lines.join(",\n  "));
    if next_auto_increment > 1 && def.columns.iter().any(|column| column.auto_increment) {
        sql += &format!(" AUTO_INCREMENT={next_auto_increment}");
    }
    sql += &format!(" DEFAULT CHARSET={}", def.collation.charset().name());
    sql.extend(spelt_out(def.collation).map(|collation| format!(" COLLATE={collation}")));
    sql.extend(def.labels.row_format.as_ref().map(|format| format!(" ROW_FORMAT={format}")));
    sql + &comment(" COMMENT=", &def.labels.comment)
}

/// On one line, as tools that read definitions expect.
fn quote_string(text: &str) -> String {
    mysql::quote_string(text).replace('\n', r"\n").replace('\r', r"\r")
}

fn comment(lead: &str, comment: &str) -> String {
    if comment.is_empty() { String::new() } else { format!("{lead}{}", quote_string(comment)) }
}

/// MySQL leaves out a character set's default collation, but for utf8mb4's, which has changed between versions.
fn spelt_out(collation: Collation) -> Option<&'static str> {
    let implied = collation.charset().literal_collation() == collation && collation != Collation::Utf8mb4AiCi;
    (!implied).then(|| collation.name())
}

pub(super) fn text_collation(ty: ColumnType) -> Option<Collation> {
    ty.collation().filter(|&collation| collation != Collation::Binary)
}

fn column_definition(column: &Column, table_collation: Collation, zone: &Zone) -> String {
    let mut sql = format!("{} {}", quote_identifier(&column.name), column.type_name());
    let has_members = matches!(column.ty, ColumnType::Enum { .. } | ColumnType::Set { .. });
    match column.ty.collation().filter(|&collation| collation != Collation::Binary || has_members) {
        Some(collation) if collation != table_collation || column.names_collation => {
            sql += &format!(" CHARACTER SET {} COLLATE {}", collation.charset().name(), collation.name());
        }
        Some(collation) if collation != collation.charset().literal_collation() => {
            sql += &format!(" COLLATE {}", collation.name());
        }
        _ => {}
    }
    if !column.nullable {
        sql += " NOT NULL";
    } else if matches!(column.ty, ColumnType::Timestamp { .. }) {
        sql += " NULL";
    }
    sql.extend(column.storage.as_ref().map(|place| format!(" /*!50606 STORAGE {place} */")));
    sql.extend(column.format.as_ref().map(|format| format!(" /*!50606 COLUMN_FORMAT {format} */")));
    match &column.default {
        _ if column.default_now => sql += &format!(" DEFAULT {}", column.now_name()),
        Some(field) if column.ty.is_blob() => sql += &format!(" DEFAULT ({})", default_literal(column.ty, field, zone)),
        Some(field) => sql += &format!(" DEFAULT {}", default_literal(column.ty, field, zone)),
        None if column.auto_increment => sql += " AUTO_INCREMENT",
        None if column.has_default() && !matches!(column.ty, ColumnType::Text { .. }) => sql += " DEFAULT NULL",
        None => {}
    }
    if column.on_update_now {
        sql += &format!(" ON UPDATE {}", column.now_name());
    }
    sql + &comment(" COMMENT ", &column.comment)
}

fn default_literal(ty: ColumnType, field: &[u8], zone: &Zone) -> String {
    match ty.value(Some(field)) {
        Datum::Bit(..) => default_text(ty, field, zone),
        Datum::Text(bytes, Collation::Binary) if !bytes.is_ascii() => hex(&bytes),
        _ => quote_string(&default_text(ty, field, zone)),
    }
}

fn default_text(ty: ColumnType, field: &[u8], zone: &Zone) -> String {
    let environment = Environment::default();
    environment.configure(Settings { zone: zone.clone(), ..Settings::default() });
    match ty.read(Some(field), environment.rules(false)) {
        Datum::Bit(bits, _) => format!("b'{bits:b}'"),
        moment @ Datum::DateTime(..) => moment.to_string(),
        _ => ty.describe(field),
    }
}

/// A column's default as SHOW COLUMNS gives it.
pub(super) fn listed_default(column: &Column, zone: &Zone) -> Option<String> {
    if column.default_now {
        return Some(column.now_name());
    }
    let field = column.default.as_deref()?;
    Some(match column.ty.value(Some(field)) {
        Datum::Text(bytes, Collation::Binary) if !bytes.is_empty() => hex(field),
        _ => default_text(column.ty, field, zone),
    })
}

/// The Extra of SHOW COLUMNS.
pub(super) fn extra(column: &Column) -> String {
    let notes = [
        (column.auto_increment, "auto_increment".into()),
        (column.default_now, "DEFAULT_GENERATED".into()),
        (column.on_update_now, format!("on update {}", column.now_name())),
    ];
    notes.into_iter().filter_map(|(holds, note)| holds.then_some(note)).collect::<Vec<String>>().join(" ")
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold("0x".into(), |hex, byte| hex + &format!("{byte:02X}"))
}

fn key_definition(def: &TableDef, key: KeyRef) -> String {
    let part = |&column: &usize| {
        let prefix = key.options.prefix_of(column).map(|chars| format!("({chars})")).unwrap_or_default();
        let order = if key.options.descending.contains(&column) { " DESC" } else { "" };
        format!("{}{prefix}{order}", quote_identifier(&def.columns[column].name))
    };
    let head = match key.kind {
        KeyKind::Primary => "PRIMARY KEY".into(),
        KeyKind::Unique => format!("UNIQUE KEY {}", quote_identifier(key.name)),
        KeyKind::Plain => format!("KEY {}", quote_identifier(key.name)),
    };
    let parts = key.columns.iter().map(part).collect::<Vec<_>>().join(",");
    format!("{head} ({parts}){}", comment(" COMMENT ", &key.options.comment))
}
