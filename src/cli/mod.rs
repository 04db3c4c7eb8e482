//! The subcommands. Apart from `serve`, they talk to servers as any client does.

mod load;
mod target;

use std::process::ExitCode;

use clap::Parser;

/// An error here is a sentence for the person at the terminal.
type CliResult<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// An in-memory transactional store that speaks MySQL's protocol and replicates by epochs
#[derive(Parser)]
#[command(name = "epochline", version)]
enum Command {
    /// Put load on any MySQL-protocol server, and report rate, latency and replication lag
    Load(load::Arguments),
}

pub fn main() -> ExitCode {
    let done = match Command::parse() {
        Command::Load(arguments) => load::main(arguments),
    };
    match done {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
