// SPDX-License-Identifier: GPL-2.0-only

//! Stream bytes come out of messages as they went in, and plain messages end where C needs them to.

use crate::{
    message::{unpack, Message},
    seeded,
};
use proptest::{collection::vec, prelude::*};
use proto::{Framing, Packer, PerStream, Stream, BLOCK, SMALL};

/// Packs one write of each length, and returns the stream and its messages.
fn pack(framing: Framing, stream: Stream, writes: &[usize]) -> (Vec<u8>, Vec<Message>) {
    let total = writes.iter().sum();
    let mut all = Vec::from_iter(0..251).repeat(total / 251 + 1);
    all.truncate(total);
    let (mut messages, mut open) = (Vec::new(), Message::new(framing, stream));
    let mut rest = &all[..];
    for &len in writes {
        let mut bytes;
        (bytes, rest) = rest.split_at(len);
        open.fill(&mut bytes);
        while !bytes.is_empty() {
            assert!(!open.packer.is_empty(), "an empty message takes nothing");
            messages.push(std::mem::replace(&mut open, Message::new(framing, stream)));
            open.fill(&mut bytes);
        }
    }
    messages.push(open);
    (all, messages)
}

fn lengths(framing: Framing, stream: Stream, writes: &[usize]) -> Vec<usize> {
    let (_, messages) = pack(framing, stream, writes);
    let wires = messages
        .iter()
        .map(|message| message.post(PerStream::default));
    wires.map(|wire| wire.len()).collect()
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
    fn bytes_and_credits_survive_the_trip(
        framing in prop_oneof![Just(Framing::Plain), (1..=16u8).prop_map(Framing::Large)],
        stream in prop::sample::select(&Stream::BOTH[..]),
        writes in writes(),
        (data, control) in (0..=0xffffu32, 0..=0xffffu32),
    ) {
        let (written, messages) = pack(framing, stream, &writes);
        let mut read = Vec::new();
        for message in messages {
            let mut given = PerStream::default();
            let wire = message.post(|| {
                given = PerStream::new(data, control);
                given
            });
            prop_assert!(stream == Stream::Data || wire.len() <= SMALL);
            let (bytes, credits) = unpack(framing, &wire).unwrap();
            prop_assert_eq!(credits, given);
            read.extend(bytes);
        }
        prop_assert!(read == written);
    }

    /// A header stays whole, and a payload has messages of its own that are cut every 4096 bytes.
    #[test]
    fn plain_data_ends_where_the_c_reader_expects(writes in writes()) {
        let cuts = |&len: &usize| (0..len).step_by(4096).map(move |at| (len - at).min(4096));
        let expected: Vec<_> = writes.iter().flat_map(cuts).collect();
        prop_assert_eq!(lengths(Framing::Plain, Stream::Data, &writes), expected);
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
    let (_, messages) = pack(Framing::Large(2), Stream::Data, &[1, 2, BLOCK, 1]);
    let wire = messages[0].post(|| PerStream::new(5, 6));
    let expected = [0, 0, 0, 3, 0, 1, 2, 0, 1, 0, 1, 83, 0, 5, 0, 6];
    assert_eq!(wire[BLOCK..], expected);
}

#[test]
fn a_tail_buffer_is_never_overrun() {
    let mut packer = Packer::new(Framing::Large(1), Stream::Data);
    assert_eq!(packer.push_bytes(&mut [0; 8], 5), None);
    assert!(packer.is_empty());
    assert_eq!(packer.push_bytes(&mut [0; 8], 4).unwrap().len(), 4);
}

#[test]
fn a_large_buffer_has_a_page_for_the_tail() {
    let shape = |framing: Framing| (framing.blocks(), framing.pages());
    assert_eq!(shape(Framing::Plain), (1, 1));
    assert_eq!(shape(Framing::Large(16)), (16, 17));
}
