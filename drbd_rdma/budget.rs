// SPDX-License-Identifier: GPL-2.0-only

//! The limit on the memory of all connections together.
//!
//! A lane's *minimum* is the memory without which it cannot work. The lane keeps that for as long as it
//! lives. All memory beyond the minimum is *growth*. Growth may take at most half of the limit, and never
//! the last eighth. So however busy a node is, there is memory to replace a lane that it has lost.

use crate::{
    bounce_share::BouncedBytes,
    quota::{
        give,
        take, //
    }, //
};
use core::mem::ManuallyDrop;
use kernel::{
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    }, //
};
use proto::Need;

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

/// The part of a [`Charge`] that travels with a filled buffer. An unread buffer can outlive its lane,
/// and then counts against the limit until this is dropped.
pub(crate) struct Loan(usize);

impl Loan {
    pub(crate) fn bytes(&self) -> usize {
        self.0
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        give(&USED, self.0);
    }
}

/// What one owner counts against the limit, until this is dropped. Nothing here sleeps.
#[derive(Default)]
pub(crate) struct Charge {
    minimum: usize,
    held: usize,
    /// The part of `held` that is in loans which have not come back.
    lent: usize,
    /// The growth, if that is bounced.
    bounced: Option<BouncedBytes>,
}

impl Charge {
    pub(crate) fn new(bytes: usize, need: Need) -> Result<Self> {
        let mut charge = Self::default();
        charge.add(bytes, need).map(|()| charge)
    }

    /// From now on, growth also counts against a share of a bounce pool of this size.
    pub(crate) fn set_bounce_pool(&mut self, pool: usize) {
        self.bounced = Some(BouncedBytes::of_growth(pool));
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
            // After this allocation, at least this owner's earlier growth must still be free. So other
            // owners can grow too.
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
            if let Some(bounced) = &mut self.bounced {
                (bounced.add(more, need == Need::Optional)).inspect_err(|_| {
                    give(&GROWN, more);
                    give(&USED, more);
                })?;
            }
        }
        self.held += bytes;
        Ok(())
    }

    /// Counts `bytes` less. The minimum stays reserved.
    pub(crate) fn release(&mut self, bytes: usize) {
        let before = self.growth();
        self.held = self.held.saturating_sub(bytes);
        let less = before - self.growth();
        give(&GROWN, less);
        give(&USED, less);
        (self.bounced.iter_mut()).for_each(|bounced| bounced.release(less));
    }

    /// Lets `bytes` of what is held travel with their memory. This touches no shared counter.
    pub(crate) fn lend(&mut self, bytes: usize) -> Loan {
        self.lent += bytes;
        Loan(bytes)
    }

    /// Takes back one of its own loans, and tells how large that was.
    pub(crate) fn take_back(&mut self, loan: Loan) -> usize {
        let bytes = ManuallyDrop::new(loan).0;
        self.lent -= bytes;
        bytes
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        give(&GROWN, self.growth());
        give(&USED, self.minimum + self.growth() - self.lent);
    }
}
