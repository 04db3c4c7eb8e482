//! What all of one run shares: chance, the clock, the network, and the record of what happened.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Arguments;
use std::rc::Rc;
use std::time::Duration;

use epochline::runtime::{Instant, sleep};
use rand::distr::uniform::{SampleRange, SampleUniform};
use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;

use crate::network::Network;

pub struct World {
    chance: RefCell<Xoshiro256PlusPlus>,
    began: Instant,
    is_traced: bool,
    pub network: Network,
    pub trace: RefCell<Vec<String>>,
    pub counts: RefCell<BTreeMap<&'static str, u64>>,
}

impl World {
    pub fn new(seed: u64, is_traced: bool) -> Rc<Self> {
        Rc::new(Self {
            chance: Xoshiro256PlusPlus::seed_from_u64(seed).into(),
            began: Instant::now(),
            is_traced,
            network: Network::default(),
            trace: RefCell::default(),
            counts: RefCell::default(),
        })
    }

    pub fn within<T: SampleUniform>(&self, range: impl SampleRange<T>) -> T {
        self.chance.borrow_mut().random_range(range)
    }

    pub fn one_in(&self, times: u32) -> bool {
        self.within(0..times) == 0
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.within(0..choices.len())].clone()
    }

    /// Mostly up to `usual_ms`, and now and then ten times that.
    pub fn delay(&self, usual_ms: u64) -> Duration {
        let longest_ms = if self.one_in(30) { 10 * usual_ms } else { usual_ms };
        Duration::from_millis(self.within(0..=longest_ms))
    }

    pub async fn wait(&self, usual_ms: u64) {
        match self.delay(usual_ms) {
            Duration::ZERO => tokio::task::yield_now().await,
            delay => sleep(delay).await,
        }
    }

    pub fn age(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn note(&self, who: &str, what: Arguments) {
        if self.is_traced {
            self.trace.borrow_mut().push(format!("{:>6} ms {who}: {what}", self.age().as_millis()));
        }
    }

    pub fn count(&self, who: &str, event: &'static str) {
        self.note(who, format_args!("{event}"));
        *self.counts.borrow_mut().entry(event).or_default() += 1;
    }
}
