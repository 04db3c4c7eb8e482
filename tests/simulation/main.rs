//! A deterministic simulation of servers that replicate, under faults. `docs/testing.md` describes it.
//!
//! Each seed runs on a thread of its own, in virtual time. The servers are the production code on simulated
//! machines (`process`, `disk`, `network`). A check that fails panics, and the first panic is the verdict.

#[path = "../support/active_active/mod.rs"]
mod active_active;
mod audit;
mod backups;
mod cluster;
mod disk;
mod model;
mod network;
mod peers;
mod process;
mod regressions;
mod scenario;
mod schema;
mod site;
mod stage;
mod view;
mod workload;
mod world;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Once;
use std::time::Duration;
use std::{env, panic, thread};

use epochline::runtime::{sim, sleep};
use epochline::store::Key;
use parking_lot::Mutex;
use process::Process;
use world::World;

const DEFAULT_SEEDS: Range<u64> = 0..200;
const DEFAULT_PEER_SEEDS: Range<u64> = 0..60;
const DEFAULT_CLUSTER_SEEDS: Range<u64> = 0..40;
const MAX_FAILURES: usize = 5;
const THREAD_NAME: &str = "simulation";
const STACK_BYTES: usize = 16 << 20;

/// What the default seeds must bring about, or their passing would prove little.
const EXPECTED_EVENTS: &[&str] = &[
    "commit",
    "schema change",
    "kill",
    "power cut",
    "shutdown",
    "crash during a start",
    "torn file",
    "undone change to a folder",
    "commit lost with its epoch",
    "write to a full disk",
    "failed sync",
    "halt",
    "purge",
    "backup",
    "unfinished backup",
    "link cut",
    "link stall",
    "checkpoint",
    "start from a checkpoint",
];

const EXPECTED_PEER_EVENTS: &[&str] = &[
    "kill",
    "power cut",
    "link cut",
    "start from a checkpoint",
    "ROW_DOES_NOT_EXIST",
    "ROW_ALREADY_EXISTS",
    "DATA_IN_CONFLICT",
    "TRANS_IN_CONFLICT",
    "LATER_WRITE_WINS",
    "UNIQUE_VALUE_TAKEN",
    "tie between stamps",
    "default-rule row in a rejected transaction",
];

const EXPECTED_CLUSTER_EVENTS: &[&str] = &[
    "commit",
    "kill",
    "power cut",
    "crash of all nodes",
    "shutdown",
    "pause",
    "split",
    "one-way split",
    "link cut",
    "checkpoint",
    "replaced disk",
    "error 1297",
    "another node has taken over",
    "it has commits that the new leader lacks",
    "gap",
];

thread_local!(static FAILURE: RefCell<Option<String>> = const { RefCell::new(None) });

struct Outcome {
    failure: Option<String>,
    counts: BTreeMap<&'static str, u64>,
    trace: Vec<String>,
}

fn prepare_process() {
    // The executor swallows a task's panic, so the hook is the only one to hear of it.
    let usual_hook = panic::take_hook();
    panic::set_hook(Box::new(move |panic| match thread::current().name() {
        Some(THREAD_NAME) => FAILURE.with_borrow_mut(|first| _ = first.get_or_insert_with(|| panic.to_string())),
        _ => usual_hook(panic),
    }));
    epochline::server::raise_open_file_limit();
    // The key hash is seeded once in a process. That must not depend on which seed runs first.
    let machine = Process::client(&World::new(0, false), "seeder");
    sim::enter(machine, || Key::new(b""));
}

/// `play` is given the world and an empty folder.
fn simulate<F: Future<Output = ()> + 'static>(
    seed: u64,
    is_traced: bool,
    play: fn(Rc<World>, PathBuf) -> F,
) -> Outcome {
    static PREPARED: Once = Once::new();
    PREPARED.call_once(prepare_process);
    let run = move || {
        let executor = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let world = executor.block_on(async { World::new(seed, is_traced) });
        tokio::task::LocalSet::new().block_on(&executor, async {
            let scenario = tokio::task::spawn_local(play(Rc::clone(&world), folder.path().to_owned()));
            while !scenario.is_finished() && FAILURE.with_borrow(Option::is_none) {
                sleep(Duration::from_millis(10)).await;
            }
        });
        // Errors name files, and each run has a folder of its own.
        let trace = world.trace.take().iter().map(|line| line.replace(folder.path().to_str().unwrap(), "")).collect();
        Outcome { failure: FAILURE.take(), counts: world.counts.take(), trace }
    };
    thread::Builder::new().name(THREAD_NAME.into()).stack_size(STACK_BYTES).spawn(run).unwrap().join().unwrap()
}

/// `EPOCHLINE_SEEDS` is one seed, or a range such as `0..10000`.
fn chosen_seeds() -> Option<Range<u64>> {
    let text = env::var("EPOCHLINE_SEEDS").ok()?;
    let number = |text: &str| text.parse::<u64>().expect("EPOCHLINE_SEEDS is a number or a range such as 0..10000");
    Some(match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    })
}

/// `filter` picks the calling test.
fn play_seeds<F: Future<Output = ()> + 'static>(
    filter: &str,
    default_seeds: Range<u64>,
    expected_events: &[&str],
    play: fn(Rc<World>, PathBuf) -> F,
) {
    let seeds = chosen_seeds().unwrap_or(default_seeds.clone());
    assert!(!seeds.is_empty(), "EPOCHLINE_SEEDS names no seed");
    let is_traced = seeds.end - seeds.start == 1;
    let (queue, failures, counts) =
        (Mutex::new(seeds.clone()), Mutex::new(BTreeMap::new()), Mutex::new(BTreeMap::new()));
    let next_seed = || queue.lock().next().filter(|_| failures.lock().len() < MAX_FAILURES);
    let work = || {
        while let Some(seed) = next_seed() {
            let outcome = simulate(seed, is_traced, play);
            outcome.trace.iter().for_each(|line| println!("{line}"));
            failures.lock().extend(outcome.failure.map(|failure| (seed, failure)));
            outcome.counts.into_iter().for_each(|(event, count)| *counts.lock().entry(event).or_insert(0) += count);
        }
    };
    thread::scope(|threads| (0..thread::available_parallelism().unwrap().get()).for_each(|_| _ = threads.spawn(work)));

    let failures = failures.into_inner();
    failures.iter().for_each(|(seed, failure)| println!("seed {seed} {failure}"));
    if let Some(seed) = failures.keys().next() {
        panic!("replay the first failure with EPOCHLINE_SEEDS={seed} cargo test --test simulation {filter}");
    }
    let counts = counts.into_inner();
    println!("seeds {seeds:?} passed: {counts:#?}");
    if seeds == default_seeds {
        expected_events.iter().for_each(|event| assert!(counts.contains_key(event), "no seed had a {event}"));
    }
}

#[test]
fn the_promises_hold_under_faults() {
    play_seeds("promises", DEFAULT_SEEDS, EXPECTED_EVENTS, scenario::play);
}

#[test]
fn peers_that_all_write_converge() {
    play_seeds("peers", DEFAULT_PEER_SEEDS, EXPECTED_PEER_EVENTS, peers::play);
}

#[test]
fn nodes_of_a_cluster_lose_nothing() {
    play_seeds("nodes", DEFAULT_CLUSTER_SEEDS, EXPECTED_CLUSTER_EVENTS, cluster::play);
}

#[test]
fn a_seed_replays_exactly() {
    let mut previous = Vec::new();
    for seed in chosen_seeds().unwrap_or(DEFAULT_SEEDS).take(9) {
        let play = || match seed % 3 {
            0 => simulate(seed, true, scenario::play),
            1 => simulate(seed, true, peers::play),
            _ => simulate(seed, true, cluster::play),
        };
        let [first, second] = [(); 2].map(|()| play().trace);
        first.iter().zip(&second).for_each(|(first, second)| assert_eq!(first, second, "seed {seed} took two ways"));
        assert_eq!(first.len(), second.len(), "seed {seed} took two ways");
        assert!(first != previous, "seed {seed} makes no difference");
        previous = first;
    }
}
