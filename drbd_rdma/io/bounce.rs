// SPDX-License-Identifier: GPL-2.0-only

//! Limits the sends of a lane whose device needs bounce buffers.
//!
//! A send holds bounce buffers until it completes, which on a stalled link takes seconds. The limit
//! for receive buffers is in [`Charge`](crate::budget::Charge).

use crate::bounce_share::BouncedBytes;
use kernel::prelude::*;
use support::{
    Deque,
    Thread, //
};

/// The sends of one lane that have been staged and have not completed.
pub(super) struct BouncedSends {
    /// The mapped bytes of each, oldest first.
    sizes: Deque<usize>,
    total: BouncedBytes,
    refused: bool,
}

impl BouncedSends {
    /// For a send queue of this length, and a bounce pool of this size.
    pub(super) fn new(thread: Thread, sends: usize, pool: usize) -> Result<Self> {
        Ok(Self {
            sizes: Deque::new(thread, sends)?,
            total: BouncedBytes::of_sends(pool),
            refused: false,
        })
    }

    /// Calls `stage` for a send that maps `bytes`, if those are within the limit. Tells whether the
    /// send has been staged.
    pub(super) fn admit(
        &mut self,
        bytes: usize,
        stage: impl FnOnce() -> Result<bool>,
    ) -> Result<bool> {
        // Whatever the other lanes hold, this one can advance by one send at a time.
        let optional = bytes > 0 && self.total.get() > 0;
        self.refused = self.total.add(bytes, optional).is_err();
        if self.refused {
            return Ok(false);
        }
        let staged = stage();
        if staged != Ok(true) || self.sizes.push(bytes).is_err() {
            self.total.release(bytes);
        }
        staged
    }

    /// Whether the last send was beyond the limit.
    pub(super) fn has_refused(&self) -> bool {
        self.refused
    }

    /// The oldest `count` sends have completed.
    pub(super) fn complete(&mut self, count: usize) {
        let bytes = (0..count).map_while(|_| self.sizes.pop()).sum();
        self.total.release(bytes);
    }
}
