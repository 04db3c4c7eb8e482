//! What the binlog must say of a DDL statement, beyond or instead of its text, for a reader to end with the same data.

use super::RowsDigest;
use crate::error::{Error, Result};
use crate::mysql::quote_table;
use crate::schema::{Ddl, Filters, TableName};
use crate::store::{Access, Scan, Table, View};
use crate::suma::Survivors;
use crate::syntax::Subject;

/// Renumbered rows are part of the statement's redo record.
const MAX_RENUMBERED_BYTES: usize = 64 << 20;

fn quoted(name: &TableName) -> String {
    quote_table(&name.database, &name.table)
}

pub fn rename_statement(pairs: &[(TableName, TableName)]) -> String {
    let pairs: Vec<_> = pairs.iter().map(|(old, new)| [quoted(old), quoted(new)].join(" TO ")).collect();
    format!("RENAME TABLE {}", pairs.join(", "))
}

pub fn drop_statement<'a>(names: impl Iterator<Item = &'a TableName>, if_exists: bool) -> String {
    let condition = if if_exists { "IF EXISTS " } else { "" };
    format!("DROP TABLE {condition}{}", names.map(quoted).collect::<Vec<_>>().join(", "))
}

/// A DROP TABLE or a RENAME TABLE without the names that a filter keeps from replicas, if it names any. A rename
/// across the filter is an error, as no statement gives a replica the rows, or tells it that they go stale.
pub(super) fn narrowed(ddl: &Ddl, subject: &Subject, filters: &Filters) -> Result<Option<String>> {
    match (ddl, subject) {
        (Ddl::DropTables { names, if_exists }, Subject::Tables(written)) => {
            let kept = names.iter().filter(|name| filters.admits_table(name));
            Ok((1..written.len()).contains(&kept.clone().count()).then(|| drop_statement(kept, *if_exists)))
        }
        (_, Subject::Renames(written)) => {
            let renames = filters.sort_renames(if let Ddl::RenameTables { pairs } = ddl { pairs } else { written });
            if let Some((old, new)) = renames.entering.as_ref().or(renames.leaving.first()) {
                return Err(Error::unsupported(format_args!(
                    "renaming '{old}' to '{new}' across binlog-do-db or binlog-ignore-db; copy the rows with \
                     INSERT ... SELECT, or SET sql_log_bin = 0 and mend the replicas"
                )));
            }
            Ok((!renames.kept.is_empty() && renames.kept != *written).then(|| rename_statement(&renames.kept)))
        }
        _ => Ok(None),
    }
}

/// All rows of a table, if it has `least` or more. An error once they exceed `max_bytes`.
fn rows(table: &Table, least: usize, max_bytes: usize) -> Result<Option<Survivors>, ()> {
    let (mut scan, mut images, mut bytes) = (Scan::new(table, View::COMMITTED, Access::Unordered, false), vec![], 0);
    while let Some(row) = scan.next_row() {
        bytes += row.image.len();
        images.push((bytes <= max_bytes).then(|| row.image.to_vec()).ok_or(())?);
    }
    Ok((images.len() >= least).then(|| Survivors { id: table.schema.id, def: table.def().clone(), images }))
}

/// A replica that was seeded from a dump, or has rows of its own, keeps rows without a key in another order.
pub(super) fn check_numbered(table: &Table, expected: RowsDigest) -> Result<()> {
    let (mut scan, mut digest) = (Scan::new(table, View::COMMITTED, Access::Unordered, false), RowsDigest::default());
    while let Some(row) = scan.next_row() {
        digest.add(&table.schema, row.image);
    }
    if digest != expected {
        return Err(Error::unsupported(format_args!(
            "numbering the rows of '{}', which have no key, and here differ from the source's or are in another \
             order. Copy the table from the source, then skip the statement",
            table.def().name
        )));
    }
    Ok(())
}

/// The rows of a statement's new table that a stock reader must be given again: those that outlive a TRUNCATE, and
/// those that it might number in another order.
pub(super) fn rows_to_repeat(ddl: &Ddl, old: &Table, new: &Table) -> Result<Option<Survivors>> {
    match ddl {
        Ddl::Truncate { .. } => Ok(rows(new, 1, usize::MAX).unwrap_or_default()),
        Ddl::AlterTable(alteration) if alteration.numbers_unordered_rows() && old.format().is_logged => {
            rows(new, 2, MAX_RENUMBERED_BYTES).map_err(|()| {
                Error::unsupported(format_args!(
                    "numbering over {} MiB of rows that have no key, which a MySQL replica might do in another order; \
                     copy them into a new table with INSERT ... SELECT",
                    MAX_RENUMBERED_BYTES >> 20
                ))
            })
        }
        _ => Ok(None),
    }
}
