//! MySQL's client/server protocol, both ends. It knows nothing of SQL or of the store.
//!
//! A `Channel` frames packets. A server logs a client in with an [`Authenticator`], decodes each
//! [`Command`] and answers through a [`Responder`]. [`Client`] is the other end, used by replicas and tools.

mod channel;
mod client;
mod codec;
mod column;
mod command;
mod compression;
mod cursor;
mod handshake;
mod local_file;
mod login;
mod option_file;
mod params;
mod password;
mod quote;
mod responder;
mod secret;
mod temporal;
mod tls;

pub use channel::{Channel, MAX_ALLOWED_PACKET};
pub use client::{Client, ConnectOptions, Rows, Statement};
pub use column::{Cell, ColumnInfo, Outcome, ResultSink, column_flag, type_code};
pub use command::Command;
pub use cursor::{Cursor, MAX_CURSOR_BYTES};
pub use handshake::DEFAULT_ZSTD_LEVEL;
pub use login::{Authenticator, Credentials, Stranger};
pub use option_file::{FileOption, read_option_file};
pub use params::{Bindings, Param};
pub use password::{MAX_PASSWORD_BYTES, PasswordHash};
pub use quote::{quote_identifier, quote_string, quote_table};
pub use responder::Responder;
pub use secret::{AuthPlugin, Password, Secret, hash_slowly};
pub use tls::{TlsAcceptor, TlsFacts, TlsFiles, TlsMode, TlsOptions, Upstream};

/// Clients choose their dialect by the leading number.
pub const SERVER_VERSION: &str = concat!("8.4.0-epochline-", env!("CARGO_PKG_VERSION"));

/// The first byte of a reply.
mod marker {
    pub const OK: u8 = 0x00;
    pub const MORE_AUTH_DATA: u8 = 0x01;
    pub const NULL: u8 = 0xfb;
    pub const EOF: u8 = 0xfe;
    pub const AUTH_SWITCH: u8 = 0xfe;
    pub const ERROR: u8 = 0xff;
}

/// The first byte of a request.
mod opcode {
    pub const QUIT: u8 = 0x01;
    pub const INIT_DB: u8 = 0x02;
    pub const QUERY: u8 = 0x03;
    pub const SHUTDOWN: u8 = 0x08;
    pub const STATISTICS: u8 = 0x09;
    pub const PROCESS_INFO: u8 = 0x0a;
    pub const PROCESS_KILL: u8 = 0x0c;
    pub const PING: u8 = 0x0e;
    pub const CHANGE_USER: u8 = 0x11;
    pub const BINLOG_DUMP: u8 = 0x12;
    pub const REGISTER_REPLICA: u8 = 0x15;
    pub const PREPARE: u8 = 0x16;
    pub const EXECUTE: u8 = 0x17;
    pub const LONG_DATA: u8 = 0x18;
    pub const CLOSE_STATEMENT: u8 = 0x19;
    pub const RESET_STATEMENT: u8 = 0x1a;
    pub const SET_OPTION: u8 = 0x1b;
    pub const FETCH: u8 = 0x1c;
    pub const RESET_CONNECTION: u8 = 0x1f;
    /// Our own, far from the numbers that MySQL and MariaDB use.
    pub const BACKUP: u8 = 0xe0;
}
pub use codec::{Put, Reader};
