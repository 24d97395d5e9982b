// SPDX-License-Identifier: GPL-2.0-only

//! When a busy lane measures its base RTT again.
//!
//! Under load, a route that has become longer looks like a queue. The window would shrink, and small
//! writes would wait for each other. So a lane that seems to queue sometimes *drains*, like BBR's
//! ProbeRTT: it sends no data until all its data has been acknowledged. It then sends an empty request,
//! and goes on at once. That leaves the link idle for one base RTT, plus any time that the
//! acknowledgement waits behind the peer's data.

use super::rtt::{
    RttEstimator,
    RttSample, //
};
use core::time::Duration;

/// Draining leaves the link idle for some time. A lane drains when its samples have shown a queue for
/// this many times that long. So a steady load loses less than 1 %.
const PATIENCE: u32 = 128;

/// It also waits for this many samples. On a slow link, one sample can take hundreds of base RTTs.
const SAMPLES: u8 = 16;

/// A lane drains at once if a sample shows a queue, and is over this many times as long as predicted.
const SURPRISE: u32 = 4;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum BaseCheck {
    /// The latest samples in a row that have shown a queue: their number, and their sum.
    Waiting(u8, Duration),
    Draining,
}

impl BaseCheck {
    pub(super) const NOT_DUE: Self = Self::Waiting(0, Duration::ZERO);

    pub(super) fn is_draining(&self) -> bool {
        matches!(self, Self::Draining)
    }

    /// `rtt` has just taken `sample`, for which it had `predicted` this RTT.
    pub(super) fn on_sample(
        &mut self,
        sample: &RttSample,
        predicted: Duration,
        rtt: &RttEstimator,
    ) {
        let Self::Waiting(count, sum) = self else {
            return;
        };
        let measured = rtt.own_part(sample);
        (*count, *sum) = (count.saturating_add(1), sum.saturating_add(sample.rtt));
        let cost = (rtt.base().unwrap_or_default()).saturating_add(rtt.peers_part(sample));
        let is_due = (*count >= SAMPLES && *sum / PATIENCE >= cost)
            || measured / SURPRISE > predicted
            // The base RTT rises only if a second sample confirms this one.
            || sample.was_alone;
        if !rtt.shows_queueing() {
            *self = Self::NOT_DUE;
        } else if is_due {
            *self = Self::Draining;
        }
    }
}
