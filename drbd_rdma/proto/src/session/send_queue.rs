// SPDX-License-Identifier: GPL-2.0-only

//! How full a lane's send queue is, and which of its sends ask for a completion.

use crate::{
    error::Errno,
    link::{
        Link,
        WorkRequest, //
    },
    stream::Stream, //
};

/// The places in a send queue of this length that a stream must leave free. Both streams leave one for
/// a grant. Data also leaves a sixteenth and one more for control, so that a ping never has to wait.
fn reserve(send_queue: usize, stream: Stream) -> usize {
    match stream {
        Stream::Data => 2 + send_queue / 16,
        Stream::Control => 1,
    }
}

/// The work requests that have been staged, and will share a doorbell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Chain {
    Empty,
    Quiet,
    /// The chain's last request asks for a completion.
    Signalled,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct SendQueue {
    len: usize,
    capacity: usize,
    /// The number of requests after the last one that has asked for a completion.
    unsignalled: usize,
    /// At least one in this many requests asks for a completion.
    signal_interval: usize,
    chain: Chain,
    /// The next work request must ask for a completion.
    pub(super) signal_due: bool,
    /// A mapping has failed. Data waits for a completion, which frees mappings, or else for a tick.
    pub(super) short_of_mappings: bool,
}

impl SendQueue {
    pub(super) fn new(capacity: usize, signal_interval: usize) -> Self {
        Self {
            len: 0,
            capacity,
            unsignalled: 0,
            signal_interval,
            chain: Chain::Empty,
            signal_due: false,
            short_of_mappings: false,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn has_room(&self) -> bool {
        self.len < self.capacity
    }

    /// Whether more than a quarter of the places are in use.
    pub(super) fn is_filling(&self) -> bool {
        self.len > self.capacity / 4
    }

    /// Whether the queue can take a message of this stream.
    pub(super) fn accepts(&self, stream: Stream) -> bool {
        self.len + reserve(self.capacity, stream) < self.capacity
            && !(stream == Stream::Data && self.short_of_mappings)
    }

    /// Whether a work request in the queue has asked for a completion.
    pub(super) fn awaits_completion(&self) -> bool {
        self.len > self.unsignalled
    }

    /// Whether the queue ends in work requests that will not complete by themselves.
    pub(super) fn has_unsignalled(&self) -> bool {
        self.unsignalled > 0
    }

    /// Stages a work request, and returns whether the link has taken it. See [`Link::stage`].
    pub(super) fn stage<L: Link>(
        &mut self,
        link: &mut L,
        request: WorkRequest<'_, impl Iterator<Item = Result<L::Fragment, Errno>>>,
    ) -> Result<bool, Errno> {
        let signal = self.signal_due || self.unsignalled + 1 >= self.signal_interval;
        if !link.stage(request, signal)? {
            self.short_of_mappings = true;
            return Ok(false);
        }
        self.len += 1;
        self.unsignalled = if signal { 0 } else { self.unsignalled + 1 };
        self.signal_due = false;
        self.chain = self.chain.max(Chain::Quiet);
        Ok(true)
    }

    /// Makes the last request of the chain ask for a completion, if there is a chain.
    pub(super) fn signal_chain(&mut self) {
        if self.chain != Chain::Empty {
            self.chain = Chain::Signalled;
        }
    }

    /// Posts the chain, if there is one.
    pub(super) fn post(&mut self, link: &mut impl Link) -> Result<(), Errno> {
        match core::mem::replace(&mut self.chain, Chain::Empty) {
            Chain::Empty => Ok(()),
            Chain::Quiet => link.post(false),
            Chain::Signalled => {
                self.unsignalled = 0;
                link.post(true)
            }
        }
    }

    /// The oldest `count` work requests have completed.
    pub(super) fn complete(&mut self, count: usize) {
        self.len = self.len.saturating_sub(count);
        // A link may signal more than it was asked to.
        self.unsignalled = self.unsignalled.min(self.len);
        self.short_of_mappings &= count == 0;
    }
}
