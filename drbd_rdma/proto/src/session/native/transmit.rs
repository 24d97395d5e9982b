// SPDX-License-Identifier: GPL-2.0-only

//! What the native protocol posts, and when.
//!
//! A data message goes on one lane. Control bytes are *mirrored*: each lane sends every control byte
//! that the peer has not yet acknowledged. So DRBD's ping never waits for a silent lane.
//! Acknowledgements and credits travel in the trailers of both. They get an empty message of their own
//! only if they cannot wait.

use super::{
    credits::Purpose,
    lane::NativeLane,
    outbox::{
        Limits,
        Span, //
    },
    Native, //
};
use crate::{
    platform::Platform,
    session::{
        lane::{
            Lane,
            Staged, //
        },
        ops::Hold, //
    },
    stream::{
        PerStream,
        Stream, //
    },
    wire::native::Trailer, //
};

/// The most data messages that are mapped and posted while the session's lock is held once. The poller
/// may be waiting for that lock with an acknowledgement.
const MESSAGES_PER_TURN: usize = 8;

/// Why a turn has stopped staging data.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stop {
    /// All data is staged, or waits for later writes.
    NothingReady,
    /// No lane can take the data until the peer acknowledges.
    NoLane,
    /// The turn has had its [`MESSAGES_PER_TURN`].
    EndOfTurn,
}

impl<P: Platform> Native<P> {
    /// The control bytes that this lane should send next. They all go into the message's lead, which
    /// the link copies. So DRBD's acknowledgements never wait for a DMA mapping.
    fn next_control(&self, lane: &Lane<P, NativeLane>) -> Option<Span> {
        let (outbox, credits) = (&self.outgoing.control, &lane.flow.credits);
        let start = lane.flow.next_control.max(outbox.acknowledged());
        let is_ready = outbox.len_from(start) > 0
            && lane.can_stage()
            && credits.allow(Purpose::Control)
            && lane.sends.accepts(Stream::Control);
        let limits = Limits {
            room: credits.room(),
            fragments: 0,
            saves_messages: false,
        };
        is_ready
            .then(|| outbox.span(start, limits))
            .filter(|span| span.len > 0)
    }

    /// Whether small writes should wait, and leave later as one message.
    ///
    /// A small write normally leaves at once. But if the lane's messages queue anyway, it waits until
    /// the previous send completes, and later writes join it meanwhile. So batches follow the load and
    /// need no timer. Writes do not wait if the link is expected to run empty. A batch stops growing at
    /// half of the largest buffer. It also stops at four times the bytes in flight, so that one batch can
    /// travel while the acknowledgements of another return.
    fn is_batching(&self, lane: &Lane<P, NativeLane>) -> bool {
        let in_flight = lane.flow.in_flight.get().bytes as usize;
        lane.flow.has_small_writes_queueing()
            && lane.flow.will_stay_busy()
            && lane.sends.awaits_completion()
            && self.unsent_data() < (self.plan.largest / 2).min(4 * in_flight)
    }

    /// The data that the best lane should send next. While that lane is batching, the data waits and does
    /// not go to another lane.
    fn next_data(&self, lane: &Lane<P, NativeLane>, hold: Hold) -> Option<Span> {
        let (unsent, flow) = (self.unsent_data(), &lane.flow);
        if self.is_batching(lane) {
            return None;
        }
        let span = (self.outgoing.data).span(self.next_data, lane.data_limits());
        // While data is held, its last message waits for DRBD's next write. A cork holds no more than
        // the data in flight, so that the wire and the receiver are not idle while DRBD sends.
        let is_held = match hold {
            Hold::Never => false,
            Hold::WhileBusy => {
                flow.in_flight.has_data() && unsent < flow.in_flight.get().bytes as usize
            }
            Hold::Always => true,
        };
        (!is_held || span.len < unsent).then_some(span)
    }

    /// A trailer with the fields that are about the session.
    fn trailer(&self, position: Option<(Stream, u64)>) -> Trailer {
        Trailer {
            position,
            goodbye: self.is_closing(),
            received: PerStream::from_fn(|stream| self.incoming[stream].received()),
            ..Trailer::default()
        }
    }

    /// Whether a writer or a close is waiting for an acknowledgement.
    fn waits_for_ack(&self) -> bool {
        self.writer_waits.data || self.writer_waits.control || self.is_closing()
    }

    /// Stages the lane's next control bytes, if it has any.
    fn stage_control(&mut self, index: usize) -> Staged {
        let Some(span) = self
            .lanes
            .get(index)
            .and_then(|lane| self.next_control(lane))
        else {
            return Staged::Nothing;
        };
        let trailer = self.trailer(Some((Stream::Control, span.start)));
        let (Some(lane), outbox) = (self.lanes.get_mut(index), &mut self.outgoing.control) else {
            return Staged::Nothing;
        };
        lane.flow.raise_demand(span.len, 0, &self.plan);
        lane.flow.next_control = span.end();
        outbox.note_sent(&span);
        lane.stage(trailer, span.len, outbox.lead(&span), core::iter::empty())
    }

    fn stage_data(&mut self, index: usize, span: Span) {
        let trailer = self.trailer(Some((Stream::Data, span.start)));
        self.note_choice(index, span.len);
        let (Some(lane), outbox) = (self.lanes.get_mut(index), &mut self.outgoing.data) else {
            return;
        };
        let limits = lane.data_limits();
        let (flow, unsent) = (&mut lane.flow, outbox.len_from(span.end()));
        // The demand is for the message that we would send if the peer's buffers were large enough.
        let room = self.plan.largest - Trailer::LEN;
        let ideal = match unsent > 0 && limits.room < room {
            true => outbox.span(span.start, Limits { room, ..limits }),
            false => span,
        };
        flow.raise_demand(ideal.len, unsent, &self.plan);
        // If this message uses up the window or the credits, the remaining data will have to wait for an
        // acknowledgement. Requesting that here saves an empty message.
        let is_last =
            flow.window_room() <= span.len || flow.credits.count() <= Purpose::Data as usize;
        // Batching must not go on after the queue has gone, so it needs fresh samples.
        if (unsent > 0 && is_last) || flow.has_small_writes_queueing() {
            flow.ack_request.for_probe();
        }

        let staged = lane.stage(trailer, span.len, outbox.lead(&span), outbox.bulk(span));
        if staged == Staged::Done {
            outbox.note_sent(&span);
            self.next_data = span.end();
            lane.flow.data_end = lane.flow.data_end.max(span.end());
            lane.flow.last_data_was_small = unsent == 0
                && span.len < self.plan.largest / 2
                && (!span.has_pages || limits.saves_messages);
            // The completion lets a waiting batch leave, and shows a push that a slow lane works.
            if lane.flow.has_small_writes_queueing() || (span.has_pages && lane.flow.may_be_slow())
            {
                lane.sends.signal_chain();
            }
        }
    }

    /// Stages data messages, each on the lane that is then the best. Each takes one off `budget`.
    fn stage_all_data(&mut self, hold: Hold, budget: &mut usize) -> Stop {
        while self.unsent_data() > 0 {
            let Some((index, lane)) = self.best_lane() else {
                return Stop::NoLane;
            };
            let Some(span) = self.next_data(lane, hold) else {
                break;
            };
            let Some(left) = budget.checked_sub(1) else {
                return Stop::EndOfTurn;
            };
            *budget = left;
            self.stage_data(index, span);
        }
        Stop::NothingReady
    }

    /// Stages a message without stream bytes, if the lane wants one.
    fn stage_empty(&mut self, index: usize) -> Staged {
        let is_wanted =
            |lane: &Lane<P, NativeLane>| lane.can_stage() && lane.flow.wants_empty_message();
        if !self.lanes.get(index).is_some_and(is_wanted) {
            return Staged::Nothing;
        }
        let trailer = self.trailer(None);
        let lane = self.lanes.get_mut(index);
        lane.map_or(Staged::Nothing, |lane| {
            lane.stage(trailer, 0, &[], core::iter::empty())
        })
    }

    /// Calls `stage` for each lane until it has nothing for that lane. Returns whether it had anything.
    fn for_each_lane(&mut self, mut stage: impl FnMut(&mut Self, usize) -> Staged) -> bool {
        let mut any = false;
        for index in self.lanes.indices() {
            while stage(self, index) != Staged::Nothing {
                any = true;
            }
        }
        any
    }

    /// Stages what can be staged in one turn. Returns whether data is left for another turn.
    pub(super) fn stage_all(&mut self, hold: Hold) -> bool {
        let mut budget = MESSAGES_PER_TURN;
        self.time_of_turn = (self.unsent_data() > 0)
            .then(|| self.time_if_several_lanes())
            .flatten();
        loop {
            self.for_each_lane(Self::stage_control);
            let stop = self.stage_all_data(hold, &mut budget);
            if stop == Stop::NoLane || self.waits_for_ack() {
                self.request_acks();
            }
            self.watch_suspect_lanes();
            // A lane's first message is empty. Once that is staged, the lane may take stream bytes.
            if !self.for_each_lane(Self::stage_empty) {
                return stop == Stop::EndOfTurn;
            }
        }
    }
}
