//! TCP in memory: ordered bytes that arrive late and in pieces, over links that stall and break.
//!
//! The server's code passes a `std::net::TcpStream` around and watches its descriptor for a hang-up. So each
//! connection also has a pair of real local sockets, which stand for its ends and never carry a byte.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::io::{self, ErrorKind};
use std::net::TcpStream;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::rc::{Rc, Weak};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use epochline::runtime::sim::{Socket, Wait};
use epochline::runtime::{Instant, timeout_at};
use tokio::sync::{Notify, mpsc};

use crate::world::World;

const CLIENT: usize = 0;
const SERVER: usize = 1;

#[derive(Default)]
pub struct Network {
    listeners: RefCell<HashMap<u16, (&'static str, mpsc::UnboundedSender<TcpStream>)>>,
    links: RefCell<Vec<Weak<Link>>>,
    unadopted: RefCell<HashMap<RawFd, (Rc<Link>, usize)>>,
    /// Nothing gets from the first to the second before this time.
    blocked: RefCell<HashMap<[&'static str; 2], Instant>>,
}

pub struct Link {
    /// Who connected, and to whom.
    pub ends: [&'static str; 2],
    /// What each end has sent.
    pipes: [RefCell<Pipe>; 2],
    latency_ms: u64,
    /// Holds back only the server, as a replica's reports to a dump are never read here.
    window_bytes: usize,
    stalled_until: Cell<Instant>,
    /// Nothing arrives any more, and at this time both ends find out.
    reset_at: Cell<Option<Instant>>,
    changed: Notify,
}

#[derive(Default)]
struct Pipe {
    /// With their times of arrival.
    pieces: VecDeque<(Instant, Bytes)>,
    bytes: usize,
    is_closed: bool,
}

impl Network {
    pub fn listen(&self, name: &'static str, port: u16) -> mpsc::UnboundedReceiver<TcpStream> {
        let (sender, arrivals) = mpsc::unbounded_channel();
        self.listeners.borrow_mut().insert(port, (name, sender));
        arrivals
    }

    pub fn connect(&self, world: &World, from: &'static str, port: u16) -> io::Result<TcpStream> {
        let (to, listener) = self.listeners.borrow().get(&port).cloned().ok_or(ErrorKind::ConnectionRefused)?;
        if self.blocked_until([from, to]).or(self.blocked_until([to, from])).is_some() {
            return Err(ErrorKind::HostUnreachable.into());
        }
        let link = Rc::new(Link {
            ends: [from, to],
            pipes: Default::default(),
            latency_ms: world.pick(&[0, 0, 1, 3]),
            window_bytes: world.pick(&[256, 4 << 10, 1 << 20]),
            stalled_until: Instant::now().into(),
            reset_at: None.into(),
            changed: Notify::new(),
        });
        self.links.borrow_mut().push(Rc::downgrade(&link));
        let [near, far] = <[UnixStream; 2]>::from(UnixStream::pair()?).map(|end| TcpStream::from(OwnedFd::from(end)));
        let far_descriptor = far.as_raw_fd();
        listener.send(far).map_err(|_| ErrorKind::ConnectionRefused)?;
        self.unadopted
            .borrow_mut()
            .extend([(near.as_raw_fd(), (link.clone(), CLIENT)), (far_descriptor, (link, SERVER))]);
        Ok(near)
    }

    pub fn adopt(&self, world: Rc<World>, stream: TcpStream) -> Box<dyn Socket> {
        let (link, side) = self.unadopted.borrow_mut().remove(&stream.as_raw_fd()).expect("a simulated connection");
        Box::new(End { world, link, side, stand_in: Some(stream) })
    }

    pub fn block(&self, way: [&'static str; 2], until: Instant) {
        self.blocked.borrow_mut().insert(way, until);
    }

    fn blocked_until(&self, way: [&'static str; 2]) -> Option<Instant> {
        self.blocked.borrow().get(&way).copied().filter(|&until| until > Instant::now())
    }

    pub fn heal(&self) {
        self.blocked.borrow_mut().clear();
    }

    pub fn links_of(&self, name: &str) -> Vec<Rc<Link>> {
        let is_open =
            |link: &Link| link.reset_at.get().is_none() && link.pipes.iter().all(|pipe| !pipe.borrow().is_closed);
        let mut links = self.links.borrow_mut();
        links.retain(|link| link.upgrade().is_some_and(|link| is_open(&link)));
        links.iter().filter_map(Weak::upgrade).filter(|link| link.ends.contains(&name)).collect()
    }

    /// Drops the listener and the connections of a process that has died.
    pub fn unplug(&self, name: &str, noticed_after: Duration) {
        self.listeners.borrow_mut().retain(|_, (listener, _)| *listener != name);
        self.links_of(name).iter().for_each(|link| link.cut(noticed_after));
    }
}

impl Link {
    pub fn cut(&self, noticed_after: Duration) {
        self.reset_at.set(Some(Instant::now() + noticed_after));
        self.changed.notify_waiters();
    }

    pub fn stall(&self, time: Duration) {
        self.stalled_until.set(Instant::now() + time);
    }

    /// Calls `attempt` until it gives a result. Otherwise it may name a time at which to try again.
    async fn until<T>(&self, mut attempt: impl FnMut() -> Result<io::Result<T>, Option<Instant>>) -> io::Result<T> {
        loop {
            let retry_at = match self.reset_at.get() {
                Some(time) if time <= Instant::now() => return Err(ErrorKind::ConnectionReset.into()),
                Some(time) => Some(time),
                None => match attempt() {
                    Ok(result) => {
                        self.changed.notify_waiters();
                        return result;
                    }
                    Err(time) => time,
                },
            };
            match retry_at {
                Some(time) => _ = timeout_at(time, self.changed.notified()).await,
                None => self.changed.notified().await,
            }
        }
    }
}

struct End {
    world: Rc<World>,
    link: Rc<Link>,
    side: usize,
    /// `None` once it has been released.
    stand_in: Option<TcpStream>,
}

impl Socket for End {
    fn read<'a>(&'a mut self, buffer: &'a mut BytesMut) -> Wait<'a, io::Result<usize>> {
        let Self { world, link, side, .. } = &*self;
        Box::pin(link.until(move || {
            if let Some(until) = world.network.blocked_until([link.ends[1 - side], link.ends[*side]]) {
                return Err(Some(until));
            }
            let pipe = &mut *link.pipes[1 - side].borrow_mut();
            let Some((arrival, piece)) = pipe.pieces.front_mut() else {
                return if pipe.is_closed { Ok(Ok(0)) } else { Err(None) };
            };
            let arrival = link.stalled_until.get().max(*arrival);
            if arrival > Instant::now() {
                return Err(Some(arrival));
            }
            let count = piece.len().min(buffer.capacity() - buffer.len());
            buffer.extend_from_slice(&piece[..count]);
            piece.advance(count);
            pipe.pieces.pop_front_if(|(_, piece)| piece.is_empty());
            pipe.bytes -= count;
            world.note(link.ends[*side], format_args!("reads {count} bytes from {}", link.ends[1 - side]));
            Ok(Ok(count))
        }))
    }

    fn write_all<'a>(&'a mut self, buffer: &'a mut Vec<u8>) -> Wait<'a, io::Result<()>> {
        let Self { world, link, side, .. } = &*self;
        Box::pin(link.until(move || {
            let mut pipe = link.pipes[*side].borrow_mut();
            if link.pipes[1 - side].borrow().is_closed {
                return Ok(Err(ErrorKind::BrokenPipe.into()));
            } else if *side == SERVER && pipe.bytes >= link.window_bytes {
                return Err(None);
            }
            let mut rest = Bytes::copy_from_slice(buffer);
            pipe.bytes += rest.len();
            while !rest.is_empty() {
                let count = if world.one_in(4) { world.within(1..=rest.len()) } else { rest.len() };
                pipe.pieces.push_back((Instant::now() + world.delay(link.latency_ms), rest.split_to(count)));
            }
            buffer.clear();
            Ok(Ok(()))
        }))
    }

    fn release(&mut self) -> io::Result<TcpStream> {
        let stream = self.stand_in.take().expect("it is released once");
        self.world.network.unadopted.borrow_mut().insert(stream.as_raw_fd(), (self.link.clone(), self.side));
        Ok(stream)
    }
}

impl Drop for End {
    fn drop(&mut self) {
        self.link.pipes[self.side].borrow_mut().is_closed |= self.stand_in.is_some();
        self.link.changed.notify_waiters();
    }
}
