// SPDX-License-Identifier: GPL-2.0-only

//! The credits of one lane, in both directions.
//!
//! A credit stands for one posted receive buffer. Each of our buffers goes round this circle:
//!
//! ```text
//! unannounced --announce--> theirs --fill--> being read --empty--> unannounced
//! ```

use crate::{
    error::Violation,
    stream::{
        PerStream,
        Stream, //
    },
    wire::grant::{
        Grant,
        PAYLOAD_NEEDS, //
    }, //
};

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
        self.ours[stream] >= PAYLOAD_NEEDS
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
            // Credits go back a third of the window at a time. That is never a single one, because
            // a grant uses a credit itself: two nodes would trade grants for ever.
            let batch = (window[stream] / 3).max(2);
            // A peer that cannot send gets a smaller batch, but only one that lets it answer with a
            // grant and still send. Any less would start the same trade.
            unannounced >= batch || (theirs < PAYLOAD_NEEDS && theirs + unannounced > PAYLOAD_NEEDS)
        };
        if !Stream::BOTH.into_iter().any(due) {
            return None;
        }
        // Prefer a stream that can still carry payload afterwards, and data to control: the C
        // transport is slow to return a control credit that went on a grant.
        let richer_than = |n| Stream::BOTH.into_iter().find(|&s| self.ours[s] > n);
        let payer = richer_than(PAYLOAD_NEEDS).or_else(|| richer_than(0))?;
        self.spend(payer);
        Some(Grant {
            credits: self.announce(),
            payer,
        })
    }

    /// Makes a credit message that gives nothing, and is only sent for its completion. It does not
    /// get a last credit, which a real one may need.
    pub(crate) fn probe(&mut self) -> Option<Grant> {
        // Control credits return even while the peer's DRBD reads no data.
        let payer = [Stream::Control, Stream::Data]
            .into_iter()
            .find(|&stream| self.can_send(stream))?;
        self.spend(payer);
        Some(Grant {
            credits: PerStream::default(),
            payer,
        })
    }
}

#[cfg(test)]
mod tests;
