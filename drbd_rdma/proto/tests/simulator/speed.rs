// SPDX-License-Identifier: GPL-2.0-only

//! How much of its links a session uses, in simulated time. `--nocapture` shows the figures.

use crate::timed::{Job, Timed, Wire};
use proto::LaneEvent;
use std::time::Duration;

const KIB: usize = 1 << 10;
const BULK: Job = Job {
    size: 1024 * KIB,
    depth: 4,
};
const SMALL: Job = Job {
    size: 4 * KIB,
    depth: 32,
};

/// It is slow, so that many seconds on it take little to simulate.
const LAN: Wire = wire(0.2, 2000);
const LOSSY: Wire = Wire { loss: 0.05, ..LAN };
const DISTANT: Wire = wire(0.2, 200_000);

const fn wire(gigabits: f64, round_trip_us: u64) -> Wire {
    Wire {
        gigabits,
        round_trip: Duration::from_micros(round_trip_us),
        loss: 0.0,
    }
}

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// The rate over `span`, after as long to get going.
fn gigabits(wires: &[Wire], job: Job, span: Duration) -> f64 {
    let mut timed = Timed::new(wires, job);
    timed.run(span);
    timed.run(span).gigabits
}

fn at_least(what: &str, ratio: f64, target: f64) {
    println!("simulated: {what}: {ratio:.2}");
    assert!(ratio >= target, "{what}: {ratio:.2} is below {target}");
}

#[test]
fn one_connection_fills_a_fast_link_and_a_long_one() {
    for (link, span) in [
        (wire(100.0, 50), millis(20)),
        (wire(10.0, 10_000), millis(400)),
    ] {
        let rate = gigabits(&[link], Job { depth: 64, ..BULK }, span);
        let what = format!("share of {} Gbit/s at {:?}", link.gigabits, link.round_trip);
        at_least(&what, rate / link.gigabits, 0.9);
    }
}

#[test]
fn a_write_takes_one_round_trip_at_any_depth() {
    for (kib, depth) in [(4, 1), (4, 4), (4, 8), (4, 64), (128, 1), (1024, 4)] {
        let mut timed = Timed::new(
            &[wire(10.0, 50_000)],
            Job {
                size: kib * KIB,
                depth,
            },
        );
        timed.run(millis(1000));
        let writes = timed.run(millis(5000)).writes;
        let what = format!("writes for each round trip, {kib} KiB at depth {depth}");
        at_least(&what, writes as f64 / (100 * depth) as f64, 0.95);
    }
}

#[test]
fn a_link_that_gets_longer_under_load_is_not_taken_for_a_crowded_one() {
    for depth in [4, 8, 32] {
        let mut timed = Timed::new(&[LAN], Job { depth, ..SMALL });
        timed.run(millis(1000));
        timed.wires[0] = wire(10.0, 100_000);
        timed.run(millis(2000));
        let writes = timed.run(millis(5000)).writes;
        let what = format!("writes for each round trip that has grown, at depth {depth}");
        at_least(&what, writes as f64 / (50 * depth) as f64, 0.95);
    }
}

#[test]
fn paths_add_up_whether_or_not_they_are_equal() {
    for (first, second) in [(25.0, 25.0), (25.0, 10.0), (10.0, 100.0)] {
        let wires = [wire(first, 50), wire(second, 50)];
        let rate = gigabits(&wires, Job { depth: 16, ..BULK }, millis(25));
        at_least(
            &format!("share of {first} and {second} Gbit/s"),
            rate / (first + second),
            0.85,
        );
    }
}

#[test]
fn a_sick_path_is_left_alone_and_reported_once_and_gets_its_share_back() {
    for (name, sick) in [("lossy", LOSSY), ("distant", DISTANT)] {
        for (job, place) in [
            (BULK, 0),
            (BULK, 1),
            (SMALL, 0),
            (SMALL, 1),
            (Job { depth: 1, ..SMALL }, 0),
        ] {
            let mut timed = Timed::new(&[LAN; 2], job);
            timed.run(millis(500));
            assert_eq!(timed.reports(), []);

            timed.wires[place] = sick;
            let rate = timed.run(millis(10_000)).gigabits;
            let what = format!("with path {place} {name}, {job:?}, against one good path");
            at_least(&what, rate / gigabits(&[LAN], job, millis(1000)), 0.75);
            let reports = timed.reports();
            assert!(
                matches!(reports[..], [LaneEvent::Lagging(_)]),
                "{what}: {reports:?}"
            );

            timed.wires[place] = LAN;
            let recovery = (0..60).find_map(|_| {
                timed.run(millis(1000));
                timed.reports().pop()
            });
            assert_eq!(recovery, Some(LaneEvent::Recovered), "{what}");
            let shares = timed.run(millis(1000)).shares;
            assert!(
                job.size == SMALL.size || shares[place] > 0.4,
                "{what}: {shares:?}"
            );
        }
    }
}
