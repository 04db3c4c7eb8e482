//! The cryptography of caching_sha2_password.
//!
//! On the fast path the client proves that it knows the password to a server that holds
//! `SHA256(SHA256(password))`. A server that does not hold it asks for the password itself,
//! mixed with the nonce and encrypted with RSA-OAEP, and checks it against a salted slow hash.

use std::num::NonZeroU32;

use aws_lc_rs::digest::{self, SHA256};
use aws_lc_rs::encoding::{AsDer, PublicKeyX509Der};
use aws_lc_rs::rsa::{
    KeySize, OAEP_SHA1_MGF1SHA1, OaepPrivateDecryptingKey, OaepPublicEncryptingKey, PrivateDecryptingKey,
    PublicEncryptingKey,
};
use aws_lc_rs::{constant_time, pbkdf2};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::codec::malformed;
use crate::error::{Code, Error, Result};

pub const REQUEST_PUBLIC_KEY: u8 = 2;
pub const FAST_PATH_PASSED: u8 = 3;
pub const FULL_EXCHANGE_NEEDED: u8 = 4;

/// What fits one RSA-2048 block with OAEP's padding and a closing zero.
pub const MAX_PASSWORD_BYTES: usize = 213;
pub const NONCE_BYTES: usize = 20;
const HASH_ROUNDS: NonZeroU32 = NonZeroU32::new(100_000).unwrap();

/// A hash that came as text may not ask for more, as anyone can make the server compute it.
const MAX_HASH_ROUNDS: u32 = 1_000_000;
const HASH_PREFIX: &str = "$pbkdf2-sha256$";

pub type Nonce = [u8; NONCE_BYTES];
type Hash = [u8; 32];

/// Printable, because clients treat it as a C string.
pub fn new_nonce() -> Nonce {
    std::array::from_fn(|_| rand::random_range(b'!'..=b'~'))
}

fn sha256(parts: &[&[u8]]) -> Hash {
    let mut context = digest::Context::new(&SHA256);
    parts.iter().for_each(|part| context.update(part));
    context.finish().as_ref().try_into().expect("SHA-256 has 32 bytes")
}

pub fn xor(bytes: &[u8], mask: &[u8]) -> Vec<u8> {
    bytes.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask).collect()
}

/// The client's proof for the fast path.
pub fn prove(password: &[u8], nonce: &Nonce) -> Vec<u8> {
    xor(&sha256(&[password]), &FastDigest::of(password).mask(nonce))
}

/// Checks proofs. Quick to attack by guessing, so it is never written down.
pub struct FastDigest(Hash);

impl FastDigest {
    pub fn of(password: &[u8]) -> Self {
        Self(sha256(&[&sha256(&[password])]))
    }

    fn mask(&self, nonce: &Nonce) -> Hash {
        sha256(&[&self.0, nonce])
    }

    pub fn accepts(&self, proof: &[u8], nonce: &Nonce) -> bool {
        constant_time::verify_slices_are_equal(&sha256(&[&xor(proof, &self.mask(nonce))]), &self.0).is_ok()
    }
}

/// A password as it is stored: salted PBKDF2-HMAC-SHA256.
#[derive(Clone, Serialize, Deserialize)]
pub struct PasswordHash {
    rounds: NonZeroU32,
    salt: [u8; 16],
    pbkdf2_sha256: Hash,
}

impl PasswordHash {
    pub fn new(password: &[u8]) -> Self {
        let mut hash = Self { rounds: HASH_ROUNDS, salt: rand::random(), pbkdf2_sha256: Hash::default() };
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, hash.rounds, &hash.salt, password, &mut hash.pbkdf2_sha256);
        hash
    }

    pub(super) fn to_text(&self) -> String {
        let [salt, hash] = [&self.salt[..], &self.pbkdf2_sha256].map(|bytes| BASE64_STANDARD.encode(bytes));
        format!("{HASH_PREFIX}{}${salt}${hash}", self.rounds)
    }

    pub(super) fn from_text(text: &str) -> Option<Self> {
        let (rounds, rest) = text.strip_prefix(HASH_PREFIX)?.split_once('$')?;
        let (salt, hash) = rest.split_once('$')?;
        Some(Self {
            rounds: rounds.parse().ok().filter(|rounds: &NonZeroU32| rounds.get() <= MAX_HASH_ROUNDS)?,
            salt: BASE64_STANDARD.decode(salt).ok()?.try_into().ok()?,
            pbkdf2_sha256: BASE64_STANDARD.decode(hash).ok()?.try_into().ok()?,
        })
    }

    /// Slow on purpose; compares in constant time.
    pub fn matches(&self, password: &[u8]) -> bool {
        pbkdf2::verify(pbkdf2::PBKDF2_HMAC_SHA256, self.rounds, &self.salt, password, &self.pbkdf2_sha256).is_ok()
    }
}

/// The server's RSA key. It lasts for one run, since clients fetch it whenever they need it.
pub struct ServerKey {
    private: PrivateDecryptingKey,
    pub public_pem: String,
}

impl ServerKey {
    pub fn generate() -> Result<Self> {
        let failed = |_| Error::new(Code::UNKNOWN, "Could not generate an RSA key");
        let private = PrivateDecryptingKey::generate(KeySize::Rsa2048).map_err(failed)?;
        let der: PublicKeyX509Der = private.public_key().as_der().map_err(failed)?;
        let lines: String = der.as_ref().chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
        Ok(Self { private, public_pem: format!("-----BEGIN PUBLIC KEY-----\n{lines}-----END PUBLIC KEY-----\n") })
    }

    pub fn decrypt_password(&self, ciphertext: &[u8], nonce: &Nonce) -> Option<Vec<u8>> {
        let key = OaepPrivateDecryptingKey::new(self.private.clone()).ok()?;
        let mut buffer = vec![0; key.min_output_size()];
        let mut password = xor(key.decrypt(&OAEP_SHA1_MGF1SHA1, ciphertext, &mut buffer, None).ok()?, nonce);
        (password.pop() == Some(0)).then_some(password)
    }
}

pub fn encrypt_password(password: &[u8], nonce: &Nonce, public_pem: &[u8]) -> Result<Vec<u8>> {
    let base64: String = String::from_utf8_lossy(public_pem).lines().filter(|line| !line.starts_with('-')).collect();
    let key = BASE64_STANDARD
        .decode(base64)
        .ok()
        .and_then(|der| OaepPublicEncryptingKey::new(PublicEncryptingKey::from_der(&der).ok()?).ok())
        .ok_or_else(|| malformed("the server's public key is not an RSA key in PEM form"))?;
    let mut ciphertext = vec![0; key.ciphertext_size()];
    key.encrypt(&OAEP_SHA1_MGF1SHA1, &xor(&[password, &[0]].concat(), nonce), &mut ciphertext, None)
        .map_err(|_| Error::new(Code::ACCESS_DENIED, "The password is too long for the server's RSA key"))?;
    Ok(ciphertext)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proof_holds_for_one_password_and_one_nonce() {
        let (digest, nonce) = (FastDigest::of(b"secret"), [b'n'; NONCE_BYTES]);
        assert!(digest.accepts(&prove(b"secret", &nonce), &nonce));
        assert!(!digest.accepts(&prove(b"Secret", &nonce), &nonce));
        assert!(!digest.accepts(&prove(b"secret", &[b'm'; NONCE_BYTES]), &nonce));
        assert!(!digest.accepts(&[], &nonce));
    }

    #[test]
    fn the_longest_password_survives_the_full_exchange() {
        let (key, nonce) = (ServerKey::generate().unwrap(), new_nonce());
        let encrypt = |length| encrypt_password(&vec![b'x'; length], &nonce, key.public_pem.as_bytes());
        let ciphertext = encrypt(MAX_PASSWORD_BYTES).unwrap();
        assert_eq!(key.decrypt_password(&ciphertext, &nonce), Some(vec![b'x'; MAX_PASSWORD_BYTES]));
        assert_eq!(key.decrypt_password(&ciphertext[1..], &nonce), None);
        assert!(encrypt(MAX_PASSWORD_BYTES + 1).is_err());
    }
}
