//! Definitions as SHOW presents them, in MySQL's layout.

use super::report::{Field, Report, number, text};
use crate::mysql::{quote_identifier, quote_string};
use crate::schema::{Column, DatabaseDef, TableDef};
use crate::value::{Collation, ColumnType};

const PRIMARY: &str = "PRIMARY";

/// A key's name, its columns, and whether it is unique.
type Key<'a> = (&'a str, &'a [usize], bool);

/// In MySQL's order: primary, unique without NULLs, other unique, the rest.
fn keys(def: &TableDef) -> Vec<Key<'_>> {
    let mut keys = vec![(PRIMARY, &def.primary_key[..], true)];
    keys.extend(def.indexes.iter().map(|index| (&*index.name, &index.columns[..], index.unique)));
    keys.sort_by_key(|&(_, columns, unique)| (!unique, unique && columns.iter().any(|&c| def.columns[c].nullable)));
    keys
}

pub(super) fn create_database(def: &DatabaseDef) -> String {
    let (name, charset) = (quote_identifier(&def.name), def.collation.charset().name());
    let collate = spelt_out(def.collation).map(|collation| format!(" COLLATE {collation}")).unwrap_or_default();
    format!("CREATE DATABASE {name} /*!40100 DEFAULT CHARACTER SET {charset}{collate} */")
}

pub(super) fn create_table(def: &TableDef, next_auto_increment: u64) -> String {
    let columns = def.columns.iter().map(|column| column_definition(column, def.collation));
    let lines: Vec<_> = columns.chain(keys(def).into_iter().map(|key| key_definition(def, key))).collect();
    let name = quote_identifier(&def.name.table);
    let mut sql = format!("CREATE TABLE {name} (\n  {}\n) ENGINE=ndbcluster", lines.join(",\n  "));
    if next_auto_increment > 1 && def.columns.iter().any(|column| column.auto_increment) {
        sql += &format!(" AUTO_INCREMENT={next_auto_increment}");
    }
    sql += &format!(" DEFAULT CHARSET={}", def.collation.charset().name());
    if let Some(collation) = spelt_out(def.collation) {
        sql += &format!(" COLLATE={collation}");
    }
    sql
}

/// MySQL leaves out a character set's default collation, but for utf8mb4's, which has changed between versions.
fn spelt_out(collation: Collation) -> Option<&'static str> {
    let implied = collation.charset().literal_collation() == collation && collation != Collation::Utf8mb4AiCi;
    (!implied).then(|| collation.name())
}

fn text_collation(ty: ColumnType) -> Option<Collation> {
    ty.collation().filter(|&collation| collation != Collation::Binary)
}

fn column_definition(column: &Column, table_collation: Collation) -> String {
    let mut sql = format!("{} {}", quote_identifier(&column.name), column.type_name());
    if let Some(collation) = text_collation(column.ty).filter(|&collation| collation != table_collation) {
        sql += &format!(" CHARACTER SET {} COLLATE {}", collation.charset().name(), collation.name());
    }
    if !column.nullable {
        sql += " NOT NULL";
    }
    match &column.default {
        Some(field) if is_binary(column.ty) && !field.is_ascii() => sql += &format!(" DEFAULT {}", hex(field)),
        Some(field) => sql += &format!(" DEFAULT {}", quote_string(&column.ty.describe(field))),
        None if column.auto_increment => sql += " AUTO_INCREMENT",
        None if column.nullable && !matches!(column.ty, ColumnType::Text { .. }) => sql += " DEFAULT NULL",
        None => {}
    }
    sql
}

fn is_binary(ty: ColumnType) -> bool {
    ty.collation() == Some(Collation::Binary)
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold("0x".into(), |hex, byte| hex + &format!("{byte:02X}"))
}

fn key_definition(def: &TableDef, (name, columns, unique): Key) -> String {
    let columns: Vec<_> = columns.iter().map(|&column| quote_identifier(&def.columns[column].name)).collect();
    let columns = columns.join(",");
    match (name, unique) {
        (PRIMARY, _) => format!("PRIMARY KEY ({columns})"),
        (_, true) => format!("UNIQUE KEY {} ({columns})", quote_identifier(name)),
        (_, false) => format!("KEY {} ({columns})", quote_identifier(name)),
    }
}

/// SHOW [FULL] COLUMNS.
pub(super) fn columns(def: &TableDef, full: bool) -> Report {
    let keys = keys(def);
    let row = |(position, column): (usize, &Column)| {
        let key = match keys.iter().find(|(_, columns, _)| columns[0] == position) {
            _ if def.primary_key.contains(&position) => "PRI",
            Some((_, [_], true)) => "UNI",
            Some(_) => "MUL",
            None => "",
        };
        let default = column.default.as_deref().map(|field| match column.ty.describe(field) {
            shown if is_binary(column.ty) && !shown.is_empty() => hex(field),
            shown => shown,
        });
        let mut row = vec![
            text(&column.name),
            text(column.type_name()),
            text(if column.nullable { "YES" } else { "NO" }),
            text(key),
            Field::Text(default),
            text(if column.auto_increment { "auto_increment" } else { "" }),
        ];
        if full {
            row.insert(2, Field::Text(text_collation(column.ty).map(|collation| collation.name().into())));
            row.extend([text("select,insert,update,references"), text("")]);
        }
        row
    };
    let names = match full {
        true => "Field Type Collation Null Key Default Extra Privileges Comment",
        false => "Field Type Null Key Default Extra",
    };
    Report::new(names.split(' '), def.columns.iter().enumerate().map(row))
}

/// SHOW INDEX. No statistics are kept, so the cardinality is NULL.
pub(super) fn indexes(def: &TableDef) -> Report {
    let mut rows = Vec::new();
    for (name, columns, unique) in keys(def) {
        for (sequence, &column) in (1u64..).zip(columns) {
            let column = &def.columns[column];
            let mut row = vec![text(&def.name.table), number(!unique), text(name), number(sequence)];
            row.extend([text(&column.name), text("A"), Field::Number(None), Field::Number(None), Field::Text(None)]);
            row.extend([if column.nullable { "YES" } else { "" }, "BTREE", "", "", "YES"].map(text));
            row.push(Field::Text(None));
            rows.push(row);
        }
    }
    let names = "Table #Non_unique Key_name #Seq_in_index Column_name Collation #Cardinality #Sub_part Packed Null \
                 Index_type Comment Index_comment Visible Expression";
    Report::new(names.split(' '), rows)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::Ddl;
    use crate::syntax::parse_ddl;

    #[test]
    fn show_create_table_gives_back_the_statement() {
        let sql = "CREATE TABLE `a``b` (
  `id` mediumint unsigned NOT NULL AUTO_INCREMENT,
  `b` char(4) CHARACTER SET latin1 COLLATE latin1_swedish_ci DEFAULT 'é''\\\\',
  `c` varbinary(4) DEFAULT 0x41FF,
  `d` binary(3) NOT NULL DEFAULT 'a\\0\\0',
  `e` longtext,
  `f` varchar(3) DEFAULT NULL,
  `g` bigint DEFAULT '-5',
  PRIMARY KEY (`id`),
  UNIQUE KEY `u` (`b`,`f`),
  KEY `g` (`g`)
) ENGINE=ndbcluster AUTO_INCREMENT=7 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci";
        let parsed = parse_ddl(sql, Some("d"), |_| Some(Collation::Binary), Collation::Binary);
        let Ok(Some(Ddl::CreateTable { def, .. })) = parsed else { panic!("{parsed:?}") };
        assert_eq!(create_table(&def, def.first_auto_increment), sql);
    }
}
