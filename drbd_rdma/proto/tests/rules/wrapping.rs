// SPDX-License-Identifier: GPL-2.0-only

//! The numbers in a trailer that have only 16 bits, when they wrap.

use crate::{common::net::End, duo::Duo};
use proto::Stream::Data;

/// Replaces the lane of a path. The peer hears of the loss on the other lane.
fn flap(duo: &mut Duo, path: usize) {
    duo.net.fail(0, path).unwrap();
    duo.net.stop(0, path).unwrap();
    duo.settle();
    duo.net.stop(1, path).unwrap();
    (0..2).for_each(|side| duo.net.join(side, path).unwrap());
    duo.settle();
    duo.sent.clear();
}

#[test]
fn a_path_that_flaps_for_ever_never_closes_the_other() {
    let mut duo = Duo::new(2);
    for count in 0..=usize::from(u16::MAX) + 2 {
        flap(&mut duo, 1);
        let ends = [0, 1].map(|side| duo.net.end(side, 0));
        assert_eq!(ends, [End::Open; 2], "after {count} flaps");
    }
}

#[test]
fn a_new_lane_never_gets_the_name_of_one_whose_loss_is_still_to_be_reported() {
    let mut duo = Duo::new(3);
    // Of three lanes, the first has the name that would come round next.
    (0..u16::MAX - 3).for_each(|_| flap(&mut duo, 2));
    duo.silent = vec![1, 2];
    duo.net.fail(0, 0).unwrap();
    (0..2).for_each(|side| duo.net.stop(side, 0).unwrap());
    (0..2).for_each(|side| duo.net.join(side, 0).unwrap());
    duo.settle();
    duo.silent.clear();
    duo.settle();
    assert_eq!([0, 1, 2].map(|path| duo.net.end(1, path)), [End::Open; 3]);
}

#[test]
fn the_count_of_messages_wraps_without_harm() {
    let mut duo = Duo::new(2);
    for _ in 0..3 << 16 {
        duo.write(Data, 1);
        duo.settle();
        duo.sent.clear();
    }
    duo.tick(1);
    assert!(duo.is_delivered());
    assert_eq!(duo.node(0).session.occupancy().unacknowledged, 0);
    assert_eq!([0, 1].map(|path| duo.net.end(0, path)), [End::Open; 2]);
}
