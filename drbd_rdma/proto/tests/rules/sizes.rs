// SPDX-License-Identifier: GPL-2.0-only

//! Any settings and any usable device give sizes that work.

use crate::{
    common::{
        host::CHARGED,
        node::{default_config, Node},
        queue_pair::Name,
    },
    seeded,
};
use proptest::prelude::*;
use proto::{
    Buffers, BytePlan, DeviceLimits, Framing, Greeting, Identity, MessagePlan, PerStream, Plan,
    Queues, Sizes, Stock, Stream, Wire, BLOCK, MAX_LANES, MAX_WINDOW,
};

const KIB: u32 = 1 << 10;
const MIB: u32 = 1 << 20;

fn limits(requests: usize, segments: usize) -> DeviceLimits {
    DeviceLimits { requests, segments }
}

fn defaults(extension: bool) -> Sizes {
    Sizes::new(Buffers::default(), BLOCK, extension)
}

/// The plan towards one of our nodes that has this wire version, or else towards the C transport.
fn any_plan(ours: Sizes, theirs: Option<Sizes>, version: u8) -> (Plan, Wire) {
    let greeting = theirs.and_then(|theirs| {
        let mut greeting = Identity::new(2, theirs.offer()).greet(None);
        greeting.offer.version = version;
        Greeting::decode_offer(&greeting.encode()).unwrap()
    });
    let terms = Identity::new(1, ours.offer())
        .agree(greeting.as_ref(), true)
        .unwrap();
    (ours.plan(&terms), terms.wire)
}

fn plan(ours: Sizes, theirs: Option<Sizes>) -> MessagePlan {
    match any_plan(ours, theirs, 1).0 {
        Plan::V1(plan) => plan,
        plan => panic!("{plan:?}"),
    }
}

fn byte_plan(sizes: Sizes) -> BytePlan {
    match any_plan(sizes, Some(sizes), 2).0 {
        Plan::V2(plan) => plan,
        plan => panic!("{plan:?}"),
    }
}

fn any_sizes() -> impl Strategy<Value = (Sizes, DeviceLimits)> {
    let bytes = || {
        prop_oneof![
            Just(0),
            Just(128 * MIB),
            0..64 * KIB,
            0..4 * MIB,
            0..128 * MIB
        ]
    };
    let pair = || (bytes(), bytes()).prop_map(|(data, control)| PerStream::new(data, control));
    let requests = prop_oneof![18..40usize, 18..2000usize, Just(usize::MAX)];
    let device = (requests, 3..40usize).prop_map(|(requests, segments)| limits(requests, segments));
    let page_size = prop::sample::select(&[BLOCK, 4 * BLOCK, 16 * BLOCK][..]);
    (pair(), pair(), device, page_size, any::<bool>()).prop_map(
        |(send, receive, device, page_size, extension)| {
            (
                Sizes::new(Buffers { send, receive }, page_size, extension),
                device,
            )
        },
    )
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn every_plan_fits_its_device_and_its_peer(
        (ours, device) in any_sizes(),
        theirs in prop::option::of(any_sizes().prop_map(|(sizes, _)| sizes)),
    ) {
        // A dialler makes its queues before it knows the peer.
        let queues = ours.queues(device, None).unwrap();
        prop_assert!(queues.sends.max(queues.receives) <= device.requests);
        prop_assert!(queues.segments <= device.segments);
        if let (Plan::V2(plan), _) = any_plan(ours, theirs, 2) {
            prop_assert!(plan.idle.count + 2 <= queues.receives);
            prop_assert!(plan.largest.is_power_of_two() && plan.largest >= plan.idle.size);
            prop_assert!(plan.idle.count * plan.largest <= plan.receive);
        }
        let mine = plan(ours, theirs);
        let lane = mine.within(queues);
        prop_assert!(lane.send_queue <= queues.sends && lane.buffers() < queues.receives);
        prop_assert!(lane.window.data.min(lane.window.control) >= 8);
        prop_assert!(mine.spare_pages >= mine.framing.blocks());
        for stream in Stream::BOTH {
            let (window, reorder) = (mine.window[stream] as usize, mine.reorder_window[stream]);
            prop_assert!((8..=MAX_WINDOW).contains(&window));
            prop_assert!((6..=MAX_WINDOW).contains(&mine.in_flight[stream]));
            prop_assert!(reorder.is_power_of_two());
            prop_assert!((window * MAX_LANES..2 * MAX_LANES * MAX_WINDOW).contains(&reorder));
        }
        if let Some(theirs) = theirs {
            let peers = plan(theirs, Some(ours));
            prop_assert_eq!(mine.framing, peers.framing);
            prop_assert!(mine.in_flight.data + 2 <= peers.window.data as usize);
        }
    }
}

#[test]
fn the_defaults_depend_on_the_peer() {
    let towards_c = MessagePlan {
        framing: Framing::Plain,
        failover: false,
        block: BLOCK,
        window: PerStream::new(256, 64),
        in_flight: PerStream::new(128, 32),
        reorder_window: PerStream::new(2048, 512),
        send_queue: 160,
        spare_pages: 25,
    };
    let plain = MessagePlan {
        failover: true,
        ..towards_c
    };
    let large = MessagePlan {
        framing: Framing::Large(7),
        window: PerStream::new(48, 12),
        in_flight: PerStream::new(46, 32),
        reorder_window: PerStream::new(512, 128),
        send_queue: 96,
        spare_pages: 64,
        ..plain
    };
    assert_eq!(plan(defaults(true), None), towards_c);
    assert_eq!(plan(defaults(true), Some(defaults(false))), plain);
    assert_eq!(plan(defaults(true), Some(defaults(true))), large);
    assert_eq!((plain.buffers(), large.buffers()), (321, 61));
}

#[test]
fn the_defaults_of_version_2_are_bytes() {
    let expected = BytePlan {
        unacknowledged: PerStream::new(32 << 20, 128 << 10),
        first_window: 1536 << 10,
        idle: Stock {
            count: 12,
            size: 8 << 10,
        },
        largest: 128 << 10,
        receive: 32 << 20,
        chunk: PerStream::new(32 << 10, 4 << 10),
    };
    assert_eq!(byte_plan(defaults(true)), expected);
}

#[test]
fn only_towards_c_is_a_block_as_large_as_a_page() {
    let sizes = Sizes::new(Buffers::default(), 16 * BLOCK, false);
    assert_eq!(
        [None, Some(sizes)].map(|theirs| plan(sizes, theirs).block),
        [16 * BLOCK, BLOCK]
    );
}

#[test]
fn settings_count_whole_messages() {
    let buffers = Buffers {
        send: PerStream::new(MIB + 1, 40 * KIB),
        receive: PerStream::new(2 * MIB - 1, MIB),
    };
    let sizes = Sizes::new(buffers, BLOCK, true);
    let counts = |plan: MessagePlan| (plan.in_flight, plan.window);
    let (plain, large) = (plan(sizes, None), plan(sizes, Some(sizes)));
    assert_eq!(
        counts(plain),
        (PerStream::new(256, 10), PerStream::new(511, 256))
    );
    assert_eq!(
        counts(large),
        (PerStream::new(32, 10), PerStream::new(63, 32))
    );
}

#[test]
fn a_device_with_few_segments_gets_a_longer_send_queue() {
    for (most, sends, segments) in [(60, 127, 32), (30, 127, 30), (13, 293, 13), (4, 511, 4)] {
        let queues = defaults(true).queues(limits(4063, most), Some(Wire::V2));
        assert_eq!(
            queues,
            Some(Queues {
                sends,
                segments,
                receives: 511
            })
        );
    }
}

#[test]
fn the_minimum_is_what_a_first_lane_and_its_session_take() {
    let sizes = default_config().sizes;
    for version in [None, Some(1), Some(2)] {
        let theirs = version.map(|version| {
            let mut greeting = Identity::new(2, sizes.offer()).greet(None);
            greeting.offer.version = version;
            greeting
        });
        let (_, wire) = any_plan(sizes, version.map(|_| sizes), version.unwrap_or(0));
        let mut node = Node::new(default_config(), theirs);
        node.dials = false;
        CHARGED.set(0);
        node.join(Name { path: 0, serial: 1 }).unwrap();
        let lane = node.session.lanes().next().unwrap();
        // Version 2 also counts the buffer that a link starts out with, which goes with its queues.
        let buffers = lane.figures.buffer_bytes - usize::from(wire == Wire::V2) * 2 * BLOCK;
        let (taken, minimum) = (CHARGED.get() + buffers, sizes.minimum(wire));
        assert!(
            (minimum * 9 / 10..=minimum).contains(&taken),
            "{wire:?} takes {taken} bytes, and reserves {minimum}"
        );
    }
}

#[test]
fn a_large_send_buffer_gets_a_send_queue_that_it_fits_into() {
    let sends = [MIB, 32 * MIB, 1024 * MIB].map(|bytes| {
        let buffers = Buffers {
            send: PerStream::new(bytes, 0),
            ..Buffers::default()
        };
        let queues = Sizes::new(buffers, BLOCK, true).queues(limits(4063, 32), Some(Wire::V2));
        queues.unwrap().sends
    });
    assert_eq!(sends, [127, 288, 511]);
}

#[test]
fn the_smallest_device_has_18_requests_and_three_segments() {
    let fits = |(requests, segments)| {
        defaults(true)
            .queues(limits(requests, segments), None)
            .is_some()
    };
    assert_eq!([(18, 3), (17, 3), (18, 2)].map(fits), [true, false, false]);
}

#[test]
fn only_a_setting_out_of_range_is_reported() {
    for (wire, least, most) in [
        (Wire::V1(Framing::Plain), 32 << 10, 8000 << 10),
        (Wire::V1(Framing::Large(4)), 256 << 10, 64000 << 10),
        (Wire::V2, 96 << 10, 511 << 17),
    ] {
        let used = [0, least - 1, least, most, most + 1].map(|bytes| {
            let receive = PerStream::new(bytes as u32, 0);
            Sizes::new(
                Buffers {
                    receive,
                    ..Buffers::default()
                },
                BLOCK,
                true,
            )
            .limits(wire)[1]
        });
        assert_eq!(used, [None, Some(least), None, None, Some(most)]);
    }
}

#[test]
fn with_bounce_buffers_a_lane_of_fixed_windows_maps_a_small_part_of_their_pool() {
    let buffers = Buffers {
        receive: PerStream::new(8 << 20, 0),
        ..Buffers::default()
    };
    let sizes = Sizes::new(buffers, BLOCK, true);
    let (plain, large) = (Wire::V1(Framing::Plain), Wire::V1(Framing::Large(7)));
    for (wire, mib, receives) in [
        (plain, 64, 128),
        (plain, 1, 18),
        (plain, 4096, 2066),
        (large, 64, 18),
        (Wire::V2, 1, 511),
    ] {
        let queues = sizes.queues(DeviceLimits::NONE, Some(wire)).unwrap();
        let expected = proto::Queues { receives, ..queues };
        assert_eq!(sizes.within_bounce_pool(queues, wire, mib << 20), expected);
    }
}
