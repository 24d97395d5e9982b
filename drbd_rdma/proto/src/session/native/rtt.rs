// SPDX-License-Identifier: GPL-2.0-only

//! Estimates a lane's round-trip time (RTT) from its acknowledgement requests.
//!
//! The model of a lane is a fixed delay followed by a queue:
//!
//! ```text
//! RTT = base RTT + bytes in flight * time per byte
//! ```
//!
//! That is a line through two measured points. Requests with no data before them give the *base RTT*.
//! The other requests give an average queueing delay, and the average load at which it was measured.
//!
//! An acknowledgement also queues behind the data that the peer sends. That delays none of our data,
//! so the model leaves it out. The completion of the request's send tells the two queues apart, because
//! the peer's device acknowledges a packet ahead of any queue. On iWARP, a send completes before it has
//! arrived, so a part of our own queue is left out too while the peer sends data.
//!
//! `window` compares a sample with the base RTT to see whether messages queue. `balance` uses the line
//! to predict which lane delivers first.

use crate::wire::{
    native::Counts,
    BLOCK, //
};
use core::time::Duration;

/// The time from an acknowledgement request to its acknowledgement, and what may have delayed it.
#[derive(Clone, Copy, Debug)]
pub(super) struct RttSample {
    pub(super) rtt: Duration,
    /// What the lane had in flight when it sent the request, the request included.
    pub(super) in_flight: Counts,
    /// None of those messages had data. So the request had almost nothing of ours to queue behind.
    pub(super) was_alone: bool,
    /// The part of `rtt` until the request's send completed.
    pub(super) until_completion: Duration,
    /// The data bytes that have arrived on the lane in this time.
    pub(super) peer_bytes: usize,
    /// The longest part of `rtt` in which no other lane has heard from the peer.
    pub(super) longest_silence: Duration,
}

/// Times are counted in nanoseconds here, because arithmetic on a [`Duration`] takes many instructions.
fn nanos(span: Duration) -> u64 {
    span.as_nanos() as u64
}

/// The moving average of RFC 6298, section 2, in which a new sample has a weight of one in `parts`.
fn smooth(average: u64, sample: u64, parts: u64) -> u64 {
    average - average / parts + sample / parts
}

/// `bytes * part / whole` for two spans of time, but no more than `bytes`.
pub(super) fn scale(bytes: usize, part: Duration, whole: Duration) -> usize {
    let scaled = (bytes as u64).saturating_mul(nanos(part));
    (scaled.checked_div(nanos(whole))).map_or(bytes, |scaled| scaled.min(bytes as u64) as usize)
}

/// The averages of the samples that had data in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Load {
    bytes: u64,
    /// The part of the RTT above the base RTT.
    queueing: u64,
    /// By how much a sample differs from its prediction, like RTTVAR in RFC 6298.
    error: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct RttEstimator {
    /// The RTT of the idle lane. It is `None` before the first sample.
    base: Option<Duration>,
    /// The RTT of the latest request that was sent with no data in flight.
    latest_alone: Duration,
    /// The time from a request's completion to its acknowledgement, when the lane was last idle.
    after_completion: Duration,
    latest: Duration,
    smoothed: u64,
    load: Option<Load>,
    shows_queueing: bool,
}

impl RttEstimator {
    pub(super) fn base(&self) -> Option<Duration> {
        self.base
    }

    pub(super) fn smoothed(&self) -> Option<Duration> {
        self.base.and(Some(Duration::from_nanos(self.smoothed)))
    }

    pub(super) fn latest(&self) -> Option<Duration> {
        self.base.and(Some(self.latest))
    }

    /// The RTT that `sample` would have had without the peer's data. Less than a block of that, such as
    /// the requests of a resync, is ignored.
    pub(super) fn own_part(&self, sample: &RttSample) -> Duration {
        match sample.peer_bytes {
            ..BLOCK => sample.rtt,
            _ => (sample
                .until_completion
                .saturating_add(self.after_completion))
            .min(sample.rtt),
        }
    }

    /// The time for which `sample` has waited behind the peer's data.
    pub(super) fn peers_part(&self, sample: &RttSample) -> Duration {
        sample.rtt - self.own_part(sample)
    }

    pub(super) fn update(&mut self, sample: &RttSample) {
        if self.base.is_none() || (sample.was_alone && sample.peer_bytes < BLOCK) {
            self.after_completion = sample.rtt.saturating_sub(sample.until_completion);
        }
        let rtt = self.own_part(sample);
        if self.base.is_none() {
            (self.latest_alone, self.smoothed) = (rtt, nanos(rtt));
        }
        // A route can become longer. But one slow sample can be a stall, so it takes two in a row to
        // raise the base RTT.
        let base = if sample.was_alone {
            rtt.min(core::mem::replace(&mut self.latest_alone, rtt))
        } else {
            let base = rtt.min(self.base.unwrap_or(rtt));
            self.load = Some(self.next_load(sample.in_flight.bytes, rtt - base));
            base
        };
        self.after_completion = self.after_completion.min(base);
        (self.base, self.latest) = (Some(base), sample.rtt);
        self.smoothed = smooth(self.smoothed, nanos(sample.rtt), 8);
        self.shows_queueing = rtt - base > base / 2;
    }

    fn next_load(&self, bytes: u32, queueing: Duration) -> Load {
        let error = nanos(self.queueing(bytes).unwrap_or(queueing).abs_diff(queueing));
        // The delay of a tiny message is noise, which must not be multiplied by thousands.
        let (bytes, queueing) = (u64::from(bytes).max(BLOCK as u64), nanos(queueing));
        let Some(load) = self.load else {
            return Load {
                bytes,
                queueing,
                error,
            };
        };
        Load {
            bytes: smooth(load.bytes, bytes, 4),
            queueing: smooth(load.queueing, queueing, 4),
            error: smooth(load.error, error, 4),
        }
    }

    /// Whether the lane has a sample with data, which says something about its rate.
    pub(super) fn knows_rate(&self) -> bool {
        self.load.is_some()
    }

    /// Whether the lane has been measured with a load that is comparable to `bytes`.
    pub(super) fn has_carried(&self, bytes: u32) -> bool {
        self.load
            .is_some_and(|load| load.bytes >= u64::from(bytes / 4))
    }

    /// Forgets the lane's rate, because it may have changed since it was measured.
    pub(super) fn forget_rate(&mut self) {
        self.load = None;
    }

    /// The time that `bytes` in flight add to the base RTT, if the lane's rate is known.
    fn queueing(&self, bytes: u32) -> Option<Duration> {
        let load = self.load?;
        let total = load.queueing.saturating_mul(bytes.into());
        total.checked_div(load.bytes).map(Duration::from_nanos)
    }

    /// The RTT to expect with `bytes` in flight. A lane whose rate is unknown is assumed to be
    /// infinitely fast.
    pub(super) fn predict(&self, bytes: u32) -> Duration {
        self.predict_at_rate_of(self, bytes)
    }

    /// The RTT to expect if this lane had the rate of `other`.
    pub(super) fn predict_at_rate_of(&self, other: &Self, bytes: u32) -> Duration {
        (self.base.unwrap_or_default()).saturating_add(other.queueing(bytes).unwrap_or_default())
    }

    /// The bytes that the lane carries in one base RTT: its bandwidth-delay product, if it is full.
    pub(super) fn bytes_per_base_rtt(&self) -> usize {
        let (load, base) = (self.load, self.base.unwrap_or_default());
        load.map_or(0, |load| {
            scale(load.bytes as usize, base, self.predict(load.bytes as u32))
        })
    }

    /// By how much the recent predictions have been wrong.
    pub(super) fn error(&self) -> Duration {
        Duration::from_nanos(self.load.map_or(0, |load| load.error))
    }

    /// Whether our own queues have added more than half of the base RTT to the latest sample.
    pub(super) fn shows_queueing(&self) -> bool {
        self.shows_queueing
    }
}
