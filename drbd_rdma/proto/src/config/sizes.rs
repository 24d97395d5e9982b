// SPDX-License-Identifier: GPL-2.0-only

//! How large the windows and queues are. `docs/protocol.md` has the same as a table.

use crate::{
    identity::{
        Peer,
        Terms, //
    },
    stream::{
        PerStream,
        Stream, //
    },
    wire::{
        frame::{
            Framing,
            BLOCK, //
        },
        grant::PAYLOAD_NEEDS,
        greeting::Offer, //
    }, //
};

/// The most lanes that a session can have. It also bounds how far ahead a message can arrive.
pub const MAX_LANES: usize = 8;

/// The most messages in a window or in flight, whatever is asked for. All are allocated up front.
pub const MAX_WINDOW: usize = 512;

/// The fewest. With less, the credit that is kept for a grant would take too much of a window.
const MIN_WINDOW: usize = 8;

/// The most blocks in a large message. 30 were only 3 % faster, and need larger receive buffers.
pub const MAX_BLOCKS: usize = 16;

/// The segments that a large message needs besides its blocks: the tail, and the credits.
const EXTRA_SEGMENTS: usize = 2;

/// The default windows for plain messages: 1 MiB of data, which is DRBD's largest write.
const PLAIN_WINDOW: PerStream<usize> = PerStream::new(256, 64);

/// The default windows for large messages: 1.5 MiB of data, so that DRBD's largest write fits with
/// its header. The control window is small, because its buffers are as large as those for data.
const LARGE_WINDOW: PerStream<usize> = PerStream::new(24, 12);

/// The default messages in flight with plain messages: half a window, so that one half can travel
/// while the credits for the other return.
const PLAIN_IN_FLIGHT: PerStream<usize> = PerStream::new(128, 32);

/// The default data messages in flight with large ones. The peer's default window is what limits it.
const LARGE_IN_FLIGHT: usize = 32;

/// DRBD's buffer settings, in bytes. Zero asks for the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Buffers {
    /// `sndbuf-size` and `rdma-ctrl-sndbuf-size`.
    pub send: PerStream<u32>,
    /// `rcvbuf-size` and `rdma-ctrl-rcvbuf-size`.
    pub receive: PerStream<u32>,
}

/// What a device can do at most.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeviceLimits {
    /// Work requests in a send or receive queue.
    pub requests: usize,
    /// Segments in a work request.
    pub segments: usize,
}

impl DeviceLimits {
    /// No limits.
    pub const NONE: Self = Self {
        requests: usize::MAX,
        segments: usize::MAX,
    };

    /// What both `self` and `other` can do.
    pub fn and(self, other: Self) -> Self {
        Self {
            requests: self.requests.min(other.requests),
            segments: self.segments.min(other.segments),
        }
    }
}

/// The sizes that a session works with, once its terms are settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Plan {
    /// The format of messages.
    pub framing: Framing,
    /// Whether the peer copes with duplicates and probes, which the C transport does not.
    pub failover: bool,
    /// The credits that each lane gives the peer.
    pub window: PerStream<u32>,
    /// The length of each retransmit queue.
    pub in_flight: PerStream<usize>,
    /// How far ahead of the reader a message may be. This is a power of two.
    pub reorder_window: PerStream<usize>,
    /// The length of each lane's send queue.
    pub send_queue: usize,
    /// The pages that are kept for blocks which have to be copied.
    pub spare_pages: usize,
}

impl Plan {
    /// The receive buffers to post on a lane. There is one more than the windows need, so that the
    /// message of a peer that overdraws its credits arrives and is seen, and is not retried for ever.
    pub fn buffers(&self) -> usize {
        (self.window.data + self.window.control) as usize + 1
    }

    /// The most sends in a row of which only the last asks for a completion. It is a third of the
    /// shortest queue, so that a full queue always has completions on their way to empty it.
    pub(crate) fn signal_interval(&self) -> usize {
        (self
            .in_flight
            .data
            .min(self.in_flight.control)
            .min(self.send_queue)
            / 3)
        .max(1)
    }

    /// The places in a send queue that a stream must leave free. Both leave one for a grant. Data
    /// also leaves a sixteenth and one more for control, so that a ping never waits for a place.
    pub(crate) fn reserve(&self, stream: Stream) -> usize {
        match stream {
            Stream::Data => 2 + self.send_queue / 16,
            Stream::Control => 1,
        }
    }
}

/// How many bytes of a setting one message counts as.
fn message_size(large: bool) -> usize {
    BLOCK * if large { MAX_BLOCKS } else { 1 }
}

/// A session's sizes, before it is known who the peer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sizes {
    buffers: Buffers,
    /// The most blocks in a large message, or 0 if those are not offered.
    blocks: u8,
    /// The most messages in a window or in flight.
    most: usize,
}

impl Sizes {
    /// Fits `buffers` to a device. Large messages are offered if the `extension` is on and a block
    /// is a page, since their point is that the receiver can hand each block on as it is.
    pub fn new(buffers: Buffers, limits: DeviceLimits, page_size: usize, extension: bool) -> Self {
        let blocks = limits
            .segments
            .saturating_sub(EXTRA_SEGMENTS)
            .min(MAX_BLOCKS);
        Self {
            buffers,
            blocks: if extension && page_size == BLOCK {
                blocks as u8
            } else {
                0
            },
            // A receive queue holds both windows, and the one spare buffer.
            most: (limits.requests.saturating_sub(1) / 2).clamp(MIN_WINDOW, MAX_WINDOW),
        }
    }

    /// The best framing that we offer.
    pub fn framing(&self) -> Framing {
        self.offer().framing(self.offer())
    }

    fn messages(&self, bytes: u32, large: bool, default: usize) -> usize {
        match bytes {
            0 => default,
            _ => bytes as usize / message_size(large),
        }
        .clamp(MIN_WINDOW, self.most)
    }

    fn window(&self, large: bool) -> PerStream<u32> {
        let default = if large { LARGE_WINDOW } else { PLAIN_WINDOW };
        PerStream::from_fn(|stream| {
            self.messages(self.buffers.receive[stream], large, default[stream]) as u32
        })
    }

    fn in_flight(&self, large: bool) -> PerStream<usize> {
        let data = if large {
            LARGE_IN_FLIGHT
        } else {
            PLAIN_IN_FLIGHT.data
        };
        PerStream::new(
            self.messages(self.buffers.send.data, large, data),
            self.messages(self.buffers.send.control, false, PLAIN_IN_FLIGHT.control),
        )
    }

    /// What to tell the peer.
    pub fn offer(&self) -> Offer {
        Offer {
            blocks: self.blocks,
            plain_window: self.window(false).data as u16,
            large_window: self.window(true).data as u16,
        }
    }

    /// The length of a send queue. It is made before the framing is known, and plain needs more.
    pub fn send_queue(&self) -> usize {
        let in_flight = self.in_flight(false);
        in_flight.data + in_flight.control
    }

    /// The length of a receive queue that suits either framing.
    pub fn receive_queue(&self) -> usize {
        let (plain, large) = (self.window(false), self.window(true));
        (plain.data + plain.control).max(large.data + large.control) as usize + 1
    }

    /// The most segments in a send.
    pub fn send_segments(&self) -> usize {
        match self.framing() {
            Framing::Plain => 1,
            Framing::Large(blocks) => usize::from(blocks) + EXTRA_SEGMENTS,
        }
    }

    /// Whether a device with these limits can carry a lane of the session.
    pub fn fit(&self, limits: DeviceLimits) -> bool {
        self.send_queue().max(self.receive_queue()) <= limits.requests
            && self.send_segments() <= limits.segments
    }

    /// Whether any sizes at all fit a device with these limits.
    pub fn can_shrink_to(limits: DeviceLimits) -> bool {
        Self::new(Buffers::default(), limits, BLOCK, true).fit(limits)
    }

    /// The sizes that go with `terms`.
    pub fn plan(&self, terms: &Terms) -> Plan {
        let large = terms.framing != Framing::Plain;
        let (window, mut in_flight) = (self.window(large), self.in_flight(large));
        if let Peer::Ours { offer, .. } = terms.peer {
            // Messages that wait behind a lost one must not use up the credits for sending it again.
            let theirs = offer.window(terms.framing).saturating_sub(PAYLOAD_NEEDS);
            in_flight.data = in_flight.data.min(theirs as usize).max(1);
        }
        Plan {
            framing: terms.framing,
            failover: terms.peer != Peer::C,
            window,
            in_flight,
            // Every lane's window can be full of messages that wait for one.
            reorder_window: PerStream::from_fn(|stream| {
                (window[stream] as usize * MAX_LANES).next_power_of_two()
            }),
            send_queue: self.send_queue(),
            // Copying is the exception, so there are pages for a fifth of what can be in flight. The
            // floor lets one message fill while another travels.
            spare_pages: (in_flight.data * terms.framing.blocks() / 5).max(2 * MAX_BLOCKS),
        }
    }

    /// If `bytes` of data buffer is outside what `framing` allows, the size that is used instead.
    pub fn limit(&self, bytes: u32, framing: Framing) -> Option<usize> {
        let message = message_size(framing != Framing::Plain);
        let used = (bytes as usize).clamp(MIN_WINDOW * message, self.most * message);
        (bytes != 0 && used != bytes as usize).then_some(used)
    }
}
