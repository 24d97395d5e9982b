// SPDX-License-Identifier: GPL-2.0-only

//! The sizes of the native protocol. They are counted in bytes, and are only bounds: within them,
//! buffers and windows follow the load.

use super::{
    buffers::{
        Buffers,
        KIB,
        MIB, //
    },
    queues::{
        DeviceLimits,
        Queues,
        DEFAULT_SENDS, //
    }, //
};
use crate::{
    stream::PerStream,
    wire::{
        native::BufferSet,
        BLOCK, //
    }, //
};
use core::ops::RangeInclusive;

/// The most segments in a send, if the device has as many.
const MAX_SEGMENTS: usize = 32;

/// The receive buffers of an idle lane. Each has room for a write of one block with its header.
const IDLE_BUFFERS: BufferSet = BufferSet {
    count: 12,
    size: 2 * BLOCK,
};

/// The largest receive buffer. It takes 31 blocks and a trailer, which is a send of [`MAX_SEGMENTS`].
const LARGEST_BUFFER: usize = 128 * KIB;

/// The most [`Segment`](crate::Segment)s in a receive. They are enough for the largest buffer.
const RECEIVE_SEGMENTS: usize = 4;

/// A lane's first window holds DRBD's largest write, and half of the next one.
const FIRST_WINDOW: usize = 3 * MIB / 2;

/// The default limit for unacknowledged bytes. That for data also limits a lane's receive buffers.
/// 10 Gbit/s with an RTT of 10 ms need half of it. The other half covers the time that
/// acknowledgements and credits take to return.
const DEFAULT_LIMIT: PerStream<usize> = PerStream::new(32 * MIB, 128 * KIB);

/// The smallest limit that a setting can give.
const SMALLEST_LIMIT: usize = 32 * KIB;

/// The longest send queue or receive queue. Drivers add one place and round up to a power of two.
const LONGEST_QUEUE: usize = 511;

/// The segments in a default send queue on mlx5, which takes 30 in a send. A device that takes fewer
/// gets a longer queue.
const QUEUED_SEGMENTS: usize = DEFAULT_SENDS * 30;

/// The bounds of a native session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NativePlan {
    /// The most bytes of each stream that may have been written and not acknowledged.
    pub unacknowledged: PerStream<usize>,
    /// The window of a new lane.
    pub first_window: usize,
    /// The receive buffers of an idle lane.
    pub idle: BufferSet,
    /// The size of the largest receive buffer, which is also the largest that we ask the peer for.
    /// A writer adds about this many bytes before it lets go of the session's lock.
    pub largest: usize,
    /// The most memory in a lane's receive buffers.
    pub receive: usize,
    /// The size of the two chunks that each stream always has for bytes that it must copy.
    pub chunk: PerStream<usize>,
}

impl NativePlan {
    pub(super) fn new(buffers: Buffers, page_size: usize) -> Self {
        let limit = |setting: u32, default| match setting {
            0 => default,
            _ => (setting as usize).max(SMALLEST_LIMIT),
        };
        let unacknowledged = PerStream::from_fn(|s| limit(buffers.send[s], DEFAULT_LIMIT[s]));
        let idle = BufferSet {
            size: IDLE_BUFFERS.size.max(page_size),
            ..IDLE_BUFFERS
        };
        let receive = limit(buffers.receive.data, DEFAULT_LIMIT.data).max(idle.count * idle.size);
        Self {
            unacknowledged,
            first_window: FIRST_WINDOW.min(unacknowledged.data),
            idle,
            largest: (1 << (receive / idle.count).ilog2()).min(LARGEST_BUFFER.max(idle.size)),
            receive,
            chunk: PerStream::new(8 * BLOCK, BLOCK),
        }
    }

    /// The values of `sndbuf-size` and of `rcvbuf-size` that are used as they are.
    pub(super) fn settings(&self) -> [RangeInclusive<usize>; 2] {
        [
            SMALLEST_LIMIT..=usize::MAX,
            self.idle.count * self.idle.size..=LONGEST_QUEUE * LARGEST_BUFFER,
        ]
    }

    /// The queues that a lane would like to have on a device with these limits.
    pub(super) fn queues(buffers: Buffers, limits: DeviceLimits) -> Queues {
        let segments = limits.segments.clamp(1, MAX_SEGMENTS);
        // A large `sndbuf-size` has to fit as single blocks, beside the places kept for control.
        let blocks = buffers.send.data as usize / BLOCK;
        let queued = QUEUED_SEGMENTS.max(blocks + blocks / 8);
        Queues {
            sends: (queued / segments).clamp(DEFAULT_SENDS, LONGEST_QUEUE),
            segments,
            receives: LONGEST_QUEUE,
            receive_segments: RECEIVE_SEGMENTS,
        }
    }

    /// The memory in the buffers of an idle first lane and its session.
    pub(super) fn memory(&self, page_size: usize) -> usize {
        let chunks = self.chunk.data.max(page_size) + self.chunk.control.max(page_size);
        self.idle.count * self.idle.size + 2 * chunks
    }
}
