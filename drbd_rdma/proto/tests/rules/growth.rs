// SPDX-License-Identifier: GPL-2.0-only

//! How a native lane's receive buffers follow a peer's demand.

use crate::{
    common::{node::default_config, queue_pair::Packet},
    solo::Solo,
};
use proto::{BufferSet, Plan, Protocol, Trailer};

const KIB: usize = 1 << 10;

fn open() -> (Solo, usize) {
    let plan = default_config().sizes.plan(Protocol::Native);
    let Plan::Native(sizes) = plan else {
        unreachable!()
    };
    (Solo::new(plan, 1), sizes.receive)
}

/// A message arrives that asks for these buffers. The poller has not run yet.
fn demand(solo: &mut Solo, count: usize, size: usize) {
    let trailer = Trailer {
        demand: BufferSet { count, size },
        received_on_lane: proto::Counts {
            messages: 1,
            bytes: 0,
        },
        lane: 1,
        ..Trailer::default()
    };
    solo.link(0).receive(Packet::new(None, &trailer.encode()));
}

fn memory(solo: &Solo) -> usize {
    let lane = solo.node.session.lanes().next().unwrap();
    lane.figures.buffer_bytes
}

#[test]
fn one_pass_allocates_little_and_asks_for_another_pass() {
    let (mut solo, _) = open();
    let before = memory(&solo);
    demand(&mut solo, 40, 128 * KIB);
    assert!(!solo.node.session.poll_links());
    assert!(solo.node.session.take_wakeups().poller);
    // The buffer of the message itself is replaced too.
    assert_eq!(memory(&solo) - before, (256 + 128 - 8) * KIB);
    solo.node.poll();
    assert_eq!(solo.link(0).buffers(), 40);
}

#[test]
fn a_demand_for_more_and_smaller_buffers_stays_within_the_limit() {
    let (mut solo, limit) = open();
    for size in [128 * KIB, 64 * KIB] {
        demand(&mut solo, 511, size);
        solo.node.poll();
        assert!((limit - limit / 8..=limit + 128 * KIB).contains(&memory(&solo)));
    }
}
