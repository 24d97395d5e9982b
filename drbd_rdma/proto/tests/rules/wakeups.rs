// SPDX-License-Identifier: GPL-2.0-only

//! Two reasons to act never cancel each other out.

use crate::{
    common::queue_pair::Packet,
    solo::{Seen, Solo, OURS},
};
use proto::{
    Immediate, Seq,
    Stream::{Control, Data},
};

/// Lets a data message arrive, without the poller's running.
fn land(solo: &mut Solo, path: usize, seq: u32) {
    let immediate = Immediate::Payload(Data, Seq::new(seq)).encode();
    solo.link(path).receive(Packet::new(Some(immediate), b"x"));
}

#[test]
fn writers_are_woken_if_and_only_if_a_pass_has_made_room() {
    for (passes, woken) in [(&[0][..], false), (&[2], true), (&[1, 1], true)] {
        let mut solo = Solo::new(OURS, 1);
        solo.write(Data, 1);
        solo.write(Control, 1);
        for &completions in passes {
            solo.link(0).acknowledged = completions;
            solo.node.session.poll_links();
        }
        assert_eq!(solo.node.session.take_wakeups().writers, woken);
    }
}

#[test]
fn the_reader_is_woken_after_two_passes_as_after_one() {
    let mut solo = Solo::new(OURS, 1);
    for seq in [1, 2] {
        land(&mut solo, 0, seq);
        solo.node.session.poll_links();
    }
    assert!(solo.node.session.take_wakeups().reader);
}

#[test]
fn another_pass_is_due_if_two_lanes_have_more() {
    let mut solo = Solo::new(OURS, 2);
    for (path, seq) in [(0, 1), (0, 2), (1, 3), (1, 4)] {
        land(&mut solo, path, seq);
    }
    assert!(solo.node.session.poll_links());
}

#[test]
fn a_completion_that_is_asked_for_twice_gets_one_probe() {
    let mut solo = Solo::new(OURS, 1);
    solo.write(Data, 1);
    solo.node.session.close(solo.node.now);
    solo.node.close();
    assert_eq!(solo.posted(0), [Seen::Data(1), Seen::Probe]);
}
