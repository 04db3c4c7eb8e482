//! The wire protocol, through an independent client and through packets written by hand.

mod common;

use std::io::{Read, Write};
use std::net::TcpStream;

use aws_lc_rs::digest::{SHA256, digest};
use common::{PASSWORD, PATIENCE, Server, error_code, wait_until};
use mysql::prelude::Queryable;
use mysql::{Conn, Value};

/// Protocol 4.1, its password exchange, and plugins.
const BASIC: u32 = 1 << 9 | 1 << 15 | 1 << 19;
const DEPRECATE_EOF: u32 = 1 << 24;
const PING: &[u8] = b"\x0e";

struct Raw(TcpStream);

fn frame(sequence: u8, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_le_bytes()[..3], &[sequence], payload].concat()
}

impl Raw {
    /// Connects, and returns the greeting's nonce.
    fn greeted(server: &Server) -> (Self, Vec<u8>) {
        let mut raw = Self(TcpStream::connect(("127.0.0.1", server.port)).unwrap());
        raw.0.set_read_timeout(Some(PATIENCE)).unwrap();
        let greeting = raw.receive();
        let fixed = &greeting[greeting.iter().position(|&byte| byte == 0).unwrap() + 5..];
        (raw, [&fixed[..8], &fixed[27..39]].concat())
    }

    /// Opens with a plugin that the server does not have, and follows its switch.
    fn logged_in(server: &Server, capabilities: u32) -> Self {
        let (mut raw, nonce) = Self::greeted(server);
        let fixed = [&capabilities.to_le_bytes()[..], &[0, 0, 0, 1, 45], &[0; 23]].concat();
        raw.send(&frame(1, &[&fixed[..], b"root\0\x01xmysql_native_password\0"].concat()));
        assert_eq!(raw.receive(), [b"\xfecaching_sha2_password\0", &nonce[..], &[0]].concat());
        let sha256 = |bytes: &[u8]| digest(&SHA256, bytes).as_ref().to_vec();
        let once = sha256(PASSWORD.as_bytes());
        let mask = sha256(&[sha256(&once), nonce].concat());
        raw.send(&frame(3, &once.iter().zip(mask).map(|(a, b)| a ^ b).collect::<Vec<_>>()));
        assert_eq!(raw.receive(), [1, 3]);
        assert_eq!(raw.receive()[0], 0);
        raw
    }

    fn send(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }

    fn receive(&mut self) -> Vec<u8> {
        let mut header = [0; 4];
        self.0.read_exact(&mut header).unwrap();
        let mut payload = vec![0; u32::from_le_bytes(header) as usize & 0xff_ffff];
        self.0.read_exact(&mut payload).unwrap();
        payload
    }

    fn error(&mut self) -> u16 {
        let packet = self.receive();
        assert_eq!(packet[0], 0xff, "{packet:?}");
        u16::from_le_bytes([packet[1], packet[2]])
    }

    fn is_closed(&mut self) -> bool {
        self.0.read(&mut [0]).unwrap() == 0
    }

    /// Prepares `SELECT ?` as statement 1, for a client with DEPRECATE_EOF.
    fn prepare_echo(&mut self) {
        self.send(&frame(0, b"\x16SELECT ?"));
        assert_eq!(self.receive()[..9], [0, 1, 0, 0, 0, 1, 0, 1, 0]);
        let _definitions = (self.receive(), self.receive());
    }
}

fn with_table(server: &Server, columns: &str) -> Conn {
    server.run("CREATE DATABASE d");
    let mut client = Conn::new(server.options().db_name(Some("d"))).unwrap();
    client.query_drop(format!("CREATE TABLE t (id INT PRIMARY KEY, {columns})")).unwrap();
    client
}

#[test]
fn text_and_binary_rows_carry_the_same_values() {
    let server = Server::start(1, &[]);
    let mut client = with_table(&server, "a TINYINT, b SMALLINT, c MEDIUMINT, d BIGINT UNSIGNED, e VARCHAR(9), f INT");
    let row = (1, -128, -32_768, -8_388_608, u64::MAX, "é'\\".to_string(), None);
    client.exec_drop("INSERT INTO t VALUES (?, ?, ?, ?, ?, ?, ?)", row.clone()).unwrap();
    assert_eq!(client.affected_rows(), 1);
    type Row = (i32, i8, i16, i32, u64, String, Option<i32>);
    assert_eq!(client.query::<Row, _>("SELECT * FROM t").unwrap(), std::slice::from_ref(&row));
    assert_eq!(client.exec::<Row, _, _>("SELECT * FROM t WHERE id = ?", (1,)).unwrap(), [row]);
}

#[test]
fn a_value_longer_than_a_frame_goes_both_ways() {
    let server = Server::start(1, &[]);
    let long = b"0123456".repeat(2_500_000);
    let echoed: Option<Value> = server.connect().exec_first("SELECT ?", (&long,)).unwrap();
    assert!(echoed == Some(Value::Bytes(long)));
}

#[test]
fn a_disconnect_or_a_reset_rolls_back() {
    let server = Server::start(1, &[]);
    let mut survivor = with_table(&server, "v INT");
    let [mut leaver, mut resetter] = [1, 2].map(|id| {
        let mut client = server.connect();
        client.query_drop("BEGIN").unwrap();
        client.query_drop(format!("INSERT INTO d.t VALUES ({id}, 0)")).unwrap();
        client
    });
    leaver.ping().unwrap();
    drop(leaver);
    resetter.reset().unwrap();
    survivor.query_drop("INSERT INTO t VALUES (1, 7), (2, 7)").unwrap();
    assert_eq!(resetter.query::<u32, _>("SELECT v FROM d.t").unwrap(), [7, 7]);
}

#[test]
fn prepared_statements_are_limited_and_given_back() {
    let server = Server::start(1, &["--max-prepared-stmt-count=2"]);
    let (mut client, mut other) = (server.connect(), server.connect());
    let first = client.prep("SELECT 1").unwrap();
    client.prep("SELECT 2").unwrap();
    assert_eq!(error_code(other.prep("SELECT 3")), 1461);
    client.close(first).unwrap();
    client.prep("SELECT 3").unwrap();
    drop(client);
    wait_until("the closed connection's statements are gone", || other.prep("SELECT 4").is_ok());
}

#[test]
fn pipelined_requests_are_answered_in_order_with_or_without_eof_packets() {
    let server = Server::start(1, &[]);
    for (capabilities, ending) in [(BASIC, &b"\xfe\0\0\x02\0"[..]), (BASIC | DEPRECATE_EOF, b"\xfe\0\0\x02\0\0\0")] {
        let mut raw = Raw::logged_in(&server, capabilities);
        raw.send(&[frame(0, b"\x03SELECT 42"), frame(0, b"\x63"), frame(0, b"\x1e"), frame(0, PING)].concat());
        assert_eq!(raw.receive(), [1]);
        assert!(raw.receive().starts_with(b"\x03def"));
        if capabilities == BASIC {
            assert_eq!(raw.receive(), ending);
        }
        assert_eq!([raw.receive(), raw.receive()], [b"\x0242", ending]);
        assert_eq!([raw.error(), raw.error()], [1047, 1235]);
        assert_eq!(raw.receive()[0], 0);
    }
}

#[test]
fn long_data_serves_one_execution_and_a_reset_discards_it() {
    let server = Server::start(1, &[]);
    let mut raw = Raw::logged_in(&server, BASIC | DEPRECATE_EOF);
    raw.prepare_echo();
    let piece = |text: &[u8]| frame(0, &[b"\x18\x01\0\0\0\0\0", text].concat());
    let execute = |value: &[u8]| frame(0, &[b"\x17\x01\0\0\0\0\x01\0\0\0\0\x01\xfd\0", value].concat());
    raw.send(&[piece(b"stale"), frame(0, b"\x1a\x01\0\0\0")].concat());
    assert_eq!(raw.receive()[0], 0);
    raw.send(&[piece(b"ab"), piece(b"c"), execute(b""), execute(b"\x01z")].concat());
    for row in [&b"\0\0\x03abc"[..], b"\0\0\x01z"] {
        assert_eq!([(); 4].map(|()| raw.receive())[2], row);
    }
    raw.send(&[frame(0, b"\x19\x01\0\0\0"), execute(b"\x01z")].concat());
    assert_eq!(raw.error(), 1243);
}

#[test]
fn a_malformed_packet_ends_only_its_connection_with_the_reason() {
    let server = Server::start(1, &[]);
    let mut bystander = server.connect();
    for (bytes, code) in [(frame(1, b"hello"), 1835), (vec![0xff, 0xff, 0x0f, 1], 1153), (frame(7, b"x"), 1156)] {
        let (mut raw, _) = Raw::greeted(&server);
        raw.send(&bytes);
        assert_eq!(raw.error(), code);
        assert!(raw.is_closed());
    }
    for (bytes, code) in [
        (frame(0, b""), 1835),
        (frame(0, b"\x17\x01"), 1835),
        (frame(0, b"\x17\x01\0\0\0\0\x01\0\0\0\0\x01\xfd\0\x09short"), 1835),
        (frame(0, b"\x12\x04\0"), 1835),
        (frame(5, PING), 1156),
    ] {
        let mut raw = Raw::logged_in(&server, BASIC | DEPRECATE_EOF);
        raw.prepare_echo();
        raw.send(&bytes);
        assert_eq!(raw.error(), code);
        assert!(raw.is_closed());
    }
    bystander.ping().unwrap();
    wait_until("the log has the reason", || server.log().contains("Got packets out of order: number 5"));
}

#[test]
fn a_request_past_max_allowed_packet_is_refused_at_its_header() {
    let server = Server::start(1, &[]);
    let mut raw = Raw::logged_in(&server, BASIC);
    let full = vec![3; 0xff_ffff];
    (0..4).for_each(|sequence| raw.send(&frame(sequence, &full)));
    raw.send(&[5, 0, 0, 4]);
    assert_eq!(raw.error(), 1153);
}

#[test]
fn a_client_that_never_logs_in_is_dropped() {
    let server = Server::start(1, &["--connect-timeout=1"]);
    assert!(Raw::greeted(&server).0.is_closed());
}

#[test]
fn an_idle_dump_whose_reader_left_frees_its_connection() {
    let server = Server::start(1, &["--max-connections=1"]);
    let mut raw = Raw::logged_in(&server, BASIC);
    raw.send(&frame(0, b"\x03SET @source_binlog_checksum = 'CRC32'"));
    assert_eq!(raw.receive()[0], 0);
    raw.send(&frame(0, b"\x12\x04\0\0\0\0\0\x09\0\0\0"));
    let [rotate, format_description] = [4, 15];
    assert_eq!([raw.receive()[5], raw.receive()[5]], [rotate, format_description]);
    drop(raw);
    wait_until("a connection is accepted again", || Conn::new(server.options()).is_ok());
}

#[test]
fn a_cursor_gives_its_rows_as_they_are_fetched() {
    let server = Server::start(1, &[]);
    with_table(&server, "v INT").query_drop("INSERT INTO t (id) VALUES (1), (2), (3)").unwrap();
    let mut raw = Raw::logged_in(&server, BASIC);
    raw.send(&frame(0, b"\x16SELECT id FROM d.t ORDER BY id"));
    let _prepared = (raw.receive(), raw.receive(), raw.receive());
    let fetch = |rows: u8| frame(0, &[0x1c, 1, 0, 0, 0, rows, 0, 0, 0]);
    let (open, last) = ([0xfe, 0, 0, 0x42, 0], [0xfe, 0, 0, 0x82, 0]);
    raw.send(&[frame(0, b"\x17\x01\0\0\0\x01\x01\0\0\0"), fetch(2), fetch(2), fetch(2)].concat());
    let _columns = (raw.receive(), raw.receive());
    for expected in [&open[..], &[0, 0, 1, 0, 0, 0], &[0, 0, 2, 0, 0, 0], &open, &[0, 0, 3, 0, 0, 0], &last] {
        assert_eq!(raw.receive(), expected);
    }
    assert_eq!(raw.error(), 1421);
}

#[test]
fn several_statements_run_only_for_a_client_that_asked() {
    let server = Server::start(1, &[]);
    let (mut raw, script) = (Raw::logged_in(&server, BASIC), frame(0, b"\x03BEGIN; ROLLBACK"));
    raw.send(&[&script[..], &frame(0, b"\x1b\0\0"), &script].concat());
    assert_eq!(raw.receive()[0], 0xff);
    assert_eq!(raw.receive()[0], 0xfe);
    assert_eq!([raw.receive()[3], raw.receive()[3]], [0b1011, 0b10]);
}
