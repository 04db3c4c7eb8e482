//! What a replica needs in order to log in at its source: an account there, and the options that name it.
//!
//! Unless the operator names an account, each replica gets its own, with a random password that only the two
//! servers keep. So no administrator's password is stored on a replica.

use std::path::{self, PathBuf};

use super::CliResult;
use super::remote;
use super::site::Site;
use crate::binlog::Position;
use crate::mysql::{TlsMode, quote_string};
use crate::server::new_password;

const PASSWORD_VARIABLE: &str = "EPOCHLINE_REPLICATION_PASSWORD";
const ACCOUNT_PREFIX: &str = "epochline_";
const TO_FOLLOW: &str = "REPLICATION SLAVE, REPLICATION CLIENT";

#[derive(clap::Args)]
pub struct Account {
    /// Replicate as this existing account, whose password is in EPOCHLINE_REPLICATION_PASSWORD [default: make one]
    #[arg(long, value_name = "USER")]
    replication_user: Option<String>,
}

/// It holds a password.
pub struct Link {
    /// As CHANGE REPLICATION SOURCE TO takes them.
    pub options: String,
    /// The account, if it was made for this link.
    made: Option<String>,
}

/// The replica's server id, if it is the name of an account that was made for a link.
fn owner_of(user: &str) -> Option<u32> {
    let rest = user.strip_prefix(ACCOUNT_PREFIX)?;
    let (id, tag) = rest.split_once('_').unwrap_or((rest, ""));
    id.parse().ok().filter(|_| tag.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

pub fn is_made(user: &str) -> bool {
    owner_of(user).is_some()
}

/// With a hash of its UUID, or a newcomer with the id of a replica that is offline would take over its account.
fn name_for(replica: &Site) -> String {
    format!("{ACCOUNT_PREFIX}{}_{:08x}", replica.server_id, crc32fast::hash(replica.uuid.as_bytes()))
}

fn to_copy(source: &Site) -> &'static str {
    if source.is_epochline() { "BACKUP_ADMIN" } else { "BACKUP_ADMIN, SELECT, RELOAD" }
}

/// Accounts are not replicated, and this lets even a read-only Epochline change them.
pub async fn change_accounts(site: &mut Site, statements: &[String]) -> CliResult<()> {
    site.run("SET sql_log_bin = 0").await?;
    for sql in statements {
        site.run(sql).await?;
    }
    Ok(())
}

impl Account {
    fn given(&self) -> CliResult<Option<(String, String)>> {
        let Some(user) = &self.replication_user else { return Ok(None) };
        let missing = |_| format!("--replication-user needs its password in {PASSWORD_VARIABLE}");
        Ok(Some((user.clone(), std::env::var(PASSWORD_VARIABLE).map_err(missing)?)))
    }

    pub fn check(&self) -> CliResult<()> {
        self.given().map(drop)
    }

    /// Takes what only a copy needs from the replica's accounts, whichever run has granted it.
    pub async fn end_copy(&self, source: &mut Site, replica_ids: &[u32]) -> CliResult<()> {
        let made = format!("SELECT User FROM mysql.user WHERE User LIKE '{ACCOUNT_PREFIX}%' AND Host = '%'");
        for row in source.records(&made).await? {
            let user = row.text("User");
            if self.replication_user.as_deref() == Some(user)
                || !owner_of(user).is_some_and(|id| replica_ids.contains(&id))
            {
                continue;
            }
            let account = format!("{}@'%'", quote_string(user));
            let grants = source.query(&format!("SHOW GRANTS FOR {account}")).await?.rows;
            if grants.iter().flatten().flatten().any(|grant| String::from_utf8_lossy(grant).contains("BACKUP_ADMIN")) {
                let revoke = format!("REVOKE {} ON *.* FROM {account}", to_copy(source));
                change_accounts(source, &[revoke]).await?;
            }
        }
        Ok(())
    }

    /// The link is encrypted and checked as this program's own connection to `source` is.
    pub async fn link_for(&self, source: &mut Site, replica: &Site) -> CliResult<Link> {
        let cipher = source.named_values("SHOW SESSION STATUS LIKE 'Ssl_cipher'").await?;
        let uses_tls = !cipher.text("Ssl_cipher").is_empty();
        let (given, mut made) = (self.given()?, None);
        // The ending satisfies MySQL's rules for passwords.
        let new_login = || (name_for(replica), format!("{}-1aA", new_password()));
        let (user, password) = given.clone().unwrap_or_else(new_login);
        if given.is_none() {
            let account = made.insert(format!("{}@'%'", quote_string(&user)));
            let transport = if uses_tls { "SSL" } else { "NONE" };
            let login = format!("{account} IDENTIFIED BY {} REQUIRE {transport}", quote_string(&password));
            let statements = [
                format!("CREATE USER IF NOT EXISTS {login}"),
                format!("ALTER USER {login}"),
                format!("GRANT {TO_FOLLOW} ON *.* TO {account}"),
            ];
            let remedy =
                |error| format!("cannot make an account to replicate with ({error}); name one with --replication-user");
            change_accounts(source, &statements).await.map_err(remedy)?;
        }

        let (login, tls) = (&source.login, &source.login.tls);
        let host = match &source.logins[..] {
            [_] => login.host.clone(),
            all => all.iter().map(|it| remote::address(&it.host, it.port)).collect::<Vec<_>>().join(","),
        };
        let file = |file: &Option<PathBuf>, is_used: bool| -> CliResult<String> {
            let file = file.as_ref().filter(|_| is_used).map(path::absolute).transpose()?;
            Ok(quote_string(&file.unwrap_or_default().to_string_lossy()))
        };
        let options = format!(
            "SOURCE_HOST = {}, SOURCE_PORT = {}, SOURCE_USER = {}, SOURCE_PASSWORD = {}, SOURCE_SSL = {}, \
             SOURCE_SSL_VERIFY_SERVER_CERT = {}, SOURCE_SSL_CA = {}, SOURCE_SSL_CERT = {}, SOURCE_SSL_KEY = {}",
            quote_string(&host),
            login.port,
            quote_string(&user),
            quote_string(&password),
            u8::from(uses_tls),
            u8::from(tls.mode == TlsMode::VerifyIdentity),
            file(&tls.files.ca, tls.mode >= TlsMode::VerifyCa)?,
            file(&tls.files.cert, uses_tls)?,
            file(&tls.files.key, uses_tls)?,
        );
        Ok(Link { options, made })
    }
}

impl Link {
    /// Gives the account what a copy needs beyond replication, until [`Account::end_copy`].
    pub async fn allow_copy(&self, source: &mut Site) -> CliResult<()> {
        let Some(account) = &self.made else { return Ok(()) };
        let grant = format!("GRANT {} ON *.* TO {account}", to_copy(source));
        change_accounts(source, &[grant]).await
    }

    /// Leaves the replica stopped.
    pub async fn point(&self, replica: &mut Site, Position { file, offset }: &Position) -> CliResult<()> {
        let place = format!("SOURCE_LOG_FILE = {}, SOURCE_LOG_POS = {offset}", quote_string(file));
        replica.run("STOP REPLICA").await?;
        Ok(replica.run(&format!("CHANGE REPLICATION SOURCE TO {}, {place}", self.options)).await?)
    }
}
