//! The options of CHANGE REPLICATION SOURCE TO. No error quotes the statement: it may hold a password.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::cursor::Cursor;
use crate::error::{Code, Error, Result};
use crate::mysql::{Password, TlsFiles};

const MAX_TEXT_BYTES: usize = 511;
const MAX_HOST_LIST_BYTES: usize = 16 << 10;
const MAX_HEARTBEAT_SECONDS: f64 = 4_294_967.0;

/// Accepted when they are off or empty, which is how Epochline behaves.
const ONLY_OFF: &[&str] = &[
    "SOURCE_AUTO_POSITION",
    "SOURCE_BIND",
    "SOURCE_CONNECTION_AUTO_FAILOVER",
    "SOURCE_DELAY",
    "SOURCE_PUBLIC_KEY_PATH",
    "SOURCE_SSL_CAPATH",
    "SOURCE_SSL_CIPHER",
    "SOURCE_SSL_CRL",
    "SOURCE_SSL_CRLPATH",
    "SOURCE_TLS_CIPHERSUITES",
    "SOURCE_TLS_VERSION",
    "GTID_ONLY",
    "NETWORK_NAMESPACE",
    "PRIVILEGE_CHECKS_USER",
    "REQUIRE_ROW_FORMAT",
    "ASSIGN_GTIDS_TO_ANONYMOUS_TRANSACTIONS",
];
const UNSUPPORTED: &[&str] = &["RELAY_LOG_FILE", "RELAY_LOG_POS", "REQUIRE_TABLE_PRIMARY_KEY_CHECK"];

/// `None` leaves a setting as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceOptions {
    pub host: Option<String>,
    pub port: Option<u16>,
    pub user: Option<String>,
    pub password: Option<Password>,
    pub log_file: Option<String>,
    pub log_pos: Option<u64>,
    pub connect_retry: Option<Duration>,
    pub retry_count: Option<u64>,
    pub heartbeat_period: Option<Duration>,
    pub ignored_ids: Option<Vec<u32>>,
    /// Whether zstd is allowed, and whether no compression is.
    pub compression: Option<(bool, bool)>,
    pub zstd_level: Option<u8>,
    pub ssl: Option<bool>,
    pub ssl_verifies_host: Option<bool>,
    /// An empty path means no file.
    pub ssl_files: TlsFiles,
}

pub(super) fn options(cursor: &mut Cursor) -> Result<SourceOptions> {
    let mut options = SourceOptions::default();
    cursor.list(|cursor| option(cursor, &mut options))?;
    Ok(options)
}

fn option(cursor: &mut Cursor, options: &mut SourceOptions) -> Result<()> {
    let name = cursor.peek_word().ok_or_else(|| cursor.syntax_error())?.replace("MASTER_", "SOURCE_");
    let name = name.as_str();
    cursor.advance();
    cursor.expect("=")?;
    match name {
        "SOURCE_HOST" => match text(cursor, name)? {
            host if source_addresses(&host, 1).is_none() => return Err(wrong_argument(name)),
            host => options.host = Some(host),
        },
        "SOURCE_PORT" => options.port = Some(number(cursor, name, 1..=u16::MAX.into())? as u16),
        "SOURCE_USER" => options.user = Some(text(cursor, name)?),
        "SOURCE_PASSWORD" => options.password = Some(Password(cursor.string()?)),
        "SOURCE_LOG_FILE" => options.log_file = Some(text(cursor, name)?),
        // As in MySQL, a position inside the file's magic number means its first event.
        "SOURCE_LOG_POS" => options.log_pos = Some(number(cursor, name, 0..=u32::MAX.into())?.max(4)),
        "SOURCE_CONNECT_RETRY" => {
            options.connect_retry = Some(Duration::from_secs(number(cursor, name, 1..=u32::MAX.into())?));
        }
        "SOURCE_RETRY_COUNT" => options.retry_count = Some(cursor.number()?),
        "SOURCE_HEARTBEAT_PERIOD" => options.heartbeat_period = Some(heartbeat_period(cursor)?),
        "IGNORE_SERVER_IDS" => options.ignored_ids = Some(server_ids(cursor, name)?),
        "SOURCE_COMPRESSION_ALGORITHMS" => options.compression = Some(compression(cursor, name)?),
        "SOURCE_ZSTD_COMPRESSION_LEVEL" => options.zstd_level = Some(number(cursor, name, 1..=22)? as u8),
        "SOURCE_SSL" => options.ssl = Some(number(cursor, name, 0..=1)? == 1),
        "SOURCE_SSL_VERIFY_SERVER_CERT" => options.ssl_verifies_host = Some(number(cursor, name, 0..=1)? == 1),
        "SOURCE_SSL_CA" => options.ssl_files.ca = Some(text(cursor, name)?.into()),
        "SOURCE_SSL_CERT" => options.ssl_files.cert = Some(text(cursor, name)?.into()),
        "SOURCE_SSL_KEY" => options.ssl_files.key = Some(text(cursor, name)?.into()),
        // The receiver always asks for the key when a login needs it.
        "GET_SOURCE_PUBLIC_KEY" => _ = number(cursor, name, 0..=1)?,
        _ if ONLY_OFF.contains(&name) && accept_off(cursor) => {}
        _ if ONLY_OFF.contains(&name) || UNSUPPORTED.contains(&name) => return Err(Error::unsupported(name)),
        _ => return Err(cursor.syntax_error()),
    }
    Ok(())
}

/// The hosts and ports in a SOURCE_HOST such as `a,b:3307,[::1]:3308`. `None` if it is malformed.
pub fn source_addresses(list: &str, default_port: u16) -> Option<Vec<(String, u16)>> {
    let address = |entry: &str| {
        let entry = entry.trim();
        let (host, port) = match entry.rsplit_once(':') {
            // An IPv6 address without brackets has no port.
            Some((host, port)) if host.ends_with(']') || !host.contains(':') => (host, port.parse().ok()?),
            _ => (entry, default_port),
        };
        let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        (!host.is_empty() && !host.contains(['[', ']']) && port != 0).then(|| (host.to_owned(), port))
    };
    list.split(',').map(address).collect()
}

fn accept_off(cursor: &mut Cursor) -> bool {
    cursor.accept_any(&["NULL", "OFF"])
        || cursor.accept_string().map_or_else(|| cursor.number() == Ok(0u64), |text| text.is_empty())
}

fn text(cursor: &mut Cursor, name: &str) -> Result<String> {
    let text = cursor.string()?;
    let limit = if name == "SOURCE_HOST" { MAX_HOST_LIST_BYTES } else { MAX_TEXT_BYTES };
    if text.len() > limit || text.contains(char::is_control) { Err(wrong_argument(name)) } else { Ok(text) }
}

fn number(cursor: &mut Cursor, name: &str, range: RangeInclusive<u64>) -> Result<u64> {
    Some(cursor.number()?).filter(|number| range.contains(number)).ok_or_else(|| wrong_argument(name))
}

fn compression(cursor: &mut Cursor, name: &str) -> Result<(bool, bool)> {
    let list = text(cursor, name)?.to_ascii_lowercase();
    let algorithms: Vec<_> = list.split(',').map(str::trim).collect();
    if !algorithms.iter().all(|algorithm| ["zlib", "zstd", "uncompressed", ""].contains(algorithm)) {
        return Err(wrong_argument(name));
    }
    let allowed = (algorithms.contains(&"zstd"), list.is_empty() || algorithms.contains(&"uncompressed"));
    if allowed == (false, false) { Err(Error::unsupported("zlib compression; use zstd")) } else { Ok(allowed) }
}

fn server_ids(cursor: &mut Cursor, name: &str) -> Result<Vec<u32>> {
    if cursor.accept("( )") {
        return Ok(Vec::new());
    }
    cursor.expect("(")?;
    let mut ids = cursor.list(|cursor| number(cursor, name, 1..=i32::MAX as u64).map(|id| id as u32))?;
    cursor.expect(")")?;
    ids.sort_unstable();
    ids.dedup();
    Ok(ids)
}

fn heartbeat_period(cursor: &mut Cursor) -> Result<Duration> {
    let seconds: f64 = cursor.number()?;
    if seconds > MAX_HEARTBEAT_SECONDS {
        let message = format!("The heartbeat period exceeds the maximum allowed ({MAX_HEARTBEAT_SECONDS} seconds)");
        return Err(Error::new(Code::HEARTBEAT_OUT_OF_RANGE, message));
    }
    Ok(Duration::from_millis((seconds * 1000.0).round() as u64))
}

fn wrong_argument(name: &str) -> Error {
    Error::new(Code::WRONG_ARGUMENTS, format!("Incorrect arguments to {name}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::{AdminStatement, parse_admin};

    fn change(options: &str) -> Result<Option<AdminStatement>> {
        parse_admin(&format!("CHANGE REPLICATION SOURCE TO {options}"))
    }

    #[test]
    fn reads_each_option_in_both_spellings() {
        let options = r"SOURCE_HOST='h', SOURCE_PORT=3307, SOURCE_USER='u', SOURCE_PASSWORD='a''b\\\a',
            GET_SOURCE_PUBLIC_KEY=1, SOURCE_LOG_FILE='binlog.000002', SOURCE_LOG_POS=157, SOURCE_CONNECT_RETRY=1,
            SOURCE_RETRY_COUNT=0, SOURCE_HEARTBEAT_PERIOD=0.25, SOURCE_SSL=0, SOURCE_SSL_CA='', IGNORE_SERVER_IDS=(7, 3),
            SOURCE_COMPRESSION_ALGORITHMS='zlib,ZSTD', SOURCE_ZSTD_COMPRESSION_LEVEL=9";
        let expected = Ok(Some(AdminStatement::ChangeSource(SourceOptions {
            host: Some("h".into()),
            port: Some(3307),
            user: Some("u".into()),
            password: Some(Password(r"a'b\a".into())),
            log_file: Some("binlog.000002".into()),
            log_pos: Some(157),
            connect_retry: Some(Duration::from_secs(1)),
            retry_count: Some(0),
            heartbeat_period: Some(Duration::from_millis(250)),
            ssl: Some(false),
            ssl_verifies_host: None,
            ssl_files: TlsFiles { ca: Some("".into()), ..TlsFiles::default() },
            ignored_ids: Some(vec![3, 7]),
            compression: Some((true, false)),
            zstd_level: Some(9),
        })));
        assert_eq!(change(options), expected);
        assert_eq!(parse_admin(&format!("change master to {}", options.replace("SOURCE_", "master_"))), expected);
    }

    #[test]
    fn refuses_what_it_cannot_honour() {
        for (options, code) in [
            ("SOURCE_SSL=2", 1210),
            ("SOURCE_AUTO_POSITION=1", 1235),
            ("SOURCE_SSL_CRL='crl.pem'", 1235),
            ("IGNORE_SERVER_IDS=(0)", 1210),
            ("RELAY_LOG_POS=4", 1235),
            ("SOURCE_PORT=70000", 1210),
            ("SOURCE_HOST=''", 1210),
            ("SOURCE_HOST='a,'", 1210),
            ("SOURCE_HOST='a:70000,b'", 1210),
            ("SOURCE_HOST='[::1'", 1210),
            (r"SOURCE_HOST='a\nb'", 1210),
            ("SOURCE_HEARTBEAT_PERIOD=1e400", 1624),
            ("SOURCE_PROT=1", 1064),
        ] {
            assert_eq!(change(options).unwrap_err().code().0, code, "{options}");
        }
    }

    #[test]
    fn a_host_may_be_a_list_of_addresses() {
        let expected = [("a", 9), ("b", 1), ("::1", 9), ("::2", 2), ("::3", 9)].map(|(host, port)| (host.into(), port));
        assert_eq!(source_addresses("a,b:1, ::1,[::2]:2,[::3]", 9), Some(expected.into()));
    }

    #[test]
    fn errors_never_quote_the_password() {
        for sql in [
            "CHANGE REPLICATION SOURCE TO SOURCE_USER 'u', SOURCE_PASSWORD='hunter2'",
            "CHANGE REPLICATION SOURCE TO SOURCE_PASSWORD=hunter2",
            "CHANGE REPLICATION SOURCE TO SOURCE_PASSWORD='hunter2",
            "CHANGE REPLICATION SOURCE TO SOURCE_PASSWORD='a',hunter2='b'",
            "CHANGE SOURCE TO SOURCE_PASSWORD='hunter2'",
            "START REPLICAS PASSWORD='hunter2'",
        ] {
            let error = parse_admin(sql).unwrap_err();
            assert!(error.code() == Code::SYNTAX && !error.message().to_lowercase().contains("hunter2"), "{error}");
        }
        assert!(!format!("{:?}", change("SOURCE_PASSWORD='hunter2'")).contains("hunter2"));
    }
}
