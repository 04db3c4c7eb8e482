//! What the binlog must say of a DDL statement, beyond or instead of its text, for a reader to end with the same data.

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

/// A DROP TABLE or a RENAME TABLE without the tables that a filter keeps from replicas, if it names any. A rename
/// across the filter is an error, as no statement gives a replica the rows, or tells it that they go stale.
pub(super) fn narrowed(ddl: &Ddl, subject: &Subject, filters: &Filters) -> Result<Option<String>> {
    match (ddl, subject) {
        (Ddl::DropTables { names, if_exists }, Subject::Tables(written)) => {
            let kept: Vec<_> = names.iter().filter(|name| filters.admits_table(name)).map(quoted).collect();
            let condition = if *if_exists { "IF EXISTS " } else { "" };
            Ok((1..written.len()).contains(&kept.len()).then(|| format!("DROP TABLE {condition}{}", kept.join(", "))))
        }
        (_, Subject::Renames(written)) => {
            let renames = filters.sort_renames(if let Ddl::RenameTables { pairs } = ddl { pairs } else { written });
            if let Some((old, new)) = renames.entering.or(renames.leaving) {
                return Err(Error::unsupported(format_args!(
                    "renaming '{old}' to '{new}' across binlog-do-db or binlog-ignore-db; copy the rows with \
                     INSERT ... SELECT, or SET sql_log_bin = 0 and mend the replicas"
                )));
            }
            let kept: Vec<_> = renames.kept.iter().map(|(old, new)| [quoted(old), quoted(new)].join(" TO ")).collect();
            Ok((1..written.len()).contains(&kept.len()).then(|| format!("RENAME TABLE {}", kept.join(", "))))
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
