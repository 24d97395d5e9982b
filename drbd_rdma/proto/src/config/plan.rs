// SPDX-License-Identifier: GPL-2.0-only

//! The sizes that a session works with, once its terms are settled.

use super::sizes::Queues;
use crate::{
    stream::{
        PerStream,
        Stream, //
    },
    wire::{
        frame::{
            Framing,
            BLOCK, //
        },
        trailer::Stock, //
    }, //
};

/// The segments that a large message needs besides its blocks: the tail, and the credits.
pub(crate) const EXTRA_SEGMENTS: usize = 2;

/// The sizes of a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Plan {
    /// For wire version 1, and the C transport.
    V1(MessagePlan),
    /// For wire version 2.
    V2(BytePlan),
}

/// Sizes that are fixed, and counted in messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MessagePlan {
    /// The format of messages.
    pub framing: Framing,
    /// Whether the peer copes with duplicates, which the C transport does not.
    pub failover: bool,
    /// The size of a block. Towards the C transport it is a page, and otherwise [`BLOCK`].
    pub block: usize,
    /// The credits that each lane gives the peer.
    pub window: PerStream<u32>,
    /// The length of each retransmit queue.
    pub in_flight: PerStream<usize>,
    /// How far ahead of the reader a message may be. This is a power of two.
    pub reorder_window: PerStream<usize>,
    /// The length of each lane's send queue.
    pub send_queue: usize,
    /// The memory that is kept for blocks which have to be copied, in blocks.
    pub spare_pages: usize,
}

impl MessagePlan {
    /// The plan of a lane with these queues. Its device may not be able to do all that is planned.
    pub fn within(&self, queues: Queues) -> Self {
        let room = queues.receives.saturating_sub(2) as u32;
        let control = match self.window.data + self.window.control <= room {
            true => self.window.control,
            false => self.window.control.min(room / 2),
        };
        Self {
            window: PerStream::new(self.window.data.min(room - control), control),
            send_queue: self.send_queue.min(queues.sends),
            ..*self
        }
    }

    /// The size of a receive buffer.
    pub fn buffer_size(&self) -> usize {
        match self.framing {
            Framing::Plain => self.block,
            Framing::Large(blocks) => (usize::from(blocks) + 1) * BLOCK,
        }
    }

    /// The receive buffers of a lane. There is one more than the windows need, so that the message
    /// of a peer that overdraws its credits arrives and is seen, and is not retried for ever.
    pub fn buffers(&self) -> usize {
        (self.window.data + self.window.control) as usize + 1
    }

    /// The most sends in a row of which only the last asks for a completion. It is a third of the
    /// shortest queue, so that a full queue always has completions on their way to empty it.
    pub(crate) fn signal_interval(&self) -> usize {
        let shortest = (self.in_flight.data.min(self.in_flight.control)).min(self.send_queue);
        (shortest / 3).max(1)
    }
}

/// The places in a send queue of this length that a stream must leave free. Both leave one for a
/// grant. Data also leaves a sixteenth and one more for control, so that a ping never waits for one.
pub(crate) fn reserve(send_queue: usize, stream: Stream) -> usize {
    match stream {
        Stream::Data => 2 + send_queue / 16,
        Stream::Control => 1,
    }
}

/// The bounds within which sizes follow the load. They are counted in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BytePlan {
    /// The most of each stream that may have been written and not acknowledged.
    pub unacknowledged: PerStream<usize>,
    /// What a lane may have in flight, until its round trips show that more would be of use.
    pub first_window: usize,
    /// The receive buffers of an idle lane.
    pub idle: Stock,
    /// The size of the largest receive buffer. It also bounds the buffers that we wish for, and a
    /// writer's turn.
    pub largest: usize,
    /// The most memory in a lane's receive buffers.
    pub receive: usize,
    /// The size of the two chunks that each stream keeps for bytes which have to be copied.
    pub chunk: PerStream<usize>,
}
