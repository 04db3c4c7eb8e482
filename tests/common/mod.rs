//! Real server processes for tests, each in a temporary folder and on a loopback port of its own.
//!
//! A server's log is printed if its test fails.

#![allow(dead_code, reason = "each test program uses a part")]

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use mysql::prelude::{FromRow, Queryable};
use mysql::{Conn, OptsBuilder, Row};
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};
use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

pub const PASSWORD: &str = "local-test-only";
/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// The program, with no password from the caller's environment.
pub fn epochline() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_epochline"));
    command.env_remove("EPOCHLINE_ROOT_PASSWORD").env_remove("MYSQL_PWD").stdin(Stdio::null());
    command
}

/// A child process that ends with its test.
pub struct Process(pub Child);

impl Process {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn wait(&mut self) -> ExitStatus {
        wait_until("the process has ended", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// The socket is bound but does not listen: a server can bind the port too, and nobody else is handed it.
pub fn reserve_port() -> (u16, Socket) {
    let reservation = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    reservation.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    reservation.set_reuse_address(true).unwrap();
    (reservation.local_addr().unwrap().as_socket().unwrap().port(), reservation)
}

pub struct Server {
    process: Option<Process>,
    pub port: u16,
    pub server_id: u32,
    /// Options for the next start.
    pub flags: Vec<String>,
    /// `EPOCHLINE_ROOT_PASSWORD` for the next start.
    pub password_variable: Option<String>,
    /// Other variables for the next start.
    pub environment: Vec<(&'static str, OsString)>,
    /// The `mysql` command that the last start printed.
    pub printed_command: String,
    _port_reservation: Socket,
    folder: TempDir,
}

impl Server {
    pub fn start(server_id: u32, flags: &[&str]) -> Self {
        let mut server = Self::stopped(server_id, flags);
        server.restart();
        server
    }

    /// A server that has never run; `restart` starts it.
    pub fn stopped(server_id: u32, flags: &[&str]) -> Self {
        let (port, reservation) = reserve_port();
        Self {
            process: None,
            port,
            server_id,
            flags: flags.iter().map(|flag| flag.to_string()).collect(),
            password_variable: Some(PASSWORD.into()),
            environment: Vec::new(),
            printed_command: String::new(),
            _port_reservation: reservation,
            folder: tempfile::tempdir().unwrap(),
        }
    }

    /// Starts it again on the same folder and port, after a `kill` if it still runs.
    pub fn restart(&mut self) {
        if let Err(log) = self.try_restart() {
            panic!("server {} did not start:\n{log}", self.server_id);
        }
    }

    /// Like `restart`, but a server that refuses to start gives its log.
    pub fn try_restart(&mut self) -> Result<(), String> {
        self.launch();
        self.await_ready()
    }

    /// Starts it, and does not wait.
    pub fn launch(&mut self) {
        self.kill();
        let log = File::options().create(true).append(true).open(self.folder.path().join("log")).unwrap();
        let mut command = epochline();
        command.args(["serve", "--datadir"]).arg(self.datadir());
        command.args([format!("--port={}", self.port), format!("--server-id={}", self.server_id)]).args(&self.flags);
        command.envs(self.password_variable.iter().map(|password| ("EPOCHLINE_ROOT_PASSWORD", password)));
        command.envs(self.environment.iter().cloned());
        self.process = Some(Process(command.stdout(Stdio::piped()).stderr(log).spawn().unwrap()));
    }

    /// Call it once after `launch`.
    pub fn await_ready(&mut self) -> Result<(), String> {
        let mut process = self.process.take().unwrap();
        // A server prints these two lines once it is ready.
        let Some(line) = BufReader::new(process.0.stdout.take().unwrap()).lines().nth(1) else {
            assert_eq!(process.wait().code(), Some(1), "{}", self.log());
            return Err(self.log());
        };
        self.printed_command = line.unwrap();
        self.process = Some(process);
        Ok(())
    }

    /// kill -9.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Sends SIGTERM and waits for the end.
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait()
    }

    /// Waits for a server that is ending by itself.
    pub fn wait(&mut self) -> ExitStatus {
        self.process.take().unwrap().wait()
    }

    pub fn signal(&self, signal: Signal) {
        self.process.as_ref().expect("the server runs").signal(signal);
    }

    fn pid(&self) -> Pid {
        Pid::from_child(&self.process.as_ref().expect("the server runs").0)
    }

    /// Stands in for a full disk: the running server cannot write past this offset of any file, its log included.
    pub fn limit_file_size(&self, bytes: Option<u64>) {
        prlimit(Some(self.pid()), Resource::Fsize, Rlimit { current: bytes, maximum: None }).unwrap();
    }

    /// Resident memory, without mapped files.
    pub fn heap_bytes(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid().as_raw_nonzero())).unwrap();
        let kilobytes = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB")).unwrap();
        kilobytes.trim().parse::<usize>().unwrap() << 10
    }

    pub fn datadir(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    pub fn url(&self) -> String {
        format!("mysql://root:{PASSWORD}@127.0.0.1:{}", self.port)
    }

    pub fn options(&self) -> OptsBuilder {
        let options = OptsBuilder::new().ip_or_hostname(Some("127.0.0.1")).tcp_port(self.port).prefer_socket(false);
        options.user(Some("root")).pass(Some(PASSWORD)).read_timeout(Some(2 * PATIENCE))
    }

    pub fn connect(&self) -> Conn {
        Conn::new(self.options()).unwrap()
    }

    /// Runs one or more statements on a connection of its own.
    #[track_caller]
    pub fn run(&self, sql: &str) {
        if let Err(error) = run_all(&mut self.connect(), sql) {
            panic!("{sql:.200}: {error}");
        }
    }

    #[track_caller]
    pub fn rows<T: FromRow>(&self, sql: &str) -> Vec<T> {
        match self.connect().query(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{sql:.200}: {error}"),
        }
    }

    /// The first row of a query that must have one.
    #[track_caller]
    pub fn one<T: FromRow>(&self, sql: &str) -> T {
        self.rows(sql).into_iter().next().expect("a row")
    }

    /// The end of the binlog, once it holds everything committed so far.
    pub fn position(&self) -> (String, u64) {
        let status: Row = self.one("SHOW BINARY LOG STATUS");
        (status.get(0).unwrap(), status.get(1).unwrap())
    }

    /// Points the replica at a position of `source`, without starting it.
    pub fn point_at(&self, source: &Server, (file, offset): &(String, u64)) {
        self.run(&format!(
            "CHANGE REPLICATION SOURCE TO SOURCE_HOST='127.0.0.1', SOURCE_PORT={}, SOURCE_USER='root', \
             SOURCE_PASSWORD='{PASSWORD}', SOURCE_CONNECT_RETRY=1, SOURCE_LOG_FILE='{file}', SOURCE_LOG_POS={offset}",
            source.port
        ));
    }

    /// Starts to replicate what `source` commits from now on.
    pub fn follow(&self, source: &Server) {
        self.point_at(source, &source.position());
        self.run("START REPLICA");
    }

    /// Waits until everything that `source` has committed is visible here.
    #[track_caller]
    pub fn catch_up(&self, source: &Server) {
        let (file, offset) = source.position();
        let waited: Option<i64> =
            self.one(&format!("SELECT SOURCE_POS_WAIT('{file}', {offset}, {})", PATIENCE.as_secs()));
        let errors = || ["Last_IO_Error", "Last_SQL_Error"].map(|column| self.replica_status(column));
        assert!(waited >= Some(0), "the replica stopped short of {file}:{offset}: {:?}", errors());
    }

    /// A column of SHOW REPLICA STATUS; empty for NULL.
    pub fn replica_status(&self, column: &str) -> String {
        let status: Row = self.one("SHOW REPLICA STATUS");
        status.get::<Option<String>, _>(column).expect("the column exists").unwrap_or_default()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- log of server {} ---\n{}", self.server_id, self.log());
        }
    }
}

/// Unlike `query_drop`, it reports the error of a later statement too.
pub fn run_all(connection: &mut Conn, sql: &str) -> mysql::Result<()> {
    let mut results = connection.query_iter(sql)?;
    while let Some(mut rows) = results.iter() {
        rows.try_for_each(|row| row.map(drop))?;
    }
    Ok(())
}

/// The MySQL error number of something that must fail with one.
#[track_caller]
pub fn error_code<T>(result: mysql::Result<T>) -> u16 {
    match result {
        Err(mysql::Error::MySqlError(error)) => error.code,
        Err(other) => panic!("expected a MySQL error, got {other}"),
        Ok(_) => panic!("expected a MySQL error, got success"),
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
