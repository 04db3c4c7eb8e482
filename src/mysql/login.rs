//! The server's side of logging in.
//!
//! After a restart the server holds only a slow hash, so the first client must send the password
//! itself, encrypted with the server's RSA key. Under caching_sha2_password, programs built on
//! libmysql refuse to fetch that key without an extra flag. They do fetch it under sha256_password,
//! which is the same exchange, so they are switched to that plugin for this one login.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use bytes::BufMut;
use tokio::sync::{Mutex, OnceCell};

use super::handshake::{self, Greeting, Response, capability};
use super::password::{self, FastDigest, Nonce, PasswordHash, ServerKey};
use super::responder::encode_error;
use super::{Channel, MAX_ALLOWED_PACKET, Responder, SERVER_VERSION, marker};
use crate::error::{Code, Error, Result};
use crate::runtime::TcpStream;

/// Room for MySQL's 64 KB of connection attributes.
const LOGIN_PACKET_LIMIT: usize = 68 << 10;
const RSA_PLUGIN: &[u8] = b"sha256_password";
const RSA_PLUGIN_REQUEST_PUBLIC_KEY: u8 = 1;

/// What a client said of itself at login.
pub struct Credentials {
    pub user: String,
    /// Empty for none.
    pub database: Vec<u8>,
    pub collation_id: u16,
    pub found_rows: bool,
    deprecate_eof: bool,
}

/// A connection that has not logged in.
pub struct Stranger(Channel);

impl Stranger {
    pub fn new(stream: TcpStream) -> Self {
        Self(Channel::new(stream, LOGIN_PACKET_LIMIT))
    }

    /// The client still waits for OK or an error, which [`Responder::finish`] sends.
    pub fn admit(mut self, credentials: &Credentials) -> Responder {
        self.0.set_packet_limit(MAX_ALLOWED_PACKET);
        Responder::new(self.0, credentials.deprecate_eof)
    }

    /// Says why, if the client still listens, and hangs up.
    pub async fn refuse(mut self, error: &Error) {
        self.0.packet(|out| encode_error(error, out));
        let _ = self.0.flush().await;
    }

    /// Sends an error in place of the greeting. There it has no SQLSTATE.
    pub async fn turn_away(mut self, error: &Error) {
        self.0.packet(|out| {
            out.push(marker::ERROR);
            out.put_u16_le(error.code().0);
            out.extend_from_slice(error.message().as_bytes());
        });
        let _ = self.0.flush().await;
    }
}

/// Checks logins against the server's one account.
pub struct Authenticator {
    user: String,
    hash: PasswordHash,
    /// Known once the password has been seen in this run.
    digest: OnceLock<FastDigest>,
    key: OnceCell<Arc<ServerKey>>,
    /// Slow hashes run one at a time, so that wrong passwords cannot take every CPU.
    hashing: Mutex<()>,
}

impl Authenticator {
    pub fn new(user: &str, hash: PasswordHash) -> Self {
        Self { user: user.into(), hash, digest: OnceLock::new(), key: OnceCell::new(), hashing: Mutex::new(()) }
    }

    /// Opens the fast path. The caller vouches that this is the account's password.
    pub fn remember(&self, password: &[u8]) {
        self.digest.get_or_init(|| FastDigest::of(password));
    }

    pub async fn log_in(&self, stranger: &mut Stranger, connection_id: u32, peer: IpAddr) -> Result<Credentials> {
        let (channel, nonce) = (&mut stranger.0, password::new_nonce());
        let greeting =
            Greeting { version: SERVER_VERSION.as_bytes(), connection_id, capabilities: capability::SERVER, nonce };
        let packet = channel.exchange(|out| greeting.encode(password::PLUGIN, out)).await?;
        let response = Response::decode(&packet)?;
        let switched;
        let mut proof = response.proof;
        if response.plugin != password::PLUGIN {
            switched = channel.exchange(|out| handshake::encode_switch(password::PLUGIN, &nonce, out)).await?;
            proof = &switched;
        }
        // Clients spell "no password" as nothing, or as one zero byte.
        let has_password = proof.len() > 1;
        let accepted = match self.digest.get() {
            _ if !has_password || response.user != self.user.as_bytes() => false,
            Some(digest) if digest.accepts(proof, &nonce) => {
                channel.packet(|out| out.extend_from_slice(&[marker::MORE_AUTH_DATA, password::FAST_PATH_PASSED]));
                true
            }
            Some(_) => false,
            None => {
                self.full_exchange(channel, &nonce, response.attribute("_client_name") == Some(b"libmysql")).await?
            }
        };
        if !accepted {
            let (user, using) = (String::from_utf8_lossy(response.user), if has_password { "YES" } else { "NO" });
            let message = format!("Access denied for user '{user:.32}'@'{peer}' (using password: {using})");
            return Err(Error::new(Code::ACCESS_DENIED, message));
        }
        Ok(Credentials {
            user: self.user.clone(),
            database: response.database.to_vec(),
            collation_id: response.collation.into(),
            found_rows: response.capabilities & capability::FOUND_ROWS != 0,
            deprecate_eof: response.capabilities & capability::DEPRECATE_EOF != 0,
        })
    }

    async fn full_exchange(&self, channel: &mut Channel, nonce: &Nonce, is_libmysql: bool) -> Result<bool> {
        let key = self.key.get_or_try_init(async || off_core(ServerKey::generate).await?.map(Arc::new)).await?.clone();
        let (mut answer, key_request) = if is_libmysql {
            let switch = |out: &mut Vec<u8>| handshake::encode_switch(RSA_PLUGIN, nonce, out);
            (channel.exchange(switch).await?, RSA_PLUGIN_REQUEST_PUBLIC_KEY)
        } else {
            let ask = |out: &mut Vec<u8>| out.put_slice(&[marker::MORE_AUTH_DATA, password::FULL_EXCHANGE_NEEDED]);
            (channel.exchange(ask).await?, password::REQUEST_PUBLIC_KEY)
        };
        if answer[..] == [key_request] {
            let send_key = |out: &mut Vec<u8>| {
                out.push(marker::MORE_AUTH_DATA);
                out.extend_from_slice(key.public_pem.as_bytes());
            };
            answer = channel.exchange(send_key).await?;
        }
        let _turn = self.hashing.lock().await;
        let nonce = *nonce;
        let Some(password) = off_core(move || key.decrypt_password(&answer, &nonce)).await? else { return Ok(false) };
        // Of many clients that reconnect at once, only the first pays for the slow hash.
        if let Some(digest) = self.digest.get() {
            return Ok(digest.accepts(&password::prove(&password, &nonce), &nonce));
        }
        let hash = self.hash.clone();
        let verified = off_core(move || hash.matches(&password).then_some(password)).await?;
        Ok(verified.inspect(|password| self.remember(password)).is_some())
    }
}

/// Runs slow cryptography where it does not hold up the core's other sessions.
async fn off_core<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(job).await.map_err(|error| Error::new(Code::UNKNOWN, error.to_string()))
}
