// SPDX-License-Identifier: GPL-2.0-only

//! What is posted on which lane, and when.
//!
//! Between our own nodes a data message travels on one lane, and again on another if that lane
//! fails before the send completes. A control message is *mirrored* on every lane, so that DRBD's
//! ping never waits for a silent one. The C transport cannot cope with duplicates, so towards it
//! each message is sent once.

use super::{
    lane::Lane,
    streams::Streams, //
};
use crate::{
    config::sizes::MAX_LANES,
    driver::Driver,
    error::{
        Errno,
        PathError, //
    },
    stream::Stream,
    wire::{
        frame::Framing,
        seq::Seq, //
    }, //
};

impl<D: Driver> Streams<D> {
    fn is_mirrored(&self, stream: Stream) -> bool {
        stream == Stream::Control && self.plan.failover
    }

    /// Whether `lane` has the credit and the room for a message.
    fn accepts(&self, lane: &Lane<D>, stream: Stream) -> bool {
        lane.credits.can_send(stream)
            && lane.queued() + self.plan.reserve(stream) < self.plan.send_queue
    }

    /// The least busy lane that can take a message. Small differences are ignored, so that
    /// neighbouring messages share a doorbell and light traffic stays in order.
    fn best_lane(&self, stream: Stream) -> Option<(usize, &Lane<D>)> {
        self.active_lanes()
            .filter(|(_, lane)| self.accepts(lane, stream))
            .min_by_key(|(_, lane)| lane.queued().checked_div(self.plan.signal_interval()))
    }

    /// The first control message that has been neither delivered nor posted on `lane`.
    fn next_mirror(&self, lane: &Lane<D>) -> Option<Seq> {
        self.outgoing.control.first_undelivered(lane.next_control)
    }

    /// Whether the stream's open message, though not full, should leave now. Until it could be
    /// posted, it may as well grow.
    fn should_seal(&self, stream: Stream) -> bool {
        let queue = &self.outgoing[stream];
        if !queue.can_seal() || (stream == Stream::Data && self.held) {
            return false;
        }
        if self.is_mirrored(stream) {
            // It is enough that one lane has caught up. An earlier message may count as unsent,
            // because the first lane that it went on is lost, and yet be on this one.
            let caught_up = |lane| self.accepts(lane, stream) && self.next_mirror(lane).is_none();
            return self.active_lanes().any(|(_, lane)| caught_up(lane));
        }
        // A large data message also waits while its lane awaits a completion: it would only queue
        // behind that send, and the completion is the cue to let it go. So batches grow with the
        // load, and need no timer.
        let batches = stream == Stream::Data && self.plan.framing != Framing::Plain;
        queue.first_unsent().is_none()
            && (self.best_lane(stream))
                .is_some_and(|(_, lane)| !(batches && lane.awaits_completion()))
    }

    /// The stream's message that should go on this lane next.
    fn next_payload(&self, index: usize, lane: &Lane<D>, stream: Stream) -> Option<Seq> {
        if self.is_mirrored(stream) {
            self.next_mirror(lane)
                .filter(|_| self.accepts(lane, stream))
        } else {
            let unsent = self.outgoing[stream].first_unsent()?;
            (self.best_lane(stream)?.0 == index).then_some(unsent)
        }
    }

    /// Stages the lane's most urgent work request: control, a grant, data, or a probe. Returns
    /// `None` if there is nothing that it can take.
    fn stage_next(&mut self, index: usize) -> Option<Result<(), Errno>> {
        let lane = self
            .lanes
            .get(index)?
            .as_ref()
            .filter(|lane| lane.is_active() && lane.has_room())?;
        if let Some(seq) = self.next_payload(index, lane, Stream::Control) {
            return self.stage_payload(index, Stream::Control, seq);
        }
        let data = self.next_payload(index, lane, Stream::Data);
        let lane = self.lanes.get_mut(index)?.as_mut()?;
        match (lane.credits.grant(self.plan.window), data) {
            (Some(grant), _) => Some(lane.stage_grant(grant)),
            (None, Some(seq)) => self.stage_payload(index, Stream::Data, seq),
            (None, None) => lane.signal_due.then(|| lane.stage_probe()),
        }
    }

    fn stage_payload(
        &mut self,
        index: usize,
        stream: Stream,
        seq: Seq,
    ) -> Option<Result<(), Errno>> {
        let (lane, queue) = (
            self.lanes.get_mut(index)?.as_mut()?,
            &mut self.outgoing[stream],
        );
        // A mirrored message is booked on the first lane that it goes on.
        if queue.first_unsent() == Some(seq) {
            queue.posted(seq, index);
        }
        if stream == Stream::Control {
            lane.next_control = seq.plus(1);
        }
        Some(lane.stage_payload(stream, seq, queue.get(seq)?))
    }

    /// Posts all that can be posted, as one chain on each lane. The caller's thread does that itself:
    /// leaving it to the poller, for longer chains, is no faster.
    pub(super) fn transmit(&mut self) {
        // What one lane takes can make another the least busy, or let the open message leave.
        let mut progress = true;
        while core::mem::take(&mut progress) {
            for stream in Stream::BOTH {
                if self.should_seal(stream) {
                    self.outgoing[stream].seal();
                }
            }
            for index in 0..MAX_LANES {
                while let Some(staged) = self.stage_next(index) {
                    progress = true;
                    if let (Err(errno), Some(lane)) = (staged, self.lane_mut(index)) {
                        lane.close(PathError::Call(errno));
                    }
                }
            }
        }
        // A completion costs an interrupt. It is worth that if a close waits for it, if a send in
        // doubt would end the session, or if it can tell a silent lane from a working one.
        let eager = self.flushing || !self.plan.failover || self.active_lanes().count() > 1;
        self.all_lanes_mut().for_each(|lane| lane.post(eager));
    }

    /// Nothing more will be written: sends what is held back, and asks for all completions.
    pub(super) fn flush(&mut self) {
        (self.held, self.flushing) = (false, true);
        self.all_lanes_mut().for_each(Lane::ask_for_completions);
    }
}
