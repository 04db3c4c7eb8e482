//! Accounts are not replicated, so those of two sites drift apart. The notes on that name accounts and nothing else.

use std::collections::{BTreeMap, BTreeSet};

use crate::cli::link::is_made;
use crate::cli::site::Site;
use crate::error::Result;
use crate::mysql::quote_string;

type Statements = BTreeSet<Vec<u8>>;

struct Account {
    grants: Statements,
    /// With the hash, the lock and the demand for TLS.
    login: Statements,
    /// This program is logged in with it.
    is_own: bool,
}

async fn statements(site: &mut Site, show: String) -> Result<Statements> {
    Ok(site.query(&show).await?.rows.into_iter().flatten().flatten().collect())
}

/// By `'user'@'host'`, without MySQL's own and those of links.
async fn read(site: &mut Site) -> Result<BTreeMap<String, Account>> {
    let own: String = site.value("SELECT CURRENT_USER()").await?.unwrap_or_default();
    let mut accounts = BTreeMap::new();
    for row in site.records("SELECT User, Host FROM mysql.user").await? {
        let (user, host) = (row.text("User"), row.text("Host"));
        if !is_made(user) && !user.starts_with("mysql.") {
            let name = format!("{}@{}", quote_string(user), quote_string(host));
            let grants = statements(site, format!("SHOW GRANTS FOR {name}")).await?;
            let login = statements(site, format!("SHOW CREATE USER {name}")).await?;
            accounts.insert(name, Account { grants, login, is_own: own == format!("{user}@{host}") });
        }
    }
    Ok(accounts)
}

async fn compare(old: &mut Site, new: &mut Site) -> Result<Vec<String>> {
    let (on_old, mut on_new) = (read(old).await?, read(new).await?);
    let [mut missing, mut other_grants, mut other_login] = [const { Vec::new() }; 3];
    for (name, first) in on_old {
        let Some(second) = on_new.remove(&name) else {
            missing.push(name);
            continue;
        };
        if first.grants != second.grants {
            other_grants.push(name.clone());
        }
        // Hashes are salted, but a password that has just opened both is the same. MySQL's have another form.
        let opens_both = first.is_own && second.is_own && old.login.password == new.login.password;
        if first.login != second.login && !opens_both && old.is_epochline() {
            other_login.push(name);
        }
    }
    let kinds = [
        (format!("{new} lacks these accounts of {old}"), missing),
        (format!("{new} has these accounts, which {old} lacks"), on_new.into_keys().collect()),
        (format!("these accounts have other privileges on {new} than on {old}"), other_grants),
        (format!("these accounts have another password hash, lock or TLS rule on {new} than on {old}"), other_login),
    ];
    let found = kinds.into_iter().filter(|(_, names)| !names.is_empty());
    Ok(found.map(|(kind, names)| format!("{kind}: {:?}", names.join(", "))).collect())
}

/// One for each kind of difference.
pub async fn notes(old: &mut Site, new: &mut Site) -> Vec<String> {
    compare(old, new).await.unwrap_or_else(|error| vec![format!("the accounts were not compared: {error}")])
}
