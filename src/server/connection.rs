//! One client's connection, from login to its end. It stays on one core.
//!
//! A statement's error is an answer. An error of the protocol ends the connection, after telling the
//! client why. Dropping the session rolls its transaction back.

use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::Semaphore;

use super::activity::Activity;
use super::client_watch::TimedSink;
use super::statements::Statements;
use super::{backup, dump, login};
use crate::accounts::{Accounts, Privileges};
use crate::backup::COPY_VARIABLE;
use crate::binlog::{Binlog, DumpRequest, Identity, Registration};
use crate::cluster::Role;
use crate::error::{Code, Error, Result};
use crate::mysql::{Authenticator, Command, Credentials, Outcome, Responder, ResultSink, Stranger};
use crate::runtime::{self, Instant, TcpStream};
use crate::sql::{Services, Session};
use crate::syntax::{may_hold_password, split_first_statement};

/// How long a client that is being dropped has to take the reason.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(5);
/// Of one request, before the core's other work gets a turn.
const STATEMENTS_PER_TURN: u32 = 64;

/// What all connections use.
pub struct Shared {
    pub services: Arc<Services>,
    pub binlog: Option<Arc<Binlog>>,
    pub identity: Identity,
    pub accounts: Arc<Accounts>,
    pub authenticator: Authenticator,
    pub login_timeout: Duration,
    pub connection_slots: Semaphore,
    pub statement_slots: Semaphore,
}

impl Shared {
    /// Tries again what has failed, if this node may have been behind its cluster.
    pub(super) async fn once_level<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        match (attempt(), self.services.cluster()) {
            (Err(_), Some(cluster)) if Box::pin(cluster.catch_up()).await? => attempt(),
            (result, _) => result,
        }
    }
}

struct Connection<'a> {
    shared: &'a Shared,
    responder: &'a mut Responder,
    activity: &'a Activity,
    session: Session,
    statements: Statements<'a>,
    multi_statements: bool,
    client: Credentials,
    registration: Option<Registration>,
}

pub async fn serve(shared: Arc<Shared>, socket: std::net::TcpStream, peer: SocketAddr, id: u32) {
    match log_in_and_answer(&shared, socket, peer, id).await {
        Err(error) if error.code() != Code::CONNECTION_LOST => {
            tracing::warn!("closed connection {id} from {peer}: {:?} (error {})", error.message(), error.code().0);
        }
        _ => {}
    }
}

async fn log_in_and_answer(shared: &Shared, socket: std::net::TcpStream, peer: SocketAddr, id: u32) -> Result<()> {
    let (raw_socket, deadline) = (socket.as_raw_fd(), Instant::now() + shared.login_timeout);
    let stream = TcpStream::from_std(socket).map_err(|error| Error::new(Code::UNKNOWN, error.to_string()))?;
    let mut stranger = Stranger::new(stream);
    let Ok(_slot) = shared.connection_slots.try_acquire() else {
        let error = Error::new(Code::TOO_MANY_CONNECTIONS, "Too many connections");
        stranger.turn_away(&error).await;
        return Err(error);
    };
    let mut client = match login::by(deadline, shared.authenticator.greet(&mut stranger, id)).await {
        Ok(client) => client,
        Err(error) => {
            if !is_broken(&error) {
                let _ = runtime::timeout(FAREWELL_TIMEOUT, stranger.refuse(&error)).await;
            }
            return Err(error);
        }
    };
    let responder = &mut stranger.into_responder(&client);
    let ended = match login::by(deadline, login::open_session(shared, responder, &mut client, peer.ip(), id)).await {
        Ok(mut session) => {
            let (activity, _attendant) =
                Activity::start(&session, raw_socket, peer, shared.services.processes.enlist(id));
            session.watch_for(activity.hang_up.clone());
            let (statements, multi_statements) = (Statements::default(), client.multi_statements());
            let connection = Connection {
                shared,
                responder,
                activity: &activity,
                session,
                statements,
                multi_statements,
                client,
                registration: None,
            };
            connection.answer_requests().await.map_err(|error| activity.farewell().unwrap_or(error))
        }
        Err(error) => Err(error),
    };
    match &ended {
        Err(error) if is_broken(error) => return ended,
        Err(error) => responder.finish(Err(error.clone())),
        Ok(()) => {}
    }
    let _ = runtime::timeout(FAREWELL_TIMEOUT, responder.flush()).await;
    ended
}

/// Heartbeats from a node that its cluster has left behind would keep a replica from turning to another.
async fn while_in_touch(shared: &Shared, stream: impl Future<Output = Result<()>>) -> Result<()> {
    let Some(cluster) = shared.services.cluster() else { return stream.await };
    tokio::select! {
        biased;
        ended = stream => ended,
        () = cluster.falls_behind() => Err(Error::new(Code::CONNECTION_LOST, "This node cannot serve")),
    }
}

/// Nothing more can be sent.
fn is_broken(error: &Error) -> bool {
    [Code::CONNECTION_LOST, Code::WRITE_TIMEOUT, Code::BAD_HANDSHAKE, Code::TLS_FAILED].contains(&error.code())
}

/// A syntax error quotes its statement, and errors end up in applications' logs.
#[cold]
fn without_password(error: Error, sql: &[u8]) -> Error {
    if error.code() == Code::SYNTAX && error.message().contains("near") && may_hold_password(sql) {
        return Error::new(
            Code::SYNTAX,
            "You have an error in your SQL syntax; it may hold a password, so it is not quoted",
        );
    }
    error
}

impl Connection<'_> {
    async fn answer_requests(mut self) -> Result<()> {
        let done = |()| Outcome::default();
        self.finish(Ok(Outcome::default())); // The login's answer.
        loop {
            self.activity.rest(&self.session);
            let request = self.responder.next_request().await?.freeze();
            if !self.activity.begin_request() {
                return Ok(());
            }
            let result = match Command::decode(&request)? {
                Command::Quit => return Ok(()),
                Command::Ping => Ok(Outcome::default()),
                Command::RegisterReplica { server_id, host, port } => {
                    self.registration =
                        Some(Registration { server_id, host: String::from_utf8_lossy(host).into(), port });
                    self.require(Privileges::REPLICATION_SLAVE).map(done)
                }
                Command::UseDatabase(name) => {
                    self.shared.once_level(|| self.session.use_database(name)).await.map(done)
                }
                Command::Query(sql) => self.query(request.slice_ref(sql)).await,
                Command::Legacy(sql) => Box::pin(self.query(sql.into())).await,
                Command::Prepare(sql) => {
                    let slots = &self.shared.statement_slots;
                    let prepare = || self.statements.prepare(sql, slots, &mut self.session, self.responder);
                    match self.shared.once_level(prepare).await {
                        Ok(()) => continue,
                        Err(error) => Err(without_password(error, sql)),
                    }
                }
                Command::Execute { statement, wants_cursor, params } => {
                    let mut sink = TimedSink::new(self.responder, &self.session);
                    sink.held_bytes = if wants_cursor { self.statements.cursor_room() } else { 0 };
                    match self.statements.execute(statement, params, &mut self.session, self.activity, &mut sink).await
                    {
                        Err(error) if error.code() == Code::MALFORMED_PACKET => return Err(error),
                        Ok(outcome) if sink.held_bytes > 0 => {
                            self.finish(Ok(outcome));
                            self.statements.open_cursor(statement, self.responder);
                            continue;
                        }
                        result => result,
                    }
                }
                Command::Fetch { statement, rows } => match self.statements.fetch(statement, rows, self.responder) {
                    Ok(()) => continue,
                    Err(error) => Err(error),
                },
                Command::LongData { statement, param, piece } => {
                    self.statements.append_long_data(statement, param, piece);
                    continue;
                }
                Command::ResetStatement(id) => self.statements.reset(id).map(done),
                Command::CloseStatement(id) => {
                    self.statements.close(id);
                    continue;
                }
                Command::ResetConnection => {
                    self.reset();
                    Ok(Outcome::default())
                }
                Command::ChangeUser(body) => Ok(done(Box::pin(self.change_user(body)).await?)),
                Command::AllowMultiStatements(allowed) => {
                    self.multi_statements = allowed;
                    self.responder.end_of_stream();
                    continue;
                }
                Command::Statistics => {
                    let Services { admin, processes, .. } = &*self.shared.services;
                    self.responder.line(&format!(
                        "Uptime: {}  Threads: {}  Questions: {}",
                        admin.uptime().as_secs(),
                        processes.count(),
                        admin.questions()
                    ));
                    continue;
                }
                Command::BinlogDump { file, offset, flags, server_id } => {
                    let id = self.session.login().connection_id;
                    let request = dump::request(file, offset, flags, server_id, id, self.session.variables())?;
                    let request = DumpRequest { registration: self.registration.take(), ..request };
                    self.begin_stream("Binlog Dump");
                    let (binlog, access) = (self.shared.binlog.as_ref(), &self.session.login().access);
                    let stream = dump::stream(binlog, request, access, self.responder, self.activity.socket);
                    return Box::pin(while_in_touch(self.shared, stream)).await;
                }
                Command::Backup { format } => {
                    self.require(Privileges::BACKUP_ADMIN)?;
                    if self.shared.services.cluster().is_some_and(|cluster| cluster.config.role() != Role::Data) {
                        return Err(Error::unsupported("a backup from a binlog server, which has no rows"));
                    }
                    let request = (format, self.session.variables().user.contains_key(COPY_VARIABLE));
                    self.begin_stream("Backup");
                    let Shared { services, identity, binlog, .. } = self.shared;
                    let stream = backup::stream(&services.engine, *identity, binlog.as_ref(), request, self.responder);
                    return Box::pin(while_in_touch(self.shared, stream)).await;
                }
                Command::Refused(error) => Err(error),
            };
            match result {
                Err(error) if is_broken(&error) => return Err(error),
                result => self.finish(result),
            }
        }
    }

    fn finish(&mut self, result: Result<Outcome>) {
        self.responder.set_status(self.session.in_transaction(), self.session.autocommit());
        self.responder.finish(result);
    }

    fn require(&self, privilege: Privileges) -> Result<()> {
        self.session.login().access.check_any(privilege)
    }

    /// Answers all statements but the last, or but the first that fails, and returns that one's result.
    async fn query(&mut self, mut script: Bytes) -> Result<Outcome> {
        let mut count = 0u32;
        loop {
            let parts = if self.multi_statements { split_first_statement(&script) } else { None };
            let sql = parts.map_or(&script[..], |(first, _)| first);
            self.activity.show("Query", script.slice_ref(sql));
            let result = self.session.query(sql, &mut TimedSink::new(self.responder, &self.session)).await;
            let outcome = result.map_err(|error| without_password(error, sql))?;
            let Some((_, rest)) = parts else { return Ok(outcome) };
            script = script.slice_ref(rest);
            count += 1;
            Box::pin(self.go_on(outcome, count)).await?;
        }
    }

    /// Ends the answer to a statement that another follows.
    async fn go_on(&mut self, outcome: Outcome, count: u32) -> Result<()> {
        self.responder.set_status(self.session.in_transaction(), self.session.autocommit());
        self.responder.announce_more_results();
        self.responder.finish(Ok(outcome));
        if self.responder.is_full() {
            TimedSink::new(self.responder, &self.session).flush().await?;
        }
        if count.is_multiple_of(STATEMENTS_PER_TURN) {
            runtime::yield_now().await;
        }
        self.activity.hang_up.check()
    }

    fn reset(&mut self) {
        self.session.reset();
        self.statements.close_all();
    }

    /// A stream may last for months, and must hold no locks.
    fn begin_stream(&mut self, command: &'static str) {
        self.reset();
        self.activity.show(command, Bytes::new());
    }

    /// As in MySQL, a failure ends the connection.
    async fn change_user(&mut self, body: &[u8]) -> Result<()> {
        self.reset();
        self.client.change_user(body)?;
        let (id, peer) = (self.session.login().connection_id, self.activity.peer.ip());
        let opened = login::open_session(self.shared, self.responder, &mut self.client, peer, id);
        self.session = login::by(Instant::now() + self.shared.login_timeout, opened).await?;
        self.session.watch_for(self.activity.hang_up.clone());
        self.activity.change_user(&self.session);
        Ok(())
    }
}
