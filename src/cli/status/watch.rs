//! `--watch` on a terminal. Each server is asked by a task of its own, so a silent one holds up nobody.

use std::io;
use std::pin::pin;
use std::time::Duration;

use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use tokio::sync::mpsc;

use super::history::{History, WINDOW_LOOKS};
use super::model::Server;
use super::probe::{self, Probe};
use super::view::Screen;
use crate::runtime::{self, Instant};

const KEY_INTERVAL: Duration = Duration::from_millis(50);
/// A server that takes longer to answer loses its last figures, which would pass for the present.
const STALE_AFTER: Duration = Duration::from_secs(2);

pub async fn run(probes: Vec<Probe>, interval: Duration) -> io::Result<()> {
    let termination = runtime::termination()?;
    let mut terminal = ratatui::try_init()?;
    let shown = tokio::select! {
        shown = show(&mut terminal, probes, interval) => shown,
        () = termination => Ok(()),
    };
    shown.and(ratatui::try_restore())
}

async fn keep_looking(mut probe: Probe, interval: Duration, tell: impl AsyncFn(Server)) {
    loop {
        let (address, mut look) = (probe.address(), pin!(probe.look()));
        match runtime::timeout(STALE_AFTER, &mut look).await {
            Ok(server) => tell(server).await,
            Err(_) => {
                tell(probe::silent(address, STALE_AFTER)).await;
                tell(look.await).await;
            }
        }
        runtime::sleep(interval).await;
    }
}

async fn show(terminal: &mut DefaultTerminal, probes: Vec<Probe>, interval: Duration) -> io::Result<()> {
    let mut screen = Screen {
        servers: probes.iter().map(|probe| Server { address: probe.address(), ..Server::default() }).collect(),
        histories: probes.iter().map(|_| History::default()).collect(),
        window_s: interval.as_secs_f64() * WINDOW_LOOKS as f64,
        ..Screen::default()
    };
    let (started, (sender, mut looks)) = (Instant::now(), mpsc::channel(probes.len()));
    for (at, probe) in probes.into_iter().enumerate() {
        let sender = sender.clone();
        let tell = async move |server| drop(sender.send((at, server, started.elapsed())).await);
        runtime::spawn(keep_looking(probe, interval, tell));
    }
    let mut has_changed = true;
    loop {
        while let Ok((at, server, time)) = looks.try_recv() {
            screen.histories[at].add(time.as_secs_f64(), &screen.servers[at], &server);
            (screen.servers[at], screen.now_s, has_changed) = (server, time.as_secs_f64(), true);
        }
        while event::poll(Duration::ZERO)? {
            if let Event::Key(key) = event::read()? {
                match key.code {
                    KeyCode::Char('q') | KeyCode::Esc => return Ok(()),
                    KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return Ok(()),
                    KeyCode::Down | KeyCode::Char('j') => screen.first_problem += 1,
                    KeyCode::Up | KeyCode::Char('k') => screen.first_problem = screen.first_problem.saturating_sub(1),
                    _ => {}
                }
            }
            has_changed = true;
        }
        if std::mem::take(&mut has_changed) {
            terminal.draw(|frame| screen.draw(frame))?;
        }
        runtime::sleep(KEY_INTERVAL).await;
    }
}
