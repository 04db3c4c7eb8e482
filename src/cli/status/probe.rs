//! Asks one server how it stands. It changes nothing there, and works on MySQL too.

use std::time::Duration;

use super::advice;
use super::model::{Channel, Conflicts, Facts, Failure, Node, Receiver, Server, Usage};
use crate::cli::remote::{self, Record, Remote};
use crate::error::{Code, Result};
use crate::mysql::ConnectOptions;
use crate::runtime;

pub struct Probe {
    login: ConnectOptions,
    timeout: Duration,
    /// Kept between looks that succeed.
    connection: Option<Remote>,
}

impl Probe {
    pub fn new(login: ConnectOptions, timeout: Duration) -> Self {
        Self { login, timeout, connection: None }
    }

    pub fn address(&self) -> String {
        remote::address(&self.login.host, self.login.port)
    }

    pub async fn look(&mut self) -> Server {
        let address = self.address();
        match runtime::timeout(self.timeout, self.ask()).await {
            Ok(Ok(facts)) => {
                Server { address, reachable: true, problems: advice::problems(&facts), facts: Some(facts) }
            }
            Ok(Err(error)) => {
                let message = error.message().strip_prefix(&format!("{address}: ")).unwrap_or(error.message()).into();
                failed(address, error.code(), message)
            }
            Err(_) => silent(address, self.timeout),
        }
    }

    async fn ask(&mut self) -> Result<Facts> {
        let mut server = match self.connection.take() {
            Some(server) => server,
            None => Remote::connect(&self.login).await?,
        };
        let facts = facts(&mut server).await?;
        self.connection = Some(server);
        Ok(facts)
    }
}

fn failed(address: String, Code(code): Code, message: String) -> Server {
    Server { address, problems: vec![advice::unreachable(&Failure { code, message })], ..Server::default() }
}

pub fn silent(address: String, time: Duration) -> Server {
    failed(address, Code::CONNECTION_LOST, format!("no answer within {time:?}"))
}

async fn facts(server: &mut Remote) -> Result<Facts> {
    let own = "SELECT @@server_id AS id, @@server_uuid AS uuid, @@read_only AS read_only";
    let own = server.record(own).await?.unwrap_or_default();
    let (nodes, applied) = match server.is_epochline() {
        true => (
            if_allowed(server, "SHOW CLUSTER NODES").await?,
            if_allowed(server, "SELECT server_id, epoch FROM mysql.ndb_apply_status").await?,
        ),
        false => Default::default(),
    };
    let (replica, status) = (server.replica_status().await?, server.named_values("SHOW GLOBAL STATUS").await?);
    let usage = |name: &str| Some(Usage { used: status.get(name)?, limit: status.get(&format!("{name}_limit"))? });
    Ok(Facts {
        version: server.client.server_version().into(),
        server_id: own.get("id").unwrap_or(0),
        server_uuid: own.text("uuid").into(),
        read_only: own.text("read_only") == "1",
        uptime_s: status.get("Uptime").unwrap_or(0),
        connections: status.get("Threads_connected").unwrap_or(0),
        statements: status.get("Questions").unwrap_or(0),
        open_epoch: status.get("Open_epoch"),
        logged_epoch: status.get("Epochline_logged_epoch"),
        rows_logged: status.get("Epochline_rows_logged"),
        binlog_bytes: status.get("Epochline_binlog_bytes"),
        replicas: status.get("Epochline_replicas"),
        disk_full: status.text("Epochline_disk_full") == "1",
        memory_bytes: usage("Epochline_data_bytes"),
        buffered_epochs: usage("Epochline_buffered_epochs"),
        buffered_bytes: usage("Epochline_buffered_bytes"),
        conflicts: conflicts(&status),
        nodes: nodes.iter().map(node).collect(),
        channel: replica.map(|replica| channel(&replica, &status, &applied)),
    })
}

/// No rows if the account may not read the table, or if the server is too old for the statement.
async fn if_allowed(server: &mut Remote, sql: &str) -> Result<Vec<Record>> {
    let is_refusal = |code| [Code::TABLE_ACCESS_DENIED, Code::SYNTAX, Code::UNSUPPORTED].contains(&code);
    server.records(sql).await.or_else(|error| if is_refusal(error.code()) { Ok(Vec::new()) } else { Err(error) })
}

fn conflicts(status: &Record) -> Option<Conflicts> {
    const FUNCTIONS: [&str; 9] =
        ["old", "max", "max_del_win", "max_ins", "max_del_win_ins", "epoch", "epoch_trans", "epoch2", "epoch2_trans"];
    let found = |function: &str| {
        let count = status.get(&format!("Ndb_conflict_fn_{function}")).filter(|&count| count > 0)?;
        Some((format!("NDB${}", function.to_uppercase()), count))
    };
    Some(Conflicts {
        recorded: status.get("Epochline_conflicts")?,
        by_function: FUNCTIONS.into_iter().filter_map(found).collect(),
        tombstones: status.get("Epochline_tombstones")?,
    })
}

fn node(row: &Record) -> Node {
    Node {
        node_id: row.get("Node_id").unwrap_or(0),
        address: row.text("Address").into(),
        role: row.text("Role").into(),
        state: row.text("State").into(),
        server_id: row.get("Server_id").filter(|&id| id != 0),
    }
}

fn channel(replica: &Record, status: &Record, applied: &[Record]) -> Channel {
    let source_server_id = replica.get("Source_Server_Id").unwrap_or(0);
    let epoch_of = |id: u32| applied.iter().find(|row| row.get("server_id") == Some(id))?.get("epoch");
    let position = |file, offset| format!("{}:{}", replica.text(file), replica.text(offset));
    let failure = |code, message| {
        Some(Failure { code: replica.get(code).filter(|&code| code != 0)?, message: replica.text(message).into() })
    };
    // MySQL says 0 on a silent link too, so its 0 tells nothing.
    let behind_ms = replica.get::<u64>("Seconds_Behind_Source").map(|seconds| seconds.saturating_mul(1000));
    Channel {
        source: remote::address(replica.text("Source_Host"), replica.get("Source_Port").unwrap_or(0)),
        sources: replica.text("Source_List").into(),
        source_server_id,
        source_uuid: replica.text("Source_UUID").into(),
        receiver: match replica.text("Replica_IO_Running") {
            "Yes" if status.text("Epochline_replica_link_silent") == "1" => Receiver::Silent,
            "Yes" => Receiver::Streaming,
            "Connecting" => Receiver::Connecting,
            _ => Receiver::Stopped,
        },
        applier_running: replica.text("Replica_SQL_Running") == "Yes",
        lag_ms: status.get("Epochline_replica_lag_ms").or(behind_ms).filter(|&ms| ms > 0),
        silence_ms: status.get("Epochline_replica_silence_ms"),
        // A copy that has applied nothing yet has its epoch under id 0.
        applied_epoch: epoch_of(source_server_id).or_else(|| epoch_of(0)),
        received_position: position("Source_Log_File", "Read_Source_Log_Pos"),
        applied_position: position("Relay_Source_Log_File", "Exec_Source_Log_Pos"),
        relay_bytes: replica.get("Relay_Log_Space").unwrap_or(0),
        rows_applied: status.get("Epochline_rows_applied"),
        receiver_error: failure("Last_IO_Errno", "Last_IO_Error"),
        applier_error: failure("Last_SQL_Errno", "Last_SQL_Error"),
    }
}
