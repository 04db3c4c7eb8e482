//! One fuzz target for all parsers, so that the server is linked once. `PARSER` chooses among them.

#![no_main]

#[path = "../../../tests/parsers/targets/mod.rs"]
mod targets;

use std::path::PathBuf;
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use targets::{TARGETS, Target};

static CHOSEN: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("PARSER").unwrap_or_default();
    let names: Vec<_> = TARGETS.iter().map(|target| target.name).collect();
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| panic!("set PARSER to one of {names:?}"))
});

fn write_seeds() {
    if let Some(corpus) = std::env::var_os("SEED_FOLDER").map(PathBuf::from) {
        for (number, seed) in (CHOSEN.seeds)().iter().enumerate() {
            std::fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
        }
    }
}

fuzz_target!(init: write_seeds(), |input: &[u8]| (CHOSEN.run)(input));
