//! The subcommands. Apart from `serve` and `restore`, they talk to servers as any client does.

mod backup;
mod child;
mod completions;
mod demo;
mod join;
mod link;
mod load;
mod logging;
mod password;
mod progress;
mod promote;
mod remote;
mod restore;
mod serve;
mod site;
mod status;
mod switchover;
mod target;
mod verify;

use std::process::ExitCode;

use clap::Parser;
pub use target::parse as parse_url;

/// An error here is a sentence for the person at the terminal.
type CliResult<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// An in-memory transactional store that speaks MySQL's protocol and replicates by epochs
#[derive(Parser)]
#[command(name = "epochline", version)]
pub enum Command {
    /// Run a server
    Serve(serve::Arguments),
    /// Start two servers that replicate each other, write on both, and compare the copies
    Demo(demo::Arguments),
    /// Show how servers stand: nodes, channels, epochs, lag, buffers, conflicts, and why anything has stopped
    Status(status::Arguments),
    /// Print the script that makes a shell complete this program's commands and options
    Completions(completions::Arguments),
    /// Put load on any MySQL-protocol server, and report rate, latency and replication lag
    Load(load::Arguments),
    /// Copy a running server's data into a folder, as it was at one epoch
    Backup(backup::Arguments),
    /// Make a new data folder from a backup, and roll it forward through binlog files
    Restore(restore::Arguments),
    /// Compare two clusters while writes go on, and repair the second. Exits with 0 if equal, 1 if not, 2 if unsure
    Verify(verify::Arguments),
    /// Fill an empty cluster from a live one or from MySQL, and start replicating
    Join(join::Arguments),
    /// Move the writes from a live primary to its replica, and reverse their roles
    Switchover(switchover::Arguments),
    /// Make a replica the primary when its source is dead
    Promote(promote::Arguments),
}

pub fn main() -> ExitCode {
    let done = match Command::parse() {
        Command::Serve(arguments) => serve::main(arguments),
        Command::Demo(arguments) => demo::main(arguments),
        Command::Status(arguments) => status::main(arguments),
        Command::Completions(arguments) => completions::main(arguments),
        Command::Load(arguments) => load::main(arguments),
        Command::Backup(arguments) => backup::main(arguments),
        Command::Restore(arguments) => restore::main(arguments),
        Command::Verify(arguments) => return verify::main(arguments),
        Command::Join(arguments) => join::main(arguments),
        Command::Switchover(arguments) => switchover::main(arguments),
        Command::Promote(arguments) => promote::main(arguments),
    };
    match done {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // Some errors have several lines, and some quote a server.
            format!("error: {error}").split('\n').for_each(|line| eprintln!("{}", crate::inert::text(line)));
            ExitCode::FAILURE
        }
    }
}
