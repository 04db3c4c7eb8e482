//! One of the two servers: sends it requests, and reads its answers.

use std::fmt;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cli::remote::{self, Remote};
use crate::compare::wire::{Message, Request};
use crate::error::{Code, Error, Result};
use crate::mysql::ConnectOptions;

/// Of a body, in one statement.
const PIECE_BYTES: usize = 4 << 20;
/// Sets the time that a request gets beyond the timeout.
const SLOWEST_ROWS_PER_SECOND: u64 = 50_000;

pub struct Side {
    remote: Remote,
    timeout: Duration,
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.remote.fmt(f)
    }
}

impl Side {
    pub async fn connect(login: &ConnectOptions, timeout: Duration) -> Result<Self> {
        let remote = Remote::connect(login).await?;
        if !remote.is_epochline() {
            let why = format!("it is not Epochline but {}; both sides must be", remote.client.server_version());
            return Err(remote::at(login, Error::new(Code::WRONG_ARGUMENTS, why)));
        }
        let mut side = Self { remote, timeout };
        side.expect_rows(0);
        Ok(side)
    }

    /// Allows the time for requests that go through this many rows.
    pub fn expect_rows(&mut self, rows: u64) {
        self.remote.timeout = self.timeout + Duration::from_secs(rows / SLOWEST_ROWS_PER_SECOND);
    }

    pub async fn ask<T: Serialize + DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        Ok(self.exchange(request, &[]).await?.head)
    }

    pub async fn exchange<T>(&mut self, request: &Request, mut body: &[u8]) -> Result<Message<T>>
    where
        T: Serialize + DeserializeOwned,
    {
        while let Some((piece, rest)) = body.split_at_checked(PIECE_BYTES) {
            self.send(&Request::Stage, piece).await?;
            body = rest;
        }
        Message::unpack(self.send(request, body).await?).map_err(|error| remote::at(&self.remote.login, error))
    }

    async fn send(&mut self, request: &Request, body: &[u8]) -> Result<Vec<u8>> {
        let sql = format!("COMPARE '{}'", STANDARD.encode(Message::pack(request, body)));
        match self.remote.query(&sql).await {
            Ok(answer) => Ok(answer.rows.into_iter().flatten().flatten().collect::<Vec<_>>().concat()),
            Err(error) if error.code() == Code::SYNTAX => {
                Err(Error::new(Code::SYNTAX, format!("{self}: its release cannot be compared; upgrade it")))
            }
            Err(error) => Err(error),
        }
    }
}

/// Sends both servers one request at once.
pub async fn ask_both<T>([first, second]: &mut [Side; 2], request: &Request, body: &[u8]) -> Result<[Message<T>; 2]>
where
    T: Serialize + DeserializeOwned,
{
    Ok(tokio::try_join!(first.exchange(request, body), second.exchange(request, body))?.into())
}
