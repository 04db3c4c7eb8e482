//! The metrics: each one's name, meaning and source.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use prometheus::{CounterVec, GaugeVec, Opts, Registry, Result, TextEncoder};

use super::{Phase, State};
use crate::epoch::Epoch;
use crate::inert;
use crate::replica::{ReceiverState, ReplicaStatus};
use crate::schema::TableKind;
use crate::sql::Services;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
/// Users choose how many tables there are, and each is a series.
const MAX_TABLES: usize = 1000;

/// A metric's name, the status variable that it shows, and its help.
const FIGURES: &[[&str; 3]] = &[
    ["uptime_seconds", "Uptime", "Time since the server began to serve."],
    ["connections", "Threads_connected", "Open sessions."],
    ["connections_total", "Connections", "Sessions opened."],
    ["requests_total", "Questions", "Statements that clients have sent."],
    ["data_bytes", "Epochline_data_bytes", "Memory that rows and indexes take."],
    ["data_limit_bytes", "Epochline_data_bytes_limit", "--data-memory, past which writes are refused."],
    ["buffered_epochs", "Epochline_buffered_epochs", "Epochs that wait for the binlog writer."],
    ["buffered_epochs_limit", "Epochline_buffered_epochs_limit", "--max-buffered-epochs, at which commits wait."],
    ["buffered_bytes", "Epochline_buffered_bytes", "Changes that wait for the binlog writer."],
    ["buffered_limit_bytes", "Epochline_buffered_bytes_limit", "--max-buffered-epoch-bytes, at which commits wait."],
    ["disk_full", "Epochline_disk_full", "1 while writes are refused because the binlog has no space."],
    ["binlog_bytes", "Epochline_binlog_bytes", "The size of the binlog's files."],
    ["binlog_rows_total", "Epochline_rows_logged", "Row changes written to the binlog."],
    ["binlog_replicas", "Epochline_replicas", "Replicas that are connected."],
    ["replica_rows_total", "Epochline_rows_applied", "Row changes that the applier has committed or judged."],
    ["conflicts_recorded_total", "Epochline_conflicts", "Losing changes recorded in epochline.conflicts."],
    ["conflict_transactions_rejected_total", "Ndb_conflict_trans_reject_count", "Transactions rejected whole."],
    ["tombstones", "Epochline_tombstones", "Deleted keys that are remembered for conflicts."],
];

struct Page(Registry);

impl Page {
    /// A name that ends in `_total` is a counter's.
    fn family<const N: usize>(
        &self,
        [name, help]: [&str; 2],
        labels: [&str; N],
        samples: impl IntoIterator<Item = ([impl AsRef<str>; N], f64)>,
    ) -> Result<()> {
        let options = Opts::new(name, help).namespace("epochline");
        let mut samples =
            samples.into_iter().map(|(values, value)| (values.map(|it| inert::text(it.as_ref()).into_owned()), value));
        if name.ends_with("_total") {
            let family = CounterVec::new(options, &labels)?;
            samples.try_for_each(|(values, value)| {
                family.get_metric_with_label_values(&values).map(|it| it.inc_by(value))
            })?;
            self.0.register(Box::new(family))
        } else {
            let family = GaugeVec::new(options, &labels)?;
            samples
                .try_for_each(|(values, value)| family.get_metric_with_label_values(&values).map(|it| it.add(value)))?;
            self.0.register(Box::new(family))
        }
    }

    fn single(&self, about: [&str; 2], value: impl Into<f64>) -> Result<()> {
        self.family(about, [], [([""; 0], value.into())])
    }
}

pub fn render(state: &State) -> Result<String> {
    let page = Page(Registry::new());
    page.family(["build_info", "The program's version."], ["version"], [([env!("CARGO_PKG_VERSION")], 1.0)])?;
    let phases = Phase::ALL.map(|phase| ([phase.name()], f64::from(phase == state.phase)));
    page.family(["phase", "1 for what the process is doing."], ["phase"], phases)?;
    page.single(["ready", "1 while the server takes clients."], state.phase == Phase::Serving)?;
    if let Some(services) = &state.services {
        server(&page, services)?;
        tables(&page, services)?;
        services.admin.channel().map_or(Ok(()), |status| channel(&page, &status))?;
    }
    TextEncoder::new().encode_to_string(&page.0.gather())
}

fn server(page: &Page, Services { engine, admin, .. }: &Services) -> Result<()> {
    let figures: HashMap<_, _> = admin.figures().into_iter().collect();
    for [name, variable, help] in FIGURES {
        figures.get(variable).map_or(Ok(()), |&value| page.single([name, help], value as f64))?;
    }
    let named =
        |prefix| figures.iter().filter_map(move |(name, &value)| Some(([name.strip_prefix(prefix)?], value as f64)));
    page.family(["statements_total", "Statements run."], ["kind"], named("Com_"))?;
    page.family(
        ["conflicts_total", "Conflicts that a table's function found."],
        ["function"],
        named("Ndb_conflict_fn_"),
    )?;
    let nodes = admin.cluster_nodes().into_iter();
    let nodes = nodes.map(|node| ([node.id.to_string(), node.address.role.name().into(), node.state.into()], 1.0));
    page.family(["cluster_node_info", "Each node, as this one sees it."], ["node", "role", "state"], nodes)?;
    page.single(["server_id", "--server-id."], engine.server_id)?;
    page.single(["read_only", "1 for read_only, 2 for super_read_only."], engine.read_only() as u8)?;
    // A float cannot hold a whole epoch number.
    page.single(["open_gci", "The upper half of the open epoch's number."], Epoch::gci(engine.open_epoch()))
}

fn tables(page: &Page, services: &Services) -> Result<()> {
    let catalog = services.engine.catalog();
    let tables = catalog.all_tables().filter(|table| table.kind() == TableKind::User);
    let mut tables: Vec<_> = tables.map(|table| (&table.def().name, table.row_count_estimate())).collect();
    tables.sort_by_key(|&(_, rows)| Reverse(rows));
    let samples = tables.into_iter().take(MAX_TABLES).map(|(name, rows)| ([&name.database, &name.table], rows as f64));
    page.family(["table_rows", "An estimate, for the largest tables."], ["database", "table"], samples)
}

fn channel(page: &Page, status: &ReplicaStatus) -> Result<()> {
    // Infinite rather than absent, so that a threshold holds for a source that was never reached.
    let seconds = |time: Option<Duration>| time.map_or(f64::INFINITY, |time| time.as_secs_f64());
    page.single(["replica_lag_seconds", "How old the copy may be. It grows on a dead link."], seconds(status.lag))?;
    page.single(["replica_silence_seconds", "Time since the source sent anything."], seconds(status.silence))?;
    let is_up = status.receiver == ReceiverState::Streaming && !status.is_silent;
    page.single(["replica_link_up", "1 while the source is connected and its heartbeats arrive."], is_up)?;
    page.single(["replica_relay_bytes", "The size of the relay log."], status.relay_bytes as f64)?;
    let threads = [
        ("receiver", status.receiver != ReceiverState::Stopped, &status.receiver_error),
        ("applier", status.applier_running, &status.applier_error),
    ];
    let running = threads.map(|(thread, is_running, _)| ([thread], f64::from(is_running)));
    page.family(["replica_running", "1 unless the thread has stopped."], ["thread"], running)?;
    let errors = threads.map(|(thread, _, error)| ([thread], error.as_ref().map_or(0, |it| it.0.code().0).into()));
    page.family(["replica_error", "The number of the thread's error, or 0."], ["thread"], errors)?;
    let source = [status.host.clone(), status.port.to_string(), status.source_server_id.to_string()];
    page.family(["replica_source_info", "The source."], ["host", "port", "server_id"], [(source, 1.0)])
}
