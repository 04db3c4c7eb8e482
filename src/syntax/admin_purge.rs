//! What follows PURGE BINARY LOGS. There are no date functions, so its usual times are read here.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::cursor::Cursor;
use crate::error::{Code, Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Purge {
    To(String),
    /// Seconds since 1970.
    Before(u64),
    OlderThanSeconds(u64),
}

const UNITS: [(&str, u64); 5] = [("SECOND", 1), ("MINUTE", 60), ("HOUR", 3600), ("DAY", 86_400), ("WEEK", 604_800)];

pub(super) fn purge(cursor: &mut Cursor) -> Result<Purge> {
    if cursor.accept("TO") {
        return cursor.string().map(Purge::To);
    }
    cursor.expect("BEFORE")?;
    let purge = if let Some(text) = cursor.accept_string() {
        // The server's time zone is UTC.
        let time = text.parse::<DateTime>().and_then(|time| TimeZone::UTC.to_timestamp(time));
        let wrong = |_| Error::new(Code::TRUNCATED_VALUE, format!("Incorrect datetime value: '{text:.64}'"));
        Purge::Before(time.map_err(wrong)?.as_second().max(0) as u64)
    } else if cursor.accept("DATE_SUB (") {
        now(cursor)?;
        cursor.expect(",")?;
        let age = interval(cursor)?;
        cursor.expect(")")?;
        age
    } else {
        now(cursor)?;
        if cursor.accept("-") { interval(cursor)? } else { Purge::OlderThanSeconds(0) }
    };
    cursor.refuse("PURGE BINARY LOGS BEFORE ...", &["+", "-"])?;
    Ok(purge)
}

fn now(cursor: &mut Cursor) -> Result<()> {
    let is_now = cursor.accept_any(&["NOW ( )", "CURRENT_TIMESTAMP ( )", "CURRENT_TIMESTAMP"]);
    if is_now { Ok(()) } else { Err(cursor.unsupported("PURGE BINARY LOGS BEFORE")) }
}

fn interval(cursor: &mut Cursor) -> Result<Purge> {
    cursor.expect("INTERVAL")?;
    let count: u64 = cursor.number()?;
    let (_, unit_s) =
        UNITS.iter().find(|(unit, _)| cursor.accept(unit)).ok_or_else(|| cursor.unsupported("INTERVAL"))?;
    Ok(Purge::OlderThanSeconds(count.saturating_mul(*unit_s)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::{AdminStatement, parse_admin};

    #[test]
    fn times_are_read_or_refused() {
        for (text, expected) in [
            ("TO 'binlog.000002'", Ok(Purge::To("binlog.000002".into()))),
            ("BEFORE '1970-01-02 00:00:01'", Ok(Purge::Before(86_401))),
            ("BEFORE '1970-01-03'", Ok(Purge::Before(172_800))),
            ("BEFORE NOW()", Ok(Purge::OlderThanSeconds(0))),
            ("BEFORE now() - INTERVAL 2 HOUR", Ok(Purge::OlderThanSeconds(7200))),
            ("BEFORE DATE_SUB(CURRENT_TIMESTAMP, INTERVAL 1 DAY)", Ok(Purge::OlderThanSeconds(86_400))),
            ("BEFORE 'yesterday'", Err(1292)),
            ("BEFORE NOW() - INTERVAL 1 MONTH", Err(1235)),
            ("BEFORE NOW() + INTERVAL 1 DAY", Err(1235)),
            ("BEFORE CURDATE()", Err(1235)),
            ("", Err(1064)),
        ] {
            let parsed = parse_admin(&format!("PURGE BINARY LOGS {text}")).map_err(|error| error.code().0);
            assert_eq!(parsed, expected.map(|purge| Some(AdminStatement::PurgeLogs(purge))), "{text}");
        }
    }
}
