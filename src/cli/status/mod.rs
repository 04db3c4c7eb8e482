//! `epochline status`: how servers and their channels stand, once or as a live view.
//!
//! A `Probe` asks one server with ordinary statements and makes a `Server` of the answers, to which `advice` adds
//! what is wrong and what to do. `text`, JSON and `view` show the same `Server`s.

mod advice;
mod history;
mod model;
mod probe;
mod text;
mod topology;
mod view;
mod watch;

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use self::model::{Report, Server};
use self::probe::Probe;
use super::password::PasswordSource;
use super::{CliResult, target};
use crate::inert;
use crate::runtime::{self, Backend};

#[derive(clap::Args)]
pub struct Arguments {
    /// mysql://user@host:port; the password comes from the URL, MYSQL_PWD, an option file or a prompt
    #[arg(value_name = "URL", required = true)]
    urls: Vec<String>,
    /// Print JSON; with --watch, one line for each look
    #[arg(long)]
    json: bool,
    /// Keep looking: on a terminal, a live view with plots of rate and lag, which q ends
    #[arg(long)]
    watch: bool,
    /// Exit with 1 for any problem, and not only when a server cannot be asked
    #[arg(long, conflicts_with = "watch")]
    check: bool,
    /// The time between two looks
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = seconds, requires = "watch")]
    interval: Duration,
    /// How long a server has to answer
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = seconds)]
    timeout: Duration,
    #[command(flatten)]
    passwords: PasswordSource,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.05..=3600.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number from 0.05 to 3600")
}

pub fn main(arguments: Arguments) -> CliResult<()> {
    let probe = |url: &String| Ok(Probe::new(target::resolve(url, &arguments.passwords)?, arguments.timeout));
    let probes = arguments.urls.iter().map(probe).collect::<CliResult<Vec<_>>>()?;
    runtime::block_on(Backend::Epoll, async {
        match arguments.watch {
            false => once(probes, &arguments).await,
            true if arguments.json || !io::stdout().is_terminal() => repeat(probes, &arguments).await,
            true => Ok(watch::run(probes, arguments.interval).await?),
        }
    })?
}

async fn once(mut probes: Vec<Probe>, arguments: &Arguments) -> CliResult<()> {
    let servers = look_at_all(&mut probes).await?;
    print(&servers, arguments)?;
    let fails = |server: &&Server| server.facts.is_none() || (arguments.check && !server.problems.is_empty());
    match servers.iter().find(fails) {
        Some(server) => Err(format!("{}: {}", inert::text(&server.address), server.problems[0].what).into()),
        None => Ok(()),
    }
}

async fn repeat(mut probes: Vec<Probe>, arguments: &Arguments) -> CliResult<()> {
    loop {
        let next = runtime::Instant::now() + arguments.interval;
        if !print(&look_at_all(&mut probes).await?, arguments)? {
            return Ok(());
        }
        runtime::sleep_until(next).await;
    }
}

/// All at once, so that the timeouts of silent servers do not add up.
async fn look_at_all(probes: &mut Vec<Probe>) -> CliResult<Vec<Server>> {
    let look = |mut probe: Probe| runtime::spawn(async move { (probe.look().await, probe) });
    let mut servers = Vec::new();
    for task in std::mem::take(probes).into_iter().map(look).collect::<Vec<_>>() {
        let (server, probe) = task.await?;
        servers.push(server);
        probes.push(probe);
    }
    Ok(servers)
}

/// Returns whether anyone still reads.
fn print(servers: &[Server], arguments: &Arguments) -> CliResult<bool> {
    let output = match (arguments.json, arguments.watch) {
        (true, true) => inert::json(&serde_json::to_string(&Report::new(servers))?).into_owned(),
        (true, false) => inert::json(&serde_json::to_string_pretty(&Report::new(servers))?).into_owned(),
        (false, true) => text::page(servers) + "\n",
        (false, false) => text::page(servers),
    };
    match writeln!(io::stdout(), "{output}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => Ok(written.map(|()| true)?),
    }
}
