//! Replicated statements. Only DDL is applied.

use super::source_session;
use crate::binlog::{Query, TableMap, schemas_differ};
use crate::error::{Error, Result};
use crate::schema::{Alteration, Ddl, EngineName, Filters, Source, TableDef, TableName};
use crate::store::{Access, Scan, View};
use crate::syntax::{self, DdlContext, Subject};
use crate::txn::{Catalog, DdlText, drop_statement, rename_statement};
use crate::value::ColumnType;

pub(super) enum Statement {
    /// It is filtered out, or has nothing to change here.
    Skipped,
    Ddl(Ddl, DdlText),
    /// The first half of CREATE TABLE ... SELECT, whose rows follow in the same transaction.
    CreateForRows(Ddl, DdlText),
    Other,
}

/// `body` and `timestamp` are those of a query event. It `is_foreign` unless Epochline logged it.
pub(super) fn read_statement(
    (body, timestamp): (&[u8], u32),
    is_foreign: bool,
    catalog: &Catalog,
    filters: &Filters,
) -> Result<Statement> {
    let (query, text) = (Query::decode(body)?, Query::text(body));
    let database = String::from_utf8_lossy(query.database);
    let database = Some(&*database).filter(|name| !name.is_empty());
    // A statement that cannot be decoded may still be one to skip.
    let readable = text.clone().unwrap_or_else(|_| String::from_utf8_lossy(query.sql));
    let plain = syntax::strip_versioned_comments(&readable);
    let subject = syntax::subject(&plain, database);
    // Accounts belong to each server.
    if subject == Subject::Nothing || syntax::changes_accounts(query.sql) || !subject.passes(filters, database) {
        return Ok(Statement::Skipped);
    }
    if plain.starts_with("XA ") {
        return Err(Error::unsupported("XA transactions"));
    }
    let rewritten = match &subject {
        Subject::Exchange([partitioned, other]) => {
            return Err(Error::unsupported(format_args!(
                "EXCHANGE PARTITION between '{partitioned}' and '{other}', whose rows the binlog lacks. Copy those of \
                 the two that are replicated from the source, then skip the statement"
            )));
        }
        Subject::Renames(pairs) => filter_renames(pairs, catalog, filters)?,
        _ => None,
    };
    let (readable, plain) = rewritten.as_deref().map_or((&*readable, &*plain), |sql| (sql, sql));
    let (settings, for_rows) = (text.and(Query::settings(body, timestamp))?, plain.strip_suffix(" START TRANSACTION"));
    let default_engine = if is_foreign { EngineName::Unnamed } else { EngineName::default() };
    let context = DdlContext { default_engine, ..DdlContext::new(database, catalog, &settings) };
    let Some(mut ddl) = parse_once_or_done(for_rows.unwrap_or(plain), context)? else { return Ok(Statement::Other) };
    source_session::check(&ddl, readable, settings.sql_mode, body)?;
    match &mut ddl {
        Ddl::DropTables { names, .. } => names.retain(|name| filters.admits_table(name)),
        Ddl::AlterTable(alteration) if is_foreign => check_numbering(alteration, catalog)?,
        _ => {}
    }
    allow_for_done(&mut ddl, catalog)?;
    let text = DdlText { sql: for_rows.unwrap_or(readable).into(), database: database.map(Into::into), settings };
    Ok(match &ddl {
        Ddl::CreateTable { def, .. } if for_rows.is_some() && catalog.table(&def.name).is_ok() => Statement::Skipped,
        Ddl::CreateTable { .. } if for_rows.is_some() => Statement::CreateForRows(ddl, text),
        _ => Statement::Ddl(ddl, text),
    })
}

/// What to apply instead of a statement that renames, if a filter leaves out any of its names.
fn filter_renames(pairs: &[(TableName, TableName)], catalog: &Catalog, filters: &Filters) -> Result<Option<String>> {
    let renames = filters.sort_renames(pairs);
    if let Some((old, new)) = renames.entering {
        return Err(Error::unsupported(format_args!(
            "renaming '{old}', which a replication filter leaves out, to '{new}', which it does not; copy that table \
             from the source, then skip the statement"
        )));
    }
    if !renames.has_staying {
        return Ok(Some(drop_statement(renames.leaving.iter().map(|(old, _)| old), true)));
    }
    // No one statement both drops and renames, so here a table that leaves needs a place to go.
    if let Some((old, new)) = renames.leaving.iter().find(|(_, new)| catalog.database(&new.database).is_none()) {
        return Err(Error::unsupported(format_args!(
            "renaming '{old}' to '{new}', which a replication filter leaves out, along with tables that stay; create \
             the database '{}' here, then START REPLICA",
            new.database
        )));
    }
    Ok((renames.kept != pairs).then(|| rename_statement(&renames.kept)))
}

/// MySQL numbers rows in the order in which it stores them. That depends on the engine, the partitions and the order
/// of insertion, which the binlog need not tell.
fn check_numbering(Alteration { from, to, reshape, .. }: &Alteration, catalog: &Catalog) -> Result<()> {
    let Some(column) = reshape.numbered_column(from, to) else { return Ok(()) };
    let table = catalog.table(&from.name)?;
    let keeps_its_value = |image: &[u8]| match reshape.sources[column] {
        Source::Column(old) if matches!(from.columns[old].ty, ColumnType::Int { .. }) => {
            table.layout().field(image, old).and_then(|field| from.columns[old].ty.integer(field)) > Some(0)
        }
        _ => false,
    };
    let (mut scan, mut rows, mut numbers_any) =
        (Scan::new(table, View::COMMITTED, Access::Unordered, false), 0u64, false);
    while let Some(row) = scan.next_row() {
        rows += 1;
        numbers_any |= !keeps_its_value(row.image);
        if numbers_any && rows > 1 {
            return Err(Error::unsupported(format_args!(
                "numbering the rows of '{}': the source's binlog does not tell their order. Copy the table from the \
                 source, then skip the statement",
                from.name
            )));
        }
    }
    Ok(())
}

/// An ALTER TABLE that fails here is read again without the clauses that are done. It must then change nothing.
fn parse_once_or_done(sql: &str, context: DdlContext) -> Result<Option<Ddl>> {
    syntax::parse_ddl(sql, context).or_else(|error| {
        let Ok(Some(Ddl::AlterTable(alteration))) = syntax::parse_ddl(sql, DdlContext { may_be_done: true, ..context })
        else {
            return Err(error);
        };
        let Alteration { from, to, .. } = &*alteration;
        let here = |name: &str| from.column(name).map(|position| &from.columns[position]);
        match to.columns.iter().find(|column| here(&column.name) != Some(column)) {
            Some(column) => Err(schemas_differ(&from.name, format_args!("column '{}' is not the same", column.name))),
            None if alteration.changes_nothing() => Ok(Some(Ddl::AlterTable(alteration))),
            None => Err(schemas_differ(&from.name, error.message())),
        }
    })
}

/// The columns of a unique key that `table` has and `other` lacks.
fn unshared_unique_key(table: &TableDef, other: &TableDef) -> Option<String> {
    let keys = |def: &TableDef| -> Vec<String> {
        let names =
            |columns: &[usize]| columns.iter().map(|&at| def.columns[at].name.to_lowercase()).collect::<Vec<_>>();
        def.indexes.iter().filter(|index| index.unique).map(|index| names(&index.columns).join(", ")).collect()
    };
    keys(table).into_iter().find(|key| !keys(other).contains(key))
}

/// Where both sides write, both may have made the same change. Then nothing is left to do.
fn allow_for_done(ddl: &mut Ddl, catalog: &Catalog) -> Result<()> {
    match ddl {
        Ddl::CreateDatabase { if_not_exists: allowed, .. }
        | Ddl::DropDatabase { if_exists: allowed, .. }
        | Ddl::DropTables { if_exists: allowed, .. } => *allowed = true,
        Ddl::CreateTable { def, if_not_exists: allowed @ false } => {
            if let Ok(existing) = catalog.table(&def.name) {
                let defaulted = crate::binlog::defaulted_bitmap(def);
                TableMap::decode(&TableMap::describe(def))?.match_columns(existing.def(), Some(&defaulted))?;
                if let Some(index) =
                    unshared_unique_key(def, existing.def()).or(unshared_unique_key(existing.def(), def))
                {
                    return Err(schemas_differ(&def.name, format_args!("only one side has a unique key on ({index})")));
                }
                *allowed = true;
            }
        }
        Ddl::RenameTables { pairs }
            if pairs.iter().all(|(old, new)| catalog.table(old).is_err() && catalog.table(new).is_ok()) =>
        {
            pairs.clear();
        }
        _ => {}
    }
    Ok(())
}
