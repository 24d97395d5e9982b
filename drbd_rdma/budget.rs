// SPDX-License-Identifier: GPL-2.0-only

//! The limit on the memory of all connections together.
//!
//! A lane's *minimum* is what it advances with, and keeps for as long as it lives. All beyond that is
//! *growth*, which may take half of the limit at most and never the last eighth. So however busy a
//! node is, a lane that it has lost can come back.

use kernel::{
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    }, //
};
use proto::{
    Need,
    OVER_THE_LIMIT, //
};

static LIMIT: Atomic<usize> = Atomic::new(0);
static USED: Atomic<usize> = Atomic::new(0);
/// The part of `USED` that is growth.
static GROWN: Atomic<usize> = Atomic::new(0);

/// Sets the limit to this many MiB, or for 0 to a third of the host's memory.
pub(crate) fn set_limit(mib: u32) {
    let bytes = match mib {
        0 => support::total_memory() / 3,
        _ => (mib as usize).saturating_mul(1 << 20),
    };
    LIMIT.store(bytes, Relaxed);
}

pub(crate) fn limit() -> usize {
    LIMIT.load(Relaxed)
}

pub(crate) fn used() -> usize {
    USED.load(Relaxed)
}

/// Adds to `counter`, unless that would then be above `most`.
fn take(counter: &Atomic<usize>, bytes: usize, most: usize) -> Result {
    let mut before = counter.load(Relaxed);
    loop {
        let after = before.checked_add(bytes).filter(|&after| after <= most);
        let after = after.ok_or_else(|| Error::from_errno(OVER_THE_LIMIT.0))?;
        match counter.cmpxchg(before, after, Relaxed) {
            Ok(_) => return Ok(()),
            Err(now) => before = now,
        }
    }
}

fn give(counter: &Atomic<usize>, bytes: usize) {
    counter.add(bytes.wrapping_neg(), Relaxed);
}

/// What one owner counts against the limit, until this is dropped. Nothing here sleeps.
#[derive(Default)]
pub(crate) struct Charge {
    minimum: usize,
    held: usize,
}

impl Charge {
    pub(crate) fn new(bytes: usize, need: Need) -> Result<Self> {
        let mut charge = Self::default();
        charge.add(bytes, need).map(|()| charge)
    }

    fn growth(&self) -> usize {
        self.held.saturating_sub(self.minimum)
    }

    /// Counts `bytes` more, if the limit allows that.
    pub(crate) fn add(&mut self, bytes: usize, need: Need) -> Result {
        let (most, most_grown) = match need {
            Need::Essential => {
                take(&USED, bytes, limit())?;
                self.minimum += bytes;
                self.held += bytes;
                return Ok(());
            }
            // An owner leaves as much as it has, so whoever comes later can grow too.
            Need::Optional => (
                limit() - limit() / 8,
                (limit() / 2).saturating_sub(self.growth()),
            ),
            Need::Smaller => (usize::MAX, usize::MAX),
        };
        let more = (self.held + bytes).saturating_sub(self.minimum) - self.growth();
        if more > 0 {
            take(&GROWN, more, most_grown)?;
            take(&USED, more, most).inspect_err(|_| give(&GROWN, more))?;
        }
        self.held += bytes;
        Ok(())
    }

    /// Counts `bytes` less. The minimum stays reserved.
    pub(crate) fn release(&mut self, bytes: usize) {
        let before = self.growth();
        self.held = self.held.saturating_sub(bytes);
        give(&GROWN, before - self.growth());
        give(&USED, before - self.growth());
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.release(self.held);
        give(&USED, self.minimum);
    }
}
