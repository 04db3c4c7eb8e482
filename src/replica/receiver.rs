//! The receiver: asks the source for its binlog, as a MySQL replica does, and reconnects when it must.

use std::convert::Infallible;
use std::io;
use std::time::{Duration, SystemTime};

use super::failover::Failover;
use super::ledger::Ledger;
use super::settings::Settings;
use super::{Group, Grouper, ReceiverState, Replica};
use crate::binlog::event::{Header, kind};
use crate::binlog::{self, Position};
use crate::error::{Code, Error, Result};
use crate::mysql::{Client, ConnectOptions, quote_string};
use crate::runtime;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const WANTS_HEARTBEAT_V2: u16 = 0x0002;

fn lost(reason: &str) -> Error {
    Error::new(Code::CONNECTION_LOST, format!("Lost connection to the source: {reason}"))
}

impl Replica {
    /// Returns when it gives up. It may be dropped at any point: `received` always matches the relay.
    pub(super) async fn receive(&self, settings: &Settings) {
        let (mut failures, mut pause) = (0, FIRST_PAUSE);
        let mut failover = Failover::new(settings, self.heartbeat_period(settings), self.config.net_timeout);
        loop {
            let (before, (host, port)) = (self.relay.end(), failover.addresses[failover.current].clone());
            self.progress.lock().current_source = failover.current;
            let Err(mut error) = self.stream(settings, &mut failover).await;
            let (was_streaming, after) = (self.progress.lock().receiver == ReceiverState::Streaming, self.relay.end());
            let has_new_epochs = after.epoch != before.epoch;
            let has_hope = failover.fail(&error, has_new_epochs);
            if !failover.is_alone() {
                error = Error::new(error.code(), format!("{host}:{port}: {}", error.message()));
            }
            // Moving between sources changes the position, and brings nothing.
            let has_advanced = has_new_epochs || (failover.is_alone() && after.position != before.position);
            let sources = failover.addresses.len() as u64;
            failures = if was_streaming && (has_advanced || error.code() != Code::REPLICA_INCIDENT) {
                1
            } else {
                failures + 1
            };
            let is_out_of_retries = settings.retry_count != 0 && failures / sources > settings.retry_count;
            let gives_up = !has_hope || (is_out_of_retries && error.code() != Code::DISK_FULL);
            if gives_up || failures <= sources {
                let next = if gives_up { "stops" } else { "will reconnect" };
                tracing::warn!(error = error.message(), "the receiver {next}");
            }
            self.report(|status| {
                status.receiver = if gives_up { ReceiverState::Stopped } else { ReceiverState::Connecting };
                status.receiver_error = Some((error, SystemTime::now()));
            });
            if gives_up {
                return;
            }
            // Each of the other sources has its turn before the pause.
            let ends_round = failures % sources == 0;
            pause = if has_advanced { FIRST_PAUSE } else { pause.saturating_mul(1 + u32::from(ends_round)) };
            pause = pause.min(settings.connect_retry);
            runtime::sleep(if ends_round { pause.max(FIRST_PAUSE) } else { FIRST_PAUSE }).await;
        }
    }

    async fn stream(&self, settings: &Settings, failover: &mut Failover) -> Result<Infallible> {
        let opened = runtime::timeout(failover.patience, self.open_stream(settings, failover)).await;
        let (mut source, mut grouper, takes_reports) = opened.map_err(|_| lost("it did not answer in time"))??;
        let source_id = self.progress.lock().source_server_id;
        // `None` until the first event: an earlier report could be read along with the request.
        let mut reported = None;
        // Small transactions that arrived together. The further the applier is behind, the more do.
        let mut joined: Option<Group> = None;
        loop {
            let event = match source.has_buffered_event() {
                true => source.next_event().await,
                false => {
                    self.pass_on(joined.take()).await?;
                    if takes_reports && let Some(reported) = &mut reported {
                        self.report_progress(&mut source, source_id, reported).await?;
                    }
                    let event = runtime::timeout(failover.patience, source.next_event()).await;
                    if let Ok(Ok(Some(event))) = &event {
                        let has_applied_all = self.relay.is_empty();
                        self.progress.lock().news.hear(event, has_applied_all);
                    }
                    event.map_err(|_| lost("it fell silent"))?
                }
            };
            reported.get_or_insert_default();
            let group = event.and_then(|event| event.ok_or_else(|| lost("it ended the stream"))).and_then(|event| {
                if Header::decode(&event).is_ok_and(|header| header.kind == kind::HEARTBEAT_V2) {
                    failover.note_idle();
                }
                grouper.push(event).map_err(|error| {
                    let Position { file, offset } = grouper.position();
                    Error::new(error.code(), format!("{}; near position {offset} of '{file}'", error.message()))
                })
            });
            match (group, &mut joined) {
                (Ok(None), _) => {}
                (Ok(Some(group)), _) if !failover.takes_gap && group.gap().is_some() => {
                    self.pass_on(joined.take()).await?;
                    let message =
                        format!("The binlog has a GAP: {}", binlog::decode_incident(group.gap().unwrap_or_default()));
                    return Err(Error::new(Code::REPLICA_INCIDENT, message));
                }
                (Ok(Some(group)), Some(earlier)) if earlier.can_join() && group.can_join() => earlier.join(group),
                (group, _) => {
                    self.pass_on(joined.take()).await?;
                    joined = group?;
                    // The gaps that follow may be in this source alone.
                    failover.takes_gap &= failover.is_alone() || joined.as_ref().is_none_or(|it| it.events.is_empty());
                    self.pass_on(joined.take_if(|group| !group.can_join())).await?;
                }
            }
        }
    }

    async fn pass_on(&self, group: Option<Group>) -> Result<()> {
        let Some(group) = group else { return Ok(()) };
        let (end, is_applying) = (group.end.clone(), self.progress.lock().applier_running);
        self.relay.push(group, is_applying).await.map_err(|error| self.relay_failure(error))?;
        let mut status = self.progress.lock();
        (status.received, status.receiver, status.receiver_error) = (end, ReceiverState::Streaming, None);
        Ok(())
    }

    /// On a full disk the relay log gives way, as the applier needs the space and the source has the events.
    fn relay_failure(&self, error: io::Error) -> Error {
        let is_full = runtime::is_disk_full(&error);
        if is_full {
            self.progress.lock().received = self.relay.give_up_disk();
        }
        Error::new(
            if is_full { Code::DISK_FULL } else { Code::STORAGE },
            format!("Cannot write the relay log: {error}"),
        )
    }

    /// Tells the source when the applier has come to another file, and that is on disk.
    async fn report_progress(&self, source: &mut Client, source_id: u32, reported: &mut String) -> Result<()> {
        {
            let status = self.progress.lock();
            if status.applied.file == *reported || status.applied_server_id != source_id {
                return Ok(());
            }
            reported.clone_from(&status.applied.file);
        }
        let Some(report) = binlog::progress_report(reported) else { return Ok(()) };
        let engine = self.engine.clone();
        // A task of its own, as the receiver may be dropped at any point.
        let _ = runtime::spawn(async move { engine.sync().await }).await;
        source.send_upstream(&report).await
    }

    /// Also returns whether the source takes reports of progress.
    async fn open_stream(&self, settings: &Settings, failover: &Failover) -> Result<(Client, Grouper, bool)> {
        let (host, port) = failover.addresses[failover.current].clone();
        let (user, password) = (settings.user.clone(), settings.password.clone());
        let tls = settings.tls.options(&self.folder);
        let options = ConnectOptions { host, port, user, password, database: None, tls };
        let mut source = Client::connect_with(&options, settings.compression.zstd_level()).await?;
        if settings.compression.is_required && !source.is_compressed() {
            let message = "The source does not offer zstd; add uncompressed to SOURCE_COMPRESSION_ALGORITHMS";
            return Err(Error::new(Code::REPLICA_FATAL, message));
        }
        let heartbeat = failover.heartbeat.as_nanos();
        let uuid = quote_string(&self.config.server_uuid);
        let announce = format!(
            "SET @master_heartbeat_period = {heartbeat}, @source_heartbeat_period = {heartbeat}, \
             @master_binlog_checksum = @@global.binlog_checksum, @source_binlog_checksum = @@global.binlog_checksum, \
             @slave_uuid = {uuid}, @replica_uuid = {uuid}, @epochline_reports_progress = 1"
        );
        source.query(&announce).await?;
        let facts = "SELECT @@GLOBAL.SERVER_ID, @@GLOBAL.SERVER_UUID, @source_binlog_checksum, @@version_comment";
        let facts = source.query(facts).await?;
        let takes_reports = facts.first::<String>(3).is_some_and(|product| product == "Epochline");
        let (source_id, source_uuid) = (facts.first(0).unwrap_or(0), facts.first(1).unwrap_or_default());
        let has_checksums = facts.first::<String>(2).is_some_and(|checksum| checksum == "CRC32");
        if source_id == self.server_id || self.engine.is_own_server(source_id) || source_uuid == self.config.server_uuid
        {
            let message = "The source and the replica have the same server id or server UUID; these must differ";
            return Err(Error::new(Code::REPLICA_FATAL, message));
        }

        let applied = || Ledger::load(&self.engine, settings.channel).last_epochs();
        let (from, after) = failover.request(self.relay.end(), (source_id, takes_reports), applied)?;
        if !after.is_empty() {
            source.query(&format!("SET @epochline_after = '{}'", binlog::encode_after(&after))).await?;
        }
        let offset = u32::try_from(from.offset).map_err(|_| {
            Error::new(Code::REPLICA_FATAL, "A dump cannot start past 4 GiB; name the start of the source's next file")
        })?;
        source.register_replica(self.server_id, self.config.report_port).await?;
        source.request_dump(&from.file, offset, WANTS_HEARTBEAT_V2, self.server_id).await?;
        self.report(|status| (status.source_server_id, status.source_uuid) = (source_id, source_uuid));
        Ok((source, Grouper::new(from, has_checksums).of_server(source_id), takes_reports))
    }
}
