// SPDX-License-Identifier: GPL-2.0-only

//! Which completion vector a new completion queue gets.
//!
//! The vector decides which CPU takes the interrupt, and so runs the poller. Drivers give their vectors
//! to the CPUs in rising order. DRBD binds each resource's threads to the least used CPU, and starts at
//! the first. So we take the least used vector, and start at the last. While there are enough CPUs, the
//! pollers then run beside DRBD's threads, and do not interrupt them.

use kernel::sync::atomic::{
    Atomic,
    Relaxed, //
};

/// How many queues have each vector, on all devices together. Any further vectors are not used.
static QUEUES: [Atomic<isize>; 128] = [const { Atomic::new(0) }; 128];

/// A completion vector, which counts as used until this is dropped.
pub(crate) struct Vector(usize);

impl Vector {
    /// Chooses one of the first `count` vectors.
    pub(crate) fn least_used(count: usize) -> Self {
        let candidates = QUEUES.iter().enumerate().take(count).rev();
        let least = candidates.min_by_key(|(_, queues)| queues.load(Relaxed));
        let vector = Self(least.map_or(0, |(number, _)| number));
        vector.count(1);
        vector
    }

    /// The vector's number.
    pub(crate) fn number(&self) -> usize {
        self.0
    }

    fn count(&self, change: isize) {
        QUEUES
            .get(self.0)
            .inspect(|queues| queues.add(change, Relaxed));
    }
}

impl Drop for Vector {
    fn drop(&mut self) {
        self.count(-1);
    }
}
