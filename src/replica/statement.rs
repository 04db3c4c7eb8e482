//! Replicated statements. Only DDL is applied.

use crate::binlog::{Query, TableMap};
use crate::error::{Error, Result};
use crate::schema::{Ddl, DdlSettings};
use crate::syntax::{self, DdlContext};
use crate::txn::{Catalog, DdlText};

pub(super) fn parse_ddl(query: &Query, settings: DdlSettings, catalog: &Catalog) -> Result<(Ddl, DdlText)> {
    let text =
        |bytes| str::from_utf8(bytes).map_err(|_| Error::unsupported("replicated statements that are not UTF-8"));
    let (sql, database) = (text(query.sql)?, Some(text(query.database)?).filter(|name| !name.is_empty()));
    let ddl = syntax::parse_ddl(&syntax::strip_versioned_comments(sql), DdlContext::new(database, catalog, &settings))?;
    let mut ddl = ddl.ok_or_else(|| Error::unsupported("statement-based replication"))?;
    allow_for_done(&mut ddl, catalog)?;
    Ok((ddl, DdlText { sql: sql.into(), database: database.map(Into::into), settings }))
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
        _ => {}
    }
    Ok(())
}
