// SPDX-License-Identifier: GPL-2.0-only

//! Whether a lane keeps up with the others.
//!
//! A stream is read in order, so a lane that stalls holds up what the others have delivered, however
//! little it is given. One whose answers are late again and again therefore gets no data at all.
//!
//! ```text
//! Well --late answers--> Resting --a rest, and a timely answer--> OnTrial --many more--> Well
//!                           ^                                        |
//!                           +---- a late one: twice the rest --------+
//! ```

use super::window::Trip;
use crate::{
    driver::LaneEvent,
    error::PathError, //
};

/// What a late answer adds to a lane's blame, of which each tick takes off one.
const BLAME: u8 = 4;

/// The most blame that is forgiven: two late answers at once, which a busy host can cause.
const FORGIVEN: u8 = 2 * BLAME;

/// The first rest and the longest, in ticks. A trial that fails costs a stall, and a window that is
/// repeated again and again, so they must be rare.
const FIRST_REST: u8 = 40;
const LONGEST_REST: u8 = 240;

/// The points that end a trial. A timely answer is worth one, and more if it has come behind much data.
const ENOUGH: u8 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Phase {
    Well { blame: u8 },
    Resting { rest: u8, left: u8 },
    OnTrial { rest: u8, points: u8 },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Standing {
    phase: Phase,
    reported: bool,
}

impl Standing {
    pub(super) fn new() -> Self {
        Self {
            phase: Phase::Well { blame: 0 },
            reported: false,
        }
    }

    pub(super) fn is_well(&self) -> bool {
        matches!(self.phase, Phase::Well { .. })
    }

    pub(super) fn is_blameless(&self) -> bool {
        self.phase == Phase::Well { blame: 0 }
    }

    pub(super) fn is_resting(&self) -> bool {
        matches!(self.phase, Phase::Resting { .. })
    }

    pub(super) fn is_reported(&self) -> bool {
        self.reported
    }

    pub(super) fn tick(&mut self) {
        if let Phase::Well { blame: count } | Phase::Resting { left: count, .. } = &mut self.phase {
            *count = count.saturating_sub(1);
        }
    }

    /// An answer is overdue, or has come late. Returns whether that starts a rest.
    pub(super) fn blame(&mut self) -> bool {
        let rest = match &mut self.phase {
            Phase::Well { blame } if *blame + BLAME <= FORGIVEN => {
                *blame += BLAME;
                return false;
            }
            Phase::Well { .. } => FIRST_REST,
            Phase::OnTrial { rest, .. } => rest.saturating_mul(2).min(LONGEST_REST),
            Phase::Resting { .. } => return false,
        };
        self.phase = Phase::Resting { rest, left: rest };
        true
    }

    /// What the successor of a lane that has been lost starts out with, unless nothing was amiss.
    pub(super) fn legacy(&self, error: PathError) -> Option<Self> {
        let mut next = (!self.is_blameless()).then(|| self.clone())?;
        while !next.is_resting() {
            next.blame();
        }
        next.reported |= error == PathError::Silent;
        Some(next)
    }

    /// Whether it rests, and has some of that left.
    pub(super) fn has_rest_left(&self) -> bool {
        matches!(self.phase, Phase::Resting { left: 1.., .. })
    }

    /// Ends a rest early, because no other lane does any better.
    pub(super) fn recall(&mut self) {
        if let Phase::Resting { rest, .. } = self.phase {
            self.phase = Phase::OnTrial { rest, points: 0 };
        }
    }

    /// An answer has come late. Only that is reported: a lane without any is soon closed as silent.
    pub(super) fn report(&mut self, trip: Trip) -> Option<LaneEvent> {
        let news = self.is_resting() && !self.reported;
        self.reported |= news;
        news.then_some(LaneEvent::Lagging(trip.took))
    }

    /// An answer has come in time.
    pub(super) fn praise(&mut self, trip: Trip) -> Option<LaneEvent> {
        match &mut self.phase {
            Phase::Resting { left: 0, .. } => self.recall(),
            Phase::OnTrial { points, .. } if *points < ENOUGH => {
                *points += 1 + (trip.ahead >> 15).min(7) as u8
            }
            Phase::OnTrial { .. } => {
                let was_reported = core::mem::replace(self, Self::new()).reported;
                return was_reported.then_some(LaneEvent::Recovered);
            }
            Phase::Well { .. } | Phase::Resting { .. } => {}
        }
        None
    }
}
