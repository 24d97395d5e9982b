// SPDX-License-Identifier: GPL-2.0-only

//! How much of a write the receiver has to copy, and the segments that spare it the rest.

use crate::{
    common::{
        host::{Host, Write},
        node::is_pattern,
    },
    duo::Duo,
};
use proto::{Hint, Platform, Reader, Segment, Stream::Data, Trailer, BLOCK};

const KIB: usize = 1 << 10;
const HEADER: usize = 40;

/// Two nodes on devices with this many segments, whose buffers have grown to the largest size.
fn warm(segments: usize) -> Duo {
    let mut duo = Duo::apart(1, |node| node.limits.1 = segments).joined();
    let bulk = Write {
        remaining: 8 << 20,
        order: 9,
        ..Write::default()
    };
    duo.net.write(0, Data, bulk).unwrap();
    duo.tick(1);
    duo.stalled = true;
    duo
}

/// What the receiver has done with some writes, in bytes.
#[derive(Default)]
struct Receipt {
    copied: usize,
    /// The size of the segments that DRBD has been given.
    handed_on: usize,
}

/// Sends corked writes of these sizes from scattered pages, and reads them as the module does.
fn transfer(duo: &mut Duo, sizes: &[usize]) -> Receipt {
    let hint = |duo: &mut Duo, hint| duo.net.on(0, |node| node.call(|s| s.hint(hint))).unwrap();
    let mut offset = duo.net.read[1].data;
    hint(duo, Hint::Cork);
    for (remaining, is_header) in sizes
        .iter()
        .flat_map(|&size| [(HEADER, true), (size, false)])
    {
        let write = Write {
            remaining,
            unaligned: is_header,
            more: is_header,
            ..Write::default()
        };
        duo.net.write(0, Data, write).unwrap();
    }
    hint(duo, Hint::Uncork);
    duo.settle();

    let (mut reader, mut receipt) = (Reader::new(&Host, BLOCK).unwrap(), Receipt::default());
    let mut check = |bytes: &[u8]| {
        assert!(is_pattern(offset, bytes), "wrong bytes at {offset}");
        offset += bytes.len();
        bytes.len()
    };
    let source = &mut |_| {
        let mut next = None;
        duo.net
            .on(1, |node| next = node.session.take(Data))
            .unwrap();
        next.ok_or("nothing more has arrived")
    };
    for mut wanted in sizes.iter().copied() {
        let mut header = [0; HEADER];
        reader.read_exact(&mut header, source).unwrap();
        check(&header);
        while wanted > 0 {
            reader.prefetch(1, source).unwrap();
            let len = reader.contiguous();
            if let Some((buffer, segment)) = reader.whole_segment(wanted) {
                wanted -= check(&Host::contents(buffer, segment.index)[..len]);
                receipt.handed_on += segment.size;
                reader.skip_piece();
            } else {
                let len = check(reader.next(wanted, source).unwrap());
                (wanted, receipt.copied) = (wanted - len, receipt.copied + len);
            }
        }
    }
    receipt
}

#[test]
fn writes_of_16_to_64_kib_are_not_copied_whatever_comes_before_them() {
    for segments in [6, 13, 30, 32] {
        for size in [16 * KIB, 32 * KIB, 64 * KIB] {
            let receipt = transfer(&mut warm(segments), &[size, size, BLOCK, size]);
            assert_eq!(receipt.copied, BLOCK, "{size} bytes, {segments} segments");
            // A device with 13 segments sends 48 of 64 KiB first, which leaves 16 KiB unused.
            assert!(segments == 13 || receipt.handed_on == 3 * size);
        }
    }
}

#[test]
fn a_large_write_is_copied_only_at_its_end_and_wastes_little_of_drbds_memory() {
    for segments in [6, 13, 30, 32] {
        let size = 512 * KIB;
        let Receipt { copied, handed_on } = transfer(&mut warm(segments), &[size]);
        assert!(copied < 16 * KIB, "{copied} bytes, {segments} segments");
        assert!(handed_on <= size + size / 3, "{segments} segments");
    }
}

#[test]
fn a_segment_that_is_mostly_empty_is_copied() {
    let receipt = transfer(&mut warm(32), &[20 * KIB]);
    assert_eq!((receipt.handed_on, receipt.copied), (16 * KIB, 4 * KIB));
}

#[test]
fn a_trailer_may_lie_in_two_segments() {
    let mut duo = warm(32);
    duo.stalled = false;
    for len in 16 * KIB - Trailer::LEN..=16 * KIB {
        duo.sent.clear();
        duo.write(Data, len);
        duo.settle();
        assert_eq!(duo.sent[0].body.len(), len + Trailer::LEN);
        assert!(duo.is_delivered());
    }
}

#[test]
fn segments_double_in_size_as_far_as_the_device_and_the_pages_allow() {
    for (kib, page_size, most, expected) in [
        (128, BLOCK, 4, &[16, 16, 32, 64][..]),
        (128, BLOCK, 2, &[64, 64]),
        (128, BLOCK, 1, &[128]),
        (128, 64 * KIB, 4, &[64, 64]),
        (32, BLOCK, 4, &[16, 16]),
        (8, BLOCK, 4, &[8]),
    ] {
        let segments = Segment::of_new_buffer(kib * KIB, page_size, most);
        assert_eq!(Vec::from_iter(segments.map(|s| s.size / KIB)), expected);
    }
}
