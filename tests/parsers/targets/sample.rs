//! A small database: the state that inputs meet, and the source of real files to start from.

use std::path::Path;
use std::sync::Arc;

use epochline::binlog::Identity;
use epochline::error::Result;
use epochline::mysql::{Cell, ColumnInfo, Outcome, ResultSink};
use epochline::server::{Node, NodeConfig, Settings};
use epochline::sql::admin::Admin;
use epochline::sql::{Login, Services, Session};
use epochline::txn::Engine;
use tempfile::TempDir;

use super::machine;

pub const IDENTITY: Identity = Identity { server_id: 1, history: 5 };

const SCHEMA: &[&str] = &[
    "CREATE DATABASE d",
    "USE d",
    "CREATE TABLE a (id INT AUTO_INCREMENT KEY, n TINYINT UNSIGNED DEFAULT 3, s VARCHAR(9), UNIQUE (s), KEY (n))",
    "CREATE TABLE b (c CHAR(3) CHARSET latin1, n BIGINT, x BINARY(2), t TEXT, PRIMARY KEY (c, n))",
    "INSERT INTO a VALUES (1, 1, 'é'), (2, NULL, NULL)",
    "INSERT INTO b VALUES ('k', -1, x'00', 'text')",
];

pub const CHANGES: &[&str] = &[
    "INSERT INTO a (n, s) VALUES (7, 'x y'), (8, '')",
    "UPDATE a SET s = 'z', n = n + 1 WHERE id = 1",
    "UPDATE b SET n = 4, t = NULL",
    "DELETE FROM a WHERE n IS NULL",
    "CREATE INDEX i ON b (x)",
    "CREATE TABLE c (id MEDIUMINT PRIMARY KEY, v VARBINARY(300) NOT NULL DEFAULT 'v')",
    "INSERT INTO c (id) VALUES (1)",
    "TRUNCATE b",
    "DROP TABLE b",
];

struct Discard;

impl ResultSink for Discard {
    fn columns(&mut self, _: &[ColumnInfo]) {}

    fn cell(&mut self, _: Cell<'_>) {}

    fn is_full(&self) -> bool {
        false
    }

    async fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

pub fn services(engine: &Arc<Engine>) -> Arc<Services> {
    Services::new(engine.clone(), Admin::new(engine.clone(), None, None, Vec::new()))
}

fn session(engine: &Arc<Engine>) -> Session {
    let login = Login {
        connection_id: 1,
        user: "root".into(),
        host: "".into(),
        collation_id: 255,
        found_rows: false,
        access: epochline::accounts::Access::unrestricted(),
    };
    Session::new(services(engine), login).unwrap()
}

pub async fn query(session: &mut Session, sql: impl AsRef<[u8]>) -> Result<Outcome> {
    session.query(sql.as_ref(), &mut Discard).await
}

/// Creates the sample's tables.
pub async fn fill(engine: &Arc<Engine>) -> Session {
    let mut session = session(engine);
    for sql in SCHEMA {
        query(&mut session, sql).await.unwrap();
    }
    session
}

/// Whatever a parser has let in must be safe to use.
pub async fn use_tables(engine: &Arc<Engine>) {
    let mut session = session(engine);
    for sql in [
        "USE d",
        "SELECT * FROM mysql.ndb_apply_status",
        "SELECT * FROM a WHERE n > 0 ORDER BY s",
        "SELECT * FROM b",
        "SHOW CREATE TABLE a",
        "INSERT INTO a () VALUES ()",
        "UPDATE b SET n = n + 1",
        "DELETE FROM a",
    ] {
        let _ = query(&mut session, sql).await;
    }
}

pub fn node_config(folder: &Path) -> NodeConfig {
    let settings = Settings::parse(&["--datadir=d".into(), "--data-memory=1G".into()]).unwrap();
    settings.node_config(folder.into(), IDENTITY.history, String::new(), 0)
}

/// The data folder of a server that has made all `CHANGES`, each in an epoch of its own.
pub fn folder(with_checkpoint: bool) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let config = node_config(folder.path());
    let serve = async |cores| {
        let (epoch, node) = (config.time_between_epochs, Node::start(config, &cores).await.unwrap());
        let mut session = fill(&node.engine).await;
        if with_checkpoint {
            node.checkpoint().await.unwrap();
        }
        for sql in CHANGES {
            tokio::time::sleep(2 * epoch).await;
            query(&mut session, sql).await.unwrap();
        }
        node.shutdown().await;
    };
    machine::run(serve).unwrap();
    folder
}
