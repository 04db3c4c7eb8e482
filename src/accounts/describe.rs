//! SHOW GRANTS and SHOW CREATE USER: the statements that make an account again.

use std::sync::Arc;

use super::statements::no_such_grant;
use super::{Access, Account, Privileges};
use crate::error::{Code, Error, Result};
use crate::mysql::{quote_identifier, quote_string};
use crate::schema::TableName;
use crate::syntax::{AccountName, Level, Transport, Who};

/// As in MySQL, all accounts are open to whoever may read this table.
pub fn accounts_table() -> TableName {
    TableName::new("mysql", "user")
}

impl Account {
    /// Each level, the names of its privileges, and whether they may be passed on.
    pub fn listed_grants(&self) -> impl Iterator<Item = (Level, Vec<&'static str>, bool)> {
        let all = std::iter::once((Level::Global, self.grants.global)).chain(self.grants.below_global());
        all.map(|(level, granted)| {
            let held = granted - Privileges::GRANT_OPTION;
            (level, if held.is_empty() { vec!["USAGE"] } else { held.into() }, held != granted)
        })
    }
}

impl Access {
    pub fn visible_accounts(&self) -> Vec<Arc<Account>> {
        let (sees_all, own) = (self.reads_accounts().is_ok(), self.account().id);
        self.accounts.roster().iter().filter(|account| sees_all || account.id == own).cloned().collect()
    }

    fn reads_accounts(&self) -> Result<()> {
        self.check_table(Privileges::SELECT, &accounts_table())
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
