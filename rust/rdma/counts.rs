// SPDX-License-Identifier: GPL-2.0-only

//! The count of what is alive, by which a leak shows.

use kernel::sync::atomic::{
    Atomic,
    Relaxed, //
};

/// How much is alive, in all stacks of the module.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LiveCounts {
    /// Ids that are not yet released.
    pub ids: usize,
    /// Queue pairs, each with its completion queue and protection domain.
    pub queue_pairs: usize,
    /// Receive buffers.
    pub buffers: usize,
    /// DMA mappings. Only the test build pays for counting them.
    #[cfg(testing)]
    pub mappings: usize,
}

pub(crate) static IDS: Atomic<usize> = Atomic::new(0);
pub(crate) static QUEUE_PAIRS: Atomic<usize> = Atomic::new(0);
pub(crate) static BUFFERS: Atomic<usize> = Atomic::new(0);
#[cfg(testing)]
pub(crate) static MAPPINGS: Atomic<usize> = Atomic::new(0);

impl LiveCounts {
    /// Reads the counts.
    pub fn take() -> Self {
        Self {
            ids: IDS.load(Relaxed),
            queue_pairs: QUEUE_PAIRS.load(Relaxed),
            buffers: BUFFERS.load(Relaxed),
            #[cfg(testing)]
            mappings: MAPPINGS.load(Relaxed),
        }
    }
}

/// Adds one to a counter for as long as it exists.
pub(crate) struct Counted(&'static Atomic<usize>);

impl Counted {
    pub(crate) fn new(counter: &'static Atomic<usize>) -> Self {
        counter.add(1, Relaxed);
        Self(counter)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.add(1_usize.wrapping_neg(), Relaxed);
    }
}
