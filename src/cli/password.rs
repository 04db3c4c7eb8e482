//! The password for a URL that has none: from `--defaults-file`, `MYSQL_PWD`, `~/.my.cnf` or a prompt.
//!
//! In an option file, a group named `[host:port]` is for that server alone, and comes before all others.

use std::env::{self, VarError};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use super::CliResult;
use crate::mysql::{FileOption, read_option_file};

#[derive(clap::Args)]
pub struct PasswordSource {
    /// Take the password and the ssl-* options from the [client] group of this option file, or the password from its [host:port] group, before MYSQL_PWD and in place of ~/.my.cnf
    #[arg(long, value_name = "FILE")]
    defaults_file: Option<PathBuf>,
}

impl PasswordSource {
    /// The options with a value in a group of `--defaults-file`, or else of `~/.my.cnf`.
    pub fn options(&self, group: &str) -> CliResult<Vec<(String, String)>> {
        let own_file = || env::home_dir().map(|home| home.join(".my.cnf")).filter(|file| file.exists());
        let Some(file) = self.defaults_file.clone().or_else(own_file) else { return Ok(Vec::new()) };
        let with_value = |it: FileOption| Some((it.name.trim_start_matches("loose-").to_owned(), it.value?));
        Ok(read_option_file(&file, &[group])?.into_iter().filter_map(with_value).collect())
    }

    fn password_in(&self, group: &str) -> CliResult<Option<String>> {
        Ok(self.options(group)?.into_iter().rfind(|(name, _)| name == "password").map(|(_, value)| value))
    }

    /// The password in the group of the server at `host:port`.
    pub fn own_password(&self, address: &str) -> CliResult<Option<String>> {
        self.password_in(address)
    }

    /// `account` is `user@host:port`.
    pub fn password_for(&self, account: &str) -> CliResult<String> {
        if let Some(password) = self.own_password(account.rsplit('@').next().unwrap_or_default())? {
            return Ok(password);
        }
        let in_file = self.password_in("client")?;
        match (in_file, env::var("MYSQL_PWD")) {
            (Some(password), _) if self.defaults_file.is_some() => Ok(password),
            (_, Ok(password)) | (Some(password), Err(VarError::NotPresent)) => Ok(password),
            (_, Err(VarError::NotUnicode(_))) => Err("MYSQL_PWD is not UTF-8".into()),
            _ if std::io::stdin().is_terminal() => Ok(rpassword::prompt_password(format!("Password for {account}: "))?),
            _ => {
                let file = self.defaults_file.as_deref().unwrap_or(Path::new("~/.my.cnf")).display();
                Err(format!("no password for {account}: set MYSQL_PWD, or put password=… under [client] in {file}")
                    .into())
            }
        }
    }
}
