// SPDX-License-Identifier: GPL-2.0-only

//! What a flow posts on which lane, and what a lost lane means.

use proto::{
    Fate, Flow, Framing, Grant, Kind, PerStream, Plan, Send, Seq,
    Stream::{self, Control, Data},
    Violation, MAX_LANES,
};

pub type Small = Flow<64>;

/// Every third send asks for a completion.
pub const OURS: Plan = Plan {
    framing: Framing::Plain,
    failover: true,
    window: PerStream::new(8, 8),
    log: PerStream::new(40, 9),
    send_queue: 32,
};

pub const TOWARDS_C: Plan = Plan {
    failover: false,
    ..OURS
};

pub const NO_CREDITS: PerStream<u32> = PerStream::new(0, 0);

/// Adds a lane that has nothing queued, and on which we may send `credits` of each stream.
fn open_lane(flow: &mut Small, credits: u32) {
    let lane = flow.join().unwrap();
    let (grant, _) = flow.next(lane).unwrap();
    flow.end_chain(lane, true);
    flow.sent(lane, grant);
    let credits = PerStream::new(credits, credits);
    flow.granted(
        lane,
        Grant {
            credits,
            payer: Control,
        },
    )
    .unwrap();
}

pub fn open(plan: Plan, lanes: usize) -> Small {
    let mut flow = Flow::new(plan, Seq::FIRST);
    (0..lanes).for_each(|_| open_lane(&mut flow, 100));
    flow
}

pub fn push(flow: &mut Small, stream: Stream, count: usize) {
    (0..count).for_each(|_| assert!(flow.push(stream)));
}

/// Posts one chain, and returns what is in it.
pub fn post(flow: &mut Small, lane: usize) -> Vec<Send> {
    let sends = std::iter::from_fn(|| flow.next(lane)).take(100);
    let sends: Vec<_> = sends.map(|(send, _)| send).collect();
    if !sends.is_empty() {
        flow.end_chain(lane, false);
    }
    sends
}

pub fn payload(stream: Stream, seq: u32) -> Send {
    Send::Payload(stream, Seq::new(seq))
}

#[test]
fn lanes_take_the_first_free_index_until_there_is_none() {
    let mut flow = open(OURS, MAX_LANES);
    assert_eq!((flow.join(), flow.lanes()), (None, MAX_LANES));
    flow.retire(3);
    assert_eq!((flow.join(), flow.lanes()), (None, MAX_LANES - 1));
    flow.remove(3, false);
    assert_eq!(flow.join(), Some(3));
}

#[test]
fn a_message_stays_in_the_log_until_it_and_all_before_it_are_delivered() {
    let mut flow = open(OURS, 1);
    push(&mut flow, Control, 9);
    assert!(!flow.push(Control));
    post(&mut flow, 0);
    flow.sent(0, payload(Control, 2));
    assert!(!flow.pop(Control) && !flow.is_hungry(Control));
    flow.sent(0, payload(Control, 1));
    assert_eq!([(); 3].map(|()| flow.pop(Control)), [true, true, false]);
    let places = [2, 3, 9, 10].map(|seq| flow.place(Control, Seq::new(seq)));
    assert_eq!(places, [None, Some(0), Some(6), None]);
    assert!(flow.is_hungry(Control));
}

#[test]
fn the_last_credit_is_kept_for_a_grant() {
    let mut flow = Flow::new(OURS, Seq::FIRST);
    open_lane(&mut flow, 3);
    push(&mut flow, Data, 1);
    assert!(!flow.is_starved(0) && !flow.is_hungry(Data));
    push(&mut flow, Data, 1);
    assert_eq!(post(&mut flow, 0), [payload(Data, 1), payload(Data, 2)]);
    assert!(!flow.is_starved(0) && !flow.is_hungry(Data));
    push(&mut flow, Data, 1);
    assert_eq!((post(&mut flow, 0), flow.is_starved(0)), (vec![], true));
}

#[test]
fn data_leaves_room_for_control_and_control_for_a_grant() {
    let mut flow = open(
        Plan {
            send_queue: 16,
            ..OURS
        },
        1,
    );
    push(&mut flow, Data, 40);
    assert_eq!(post(&mut flow, 0).len(), 13);
    push(&mut flow, Control, 9);
    assert_eq!(post(&mut flow, 0).len(), 2);
    for grants in [1, 0] {
        for _ in 0..2 {
            let grant = Grant {
                credits: NO_CREDITS,
                payer: Data,
            };
            flow.granted(0, grant).unwrap();
        }
        assert_eq!((post(&mut flow, 0).len(), flow.queued(0)), (grants, 16));
    }
}

#[test]
fn data_moves_to_the_next_lane_after_a_run() {
    let mut flow = open(OURS, 2);
    push(&mut flow, Data, 5);
    assert_eq!(post(&mut flow, 0), [1, 2, 3].map(|seq| payload(Data, seq)));
    assert_eq!(post(&mut flow, 1), [4, 5].map(|seq| payload(Data, seq)));
}

#[test]
fn control_is_mirrored_but_not_towards_c() {
    for (plan, copies) in [(OURS, 1), (TOWARDS_C, 0)] {
        let mut flow = open(plan, 2);
        push(&mut flow, Control, 1);
        assert_eq!(post(&mut flow, 0), [payload(Control, 1)]);
        assert_eq!(post(&mut flow, 1), vec![payload(Control, 1); copies]);
    }
}

#[test]
fn the_last_send_of_a_run_asks_for_a_completion() {
    let mut flow = open(OURS, 1);
    push(&mut flow, Data, 6);
    let signals = [(); 6].map(|()| flow.next(0).unwrap().1);
    assert_eq!(signals, [false, false, true, false, false, true]);
}

#[test]
fn a_chain_asks_for_a_completion_only_if_someone_needs_it() {
    assert!(!open(OURS, 1).end_chain(0, false));
    assert!(open(OURS, 1).end_chain(0, true));
    assert!(open(OURS, 2).end_chain(0, false));
    assert!(open(TOWARDS_C, 1).end_chain(0, false));
}

#[test]
fn a_flush_asks_for_all_completions() {
    let mut flow = open(OURS, 1);
    push(&mut flow, Data, 1);
    post(&mut flow, 0);
    flow.flush();
    assert_eq!(
        (flow.next(0), flow.next(0)),
        (Some((Send::Probe, true)), None)
    );
    assert!(flow.end_chain(0, false));
}

#[test]
fn credits_that_ride_on_a_message_are_given_once() {
    let mut flow = open(OURS, 1);
    assert_eq!(flow.piggyback(0), PerStream::new(0, 1));
    assert_eq!(flow.piggyback(0), NO_CREDITS);
    flow.arrived(0, Data, Seq::FIRST, PerStream::new(1, 2))
        .unwrap();
    assert_eq!(
        flow.credits(0),
        Some((PerStream::new(101, 102), PerStream::new(7, 8)))
    );
}

#[test]
fn only_what_a_lost_lane_left_in_doubt_is_sent_again() {
    let mut flow = open(OURS, 2);
    push(&mut flow, Data, 4);
    post(&mut flow, 0);
    post(&mut flow, 1);
    flow.retire(0);
    flow.sent(0, payload(Data, 1));
    assert_eq!(flow.remove(0, false), Fate::Continues);
    assert_eq!(post(&mut flow, 1), [payload(Data, 2), payload(Data, 3)]);
}

#[test]
fn the_fate_of_a_session_depends_on_the_peer_and_on_what_is_left() {
    for (plan, lanes, in_flight, transient, fate) in [
        (OURS, 1, 1, true, Fate::Continues),
        (OURS, 1, 0, false, Fate::Ended),
        (TOWARDS_C, 1, 0, true, Fate::Ended),
        (TOWARDS_C, 2, 0, false, Fate::Continues),
        (TOWARDS_C, 2, 1, true, Fate::InDoubt),
    ] {
        let mut flow = open(plan, lanes);
        push(&mut flow, Data, in_flight);
        post(&mut flow, 0);
        assert_eq!(flow.remove(0, transient), fate);
    }
}

#[test]
fn a_peer_is_held_to_its_credits_and_the_horizon() {
    let mut flow = open(OURS, 1);
    let mut refusal = |lane, seq| flow.arrived(lane, Data, Seq::new(seq), NO_CREDITS).err();
    assert_eq!(refusal(1, 1), Some(Violation::NoCredit));
    assert_eq!(refusal(0, 65), Some(Violation::TooFarAhead));
    assert_eq!([64; 7].map(|seq| refusal(0, seq)), [None; 7]);
    assert_eq!(refusal(0, 1), Some(Violation::NoCredit));
}

#[test]
fn a_mirror_that_is_left_alone_does_not_hold_up_the_next_control_message() {
    let mut flow = open(OURS, 2);
    push(&mut flow, Control, 1);
    post(&mut flow, 0);
    flow.retire(0);
    assert!(!flow.is_hungry(Control));
    assert_eq!(post(&mut flow, 1), [payload(Control, 1)]);
    flow.remove(0, true);
    assert!(flow.is_hungry(Control));
}

#[test]
fn unread_messages_of_lost_lanes_count_against_the_horizon() {
    let mut flow = open(OURS, 0);
    let refused = (1..100).find_map(|seq| {
        if flow.credits(0).is_none_or(|(_, theirs)| theirs.data < 2) {
            flow.remove(0, true);
            open_lane(&mut flow, 100);
        }
        Some((seq, flow.arrived(0, Data, Seq::new(seq), NO_CREDITS).err()?))
    });
    assert_eq!(refused, Some((65, Violation::TooFarAhead)));
}

#[test]
fn large_data_gathers_only_while_a_completion_is_awaited() {
    for (framing, signalled, gathers) in [
        (Framing::Large(4), true, true),
        (Framing::Large(4), false, false),
        (Framing::Plain, true, false),
    ] {
        let mut flow = Small::new(Plan { framing, ..OURS }, Seq::FIRST);
        open_lane(&mut flow, 8);
        assert!(!flow.should_gather());
        flow.push(Data);
        let (send, _) = flow.next(0).unwrap();
        flow.end_chain(0, signalled);
        assert_eq!(flow.should_gather(), gathers);
        flow.sent(0, send);
        assert!(!flow.should_gather());
    }
}

#[test]
fn only_a_repeat_on_a_retired_lane_is_an_echo() {
    let mut flow = open(OURS, 1);
    let (first, second) = (Seq::FIRST, Seq::FIRST.plus(1));
    assert!(!flow.is_echo(0, Kind::Payload(Data, first)));
    assert!(!flow.is_echo(0, Kind::Payload(Data, first)));
    flow.retire(0);
    assert!(flow.is_echo(0, Kind::Payload(Data, first)));
    assert!(!flow.is_echo(0, Kind::Payload(Data, second)));
    assert!(flow.is_echo(0, Kind::Payload(Data, second)));
}
