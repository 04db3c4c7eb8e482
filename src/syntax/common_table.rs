//! WITH. Each mention of a common table expression parses its query again, as a derived table.

use super::parser::{MAX_TOKENS, Parser, too_many_tokens};
use super::tree::{FromItem, Target};
use crate::error::{Code, Error, Result};

pub(super) struct CommonTable {
    name: String,
    columns: Vec<String>,
    /// Where its query begins, and the `?`s before that.
    position: usize,
    param_count: usize,
}

impl Parser<'_> {
    /// Runs `rule` with the tables of the WITH that may come first.
    pub fn with_common_tables<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        const MAX_IN_SCOPE: usize = 256;
        self.refuse(&["WITH RECURSIVE"])?;
        let outer = self.state.common_tables.len();
        let define = |parser: &mut Self| {
            let name = parser.identifier()?;
            if parser.state.common_tables[outer..].iter().any(|other| other.name == name) {
                return Err(Error::new(Code::REPEATED_TABLE, format!("Not unique table/alias: '{name:.64}'")));
            }
            if parser.state.common_tables.len() == MAX_IN_SCOPE {
                return Err(Error::unsupported(format_args!("WITH of over {MAX_IN_SCOPE} tables")));
            }
            let columns = if parser.sees("(") { parser.tuple(Self::identifier)? } else { Vec::new() };
            parser.expect("AS (")?;
            let table = CommonTable { name, columns, position: parser.position, param_count: parser.state.param_count };
            parser.inner_query()?;
            parser.state.common_tables.push(table);
            parser.expect(")")
        };
        if self.accept("WITH") {
            self.list(define)?;
            self.refuse(&["UPDATE", "DELETE"]).map_err(|_| Error::unsupported("WITH before UPDATE or DELETE"))?;
        }
        rule(self).inspect(|_| self.state.common_tables.truncate(outer))
    }

    /// What a name in FROM stands for.
    pub fn named_source(&mut self, target: Target) -> Result<FromItem> {
        let is_meant = |table: &CommonTable| target.table.database.is_none() && table.name == target.table.table;
        let Some(found) = self.state.common_tables.iter().rposition(is_meant) else {
            return Ok(FromItem::Table(target));
        };
        // Its query sees only the tables that were defined before it.
        let (later, here) = (self.state.common_tables.split_off(found), (self.position, self.state.param_count));
        (self.position, self.state.param_count) = (later[0].position, later[0].param_count);
        let (query, columns) = (Box::new(self.inner_query()?), later[0].columns.clone());
        self.state.repeated_tokens += self.position - later[0].position + columns.len();
        if self.state.repeated_tokens > MAX_TOKENS {
            return Err(too_many_tokens());
        }
        (self.position, self.state.param_count) = here;
        self.state.common_tables.extend(later);
        Ok(FromItem::Derived { query, alias: target.alias.unwrap_or(target.table.table), columns })
    }
}
