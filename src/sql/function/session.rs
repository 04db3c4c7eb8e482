//! Functions that read the statement's clock, draw random numbers, or leave something in the session.

use std::sync::LazyLock;

use super::{Args, Definition, define, int};
use crate::error::Result;
use crate::sql::call::Typing;
use crate::sql::cast::to_integer;
use crate::sql::shape::Shape;
use crate::syntax::checked_fraction;
use crate::value::temporal::MAX_FRACTION;
use crate::value::{ColumnType, DateTime, Datum, Rules, Value, Zone};

pub(super) const TABLE: &[Definition] = &[
    define("NOW,CURRENT_TIMESTAMP,LOCALTIME,LOCALTIMESTAMP", 0..=1, datetime, |args| {
        shown(args, args.rules.local_time())
    }),
    define("CURDATE,CURRENT_DATE", 0..=0, date, |args| shown(args, args.rules.local_time())),
    define("CURTIME,CURRENT_TIME", 0..=1, time, |args| shown(args, args.rules.local_time())),
    define("UTC_TIMESTAMP", 0..=1, datetime, utc),
    define("UTC_DATE", 0..=0, date, utc),
    define("UTC_TIME", 0..=1, time, utc),
    define("SYSDATE", 0..=1, datetime, |args| shown(args, args.rules.zone().local(Rules::LENIENT.unix_micros())))
        .volatile(),
    define("RAND", 0..=0, |_| Shape::DOUBLE, |_| Ok(Datum::Double(rand::random()))).volatile(),
    define("UUID", 0..=0, |it| it.text(36), |args| args.text(time_based_uuid().to_string())).volatile(),
    define(
        "LAST_INSERT_ID",
        1..=1,
        |_| Shape::UNSIGNED,
        |args| {
            let id = to_integer(&args[0], true, args.rules)?;
            args.rules.environment().inspect(|environment| environment.insert_id.set(Some(id as u64)));
            int(id)
        },
    )
    .volatile(),
];

fn fraction(typing: &Typing) -> u8 {
    typing.known_integer(0).unwrap_or(0).clamp(0, MAX_FRACTION.into()) as u8
}

fn datetime(typing: &Typing) -> Shape {
    Shape::computed(ColumnType::DateTime { fraction: fraction(typing) })
}

fn date(_: &Typing) -> Shape {
    Shape::computed(ColumnType::Date)
}

fn time(typing: &Typing) -> Shape {
    Shape::computed(ColumnType::Time { fraction: fraction(typing) })
}

fn shown<'a>(args: &Args<'a, '_>, now: DateTime) -> Result<Datum<'a>> {
    let fraction = checked_fraction(Some(args.int_or(0, 0)?.try_into().unwrap_or(u32::MAX)), "now")?;
    args.coerce(Value::DateTime(now.truncate(fraction), fraction))
}

fn utc<'a>(args: &Args<'a, '_>) -> Result<Datum<'a>> {
    shown(args, Zone::UTC.local(args.rules.unix_micros()))
}

/// Version 1, as in MySQL, with a random node. No two of a process have the same time.
fn time_based_uuid() -> uuid::Uuid {
    /// Tenths of a microsecond from 1582 to 1970.
    const UNIX_TICKS: u64 = 0x01b2_1dd2_1381_4000;
    static ORIGIN: LazyLock<(u16, [u8; 6])> = LazyLock::new(rand::random);
    static LATEST: parking_lot::Mutex<u64> = parking_lot::Mutex::new(0);
    let mut ticks = LATEST.lock();
    *ticks = (UNIX_TICKS + 10 * Rules::LENIENT.unix_micros() as u64).max(*ticks + 1);
    uuid::Builder::from_gregorian_timestamp(*ticks, ORIGIN.0, &ORIGIN.1).into_uuid()
}
