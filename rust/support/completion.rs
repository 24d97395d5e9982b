// SPDX-License-Identifier: GPL-2.0-only

//! A one-time signal with a timed wait that signals do not end.

use crate::{
    c,
    time,
    Thread, //
};
use core::time::Duration;
use kernel::{
    prelude::*,
    types::Opaque, //
};

/// A `struct completion` that, once complete, stays so.
///
/// The kernel crate's only timed wait is interruptible, and so of no use during teardown, when a
/// signal is usually pending.
///
/// # Invariants
///
/// `inner` is initialised.
#[pin_data]
pub struct TimedCompletion {
    #[pin]
    inner: Opaque<c::completion>,
}

// SAFETY: A completion is not tied to a task.
unsafe impl Send for TimedCompletion {}
// SAFETY: A completion has its own lock.
unsafe impl Sync for TimedCompletion {}

impl TimedCompletion {
    /// One that is not complete: `init_completion`.
    pub fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: `slot` is valid for writes, and pinned.
            inner <- Opaque::ffi_init(|slot| unsafe { kernel::bindings::init_completion(slot) }),
        })
    }

    /// Ends all waits, present and future.
    pub fn complete_all(&self) {
        // SAFETY: By the invariant.
        unsafe { kernel::bindings::complete_all(self.inner.get()) }
    }

    /// Waits for at most `limit`, and tells whether it is complete: `wait_for_completion_timeout`.
    pub fn wait(&self, _: Thread, limit: Duration) -> bool {
        // SAFETY: By the invariant.
        unsafe { c::wait_for_completion_timeout(self.inner.get(), time::to_jiffies(limit)) > 0 }
    }
}
