// SPDX-License-Identifier: GPL-2.0-only

//! How large the windows and queues are. `docs/protocol.md` has the same as tables.

use super::{
    c_pages,
    plan::{
        BytePlan,
        MessagePlan,
        Plan,
        EXTRA_SEGMENTS, //
    }, //
};
use crate::{
    identity::{
        Peer,
        Terms, //
    },
    stream::PerStream,
    wire::{
        frame::{
            Framing,
            BLOCK, //
        },
        grant::PAYLOAD_NEEDS,
        greeting::Offer,
        trailer::Stock,
        Wire, //
    }, //
};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// The most lanes that a session can have. It also bounds how far ahead a message can arrive.
pub const MAX_LANES: usize = 8;

/// The most segments in a send, if the device has as many.
const MAX_SEGMENTS: usize = 32;

// Wire version 1.

/// The most messages in a window or in flight, whatever is asked for. All are allocated up front,
/// and two windows fit the shortest receive queue of any known adapter, which is 4063.
pub const MAX_WINDOW: usize = 2000;

/// The fewest. With less, the credit that is kept for a grant would take too much of a window.
const MIN_WINDOW: usize = 8;

/// The most blocks in a large message. With its tail it fills a buffer of 32 KiB, and the kernel
/// does not try hard to find a larger one for a caller that may start no I/O.
pub const MAX_BLOCKS: usize = 7;

/// The default windows for plain messages: 1 MiB of data, which is DRBD's largest write.
const PLAIN_WINDOW: PerStream<usize> = PerStream::new(256, 64);

/// The default windows for large messages: 1.3 MiB of data, so that DRBD's largest write fits with
/// its header. The control window is small, because its buffers are as large as those for data.
const LARGE_WINDOW: PerStream<usize> = PerStream::new(48, 12);

/// The default messages in flight with plain messages: half a window, so that one half can travel
/// while the credits for the other return.
const PLAIN_IN_FLIGHT: PerStream<usize> = PerStream::new(128, 32);

/// The default data messages in flight with large ones. The peer's default window is what limits it.
const LARGE_IN_FLIGHT: usize = 64;

/// The receive buffers of this many lanes would fill a pool of bounce buffers.
const BOUNCED_LANES: usize = 128;

// Wire version 2.

/// What an idle lane can receive. A buffer has room for a write of one block, with its header.
const IDLE: Stock = Stock {
    count: 12,
    size: 2 * BLOCK,
};

/// The largest buffer. It takes 31 blocks and a trailer, which is a send of [`MAX_SEGMENTS`].
const LARGEST_BUFFER: usize = 128 * KIB;

/// DRBD's largest write fits a lane's first window, and half of the next one.
const FIRST_WINDOW: usize = 3 * MIB / 2;

/// The default limit for data on its way, and for a lane's buffers. It is what 10 Gbit/s need for a
/// round trip of 10 ms, and as much again for the acknowledgements and credits to catch up.
const DEFAULT_BYTES: PerStream<usize> = PerStream::new(32 * MIB, 128 * KIB);

/// The least that a setting can make of that limit.
const LEAST_BYTES: usize = 32 * KIB;

/// The most receive buffers of a lane. Drivers add one, and round up to a power of two.
const MOST_BUFFERS: usize = 511;

/// The length of a send queue with default settings. One more would double what a driver allocates.
const SENDS: usize = 127;

/// The segments in a send queue. A device that takes fewer in a send than mlx5 gets a longer queue.
const QUEUED_SEGMENTS: usize = SENDS * 30;

/// DRBD's buffer settings, in bytes. Zero asks for the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Buffers {
    /// `sndbuf-size` and `rdma-ctrl-sndbuf-size`.
    pub send: PerStream<u32>,
    /// `rcvbuf-size` and `rdma-ctrl-rcvbuf-size`.
    pub receive: PerStream<u32>,
}

/// What a device can do at most. A receive never has more than one segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeviceLimits {
    /// Work requests in a send or receive queue.
    pub requests: usize,
    /// Segments in a send.
    pub segments: usize,
}

impl DeviceLimits {
    /// No limits.
    pub const NONE: Self = Self {
        requests: usize::MAX,
        segments: usize::MAX,
    };

    /// The least with which a device can carry a lane: two windows and two spare buffers, and a
    /// large message of one block.
    pub const LEAST: Self = Self {
        requests: 2 * MIN_WINDOW + 2,
        segments: 1 + EXTRA_SEGMENTS,
    };
}

/// The sizes of a lane's queue pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Queues {
    /// The length of the send queue.
    pub sends: usize,
    /// The most segments in a send.
    pub segments: usize,
    /// The length of the receive queue.
    pub receives: usize,
}

/// How many bytes of a setting one message of wire version 1 counts as.
fn message_size(large: bool) -> usize {
    BLOCK * if large { MAX_BLOCKS + 1 } else { 1 }
}

/// A session's sizes, before it is known who the peer is. They do not depend on any device: each
/// lane makes of them what its own can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sizes {
    buffers: Buffers,
    page_size: usize,
    /// Whether anything but plain messages is offered.
    extension: bool,
}

impl Sizes {
    /// The sizes for DRBD's settings on this host.
    pub fn new(buffers: Buffers, page_size: usize, extension: bool) -> Self {
        Self {
            buffers,
            page_size,
            extension,
        }
    }

    fn messages(&self, bytes: u32, large: bool, default: usize) -> usize {
        match bytes {
            // A plain message takes a whole page, so large pages get fewer.
            0 if !large && self.page_size > BLOCK => default / 4,
            0 => default,
            _ => bytes as usize / message_size(large),
        }
        .clamp(MIN_WINDOW, MAX_WINDOW)
    }

    fn window(&self, large: bool) -> PerStream<u32> {
        let default = if large { LARGE_WINDOW } else { PLAIN_WINDOW };
        let data = self.messages(self.buffers.receive.data, large, default.data);
        let control = self.messages(self.buffers.receive.control, large, default.control);
        // A setting that is meant for small buffers must not buy fewer large ones than the default.
        let least = if large { default.control } else { 0 };
        PerStream::new(data as u32, control.max(least) as u32)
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

    /// The page size of a C peer, if the credits of its first grant show that it is larger than ours.
    pub fn larger_page_size(&self, grant: PerStream<u32>) -> Option<usize> {
        c_pages::larger_page_size(grant, self.page_size, self.buffers.receive)
    }

    /// What to tell the peer.
    pub fn offer(&self) -> Offer {
        Offer {
            version: if self.extension { 2 } else { 1 },
            blocks: if self.extension { MAX_BLOCKS as u8 } else { 0 },
            plain_window: self.window(false).data as u16,
            large_window: self.window(true).data as u16,
        }
    }

    /// The queues that a lane would like, for a send of up to `segments`.
    fn wanted_queues(&self, wire: Wire, segments: usize) -> Queues {
        let Wire::V1(framing) = wire else {
            // A large `sndbuf-size` has to fit in single blocks, beside the places kept for control.
            let blocks = self.buffers.send.data as usize / BLOCK;
            let queued = QUEUED_SEGMENTS.max(blocks + blocks / 8);
            return Queues {
                sends: (queued / segments.max(1)).clamp(SENDS, MOST_BUFFERS),
                segments,
                receives: MOST_BUFFERS,
            };
        };
        let large = framing != Framing::Plain;
        let (in_flight, window) = (self.in_flight(large), self.window(large));
        let sends = in_flight.data + in_flight.control;
        Queues {
            sends: match self.buffers.send == PerStream::default() {
                true => sends.min(SENDS),
                false => sends,
            },
            segments: if large {
                framing.blocks() + EXTRA_SEGMENTS
            } else {
                1
            },
            // There is the spare buffer, and the one that a link starts out with.
            receives: (window.data + window.control) as usize + 2,
        }
    }

    /// The queues for a lane on a device with these limits, unless that is too small for any. If
    /// the `wire` is not known yet, they suit whichever the peer will agree to.
    pub fn queues(&self, limits: DeviceLimits, wire: Option<Wire>) -> Option<Queues> {
        let least = DeviceLimits::LEAST;
        if limits.requests < least.requests || limits.segments < least.segments {
            return None;
        }
        let all = [
            Wire::V1(Framing::Plain),
            Wire::V1(Framing::Large(MAX_BLOCKS as u8)),
            Wire::V2,
        ];
        let offered = all.into_iter().take(if self.extension { 3 } else { 1 });
        let wanted = offered
            .map(|any| self.wanted_queues(wire.unwrap_or(any), limits.segments.min(MAX_SEGMENTS)));
        let most = |of: fn(Queues) -> usize| wanted.clone().map(of).max();
        Some(Queues {
            sends: most(|queues| queues.sends)?.min(limits.requests),
            segments: most(|queues| queues.segments)?.min(limits.segments),
            receives: most(|queues| queues.receives)?.min(limits.requests),
        })
    }

    /// What a lane may use of its `queues`, if its device needs bounce buffers from a pool of this
    /// size. Plain and large messages keep all their receive buffers mapped for good, so they get
    /// fewer. In wire version 2 it is the growth that is limited.
    pub fn within_bounce_pool(&self, queues: Queues, wire: Wire, pool: usize) -> Queues {
        let Wire::V1(framing) = wire else {
            return queues;
        };
        let buffer = message_size(framing != Framing::Plain).max(self.page_size);
        let most = (pool / BOUNCED_LANES / buffer).max(DeviceLimits::LEAST.requests);
        Queues {
            receives: queues.receives.min(most),
            ..queues
        }
    }

    /// The sizes that go with `terms`.
    pub fn plan(&self, terms: &Terms) -> Plan {
        match terms.wire {
            Wire::V1(framing) => Plan::V1(self.message_plan(framing, terms.peer)),
            Wire::V2 => Plan::V2(self.byte_plan()),
        }
    }

    fn message_plan(&self, framing: Framing, peer: Peer) -> MessagePlan {
        let large = framing != Framing::Plain;
        let (window, mut in_flight) = (self.window(large), self.in_flight(large));
        let send_queue = in_flight.data + in_flight.control;
        if let Peer::Ours { offer, .. } = peer {
            // Messages that wait behind a lost one must not use up the credits for sending it again.
            let theirs = offer.window(framing).saturating_sub(PAYLOAD_NEEDS);
            in_flight.data = in_flight.data.min(theirs as usize).max(1);
        }
        MessagePlan {
            framing,
            failover: peer != Peer::C,
            // The C transport takes one message for each page that it reads into, however short.
            block: if peer == Peer::C {
                self.page_size
            } else {
                BLOCK
            },
            window,
            in_flight,
            // Every lane's window can be full of messages that wait for one.
            reorder_window: PerStream::from_fn(|stream| {
                (window[stream] as usize * MAX_LANES).next_power_of_two()
            }),
            send_queue,
            // Copying is the exception, so there are pages for a fifth of what can be in flight. The
            // floor lets one message fill while another travels.
            spare_pages: (in_flight.data * framing.blocks() / 5).max(2 * MAX_BLOCKS),
        }
    }

    fn idle(&self) -> Stock {
        Stock {
            size: IDLE.size.max(self.page_size),
            ..IDLE
        }
    }

    fn byte_plan(&self) -> BytePlan {
        let bytes = |setting: u32, default| match setting {
            0 => default,
            _ => (setting as usize).max(LEAST_BYTES),
        };
        let unacknowledged =
            PerStream::from_fn(|stream| bytes(self.buffers.send[stream], DEFAULT_BYTES[stream]));
        let idle = self.idle();
        let receive = bytes(self.buffers.receive.data, DEFAULT_BYTES.data);
        let receive = receive.max(idle.count * idle.size);
        BytePlan {
            unacknowledged,
            first_window: FIRST_WINDOW.min(unacknowledged.data),
            idle,
            largest: (1 << (receive / idle.count).ilog2()).min(LARGEST_BUFFER.max(idle.size)),
            receive,
            chunk: PerStream::new(8 * BLOCK, BLOCK),
        }
    }

    /// The most that a lane and its session take for buffers before they carry anything, in bytes.
    pub fn minimum(&self, wire: Wire) -> usize {
        let paged = |size: usize| size.max(self.page_size);
        match wire {
            Wire::V1(framing) => {
                let plan = self.message_plan(framing, Peer::C);
                // Each message in flight has a page for its tail, and so has the one that is filling.
                let pages = plan.in_flight.data + 1 + plan.spare_pages;
                plan.buffers() * paged(plan.buffer_size()) + pages * self.page_size
            }
            Wire::V2 => {
                let BytePlan { idle, chunk, .. } = self.byte_plan();
                idle.count * idle.size + 2 * (paged(chunk.data) + paged(chunk.control))
            }
        }
    }

    /// What is used in place of `sndbuf-size` and `rcvbuf-size`, for each that is out of range.
    pub fn limits(&self, wire: Wire) -> [Option<usize>; 2] {
        let idle = self.idle();
        let [send, receive] = match wire {
            Wire::V1(framing) => {
                let message = message_size(framing != Framing::Plain);
                [(MIN_WINDOW * message, MAX_WINDOW * message); 2]
            }
            Wire::V2 => [
                (LEAST_BYTES, usize::MAX),
                (idle.count * idle.size, MOST_BUFFERS * LARGEST_BUFFER),
            ],
        };
        let Buffers {
            send: asked_to_send,
            receive: asked_to_receive,
        } = self.buffers;
        [(asked_to_send.data, send), (asked_to_receive.data, receive)].map(
            |(asked, (least, most))| {
                let used = (asked as usize).clamp(least, most);
                (asked != 0 && used != asked as usize).then_some(used)
            },
        )
    }
}
