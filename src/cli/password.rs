//! The password for a URL that has none: from `--defaults-file`, `MYSQL_PWD`, `~/.my.cnf` or a prompt.

use std::env::{self, VarError};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use super::CliResult;
use crate::mysql::read_option_file;

#[derive(clap::Args)]
pub struct PasswordSource {
    /// Take the password from the [client] group of this option file, before MYSQL_PWD and in place of ~/.my.cnf
    #[arg(long, value_name = "FILE")]
    defaults_file: Option<PathBuf>,
}

impl PasswordSource {
    pub fn password_for(&self, account: &str) -> CliResult<String> {
        if let Some(password) = self.defaults_file.as_deref().map(password_in).transpose()?.flatten() {
            return Ok(password);
        }
        match env::var("MYSQL_PWD") {
            Err(VarError::NotPresent) => {}
            found => return Ok(found.map_err(|_| "MYSQL_PWD is not UTF-8")?),
        }
        let own_file = env::home_dir().map(|home| home.join(".my.cnf"));
        let own_file = own_file.filter(|file| self.defaults_file.is_none() && file.exists());
        if let Some(password) = own_file.as_deref().map(password_in).transpose()?.flatten() {
            return Ok(password);
        }
        if std::io::stdin().is_terminal() {
            return Ok(rpassword::prompt_password(format!("Password for {account}: "))?);
        }
        let file = self.defaults_file.as_deref().unwrap_or(Path::new("~/.my.cnf")).display();
        Err(format!("no password for {account}: set MYSQL_PWD, or put password=… under [client] in {file}").into())
    }
}

fn password_in(file: &Path) -> CliResult<Option<String>> {
    let options = read_option_file(file, &["client"])?;
    let last = |name: &str| {
        options.iter().rfind(|option| option.name.trim_start_matches("loose-") == name).and_then(|it| it.value.clone())
    };
    let allows_plain = |mode: &str| ["DISABLED", "PREFERRED"].iter().any(|plain| mode.eq_ignore_ascii_case(plain));
    if last("ssl-mode").is_some_and(|mode| !allows_plain(&mode)) {
        return Err(format!("{}: its ssl-mode demands TLS, which is not supported", file.display()).into());
    }
    Ok(last("password"))
}
