// SPDX-License-Identifier: GPL-2.0-only

//! Our receive buffers on one lane. They follow the peer's demand, as far as memory allows.
//!
//! The *number* of buffers grows when the poller calls `grow_pool` in `receive`. New buffers have the
//! target size. `Pool::recycle` replaces the buffers of other sizes, one at a time.
//!
//! A posted buffer cannot be taken back. So a buffer is replaced or freed only after a message has
//! filled it. A peer that has lowered its demand sends empty messages until the old buffers are gone.

use super::credits::{
    Purpose,
    RESERVED, //
};
use crate::{
    config::native::NativePlan,
    error::{
        Errno,
        Violation,
        CANNOT_MAP,
        OVER_THE_LIMIT, //
    },
    link::Link,
    need::Need,
    platform::Platform,
    wire::native::BufferSet, //
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Pool {
    /// The number of buffers: posted, filled or being read.
    count: usize,
    /// The memory in the buffers. The link's first buffer is counted as if it had the idle size.
    bytes: usize,
    /// The limit for the target count: one less than the places in the receive queue.
    most: usize,
    /// The peer's credits: buffers that we have announced, and have not yet seen filled.
    theirs: usize,
    /// The empty buffers that we have not announced, with the size of the smallest.
    unannounced: BufferSet,
    /// The demand in the peer's latest message on this lane.
    demand: BufferSet,
    /// An allocation of this size has failed since the last tick.
    failed_size: Option<usize>,
    /// The pool must not grow until the next tick. Either an allocation has failed for a reason that
    /// would stop smaller ones too, or the data inbox holds too much memory, or an inbox cannot grow.
    growth_stopped: bool,
}

impl Pool {
    /// Gives `link` the buffers of an idle lane. The peer starts with a credit for the link's first buffer.
    pub(super) fn new(link: &mut impl Link, plan: &NativePlan) -> Result<Self, Errno> {
        let idle = plan.idle;
        (0..idle.count).try_for_each(|_| link.add_buffer(idle.size, Need::Essential))?;
        Ok(Self {
            count: idle.count + 1,
            bytes: (idle.count + 1) * idle.size,
            // One place is kept free, so that a buffer can be made before the one that it replaces goes.
            most: link.queues().receives.saturating_sub(1),
            theirs: 1,
            unannounced: idle,
            demand: idle,
            failed_size: None,
            growth_stopped: false,
        })
    }

    pub(super) fn count(&self) -> usize {
        self.count
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn theirs(&self) -> usize {
        self.theirs
    }

    pub(super) fn unannounced(&self) -> BufferSet {
        self.unannounced
    }

    /// A message has granted the unannounced buffers to the peer.
    pub(super) fn announce(&mut self) {
        self.theirs += core::mem::take(&mut self.unannounced).count;
    }

    /// Whether to send a message only to return credits. They normally return in other messages.
    ///
    /// The message is sent once we owe a third of the buffers for data, and at least 4. If the peer has
    /// too few credits to send data, 2 are enough. [`Purpose`] explains why 1 never is.
    pub(super) fn is_grant_due(&self) -> bool {
        let batch = match self.theirs < Purpose::Data as usize {
            true => 2,
            // The minimum of 4 avoids a grant after one write and its barrier. The message with DRBD's
            // acknowledgement returns those credits.
            false => (self.count.saturating_sub(RESERVED) / 3).max(4),
        };
        self.unannounced.count >= batch
    }

    /// A message from the peer has filled a buffer. Takes one of the peer's credits, and stores the
    /// message's `demand` in place of the previous one.
    pub(super) fn fill(&mut self, demand: BufferSet) -> Result<(), Violation> {
        self.theirs = self.theirs.checked_sub(1).ok_or(Violation::NoCredit)?;
        self.demand = demand;
        Ok(())
    }

    /// The buffers that the lane should have: the peer's demand, within our own limits. If the buffers
    /// must be smaller than demanded, there are more of them. The count and the size are never below
    /// those of an idle lane.
    fn target(&self, plan: &NativePlan) -> BufferSet {
        let largest = self.failed_size.map_or(plan.largest, |failed| failed / 2);
        let size = self.demand.size.min(largest).max(plan.idle.size);
        // Sizes are powers of two, and a division is slow.
        let buffers_in = |bytes: usize| bytes >> size.trailing_zeros();
        let demanded = self.demand.count * buffers_in(self.demand.size).max(1);
        let count = demanded.min(buffers_in(plan.receive)).min(self.most);
        BufferSet {
            count: count.max(plan.idle.count),
            size,
        }
    }

    /// The further buffers that the lane should have, if there are any.
    pub(super) fn shortfall(&self, plan: &NativePlan) -> Option<BufferSet> {
        if self.growth_stopped
            || self
                .failed_size
                .is_some_and(|failed| failed <= plan.idle.size)
        {
            return None;
        }
        let BufferSet { count, size } = self.target(plan);
        (count > self.count).then(|| BufferSet {
            count: count - self.count,
            size,
        })
    }

    fn note_empty(&mut self, size: usize) {
        let BufferSet { count, size: least } = self.unannounced;
        self.unannounced = BufferSet {
            count: count + 1,
            size: if count == 0 { size } else { size.min(least) },
        };
    }

    /// Adds a buffer if memory is available, and returns whether it has.
    pub(super) fn grow(&mut self, link: &mut impl Link, need: Need, plan: &NativePlan) -> bool {
        let size = self.target(plan).size;
        // The target count assumes that all buffers have the target size, but older ones may be larger.
        // One more buffer is allowed, because a new one is made before the one that it replaces goes.
        let is_at_limit = self.bytes + size > plan.receive + plan.largest;
        if self.failed_size.is_some_and(|failed| failed <= size)
            || ((self.growth_stopped || is_at_limit) && need == Need::Optional)
        {
            return false;
        }
        let added = link.add_buffer(size, need);
        match added {
            Ok(()) => {
                (self.count, self.bytes) = (self.count + 1, self.bytes + size);
                self.note_empty(size);
            }
            // Smaller buffers would only use up the last of the bounce buffers, which disks need too.
            Err(OVER_THE_LIMIT | CANNOT_MAP) => self.stop_growing(),
            Err(_) => self.failed_size = Some(size),
        }
        added.is_ok()
    }

    /// Takes back a buffer that has been read. The buffer is posted again, replaced or freed.
    pub(super) fn recycle<P: Platform>(
        &mut self,
        link: &mut P::Link,
        buffer: P::Buffer,
        plan: &NativePlan,
    ) -> Result<(), Errno> {
        let (size, target) = (P::size(&buffer), self.target(plan));
        // Never free a buffer if the peer would then have fewer than `RESERVED` credits. Control messages
        // need those, even while DRBD reads no data.
        let surplus = self.count > target.count && self.theirs + self.unannounced.count >= RESERVED;
        let need = match target.size < size {
            true => Need::Smaller,
            false => Need::Optional,
        };
        if surplus || (size != target.size && self.grow(link, need, plan)) {
            self.count -= 1;
            self.bytes = self.bytes.saturating_sub(size.max(plan.idle.size));
            link.discard(buffer);
            return Ok(());
        }
        self.note_empty(size);
        link.give_back(buffer)
    }

    /// Stops growth until the next tick. A buffer can still be replaced with a smaller one.
    pub(super) fn stop_growing(&mut self) {
        self.growth_stopped = true;
    }

    /// Lets allocations that have failed be tried again.
    pub(super) fn tick(&mut self) {
        (self.failed_size, self.growth_stopped) = (None, false);
    }

    pub(super) fn is_idle(&self) -> bool {
        self.failed_size.is_none() && !self.growth_stopped
    }
}
