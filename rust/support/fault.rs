// SPDX-License-Identifier: GPL-2.0-only

//! Fault injection. Outside the test build a [`point`] is nothing at all.

use kernel::prelude::*;

/// The kinds of step that can be made to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Site {
    /// Allocating memory.
    Allocation,
    /// A call that sets up a connection.
    Setup,
    /// Mapping memory for a device.
    Mapping,
    /// Posting a work request.
    Post,
    /// Resolving a route. The failure comes as a made-up event.
    RouteEvent,
}

/// Marks a step that can fail.
#[cfg(not(testing))]
#[inline(always)]
pub fn point(_: Site) -> Result {
    Ok(())
}

#[cfg(testing)]
pub use injection::{
    arm,
    is_armed,
    point, //
};

#[cfg(testing)]
mod injection {
    use super::*;
    use kernel::sync::atomic::{
        Atomic,
        Relaxed, //
    };

    static COUNTDOWNS: [Atomic<u32>; 5] = [const { Atomic::new(0) }; 5];

    /// Makes the `nth` step of this kind from now fail, or none if `nth` is 0.
    pub fn arm(site: Site, nth: u32) {
        COUNTDOWNS[site as usize].store(nth, Relaxed);
    }

    /// Whether the failure that was asked for is still to come.
    pub fn is_armed(site: Site) -> bool {
        COUNTDOWNS[site as usize].load(Relaxed) > 0
    }

    /// Marks a step that can fail, and fails it if its turn has come.
    pub fn point(site: Site) -> Result {
        let countdown = &COUNTDOWNS[site as usize];
        let mut left = countdown.load(Relaxed);
        while left > 0 {
            match countdown.cmpxchg(left, left - 1, Relaxed) {
                Ok(1) => return Err(ENOMEM),
                Ok(_) => break,
                Err(now) => left = now,
            }
        }
        Ok(())
    }
}
