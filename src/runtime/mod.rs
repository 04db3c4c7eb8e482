//! Pinned cores, rings, sockets, files and time. The only user of io_uring and mmap.
//!
//! Each core is one thread with its own executor: tokio-uring, or tokio's epoll where io_uring is
//! forbidden. Tasks never move between cores. Code above this module cannot tell the backends apart.

mod checked;
mod cores;
mod file;
mod heap;
mod net;
mod ring;
mod segment;
pub mod sim;
mod space;
mod spare;

use std::future::Future;
use std::task::Poll;
use std::time::SystemTime;

use tokio::sync::Notify;

pub use checked::{load_checked, save_checked};
pub use cores::{Backend, Cores, block_on};
pub use file::{File, about, change_time_ns, sync_parent, write_atomically};
pub use heap::release_free_memory;
pub use net::{TcpListener, TcpStream};
pub use ring::{Consumer, Producer, ring};
pub use segment::{Segment, SegmentWriter};
pub use space::{ignore_file_size_signal, is_disk_full, memory_limit_bytes};
pub use spare::SpareTime;
pub use tokio::task::{JoinHandle, spawn_local as spawn};
pub use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

/// Lets the core's other tasks and its I/O run. Long jobs call this between batches.
pub async fn yield_now() {
    match Backend::current() {
        // tokio-uring submits only when the core parks, which a plain yield would prevent. Waiting
        // for a no-op makes the core park, and so submits everything that is queued.
        Backend::Uring => drop(tokio_uring::no_op().await),
        Backend::Epoll => match sim::machine() {
            Some(machine) => machine.pause().await,
            None => tokio::task::yield_now().await,
        },
    }
}

/// Runs a system call that may block for long, and that the ring cannot make, on a helper thread.
pub async fn off_core<T: Send + 'static>(
    call: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> std::io::Result<T> {
    match sim::machine() {
        Some(machine) => {
            machine.pause().await;
            call()
        }
        None => tokio::task::spawn_blocking(call).await?,
    }
}

/// Drops something that is slow to free on a thread of its own, or here if none can be had.
pub fn drop_off_core(value: impl Send + 'static) {
    let _ = std::thread::Builder::new().name("free".into()).spawn(move || drop(value));
}

/// For a number that is stored or steers the server, so that a simulation can repeat it. Not for secrets.
pub fn random() -> u64 {
    sim::machine().map_or_else(rand::random, |machine| machine.random())
}

/// As `SystemTime::now`, for a time that is stored or steers the server.
pub fn time_of_day() -> SystemTime {
    sim::machine().map_or_else(SystemTime::now, |machine| machine.time_of_day())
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

/// Lets the tasks that are ready on this core run first, without a system call.
pub async fn go_last() {
    let mut went = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut went, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

/// Waits until `check` gives an answer. Whoever changes what it reads then calls `notify_waiters`.
pub async fn wait_until<T>(changed: &Notify, mut check: impl FnMut() -> Option<T>) -> T {
    loop {
        // Made before the check, so that a change in between is not missed.
        let notified = changed.notified();
        match check() {
            Some(answer) => return answer,
            None => notified.await,
        }
    }
}

/// Ends the process after a disk error that leaves no safe way on. In particular a failed sync may
/// have dropped the data, so trying again proves nothing; the next start recovers from what is on disk.
pub fn halt(what: &str, error: std::io::Error) -> ! {
    if let Some(machine) = sim::machine() {
        machine.halt(what, &error);
    }
    tracing::error!("cannot write the {what}, so the server stops; no acknowledged commit is lost: {error}");
    std::process::exit(1)
}

/// Runs this program again in the same process, as if after `kill -9`. The calling thread must not be pinned.
pub fn restart(why: &'static str) -> ! {
    use std::os::unix::process::CommandExt;
    if let Some(machine) = sim::machine() {
        machine.restart(why);
    }
    tracing::warn!("starting again: {why}");
    // The program's file may have been replaced, and then only the kernel's link still leads to it.
    let program = std::env::current_exe().ok().filter(|path| path.exists()).unwrap_or("/proc/self/exe".into());
    let error = std::process::Command::new(program).args(std::env::args_os().skip(1)).exec();
    tracing::error!("cannot start again, so the server stops: {error}");
    std::process::exit(1)
}

/// Asks the CPU to start loading `items` into its cache.
#[inline(always)]
pub fn prefetch<T>(items: &[T]) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..size_of_val(items)).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch is a hint that cannot fault, and every x86-64 CPU has SSE.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(items.as_ptr().cast::<i8>().wrapping_add(offset)) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = items;
}
