//! A stand-in for a source that serves a recorded binlog file. A real server answers all that precedes the dump.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::thread;

use super::relay::reseal;
use crate::common::Server;

const FILE: &str = "binlog.000001";
const BINLOG_DUMP: u8 = 0x12;

/// Starts `replica` on the file, which is served once. Returns where it ends, if not in a rotation.
pub fn follow(replica: &Server, host: &Server, file: Vec<u8>) -> (String, u64) {
    let (listener, host_port) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap(), host.port);
    let port = listener.local_addr().unwrap().port();
    let last = events(&file).last().unwrap();
    let end = file.len() - if last[4] == 4 { last.len() } else { 0 };
    thread::spawn(move || {
        let (client, host) =
            (listener.accept().unwrap().0, TcpStream::connect((Ipv4Addr::LOCALHOST, host_port)).unwrap());
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &host, &mut &client));
            _ = serve(&client, &host, &file);
            _ = host.shutdown(Shutdown::Both);
        });
    });
    replica.point_at(host, &(FILE.into(), 4));
    replica.run(&format!("CHANGE REPLICATION SOURCE TO SOURCE_PORT={port}, SOURCE_LOG_FILE='{FILE}'"));
    replica.run("START REPLICA");
    (FILE.into(), end as u64)
}

fn events(file: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = &file[4..];
    std::iter::from_fn(move || rest.split_off(..u32::from_le_bytes(rest.get(9..13)?.try_into().unwrap()) as usize))
}

fn serve(mut client: &TcpStream, mut host: &TcpStream, file: &[u8]) -> io::Result<()> {
    loop {
        let mut header = [0; 4];
        client.read_exact(&mut header)?;
        let mut payload = vec![0; u32::from_le_bytes(header) as usize & 0xff_ffff];
        client.read_exact(&mut payload)?;
        if header[3] != 0 || payload[0] != BINLOG_DUMP {
            host.write_all(&[&header[..], &payload].concat())?;
            continue;
        }
        let mut rotate = [&[0; 19][..], &4u64.to_le_bytes(), FILE.as_bytes(), &[0; 4]].concat();
        (rotate[4], rotate[9]) = (4, rotate.len() as u8);
        reseal(&mut rotate);
        let packet = |(at, event): (usize, &[u8])| {
            [&((event.len() + 1) as u32 | ((at + 1) as u32) << 24).to_le_bytes()[..], &[0], event].concat()
        };
        client.write_all(
            &[&rotate[..]].into_iter().chain(events(file)).enumerate().flat_map(packet).collect::<Vec<_>>(),
        )?;
    }
}
