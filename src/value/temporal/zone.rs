//! Time zones: `SYSTEM`, which is UTC, an offset, or a name from the system's zone files or, failing those, the built-in copy.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::{DateTime, SECOND};
use crate::error::{Code, Error, Result};

#[derive(Clone, Debug, Default)]
pub enum Zone {
    #[default]
    System,
    /// Seconds east of UTC.
    Fixed(i32),
    Named(Arc<str>, TimeZone),
}

/// The seconds of `+hh:mm`, within MySQL's range.
pub(super) fn parse_offset(text: &[u8]) -> Option<i32> {
    let (sign, digits) = text.split_first().filter(|(sign, _)| matches!(sign, b'+' | b'-'))?;
    let (hours, minutes) = str::from_utf8(digits).ok()?.split_once(':')?;
    let (hours, minutes) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok().filter(|&minutes| minutes < 60)?);
    let minutes = (i32::from(hours) * 60 + i32::from(minutes)) * if *sign == b'-' { -1 } else { 1 };
    (-839..=840).contains(&minutes).then_some(minutes * 60)
}

impl serde::Serialize for Zone {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.name())
    }
}

impl<'de> serde::Deserialize<'de> for Zone {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::find(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

impl Zone {
    pub const UTC: Self = Self::Fixed(0);

    pub fn find(name: &str) -> Result<Self> {
        if name.eq_ignore_ascii_case("SYSTEM") {
            return Ok(Self::System);
        }
        let named = || TimeZone::get(name).ok().and_then(|zone| Some(Self::Named(zone.iana_name()?.into(), zone)));
        let unknown = || Error::new(Code::UNKNOWN_TIME_ZONE, format!("Unknown or incorrect time zone: '{name:.64}'"));
        parse_offset(name.as_bytes()).map(Self::Fixed).or_else(named).ok_or_else(unknown)
    }

    pub fn name(&self) -> String {
        match self {
            Self::Fixed(seconds) => {
                format!(
                    "{}{:02}:{:02}",
                    if *seconds < 0 { '-' } else { '+' },
                    seconds.abs() / 3600,
                    seconds.abs() / 60 % 60
                )
            }
            Self::System => "SYSTEM".into(),
            Self::Named(name, _) => name.to_string(),
        }
    }

    /// A name that means the same on another machine, as SYSTEM does not. An offset needs no zone files there.
    pub fn portable_name(&self, unix_micros: i64) -> String {
        let Self::Named(_, zone) = self else { return self.name() };
        let offset = Timestamp::from_microsecond(unix_micros).map_or(0, |at| zone.to_offset(at).seconds());
        let name = zone.iana_name().filter(|_| zone.following(Timestamp::UNIX_EPOCH).next().is_some());
        name.map_or_else(|| Self::Fixed(offset).name(), Into::into)
    }

    /// What the zone's clocks show at a moment.
    pub fn local(&self, unix_micros: i64) -> DateTime {
        let offset = match self {
            Self::System => 0,
            Self::Fixed(seconds) => *seconds,
            Self::Named(_, zone) => {
                Timestamp::from_microsecond(unix_micros).map_or(0, |at| zone.to_offset(at).seconds())
            }
        };
        DateTime::from_unix_micros(unix_micros + i64::from(offset) * SECOND).unwrap_or_default()
    }

    /// The first moment when the clocks show `local`, or as the error the moment when they skipped it.
    pub fn moment(&self, local: DateTime) -> Result<i64, i64> {
        let at = |seconds: i32| local.unix_micros() - i64::from(seconds) * SECOND;
        let zone = match self {
            Self::System => return Ok(at(0)),
            Self::Fixed(seconds) => return Ok(at(*seconds)),
            Self::Named(_, zone) => zone,
        };
        let Ok(naive) = Timestamp::from_microsecond(at(0)) else { return Ok(at(0)) };
        match zone.to_ambiguous_timestamp(Offset::UTC.to_datetime(naive)).offset() {
            AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Fold { before: offset, .. } => {
                Ok(at(offset.seconds()))
            }
            AmbiguousOffset::Gap { after, .. } => {
                let before_gap = Timestamp::from_microsecond(at(after.seconds())).unwrap_or(naive);
                Err(zone.following(before_gap).next().map_or(naive, |change| change.timestamp()).as_microsecond())
            }
        }
    }
}
