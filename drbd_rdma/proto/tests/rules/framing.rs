// SPDX-License-Identifier: GPL-2.0-only

//! Stream bytes come out of messages as they went in, and plain messages end where C needs them to.

use crate::{
    common::node::is_pattern,
    peer_input::unpack,
    seeded,
    solo::{Solo, OURS},
};
use proptest::{collection::vec, prelude::*};
use proto::{Framing, Immediate, MessagePlan, Packer, PerStream, Stream, BLOCK, SMALL};

/// The messages that a session makes of one write of each length, if none can leave early.
fn pack(framing: Framing, stream: Stream, writes: &[usize]) -> Vec<Vec<u8>> {
    pack_blocks(framing, BLOCK, stream, writes)
}

fn pack_blocks(framing: Framing, block: usize, stream: Stream, writes: &[usize]) -> Vec<Vec<u8>> {
    let most = writes.iter().map(|len| 2 + len / (SMALL - 8)).sum();
    let plan = MessagePlan {
        framing,
        block,
        spare_pages: 40,
        in_flight: PerStream::new(most, most),
        send_queue: 2 * most + 8,
        ..OURS
    };
    let mut solo = Solo::new(plan, 0);
    solo.open(0, 0);
    writes
        .iter()
        .for_each(|&len| assert_eq!(solo.write_bytes(stream, len), 0));
    solo.grant(0, 1000, Stream::Data);
    let mut work = solo.work(0);
    solo.acknowledge(0, work.len());
    work.extend(solo.work(0));
    let packets = work.into_iter().map(|work| work.packet);
    packets
        .filter(|packet| packet.kind() != Immediate::Grant)
        .map(|packet| packet.bytes())
        .collect()
}

fn lengths(framing: Framing, stream: Stream, writes: &[usize]) -> Vec<usize> {
    pack(framing, stream, writes).iter().map(Vec::len).collect()
}

fn writes() -> impl Strategy<Value = Vec<usize>> {
    let len = prop_oneof![
        1..64usize,
        SMALL - 12..SMALL + 2,
        BLOCK - 12..BLOCK + 2,
        (1..18usize).prop_map(|blocks| blocks * BLOCK),
        1..3 * BLOCK,
    ];
    vec(len, 1..10)
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn bytes_survive_the_trip(
        framing in prop_oneof![Just(Framing::Plain), (1..=16u8).prop_map(Framing::Large)],
        stream in prop::sample::select(&Stream::BOTH[..]),
        writes in writes(),
    ) {
        let mut read = Vec::new();
        for wire in pack(framing, stream, &writes) {
            prop_assert!(stream == Stream::Data || wire.len() <= SMALL);
            read.extend(unpack(framing, &wire).unwrap().0);
        }
        prop_assert!(read.len() == writes.iter().sum() && is_pattern(0, &read));
    }

    #[test]
    fn credits_survive_the_trip((data, control) in (0..=0xffffu32, 0..=0xffffu32)) {
        let (framing, credits) = (Framing::Large(1), PerStream::new(data, control));
        let (mut packer, mut tail) = (Packer::new(framing, Stream::Data, BLOCK), [0; 5]);
        packer.push_bytes(&mut tail, 1).unwrap();
        let wire = [&tail[..], &packer.credit_bytes(|| credits).unwrap()].concat();
        prop_assert_eq!(unpack(framing, &wire).unwrap().1, credits);
    }

    /// A header stays whole, and a payload has messages of its own, one for each page.
    #[test]
    fn plain_data_ends_where_the_c_reader_expects(
        writes in writes(),
        page in prop::sample::select(&[4096, 16384, 65536][..]),
    ) {
        let cuts = |&len: &usize| (0..len).step_by(page).map(move |at| (len - at).min(page));
        let expected: Vec<_> = writes.iter().flat_map(cuts).collect();
        let messages = pack_blocks(Framing::Plain, page, Stream::Data, &writes);
        prop_assert_eq!(Vec::from_iter(messages.iter().map(Vec::len)), expected);
    }
}

#[test]
fn control_writes_share_a_message_until_it_is_full() {
    let lengths = |framing| lengths(framing, Stream::Control, &[1000, 20, 10]);
    assert_eq!(lengths(Framing::Plain), [SMALL, 6]);
    assert_eq!(lengths(Framing::Large(1)), [SMALL, 4 + 14 + 4]);
}

#[test]
fn a_large_message_takes_its_blocks_and_a_tail_just_short_of_another() {
    let lengths = |writes| lengths(Framing::Large(2), Stream::Data, writes);
    assert_eq!(lengths(&[3 * BLOCK]), [2 * BLOCK, BLOCK]);
    assert_eq!(lengths(&[2 * BLOCK, BLOCK - 8]), [3 * BLOCK - 1, 4 + 1 + 4]);
}

#[test]
fn only_a_block_starts_a_new_record() {
    let wire = &pack(Framing::Large(2), Stream::Data, &[1, 2, BLOCK, 1])[0];
    let expected = [0, 0, 0, 3, 0, 1, 2, 0, 1, 0, 1, 83, 0, 1, 0, 1];
    assert_eq!(wire[BLOCK..], expected);
}

#[test]
fn a_tail_buffer_is_never_overrun() {
    let mut packer = Packer::new(Framing::Large(1), Stream::Data, BLOCK);
    assert_eq!(packer.push_bytes(&mut [0; 8], 5), None);
    assert!(packer.is_empty());
    assert_eq!(packer.push_bytes(&mut [0; 8], 4).unwrap().len(), 4);
}

#[test]
fn a_large_buffer_has_a_block_for_the_tail() {
    let size = |framing| MessagePlan { framing, ..OURS }.buffer_size();
    assert_eq!(
        [Framing::Plain, Framing::Large(15)].map(size),
        [BLOCK, 16 * BLOCK]
    );
}
