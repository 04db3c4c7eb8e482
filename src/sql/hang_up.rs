//! Ends a statement that waits or works for a client that has left, so that its connection is freed.

use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use crate::error::{Code, Error, Result};
use crate::runtime;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Tells, without waiting, whether the client has closed its connection.
#[derive(Clone)]
pub struct HangUp(pub Rc<dyn Fn() -> bool>);

impl HangUp {
    /// `work` may be abandoned wherever it waits, so it must not commit. Work that never waits pays nothing.
    #[inline]
    pub(super) fn watch<'a, T>(
        &'a self,
        mut work: Pin<&'a mut impl Future<Output = Result<T>>>,
    ) -> impl Future<Output = Result<T>> {
        let mut hung_up = None;
        std::future::poll_fn(move |context| match work.as_mut().poll(context) {
            done if done.is_ready() => done,
            _ => hung_up.get_or_insert_with(|| Box::pin(self.happened())).as_mut().poll(context).map(Err),
        })
    }

    pub(super) async fn happened(&self) -> Error {
        loop {
            runtime::sleep(CHECK_INTERVAL).await;
            if self.0() {
                return Error::new(Code::CONNECTION_LOST, "The client closed the connection");
            }
        }
    }
}
