// SPDX-License-Identifier: GPL-2.0-only

//! The health checks that the lanes of both protocols have in common.
//!
//! A lane is *stuck* while it waits for an acknowledgement that does not come. Each protocol has its
//! own rule for when a stuck lane is closed.

use super::{
    lane::{
        LaneOps,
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
    error::PathError,
    link::{
        Ending,
        LaneEvent,
        Link, //
    },
    platform::Platform, //
};
use core::time::Duration;

impl<P: Platform, F: LaneOps<P>> Lanes<P, F> {
    /// Whether the lanes need ticks: there are several, or one is new or is draining.
    pub(super) fn need_watching(&self) -> bool {
        let is_draining = |state| matches!(state, State::Draining(_));
        self.all().nth(1).is_some()
            || (self.all()).any(|lane| is_draining(lane.state) || !lane.has_first_message())
    }

    /// Whether there is a lane that has not been stuck for longer than `limit`.
    pub(super) fn is_moving(&self, limit: Duration) -> bool {
        self.all().any(|lane| lane.stuck <= limit)
    }

    /// The index of the active lane that has been stuck for longest, and for how long. That time is
    /// zero if no lane is stuck. The result is `None` if fewer than two lanes are active, because
    /// DRBD's own timeouts judge a session's only lane.
    pub(super) fn most_stuck(&self) -> Option<(usize, Duration)> {
        self.active().nth(1)?;
        let lanes = self.active().map(|(index, lane)| (index, lane.stuck));
        lanes.max_by_key(|&(_, stuck)| stuck)
    }

    /// Closes the lanes whose ports are down, if another lane's port is up. Otherwise the lanes are
    /// kept, because a queue pair can outlast a short fault.
    pub(super) fn close_lanes_on_dead_ports(&mut self) {
        if !self.is_single() && self.active().any(|(_, lane)| !lane.link.is_port_down()) {
            let dead = self.all_mut().filter(|lane| lane.link.is_port_down());
            dead.for_each(|lane| lane.close(PathError::PortDown));
        }
    }

    /// Lets a [`TICK`] pass for each lane.
    pub(super) fn age(&mut self, timeouts: &Timeouts) {
        for lane in self.all_mut() {
            // The lane was waiting at the last tick too, so it has waited for at least a whole tick.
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
            let wait = &mut lane.wait_for_first_message;
            *wait = wait.map(|wait| wait.saturating_add(TICK));
            if *wait > Some(timeouts.attempt) {
                lane.close(PathError::Unanswered);
            }
            lane.quiet = lane.quiet.saturating_add(TICK);
            if F::awaits_ack(lane) {
                lane.stuck = lane.stuck.saturating_add(TICK);
            }
            lane.sends.short_of_mappings = false;
        }
    }

    /// Takes out a lane whose queue pair has stopped, and reports its loss. `explain` may replace the
    /// lane's error with a more exact one. Returns the lane and the error that was reported.
    pub(super) fn remove(
        &mut self,
        index: usize,
        explain: impl FnOnce(PathError) -> PathError,
    ) -> Option<(BoxedLane<P, F>, PathError)> {
        let mut lane = self.take(index)?;
        let error = explain(lane.error().unwrap_or(PathError::Closed));
        // One tick can come right after a post. Only a second tick shows that the lane was stuck.
        let was_stuck = lane.stuck > TICK;
        lane.link.note(LaneEvent::Ended(match error {
            // The close of a stuck lane is not deliberate: one of the nodes has timed out.
            PathError::Closed | PathError::Disconnected if !was_stuck => Ending::Deliberate,
            _ if F::FAILS_OVER && self.active().next().is_some() => Ending::Failover,
            _ => Ending::Failure,
        }));
        if lane.large_packets == LargePackets::Tried && was_stuck {
            lane.link.note(LaneEvent::LargePacketsLost);
        }
        lane.link.note(LaneEvent::Lost(error));
        Some((lane, error))
    }
}
