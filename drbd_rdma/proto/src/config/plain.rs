// SPDX-License-Identifier: GPL-2.0-only

//! The sizes of the plain protocol. They are counted in messages, and never change in a session.

use super::{
    buffers::Buffers,
    queues::{
        DeviceLimits,
        Queues,
        DEFAULT_SENDS,
        MAX_LANES, //
    }, //
};
use crate::{
    stream::PerStream,
    wire::BLOCK, //
};
use core::ops::RangeInclusive;

/// The most messages in a window or in flight, whatever the settings ask for. All their buffers are
/// allocated when the lane joins. Two such windows fit the shortest receive queue of any known
/// adapter, which has 4063 places.
pub const MAX_WINDOW: usize = 2000;

/// The fewest messages in a window. One credit is always kept for a grant, which would take too much
/// of a smaller window.
const MIN_WINDOW: usize = 8;

/// The default windows. That for data holds 1 MiB, which is DRBD's largest write.
const DEFAULT_WINDOW: PerStream<usize> = PerStream::new(256, 64);

/// The default number of messages in flight. It is half a window, so that one half can travel while
/// the credits for the other half return.
const DEFAULT_IN_FLIGHT: PerStream<usize> = PerStream::new(128, 32);

/// Where DMA needs bounce buffers, the receive buffers of this many lanes would fill their pool.
const LANES_PER_BOUNCE_POOL: usize = 128;

/// The sizes of a plain session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PlainPlan {
    /// The size of a receive buffer, and of the longest message. The C transport reads one message
    /// into each page.
    pub page_size: usize,
    /// The credits that each lane gives the peer.
    pub window: PerStream<u32>,
    /// The most messages that may be unacknowledged, on all lanes together.
    pub in_flight: PerStream<usize>,
    /// How many messages ahead of the reader a message may arrive. This is a power of two.
    pub reorder_window: PerStream<usize>,
    /// The length of each lane's send queue.
    pub send_queue: usize,
}

impl PlainPlan {
    /// The values of `sndbuf-size` and `rcvbuf-size` that are used as they are.
    pub(super) const SETTINGS: RangeInclusive<usize> = MIN_WINDOW * BLOCK..=MAX_WINDOW * BLOCK;

    pub(super) fn new(buffers: Buffers, page_size: usize) -> Self {
        // The C transport counts a setting in blocks, whatever the page size.
        let messages = |setting: u32, default: usize| {
            match setting {
                // Each message takes a whole page, so hosts with large pages get fewer.
                0 if page_size > BLOCK => default / 4,
                0 => default,
                _ => setting as usize / BLOCK,
            }
            .clamp(MIN_WINDOW, MAX_WINDOW)
        };
        let window = PerStream::from_fn(|s| messages(buffers.receive[s], DEFAULT_WINDOW[s]));
        let in_flight = PerStream::from_fn(|s| messages(buffers.send[s], DEFAULT_IN_FLIGHT[s]));
        Self {
            page_size,
            window: PerStream::from_fn(|stream| window[stream] as u32),
            in_flight,
            // Every lane's window can be full of messages that wait for one missing message.
            reorder_window: PerStream::from_fn(|s| (window[s] * MAX_LANES).next_power_of_two()),
            send_queue: in_flight.data + in_flight.control,
        }
    }

    /// The queues that a lane would like to have.
    pub(super) fn queues(&self, buffers: Buffers) -> Queues {
        Queues {
            sends: match buffers.send == PerStream::default() {
                true => self.send_queue.min(DEFAULT_SENDS),
                false => self.send_queue,
            },
            segments: 1,
            // One place always stays empty.
            receives: self.buffers() + 1,
            receive_segments: 1,
        }
    }

    /// The most receive buffers of a lane whose device has a bounce pool of this size. A plain lane
    /// keeps all its buffers mapped for as long as it lives.
    pub(super) fn most_bounced_buffers(&self, pool: usize) -> usize {
        let buffers = (pool / LANES_PER_BOUNCE_POOL).checked_div(self.page_size);
        buffers.unwrap_or(0).max(DeviceLimits::LEAST.requests)
    }

    /// The memory in the buffers of a first lane and its session.
    pub(super) fn memory(&self) -> usize {
        // Each data message in flight has a page, and so has the message that is being filled.
        (self.buffers() + self.in_flight.data + 1) * self.page_size
    }

    /// The plan for one lane, whose device may have shorter `queues` than the session would like.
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

    /// The number of receive buffers of a lane. It is one more than the windows need. So if a peer
    /// sends without a credit, we see that message, and the peer's device does not retry it for ever.
    pub fn buffers(&self) -> usize {
        (self.window.data + self.window.control) as usize + 1
    }

    /// At least one in this many sends asks for a completion. It is a third of the shortest queue,
    /// so that a full queue always has completions on their way.
    pub(crate) fn signal_interval(&self) -> usize {
        let shortest = (self.in_flight.data.min(self.in_flight.control)).min(self.send_queue);
        (shortest / 3).max(1)
    }
}
