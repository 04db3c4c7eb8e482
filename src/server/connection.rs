//! One client's connection, from login to its end. It stays on one core.
//!
//! A statement's error is an answer. An error of the protocol ends the connection, after telling the
//! client why. Dropping the session rolls its transaction back.

use std::net::SocketAddr;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::client_watch::{self, TimedSink};
use super::{backup, dump};
use crate::binlog::{Binlog, Identity};
use crate::error::{Code, Error, Result};
use crate::mysql::{Authenticator, Bindings, Command, Credentials, Outcome, Responder, ResultSink, Stranger};
use crate::runtime::{self, TcpStream};
use crate::sql::{Login, Prepared, Services, Session};

/// How long a client that is being dropped has to take the reason.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(5);

/// What all connections use.
pub struct Shared {
    pub services: Arc<Services>,
    pub binlog: Option<Arc<Binlog>>,
    pub identity: Identity,
    pub authenticator: Authenticator,
    pub login_timeout: Duration,
    pub connection_slots: Semaphore,
    pub statement_slots: Semaphore,
}

struct Statement<'a> {
    prepared: Prepared,
    bindings: Bindings,
    _slot: SemaphorePermit<'a>,
}

struct Connection<'a> {
    shared: &'a Shared,
    responder: &'a mut Responder,
    socket: RawFd,
    id: u32,
    session: Session,
    statements: HashMap<u32, Statement<'a>>,
    last_statement_id: u32,
    long_data_bytes: usize,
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
    let raw_socket = socket.as_raw_fd();
    let stream = TcpStream::from_std(socket).map_err(|error| Error::new(Code::UNKNOWN, error.to_string()))?;
    let mut stranger = Stranger::new(stream);
    let Ok(_slot) = shared.connection_slots.try_acquire() else {
        let error = Error::new(Code::TOO_MANY_CONNECTIONS, "Too many connections");
        stranger.turn_away(&error).await;
        return Err(error);
    };
    let login = runtime::timeout(shared.login_timeout, shared.authenticator.log_in(&mut stranger, id, peer.ip()));
    let too_slow = |_| Error::new(Code::BAD_HANDSHAKE, "The client did not log in within 'connect_timeout'");
    let opened =
        login.await.map_err(too_slow)?.and_then(|client| Ok((open_session(shared, &client, peer, id)?, client)));
    let (mut session, mut responder) = match opened {
        Ok((session, client)) => (session, stranger.admit(&client)),
        Err(error) => {
            stranger.refuse(&error).await;
            return Err(error);
        }
    };
    session.watch_for(client_watch::hang_up(raw_socket));
    let statements = HashMap::new();
    let connection = Connection {
        shared,
        responder: &mut responder,
        socket: raw_socket,
        id,
        session,
        statements,
        last_statement_id: 0,
        long_data_bytes: 0,
    };
    let ended = connection.answer_requests().await;
    match &ended {
        Err(error) if is_broken(error) => return ended,
        Err(error) => responder.finish(Err(error.clone())),
        Ok(()) => {}
    }
    let _ = runtime::timeout(FAREWELL_TIMEOUT, responder.flush()).await;
    ended
}

/// Nothing more can be sent.
fn is_broken(error: &Error) -> bool {
    [Code::CONNECTION_LOST, Code::WRITE_TIMEOUT].contains(&error.code())
}

fn open_session(shared: &Shared, client: &Credentials, peer: SocketAddr, connection_id: u32) -> Result<Session> {
    let (user, host) = (client.user.clone(), peer.ip().to_string());
    let login = Login { connection_id, user, host, collation_id: client.collation_id, found_rows: client.found_rows };
    let mut session = Session::new(shared.services.clone(), login)?;
    if !client.database.is_empty() {
        session.use_database(&client.database)?;
    }
    Ok(session)
}

impl Connection<'_> {
    async fn answer_requests(mut self) -> Result<()> {
        let done = |()| Outcome::default();
        self.finish(Ok(Outcome::default())); // The login's answer.
        loop {
            let request = self.responder.next_request().await?;
            let result = match Command::decode(&request)? {
                Command::Quit => return Ok(()),
                // Nothing lists replicas, so registering has no effect.
                Command::Ping | Command::RegisterReplica { .. } => Ok(Outcome::default()),
                Command::UseDatabase(name) => self.session.use_database(name).map(done),
                Command::Query(sql) => {
                    let write_timeout = self.session.variables().write_timeout;
                    self.session.query(sql, &mut TimedSink { responder: self.responder, write_timeout }).await
                }
                Command::Prepare(sql) => match self.prepare(sql) {
                    Ok(()) => continue,
                    Err(error) => Err(error),
                },
                Command::Execute { statement, params } => match self.execute(statement, params).await {
                    Err(error) if error.code() == Code::MALFORMED_PACKET => return Err(error),
                    result => result,
                },
                Command::LongData { statement, param, piece } => {
                    if let Some(statement) = self.statements.get_mut(&statement) {
                        statement.bindings.append_long_data(param, piece, &mut self.long_data_bytes);
                    }
                    continue;
                }
                Command::ResetStatement(id) => self.reset_statement(id).map(done),
                Command::CloseStatement(id) => {
                    if self.reset_statement(id).is_ok() {
                        self.statements.remove(&id);
                    }
                    continue;
                }
                Command::ResetConnection => {
                    self.session.reset();
                    (self.statements, self.long_data_bytes) = (HashMap::new(), 0);
                    Ok(Outcome::default())
                }
                Command::BinlogDump { file, offset, flags, server_id } => {
                    let request = dump::request(file, offset, flags, server_id, self.id, self.session.variables())?;
                    self.session.reset(); // A dump may last for months, and must hold no locks.
                    return dump::stream(self.shared.binlog.as_ref(), request, self.responder, self.socket).await;
                }
                Command::Backup { format } => {
                    self.session.reset(); // As for a dump.
                    let Shared { services, identity, binlog, .. } = self.shared;
                    let stream = backup::stream(&services.engine, *identity, binlog.as_ref(), format, self.responder);
                    return Box::pin(stream).await;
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

    fn prepare(&mut self, sql: &[u8]) -> Result<()> {
        let slot = self.shared.statement_slots.try_acquire().map_err(|_| {
            Error::new(Code::TOO_MANY_STATEMENTS, "Can't create more than max_prepared_stmt_count statements")
        })?;
        let prepared = self.session.prepare(sql)?;
        let id = loop {
            self.last_statement_id = self.last_statement_id.checked_add(1).unwrap_or(1);
            if !self.statements.contains_key(&self.last_statement_id) {
                break self.last_statement_id;
            }
        };
        self.responder.prepared(id, prepared.param_count(), prepared.columns())?;
        self.statements
            .insert(id, Statement { bindings: Bindings::new(prepared.param_count()), prepared, _slot: slot });
        Ok(())
    }

    async fn execute(&mut self, id: u32, params: &[u8]) -> Result<Outcome> {
        let statement = self.statements.get_mut(&id).ok_or_else(|| unknown_statement(id))?;
        self.responder.use_binary_rows();
        let mut sink = TimedSink { responder: self.responder, write_timeout: self.session.variables().write_timeout };
        let result = match &statement.bindings.decode(params) {
            Ok(params) => self.session.execute(&mut statement.prepared, params, &mut sink).await,
            Err(error) => Err(error.clone()),
        };
        statement.bindings.reset(&mut self.long_data_bytes);
        result
    }

    fn reset_statement(&mut self, id: u32) -> Result<()> {
        let statement = self.statements.get_mut(&id).ok_or_else(|| unknown_statement(id))?;
        statement.bindings.reset(&mut self.long_data_bytes);
        Ok(())
    }
}

#[cold]
fn unknown_statement(id: u32) -> Error {
    Error::new(Code::UNKNOWN_STATEMENT, format!("Unknown prepared statement handler ({id})"))
}
