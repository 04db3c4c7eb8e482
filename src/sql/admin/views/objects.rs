//! The views of databases, tables, columns and keys.

use super::{Rows, Subject, View, Visible};
use crate::accounts::Privileges;
use crate::schema::{Column, DatabaseDef, KeyKind, KeyRef, TableDef};
use crate::sql::admin::describe;
use crate::sql::admin::report::{Field, NULL, number, text};
use crate::store::Table;
use crate::value::ColumnType;

pub(super) const VIEWS: &[View] = &[
    View {
        name: "SCHEMATA",
        columns: "CATALOG_NAME SCHEMA_NAME:name DEFAULT_CHARACTER_SET_NAME DEFAULT_COLLATION_NAME SQL_PATH \
                  DEFAULT_ENCRYPTION:word",
        rows: schemata,
    },
    View {
        name: "TABLES",
        columns: "TABLE_CATALOG TABLE_SCHEMA:name TABLE_NAME:name TABLE_TYPE:word ENGINE VERSION:int ROW_FORMAT:word \
                  #TABLE_ROWS #AVG_ROW_LENGTH #DATA_LENGTH #MAX_DATA_LENGTH #INDEX_LENGTH #DATA_FREE #AUTO_INCREMENT \
                  CREATE_TIME:time UPDATE_TIME:time CHECK_TIME:time TABLE_COLLATION CHECKSUM:bigint CREATE_OPTIONS \
                  TABLE_COMMENT:text",
        rows: |visible| visible.tables.iter().map(table).collect(),
    },
    View {
        name: "PARTITIONS",
        columns: "TABLE_CATALOG TABLE_SCHEMA:name TABLE_NAME:name PARTITION_NAME SUBPARTITION_NAME \
                  PARTITION_ORDINAL_POSITION:uint SUBPARTITION_ORDINAL_POSITION:uint PARTITION_METHOD \
                  SUBPARTITION_METHOD PARTITION_EXPRESSION SUBPARTITION_EXPRESSION PARTITION_DESCRIPTION:text \
                  #TABLE_ROWS #AVG_ROW_LENGTH #DATA_LENGTH #MAX_DATA_LENGTH #INDEX_LENGTH #DATA_FREE CREATE_TIME:time \
                  UPDATE_TIME:time CHECK_TIME:time CHECKSUM:bigint PARTITION_COMMENT:text NODEGROUP TABLESPACE_NAME",
        rows: |visible| visible.tables.iter().filter_map(|subject| subject.stored).map(partition).collect(),
    },
    View {
        name: "COLUMNS",
        columns: "TABLE_CATALOG TABLE_SCHEMA:name TABLE_NAME:name COLUMN_NAME ORDINAL_POSITION:uint \
                  COLUMN_DEFAULT:text IS_NULLABLE DATA_TYPE:text CHARACTER_MAXIMUM_LENGTH:bigint \
                  CHARACTER_OCTET_LENGTH:bigint #NUMERIC_PRECISION #NUMERIC_SCALE DATETIME_PRECISION:uint \
                  CHARACTER_SET_NAME COLLATION_NAME COLUMN_TYPE:text COLUMN_KEY:word EXTRA PRIVILEGES \
                  COLUMN_COMMENT:text GENERATION_EXPRESSION:text SRS_ID:uint",
        rows: |visible| visible.tables.iter().flat_map(|subject| columns(subject.def, visible)).collect(),
    },
    View {
        name: "STATISTICS",
        columns: "TABLE_CATALOG TABLE_SCHEMA:name TABLE_NAME:name NON_UNIQUE:int INDEX_SCHEMA:name INDEX_NAME \
                  SEQ_IN_INDEX:uint COLUMN_NAME COLLATION CARDINALITY:bigint SUB_PART:bigint PACKED NULLABLE \
                  INDEX_TYPE COMMENT INDEX_COMMENT IS_VISIBLE EXPRESSION:text",
        rows: |visible| for_keys(visible, statistics),
    },
    View {
        name: "KEY_COLUMN_USAGE",
        columns: "CONSTRAINT_CATALOG CONSTRAINT_SCHEMA:name CONSTRAINT_NAME TABLE_CATALOG TABLE_SCHEMA:name \
                  TABLE_NAME:name COLUMN_NAME ORDINAL_POSITION:uint POSITION_IN_UNIQUE_CONSTRAINT:uint \
                  REFERENCED_TABLE_SCHEMA:name REFERENCED_TABLE_NAME:name REFERENCED_COLUMN_NAME",
        rows: |visible| for_keys(visible, key_column_usage),
    },
    View {
        name: "TABLE_CONSTRAINTS",
        columns: "CONSTRAINT_CATALOG CONSTRAINT_SCHEMA:name CONSTRAINT_NAME TABLE_SCHEMA:name TABLE_NAME:name \
                  CONSTRAINT_TYPE ENFORCED",
        rows: |visible| for_keys(visible, table_constraint),
    },
];

const CATALOG: &str = "def";

fn schemata(visible: &Visible) -> Rows {
    let row = |def: DatabaseDef| {
        let (charset, collation) = (def.collation.charset().name(), def.collation.name());
        vec![text(CATALOG), text(def.name), text(charset), text(collation), NULL, text("NO")]
    };
    visible.databases().into_iter().map(row).collect()
}

/// The fields that most views begin with.
fn named(def: &TableDef) -> Vec<Field> {
    [CATALOG, &def.name.database, &def.name.table].map(text).into()
}

/// From TABLE_ROWS to DATA_FREE.
fn sizes(table: &Table) -> [Field; 6] {
    let (rows, (row_bytes, index_bytes)) = (table.row_count_estimate() as u64, table.bytes_estimate());
    [rows, row_bytes.checked_div(rows).unwrap_or(0), row_bytes, 0, index_bytes, 0].map(number)
}

fn table(&Subject { def, stored }: &Subject) -> Vec<Field> {
    let mut row = named(def);
    let Some(table) = stored else {
        row.extend([text("SYSTEM VIEW"), NULL, number(10u8)]);
        row.extend([NULL; 13].into_iter().chain([text(""), text("")]));
        return row;
    };
    row.extend([text("BASE TABLE"), text(def.labels.engine.name()), number(10u8), text("Dynamic")]);
    row.extend(sizes(table));
    row.push(Field::Number(table.schema.auto_increment_column.map(|_| table.peek_auto_increment())));
    let options = def.labels.row_format.as_ref().map(|format| format!("row_format={format}")).unwrap_or_default();
    row.extend([NULL, NULL, NULL, text(def.collation.name()), NULL, text(options), text(&def.labels.comment)]);
    row
}

/// As MySQL lists a table that has no partitions.
fn partition(table: &Table) -> Vec<Field> {
    let rest = [NULL; 9].into_iter().chain(sizes(table)).chain([NULL; 4]).chain([text(""), text(""), NULL]);
    named(table.def()).into_iter().chain(rest).collect()
}

fn columns(def: &TableDef, visible: &Visible) -> Rows {
    let keys = def.keys();
    let held = [
        ("select", Privileges::SELECT),
        ("insert", Privileges::INSERT),
        ("update", Privileges::UPDATE),
        ("references", Privileges::REFERENCES),
    ];
    let held = held.into_iter().filter(|(_, privilege)| visible.access.check_table(*privilege, &def.name).is_ok());
    let privileges = held.map(|(name, _)| name).collect::<Vec<_>>().join(",");
    let row = |(position, column): (usize, &Column)| {
        let (ty, collation) = (column.ty, describe::text_collation(column.ty));
        let chars = ty.collation().map(|_| u64::from(ty.display_chars()));
        let bytes = match ty {
            ColumnType::Text { .. } => chars,
            _ => chars.zip(ty.collation()).map(|(chars, collation)| chars * u64::from(collation.max_char_bytes())),
        };
        let (precision, scale) = ty.numeric_precision().unzip();
        let mut row = named(def);
        row.extend([text(&column.name), number(position as u64 + 1)]);
        row.push(Field::Text(describe::listed_default(column, visible.zone)));
        row.extend([text(if column.nullable { "YES" } else { "NO" }), text(ty.data_type())]);
        row.extend([chars, bytes].map(Field::Number));
        row.extend([precision, scale.flatten(), ty.fraction()].map(|digits| Field::Number(digits.map(Into::into))));
        row.push(Field::Text(collation.map(|collation| collation.charset().name().into())));
        row.push(Field::Text(collation.map(|collation| collation.name().into())));
        row.extend([text(column.type_name()), text(column_key(def, &keys, position)), text(describe::extra(column))]);
        row.extend([text(&privileges), text(&column.comment), text(""), NULL]);
        row
    };
    def.columns.iter().enumerate().map(row).collect()
}

/// Without a primary key, MySQL takes the first unique key that could be one for it.
fn column_key(def: &TableDef, keys: &[KeyRef], column: usize) -> &'static str {
    let is_primary =
        |key: &&KeyRef| key.kind != KeyKind::Plain && !def.has_nullable(key.columns) && key.options.prefixes.is_empty();
    if keys.first().filter(is_primary).is_some_and(|key| key.columns.contains(&column)) {
        "PRI"
    } else if keys.iter().any(|key| key.kind == KeyKind::Unique && key.columns == [column]) {
        "UNI"
    } else if keys.iter().any(|key| key.columns[0] == column) {
        "MUL"
    } else {
        ""
    }
}

fn for_keys(visible: &Visible, rows: fn(&Table, KeyRef) -> Rows) -> Rows {
    let tables = visible.tables.iter().filter_map(|subject| subject.stored);
    tables.flat_map(|table| table.def().keys().into_iter().flat_map(move |key| rows(table, key))).collect()
}

/// No statistics are kept, so only a whole unique key has a cardinality.
fn statistics(table: &Table, key: KeyRef) -> Rows {
    let def = table.def();
    let row = |(sequence, &position): (usize, &usize)| {
        let (column, is_unique) = (&def.columns[position], key.kind != KeyKind::Plain);
        let mut row = named(def);
        row.extend([number(!is_unique), text(&def.name.database), text(key.name), number(sequence as u64)]);
        row.extend([&*column.name, if key.options.descending.contains(&position) { "D" } else { "A" }].map(text));
        row.push(Field::Number(
            (is_unique && sequence == key.columns.len()).then(|| table.row_count_estimate() as u64),
        ));
        row.extend([Field::Number(key.options.prefix_of(position).map(Into::into)), NULL]);
        row.extend([if column.nullable { "YES" } else { "" }, "BTREE", "", &key.options.comment, "YES"].map(text));
        row.push(NULL);
        row
    };
    (1..).zip(key.columns).map(row).collect()
}

fn key_column_usage(table: &Table, key: KeyRef) -> Rows {
    let def = table.def();
    let row = |(sequence, &position): (u64, &usize)| {
        let constraint = [CATALOG, &def.name.database, key.name].map(text);
        let column = [text(&def.columns[position].name), number(sequence)];
        constraint.into_iter().chain(named(def)).chain(column).chain([NULL; 4]).collect()
    };
    (1..).zip(key.columns).filter(|_| key.kind != KeyKind::Plain).map(row).collect()
}

fn table_constraint(table: &Table, key: KeyRef) -> Rows {
    let kind = match key.kind {
        KeyKind::Primary => "PRIMARY KEY",
        KeyKind::Unique => "UNIQUE",
        KeyKind::Plain => return Vec::new(),
    };
    let name = &table.def().name;
    vec![[CATALOG, &name.database, key.name, &name.database, &name.table, kind, "YES"].map(text).into()]
}
