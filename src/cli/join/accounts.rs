//! Accounts are not replicated, yet applications must be able to log in wherever their data is.

use crate::cli::CliResult;
use crate::cli::link::{change_accounts, is_made};
use crate::cli::site::Site;
use crate::mysql::quote_string;

/// As `'user'@'host'`, without MySQL's own and those of links.
async fn list(site: &mut Site) -> CliResult<Vec<String>> {
    let accounts = site.records("SELECT User, Host FROM mysql.user").await?;
    let kept = accounts.iter().filter(|it| !is_made(it.text("User")) && !it.text("User").starts_with("mysql."));
    Ok(kept.map(|it| format!("{}@{}", quote_string(it.text("User")), quote_string(it.text("Host")))).collect())
}

async fn missing(source: &mut Site, target: &mut Site) -> CliResult<Vec<String>> {
    let present = list(target).await?;
    Ok(list(source).await?.into_iter().filter(|account| !present.contains(account)).collect())
}

/// A note on the accounts that only `source` has.
pub async fn compare(source: &mut Site, target: &mut Site) -> Option<String> {
    match missing(source, target).await {
        Ok(names) if names.is_empty() => None,
        Ok(names) => Some(format!("{target} lacks these accounts of {source}: {:?}", names.join(", "))),
        Err(error) => Some(format!("the accounts were not compared: {error}")),
    }
}

/// Makes the accounts that the target lacks, with their passwords and privileges. Returns a note if some are left.
pub async fn copy(source: &mut Site, target: &mut Site) -> Option<String> {
    // MySQL's hashes have another form.
    if !source.is_epochline() {
        return compare(source, target).await;
    }
    let copy = async {
        let mut outcome = Ok(());
        for account in missing(source, target).await? {
            for show in [format!("SHOW CREATE USER {account}"), format!("SHOW GRANTS FOR {account}")] {
                for sql in source.query(&show).await?.rows.into_iter().flatten().flatten() {
                    // A grant on a table that is gone must not keep back the rest.
                    outcome = outcome.and(change_accounts(target, &[String::from_utf8_lossy(&sql).into()]).await);
                }
            }
        }
        outcome
    };
    copy.await.err().map(|error| format!("not all accounts and privileges were copied: {error}"))
}
