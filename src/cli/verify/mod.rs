//! `epochline verify`. `docs/verify.md` says what it promises.
//!
//! It works in rounds. Each brings the two servers to matching epochs (`pair`), and compares what is still open:
//! whole tables at first, and later the keys that had a write on its way, or were repaired.

mod pair;
mod report;
mod rounds;
mod rows;
mod schema;
mod side;
mod ties;

use std::io::Write;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use self::pair::Pair;
use self::report::Report;
use self::side::Side;
use super::password::PasswordSource;
use super::{CliResult, target};
use crate::runtime::{self, Backend};

#[derive(clap::Args)]
pub struct Arguments {
    /// mysql://user@host:port[/database]; the password comes from the URL, MYSQL_PWD, an option file or a prompt
    #[arg(value_name = "FIRST_URL")]
    first: String,
    /// The cluster to compare it with
    #[arg(value_name = "SECOND_URL")]
    second: String,
    /// Make the second's rows match the first's, through the replication stream
    #[arg(long)]
    repair: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Name at most this many rows of each table
    #[arg(long, value_name = "N", default_value_t = 20)]
    max_keys: usize,
    /// Give up on a server that has neither answered nor applied anything for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    #[command(flatten)]
    passwords: PasswordSource,
}

/// Exits with 0 if the copies are equal, 1 if they differ, and 2 if it could not tell.
pub fn main(arguments: Arguments) -> ExitCode {
    let (start, mut report) = (Instant::now(), Report::default());
    if let Err(error) = run(&arguments, &mut report) {
        report.error = Some(error.to_string());
    }
    report.conclude(start.elapsed());
    if let Some(error) = &report.error {
        eprintln!("error: {}", crate::inert::text(error));
    }
    let text = if arguments.json { report.json() } else { report.text() };
    // The exit code is the answer, even if nobody reads on.
    let _ = std::io::stdout().write_all(text.as_bytes());
    ExitCode::from(report.verdict as u8)
}

fn run(arguments: &Arguments, report: &mut Report) -> CliResult<()> {
    let first = target::resolve(&arguments.first, &arguments.passwords)?;
    let second = target::resolve(&arguments.second, &arguments.passwords)?;
    let database = match (&first.database, &second.database) {
        (Some(one), Some(other)) if one != other => return Err("the two URLs name different databases".into()),
        (one, other) => one.clone().or(other.clone()),
    };
    let job = rounds::Job { database, repairs: arguments.repair, max_keys: arguments.max_keys };
    let timeout = Duration::from_secs(arguments.timeout.into());
    runtime::block_on(Backend::Epoll, async {
        let interrupt = runtime::termination()?;
        let work = async {
            let sides = [Side::connect(&first, timeout).await?, Side::connect(&second, timeout).await?];
            rounds::run(&mut Pair::new(sides, timeout), &job, report).await
        };
        tokio::select! {
            done = work => done,
            () = interrupt => Err("interrupted; it is safe to run again".into()),
        }
    })?
}
