//! MySQL's protocol: what a client sends to the server, and what a server sends to our client.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::BytesMut;
use epochline::accounts::Accounts;
use epochline::error::Result;
use epochline::mysql::{Authenticator, Client, ConnectOptions, PasswordHash, Secret};
use epochline::runtime::sim::{Socket, Wait};
use epochline::server::{self, ROOT, Shared};
use epochline::txn::Engine;
use tokio::sync::Semaphore;

use super::{SEPARATOR, Seeds, machine, pieces, sample, text};

const PASSWORD: &str = "fuzz";
static HASH: LazyLock<PasswordHash> = LazyLock::new(|| PasswordHash::new(PASSWORD.as_bytes()));

type Heard = Rc<RefCell<Vec<u8>>>;

enum Line {
    Raw(Vec<u8>),
    /// A packet that starts a request.
    Request(Vec<u8>),
    /// A packet that follows on from the last one.
    Reply(Vec<u8>),
    /// The right answer to the greeting.
    LogIn,
}

/// Says its lines whenever the other end listens, and then hangs up.
#[derive(Default)]
struct Peer {
    lines: VecDeque<Line>,
    heard: Heard,
    sequence: u8,
}

fn expect(lines: impl IntoIterator<Item = Line>) -> Heard {
    let peer = Peer { lines: lines.into_iter().collect(), ..Peer::default() };
    let heard = peer.heard.clone();
    machine::expect(peer);
    heard
}

fn frame(sequence: u8, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_le_bytes()[..3], &[sequence], payload].concat()
}

async fn connect() -> Result<Client> {
    let (user, password, database) = (ROOT.into(), PASSWORD.into(), Some("d".into()));
    Client::connect(&ConnectOptions { user, password, database, ..ConnectOptions::default() }).await
}

async fn answer_to(greeting: Vec<u8>) -> Vec<u8> {
    let answer = expect([Line::Raw(greeting)]);
    let _ = connect().await;
    answer.take()
}

impl Socket for Peer {
    fn release(&mut self) -> std::io::Result<std::net::TcpStream> {
        Err(std::io::ErrorKind::Unsupported.into())
    }

    fn read<'a>(&'a mut self, buffer: &'a mut BytesMut) -> Wait<'a, io::Result<usize>> {
        Box::pin(async move {
            let bytes = match self.lines.pop_front() {
                None => Vec::new(),
                Some(Line::Raw(bytes)) => bytes,
                Some(Line::Request(payload)) => frame(0, &payload),
                Some(Line::Reply(payload)) => frame(self.sequence, &payload),
                Some(Line::LogIn) => {
                    let greeting = self.heard.borrow().clone();
                    answer_to(greeting).await
                }
            };
            self.sequence = self.sequence.wrapping_add(1);
            buffer.extend_from_slice(&bytes);
            Ok(bytes.len())
        })
    }

    fn write_all<'a>(&'a mut self, buffer: &'a mut Vec<u8>) -> Wait<'a, io::Result<()>> {
        self.sequence = buffer[3].wrapping_add(1);
        self.heard.borrow_mut().append(buffer);
        Box::pin(async { Ok(()) })
    }
}

/// Returns all that the server said.
fn serve(with_tables: bool, lines: impl IntoIterator<Item = Line>) -> Vec<u8> {
    let (heard, accounts) =
        (expect(lines), Accounts::temporary(Secret::from(HASH.clone()).knowing(PASSWORD.as_bytes())));
    machine::run(async |_| {
        let engine = Engine::temporary(2);
        if with_tables {
            sample::fill(&engine).await;
        }
        let shared = Shared {
            services: sample::services(&engine),
            binlog: None,
            identity: sample::IDENTITY,
            accounts,
            authenticator: Authenticator::default(),
            login_timeout: Duration::from_secs(1),
            connection_slots: Semaphore::new(1),
            statement_slots: Semaphore::new(4),
        };
        server::serve(shared.into(), machine::placeholder(), ([127, 0, 0, 1], 1).into(), 1).await
    });
    heard.take()
}

/// Raw bytes, so the framing is under test too.
pub fn login(input: &[u8]) {
    serve(false, pieces(input).into_iter().map(|bytes| Line::Raw(bytes.into())));
}

pub fn login_seeds() -> Seeds {
    let greeting = serve(false, []);
    vec![machine::run(async |_| answer_to(greeting).await).unwrap()]
}

fn converse(input: &[u8]) -> Vec<u8> {
    let requests = pieces(input).into_iter().map(|payload| Line::Request(payload.into()));
    serve(true, [Line::LogIn].into_iter().chain(requests))
}

pub fn requests(input: &[u8]) {
    if !text::may_repeat_at_length(input) {
        converse(input);
    }
}

/// The first makes the requests that `replies` makes.
pub fn request_seeds() -> Seeds {
    let execute = |params: &[u8]| [b"\x17\x01\0\0\0\0\x01\0\0\0\0\x01", params].concat();
    let (int_and_text, double_and_decimal) =
        (execute(b"\x08\0\xfd\0\x01\0\0\0\0\0\0\0\x01z"), execute(b"\x05\0\xf6\0\0\0\0\0\0\0\xf0\x3f\x041.50"));
    let (register, dump) = (b"\x15\x02\0\0\0\0\0\0\0\0", b"\x12\x04\0\0\0\0\0\x02\0\0\0binlog.000001");
    let mut seeds = vec![
        [&b"\x03SELECT * FROM a"[..], b"\x16SELECT *, ? + 1e0, ? FROM a", &int_and_text, register, dump]
            .join(SEPARATOR),
        [&b"\x0e"[..], b"\x02mysql", b"\x1f", b"\x03SET NAMES latin1", b"\x01"].join(SEPARATOR),
        b"\xe0\x01\0\0\0".into(),
    ];
    for sql in [
        "INSERT INTO a (n, s) VALUES (?, ?)",
        "UPDATE b SET n = n * ?, t = CONCAT(t, ?)",
        "SELECT n / ?, SUM(id) FROM a WHERE id > ? GROUP BY n",
        "SELECT * FROM a WHERE id BETWEEN ? AND ?",
        "SELECT * FROM b WHERE c IN ('k', ?) LIMIT ?",
    ] {
        let (prepare, long_data) = ([b"\x16", sql.as_bytes()].concat(), b"\x18\x01\0\0\0\x01\0long");
        let (reset, close) = (b"\x1a\x01\0\0\0", b"\x19\x01\0\0\0");
        seeds.push([&prepare[..], &double_and_decimal, long_data, &int_and_text, reset, close].join(SEPARATOR));
    }
    seeds
}

pub fn replies(input: &[u8]) {
    expect(pieces(input).into_iter().map(|payload| Line::Reply(payload.into())));
    machine::run(async |_| -> Result<()> {
        let mut client = connect().await?;
        client.query("").await?;
        let statement = client.prepare("").await?;
        client.execute(statement, &[]).await?;
        client.register_replica(2, 0).await?;
        client.request_dump("", 4, 0, 2).await?;
        while client.next_event().await?.is_some() {}
        Ok(())
    });
}

pub fn reply_seeds() -> Seeds {
    let (heard, mut packets) = (converse(&request_seeds()[0]), Vec::new());
    let mut rest = &heard[..];
    while let [low, middle, high, _, after @ ..] = rest {
        let packet;
        (packet, rest) = after.split_at(u32::from_le_bytes([*low, *middle, *high, 0]) as usize);
        packets.push(packet);
    }
    let switch = b"\xfecaching_sha2_password\0twenty bytes of nonce\0";
    let key = b"\x01-----BEGIN PUBLIC KEY-----\nMIIBIjANBgkqhkiG9w0BAQEFAAOCAQ8A\n-----END PUBLIC KEY-----\n";
    vec![packets.join(SEPARATOR), [packets[0], switch, b"\x01\x04", key].join(SEPARATOR)]
}
