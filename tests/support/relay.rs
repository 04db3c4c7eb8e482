//! Stand-ins for a source, on loopback. They pass a real one's packets on, and let a test see or damage the
//! events, or cut the link.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

pub const EVENT_TYPE: usize = 4;
pub const EVENT_HEADER_BYTES: usize = 19;
const EVENT_SIZE: std::ops::Range<usize> = 9..13;
const CHECKSUM_BYTES: usize = 4;

/// Serves one connection on the port that it returns. `edit` may change an event, but not its length.
pub fn start(source_port: u16, edit: impl FnMut(&mut [u8]) + Send + 'static) -> u16 {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        let (replica, _) = listener.accept().unwrap();
        drop(listener);
        let source = TcpStream::connect((Ipv4Addr::LOCALHOST, source_port)).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| {
                _ = io::copy(&mut &replica, &mut &source);
                _ = source.shutdown(Shutdown::Both);
            });
            _ = pass_packets(&source, &replica, edit);
            _ = replica.shutdown(Shutdown::Both);
        });
    });
    port
}

fn pass_packets(mut source: &TcpStream, mut replica: &TcpStream, mut edit: impl FnMut(&mut [u8])) -> io::Result<()> {
    loop {
        let mut header = [0; 4];
        source.read_exact(&mut header)?;
        let mut payload = vec![0; u32::from_le_bytes(header) as usize & 0xff_ffff];
        source.read_exact(&mut payload)?;
        if let [0, event @ ..] = &mut payload[..]
            && event.get(EVENT_SIZE) == Some(&(event.len() as u32).to_le_bytes())
        {
            edit(event);
        }
        replica.write_all(&[&header[..], &payload].concat())?;
    }
}

/// A way to a source that can be cut and mended. It closes when it is dropped.
pub struct Link {
    pub port: u16,
    /// The sockets of its connections; `None` while it is cut.
    sockets: Arc<Mutex<Option<Vec<Arc<TcpStream>>>>>,
}

impl Link {
    pub fn to(source_port: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let link = Self { port: listener.local_addr().unwrap().port(), sockets: Arc::new(Some(Vec::new()).into()) };
        let sockets = Arc::downgrade(&link.sockets);
        thread::spawn(move || {
            while let Ok((replica, _)) = listener.accept()
                && let Some(sockets) = sockets.upgrade()
            {
                if let Some(sockets) = &mut *sockets.lock().unwrap()
                    && let Ok(source) = TcpStream::connect((Ipv4Addr::LOCALHOST, source_port))
                {
                    let [replica, source] = [replica, source].map(Arc::new);
                    for (from, to) in [(replica.clone(), source.clone()), (source, replica)] {
                        sockets.push(from.clone());
                        thread::spawn(move || {
                            _ = to.set_nodelay(true);
                            _ = io::copy(&mut &*from, &mut &*to);
                            _ = to.shutdown(Shutdown::Both);
                        });
                    }
                }
            }
        });
        link
    }

    pub fn cut(&self) {
        self.sockets.lock().unwrap().take().iter().flatten().for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    }

    pub fn mend(&self) {
        self.sockets.lock().unwrap().get_or_insert_default();
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.cut();
        // Wakes the listener, which finds its sockets gone.
        self.sockets = Arc::default();
        _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

/// Makes a damaged event pass the checksum.
pub fn reseal(event: &mut [u8]) {
    let (covered, checksum) = event.split_at_mut(event.len() - CHECKSUM_BYTES);
    checksum.copy_from_slice(&crc32fast::hash(covered).to_le_bytes());
}
