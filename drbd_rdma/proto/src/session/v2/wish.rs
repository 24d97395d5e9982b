// SPDX-License-Identifier: GPL-2.0-only

//! The buffers that we ask the peer to keep for us on one lane.
//!
//! Only the sender knows how much is waiting, so it is the sender that asks, in every message. A
//! wish rises at once, and a burst after a pause loses one round trip at most. It falls when the
//! buffers have not been needed for a whole period of [`MEMORY_TICKS`].

use crate::{
    config::timeouts::MEMORY_TICKS,
    wire::trailer::Stock, //
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Wish {
    /// The most that has been needed in this period, and in the last one.
    peaks: [Stock; 2],
    ticks: u8,
}

impl Wish {
    /// A wish for no more than the buffers of an `idle` lane.
    pub(super) fn new(idle: Stock) -> Self {
        Self {
            peaks: [idle; 2],
            ticks: 0,
        }
    }

    pub(super) fn get(&self) -> Stock {
        self.peaks[0].covering(self.peaks[1])
    }

    pub(super) fn note(&mut self, needed: Stock) {
        self.peaks[0] = self.peaks[0].covering(needed);
    }

    /// Lets a tick pass, and tells whether the wish has just fallen to what an `idle` lane has.
    pub(super) fn tick(&mut self, idle: Stock) -> bool {
        if self.get() == idle {
            return false;
        }
        self.ticks = (self.ticks + 1) % MEMORY_TICKS;
        if self.ticks == 0 {
            self.peaks = [idle, self.peaks[0]];
        }
        self.get() == idle
    }
}
