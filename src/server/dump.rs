//! Serves COM_BINLOG_DUMP: the binlog's events, a packet each, until either side ends it.

use std::os::fd::{BorrowedFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::RecvFlags;

use crate::accounts::{Access, Privileges};
use crate::binlog::{self, Binlog, DumpRequest, ProgressReports};
use crate::error::{Code, Error, Result};
use crate::mysql::{Responder, ResultSink, Upstream};
use crate::runtime;
use crate::sql::admin::Variables;

const LISTEN_INTERVAL: Duration = Duration::from_secs(1);
const SHORTEST_HEARTBEAT: Duration = Duration::from_millis(1);

/// Completes the command with the user variables that a replica sets before it.
pub fn request(
    file: &[u8],
    offset: u32,
    flags: u16,
    server_id: u32,
    connection_id: u32,
    variables: &Variables,
) -> Result<DumpRequest> {
    let get = |names: [&str; 2]| {
        names
            .iter()
            .filter_map(|name| variables.user.get(*name))
            .find(|value| !value.is_null())
            .map(ToString::to_string)
    };
    let invalid = |what: &str, text: &str| Error::new(Code::BINLOG_READ, format!("'{text:.64}' is not {what}"));
    let heartbeat = match get(["source_heartbeat_period", "master_heartbeat_period"]) {
        Some(text) => Duration::from_nanos(text.parse().map_err(|_| invalid("a period in nanoseconds", &text))?),
        None => Duration::ZERO,
    };
    let checksum = match get(["source_binlog_checksum", "master_binlog_checksum"]) {
        Some(text) if text.eq_ignore_ascii_case("CRC32") => Some(true),
        // NONE, or whatever a connector sets to show that it knows of checksums.
        Some(_) => Some(false),
        None => None,
    };
    let after = get(["epochline_after"; 2]).unwrap_or_default();
    Ok(DumpRequest {
        after: binlog::decode_after(&after).ok_or_else(|| invalid("a list of histories and epochs", &after))?,
        file: String::from_utf8_lossy(file).into_owned(),
        offset: offset.into(),
        flags,
        server_id,
        connection_id,
        heartbeat: (!heartbeat.is_zero()).then_some(heartbeat.max(SHORTEST_HEARTBEAT)),
        checksum,
        replica_uuid: get(["replica_uuid", "slave_uuid"]),
        reports_progress: variables.user.contains_key("epochline_reports_progress"),
        takes_gtids: variables.takes_gtids(),
        registration: None,
    })
}

/// `socket` is the responder's.
pub async fn stream(
    binlog: Option<&Arc<Binlog>>,
    mut request: DumpRequest,
    access: &Access,
    responder: &mut Responder,
    socket: RawFd,
) -> Result<()> {
    access.check_any(Privileges::REPLICATION_SLAVE)?;
    let upstream = responder.upstream();
    let binlog = binlog.ok_or_else(|| Error::new(Code::BINLOG_READ, "Binary log is not open"))?;
    let reports = (request.reports_progress && request.is_replica())
        .then(|| ProgressReports::new(binlog.clone(), request.server_id));
    binlog.seek(&mut request).await?;
    let mut dump = binlog.dump(request)?;
    // SAFETY: the responder owns the socket, and outlives this call.
    let socket = unsafe { BorrowedFd::borrow_raw(socket) };
    let send = async {
        // Asked for each event, so that none that is logged after a REVOKE goes out.
        let is_allowed = std::cell::Cell::new(true);
        let pass_on = |responder: &mut Responder, event: &[u8]| {
            is_allowed.set(is_allowed.get() && access.has_any(Privileges::REPLICATION_SLAVE));
            if is_allowed.get() {
                responder.event(event);
            }
        };
        while dump.next_events(|event| pass_on(responder, event)).await? && is_allowed.get() {
            responder.flush().await?;
        }
        if !is_allowed.get() {
            return Err(Error::new(Code::PRIVILEGE_NEEDED, "Access denied; REPLICATION SLAVE has been revoked"));
        }
        responder.end_of_stream();
        Ok(())
    };
    tokio::select! {
        biased;
        ended = send => ended,
        () = listen(socket, upstream, reports) => Err(Error::new(Code::CONNECTION_LOST, "The replica closed the connection")),
    }
}

/// Takes the reader's reports until it leaves, which no failed send would tell an idle dump without heartbeats.
async fn listen(socket: BorrowedFd<'_>, upstream: Upstream, mut reports: Option<ProgressReports>) {
    let mut bytes = vec![0; 4096];
    loop {
        runtime::sleep(LISTEN_INTERVAL).await;
        match rustix::net::recv(socket, &mut bytes[..], RecvFlags::DONTWAIT) {
            Ok((count @ 1.., _)) => {
                let Some(plain) = upstream.decode(&bytes[..count]) else { return };
                reports.iter_mut().for_each(|reports| reports.receive(&plain));
            }
            Err(Errno::AGAIN | Errno::INTR) => {}
            _ => return,
        }
    }
}
