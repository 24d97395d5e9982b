// SPDX-License-Identifier: GPL-2.0-only

//! Which lane gets the next data, by what each has delivered so far.

use super::{
    credits::Purpose,
    window::{
        Trip,
        JITTER, //
    },
    Bytes,
    Flow, //
};
use crate::{
    config::timeouts::Timeouts,
    driver::{
        Driver,
        LaneEvent,
        Link, //
    },
    session::lane::{
        Flow as _,
        Lane, //
    },
    stream::Stream, //
};
use core::time::Duration;

/// Lanes whose bytes in flight differ by less count as equally busy, so that neighbouring messages
/// share a doorbell and light traffic stays in order.
const SAME_LOAD: u32 = 128 << 10;

impl<D: Driver> Bytes<D> {
    /// Whether the lane could take the next data, if its window had room.
    fn is_ready(&self, lane: &Lane<D, Flow>) -> bool {
        let purpose = match self.next_data == self.outgoing.data.acknowledged() {
            true => Purpose::OldestData,
            false => Purpose::Data,
        };
        lane.is_open()
            && lane.sends.accepts(Stream::Data)
            && lane.flow.credits.allow(purpose)
            && lane.flow.credits.room() > 0
    }

    /// The least busy of the lanes that would deliver the next data about as soon as any.
    ///
    /// If the fastest is busy with a full window, it is better to wait for that than to use one that
    /// is much slower.
    pub(super) fn best_lane(&self) -> Option<usize> {
        if self.lanes.indices().len() == 1 {
            let only = self.lanes.get(0)?;
            return (self.is_ready(only) && only.flow.window.room() > 0).then_some(0);
        }
        // A lane that has yet to answer is no reason for another to rest.
        let mut proven =
            (self.lanes.active()).filter(|(_, lane)| lane.flow.window.last_trip().is_some());
        let all_rest = proven.all(|(_, lane)| lane.flow.standing.is_resting());
        let ready = || {
            self.lanes.active().filter(move |(_, lane)| {
                (all_rest || !lane.flow.standing.is_resting()) && self.is_ready(lane)
            })
        };
        let delay = |lane: &Lane<D, Flow>, more: u32| {
            let window = &lane.flow.window;
            window.forecast(window.in_flight().bytes.saturating_add(more), window)
        };
        let soonest = ready().map(|(_, lane)| delay(lane, SAME_LOAD)).min()?;
        let limit = soonest.saturating_add(JITTER.max(soonest / 4));
        ready()
            .filter(|(_, lane)| lane.flow.window.room() > 0 && delay(lane, 0) <= limit)
            .min_by_key(|(_, lane)| lane.flow.window.in_flight().bytes / SAME_LOAD)
            .map(|(index, _)| index)
    }

    /// The lane that would have answered soonest in place of this one, and how soon.
    ///
    /// No lane counts as faster than it is at the moment, so a peer that stalls is blamed on none.
    fn rival(&self, index: usize, trip: Trip) -> Option<(usize, Duration)> {
        let own = &self.lanes.get(index)?.flow.window;
        let others = self.lanes.active().filter(|&(other, _)| other != index);
        let expect = |(other, lane): (usize, &Lane<D, Flow>)| {
            let window = &lane.flow.window;
            let pending = window.pending(lane.link.now()).map(|trip| trip.took);
            let lately = window.last_trip()?.max(pending.unwrap_or_default());
            // One that has lagged has carried too little since, to show that it can do better.
            let floor = match lane.flow.standing.is_well() {
                true => lately,
                false => lately.max(own.forecast(trip.ahead, own)),
            };
            Some((other, window.forecast(trip.ahead, own).max(floor)))
        };
        others.filter_map(expect).min_by_key(|&(_, took)| took)
    }

    /// Blames a lane if `trip` is far longer than another would have taken, and tells whether it is.
    fn blame_if_late(&mut self, index: usize, trip: Trip, timeouts: &Timeouts) -> Option<bool> {
        let (rival, expected) = self.rival(index, trip)?;
        let flow = &mut self.lanes.get_mut(index)?.flow;
        let late = trip.took > expected.saturating_mul(3).saturating_add(timeouts.lag)
            && !flow.has_crossed_data();
        if late && flow.standing.blame() {
            flow.window.forget_pace();
            let end = flow.data_end;
            if self.resend_unless_acknowledged(end) {
                self.lanes.get_mut(index)?.link.note(LaneEvent::Resent);
            }
            self.lanes.get_mut(rival)?.flow.standing.recall();
        }
        Some(late)
    }

    /// Judges a lane by the answer that it has just brought.
    pub(super) fn judge(&mut self, index: usize, trip: Trip, timeouts: &Timeouts) -> Option<()> {
        let late = self.blame_if_late(index, trip, timeouts) == Some(true);
        let lane = self.lanes.get_mut(index)?;
        let event = match late {
            true => lane.flow.standing.report(trip),
            false => lane.flow.standing.praise(trip),
        };
        event.map(|event| lane.link.note(event))
    }

    /// Judges all lanes by the answers that they still owe. While there is data, those that carry
    /// none are asked too, so that the next comparison is with how they are now.
    pub(super) fn compare_lanes(&mut self, timeouts: &Timeouts) {
        if self.outgoing.data.len() > 0 && self.lanes.active().nth(1).is_some() {
            self.lanes.all_mut().for_each(Flow::probe);
        }
        for index in self.lanes.indices() {
            let lane = self.lanes.get(index).filter(|lane| lane.is_active());
            if let Some(trip) = lane.and_then(|lane| lane.flow.window.pending(lane.link.now())) {
                self.blame_if_late(index, trip, timeouts);
            }
        }
    }
}
