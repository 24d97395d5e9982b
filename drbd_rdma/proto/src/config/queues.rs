// SPDX-License-Identifier: GPL-2.0-only

//! The sizes of a queue pair, and what a device allows.

/// The most lanes that a session can have.
pub const MAX_LANES: usize = 8;

/// The length of a send queue with default settings. Drivers add one place and round up to a power of
/// two, so one more would double what the driver allocates.
pub(super) const DEFAULT_SENDS: usize = 127;

/// The limits of a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeviceLimits {
    /// The most work requests in a send queue or a receive queue.
    pub requests: usize,
    /// The most segments in a send.
    pub segments: usize,
    /// The most segments in a receive.
    pub receive_segments: usize,
}

impl DeviceLimits {
    /// No limits.
    pub const NONE: Self = Self {
        requests: usize::MAX,
        segments: usize::MAX,
        receive_segments: usize::MAX,
    };

    /// The smallest device that can carry a lane. A plain lane needs two windows of 8 buffers and two
    /// more places. A native message needs one segment for its bulk and one for its trailer.
    pub const LEAST: Self = Self {
        requests: 18,
        segments: 2,
        receive_segments: 1,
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
    /// The most segments in a receive.
    pub receive_segments: usize,
}

impl Queues {
    /// Queues that are large enough for both `self` and `other`.
    pub(super) fn covering(self, other: Self) -> Self {
        Self {
            sends: self.sends.max(other.sends),
            segments: self.segments.max(other.segments),
            receives: self.receives.max(other.receives),
            receive_segments: self.receive_segments.max(other.receive_segments),
        }
    }

    /// As much of these queues as a device allows.
    pub(super) fn within(self, limits: DeviceLimits) -> Self {
        Self {
            sends: self.sends.min(limits.requests),
            segments: self.segments.min(limits.segments),
            receives: self.receives.min(limits.requests),
            receive_segments: self.receive_segments.min(limits.receive_segments.max(1)),
        }
    }
}
