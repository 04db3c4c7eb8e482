//! TCP over either backend.

use std::io;
use std::net::{Shutdown, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use bytes::BytesMut;
use rustix::net::SendFlags;
use socket2::{Domain, SockRef, Socket, Type};
use tokio::io::Interest;
use tokio_uring::buf::BoundedBuf;

use super::{Backend, sim};

const BACKLOG: i32 = 4096;

pub struct TcpListener(tokio::net::TcpListener);

impl TcpListener {
    /// Binds without SO_REUSEPORT, so that a second server on the port is refused. Needs no runtime.
    pub fn bind(address: SocketAddr) -> io::Result<std::net::TcpListener> {
        let socket = Self::reserve(address)?;
        SockRef::from(&socket).listen(BACKLOG).map(|()| socket)
    }

    /// As `bind`, but connections are refused until `from_std`.
    pub fn reserve(address: SocketAddr) -> io::Result<std::net::TcpListener> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.bind(&address.into())?;
        Ok(socket.into())
    }

    pub fn from_std(listener: std::net::TcpListener) -> io::Result<Self> {
        SockRef::from(&listener).listen(BACKLOG)?;
        listener.set_nonblocking(true)?;
        tokio::net::TcpListener::from_std(listener).map(Self)
    }

    /// The socket belongs to no core yet: hand it to one, and call [`TcpStream::from_std`] there.
    pub async fn accept(&self) -> io::Result<(std::net::TcpStream, SocketAddr)> {
        let (stream, peer) = self.0.accept().await?;
        Ok((stream.into_std()?, peer))
    }
}

/// A connection that stays on the core that made it.
///
/// Dropping a `read` or `write_all` future, say on a timeout, loses its bytes: drop the stream too.
pub struct TcpStream(Inner, Ownership);

#[derive(PartialEq)]
enum Ownership {
    Owned,
    Released,
}

enum Inner {
    Uring(tokio_uring::net::TcpStream),
    Epoll(tokio::net::TcpStream),
    Simulated(Box<dyn sim::Socket>),
}

impl TcpStream {
    pub async fn connect(host: &str, port: u16) -> io::Result<Self> {
        if let Some(machine) = sim::machine() {
            return Self::from_std(machine.connect(port).await?);
        }
        Self::from_std(tokio::net::TcpStream::connect((host, port)).await?.into_std()?)
    }

    pub fn from_std(stream: std::net::TcpStream) -> io::Result<Self> {
        if let Some(machine) = sim::machine() {
            return Ok(Self(Inner::Simulated(machine.adopt(stream)), Ownership::Owned));
        }
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_keepalive(true)?;
        let backend = Backend::current();
        stream.set_nonblocking(backend == Backend::Epoll)?;
        let inner = match backend {
            Backend::Uring => Inner::Uring(tokio_uring::net::TcpStream::from_std(stream)),
            Backend::Epoll => Inner::Epoll(tokio::net::TcpStream::from_std(stream)?),
        };
        Ok(Self(inner, Ownership::Owned))
    }

    /// Frees the socket for another core.
    pub fn into_std(mut self) -> io::Result<std::net::TcpStream> {
        if let Inner::Simulated(socket) = &mut self.0 {
            return socket.release();
        }
        let socket = self.fd().try_clone_to_owned()?;
        self.1 = Ownership::Released;
        Ok(socket.into())
    }

    /// Appends what has arrived to the spare capacity of `buffer`, which must have some.
    /// Returns the number of bytes, 0 once the peer has closed.
    pub async fn read(&mut self, buffer: &mut BytesMut) -> io::Result<usize> {
        debug_assert!(buffer.capacity() > buffer.len());
        match &mut self.0 {
            Inner::Uring(stream) => {
                let filled = buffer.len();
                let (result, slice) = stream.read(std::mem::take(buffer).slice(filled..)).await;
                *buffer = slice.into_inner();
                result
            }
            Inner::Epoll(stream) => tokio::io::AsyncReadExt::read_buf(stream, buffer).await,
            Inner::Simulated(socket) => socket.read(buffer).await,
        }
    }

    /// Sends all of `buffer` and leaves it empty.
    pub async fn write_all(&mut self, buffer: &mut Vec<u8>) -> io::Result<()> {
        if let Inner::Simulated(socket) = &mut self.0 {
            return socket.write_all(buffer).await;
        }
        // A reply nearly always fits the socket's buffer, and one send costs less than a trip through the ring.
        let mut sent = match rustix::net::send(self.fd(), buffer, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
            Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => 0,
            other => other?,
        };
        while sent < buffer.len() {
            sent += match &self.0 {
                Inner::Uring(stream) => {
                    let (result, slice) = stream.write(std::mem::take(buffer).slice(sent..)).submit().await;
                    *buffer = slice.into_inner();
                    result?
                }
                Inner::Epoll(stream) => {
                    stream.async_io(Interest::WRITABLE, || SockRef::from(stream).send(&buffer[sent..])).await?
                }
                Inner::Simulated(_) => unreachable!("it has sent above"),
            };
        }
        buffer.clear();
        Ok(())
    }

    fn fd(&self) -> BorrowedFd<'_> {
        match &self.0 {
            // SAFETY: the stream keeps its descriptor open for as long as `self` is borrowed.
            Inner::Uring(stream) => unsafe { BorrowedFd::borrow_raw(stream.as_raw_fd()) },
            Inner::Epoll(stream) => stream.as_fd(),
            Inner::Simulated(_) => unreachable!("a simulated socket needs no system call"),
        }
    }
}

impl Drop for TcpStream {
    fn drop(&mut self) {
        // An abandoned ring operation is not cancelled, and would keep the socket open.
        if !matches!(self.0, Inner::Simulated(_)) && self.1 == Ownership::Owned {
            let _ = SockRef::from(&self.fd()).shutdown(Shutdown::Both);
        }
    }
}
