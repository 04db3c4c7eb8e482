//! What a conversion needs to know of its session: strictness, the time zone, the clock, and where warnings go.

use std::cell::{Cell, RefCell};
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use super::{Collation, DateTime, SqlMode, Value, Zone};
use crate::error::{Error, Result};
use crate::runtime;

/// MySQL's `max_error_count`. Further warnings are only counted.
const KEPT_WARNINGS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Level {
    Note,
    Warning,
    Error,
}

/// The session variables that conversions depend on.
#[derive(Clone, Debug)]
pub struct Settings {
    pub zone: Zone,
    pub mode: SqlMode,
    /// Of literals.
    pub collation: Collation,
    /// `sql_notes`.
    pub keeps_notes: bool,
    /// `timestamp`: microseconds since 1970 at which the clock stands still.
    pub clock: Option<i64>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            zone: Zone::UTC,
            mode: SqlMode::DEFAULT,
            collation: Collation::Utf8mb4AiCi,
            keeps_notes: true,
            clock: None,
        }
    }
}

/// A session's side of [`Rules`].
#[derive(Default)]
pub struct Environment {
    settings: RefCell<Settings>,
    /// Microseconds since 1970. Read when first needed, then the same for the whole statement.
    now: Cell<Option<i64>>,
    warnings: RefCell<Vec<(Level, Error)>>,
    warning_count: Cell<u64>,
    /// The warnings that no answer has counted yet.
    unreported: Cell<u64>,
    /// Of the statement before: all warnings, and the errors among them.
    earlier_counts: Cell<(u64, u64)>,
    /// What `LAST_INSERT_ID(n)` was given in this statement.
    pub insert_id: Cell<Option<u64>>,
}

impl Environment {
    /// Forgets the last statement's clock and warnings.
    #[inline]
    pub fn begin_statement(&self) {
        self.now.set(None);
        self.unreported.set(0);
        self.insert_id.set(None);
        let errors = self.warnings.borrow_mut().drain(..).filter(|(level, _)| *level == Level::Error).count();
        self.earlier_counts.set((self.warning_count.replace(0), errors as u64));
    }

    pub fn configure(&self, settings: Settings) {
        self.settings.replace(settings);
    }

    /// `@@warning_count` and `@@error_count`.
    pub fn earlier_counts(&self) -> (u64, u64) {
        self.earlier_counts.get()
    }

    /// A statement that `writes` is strict if `sql_mode` is.
    #[inline]
    pub fn rules(&self, writes: bool) -> Rules<'_> {
        Rules { strict: writes && self.settings.borrow().mode.is_strict(), environment: Some(self) }
    }

    #[cold]
    pub fn report(&self, level: Level, error: Error) {
        self.unreported.update(|count| count + 1);
        if self.warning_count.replace(self.warning_count.get() + 1) < KEPT_WARNINGS as u64 {
            self.warnings.borrow_mut().push((level, error));
        }
    }

    #[inline]
    pub fn warning_count(&self) -> u64 {
        self.warning_count.get()
    }

    /// The count for an answer. That of SHOW WARNINGS has none.
    #[inline]
    pub fn take_unreported(&self) -> u64 {
        self.unreported.take()
    }

    /// Those of a statement that has run elsewhere.
    pub fn replace_warnings(&self, warnings: Vec<(Level, Error)>, count: u64) {
        self.warnings.replace(warnings);
        self.warning_count.set(count);
    }

    pub fn warnings(&self) -> Vec<(Level, Error)> {
        self.warnings.borrow().clone()
    }
}

/// Without an environment, the zone is UTC and warnings are dropped.
#[derive(Clone, Copy, Default)]
pub struct Rules<'a> {
    /// Whether what would be a warning is an error.
    pub strict: bool,
    environment: Option<&'a Environment>,
}

impl<'a> Rules<'a> {
    pub const STRICT: Self = Self { strict: true, environment: None };
    pub const LENIENT: Self = Self { strict: false, environment: None };

    #[inline]
    pub fn lenient(self) -> Self {
        Self { strict: false, ..self }
    }

    pub fn strict(self) -> Self {
        Self { strict: true, ..self }
    }

    pub fn environment(self) -> Option<&'a Environment> {
        self.environment
    }

    /// An error if strict, else a warning.
    #[cold]
    pub fn complain(self, error: Error) -> Result<()> {
        if self.strict {
            return Err(error);
        }
        self.warn(error);
        Ok(())
    }

    /// Complains, and yields NULL.
    #[cold]
    pub fn give_up(self, error: Error) -> Result<Value> {
        self.complain(error).map(|()| Value::Null)
    }

    pub fn warn(self, error: Error) {
        self.environment.inspect(|environment| environment.report(Level::Warning, error));
    }

    pub fn note(self, error: Error) {
        self.environment.filter(|it| it.settings.borrow().keeps_notes).inspect(|it| it.report(Level::Note, error));
    }

    #[inline]
    pub fn warning_count(self) -> u64 {
        self.environment.map_or(0, Environment::warning_count)
    }

    #[inline]
    pub fn mode(self) -> SqlMode {
        self.environment.map_or_else(SqlMode::default, |environment| environment.settings.borrow().mode)
    }

    /// Of literals.
    pub fn collation(self) -> Collation {
        self.environment.map_or(Collation::Utf8mb4AiCi, |environment| environment.settings.borrow().collation)
    }

    /// Whether `sql_mode` lets a date have the zeros that it has.
    pub fn allows(self, date: DateTime) -> bool {
        !date.has_zero_part()
            || !self.mode().has(if date.is_zero() { SqlMode::NO_ZERO_DATE } else { SqlMode::NO_ZERO_IN_DATE })
    }

    pub fn zone(self) -> Zone {
        self.environment.map_or(Zone::UTC, |environment| environment.settings.borrow().zone.clone())
    }

    /// When the statement began, in microseconds since 1970.
    pub fn unix_micros(self) -> i64 {
        let read = || runtime::time_of_day().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as i64;
        let Some(Environment { now, settings, .. }) = self.environment else { return read() };
        now.set(now.get().or(settings.borrow().clock).or_else(|| Some(read())));
        now.get().unwrap_or_default()
    }

    /// When the statement began, in the session's zone.
    pub fn local_time(self) -> DateTime {
        self.zone().local(self.unix_micros())
    }

    /// `NOW(fraction)`.
    pub fn now(self, fraction: u8) -> Value {
        Value::DateTime(self.local_time().truncate(fraction), fraction)
    }
}
