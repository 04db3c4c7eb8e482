//! For whatever has stopped: the cause, and the next step.
//!
//! A step is fixed text, so nothing that a server or a user has named can end up in a command that gets pasted.

use super::model::{Channel, Facts, Failure, Node, Problem, Receiver, Usage};
use super::text;
use crate::error::Code;

const SOURCE_IS_GONE: &str = "Check the source and the network to it; the receiver reconnects by itself. If the source \
                              is gone for good, run `epochline promote` on this server.";

fn described(failure: &Failure) -> String {
    format!("error {}: {}", failure.code, failure.message)
}

pub fn unreachable(failure: &Failure) -> Problem {
    let next_step = match Code(failure.code) {
        Code::ACCESS_DENIED => "Check the user in the URL, and the password in MYSQL_PWD or the option file.",
        Code::PRIVILEGE_NEEDED => "Run GRANT REPLICATION CLIENT ON *.* for this account.",
        Code::TLS_FAILED | Code::INSECURE_TRANSPORT => {
            "Check ssl-mode and ssl-ca in the URL, and the server's certificate."
        }
        Code::NODE_FAILURE => "Start the cluster's other nodes, or mend the network between them: it needs a majority.",
        Code::TOO_MANY_CONNECTIONS => "Close some clients, or restart the server with a higher --max-connections.",
        _ => {
            "Check that it runs and can be reached; its log and /readyz tell if it is still starting. If a primary is \
             gone for good, run `epochline promote` on its replica."
        }
    };
    Problem { what: "the server cannot be asked", cause: described(failure), next_step }
}

pub fn problems(facts: &Facts) -> Vec<Problem> {
    let is_full = |usage: Option<Usage>| usage.is_some_and(|usage| usage.used >= usage.limit);
    let mut problems = Vec::new();
    if facts.disk_full {
        problems.push(Problem {
            what: "writes are refused",
            cause: "the disk is full, and the binlog waits for space".into(),
            next_step: "Free space in the data folder's file system, as with PURGE BINARY LOGS. Writes resume by themselves.",
        });
    } else if is_full(facts.buffered_epochs) || is_full(facts.buffered_bytes) {
        problems.push(Problem {
            what: "commits are waiting",
            cause: "the epoch buffers are full, as the binlog is written more slowly than rows change".into(),
            next_step: "Check the disk, or write less. For bursts, raise --max-buffered-epochs and --max-buffered-epoch-bytes.",
        });
    }
    if is_full(facts.memory_bytes) {
        problems.push(Problem {
            what: "inserts are refused",
            cause: "rows and indexes have reached --data-memory".into(),
            next_step: "Delete rows, or restart with a higher --data-memory.",
        });
    }
    problems.extend(facts.nodes.iter().filter_map(node));
    problems.extend(facts.channel.iter().flat_map(|channel| [receiver(channel), applier(channel)]).flatten());
    problems
}

fn node(node: &Node) -> Option<Problem> {
    let (what, next_step) = match node.state.as_str() {
        "unreachable" => (
            "a node is down",
            "Start it again, or check the network to it and its log. It catches up by itself; stop no other node until then.",
        ),
        "catching up" => {
            ("a node lacks recent commits", "Wait until it is a member, and stop no other node until then.")
        }
        _ => return None,
    };
    Some(Problem { what, cause: format!("node {} at {} is {}", node.node_id, node.address, node.state), next_step })
}

fn receiver(channel: &Channel) -> Option<Problem> {
    let error = channel.receiver_error.as_ref();
    let (what, cause, next_step) = match (channel.receiver, error) {
        (Receiver::Streaming, _) => return None,
        (Receiver::Silent, _) => {
            let cause = format!("nothing has come from {} for {}", channel.source, text::span(channel.silence_ms));
            ("the link is silent", cause, SOURCE_IS_GONE)
        }
        (Receiver::Connecting, None) => {
            ("the link is down", format!("{} has not answered yet", channel.source), SOURCE_IS_GONE)
        }
        (Receiver::Connecting, Some(error)) => {
            ("the link is down", described(error), receiver_step(error, SOURCE_IS_GONE))
        }
        (Receiver::Stopped, None) => ("the receiver is stopped", BY_REQUEST.into(), "Run START REPLICA."),
        (Receiver::Stopped, Some(error)) => (
            "the receiver is stopped",
            described(error),
            receiver_step(error, "Remove the cause, then run START REPLICA."),
        ),
    };
    Some(Problem { what, cause, next_step })
}

const BY_REQUEST: &str = "STOP REPLICA, or no START REPLICA since the source was set or since --skip-replica-start";

fn receiver_step(error: &Failure, otherwise: &'static str) -> &'static str {
    match Code(error.code) {
        Code::ACCESS_DENIED | Code::PRIVILEGE_NEEDED => {
            "Give the account REPLICATION SLAVE on the source. For another password: STOP REPLICA; \
             CHANGE REPLICATION SOURCE TO SOURCE_PASSWORD='…'; START REPLICA."
        }
        Code::TLS_FAILED | Code::INSECURE_TRANSPORT => {
            "Run STOP REPLICA, set SOURCE_SSL and SOURCE_SSL_CA to fit the source, then run START REPLICA."
        }
        Code::BINLOG_READ => {
            "The source cannot send from this position. If it was purged, copy the source anew with `epochline join \
             --replace`; otherwise correct it, then run START REPLICA."
        }
        Code::NO_BINLOG => {
            "Restart the source without --skip-log-bin, then copy it anew with `epochline join --replace`."
        }
        Code::DISK_FULL | Code::STORAGE => {
            "Free space for the relay log in this server's data folder, or mend its disk."
        }
        Code::MALFORMED_EVENT | Code::MALFORMED_PACKET => {
            "Run START REPLICA to fetch the event again. If it fails again, check the source's file with mysqlbinlog."
        }
        _ => otherwise,
    }
}

fn applier(channel: &Channel) -> Option<Problem> {
    let what = "the applier is stopped";
    match &channel.applier_error {
        _ if channel.applier_running => None,
        None => Some(Problem { what, cause: BY_REQUEST.into(), next_step: "Run START REPLICA." }),
        Some(error) => Some(Problem { what, cause: described(error), next_step: applier_step(error) }),
    }
}

fn applier_step(error: &Failure) -> &'static str {
    match Code(error.code) {
        Code::EPOCH_ORDER => {
            "Do as the error says and run START REPLICA, or copy the source anew with `epochline join --replace`."
        }
        Code::UNKNOWN_TABLE | Code::UNKNOWN_DATABASE | Code::REPLICA_CONVERSION => {
            "Make the table as SHOW CREATE TABLE gives it on the source, run START REPLICA, then `epochline verify --repair`."
        }
        Code::DUPLICATE_ENTRY => "Change or delete the local row that holds this value, then run START REPLICA.",
        Code::ROW_NOT_FOUND | Code::JSON_DIFF_FAILED => {
            "Mend the row here, run START REPLICA, then `epochline verify`."
        }
        Code::UNSUPPORTED => {
            "Leave its table out with CHANGE REPLICATION FILTER, or skip the transaction with SET GLOBAL \
             sql_replica_skip_counter = 1; then run START REPLICA."
        }
        Code::TABLE_FULL => "Restart this server with a higher --data-memory.",
        Code::DISK_FULL => "Free space in this server's data folder, then run START REPLICA.",
        Code::REPLICA_INCIDENT => {
            "The source's binlog lacks changes. Copy the source anew with `epochline join --replace`."
        }
        Code::MALFORMED_EVENT => {
            "Check the source's file with mysqlbinlog, then restart this server to fetch it again."
        }
        _ => "Remove the cause, then run START REPLICA. Nothing of the failed transaction has been applied.",
    }
}
