//! The server's log on standard error: one line for each event, whatever users have put in its fields.

use std::io::{self, IsTerminal, Write};

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::debug_fn;
use tracing_subscriber::prelude::*;

use crate::inert;
use crate::server::Reporting;

pub fn start(reporting: &Reporting) {
    let log = tracing_subscriber::fmt().with_target(false).log_internal_errors(false);
    let log = log.with_max_level(reporting.log_level.unwrap_or(tracing::Level::INFO));
    // Raft's own account of every failed call would bury the one line that says what a node waits for.
    let quiet_raft = Targets::new().with_default(LevelFilter::TRACE).with_target("openraft", LevelFilter::OFF);
    if reporting.logs_json {
        return log.json().flatten_event(true).with_writer(|| JsonLines).finish().with(quiet_raft).init();
    }
    let fields = debug_fn(|line, field, value| {
        if field.name() != "message" {
            write!(line, "{field}=")?;
        }
        line.write_str(&inert::text(&format!("{value:?}")))
    });
    log.fmt_fields(fields.delimited(" "))
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .finish()
        .with(quiet_raft)
        .init();
}

/// Is given whole lines.
struct JsonLines;

impl Write for JsonLines {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(inert::json(&String::from_utf8_lossy(line)).as_bytes()).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
