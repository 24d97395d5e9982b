// SPDX-License-Identifier: GPL-2.0-only

//! Hands arbitrary bytes to everything that reads what a peer sends. The fuzzer runs this too.

use crate::message::unpack;
use proto::{
    Arrival, Flow, Framing, Grant, Greeting, Kind, PerStream, Plan, Seq, Stream, Violation, BLOCK,
};

const PLAN: Plan = Plan {
    framing: Framing::Large(2),
    failover: true,
    window: PerStream::new(8, 4),
    log: PerStream::new(6, 6),
    send_queue: 12,
};

/// Panics if any reader mishandles `input`.
pub fn check(input: &[u8]) {
    greeting(input);
    grant(input);
    kind(input);
    layout(input);
    flow(input);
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

fn kind(input: &[u8]) {
    let Some(bits) = input.first_chunk().copied().map(u32::from_be_bytes) else {
        return;
    };
    let expected = match bits >> 30 {
        0 | 1 => Ok(bits),
        2 => Ok(0x8000_0000),
        _ => Err(Violation::Stream),
    };
    assert_eq!(Kind::decode(bits).map(Kind::encode), expected);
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

/// Reads `input` as events on three lanes, of which the last is absent.
fn flow(input: &[u8]) {
    let first = Seq::new(u32::MAX - 2);
    let mut flow = Flow::<8>::new(PLAN, first);
    let mut next = PerStream::new(first, first);
    let mut held = Vec::new();
    for lane in 0..2 {
        flow.join();
        flow.next(lane);
    }
    for event in input.chunks_exact(5) {
        let lane = usize::from(event[0] % 3);
        let stream = Stream::BOTH[usize::from(event[0] >> 7)];
        // Mostly small numbers, which get past the first check, and a few huge ones.
        let number = |byte: u8| u32::from(byte % 8).rotate_right(byte.saturating_sub(240).into());
        let credits = PerStream::new(number(event[2]), number(event[3]));
        match event[1] % 6 {
            0 => {
                let payer = stream;
                let _ = flow.granted(lane, Grant { credits, payer });
            }
            1 | 2 => {
                let behind = next[stream].get().wrapping_sub(1);
                let seq = Seq::new(behind).plus(number(event[4]) as usize);
                match flow.arrived(lane, stream, seq, credits) {
                    Ok(Arrival::Fresh) => {
                        assert!(seq.since(next[stream]).unwrap() < PLAN.horizon(stream));
                        assert!(held.iter().all(|&(kept, _)| kept != (stream, seq)));
                        held.push(((stream, seq), lane));
                    }
                    Ok(Arrival::Duplicate) => flow.emptied(lane, stream),
                    Err(_) => {}
                }
            }
            3 => {
                let due = (stream, next[stream]);
                let place = held.iter().position(|&(kept, _)| kept == due);
                assert_eq!(flow.is_ready(stream), place.is_some());
                assert_eq!(flow.take(stream), place.map(|_| next[stream]));
                if let Some(place) = place {
                    flow.emptied(held.swap_remove(place).1, stream);
                    next[stream] = next[stream].plus(1);
                }
            }
            4 => _ = flow.push(stream),
            _ => _ = flow.next(lane),
        }
        assert!(flow.queued(lane) <= PLAN.send_queue);
        if let Some((ours, theirs)) = flow.credits(lane) {
            let filled = held.iter().filter(|&&((s, _), l)| (s, l) == (stream, lane));
            assert!(theirs[stream] + filled.count() as u32 <= PLAN.window[stream]);
            assert!(ours[stream] < 1 << 20);
        }
    }
}
