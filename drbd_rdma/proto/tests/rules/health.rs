// SPDX-License-Identifier: GPL-2.0-only

//! What the passing of time shows about lanes and gaps.

use crate::{
    common::node::default_config,
    solo::{Seen, Solo, BOTH, NATIVE, PLAIN},
};
use proto::{
    timeouts::TICK,
    Config, End, Instant, LaneEvent, PathError, Plan,
    Stream::{Control, Data},
    Timeouts,
};

/// In ticks.
const SILENCE: u32 = 4;
const GAP: u32 = 3;

fn open(plan: Plan, lanes: usize) -> Solo {
    let config = default_config();
    let timeouts = Timeouts {
        silence: SILENCE * TICK,
        idle: SILENCE * TICK,
        gap: GAP * TICK,
        // These tests are not about lanes that lag.
        lag: std::time::Duration::MAX,
        ..config.timeouts
    };
    Solo::with_config(Config { timeouts, ..config }, plan, lanes)
}

/// Lets only the `working` lanes have acknowledgements. Returns the tick at which the first lane is
/// closed, which one that is, and why.
fn watch(solo: &mut Solo, working: &[usize]) -> Option<(u32, usize, PathError)> {
    let lanes = solo.node.session.lanes().count();
    (1..30).find_map(|ticks| {
        for &path in working {
            let count = solo.posted(path).len();
            solo.acknowledge(path, count);
        }
        solo.node.tick();
        (0..lanes).find_map(|path| Some((ticks, path, solo.verdict(path)?)))
    })
}

fn tick(solo: &mut Solo, count: u32) {
    (0..count).for_each(|_| solo.node.tick());
    assert!(solo
        .node
        .session
        .lanes()
        .all(|lane| lane.link.error.is_none()));
}

#[test]
fn a_stuck_lane_is_given_up_while_another_works() {
    let mut solo = open(NATIVE, 2);
    solo.write(Data, 1);
    // A lane's first data requests an acknowledgement, so the wait starts at once.
    let found = watch(&mut solo, &[1]);
    assert_eq!(found, Some((SILENCE + 1, 0, PathError::Silent)));
    assert!(solo.posted(1).contains(&Seen::Data(1)));
}

#[test]
fn a_lane_that_has_carried_data_before_is_given_up_one_tick_later() {
    let mut solo = open(NATIVE, 2);
    for path in 0..2 {
        solo.write(Data, 1);
        let count = solo.posted(path).len();
        solo.acknowledge(path, count);
    }
    solo.write(Data, 1);
    let silent = usize::from(solo.posted(0).is_empty());
    // Its data requests no acknowledgement. The first tick does.
    let found = watch(&mut solo, &[1 - silent]);
    assert_eq!(found, Some((SILENCE + 2, silent, PathError::Silent)));
}

#[test]
fn a_lane_without_an_interrupt_is_polled_only_before_a_timeout_counts() {
    let triggers: [fn(&mut Solo); 2] =
        [|solo| solo.node.tick(), |solo| solo.node.session.catch_up()];
    for trigger in triggers {
        let mut solo = open(NATIVE, 2);
        solo.link(1).interrupts_are_late = true;
        solo.arrive(1, Data, 1, b"x");
        assert!(solo.node.session.take(Data).is_none());
        trigger(&mut solo);
        assert!(solo.node.session.take(Data).is_some());
    }
}

#[test]
fn a_lane_that_is_already_stuck_is_judged_by_new_timeouts() {
    let mut solo = open(NATIVE, 2);
    solo.write(Data, 1);
    tick(&mut solo, 2);
    let session = &mut solo.node.session;
    session.set_timeouts(Timeouts {
        silence: 10 * TICK,
        ..session.config().timeouts
    });
    assert_eq!(watch(&mut solo, &[1]), Some((9, 0, PathError::Silent)));
}

#[test]
fn a_probe_finds_an_idle_lane_that_is_silent() {
    let found = watch(&mut open(NATIVE, 2), &[0]);
    assert_eq!(found, Some((2 * SILENCE + 1, 1, PathError::Silent)));
}

#[test]
fn a_stuck_lane_to_the_c_transport_gets_as_long_as_a_gap() {
    let mut solo = open(PLAIN, 2);
    solo.write(Data, 1);
    assert_eq!(
        watch(&mut solo, &[1]),
        Some((GAP + 1, 0, PathError::Silent))
    );
}

#[test]
fn no_lane_is_given_up_if_all_work_or_none_does() {
    for (plan, lanes, working) in [
        (NATIVE, 2, &[0, 1][..]),
        (NATIVE, 2, &[]),
        (PLAIN, 2, &[0, 1]),
        (PLAIN, 1, &[]),
    ] {
        let mut solo = open(plan, lanes);
        solo.write(Data, 1);
        assert_eq!(watch(&mut solo, working), None);
    }
}

#[test]
fn only_a_lane_that_has_worked_in_the_second_half_of_the_wait_is_an_alternative() {
    for (worked_at, found) in [(2, None), (3, Some((2, 0, PathError::Silent)))] {
        let mut solo = open(NATIVE, 2);
        solo.write(Data, 1);
        tick(&mut solo, worked_at);
        assert_eq!(solo.posted(1), [Seen::Probe]);
        solo.acknowledge(1, 1);
        assert_eq!(watch(&mut solo, &[]), found);
    }
}

#[test]
fn while_data_is_unacknowledged_every_lane_is_probed_but_has_one_request_at_a_time() {
    let mut solo = open(NATIVE, 3);
    solo.write(Data, 1);
    assert!(solo.work(0)[0].packet.trailer().requests_ack);
    for probes in [[0, 1, 1], [0, 0, 0], [0, 0, 0]] {
        tick(&mut solo, 1);
        assert_eq!([0, 1, 2].map(|path| solo.posted(path).len()), probes);
    }
}

#[test]
fn data_does_not_wait_for_a_faster_lane_that_has_fallen_silent_without_credits() {
    let mut solo = open(NATIVE, 0);
    solo.open(0, 7);
    solo.join(1).unwrap();
    solo.posted(1);
    // Lane 1 has a far longer RTT than lane 0.
    solo.node.wait(TICK / 100);
    solo.land_acknowledgement(1, 1, 100);
    solo.node.poll();
    solo.write(Control, 6);
    solo.node.wait(TICK / 10);
    solo.write(Data, 1);
    assert!(solo.posted(1).contains(&Seen::Data(1)));
}

#[test]
fn a_single_idle_lane_and_the_c_transport_are_never_probed() {
    for mut solo in [open(NATIVE, 1), open(PLAIN, 2)] {
        tick(&mut solo, 20);
        assert_eq!(solo.posted(0), []);
    }
}

#[test]
fn a_lane_is_only_stuck_once_an_acknowledgement_has_been_requested() {
    let mut solo = open(NATIVE, 1);
    solo.write(Data, 1);
    tick(&mut solo, 2);
    assert_eq!(solo.posted(0), [Seen::Data(1), Seen::Probe]);
    assert!((solo.events().iter()).all(|event| matches!(event, LaneEvent::Sent(_))));
    tick(&mut solo, 2);
    assert_eq!(solo.events(), [TICK, 2 * TICK].map(LaneEvent::Stuck));
}

#[test]
fn a_lane_is_starved_while_data_waits_for_its_credits() {
    for plan in BOTH {
        for (credits, messages, starved) in [(0, 2, true), (0, 0, false), (100, 35, false)] {
            let mut solo = open(plan, 0);
            solo.open(0, credits);
            solo.write(Control, 1);
            solo.write(Data, messages);
            tick(&mut solo, 1);
            assert_eq!(solo.events().contains(&LaneEvent::Starved(TICK)), starved);
        }
    }
}

#[test]
fn each_gap_gets_its_own_time() {
    for plan in BOTH {
        let mut solo = open(plan, 1);
        solo.arrive(0, Data, 3, b"x");
        tick(&mut solo, GAP);
        solo.arrive(0, Data, 1, b"x");
        solo.node.session.take(Data);
        solo.node.poll();
        assert_eq!(watch(&mut solo, &[0]), Some((GAP + 1, 0, PathError::Gap)));
        assert_eq!(solo.end(), Some(End::Failed));
    }
}

#[test]
fn a_stalled_reader_is_no_gap() {
    for plan in BOTH {
        let mut solo = open(plan, 2);
        solo.arrive(0, Data, 1, b"x");
        assert_eq!(watch(&mut solo, &[0, 1]), None);
    }
}

#[test]
fn ticks_are_needed_for_a_send_a_gap_a_new_lane_or_a_second_lane() {
    for plan in BOTH {
        let ticks_after = |lanes, events: &dyn Fn(&mut Solo)| {
            let mut solo = open(plan, lanes);
            events(&mut solo);
            solo.node.timer.is_some()
        };
        assert!(!ticks_after(1, &|solo| solo.arrive(0, Data, 1, b"x")));
        assert!(!ticks_after(1, &|solo| {
            solo.write(Data, 1);
            solo.node.tick();
            let count = solo.posted(0).len();
            solo.acknowledge(0, count);
        }));
        assert!(ticks_after(1, &|solo| solo.write(Data, 1)));
        assert!(ticks_after(0, &|solo| _ = solo.join(0)));
        assert!(ticks_after(1, &|solo| solo.arrive(0, Data, 2, b"x")));
        assert!(ticks_after(2, &|_| ()));
    }
    // Only plain control messages can overtake each other.
    let mut solo = open(PLAIN, 1);
    solo.arrive(0, Control, 2, b"x");
    assert!(solo.node.timer.is_some());
}

#[test]
fn ticks_keep_their_pace_and_the_poller_is_woken_only_to_start_them() {
    for plan in BOTH {
        let mut solo = open(plan, 1);
        let start = solo.node.now;
        solo.write(Data, 1);
        solo.node.writes.data.remaining = 1;
        let (session, write) = (&mut solo.node.session, &mut solo.node.writes.data);
        session.write(Data, write, false).unwrap();
        assert!(!session.take_wakeups().poller);
        let next = [TICK / 2, TICK].map(|later| session.advance(start + later));
        assert_eq!(next, [Some(start + TICK), Some(start + 2 * TICK)]);
        assert_eq!((start + TICK).since(start), TICK);
        assert_eq!(
            Instant::default().since(start + TICK),
            std::time::Duration::ZERO
        );
    }
}
