//! Workloads and observers for the tests of transactions and replication.

#![allow(dead_code, unused_imports, reason = "each test program uses its own part")]

pub mod active_active;
pub mod bank;
pub mod binlog;
pub mod clock;
pub mod folder;
pub mod nodes;
pub mod numbers;
pub mod recorded;
pub mod relay;

use mysql::Conn;
use mysql::prelude::Queryable;

use crate::common::{Server, error_code, wait_until};

pub const DURABILITIES: [&str; 2] = ["--commit-durability=disk", "--commit-durability=epoch"];

/// Short epochs, and rows spread over three cores.
pub fn busy_server(id: u32, flags: &[&str]) -> Server {
    Server::start(id, &[&["--time-between-epochs=5", &cpus(3)], flags].concat())
}

/// The error number of a statement that may fail.
#[track_caller]
pub fn failure(conn: &mut Conn, sql: &str) -> Option<u16> {
    let result = conn.query_drop(sql);
    result.is_err().then(|| error_code(result))
}

/// Waits until the applier has stopped, and gives its error.
pub fn applier_error(replica: &Server) -> (u16, String) {
    wait_until("the applier has stopped", || replica.replica_status("Replica_SQL_Running") == "No");
    (replica.replica_status("Last_SQL_Errno").parse().unwrap(), replica.replica_status("Last_SQL_Error"))
}

/// The option for `count` cores, on as many different CPUs as this process may use.
pub fn cpus(count: usize) -> String {
    let allowed = core_affinity::get_core_ids().unwrap();
    let chosen: Vec<_> = allowed.iter().cycle().take(count).map(|cpu| cpu.id.to_string()).collect();
    format!("--cpus={}", chosen.join(","))
}
