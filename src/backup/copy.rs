//! Fills a running cluster from a live source, and points its replica at the place where the copy ends.
//!
//! The copy begins a new history and stays out of the binlog. Until it is whole, the engine knows its data for an
//! unfinished copy, which the next attempt throws away.

use std::sync::Arc;
use std::time::Duration;

use super::folder::ImageStream;
use super::load::{Describe, Loader};
use super::mysql_snapshot;
use crate::binlog::Position;
use crate::epoch::Epoch;
use crate::error::{Code, Error, Result};
use crate::mysql::Client;
use crate::recovery::image::Part;
use crate::replica::{self, Replica};
use crate::runtime;
use crate::schema::{Ddl, TableKind};
use crate::syntax::SourceOptions;
use crate::txn::{DdlText, Engine, Issuer, ReadOnly, system};

/// A session that has set this user variable gets its image at a brisker pace than a backup.
pub const COPY_VARIABLE: &str = "epochline_copy";
const SILENCE_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Default)]
pub struct Copied {
    pub rows: u64,
    pub estimated_rows: u64,
    pub tables: u64,
    /// The source's, unless it is MySQL.
    pub epoch: Epoch,
}

pub struct CopyJob<'a> {
    pub engine: &'a Arc<Engine>,
    pub replica: &'a Arc<Replica>,
    pub describe: Describe,
    pub source: &'a SourceOptions,
    /// Whether tables that are here may be dropped.
    pub replaces: bool,
}

/// Waits for something from the source, but not for ever.
pub(super) async fn patiently<T>(answer: impl Future<Output = Result<T>>) -> Result<T> {
    let silent = |_| Err(Error::new(Code::CONNECTION_LOST, format!("It sent nothing for {SILENCE_TIMEOUT:?}")));
    runtime::timeout(SILENCE_TIMEOUT, answer).await.unwrap_or_else(silent).map_err(source_failed)
}

/// Its own code could make the session take its client for lost.
fn source_failed(error: impl std::fmt::Display) -> Error {
    Error::new(Code::REPLICA_FATAL, format!("The copy from the source failed: {error}"))
}

pub(super) async fn log_end(source: &mut Client) -> Result<Position> {
    let is_before_8_2 = ["8.0.", "8.1."].iter().any(|prefix| source.server_version().starts_with(prefix));
    let status = if is_before_8_2 { "SHOW MASTER STATUS" } else { "SHOW BINARY LOG STATUS" };
    let status = patiently(source.query(status)).await?;
    let (file, offset) = status.first(0).zip(status.first(1)).ok_or_else(|| source_failed("it has no binlog"))?;
    Ok(Position { file, offset })
}

impl CopyJob<'_> {
    pub fn check(&self) -> Result<()> {
        let holds_data = self.engine.catalog().all_tables().any(|table| table.kind() == TableKind::User);
        let why = if self.engine.read_only() != ReadOnly::Super {
            "super_read_only is off"
        } else if self.replica.status().is_some() {
            "a source is set"
        } else if holds_data && !self.replaces && !self.engine.holds_unfinished_copy() {
            "the server holds tables"
        } else if self.source.log_file.is_some() || self.source.log_pos.is_some() {
            "it finds its own position"
        } else {
            return Ok(());
        };
        Err(Error::new(Code::COMMAND_FAILED, format!("Error when executing command COPY FROM SOURCE: {why}")))
    }

    /// An error from `progress` ends the copy. This must not be abandoned, as it commits.
    pub async fn run(self, mut progress: impl AsyncFnMut(Copied) -> Result<()>) -> Result<Copied> {
        let engine = self.engine;
        let mut source = patiently(self.replica.log_in(self.source)).await?;
        engine.begin_copy().await?;
        self.clear().await?;
        tracing::info!("copying from {:?}", self.source.host.as_deref().unwrap_or_default());

        let filters = self.replica.tuning.rules.lock().filters.clone();
        let mut loader = Loader::new(engine, self.replica.cores(), self.describe).unlogged(filters);
        // Tombstones are kept only with a source.
        engine.set_source(true, true);
        let copied = match source.server_version().contains("-epochline-") {
            true => self.copy_image(&mut source, &mut loader, &mut progress).await,
            false => mysql_snapshot::copy(&mut source, &mut loader, &mut progress).await,
        };
        let finish = async {
            let (copied, start) = copied?;
            self.check_still_read_only()?;
            engine.sync().await;
            let (log_file, log_pos) = (Some(start.file), Some(start.offset));
            self.replica.change_source(SourceOptions { log_file, log_pos, ..self.source.clone() }).await?;
            engine.finish_copy().await?;
            tracing::info!("copied {} rows in {} tables", copied.rows, copied.tables);
            Ok(copied)
        };
        finish.await.inspect_err(|_| engine.set_source(self.replica.status().is_some(), true))
    }

    fn check_still_read_only(&self) -> Result<()> {
        match self.engine.holds_unfinished_copy() {
            true => Ok(()),
            false => Err(Error::new(Code::COMMAND_FAILED, "The server was written to during the copy")),
        }
    }

    async fn clear(&self) -> Result<()> {
        let engine = self.engine;
        let names: Vec<_> = engine.catalog().databases().map(|database| database.name.clone()).collect();
        for name in names.into_iter().filter(|name| !system::is_system_database(name)) {
            let (ddl, text) = (Ddl::DropDatabase { name, if_exists: true }, DdlText::new(String::new(), None));
            engine.begin_applying().unlogged().commit_schema_change(&ddl, text, Issuer::default(), Vec::new()).await?;
        }
        system::delete_all(engine, &[system::RULES, system::CONFLICTS]).await?;
        self.replica.reset(true).await
    }

    /// The position is from before the image's cut. The ledger makes the applier pass over the epochs in between.
    async fn copy_image(
        &self,
        source: &mut Client,
        loader: &mut Loader<'_>,
        progress: &mut impl AsyncFnMut(Copied) -> Result<()>,
    ) -> Result<(Copied, Position)> {
        let start = log_end(source).await?;
        patiently(source.query(&format!("SET @{COPY_VARIABLE} = 1"))).await?;
        let (mut image, origin) = ImageStream::open(source).await.map_err(source_failed)?;
        let (epoch, estimated_rows) = (Epoch(origin.epoch), origin.estimated_rows);
        let mut copied = Copied { epoch, estimated_rows, ..Copied::default() };
        while let Some((_, part)) = image.next().await.map_err(source_failed)? {
            let is_head = matches!(part, Part::Head(_));
            copied.rows += loader.take(part).await?;
            if is_head {
                copied.tables = loader.table_count();
            }
            progress(copied).await?;
        }
        replica::record_restored_epoch(self.engine, origin.history.as_u128(), epoch).await?;
        Ok((copied, start))
    }
}
