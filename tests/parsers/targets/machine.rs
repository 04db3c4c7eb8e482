//! The machine that inputs run on: scripted peers in place of a network, no syncs, and a clock that jumps.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, SystemTime};
use std::{fs, io, net};

use epochline::runtime::Cores;
use epochline::runtime::sim::{self, Socket, Wait};

thread_local!(static PEERS: RefCell<VecDeque<Box<dyn Socket>>> = RefCell::default());

struct Machine;

/// `peer` is the other end of the next connection.
pub fn expect(peer: impl Socket + 'static) {
    PEERS.with_borrow_mut(|peers| peers.push_back(Box::new(peer)));
}

/// Stands for a connection until the machine adopts it.
pub fn placeholder() -> net::TcpStream {
    OwnedFd::from(io::pipe().unwrap().0).into()
}

/// Runs `task` with two cores on this thread. `None` if it sleeps for long.
pub fn run<T>(task: impl AsyncFnOnce(Cores) -> T) -> Option<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    sim::enter(Rc::new(Machine), || {
        let (tasks, (cores, loops)) = (tokio::task::LocalSet::new(), Cores::simulated(2));
        loops.into_iter().for_each(|core| drop(tasks.spawn_local(core)));
        tasks.block_on(&runtime, async { tokio::time::timeout(Duration::from_secs(60), task(cores)).await.ok() })
    })
}

impl sim::Machine for Machine {
    fn random(&self) -> u64 {
        7
    }

    fn time_of_day(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(1 << 30)
    }

    fn pause(&self) -> Wait<'_, ()> {
        Box::pin(tokio::task::yield_now())
    }

    fn restart(&self, why: &'static str) -> ! {
        panic!("only a cluster's node starts again: {why}")
    }

    fn halt(&self, what: &str, error: &io::Error) -> ! {
        panic!("cannot write the {what}: {error}")
    }

    fn claim_space(&self, _: &fs::File, _: u64) -> io::Result<()> {
        Ok(())
    }

    fn resize(&self, _: &fs::File, _: u64) {}

    fn sync<'a>(&'a self, _: &'a fs::File) -> Wait<'a, io::Result<()>> {
        Box::pin(async { Ok(()) })
    }

    fn sync_now(&self, _: &fs::File) -> io::Result<()> {
        Ok(())
    }

    fn sync_folder(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn connect(&self, _: u16) -> Wait<'_, io::Result<net::TcpStream>> {
        Box::pin(async { Ok(placeholder()) })
    }

    fn adopt(&self, _: net::TcpStream) -> Box<dyn Socket> {
        PEERS.with_borrow_mut(VecDeque::pop_front).expect("a peer is expected")
    }
}
