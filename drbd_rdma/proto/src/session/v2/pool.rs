// SPDX-License-Identifier: GPL-2.0-only

//! Our receive buffers on one lane. They follow the peer's wish, as far as memory allows.
//!
//! A posted buffer cannot be taken back, so one is only replaced or freed when a message has used
//! it. A peer that has lowered its wish sends empty messages until the old ones are gone.

use super::credits::{
    Purpose,
    RESERVED, //
};
use crate::{
    config::plan::BytePlan,
    driver::{
        Driver,
        Link,
        Need, //
    },
    error::{
        Errno,
        Violation,
        CANNOT_MAP,
        OVER_THE_LIMIT, //
    },
    wire::trailer::Stock, //
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Pool {
    /// All buffers, wherever they are.
    count: usize,
    /// Their memory, roughly: the link's first is counted as if it were like the others.
    bytes: usize,
    /// The most that the receive queue takes.
    most: usize,
    /// Those that the peer has been told of, and has not been seen to fill.
    theirs: usize,
    /// The empty ones of which it has not been told, and the size of the smallest.
    unannounced: Stock,
    wish: Stock,
    /// An allocation of this size has failed since the last tick.
    refused: Option<usize>,
    /// One has failed for a reason that would stop smaller ones too.
    capped: bool,
}

impl Pool {
    /// Gives `link` the buffers of an idle lane. The peer starts with a credit for the one that it has.
    pub(super) fn new(link: &mut impl Link, plan: &BytePlan) -> Result<Self, Errno> {
        let idle = plan.idle;
        (0..idle.count).try_for_each(|_| link.add_buffer(idle.size, Need::Essential))?;
        Ok(Self {
            count: idle.count + 1,
            bytes: (idle.count + 1) * idle.size,
            // One place is kept free, so that a buffer can be made before the one that it replaces goes.
            most: link.queues().receives.saturating_sub(1),
            theirs: 1,
            unannounced: idle,
            wish: idle,
            refused: None,
            capped: false,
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

    pub(super) fn unannounced(&self) -> Stock {
        self.unannounced
    }

    /// What has been unannounced has gone into a message.
    pub(super) fn announce(&mut self) {
        self.theirs += core::mem::take(&mut self.unannounced).count;
    }

    /// Whether the credits are worth a message of their own: a third of those for data, or what a
    /// peer that cannot send is waiting for. That is never a single one, as [`Purpose`] explains.
    pub(super) fn is_grant_due(&self) -> bool {
        let batch = match self.theirs < Purpose::Data as usize {
            true => 2,
            // Those of a lone write, and of its barrier, can wait to ride on the answer.
            false => (self.count.saturating_sub(RESERVED) / 3).max(4),
        };
        self.unannounced.count >= batch
    }

    /// A message with this wish has filled a buffer.
    pub(super) fn fill(&mut self, wish: Stock) -> Result<(), Violation> {
        self.theirs = self.theirs.checked_sub(1).ok_or(Violation::NoCredit)?;
        self.wish = wish;
        Ok(())
    }

    /// The buffers that there should be. If they have to be smaller than is wished, there are more.
    fn target(&self, plan: &BytePlan) -> Stock {
        let largest = self.refused.map_or(plan.largest, |refused| refused / 2);
        let size = self.wish.size.min(largest).max(plan.idle.size);
        let wished = self.wish.count * (self.wish.size / size).max(1);
        let count = wished.min(plan.receive / size).min(self.most);
        Stock {
            count: count.max(plan.idle.count),
            size,
        }
    }

    /// How many more buffers there should be.
    pub(super) fn shortfall(&self, plan: &BytePlan) -> usize {
        match self.refused {
            _ if self.capped => 0,
            Some(refused) if refused <= plan.idle.size => 0,
            _ => self.target(plan).count.saturating_sub(self.count),
        }
    }

    fn note_empty(&mut self, size: usize) {
        let Stock { count, size: least } = self.unannounced;
        self.unannounced = Stock {
            count: count + 1,
            size: if count == 0 { size } else { size.min(least) },
        };
    }

    /// Adds a buffer if memory is at hand, and tells whether it was.
    pub(super) fn grow(&mut self, link: &mut impl Link, need: Need, plan: &BytePlan) -> bool {
        let size = self.target(plan).size;
        if self.refused.is_some_and(|refused| refused <= size)
            || (self.capped && need == Need::Optional)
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
            Err(OVER_THE_LIMIT | CANNOT_MAP) => self.cap(),
            Err(_) => self.refused = Some(size),
        }
        added.is_ok()
    }

    /// Posts a buffer that has been read again, or else replaces or frees it.
    pub(super) fn recycle<D: Driver>(
        &mut self,
        link: &mut D::Link,
        buffer: D::Buffer,
        plan: &BytePlan,
    ) -> Result<(), Errno> {
        let (size, target) = (D::size(&buffer), self.target(plan));
        // Those that are kept from data must go on circulating, however many DRBD has not read.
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

    /// Stops all growth until the next tick.
    pub(super) fn cap(&mut self) {
        self.capped = true;
    }

    /// Memory that was refused may be tried for again.
    pub(super) fn tick(&mut self) {
        (self.refused, self.capped) = (None, false);
    }

    pub(super) fn is_idle(&self) -> bool {
        self.refused.is_none() && !self.capped
    }
}
