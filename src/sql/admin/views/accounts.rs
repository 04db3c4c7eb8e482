//! The views of accounts and connections.

use super::{Rows, View, Visible};
use crate::sql::admin::report::text;
use crate::syntax::{Level, Transport};

/// Its rows come from the session, which has to wait for them.
pub const PROCESSLIST: &str = "PROCESSLIST";

pub(super) const VIEWS: &[View] = &[
    View { name: PROCESSLIST, columns: "#ID USER HOST DB COMMAND TIME:int STATE INFO:text", rows: |_| Vec::new() },
    View {
        name: "USER_PRIVILEGES",
        columns: "GRANTEE TABLE_CATALOG PRIVILEGE_TYPE IS_GRANTABLE",
        rows: |visible| privileges(visible, 0),
    },
    View {
        name: "SCHEMA_PRIVILEGES",
        columns: "GRANTEE TABLE_CATALOG TABLE_SCHEMA PRIVILEGE_TYPE IS_GRANTABLE",
        rows: |visible| privileges(visible, 1),
    },
    View {
        name: "TABLE_PRIVILEGES",
        columns: "GRANTEE TABLE_CATALOG TABLE_SCHEMA TABLE_NAME PRIVILEGE_TYPE IS_GRANTABLE",
        rows: |visible| privileges(visible, 2),
    },
];

/// The columns of `mysql.user` that list accounts. It has no hashes.
pub(super) const USERS: View =
    View { name: "user", columns: "Host User:name ssl_type:word plugin:word account_locked:word", rows: users };

fn users(visible: &Visible) -> Rows {
    let row = |account: std::sync::Arc<crate::accounts::Account>| {
        let ssl_type = match account.transport {
            Transport::Plain => "",
            Transport::Tls => "ANY",
            Transport::Certified => "X509",
        };
        let locked = if account.locked { "Y" } else { "N" };
        [&account.name.host, &account.name.user, ssl_type, account.secret.plugin().name(), locked].map(text).into()
    };
    visible.access.visible_accounts().into_iter().map(row).collect()
}

/// The grants at the level that has this many names.
fn privileges(visible: &Visible, names: usize) -> Rows {
    let mut rows = Rows::new();
    for account in visible.access.visible_accounts() {
        for (level, privileges, is_grantable) in account.listed_grants() {
            let place = match &level {
                Level::Global => vec![],
                Level::Database(pattern) => vec![text(pattern)],
                Level::Table(name) => vec![text(&name.database), text(&name.table)],
            };
            for privilege in privileges.into_iter().filter(|_| place.len() == names) {
                let (grantee, is_grantable) = (text(account.name.to_string()), if is_grantable { "YES" } else { "NO" });
                rows.push([&[grantee, text("def")], &place[..], &[text(privilege), text(is_grantable)]].concat());
            }
        }
    }
    rows
}
