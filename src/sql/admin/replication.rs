//! The statements that control and show the binlog and the replica.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::Admin;
use super::report::{Field, Report, ReportColumn, number, text};
use crate::binlog::{Binlog, ListedEvent, Position, Registration};
use crate::error::{Code, Error, Result};
use crate::mysql::ResultSink;
use crate::replica::{ReceiverState, Replica, ReplicaStatus};
use crate::runtime;
use crate::schema::{FilterKind, Filters};
use crate::syntax::{EventRange, Purge, SourceOptions};
use crate::value::Charset;

impl Admin {
    /// SOURCE_POS_WAIT: `None` without a running applier, -1 after the timeout.
    pub async fn source_pos_wait(&self, file: &str, offset: u64, timeout: Option<Duration>) -> Option<i64> {
        self.replica.as_ref()?.wait_for(&Position { file: file.to_owned(), offset }, timeout).await
    }

    pub(in crate::sql) fn replica(&self) -> Result<&Arc<Replica>> {
        self.replica.as_ref().ok_or_else(|| Error::new(Code::NOT_A_REPLICA, "This server cannot be a replica"))
    }

    pub(super) async fn change_source(&self, options: &SourceOptions) -> Result<()> {
        self.replica()?.change_source(options.clone()).await
    }

    pub(super) fn binlog(&self) -> Result<&Arc<Binlog>> {
        self.binlog.as_ref().ok_or_else(|| Error::new(Code::NO_BINLOG, "You are not using binary logging"))
    }

    pub(super) async fn flush_logs(&self) -> Result<()> {
        let Some(binlog) = &self.binlog else { return Ok(()) };
        binlog.unless_disk_full(binlog.rotate()).await
    }

    pub(super) async fn purge_logs(&self, purge: &Purge) -> Result<()> {
        let Some(binlog) = &self.binlog else { return Ok(()) };
        match *purge {
            Purge::To(ref file) => binlog.purge_to(file).await,
            Purge::Before(time_s) => binlog.purge_before(time_s).await,
            Purge::OlderThanSeconds(age_s) => {
                let now = runtime::time_of_day().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
                binlog.purge_before(now.as_secs().saturating_sub(age_s)).await
            }
        }
    }

    pub(super) async fn binary_log_status(&self) -> Result<Report> {
        let end = match &self.binlog {
            Some(binlog) => Some(binlog.unless_disk_full(binlog.flush()).await?),
            None => None,
        };
        let [wanted, ignored] =
            [FilterKind::DoDb, FilterKind::IgnoreDb].map(|kind| rules(&self.engine.switches.filters.lock(), kind));
        Ok(Report::new(
            ["File", "#Position", "Binlog_Do_DB", "Binlog_Ignore_DB", "Executed_Gtid_Set"],
            end.map(|end| vec![text(end.file), number(end.offset), wanted, ignored, text("")]),
        ))
    }

    pub(super) fn binary_logs(&self) -> Result<Report> {
        let rows = self.binlog()?.files().into_iter().map(|(name, bytes)| vec![text(name), number(bytes), text("No")]);
        Ok(Report::new(["Log_name", "#File_size", "Encrypted"], rows))
    }

    pub(super) fn replicas(&self, old_names: bool) -> Report {
        let names = match old_names {
            true => ["#Server_id", "Host", "#Port", "#Master_id", "Slave_UUID"],
            false => ["#Server_Id", "Host", "#Port", "#Source_Id", "Replica_UUID"],
        };
        let row = |(replica, uuid): (Registration, String)| {
            vec![
                number(replica.server_id),
                text(replica.host),
                number(replica.port),
                number(self.engine.server_id),
                text(uuid),
            ]
        };
        Report::new(names, self.binlog.iter().flat_map(|binlog| binlog.replicas()).map(row))
    }

    /// The rows are sent as they are read, since a file may hold millions.
    pub(super) async fn binlog_events(
        &self,
        range: &EventRange,
        charset: Option<Charset>,
        sink: &mut impl ResultSink,
    ) -> Result<()> {
        const ROWS_PER_TURN: usize = 256;
        let report = |rows: Vec<Vec<Field>>| {
            Report::new(["Log_name", "#Pos", "Event_type", "#Server_id", "#End_log_pos", "Info"], rows)
        };
        let Some(binlog) = &self.binlog else { return report(Vec::new()).send(charset, sink).await };
        binlog.unless_disk_full(binlog.flush()).await?;
        let failed = |error: Error| {
            Error::new(
                Code::COMMAND_FAILED,
                format!("Error when executing command SHOW BINLOG EVENTS: {}", error.message()),
            )
        };
        let mut listing = binlog.list_events(range.file.as_deref().unwrap_or(""), range.offset).map_err(failed)?;
        report(Vec::new()).send(charset, sink).await?;
        let (file, mut rows) = (listing.file().to_owned(), Vec::new());
        for at in 0..range.skipped.saturating_add(range.limit) {
            let Some(ListedEvent { start, kind, server_id, end, info }) = listing.next_event().map_err(failed)? else {
                break;
            };
            if at >= range.skipped {
                rows.push(vec![text(&file), number(start), text(kind), number(server_id), number(end), text(info)]);
            }
            if (at + 1) % ROWS_PER_TURN as u64 == 0 {
                report(std::mem::take(&mut rows)).send_rows(charset, sink).await?;
                runtime::yield_now().await;
            }
        }
        report(rows).send_rows(charset, sink).await
    }

    pub(super) fn replica_status(&self, old_names: bool) -> Report {
        let names = STATUS_COLUMNS.iter().map(|&(name, _)| match old_names {
            true => name.replace("Source", "Master").replace("Replica_", "Slave_").replace("Get_Master", "Get_master"),
            false => name.to_owned(),
        });
        let status = self.replica.as_ref().and_then(|replica| replica.status());
        Report::new(names, status.map(|status| STATUS_COLUMNS.iter().map(|(_, field)| field(&status)).collect()))
    }
}

/// MySQL 8.4's columns, in its order, and one more. Those of features that Epochline lacks show them switched off.
const STATUS_COLUMNS: &[ReportColumn<ReplicaStatus>] = &[
    ("Replica_IO_State", |status| text(receiver_state(status).1)),
    ("Source_Host", |status| text(&status.host)),
    ("Source_User", |status| text(&status.user)),
    ("#Source_Port", |status| number(status.port)),
    ("#Connect_Retry", |status| number(status.connect_retry.as_secs())),
    ("Source_Log_File", |status| text(&status.received.file)),
    ("#Read_Source_Log_Pos", |status| number(status.received.offset)),
    ("Relay_Log_File", |status| text(&status.relay_file)),
    ("#Relay_Log_Pos", |status| number(status.relay_offset)),
    ("Relay_Source_Log_File", |status| text(&status.applied.file)),
    ("Replica_IO_Running", |status| text(receiver_state(status).0)),
    ("Replica_SQL_Running", |status| yes_or_no(status.applier_running)),
    ("Replicate_Do_DB", |it| rules(&it.filters, FilterKind::DoDb)),
    ("Replicate_Ignore_DB", |it| rules(&it.filters, FilterKind::IgnoreDb)),
    ("Replicate_Do_Table", |it| rules(&it.filters, FilterKind::DoTable)),
    ("Replicate_Ignore_Table", |it| rules(&it.filters, FilterKind::IgnoreTable)),
    ("Replicate_Wild_Do_Table", |it| rules(&it.filters, FilterKind::WildDoTable)),
    ("Replicate_Wild_Ignore_Table", |it| rules(&it.filters, FilterKind::WildIgnoreTable)),
    ("#Last_Errno", |status| error_number(&status.applier_error)),
    ("Last_Error", |status| error_message(&status.applier_error)),
    ("#Skip_Counter", |status| number(status.events_to_skip)),
    ("#Exec_Source_Log_Pos", |status| number(status.applied.offset)),
    ("#Relay_Log_Space", |status| number(status.relay_bytes)),
    ("Until_Condition", |_| text("None")),
    ("Until_Log_File", empty),
    ("#Until_Log_Pos", zero),
    ("Source_SSL_Allowed", |it| yes_or_no(it.tls.is_on)),
    ("Source_SSL_CA_File", |it| path(&it.tls.files.ca)),
    ("Source_SSL_CA_Path", empty),
    ("Source_SSL_Cert", |it| path(&it.tls.files.cert)),
    ("Source_SSL_Cipher", empty),
    ("Source_SSL_Key", |it| path(&it.tls.files.key)),
    ("#Seconds_Behind_Source", |status| Field::Number(status.seconds_behind)),
    ("Source_SSL_Verify_Server_Cert", |it| yes_or_no(it.tls.verifies_host)),
    ("#Last_IO_Errno", |status| error_number(&status.receiver_error)),
    ("Last_IO_Error", |status| error_message(&status.receiver_error)),
    ("#Last_SQL_Errno", |status| error_number(&status.applier_error)),
    ("Last_SQL_Error", |status| error_message(&status.applier_error)),
    ("Replicate_Ignore_Server_Ids", |status| {
        text(status.ignored_ids.iter().map(u32::to_string).collect::<Vec<_>>().join(", "))
    }),
    ("#Source_Server_Id", |status| number(status.source_server_id)),
    ("Source_UUID", |status| text(&status.source_uuid)),
    ("Source_Info_File", empty),
    ("#SQL_Delay", zero),
    ("#SQL_Remaining_Delay", |_| Field::Number(None)),
    ("Replica_SQL_Running_State", |status| text(applier_state(status))),
    ("#Source_Retry_Count", |status| number(status.retry_count)),
    ("Source_Bind", empty),
    ("Last_IO_Error_Timestamp", |status| error_time(&status.receiver_error)),
    ("Last_SQL_Error_Timestamp", |status| error_time(&status.applier_error)),
    ("Source_SSL_Crl", empty),
    ("Source_SSL_Crlpath", empty),
    ("Retrieved_Gtid_Set", empty),
    ("Executed_Gtid_Set", empty),
    ("#Auto_Position", zero),
    ("Replicate_Rewrite_DB", empty),
    ("Channel_Name", empty),
    ("Source_TLS_Version", empty),
    ("Source_public_key_path", empty),
    ("#Get_Source_public_key", |_| number(true)),
    ("Network_Namespace", empty),
    ("Source_List", |status| text(&status.sources)),
];

fn yes_or_no(yes: bool) -> Field {
    text(if yes { "Yes" } else { "No" })
}

fn path(file: &Option<PathBuf>) -> Field {
    text(file.as_ref().map(|file| file.to_string_lossy()).unwrap_or_default())
}

fn rules(filters: &Filters, kind: FilterKind) -> Field {
    text(filters.rules(kind).join(","))
}

fn empty(_: &ReplicaStatus) -> Field {
    text("")
}

fn zero(_: &ReplicaStatus) -> Field {
    number(0u64)
}

/// Whether the receiver runs, and what it is doing.
fn receiver_state(status: &ReplicaStatus) -> (&'static str, &'static str) {
    match status.receiver {
        ReceiverState::Stopped => ("No", ""),
        ReceiverState::Connecting => ("Connecting", "Connecting to source"),
        ReceiverState::Streaming => ("Yes", "Waiting for source to send event"),
    }
}

fn applier_state(status: &ReplicaStatus) -> &'static str {
    if !status.applier_running {
        ""
    } else if status.applied == status.received {
        "Replica has read all relay log; waiting for more updates"
    } else {
        "Reading event from the relay log"
    }
}

type LastError = Option<(Error, SystemTime)>;

fn error_number(last: &LastError) -> Field {
    number(last.as_ref().map_or(0, |(error, _)| error.code().0))
}

fn error_message(last: &LastError) -> Field {
    text(last.as_ref().map_or("", |(error, _)| error.message()))
}

/// In UTC, which is the server's time zone.
fn error_time(last: &LastError) -> Field {
    let time = last.as_ref().and_then(|&(_, time)| jiff::Timestamp::try_from(time).ok());
    text(time.map(|time| time.strftime("%y%m%d %H:%M:%S").to_string()).unwrap_or_default())
}
