// SPDX-License-Identifier: GPL-2.0-only

//! Whatever a peer sends is understood or refused.

use crate::{peer_input::check, seeded};
use proptest::{collection::vec, prelude::*};
use proto::{
    BufferSet, Counts, Greeting, PathError, PerStream, Refusal, Stream, Trailer, Violation,
};

/// These are the bytes that release 0.2.0 sends with its default settings.
const WIRE: &[u8; Greeting::LEN] =
    b"DRrs\x02\0\x07\0\x01\0\0\x30sessionAsessionB\0\0\0\0\0\0\0\x07";

const GREETING: Greeting = Greeting {
    refusal: None,
    version: 2,
    session: u64::from_be_bytes(*b"sessionA"),
    peer_session: u64::from_be_bytes(*b"sessionB"),
    serial: 7,
};

const MESSAGE: &[u8] = b"bulklead\0\x01\0\x04\
    \0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x03\
    \0\0\0\x05\0\x01\0\x0c\x0d\0\x18\x11\0\x07\0\x09";

/// A valid message with a few bytes changed, and perhaps cut short or extended.
fn damaged(valid: &'static [u8]) -> impl Strategy<Value = Vec<u8>> {
    let changes = vec((0..valid.len(), prop_oneof![0..5u8, any::<u8>()]), 0..3);
    let len = prop_oneof![Just(valid.len()), 0..valid.len() + 8];
    (changes, len).prop_map(|(changes, len)| {
        let mut bytes = valid.to_vec();
        for (at, byte) in changes {
            bytes[at] = byte;
        }
        bytes.resize(len, 0);
        bytes
    })
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn noise_is_survived(input in vec(any::<u8>(), 0..600)) {
        check(&input);
    }

    #[test]
    fn a_damaged_greeting_is_understood_or_refused(input in damaged(WIRE)) {
        check(&input);
    }

    #[test]
    fn a_damaged_grant_is_understood_or_refused(
        input in damaged(b"RWIN\0\0\0\x81\0\0\0\x03\0\0\0\x01"),
    ) {
        check(&input);
    }

    #[test]
    fn a_damaged_trailer_is_understood_or_refused(input in damaged(MESSAGE)) {
        check(&input);
    }
}

#[test]
fn the_greeting_keeps_its_wire_format() {
    assert_eq!(&GREETING.encode(), WIRE);
    assert_eq!(Greeting::decode_offer(WIRE), Ok(Some(GREETING)));
}

#[test]
fn the_trailer_keeps_its_wire_format() {
    let expected = Trailer {
        length_check: 0,
        position: Some((Stream::Data, 2)),
        lead: 4,
        requests_ack: true,
        goodbye: false,
        received: PerStream::new(0, 3),
        received_on_lane: Counts {
            messages: 1,
            bytes: 5,
        },
        grant: BufferSet {
            count: 12,
            size: 8 << 10,
        },
        demand: BufferSet {
            count: 24,
            size: 128 << 10,
        },
        lane: 7,
        lost_lane: 9,
    };
    let (trailer, mut layout) = Trailer::parse(MESSAGE).unwrap();
    assert_eq!((trailer, &trailer.encode()[..]), (expected, &MESSAGE[8..]));
    assert_eq!(
        [(); 3].map(|()| layout.take_piece()),
        [Some(4..8), Some(0..4), None]
    );
}

#[test]
fn the_length_check_keeps_its_wire_format() {
    let lengths = [0, 255, 256, 4096, 62 * 256, 63 * 256];
    assert_eq!(lengths.map(Trailer::check_for), [1, 1, 2, 17, 63, 1]);
}

#[test]
fn a_message_of_a_stream_needs_a_body() {
    let trailer = Trailer {
        position: Some((Stream::Data, 0)),
        ..Trailer::default()
    };
    assert_eq!(Trailer::parse(&trailer.encode()), Err(Violation::Frame));
}

#[test]
fn the_c_transport_sends_zeroes_or_nothing() {
    assert_eq!(Greeting::decode_offer(&[0; 56]), Ok(None));
    assert_eq!(Greeting::decode_offer(&[]), Ok(None));
}

#[test]
fn a_later_version_is_understood_but_version_zero_is_not() {
    let mut wire = [&WIRE[..], b"more"].concat();
    wire[4] = 3;
    assert_eq!(
        Greeting::decode(&wire),
        Ok(Some(Greeting {
            version: 3,
            ..GREETING
        }))
    );
    wire[4] = 0;
    assert_eq!(Greeting::decode(&wire), Err(Violation::Greeting));
}

#[test]
fn an_unknown_refusal_means_try_again() {
    use Refusal::*;
    for (code, refusal) in [
        (1, Busy),
        (2, Stale),
        (3, UnknownAddress),
        (4, Mtu),
        (5, Busy),
    ] {
        let mut wire = *WIRE;
        wire[5] = code;
        let greeting = Greeting::decode(&wire).unwrap().unwrap();
        assert_eq!(greeting.refusal, Some(refusal));
        assert_eq!(greeting.encode() == wire, code < 5);
    }
}

#[test]
fn a_request_or_a_reply_needs_a_session_and_the_native_protocol() {
    for (version, session, error) in [
        (2, 1, None),
        (3, 1, None),
        (2, 0, Some(Violation::Greeting.into())),
        (1, 1, Some(PathError::OldWireVersion)),
    ] {
        let greeting = Greeting {
            version,
            session,
            ..GREETING
        };
        assert_eq!(Greeting::decode_offer(&greeting.encode()).err(), error);
    }
}

#[test]
fn the_reserved_bytes_of_a_greeting_are_ignored() {
    let mut wire = *WIRE;
    wire[6..12].fill(0);
    assert_eq!(Greeting::decode_offer(&wire), Ok(Some(GREETING)));
}
