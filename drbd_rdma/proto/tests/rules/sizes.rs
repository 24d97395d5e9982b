// SPDX-License-Identifier: GPL-2.0-only

//! Any settings and any usable device give sizes that work.

use crate::{
    common::{
        host::CHARGED,
        node::{default_config, greeting, Node},
        queue_pair::Name,
    },
    seeded,
};
use proptest::prelude::*;
use proto::{
    BufferSet, Buffers, DeviceLimits, NativePlan, PerStream, PlainPlan, Plan, Protocol, Queues,
    Sizes, Stream, BLOCK, MAX_LANES, MAX_WINDOW,
};

const KIB: u32 = 1 << 10;
const MIB: u32 = 1 << 20;

fn limits(requests: usize, segments: usize) -> DeviceLimits {
    DeviceLimits {
        requests,
        segments,
        ..DeviceLimits::NONE
    }
}

fn defaults() -> Sizes {
    Sizes::new(Buffers::default(), BLOCK)
}

fn plain(sizes: Sizes) -> PlainPlan {
    match sizes.plan(Protocol::Plain) {
        Plan::Plain(plan) => plan,
        plan => panic!("{plan:?}"),
    }
}

fn native(sizes: Sizes) -> NativePlan {
    match sizes.plan(Protocol::Native) {
        Plan::Native(plan) => plan,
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
    let device = (requests, 2..40usize).prop_map(|(requests, segments)| limits(requests, segments));
    let page_size = prop::sample::select(&[BLOCK, 4 * BLOCK, 16 * BLOCK][..]);
    (pair(), pair(), device, page_size).prop_map(|(send, receive, device, page_size)| {
        (Sizes::new(Buffers { send, receive }, page_size), device)
    })
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn both_plans_fit_the_queues_that_a_dialler_makes((sizes, device) in any_sizes()) {
        let queues = sizes.queues(device, None).unwrap();
        prop_assert!(queues.sends.max(queues.receives) <= device.requests);
        prop_assert!(queues.segments <= device.segments);

        let plan = native(sizes);
        prop_assert!(plan.idle.count + 2 <= queues.receives);
        prop_assert!(plan.largest.is_power_of_two() && plan.largest >= plan.idle.size);
        prop_assert!(plan.idle.count * plan.largest <= plan.receive);

        let plan = plain(sizes);
        let lane = plan.within(queues);
        prop_assert!(lane.send_queue <= queues.sends && lane.buffers() < queues.receives);
        prop_assert!(lane.window.data.min(lane.window.control) >= 8);
        for stream in Stream::BOTH {
            let (window, reorder) = (plan.window[stream] as usize, plan.reorder_window[stream]);
            prop_assert!((8..=MAX_WINDOW).contains(&window));
            prop_assert!((8..=MAX_WINDOW).contains(&plan.in_flight[stream]));
            prop_assert!(reorder.is_power_of_two());
            prop_assert!((window * MAX_LANES..2 * MAX_LANES * MAX_WINDOW).contains(&reorder));
        }
    }
}

#[test]
fn the_plain_defaults_are_messages() {
    let expected = PlainPlan {
        page_size: BLOCK,
        window: PerStream::new(256, 64),
        in_flight: PerStream::new(128, 32),
        reorder_window: PerStream::new(2048, 512),
        send_queue: 160,
    };
    assert_eq!((plain(defaults()), expected.buffers()), (expected, 321));
    let queues = Queues {
        sends: 127,
        segments: 1,
        receives: 322,
        receive_segments: 1,
    };
    assert_eq!(
        defaults().queues(DeviceLimits::NONE, Some(Protocol::Plain)),
        Some(queues)
    );
}

#[test]
fn the_native_defaults_are_bytes() {
    let expected = NativePlan {
        unacknowledged: PerStream::new(32 << 20, 128 << 10),
        first_window: 1536 << 10,
        idle: BufferSet {
            count: 12,
            size: 8 << 10,
        },
        largest: 128 << 10,
        receive: 32 << 20,
        chunk: PerStream::new(32 << 10, 4 << 10),
    };
    assert_eq!(native(defaults()), expected);
}

#[test]
fn with_large_pages_plain_messages_are_longer_and_fewer() {
    let plan = plain(Sizes::new(Buffers::default(), 16 * BLOCK));
    assert_eq!(
        (plan.page_size, plan.window),
        (16 * BLOCK, PerStream::new(64, 16))
    );
}

#[test]
fn settings_count_whole_messages() {
    let buffers = Buffers {
        send: PerStream::new(MIB + 1, 40 * KIB),
        receive: PerStream::new(2 * MIB - 1, MIB),
    };
    let plan = plain(Sizes::new(buffers, BLOCK));
    assert_eq!(
        (plan.in_flight, plan.window),
        (PerStream::new(256, 10), PerStream::new(511, 256))
    );
}

#[test]
fn a_device_with_few_segments_gets_a_longer_send_queue() {
    for (most, sends, segments) in [(60, 127, 32), (30, 127, 30), (13, 293, 13), (4, 511, 4)] {
        let queues = defaults().queues(limits(4063, most), Some(Protocol::Native));
        assert_eq!(
            queues,
            Some(Queues {
                sends,
                segments,
                receives: 511,
                receive_segments: 4,
            })
        );
    }
}

#[test]
fn the_minimum_is_what_a_first_lane_and_its_session_take() {
    let sizes = default_config().sizes;
    for (protocol, theirs) in [
        (Protocol::Plain, None),
        (Protocol::Native, Some(greeting(2))),
    ] {
        let mut node = Node::new(default_config(), theirs);
        node.dials = false;
        CHARGED.set(0);
        node.join(Name { path: 0, serial: 1 }).unwrap();
        let lane = node.session.lanes().next().unwrap();
        // A native lane also counts the buffer that a link starts out with, which goes with its queues.
        let buffers =
            lane.figures.buffer_bytes - usize::from(protocol == Protocol::Native) * 2 * BLOCK;
        let (taken, minimum) = (CHARGED.get() + buffers, sizes.minimum(protocol));
        assert!(
            (minimum * 9 / 10..=minimum).contains(&taken),
            "{protocol:?} takes {taken} bytes, and reserves {minimum}"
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
        let queues = Sizes::new(buffers, BLOCK).queues(limits(4063, 32), Some(Protocol::Native));
        queues.unwrap().sends
    });
    assert_eq!(sends, [127, 288, 511]);
}

#[test]
fn the_smallest_device_has_18_requests_and_two_segments() {
    let fits = |(requests, segments)| {
        defaults()
            .queues(limits(requests, segments), None)
            .is_some()
    };
    assert_eq!([(18, 2), (17, 2), (18, 1)].map(fits), [true, false, false]);
}

#[test]
fn only_a_setting_out_of_range_is_reported() {
    for (protocol, least, most) in [
        (Protocol::Plain, 32 << 10, 8000 << 10),
        (Protocol::Native, 96 << 10, 511 << 17),
    ] {
        let used = [0, least - 1, least, most, most + 1].map(|bytes| {
            let receive = PerStream::new(bytes as u32, 0);
            Sizes::new(
                Buffers {
                    receive,
                    ..Buffers::default()
                },
                BLOCK,
            )
            .limits(protocol)[1]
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
    let sizes = Sizes::new(buffers, BLOCK);
    let plain = Protocol::Plain;
    for (protocol, mib, receives) in [
        (plain, 64, 128),
        (plain, 1, 18),
        (plain, 4096, 2066),
        (Protocol::Native, 1, 511),
    ] {
        let queues = sizes.queues(DeviceLimits::NONE, Some(protocol)).unwrap();
        let expected = proto::Queues { receives, ..queues };
        assert_eq!(
            sizes.within_bounce_pool(queues, protocol, mib << 20),
            expected
        );
    }
}
