//! A server that a subcommand talks to, named by `mysql://user[:password]@host[:port][/database]`.
//!
//! After a `?` it takes the stock client's `ssl-mode`, `ssl-ca`, `ssl-cert` and `ssl-key`.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::CliResult;
use super::password::PasswordSource;
use crate::error::{Code, Error, Result};
use crate::mysql::{Client, ConnectOptions, TlsFiles, TlsMode, TlsOptions};
use crate::runtime;

const TLS_OPTIONS: [&str; 4] = ["ssl-mode", "ssl-ca", "ssl-cert", "ssl-key"];
const DEFAULT_PORT: u16 = 3306;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// Reads a URL, and finds the password if it has none.
pub fn resolve(url: &str, passwords: &PasswordSource) -> CliResult<ConnectOptions> {
    parse_with(url, passwords.options("client")?, |account| passwords.password_for(account))
}

pub fn parse(url: &str, ask_password: impl FnOnce(&str) -> CliResult<String>) -> CliResult<ConnectOptions> {
    parse_with(url, Vec::new(), ask_password)
}

/// The URL's parameters win over `options`, which come from a file.
pub fn parse_with(
    url: &str,
    mut options: Vec<(String, String)>,
    ask_password: impl FnOnce(&str) -> CliResult<String>,
) -> CliResult<ConnectOptions> {
    // The URL may hold a password, so no message repeats it.
    let invalid = |why: &str| format!("invalid URL ({why}); write mysql://user@host:port[/database]");
    let decode = |text| percent_decode_str(text).decode_utf8().map(String::from).map_err(|_| invalid("not UTF-8"));
    let url = Url::parse(url).map_err(|error| invalid(&error.to_string()))?;
    if url.scheme() != "mysql" {
        return Err(invalid("it must begin with mysql://").into());
    }
    if url.query_pairs().any(|(name, _)| !TLS_OPTIONS.contains(&&*name)) || url.fragment().is_some() {
        return Err(invalid(
            "its parameters are ssl-mode, ssl-ca, ssl-cert and ssl-key; in a password, write ? as %3F and # as %23",
        )
        .into());
    }
    let host = match url.host().ok_or_else(|| invalid("no host"))? {
        Host::Ipv6(address) => address.to_string(),
        other => other.to_string(),
    };
    let (user, port) = (decode(url.username())?, url.port().unwrap_or(DEFAULT_PORT));
    if user.is_empty() {
        return Err(invalid("no user").into());
    }
    let database = Some(decode(url.path().trim_start_matches('/'))?).filter(|name| !name.is_empty());
    options.extend(url.query_pairs().into_owned());
    let tls = tls_options(&options, &host)?;
    let password = match url.password() {
        Some(password) => decode(password)?,
        None => ask_password(&format!("{user}@{host}:{port}"))?,
    };
    Ok(ConnectOptions { host, port, user, password, database, tls })
}

/// Without a mode: VERIFY_CA if there is a CA, DISABLED on loopback unless there is a certificate, else PREFERRED.
fn tls_options(options: &[(String, String)], host: &str) -> CliResult<TlsOptions> {
    let [mode, ca, cert, key] =
        TLS_OPTIONS.map(|wanted| options.iter().rfind(|(name, _)| name == wanted).map(|(_, value)| value));
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let mode = match mode {
        Some(mode) => mode.parse()?,
        None if ca.is_some() => TlsMode::VerifyCa,
        None if is_loopback && cert.is_none() => TlsMode::Disabled,
        None => TlsMode::Preferred,
    };
    let [ca, cert, key] = [ca, cert, key].map(|file| file.map(PathBuf::from));
    Ok(TlsOptions { mode, files: TlsFiles { ca, cert, key } })
}

/// Logs in without choosing a database, which may not exist yet. Gives up on a silent server.
pub async fn connect(target: &ConnectOptions) -> Result<Client> {
    let options = ConnectOptions { database: None, ..target.clone() };
    runtime::timeout(CONNECT_TIMEOUT, Client::connect(&options)).await.unwrap_or_else(|_| {
        let message = format!("{}:{} did not answer within {CONNECT_TIMEOUT:?}", target.host, target.port);
        Err(Error::new(Code::CANNOT_CONNECT, message))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(url: &str) -> CliResult<String> {
        let target = parse(url, |_| Ok("asked".into()))?;
        Ok(format!("{} {} {} {} {:?}", target.user, target.password, target.host, target.port, target.database))
    }

    #[test]
    fn urls_are_decoded_and_have_defaults() {
        assert_eq!(parts("mysql://root@db.test").unwrap(), "root asked db.test 3306 None");
        assert_eq!(parts("mysql://a%40b:p%2Fw@[::1]:7/my%20db").unwrap(), "a@b p/w ::1 7 Some(\"my db\")");
    }

    #[test]
    fn tls_follows_the_url_then_the_file_then_the_host() {
        let mode = |url, file: &[(&str, &str)]| {
            let file = file.iter().map(|&(name, value)| (name.into(), value.into())).collect();
            parse_with(url, file, |_| Ok(String::new())).unwrap().tls.mode
        };
        assert_eq!(mode("mysql://u@[::1]", &[]), TlsMode::Disabled);
        assert_eq!(mode("mysql://u@db.test", &[]), TlsMode::Preferred);
        assert_eq!(mode("mysql://u@localhost", &[("ssl-ca", "ca.pem")]), TlsMode::VerifyCa);
        assert_eq!(mode("mysql://u@db.test?ssl-mode=required", &[("ssl-mode", "DISABLED")]), TlsMode::Required);
    }

    #[test]
    fn a_bad_url_is_refused_without_repeating_its_password() {
        for url in ["http://u:secret@h", "mysql://:secret@h", "mysql://u:secret@h:99999", "mysql://u:secret@h?ssl=1"] {
            let message = parts(url).unwrap_err().to_string();
            assert!(message.starts_with("invalid URL") && !message.contains("secret"), "{message}");
        }
    }
}
