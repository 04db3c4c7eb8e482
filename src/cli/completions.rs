//! `epochline completions`.

use std::io::Write;

use clap::{Arg, ArgAction, CommandFactory};
use clap_complete::Shell;

use super::{CliResult, Command};
use crate::server::Settings;

#[derive(clap::Args)]
pub struct Arguments {
    shell: Shell,
}

pub fn main(Arguments { shell }: Arguments) -> CliResult<()> {
    // The server reads its options itself, so clap has not heard of them.
    let option = |(name, help, takes_value)| {
        Arg::new(name).long(name).help(help).action(if takes_value { ArgAction::Set } else { ArgAction::SetTrue })
    };
    let with_options = |serve: clap::Command| {
        let about = serve.get_about().cloned().unwrap_or_default();
        clap::Command::new("serve").about(about).args(Settings::summaries().map(option))
    };
    let mut script = Vec::new();
    clap_complete::generate(
        shell,
        &mut Command::command().mut_subcommand("serve", with_options),
        "epochline",
        &mut script,
    );
    Ok(std::io::stdout().write_all(&script)?)
}
