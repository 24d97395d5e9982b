// SPDX-License-Identifier: GPL-2.0-only

//! The bounds within which traffic is checked.

use crate::{
    check,
    common::c_node::CSizes,
    traffic::{Chore, Sight::*, Traffic},
};
use proto::{
    BufferSet, NativePlan, PerStream, PlainPlan,
    Plan::{Native, Plain},
    BLOCK,
};

const PLAIN_SIZES: PlainPlan = PlainPlan {
    page_size: BLOCK,
    window: PerStream::new(4, 3),
    in_flight: PerStream::new(2, 2),
    reorder_window: PerStream::new(8, 8),
    send_queue: 4,
};

const SMALLEST: PlainPlan = PlainPlan {
    window: PerStream::new(3, 3),
    in_flight: PerStream::new(1, 1),
    ..PLAIN_SIZES
};

/// Just enough buffers for two messages of data at a time, and no room for more.
const FIXED: NativePlan = NativePlan {
    unacknowledged: PerStream::new(8 * BLOCK, BLOCK),
    first_window: 8 * BLOCK,
    idle: BufferSet {
        count: 7,
        size: BLOCK,
    },
    largest: BLOCK,
    receive: 7 * BLOCK,
    chunk: PerStream::new(2 * BLOCK, BLOCK),
};
const GROWING: NativePlan = NativePlan {
    largest: 2 * BLOCK,
    receive: 16 * BLOCK,
    ..FIXED
};
/// One write fills the window, and the writer's room.
const NARROW: NativePlan = NativePlan {
    unacknowledged: PerStream::new(2000, 500),
    first_window: 2000,
    ..FIXED
};

/// Sends complete at once, because the native protocol makes nothing of a completion but room in
/// the send queue.
const NATIVE: Traffic = Traffic {
    plan: Native(FIXED),
    c: None,
    paths: 1,
    writes: writes((0, 0), (0, 0)),
    losses: 0,
    discards: true,
    rejoin: true,
    cold: false,
    prompt: true,
    blocking: false,
    chore: None,
    ticks: 0,
    sights: &[],
};

/// The control stream has C's default sizes. The data stream is scaled down, with a divisor that
/// keeps the level at which C sees a shortage above one credit, as it is by default.
const WITH_C: Traffic = Traffic {
    plan: Plain(PLAIN_SIZES),
    c: Some(CSizes {
        window: PerStream::new(4, 4),
        sends: PerStream::new(8, 8),
        divisor: PerStream::new(2, 8),
    }),
    discards: false,
    prompt: false,
    ..NATIVE
};

/// The data and control messages of each side.
const fn writes(first: (usize, usize), second: (usize, usize)) -> [PerStream<usize>; 2] {
    [
        PerStream::new(first.0, first.1),
        PerStream::new(second.0, second.1),
    ]
}

/// Makes a test of each case: its name, and how it differs from another.
macro_rules! cases {
    ($($(#[$attribute:meta])* $name:ident: $base:ident { $($field:ident: $value:expr),* })*) => {$(
        #[test]
        $(#[$attribute])*
        fn $name() {
            check(stringify!($name), Traffic { $($field: $value,)* ..$base });
        }
    )*};
}

cases! {
    a_new_lane_opens_in_any_order: NATIVE { writes: writes((2, 1), (1, 0)), cold: true }
    credits_return_in_both_directions: NATIVE {
        writes: writes((4, 0), (1, 0)), sights: &[OutOfCredits]
    }
    stalled_readers_do_not_trade_grants: NATIVE { writes: writes((2, 1), (2, 0)) }
    control_passes_a_stalled_reader: NATIVE {
        writes: writes((3, 2), (0, 0)), sights: &[OutOfCredits]
    }
    sends_complete_at_any_time: NATIVE { writes: writes((2, 1), (0, 0)), prompt: false }
    buffers_grow_under_messages_in_flight: NATIVE {
        plan: Native(GROWING), writes: writes((5, 0), (0, 0)), sights: &[BuffersGrown]
    }
    a_writer_that_waits_for_room_is_woken: NATIVE {
        plan: Native(NARROW), blocking: true, writes: writes((3, 2), (0, 0))
    }
    a_second_lane_takes_over_data: NATIVE {
        paths: 2, losses: 1, rejoin: false, writes: writes((3, 0), (0, 0)),
        sights: &[Duplicate, Overtaking]
    }
    a_second_lane_takes_over_control: NATIVE {
        paths: 2, losses: 1, rejoin: false, writes: writes((0, 2), (0, 0)), sights: &[Duplicate]
    }
    a_lost_lane_returns_beside_the_other: NATIVE {
        paths: 2, losses: 1, writes: writes((1, 0), (0, 0)), sights: &[Duplicate]
    }
    two_lanes_carry_both_directions: NATIVE {
        paths: 2, losses: 1, rejoin: false, writes: writes((1, 0), (0, 1)), sights: &[Duplicate]
    }
    the_only_lane_is_replaced: NATIVE { losses: 2, writes: writes((2, 0), (0, 1)) }
    corked_data_leaves_with_the_uncork: NATIVE {
        chore: Some(Chore::Cork), writes: writes((3, 1), (0, 0))
    }
    a_close_delivers_what_was_written: NATIVE {
        chore: Some(Chore::Close), writes: writes((3, 1), (0, 0)), sights: &[ClosedInOrder]
    }
    a_close_outlasts_the_loss_of_a_lane: NATIVE {
        paths: 2, losses: 1, rejoin: false, chore: Some(Chore::Close), writes: writes((1, 0), (0, 0)),
        sights: &[ClosedInOrder]
    }
    a_removed_path_loses_nothing: NATIVE {
        paths: 2, rejoin: false, chore: Some(Chore::RemovePath), writes: writes((2, 0), (1, 0)),
        sights: &[PathRemoved]
    }
    credits_return_to_and_from_c: WITH_C {
        writes: writes((4, 1), (3, 1)), cold: true, prompt: true, sights: &[Starved]
    }
    a_lane_to_c_opens_in_any_order: WITH_C {
        writes: writes((2, 1), (1, 0)), cold: true, sights: &[Starved, SendQueueFull]
    }
    c_never_gets_a_duplicate: WITH_C {
        paths: 2, losses: 1, writes: writes((1, 0), (1, 0)), sights: &[Duplicate, InDoubt]
    }
    stalled_readers_do_not_trade_grants_with_c: WITH_C {
        plan: Plain(SMALLEST), writes: writes((1, 1), (1, 1)), prompt: true
    }
    a_writer_that_waits_for_room_towards_c_is_woken: WITH_C {
        plan: Plain(SMALLEST), blocking: true, writes: writes((3, 3), (0, 0))
    }
    corked_data_leaves_for_c_with_the_uncork: WITH_C {
        chore: Some(Chore::Cork), writes: writes((3, 1), (1, 0)), sights: &[Held]
    }
    a_close_delivers_what_was_written_to_c: WITH_C {
        chore: Some(Chore::Close), writes: writes((3, 1), (0, 0))
    }
    a_removed_path_to_c_finishes_its_sends: WITH_C {
        paths: 2, rejoin: false, chore: Some(Chore::RemovePath), ticks: 2, prompt: true,
        writes: writes((2, 0), (0, 0)), sights: &[PathRemoved]
    }
    #[ignore = "long"]
    long_credits: NATIVE { writes: writes((4, 0), (2, 0)), sights: &[OutOfCredits] }
    #[ignore = "long"]
    long_credits_beside_control: NATIVE { writes: writes((4, 1), (1, 0)), sights: &[OutOfCredits] }
    #[ignore = "long"]
    long_two_losses: NATIVE {
        paths: 2, losses: 2, writes: writes((1, 0), (0, 0)), sights: &[Duplicate]
    }
    #[ignore = "long"]
    long_credits_with_c: WITH_C { writes: writes((5, 2), (3, 1)), prompt: true, sights: &[Starved] }
}
