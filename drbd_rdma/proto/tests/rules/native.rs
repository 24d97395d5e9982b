// SPDX-License-Identifier: GPL-2.0-only

//! What only the native protocol does: acknowledgements, and sizes that follow the load.

use crate::{
    common::{
        host::{Write, AT_HAND, AT_THE_LIMIT},
        net::End as Half,
        queue_pair::{Call, Cargo, Packet},
    },
    duo::Duo,
    solo::{Solo, NATIVE},
};
use proto::{
    timeouts::{MEMORY_TICKS, TICK},
    BufferSet, Counts, End, LaneEvent, PathError, PerStream,
    Stream::{Control, Data},
    Trailer, Violation, Written, BLOCK,
};
use std::time::Duration;

const MIB: usize = 1 << 20;

fn data_lengths(duo: &mut Duo) -> Vec<usize> {
    let data = duo
        .sent
        .drain(..)
        .filter(|packet| packet.cargo() == Cargo::Payload(Data));
    data.map(|packet| packet.body.len() - Trailer::LEN)
        .collect()
}

#[test]
fn the_node_that_has_dialled_sends_first() {
    let mut duo = Duo::apart(1, |_| ());
    duo.net.join(1, 0).unwrap();
    duo.net.join(0, 0).unwrap();
    assert_eq!([0, 1].map(|side| duo.net.paths[0][side].queued()), [1, 0]);
}

#[test]
fn even_an_only_lane_is_replaced_if_the_peer_never_says_a_word_on_it() {
    let mut duo = Duo::apart(1, |_| ());
    duo.silent = vec![0];
    let mut duo = duo.joined();
    duo.tick(8);
    assert_eq!([0, 1].map(|side| duo.net.end(side, 0)), [Half::Open; 2]);
    duo.tick(1);
    assert_eq!([0, 1].map(|side| duo.net.end(side, 0)), [Half::Failed; 2]);
    duo.net.stop(0, 0).unwrap();
    assert!(!duo.node(0).session.is_over());
}

#[test]
fn bytes_are_kept_until_the_peers_software_has_them_and_a_tick_asks() {
    let mut duo = Duo::new(1);
    duo.write(Data, 100);
    duo.settle();
    assert!(duo.is_delivered());
    assert_eq!(duo.node(0).session.occupancy().unacknowledged, 100);
    duo.tick(1);
    assert_eq!(duo.node(0).session.occupancy().unacknowledged, 0);
}

#[test]
fn a_write_and_its_answer_are_one_message_each_and_neither_signals() {
    let mut duo = Duo::new(1);
    let queued = |duo: &Duo| [0, 1].map(|side| duo.net.paths[0][side].queued());
    let before = queued(&duo);
    duo.write(Data, 40 + BLOCK);
    duo.settle();
    duo.net
        .write(
            1,
            Control,
            Write {
                remaining: 32,
                ..Write::default()
            },
        )
        .unwrap();
    duo.settle();
    assert_eq!(duo.sent.len(), 1);
    assert_eq!(queued(&duo), before.map(|count| count + 1));
    assert_eq!(duo.node(0).session.occupancy().unacknowledged, 0);
}

#[test]
fn much_data_is_acknowledged_without_a_request() {
    let mut duo = Duo::new(1);
    duo.write(Data, 8 * MIB);
    duo.tick(1);
    for (len, unacknowledged) in [(64 * BLOCK, 64 * BLOCK), (31 * BLOCK, 0)] {
        duo.write(Data, len);
        duo.settle();
        let occupancy = duo.node(0).session.occupancy();
        assert_eq!(occupancy.unacknowledged, unacknowledged);
    }
}

#[test]
fn a_header_follows_its_data_which_then_starts_a_buffer() {
    let mut duo = Duo::new(1);
    duo.write(Data, MIB);
    duo.tick(1);
    duo.sent.clear();
    duo.net
        .write(
            0,
            Data,
            Write {
                remaining: 40,
                more: true,
                ..Write::default()
            },
        )
        .unwrap();
    duo.write(Data, 16 * BLOCK);
    duo.settle();
    let first = &duo.sent[0];
    assert_eq!(
        (first.trailer().lead, first.body.len() % BLOCK),
        (40, 40 + Trailer::LEN)
    );
}

#[test]
fn messages_are_as_large_as_the_device_and_the_folios_allow() {
    for (segments, order, blocks) in [(32, 0, 31), (4, 0, 3), (4, 9, 31)] {
        let mut duo = Duo::apart(1, |node| node.limits.1 = segments).joined();
        duo.net
            .write(
                0,
                Data,
                Write {
                    remaining: 4 * MIB,
                    order,
                    ..Write::default()
                },
            )
            .unwrap();
        duo.settle();
        assert_eq!(
            data_lengths(&mut duo).into_iter().max(),
            Some(blocks * BLOCK)
        );
    }
}

#[test]
fn buffers_grow_under_load_and_are_given_up_after_it_and_then_the_ticks_stop() {
    let mut duo = Duo::new(1);
    let idle = duo.figures(1).buffer_bytes;
    duo.write(Data, 8 * MIB);
    duo.settle();
    duo.tick(MEMORY_TICKS.into());
    assert!(duo.figures(1).buffer_bytes > MIB);
    duo.tick(usize::from(MEMORY_TICKS) + 1);
    assert!(duo.figures(1).buffer_bytes <= idle && duo.is_delivered());
    assert_eq!([0, 1].map(|side| duo.node(side).timer), [None; 2]);
}

#[test]
fn the_window_grows_on_a_long_link_and_stays_large_when_the_link_gets_longer() {
    let mut duo = Duo::apart(1, |_| ());
    duo.delay = Duration::from_millis(5);
    let mut duo = duo.joined();
    let first = duo.figures(0).window.unwrap();
    assert_eq!(duo.figures(0).round_trip, Some(2 * duo.delay));
    duo.write(Data, 64 * MIB);
    assert!(duo.settle() < 20);
    assert!(duo.figures(0).window.unwrap() >= 8 * first);
    duo.delay *= 8;
    duo.write(Data, 128 * MIB);
    duo.settle();
    assert!(duo.figures(0).window.unwrap() >= 8 * first);
}

#[test]
fn data_moves_with_no_memory_to_spare_and_with_only_small_pieces() {
    for (at_hand, most) in [(0, 2 * BLOCK), (8 * BLOCK, 8 * BLOCK)] {
        let mut duo = Duo::new(1);
        AT_HAND.set(at_hand);
        duo.net
            .write(
                0,
                Data,
                Write {
                    remaining: MIB,
                    unaligned: true,
                    ..Write::default()
                },
            )
            .unwrap();
        duo.settle();
        assert!(duo.is_delivered());
        assert_eq!(
            data_lengths(&mut duo).into_iter().max(),
            Some(most - Trailer::LEN)
        );
    }
}

#[test]
fn at_the_limit_on_memory_a_lane_keeps_its_buffers_while_busy_and_frees_them_after() {
    let mut duo = Duo::new(1);
    let idle = duo.figures(1).buffer_bytes;
    duo.write(Data, MIB);
    duo.settle();
    let grown = duo.figures(1).buffer_bytes;
    AT_THE_LIMIT.set(true);
    duo.write(Data, 16 * MIB);
    duo.settle();
    assert!(duo.is_delivered() && grown > idle);
    assert_eq!(duo.figures(1).buffer_bytes, grown);
    duo.tick(2 * usize::from(MEMORY_TICKS) + 2);
    assert!(duo.figures(1).buffer_bytes <= idle);
}

#[test]
fn a_buffer_that_cannot_be_mapped_stops_growth_and_no_smaller_one_is_tried() {
    let mut duo = Duo::new(1);
    let idle = duo.figures(1).buffer_bytes;
    duo.on_link(1, 0, |link| link.largest_mapping = 4 * BLOCK);
    duo.write(Data, 4 * MIB);
    duo.settle();
    assert!(duo.is_delivered());
    assert_eq!(duo.figures(1).buffer_bytes, idle);
}

#[test]
fn lanes_that_replace_each_other_do_not_grow_while_the_reader_is_a_whole_buffer_behind() {
    let mut duo = Duo::new(1);
    let idle = duo.figures(1).buffer_bytes;
    duo.stalled = true;
    let mut replace_the_lane = || {
        if duo.net.can_write(0, Data) {
            duo.write(Data, 16 * MIB);
        }
        duo.tick(1);
        let held = duo.figures(1).buffer_bytes;
        duo.net.fail(0, 0).unwrap();
        (0..2).for_each(|side| duo.net.stop(side, 0).unwrap());
        (0..2).for_each(|side| duo.net.join(side, 0).unwrap());
        duo.sent.clear();
        held
    };
    let pools = [(); 30].map(|()| replace_the_lane());
    assert!(pools[0] > MIB, "{pools:?}");
    assert_eq!(pools[20..], [idle; 10]);
    assert!(pools.iter().sum::<usize>() < 40 * MIB, "{pools:?}");
    duo.stalled = false;
    duo.tick(2);
    assert!(duo.is_delivered());
}

#[test]
fn idle_lanes_are_probed_twice_between_drbds_pings() {
    let mut duo = Duo::new(2);
    duo.tick(42);
    assert_eq!(duo.sent.len(), 2 * 2 * 2);
}

#[test]
fn a_large_write_lets_go_of_the_session_after_each_message() {
    let mut node = Duo::new(1).node(0).clone();
    let mut write = Write {
        remaining: MIB,
        ..Write::default()
    };
    let written = [(); 8].map(|()| node.session.write(Data, &mut write, false).unwrap());
    assert_eq!(written[..7], [Written::Turn; 7]);
    assert_eq!(written[7], Written::All);
}

#[test]
fn a_backlog_is_posted_in_turns_for_which_the_poller_is_woken() {
    let mut duo = Duo::new(1);
    duo.write(Data, 4 * MIB);
    duo.settle();
    duo.on_link(0, 0, |link| link.broken = Some(Call::Map));
    duo.write(Data, 10 * BLOCK);
    let mut node = duo.node(0).clone();
    let link = node.link(0).unwrap();
    link.broken = None;
    link.posted.clear();
    let turns = [(); 2].map(|()| {
        node.session.advance(node.now + TICK);
        let posted = std::mem::take(&mut node.link(0).unwrap().posted);
        let data = posted
            .iter()
            .filter(|work| work.packet.cargo() == Cargo::Payload(Data));
        (data.count(), node.session.take_wakeups().poller)
    });
    assert_eq!(turns, [(8, true), (2, false)]);
}

#[test]
fn after_a_mapping_has_failed_control_passes_and_data_is_tried_again_in_small_messages() {
    let mut duo = Duo::new(1);
    duo.on_link(0, 0, |link| link.broken = Some(Call::Map));
    duo.write(Data, 8 * BLOCK);
    duo.write(Control, 8);
    duo.settle();
    assert_eq!(duo.net.read[1], PerStream::new(0, 8));
    duo.on_link(0, 0, |link| link.broken = None);
    duo.tick(1);
    assert_eq!(data_lengths(&mut duo), [BLOCK; 8]);
}

#[test]
fn sends_that_wait_for_their_share_of_the_bounce_buffers_keep_their_size() {
    let mut duo = Duo::new(1);
    duo.write(Data, 4 * MIB);
    duo.settle();
    duo.sent.clear();
    duo.on_link(0, 0, |link| link.broken = Some(Call::Share));
    duo.write(Data, 8 * BLOCK);
    duo.settle();
    duo.on_link(0, 0, |link| link.broken = None);
    duo.tick(1);
    assert_eq!(data_lengths(&mut duo), [8 * BLOCK]);
}

#[test]
fn a_stalled_reader_starves_data_and_not_control() {
    let mut duo = Duo::new(1);
    duo.stalled = true;
    duo.write(Data, 40 * MIB);
    duo.tick(2);
    for _ in 0..100 {
        duo.write(Control, 8);
        duo.settle();
    }
    assert_eq!(duo.net.read[1], PerStream::new(0, 800));
    assert!(duo
        .node(0)
        .events
        .take()
        .contains(&LaneEvent::Starved(TICK)));
}

#[test]
fn a_silent_lane_is_given_up_and_the_peer_hears_of_that_on_another() {
    let mut duo = Duo::new(2);
    duo.silent = vec![0];
    duo.write(Data, BLOCK);
    while duo.net.end(0, 0) == Half::Open {
        duo.net.on(0, |node| node.tick()).unwrap();
        duo.settle();
    }
    assert_eq!(duo.node(0).now.0, 5 * TICK);
    duo.net.stop(0, 0).unwrap();
    duo.settle();
    assert!(duo.is_delivered());
    assert_eq!(duo.net.end(1, 0), Half::Failed);
}

/// Two lanes, of which the first has replaced a silent one.
fn with_a_replaced_lane() -> Duo {
    let mut duo = Duo::new(2);
    duo.silent = vec![0];
    duo.write(Data, BLOCK);
    duo.tick(7);
    (0..2).for_each(|side| duo.net.stop(side, 0).unwrap());
    duo.silent.clear();
    duo.settle();
    (0..2).for_each(|side| duo.net.join(side, 0).unwrap());
    duo.settle();
    duo
}

#[test]
fn a_lane_no_longer_lags_when_it_is_the_last_one() {
    let mut duo = with_a_replaced_lane();
    assert!(duo.figures(0).lagging);
    duo.net.fail(0, 1).unwrap();
    duo.settle();
    duo.net.stop(0, 1).unwrap();
    duo.settle();
    let lanes = duo.node(0).session.lanes();
    assert!(lanes.map(|lane| lane.figures.lagging).eq([false]));
}

#[test]
fn a_lane_that_replaces_a_silent_one_has_a_backoff_before_it_gets_data() {
    let mut duo = with_a_replaced_lane();
    let name = duo
        .sent
        .iter()
        .map(|packet| packet.trailer().lane)
        .max()
        .unwrap();
    let gets_data = |duo: &mut Duo| {
        duo.sent.clear();
        duo.write(Data, MIB);
        duo.settle();
        duo.tick(1);
        let mut data = duo
            .sent
            .iter()
            .filter(|packet| packet.cargo() == Cargo::Payload(Data));
        data.any(|packet| packet.trailer().lane == name)
    };
    assert!(duo.figures(0).lagging);
    let ticks = (0..60).find(|_| gets_data(&mut duo));
    assert!(matches!(ticks, Some(30..=42)), "{ticks:?}");
}

#[test]
fn an_answer_that_has_queued_behind_the_peers_data_is_not_late() {
    for (len, late) in [(1, true), (32 * BLOCK, false)] {
        let mut duo = Duo::new(2);
        duo.write(Data, MIB);
        duo.tick(1);
        for _ in 0..6 {
            let ping = Write {
                remaining: 8,
                ..Write::default()
            };
            duo.net.write(1, Control, ping).unwrap();
            duo.silent = vec![0];
            duo.net.on(1, |node| node.tick()).unwrap();
            duo.write(Data, len);
            duo.settle();
            // Lane 1 shows all the while that neither host has stalled.
            for _ in 0..4 {
                duo.net.on(1, |node| node.wait(TICK / 8)).unwrap();
                duo.write(Control, 8);
                duo.settle();
            }
            duo.silent.clear();
            duo.settle();
        }
        assert_eq!(duo.figures(1).lagging, late, "{len}");
    }
}

#[test]
fn a_disconnect_is_final_after_a_goodbye_and_otherwise_after_a_wait() {
    let mut duo = Duo::new(1);
    duo.net.on(0, |node| node.close()).unwrap();
    duo.settle();
    (0..2).for_each(|side| duo.net.stop(side, 0).unwrap());
    assert_eq!(
        [0, 1].map(|side| duo.node(side).session.outcome()),
        [Some(End::Closed), Some(End::ByPeer)]
    );

    let mut duo = Duo::new(1);
    duo.net
        .on(0, |node| node.call(|session| session.abort()))
        .unwrap();
    duo.net.stop(1, 0).unwrap();
    duo.tick(12);
    assert_eq!(duo.node(1).session.outcome(), None);
    duo.tick(1);
    assert_eq!(duo.node(1).session.outcome(), Some(End::ByPeer));
}

#[test]
fn each_lie_in_a_trailer_is_a_violation() {
    let mut duo = Duo::new(1);
    duo.write(Data, 1);
    duo.settle();
    let honest = Trailer {
        lead: 0,
        ..duo.sent[0].trailer()
    };
    let many = BufferSet {
        count: 1 << 15,
        size: BLOCK,
    };
    for (lie, violation) in [
        (
            Trailer {
                received: PerStream::new(1, 0),
                ..honest
            },
            Violation::Acknowledgement,
        ),
        (
            Trailer {
                received_on_lane: Counts {
                    messages: 9,
                    bytes: 0,
                },
                ..honest
            },
            Violation::Acknowledgement,
        ),
        (
            Trailer {
                position: Some((Control, 1)),
                ..honest
            },
            Violation::TooFarAhead,
        ),
        (
            Trailer {
                position: Some((Data, u64::MAX)),
                ..honest
            },
            Violation::TooFarAhead,
        ),
        (
            Trailer {
                grant: many,
                ..honest
            },
            Violation::CreditOverflow,
        ),
        (Trailer { lead: 2, ..honest }, Violation::Frame),
    ] {
        let mut node = duo.node(1).clone();
        node.link(0)
            .unwrap()
            .receive(Packet::new(None, &[&b"x"[..], &lie.encode()].concat()));
        node.poll();
        node.link(0).unwrap().stop(PathError::Closed);
        node.poll();
        assert_eq!(
            node.events.take().pop(),
            Some(LaneEvent::Lost(violation.into()))
        );
        assert_eq!(node.session.outcome(), Some(End::Failed));
    }
}

#[test]
fn a_message_in_which_the_device_has_repeated_packets_is_discarded_with_its_lane() {
    let mut sender = Solo::new(NATIVE, 1);
    sender.write_bytes(Data, 1000);
    let sent = sender.work(0).remove(0).packet;
    assert_eq!(sent.trailer().length_check, Trailer::check_for(1000));

    let trailer = Trailer {
        position: Some((Data, 0)),
        lane: 1,
        length_check: Trailer::check_for(1000),
        ..Trailer::default()
    };
    for extra in [256, 512, 1024, 2048, 3 * 256] {
        let mut solo = Solo::new(NATIVE, 1);
        let message = [&vec![0; 1000 + extra][..], &trailer.encode()].concat();
        solo.receive(0, Packet::new(None, &message));
        assert_eq!(solo.verdict(0), Some(PathError::WrongLength), "{extra}");
        assert_eq!(solo.node.session.occupancy().unread, 0);
        assert_eq!(solo.end(), None, "the session waits for a new lane");
    }
}

#[test]
fn the_length_check_changes_with_any_few_packets_of_any_mtu() {
    for (len, mtu) in (0..64).flat_map(|n| (8..=12).map(move |order| (n * 300, 1 << order))) {
        assert!((1..64).contains(&Trailer::check_for(len)));
        for packets in 1..63 {
            assert_ne!(
                Trailer::check_for(len),
                Trailer::check_for(len + packets * mtu)
            );
        }
    }
}
