// SPDX-License-Identifier: GPL-2.0-only

//! What a session posts on which lane, and when.

use crate::{
    common::{
        host::Write,
        queue_pair::{Call, EIO},
    },
    solo::{Seen, Solo, LARGE, OURS, TOWARDS_C},
};
use proto::{
    Framing, Hint, LaneEvent, MessagePlan, Occupancy, PathError, PerStream,
    Stream::{Control, Data},
    BLOCK, SMALL,
};

#[test]
fn a_message_is_kept_until_it_and_all_before_it_are_delivered() {
    let mut solo = Solo::new(OURS, 2);
    solo.write(Data, 5);
    solo.acknowledge(1, 2);
    assert_eq!(solo.unacknowledged(), 5);
    solo.acknowledge(0, 1);
    assert_eq!(solo.unacknowledged(), 4);
    solo.acknowledge(0, 2);
    assert_eq!(solo.unacknowledged(), 0);
}

#[test]
fn a_write_that_finds_no_room_goes_on_when_the_oldest_message_is_delivered() {
    let mut solo = Solo::new(OURS, 1);
    assert_eq!(solo.write_bytes(Control, 13 * SMALL), 3 * SMALL);
    assert_eq!(solo.posted(0), Vec::from_iter((1..=9).map(Seen::Control)));
    solo.acknowledge(0, 2);
    assert_eq!(solo.node.writes.control.remaining, SMALL);
    assert_eq!(solo.posted(0), [10, 11].map(Seen::Control));
}

#[test]
fn the_last_credit_is_kept_for_a_grant() {
    let mut solo = Solo::new(OURS, 0);
    solo.open(0, 3);
    solo.write(Data, 3);
    assert_eq!(solo.posted(0), [1, 2].map(Seen::Data));
    solo.grant(0, 1, Data);
    assert_eq!(solo.posted(0), [Seen::Data(3)]);
}

#[test]
fn data_leaves_room_for_control_and_control_for_a_grant() {
    let mut solo = Solo::new(
        MessagePlan {
            send_queue: 48,
            in_flight: PerStream::new(60, 9),
            ..OURS
        },
        1,
    );
    solo.write(Data, 60);
    assert_eq!(solo.posted(0).len(), 43);
    solo.write(Control, 9);
    assert_eq!(solo.posted(0).len(), 4);
    for grants in [1, 0] {
        (0..2).for_each(|_| solo.grant(0, 0, Data));
        assert_eq!(solo.posted(0), vec![Seen::Credits; grants]);
    }
}

#[test]
fn control_goes_first_and_then_a_grant() {
    let mut solo = Solo::new(OURS, 0);
    solo.open(0, 0);
    solo.write(Data, 1);
    solo.write(Control, 1);
    solo.grant(0, 5, Control);
    assert_eq!(
        solo.posted(0),
        [Seen::Control(1), Seen::Credits, Seen::Data(1)]
    );
}

#[test]
fn data_moves_to_the_next_lane_after_a_run() {
    let mut solo = Solo::new(OURS, 2);
    solo.write(Data, 5);
    assert_eq!(solo.posted(0), [1, 2, 3].map(Seen::Data));
    assert_eq!(solo.posted(1), [4, 5].map(Seen::Data));
}

#[test]
fn control_is_mirrored_but_not_towards_c() {
    for (plan, copies) in [(OURS, 1), (TOWARDS_C, 0)] {
        let mut solo = Solo::new(plan, 2);
        solo.write(Control, 1);
        assert_eq!(solo.posted(0), [Seen::Control(1)]);
        assert_eq!(solo.posted(1), vec![Seen::Control(1); copies]);
    }
}

#[test]
fn a_new_lane_mirrors_only_what_is_not_yet_delivered() {
    let mut solo = Solo::new(OURS, 1);
    solo.write(Control, 4);
    solo.acknowledge(0, 3);
    solo.open(1, 100);
    assert_eq!(solo.posted(1), [Seen::Control(4)]);
    assert_eq!(solo.posted(0).last(), Some(&Seen::Probe));
}

#[test]
fn a_mirror_that_is_left_alone_does_not_hold_up_the_next_control_message() {
    let mut solo = Solo::new(OURS, 2);
    solo.write(Control, 1);
    solo.stop(0, PathError::Silent);
    solo.write_bytes(Control, 8);
    assert_eq!(solo.posted(1), [1, 2].map(Seen::Control));
}

#[test]
fn a_message_that_cannot_leave_goes_on_filling() {
    for plan in [OURS, TOWARDS_C] {
        let mut solo = Solo::new(plan, 0);
        solo.open(0, 0);
        (0..3).for_each(|_| assert_eq!(solo.write_bytes(Control, 8), 0));
        solo.grant(0, 5, Data);
        let packets = solo
            .work(0)
            .into_iter()
            .map(|work| work.packet.bytes().len());
        assert_eq!(Vec::from_iter(packets), [24]);
    }
}

#[test]
fn the_last_send_of_a_run_asks_for_a_completion() {
    let mut solo = Solo::new(OURS, 1);
    solo.write(Data, 6);
    assert_eq!(solo.signals(0), [false, false, true, false, false, true]);
}

#[test]
fn a_chain_asks_for_a_completion_only_if_someone_needs_it() {
    for (plan, lanes, len, signal) in [
        (OURS, 1, 1, false),
        (OURS, 1, BLOCK, true),
        (OURS, 2, 1, true),
        (TOWARDS_C, 1, 1, true),
    ] {
        let mut solo = Solo::new(plan, lanes);
        solo.write_bytes(Data, len);
        assert_eq!(solo.signals(0), [signal]);
    }
}

#[test]
fn credits_that_ride_on_a_message_are_given_once() {
    let mut solo = Solo::new(LARGE, 1);
    for credits in [[0, 0, 0, 1], [0; 4]] {
        solo.write_bytes(Control, 1);
        assert!(solo.work(0)[0].packet.bytes().ends_with(&credits));
    }
    solo.arrive(0, Data, 1, b"\0\0\0\x01x\0\x01\0\x02");
    let lane = solo.node.session.lanes().next().unwrap();
    assert_eq!(
        (lane.figures.credits, lane.figures.peer_credits),
        (PerStream::new(101, 100), PerStream::new(7, 8))
    );
}

#[test]
fn large_data_is_batched_only_while_a_completion_is_awaited() {
    for (framing, first, waits) in [
        (Framing::Large(4), BLOCK, true),
        (Framing::Large(4), 1, false),
        (Framing::Plain, BLOCK, false),
    ] {
        let mut solo = Solo::new(MessagePlan { framing, ..OURS }, 1);
        solo.write_bytes(Data, first);
        solo.write_bytes(Data, 1);
        assert_eq!(solo.posted(0).len(), if waits { 1 } else { 2 });
        solo.acknowledge(0, 1);
        assert_eq!(solo.posted(0).len(), usize::from(waits));
    }
}

#[test]
fn data_is_held_while_more_is_to_come() {
    let mut solo = Solo::new(OURS, 1);
    let more = Write {
        remaining: 1,
        more: true,
        ..Write::default()
    };
    solo.start(Data, more);
    solo.start(Control, more);
    assert_eq!(solo.posted(0), [Seen::Control(1)]);
    solo.write(Data, 1);
    assert_eq!(solo.posted(0), [1, 2].map(Seen::Data));
}

#[test]
fn a_cork_outlasts_a_push_and_a_tick_which_both_let_data_out() {
    let mut solo = Solo::new(TOWARDS_C, 1);
    let hint = |hint| move |solo: &mut Solo| solo.node.call(|session| session.hint(hint));
    let releases: [&dyn Fn(&mut Solo); 3] = [
        &hint(Hint::Push),
        &|solo| solo.node.tick(),
        &hint(Hint::Uncork),
    ];
    hint(Hint::Cork)(&mut solo);
    for (seq, release) in (1..).zip(releases) {
        solo.write(Data, 1);
        assert_eq!(solo.posted(0), []);
        release(&mut solo);
        assert_eq!(solo.posted(0), [Seen::Data(seq)]);
    }
    solo.write(Data, 1);
    assert_eq!(solo.posted(0), [Seen::Data(4)]);
}

#[test]
fn a_writer_that_waits_for_a_spare_page_holds_nothing_back() {
    let mut solo = Solo::new(
        MessagePlan {
            framing: Framing::Large(4),
            ..OURS
        },
        1,
    );
    let write = Write {
        remaining: 5 * BLOCK,
        unaligned: true,
        more: true,
        ..Write::default()
    };
    assert_eq!(solo.start(Data, write), 3 * BLOCK);
    assert_eq!(solo.posted(0), [Seen::Data(1)]);
    solo.acknowledge(0, 1);
    assert_eq!(
        (solo.node.writes.data.remaining, solo.posted(0)),
        (BLOCK, vec![Seen::Data(2)])
    );
}

#[test]
fn what_is_sent_and_received_is_counted_with_its_length_on_the_wire() {
    let mut solo = Solo::new(LARGE, 1);
    solo.write_bytes(Data, BLOCK + 10);
    assert_eq!(
        solo.node.session.occupancy(),
        Occupancy {
            unread: 0,
            unacknowledged: BLOCK + 14,
            capacity: 40 * BLOCK
        }
    );
    (0..2).for_each(|_| solo.grant(0, 0, Data));
    solo.acknowledge(0, 2);
    assert_eq!(
        solo.events(),
        [
            LaneEvent::Received(16),
            LaneEvent::Received(16),
            LaneEvent::Sent(BLOCK + 18),
            LaneEvent::Sent(16)
        ]
    );
    let wide = Solo::new(
        MessagePlan {
            framing: Framing::Large(3),
            ..OURS
        },
        1,
    );
    assert_eq!(wide.node.session.occupancy().capacity, 120 * BLOCK);
}

#[test]
fn a_lane_whose_call_fails_is_closed_and_another_takes_over() {
    for call in [Call::Stage, Call::Post, Call::GiveBack] {
        let mut solo = Solo::new(OURS, 2);
        solo.link(0).broken = Some(call);
        solo.write(Data, 1);
        solo.grant(0, 0, Data);
        assert_eq!(solo.verdict(0), Some(PathError::Call(EIO)));
        assert_eq!(solo.posted(1), [Seen::Data(1)]);
    }
}

#[test]
fn data_that_cannot_be_mapped_waits_for_a_tick_and_lets_control_pass() {
    let mut solo = Solo::new(TOWARDS_C, 1);
    solo.link(0).broken = Some(Call::Map);
    solo.write_bytes(Data, BLOCK);
    solo.write(Control, 1);
    assert_eq!(solo.posted(0), [Seen::Control(1)]);
    solo.link(0).broken = None;
    solo.node.tick();
    assert_eq!(solo.posted(0), [Seen::Data(1)]);
}
