//! What the server keeps of an account's password, for each authentication plugin.
//!
//! mysql_native_password needs `SHA1(SHA1(password))`, unsalted, so that is what it stores.

use std::fmt;
use std::sync::OnceLock;

use aws_lc_rs::constant_time;
use aws_lc_rs::digest::{self, SHA1_FOR_LEGACY_USE_ONLY};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::password::{self, FastDigest, MAX_PASSWORD_BYTES, Nonce, PasswordHash, xor};
use crate::error::{Code, Error, Result};

type Sha1 = [u8; 20];

/// Hidden from `Debug`.
#[derive(Clone, PartialEq, Eq)]
pub struct Password(pub String);

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AuthPlugin {
    #[default]
    CachingSha2,
    Native,
}

impl AuthPlugin {
    pub const fn name(self) -> &'static str {
        match self {
            Self::CachingSha2 => "caching_sha2_password",
            Self::Native => "mysql_native_password",
        }
    }

    pub fn named(name: &[u8]) -> Option<Self> {
        [Self::CachingSha2, Self::Native].into_iter().find(|plugin| plugin.name().as_bytes().eq_ignore_ascii_case(name))
    }

    /// The client's answer to a nonce.
    pub(super) fn prove(self, password: &[u8], nonce: &Nonce) -> Vec<u8> {
        match self {
            _ if password.is_empty() => Vec::new(),
            Self::CachingSha2 => password::prove(password, nonce),
            Self::Native => xor(&sha1(password), &native_mask(&sha1(&sha1(password)), nonce)),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Secret {
    NoPassword(AuthPlugin),
    CachingSha2 {
        hash: PasswordHash,
        /// Known once the password has been seen in this run.
        #[serde(skip)]
        digest: OnceLock<FastDigest>,
    },
    Native(Sha1),
}

impl Default for Secret {
    fn default() -> Self {
        Self::NoPassword(AuthPlugin::default())
    }
}

impl From<PasswordHash> for Secret {
    fn from(hash: PasswordHash) -> Self {
        Self::CachingSha2 { hash, digest: OnceLock::new() }
    }
}

impl Secret {
    /// Slow on purpose.
    pub fn new(plugin: AuthPlugin, password: &[u8]) -> Result<Self> {
        if password.len() > MAX_PASSWORD_BYTES || password.contains(&0) {
            let message = format!("A password may have at most {MAX_PASSWORD_BYTES} bytes, and no zero byte");
            return Err(Error::new(Code::INVALID_PASSWORD, message));
        }
        Ok(match plugin {
            _ if password.is_empty() => Self::NoPassword(plugin),
            AuthPlugin::CachingSha2 => Self::from(PasswordHash::new(password)).knowing(password),
            AuthPlugin::Native => Self::Native(sha1(&sha1(password))),
        })
    }

    /// Opens the fast path. The caller vouches that this is the password.
    pub fn knowing(self, password: &[u8]) -> Self {
        if let Self::CachingSha2 { digest, .. } = &self {
            digest.get_or_init(|| FastDigest::of(password));
        }
        self
    }

    pub fn plugin(&self) -> AuthPlugin {
        match self {
            Self::NoPassword(plugin) => *plugin,
            Self::CachingSha2 { .. } => AuthPlugin::CachingSha2,
            Self::Native(_) => AuthPlugin::Native,
        }
    }

    /// Slow unless the password has been seen before. A match opens the fast path.
    pub fn matches(&self, password: &[u8]) -> bool {
        let nonce = Nonce::default();
        let quick = self.accepts(&self.plugin().prove(password, &nonce), &nonce);
        match (quick, self) {
            (None, Self::CachingSha2 { hash, digest }) if hash.matches(password) => {
                digest.get_or_init(|| FastDigest::of(password));
                true
            }
            _ => quick == Some(true),
        }
    }

    /// Checks a client's proof. `None` if only the password itself can tell.
    pub(super) fn accepts(&self, proof: &[u8], nonce: &Nonce) -> Option<bool> {
        // Clients spell "no password" as nothing, or as one zero byte.
        let is_empty = matches!(proof, [] | [0]);
        match self {
            Self::NoPassword(_) => Some(is_empty),
            _ if is_empty => Some(false),
            Self::CachingSha2 { digest, .. } => digest.get().map(|digest| digest.accepts(proof, nonce)),
            Self::Native(stored) => {
                let claimed = sha1(&xor(proof, &native_mask(stored, nonce)));
                Some(constant_time::verify_slices_are_equal(&claimed, stored).is_ok())
            }
        }
    }

    /// What follows `IDENTIFIED WITH plugin AS`.
    pub fn to_text(&self) -> String {
        match self {
            Self::NoPassword(_) => String::new(),
            Self::CachingSha2 { hash, .. } => hash.to_text(),
            Self::Native(hash) => hash.iter().fold("*".into(), |text, byte| format!("{text}{byte:02X}")),
        }
    }

    pub fn from_text(plugin: AuthPlugin, text: &str) -> Result<Self> {
        let native = |hex: &str| {
            let byte = |pair: &[u8]| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
            let bytes: Vec<u8> = hex.as_bytes().chunks(2).map(byte).collect::<Option<_>>()?;
            bytes.try_into().ok().filter(|_| hex.len() == 2 * size_of::<Sha1>()).map(Self::Native)
        };
        let secret = match plugin {
            _ if text.is_empty() => Some(Self::NoPassword(plugin)),
            AuthPlugin::CachingSha2 if text.starts_with("$A$") => {
                return Err(Error::unsupported("MySQL's caching_sha2_password hashes; give the password with BY"));
            }
            AuthPlugin::CachingSha2 => PasswordHash::from_text(text).map(Self::from),
            AuthPlugin::Native => text.strip_prefix('*').and_then(native),
        };
        secret.ok_or_else(|| Error::new(Code::PASSWORD_FORMAT, "The password hash doesn't have the expected format."))
    }
}

/// Runs slow cryptography off the cores, one job at a time, so that wrong passwords cannot take every CPU.
pub async fn hash_slowly<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    static TURN: Mutex<()> = Mutex::const_new(());
    let turn = TURN.lock().await;
    // The job keeps the turn even if its client gives up.
    let job = move || (job(), drop(turn)).0;
    tokio::task::spawn_blocking(job).await.map_err(|error| Error::new(Code::UNKNOWN, error.to_string()))
}

fn sha1(bytes: &[u8]) -> Sha1 {
    digest::digest(&SHA1_FOR_LEGACY_USE_ONLY, bytes).as_ref().try_into().expect("SHA-1 has 20 bytes")
}

fn native_mask(stored: &Sha1, nonce: &Nonce) -> Sha1 {
    sha1(&[&nonce[..], stored].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_survives_its_text_and_takes_only_its_password() {
        for plugin in [AuthPlugin::CachingSha2, AuthPlugin::Native] {
            let secret = Secret::from_text(plugin, &Secret::new(plugin, b"pw").unwrap().to_text()).unwrap();
            let tries: [&[u8]; 5] = [b"", b"pW", b"pw", b"pW", b"pw"];
            assert_eq!(tries.map(|password| secret.matches(password)), [false, false, true, false, true]);
        }
        let native = Secret::new(AuthPlugin::Native, b"password").unwrap();
        assert_eq!(native.to_text(), "*2470C0C06DEE42FD1618BB99005ADCA2EC9D1E19");
    }
}
