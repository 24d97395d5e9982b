// SPDX-License-Identifier: GPL-2.0-only

//! Whether a lane keeps up with the other lanes.
//!
//! The peer reads a stream in order. So a lane that stalls also holds up the data that the other lanes
//! have delivered, however little data it is given. A lane that is late three times in a short period
//! therefore gets no data for a while. That time is the lane's *backoff*. The lane still carries
//! control messages and probes. It gets no data even if the other lanes have no credits, unless every
//! active lane that has an RTT sample is in a backoff.
//!
//! `lateness` decides whether an acknowledgement is late. An overdue request counts as late at each
//! tick. `lateness` also ends a backoff early, if another lane starts a backoff and this lane is the
//! fastest alternative. The labels below count acknowledgements.
//!
//! ```text
//! Healthy --three late--> Backoff --time is up, and one in time--> OnTrial --many in time--> Healthy
//!                            ^                                        |
//!                            +------one late: twice the backoff-------+
//! ```

use super::rtt::RttSample;
use crate::{
    error::PathError,
    link::LaneEvent, //
};

/// What a late acknowledgement adds to a healthy lane's penalty. Each tick takes off one.
const PENALTY: u8 = 4;

/// The highest penalty of a healthy lane. It allows two late acknowledgements at once, which a busy
/// host can cause.
const MAX_PENALTY: u8 = 2 * PENALTY;

/// The first backoff and the longest, in ticks: 10 and 60 seconds. Trials must be rare, because each
/// trial that fails stalls the stream, and has a window of data sent again.
const FIRST_BACKOFF: u8 = 40;
const LONGEST_BACKOFF: u8 = 240;

/// The points with which a lane passes its trial.
const POINTS_TO_PASS: u8 = 64;

/// The points for an acknowledgement that has come in time: one, and one more for each 32 KiB that were
/// in flight, because much data tests a lane better. The limit makes a trial last at least 9 samples.
fn points_for(sample: &RttSample) -> u8 {
    1 + (sample.in_flight.bytes / (32 << 10)).min(7) as u8
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Phase {
    Healthy {
        penalty: u8,
    },
    /// The lane gets no data. The whole backoff has `length` ticks. When no ticks are left, the lane
    /// stays in this phase until an acknowledgement comes in time.
    Backoff {
        length: u8,
        ticks_left: u8,
    },
    /// The lane gets data again, after a backoff of `last_backoff` ticks.
    OnTrial {
        last_backoff: u8,
        points: u8,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Lag {
    phase: Phase,
    /// The log has said that the lane lags or is silent, and has not yet said that it has recovered.
    reported: bool,
}

impl Lag {
    pub(super) fn new() -> Self {
        Self {
            phase: Phase::Healthy { penalty: 0 },
            reported: false,
        }
    }

    pub(super) fn is_healthy(&self) -> bool {
        matches!(self.phase, Phase::Healthy { .. })
    }

    /// Whether the lane is not healthy, or has had a late acknowledgement in the last few ticks.
    pub(super) fn is_suspect(&self) -> bool {
        self.phase != Phase::Healthy { penalty: 0 }
    }

    pub(super) fn is_in_backoff(&self) -> bool {
        matches!(self.phase, Phase::Backoff { .. })
    }

    pub(super) fn is_on_trial(&self) -> bool {
        matches!(self.phase, Phase::OnTrial { .. })
    }

    pub(super) fn has_backoff_left(&self) -> bool {
        matches!(
            self.phase,
            Phase::Backoff {
                ticks_left: 1..,
                ..
            }
        )
    }

    pub(super) fn is_reported(&self) -> bool {
        self.reported
    }

    pub(super) fn tick(&mut self) {
        if let Phase::Healthy { penalty: count }
        | Phase::Backoff {
            ticks_left: count, ..
        } = &mut self.phase
        {
            *count = count.saturating_sub(1);
        }
    }

    /// An acknowledgement has come late, or is overdue, but a host may have stalled. That counts against
    /// a healthy lane too, but it never starts a backoff.
    pub(super) fn on_perhaps_late(&mut self) {
        if let Phase::Healthy { penalty } = &mut self.phase {
            *penalty = (*penalty + PENALTY).min(MAX_PENALTY);
        }
    }

    /// An acknowledgement has come late, or is overdue. Returns whether that starts a backoff.
    pub(super) fn on_late(&mut self) -> bool {
        let length = match &mut self.phase {
            Phase::Healthy { penalty } if *penalty + PENALTY <= MAX_PENALTY => {
                *penalty += PENALTY;
                return false;
            }
            Phase::Healthy { .. } => FIRST_BACKOFF,
            Phase::OnTrial { last_backoff, .. } => {
                last_backoff.saturating_mul(2).min(LONGEST_BACKOFF)
            }
            Phase::Backoff { .. } => return false,
        };
        self.phase = Phase::Backoff {
            length,
            ticks_left: length,
        };
        true
    }

    /// The event to log after a late acknowledgement has arrived, if the lane's backoff has not been
    /// logged. A lane with no acknowledgements at all is not reported here: it is soon closed as silent.
    pub(super) fn report(&mut self, sample: &RttSample) -> Option<LaneEvent> {
        let is_new = self.is_in_backoff() && !self.reported;
        self.reported |= is_new;
        is_new.then_some(LaneEvent::Lagging(sample.rtt))
    }

    /// An acknowledgement has come in time. Returns the event to log, if there is one.
    pub(super) fn on_timely(&mut self, sample: &RttSample) -> Option<LaneEvent> {
        match &mut self.phase {
            Phase::Backoff { ticks_left: 0, .. } => self.start_trial(),
            Phase::OnTrial { points, .. } if *points < POINTS_TO_PASS => {
                *points += points_for(sample)
            }
            Phase::OnTrial { .. } => return self.recover(),
            Phase::Healthy { .. } | Phase::Backoff { .. } => {}
        }
        None
    }

    /// Makes the lane healthy. Returns the event to log, if there is one.
    pub(super) fn recover(&mut self) -> Option<LaneEvent> {
        let was_reported = core::mem::replace(self, Self::new()).reported;
        was_reported.then_some(LaneEvent::Recovered)
    }

    /// Ends the backoff, if the lane is in one.
    pub(super) fn start_trial(&mut self) {
        if let Phase::Backoff { length, .. } = self.phase {
            self.phase = Phase::OnTrial {
                last_backoff: length,
                points: 0,
            };
        }
    }

    /// This lane has been lost with `error`. If it was suspect, returns the backoff for its successor:
    /// the remainder of its own backoff, or else a new one.
    pub(super) fn for_successor(&self, error: PathError) -> Option<Self> {
        let mut next = self.is_suspect().then(|| self.clone())?;
        while !next.is_in_backoff() {
            next.on_late();
        }
        next.reported |= error == PathError::Silent;
        Some(next)
    }
}
