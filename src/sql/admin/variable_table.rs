//! The system variables. Each reports what the server does, and takes only values that it honours.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use self::Reading::{Null, Number, Owned, Switch, Text};
use super::variables::Assignment;
use super::{Admin, Scope, Variables};
use crate::binlog::{BinlogTuning, ReplicaGtids};
use crate::error::{Code, Error, Result};
use crate::mysql::{MAX_ALLOWED_PACKET, SERVER_VERSION};
use crate::replica::Origins;
use crate::replica::Tuning;
use crate::syntax::{find_charset, find_collation, find_engine};
use crate::txn::ReadOnly;
use crate::value::temporal::SECOND;
use crate::value::{SqlMode, Value, Zone};

pub(super) struct Variable {
    pub name: &'static str,
    /// `Scope::Default` for one that is both global and per session.
    pub scope: Scope,
    pub home: Home,
}

/// Where a variable's value lives.
pub(super) enum Home {
    ReadOnly(fn(&Admin) -> Reading),
    /// MySQL can change it; Epochline has only this value.
    Fixed(Reading),
    /// A number that tunes MySQL's internals and changes no answer, with its default.
    Hint(u64),
    Session {
        get: fn(&Variables) -> Reading,
        set: fn(&mut Variables, &Assignment) -> Result<()>,
    },
    /// A number from `range`. Without a binlog it reads as NULL.
    Binlog {
        default: u64,
        range: (u64, u64),
        cell: fn(&BinlogTuning) -> &AtomicU64,
    },
    /// A switch of the whole server, off by default.
    Server {
        get: fn(&Admin) -> bool,
        set: fn(&Admin, bool) -> Result<()>,
    },
    /// `ndb_applier_conflict_role`.
    ConflictRole,
    /// Text that a subcommand leaves for its next run.
    Note(fn(&Admin) -> &parking_lot::Mutex<String>),
    Replica {
        default: Reading,
        get: fn(&Tuning) -> Reading,
        set: fn(&Tuning, &Assignment) -> Result<()>,
    },
}

#[derive(Clone)]
pub(super) enum Reading {
    Null,
    Switch(bool),
    Number(u64),
    Text(&'static str),
    Owned(String),
}

impl Reading {
    pub fn into_value(self) -> Value {
        match self {
            Null => Value::Null,
            Switch(on) => Value::Int(on.into()),
            Number(number) => Value::Int(number.into()),
            Text(text) => Value::text(text),
            Owned(text) => Value::text(text),
        }
    }

    /// As SHOW VARIABLES has it.
    pub fn shown(self) -> String {
        match self {
            Null => String::new(),
            Switch(on) => if on { "ON" } else { "OFF" }.into(),
            Number(number) => number.to_string(),
            Text(text) => text.into(),
            Owned(text) => text,
        }
    }
}

const fn read_only(name: &'static str, get: fn(&Admin) -> Reading) -> Variable {
    Variable { name, scope: Scope::Global, home: Home::ReadOnly(get) }
}

const fn fixed_global(name: &'static str, value: Reading) -> Variable {
    Variable { name, scope: Scope::Global, home: Home::Fixed(value) }
}

const fn fixed(name: &'static str, value: Reading) -> Variable {
    Variable { name, scope: Scope::Default, home: Home::Fixed(value) }
}

const fn hint(name: &'static str, default: u64) -> Variable {
    Variable { name, scope: Scope::Default, home: Home::Hint(default) }
}

const fn session(
    name: &'static str,
    get: fn(&Variables) -> Reading,
    set: fn(&mut Variables, &Assignment) -> Result<()>,
) -> Variable {
    Variable { name, scope: Scope::Default, home: Home::Session { get, set } }
}

const fn session_only(mut variable: Variable) -> Variable {
    variable.scope = Scope::Session;
    variable
}

const fn server(name: &'static str, get: fn(&Admin) -> bool, set: fn(&Admin, bool) -> Result<()>) -> Variable {
    Variable { name, scope: Scope::Global, home: Home::Server { get, set } }
}

fn store(switch: &AtomicBool, on: bool) -> Result<()> {
    switch.store(on, Relaxed);
    Ok(())
}

fn set_read_only(admin: &Admin, mode: ReadOnly, on: bool) -> Result<()> {
    admin.engine.switch_read_only(mode, on);
    Ok(())
}

/// Without TLS it would lock everyone out.
fn require_secure_transport(admin: &Admin, on: bool) -> Result<()> {
    if on && admin.settings.contains(&("ssl_cert", Value::Null)) {
        return Err(Error::new(Code::NO_SECURE_TRANSPORT, "No secure transports are configured: TLS is off"));
    }
    admin.require_secure_transport.store(on, Relaxed);
    Ok(())
}

const fn binlog(
    name: &'static str,
    default: u64,
    range: (u64, u64),
    cell: fn(&BinlogTuning) -> &AtomicU64,
) -> Variable {
    Variable { name, scope: Scope::Global, home: Home::Binlog { default, range, cell } }
}

const fn replica(
    name: &'static str,
    default: Reading,
    get: fn(&Tuning) -> Reading,
    set: fn(&Tuning, &Assignment) -> Result<()>,
) -> Variable {
    Variable { name, scope: Scope::Global, home: Home::Replica { default, get, set } }
}

const fn skip_counter(name: &'static str) -> Variable {
    replica(
        name,
        Number(0),
        |it| Number(it.events_to_skip.load(Relaxed)),
        |it, to| to.number(0, u32::MAX.into()).map(|events| it.events_to_skip.store(events, Relaxed)),
    )
}

/// An origin's epochs are read from the status rows that are logged.
fn log_origins(admin: &Admin, on: bool) -> Result<()> {
    if on && !(admin.engine.log.replica_updates && admin.engine.log.apply_status) {
        let message = "Variable 'ndb_log_orig' needs log_replica_updates and ndb_log_apply_status";
        return Err(Error::new(Code::WRONG_VARIABLE_VALUE, message));
    }
    store(&admin.engine.switches.origins, on)
}

/// A field of `LogSwitches`.
macro_rules! log_switch {
    ($name:literal, $field:ident) => {
        server($name, |it| it.engine.switches.$field.load(Relaxed), |it, on| store(&it.engine.switches.$field, on))
    };
}

/// A `bool` field of `Variables`.
macro_rules! switch {
    ($name:literal, $field:ident) => {
        session($name, |it| Switch(it.$field), |it, to| to.switch().map(|on| it.$field = on))
    };
}

/// A `u64` field of `Variables`, and its range.
macro_rules! number {
    ($name:literal, $field:ident, $min:expr, $max:expr) => {
        session($name, |it| Number(it.$field), |it, to| to.number($min, $max).map(|number| it.$field = number))
    };
}

/// A `Duration` field of `Variables`, from a second to a year.
macro_rules! seconds {
    ($name:literal, $field:ident) => {
        session(
            $name,
            |it| Number(it.$field.as_secs()),
            |it, to| to.number(1, 31_536_000).map(|seconds| it.$field = Duration::from_secs(seconds)),
        )
    };
}

/// The settings from the command line that SHOW VARIABLES gives as ON or OFF.
pub(super) const SWITCH_SETTINGS: &[&str] = &[
    "log_replica_updates",
    "ndb_log_apply_status",
    "ndb_log_update_as_write",
    "ndb_log_updated_only",
    "ndb_log_update_minimal",
    "skip_replica_start",
    "skip_name_resolve",
];

pub(super) const VARIABLES: &[Variable] = &[
    read_only("version", |_| Text(SERVER_VERSION)),
    read_only("version_comment", |_| Text("Epochline")),
    read_only("version_compile_machine", |_| Text(std::env::consts::ARCH)),
    read_only("version_compile_os", |_| Text("Linux")),
    read_only("protocol_version", |_| Number(10)),
    read_only("license", |_| Text(env!("CARGO_PKG_LICENSE"))),
    read_only("socket", |_| Text("")),
    read_only("lower_case_table_names", |_| Number(0)),
    read_only("lower_case_file_system", |_| Switch(false)),
    read_only("performance_schema", |_| Switch(false)),
    read_only("character_set_system", |_| Text("utf8mb4")),
    read_only("system_time_zone", |_| Text("UTC")),
    read_only("log_bin", |admin| Switch(admin.binlog.is_some())),
    read_only("ndb_log_bin", |admin| Switch(admin.binlog.is_some())),
    read_only("epochline_history", |admin| Owned(format!("{:032x}", admin.engine.history()))),
    read_only("epochline_origins", |admin| {
        Owned(serde_json::to_string(&Origins::of(&admin.engine)).unwrap_or_default())
    }),
    read_only("epochline_copy_unfinished", |admin| Switch(admin.engine.holds_unfinished_copy())),
    Variable { name: "epochline_switchover", scope: Scope::Global, home: Home::Note(|it| &it.persistence.switchover) },
    read_only("gtid_executed", |_| Text("")),
    read_only("gtid_purged", |_| Text("")),
    fixed_global("gtid_mode", Text("OFF")),
    session(
        "replica_gtids",
        |it| Text(it.replica_gtids.name()),
        |it, to| ReplicaGtids::named(&to.text()?).map(|mode| it.replica_gtids = mode).ok_or_else(|| to.wrong_value()),
    ),
    fixed_global("binlog_checksum", Text("CRC32")),
    fixed_global("binlog_row_metadata", Text("FULL")),
    fixed_global("init_connect", Text("")),
    server("read_only", |it| it.engine.read_only() >= ReadOnly::On, |it, on| set_read_only(it, ReadOnly::On, on)),
    server(
        "super_read_only",
        |it| it.engine.read_only() == ReadOnly::Super,
        |it, on| set_read_only(it, ReadOnly::Super, on),
    ),
    server("require_secure_transport", Admin::requires_secure_transport, require_secure_transport),
    fixed_global("local_infile", Switch(true)),
    fixed("binlog_format", Text("ROW")),
    fixed("binlog_row_image", Text("FULL")),
    fixed("character_set_filesystem", Text("binary")),
    fixed("default_collation_for_utf8mb4", Text("utf8mb4_0900_ai_ci")),
    fixed("default_week_format", Number(0)),
    fixed("div_precision_increment", Number(4)),
    fixed("explicit_defaults_for_timestamp", Switch(true)),
    fixed("innodb_strict_mode", Switch(true)),
    fixed("lc_messages", Text("en_US")),
    fixed("lc_time_names", Text("en_US")),
    fixed("max_error_count", Number(1024)),
    fixed("max_execution_time", Number(0)),
    fixed("max_join_size", Number(u64::MAX)),
    fixed("sql_big_selects", Switch(true)),
    fixed("sql_generate_invisible_primary_key", Switch(false)),
    fixed("sql_quote_show_create", Switch(true)),
    fixed("sql_warnings", Switch(false)),
    fixed("terminology_use_previous", Text("NONE")),
    hint("information_schema_stats_expiry", 86_400),
    hint("bulk_insert_buffer_size", 8 << 20),
    hint("join_buffer_size", 256 << 10),
    hint("max_heap_table_size", 16 << 20),
    hint("net_buffer_length", 16 << 10),
    hint("sort_buffer_size", 256 << 10),
    hint("tmp_table_size", 16 << 20),
    seconds!("lock_wait_timeout", ddl_wait),
    switch!("sql_require_primary_key", require_primary_key),
    session(
        "character_set_server",
        |it| Text(it.server_collation.charset().name()),
        |it, to| find_charset(&to.text()?).map(|charset| it.server_collation = charset.literal_collation()),
    ),
    session(
        "collation_server",
        |it| Text(it.server_collation.name()),
        |it, to| find_collation(&to.text()?).map(|collation| it.server_collation = collation),
    ),
    session(
        "default_storage_engine",
        |it| Text(it.default_engine.name()),
        |it, to| find_engine(&to.text()?).map(|engine| it.default_engine = engine),
    ),
    fixed("max_allowed_packet", Number(MAX_ALLOWED_PACKET as u64)),
    fixed("sql_auto_is_null", Switch(false)),
    fixed("sql_safe_updates", Switch(false)),
    number!("sql_select_limit", sql_select_limit, 0, u64::MAX),
    number!("group_concat_max_len", group_concat_max_len, 4, u64::MAX),
    Variable {
        name: "time_zone",
        scope: Scope::Default,
        home: Home::Session {
            get: |session| Owned(session.time_zone.name()),
            set: |session, value| Zone::find(&value.text()?).map(|zone| session.time_zone = zone),
        },
    },
    Variable {
        name: "timestamp",
        scope: Scope::Session,
        home: Home::Session {
            get: |session| Number(session.clock.map_or(0, |micros| (micros / SECOND) as u64)),
            set: |session, value| value.moment().map(|micros| session.clock = micros),
        },
    },
    session(
        "transaction_isolation",
        |it| Text(if it.repeatable_read { "REPEATABLE-READ" } else { "READ-COMMITTED" }),
        |it, given| {
            it.repeatable_read = given.text()?.eq_ignore_ascii_case("REPEATABLE-READ");
            if it.repeatable_read { Ok(()) } else { given.must_equal(&Text("READ-COMMITTED")) }
        },
    ),
    switch!("transaction_read_only", read_only_transactions),
    seconds!("interactive_timeout", interactive_timeout),
    seconds!("net_read_timeout", read_timeout),
    seconds!("wait_timeout", wait_timeout),
    switch!("autocommit", autocommit),
    switch!("foreign_key_checks", foreign_key_checks),
    switch!("unique_checks", unique_checks),
    switch!("sql_notes", sql_notes),
    switch!("ndb_log_exclusive_reads", log_exclusive_reads),
    number!("auto_increment_increment", auto_increment_increment, 1, 65_535),
    number!("auto_increment_offset", auto_increment_offset, 1, 65_535),
    session(
        "sql_mode",
        |it| Owned(it.sql_mode.to_string()),
        |it, to| SqlMode::parse(&to.text()?).map(|mode| it.sql_mode = mode),
    ),
    session_only(switch!("sql_log_bin", sql_log_bin)),
    session(
        "innodb_lock_wait_timeout",
        |it| Number(it.lock_wait.as_secs()),
        |it, to| to.number(1, 1 << 30).map(|seconds| it.lock_wait = Duration::from_secs(seconds)),
    ),
    seconds!("net_write_timeout", write_timeout),
    session(
        "character_set_client",
        |it| Text(it.client_charset.name()),
        |it, to| find_charset(&to.text()?).map(|charset| it.client_charset = charset),
    ),
    session(
        "character_set_results",
        |it| it.results_charset.map_or(Null, |charset| Text(charset.name())),
        |it, to| {
            it.results_charset = if to.is_null() { None } else { Some(find_charset(&to.text()?)?) };
            Ok(())
        },
    ),
    session(
        "character_set_connection",
        |it| Text(it.connection_collation.charset().name()),
        |it, to| find_charset(&to.text()?).map(|charset| it.connection_collation = charset.literal_collation()),
    ),
    session(
        "collation_connection",
        |it| Text(it.connection_collation.name()),
        |it, to| find_collation(&to.text()?).map(|collation| it.connection_collation = collation),
    ),
    binlog("max_binlog_size", 1 << 30, (4096, 1 << 30), |it| &it.max_file_bytes),
    binlog("binlog_expire_logs_seconds", 604_800, (0, u32::MAX as u64), |it| &it.expire_s),
    binlog("binlog_replica_keep_size", 64 << 30, (0, 1 << 50), |it| &it.replica_bytes),
    log_switch!("ndb_log_transaction_id", transaction_id),
    log_switch!("ndb_log_empty_update", empty_update),
    log_switch!("ndb_log_empty_epochs", empty_epochs),
    log_switch!("ndb_log_transaction_compression", compression),
    read_only("binlog_transaction_compression", |it| Switch(it.engine.switches.compression.load(Relaxed))),
    binlog("ndb_log_transaction_compression_level_zstd", 3, (1, 22), |it| &it.compression_level),
    read_only("ndb_log_transaction_dependency", |it| Switch(it.engine.switches.transaction_dependency.load(Relaxed))),
    server("ndb_log_orig", |it| it.engine.switches.origins.load(Relaxed), log_origins),
    // What the output of mysqlbinlog sets.
    session_only(hint("pseudo_replica_mode", 0)),
    session_only(hint("pseudo_slave_mode", 0)),
    session_only(hint("pseudo_thread_id", 0)),
    session_only(hint("original_commit_timestamp", (1 << 55) - 1)),
    session_only(hint("original_server_version", 999_999)),
    session_only(hint("immediate_server_version", 999_999)),
    session_only(session(
        "gtid_next",
        |_| Text("AUTOMATIC"),
        |_, to| to.must_equal(&Text("ANONYMOUS")).or_else(|_| to.must_equal(&Text("AUTOMATIC"))),
    )),
    fixed("completion_type", Text("NO_CHAIN")),
    fixed("default_table_encryption", Switch(false)),
    fixed("binlog_row_value_options", Text("")),
    fixed("binlog_rows_query_log_events", Switch(false)),
    fixed_global("enforce_gtid_consistency", Text("OFF")),
    skip_counter("sql_replica_skip_counter"),
    skip_counter("sql_slave_skip_counter"),
    Variable { name: "ndb_applier_conflict_role", scope: Scope::Global, home: Home::ConflictRole },
    Variable { name: "ndb_slave_conflict_role", scope: Scope::Global, home: Home::ConflictRole },
    replica(
        "replica_allow_batching",
        Switch(true),
        |it| Switch(it.allow_batching.load(Relaxed)),
        |it, to| to.switch().map(|on| it.allow_batching.store(on, Relaxed)),
    ),
    replica(
        "ndb_replica_batch_size",
        Number(2 << 20),
        |it| Number(it.batch_bytes.load(Relaxed) as u64),
        |it, to| to.number(0, 1 << 31).map(|bytes| it.batch_bytes.store(bytes as usize, Relaxed)),
    ),
    replica(
        "ndb_applier_allow_skip_epoch",
        Switch(false),
        |it| Switch(it.allow_skip_epoch.load(Relaxed)),
        |it, to| to.switch().map(|on| it.allow_skip_epoch.store(on, Relaxed)),
    ),
];
