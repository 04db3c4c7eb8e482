//! Accounts are not replicated, yet applications must be able to log in wherever their data is.

use crate::cli::CliResult;
use crate::cli::link::{change_accounts, is_made};
use crate::cli::site::Site;
use crate::mysql::quote_identifier;

/// An account is put together under this name, from whose host no client comes, and gets its own once it is whole.
const DRAFT: &str = "`epochline_draft`@`0.0.0.0`";

/// As SHOW GRANTS writes them, without MySQL's own and those of links.
async fn list(site: &mut Site) -> CliResult<Vec<String>> {
    let accounts = site.records("SELECT User, Host FROM mysql.user").await?;
    let kept = accounts.iter().filter(|it| !is_made(it.text("User")) && !it.text("User").starts_with("mysql."));
    let names = kept.map(|it| ["User", "Host"].map(|column| quote_identifier(it.text(column))).join("@"));
    Ok(names.filter(|name| name != DRAFT).collect())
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
            outcome = outcome.and(copy_one(source, target, &account).await);
        }
        outcome
    };
    copy.await.err().map(|error| format!("not all accounts and privileges were copied: {error}"))
}

async fn shown(site: &mut Site, sql: &str) -> CliResult<Vec<String>> {
    let cells = site.query(sql).await?.rows.into_iter().flatten().flatten();
    Ok(cells.map(|cell| String::from_utf8_lossy(&cell).into()).collect())
}

async fn copy_one(source: &mut Site, target: &mut Site, account: &str) -> CliResult<()> {
    let create = shown(source, &format!("SHOW CREATE USER {account}")).await?.concat().replacen(account, DRAFT, 1);
    let grants = shown(source, &format!("SHOW GRANTS FOR {account}")).await?;
    change_accounts(target, &[format!("DROP USER IF EXISTS {DRAFT}"), create]).await?;
    let mut outcome = Ok(());
    for grant in grants {
        let (front, end) = grant.rsplit_once(account).ok_or("a grant does not name its account")?;
        // A grant on a table that is gone must not keep back the rest.
        outcome = outcome.and(change_accounts(target, &[format!("{front}{DRAFT}{end}")]).await);
    }
    change_accounts(target, &[format!("RENAME USER {DRAFT} TO {account}")]).await.and(outcome)
}
