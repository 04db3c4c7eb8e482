//! One run of a program on a simulated machine, from its start to its crash.
//!
//! Each of its threads is a `LocalSet`, which chance holds back now and then. A crash can strike in the middle
//! of code that never yields, such as recovery: the disk and the links are frozen at that instant, and
//! whatever the process does until its threads are dropped is without effect.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::future::poll_fn;
use std::io;
use std::net::TcpStream;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Poll, ready};
use std::time::{Duration, SystemTime};

use epochline::runtime::sim::{self, Machine, Socket, Wait};
use epochline::runtime::{Instant, sleep, sleep_until, wait_until};
use tokio::sync::Notify;
use tokio::task::{JoinHandle, LocalSet, spawn_local};

use crate::disk::{Disk, Sync};
use crate::world::World;

const SLOW_SYNC_MS: u64 = 120;
const FAILED_SYNC: &str = "the simulated sync failed";
const BEGINNING_S: u64 = 1_800_000_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Crash {
    Kill,
    PowerCut,
}

/// A machine's time of day.
#[derive(Clone, Copy, Debug)]
pub enum Clock {
    /// By so many seconds.
    Ahead(i64),
    Frozen,
}

pub fn is_failed_sync(error: &impl ToString) -> bool {
    error.to_string().contains(FAILED_SYNC)
}

pub struct Process {
    world: Rc<World>,
    name: &'static str,
    disk: Rc<RefCell<Disk>>,
    pub clock: Cell<Clock>,
    sync_ms: u64,
    /// Syncs of files whose names begin so take far longer, which lets one log fall behind the other.
    slow_files: Option<&'static str>,
    /// A thread is held back before one in so many of its turns.
    hold_one_in: Option<u32>,
    /// Strikes after so many more disk operations.
    pub doom: Cell<Option<(Crash, u32)>>,
    /// A sync fails after so many more have succeeded.
    pub good_syncs: Cell<Option<u32>>,
    /// No sync ends any more.
    pub is_disk_stuck: Cell<bool>,
    /// As after SIGSTOP.
    pub paused_until: Cell<Option<Instant>>,
    crash: Cell<Option<Crash>>,
    crashed: Notify,
    threads: RefCell<Vec<JoinHandle<()>>>,
}

impl Process {
    pub fn server(world: &Rc<World>, name: &'static str, disk: Rc<RefCell<Disk>>) -> Rc<Self> {
        Self::new(world, name, disk, world.pick(&[None, Some(50), Some(8)]))
    }

    /// A cluster's node. Its threads take many turns, so it is held back more rarely.
    pub fn node(world: &Rc<World>, name: &'static str, disk: Rc<RefCell<Disk>>) -> Rc<Self> {
        Self::new(world, name, disk, world.pick(&[None, Some(200), Some(30)]))
    }

    /// It is never held back, so it has dealt with a server's last answer before that server is back.
    pub fn client(world: &Rc<World>, name: &'static str) -> Rc<Self> {
        Self::new(world, name, Rc::default(), None)
    }

    fn new(world: &Rc<World>, name: &'static str, disk: Rc<RefCell<Disk>>, hold_one_in: Option<u32>) -> Rc<Self> {
        Rc::new(Self {
            world: world.clone(),
            name,
            disk,
            clock: Clock::Ahead(0).into(),
            sync_ms: world.pick(&[1, 2, 5]),
            slow_files: world.pick(&[None, None, Some("binlog"), Some("binlog"), Some("redo")]),
            hold_one_in,
            doom: None.into(),
            good_syncs: None.into(),
            is_disk_stuck: false.into(),
            paused_until: None.into(),
            crash: None.into(),
            crashed: Notify::new(),
            threads: RefCell::default(),
        })
    }

    pub fn spawn_thread(self: &Rc<Self>, main: impl Future<Output = ()> + 'static) {
        let process = self.clone();
        self.threads.borrow_mut().push(spawn_local(async move {
            let (tasks, world) = (LocalSet::new(), &process.world);
            let mut thread = pin!(tasks.run_until(main));
            let (mut hold, mut pause): (Option<Pin<Box<_>>>, _) = (None, Box::pin(sleep(Duration::ZERO)));
            poll_fn(|context| {
                if !process.is_alive() {
                    return Poll::Pending;
                }
                if let Some(until) = process.paused_until.get().filter(|&until| until > Instant::now()) {
                    pause.set(sleep_until(until));
                    ready!(pause.as_mut().poll(context));
                }
                if hold.is_none() && process.hold_one_in.is_some_and(|times| world.one_in(times)) {
                    hold = Some(Box::pin(world.wait(2)));
                }
                if let Some(hold) = &mut hold {
                    ready!(hold.as_mut().poll(context));
                }
                hold = None;
                // A halt unwinds. The hook has heard of any real panic by now.
                let poll = AssertUnwindSafe(|| thread.as_mut().poll(context));
                sim::enter(process.clone(), || catch_unwind(poll)).unwrap_or(Poll::Ready(()))
            })
            .await
        }));
    }

    pub fn is_alive(&self) -> bool {
        self.crash.get().is_none()
    }

    pub fn crash(&self, crash: Crash) {
        if !self.is_alive() {
            return;
        }
        self.crash.set(Some(crash));
        self.crashed.notify_waiters();
        let (world, mut disk) = (&self.world, self.disk.borrow_mut());
        match crash {
            Crash::Kill => {
                world.count(self.name, "kill");
                world.network.unplug(self.name, Duration::ZERO);
                disk.freeze();
            }
            Crash::PowerCut => {
                world.count(self.name, "power cut");
                world.network.unplug(self.name, world.delay(100));
                disk.cut_power(world, self.name);
            }
        }
    }

    /// Waits for the crash, and drops all tasks.
    pub async fn ended(&self) -> Crash {
        let crash = wait_until(&self.crashed, || self.crash.get()).await;
        for thread in self.threads.take() {
            thread.abort();
            let _ = thread.await;
        }
        crash
    }

    /// An instant at which the doom may strike. Runs `operation` unless the process is dead by then.
    fn on_disk<T>(&self, operation: impl FnOnce(&mut Disk) -> T) -> Option<T> {
        match self.doom.take() {
            Some((crash, 0)) => self.crash(crash),
            doom => self.doom.set(doom.map(|(crash, left)| (crash, left - 1))),
        }
        self.is_alive().then(|| operation(&mut self.disk.borrow_mut()))
    }

    fn complete(&self, sync: Option<Sync>) -> io::Result<()> {
        let Some(sync) = sync else { return Ok(()) };
        if self.good_syncs.replace(self.good_syncs.get().and_then(|left| left.checked_sub(1))) == Some(0) {
            self.world.count(self.name, "failed sync");
            self.on_disk(|_| sync.fail());
            return Err(io::Error::other(FAILED_SYNC));
        }
        let bytes = &sync.content.bytes;
        self.world.note(self.name, format_args!("syncs {} bytes, {}", bytes.len(), Checksum(bytes)));
        self.on_disk(|_| sync.complete());
        Ok(())
    }
}

/// Worked out only if it is traced.
struct Checksum<'a>(&'a [u8]);

impl std::fmt::Display for Checksum<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "CRC {:08x}", crc32fast::hash(self.0))
    }
}

impl Machine for Process {
    fn random(&self) -> u64 {
        self.world.within(0..=u64::MAX)
    }

    fn time_of_day(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH
            + match self.clock.get() {
                Clock::Ahead(seconds) => Duration::from_secs(BEGINNING_S.strict_add_signed(seconds)) + self.world.age(),
                Clock::Frozen => Duration::from_secs(BEGINNING_S),
            }
    }

    fn pause(&self) -> Wait<'_, ()> {
        Box::pin(self.world.wait(1))
    }

    fn halt(&self, what: &str, error: &io::Error) -> ! {
        assert!(is_failed_sync(error), "{} halts, as it cannot write the {what}: {error}", self.name);
        self.world.count(self.name, "halt");
        self.crash(Crash::Kill);
        resume_unwind(Box::new(()))
    }

    fn restart(&self, why: &'static str) -> ! {
        self.world.count(self.name, why);
        self.crash(Crash::Kill);
        resume_unwind(Box::new(()))
    }

    fn claim_space(&self, file: &File, end: u64) -> io::Result<()> {
        let claimed = self.on_disk(|disk| disk.claim_space(file, end)).unwrap_or(Ok(()));
        claimed.inspect_err(|_| self.world.count(self.name, "write to a full disk"))
    }

    fn resize(&self, file: &File, bytes: u64) {
        self.on_disk(|disk| disk.resize(file, bytes));
    }

    fn write(&self, file: &File, range: Range<u64>) {
        if self.is_alive() {
            self.disk.borrow_mut().write(file, range);
        }
    }

    fn sync<'a>(&'a self, file: &'a File) -> Wait<'a, io::Result<()>> {
        Box::pin(async {
            let sync = self.on_disk(|disk| disk.begin_sync(file));
            let is_slow = sync
                .as_ref()
                .zip(self.slow_files)
                .is_some_and(|(sync, prefix)| self.disk.borrow().is_named(sync, prefix));
            self.world.wait(if is_slow && self.world.one_in(3) { SLOW_SYNC_MS } else { self.sync_ms }).await;
            while self.is_disk_stuck.get() {
                sleep(Duration::from_secs(1)).await;
            }
            self.complete(sync)
        })
    }

    fn sync_now(&self, file: &File) -> io::Result<()> {
        self.complete(self.on_disk(|disk| disk.begin_sync(file)))
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        self.on_disk(|disk| disk.sync_folder(folder));
        Ok(())
    }

    fn connect(&self, port: u16) -> Wait<'_, io::Result<TcpStream>> {
        Box::pin(async move {
            self.world.wait(2).await;
            match self.is_alive() {
                true => self.world.network.connect(&self.world, self.name, port),
                false => Err(io::ErrorKind::NetworkDown.into()),
            }
        })
    }

    fn adopt(&self, stream: TcpStream) -> Box<dyn Socket> {
        self.world.network.adopt(self.world.clone(), stream)
    }
}
