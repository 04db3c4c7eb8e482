//! The status variables of a query event: each a code and a value whose length follows from the code.

use bytes::BufMut;

use super::event::malformed;
use crate::error::{Error, Result};
use crate::mysql::Reader;
use crate::schema::DdlSettings;
use crate::value::temporal::SECOND;
use crate::value::{Collation, SqlMode, Zone};

const FLAGS: u8 = 0;
const SQL_MODE: u8 = 1;
/// The increment and the offset.
const AUTO_INCREMENT: u8 = 3;
/// The client's, the connection's and the server's.
const COLLATIONS: u8 = 4;
const TIME_ZONE: u8 = 5;
const CATALOG: u8 = 6;
const INVOKER: u8 = 11;
const DATABASES: u8 = 12;
const MICROSECONDS: u8 = 13;
const EXPLICIT_TIMESTAMP_DEFAULTS: u8 = 16;
const UTF8MB4_DEFAULT: u8 = 18;
const FIXED_BYTES: [(u8, usize); 5] = [(FLAGS, 4), (7, 2), (8, 2), (9, 8), (10, 4)];

pub(super) fn encode(settings: &DdlSettings) -> Vec<u8> {
    let (mut status, utf8mb4) = (vec![FLAGS, 0, 0, 0, 0, SQL_MODE], Collation::Utf8mb4AiCi.id());
    // So that a reader without NDB makes the table in its own engine.
    status.put_u64_le(settings.sql_mode.0 & !SqlMode::NO_ENGINE_SUBSTITUTION.0);
    status.extend([CATALOG, 3, b's', b't', b'd', COLLATIONS]);
    [utf8mb4, utf8mb4, settings.server_collation.id()].into_iter().for_each(|id| status.put_u16_le(id));
    if settings.now_us != 0 {
        status.extend([TIME_ZONE, settings.time_zone.len() as u8]);
        status.extend(settings.time_zone.as_bytes());
        status.push(MICROSECONDS);
        status.put_uint_le((settings.now_us % SECOND) as u64, 3);
    }
    status.push(UTF8MB4_DEFAULT);
    status.put_u16_le(utf8mb4);
    status
}

/// What a query event says of its session.
pub(super) struct Session {
    settings: DdlSettings,
    /// That of the statement's text.
    pub client_collation_id: u16,
    pub numbers_by_one: bool,
    has_implicit_timestamp_defaults: bool,
}

impl Session {
    pub fn decode(status: &[u8], timestamp: u32) -> Result<Self> {
        let settings = DdlSettings { now_us: i64::from(timestamp) * SECOND, ..DdlSettings::default() };
        let mut session = Self {
            settings,
            client_collation_id: Collation::Utf8mb4AiCi.id(),
            numbers_by_one: true,
            has_implicit_timestamp_defaults: false,
        };
        read(Reader(status), &mut session).map_err(|_| malformed("a query event's status variables end too soon"))?;
        Ok(session)
    }

    pub fn into_settings(self) -> Result<DdlSettings> {
        if self.has_implicit_timestamp_defaults {
            return Err(Error::unsupported("TIMESTAMP columns made with explicit_defaults_for_timestamp=OFF"));
        }
        Zone::find(&self.settings.time_zone).map(|_| self.settings)
    }
}

/// All that matters here comes before the first code that is unknown.
fn read(mut status: Reader, session: &mut Session) -> Result<()> {
    let settings = &mut session.settings;
    let little_endian = |bytes: &[u8]| bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte));
    while let Ok(code) = status.u8() {
        match code {
            SQL_MODE => settings.sql_mode = SqlMode(little_endian(status.take(8)?)),
            AUTO_INCREMENT => session.numbers_by_one = [status.u16()?, status.u16()?] == [1, 1],
            COLLATIONS => {
                session.client_collation_id = status.u16()?;
                let server = Collation::from_id(little_endian(&status.take(4)?[2..]) as u16);
                settings.server_collation = server.unwrap_or(settings.server_collation);
            }
            TIME_ZONE => settings.time_zone = String::from_utf8_lossy(short_string(&mut status)?).into(),
            MICROSECONDS => settings.now_us += little_endian(status.take(3)?) as i64 % SECOND,
            EXPLICIT_TIMESTAMP_DEFAULTS => session.has_implicit_timestamp_defaults = status.u8()? == 0,
            CATALOG => short_string(&mut status).map(drop)?,
            INVOKER => (0..2).try_for_each(|_| short_string(&mut status).map(drop))?,
            DATABASES => {
                // A greater count stands for too many to list.
                let count = Some(status.u8()?).filter(|&count| count <= 16).unwrap_or(0);
                (0..count).try_for_each(|_| status.terminated().map(drop))?;
            }
            _ => match FIXED_BYTES.iter().find(|(known, _)| *known == code) {
                Some(&(_, bytes)) => status.take(bytes).map(drop)?,
                None => break,
            },
        }
    }
    Ok(())
}

fn short_string<'a>(status: &mut Reader<'a>) -> Result<&'a [u8]> {
    let length = status.u8()?;
    status.take(length.into())
}
