// SPDX-License-Identifier: GPL-2.0-only

//! What `rust/drbd` lets through to DRBD's parser of the control stream.

#[path = "../../../rust/drbd/packets.rs"]
mod packets;

use packets::{Assembler, BadPacket};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

const STORE: usize = 4096;
const PING: u16 = 0x13;
const PING_ACK: u16 = 0x14;
const WRITE_ACK: u16 = 0x16;
const PEERS_IN_SYNC: u16 = 0x41;
/// The last slot of DRBD 9.3.3's table is that of `P_FLUSH_FORWARD`.
const LAST_SLOT: u16 = 0x56;

/// DRBD's three formats of a header, by the protocol version that brought each.
const FORMATS: [u8; 3] = [80, 95, 100];

fn packet(format: u8, command: u16, payload: usize) -> Vec<u8> {
    let (command, len) = (command.to_be_bytes(), (payload as u32).to_be_bytes());
    let header = match format {
        80 => [&0x8374_0267_u32.to_be_bytes()[..], &command, &len[2..]].concat(),
        95 => [&0x835a_u16.to_be_bytes()[..], &command, &len].concat(),
        _ => {
            let magic = 0x8620_ec20_u32.to_be_bytes();
            [&magic[..], &[0xff; 2], &command, &len, &[0; 4]].concat()
        }
    };
    let body = (0..payload).map(|at| at as u8);
    header.into_iter().chain(body).collect()
}

/// Feeds the pieces one by one. Returns each delivery, and the verdict on the last piece.
fn feed<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> (Vec<Vec<u8>>, Result<(), BadPacket>) {
    let (mut assembler, mut store) = (Assembler::default(), [0; STORE]);
    let (mut deliveries, mut verdict) = (Vec::new(), Ok(()));
    for piece in pieces {
        verdict = assembler.feed(&mut store, piece, |packets| {
            deliveries.push(packets.to_vec());
            // DRBD may write to what it is given.
            packets.fill(0xee);
        });
    }
    (deliveries, verdict)
}

fn is_delivered(packet: &[u8]) -> bool {
    let (deliveries, verdict) = feed([packet]);
    assert_eq!(deliveries, Vec::from_iter(verdict.map(|()| packet)));
    verdict.is_ok()
}

#[test]
fn of_all_numbers_only_pings_and_unknown_ones_may_come_without_a_payload() {
    for format in FORMATS {
        let refused = (0..=u16::MAX).filter(|&number| !is_delivered(&packet(format, number, 0)));
        let known = (0..=0x59).chain([0x100, 0xfff1, 0xfff2, 0xfffe]);
        let expected = known.filter(|number| ![PING, PING_ACK].contains(number));
        assert_eq!(Vec::from_iter(refused), Vec::from_iter(expected));
    }
}

#[test]
fn no_empty_packet_but_a_ping_reaches_drbds_table() {
    let delivered = (0..=LAST_SLOT).filter(|&number| is_delivered(&packet(100, number, 0)));
    assert_eq!(Vec::from_iter(delivered), [PING, PING_ACK]);
}

#[test]
fn every_number_may_come_with_a_payload() {
    assert!(is_delivered(&packet(100, PEERS_IN_SYNC, 24)));
    for format in FORMATS {
        assert!((0..=u16::MAX).all(|number| is_delivered(&packet(format, number, 1))));
    }
}

#[test]
fn a_wrong_magic_or_an_overlong_packet_is_refused_by_its_header() {
    assert!(is_delivered(&packet(100, WRITE_ACK, STORE - 16)));
    assert!(!is_delivered(&packet(100, WRITE_ACK, STORE - 15)[..16]));
    assert!(!is_delivered(&[
        0x83, 0x5a, 0, 0x16, 0xff, 0xff, 0xff, 0xff
    ]));
    assert!(!is_delivered(&[0; 8]));
}

#[test]
fn packets_before_a_bad_one_are_delivered_and_none_after_it() {
    let (good, bad) = (packet(100, WRITE_ACK, 24), packet(100, 0, 0));
    let stream = [&good[..], &bad, &good.repeat(200)].concat();
    for size in [1, 7, 40, stream.len()] {
        assert_eq!(
            feed(stream.chunks(size)),
            (vec![good.clone()], Err(BadPacket))
        );
    }
}

#[test]
fn a_batch_of_acknowledgements_that_is_cut_as_the_transport_cuts_it_arrives_whole() {
    let stream = packet(100, WRITE_ACK, 24).repeat(50);
    let (deliveries, verdict) = feed(stream.chunks(980));
    let lengths = Vec::from_iter(deliveries.iter().map(Vec::len));
    assert_eq!((lengths, verdict), (vec![24 * 40, 25 * 40, 40], Ok(())));
}

proptest! {
    #![proptest_config(Config {
        failure_persistence: None,
        rng_seed: RngSeed::Fixed(1),
        ..Config::default()
    })]

    #[test]
    fn however_the_stream_is_cut_each_delivery_ends_where_a_packet_does(
        shapes in prop::collection::vec((prop::sample::select(&FORMATS[..]), 0..100_usize), 1..200),
        size in prop_oneof![1..64_usize, 1..3 * STORE],
    ) {
        let make = |&(format, payload): &_| {
            packet(format, if payload == 0 { PING } else { WRITE_ACK }, payload)
        };
        let ends = |parts: &[Vec<u8>]| {
            Vec::from_iter((1..=parts.len()).map(|n| parts[..n].iter().map(Vec::len).sum::<usize>()))
        };
        let sent = Vec::from_iter(shapes.iter().map(make));
        let stream = sent.concat();
        let (deliveries, verdict) = feed(stream.chunks(size));
        prop_assert_eq!((deliveries.concat(), verdict), (stream, Ok(())));
        let boundaries = ends(&sent);
        prop_assert!(deliveries.len() <= sent.len());
        prop_assert!(ends(&deliveries).iter().all(|end| boundaries.contains(end)));
    }
}
