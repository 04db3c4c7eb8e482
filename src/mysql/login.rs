//! The server's side of logging in: the greeting, TLS, and the proof of the password.
//!
//! After a restart the server holds only a slow hash of a caching_sha2_password account, so its first
//! client must send the password itself: inside TLS, or else encrypted with the server's RSA key.
//! Programs built on libmysql refuse to fetch that key without an extra flag. They do fetch it under
//! sha256_password, which is the same exchange, so they are switched to that plugin for this one login.

use std::sync::Arc;

use bytes::{BufMut, BytesMut};
use tokio::sync::OnceCell;

use super::handshake::{self, Greeting, Response, capability};
use super::password::{self, Nonce, ServerKey};
use super::responder::encode_error;
use super::{AuthPlugin, Channel, MAX_ALLOWED_PACKET, Responder, SERVER_VERSION, Secret};
use super::{TlsAcceptor, TlsFacts, hash_slowly, marker};
use crate::error::{Error, Result};
use crate::runtime::TcpStream;

/// Room for MySQL's 64 KB of connection attributes.
const LOGIN_PACKET_LIMIT: usize = 68 << 10;
const RSA_PLUGIN: &str = "sha256_password";
const RSA_PLUGIN_REQUEST_PUBLIC_KEY: u8 = 1;

/// What a client says of itself, at login or when it changes its user.
pub struct Credentials {
    pub user: String,
    /// Empty for none.
    pub database: Vec<u8>,
    pub collation_id: u16,
    pub tls: Option<TlsFacts>,
    /// Whether its last proof was of a password at all.
    pub has_password: bool,
    /// The major and the minor version, if the client is MySQL's server, as a replica.
    pub mysqld_version: Option<(u32, u32)>,
    capabilities: u32,
    is_libmysql: bool,
    nonce: Nonce,
    /// The answer to `nonce`, if it is of a known kind and has not been used.
    proof: Option<(AuthPlugin, Vec<u8>)>,
}

impl Credentials {
    pub fn found_rows(&self) -> bool {
        self.capabilities & capability::FOUND_ROWS != 0
    }

    pub fn multi_statements(&self) -> bool {
        self.capabilities & capability::MULTI_STATEMENTS != 0
    }

    pub fn is_interactive(&self) -> bool {
        self.capabilities & capability::INTERACTIVE != 0
    }

    /// Takes in the body of COM_CHANGE_USER. Its proof answers an old nonce, so a new one will be asked for.
    pub fn change_user(&mut self, body: &[u8]) -> Result<()> {
        let (user, database, collation_id) = handshake::decode_change_user(body)?;
        (self.user, self.database) = (String::from_utf8_lossy(user).into_owned(), database.to_vec());
        (self.collation_id, self.proof) = (collation_id.unwrap_or(self.collation_id), None);
        self.nonce = password::new_nonce();
        Ok(())
    }
}

/// A connection that has not logged in.
pub struct Stranger(Channel);

impl Stranger {
    pub fn new(stream: TcpStream) -> Self {
        Self(Channel::new(stream, LOGIN_PACKET_LIMIT))
    }

    /// Limits what the client may send until [`Responder::admit`]. The client waits for OK or an error.
    pub fn into_responder(self, credentials: &Credentials) -> Responder {
        let mut responder = Responder::new(self.0, credentials.capabilities & capability::DEPRECATE_EOF != 0);
        if credentials.capabilities & capability::LOCAL_FILES != 0 {
            responder.local_file = super::local_file::LocalFile::Idle;
        }
        responder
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

impl Responder {
    /// The client has logged in, and may send requests of full size.
    pub fn admit(&mut self) {
        self.channel.set_packet_limit(MAX_ALLOWED_PACKET);
    }
}

#[derive(Default)]
pub struct Authenticator {
    tls: Option<TlsAcceptor>,
    key: OnceCell<Arc<ServerKey>>,
}

impl Authenticator {
    pub fn new(tls: Option<TlsAcceptor>) -> Self {
        Self { tls, key: OnceCell::new() }
    }

    /// Learns who the client claims to be.
    pub async fn greet(&self, Stranger(channel): &mut Stranger, connection_id: u32) -> Result<Credentials> {
        let capabilities = capability::SERVER | if self.tls.is_some() { capability::SSL } else { 0 };
        let nonce = password::new_nonce();
        let greeting = Greeting { version: SERVER_VERSION.as_bytes(), connection_id, capabilities, nonce };
        let mut packet = channel.exchange(|out| greeting.encode(AuthPlugin::default(), out)).await?;
        if handshake::is_tls_request(&packet) {
            let tls = self.tls.as_ref().ok_or_else(|| Error::unsupported("TLS on a server started with --skip-ssl"))?;
            channel.start_tls(tls.begin()).await?;
            packet = channel.receive().await?;
        }
        let response = Response::decode(&packet)?;
        channel.compress_after_login(response.zstd_level);
        Ok(Credentials {
            user: String::from_utf8_lossy(response.user).into_owned(),
            database: response.database.to_vec(),
            collation_id: response.collation.into(),
            tls: channel.tls_facts(),
            has_password: response.proof.len() > 1,
            capabilities: response.capabilities,
            mysqld_version: response.mysqld_version(),
            is_libmysql: response.attribute("_client_name") == Some(b"libmysql"),
            nonce,
            proof: AuthPlugin::named(response.plugin).map(|plugin| (plugin, response.proof.to_vec())),
        })
    }

    /// Whether the client knows the password. Without a `secret` it is asked the same, and fails.
    pub async fn verify(
        &self,
        to: &mut Responder,
        client: &mut Credentials,
        secret: Option<Arc<Secret>>,
    ) -> Result<bool> {
        let (channel, plugin) = (&mut to.channel, secret.as_ref().map_or(AuthPlugin::default(), |it| it.plugin()));
        let proof = match client.proof.take() {
            Some((used, proof)) if used == plugin => proof,
            _ if client.capabilities & capability::PLUGIN_AUTH == 0 => return Ok(false),
            _ => channel.exchange(|out| handshake::encode_switch(plugin.name(), &client.nonce, out)).await?.to_vec(),
        };
        client.has_password = proof.len() > 1;
        let Some(secret) = secret else { return Ok(false) };
        match secret.accepts(&proof, &client.nonce) {
            Some(true) if plugin == AuthPlugin::CachingSha2 && client.has_password => {
                channel.packet(|out| out.extend_from_slice(&[marker::MORE_AUTH_DATA, password::FAST_PATH_PASSED]));
                Ok(true)
            }
            Some(accepted) => Ok(accepted),
            None if client.tls.is_some() => {
                let answer = ask_for_password(channel).await?;
                hash_slowly(move || answer.strip_suffix(&[0]).is_some_and(|password| secret.matches(password))).await
            }
            None => self.exchange_with_rsa(channel, client, secret).await,
        }
    }

    async fn exchange_with_rsa(
        &self,
        channel: &mut Channel,
        client: &Credentials,
        secret: Arc<Secret>,
    ) -> Result<bool> {
        let generate = async || hash_slowly(ServerKey::generate).await?.map(Arc::new);
        let (key, nonce) = (self.key.get_or_try_init(generate).await?.clone(), client.nonce);
        let (mut answer, key_request) = if client.is_libmysql {
            let switch = |out: &mut Vec<u8>| handshake::encode_switch(RSA_PLUGIN, &nonce, out);
            (channel.exchange(switch).await?, RSA_PLUGIN_REQUEST_PUBLIC_KEY)
        } else {
            (ask_for_password(channel).await?, password::REQUEST_PUBLIC_KEY)
        };
        if answer[..] == [key_request] {
            let send_key = |out: &mut Vec<u8>| {
                out.push(marker::MORE_AUTH_DATA);
                out.extend_from_slice(key.public_pem.as_bytes());
            };
            answer = channel.exchange(send_key).await?;
        }
        // Of many clients that reconnect at once, only the first pays for the slow hash.
        hash_slowly(move || key.decrypt_password(&answer, &nonce).is_some_and(|password| secret.matches(&password)))
            .await
    }
}

async fn ask_for_password(channel: &mut Channel) -> Result<BytesMut> {
    channel.exchange(|out| out.put_slice(&[marker::MORE_AUTH_DATA, password::FULL_EXCHANGE_NEEDED])).await
}
