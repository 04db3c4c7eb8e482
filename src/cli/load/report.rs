//! What a run measured, for people and as JSON.

use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;
use indicatif::HumanCount;
use serde::Serialize;

use super::options::{Keys, Workload};

/// Durations in microseconds, to three significant digits.
pub struct Times(Histogram<u64>);

impl Default for Times {
    fn default() -> Self {
        Self(Histogram::new(3).expect("three digits are allowed"))
    }
}

impl Times {
    pub fn record(&mut self, time: Duration) {
        self.record_many(time, 1);
    }

    pub fn record_many(&mut self, time: Duration, count: u64) {
        self.0.record_n(time.as_micros() as u64, count).expect("the histogram grows to fit");
    }

    pub fn add(&mut self, other: &Self) {
        self.0.add(&other.0).expect("the histogram grows to fit");
    }

    pub fn summary(&self) -> Percentiles {
        let at = |quantile| self.0.value_at_quantile(quantile) as f64 / 1000.0;
        Percentiles { samples: self.0.len(), p50: at(0.5), p90: at(0.9), p99: at(0.99), p999: at(0.999), max: at(1.0) }
    }
}

/// In milliseconds.
#[derive(Serialize)]
pub struct Percentiles {
    pub samples: u64,
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

#[derive(Serialize)]
pub struct Report {
    pub server_version: String,
    pub table: String,
    pub workload: Workload,
    pub keys: Keys,
    pub connections: u16,
    pub batch: u16,
    pub seed: u64,
    pub target_rate: Option<u32>,
    pub seconds: f64,
    pub interrupted: bool,
    pub transactions: u64,
    pub transactions_per_second: f64,
    pub rows_changed: u64,
    pub rows_per_second: f64,
    /// Due at the fixed rate, but not sent by the end.
    pub unsent: u64,
    pub deadlock_retries: u64,
    pub lock_timeout_retries: u64,
    pub latency_ms: Percentiles,
    pub lag_ms: Option<Percentiles>,
    pub replica_caught_up: Option<bool>,
    pub bank_balanced: Option<bool>,
}

impl Report {
    /// What the run found wrong with the servers, if anything.
    pub fn verdict(&self) -> Result<(), &'static str> {
        if self.bank_balanced == Some(false) {
            return Err("the sum of the balances has changed");
        }
        if self.replica_caught_up == Some(false) {
            return Err("the replica did not catch up within --replica-timeout, so its true lag is higher");
        }
        Ok(())
    }
}

impl fmt::Display for Percentiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { p50, p90, p99, p999, max, .. } = self;
        write!(f, "p50 {p50:.2}  p90 {p90:.2}  p99 {p99:.2}  p99.9 {p999:.2}  max {max:.2}")
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rounded = |rate: f64| HumanCount(rate.round() as u64);
        let (transactions, rate) = (HumanCount(self.transactions), rounded(self.transactions_per_second));
        writeln!(f, "transactions  {transactions} in {:.1} s ({rate}/s)", self.seconds)?;
        writeln!(f, "rows changed  {} ({}/s)", HumanCount(self.rows_changed), rounded(self.rows_per_second))?;
        if self.unsent > 0 {
            writeln!(f, "unsent        {} (the rate was not reached)", HumanCount(self.unsent))?;
        }
        writeln!(f, "retries       {} deadlocks, {} lock timeouts", self.deadlock_retries, self.lock_timeout_retries)?;
        writeln!(f, "latency, ms   {}", self.latency_ms)?;
        if let Some(lag) = &self.lag_ms {
            writeln!(f, "lag, ms       {lag}")?;
        }
        if self.bank_balanced == Some(true) {
            writeln!(f, "bank          the sum of the balances is unchanged")?;
        }
        Ok(())
    }
}
