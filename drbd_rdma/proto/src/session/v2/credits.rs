// SPDX-License-Identifier: GPL-2.0-only

//! The peer's buffers that we may fill on one lane.
//!
//! A receive queue is first in, first out, so both streams draw on the same buffers, and each
//! message must fit the one whose turn it is. Nothing can starve anything more urgent, because each
//! [`Purpose`] has to leave some credits behind.

use crate::{
    error::Violation,
    wire::trailer::{
        Stock,
        Trailer, //
    }, //
};

/// Far more than any receive queue could back.
const IMPOSSIBLE: usize = 1 << 15;

/// What a message is for. The number is how many credits it takes to be allowed one.
///
/// A node never sends a message just to return a single credit, since that message uses one itself,
/// and two nodes would trade them for ever. So a lane can come to rest one credit short, and each
/// purpose leaves one more than the next needs.
#[derive(Clone, Copy, Debug)]
pub(super) enum Purpose {
    /// It returns credits, and so lets the peer return ours.
    Grant = 1,
    /// It carries control or nothing. The peer gives its buffer back whatever DRBD is doing.
    Control = 2,
    /// It carries the oldest data that the peer lacks. Its buffer is held until DRBD reads it.
    OldestData = 4,
    /// It carries later data. Its buffer may be held until the oldest has been sent again.
    Data = 6,
}

/// The buffers that data always leaves for other purposes.
pub(super) const RESERVED: usize = Purpose::Data as usize - 1;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Credits {
    /// The buffers in their order, as runs of one size. Those after the last run are empty.
    runs: [Stock; 4],
}

impl Credits {
    /// Each side starts out with one credit, for a message without stream bytes.
    pub(super) fn new() -> Self {
        let (first, none) = (Stock { count: 1, size: 0 }, Stock::default());
        Self {
            runs: [first, none, none, none],
        }
    }

    pub(super) fn count(&self) -> usize {
        self.runs.iter().map(|run| run.count).sum()
    }

    pub(super) fn allow(&self, purpose: Purpose) -> bool {
        self.count() >= purpose as usize
    }

    /// How many stream bytes the next buffer takes.
    pub(super) fn room(&self) -> usize {
        self.runs[0].size.saturating_sub(Trailer::LEN)
    }

    /// Pays for a message that is allowed.
    pub(super) fn spend(&mut self) {
        self.runs[0].count = self.runs[0].count.saturating_sub(1);
        if self.runs[0].count == 0 {
            self.runs[0] = Stock::default();
            self.runs.rotate_left(1);
        }
    }

    /// The peer has posted more buffers.
    pub(super) fn add(&mut self, grant: Stock) -> Result<(), Violation> {
        if self.count() + grant.count >= IMPOSSIBLE {
            return Err(Violation::CreditOverflow);
        }
        let used = self.runs.iter().filter(|run| run.count > 0).count();
        match self.runs.split_at_mut(used) {
            _ if grant.count == 0 => {}
            ([.., last], _) if last.size == grant.size => last.count += grant.count,
            (_, [free, ..]) => *free = grant,
            // It does no harm to take a buffer for smaller than it is.
            ([.., last], []) => {
                (last.count, last.size) = (last.count + grant.count, last.size.min(grant.size))
            }
            ([], []) => {}
        }
        Ok(())
    }
}
