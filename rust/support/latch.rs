// SPDX-License-Identifier: GPL-2.0-only

//! A one-time signal with a timed wait that signals do not end.

use crate::{
    c,
    time, //
};
use core::time::Duration;
use kernel::{
    prelude::*,
    types::Opaque, //
};

/// A `struct completion` that, once open, stays open.
///
/// The kernel crate's only timed wait is interruptible, and so of no use during teardown, when a
/// signal is usually pending.
///
/// # Invariants
///
/// `inner` is initialised.
#[pin_data]
pub struct Latch {
    #[pin]
    inner: Opaque<c::completion>,
}

// SAFETY: A completion is not tied to a task.
unsafe impl Send for Latch {}
// SAFETY: A completion has its own lock.
unsafe impl Sync for Latch {}

impl Latch {
    /// A closed latch.
    pub fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: `slot` is valid for writes, and pinned.
            inner <- Opaque::ffi_init(|slot| unsafe { c::shim_init_completion(slot) }),
        })
    }

    /// Opens the latch. This does not sleep.
    pub fn open(&self) {
        // SAFETY: By the invariant.
        unsafe { c::complete_all(self.inner.get()) }
    }

    /// Waits for at most `limit`, and tells whether the latch is open.
    pub fn wait(&self, limit: Duration) -> bool {
        // SAFETY: By the invariant.
        unsafe { c::wait_for_completion_timeout(self.inner.get(), time::to_jiffies(limit)) > 0 }
    }
}
