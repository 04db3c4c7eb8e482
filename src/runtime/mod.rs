//! Pinned cores, rings, sockets, files and time. The only user of io_uring and mmap.
//!
//! Each core is one thread with its own executor: tokio-uring, or tokio's epoll where io_uring is
//! forbidden. Tasks never move between cores. Code above this module cannot tell the backends apart.

mod cores;
mod net;

use std::future::Future;

pub use cores::{Backend, Cores, block_on};
pub use net::{TcpListener, TcpStream};
pub use tokio::task::{JoinHandle, spawn_local as spawn};
pub use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

/// Lets the core's other tasks and its I/O run. Long jobs call this between batches.
pub async fn yield_now() {
    match Backend::current() {
        // tokio-uring submits only when the core parks, which a plain yield would prevent. Waiting
        // for a no-op makes the core park, and so submits everything that is queued.
        Backend::Uring => drop(tokio_uring::no_op().await),
        Backend::Epoll => tokio::task::yield_now().await,
    }
}

/// Starts to listen for SIGTERM and SIGINT; the future ends when one has arrived.
pub fn termination() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
