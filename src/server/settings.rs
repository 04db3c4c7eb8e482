//! The server's settings: each option's name, default, range and meaning.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use super::node::{LogOptions, NodeConfig};
use super::options::{self, Definition, Kind, choice, number};
use crate::binlog::Retention;
use crate::cluster::Layout;
use crate::conflict::Role;
use crate::mysql::TlsFiles;
use crate::replica::{ApplyRules, ReplicaConfig};
use crate::runtime::{self, Backend};
use crate::schema::{FilterKind, Filters, LogFormat};
use crate::txn::Durability;
use crate::value::Value;

/// The top bit of a server id is reserved in the binlog.
const MAX_SERVER_ID: u64 = (1 << 31) - 1;
/// The size of the affinity mask that pins a thread.
const MAX_CPUS: u64 = 1024;
/// The rest is for epoch buffers, statements, the allocator's slack and the page cache.
const DATA_MEMORY_PERCENT: u64 = 60;
const YEAR_SECONDS: u64 = 31_536_000;

#[derive(Debug, Default, PartialEq)]
pub struct Settings {
    pub datadir: PathBuf,
    bind_address: Option<IpAddr>,
    port: u16,
    server_id: Option<u32>,
    pub cluster: super::ClusterOptions,
    /// Empty for all that the process may use.
    pub cpus: Vec<usize>,
    /// `None` for the best that is allowed.
    pub backend: Option<Backend>,
    pub max_connections: usize,
    pub max_prepared_statements: usize,
    pub connect_timeout_s: u64,
    pub ssl: bool,
    pub tls: TlsFiles,
    pub require_secure_transport: bool,
    pub reset_root: bool,
    pub reporting: super::Reporting,
    read_only: bool,
    super_read_only: bool,
    /// System variables that were given as options, in order.
    pub(super) given_variables: Vec<(&'static str, Value)>,
    /// For the log, which is not yet open while options are read.
    pub warnings: Vec<String>,
    commits_wait_for_disk: bool,
    epoch_ms: u64,
    global_checkpoint_ms: u64,
    max_buffered_epochs: usize,
    max_buffered_epoch_bytes: usize,
    data_memory: u64,
    checkpoint_redo_bytes: u64,
    log_bin: Option<String>,
    ndb_log_bin: bool,
    max_binlog_bytes: u64,
    retention: Retention,
    log_replica_updates: bool,
    log_apply_status: bool,
    log_transaction_id: bool,
    log_empty_update: bool,
    log_format: LogFormat,
    log_options: LogOptions,
    apply_rules: ApplyRules,
    conflict_role: Role,
    skip_replica_start: bool,
    allow_batching: bool,
    batch_bytes: usize,
    allow_skip_epoch: bool,
    replica_net_timeout_s: u64,
    relay_log_bytes: u64,
}

type Setter = fn(&mut Settings, &str) -> Result<(), String>;

/// `usage` is the name, the value's placeholder and the default.
const fn value(usage: [&'static str; 3], help: &'static str, set: Setter) -> Definition<Settings> {
    let [name, placeholder, default] = usage;
    Definition { name, help, kind: Kind::Value { placeholder, default, set } }
}

const fn switch(
    name: &'static str,
    default: bool,
    help: &'static str,
    set: fn(&mut Settings, bool),
) -> Definition<Settings> {
    Definition { name, help, kind: Kind::Switch { default, set } }
}

const OPTIONS: &[Definition<Settings>] = &[
    value(["datadir", "FOLDER", ""], "The data folder, made on the first start (required)", |it, text| {
        it.datadir = text.into();
        Ok(())
    }),
    value(["port", "N", "3306"], "The TCP port; 0 takes a free one", |it, text| {
        number(text, 0..=65_535).map(|port| it.port = port)
    }),
    value(
        ["bind-address", "ADDRESS", "127.0.0.1"],
        "The IP address to listen on; * for every IPv4 address",
        |it, text| bind_address(text).map(|address| it.bind_address = Some(address)),
    ),
    value(["server-id", "N", ""], "Tells this server from those it replicates with; 1, or the node id", |it, text| {
        number(text, 1..=MAX_SERVER_ID).map(|id| it.server_id = Some(id))
    }),
    value(["node-id", "N", ""], "Which node of --cluster this is", |it, text| {
        number(text, 1..=Layout::MAX_ID.into()).map(|id| it.cluster.node_id = Some(id))
    }),
    value(["cluster", "ID=HOST:PORT/ROLE,...", ""], "All nodes; a role is data, binlog or arbiter", |it, text| {
        text.parse().map(|layout| it.cluster.layout = Some(layout))
    }),
    value(["no-of-replicas", "N", "2"], "How many data nodes hold each row", |it, text| {
        number(text, 1..=4).map(|count| it.cluster.replicas = count)
    }),
    value(["node-timeout", "MS", "800"], "The silence after which the other nodes go on without one", |it, text| {
        number(text, 80..=600_000).map(|ms| it.cluster.timeout_ms = ms)
    }),
    value(
        ["cluster-redo-keep-size", "SIZE", "2G"],
        "Old redo kept for a returning node to catch up from",
        |it, text| number(text, 0..=1 << 50).map(|bytes| it.cluster.kept_redo_bytes = bytes),
    ),
    switch("salvage", false, "Open a node's folder without its cluster, only to read it or back it up", |it, on| {
        it.cluster.salvages = on
    }),
    switch("cluster-ssl", true, "Use TLS between nodes; --skip-cluster-ssl turns it off", |it, on| {
        it.cluster.uses_tls = on
    }),
    value(["cpus", "LIST", ""], "The CPUs to pin a thread to, such as 0,2-5; all by default", |it, text| {
        cpu_list(text).map(|cpus| it.cpus = cpus)
    }),
    value(["io-backend", "auto|uring|epoll", "auto"], "auto takes io_uring where it is allowed", |it, text| {
        let backends = [("auto", None), ("uring", Some(Backend::Uring)), ("epoll", Some(Backend::Epoll))];
        choice(text, &backends).map(|backend| it.backend = backend)
    }),
    value(["max-connections", "N", "4096"], "Connections at once", |it, text| {
        number(text, 1..=100_000).map(|count| it.max_connections = count)
    }),
    value(["max-prepared-stmt-count", "N", "65536"], "Prepared statements over all connections", |it, text| {
        number(text, 0..=4 << 20).map(|count| it.max_prepared_statements = count)
    }),
    value(["connect-timeout", "SECONDS", "10"], "How long a client has to log in", |it, text| {
        number(text, 1..=YEAR_SECONDS).map(|seconds| it.connect_timeout_s = seconds)
    }),
    value(["metrics-address", "ADDRESS:PORT", ""], "Serve /metrics, /livez and /readyz over HTTP", |it, text| {
        it.reporting.set_metrics_address(text)
    }),
    value(["log-format", "text|json", "text"], "The form of the log", |it, text| it.reporting.set_log_format(text)),
    value(["log-level", "error|warn|info", "info"], "The least to log", |it, text| it.reporting.set_log_level(text)),
    switch("ssl", true, "Offer TLS; --skip-ssl turns it off", |it, on| it.ssl = on),
    value(["ssl-cert", "FILE", ""], "The certificate chain; by default one is made in the data folder", |it, text| {
        file(text).map(|file| it.tls.cert = file)
    }),
    value(["ssl-key", "FILE", ""], "Its private key", |it, text| file(text).map(|file| it.tls.key = file)),
    value(["ssl-ca", "FILE", ""], "The authorities that vouch for clients' certificates", |it, text| {
        file(text).map(|file| it.tls.ca = file)
    }),
    switch("require-secure-transport", false, "Refuse logins without TLS", |it, on| it.require_secure_transport = on),
    switch("reset-root-password", false, "Give root all privileges, and the password in the environment", |it, on| {
        it.reset_root = on;
    }),
    switch("read-only", false, "Only administrators and the applier may write", |it, on| it.read_only = on),
    switch("super-read-only", false, "Only the applier may write", |it, on| it.super_read_only = on),
    value(
        ["commit-durability", "disk|epoch", "disk"],
        "disk syncs before a commit is acknowledged; with epoch a power cut may lose two epochs",
        |it, text| choice(text, &[("disk", true), ("epoch", false)]).map(|disk| it.commits_wait_for_disk = disk),
    ),
    value(["time-between-epochs", "MS", "100"], "The length of an epoch", |it, text| {
        number(text, 1..=32_000).map(|ms| it.epoch_ms = ms)
    }),
    value(["time-between-global-checkpoints", "MS", "2000"], "How often an epoch's upper half advances", |it, text| {
        number(text, 1..=32_000).map(|ms| it.global_checkpoint_ms = ms)
    }),
    value(["max-buffered-epochs", "N", "100"], "Epochs kept for the binlog writer before commits slow", |it, text| {
        number(text, 1..=100_000).map(|count| it.max_buffered_epochs = count)
    }),
    value(["max-buffered-epoch-bytes", "SIZE", "500M"], "The same limit, in bytes", |it, text| {
        number(text, 64 << 10..=1 << 40).map(|bytes| it.max_buffered_epoch_bytes = bytes)
    }),
    value(
        ["data-memory", "SIZE", ""],
        "Memory for rows and indexes; by default 60% of the machine's or the cgroup's",
        |it, text| number(text, 1 << 20..=1 << 50).map(|bytes| it.data_memory = bytes),
    ),
    value(["checkpoint-redo-size", "SIZE", "256M"], "The least redo between two checkpoints", |it, text| {
        number(text, 4096..=1 << 50).map(|bytes| it.checkpoint_redo_bytes = bytes)
    }),
    Definition {
        name: "log-bin",
        help: "The base name of the binlog's files; --skip-log-bin turns the binlog off",
        kind: Kind::Optional {
            placeholder: "NAME",
            default: "binlog",
            set: |it, text| text.map(binlog_name).transpose().map(|name| it.log_bin = name),
        },
    },
    switch("ndb-log-bin", true, "OFF is the same as --skip-log-bin", |it, on| it.ndb_log_bin = on),
    value(["max-binlog-size", "SIZE", "1G"], "The size at which the binlog starts a new file", |it, text| {
        number(text, 4096..=1 << 30).map(|bytes| it.max_binlog_bytes = bytes)
    }),
    value(
        ["binlog-expire-logs-seconds", "SECONDS", "604800"],
        "The age at which a binlog file is removed; 0 for never",
        |it, text| number(text, 0..=u32::MAX.into()).map(|seconds| it.retention.expire_s = seconds),
    ),
    value(
        ["binlog-replica-keep-size", "SIZE", "64G"],
        "How much expired binlog is kept for replicas that may still ask for it",
        |it, text| number(text, 0..=1 << 50).map(|bytes| it.retention.replica_bytes = bytes),
    ),
    switch("log-replica-updates", true, "Log what the applier changes", |it, on| it.log_replica_updates = on),
    switch("ndb-log-apply-status", true, "Log applied mysql.ndb_apply_status rows", |it, on| it.log_apply_status = on),
    switch("ndb-log-transaction-id", false, "Log transaction ids, which the *_TRANS functions need", |it, on| {
        it.log_transaction_id = on
    }),
    switch("ndb-log-update-as-write", false, "Log an update as a write of its after-image", |it, on| {
        it.log_format.update_as_write = on
    }),
    switch("ndb-log-updated-only", false, "Log only the key and the changed columns", |it, on| {
        it.log_format.updated_only = on
    }),
    switch("ndb-log-update-minimal", false, "Log only the key as an update's before-image", |it, on| {
        it.log_format.minimal = on
    }),
    switch("ndb-log-empty-update", false, "Log partial updates that change no column", |it, on| {
        it.log_empty_update = on
    }),
    switch("ndb-log-empty-epochs", false, "Give idle epochs a row in mysql.ndb_binlog_index", |it, on| {
        it.log_options.empty_epochs = on
    }),
    switch("ndb-log-orig", false, "Give each origin of an epoch its own index row", |it, on| {
        it.log_options.origins = on
    }),
    switch(
        "ndb-log-transaction-dependency",
        false,
        "Tell a MySQL replica which epochs it may apply in parallel",
        |it, on| it.log_options.transaction_dependency = on,
    ),
    switch("ndb-log-transaction-compression", false, "Compress each epoch with zstd", |it, on| {
        it.log_options.compression = on
    }),
    value(["ndb-log-transaction-compression-level-zstd", "N", "3"], "The level of that compression", |it, text| {
        number(text, 1..=22).map(|level| it.log_options.compression_level = level)
    }),
    value(["binlog-do-db", "NAME", ""], "Log only this database; may be repeated", |it, text| {
        add_filter(&mut it.log_options.filters, FilterKind::DoDb, text)
    }),
    value(["binlog-ignore-db", "NAME", ""], "Do not log this database; may be repeated", |it, text| {
        add_filter(&mut it.log_options.filters, FilterKind::IgnoreDb, text)
    }),
    value(["replicate-do-db", "NAME", ""], "Apply only this database; may be repeated", |it, text| {
        add_filter(&mut it.apply_rules.filters, FilterKind::DoDb, text)
    }),
    value(["replicate-ignore-db", "NAME", ""], "Do not apply this database; may be repeated", |it, text| {
        add_filter(&mut it.apply_rules.filters, FilterKind::IgnoreDb, text)
    }),
    value(["replicate-do-table", "DB.TABLE", ""], "Apply only this table; may be repeated", |it, text| {
        add_filter(&mut it.apply_rules.filters, FilterKind::DoTable, text)
    }),
    value(["replicate-ignore-table", "DB.TABLE", ""], "Do not apply this table; may be repeated", |it, text| {
        add_filter(&mut it.apply_rules.filters, FilterKind::IgnoreTable, text)
    }),
    value(["replicate-wild-do-table", "PATTERN", ""], "Apply only tables like this; may be repeated", |it, text| {
        add_filter(&mut it.apply_rules.filters, FilterKind::WildDoTable, text)
    }),
    value(
        ["replicate-wild-ignore-table", "PATTERN", ""],
        "Do not apply tables like this; may be repeated",
        |it, text| add_filter(&mut it.apply_rules.filters, FilterKind::WildIgnoreTable, text),
    ),
    value(
        ["replica-skip-errors", "LIST", "OFF"],
        "Errors at which the applier skips a change and goes on",
        |it, text| text.parse().map(|errors| it.apply_rules.skipped_errors = errors),
    ),
    value(
        ["ndb-applier-conflict-role", "NONE|PRIMARY|SECONDARY|PASS", "NONE"],
        "This cluster's part in NDB$EPOCH2 and NDB$EPOCH2_TRANS",
        |it, text| choice(text, &Role::ALL.map(|role| (role.name(), role))).map(|role| it.conflict_role = role),
    ),
    switch("skip-replica-start", false, "Wait for START REPLICA after a start", |it, on| it.skip_replica_start = on),
    switch("replica-allow-batching", true, "Apply row events in batches", |it, on| it.allow_batching = on),
    value(["ndb-replica-batch-size", "SIZE", "2M"], "The size of such a batch", |it, text| {
        number(text, 0..=1 << 31).map(|bytes| it.batch_bytes = bytes)
    }),
    switch("ndb-applier-allow-skip-epoch", false, "Let the applier go on after missing epochs", |it, on| {
        it.allow_skip_epoch = on;
    }),
    value(["replica-net-timeout", "SECONDS", "60"], "The silence after which the receiver reconnects", |it, text| {
        number(text, 1..=YEAR_SECONDS).map(|seconds| it.replica_net_timeout_s = seconds)
    }),
    value(["relay-log-space-limit", "SIZE", "16G"], "The relay log's size at which the receiver waits", |it, text| {
        number(text, 4096..=1 << 50).map(|bytes| it.relay_log_bytes = bytes)
    }),
];

impl Settings {
    pub fn parse(arguments: &[String]) -> Result<Self, String> {
        let mut settings = Self::default();
        options::parse(OPTIONS, &mut settings, arguments)?;
        if settings.datadir.as_os_str().is_empty() {
            return Err("--datadir=FOLDER is required; a folder that does not exist is made".into());
        }
        if settings.require_secure_transport && !settings.ssl {
            return Err("--require-secure-transport with --skip-ssl would refuse every client".into());
        }
        if settings.tls.key.is_some() && settings.tls.cert.is_none() {
            return Err("--ssl-key needs --ssl-cert".into());
        }
        if settings.log_options.origins && !(settings.log_replica_updates && settings.log_apply_status) {
            return Err("--ndb-log-orig needs --log-replica-updates and --ndb-log-apply-status".into());
        }
        settings.cluster.check()?;
        if settings.cluster.salvages {
            // A checkpoint would make commits final that the cluster may yet disown.
            (settings.super_read_only, settings.checkpoint_redo_bytes, settings.log_bin) = (true, u64::MAX, None);
        }
        if settings.cluster.role() == Some(crate::cluster::Role::Binlog)
            && !(settings.log_bin.is_some() && settings.ndb_log_bin)
        {
            return Err("a node with the role binlog cannot have --skip-log-bin".into());
        }
        if settings.data_memory == 0 {
            let unknown = |error| format!("cannot tell how much memory there is ({error}); set --data-memory");
            settings.data_memory = runtime::memory_limit_bytes().map_err(unknown)? / 100 * DATA_MEMORY_PERCENT;
        }
        Ok(settings)
    }

    pub fn help() -> String {
        options::help(OPTIONS)
    }

    /// Each option's name and help, and whether it needs a value.
    pub fn summaries() -> impl Iterator<Item = (&'static str, &'static str, bool)> {
        let file = ("defaults-file", "Read this my.cnf first", true);
        OPTIONS.iter().map(|it| (it.name, it.help, matches!(it.kind, Kind::Value { .. }))).chain([file])
    }

    pub fn server_id(&self) -> u32 {
        self.server_id.or(self.cluster.node_id).unwrap_or(1)
    }

    pub(super) fn address(&self) -> SocketAddr {
        SocketAddr::new(self.bind_address.unwrap_or(Ipv4Addr::LOCALHOST.into()), self.port)
    }

    pub fn node_config(&self, datadir: PathBuf, history: u128, server_uuid: String, port: u16) -> NodeConfig {
        let conflict_role = crate::sql::admin::persisted_conflict_role(&datadir).unwrap_or(self.conflict_role);
        NodeConfig {
            datadir,
            server_id: self.server_id(),
            membership: None,
            history,
            durability: if self.commits_wait_for_disk { Durability::Disk } else { Durability::Epoch },
            time_between_epochs: Duration::from_millis(self.epoch_ms),
            time_between_global_checkpoints: Duration::from_millis(self.global_checkpoint_ms),
            max_buffered_epochs: self.max_buffered_epochs,
            max_buffered_epoch_bytes: self.max_buffered_epoch_bytes,
            data_memory: self.data_memory,
            checkpoint_redo_bytes: self.checkpoint_redo_bytes,
            log_bin: self.log_bin.clone().filter(|_| self.ndb_log_bin),
            max_binlog_size: self.max_binlog_bytes,
            retention: self.retention,
            log_replica_updates: self.log_replica_updates,
            log_apply_status: self.log_apply_status,
            log_format: self.log_format,
            log_transaction_id: self.log_transaction_id,
            log_empty_update: self.log_empty_update,
            log_options: self.log_options.clone(),
            replica: ReplicaConfig {
                allow_batching: self.allow_batching,
                batch_bytes: self.batch_bytes,
                allow_skip_epoch: self.allow_skip_epoch,
                conflict_role,
                net_timeout: Duration::from_secs(self.replica_net_timeout_s),
                relay_log_space_limit: self.relay_log_bytes,
                skip_start: self.skip_replica_start,
                server_uuid,
                report_port: port,
                rules: self.apply_rules.clone(),
            },
        }
    }

    /// Global variables to set before the first client comes.
    pub(super) fn variables(&self) -> Vec<(&'static str, Value)> {
        let switches = [
            ("require_secure_transport", self.require_secure_transport),
            ("read_only", self.read_only),
            ("super_read_only", self.super_read_only),
        ];
        let switched_on = switches.into_iter().filter(|&(_, on)| on).map(|(name, _)| (name, Value::Int(1)));
        self.given_variables.iter().cloned().chain(switched_on).collect()
    }

    /// The read-only global variables. Those that can change, and `log_bin`, are read from the running parts.
    pub fn globals(&self, node: &NodeConfig, cpus: &[usize], backend: Backend) -> Vec<(&'static str, Value)> {
        let int = |number: u64| Value::Int(number.into());
        let in_datadir = |name: &str| Value::text(node.datadir.join(name).to_string_lossy());
        let tls_file = |file: &Option<PathBuf>| {
            file.as_ref().filter(|_| self.ssl).map_or(Value::Null, |file| Value::text(file.to_string_lossy()))
        };
        vec![
            ("ssl_ca", tls_file(&self.tls.ca)),
            ("ssl_cert", tls_file(&self.tls.cert)),
            ("ssl_key", tls_file(&self.tls.key)),
            ("tls_version", Value::text(if self.ssl { "TLSv1.2,TLSv1.3" } else { "" })),
            ("skip_name_resolve", int(1)),
            ("datadir", in_datadir("")),
            ("port", int(node.replica.report_port.into())),
            ("bind_address", Value::text(self.address().ip().to_string())),
            ("hostname", Value::text(rustix::system::uname().nodename().to_string_lossy())),
            ("server_id", int(node.server_id.into())),
            ("server_uuid", Value::text(&node.replica.server_uuid)),
            ("cpus", Value::text(cpus.iter().map(usize::to_string).collect::<Vec<_>>().join(","))),
            ("io_backend", Value::text(if backend == Backend::Uring { "uring" } else { "epoll" })),
            ("max_connections", int(self.max_connections as u64)),
            ("max_prepared_stmt_count", int(self.max_prepared_statements as u64)),
            ("connect_timeout", int(self.connect_timeout_s)),
            ("commit_durability", Value::text(if self.commits_wait_for_disk { "disk" } else { "epoch" })),
            ("time_between_epochs", int(self.epoch_ms)),
            ("time_between_global_checkpoints", int(self.global_checkpoint_ms)),
            ("max_buffered_epochs", int(self.max_buffered_epochs as u64)),
            ("max_buffered_epoch_bytes", int(self.max_buffered_epoch_bytes as u64)),
            ("data_memory", int(node.data_memory)),
            ("checkpoint_redo_size", int(self.checkpoint_redo_bytes)),
            ("log_bin_basename", node.log_bin.as_deref().map_or(Value::Null, in_datadir)),
            ("log_replica_updates", int(self.log_replica_updates.into())),
            ("ndb_log_apply_status", int(self.log_apply_status.into())),
            ("ndb_log_update_as_write", int(self.log_format.update_as_write.into())),
            ("ndb_log_updated_only", int(self.log_format.updated_only.into())),
            ("ndb_log_update_minimal", int(self.log_format.minimal.into())),
            ("replica_skip_errors", Value::text(self.apply_rules.skipped_errors.to_string())),
            ("slave_skip_errors", Value::text(self.apply_rules.skipped_errors.to_string())),
            ("skip_replica_start", int(self.skip_replica_start.into())),
            ("replica_net_timeout", int(self.replica_net_timeout_s)),
            ("relay_log_space_limit", int(self.relay_log_bytes)),
        ]
    }
}

fn add_filter(filters: &mut Filters, kind: FilterKind, rule: &str) -> Result<(), String> {
    filters.add(kind, rule).map_err(|_| "database.table".into())
}

/// Empty for none.
fn file(text: &str) -> Result<Option<PathBuf>, String> {
    (!text.is_empty()).then(|| std::path::absolute(text).map_err(|_| "a file's path".to_owned())).transpose()
}

fn bind_address(text: &str) -> Result<IpAddr, String> {
    match text {
        "*" => Ok(Ipv4Addr::UNSPECIFIED.into()),
        "localhost" => Ok(Ipv4Addr::LOCALHOST.into()),
        _ => text.parse().map_err(|_| "an IP address, localhost or *".into()),
    }
}

fn cpu_list(text: &str) -> Result<Vec<usize>, String> {
    let mut cpus = Vec::new();
    for part in text.split(',') {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        match [first, last].map(|cpu| number(cpu.trim(), 0..=MAX_CPUS - 1)) {
            [Ok(first), Ok(last)] if first <= last && cpus.len() + last - first < MAX_CPUS as usize => {
                cpus.extend::<std::ops::RangeInclusive<usize>>(first..=last);
            }
            _ => return Err(format!("CPU numbers and ranges below {MAX_CPUS}, such as 0,2-5")),
        }
    }
    Ok(cpus)
}

fn binlog_name(text: &str) -> Result<String, String> {
    // mysqld would take OFF as a file name, which is never what was meant.
    if options::switch(text).is_some() {
        return Err("a base name; write --log-bin or --skip-log-bin to switch the binlog".into());
    }
    if ["redo", "checkpoint"].contains(&text) {
        return Err("a base name other than those of the redo log and the checkpoints".into());
    }
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if !is_plain || !(1..=200).contains(&text.len()) {
        return Err("a base name of letters, digits, - and _; the binlog lives in the data folder".into());
    }
    Ok(text.into())
}

#[cfg(test)]
#[path = "settings_tests.rs"]
mod tests;
