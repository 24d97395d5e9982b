// SPDX-License-Identifier: GPL-2.0-only

//! No timeout counts before the poller has read what had arrived by then.

use crate::{
    common::queue_pair::Packet,
    solo::{Solo, TOWARDS_C},
};
use proto::{
    Immediate, Instant, MessagePlan, PerStream, Seq,
    Stream::{self, Control, Data},
    MAX_WINDOW, POLL_BATCH,
};
use std::time::Duration;

/// The time after a stall that is longer than every timeout.
const LATER: Instant = Instant(Duration::from_secs(60));

/// A node whose poller collects one message in a pass.
fn slow_poller() -> Solo {
    let plan = MessagePlan {
        window: PerStream::new(1000, 8),
        reorder_window: PerStream::new(1024, 64),
        ..TOWARDS_C
    };
    let mut solo = Solo::new(plan, 1);
    solo.link(0).batch = 1;
    solo
}

/// Lets messages arrive while the poller does not run.
fn land(solo: &mut Solo, stream: Stream, count: u32) {
    for seq in 1..=count {
        let immediate = Immediate::Payload(stream, Seq::new(seq)).encode();
        solo.link(0).receive(Packet::new(Some(immediate), b"x"));
    }
}

/// One pass of the poller. Returns whether a deadline before the stall's end counts as passed.
fn pass(solo: &mut Solo) -> bool {
    let session = &mut solo.node.session;
    session.poll_links();
    let passed = session.collected_until(LATER);
    session.advance(LATER);
    passed >= LATER
}

#[test]
fn a_pings_timeout_does_not_count_while_its_answer_is_behind_data_in_the_queue() {
    let mut solo = slow_poller();
    land(&mut solo, Data, 40);
    land(&mut solo, Control, 1);
    while solo.node.session.take(Control).is_none() {
        assert_eq!(solo.node.session.occupancy().unread == 40, pass(&mut solo));
    }
}

#[test]
fn a_close_gives_up_only_when_no_completions_are_waiting() {
    let mut solo = slow_poller();
    solo.write(Data, 2);
    solo.node.close();
    land(&mut solo, Data, 3);
    let ended = [(); 3].map(|()| pass(&mut solo) | solo.node.session.is_over());
    assert_eq!(ended, [false, false, true]);
    assert!(solo.node.session.is_over());
}

#[test]
fn a_tick_waits_for_the_queue_too_and_is_not_lost() {
    let mut solo = slow_poller();
    solo.write(Data, 1);
    solo.node.tick();
    land(&mut solo, Data, 2);
    solo.events();
    let ticked = [(); 2].map(|()| {
        pass(&mut solo);
        (solo.events().iter()).any(|event| matches!(event, proto::LaneEvent::Stuck(_)))
    });
    assert_eq!(ticked, [false, true]);
}

#[test]
fn constant_traffic_delays_a_timeout_only_until_the_longest_queue_could_have_been_emptied() {
    let mut solo = slow_poller();
    land(&mut solo, Data, 900);
    let passes = (0..900).find(|_| pass(&mut solo)).unwrap();
    assert!((4 * MAX_WINDOW / POLL_BATCH..300).contains(&passes));
}

#[test]
fn a_thread_whose_wait_has_run_out_collects_what_has_arrived() {
    let mut solo = slow_poller();
    land(&mut solo, Data, 40);
    solo.node.session.catch_up();
    assert_eq!(solo.node.session.occupancy().unread, 40);
    assert!(solo.node.session.take_wakeups().poller);
}
