//! Properties of the codecs: what is written reads back, where possible through an independent reader.

#[path = "../common/mod.rs"]
mod common;

mod binlog;
mod refusals;
mod rows;
mod storage;
mod tables;
mod wire;

use proptest::test_runner::{Config, RngSeed};

/// Every run tries the same cases.
fn cases(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
