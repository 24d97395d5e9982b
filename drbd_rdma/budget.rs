// SPDX-License-Identifier: GPL-2.0-only

//! The limit on the memory of all connections together.
//!
//! A lane's *minimum* is what it advances with, and keeps for as long as it lives. All beyond that is
//! *growth*, which may take half of the limit at most and never the last eighth. So however busy a
//! node is, a lane that it has lost can come back.
//!
//! Where DMA goes through bounce buffers, those are a second resource. Their pool is small, and the
//! disks need it too. So the growth of receive buffers gets an eighth of it, and sends get another.

use core::mem::ManuallyDrop;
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
/// The bounce buffers that growth holds, and those that sends hold. Each has a share of its own,
/// because data that cannot be sent would keep the peer's receive buffers from shrinking.
static BOUNCED_GROWTH: Atomic<usize> = Atomic::new(0);
static BOUNCED_SENDS: Atomic<usize> = Atomic::new(0);

/// Each of those shares is the pool divided by this.
const BOUNCE_DIVISOR: usize = 8;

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

/// What one owner counts against a share of the bounce pool, until this is dropped.
pub(crate) struct BouncedBytes {
    counter: &'static Atomic<usize>,
    share: usize,
    bytes: usize,
}

impl BouncedBytes {
    fn new(counter: &'static Atomic<usize>, pool: usize) -> Self {
        Self {
            counter,
            share: pool / BOUNCE_DIVISOR,
            bytes: 0,
        }
    }

    /// For the sends of a lane, whose device has a bounce pool of this size.
    pub(crate) fn of_sends(pool: usize) -> Self {
        Self::new(&BOUNCED_SENDS, pool)
    }

    pub(crate) fn get(&self) -> usize {
        self.bytes
    }

    /// Counts `bytes` more. If they are `optional`, they have to leave as much of the share as this
    /// owner already has, so that others get some too.
    pub(crate) fn add(&mut self, bytes: usize, optional: bool) -> Result {
        let most = match optional {
            true => self.share.saturating_sub(self.bytes),
            false => usize::MAX,
        };
        take(self.counter, bytes, most).map(|()| self.bytes += bytes)
    }

    pub(crate) fn release(&mut self, bytes: usize) {
        let bytes = bytes.min(self.bytes);
        self.bytes -= bytes;
        give(self.counter, bytes);
    }
}

impl Drop for BouncedBytes {
    fn drop(&mut self) {
        self.release(self.bytes);
    }
}

/// The part of a [`Charge`] that travels with a filled buffer. An unread buffer can outlive its lane,
/// and then counts against the limit until this is dropped.
pub(crate) struct Loan(usize);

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
        self.bounced = Some(BouncedBytes::new(&BOUNCED_GROWTH, pool));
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
