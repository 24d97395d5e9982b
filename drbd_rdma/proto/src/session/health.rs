// SPDX-License-Identifier: GPL-2.0-only

//! When a lane is given up, and what its loss means for the session.
//!
//! Between our own nodes a lane is only judged against another. If all are stuck, the peer or the
//! whole network is, and it is for DRBD's own timeouts to decide.

use super::{
    lane::State,
    streams::Streams,
    End, //
};
use crate::{
    config::timeouts::{
        Timeouts,
        TICK, //
    },
    driver::{
        Driver,
        LaneEvent,
        Link, //
    },
    error::PathError,
    stream::Stream, //
};
use core::time::Duration;

impl<D: Driver> Streams<D> {
    /// Whether [`Self::tick`] has nothing to watch. With two lanes it always has.
    pub(super) fn is_idle(&self) -> bool {
        let mut lanes = self.all_lanes();
        self.is_flushed()
            && !Stream::BOTH
                .iter()
                .any(|&stream| self.incoming[stream].has_gap())
            && (lanes.next())
                .is_none_or(|lane| lane.queued() == 0 && !matches!(lane.state, State::Draining(_)))
            && lanes.next().is_none()
    }

    /// Whether any lane has been stuck for no longer than `limit`.
    pub(super) fn is_moving(&self, limit: Duration) -> bool {
        self.all_lanes().any(|lane| lane.stuck <= limit)
    }

    /// Lets a [`TICK`] pass, and tells whether that ends the session.
    pub(super) fn tick(&mut self, timeouts: &Timeouts) -> Option<End> {
        // Should DRBD wait for an answer while it is corked, this is what gets the question out.
        self.held = false;
        self.age_lanes();
        if Stream::BOTH
            .iter()
            .any(|&stream| self.incoming[stream].age_gap(TICK) > timeouts.gap)
        {
            self.close_lanes(PathError::Gap);
            return Some(End::Failed);
        }
        let silent = self.find_silent_lane(timeouts)?;
        self.lane_mut(silent)?.close(PathError::Silent);
        None
    }

    fn age_lanes(&mut self) {
        let data_waits = self.outgoing.data.first_unsent().is_some();
        for lane in self.all_lanes_mut() {
            if data_waits && !lane.credits.can_send(Stream::Data) {
                lane.link.note(LaneEvent::Starved(TICK));
            }
            // A send that was waiting at the last tick, too, has waited for at least a whole one.
            if !lane.stuck.is_zero() {
                lane.link.note(LaneEvent::Stuck(lane.stuck));
            }
            match lane.state {
                State::Draining(left) if left > TICK && lane.queued() > 0 => {
                    lane.state = State::Draining(left - TICK)
                }
                State::Draining(_) => lane.close(PathError::Closed),
                State::Active | State::Closing => {}
            }
            lane.ask_for_completions();
            lane.quiet = lane.quiet.saturating_add(TICK);
            if lane.awaits_completion() {
                lane.stuck = lane.stuck.saturating_add(TICK);
            }
        }
    }

    /// The index of a lane that should be given up. This also orders the probes that will tell.
    fn find_silent_lane(&mut self, timeouts: &Timeouts) -> Option<usize> {
        self.active_lanes().nth(1)?;
        let lanes = self.active_lanes().map(|(index, lane)| (index, lane.stuck));
        let (worst, stuck) = lanes.max_by_key(|&(_, stuck)| stuck)?;
        if !self.plan.failover {
            // Giving up a lane to the C transport ends the session, so it gets as long as a gap.
            // It cannot be left to DRBD: its pings pass on the other lane, while data waits for ever.
            return (stuck > timeouts.gap).then_some(worst);
        }

        // An idle lane is probed now and then, and on every tick once another has been stuck for
        // a whole one.
        for lane in self.all_lanes_mut() {
            lane.signal_due |=
                lane.queued() == 0 && (stuck > TICK || lane.quiet >= timeouts.silence);
        }
        // Another lane must have worked in the second half of the wait. One that fell silent soon
        // after the first has probably met the same fault.
        let alternative = self.active_lanes().any(|(_, lane)| lane.quiet <= stuck / 2);
        (stuck > timeouts.silence && alternative).then_some(worst)
    }

    /// Drops a lane whose queue pair has stopped, and tells whether that ends the session.
    ///
    /// Only now may its messages be sent again: until then, the device could still complete them.
    pub(super) fn remove_lane(&mut self, index: usize) -> Option<End> {
        let mut lane = self.lanes.get_mut(index)?.take()?;
        let error = lane.error().unwrap_or(PathError::Closed);
        lane.link.note(LaneEvent::Diagnosis(error));
        // One tick can pass right after a post. Only a second shows that the lane was stuck.
        if lane.suspects_mtu() && lane.stuck > TICK {
            lane.link
                .note(LaneEvent::Diagnosis(PathError::LargePacketsLost));
        }
        lane.link.note(LaneEvent::Lost(error));

        let recalled = Stream::BOTH.map(|stream| self.outgoing[stream].recall(index));
        let last = self.all_lanes().next().is_none();
        if last && !(self.plan.failover && error.is_transient()) {
            Some(if error == PathError::Disconnected {
                End::ByPeer
            } else {
                End::Failed
            })
        } else if recalled.contains(&true) && !self.plan.failover {
            if error != PathError::Closed {
                lane.link.note(LaneEvent::InDoubt);
            }
            Some(End::Failed)
        } else {
            None
        }
    }
}
