// SPDX-License-Identifier: GPL-2.0-only

//! Which lane gets the next data message.
//!
//! The peer reads a stream in order, so a message on a slow lane holds up all later messages. Therefore
//! a message goes to the lane that would deliver it first, even if that lane cannot take it yet. In
//! multipath TCP and QUIC, this rule is called earliest completion first. A lane that fills up delivers
//! later, and then the next lane is chosen. So the lanes carry data in proportion to their rates, and a
//! much slower lane carries none.
//!
//! Each lane's [`RttEstimator`](super::rtt::RttEstimator) makes the prediction. A lane whose rate is
//! unknown is assumed to be fast, but while one message measures it, the other lanes are preferred.
//! `unused` makes sure that no lane is judged by old measurements for ever.

use super::{
    credits::Purpose,
    lane::NativeLane,
    unused::{
        LastChoice,
        Measure,
        Unused, //
    },
    Native, //
};
use crate::{
    link::Link,
    platform::Platform,
    session::lane::Lane,
    stream::Stream,
    time::Instant, //
};
use core::time::Duration;

/// Bytes in flight are rounded down to a multiple of this size, and lanes with the same result count as
/// equally busy.
const SAME_LOAD: u32 = 128 << 10;

/// The predicted RTT of the lane that has sent the last data message is reduced by one part in this
/// many. So neighbouring messages share a doorbell, and light traffic arrives in order.
const WORTH_CHANGING: u32 = 32;

impl<P: Platform> Native<P> {
    /// Whether the lane has the credits and the place in its send queue for the next data message.
    /// The caller checks the window and the backoff.
    fn can_take_data(&self, lane: &Lane<P, NativeLane>) -> bool {
        let purpose = match self.next_data == self.outgoing.data.acknowledged() {
            true => Purpose::OldestData,
            false => Purpose::Data,
        };
        lane.can_stage()
            && lane.sends.accepts(Stream::Data)
            && lane.flow.credits.allow(purpose)
            && lane.flow.credits.room() > 0
    }

    fn is_open(&self, lane: &Lane<P, NativeLane>) -> bool {
        self.can_take_data(lane) && lane.flow.window_room() > 0
    }

    /// The RTT that the lane would have for the next data message.
    fn predict(&self, index: usize, lane: &Lane<P, NativeLane>, now: Instant) -> Duration {
        let flow = &lane.flow;
        let room = match flow.credits.room() {
            0 => self.plan.largest,
            room => room,
        };
        let bytes =
            (flow.in_flight.get().bytes).saturating_add(self.unsent_data().min(room) as u32);
        // A lane that has suddenly become slow shows that first by a request that is overdue.
        let overdue = flow
            .ack_request
            .outstanding(now)
            .map(|sample| flow.rtt.own_part(&sample));
        let rtt = (flow.rtt.predict(bytes)).max(overdue.unwrap_or_default());
        match index == self.last_choice.index {
            true => rtt - rtt / WORTH_CHANGING,
            false => rtt,
        }
    }

    /// As [`Self::predict`], but a lane that cannot take the message now must first wait for the peer.
    fn predict_with_wait(
        &self,
        index: usize,
        lane: &Lane<P, NativeLane>,
        now: Instant,
    ) -> Duration {
        let (flow, rtt) = (&lane.flow, self.predict(index, lane, now));
        if self.is_open(lane) {
            return rtt;
        }
        // If the peer's buffers on this lane are smaller than on another, it waits several times.
        let widest = self
            .lanes
            .active()
            .map(|(_, lane)| lane.flow.credits.room())
            .max();
        let waits = widest
            .unwrap_or(0)
            .checked_div(flow.credits.room())
            .unwrap_or(1);
        let wait = (flow.rtt.base().unwrap_or_default() / 4).saturating_mul(waits as u32);
        // The lane may have fallen silent without a credit for a request.
        rtt.saturating_add(wait).max(now.since(flow.last_progress))
    }

    /// The current time. A session with one lane has nothing to choose, and does not read the clock.
    pub(super) fn time_if_several_lanes(&self) -> Option<Instant> {
        if self.lanes.is_single() {
            return None;
        }
        Some(self.lanes.active().nth(1)?.1.link.now())
    }

    /// The lanes between which the next data message has to choose. These are the lanes with the fewest
    /// reasons against them. The reasons are listed with the strongest first.
    fn candidates(&self) -> impl Iterator<Item = (usize, &Lane<P, NativeLane>)> {
        let reasons = |lane: &Lane<P, NativeLane>| {
            let flow = &lane.flow;
            [
                flow.rtt.base().is_none(),
                flow.lag.is_in_backoff(),
                lane.sends.short_of_mappings,
                !flow.rtt.knows_rate() && flow.ack_request.is_outstanding(),
            ]
        };
        let fewest = self.lanes.active().map(|(_, lane)| reasons(lane)).min();
        (self.lanes.active()).filter(move |(_, lane)| Some(reasons(lane)) == fewest)
    }

    /// The lane for the next data message and its index, or `None` if the data has to wait.
    ///
    /// The candidate with the shortest predicted RTT sets a limit: that RTT plus its usual error. Of the
    /// candidates that are within the limit and can take the message now, the least busy one wins. So
    /// lanes that cannot be told apart share the load evenly.
    pub(super) fn best_lane(&self) -> Option<(usize, &Lane<P, NativeLane>)> {
        let Some(now) = self.time_of_turn else {
            let (index, only) = self.lanes.active().next()?;
            return self.is_open(only).then_some((index, only));
        };
        let (earliest, best) = self
            .candidates()
            .map(|(index, lane)| (self.predict_with_wait(index, lane, now), lane))
            .min_by_key(|&(rtt, _)| rtt)?;
        let limit = earliest.saturating_add(best.flow.rtt.error().min(earliest / 4));
        self.candidates()
            .filter(|(_, lane)| self.is_open(lane))
            .map(|(index, lane)| (index, lane, self.predict(index, lane, now)))
            .filter(|&(_, _, rtt)| rtt <= limit)
            .min_by_key(|&(_, lane, rtt)| (lane.flow.in_flight.get().bytes / SAME_LOAD, rtt))
            .map(|(index, lane, _)| (index, lane))
    }

    /// A data message of `len` bytes is about to be sent on lane `index`, and not on the other lanes.
    /// Requests the acknowledgements that later choices need.
    pub(super) fn note_choice(&mut self, index: usize, len: usize) {
        let (Some(chosen), Some(now)) = (self.lanes.get(index), self.time_of_turn) else {
            return;
        };
        let choice = LastChoice {
            index,
            sent_at: now,
            rtt: self.predict(index, chosen, now),
        };
        let last = core::mem::replace(&mut self.last_choice, choice);
        let busy = now.since(last.sent_at).min(last.rtt.saturating_mul(2));
        for other in self.lanes.indices() {
            let Some(Lane { flow, .. }) = self.lanes.get_mut(other).filter(|lane| lane.is_active())
            else {
                continue;
            };
            if other == index {
                (flow.unused, flow.last_progress) = (Unused::default(), now);
                match flow.lag.is_suspect() || !flow.rtt.knows_rate() {
                    true => flow.ack_request.for_probe(),
                    false => flow.ack_request.for_sample(len, &flow.in_flight),
                }
                continue;
            }
            let rtt = flow.rtt.predict(len.min(flow.credits.room()) as u32);
            if let Some(measure) = flow.unused.add(busy, rtt) {
                flow.ack_request.for_probe();
                if measure == Measure::BaseRttAndRate {
                    flow.rtt.forget_rate();
                }
            }
        }
    }
}
