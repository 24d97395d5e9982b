// SPDX-License-Identifier: GPL-2.0-only

//! How lanes come and go, and how a session ends.

use crate::{
    common::{
        host::Write,
        node::{default_config, greeting, Node},
    },
    solo::{Seen, Solo, LARGE, OURS, TOWARDS_C},
};
use proto::{
    timeouts::{DRAIN, TICK},
    Buffers, Config, Device, DeviceLimits, End, Ending, Framing, Greeting, LaneEvent, MessagePlan,
    PathError::{self, *},
    Plan, Refusal, Sizes,
    Stream::Data,
    Timeouts, Wire, WriteError, BLOCK, MAX_LANES, RETRIES_EXCEEDED, TOO_LONG_FOR_THE_PEER,
    TOO_LONG_FOR_US,
};
use std::time::Duration;

#[test]
fn a_lane_keeps_its_place_until_its_queue_pair_has_stopped_and_its_name_for_ever() {
    let mut solo = Solo::new(OURS, MAX_LANES - 1);
    let old = solo.open(7, 100);
    assert_eq!(solo.join(8), Err(TooManyPaths));
    solo.node.session.close_lane(old, Superseded);
    assert_eq!(solo.join(8), Err(TooManyPaths));
    assert_eq!(solo.verdict(7), Some(Superseded));
    solo.join(8).unwrap();
    solo.node.session.close_lane(old, Superseded);
    assert!(solo
        .node
        .session
        .lanes()
        .all(|lane| lane.link.error.is_none()));
}

#[test]
fn only_what_a_lost_lane_left_in_doubt_is_sent_again_and_only_once_it_has_stopped() {
    let mut solo = Solo::new(OURS, 2);
    solo.write(Data, 4);
    solo.link(0).error = Some(Disconnected);
    solo.acknowledge(0, 1);
    solo.write(Data, 1);
    assert_eq!(solo.posted(1), [4, 5].map(Seen::Data));
    solo.stop(0, Disconnected);
    assert_eq!(solo.posted(1), [2, 3].map(Seen::Data));
}

#[test]
fn whether_a_session_survives_depends_on_the_peer_the_error_and_what_is_left() {
    for (plan, lanes, in_flight, error, end, in_doubt) in [
        (OURS, 1, 1, Silent, None, false),
        (OURS, 1, 0, DeviceRemoved, Some(End::Failed), false),
        (OURS, 1, 0, Disconnected, Some(End::ByPeer), false),
        (TOWARDS_C, 1, 0, Silent, Some(End::Failed), false),
        (TOWARDS_C, 2, 0, DeviceRemoved, None, false),
        (TOWARDS_C, 2, 1, Silent, Some(End::Failed), true),
        (TOWARDS_C, 2, 1, Closed, Some(End::Failed), false),
    ] {
        let mut solo = Solo::new(plan, lanes);
        solo.write(Data, in_flight);
        solo.stop(0, error);
        let mut events = vec![LaneEvent::Diagnosis(error), LaneEvent::Lost(error)];
        events.extend(in_doubt.then_some(LaneEvent::InDoubt));
        let mut seen = solo.events();
        seen.retain(|event| !matches!(event, LaneEvent::Ended(_) | LaneEvent::Resent));
        assert_eq!(seen, events);
        assert_eq!(
            (solo.end(), solo.node.session.is_connected()),
            (end, end.is_none())
        );
    }
}

#[test]
fn a_close_is_told_from_a_failure_and_only_that_counts_as_a_resend() {
    for (plan, lanes, ticks, error, ending, resent) in [
        (OURS, 2, 0, Closed, Ending::Deliberate, false),
        (OURS, 2, 0, Disconnected, Ending::Deliberate, false),
        (OURS, 1, 3, Closed, Ending::Failure, false),
        (OURS, 2, 3, Disconnected, Ending::Failover, false),
        (OURS, 1, 0, Silent, Ending::Failure, true),
        (OURS, 2, 0, Silent, Ending::Failover, true),
        (TOWARDS_C, 2, 0, Silent, Ending::Failure, false),
    ] {
        let mut solo = Solo::new(plan, lanes);
        solo.write(Data, 1);
        (0..ticks).for_each(|_| solo.node.tick());
        solo.stop(0, error);
        let events = solo.events();
        assert!(events.contains(&LaneEvent::Ended(ending)), "{events:?}");
        assert_eq!(events.contains(&LaneEvent::Resent), resent, "{events:?}");
    }
}

#[test]
fn only_a_loss_that_the_peer_may_not_have_seen_is_transient() {
    let transient = [
        Silent,
        Superseded,
        AddressChanged,
        Unanswered,
        Completion(RETRIES_EXCEEDED),
    ];
    let fatal = [
        Closed,
        Disconnected,
        DeviceRemoved,
        Gap,
        Completion(RETRIES_EXCEEDED + 1),
    ];
    assert_eq!(
        (
            transient.map(PathError::is_transient),
            fatal.map(PathError::is_transient)
        ),
        ([true; 5], [false; 5])
    );
}

#[test]
fn the_mtu_is_suspected_if_a_lane_is_stuck_on_its_first_large_message() {
    for (delivered, stuck_on, ticks, suspected) in [
        (1024, 1025, 2, true),
        (1024, 1025, 1, false),
        (1024, 1024, 2, false),
        (1025, 1025, 2, false),
    ] {
        let mut solo = Solo::new(TOWARDS_C, 1);
        solo.write_bytes(Data, delivered);
        solo.acknowledge(0, 1);
        solo.write_bytes(Data, stuck_on);
        (0..ticks).for_each(|_| solo.node.tick());
        solo.stop(0, Disconnected);
        assert_eq!(
            solo.events()
                .contains(&LaneEvent::Diagnosis(LargePacketsLost)),
            suspected
        );
    }
}

/// How long it takes until `reached` holds.
fn time_until(solo: &mut Solo, mut reached: impl FnMut(&mut Solo) -> bool) -> Duration {
    let start = solo.node.now;
    while !reached(solo) {
        solo.node.tick();
        assert!(
            solo.node.now.since(start) < Duration::from_secs(60),
            "never"
        );
    }
    solo.node.now.since(start)
}

#[test]
fn the_lane_of_a_removed_path_waits_for_its_sends_but_not_for_ever() {
    for (acknowledged, wait) in [(1, TICK), (0, DRAIN)] {
        let mut solo = Solo::new(OURS, 0);
        let lane = solo.open(0, 100);
        solo.write(Data, 1);
        solo.node.call(|session| session.drain_lane(lane));
        solo.write(Data, 1);
        solo.acknowledge(0, acknowledged);
        assert_eq!(time_until(&mut solo, |solo| solo.is_closed(0)), wait);
        assert_eq!(
            (solo.posted(0), solo.verdict(0)),
            (vec![Seen::Data(1)], Some(Closed))
        );
    }
}

#[test]
fn the_idle_lane_of_a_removed_path_is_closed_too() {
    let mut solo = Solo::new(OURS, 0);
    let lane = solo.open(0, 100);
    solo.node.call(|session| session.drain_lane(lane));
    assert_eq!(time_until(&mut solo, |solo| solo.is_closed(0)), TICK);
}

#[test]
fn a_session_without_lanes_closes_at_once_and_the_first_reason_stands() {
    let mut solo = Solo::new(OURS, 0);
    assert!(!solo.node.session.is_connected());
    solo.node.close();
    solo.node.session.abort();
    assert_eq!(solo.end(), Some(End::Closed));
}

#[test]
fn an_abort_wakes_the_writers_and_fails_their_writes() {
    let mut solo = Solo::new(OURS, 1);
    solo.node.session.abort();
    let wakeups = solo.node.session.take_wakeups();
    assert!(wakeups.writers && wakeups.poller);
    let write = &mut Write {
        remaining: 1,
        ..Write::default()
    };
    assert_eq!(
        solo.node.session.write(Data, write, false),
        Err(WriteError::NotConnected)
    );
    assert_eq!((solo.join(1), solo.end()), (Err(Closed), Some(End::Failed)));
}

#[test]
fn only_a_session_that_has_had_no_lane_starts_over_for_new_settings() {
    for (lanes, end) in [(0, Some(End::Failed)), (1, None)] {
        let mut solo = Solo::new(OURS, lanes);
        assert_eq!(
            (solo.node.session.restart_unless_joined(), solo.end()),
            (end.is_some(), end)
        );
    }
}

#[test]
fn a_reject_from_the_peers_next_session_ends_ours_unless_a_lane_still_works() {
    let timeouts = Timeouts {
        gap: Duration::MAX,
        ..default_config().timeouts
    };
    for (session, ticks, end) in [(3, 3, Some(End::ByPeer)), (3, 2, None), (2, 3, None)] {
        let mut solo = Solo::with_config(
            Config {
                timeouts,
                ..default_config()
            },
            OURS,
            1,
        );
        solo.write(Data, 1);
        (0..ticks).for_each(|_| solo.node.tick());
        let reject = Greeting {
            refusal: Some(Refusal::Stale),
            ..greeting(session)
        };
        solo.node.session.refused_by(&reject);
        assert_eq!(solo.end(), end);
    }
}

#[test]
fn any_device_can_carry_a_lane_unless_it_is_tiny_or_speaks_iwarp_to_version_1() {
    let (name, plain) = ([7; 64], Some(Wire::V1(Framing::Plain)));
    for (iwarp, requests, extension, wire, error) in [
        (false, 18, true, None, None),
        (false, 17, true, None, Some(SmallDevice(name))),
        (true, 18, true, None, None),
        (true, 18, true, plain, Some(Iwarp(name))),
        (true, 18, false, None, Some(Iwarp(name))),
    ] {
        let sizes = Sizes::new(Buffers::default(), BLOCK, extension);
        let node = Node::new(
            Config {
                sizes,
                ..default_config()
            },
            None,
        );
        let limits = DeviceLimits {
            requests,
            segments: 3,
        };
        assert_eq!(
            node.session
                .queues_on(
                    &Device {
                        name,
                        iwarp,
                        limits
                    },
                    wire
                )
                .err(),
            error
        );
    }
}

#[test]
fn a_message_too_long_for_a_buffer_shows_that_a_c_peer_has_other_pages() {
    for error in [TOO_LONG_FOR_US, TOO_LONG_FOR_THE_PEER].map(Completion) {
        for (plan, named) in [(TOWARDS_C, PageSize), (OURS, error)] {
            let mut solo = Solo::new(plan, 1);
            solo.link(0).error = Some(error);
            assert_eq!(solo.verdict(0), Some(named));
        }
    }
}

#[test]
fn a_lane_whose_port_is_down_is_left_at_once_unless_no_other_is_better() {
    for (cut, closed) in [
        (&[true][..], &[false][..]),
        (&[true, true], &[false, false]),
        (&[true, false], &[true, false]),
    ] {
        let mut solo = Solo::new(OURS, cut.len());
        (0..cut.len()).for_each(|path| solo.link(path).cut = cut[path]);
        solo.node.poll();
        assert_eq!(
            Vec::from_iter((0..cut.len()).map(|path| solo.is_closed(path))),
            closed
        );
    }
}

#[test]
fn a_message_that_no_device_left_can_send_ends_the_session() {
    let mut solo = Solo::new(
        MessagePlan {
            framing: Framing::Large(4),
            ..OURS
        },
        1,
    );
    solo.write_bytes(Data, 4 * BLOCK);
    solo.stop(0, Silent);
    solo.node.plan = Some(Plan::V1(LARGE));
    solo.open(1, 100);
    solo.node.tick();
    assert_eq!(
        (solo.verdict(1), solo.end()),
        (Some(TooManySegments), Some(End::Failed))
    );
}
