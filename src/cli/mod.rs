//! The subcommands. Apart from `serve`, they talk to servers as any client does.

mod child;
mod demo;
mod load;
mod serve;
mod target;

use std::process::ExitCode;

use clap::Parser;

/// An error here is a sentence for the person at the terminal.
type CliResult<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// An in-memory transactional store that speaks MySQL's protocol and replicates by epochs
#[derive(Parser)]
#[command(name = "epochline", version)]
enum Command {
    /// Run a server
    Serve(serve::Arguments),
    /// Start two servers, replicate a load from one to the other, and compare the copies
    Demo(demo::Arguments),
    /// Put load on any MySQL-protocol server, and report rate, latency and replication lag
    Load(load::Arguments),
}

pub fn main() -> ExitCode {
    let done = match Command::parse() {
        Command::Serve(arguments) => serve::main(arguments),
        Command::Demo(arguments) => demo::main(arguments),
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
