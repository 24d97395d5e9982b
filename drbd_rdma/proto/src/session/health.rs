// SPDX-License-Identifier: GPL-2.0-only

//! When a lane is given up.
//!
//! Between our own nodes a lane is only judged against another. If all are stuck, the peer or the
//! whole network is, and it is for DRBD's own timeouts to decide.

use super::{
    lane::{
        Flow,
        LargePackets,
        State, //
    },
    lanes::{
        BoxedLane,
        Lanes, //
    }, //
};
use crate::{
    config::timeouts::{
        Timeouts,
        TICK, //
    },
    driver::{
        Driver,
        Ending,
        LaneEvent,
        Link, //
    },
    error::PathError, //
};
use core::time::Duration;

/// For how long a stream has lacked the same thing, while later ones have come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Gap(Option<(u64, Duration)>);

impl Gap {
    /// Lets a tick pass, in which this was `missing`, and tells for how long it has been.
    pub(super) fn age(&mut self, missing: Option<u64>) -> Duration {
        self.0 = missing.map(|missing| match self.0 {
            Some((same, age)) if same == missing => (missing, age.saturating_add(TICK)),
            _ => (missing, TICK),
        });
        self.0.map_or(Duration::ZERO, |(_, age)| age)
    }
}

impl<D: Driver, F: Flow<D>> Lanes<D, F> {
    /// Whether there is more than one lane, or one that is new or on its way out. Each needs ticks.
    pub(super) fn need_watching(&self) -> bool {
        let draining = |state| matches!(state, State::Draining(_));
        self.all().nth(1).is_some()
            || (self.all()).any(|lane| draining(lane.state) || !lane.is_understood())
    }

    /// Whether any lane has been stuck for no longer than `limit`.
    pub(super) fn is_moving(&self, limit: Duration) -> bool {
        self.all().any(|lane| lane.stuck <= limit)
    }

    /// Gives up the lanes whose devices know them to be cut, if there is another. The last is kept,
    /// since it may well outlast the fault.
    pub(super) fn leave_cut_lanes(&mut self) {
        if self.all().nth(1).is_some() && self.active().any(|(_, lane)| !lane.link.is_cut()) {
            let cut = self.all_mut().filter(|lane| lane.link.is_cut());
            cut.for_each(|lane| lane.close(PathError::PortDown));
        }
    }

    /// Lets a [`TICK`] pass.
    pub(super) fn age(&mut self, timeouts: &Timeouts) {
        for lane in self.all_mut() {
            // What was awaited at the last tick, too, has been for at least a whole one.
            if !lane.stuck.is_zero() {
                lane.link.note(LaneEvent::Stuck(lane.stuck));
            }
            match lane.state {
                State::Draining(left) if left > TICK && lane.sends.len() > 0 => {
                    lane.state = State::Draining(left - TICK)
                }
                State::Draining(_) => lane.close(PathError::Closed),
                State::Active | State::Closing => {}
            }
            // The peer may be another program. Soft-iWARP can also overlook a first message.
            lane.unheard = lane.unheard.map(|span| span.saturating_add(TICK));
            if lane.unheard > Some(timeouts.attempt) {
                lane.close(PathError::Unanswered);
            }
            lane.quiet = lane.quiet.saturating_add(TICK);
            if F::awaits(lane) {
                lane.stuck = lane.stuck.saturating_add(TICK);
            }
            lane.sends.short_of_mappings = false;
            F::confirm(lane);
        }
    }

    /// Closes a lane that has been silent for too long, and orders the probes that will tell. A
    /// lane gets one after it has been `idle`.
    pub(super) fn close_silent_lane(
        &mut self,
        timeouts: &Timeouts,
        idle: Duration,
        failover: bool,
    ) {
        let silent = self.find_silent_lane(timeouts, idle, failover);
        if let Some(lane) = silent.and_then(|index| self.get_mut(index)) {
            lane.close(PathError::Silent);
        }
    }

    fn find_silent_lane(
        &mut self,
        timeouts: &Timeouts,
        idle: Duration,
        failover: bool,
    ) -> Option<usize> {
        self.active().nth(1)?;
        let lanes = self.active().map(|(index, lane)| (index, lane.stuck));
        let (worst, stuck) = lanes.max_by_key(|&(_, stuck)| stuck)?;
        if !failover {
            // Giving up a lane to the C transport ends the session, so it gets as long as a gap.
            // It cannot be left to DRBD: its pings pass on the other lane, while data waits for ever.
            return (stuck > timeouts.gap).then_some(worst);
        }

        // An idle lane is probed now and then, and on every tick once another has been stuck for
        // a whole one.
        self.all_mut()
            .filter(|lane| stuck > TICK || lane.quiet >= idle)
            .for_each(F::probe);
        // Another lane must have worked in the second half of the wait. One that fell silent soon
        // after the first has probably met the same fault.
        let alternative = self.active().any(|(_, lane)| lane.quiet <= stuck / 2);
        (stuck > timeouts.silence && alternative).then_some(worst)
    }

    /// Takes out a lane whose queue pair has stopped, and reports its loss, with the reason that
    /// `explain` makes of its error. Only with `failover` can another take over.
    pub(super) fn remove(
        &mut self,
        index: usize,
        failover: bool,
        explain: impl FnOnce(PathError) -> PathError,
    ) -> Option<(BoxedLane<D, F>, PathError)> {
        let mut lane = self.take(index)?;
        let error = explain(lane.error().unwrap_or(PathError::Closed));
        // One tick can pass right after a post. Only a second shows that the lane was stuck.
        let stuck = lane.stuck > TICK;
        lane.link.note(LaneEvent::Ended(match error {
            // Either node also closes what has timed out.
            PathError::Closed | PathError::Disconnected if !stuck => Ending::Deliberate,
            _ if failover && self.active().next().is_some() => Ending::Failover,
            _ => Ending::Failure,
        }));
        lane.link.note(LaneEvent::Diagnosis(error));
        if lane.large_packets == LargePackets::Tried && stuck {
            lane.link
                .note(LaneEvent::Diagnosis(PathError::LargePacketsLost));
        }
        lane.link.note(LaneEvent::Lost(error));
        Some((lane, error))
    }
}
