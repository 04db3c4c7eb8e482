//! `--replace`: saves the transactions in the target's binlog that the source lacks, before its data goes.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use super::Arguments;
use crate::backup::{Received, UnsentWriter};
use crate::binlog::Position;
use crate::cli::CliResult;
use crate::cli::progress::tell;
use crate::cli::remote::{Record, Remote, at};
use crate::cli::site::Site;
use crate::epoch::Epoch;
use crate::replica::Grouper;
use crate::runtime::{self, about};
use crate::txn::system::StatusRow;

const DUMP_ENDS_AT_THE_END: u16 = 1;

#[derive(serde::Serialize)]
pub struct Saved {
    pub file: PathBuf,
    pub transactions: u64,
}

fn status_row(row: &Record) -> StatusRow {
    let (server_id, epoch) = (row.get("server_id").unwrap_or(0), Epoch(row.get("epoch").unwrap_or(0)));
    let Position { file: log_name, offset: end_pos } = row.position("log_name", "end_pos");
    StatusRow { server_id, epoch, log_name, start_pos: 0, end_pos }
}

/// The target's last epoch that the source has, and where the next one is, if the index still says.
async fn last_sent(target: &mut Site, rows: &[StatusRow]) -> CliResult<(Epoch, Option<Position>)> {
    for row in rows.iter().filter(|row| target.ids.contains(&row.server_id)).collect::<Vec<_>>() {
        let sql =
            format!("SELECT * FROM mysql.ndb_binlog_index WHERE epoch <= {} ORDER BY epoch DESC LIMIT 1", row.epoch.0);
        let Some(indexed) = target.record(&sql).await? else { return Ok((row.epoch, None)) };
        let next = indexed.position("next_file", "next_position");
        let is_same_place =
            row.server_id != target.server_id || (&next.file, next.offset) == (&row.log_name, row.end_pos);
        // Otherwise the row is about an earlier data folder with this id.
        if indexed.get("epoch") == Some(row.epoch.0) && is_same_place {
            return Ok((row.epoch, Some(next)));
        }
    }
    Ok((Epoch::NONE, None))
}

fn refuse_loss(arguments: &Arguments, why: String, notes: &mut Vec<String>) -> CliResult<()> {
    if !arguments.accept_loss {
        return Err(
            format!("{why}; it is read-only now. Back it up, then add --accept-loss to replace its data").into()
        );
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
    let rows: Vec<_> =
        if source.is_epochline() { source.applied().await?.iter().map(status_row).collect() } else { Vec::new() };
    let (epoch, start) = last_sent(target, &rows).await?;
    let history: String = target.value("SELECT @@epochline_history").await?.unwrap_or_default();
    let history = u128::from_str_radix(&history, 16)?;
    let received = Received { history, epoch, own_ids: target.ids.clone(), source_ids: source.ids.clone(), rows };

    let last_epoch = target.mark().await?.epoch;
    let default_name = format!("unsent-{}-{}.sql", target.server_id, last_epoch.0);
    let file = std::path::absolute(arguments.save.clone().unwrap_or(default_name.into()))?;
    let folder = file.parent().ok_or("--save needs the name of a file")?;
    let draft = tempfile::NamedTempFile::new_in(folder).map_err(about(folder))?;
    let mut writer = UnsentWriter::new(received, BufWriter::new(draft.as_file()));
    read_binlog(target, start.unwrap_or(Position { file: String::new(), offset: 4 }), &mut writer).await?;
    let (transactions, has_hole) = (writer.transactions, writer.has_hole);
    writer.finish().and_then(|mut out| out.flush()).map_err(about(&file))?;

    if has_hole && epoch == Epoch::NONE && transactions == 0 {
        notes.push(format!("only the part of its binlog that {target} still has was searched"));
    } else if has_hole {
        refuse_loss(arguments, format!("the binlog of {target} no longer has all that {source} may lack"), notes)?;
    }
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
