//! The two packets that open a connection: the server's greeting and the client's response.

use bytes::BufMut;

use super::codec::{Put, Reader, malformed};
use super::password::{NONCE_BYTES, Nonce};
use super::{AuthPlugin, MAX_ALLOWED_PACKET, marker};
use crate::error::{Error, Result};

const PROTOCOL_VERSION: u8 = 10;
const RESPONSE_HEAD_BYTES: usize = 32;
pub const DEFAULT_ZSTD_LEVEL: u8 = 3;
pub const UTF8MB4_0900_AI_CI: u8 = 255;
pub const UTF8MB4_GENERAL_CI: u8 = 45;

pub mod capability {
    pub const LONG_PASSWORD: u32 = 1 << 0;
    pub const FOUND_ROWS: u32 = 1 << 1;
    pub const LONG_FLAG: u32 = 1 << 2;
    pub const CONNECT_WITH_DB: u32 = 1 << 3;
    pub const LOCAL_FILES: u32 = 1 << 7;
    pub const PROTOCOL_41: u32 = 1 << 9;
    pub const INTERACTIVE: u32 = 1 << 10;
    pub const SSL: u32 = 1 << 11;
    pub const TRANSACTIONS: u32 = 1 << 13;
    pub const SECURE_CONNECTION: u32 = 1 << 15;
    pub const MULTI_STATEMENTS: u32 = 1 << 16;
    pub const MULTI_RESULTS: u32 = 1 << 17;
    pub const PREPARED_MULTI_RESULTS: u32 = 1 << 18;
    pub const PLUGIN_AUTH: u32 = 1 << 19;
    pub const CONNECT_ATTRS: u32 = 1 << 20;
    pub const LONG_AUTH_DATA: u32 = 1 << 21;
    pub const DEPRECATE_EOF: u32 = 1 << 24;
    pub const ZSTD: u32 = 1 << 26;

    /// What both ends of this implementation demand of the other.
    pub const REQUIRED: u32 = PROTOCOL_41 | SECURE_CONNECTION;
    pub const CLIENT: u32 = REQUIRED | PLUGIN_AUTH | LONG_PASSWORD | LONG_FLAG | TRANSACTIONS;
    pub const SERVER: u32 = CLIENT
        | FOUND_ROWS
        | CONNECT_WITH_DB
        | LOCAL_FILES
        | INTERACTIVE
        | MULTI_STATEMENTS
        | MULTI_RESULTS
        | PREPARED_MULTI_RESULTS
        | CONNECT_ATTRS
        | LONG_AUTH_DATA
        | DEPRECATE_EOF
        | ZSTD;
}

pub mod status {
    pub const IN_TRANSACTION: u16 = 1;
    pub const AUTOCOMMIT: u16 = 2;
    pub const MORE_RESULTS: u16 = 8;
    pub const CURSOR_EXISTS: u16 = 0x40;
    pub const LAST_ROW_SENT: u16 = 0x80;
}

fn check_capabilities(capabilities: u32) -> Result<()> {
    match capabilities & capability::REQUIRED {
        capability::REQUIRED => Ok(()),
        _ => Err(Error::unsupported("peers that lack protocol 4.1")),
    }
}

#[derive(Debug, PartialEq)]
pub struct Greeting<'a> {
    pub version: &'a [u8],
    pub connection_id: u32,
    pub capabilities: u32,
    pub nonce: Nonce,
}

impl<'a> Greeting<'a> {
    pub fn encode(&self, plugin: AuthPlugin, out: &mut Vec<u8>) {
        out.push(PROTOCOL_VERSION);
        out.put_terminated(self.version);
        out.put_u32_le(self.connection_id);
        out.put_terminated(&self.nonce[..8]);
        out.put_u16_le(self.capabilities as u16);
        out.push(UTF8MB4_0900_AI_CI);
        out.put_u16_le(status::AUTOCOMMIT);
        out.put_u16_le((self.capabilities >> 16) as u16);
        out.push(NONCE_BYTES as u8 + 1);
        out.put_bytes(0, 10);
        out.put_terminated(&self.nonce[8..]);
        out.put_terminated(plugin.name().as_bytes());
    }

    pub fn decode(packet: &'a [u8]) -> Result<Self> {
        let mut reader = Reader(packet);
        if reader.u8()? != PROTOCOL_VERSION {
            return Err(malformed("this is not a MySQL server's greeting"));
        }
        let (version, connection_id) = (reader.terminated()?, reader.u32()?);
        let mut nonce = [0; NONCE_BYTES];
        nonce[..8].copy_from_slice(&reader.take(9)?[..8]);
        let (low, _collation_and_status, high) = (reader.u16()?, reader.take(3)?, reader.u16()?);
        let capabilities = u32::from(high) << 16 | u32::from(low);
        check_capabilities(capabilities)?;
        reader.take(11)?;
        nonce[8..].copy_from_slice(reader.take(NONCE_BYTES - 8)?);
        Ok(Self { version, connection_id, capabilities, nonce })
    }
}

#[derive(Debug, PartialEq)]
pub struct Response<'a> {
    pub capabilities: u32,
    pub collation: u8,
    pub user: &'a [u8],
    pub proof: &'a [u8],
    /// Empty for none.
    pub database: &'a [u8],
    pub plugin: &'a [u8],
    /// Length-encoded names and values.
    pub attributes: &'a [u8],
    /// Set if the client asks for compression.
    pub zstd_level: Option<u8>,
}

impl<'a> Response<'a> {
    /// Its first part, which alone asks for TLS.
    pub fn encode_head(&self, out: &mut Vec<u8>) {
        out.put_u32_le(self.capabilities);
        out.put_u32_le(MAX_ALLOWED_PACKET as u32);
        out.push(self.collation);
        out.put_bytes(0, 23);
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        self.encode_head(out);
        out.put_terminated(self.user);
        out.put_counted(self.proof);
        if self.capabilities & capability::CONNECT_WITH_DB != 0 {
            out.put_terminated(self.database);
        }
        out.put_terminated(self.plugin);
        out.extend(self.zstd_level);
    }

    pub fn decode(packet: &'a [u8]) -> Result<Self> {
        let mut reader = Reader(packet);
        let (capabilities, _max_packet, collation) = (reader.u32()?, reader.u32()?, reader.u8()?);
        reader.take(23)?;
        let has = |flag| capabilities & flag != 0;
        check_capabilities(capabilities)?;
        let user = reader.terminated()?;
        let proof = if has(capability::LONG_AUTH_DATA) { reader.counted()? } else { reader.short()? };
        let database = if has(capability::CONNECT_WITH_DB) { reader.terminated()? } else { &[] };
        let plugin =
            if has(capability::PLUGIN_AUTH) { reader.terminated()? } else { AuthPlugin::Native.name().as_bytes() };
        let attributes = if has(capability::CONNECT_ATTRS) && !reader.is_empty() { reader.counted()? } else { &[] };
        let zstd_level = has(capability::ZSTD).then(|| reader.u8().unwrap_or(DEFAULT_ZSTD_LEVEL));
        Ok(Self { capabilities, collation, user, proof, database, plugin, attributes, zstd_level })
    }

    pub fn mysqld_version(&self) -> Option<(u32, u32)> {
        self.attribute("program_name").filter(|&name| name == b"mysqld")?;
        let mut numbers = str::from_utf8(self.attribute("_client_version")?).ok()?.split('.');
        Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
    }

    pub fn attribute(&self, name: &str) -> Option<&'a [u8]> {
        let mut reader = Reader(self.attributes);
        let mut pairs = std::iter::from_fn(|| Some((reader.counted().ok()?, reader.counted().ok()?)));
        pairs.find(|(key, _)| *key == name.as_bytes()).map(|(_, value)| value)
    }
}

pub fn is_tls_request(packet: &[u8]) -> bool {
    packet.len() == RESPONSE_HEAD_BYTES && Reader(packet).u32().is_ok_and(|flags| flags & capability::SSL != 0)
}

/// The user, the database, and the collation if there is one.
pub fn decode_change_user(body: &[u8]) -> Result<(&[u8], &[u8], Option<u16>)> {
    let mut reader = Reader(body);
    let (user, _proof, database) = (reader.terminated()?, reader.short()?, reader.terminated()?);
    Ok((user, database, reader.u16().ok().filter(|&id| id != 0)))
}

/// Asks the client to start again with another plugin.
pub fn encode_switch(plugin: &str, nonce: &Nonce, out: &mut Vec<u8>) {
    out.push(marker::AUTH_SWITCH);
    out.put_terminated(plugin.as_bytes());
    out.put_terminated(nonce);
}
