//! One fuzz target for all parsers, so that the server is linked once. `PARSER` chooses among them.

#![no_main]

mod binlog;
mod machine;
mod sample;
mod storage;
mod text;
mod wire;

use std::path::PathBuf;
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;

/// Ends a packet, a statement, an event or a record. The harness adds lengths and checksums, so
/// that a mutation gets past them.
const SEPARATOR: &[u8] = b"\n--\n";

type Seeds = Vec<Vec<u8>>;

struct Parser(&'static str, fn(&[u8]), fn() -> Seeds);

const PARSERS: &[Parser] = &[
    Parser("login", wire::login, wire::login_seeds),
    Parser("requests", wire::requests, wire::request_seeds),
    Parser("replies", wire::replies, wire::reply_seeds),
    Parser("sql", text::sql, text::sql_seeds),
    Parser("arguments", text::arguments, text::argument_seeds),
    Parser("option-file", text::option_file, text::option_file_seeds),
    Parser("events", binlog::events, binlog::event_seeds),
    Parser("binlog-file", binlog::file, binlog::file_seeds),
    Parser("redo", storage::redo, storage::redo_seeds),
    Parser("checkpoint", storage::checkpoint, storage::checkpoint_seeds),
    Parser("backup", storage::backup, storage::checkpoint_seeds),
    Parser("json", storage::json, storage::json_seeds),
];

static CHOSEN: LazyLock<&Parser> = LazyLock::new(|| {
    let name = std::env::var("PARSER").unwrap_or_default();
    let names: Vec<_> = PARSERS.iter().map(|parser| parser.0).collect();
    PARSERS.iter().find(|parser| parser.0 == name).unwrap_or_else(|| panic!("set PARSER to one of {names:?}"))
});

fn pieces(input: &[u8]) -> Vec<&[u8]> {
    let mut start = 0;
    let ends = memchr::memmem::find_iter(input, SEPARATOR).chain([input.len()]);
    ends.map(|end| &input[std::mem::replace(&mut start, end + SEPARATOR.len())..end]).collect()
}

fn write_seeds() {
    if let Some(corpus) = std::env::var_os("SEED_FOLDER").map(PathBuf::from) {
        for (number, seed) in CHOSEN.2().iter().enumerate() {
            std::fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
        }
    }
}

fuzz_target!(init: write_seeds(), |input: &[u8]| CHOSEN.1(input));
