//! Brings the two servers to matching epochs, and finds the keys that still may differ there by right.
//!
//! Both pin a cut, and each then applies what the other had at its pin. So only writes since the pins can be on
//! their way. If one follows the other, the leader cuts again, and the follower reads at the very commit that
//! applied that cut: only its own writes can then be missing on the other side. Otherwise any write since can.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::side::{Side, ask_both};
use super::ties::{self, Tie};
use crate::cli::{CliResult, progress};
use crate::compare::wire::{Contents, Flux, Message, Request, Standing, items};
use crate::error::Result;
use crate::mysql::Reader;
use crate::runtime;
use crate::schema::TableName;

const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// An idle circle passes on no acknowledgements, so after this long it is given something to pass on.
const NUDGE_AFTER: Duration = Duration::from_millis(300);
const CONNECT_PATIENCE: Duration = Duration::from_secs(5);

pub type Keys = BTreeSet<Vec<u8>>;

pub struct Pair {
    pub sides: [Side; 2],
    /// Of each to the other.
    pub ties: [Tie; 2],
    timeout: Duration,
}

/// Both servers at matching epochs.
pub struct Matched {
    pub pins: [Standing; 2],
    pub contents: [Contents; 2],
    /// The keys with a logged write that one side may still lack.
    pub flux: BTreeMap<TableName, Keys>,
    /// A side with a source whose lag cannot be told from drift.
    pub unaccounted: Option<usize>,
}

impl Pair {
    pub fn new(sides: [Side; 2], timeout: Duration) -> Self {
        Self { sides, ties: [Tie::None; 2], timeout }
    }

    async fn standings(&mut self, request: &Request) -> Result<[Standing; 2]> {
        let [first, second] = ask_both(&mut self.sides, request, &[]).await?.map(|answer| answer.head);
        self.ties = [Tie::of(&first, &second), Tie::of(&second, &first)];
        Ok([first, second])
    }

    /// Finds out how the two are tied.
    pub async fn meet(&mut self) -> CliResult<()> {
        let deadline = Instant::now() + self.timeout.min(CONNECT_PATIENCE);
        loop {
            let standings = self.standings(&Request::Standing).await?;
            if standings[0].history == standings[1].history {
                let [first, second] = &self.sides;
                return Err(format!("{first} and {second} are the same cluster, or copies of one data folder").into());
            }
            let mut sources = standings.iter().flat_map(|standing| &standing.source);
            if !sources.any(|source| source.is_connecting && source.server_id == 0) || Instant::now() >= deadline {
                return Ok(());
            }
            runtime::sleep(LONGEST_PAUSE).await;
        }
    }

    /// Waits until each has what the other has now. With `pins`, both keep that cut.
    pub async fn catch_up(&mut self, pins: bool) -> CliResult<[Standing; 2]> {
        let marks = self.standings(&Request::Pin { is_kept: pins }).await?;
        for side in 0..2 {
            self.wait(side, &marks[1 - side]).await?;
        }
        Ok(marks)
    }

    /// Waits until the other side has all that `from` has logged.
    pub async fn deliver(&mut self, from: usize) -> CliResult<()> {
        let mark = self.sides[from].ask(&Request::Pin { is_kept: false }).await?;
        self.wait(1 - from, &mark).await
    }

    async fn wait(&mut self, side: usize, mark: &Standing) -> CliResult<()> {
        let (start, tie, mut display) = (Instant::now(), self.ties[side], None);
        let mut may_nudge = tie == Tie::Hears && mark.source.is_some();
        let (mut last_applied, mut last_step) = (Vec::new(), start);
        loop {
            let standing: Standing = self.sides[side].ask(&Request::Standing).await?;
            if tie.has_reached(&standing, mark) {
                return Ok(());
            }
            // Only those that the mark depends on count: a busy source must not hide a dead link behind it.
            let counts = |id| tie != Tie::Hears || mark.server_ids.contains(&id);
            let lags = |id| tie != Tie::Shares || ties::lags_behind(&standing, mark, id);
            let applied: Vec<_> =
                standing.applied.iter().filter(|it| counts(it.server_id) && lags(it.server_id)).cloned().collect();
            if applied != last_applied {
                (last_applied, last_step) = (applied, Instant::now());
            }
            let (own, other, source) = (&self.sides[side], &self.sides[1 - side], standing.source.as_ref());
            let cause = source.and_then(|source| source.error.as_ref()).map_or(String::new(), |it| format!(" ({it})"));
            if source.is_none_or(|source| source.is_stopped) {
                let next = "Run START REPLICA there, or RESET REPLICA ALL if it is no replica any more";
                return Err(format!("{own} is behind {other}, and its replication has stopped{cause}. {next}").into());
            }
            if last_step.elapsed() >= self.timeout {
                let (seconds, next) = (self.timeout.as_secs(), "See `epochline status`, or raise --timeout");
                return Err(format!("{own} is behind {other}, and came no closer in {seconds} s{cause}. {next}").into());
            }
            if start.elapsed() >= NUDGE_AFTER {
                let display = display.get_or_insert_with(|| progress::Display::new("waiting", "checkpoints applied"));
                let gci = last_applied.iter().filter(|it| it.history == mark.history).map(|it| it.epoch.gci()).max();
                display.show(gci.unwrap_or(0).into(), mark.logged.gci().into());
                if std::mem::take(&mut may_nudge) {
                    self.sides[1 - side].ask::<()>(&Request::Nudge).await?;
                }
            }
            runtime::sleep((start.elapsed() / 4).min(LONGEST_PAUSE)).await;
        }
    }

    /// In a pair that both write, the lead changes with each round, so a key that only one writes gets its turn.
    pub async fn match_epochs(&mut self, round: usize) -> CliResult<Matched> {
        let pins = self.catch_up(true).await?;
        let leader = [round % 2, 1 - round % 2].into_iter().find(|&side| self.ties[1 - side] == Tie::Follows);
        let answers: [Message<Contents>; 2] = match leader {
            None => {
                let flux = if self.ties == [Tie::None; 2] { Flux::None } else { Flux::All };
                ask_both(&mut self.sides, &Request::Settle { follows: None, flux }, &[]).await?
            }
            Some(leader) => {
                let lead = Request::Settle { follows: None, flux: Flux::None };
                let led: Message<Contents> = self.sides[leader].exchange(&lead, &[]).await?;
                let mark = &led.head.standing;
                self.wait(1 - leader, mark).await?;
                let flux = if mark.source.is_some() { Flux::Own } else { Flux::None };
                let follow = Request::Settle { follows: Some((mark.history, mark.epoch)), flux };
                let followed = self.sides[1 - leader].exchange(&follow, &[]).await?;
                if leader == 0 { [led, followed] } else { [followed, led] }
            }
        };
        let mut flux = BTreeMap::<_, Keys>::new();
        for Message { head, body } in &answers {
            for (table, keys) in head.tables.iter().zip(items(body, Reader::counted)) {
                for key in items(keys?, Reader::counted) {
                    flux.entry(table.def.name.clone()).or_default().insert(key?.into());
                }
            }
        }
        let unaccounted =
            (0..2).find(|&side| !ties::is_accounted_for(&pins[side], self.ties[side], self.ties[1 - side]));
        Ok(Matched { pins, contents: answers.map(|answer| answer.head), flux, unaccounted })
    }
}
