//! Copies a stock MySQL server: one consistent snapshot, and the binlog position that goes with it.
//!
//! Writes there pause only while the snapshot is opened. Schema changes wait until the copy ends.

use std::sync::Arc;

use super::copy::{Copied, log_end, patiently};
use super::load::Loader;
use crate::binlog::Position;
use crate::error::{Code, Error, Result};
use crate::mysql::{Client, Reader, Rows, quote_identifier, quote_table};
use crate::schema::{Column, Ddl, TableName};
use crate::stamp::Stamp;
use crate::store::{Source, Table};
use crate::syntax::{self, DdlContext};
use crate::txn::DdlText;
use crate::value::{Collation, ColumnType, Datum, Environment, Rules, Settings, SqlMode};

pub const MYSQL_SYSTEM_DATABASES: &str = "'mysql', 'sys', 'information_schema', 'performance_schema', 'ndbinfo'";
const BATCH_BYTES: usize = 256 << 10;
const SESSION: &str = "SET sql_mode = '', time_zone = '+00:00', sql_quote_show_create = 1, max_execution_time = 0, \
    sql_select_limit = DEFAULT, net_write_timeout = 3600, lock_wait_timeout = 10, \
    SESSION transaction_isolation = 'REPEATABLE-READ'";

fn texts(rows: Rows) -> impl Iterator<Item = Vec<String>> {
    let text = |value: Option<Vec<u8>>| String::from_utf8_lossy(&value.unwrap_or_default()).into_owned();
    rows.rows.into_iter().map(move |row| row.into_iter().map(text).collect())
}

fn quoted(name: &TableName) -> String {
    quote_table(&name.database, &name.table)
}

fn about(name: impl std::fmt::Display, error: Error) -> Error {
    let remedy = "Change it on the source, or leave it out with CHANGE REPLICATION FILTER";
    Error::new(error.code(), format!("Cannot copy '{name}': {}. {remedy}", error.message()))
}

pub(super) async fn copy(
    source: &mut Client,
    loader: &mut Loader<'_>,
    progress: &mut impl AsyncFnMut(Copied) -> Result<()>,
) -> Result<(Copied, Position)> {
    for sql in [SESSION, "LOCK INSTANCE FOR BACKUP"] {
        patiently(source.query(sql)).await?;
    }
    let (tables, estimated_rows) = create_schema(source, loader).await?;
    for sql in ["FLUSH TABLES WITH READ LOCK", "START TRANSACTION WITH CONSISTENT SNAPSHOT"] {
        patiently(source.query(sql)).await?;
    }
    let start = log_end(source).await?;
    // Text then comes in its column's character set, byte for byte.
    for sql in ["UNLOCK TABLES", "SET character_set_results = binary"] {
        patiently(source.query(sql)).await?;
    }
    let mut copied = Copied { estimated_rows, tables: tables.len() as u64, ..Copied::default() };
    for table in &tables {
        copy_rows(source, table, loader, &mut copied, progress).await?;
    }
    loader.commit().await?;
    Ok((copied, start))
}

/// Also returns an estimate of the number of rows.
async fn create_schema(source: &mut Client, loader: &Loader<'_>) -> Result<(Vec<Arc<Table>>, u64)> {
    let databases = format!(
        "SELECT schema_name FROM information_schema.schemata WHERE schema_name NOT IN ({MYSQL_SYSTEM_DATABASES})"
    );
    let tables = format!(
        "SELECT table_schema, table_name, table_rows, engine = 'InnoDB' OR @@GLOBAL.read_only, engine \
         FROM information_schema.tables WHERE table_type = 'BASE TABLE' AND table_schema NOT IN ({MYSQL_SYSTEM_DATABASES})"
    );
    let (databases, tables) = (patiently(source.query(&databases)).await?, patiently(source.query(&tables)).await?);
    let mut create = async |kind: &str, quoted_name: String, database: &str| {
        let shown = patiently(source.query(&format!("SHOW CREATE {kind} {quoted_name}"))).await?;
        let text = DdlText::new(shown.first(1).unwrap_or_default(), Some(database.into()));
        let ddl = {
            let (sql, catalog) = (syntax::strip_versioned_comments(&text.sql), loader.engine.catalog());
            syntax::parse_ddl(&sql, DdlContext::new(Some(database), &*catalog, &text.settings))?
        };
        match ddl {
            Some(ddl @ (Ddl::CreateDatabase { .. } | Ddl::CreateTable { .. })) => loader.create(ddl, text).await,
            _ => Err(Error::new(Code::SYNTAX, "the source's answer to SHOW CREATE creates nothing")),
        }
    };
    for name in texts(databases).flatten().filter(|name| loader.filters.admits_database(name)) {
        create("DATABASE", quote_identifier(&name), &name).await.map_err(|error| about(&name, error))?;
    }
    let (mut created, mut estimated_rows) = (Vec::new(), 0u64);
    for row in texts(tables) {
        let [database, table, rows, is_consistent, engine] = &row[..] else { continue };
        let name = TableName::new(database, table);
        if !loader.filters.admits_table(&name) {
            continue;
        }
        if is_consistent != "1" {
            let message = format!("{engine} has no snapshots, so the source must have read_only on during the copy");
            return Err(about(&name, Error::new(Code::UNSUPPORTED, message)));
        }
        create("TABLE", quoted(&name), database).await.map_err(|error| about(&name, error))?;
        created.push(loader.engine.catalog().table(&name)?.clone());
        estimated_rows = estimated_rows.saturating_add(rows.parse().unwrap_or(0));
    }
    Ok((created, estimated_rows))
}

/// What to select so that the text loses nothing.
fn exact_form(column: &Column) -> String {
    let name = quote_identifier(&column.name);
    match column.ty {
        ColumnType::Float { .. } => format!("CAST({name} AS DOUBLE)"),
        ColumnType::Enum { .. } | ColumnType::Set { .. } | ColumnType::Bit { .. } | ColumnType::Year => {
            format!("CAST({name} AS UNSIGNED)")
        }
        _ => name,
    }
}

fn append_field(column: &Column, text: &[u8], row: u64, rules: Rules, field: &mut Vec<u8>) -> Result<()> {
    let value = match column.ty {
        // No value that can be written stands for the member 0 of an ENUM.
        ColumnType::Enum { .. } if text == b"0" => {
            column.ty.append_zero(field);
            return Ok(());
        }
        ColumnType::Char { collation, .. }
        | ColumnType::Varchar { collation, .. }
        | ColumnType::Text { collation, .. } => Datum::Text(text.into(), collation),
        ty if ty.is_temporal() || ty == ColumnType::Json => Datum::Text(text.into(), Collation::Utf8mb4Bin),
        ColumnType::Float { .. } => match str::from_utf8(text).ok().and_then(|text| text.parse::<f64>().ok()) {
            Some(number) if number.is_finite() => Datum::Double(number),
            _ => Datum::parse_number(text)?,
        },
        _ => Datum::parse_number(text)?,
    };
    column.ty.store(&value, &column.name, row, rules, field)
}

async fn copy_rows(
    source: &mut Client,
    table: &Arc<Table>,
    loader: &mut Loader<'_>,
    copied: &mut Copied,
    progress: &mut impl AsyncFnMut(Copied) -> Result<()>,
) -> Result<()> {
    let (def, layout, environment) = (table.def(), table.layout(), Environment::default());
    // Strict, but zero dates are kept as they are.
    environment.configure(Settings { mode: SqlMode(0), ..Settings::default() });
    let columns: Vec<_> = def.columns.iter().map(exact_form).collect();
    patiently(source.begin_query(&format!("SELECT {} FROM {}", columns.join(", "), quoted(&def.name)))).await?;

    let (mut images, mut places, mut field, mut row_number) = (Vec::new(), Vec::new(), Vec::new(), 0);
    loop {
        let row =
            if source.has_buffered_event() { source.next_row().await? } else { patiently(source.next_row()).await? };
        if let Some(row) = &row {
            let (start, mut cells) = (images.len(), Reader(row));
            let mut image = layout.builder(&mut images);
            row_number += 1;
            for column in &def.columns {
                field.clear();
                let text = cells.text_cell()?;
                match text {
                    None if column.nullable => Ok(()),
                    None => Err(Error::new(Code::NULL_IN_NOT_NULL, format!("'{}' is NULL", column.name))),
                    Some(text) => append_field(column, text, row_number, environment.rules(false).strict(), &mut field),
                }
                .map_err(|error| about(&def.name, error))?;
                image.push(text.and(Some(&field)));
            }
            if layout.has_hidden_key() {
                images.extend(loader.engine.new_stamp().encode());
            }
            places.push(start..images.len());
        }
        if row.is_none() || images.len() >= BATCH_BYTES {
            let batch = Source { buffer: std::mem::take(&mut images).into(), ..Source::default() };
            copied.rows += loader.add_rows(table, batch, places.drain(..).map(|place| (Stamp::ZERO, place))).await?;
            progress(*copied).await?;
        }
        if row.is_none() {
            return Ok(());
        }
    }
}
