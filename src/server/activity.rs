//! What a connection is doing, and the task beside it that answers for it: to SHOW PROCESSLIST, to
//! KILL and to the clock of `wait_timeout`. Both are on one core, so a request only sets a few cells.
//!
//! A connection is never dropped from outside, as it may be committing. Its socket is shut instead.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::os::fd::{BorrowedFd, RawFd};
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use rustix::net::Shutdown;
use tokio::sync::Notify;

use super::client_watch;
use crate::accounts::Privileges;
use crate::error::{Code, Error};
use crate::runtime::{self, Instant, JoinHandle};
use crate::sql::processes::{Mailbox, Order, Process};
use crate::sql::{HangUp, Login, Session};
use crate::syntax::may_hold_password;

const IDLE: &str = "Sleep";
/// Of a statement, in the process list.
const SHOWN_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Killed,
    Idle,
}

pub struct Activity {
    pub hang_up: HangUp,
    pub socket: RawFd,
    pub peer: SocketAddr,
    login: RefCell<Login>,
    database: RefCell<Option<String>>,
    command: Cell<&'static str>,
    is_idle: Cell<bool>,
    since: Cell<Instant>,
    statement: Cell<Bytes>,
    wait_timeout: Cell<Duration>,
    timeout_changed: Notify,
    end: Cell<Option<End>>,
}

/// Ends the task. It must be dropped before the socket is closed.
pub struct Attendant(JoinHandle<()>);

impl Drop for Attendant {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Activity {
    pub fn start(session: &Session, socket: RawFd, peer: SocketAddr, mailbox: Mailbox) -> (Rc<Self>, Attendant) {
        let activity = Rc::new(Self {
            hang_up: client_watch::hang_up(socket),
            socket,
            peer,
            login: RefCell::new(session.login().clone()),
            database: RefCell::default(),
            command: Cell::new(IDLE),
            is_idle: Cell::new(true),
            since: Cell::new(Instant::now()),
            statement: Cell::default(),
            wait_timeout: Cell::new(session.variables().wait_timeout),
            timeout_changed: Notify::new(),
            end: Cell::new(None),
        });
        (activity.clone(), Attendant(runtime::spawn(activity.attend(mailbox))))
    }

    pub fn change_user(&self, session: &Session) {
        self.login.replace(session.login().clone());
    }

    /// Returns false if the connection has been killed: requests that it had sent ahead must not run.
    #[inline]
    pub fn begin_request(&self) -> bool {
        self.is_idle.set(false);
        self.hang_up.begin_request();
        self.since.set(Instant::now());
        self.end.get() != Some(End::Killed)
    }

    #[inline]
    pub fn show(&self, command: &'static str, statement: Bytes) {
        self.command.set(command);
        self.statement.set(statement);
    }

    #[inline]
    pub fn rest(&self, session: &Session) {
        self.show(IDLE, Bytes::new());
        self.is_idle.set(true);
        self.since.set(Instant::now());
        if self.database.borrow().as_deref() != session.database() {
            self.database.replace(session.database().map(String::from));
        }
        if self.wait_timeout.replace(session.variables().wait_timeout) != session.variables().wait_timeout {
            self.timeout_changed.notify_one();
        }
    }

    /// What to tell a client whose connection ended for being idle.
    pub fn farewell(&self) -> Option<Error> {
        let message = "The client was disconnected by the server because of inactivity. \
                       See wait_timeout and interactive_timeout for configuring this behavior.";
        (self.end.get() == Some(End::Idle)).then(|| Error::new(Code::IDLE_TOO_LONG, message))
    }

    async fn attend(self: Rc<Self>, mut mailbox: Mailbox) {
        loop {
            let start = if self.is_idle.get() && self.end.get().is_none() { self.since.get() } else { Instant::now() };
            tokio::select! {
                biased;
                Some(order) = mailbox.orders.recv() => self.obey(order),
                () = self.timeout_changed.notified() => {}
                () = runtime::sleep_until(start + self.wait_timeout.get()) => {
                    if self.is_idle.get() && self.since.get().elapsed() >= self.wait_timeout.get() {
                        // The first time it may still take the reason; the second, it is stuck in sending.
                        self.shut(End::Idle, if self.end.get().is_none() { Shutdown::Read } else { Shutdown::Both });
                    }
                }
            }
        }
    }

    fn obey(&self, order: Order) {
        match order {
            Order::Describe(reply) => _ = reply.send(self.describe()),
            Order::Kill { only_query } => {
                self.hang_up.kill();
                if !only_query {
                    self.shut(End::Killed, Shutdown::Both);
                }
            }
        }
    }

    fn shut(&self, end: End, how: Shutdown) {
        self.end.set(self.end.get().filter(|&earlier| earlier == End::Killed).or(Some(end)));
        // SAFETY: this task is ended, on this thread, before the socket is closed.
        let _ = rustix::net::shutdown(unsafe { BorrowedFd::borrow_raw(self.socket) }, how);
    }

    fn describe(&self) -> Process {
        let (login, statement) = (self.login.borrow(), self.statement.take());
        let shown = match &statement[..statement.len().min(SHOWN_BYTES)] {
            [] => None,
            sql if may_hold_password(sql) => Some("<secret>".into()),
            sql => Some(String::from_utf8_lossy(sql).into_owned()),
        };
        self.statement.set(statement);
        Process {
            id: login.connection_id,
            user: login.user.clone(),
            host: format!("{}:{}", login.host, self.peer.port()),
            database: self.database.borrow().clone(),
            command: self.command.get(),
            seconds: self.since.get().elapsed().as_secs(),
            statement: shown,
            is_system: login.access.has_any(Privileges::SYSTEM_USER),
        }
    }
}
