//! The seam for the simulator in `tests/simulation`.
//!
//! A thread that has entered a [`Machine`] gets its sockets, syncs, chance and time of day from there.
//! Files stay real: the machine only hears of each change, and decides what a sync takes and means.
//! A server never enters one, and so runs the very code that is simulated.

use std::cell::RefCell;
use std::path::Path;
use std::pin::Pin;
use std::rc::Rc;
use std::time::SystemTime;
use std::{fs, io, net};

use bytes::BytesMut;

pub type Wait<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

pub trait Machine {
    fn random(&self) -> u64;
    fn time_of_day(&self) -> SystemTime;
    /// The time that a yield or a write through the ring takes.
    fn pause(&self) -> Wait<'_, ()>;
    /// Takes the place of ending the process.
    fn halt(&self, what: &str, error: &io::Error) -> !;
    fn restart(&self, why: &'static str) -> !;

    /// `file` is about to need disk blocks up to `end`.
    fn claim_space(&self, file: &fs::File, end: u64) -> io::Result<()>;
    /// `file` is about to get this size.
    fn resize(&self, file: &fs::File, bytes: u64);
    /// These bytes of `file` are about to be written, and not through a map.
    fn write(&self, _file: &fs::File, _range: std::ops::Range<u64>) {}
    fn sync<'a>(&'a self, file: &'a fs::File) -> Wait<'a, io::Result<()>>;
    fn sync_now(&self, file: &fs::File) -> io::Result<()>;
    fn sync_folder(&self, folder: &Path) -> io::Result<()>;

    /// The result only stands for the connection, until `adopt` is given it.
    fn connect(&self, port: u16) -> Wait<'_, io::Result<net::TcpStream>>;
    fn adopt(&self, stream: net::TcpStream) -> Box<dyn Socket>;
}

/// As `TcpStream`.
pub trait Socket {
    fn read<'a>(&'a mut self, buffer: &'a mut BytesMut) -> Wait<'a, io::Result<usize>>;
    fn write_all<'a>(&'a mut self, buffer: &'a mut Vec<u8>) -> Wait<'a, io::Result<()>>;
    /// Undoes `Machine::adopt`.
    fn release(&mut self) -> io::Result<net::TcpStream>;
}

thread_local!(static MACHINE: RefCell<Option<Rc<dyn Machine>>> = const { RefCell::new(None) });

/// Runs `code` as if on `machine`.
pub fn enter<T>(machine: Rc<dyn Machine>, code: impl FnOnce() -> T) -> T {
    let outer = MACHINE.replace(Some(machine));
    let result = code();
    MACHINE.set(outer);
    result
}

#[inline]
pub(super) fn machine() -> Option<Rc<dyn Machine>> {
    MACHINE.with_borrow(Clone::clone)
}
