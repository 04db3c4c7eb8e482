//! `epochline serve`. Its options follow mysqld's rules, so the server reads them itself.

use std::io::Write;

use super::{CliResult, logging};
use crate::server::{self, PASSWORD_VARIABLE, Settings};

#[derive(clap::Args)]
#[command(disable_help_flag = true, override_help = help())]
pub struct Arguments {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    options: Vec<String>,
}

pub fn main(Arguments { options }: Arguments) -> CliResult<()> {
    if options.iter().any(|option| option == "--help" || option == "-h") {
        return Ok(std::io::stdout().write_all(help().as_bytes())?);
    }
    let settings = Settings::parse(&options).map_err(|error| format!("{error}\nSee `epochline serve --help`."))?;
    logging::start(&settings.reporting);
    let logs_json = settings.reporting.logs_json;
    match server::run(settings) {
        Err(error) if logs_json => {
            tracing::error!(%error, "the server stops");
            std::process::exit(1)
        }
        ended => Ok(ended?),
    }
}

fn help() -> String {
    format!(
        "Run a server until SIGTERM or SIGINT\n\n\
         Usage: epochline serve --datadir=FOLDER [OPTIONS]\n\n\
         Options are spelled as for mysqld: - or _, --skip-NAME to turn a switch off, K, M or G after\n\
         a size. The first start takes root's password from {PASSWORD_VARIABLE}, or makes one.\n\n\
         Options:\n{}",
        Settings::help()
    )
}
