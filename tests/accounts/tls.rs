//! TLS between Epochline's own client and server. `tools/interop` has it with other programs.

use std::path::PathBuf;

use epochline::mysql::{Client, ConnectOptions, TlsFiles, TlsMode, TlsOptions};
use epochline::runtime::{Backend, block_on};
use mysql::prelude::Queryable;

use crate::common::{Server, error_code, wait_until};
use crate::{log_in, server_with_ann};

fn ca_of(server: &Server) -> Option<PathBuf> {
    Some(server.datadir().join("ca.pem"))
}

/// Sends a long text and gets it back, as `ann`. Returns the error's number if that fails.
fn echo(server: &Server, host: &str, mode: TlsMode, files: TlsFiles) -> Result<(), u16> {
    let (user, password, tls) = ("ann".into(), "pw".into(), TlsOptions { mode, files });
    let options = ConnectOptions { host: host.into(), port: server.port, user, password, database: None, tls };
    let text = "0123456".repeat(100_000);
    let ask = async { Client::connect(&options).await?.query(&format!("SELECT '{text}' AS a")).await };
    let rows = block_on(Backend::detect(), ask).unwrap().map_err(|error| error.code().0)?;
    assert!(rows.first(0) == Some(text));
    Ok(())
}

#[test]
fn each_mode_checks_what_it_names() {
    let (mut server, other) = (server_with_ann("USAGE ON *.*"), Server::start(2, &[]));
    // The certificate is kept, and was not made for this address.
    server.flags = vec!["--bind-address=127.0.0.2".into(), "--io-backend=epoll".into()];
    server.restart();
    for (mode, ca, expected) in [
        (TlsMode::Required, None, Ok(())),
        (TlsMode::VerifyCa, None, Err(2026)),
        (TlsMode::VerifyCa, ca_of(&other), Err(2026)),
        (TlsMode::VerifyCa, ca_of(&server), Ok(())),
        (TlsMode::VerifyIdentity, ca_of(&server), Err(2026)),
    ] {
        assert_eq!(echo(&server, "127.0.0.2", mode, TlsFiles { ca, ..TlsFiles::default() }), expected, "{mode:?}");
    }
    server.flags = vec!["--skip-ssl".into()];
    server.restart();
    assert_eq!(echo(&server, "127.0.0.1", TlsMode::Preferred, TlsFiles::default()), Ok(()));
    assert_eq!(echo(&server, "127.0.0.1", TlsMode::Required, TlsFiles::default()), Err(2026));
    assert_eq!(error_code(server.connect().query_drop("SET GLOBAL require_secure_transport = ON")), 3160);
}

#[test]
fn an_account_or_the_server_can_demand_tls() {
    let (mut server, trusted) = (server_with_ann("USAGE ON *.*"), Server::start(2, &[]));
    server.flags.push(format!("--ssl-ca={}", ca_of(&trusted).unwrap().display()));
    server.restart();
    let connect = |holder: Option<&Server>| {
        let file = |name| holder.map(|holder| holder.datadir().join(name));
        let files = TlsFiles { ca: ca_of(&server), cert: file("server-cert.pem"), key: file("server-key.pem") };
        echo(&server, "127.0.0.1", TlsMode::VerifyIdentity, files)
    };
    server.run("ALTER USER ann REQUIRE SSL");
    assert_eq!((error_code(log_in(&server, "ann", "pw")), connect(None)), (1045, Ok(())));
    server.run("ALTER USER ann REQUIRE X509");
    assert_eq!([connect(None), connect(Some(&trusted))], [Err(1045), Ok(())]);
    assert!(connect(Some(&server)).is_err());
    server.run("ALTER USER ann REQUIRE NONE; SET GLOBAL require_secure_transport = ON");
    assert_eq!((error_code(log_in(&server, "ann", "pw")), connect(None)), (3159, Ok(())));
}

#[test]
fn a_key_that_does_not_fit_stops_the_start_before_it_writes() {
    let (one, other, mut server) = (Server::start(1, &[]), Server::start(2, &[]), Server::stopped(3, &[]));
    let flag = |name: &str, holder: &Server| format!("--ssl-{name}={}/server-{name}.pem", holder.datadir().display());
    server.flags = vec![flag("cert", &one), flag("key", &other)];
    assert!(server.try_restart().unwrap_err().contains("server-cert.pem: the certificate and its key cannot be used"));
    assert!(!server.datadir().exists());
    server.flags[1] = flag("key", &one);
    server.restart();
    assert!(!server.datadir().join("server-key.pem").exists());
}

#[test]
fn a_replica_checks_its_source_and_keeps_the_settings() {
    let (source, mut replica) = (server_with_ann("REPLICATION SLAVE ON *.*"), Server::start(2, &[]));
    source.run("ALTER USER ann REQUIRE SSL");
    replica.point_at(&source, &("binlog.000001".into(), 4));
    let change =
        |options: &str| replica.run(&format!("STOP REPLICA; CHANGE REPLICATION SOURCE TO {options}; START REPLICA"));
    for (options, error) in [
        ("SOURCE_USER='ann', SOURCE_PASSWORD='pw'", "Access denied"),
        ("SOURCE_SSL=1, SOURCE_SSL_CA='ca.pem'", "UnknownIssuer"),
        ("SOURCE_SSL_CA='', SOURCE_SSL_VERIFY_SERVER_CERT=1", "without a CA file"),
    ] {
        change(options);
        wait_until(error, || replica.replica_status("Last_IO_Error").contains(error));
    }
    change(&format!("SOURCE_SSL_CA='{}'", ca_of(&source).unwrap().display()));
    replica.catch_up(&source);
    replica.restart();
    source.run("FLUSH LOGS; INSERT INTO d.t VALUES (1)");
    replica.catch_up(&source);
    assert_eq!(
        (replica.rows::<u32>("SELECT id FROM d.t"), replica.replica_status("Source_SSL_Allowed")),
        (vec![1], "Yes".into())
    );
    assert_eq!(error_code(log_in(&replica, "ann", "pw")), 1045);
}
