// SPDX-License-Identifier: GPL-2.0-only

//! The bounds within which traffic is checked.

use crate::{
    check,
    common::c_node::CSizes,
    traffic::{Chore, Sight::*, Traffic},
};
use proto::{
    BytePlan, Framing, MessagePlan, PerStream,
    Plan::{V1, V2},
    Stock, BLOCK,
};

/// The data in flight is two less than the window, as `Sizes::plan` makes it.
const PLAIN: MessagePlan = MessagePlan {
    framing: Framing::Plain,
    failover: true,
    block: BLOCK,
    window: PerStream::new(4, 3),
    in_flight: PerStream::new(2, 2),
    reorder_window: PerStream::new(8, 8),
    send_queue: 4,
    spare_pages: 1,
};

const LARGE: MessagePlan = MessagePlan {
    framing: Framing::Large(1),
    ..PLAIN
};

const SMALLEST: MessagePlan = MessagePlan {
    window: PerStream::new(3, 3),
    in_flight: PerStream::new(1, 1),
    ..PLAIN
};

/// The least in which only every second send asks for a completion.
const UNSIGNALLED: MessagePlan = MessagePlan {
    window: PerStream::new(8, 3),
    in_flight: PerStream::new(6, 6),
    send_queue: 6,
    ..PLAIN
};

/// There is room for a second data message while the first is on its way.
const GATHERING: MessagePlan = MessagePlan {
    framing: LARGE.framing,
    ..UNSIGNALLED
};

const OURS: Traffic = Traffic {
    plan: V1(PLAIN),
    c: None,
    paths: 1,
    writes: writes((0, 0), (0, 0)),
    losses: 0,
    discards: false,
    rejoin: true,
    cold: false,
    prompt: false,
    blocking: false,
    unaligned: false,
    chore: None,
    ticks: 0,
    sights: &[],
};

/// The control stream has C's default sizes. The data stream is scaled down, with a divisor that
/// keeps the level at which C sees a shortage above one credit, as it is by default.
const WITH_C: Traffic = Traffic {
    plan: V1(MessagePlan {
        failover: false,
        ..PLAIN
    }),
    c: Some(CSizes {
        window: PerStream::new(4, 4),
        sends: PerStream::new(8, 8),
        divisor: PerStream::new(2, 8),
    }),
    ..OURS
};

/// Just enough buffers for two messages of data at a time, and no room for more.
const FIXED: BytePlan = BytePlan {
    unacknowledged: PerStream::new(8 * BLOCK, BLOCK),
    first_window: 8 * BLOCK,
    idle: Stock {
        count: 7,
        size: BLOCK,
    },
    largest: BLOCK,
    receive: 7 * BLOCK,
    chunk: PerStream::new(2 * BLOCK, BLOCK),
};
const GROWING: BytePlan = BytePlan {
    largest: 2 * BLOCK,
    receive: 16 * BLOCK,
    ..FIXED
};
/// One write fills the window, and the writer's room.
const NARROW: BytePlan = BytePlan {
    unacknowledged: PerStream::new(2000, 500),
    first_window: 2000,
    ..FIXED
};

/// Wire version 2 makes nothing of a send's completion but room in the queue.
const BYTES: Traffic = Traffic {
    plan: V2(FIXED),
    prompt: true,
    discards: true,
    ..OURS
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
    a_new_lane_opens_in_any_order: OURS {
        writes: writes((2, 1), (1, 0)), cold: true, sights: &[Starved, SendQueueFull]
    }
    plain_credits_return_in_both_directions: OURS {
        writes: writes((4, 1), (2, 1)), prompt: true, sights: &[Starved]
    }
    stalled_readers_do_not_trade_grants: OURS {
        plan: V1(SMALLEST), writes: writes((1, 1), (1, 1)), prompt: true
    }
    piggybacked_credits_return_in_both_directions: OURS {
        plan: V1(LARGE), writes: writes((4, 1), (2, 1)), prompt: true, sights: &[Starved]
    }
    a_gathering_message_leaves_without_a_tick: OURS {
        plan: V1(GATHERING), writes: writes((3, 1), (1, 1)), sights: &[Gathering]
    }
    a_gathering_message_leaves_when_its_lane_is_lost: OURS {
        plan: V1(GATHERING), paths: 2, losses: 1, writes: writes((2, 0), (0, 0)),
        sights: &[Gathering, Duplicate]
    }
    a_second_lane_takes_over_data: OURS {
        paths: 2, losses: 1, writes: writes((2, 0), (0, 0)), sights: &[Duplicate, Overtaking]
    }
    a_second_lane_takes_over_control: OURS {
        paths: 2, losses: 1, writes: writes((0, 1), (0, 0)), sights: &[Duplicate]
    }
    the_only_lane_is_replaced: OURS {
        plan: V1(LARGE), losses: 1, writes: writes((2, 0), (0, 1)), sights: &[Duplicate]
    }
    unsignalled_sends_survive_a_loss: OURS {
        plan: V1(UNSIGNALLED), paths: 2, losses: 1, prompt: true, writes: writes((0, 3), (0, 0)),
        sights: &[Duplicate]
    }
    the_lane_that_is_left_needs_no_tick: OURS {
        plan: V1(UNSIGNALLED), paths: 2, losses: 1, rejoin: false, prompt: true,
        writes: writes((0, 4), (0, 0)), sights: &[Duplicate]
    }
    credits_return_to_and_from_c: WITH_C {
        writes: writes((4, 1), (3, 1)), cold: true, prompt: true, sights: &[Starved]
    }
    c_never_gets_a_duplicate: WITH_C {
        paths: 2, losses: 1, writes: writes((1, 0), (1, 0)), sights: &[Duplicate, InDoubt]
    }
    two_lanes_carry_both_directions: OURS {
        plan: V1(LARGE), paths: 2, losses: 1, prompt: true, writes: writes((1, 0), (0, 1)),
        sights: &[Duplicate]
    }
    copied_blocks_wait_for_a_spare_page: OURS {
        plan: V1(GATHERING), unaligned: true, blocking: true, paths: 2, losses: 1, prompt: true,
        writes: writes((3, 0), (0, 0)), sights: &[OutOfPages, Duplicate]
    }
    a_writer_that_waits_for_room_is_woken: OURS {
        plan: V1(SMALLEST), blocking: true, writes: writes((3, 3), (0, 0))
    }
    corked_data_leaves_with_the_uncork: OURS {
        plan: V1(LARGE), chore: Some(Chore::Cork), writes: writes((3, 1), (1, 0)), sights: &[Held]
    }
    a_close_delivers_what_was_written: OURS {
        plan: V1(UNSIGNALLED), chore: Some(Chore::Close), writes: writes((3, 1), (0, 0)),
        sights: &[ClosedInOrder]
    }
    a_close_outlasts_the_loss_of_a_lane: OURS {
        paths: 2, losses: 1, rejoin: false, chore: Some(Chore::Close), writes: writes((2, 0), (0, 0)),
        sights: &[ClosedInOrder, Duplicate]
    }
    a_removed_path_finishes_its_sends: OURS {
        paths: 2, rejoin: false, chore: Some(Chore::RemovePath), ticks: 2, prompt: true,
        writes: writes((2, 0), (1, 0)), sights: &[PathRemoved]
    }
    #[should_panic = "nothing is left undelivered"]
    version_1_loses_what_a_device_discards: OURS {
        paths: 2, losses: 1, discards: true, writes: writes((1, 0), (0, 0))
    }
    v2_a_new_lane_opens_in_any_order: BYTES { writes: writes((2, 1), (1, 0)), cold: true }
    v2_credits_return_in_both_directions: BYTES {
        writes: writes((4, 0), (1, 0)), sights: &[OutOfCredits]
    }
    v2_control_passes_a_stalled_reader: BYTES {
        writes: writes((3, 2), (0, 0)), sights: &[OutOfCredits]
    }
    v2_sends_complete_at_any_time: BYTES { writes: writes((2, 1), (0, 0)), prompt: false }
    v2_buffers_grow_under_messages_in_flight: BYTES {
        plan: V2(GROWING), writes: writes((5, 0), (0, 0)), sights: &[BuffersGrown]
    }
    v2_a_writer_that_waits_for_room_is_woken: BYTES {
        plan: V2(NARROW), blocking: true, writes: writes((3, 2), (0, 0))
    }
    v2_a_second_lane_takes_over_data: BYTES {
        paths: 2, losses: 1, rejoin: false, writes: writes((3, 0), (0, 0)), sights: &[Duplicate, Overtaking]
    }
    v2_a_second_lane_takes_over_control: BYTES {
        paths: 2, losses: 1, rejoin: false, writes: writes((0, 2), (0, 0)), sights: &[Duplicate]
    }
    v2_the_only_lane_is_replaced: BYTES { losses: 1, writes: writes((2, 0), (0, 1)) }
    v2_corked_data_leaves_with_the_uncork: BYTES { chore: Some(Chore::Cork), writes: writes((3, 1), (0, 0)) }
    v2_a_close_outlasts_the_loss_of_a_lane: BYTES {
        paths: 2, losses: 1, rejoin: false, chore: Some(Chore::Close), writes: writes((1, 0), (0, 0)),
        sights: &[ClosedInOrder]
    }
    v2_a_removed_path_loses_nothing: BYTES {
        paths: 2, rejoin: false, chore: Some(Chore::RemovePath), writes: writes((2, 0), (1, 0)),
        sights: &[PathRemoved]
    }
    #[ignore = "long"]
    long_plain_credits: OURS { writes: writes((5, 2), (2, 1)), prompt: true, sights: &[Starved] }
    #[ignore = "long"]
    long_two_losses: OURS {
        paths: 2, losses: 2, writes: writes((3, 0), (0, 0)), sights: &[Duplicate, Overtaking]
    }
    #[ignore = "long"]
    long_credits_with_c: WITH_C { writes: writes((5, 2), (3, 1)), prompt: true, sights: &[Starved] }
}
