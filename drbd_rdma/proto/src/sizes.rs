// SPDX-License-Identifier: GPL-2.0-only

//! How large the windows, logs and queues are.

use crate::{
    credit::NEEDED,
    Framing,
    Offer,
    Peer,
    PerStream,
    Stream,
    Terms,
    BLOCK,
    MAX_LANES, //
};

/// The most messages in a window or a log.
pub const MAX_WINDOW: usize = 512;

/// The most blocks in a large message.
pub const MAX_BLOCKS: usize = 16;

/// The fewest messages in a window or a log.
const MIN_WINDOW: usize = 8;

/// DRBD's buffer settings, in bytes. Zero asks for the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Buffers {
    /// `sndbuf-size` and `rdma-ctrl-sndbuf-size`.
    pub send: PerStream<u32>,
    /// `rcvbuf-size` and `rdma-ctrl-rcvbuf-size`.
    pub receive: PerStream<u32>,
}

/// What a device can do at most.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeviceLimits {
    /// Requests in a send or receive queue.
    pub requests: usize,
    /// Segments in a request.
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
    /// Whether the peer copes with duplicates and probes.
    pub failover: bool,
    /// The receive buffers of each lane.
    pub window: PerStream<u32>,
    /// The most messages that may be waiting to reach the peer.
    pub log: PerStream<usize>,
    /// The length of each lane's send queue.
    pub send_queue: usize,
}

impl Plan {
    /// How far ahead of the reader a message can be. This is a power of two.
    pub fn horizon(&self, stream: Stream) -> usize {
        (self.window[stream] as usize * MAX_LANES).next_power_of_two()
    }

    /// The receive buffers to post on a lane. One more than the windows means that a peer which
    /// overdraws is seen to, instead of being left to retry.
    pub fn buffers(&self) -> usize {
        (self.window.data + self.window.control) as usize + 1
    }

    /// The pages to keep for block data that must be copied: enough for a message, and at most
    /// what the log can hold.
    pub fn spare_pages(&self) -> usize {
        (self.log.data * self.framing.blocks() / 5).max(2 * MAX_BLOCKS)
    }

    /// The most sends in a row of which only the last asks for a completion.
    pub(crate) fn run(&self) -> usize {
        (self.log.data.min(self.log.control).min(self.send_queue) / 3).max(1)
    }
}

/// A session's sizes, before it is known who the peer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes {
    buffers: Buffers,
    blocks: u8,
    /// The most messages in a window or log.
    most: usize,
}

impl Sizes {
    /// Fits `buffers` to `limits`. Large messages are offered if `large` is set.
    pub fn new(buffers: Buffers, limits: DeviceLimits, large: bool) -> Self {
        let blocks = limits.segments.saturating_sub(2).min(MAX_BLOCKS);
        Self {
            buffers,
            blocks: if large { blocks as u8 } else { 0 },
            most: (limits.requests.saturating_sub(1) / 2).clamp(MIN_WINDOW, MAX_WINDOW),
        }
    }

    /// The best framing that we offer.
    pub fn framing(&self) -> Framing {
        self.offer().framing(self.offer())
    }

    fn messages(&self, bytes: u32, large: bool, default: usize) -> usize {
        let message = BLOCK * if large { MAX_BLOCKS } else { 1 };
        match bytes {
            0 => default,
            _ => bytes as usize / message,
        }
        .clamp(MIN_WINDOW, self.most)
    }

    fn window(&self, large: bool) -> PerStream<u32> {
        let (data, control) = if large { (24, 12) } else { (256, 64) };
        PerStream::new(
            self.messages(self.buffers.receive.data, large, data) as u32,
            self.messages(self.buffers.receive.control, large, control) as u32,
        )
    }

    fn log(&self, large: bool) -> PerStream<usize> {
        PerStream::new(
            self.messages(self.buffers.send.data, large, if large { 32 } else { 128 }),
            self.messages(self.buffers.send.control, false, 32),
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

    /// The length of a send queue.
    pub fn send_queue(&self) -> usize {
        let log = self.log(false);
        log.data + log.control
    }

    /// The length of a receive queue that suits either framing.
    pub fn receive_queue(&self) -> usize {
        let (plain, large) = (self.window(false), self.window(true));
        (plain.data + plain.control).max(large.data + large.control) as usize + 1
    }

    /// The segments of a send: the blocks, the tail and the credits.
    pub fn send_segments(&self) -> usize {
        match self.framing() {
            Framing::Plain => 1,
            Framing::Large(blocks) => usize::from(blocks) + 2,
        }
    }

    /// Whether a device with these limits can carry a lane of the session.
    pub fn fit(&self, limits: DeviceLimits) -> bool {
        self.send_queue().max(self.receive_queue()) <= limits.requests
            && self.send_segments() <= limits.segments
    }

    /// Whether any sizes at all fit a device with these limits.
    pub fn can_shrink_to(limits: DeviceLimits) -> bool {
        Self::new(Buffers::default(), limits, true).fit(limits)
    }

    /// The sizes that go with `terms`.
    pub fn plan(&self, terms: &Terms) -> Plan {
        let large = terms.framing != Framing::Plain;
        let mut log = self.log(large);
        if let Peer::Ours { offer, .. } = terms.peer {
            // Messages that wait behind a lost one must not use up the credits for sending it again.
            let window = offer.window(terms.framing).saturating_sub(NEEDED);
            log.data = log.data.min(window as usize).max(1);
        }
        Plan {
            framing: terms.framing,
            failover: terms.peer != Peer::C,
            window: self.window(large),
            log,
            send_queue: self.send_queue(),
        }
    }

    /// If `bytes` of data buffer is outside what `framing` allows, the size that is used instead.
    pub fn limit(&self, bytes: u32, framing: Framing) -> Option<usize> {
        let message = BLOCK
            * if framing == Framing::Plain {
                1
            } else {
                MAX_BLOCKS
            };
        let used = (bytes as usize).clamp(MIN_WINDOW * message, self.most * message);
        (bytes != 0 && used != bytes as usize).then_some(used)
    }
}
