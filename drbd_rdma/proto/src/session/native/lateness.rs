// SPDX-License-Identifier: GPL-2.0-only

//! Whether an acknowledgement is late, and what happens to the data of a lane that lags.
//!
//! The predictions in `balance` cannot foresee a stall, such as the wait for a lost packet. So each
//! acknowledgement is also compared with the RTT that another lane would have had. `lag` counts the late
//! ones, and gives the lane a backoff, in which the other lanes carry the data.
//!
//! A host that stalls also makes acknowledgements late, and that is no lane's fault. So we subtract the
//! longest period in which no other lane has heard from the peer. If the acknowledgement is then in time,
//! it makes the lane suspect, but cannot start a backoff. While a suspect lane waits with data, the other
//! lanes probe without a pause. Then only a stalled host leaves such a period of silence.

use super::{
    lane::NativeLane,
    rtt::RttSample,
    Native, //
};
use crate::{
    config::timeouts::Timeouts,
    link::{
        LaneEvent,
        Link, //
    },
    platform::Platform,
    session::lane::Lane, //
};
use core::time::Duration;

/// An acknowledgement is late if it takes this many times as long as on another lane, plus
/// [`Timeouts::lag`].
const LATE_FACTOR: u32 = 3;

/// An acknowledgement is never late if it may have queued behind this many bytes of the peer's data.
const MUCH_DATA: usize = 64 << 10;

impl<P: Platform> Native<P> {
    /// The other lane that would have been fastest with the same bytes in flight as `sample` had on
    /// lane `index`, and the RTT that it would have had.
    fn fastest_alternative(&self, index: usize, sample: &RttSample) -> Option<(usize, Duration)> {
        let (own, bytes) = (&self.lanes.get(index)?.flow.rtt, sample.in_flight.bytes);
        let expected_rtt = |lane: &Lane<P, NativeLane>| {
            let flow = &lane.flow;
            // No lane counts as faster than it is right now. So if the peer itself stalls, all lanes are
            // slow, and none of them is late.
            let outstanding = flow.ack_request.outstanding(lane.link.now());
            let mut floor = flow
                .rtt
                .latest()?
                .max(outstanding.map_or(Duration::ZERO, |sample| sample.rtt));
            // A lane that has lagged has carried little data since then. Its short RTTs do not prove
            // that it would beat lane `index` under load.
            if !flow.lag.is_healthy() {
                floor = floor.max(own.predict(bytes));
            }
            // A rate that was measured with small messages says too little about a large load.
            let rate = if flow.rtt.has_carried(bytes) {
                &flow.rtt
            } else {
                own
            };
            Some(flow.rtt.predict_at_rate_of(rate, bytes).max(floor))
        };
        (self.lanes.active())
            .filter(|&(other, _)| other != index)
            .filter_map(|(other, lane)| Some((other, expected_rtt(lane)?)))
            .min_by_key(|&(_, rtt)| rtt)
    }

    /// Returns whether `sample` is late, and counts it against the lane if so. That can start a
    /// backoff. A sample is never late if it may have queued behind the peer's data, or if no other
    /// active lane has an RTT sample.
    fn count_if_late(&mut self, index: usize, sample: &RttSample, timeouts: &Timeouts) -> bool {
        let Some((alternative, expected)) = self.fastest_alternative(index, sample) else {
            return false;
        };
        let limit = expected
            .saturating_mul(LATE_FACTOR)
            .saturating_add(timeouts.lag);
        let is_late = sample.rtt > limit && sample.peer_bytes < MUCH_DATA;
        let Some(lane) = self.lanes.get_mut(index).filter(|_| is_late) else {
            return false;
        };
        if sample.rtt.saturating_sub(sample.longest_silence) <= limit {
            lane.flow.lag.on_perhaps_late();
        } else if lane.flow.lag.on_late() {
            self.start_backoff(index, alternative);
        }
        true
    }

    /// Moves the data from lane `index`, whose backoff `Lag::on_late` has just started, to the other
    /// lanes. If the lane has sent unacknowledged data, the session sends all unacknowledged data
    /// again.
    fn start_backoff(&mut self, index: usize, alternative: usize) {
        let data_end = self.lanes.get(index).map_or(0, |lane| lane.flow.data_end);
        // During a close, DRBD's pages cannot be sent again. The lane is slow but alive, so it can still
        // deliver those that it has posted, and the packets behind them.
        let data = &self.outgoing.data;
        let must_wait = self.is_closing() && data.first_page(data.acknowledged()).is_some();
        let resends = !must_wait && self.resend_unless_acknowledged(data_end);
        if let Some(lane) = self.lanes.get_mut(index).filter(|_| resends) {
            lane.link.note(LaneEvent::Resent);
        }
        // The faster lane has to take the data, even if it was in a backoff itself.
        if let Some(lane) = self.lanes.get_mut(alternative) {
            lane.flow.lag.start_trial();
        }
    }

    /// Judges a lane by an acknowledgement that has just arrived on it.
    pub(super) fn check_sample(&mut self, index: usize, sample: &RttSample, timeouts: &Timeouts) {
        let is_late = self.count_if_late(index, sample, timeouts);
        let Some(lane) = self.lanes.get_mut(index) else {
            return;
        };
        // Forget the rate during a backoff, so that the trial measures it again.
        if lane.flow.lag.is_in_backoff() {
            lane.flow.rtt.forget_rate();
        }
        let event = match is_late {
            true => lane.flow.lag.report(sample),
            false => lane.flow.lag.on_timely(sample),
        };
        if let Some(event) = event {
            lane.link.note(event);
        }
    }

    /// A lane can only lag behind another one. The last lane also gets no ticks that would end its backoff.
    pub(super) fn recover_last_lane(&mut self) {
        let mut lanes = self.lanes.all_mut();
        if let (Some(lane), None) = (lanes.next(), lanes.next()) {
            if let Some(event) = lane.flow.lag.recover() {
                lane.link.note(event);
            }
        }
    }

    /// A message has arrived on lane `index`.
    pub(super) fn note_heard_on(&mut self, index: usize) {
        let Some(now) = self.time_if_several_lanes() else {
            return;
        };
        for other in self.lanes.indices() {
            match self.lanes.get_mut(other) {
                Some(lane) if other == index => lane.flow.last_progress = now,
                Some(lane) => lane.flow.ack_request.on_heard_elsewhere(now),
                None => {}
            }
        }
    }

    /// Probes the other lanes, if a suspect lane waits for the acknowledgement of data.
    pub(super) fn watch_suspect_lanes(&mut self) {
        let is_watched = |flow: &NativeLane| {
            flow.lag.is_suspect()
                && !flow.lag.is_in_backoff()
                && flow.in_flight.has_data()
                && flow.ack_request.is_outstanding()
        };
        if !self.lanes.is_single() && self.lanes.active().any(|(_, lane)| is_watched(&lane.flow)) {
            // A clock that is too coarse to measure a lane's RTT could not measure its silences either.
            let has_rtt = |flow: &NativeLane| flow.rtt.latest() > Some(Duration::ZERO);
            for lane in self.lanes.all_mut().filter(|lane| has_rtt(&lane.flow)) {
                lane.flow.ack_request.for_probe();
            }
        }
    }

    /// At each tick, judges the lanes by the requests that are still unacknowledged. While there is
    /// data, all lanes are probed too, so that the next comparison has a fresh RTT for each. They are
    /// also probed during a trial, which would otherwise last for minutes in an idle session.
    pub(super) fn check_outstanding_requests(&mut self, timeouts: &Timeouts) {
        let has_trial = (self.lanes.active()).any(|(_, lane)| lane.flow.lag.is_on_trial());
        if (self.outgoing.data.len() > 0 || has_trial) && self.lanes.active().nth(1).is_some() {
            for lane in self.lanes.all_mut() {
                lane.flow.ack_request.for_probe();
            }
        }
        for index in self.lanes.indices() {
            let lane = self.lanes.get(index).filter(|lane| lane.is_active());
            if let Some(sample) =
                lane.and_then(|lane| lane.flow.ack_request.outstanding(lane.link.now()))
            {
                self.count_if_late(index, &sample, timeouts);
            }
        }
    }
}
