// SPDX-License-Identifier: GPL-2.0-only

//! The bounds within which traffic is checked.

use crate::{
    check,
    common::c_node::CSizes,
    traffic::{Chore, Sight::*, Traffic},
};
use proto::{Framing, PerStream, Plan};

/// The data in flight is two less than the window, as `Sizes::plan` makes it.
const PLAIN: Plan = Plan {
    framing: Framing::Plain,
    failover: true,
    window: PerStream::new(4, 3),
    in_flight: PerStream::new(2, 2),
    reorder_window: PerStream::new(8, 8),
    send_queue: 4,
    spare_pages: 1,
};

const LARGE: Plan = Plan {
    framing: Framing::Large(1),
    ..PLAIN
};

const SMALLEST: Plan = Plan {
    window: PerStream::new(3, 3),
    in_flight: PerStream::new(1, 1),
    ..PLAIN
};

/// The least in which only every second send asks for a completion.
const UNSIGNALLED: Plan = Plan {
    window: PerStream::new(8, 3),
    in_flight: PerStream::new(6, 6),
    send_queue: 6,
    ..PLAIN
};

/// There is room for a second data message while the first is on its way.
const GATHERING: Plan = Plan {
    framing: LARGE.framing,
    ..UNSIGNALLED
};

const OURS: Traffic = Traffic {
    plan: PLAIN,
    c: None,
    paths: 1,
    writes: writes((0, 0), (0, 0)),
    losses: 0,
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
    plan: Plan {
        failover: false,
        ..PLAIN
    },
    c: Some(CSizes {
        window: PerStream::new(4, 4),
        sends: PerStream::new(8, 8),
        divisor: PerStream::new(2, 8),
    }),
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
        plan: SMALLEST, writes: writes((1, 1), (1, 1)), prompt: true
    }
    piggybacked_credits_return_in_both_directions: OURS {
        plan: LARGE, writes: writes((4, 1), (2, 1)), prompt: true, sights: &[Starved]
    }
    a_gathering_message_leaves_without_a_tick: OURS {
        plan: GATHERING, writes: writes((3, 1), (1, 1)), sights: &[Gathering]
    }
    a_gathering_message_leaves_when_its_lane_is_lost: OURS {
        plan: GATHERING, paths: 2, losses: 1, writes: writes((2, 0), (0, 0)),
        sights: &[Gathering, Duplicate]
    }
    a_second_lane_takes_over_data: OURS {
        paths: 2, losses: 1, writes: writes((2, 0), (0, 0)), sights: &[Duplicate, Overtaking]
    }
    a_second_lane_takes_over_control: OURS {
        paths: 2, losses: 1, writes: writes((0, 1), (0, 0)), sights: &[Duplicate]
    }
    the_only_lane_is_replaced: OURS {
        plan: LARGE, losses: 1, writes: writes((2, 0), (0, 1)), sights: &[Duplicate]
    }
    unsignalled_sends_survive_a_loss: OURS {
        plan: UNSIGNALLED, paths: 2, losses: 1, prompt: true, writes: writes((0, 3), (0, 0)),
        sights: &[Duplicate]
    }
    the_lane_that_is_left_needs_no_tick: OURS {
        plan: UNSIGNALLED, paths: 2, losses: 1, rejoin: false, prompt: true,
        writes: writes((0, 4), (0, 0)), sights: &[Duplicate]
    }
    credits_return_to_and_from_c: WITH_C {
        writes: writes((4, 1), (3, 1)), cold: true, prompt: true, sights: &[Starved]
    }
    c_never_gets_a_duplicate: WITH_C {
        paths: 2, losses: 1, writes: writes((1, 0), (1, 0)), sights: &[Duplicate, InDoubt]
    }
    two_lanes_carry_both_directions: OURS {
        plan: LARGE, paths: 2, losses: 1, prompt: true, writes: writes((1, 0), (0, 1)),
        sights: &[Duplicate]
    }
    copied_blocks_wait_for_a_spare_page: OURS {
        plan: GATHERING, unaligned: true, blocking: true, paths: 2, losses: 1, prompt: true,
        writes: writes((3, 0), (0, 0)), sights: &[OutOfPages, Duplicate]
    }
    a_writer_that_waits_for_room_is_woken: OURS {
        plan: SMALLEST, blocking: true, writes: writes((3, 3), (0, 0))
    }
    corked_data_leaves_with_the_uncork: OURS {
        plan: LARGE, chore: Some(Chore::Cork), writes: writes((3, 1), (1, 0)), sights: &[Held]
    }
    a_close_delivers_what_was_written: OURS {
        plan: UNSIGNALLED, chore: Some(Chore::Close), writes: writes((3, 1), (0, 0)),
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
    #[ignore = "long"]
    long_plain_credits: OURS { writes: writes((5, 2), (2, 1)), prompt: true, sights: &[Starved] }
    #[ignore = "long"]
    long_two_losses: OURS {
        paths: 2, losses: 2, writes: writes((3, 0), (0, 0)), sights: &[Duplicate, Overtaking]
    }
    #[ignore = "long"]
    long_credits_with_c: WITH_C { writes: writes((5, 2), (3, 1)), prompt: true, sights: &[Starved] }
}
