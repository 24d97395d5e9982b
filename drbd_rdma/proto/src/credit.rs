// SPDX-License-Identifier: GPL-2.0-only

//! The credits of one lane, in both directions.

use crate::{
    Grant,
    PerStream,
    Stream,
    Violation, //
};

/// Payload needs this many credits, because a stream's last one is kept for a grant.
pub(crate) const NEEDED: u32 = 2;

/// Far more than the C transport's largest window, which is 32768.
const IMPOSSIBLE: u32 = 1 << 20;

/// What each side may send on a new lane: one grant.
const INITIAL: PerStream<u32> = PerStream::new(0, 1);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Credits {
    /// What we may send.
    pub(crate) ours: PerStream<u32>,
    /// What we have allowed the peer to send, and not yet seen.
    pub(crate) theirs: PerStream<u32>,
    /// Empty buffers of which the peer has not been told.
    unannounced: PerStream<u32>,
}

impl Credits {
    pub(crate) fn new(window: PerStream<u32>) -> Self {
        Self {
            ours: INITIAL,
            theirs: INITIAL,
            unannounced: PerStream::new(window.data, window.control - INITIAL.control),
        }
    }

    pub(crate) fn can_send(&self, stream: Stream) -> bool {
        self.ours[stream] >= NEEDED
    }

    /// Pays for a message, if [`Self::can_send`].
    pub(crate) fn spend(&mut self, stream: Stream) {
        self.ours[stream] -= 1;
    }

    /// The peer has given us `credits`.
    pub(crate) fn add(&mut self, credits: PerStream<u32>) -> Result<(), Violation> {
        for stream in Stream::BOTH {
            let sum = self.ours[stream].saturating_add(credits[stream]);
            if sum >= IMPOSSIBLE {
                return Err(Violation::CreditOverflow);
            }
            self.ours[stream] = sum;
        }
        Ok(())
    }

    /// A message of the peer has filled a buffer.
    pub(crate) fn fill(&mut self, stream: Stream) -> Result<(), Violation> {
        self.theirs[stream] = self.theirs[stream]
            .checked_sub(1)
            .ok_or(Violation::NoCredit)?;
        Ok(())
    }

    /// A filled buffer is empty again.
    pub(crate) fn empty(&mut self, stream: Stream) {
        self.unannounced[stream] += 1;
    }

    /// Announces all empty buffers.
    pub(crate) fn announce(&mut self) -> PerStream<u32> {
        let credits = core::mem::take(&mut self.unannounced);
        for stream in Stream::BOTH {
            self.theirs[stream] += credits[stream];
        }
        credits
    }

    /// Makes a credit message, if one is worth sending and can be paid for.
    pub(crate) fn grant(&mut self, window: PerStream<u32>) -> Option<Grant> {
        let due = |stream| {
            let (theirs, unannounced) = (self.theirs[stream], self.unannounced[stream]);
            // A batch is never one credit, or each grant would call for another in return.
            let batch = (window[stream] / 3).max(2);
            // For the same reason, a starved peer must be able to pay for a grant and not starve.
            unannounced >= batch || (theirs < NEEDED && theirs + unannounced > NEEDED)
        };
        if !Stream::BOTH.into_iter().any(due) {
            return None;
        }
        // Prefer a stream that can still carry payload afterwards, and data to control: the C
        // transport is slow to return a control credit that went on a grant.
        let richer_than = |n| Stream::BOTH.into_iter().find(|&s| self.ours[s] > n);
        let payer = richer_than(NEEDED).or_else(|| richer_than(0))?;
        self.spend(payer);
        Some(Grant {
            credits: self.announce(),
            payer,
        })
    }
}

#[cfg(test)]
mod tests;
