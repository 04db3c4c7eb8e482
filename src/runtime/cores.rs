//! One pinned thread per core.

use std::cell::Cell;
use std::future::Future;
use std::io;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

const RING_ENTRIES: u32 = 256;
/// Parsing and evaluating SQL recurse, up to the nesting limit.
const STACK_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Uring,
    Epoll,
}

thread_local! {
    static BACKEND: Cell<Backend> = const { Cell::new(Backend::Epoll) };
}

impl Backend {
    /// io_uring if the kernel and the sandbox allow it, else epoll.
    pub fn detect() -> Self {
        match tokio_uring::uring_builder().build(RING_ENTRIES) {
            Ok(_) => Self::Uring,
            Err(_) => Self::Epoll,
        }
    }

    pub(super) fn current() -> Self {
        BACKEND.get()
    }
}

/// Runs `task` on this thread. If the kernel refuses one more ring, the thread uses epoll.
pub fn block_on<T>(backend: Backend, task: impl Future<Output = T>) -> io::Result<T> {
    if backend == Backend::Uring {
        match tokio_uring::Runtime::new(tokio_uring::builder().entries(RING_ENTRIES)) {
            Ok(runtime) => {
                BACKEND.set(Backend::Uring);
                return Ok(runtime.block_on(task));
            }
            Err(error) => tracing::warn!("io_uring is not available ({error}); using epoll"),
        }
    }
    BACKEND.set(Backend::Epoll);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    Ok(tokio::task::LocalSet::new().block_on(&runtime, task))
}

type Job = Box<dyn FnOnce() + Send>;

async fn run_jobs(mut jobs: mpsc::UnboundedReceiver<Job>) {
    while let Some(job) = jobs.recv().await {
        job();
    }
}

fn start_thread(
    name: String,
    cpu: Option<core_affinity::CoreId>,
    backend: Backend,
) -> io::Result<mpsc::UnboundedSender<Job>> {
    let (inbox, jobs) = mpsc::unbounded_channel();
    let (report, started) = std::sync::mpsc::channel();
    std::thread::Builder::new().name(name.clone()).stack_size(STACK_BYTES).spawn(move || {
        if let Some(cpu) = cpu.filter(|&cpu| !core_affinity::set_for_current(cpu)) {
            tracing::warn!("could not pin {name} to CPU {}", cpu.id);
        }
        let served = block_on(backend, async {
            let _ = report.send(Ok(()));
            run_jobs(jobs).await
        });
        let _ = report.send(served);
    })?;
    started.recv().map_err(io::Error::other)?.map(|()| inbox)
}

/// A handle on the cores. Their threads end, dropping their tasks, when the last clone is gone.
#[derive(Clone)]
pub struct Cores {
    /// Unbounded, but each job is a task that its caller already accounts for, such as a connection.
    inboxes: Arc<[mpsc::UnboundedSender<Job>]>,
}

impl Cores {
    /// The CPUs that this process may run on.
    pub fn available_cpus() -> Vec<usize> {
        let cpus = core_affinity::get_core_ids().unwrap_or_default();
        // A cgroup quota can allow less work than the affinity mask suggests.
        let allowed = std::thread::available_parallelism().map_or(usize::MAX, usize::from);
        cpus.into_iter().map(|cpu| cpu.id).take(allowed).collect()
    }

    /// Starts a thread for each entry of `cpus`, pinned to that CPU.
    pub fn start(cpus: &[usize], backend: Backend) -> io::Result<Self> {
        let allowed = core_affinity::get_core_ids().unwrap_or_default();
        if cpus.is_empty() {
            return Err(io::Error::other("no CPU to run on"));
        }
        let mut inboxes = Vec::new();
        for (core, &id) in cpus.iter().enumerate() {
            let cpu = core_affinity::CoreId { id };
            if !allowed.contains(&cpu) {
                let allowed: Vec<usize> = allowed.iter().map(|cpu| cpu.id).collect();
                return Err(io::Error::other(format!("this process may not run on CPU {id}, only on {allowed:?}")));
            }
            inboxes.push(start_thread(format!("core-{core}"), Some(cpu), backend)?);
        }
        Ok(Self { inboxes: inboxes.into() })
    }

    /// One thread that runs wherever a CPU is free, for work that must not wait behind a busy core.
    pub fn unpinned(name: &str) -> io::Result<Self> {
        Ok(Self { inboxes: [start_thread(name.into(), None, Backend::Epoll)?].into() })
    }

    /// Cores without threads. The caller runs each future in a `LocalSet` of its own.
    pub fn simulated(count: usize) -> (Self, Vec<impl Future<Output = ()>>) {
        let (inboxes, cores): (Vec<_>, _) =
            (0..count).map(|_| mpsc::unbounded_channel()).map(|(inbox, jobs)| (inbox, run_jobs(jobs))).unzip();
        (Self { inboxes: inboxes.into() }, cores)
    }

    pub fn count(&self) -> usize {
        self.inboxes.len()
    }

    /// Runs the future that `make` returns on a core; numbers past the last core wrap around.
    /// The receiver gets its result, and may be dropped without stopping it.
    pub fn spawn<F>(&self, core: usize, make: impl FnOnce() -> F + Send + 'static) -> oneshot::Receiver<F::Output>
    where
        F: Future<Output: Send> + 'static,
    {
        let (result, receiver) = oneshot::channel();
        let job = move || {
            let task = make();
            super::spawn(async move { drop(result.send(task.await)) });
        };
        let _ = self.inboxes[core % self.count()].send(Box::new(job));
        receiver
    }
}
