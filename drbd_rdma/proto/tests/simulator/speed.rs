// SPDX-License-Identifier: GPL-2.0-only

//! How much of its links a session uses, in simulated time. `--nocapture` shows the figures.

use crate::{
    at_least, at_most,
    drbd::{job, Job},
    millis,
    timed::{gigabits, Timed},
    wire::{wire, Wire},
};
use proto::LaneEvent;

const BULK: Job = job(1024, 4);
const SMALL: Job = job(4, 32);

/// It is slow, so that many seconds on it take little to simulate.
const LAN: Wire = wire(0.2, 2000);
const LOSSY: Wire = Wire { loss: 0.05, ..LAN };
const DISTANT: Wire = wire(0.2, 200_000);

#[test]
fn one_connection_fills_a_fast_link_and_a_long_one() {
    for (link, span) in [
        (wire(100.0, 5), millis(10)),
        (wire(100.0, 50), millis(20)),
        (wire(10.0, 10_000), millis(400)),
    ] {
        let rate = gigabits(&[link], Job { depth: 64, ..BULK }, span);
        let what = format!("share of {} Gbit/s at {:?}", link.gigabits, link.round_trip);
        at_least(&what, rate / link.gigabits, 0.9);
    }
}

#[test]
fn writes_of_16_kib_share_messages_when_a_long_link_fills_the_send_queue() {
    let link = wire(10.0, 10_000);
    let rate = gigabits(&[link], job(16, 1024), millis(200));
    // One write in each message would give 0.15.
    at_least(
        "share of 10 Gbit/s at 10 ms, 16 KiB",
        rate / link.gigabits,
        0.4,
    );
}

#[test]
fn a_write_takes_one_round_trip_at_any_depth() {
    for (kib, depth) in [(4, 1), (4, 4), (4, 8), (4, 64), (128, 1), (1024, 4)] {
        let mut timed = Timed::writing(&[wire(10.0, 50_000)], job(kib, depth));
        timed.run(millis(1000));
        let writes = timed.run(millis(5000))[0].writes;
        let what = format!("writes for each round trip, {kib} KiB at depth {depth}");
        at_least(&what, writes as f64 / (100 * depth) as f64, 0.95);
    }
}

#[test]
fn a_link_that_gets_longer_under_load_is_not_taken_for_a_crowded_one() {
    for depth in [4, 8, 32] {
        let mut timed = Timed::writing(&[LAN], Job { depth, ..SMALL });
        timed.run(millis(1000));
        timed.wires[0] = wire(10.0, 100_000);
        timed.run(millis(2000));
        let writes = timed.run(millis(5000))[0].writes;
        let what = format!("writes for each round trip that has grown, at depth {depth}");
        at_least(&what, writes as f64 / (50 * depth) as f64, 0.95);
    }
}

#[test]
fn the_window_shrinks_when_its_link_becomes_slower() {
    let mut timed = Timed::writing(&[wire(10.0, 4000)], job(1024, 32));
    let mut window_after = |link| {
        timed.wires[0] = link;
        timed.run(millis(1000));
        let lane = timed.sides[0].node.session.lanes().next().unwrap();
        lane.figures.window.unwrap() as f64
    };
    let [fast, slow] = [wire(10.0, 4000), wire(1.0, 4000)].map(&mut window_after);
    at_most("the window at a tenth of the rate", slow / fast, 0.25);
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
            let mut timed = Timed::writing(&[LAN; 2], job);
            timed.run(millis(500));
            assert_eq!(timed.reports_of(0), []);

            timed.wires[place] = sick;
            let rate = timed.run(millis(10_000))[0].gigabits;
            let what = format!("with path {place} {name}, {job:?}, against one good path");
            at_least(&what, rate / gigabits(&[LAN], job, millis(1000)), 0.75);
            let reports = timed.reports_of(0);
            assert!(
                matches!(reports[..], [LaneEvent::Lagging(_)]),
                "{what}: {reports:?}"
            );

            timed.wires[place] = LAN;
            let recovery = (0..60).find_map(|_| {
                timed.run(millis(1000));
                timed.reports_of(0).pop()
            });
            assert_eq!(recovery, Some(LaneEvent::Recovered), "{what}");
            let shares = &timed.run(millis(1000))[0].shares;
            assert!(
                job.size == SMALL.size || shares[place] > 0.4,
                "{what}: {shares:?}"
            );
        }
    }
}

#[test]
fn a_path_that_has_lagged_once_recovers_within_a_minute_without_writes() {
    for place in [0, 1] {
        let mut timed = Timed::writing(&[LAN; 2], SMALL);
        timed.run(millis(500));
        timed.wires[place] = DISTANT;
        timed.run(millis(3000));
        assert!(matches!(timed.reports_of(0)[..], [LaneEvent::Lagging(_)]));

        timed.wires[place] = LAN;
        timed.sides[0].job = None;
        timed.run(millis(60_000));
        assert_eq!(timed.reports_of(0), [LaneEvent::Recovered], "path {place}");
    }
}
