//! What a cluster holds of each history, and so what of the target's data the source can be shown to have.

use crate::backup::Received;
use crate::binlog::Position;
use crate::cli::CliResult;
use crate::cli::remote::Record;
use crate::cli::site::Site;
use crate::epoch::{Epoch, Original};
use crate::error::Code;
use crate::replica::Origins;
use crate::txn::system::StatusRow;

/// The row of `mysql.ndb_apply_status` that a copy or a restore leaves.
const COPY_ID: u32 = 0;

/// Empty for MySQL, which cannot show that it still is what was copied.
#[derive(Default)]
struct Holdings {
    history: u128,
    origins: Origins,
    rows: Vec<StatusRow>,
}

pub struct Comparison {
    source: Holdings,
    /// The target has nothing of the source's present history that the source has lost.
    is_source_whole: bool,
    /// The source has the target's present history from its beginning.
    has_beginning: bool,
    pub received: Received,
    /// Where the target's first epoch that the source lacks is, if the index still says.
    pub start: Option<Position>,
    pub is_related: bool,
    /// The source may lack rows that reached the target by a copy, which no binlog has.
    pub lacks_copy: bool,
    /// The source lacks changes that the target has applied.
    pub is_behind: bool,
}

fn status_row(row: &Record) -> StatusRow {
    let (server_id, epoch) = (row.get("server_id").unwrap_or(0), Epoch(row.get("epoch").unwrap_or(0)));
    let Position { file: log_name, offset: end_pos } = row.position("log_name", "end_pos");
    StatusRow { server_id, epoch, log_name, start_pos: 0, end_pos }
}

impl Holdings {
    async fn of(site: &mut Site) -> CliResult<Self> {
        if !site.is_epochline() {
            return Ok(Self::default());
        }
        let history: String = site.value("SELECT @@epochline_history").await?.unwrap_or_default();
        let origins = match site.value::<String>("SELECT @@epochline_origins").await {
            // An earlier release.
            Err(error) if error.code() == Code::UNKNOWN_VARIABLE => Origins::default(),
            json => serde_json::from_str(&json?.unwrap_or_default())?,
        };
        let rows = site.records("SELECT * FROM mysql.ndb_apply_status ORDER BY epoch DESC").await?;
        Ok(Self { history: u128::from_str_radix(&history, 16)?, origins, rows: rows.iter().map(status_row).collect() })
    }

    /// Known only for a direct source.
    fn history_of(&self, row: &StatusRow) -> Option<u128> {
        self.origins.histories.get(&row.server_id).copied()
    }

    /// The last row that is known to be about `history`.
    fn last_of(&self, history: u128) -> Option<&StatusRow> {
        self.rows.iter().find(|row| self.history_of(row) == Some(history))
    }

    /// The last row about the changes of the servers `ids`, unless it is known to be of another history.
    fn last_from(&self, ids: &[u32], history: Option<u128>) -> Option<&StatusRow> {
        self.rows.iter().find(|row| match (self.history_of(row), history) {
            (Some(known), Some(wanted)) => known == wanted,
            _ => row.server_id != COPY_ID && ids.contains(&row.server_id),
        })
    }
}

/// The last epoch up to `epoch` in a cluster's binlog, and the place after it.
async fn logged_by(site: &mut Site, epoch: Epoch) -> CliResult<Option<(Epoch, Position)>> {
    let sql = format!("SELECT * FROM mysql.ndb_binlog_index WHERE epoch <= {} ORDER BY epoch DESC LIMIT 1", epoch.0);
    let place = |row: Record| (Epoch(row.get("epoch").unwrap_or(0)), row.position("next_file", "next_position"));
    Ok(site.record(&sql).await?.map(place))
}

/// The last of `site`'s own epochs that it and `other` both have, and the place after it, if the index still says.
async fn last_shared(site: &mut Site, history: u128, other: &Holdings) -> CliResult<Option<(Epoch, Option<Position>)>> {
    let Some(row) = other.last_from(&site.ids, Some(history)) else { return Ok(None) };
    let is_known = other.history_of(row).is_some();
    Ok(match logged_by(site, row.epoch).await? {
        Some((epoch, next)) if row.server_id == COPY_ID => Some((epoch, Some(next))),
        None if is_known => Some((row.epoch, None)),
        // Otherwise the row is about an earlier data folder with this id, or about epochs that this one has lost.
        Some((epoch, next)) if epoch == row.epoch => {
            let is_same_place = (&next.file, next.offset) == (&row.log_name, row.end_pos);
            (is_same_place || row.server_id != site.server_id).then_some((epoch, Some(next)))
        }
        _ => None,
    })
}

impl Comparison {
    pub async fn new(target: &mut Site, source: &mut Site) -> CliResult<Self> {
        // It brings the index up to date with what the target has applied.
        source.mark().await?;
        let (here, there) = (Holdings::of(target).await?, Holdings::of(source).await?);
        let sent = last_shared(target, here.history, &there).await?;
        let own = if source.is_epochline() { last_shared(source, there.history, &here).await? } else { None };
        let (mut is_related, mut is_behind) = (sent.is_some() || own.is_some(), false);
        let is_source_whole = own.is_some();

        let (mut complete_ids, mut rows) = (Vec::new(), Vec::new());
        for row in here.rows.iter().filter(|row| row.server_id != COPY_ID && !target.ids.contains(&row.server_id)) {
            let (history, is_own) = (here.history_of(row), source.ids.contains(&row.server_id));
            let reached = match &own {
                _ if !is_own => there.last_from(&[row.server_id], history).cloned(),
                Some((epoch, next)) if history.is_none_or(|history| history == there.history) => {
                    let Position { file: log_name, offset: end_pos } = next.clone().unwrap_or_default();
                    Some(StatusRow { epoch: *epoch, log_name, end_pos, ..row.clone() })
                }
                _ => None,
            };
            is_related |= reached.is_some();
            // MySQL has no epochs, so only the places tell.
            let has_all = reached.as_ref().is_some_and(|it| match row.epoch {
                Epoch::NONE => (&it.log_name, it.end_pos) >= (&row.log_name, row.end_pos),
                epoch => it.epoch >= epoch,
            });
            if has_all {
                complete_ids.push(row.server_id);
            } else {
                is_behind = true;
                rows.extend(reached.map(|it| StatusRow { server_id: row.server_id, ..it }));
            }
        }
        if is_source_whole {
            // Any of its nodes may have logged them.
            let is_unlisted = |id: &&u32| here.rows.iter().all(|row| row.server_id != **id);
            complete_ids.extend(source.ids.iter().filter(is_unlisted));
        }

        let (epoch, start) = sent.unwrap_or((Epoch::NONE, None));
        let received = Received { history: here.history, epoch, own_ids: target.ids.clone(), complete_ids, rows };
        let has_beginning = there.last_of(here.history).is_some();
        let mut this = Self {
            source: there,
            is_source_whole,
            has_beginning,
            received,
            start,
            is_related,
            lacks_copy: false,
            is_behind,
        };
        let copy = here.rows.iter().find(|row| row.server_id == COPY_ID);
        let original = copy.and_then(|row| Some(Original { history: here.history_of(row)?, epoch: row.epoch }));
        let has_copy = original.map_or(has_beginning, |original| this.has(original));
        this.lacks_copy = (here.origins.is_copy || copy.is_some()) && !has_copy;
        this.is_related |= has_copy;
        Ok(this)
    }

    /// Whether the source has what the target was copied or restored from.
    pub fn has(&self, Original { history, epoch }: Original) -> bool {
        self.has_beginning
            || (history == self.source.history && self.is_source_whole)
            || self.source.last_of(history).is_some_and(|row| row.epoch >= epoch)
    }
}
