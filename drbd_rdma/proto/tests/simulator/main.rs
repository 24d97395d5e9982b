// SPDX-License-Identifier: GPL-2.0-only

//! Long sessions with real sizes and real bytes. `run` plays them in a random order of events. `timed`
//! plays them on time, for the tests in `speed`, `microseconds` and `sweep`.
//!
//! A failure names its seed, and `SEED=<number>` runs that one alone.

#[path = "../common/mod.rs"]
mod common;
mod drbd;
mod microseconds;
mod random;
mod run;
mod speed;
mod sweep;
mod timed;
mod wire;

use run::{Run, Tally};
use std::{env, ops::Range, panic, time::Duration};

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn at_least(what: &str, ratio: f64, target: f64) {
    println!("simulated: {what}: {ratio:.2}");
    assert!(ratio >= target, "{what}: {ratio:.2} is below {target}");
}

fn at_most(what: &str, ratio: f64, target: f64) {
    println!("simulated: {what}: {ratio:.2}");
    assert!(ratio <= target, "{what}: {ratio:.2} is above {target}");
}

fn play(seed: u64, ticks: usize, tally: &mut Tally) {
    let run = panic::AssertUnwindSafe(|| Run::new(seed, tally).play(ticks).unwrap());
    assert!(panic::catch_unwind(run).is_ok(), "failed with SEED={seed}");
}

fn simulate(seeds: Range<u64>, ticks: usize) {
    let mut tally = Tally::default();
    if let Ok(seed) = env::var("SEED") {
        return play(seed.parse().expect("SEED is a number"), ticks, &mut tally);
    }
    seeds.for_each(|seed| play(seed, ticks, &mut tally));
    println!("{tally:?}");
    let counts = [
        tally.bytes,
        tally.wraps,
        tally.duplicates,
        tally.silent_lanes,
        tally.removed_paths,
        tally.whole_segments,
        tally.stashes,
        tally.discards,
        tally.shortages,
    ];
    assert!(!counts.contains(&0), "something never happened: {tally:?}");
}

#[test]
fn every_byte_arrives_once_and_in_order() {
    simulate(0..40, 60);
}

#[test]
#[ignore = "long"]
fn every_byte_arrives_in_many_long_sessions() {
    simulate(100..180, 200);
}
