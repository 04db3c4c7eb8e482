//! Progress, on standard error.

use std::io::Write;
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

use crate::inert;

/// Says what a command is about to do, or what its user should know.
pub fn tell(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{}", inert::text(&line.to_string()));
}

/// Prints a command's result on standard output: as JSON, or as a sentence.
pub fn conclude(as_json: bool, json: serde_json::Value, sentence: &str) -> super::CliResult<()> {
    let text = if as_json { inert::json(&json.to_string()).into_owned() } else { sentence.into() };
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

/// It is drawn only on a terminal.
pub fn bar(label: &'static str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} [{bar:20}] {elapsed:>3} {msg}").expect("the template is valid");
    let bar = ProgressBar::new(length).with_style(style.progress_chars("=> "));
    bar.with_prefix(label).with_finish(ProgressFinish::AndClear)
}

/// A count on its way to a total: a bar on a terminal, else a line now and then.
pub struct Display {
    bar: ProgressBar,
    unit: &'static str,
    next_line: Duration,
}

impl Display {
    const LINE_INTERVAL: Duration = Duration::from_secs(5);

    pub fn new(label: &'static str, unit: &'static str) -> Self {
        Self { bar: bar(label, 0), unit, next_line: Self::LINE_INTERVAL }
    }

    pub fn show(&mut self, done: u64, total: u64) {
        let (total, elapsed) = (total.max(done), self.bar.elapsed());
        let message = format!("{} of {} {}", HumanCount(done), HumanCount(total), self.unit);
        if self.bar.is_hidden() && elapsed >= self.next_line {
            self.next_line = elapsed + Self::LINE_INTERVAL;
            let _ = writeln!(std::io::stderr(), "{:>4} s  {} {message}", elapsed.as_secs(), self.bar.prefix());
        }
        self.bar.set_length(total);
        self.bar.set_position(done);
        self.bar.set_message(message);
    }
}
