//! Serves the backup command: a packet that says whose backup it is, then a packet for each record of the image.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use uuid::Uuid;

use crate::backup::{FORMAT, Origin};
use crate::binlog::{Binlog, Identity};
use crate::epoch::Epoch;
use crate::error::{Code, Error, Result};
use crate::mysql::{Responder, ResultSink, SERVER_VERSION, quote_identifier};
use crate::recovery::image::ImageEncoder;
use crate::runtime::{self, Instant};
use crate::schema::Ddl;
use crate::txn::{DdlText, Engine, Pace, TxnOptions, system};

/// How far a client may fall behind the slowest rate. Its snapshot keeps old row versions in memory.
const PATIENCE: Duration = Duration::from_secs(30);
const SLOWEST_BYTES_PER_SECOND: f64 = 65_536.0;
/// While there are commits, the core is theirs for most of the time.
const REST_PER_WORK: u32 = 15;
const LONGEST_REST: Duration = Duration::from_millis(10);
/// A copy for `join` is waited for, so it takes up to half of the core, in turns of this length.
const COPY_TURN: Duration = Duration::from_millis(1);
const MARK_TIMEOUT: Duration = Duration::from_secs(10);

/// How much longer the server will wait for a client to take its bytes.
struct Credit(Duration);

impl Credit {
    fn earn(&mut self, bytes: usize) -> Duration {
        self.0 = self.0.min(PATIENCE) + Duration::from_secs_f64(bytes as f64 / SLOWEST_BYTES_PER_SECOND);
        self.0
    }

    async fn spend<T>(&mut self, bytes: usize, send: impl Future<Output = Result<T>>) -> Result<T> {
        let start = Instant::now();
        let sent = runtime::timeout(self.earn(bytes), send).await;
        self.0 = self.0.saturating_sub(start.elapsed());
        sent.map_err(|_| Error::new(Code::WRITE_TIMEOUT, "The backup's client stalled, or read below 64 KiB/s"))?
    }
}

pub async fn stream(
    engine: &Arc<Engine>,
    identity: Identity,
    binlog: Option<&Arc<Binlog>>,
    (format, is_copy): (u32, bool),
    responder: &mut Responder,
) -> Result<()> {
    if format != FORMAT {
        return Err(Error::unsupported(format_args!("backups of format {format}")));
    }
    let epoch = send_image(engine, identity, is_copy, responder).await?;
    if let Some(binlog) = binlog {
        let mark = async {
            log_an_epoch_after(engine, epoch).await?;
            Ok(binlog.flush().await)
        };
        // The backup is whole without it, and may be needed most when the disk is full.
        if !matches!(runtime::timeout(MARK_TIMEOUT, mark).await, Ok(Result::<_>::Ok(_))) {
            tracing::warn!("could not log an epoch after the backup of epoch {epoch}");
        }
    }
    tracing::info!("sent a backup of epoch {epoch}");
    responder.end_of_stream();
    Ok(())
}

async fn send_image(
    engine: &Arc<Engine>,
    identity: Identity,
    is_copy: bool,
    responder: &mut Responder,
) -> Result<Epoch> {
    let cut = engine.cut_at_gci_end().await;
    let epoch = Epoch::new(cut.epoch.gci(), u32::MAX);
    let databases = cut.catalog.databases().filter(|database| database.name != system::DATABASE);
    let tables = databases.flat_map(|database| cut.catalog.tables(&database.name));
    let origin = Origin {
        history: Uuid::from_u128(engine.history()),
        server_id: identity.server_id,
        server_version: SERVER_VERSION.into(),
        epoch: epoch.0,
        time_us: runtime::time_of_day().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64,
        estimated_rows: tables.map(|table| table.row_count_estimate() as u64).sum(),
    };
    responder.event(&serde_json::to_vec(&origin).expect("it has no map that JSON could refuse"));

    let (mut encoder, mut credit, mut pace) = (ImageEncoder::new(&cut), Credit(PATIENCE), Pace::new(engine));
    let (turn, rest_per_work) = if is_copy { (COPY_TURN, 1) } else { (Duration::ZERO, REST_PER_WORK) };
    let (mut began, mut work) = (Instant::now(), Duration::ZERO);
    while let Some(record) = encoder.next_record() {
        responder.event(&record);
        work += began.elapsed();
        credit.spend(record.len(), responder.flush()).await?;
        let worked = if work >= turn { Some(std::mem::take(&mut work)) } else { None };
        match worked.filter(|_| pace.has_commits()) {
            Some(worked) => runtime::sleep((worked * rest_per_work).min(LONGEST_REST)).await,
            None => runtime::yield_now().await,
        }
        began = Instant::now();
    }
    Ok(epoch)
}

/// A new replica starts at the first later epoch in `mysql.ndb_binlog_index`, and an idle source would
/// have none. This statement changes nothing, here or on any replica.
async fn log_an_epoch_after(engine: &Arc<Engine>, epoch: Epoch) -> Result<()> {
    let def = engine.catalog().database(system::DATABASE).expect("it cannot be dropped").clone();
    let sql = format!(
        "CREATE DATABASE IF NOT EXISTS {} /* after the backup of epoch {epoch} */",
        quote_identifier(&def.name)
    );
    let (ddl, text) = (Ddl::CreateDatabase { def, if_not_exists: true }, DdlText::new(sql, None));
    engine.change_schema(ddl, text, TxnOptions::default()).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_cannot_save_up_time_and_is_dropped_when_it_has_none() {
        let mut credit = Credit(PATIENCE);
        credit.earn(1 << 30);
        assert_eq!(credit.earn(65_536), PATIENCE + Duration::from_secs(1));
        let stalled = async { Credit(Duration::ZERO).spend::<()>(1, std::future::pending()).await };
        assert_eq!(
            runtime::block_on(runtime::Backend::Epoll, stalled).unwrap().unwrap_err().code(),
            Code::WRITE_TIMEOUT
        );
    }
}
