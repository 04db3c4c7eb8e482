//! A connection for the subcommands that operate on servers: rows by column name, and errors that name the server.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use super::target;
use crate::binlog::Position;
use crate::error::{Code, Error, Result};
use crate::inert;
use crate::mysql::{Client, ConnectOptions, Rows};
use crate::runtime;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

/// A row by column name. NULLs are left out.
#[derive(Clone, Debug, Default)]
pub struct Record(BTreeMap<String, String>);

impl Record {
    /// Empty for NULL and for a column that the server lacks.
    pub fn text(&self, column: &str) -> &str {
        self.0.get(column).map_or("", String::as_str)
    }

    pub fn get<T: FromStr>(&self, column: &str) -> Option<T> {
        self.0.get(column)?.parse().ok()
    }

    /// The binlog position in two columns.
    pub fn position(&self, file: &str, offset: &str) -> Position {
        Position { file: self.text(file).into(), offset: self.get(offset).unwrap_or(0) }
    }
}

/// Shown as `host:port`.
pub struct Remote {
    pub login: ConnectOptions,
    pub client: Client,
    /// For each statement. After it has run out, the connection is of no more use.
    pub timeout: Duration,
}

pub fn address(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// Puts a server's address before an error's message.
pub fn at(login: &ConnectOptions, error: Error) -> Error {
    Error::new(error.code(), format!("{}: {}", address(&login.host, login.port), inert::text(error.message())))
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&address(&self.login.host, self.login.port))
    }
}

impl Remote {
    pub async fn connect(login: &ConnectOptions) -> Result<Self> {
        let client = target::connect(login).await.map_err(|error| at(login, error))?;
        Ok(Self { login: login.clone(), client, timeout: ANSWER_TIMEOUT })
    }

    pub fn is_epochline(&self) -> bool {
        self.client.server_version().contains("-epochline-")
    }

    pub async fn query(&mut self, sql: &str) -> Result<Rows> {
        let (timeout, answer) = (self.timeout, self.client.query(sql));
        let silent = |_| Err(Error::new(Code::CONNECTION_LOST, format!("no answer within {timeout:?}")));
        runtime::timeout(timeout, answer).await.unwrap_or_else(silent).map_err(|error| at(&self.login, error))
    }

    pub async fn run(&mut self, sql: &str) -> Result<()> {
        self.query(sql).await.map(drop)
    }

    /// The first value of the answer, unless it is missing, NULL or not a `T`.
    pub async fn value<T: FromStr>(&mut self, sql: &str) -> Result<Option<T>> {
        Ok(self.query(sql).await?.first(0))
    }

    pub async fn records(&mut self, sql: &str) -> Result<Vec<Record>> {
        let Rows { columns, rows, .. } = self.query(sql).await?;
        let record = |row: Vec<Option<Vec<u8>>>| {
            let named = columns.iter().zip(row);
            let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
            Record(named.filter_map(|(column, value)| Some((column.name.to_string(), text(value?)))).collect())
        };
        Ok(rows.into_iter().map(record).collect())
    }

    /// The first row of the answer.
    pub async fn record(&mut self, sql: &str) -> Result<Option<Record>> {
        Ok(self.records(sql).await?.into_iter().next())
    }

    /// An answer of names and values, such as that of SHOW STATUS, as one record.
    pub async fn named_values(&mut self, sql: &str) -> Result<Record> {
        let text = |value: &Option<Vec<u8>>| Some(String::from_utf8_lossy(value.as_ref()?).into_owned());
        let rows = self.query(sql).await?.rows;
        Ok(Record(rows.iter().filter_map(|row| text(row.first()?).zip(text(row.get(1)?))).collect()))
    }

    /// `None` if no source is set.
    pub async fn replica_status(&mut self) -> Result<Option<Record>> {
        self.record("SHOW REPLICA STATUS").await
    }

    /// The binlog's end, once all that is committed has been logged. `None` without a binlog.
    pub async fn log_end(&mut self) -> Result<Option<Position>> {
        Ok(self.record("SHOW BINARY LOG STATUS").await?.map(|status| status.position("File", "Position")))
    }
}
