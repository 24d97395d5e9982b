// SPDX-License-Identifier: GPL-2.0-only

//! How lanes come and go, and how a session ends.

use crate::{
    common::{
        host::Write,
        node::{default_config, greeting, Node},
    },
    solo::{Seen, Solo, BOTH, NATIVE, PLAIN},
};
use proto::{
    timeouts::{DRAIN, TICK},
    Config, Device, DeviceLimits, End, Ending, Greeting, LaneEvent, NotConnected,
    PathError::{self, *},
    Protocol, Refusal,
    Stream::Data,
    Timeouts, Trailer, MAX_LANES, RETRIES_EXCEEDED, TOO_LONG_FOR_THE_PEER, TOO_LONG_FOR_US,
};
use std::time::Duration;

#[test]
fn a_lane_keeps_its_place_until_its_queue_pair_has_stopped_and_its_name_for_ever() {
    for plan in BOTH {
        let mut solo = Solo::new(plan, MAX_LANES - 1);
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
}

#[test]
fn all_unacknowledged_data_is_sent_again_but_only_once_the_lost_lane_has_stopped() {
    let mut solo = Solo::new(NATIVE, 2);
    solo.measure(2);
    solo.write(Data, 2);
    solo.acknowledge(0, 1);
    solo.link(0).error = Some(Silent);
    solo.node.poll();
    solo.write(Data, 1);
    assert_eq!(solo.posted(1), [Seen::Data(5)]);
    solo.stop(0, Silent);
    // The bytes of two writes are cut anew, to fit the peer's buffers.
    assert_eq!(solo.posted(1), [4, 5].map(Seen::Data));
    solo.acknowledge(1, 3);
    assert_eq!(solo.unacknowledged(), 0);
}

#[test]
fn nothing_is_sent_again_if_the_lost_lanes_own_data_was_acknowledged() {
    let mut solo = Solo::new(NATIVE, 2);
    solo.write(Data, 1);
    solo.acknowledge(0, 1);
    solo.link(0).error = Some(Silent);
    solo.node.poll();
    solo.write(Data, 1);
    solo.stop(0, Silent);
    assert_eq!(solo.posted(1), [Seen::Data(2), Seen::Credits]);
}

#[test]
fn whether_a_session_survives_depends_on_the_peer_the_error_and_what_is_left() {
    for (plan, lanes, in_flight, error, end, in_doubt) in [
        (NATIVE, 1, 1, Silent, None, false),
        (NATIVE, 1, 0, DeviceRemoved, Some(End::Failed), false),
        (NATIVE, 1, 0, Disconnected, None, false),
        (NATIVE, 1, 0, Completion(TOO_LONG_FOR_US), None, false),
        (NATIVE, 2, 1, DeviceRemoved, None, false),
        (PLAIN, 1, 0, Disconnected, Some(End::ByPeer), false),
        (PLAIN, 1, 0, Silent, Some(End::Failed), false),
        (PLAIN, 2, 0, DeviceRemoved, None, false),
        (PLAIN, 2, 1, Silent, Some(End::Failed), true),
        (PLAIN, 2, 1, Closed, Some(End::Failed), false),
    ] {
        let mut solo = Solo::new(plan, lanes);
        solo.write(Data, in_flight);
        solo.events();
        solo.stop(0, error);
        let mut events = vec![LaneEvent::Lost(error)];
        events.extend(in_doubt.then_some(LaneEvent::InDoubt));
        let mut seen = solo.events();
        seen.retain(|event| {
            !matches!(
                event,
                LaneEvent::Ended(_) | LaneEvent::Resent | LaneEvent::Sent(_)
            )
        });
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
        (NATIVE, 2, 0, Closed, Ending::Deliberate, false),
        (NATIVE, 2, 0, Disconnected, Ending::Deliberate, false),
        (NATIVE, 1, 3, Closed, Ending::Failure, false),
        (NATIVE, 2, 3, Disconnected, Ending::Failover, false),
        (NATIVE, 1, 0, Silent, Ending::Failure, true),
        (NATIVE, 2, 0, Silent, Ending::Failover, true),
        (PLAIN, 2, 0, Silent, Ending::Failure, false),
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
    // A native lane requests an acknowledgement only at the first tick.
    for (plan, overhead, first_ticks) in [(PLAIN, 0, 0), (NATIVE, Trailer::LEN, 1)] {
        for (delivered, stuck_on, ticks, suspected) in [
            (1024, 1025, 2, true),
            (1024, 1025, 1, false),
            (1024, 1024, 2, false),
            (1025, 1025, 2, false),
        ] {
            let mut solo = Solo::new(plan, 1);
            solo.write_bytes(Data, delivered - overhead);
            solo.acknowledge(0, 1);
            solo.write_bytes(Data, stuck_on - overhead);
            (0..first_ticks + ticks).for_each(|_| solo.node.tick());
            solo.stop(0, Disconnected);
            let hint = LaneEvent::LargePacketsLost;
            assert_eq!(solo.events().contains(&hint), suspected);
        }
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
fn the_plain_lane_of_a_removed_path_waits_for_its_sends_but_not_for_ever() {
    for (acknowledged, wait) in [(1, TICK), (0, DRAIN)] {
        let mut solo = Solo::new(PLAIN, 0);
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
    for (plan, wait) in [(PLAIN, TICK), (NATIVE, Duration::ZERO)] {
        let mut solo = Solo::new(plan, 0);
        let lane = solo.open(0, 100);
        solo.node.call(|session| session.drain_lane(lane));
        assert_eq!(time_until(&mut solo, |solo| solo.is_closed(0)), wait);
    }
}

#[test]
fn a_session_without_lanes_closes_at_once_and_the_first_reason_stands() {
    for plan in BOTH {
        let mut solo = Solo::new(plan, 0);
        assert!(!solo.node.session.is_connected());
        solo.node.close();
        solo.node.session.abort();
        assert_eq!(solo.end(), Some(End::Closed));
    }
}

#[test]
fn an_abort_wakes_the_writers_and_fails_their_writes() {
    for plan in BOTH {
        let mut solo = Solo::new(plan, 1);
        solo.node.session.abort();
        let wakeups = solo.node.session.take_wakeups();
        assert!(wakeups.writers && wakeups.poller);
        let write = &mut Write {
            remaining: 1,
            ..Write::default()
        };
        assert_eq!(
            solo.node.session.write(Data, write, false),
            Err(NotConnected)
        );
        assert_eq!((solo.join(1), solo.end()), (Err(Closed), Some(End::Failed)));
    }
}

#[test]
fn only_a_session_that_has_had_no_lane_starts_over_for_new_settings() {
    for plan in BOTH {
        for (lanes, end) in [(0, Some(End::Failed)), (1, None)] {
            let mut solo = Solo::new(plan, lanes);
            assert_eq!(
                (solo.node.session.restart_unless_joined(), solo.end()),
                (end.is_some(), end)
            );
        }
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
            NATIVE,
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
fn any_device_can_carry_a_lane_unless_it_is_tiny_or_speaks_iwarp_to_the_c_transport() {
    let name = [7; 64];
    for (iwarp, requests, protocol, error) in [
        (false, 18, None, None),
        (false, 17, None, Some(SmallDevice(name))),
        (false, 18, Some(Protocol::Plain), None),
        (true, 18, None, None),
        (true, 18, Some(Protocol::Native), None),
        (true, 18, Some(Protocol::Plain), Some(Iwarp(name))),
    ] {
        let limits = DeviceLimits {
            requests,
            ..DeviceLimits::LEAST
        };
        let device = Device {
            name,
            iwarp,
            limits,
        };
        let session = Node::new(default_config(), None).session;
        assert_eq!(session.queues_on(&device, protocol).err(), error);
    }
}

#[test]
fn a_message_too_long_for_a_buffer_shows_that_a_c_peer_has_other_pages() {
    for error in [TOO_LONG_FOR_US, TOO_LONG_FOR_THE_PEER].map(Completion) {
        for (plan, named) in [(PLAIN, PageSize), (NATIVE, error)] {
            let mut solo = Solo::new(plan, 1);
            solo.link(0).error = Some(error);
            assert_eq!(solo.verdict(0), Some(named));
        }
    }
}

#[test]
fn a_lane_whose_port_is_down_is_left_at_once_unless_no_other_is_better() {
    for plan in BOTH {
        for (down, closed) in [
            (&[true][..], &[false][..]),
            (&[true, true], &[false, false]),
            (&[true, false], &[true, false]),
        ] {
            let mut solo = Solo::new(plan, down.len());
            (0..down.len()).for_each(|path| solo.link(path).port_is_down = down[path]);
            solo.node.poll();
            assert_eq!(
                Vec::from_iter((0..down.len()).map(|path| solo.is_closed(path))),
                closed
            );
        }
    }
}
