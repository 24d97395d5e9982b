// SPDX-License-Identifier: GPL-2.0-only

//! What the passing of time shows about lanes and gaps.

use crate::flow::{open, payload, post, push, Small, NO_CREDITS, OURS, TOWARDS_C};
use proto::{Send, Seq, Stream::Data, Trouble};

const PATIENCE: u32 = 4;
const GAP_PATIENCE: u32 = 3;

fn tick(flow: &mut Small) -> Option<Trouble> {
    flow.tick(PATIENCE, GAP_PATIENCE)
}

/// Lets only the `working` lanes complete their sends, and returns the first trouble and its tick.
fn watch(flow: &mut Small, working: &[usize]) -> Option<(u32, Trouble)> {
    (1..30).find_map(|ticks| {
        for lane in 0..flow.lanes() {
            for send in post(flow, lane) {
                if working.contains(&lane) {
                    flow.sent(lane, send);
                }
            }
        }
        Some((ticks, tick(flow)?))
    })
}

#[test]
fn a_stuck_lane_is_given_up_while_another_works() {
    let mut flow = open(OURS, 2);
    push(&mut flow, Data, 1);
    assert_eq!(
        watch(&mut flow, &[1]),
        Some((PATIENCE + 1, Trouble::Silent(0)))
    );
    assert_eq!((flow.stuck(0), flow.stuck(1)), (PATIENCE + 1, 0));
}

#[test]
fn a_probe_finds_an_idle_lane_that_is_silent() {
    let found = watch(&mut open(OURS, 2), &[0]);
    assert_eq!(found, Some((2 * PATIENCE + 1, Trouble::Silent(1))));
}

#[test]
fn a_stuck_lane_to_the_c_transport_gets_as_long_as_a_gap() {
    let mut flow = open(TOWARDS_C, 2);
    push(&mut flow, Data, 1);
    post(&mut flow, 0);
    assert_eq!(
        watch(&mut flow, &[1]),
        Some((GAP_PATIENCE + 1, Trouble::Silent(0)))
    );
}

#[test]
fn no_lane_is_given_up_if_all_work_or_none_does() {
    for (plan, working) in [(OURS, &[0, 1][..]), (OURS, &[]), (TOWARDS_C, &[0, 1])] {
        let mut flow = open(plan, 2);
        push(&mut flow, Data, 1);
        assert_eq!(watch(&mut flow, working), None);
    }
}

#[test]
fn a_lane_that_fell_silent_soon_after_is_no_alternative() {
    let mut flow = open(OURS, 2);
    push(&mut flow, Data, 1);
    post(&mut flow, 0);
    (0..2).for_each(|_| assert_eq!(tick(&mut flow), None));
    assert_eq!(post(&mut flow, 1), [Send::Probe]);
    flow.sent(1, Send::Probe);
    assert_eq!(watch(&mut flow, &[]), None);
}

#[test]
fn only_idle_lanes_are_probed_from_the_second_tick_of_doubt() {
    let mut flow = open(OURS, 3);
    push(&mut flow, Data, 1);
    post(&mut flow, 0);
    for probes in [[0, 0, 0], [0, 1, 1], [0, 0, 0]] {
        tick(&mut flow);
        assert_eq!([0, 1, 2].map(|lane| post(&mut flow, lane).len()), probes);
    }
}

#[test]
fn a_single_idle_lane_and_the_c_transport_are_never_probed() {
    for mut flow in [open(OURS, 1), open(TOWARDS_C, 2)] {
        (0..20).for_each(|_| assert_eq!(tick(&mut flow), None));
        assert_eq!(post(&mut flow, 0), []);
    }
}

#[test]
fn a_lane_is_only_stuck_once_a_completion_has_been_asked_for() {
    let mut flow = open(OURS, 1);
    push(&mut flow, Data, 1);
    post(&mut flow, 0);
    (0..2).for_each(|_| assert_eq!(tick(&mut flow), None));
    assert_eq!((flow.stuck(0), post(&mut flow, 0)), (0, vec![Send::Probe]));
    tick(&mut flow);
    assert_eq!(flow.stuck(0), 1);
}

#[test]
fn each_gap_gets_its_own_time() {
    let mut flow = open(OURS, 1);
    flow.arrived(0, Data, Seq::new(3), NO_CREDITS).unwrap();
    (0..GAP_PATIENCE).for_each(|_| assert_eq!(tick(&mut flow), None));
    flow.arrived(0, Data, Seq::FIRST, NO_CREDITS).unwrap();
    flow.take(Data);
    assert_eq!(
        watch(&mut flow, &[0]),
        Some((GAP_PATIENCE + 1, Trouble::Gap))
    );
}

#[test]
fn a_stalled_reader_is_no_gap() {
    let mut flow = open(OURS, 1);
    flow.arrived(0, Data, Seq::FIRST, NO_CREDITS).unwrap();
    assert_eq!((watch(&mut flow, &[0]), flow.is_idle()), (None, true));
}

#[test]
fn ticks_are_needed_for_a_log_a_queue_a_gap_or_a_second_lane() {
    let mut flow = open(OURS, 1);
    push(&mut flow, Data, 1);
    post(&mut flow, 0);
    flow.sent(0, payload(Data, 1));
    assert!(!flow.is_idle());
    flow.pop(Data);
    assert!(flow.is_idle());
    flow.arrived(0, Data, Seq::new(2), NO_CREDITS).unwrap();
    assert!(!flow.is_idle());

    let mut flow = open(OURS, 0);
    flow.join();
    post(&mut flow, 0);
    assert!(!flow.is_idle());
    assert!(!open(OURS, 2).is_idle());
}

#[test]
fn a_lane_that_has_worked_for_half_of_the_wait_is_an_alternative() {
    let mut flow = open(OURS, 2);
    push(&mut flow, Data, 1);
    post(&mut flow, 0);
    (0..3).for_each(|_| assert_eq!(tick(&mut flow), None));
    assert_eq!(post(&mut flow, 1), [Send::Probe]);
    flow.sent(1, Send::Probe);
    assert_eq!(watch(&mut flow, &[]), Some((2, Trouble::Silent(0))));
}
