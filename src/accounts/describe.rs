//! SHOW GRANTS and SHOW CREATE USER: the statements that make an account again.

use std::sync::Arc;

use super::statements::no_such_grant;
use super::{Access, Account, Privileges};
use crate::error::{Code, Error, Result};
use crate::mysql::{quote_identifier, quote_string};
use crate::schema::TableName;
use crate::syntax::{AccountName, Level, Transport, Who};

impl Access {
    /// As in MySQL, accounts are open to whoever may read the table that would hold them.
    fn reads_accounts(&self) -> Result<()> {
        self.check_table(Privileges::SELECT, &TableName::new("mysql", "user"))
    }

    fn look_at(&self, name: &AccountName) -> Result<Option<Arc<Account>>> {
        let account = self.accounts.roster().get(name).cloned();
        if account.as_ref().is_none_or(|account| account.id != self.account().id) {
            self.reads_accounts()?;
        }
        Ok(account)
    }

    pub fn show_grants(&self, who: &Who) -> Result<(AccountName, Vec<String>)> {
        let name = self.resolve(who);
        let account = self.look_at(&name)?.ok_or_else(|| no_such_grant(&name, &Level::Global))?;
        let (global, option) = (account.grants.global, Privileges::GRANT_OPTION);
        let row = |list: String, on: &str, granted: Privileges| {
            let list = if list.is_empty() { "USAGE" } else { &list };
            let with = if granted.contains(option) { " WITH GRANT OPTION" } else { "" };
            format!("GRANT {list} ON {on} TO {}{with}", quoted(&name))
        };
        let mut rows = vec![row(((global & Privileges::STATIC) - option).to_string(), "*.*", global)];
        if !Privileges::STATIC.contains(global) {
            rows.push(row(Vec::from(global - Privileges::STATIC).join(","), "*.*", global));
        }
        for (level, granted) in account.grants.below_global() {
            let has_all = (granted | option) == level.privileges();
            let list = if has_all { "ALL PRIVILEGES".into() } else { (granted - option).to_string() };
            let on = match &level {
                Level::Global => "*.*".into(),
                Level::Database(pattern) => format!("{}.*", quote_identifier(pattern)),
                Level::Table(it) => format!("{}.{}", quote_identifier(&it.database), quote_identifier(&it.table)),
            };
            rows.push(row(list, &on, granted));
        }
        Ok((name, rows))
    }

    pub fn show_create_user(&self, who: &Who) -> Result<(AccountName, Vec<String>)> {
        let name = self.resolve(who);
        let unknown =
            || Error::new(Code::USER_OPERATION_FAILED, format!("Operation SHOW CREATE USER failed for {name}"));
        let account = self.look_at(&name)?.ok_or_else(unknown)?;
        let hash = match account.secret.to_text() {
            hash if hash.is_empty() => hash,
            hash if self.reads_accounts().is_ok() => format!(" AS {}", quote_string(&hash)),
            _ => " AS '<secret>'".into(),
        };
        let transport = match account.transport {
            Transport::Plain => "NONE",
            Transport::Tls => "SSL",
            Transport::Certified => "X509",
        };
        let sql = format!(
            "CREATE USER {} IDENTIFIED WITH '{}'{hash} REQUIRE {transport} PASSWORD EXPIRE DEFAULT ACCOUNT {} \
             PASSWORD HISTORY DEFAULT PASSWORD REUSE INTERVAL DEFAULT PASSWORD REQUIRE CURRENT DEFAULT",
            quoted(&name),
            account.secret.plugin().name(),
            if account.locked { "LOCK" } else { "UNLOCK" },
        );
        Ok((name, vec![sql]))
    }
}

fn quoted(name: &AccountName) -> String {
    format!("{}@{}", quote_identifier(&name.user), quote_identifier(&name.host))
}
