//! A server that runs as a child of this process, and never outlives it.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::{Signal, set_parent_process_death_signal};

use super::CliResult;
use crate::mysql::ConnectOptions;
use crate::server::{PASSWORD_VARIABLE, READY_PREFIX, ROOT};

pub struct ChildServer {
    _process: KillOnDrop,
    pub address: SocketAddr,
    pub login: ConnectOptions,
    log: PathBuf,
}

struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

impl ChildServer {
    /// Starts a server on a free loopback port, and waits until it is ready. Call it on the main thread.
    pub fn start(datadir: &Path, password: &str, options: &[&str]) -> CliResult<Self> {
        let log = datadir.with_extension("log");
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["serve", "--port=0", "--datadir"]).arg(datadir).args(options).env(PASSWORD_VARIABLE, password);
        // In a group of its own, it is spared the terminal's Ctrl-C, and this process decides when it ends.
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(File::create(&log)?).process_group(0);
        // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
        unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
        let mut process = KillOnDrop(command.spawn()?);

        let mut line = String::new();
        BufReader::new(process.0.stdout.take().expect("it is piped")).read_line(&mut line)?;
        let Some(address) = line.trim_end().strip_prefix(READY_PREFIX) else {
            return Err(format!("a server did not start:\n{}", std::fs::read_to_string(&log)?).into());
        };
        let address: SocketAddr = address.parse()?;
        let (host, port) = (address.ip().to_string(), address.port());
        let login =
            ConnectOptions { host, port, user: ROOT.into(), password: password.into(), ..ConnectOptions::default() };
        Ok(Self { _process: process, address, login, log })
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_else(|error| error.to_string())
    }
}
