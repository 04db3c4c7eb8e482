//! What a my.cnf written for mysqld may hold besides Epochline's own options: system variables,
//! tuning for parts that Epochline lacks, and requests that it cannot meet.

use super::Settings;
use super::options::{self, Target};
use crate::sql::admin::{check_startup_value, startup_variables};
use crate::value::Value;

/// Names, or their beginnings, of options that change no answer here. They are passed over with a warning.
const WITHOUT_EFFECT: &str = "back-log basedir binlog-cache-size bulk-insert-buffer-size external-locking host-cache* \
    innodb-buffer-pool-* innodb-doublewrite innodb-file-per-table innodb-flush-* innodb-io-* innodb-log-* \
    innodb-open-files innodb-read-io-threads innodb-redo-log-capacity innodb-thread-concurrency \
    innodb-write-io-threads join-buffer-size key-buffer-size lc-messages-dir long-query-time max-heap-table-size \
    myisam-* mysql-native-password mysqlx* name-resolve ndb-connectstring ndbcluster open-files-limit \
    performance-schema* read-buffer-size read-rnd-buffer-size relay-log relay-log-index replica-parallel-* \
    secure-file-priv sort-buffer-size symbolic-links sync-binlog sync-relay-log table-definition-cache \
    table-open-cache* thread-cache-size thread-stack tmp-table-size tmpdir";

const UNMET: &[(&str, &str)] = &[
    ("user", "Epochline does not change its user; start it as that user"),
    ("socket", "Epochline listens on TCP only; remove this option"),
    ("pid-file", "Epochline stays in the foreground and writes no such file; remove this option"),
    ("log-error", "the log goes to standard error; redirect that instead"),
    ("grant-tables", "privileges are always checked; for a lost password use --reset-root-password"),
    ("networking", "Epochline listens on TCP only; use --bind-address=127.0.0.1"),
    ("expire-logs-days", "MySQL 8.4 has dropped it too; use --binlog-expire-logs-seconds"),
];

impl Target for Settings {
    fn other_names() -> Vec<String> {
        startup_variables().map(|name| name.replace('_', "-")).collect()
    }

    fn set_other(&mut self, name: &str, value: Option<&str>) -> Option<Result<(), String>> {
        let variable = if name == "default-time-zone" { "time_zone".into() } else { name.replace('-', "_") };
        if let Some(variable) = startup_variables().find(|known| *known == variable) {
            let text = value.unwrap_or("ON");
            let number = options::number::<u64>(text, 0..=u64::MAX);
            let value = number.map_or_else(|_| Value::text(text), |number| Value::Int(number.into()));
            let checked = check_startup_value(variable, &value).map_err(|error| error.message().to_owned());
            return Some(checked.map(|()| self.given_variables.push((variable, value))));
        }
        let fits = |pattern: &str| pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start));
        if WITHOUT_EFFECT.split_ascii_whitespace().any(fits) {
            self.warn(format!("--{} has no effect in Epochline", name.escape_debug()));
            return Some(Ok(()));
        }
        UNMET.iter().find(|(unmet, _)| *unmet == name).map(|(_, why)| Err((*why).into()))
    }

    fn warn(&mut self, warning: String) {
        self.warnings.push(warning);
    }
}
