//! Ends a statement that was killed, or that waits or works for a client that has left.

use std::cell::Cell;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;

use crate::error::{Code, Error, Result};
use crate::runtime;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct HangUp(Rc<Signals>);

struct Signals {
    has_left: Box<dyn Fn() -> bool>,
    is_killed: Cell<bool>,
    killed: Notify,
    is_shielded: Cell<bool>,
}

impl Default for HangUp {
    fn default() -> Self {
        Self::new(|| false)
    }
}

#[cold]
pub(super) fn interrupted() -> Error {
    Error::new(Code::INTERRUPTED, "Query execution was interrupted")
}

impl HangUp {
    /// `has_left` tells, without waiting, whether the client has closed its connection.
    pub fn new(has_left: impl Fn() -> bool + 'static) -> Self {
        Self(Rc::new(Signals {
            has_left: Box::new(has_left),
            is_killed: Cell::new(false),
            killed: Notify::new(),
            is_shielded: Cell::new(false),
        }))
    }

    /// Ends the statement under way where it next waits.
    pub fn kill(&self) {
        self.0.is_killed.set(true);
        self.0.killed.notify_waiters();
    }

    /// A kill is for one request only.
    #[inline]
    pub fn begin_request(&self) {
        self.0.is_killed.set(false);
    }

    /// Error 1317 once the request has been killed.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.0.is_killed.get() { Err(interrupted()) } else { Ok(()) }
    }

    /// `work` may be abandoned wherever it waits, so it must not commit. Work that never waits pays nothing.
    #[inline]
    pub(super) fn watch<'a, T>(
        &'a self,
        mut work: Pin<&'a mut impl Future<Output = Result<T>>>,
    ) -> impl Future<Output = Result<T>> {
        let mut hung_up = None;
        std::future::poll_fn(move |context| match work.as_mut().poll(context) {
            done if done.is_ready() || self.0.is_shielded.get() => done,
            _ => hung_up.get_or_insert_with(|| Box::pin(self.happened())).as_mut().poll(context).map(Err),
        })
    }

    /// Keeps [`Self::watch`] from abandoning a read or a write of the connection halfway.
    pub(super) async fn shield<T>(&self, exchange: impl Future<Output = T>) -> T {
        self.0.is_shielded.set(true);
        let result = Box::pin(exchange).await;
        self.0.is_shielded.set(false);
        result
    }

    pub(super) async fn happened(&self) -> Error {
        while !self.0.is_killed.get() {
            if runtime::timeout(CHECK_INTERVAL, self.0.killed.notified()).await.is_err() && (self.0.has_left)() {
                return Error::new(Code::CONNECTION_LOST, "The client closed the connection");
            }
        }
        interrupted()
    }
}
