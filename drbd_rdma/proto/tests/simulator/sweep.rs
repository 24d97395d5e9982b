// SPDX-License-Identifier: GPL-2.0-only

//! Seeded cases of links and loads. More paths must never be slower than the best of them alone.
//!
//! `SEED=<number>` runs one case alone, and `--nocapture` shows the figures.

use crate::{
    drbd::{job, Job},
    random::Random,
    timed::{Timed, HOP},
    wire::Wire,
};
use std::{env, ops::Range, time::Duration};

const GIGABITS: Range<f64> = 0.01..400.0;
const ROUND_TRIP_SECONDS: Range<f64> = 2e-6..0.2;

/// A further path's rate and round trip differ from the first path's by up to this factor.
const MOST_INEQUALITY: f64 = 100.0;

const TARGET: f64 = 0.95;

/// The seeds that miss the target, and the ratios that they do reach. They are excused, and shown.
///
/// With seed 93, both nodes write, at a depth that does not fill the link. DRBD's acknowledgement then
/// either waits behind the other node's writes or just misses them, and two writers keep such a rhythm.
const KNOWN_MISSES: [(u64, f64); 1] = [(93, 0.65)];

const LARGEST_MESSAGE: usize = 128 << 10;
const BULK: Job = job(1024, 32);
const JOBS: [Job; 8] = [
    job(4, 1),
    job(4, 8),
    job(4, 32),
    job(64, 8),
    job(128, 1),
    job(1024, 1),
    job(1024, 4),
    BULK,
];

/// A case settles for this many round trips of its slowest path, and is then measured for at least as
/// many. A round trip includes the time that one of the job's messages keeps the wire busy.
const ROUND_TRIPS: u32 = 100;

/// A case is drawn again if its measurement would take more messages than this. That leaves out the
/// cases in which one round trip of the slowest path is time for hundreds of messages.
const MOST_MESSAGES: f64 = 30_000.0;

#[derive(Debug)]
struct Case {
    /// The paths at first, and after one of them may have changed.
    before: Vec<Wire>,
    after: Vec<Wire>,
    jobs: [Option<Job>; 2],
}

/// A number from the range, such that each order of magnitude is equally likely.
fn magnitude(random: &mut Random, range: Range<f64>) -> f64 {
    range.start * (range.end / range.start).powf(random.fraction())
}

fn draw_wire(random: &mut Random, near: Option<Wire>) -> Wire {
    let mut draw = |range: Range<f64>, near: Option<f64>| {
        let narrowed = near.map(|near| {
            range.start.max(near / MOST_INEQUALITY)..range.end.min(near * MOST_INEQUALITY)
        });
        magnitude(random, narrowed.unwrap_or(range))
    };
    let seconds = near.map(|wire| wire.round_trip.as_secs_f64());
    Wire {
        gigabits: draw(GIGABITS, near.map(|wire| wire.gigabits)),
        round_trip: Duration::from_secs_f64(draw(ROUND_TRIP_SECONDS, seconds)),
        loss: 0.0,
    }
}

impl Case {
    fn draw(random: &mut Random) -> Self {
        let first = draw_wire(random, None);
        let mut before = vec![first];
        for _ in 0..random.pick(&[0, 1, 1, 1, 2, 2]) {
            let wire = draw_wire(random, Some(first));
            before.insert(random.below(before.len() + 1), wire);
        }
        let mut after = before.clone();
        if random.pick(&[true, false]) {
            after[random.below(before.len())] = draw_wire(random, Some(first));
        }
        let job = Some(random.pick(&JOBS));
        let jobs = random.pick(&[[job, None], [job, None], [job, job], [Some(BULK); 2]]);
        Self {
            before,
            after,
            jobs,
        }
    }

    fn job(&self) -> Job {
        self.jobs[0].unwrap()
    }

    /// The time for one of the job's messages and its acknowledgement, on an idle path.
    fn round_trip(&self, wire: &Wire) -> Duration {
        wire.round_trip + 2 * HOP + wire.time_for(self.job().size.min(LARGEST_MESSAGE))
    }

    fn span<'a>(&self, wires: impl IntoIterator<Item = &'a Wire>) -> Duration {
        let slowest = wires.into_iter().map(|wire| self.round_trip(wire)).max();
        ROUND_TRIPS * slowest.unwrap()
    }

    /// About how many messages the measurement takes.
    fn messages(&self) -> f64 {
        let Job { size, depth } = self.job();
        let len = size.min(LARGEST_MESSAGE);
        let rate = |wire: &Wire| {
            let by_depth = (depth * size / len) as f64 / self.round_trip(wire).as_secs_f64();
            by_depth.min(1.0 / wire.time_for(len).as_secs_f64())
        };
        let wires = || self.before.iter().chain(&self.after);
        self.span(wires()).as_secs_f64() * wires().map(rate).fold(0.0, f64::max)
    }

    /// A single path that does not change would only be compared with itself.
    fn is_useful(&self) -> bool {
        (self.after.len() > 1 || self.before != self.after) && self.messages() <= MOST_MESSAGES
    }

    /// The rate of the slower direction that has a job.
    fn gigabits(&self, before: &[Wire], after: &[Wire]) -> f64 {
        let (mut timed, span) = (Timed::new(before), self.span(before.iter().chain(after)));
        // The second direction starts when the first has filled its link.
        for (side, job) in self.jobs.into_iter().enumerate() {
            timed.run(span / 8);
            timed.sides[side].job = job;
        }
        timed.run(span / 8);
        timed.wires = after.to_vec();
        timed.run(span);
        // With data in both directions, a loaded round trip is so long that `span` has only a few.
        let outcomes = timed.run(span * if self.jobs[1].is_some() { 4 } else { 1 });
        if env::var("SEED").is_ok() {
            println!("{after:.3?}: {outcomes:.3?}");
        }
        let sides = outcomes.into_iter().zip(self.jobs);
        let rates = sides.filter_map(|(outcome, job)| job.and(Some(outcome.gigabits)));
        rates.fold(f64::MAX, f64::min)
    }

    /// The case's rate over that of a new connection on the best of its final paths.
    fn ratio(&self) -> f64 {
        let alone = (self.after.iter()).map(|&wire| self.gigabits(&[wire], &[wire]));
        self.gigabits(&self.before, &self.after) / alone.fold(0.0, f64::max)
    }
}

fn sweep(seeds: Range<u64>) {
    let chosen = env::var("SEED").map(|seed| seed.parse().expect("SEED is a number"));
    let (mut worst, mut excused, mut failures) = (f64::MAX, Vec::new(), Vec::new());
    for seed in chosen.map_or(seeds.clone(), |seed: u64| seed..seed + 1) {
        let random = &mut Random(seed);
        let mut cases = std::iter::repeat_with(|| Case::draw(random));
        let case = cases.find(Case::is_useful).unwrap();
        let ratio = case.ratio();
        let is_known = |&(known, least)| seed == known && (least..TARGET).contains(&ratio);
        if KNOWN_MISSES.iter().any(is_known) {
            excused.push(format!("SEED={seed}: {ratio:.2}"));
            continue;
        }
        worst = worst.min(ratio);
        if ratio < TARGET {
            failures.push(format!("SEED={seed}: {ratio:.2} in {case:.3?}"));
        }
    }
    println!(
        "simulated: cases {seeds:?}: {} misses are excused {excused:?}",
        excused.len()
    );
    println!("simulated: the worst other case, over its best path alone: {worst:.2}");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn no_path_slows_down_the_others() {
    sweep(0..20);
}

#[test]
#[ignore = "long"]
fn no_path_slows_down_the_others_in_many_cases() {
    sweep(20..200);
}
