// SPDX-License-Identifier: GPL-2.0-only

//! Any settings and any usable device give sizes that work.

use crate::seeded;
use proptest::prelude::*;
use proto::{
    Buffers, DeviceLimits, Framing, Greeting, Identity, PerStream, Plan, Sizes, Stream, BLOCK,
    MAX_LANES, MAX_WINDOW,
};

const KIB: u32 = 1 << 10;
const MIB: u32 = 1 << 20;

fn limits(requests: usize, segments: usize) -> DeviceLimits {
    DeviceLimits { requests, segments }
}

fn defaults(large: bool) -> Sizes {
    Sizes::new(Buffers::default(), DeviceLimits::NONE, BLOCK, large)
}

/// The plan towards one of our nodes, or else towards the C transport.
fn plan(ours: Sizes, theirs: Option<Sizes>) -> Plan {
    let greeting = theirs.and_then(|theirs| {
        let wire = Identity::new(2, theirs.offer()).greet(None).encode();
        Greeting::decode_offer(&wire).unwrap()
    });
    let terms = Identity::new(1, ours.offer()).agree(greeting.as_ref(), true);
    ours.plan(&terms.unwrap())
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
    let requests = prop_oneof![17..40usize, 17..2000usize, Just(usize::MAX)];
    let device = (requests, 1..40usize).prop_map(|(requests, segments)| limits(requests, segments));
    (pair(), pair(), device, any::<bool>()).prop_map(|(send, receive, device, large)| {
        (
            Sizes::new(Buffers { send, receive }, device, BLOCK, large),
            device,
        )
    })
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn every_plan_fits_its_device_and_its_peer(
        (ours, device) in any_sizes(),
        theirs in prop::option::of(any_sizes().prop_map(|(sizes, _)| sizes)),
    ) {
        let mine = plan(ours, theirs);
        prop_assert!(ours.fit(device));
        prop_assert!(mine.send_queue <= device.requests);
        prop_assert!(mine.buffers() <= ours.receive_queue());
        prop_assert!(mine.framing.pages() <= ours.framing().pages().min(device.segments));
        prop_assert!(mine.spare_pages >= mine.framing.blocks());
        for stream in Stream::BOTH {
            let (window, reorder) = (mine.window[stream] as usize, mine.reorder_window[stream]);
            prop_assert!((8..=MAX_WINDOW).contains(&window));
            prop_assert!((6..=MAX_WINDOW).contains(&mine.in_flight[stream]));
            prop_assert!(reorder.is_power_of_two());
            prop_assert!((window * MAX_LANES..=8 * MAX_WINDOW).contains(&reorder));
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
    let towards_c = Plan {
        framing: Framing::Plain,
        failover: false,
        window: PerStream::new(256, 64),
        in_flight: PerStream::new(128, 32),
        reorder_window: PerStream::new(2048, 512),
        send_queue: 160,
        spare_pages: 32,
    };
    let plain = Plan {
        failover: true,
        ..towards_c
    };
    let large = Plan {
        framing: Framing::Large(16),
        window: PerStream::new(24, 12),
        in_flight: PerStream::new(22, 32),
        reorder_window: PerStream::new(256, 128),
        spare_pages: 70,
        ..plain
    };
    assert_eq!(plan(defaults(true), None), towards_c);
    assert_eq!(plan(defaults(true), Some(defaults(false))), plain);
    assert_eq!(plan(defaults(true), Some(defaults(true))), large);
    assert_eq!((plain.buffers(), large.buffers()), (321, 37));
}

#[test]
fn large_messages_need_pages_of_a_block_and_two_segments_besides_the_blocks() {
    use Framing::*;
    for (page_size, segments, framing) in [
        (BLOCK, 4, Large(2)),
        (BLOCK, 2, Plain),
        (16 * BLOCK, 32, Plain),
    ] {
        let sizes = Sizes::new(Buffers::default(), limits(1000, segments), page_size, true);
        assert_eq!(sizes.framing(), framing);
    }
}

#[test]
fn settings_count_whole_messages() {
    let buffers = Buffers {
        send: PerStream::new(MIB + 1, 40 * KIB),
        receive: PerStream::new(2 * MIB - 1, MIB),
    };
    let sizes = Sizes::new(buffers, DeviceLimits::NONE, BLOCK, true);
    let counts = |plan: Plan| (plan.in_flight, plan.window);
    let (plain, large) = (plan(sizes, None), plan(sizes, Some(sizes)));
    assert_eq!(
        counts(plain),
        (PerStream::new(256, 10), PerStream::new(511, 256))
    );
    assert_eq!(
        counts(large),
        (PerStream::new(16, 10), PerStream::new(31, 16))
    );
}

#[test]
fn sizes_fit_a_device_that_has_just_enough() {
    assert!(defaults(true).fit(limits(321, 18)));
    assert!(!defaults(true).fit(limits(320, 18)));
    assert!(!defaults(true).fit(limits(321, 17)));
    assert!(defaults(false).fit(limits(321, 1)));
}

#[test]
fn the_smallest_device_has_17_requests_and_one_segment() {
    assert!(Sizes::can_shrink_to(limits(17, 1)));
    assert!(!Sizes::can_shrink_to(limits(16, 1)));
    assert!(!Sizes::can_shrink_to(limits(17, 0)));
}

#[test]
fn two_devices_can_do_what_both_can() {
    assert_eq!(limits(100, 3).and(limits(50, 4)), limits(50, 3));
}

#[test]
fn only_a_setting_out_of_range_is_reported() {
    let sizes = Sizes::new(Buffers::default(), limits(201, 18), BLOCK, true);
    for (framing, message) in [(Framing::Plain, BLOCK), (Framing::Large(4), 16 * BLOCK)] {
        let (least, most) = (8 * message, 100 * message);
        let used = [0, least - 1, least, most, most + 1].map(|n| sizes.limit(n as u32, framing));
        assert_eq!(used, [None, Some(least), None, None, Some(most)]);
    }
}

#[test]
fn the_smallest_queue_has_spare_pages_for_two_large_messages() {
    let sizes = Sizes::new(Buffers::default(), limits(17, 18), BLOCK, true);
    assert_eq!(plan(sizes, Some(sizes)).spare_pages, 32);
}
