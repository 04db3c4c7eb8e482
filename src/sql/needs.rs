//! The privileges that a statement needs. They are found before any name is looked up, so that an
//! error tells a stranger nothing about which tables and columns exist.

use crate::accounts::{Need, Privileges};
use crate::error::Result;
use crate::syntax::statement::{Expr, Statement, Target};

pub(super) fn needs(statement: &Statement, database: Option<&str>) -> Result<Vec<Need>> {
    let on = |target: &Target, privileges| Ok(vec![Need { privileges, table: target.table.qualify(database)? }]);
    let reads_if = |reads: bool| if reads { Privileges::SELECT } else { Privileges::NONE };
    match statement {
        Statement::Select(select) => {
            let locks = if select.for_update { Privileges::UPDATE } else { Privileges::NONE };
            select.target.as_ref().map_or(Ok(Vec::new()), |target| on(target, Privileges::SELECT | locks))
        }
        Statement::Insert(insert) => on(&insert.target, Privileges::INSERT),
        Statement::Update { target, assignments, filter } => {
            let is_plain = |expr: &Expr| matches!(expr, Expr::Constant(_) | Expr::Param(_) | Expr::Default);
            let reads = filter.is_some() || !assignments.iter().all(|(_, expr)| is_plain(expr));
            on(target, Privileges::UPDATE | reads_if(reads))
        }
        Statement::Delete { target, filter } => on(target, Privileges::DELETE | reads_if(filter.is_some())),
        Statement::Set(_) | Statement::Control(_) => Ok(Vec::new()),
    }
}
