//! The command line of `epochline load`.

use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};
use serde::Serialize;

use crate::cli::CliResult;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Workload {
    /// Insert new rows
    Insert,
    /// Update rows by primary key
    Update,
    /// 50% reads, 30% updates, 10% inserts, 10% deletes
    Mixed,
    /// Move money between accounts, then check that none was lost
    Bank,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Keys {
    Uniform,
    Zipf,
}

#[derive(Clone, Debug, Args)]
pub struct Options {
    /// What each transaction does
    #[arg(long, value_enum, default_value_t = Workload::Mixed)]
    pub workload: Workload,
    /// How existing rows are chosen
    #[arg(long, value_enum, default_value_t = Keys::Uniform)]
    pub keys: Keys,
    /// The skew of --keys=zipf: row n is chosen in proportion to 1/n^S [default: 0.99]
    #[arg(long, value_name = "S", value_parser = exponent)]
    pub zipf_exponent: Option<f64>,
    /// Rows loaded before the run (none for the insert workload)
    #[arg(long, default_value_t = 100_000, value_parser = value_parser!(u64).range(2..=1 << 40))]
    pub rows: u64,
    /// Rows in a transaction; for the bank workload, transfers
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(1..=10_000))]
    pub batch: u16,
    /// Connections, each with one transaction at a time
    #[arg(long, default_value_t = 16, value_parser = value_parser!(u16).range(1..=1024))]
    pub connections: u16,
    /// How long to run: 30, 30s, 500ms, 5m or 1h
    #[arg(long, default_value = "10s", value_parser = duration)]
    pub duration: Duration,
    /// Transactions a second over all connections [default: flat out]
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    pub rate: Option<u32>,
    /// How long to wait for the replica, before and after the run
    #[arg(long, default_value = "60s", value_parser = duration)]
    pub replica_timeout: Duration,
    /// Seeds the choice of keys and values [default: random]
    #[arg(long)]
    pub seed: Option<u64>,
    /// Leave the run's tables on the server
    #[arg(long)]
    pub keep_tables: bool,
    /// Print the report as one JSON object
    #[arg(long)]
    pub json: bool,
}

impl Options {
    /// Refuses options that would have no effect.
    pub fn check(&self) -> CliResult<()> {
        if self.keys == Keys::Zipf && self.workload == Workload::Insert {
            return Err("--keys=zipf chooses among existing rows, and the insert workload only makes new ones".into());
        }
        if self.zipf_exponent.is_some() && self.keys != Keys::Zipf {
            return Err("--zipf-exponent needs --keys=zipf".into());
        }
        Ok(())
    }
}

fn exponent(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|s| (0.0..=10.0).contains(s)).ok_or("expected a number from 0 to 10")
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    const YEAR_SECONDS: f64 = 365.0 * 86_400.0;
    let (number, unit_seconds) = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0)]
        .into_iter()
        .find_map(|(unit, seconds)| Some((text.strip_suffix(unit)?, seconds)))
        .unwrap_or((text, 1.0));
    let seconds = number.parse::<f64>().ok().map(|number| number * unit_seconds);
    seconds
        .filter(|seconds| (0.001..=YEAR_SECONDS).contains(seconds))
        .map(Duration::from_secs_f64)
        .ok_or("expected a time from 1ms to a year, such as 30, 30s, 500ms or 5m")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_have_units_and_bounds() {
        assert_eq!(["2", "2s", "2000ms", "0.5m"].map(|text| duration(text).unwrap().as_secs()), [2, 2, 2, 30]);
        assert!(["0", "-1", "inf", "NaN", "1e30", "s", "3 days"].iter().all(|text| duration(text).is_err()));
    }
}
