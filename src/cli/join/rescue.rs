//! `--replace`: saves the transactions in the target's binlog that the source lacks, before its data goes.
//! Whatever else the source cannot be shown to have needs `--accept-loss`.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use super::holdings::Comparison;
use super::{Arguments, checks};
use crate::backup::UnsentWriter;
use crate::binlog::Position;
use crate::cli::CliResult;
use crate::cli::progress::tell;
use crate::cli::remote::{Remote, at};
use crate::cli::site::Site;
use crate::replica::Grouper;
use crate::runtime::{self, about};

const DUMP_ENDS_AT_THE_END: u16 = 1;

#[derive(serde::Serialize)]
pub struct Saved {
    pub file: PathBuf,
    pub transactions: u64,
}

fn refuse_loss(arguments: &Arguments, why: String, notes: &mut Vec<String>) -> CliResult<()> {
    const REMEDY: &str = "Check --source; back the target up, then add --accept-loss to replace its data";
    if !arguments.accept_loss {
        return Err(format!("{why}. The target is read-only now, with its replica stopped. {REMEDY}").into());
    }
    notes.push(why);
    Ok(())
}

/// The target is read-only and its replica stopped. `None` if the source lacks nothing.
pub async fn save(
    arguments: &Arguments,
    target: &mut Site,
    source: &mut Site,
    notes: &mut Vec<String>,
) -> CliResult<Option<Saved>> {
    if target.is_on("epochline_copy_unfinished").await? {
        return Ok(None);
    }
    if target.log_end().await?.is_none() {
        let why = format!("{target} has no binlog to tell what {source} lacks");
        return refuse_loss(arguments, why, notes).map(|()| None);
    }
    tell(format_args!("Looking for transactions that {source} lacks"));
    let last_epoch = target.mark().await?.epoch;
    let comparison = Comparison::new(target, source).await?;
    let default_name = format!("unsent-{}-{}.sql", target.server_id, last_epoch.0);
    let file = std::path::absolute(arguments.save.clone().unwrap_or(default_name.into()))?;
    let folder = file.parent().ok_or("--save needs the name of a file")?;
    let draft = tempfile::NamedTempFile::new_in(folder).map_err(about(folder))?;
    let mut writer = UnsentWriter::new(comparison.received.clone(), BufWriter::new(draft.as_file()));
    let start = comparison.start.clone().unwrap_or(Position { file: String::new(), offset: 4 });
    read_binlog(target, start, &mut writer).await?;
    let has_hole = writer.has_hole;
    let lacks_copy = comparison.lacks_copy || writer.restored.is_some_and(|original| !comparison.has(original));
    let transactions = writer.finish().map_err(about(&file))?;

    let doubt = if !checks::holds_tables(target).await? {
        None
    } else if !comparison.is_related {
        Some(format!("nothing shows that {source} has any of the data of {target}"))
    } else if lacks_copy {
        Some(format!("{source} may lack rows that {target} has from a copy, which cannot be saved"))
    } else if has_hole {
        Some(format!("the binlog of {target} no longer has all that {source} may lack"))
    } else if comparison.is_behind && !target.is_on("log_replica_updates").await? {
        Some(format!("{source} lacks changes that {target} has applied and not logged"))
    } else {
        None
    };
    doubt.map_or(Ok(()), |why| refuse_loss(arguments, why, notes))?;
    if transactions == 0 {
        return Ok(None);
    }
    keep(draft, &file)?;
    tell(format_args!("Saved them in {}", file.display()));
    Ok(Some(Saved { file, transactions }))
}

async fn read_binlog(target: &Site, start: Position, writer: &mut UnsentWriter<impl Write>) -> CliResult<()> {
    let mut dump = Remote::connect(&target.login).await?;
    dump.run("SET @source_binlog_checksum = @@global.binlog_checksum").await?;
    dump.client.request_dump(&start.file, u32::try_from(start.offset)?, DUMP_ENDS_AT_THE_END, 0).await?;
    let mut grouper = Grouper::new(start, true);
    loop {
        let event = runtime::timeout(dump.timeout, dump.client.next_event()).await;
        let event = event.map_err(|_| format!("{target} stopped sending its binlog"))?;
        let Some(event) = event.map_err(|error| at(&target.login, error))? else { return Ok(()) };
        let whole = event.clone();
        match grouper.push(event)? {
            Some(group) if group.events.is_empty() => writer.add_between(&whole)?,
            Some(group) => writer.add(&group)?,
            None => {}
        }
    }
}

/// Puts the file on disk. One from an interrupted run may be there already; any other is never overwritten.
fn keep(draft: tempfile::NamedTempFile, file: &Path) -> CliResult<()> {
    if file.exists() && fs::read(file).map_err(about(file))? != fs::read(&draft)? {
        return Err(format!("{} exists; move it, or choose another with --save", file.display()).into());
    }
    draft.persist(file).map_err(|error| error.error).and_then(|file: File| file.sync_all()).map_err(about(file))?;
    Ok(runtime::sync_parent(file)?)
}
