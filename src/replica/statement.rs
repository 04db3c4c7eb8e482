//! Replicated statements. Only DDL is applied.

use crate::binlog::{Query, TableMap, schemas_differ};
use crate::error::{Error, Result};
use crate::schema::{Alteration, Ddl, DdlSettings};
use crate::syntax::{self, DdlContext};
use crate::txn::{Catalog, DdlText};

pub(super) fn parse_ddl(query: &Query, settings: DdlSettings, catalog: &Catalog) -> Result<(Ddl, DdlText)> {
    let text =
        |bytes| str::from_utf8(bytes).map_err(|_| Error::unsupported("replicated statements that are not UTF-8"));
    let (sql, database) = (text(query.sql)?, Some(text(query.database)?).filter(|name| !name.is_empty()));
    let ddl =
        parse_once_or_done(&syntax::strip_versioned_comments(sql), DdlContext::new(database, catalog, &settings))?;
    let mut ddl = ddl.ok_or_else(|| Error::unsupported("statement-based replication"))?;
    allow_for_done(&mut ddl, catalog)?;
    Ok((ddl, DdlText { sql: sql.into(), database: database.map(Into::into), settings }))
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
