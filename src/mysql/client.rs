//! The client's end: login, queries, prepared statements and the binlog stream.
//!
//! It works against MySQL too, and trusts nothing that a server sends. Nothing here times out:
//! wrap a call in `runtime::timeout`, and drop the client if that fires.

use bytes::{Buf, BufMut, Bytes, BytesMut};

use super::codec::{Reader, malformed};
use super::handshake::{Greeting, Response, UTF8MB4_GENERAL_CI, capability};
use super::password::{self, NONCE_BYTES, Nonce};
use super::{AuthPlugin, Channel, ColumnInfo, Param, TlsMode, TlsOptions, column_flag, marker, opcode, params};
use crate::error::{Code, Error, Result};
use crate::runtime::{self, TcpStream};

/// MySQL's own ceiling for a packet, and so for an event.
const PACKET_LIMIT: usize = 1 << 30;
const DUMP_READ_BYTES: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct ConnectOptions {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: String,
    pub database: Option<String>,
    pub tls: TlsOptions,
}

/// A statement's whole answer, with every value as text.
#[derive(Debug, Default)]
pub struct Rows {
    pub columns: Vec<ColumnInfo>,
    pub rows: Vec<Vec<Option<Vec<u8>>>>,
    pub affected_rows: u64,
}

impl Rows {
    /// A value of the first row, unless it is missing, NULL or not a `T`.
    pub fn first<T: std::str::FromStr>(&self, column: usize) -> Option<T> {
        str::from_utf8(self.rows.first()?.get(column)?.as_ref()?).ok()?.parse().ok()
    }
}

/// A prepared statement. It lasts as long as its connection.
#[derive(Clone, Copy, Debug)]
pub struct Statement {
    id: u32,
}

type RowDecoder = fn(&[u8], &[ColumnInfo]) -> Result<Vec<Option<Vec<u8>>>>;

pub struct Client {
    channel: Channel,
    server_version: String,
}

impl Client {
    pub async fn connect(options: &ConnectOptions) -> Result<Self> {
        Self::connect_with(options, None).await
    }

    /// With a `zstd_level`, the connection is compressed if the server can do that.
    pub async fn connect_with(options: &ConnectOptions, zstd_level: Option<u8>) -> Result<Self> {
        let ConnectOptions { host, port, user, password, database, tls } = options;
        if user.contains('\0') || database.as_ref().is_some_and(|name| name.contains('\0')) {
            return Err(Error::new(Code::CANNOT_CONNECT, "A user or database name cannot hold a zero byte"));
        }
        let stream = TcpStream::connect(host, *port).await.map_err(|error| {
            Error::new(Code::CANNOT_CONNECT, format!("Can't connect to the server on '{host}:{port}': {error}"))
        })?;
        let mut channel = Channel::new(stream, PACKET_LIMIT);
        let packet = checked(channel.receive().await?)?;
        let greeting = Greeting::decode(&packet)?;
        let uses_tls = tls.mode >= TlsMode::Preferred && greeting.capabilities & capability::SSL != 0;
        if !uses_tls && tls.mode >= TlsMode::Required {
            return Err(Error::new(Code::TLS_FAILED, "SSL connection error: the server does not offer TLS"));
        }
        let (plugin, zstd_level) =
            (AuthPlugin::default(), zstd_level.filter(|_| greeting.capabilities & capability::ZSTD != 0));
        channel.compress_after_login(zstd_level);
        let response = Response {
            capabilities: capability::CLIENT
                | if uses_tls { capability::SSL } else { 0 }
                | if zstd_level.is_some() { capability::ZSTD } else { 0 }
                | if database.is_some() { capability::CONNECT_WITH_DB } else { 0 },
            collation: UTF8MB4_GENERAL_CI,
            user: user.as_bytes(),
            proof: &plugin.prove(password.as_bytes(), &greeting.nonce),
            database: database.as_deref().unwrap_or_default().as_bytes(),
            plugin: plugin.name().as_bytes(),
            attributes: &[],
            zstd_level,
        };
        if uses_tls {
            let (tls, host) = (tls.clone(), host.clone());
            let connection = runtime::off_core(move || tls.begin(&host)).await;
            channel.packet(|out| response.encode_head(out));
            channel.flush().await?;
            channel.start_tls(connection).await?;
        }
        let answer = checked(channel.exchange(|out| response.encode(out)).await?)?;
        let mut client = Self { channel, server_version: String::from_utf8_lossy(greeting.version).into_owned() };
        client.authenticate(answer, password.as_bytes(), greeting.nonce).await?;
        Ok(client)
    }

    async fn authenticate(&mut self, mut answer: BytesMut, password: &[u8], mut nonce: Nonce) -> Result<()> {
        if let [marker::AUTH_SWITCH, request @ ..] = &answer[..] {
            let mut reader = Reader(request);
            let name = reader.terminated()?;
            let unknown = || Error::unsupported(format_args!("logging in with {}", name.escape_ascii()));
            let plugin = AuthPlugin::named(name).ok_or_else(unknown)?;
            nonce.copy_from_slice(reader.take(NONCE_BYTES)?);
            answer = self.exchange(&plugin.prove(password, &nonce)).await?;
        }
        match answer[..] {
            [marker::MORE_AUTH_DATA, password::FAST_PATH_PASSED] => answer = self.receive().await?,
            [marker::MORE_AUTH_DATA, password::FULL_EXCHANGE_NEEDED] if self.channel.tls_facts().is_some() => {
                answer = self.exchange(&[password, &[0]].concat()).await?;
            }
            [marker::MORE_AUTH_DATA, password::FULL_EXCHANGE_NEEDED] => {
                let key = self.exchange(&[password::REQUEST_PUBLIC_KEY]).await?;
                answer = self.exchange(&password::encrypt_password(password, &nonce, &key[1..])?).await?;
            }
            _ => {}
        }
        expect_ok(&answer)
    }

    pub fn server_version(&self) -> &str {
        &self.server_version
    }

    pub fn is_compressed(&self) -> bool {
        self.channel.is_compressed()
    }

    pub async fn query(&mut self, sql: &str) -> Result<Rows> {
        self.request(opcode::QUERY, |out| out.extend_from_slice(sql.as_bytes())).await?;
        self.receive_rows(text_row).await
    }

    /// Sends a query that has a result, whose rows must all be read with [`Self::next_row`].
    pub async fn begin_query(&mut self, sql: &str) -> Result<()> {
        self.channel.set_read_bytes(DUMP_READ_BYTES);
        self.request(opcode::QUERY, |out| out.extend_from_slice(sql.as_bytes())).await?;
        let first = self.receive().await?;
        self.receive_columns(column_count(&first)?).await.map(drop)
    }

    /// A row whose values [`Reader::text_cell`] reads, or `None` after the last.
    pub async fn next_row(&mut self) -> Result<Option<BytesMut>> {
        Ok(Some(self.receive().await?).filter(|packet| !is_eof(packet)))
    }

    pub async fn prepare(&mut self, sql: &str) -> Result<Statement> {
        self.request(opcode::PREPARE, |out| out.extend_from_slice(sql.as_bytes())).await?;
        let packet = self.receive().await?;
        expect_ok(&packet)?;
        let mut reader = Reader(&packet[1..]);
        let (id, columns, params) = (reader.u32()?, reader.u16()?, reader.u16()?);
        for count in [params, columns].into_iter().filter(|&count| count > 0) {
            self.receive_columns(count).await?;
        }
        Ok(Statement { id })
    }

    pub async fn execute(&mut self, statement: Statement, params: &[Param<'_>]) -> Result<Rows> {
        let write = |out: &mut Vec<u8>| {
            out.put_u32_le(statement.id);
            out.push(0); // No cursor.
            out.put_u32_le(1); // One iteration.
            params::encode(params, out);
        };
        self.request(opcode::EXECUTE, write).await?;
        self.receive_rows(binary_row).await
    }

    pub async fn register_replica(&mut self, server_id: u32, port: u16) -> Result<()> {
        let write = |out: &mut Vec<u8>| {
            out.put_u32_le(server_id);
            out.put_bytes(0, 3); // No host, user or password.
            out.put_u16_le(port);
            out.put_bytes(0, 8);
        };
        self.request(opcode::REGISTER_REPLICA, write).await?;
        expect_ok(&self.receive().await?)
    }

    /// Starts the binlog stream. If the source refuses, the first [`Self::next_event`] says why.
    pub async fn request_dump(&mut self, file: &str, offset: u32, flags: u16, server_id: u32) -> Result<()> {
        self.channel.set_read_bytes(DUMP_READ_BYTES);
        let write = |out: &mut Vec<u8>| {
            out.put_u32_le(offset);
            out.put_u16_le(flags);
            out.put_u32_le(server_id);
            out.extend_from_slice(file.as_bytes());
        };
        self.request(opcode::BINLOG_DUMP, write).await
    }

    /// Starts a backup's stream, whose packets are read as events. Only Epochline knows this command.
    pub async fn request_backup(&mut self, format: u32) -> Result<()> {
        self.channel.set_read_bytes(DUMP_READ_BYTES);
        self.request(opcode::BACKUP, |out| out.put_u32_le(format)).await
    }

    /// The next event, or `None` at the stream's end. It shares the read buffer, and keeps that alive.
    pub async fn next_event(&mut self) -> Result<Option<Bytes>> {
        let mut packet = self.receive().await?;
        if is_eof(&packet) {
            return Ok(None);
        }
        expect_ok(&packet)?;
        packet.advance(1);
        Ok(Some(packet.freeze()))
    }

    /// Sends bytes against the flow of a dump, outside any packet.
    pub async fn send_upstream(&mut self, bytes: &[u8]) -> Result<()> {
        self.channel.output.extend_from_slice(bytes);
        self.channel.send_output().await
    }

    /// Whether the next event has already arrived. A reader that works in batches hands one on when not.
    pub fn has_buffered_event(&self) -> bool {
        self.channel.has_frame()
    }

    async fn request(&mut self, opcode: u8, write: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        self.channel.begin_request();
        self.channel.packet(|out| {
            out.push(opcode);
            write(out);
        });
        self.channel.flush().await
    }

    async fn receive(&mut self) -> Result<BytesMut> {
        checked(self.channel.receive().await?)
    }

    async fn exchange(&mut self, payload: &[u8]) -> Result<BytesMut> {
        checked(self.channel.exchange(|out| out.extend_from_slice(payload)).await?)
    }

    async fn receive_rows(&mut self, decode: RowDecoder) -> Result<Rows> {
        let first = self.receive().await?;
        if let [marker::OK, rest @ ..] = &first[..] {
            return Ok(Rows { affected_rows: Reader(rest).varint()?, ..Rows::default() });
        }
        let mut result = Rows { columns: self.receive_columns(column_count(&first)?).await?, ..Rows::default() };
        loop {
            let packet = self.receive().await?;
            if is_eof(&packet) {
                return Ok(result);
            }
            result.rows.push(decode(&packet, &result.columns)?);
        }
    }

    async fn receive_columns(&mut self, count: u16) -> Result<Vec<ColumnInfo>> {
        let mut columns = Vec::new();
        for _ in 0..count {
            columns.push(ColumnInfo::decode(&self.receive().await?)?);
        }
        if !is_eof(&self.receive().await?) {
            return Err(malformed("more columns than were announced"));
        }
        Ok(columns)
    }
}

/// Turns an error packet into its error. A packet that passes is not empty.
fn checked(packet: BytesMut) -> Result<BytesMut> {
    match &packet[..] {
        [] => Err(malformed("it is empty")),
        [marker::ERROR, rest @ ..] => {
            let mut reader = Reader(rest);
            let code = Code(reader.u16()?);
            if reader.0.starts_with(b"#") {
                reader.take(6)?; // The SQLSTATE.
            }
            Err(Error::new(code, String::from_utf8_lossy(reader.rest())))
        }
        _ => Ok(packet),
    }
}

fn expect_ok(packet: &[u8]) -> Result<()> {
    match packet {
        [marker::OK, ..] => Ok(()),
        _ => Err(malformed("the server's answer is neither OK nor an error")),
    }
}

/// A row may begin with the same byte, but then an eight-byte length follows.
fn is_eof(packet: &[u8]) -> bool {
    packet.first() == Some(&marker::EOF) && packet.len() < 9
}

fn column_count(packet: &[u8]) -> Result<u16> {
    let count = u16::try_from(Reader(packet).varint()?).ok();
    count.filter(|&count| count > 0).ok_or_else(|| malformed("a result has no columns, or too many"))
}

impl<'a> Reader<'a> {
    /// The next value of a row in the text protocol.
    pub fn text_cell(&mut self) -> Result<Option<&'a [u8]>> {
        match self.0.first() {
            Some(&marker::NULL) => self.u8().map(|_| None),
            _ => self.counted().map(Some),
        }
    }
}

fn text_row(packet: &[u8], columns: &[ColumnInfo]) -> Result<Vec<Option<Vec<u8>>>> {
    let mut reader = Reader(packet);
    columns.iter().map(|_| Ok(reader.text_cell()?.map(<[u8]>::to_vec))).collect()
}

fn binary_row(packet: &[u8], columns: &[ColumnInfo]) -> Result<Vec<Option<Vec<u8>>>> {
    let mut reader = Reader(packet);
    reader.u8()?;
    // The bitmap's first two bits are unused.
    let nulls = reader.take((columns.len() + 2).div_ceil(8))?;
    let value = |(index, column): (usize, &ColumnInfo)| {
        if params::is_set(nulls, index + 2) {
            return Ok(None);
        }
        Ok(match Param::decode(&mut reader, column.type_code, column.flags & column_flag::UNSIGNED != 0)? {
            Param::Null => None,
            Param::Int(value) => Some(value.to_string().into_bytes()),
            Param::UInt(value) => Some(value.to_string().into_bytes()),
            Param::Double(value) => Some(value.to_string().into_bytes()),
            Param::Decimal(bytes) | Param::Text(bytes) | Param::Blob(bytes) => Some(bytes.to_vec()),
            Param::Date(date) => Some(date.display(None).to_string().into_bytes()),
            Param::DateTime(moment) => Some(moment.display(Some(column.decimals.min(6))).to_string().into_bytes()),
            Param::Time(time) => Some(time.display(column.decimals.min(6)).to_string().into_bytes()),
        })
    };
    columns.iter().enumerate().map(value).collect()
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{Shutdown, TcpListener};

    use super::*;
    use crate::mysql::type_code;
    use crate::runtime::{Backend, block_on};

    /// What a server sends for a login and a query.
    fn transcript() -> Vec<u8> {
        let (mut greeting, mut column) = (Vec::new(), Vec::new());
        Greeting { version: b"8.4", connection_id: 1, capabilities: capability::SERVER, nonce: [b'n'; NONCE_BYTES] }
            .encode(AuthPlugin::default(), &mut greeting);
        ColumnInfo { type_code: type_code::LONG, ..ColumnInfo::default() }.encode(&mut column);
        let (ok, eof) = (b"\0\0\0\x02\0\0\0", b"\xfe\0\0\x02\0");
        let packets: [(u8, &[u8]); 8] =
            [(0, &greeting), (2, &[1, 3]), (3, ok), (1, &[1]), (2, &column), (3, eof), (4, b"\x0242"), (5, eof)];
        packets
            .iter()
            .flat_map(|&(sequence, payload)| [&[payload.len() as u8, 0, 0, sequence], payload].concat())
            .collect()
    }

    fn ask(answers: Vec<u8>) -> Result<Option<u32>> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let server = std::thread::spawn(move || {
            let (mut socket, _) = listener.accept().unwrap();
            let _ = (socket.write_all(&answers), socket.shutdown(Shutdown::Write), socket.read_to_end(&mut Vec::new()));
        });
        let options = ConnectOptions { host: "127.0.0.1".into(), port, ..ConnectOptions::default() };
        let query = async { Ok(Client::connect(&options).await?.query("SELECT 42").await?.first(0)) };
        let answer = block_on(Backend::Epoll, query).unwrap();
        server.join().unwrap();
        answer
    }

    #[test]
    fn a_cut_or_damaged_answer_is_an_error_and_never_a_wrong_value() {
        let whole = transcript();
        assert_eq!(ask(whole.clone()), Ok(Some(42)));
        for at in 0..whole.len() {
            assert!(ask(whole[..at].to_vec()).is_err(), "cut at {at}");
            for byte in [0x00, 0xfe, 0xff] {
                let mut damaged = whole.clone();
                damaged[at] = byte;
                assert!(matches!(ask(damaged), Err(_) | Ok(None | Some(42))), "{byte} at {at}");
            }
        }
    }
}
