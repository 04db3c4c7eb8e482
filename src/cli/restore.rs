//! `epochline restore`.

use std::io::Write;
use std::path::PathBuf;

use clap::ArgGroup;
use jiff::Timestamp;

use super::progress::Display;
use super::{CliResult, backup};
use crate::backup::{Backup, Target};
use crate::epoch::Epoch;
use crate::server::{self, PASSWORD_VARIABLE, Restore, Stage};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("target").requires("binlog"))]
pub struct Arguments {
    /// The backup's folder
    #[arg(value_name = "DIR")]
    backup: PathBuf,
    /// The data folder to make; it must be new or empty
    #[arg(long, value_name = "FOLDER")]
    datadir: PathBuf,
    /// Record the last restored epoch in mysql.ndb_apply_status, under server_id 0
    #[arg(long)]
    restore_epoch: bool,
    /// Keep the restored schema and rows out of the new server's binlog
    #[arg(long)]
    no_binlog: bool,
    /// Then apply these binlog files of the backup's source, oldest first
    #[arg(long, value_name = "FILE", num_args = 1..)]
    binlog: Vec<PathBuf>,
    /// Stop after this epoch, given as GCI/micro or as one number [default: the end of the files]
    #[arg(long, value_name = "EPOCH", group = "target", value_parser = epoch)]
    until_epoch: Option<Epoch>,
    /// Stop after the last epoch that was logged by this time, such as 2027-01-31T09:30:00Z
    #[arg(long, value_name = "TIME", group = "target", value_parser = time)]
    until_time: Option<Timestamp>,
    /// The limit on the rows' memory, as for `serve`
    #[arg(long, value_name = "SIZE")]
    data_memory: Option<String>,
}

fn epoch(text: &str) -> Result<Epoch, &'static str> {
    let parsed = match text.split_once('/') {
        Some((gci, micro)) => gci.parse().and_then(|gci| Ok(Epoch::new(gci, micro.parse()?))),
        None => text.parse().map(Epoch),
    };
    parsed.map_err(|_| "write GCI/micro, such as 70/3, or the number from mysql.ndb_binlog_index")
}

fn time(text: &str) -> Result<Timestamp, &'static str> {
    text.parse().map_err(|_| "write a date and time with its zone, such as 2027-01-31T09:30:00Z or …+01:00")
}

pub fn main(arguments: Arguments) -> CliResult<()> {
    // Only what goes wrong, such as a full disk.
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_max_level(tracing::Level::WARN);
    log.with_ansi(false).with_target(false).log_internal_errors(false).init();

    let target = arguments.until_epoch.map(Target::Epoch).or(arguments.until_time.map(Target::Time));
    let backup = Backup::open(&arguments.backup)?;
    let restore = Restore {
        backup: &backup,
        datadir: &arguments.datadir,
        binlog_files: &arguments.binlog,
        target: target.unwrap_or(Target::EndOfFiles),
        records_epoch: arguments.restore_epoch,
        is_logged: !arguments.no_binlog,
        data_memory: arguments.data_memory.as_deref(),
    };
    let mut shown = None;
    let restored = server::restore(&restore, |stage, done, total| {
        shown.take_if(|(shown, _)| *shown != stage);
        let new = || match stage {
            Stage::Rows => (stage, Display::new("loading", "rows")),
            Stage::Epochs => (stage, Display::new("rolling forward", "epochs")),
        };
        shown.get_or_insert_with(new).1.show(done, total);
    })?;
    drop(shown);

    let (mut out, epoch, datadir) = (std::io::stdout(), restored.epoch, arguments.datadir.display());
    let rolled = if arguments.binlog.is_empty() { "" } else { ", and rolled forward" };
    writeln!(
        out,
        "Restored {}{rolled}. {datadir} is at epoch {epoch} ({}).",
        backup::contents(&backup.manifest),
        epoch.0
    )?;
    match restored.option_file {
        Some(file) => writeln!(out, "Root's new password is in {}.", file.display())?,
        None => writeln!(out, "Root's password is the one in {PASSWORD_VARIABLE}.")?,
    }
    Ok(())
}
