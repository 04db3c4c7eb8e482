//! The receiver: asks the source for its binlog, as a MySQL replica does, and reconnects when it must.

use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use super::settings::Settings;
use super::{Grouper, ReceiverState, Replica};
use crate::error::{Code, Error, Result};
use crate::mysql::{Client, ConnectOptions, quote_string};
use crate::runtime;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const WANTS_HEARTBEAT_V2: u16 = 0x0002;

/// Trying again would meet the same error.
fn is_fatal(error: &Error) -> bool {
    [Code::BINLOG_READ, Code::NO_BINLOG, Code::MALFORMED_EVENT, Code::MALFORMED_PACKET, Code::REPLICA_FATAL]
        .contains(&error.code())
}

fn lost(reason: &str) -> Error {
    Error::new(Code::CONNECTION_LOST, format!("Lost connection to the source: {reason}"))
}

impl Replica {
    /// Returns when it gives up. It may be dropped at any point: `received` always matches the relay.
    pub(super) async fn receive(&self, settings: &Settings) {
        let (mut failures, mut pause) = (0, FIRST_PAUSE);
        loop {
            let before = self.progress.lock().received.clone();
            let Err(error) = self.stream(settings).await;
            let (was_streaming, has_advanced) = {
                let status = self.progress.lock();
                (status.receiver == ReceiverState::Streaming, status.received != before)
            };
            failures = if was_streaming { 1 } else { failures + 1 };
            pause = if has_advanced { FIRST_PAUSE } else { pause.saturating_mul(2) }.min(settings.connect_retry);
            let gives_up = is_fatal(&error) || (settings.retry_count != 0 && failures > settings.retry_count);
            if gives_up || failures == 1 {
                let next = if gives_up { "stops" } else { "will reconnect" };
                tracing::warn!(error = ?error.message(), "the receiver {next}");
            }
            self.report(|status| {
                status.receiver = if gives_up { ReceiverState::Stopped } else { ReceiverState::Connecting };
                status.receiver_error = Some((error, SystemTime::now()));
            });
            if gives_up {
                return;
            }
            runtime::sleep(pause.max(FIRST_PAUSE)).await;
        }
    }

    async fn stream(&self, settings: &Settings) -> Result<Infallible> {
        let net_timeout = self.config.net_timeout;
        let opened = runtime::timeout(net_timeout, self.open_stream(settings)).await;
        let (mut source, mut grouper) = opened.map_err(|_| lost("it did not answer in time"))??;
        loop {
            let event = match source.has_buffered_event() {
                true => source.next_event().await,
                false => {
                    runtime::timeout(net_timeout, source.next_event()).await.map_err(|_| lost("it fell silent"))?
                }
            };
            let group = grouper.push(event?.ok_or_else(|| lost("it ended the stream"))?).map_err(|error| {
                let at = grouper.position();
                Error::new(error.code(), format!("{}; near position {} of '{}'", error.message(), at.offset, at.file))
            })?;
            if let Some(group) = group {
                let (end, is_applying) = (group.end.clone(), self.progress.lock().applier_running);
                let queued = self.relay.push(group, is_applying).await;
                queued.map_err(|error| Error::new(Code::STORAGE, format!("Cannot write the relay log: {error}")))?;
                let mut status = self.progress.lock();
                (status.received, status.receiver, status.receiver_error) = (end, ReceiverState::Streaming, None);
            }
        }
    }

    async fn open_stream(&self, settings: &Settings) -> Result<(Client, Grouper)> {
        let (host, user, password) = (settings.host.clone(), settings.user.clone(), settings.password.clone());
        let mut source =
            Client::connect(&ConnectOptions { host, port: settings.port, user, password, database: None }).await?;
        let heartbeat = settings.heartbeat_period.unwrap_or(self.config.net_timeout / 2).as_nanos();
        let uuid = quote_string(&self.config.server_uuid);
        let announce = format!(
            "SET @master_heartbeat_period = {heartbeat}, @source_heartbeat_period = {heartbeat}, \
             @master_binlog_checksum = @@global.binlog_checksum, @source_binlog_checksum = @@global.binlog_checksum, \
             @slave_uuid = {uuid}, @replica_uuid = {uuid}"
        );
        source.query(&announce).await?;
        let facts = source.query("SELECT @@GLOBAL.SERVER_ID, @@GLOBAL.SERVER_UUID, @source_binlog_checksum").await?;
        let (source_id, source_uuid) = (facts.first(0).unwrap_or(0), facts.first(1).unwrap_or_default());
        let has_checksums = facts.first::<String>(2).is_some_and(|checksum| checksum == "CRC32");
        if source_id == self.server_id || source_uuid == self.config.server_uuid {
            let message = "The source and the replica have the same server id or server UUID; these must differ";
            return Err(Error::new(Code::REPLICA_FATAL, message));
        }

        let from = self.progress.lock().received.clone();
        let offset = u32::try_from(from.offset).map_err(|_| {
            Error::new(Code::REPLICA_FATAL, "A dump cannot start past 4 GiB; name the start of the source's next file")
        })?;
        source.register_replica(self.server_id, self.config.report_port).await?;
        source.request_dump(&from.file, offset, WANTS_HEARTBEAT_V2, self.server_id).await?;
        self.report(|status| (status.source_server_id, status.source_uuid) = (source_id, source_uuid));
        Ok((source, Grouper::new(from, has_checksums)))
    }
}
