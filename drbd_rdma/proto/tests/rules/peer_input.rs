// SPDX-License-Identifier: GPL-2.0-only

//! Hands arbitrary bytes to everything that reads what a peer sends. The fuzzer runs this too.

use crate::{
    common::{node::default_config, queue_pair::Packet},
    solo::Solo,
};
use proto::{
    Config, End, Framing, Grant, Greeting, Immediate, Layout, PathError, PerStream, Plan, Seq,
    Stream, Violation, BLOCK,
};
use std::collections::HashSet;

const PLAN: Plan = Plan {
    framing: Framing::Large(2),
    failover: true,
    window: PerStream::new(8, 4),
    in_flight: PerStream::new(6, 6),
    reorder_window: PerStream::new(64, 32),
    send_queue: 12,
    spare_pages: 2,
};

/// Panics if any reader mishandles `input`.
pub fn check(input: &[u8]) {
    greeting(input);
    grant(input);
    immediate(input);
    layout(input);
    session(input);
}

fn greeting(input: &[u8]) {
    let (decoded, offer) = (Greeting::decode(input), Greeting::decode_offer(input));
    assert_eq!(decoded == Ok(None), input.iter().all(|&byte| byte == 0));
    assert!(offer == decoded || offer == Err(Violation::Greeting));
    if let Ok(Some(greeting)) = decoded {
        let bytes = greeting.encode();
        assert_eq!(bytes[..4], input[..4]);
        assert_eq!(bytes[8..], input[8..Greeting::LEN]);
        assert_eq!(Greeting::decode(&bytes), decoded);
    }
}

fn grant(input: &[u8]) {
    let valid = input.starts_with(b"RWIN") && matches!(input.get(12..16), Some([0, 0, 0, 0 | 1]));
    let again = Grant::decode(input).map(Grant::encode);
    assert_eq!(again.is_ok(), valid);
    assert!(again.iter().all(|bytes| input.starts_with(bytes)));
}

fn immediate(input: &[u8]) {
    let Some(bits) = input.first_chunk().copied().map(u32::from_be_bytes) else {
        return;
    };
    let expected = match bits >> 30 {
        0 | 1 => Ok(bits),
        2 => Ok(0x8000_0000),
        _ => Err(Violation::Stream),
    };
    assert_eq!(Immediate::decode(bits).map(Immediate::encode), expected);
}

/// Receives `wire` into a dirty buffer, and returns its stream bytes and its credits.
pub fn unpack(framing: Framing, wire: &[u8]) -> Result<(Vec<u8>, PerStream<u32>), Violation> {
    let mut buffer = vec![0xa5; framing.pages() * BLOCK];
    let fitting = wire.len().min(buffer.len());
    buffer[..fitting].copy_from_slice(&wire[..fitting]);
    let page = |index| buffer.chunks(BLOCK).nth(index);

    let (mut layout, credits) = Layout::parse(framing, wire.len(), page)?;
    let mut bytes = Vec::new();
    while let Some(piece) = layout.next(page) {
        assert!(!piece.range.is_empty(), "an empty piece");
        let end = piece.page * BLOCK + piece.range.end;
        assert!(end <= wire.len(), "a piece beyond the message");
        bytes.extend_from_slice(&page(piece.page).unwrap()[piece.range]);
        assert!(bytes.len() <= wire.len(), "more bytes than were sent");
    }
    Ok((bytes, credits))
}

/// Reads a large message straight from its grammar.
fn read_large(most_blocks: usize, wire: &[u8]) -> Option<(Vec<u8>, PerStream<u32>)> {
    let halves = |[a, b, c, d]: [u8; 4]| (u16::from_be_bytes([a, b]), u16::from_be_bytes([c, d]));
    let (mut blocks, mut tail) = wire.split_at(wire.len() / BLOCK * BLOCK);
    let (mut bytes, mut credits) = (Vec::new(), (0, 0));
    if !tail.is_empty() {
        let (records, last) = tail.split_last_chunk()?;
        (tail, credits) = (records, halves(*last));
    }
    while !tail.is_empty() {
        let (header, rest) = tail.split_first_chunk()?;
        let (count, len) = Some(halves(*header)).filter(|&(_, len)| len > 0)?;
        let (claimed, own);
        (claimed, blocks) = blocks.split_at_checked(usize::from(count) * BLOCK)?;
        (own, tail) = rest.split_at_checked(len.into())?;
        bytes.extend_from_slice(claimed);
        bytes.extend_from_slice(own);
    }
    bytes.extend_from_slice(blocks);
    let credits = PerStream::new(credits.0.into(), credits.1.into());
    (!bytes.is_empty() && wire.len() / BLOCK <= most_blocks).then_some((bytes, credits))
}

fn layout(tail: &[u8]) {
    for blocks in 0..4 {
        let mut wire: Vec<_> = (0..blocks).map(|block| vec![block; BLOCK]).collect();
        wire.push(tail.to_vec());
        let wire = wire.concat();
        let plain = (1..=BLOCK).contains(&wire.len());
        let plain = plain.then(|| (wire.clone(), PerStream::default()));
        assert_eq!(unpack(Framing::Plain, &wire).ok(), plain);
        assert_eq!(unpack(PLAN.framing, &wire).ok(), read_large(2, &wire));
    }
}

/// Reads `input` as events of a session with two lanes, whose peer does as it pleases.
fn session(input: &[u8]) {
    let first = Seq::new(u32::MAX - 2);
    let mut solo = Solo::with_config(
        Config {
            first,
            ..default_config()
        },
        PLAN,
        2,
    );
    let mut next = PerStream::new(first, first);
    // What has arrived and is not yet read, and how many sends each lane has not completed.
    let (mut waiting, mut queued) = (HashSet::new(), [0; 2]);
    for (at, event) in input.chunks_exact(5).enumerate() {
        let (path, stream) = (
            usize::from(event[0] & 1),
            Stream::BOTH[usize::from(event[0] >> 7)],
        );
        if solo.node.link(path).is_none() {
            let _ = solo.join(path);
            continue;
        }
        // Mostly small numbers, which get past the first check, and a few huge ones.
        let number = |byte: u8| u32::from(byte % 8).rotate_right(byte.saturating_sub(250).into());
        let seq = Seq::new(next[stream].get().wrapping_sub(1)).plus(number(event[4]) as usize);
        match event[1] % 32 {
            0..4 => solo.grant(path, number(event[2]), stream),
            4..14 => {
                // Its one stream byte tells its number.
                let wire = [0, 0, 0, 1, seq.get() as u8, 0, event[2], 0, event[3]];
                solo.arrive(path, stream, seq.get(), &wire);
                waiting.extend((!solo.is_closed(path)).then_some((stream, seq)));
            }
            14..22 => match solo.node.read_message(stream) {
                Some(bytes) => {
                    assert_eq!(bytes, [next[stream].get() as u8]);
                    next[stream] = next[stream].plus(1);
                }
                None => assert!(!waiting.contains(&(stream, next[stream]))),
            },
            22..25 => _ = solo.write_bytes(stream, 1 + 64 * usize::from(event[2])),
            25..27 => solo.acknowledge(path, std::mem::take(&mut queued[path])),
            27..29 => solo.node.tick(),
            29 => {
                queued[path] = 0;
                solo.stop(path, PathError::Silent);
            }
            30 if event[2] > 240 => solo.node.close(),
            // Anything at all, which is the end, since what it leaves to read is unknown.
            31 if event[2] > 200 => {
                let immediate =
                    Immediate::Payload(stream, seq).encode() ^ (u32::from(event[3]) << 30);
                solo.receive(path, Packet::new(Some(immediate), &input[5 * at + 5..]));
                while solo.node.read_message(stream).is_some() {}
                break;
            }
            _ => {}
        }
        for link in solo.node.session.links_mut() {
            queued[link.name.path] += link.posted.drain(..).count();
            assert!(queued[link.name.path] <= PLAN.send_queue);
        }
        for lane in solo
            .node
            .session
            .lanes()
            .filter(|lane| lane.link.error.is_none())
        {
            let promised = lane.peer_credits.data + lane.peer_credits.control;
            assert!(
                (promised as usize) < lane.link.free,
                "a credit without a buffer"
            );
            assert!(lane.credits[stream] < 1 << 20);
        }
    }
    solo.node.session.abort();
    assert_ne!(solo.end(), Some(End::ByPeer));
    assert!(solo.node.session.outcome().is_some());
}
