// SPDX-License-Identifier: GPL-2.0-only

//! What a session makes of the messages that arrive, and how they are read.

use crate::{
    common::{
        host::{pattern, Host},
        node::default_config,
        queue_pair::Packet,
    },
    solo::{Seen, Solo, BOTH, NATIVE, PLAIN},
};
use proto::{
    Config, End, Incoming, LaneEvent, PathError, Reader, Seq,
    Stream::{Control, Data},
    Violation, BLOCK,
};

#[test]
fn messages_are_taken_once_and_in_order_across_the_wrap() {
    let first = Seq::new(u32::MAX - 1);
    let config = Config {
        first,
        ..default_config()
    };
    let mut solo = Solo::with_config(config, PLAIN, 2);
    for (path, ahead) in [(0, 3), (1, 2), (1, 1), (0, 1)] {
        solo.arrive(path, Data, first.plus(ahead).get(), &[ahead as u8; 2]);
    }
    assert_eq!(
        (solo.node.readable, solo.node.session.occupancy().unread),
        (true, 6)
    );
    solo.node.readable = false;
    solo.node.poll();
    assert_eq!(
        (solo.node.readable, solo.node.read_message(Data)),
        (false, None)
    );
    solo.arrive(0, Data, first.get(), &[0; 2]);
    assert!(solo.node.readable);
    for ahead in 0..4 {
        assert_eq!(solo.node.read_message(Data), Some(vec![ahead; 2]));
        let unread = solo.node.session.occupancy().unread;
        assert_eq!(unread, 2 * usize::from(3 - ahead));
    }
    solo.arrive(1, Data, first.get(), &[0; 2]);
    assert_eq!(
        (
            solo.node.read_message(Data),
            solo.node.session.occupancy().unread
        ),
        (None, 0)
    );
    assert_eq!(
        [0, 1].map(|path| solo.link(path).buffers() - solo.link(path).filled),
        [17; 2]
    );
}

#[test]
fn bytes_that_a_message_repeats_are_read_once_and_counted_until_then() {
    let mut solo = Solo::new(NATIVE, 2);
    solo.arrive(0, Data, 1, b"ab");
    solo.arrive(1, Data, 1, b"abcde");
    assert_eq!(solo.node.session.occupancy().unread, 7);
    assert_eq!(solo.node.read_message(Data).unwrap(), b"ab");
    assert_eq!(solo.node.session.occupancy().unread, 5);
    assert_eq!(solo.node.read_message(Data).unwrap(), b"cde");
    assert_eq!(solo.node.session.occupancy().unread, 0);
}

#[test]
fn messages_that_arrive_in_reverse_are_read_in_order() {
    let mut solo = Solo::new(NATIVE, 1);
    for number in (1..=4).rev() {
        assert_eq!(solo.node.read_message(Data), None);
        solo.arrive(0, Data, number, &[number as u8]);
    }
    for number in 1..=4 {
        assert_eq!(solo.node.read_message(Data), Some(vec![number]));
    }
}

#[test]
fn a_failed_lanes_last_message_counts_only_if_the_peer_has_disconnected() {
    for (error, unread) in [(PathError::Disconnected, 1), (PathError::Completion(12), 0)] {
        let mut solo = Solo::new(NATIVE, 2);
        solo.land_payload(0, Data, 1, b"x");
        solo.stop(0, error);
        assert_eq!(solo.node.session.occupancy().unread, unread, "{error:?}");
    }
}

#[test]
fn a_refused_message_ends_the_session_and_is_blamed_on_its_own_lane() {
    for plan in BOTH {
        let mut solo = Solo::new(plan, 2);
        solo.arrive(1, Data, 1, b"x");
        let message = solo.node.session.take(Data).unwrap();
        (solo.node.session).refuse(&message, Violation::ControlPacket);
        let blamed = Some(Violation::ControlPacket.into());
        assert_eq!(
            [0, 1].map(|path| solo.verdict(path) == blamed),
            [false, true]
        );
        assert_eq!(solo.end(), Some(End::Failed));
    }
}

#[test]
fn credits_for_data_leave_at_once_and_those_for_control_with_the_pass() {
    for (stream, at_once) in [(Data, 1), (Control, 0)] {
        let mut solo = Solo::new(PLAIN, 1);
        (1..=2).for_each(|seq| solo.arrive(0, stream, seq, b"x"));
        while let Some(message) = solo.node.session.take(stream) {
            solo.node.session.recycle(message);
        }
        assert_eq!(solo.posted(0), vec![Seen::Credits; at_once]);
        solo.node.poll();
        assert_eq!(solo.posted(0), vec![Seen::Credits; 1 - at_once]);
    }
}

#[test]
fn a_poll_tells_when_a_link_may_have_more() {
    for plan in BOTH {
        let mut solo = Solo::new(plan, 2);
        (1..=2).for_each(|seq| solo.land_payload(0, Data, seq, b"x"));
        assert_eq!(
            [(); 2].map(|()| solo.node.session.poll_links()),
            [true, false]
        );
    }
}

fn violation(misbehave: impl FnOnce(&mut Solo)) -> Option<Violation> {
    let mut solo = Solo::new(PLAIN, 2);
    misbehave(&mut solo);
    let PathError::Violation(violation) = solo.verdict(0)? else {
        panic!("no violation")
    };
    assert_eq!(solo.end(), Some(End::Failed));
    Some(violation)
}

#[test]
fn a_peer_is_held_to_its_credits_and_the_reorder_window() {
    let flood =
        |count| violation(|solo| (1..=count).for_each(|seq| solo.arrive(0, Data, seq, b"x")));
    assert_eq!([8, 9].map(flood), [None, Some(Violation::NoCredit)]);
    let jump = |seq| violation(|solo| solo.arrive(0, Data, seq, b"x"));
    assert_eq!([64, 65].map(jump), [None, Some(Violation::TooFarAhead)]);
}

#[test]
fn a_malformed_message_ends_the_session() {
    for (immediate, bytes, expected) in [
        (None, &b"x"[..], Violation::Stream),
        (Some(3 << 30), b"x", Violation::Stream),
        (Some(2 << 30), b"RWIN", Violation::Grant),
        (Some(1), b"", Violation::Frame),
    ] {
        assert_eq!(
            violation(|solo| solo.receive(0, Packet::new(immediate, bytes))),
            Some(expected)
        );
    }
    assert_eq!(
        violation(|solo| solo.grant(0, 1 << 20, Data)),
        Some(Violation::CreditOverflow)
    );
}

#[test]
fn the_longer_grant_of_rdma2_is_told_from_that_of_the_c_transport() {
    let mut solo = Solo::new(PLAIN, 0);
    solo.join(0).unwrap();
    let body = b"RWIN\0\0\0\x81\0\0\0\x03\0\0\0\x01\0\0\0\0";
    solo.receive(0, Packet::new(Some(2 << 30), body));
    assert!(!solo.events().contains(&LaneEvent::FirstMessage));
    assert_eq!(solo.verdict(0), Some(Violation::Rdma2.into()));
}

#[test]
fn a_violation_outranks_an_earlier_failure_and_nothing_after_it_is_read() {
    let mut solo = Solo::new(PLAIN, 1);
    solo.link(0).error = Some(PathError::Disconnected);
    solo.arrive(0, Data, 1, b"x");
    solo.arrive(0, Data, 99, b"x");
    solo.arrive(0, Data, 2, b"x");
    assert_eq!(solo.verdict(0), Some(Violation::TooFarAhead.into()));
    assert_eq!(
        [(); 2].map(|()| solo.node.read_message(Data).is_some()),
        [true, false]
    );
}

#[test]
fn only_a_failed_lane_may_repeat_its_last_message_without_credits() {
    let repeat = |solo: &mut Solo| (0..20).for_each(|_| solo.arrive(0, Data, 1, b"x"));
    let mut solo = Solo::new(PLAIN, 1);
    solo.link(0).error = Some(PathError::Silent);
    repeat(&mut solo);
    assert_eq!(solo.verdict(0), Some(PathError::Silent));
    assert_eq!(solo.node.read_message(Data), Some(b"x".to_vec()));

    // The send queue is never emptied, so in the end no grant can leave.
    let overdraw = |solo: &mut Solo| (0..5).for_each(|_| repeat(solo));
    assert_eq!(violation(overdraw), Some(Violation::NoCredit));
}

#[test]
fn unread_messages_of_lost_lanes_count_against_the_reorder_window() {
    let mut solo = Solo::new(PLAIN, 2);
    let refused = (1..100).find_map(|seq| {
        if seq % 7 == 0 {
            solo.stop(0, PathError::Silent);
            solo.open(0, 100);
        }
        solo.arrive(0, Data, seq, b"x");
        Some((seq, solo.verdict(0)?))
    });
    assert_eq!(refused, Some((65, Violation::TooFarAhead.into())));
}

/// A node that has received the pattern in messages of these lengths.
fn received(lengths: &[usize]) -> Solo {
    let (mut solo, mut offset) = (Solo::new(PLAIN, 1), 0);
    for (seq, &len) in (1..).zip(lengths) {
        solo.arrive(0, Data, seq, pattern(offset, len));
        offset += len;
    }
    solo
}

fn source(
    solo: &mut Solo,
) -> impl FnMut(Option<Incoming<Host>>) -> Result<Incoming<Host>, ()> + '_ {
    |done| {
        done.into_iter()
            .for_each(|done| solo.node.session.recycle(done));
        solo.node.session.take(Data).ok_or(())
    }
}

fn read(reader: &mut Reader<Host>, solo: &mut Solo, len: usize) -> Result<Vec<u8>, ()> {
    let mut bytes = vec![0; len];
    reader
        .read_exact(&mut bytes, &mut source(solo))
        .map(|()| bytes)
}

#[test]
fn a_prefetch_that_fails_consumes_nothing_and_gives_back_its_buffers() {
    let (mut solo, mut reader) = (received(&[3, 4]), Reader::new(&Host, BLOCK).unwrap());
    assert_eq!(reader.prefetch(8, &mut source(&mut solo)), Err(()));
    assert_eq!(solo.posted(0), [Seen::Credits]);
    assert_eq!(read(&mut reader, &mut solo, 2).unwrap(), pattern(0, 2));
    assert_eq!(reader.prefetch(5, &mut source(&mut solo)), Ok(()));
    solo.arrive(0, Data, 3, pattern(7, 2));
    solo.arrive(0, Data, 4, pattern(9, 4));
    assert_eq!(reader.prefetch(9, &mut source(&mut solo)), Ok(()));
    assert_eq!(read(&mut reader, &mut solo, 11).unwrap(), pattern(2, 11));
    assert_eq!(read(&mut reader, &mut solo, 1), Err(()));
}

#[test]
fn a_prefetch_needs_no_more_than_a_page() {
    for (page_size, result) in [(BLOCK, Ok(())), (16 * BLOCK, Err(()))] {
        let mut reader = Reader::new(&Host, page_size).unwrap();
        assert_eq!(
            reader.prefetch(3 * BLOCK, &mut source(&mut received(&[1, BLOCK]))),
            result
        );
    }
}

#[test]
fn a_buffer_is_only_offered_if_nothing_before_its_bytes_is_unread() {
    for (lengths, contiguous) in [([BLOCK, 1], BLOCK), ([1, BLOCK], 1)] {
        let (mut solo, mut reader) = (received(&lengths), Reader::new(&Host, BLOCK).unwrap());
        reader.prefetch(2, &mut source(&mut solo)).unwrap();
        assert_eq!(reader.contiguous(), contiguous);
        let offered = (reader.whole_segment(BLOCK)).map(|(buffer, _)| buffer.packet.bytes());
        assert_eq!(
            offered.as_deref(),
            (contiguous == BLOCK).then(|| pattern(0, BLOCK))
        );
        let next = offered.map_or(0, |_| {
            reader.skip_piece();
            BLOCK
        });
        assert_eq!(read(&mut reader, &mut solo, 1).unwrap(), pattern(next, 1));
    }
}
