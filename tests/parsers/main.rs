//! A short, seeded run of each fuzz target: no parser may panic or hang on real input or on small changes to it.

mod targets;

use std::cell::Cell;
use std::{panic, thread};

use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use targets::{TARGETS, Target};

const SEEDS: usize = 20;
const MUTANTS: usize = 100;
/// As on a server's cores.
const STACK_BYTES: usize = 16 << 20;

thread_local!(static HAS_PANICKED: Cell<bool> = const { Cell::new(false) });

fn mutant(seed: &[u8], chance: &mut impl Rng) -> Vec<u8> {
    let mut input = seed.to_vec();
    let start = chance.random_range(0..input.len());
    let end = input.len().min(start + chance.random_range(1..=8));
    match chance.random_range(0..5) {
        0 => input[start] ^= 1 << chance.random_range(0..8),
        1 => input[start..end].fill(*[0, 0xff, b'9'].choose(chance).unwrap()),
        2 => drop(input.drain(start..end)),
        3 => drop(input.splice(start..start, seed[start..end].iter().copied())),
        _ => input.truncate(start),
    }
    input
}

fn try_out(target: &Target) {
    let (seeds, chance) = ((target.seeds)(), &mut Xoshiro256PlusPlus::seed_from_u64(1));
    assert!(!seeds.is_empty() && !HAS_PANICKED.get(), "{} has no seeds", target.name);
    let mut inputs: Vec<_> = seeds.iter().step_by(seeds.len().div_ceil(SEEDS)).cloned().collect();
    inputs.extend((0..MUTANTS).map(|_| mutant(seeds.choose(chance).unwrap(), chance)));
    for input in inputs {
        let _ = panic::catch_unwind(|| (target.run)(&input));
        assert!(!HAS_PANICKED.get(), "{} panics on b\"{}\"", target.name, input.escape_ascii());
    }
}

#[test]
fn no_parser_panics() {
    // The executor swallows a task's panic, so the hook is the only one to hear of it.
    let usual_hook = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        HAS_PANICKED.set(true);
        usual_hook(panic)
    }));
    thread::scope(|threads| {
        for target in TARGETS {
            thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(threads, || try_out(target)).unwrap();
        }
    });
}
