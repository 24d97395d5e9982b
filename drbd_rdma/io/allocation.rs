// SPDX-License-Identifier: GPL-2.0-only

//! Allocating for `proto`, which says how much it needs the memory, and knows nothing of threads.

use kernel::{
    alloc::Flags,
    prelude::*, //
};
use proto::Need;
use support::{
    gfp,
    gfp_at_hand,
    Node,
    Page,
    Thread, //
};

#[derive(Clone, Copy)]
pub(super) enum Allocator {
    /// It waits for memory.
    Waiting(Thread),
    /// It takes only memory that is free at the moment.
    AtHand,
}

impl Allocator {
    /// `proto` asks for essential memory only on a thread, without the session's lock. If it ever did so
    /// elsewhere, the allocation would fail, and not sleep.
    pub(super) fn for_need(need: Need) -> Result<Self> {
        match need {
            Need::Essential => Thread::current().map(Self::Waiting),
            Need::Optional | Need::Smaller => Ok(Self::AtHand),
        }
    }

    pub(super) fn flags(self) -> Result<Flags> {
        match self {
            Self::Waiting(thread) => gfp(thread),
            Self::AtHand => gfp_at_hand(),
        }
    }

    pub(super) fn page(self, size: usize, node: Node) -> Result<Page> {
        match self {
            Self::Waiting(thread) => Page::with_size(thread, size, node),
            Self::AtHand => Page::at_hand(size, node),
        }
    }
}
