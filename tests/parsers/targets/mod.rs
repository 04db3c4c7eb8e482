//! For each parser, a function that feeds it any bytes, and real inputs to start from. `tools/fuzz` shares them.

mod binlog;
mod machine;
mod sample;
mod storage;
mod text;
mod wire;

/// Ends a packet, a statement, an event or a record. The harness adds lengths and checksums, so
/// that a mutation gets past them.
const SEPARATOR: &[u8] = b"\n--\n";

type Seeds = Vec<Vec<u8>>;

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    pub seeds: fn() -> Seeds,
}

pub const TARGETS: &[Target] = &[
    Target { name: "login", run: wire::login, seeds: wire::login_seeds },
    Target { name: "requests", run: wire::requests, seeds: wire::request_seeds },
    Target { name: "replies", run: wire::replies, seeds: wire::reply_seeds },
    Target { name: "sql", run: text::sql, seeds: text::sql_seeds },
    Target { name: "arguments", run: text::arguments, seeds: text::argument_seeds },
    Target { name: "option-file", run: text::option_file, seeds: text::option_file_seeds },
    Target { name: "events", run: binlog::events, seeds: binlog::event_seeds },
    Target { name: "binlog-file", run: binlog::file, seeds: binlog::file_seeds },
    Target { name: "redo", run: storage::redo, seeds: storage::redo_seeds },
    Target { name: "checkpoint", run: storage::checkpoint, seeds: storage::checkpoint_seeds },
    Target { name: "backup", run: storage::backup, seeds: storage::checkpoint_seeds },
    Target { name: "json", run: storage::json, seeds: storage::json_seeds },
];

fn pieces(input: &[u8]) -> Vec<&[u8]> {
    let mut start = 0;
    let ends = memchr::memmem::find_iter(input, SEPARATOR).chain([input.len()]);
    ends.map(|end| &input[std::mem::replace(&mut start, end + SEPARATOR.len())..end]).collect()
}
