// SPDX-License-Identifier: GPL-2.0-only

//! When a path dials, and which of two crossing requests becomes its lane.
//!
//! Both nodes dial and both listen. Times are measured from any fixed point.

use crate::{
    Greeting,
    Identity,
    Refusal,
    Terms, //
};
use core::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_millis(50);

/// Where a path stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Phase {
    /// Between attempts.
    Pausing,
    /// Looking for the peer's address and a route to it.
    Resolving,
    /// Our request is on its way.
    Calling,
    /// We have accepted the peer's request.
    Answering,
    /// The path has a lane. If the peer is ours, this is the serial of the greeting that made it.
    Up(Option<u64>),
}

/// The time limits of a path.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// How long each phase of an attempt may take.
    pub patience: Duration,
    /// The longest pause between attempts.
    pub longest_pause: Duration,
}

/// What the time calls for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Due {
    /// Start an attempt: the path is now [`Phase::Resolving`].
    Dial,
    /// The attempt has taken too long. Drop it, and report [`Path::failed`].
    GiveUp,
    /// Nothing, for this long or for ever.
    Wait(Option<Duration>),
}

/// The state of one path within a session. It has at most one attempt or lane at a time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Path {
    phase: Phase,
    deadline: Duration,
    pause: Duration,
}

impl Default for Path {
    /// A path that dials at once.
    fn default() -> Self {
        Self {
            phase: Phase::Pausing,
            deadline: Duration::ZERO,
            pause: FIRST_PAUSE,
        }
    }
}

impl Path {
    /// Where the path stands.
    pub fn phase(&self) -> Phase {
        self.phase
    }

    fn enter(&mut self, phase: Phase, now: Duration, limit: Duration) {
        self.phase = phase;
        self.deadline = now.saturating_add(limit);
    }

    /// Looks at the clock.
    pub fn poll(&mut self, now: Duration, pace: Pace) -> Due {
        match self.phase {
            Phase::Up(_) => Due::Wait(None),
            _ if now < self.deadline => Due::Wait(self.deadline.checked_sub(now)),
            Phase::Pausing => {
                self.enter(Phase::Resolving, now, pace.patience);
                Due::Dial
            }
            _ => Due::GiveUp,
        }
    }

    /// The route is known, and our request is about to be sent.
    pub fn calling(&mut self, now: Duration, pace: Pace) {
        self.enter(Phase::Calling, now, pace.patience);
    }

    /// Judges the peer's request. If it is accepted, it replaces any attempt in progress.
    pub fn requested(
        &mut self,
        identity: &Identity,
        theirs: Option<&Greeting>,
        now: Duration,
        pace: Pace,
    ) -> Result<Terms, Refusal> {
        let terms = identity.agree(theirs, false)?;
        match (self.phase, theirs) {
            (Phase::Up(_), _) => return Err(Refusal::Busy),
            // The C transport never yields while it dials, so towards it we always do.
            (Phase::Calling, Some(theirs)) if identity.outranks(theirs) => {
                return Err(Refusal::Busy)
            }
            _ => self.enter(Phase::Answering, now, pace.patience),
        }
        Ok(terms)
    }

    /// Whether the peer's request shows that it has given up the lane that we still have.
    pub fn is_superseded_by(&self, identity: &Identity, theirs: Option<&Greeting>) -> bool {
        let newer = match (self.phase, theirs) {
            (Phase::Up(Some(serial)), Some(theirs)) => theirs.serial > serial,
            (Phase::Up(None), None) => true,
            _ => false,
        };
        newer && identity.agree(theirs, false).is_ok()
    }

    /// The attempt has become a lane. `theirs` is the greeting of the peer's request or reply.
    pub fn established(&mut self, theirs: Option<&Greeting>) {
        self.phase = Phase::Up(theirs.map(|theirs| theirs.serial));
    }

    /// The attempt or lane is gone, for whatever reason. The pause before the next attempt doubles
    /// each time, and `random` shortens it by up to half, so that two nodes fall out of step.
    pub fn failed(&mut self, now: Duration, pace: Pace, random: u8) {
        if let Phase::Up(_) = self.phase {
            self.pause = FIRST_PAUSE;
        }
        self.pause = self.pause.saturating_mul(2).min(pace.longest_pause);
        let jitter = self.pause / 512 * u32::from(random);
        self.enter(Phase::Pausing, now, self.pause - jitter);
    }
}
