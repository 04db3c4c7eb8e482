//! Accounts, privileges, TLS and the control of connections, through a real server.

#[path = "../common/mod.rs"]
mod common;
mod connections;
mod logins;
mod privileges;
mod tls;

use common::Server;
use mysql::Conn;

fn log_in(server: &Server, user: &str, password: &str) -> mysql::Result<Conn> {
    Conn::new(server.options().user(Some(user)).pass(Some(password)))
}

/// A server with the table `d.t`, and the account `ann` with the password `pw` and these privileges.
fn server_with_ann(grant: &str) -> Server {
    let server = Server::start(1, &[]);
    server.run("CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY); CREATE USER ann IDENTIFIED BY 'pw'");
    server.run(&format!("GRANT {grant} TO ann"));
    server
}

fn ann(server: &Server) -> Conn {
    log_in(server, "ann", "pw").unwrap()
}
