//! The bodies of the events that carry no rows.

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use bytes::BufMut;

use super::event::{CHECKSUM_BYTES, HEADER_BYTES, Header, kind, malformed};
use super::query_status;
use crate::epoch::{Epoch, Original};
use crate::error::{Error, Result};
use crate::mysql::{Put, Reader, SERVER_VERSION};
use crate::schema::DdlSettings;
use crate::value::Charset;

/// The length of the fixed part of each event type's body, from type 1 on, as MySQL 8.4 announces them.
const POST_HEADER_BYTES: [u8; 42] = [
    0, 13, 0, 8, 0, 0, 0, 0, 4, 0, 4, 0, 0, 0, 99, 0, 4, 26, 8, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 10, 10, 10, 42, 42, 0,
    18, 52, 0, 10, 40, 0, 0,
];
const CRC32: u8 = 1;

pub fn format_description(out: &mut Vec<u8>) {
    out.put_u16_le(4);
    let version_at = out.len();
    out.extend(SERVER_VERSION.as_bytes());
    out.resize(version_at + 50, 0);
    // A creation time would tell readers to roll back and drop temporary tables, and we have neither to clear.
    out.put_u32_le(0);
    out.push(HEADER_BYTES as u8);
    out.extend(POST_HEADER_BYTES);
    out.push(CRC32);
}

/// Whether the events after this format description, which ends in a checksum field itself, have checksums.
pub fn checksum_follows(body: &[u8]) -> Result<bool> {
    match (body.first_chunk(), body.iter().nth_back(CHECKSUM_BYTES)) {
        (Some([4, 0]), Some(&algorithm @ (0 | CRC32))) => Ok(algorithm == CRC32),
        _ => Err(malformed("the format description names an unknown binlog version or checksum")),
    }
}

pub fn rotate(file: &str, offset: u64) -> Vec<u8> {
    [&offset.to_le_bytes()[..], file.as_bytes()].concat()
}

pub fn decode_rotate(body: &[u8]) -> Result<(&str, u64)> {
    let (offset, file) = body.split_first_chunk().ok_or_else(|| malformed("a rotate event is too short"))?;
    // The name goes into `ndb_apply_status.log_name`.
    let file = str::from_utf8(file).ok().filter(|file| (1..=255).contains(&file.len()));
    Ok((file.ok_or_else(|| malformed("a rotate event names no valid file"))?, u64::from_le_bytes(*offset)))
}

pub fn heartbeat_v2(file: &str, offset: u64) -> Vec<u8> {
    let (mut body, mut position) = (vec![1], Vec::new());
    body.put_counted(file.as_bytes());
    position.put_varint(offset);
    body.push(2);
    body.put_counted(&position);
    body.push(0);
    body
}

/// Opens a transaction. `sequence` counts them in each file from 1, and it waits for all up to `depends_on`.
pub fn anonymous_gtid([depends_on, sequence]: [u64; 2], is_rows: bool, commit_time_us: u64, out: &mut Vec<u8>) {
    const LOGICAL_CLOCK: u8 = 2;
    out.push(u8::from(!is_rows));
    out.extend([0; 24]);
    out.push(LOGICAL_CLOCK);
    out.put_u64_le(depends_on);
    out.put_u64_le(sequence);
    out.put_uint_le(commit_time_us, 7);
}

/// When a transaction was committed, from its first event: to the microsecond if that is a GTID event that says so.
pub fn commit_time(event: &[u8]) -> Option<SystemTime> {
    const TIME_AT: usize = HEADER_BYTES + 42;
    const TIME_MASK: u64 = (1 << 55) - 1;
    let header = Header::decode(event).ok()?;
    let exact = event.get(TIME_AT..).filter(|_| kind::is_gtid(header.kind)).and_then(|rest| Reader(rest).uint(7).ok());
    let is_plausible = |us: &u64| (us / 1_000_000).abs_diff(header.timestamp.into()) < 86_400;
    let time_us =
        exact.map(|us| us & TIME_MASK).filter(is_plausible).unwrap_or(u64::from(header.timestamp) * 1_000_000);
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_micros(time_us))
}

const LOST_OF: &str = " of history ";
const LOST_UP_TO: &str = " up to epoch ";

/// A replica that skips the incident goes on after `last_lost`.
pub fn incident(cause: &str, last_lost: Original, out: &mut Vec<u8>) {
    const LOST_EVENTS: u16 = 1;
    let Original { history, epoch: Epoch(epoch) } = last_lost;
    let message = format!("{cause}; changes may be lost{LOST_OF}{history:032x}{LOST_UP_TO}{epoch}");
    out.put_u16_le(LOST_EVENTS);
    out.push(message.len() as u8);
    out.extend(message.as_bytes());
}

pub fn decode_incident(body: &[u8]) -> String {
    String::from_utf8_lossy(body.get(3..).unwrap_or_default()).into_owned()
}

/// `None` if the incident is not Epochline's. The history is 0 if it names none.
pub fn last_lost_epoch(body: &[u8]) -> Option<Original> {
    let message = decode_incident(body);
    let (front, epoch) = message.rsplit_once(LOST_UP_TO)?;
    let history = front.rsplit_once(LOST_OF).and_then(|(_, history)| u128::from_str_radix(history, 16).ok());
    Some(Original { history: history.unwrap_or(0), epoch: Epoch(epoch.parse().ok()?) })
}

pub struct Query<'a> {
    pub database: &'a [u8],
    pub sql: &'a [u8],
}

impl<'a> Query<'a> {
    pub fn encode(&self, out: &mut Vec<u8>) {
        self.encode_with(&DdlSettings::default(), out);
    }

    /// The event's header must carry the whole seconds of the settings' time.
    pub fn encode_with(&self, settings: &DdlSettings, out: &mut Vec<u8>) {
        let status = query_status::encode(settings);
        out.extend([0; 8]); // thread id and execution time
        out.push(self.database.len() as u8);
        out.put_u16_le(0); // error code
        out.put_u16_le(status.len() as u16);
        out.extend(status);
        out.put_terminated(self.database);
        out.extend(self.sql);
    }

    pub fn decode(body: &'a [u8]) -> Result<Self> {
        Self::split(body).map(|(query, _)| query)
    }

    /// The settings of the session that issued the statement at the time in its event's header.
    pub fn settings(body: &'a [u8], timestamp: u32) -> Result<DdlSettings> {
        query_status::Session::decode(Self::split(body)?.1, timestamp)?.into_settings()
    }

    /// Whether that session's `auto_increment_increment` and `auto_increment_offset` were both 1.
    pub fn numbers_by_one(body: &'a [u8]) -> Result<bool> {
        Ok(query_status::Session::decode(Self::split(body)?.1, 0)?.numbers_by_one)
    }

    /// The statement, which is logged in its client's character set.
    pub fn text(body: &'a [u8]) -> Result<Cow<'a, str>> {
        let (Self { sql, .. }, status) = Self::split(body)?;
        let id = query_status::Session::decode(status, 0)?.client_collation_id;
        let charset = Charset::from_collation_id(id).or(sql.is_ascii().then_some(Charset::Ascii));
        charset
            .ok_or_else(|| Error::unsupported(format_args!("statements in the character set of collation {id}")))?
            .decode(sql)
    }

    fn split(body: &'a [u8]) -> Result<(Self, &'a [u8])> {
        let read = |mut body: Reader<'a>| {
            body.take(8)?;
            let (database_bytes, _error_code, status_bytes) = (body.u8()?, body.u16()?, body.u16()?);
            let status = body.take(status_bytes.into())?;
            let (database, _) = (body.take(database_bytes.into())?, body.u8()?);
            Ok((Self { database, sql: body.rest() }, status))
        };
        read(Reader(body)).map_err(|_: Error| malformed("a query event ends too soon"))
    }
}
