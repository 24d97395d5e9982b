// SPDX-License-Identifier: GPL-2.0-only

//! A lane's window: how many bytes it may have in flight.
//!
//! This is a send window, like TCP's congestion window. `pool` has the receive buffers. The bytes of
//! both streams count as in flight, but a full window stops only data.
//!
//! A window that is too small leaves a long link idle. A window that is too large makes messages queue,
//! and DRBD's pings and acknowledgements queue with them, because control and data share the queue pair.
//! So each sample of the RTT sets a new size, as in FAST TCP:
//!
//! ```text
//! window = 2 * window * base RTT / RTT + a few messages
//! ```
//!
//! While nothing queues, a full window at least doubles with each sample, up to its limit. On a full link,
//! `window / RTT` is the link's rate. So the window settles at twice the bandwidth-delay product, which
//! is also BBR's bound, plus those few messages.
//!
//! Both directions of a lane have the same RTT, because an acknowledgement queues behind the peer's
//! data. So their rates are in proportion to their windows. The formula cannot tell the peer's queue
//! from ours, so it would keep a small window small. Therefore a full window also grows to nearly the
//! size of the peer's.

use super::{
    in_flight::InFlight,
    rtt::{
        scale,
        RttEstimator,
        RttSample, //
    }, //
};
use crate::config::native::NativePlan;

/// The "few messages" in the formula are five of the largest.
const SPARE: usize = 640 << 10;

/// A lane acknowledges without a request when this many bytes have arrived. The other half of the
/// peer's [`SPARE`] keeps the link busy meanwhile.
pub(super) const ACK_INTERVAL: usize = SPARE / 2;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Window {
    size: usize,
    /// The window was full at least once since the last sample of the RTT.
    was_full: bool,
    /// The last sample has called for less than half of the window.
    was_far_too_large: bool,
}

impl Window {
    pub(super) fn new(plan: &NativePlan) -> Self {
        Self {
            size: plan.first_window,
            was_full: false,
            was_far_too_large: false,
        }
    }

    pub(super) fn size(&self) -> usize {
        self.size
    }

    /// How many more bytes may be sent. The last message may go beyond that.
    pub(super) fn room(&self, in_flight: &InFlight) -> usize {
        self.size.saturating_sub(in_flight.get().bytes as usize)
    }

    /// A message has been staged, and `in_flight` already counts it.
    pub(super) fn on_sent(&mut self, in_flight: &InFlight) {
        self.was_full |= self.room(in_flight) == 0;
    }

    /// `rtt` has just taken `sample`, which had data in flight.
    pub(super) fn on_sample(&mut self, sample: &RttSample, rtt: &RttEstimator, plan: &NativePlan) {
        let base = rtt.base().unwrap_or_default();
        let formula = |used, empty_rtt| 2 * scale(used, empty_rtt, sample.rtt) + SPARE;
        // The peer's bytes in one RTT are an estimate of its window. We take a little less, or else two
        // large windows would keep each other large.
        let peers = sample.peer_bytes - sample.peer_bytes / 32;
        // Following the peer is of no use if most of the queue is in our own direction.
        let peers_queue = rtt.peers_part(sample);
        let most_useful = |used| formula(used, base.saturating_add(peers_queue));
        let target = |used| formula(used, base).max(peers.min(most_useful(used)));
        let wanted = if core::mem::take(&mut self.was_full) {
            target(self.size)
        } else if sample.rtt / 2 > base && sample.in_flight.bytes as usize > SPARE {
            // A window that was not full cannot grow. It can still shrink, if much data has queued.
            target(sample.in_flight.bytes as usize).min(self.size)
        } else {
            self.size
        };
        // One slow sample can be a stall, so it takes off no more than a quarter. After a sample that has
        // called for less than half, the next one is believed. Smaller swings are usual if both nodes
        // write, and following them would starve one direction.
        let least = self.size - self.size / 4;
        let is_confirmed = core::mem::replace(&mut self.was_far_too_large, wanted < self.size / 2);
        let size = if is_confirmed {
            wanted
        } else {
            wanted.max(least)
        };
        self.size = size.min(plan.unacknowledged.data);
    }
}
