//! `epochline backup`.

use std::io::Write;
use std::path::PathBuf;

use indicatif::{HumanBytes, HumanCount};

use super::password::PasswordSource;
use super::{CliResult, progress, target};
use crate::backup::{self, Manifest};
use crate::epoch::Epoch;
use crate::runtime::{self, Backend};

#[derive(clap::Args)]
pub struct Arguments {
    /// mysql://user@host:port; the password comes from the URL, MYSQL_PWD, an option file or a prompt
    url: String,
    /// A new or empty folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    passwords: PasswordSource,
}

pub fn main(Arguments { url, folder, passwords }: Arguments) -> CliResult<()> {
    let server = target::resolve(&url, &passwords)?;
    if server.database.is_some() {
        return Err("a backup holds all databases; leave the database out of the URL".into());
    }
    let manifest = runtime::block_on(Backend::Epoll, async {
        let (interrupt, mut display) = (runtime::termination()?, progress::Display::new("copying", "rows"));
        let show = |so_far: &Manifest| display.show(so_far.rows, so_far.origin.estimated_rows);
        let download = async { Ok(backup::download(&mut target::connect(&server).await?, &folder, show).await?) };
        tokio::select! {
            manifest = download => manifest,
            () = interrupt => CliResult::Err("interrupted; no backup was made".into()),
        }
    })??;
    let (epoch, [image, file]) =
        (Epoch(manifest.origin.epoch), [manifest.image_bytes, manifest.file_bytes].map(HumanBytes));
    let (contents, folder) = (contents(&manifest), folder.display());
    Ok(writeln!(
        std::io::stdout(),
        "Backed up {contents} at epoch {epoch} ({}) to {folder}: {image}, {file} compressed.",
        epoch.0
    )?)
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

pub fn contents(manifest: &Manifest) -> String {
    format!("{} in {}", counted(manifest.rows, "row"), counted(manifest.tables, "table"))
}
