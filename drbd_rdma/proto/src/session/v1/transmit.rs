// SPDX-License-Identifier: GPL-2.0-only

//! What is posted on which lane, and when.
//!
//! Between our own nodes a data message travels on one lane, and again on another if that lane
//! fails before the send completes. A control message is *mirrored* on every lane, so that DRBD's
//! ping never waits for a silent one. The C transport cannot cope with duplicates, so towards it
//! each message is sent once.

use super::{
    Flow,
    Messages, //
};
use crate::{
    driver::Driver,
    error::Errno,
    session::lane::Lane,
    stream::Stream,
    wire::{
        frame::Framing,
        seq::Seq, //
    }, //
};

impl<D: Driver> Messages<D> {
    fn is_mirrored(&self, stream: Stream) -> bool {
        stream == Stream::Control && self.plan.failover
    }

    /// The least busy lane that can take a message of this many blocks. Small differences are
    /// ignored, so that neighbouring messages share a doorbell and light traffic stays in order.
    fn best_lane(&self, stream: Stream, blocks: usize) -> Option<(usize, &Lane<D, Flow<D>>)> {
        self.lanes
            .active()
            .filter(|(_, lane)| lane.accepts(stream) && blocks <= lane.flow.most_blocks)
            .min_by_key(|(_, lane)| lane.sends.len().checked_div(self.plan.signal_interval()))
    }

    /// The first control message that has been neither delivered nor posted on `lane`.
    fn next_mirror(&self, lane: &Lane<D, Flow<D>>) -> Option<Seq> {
        (self.outgoing.control).first_undelivered(lane.flow.next_control)
    }

    /// Whether the stream's open message, though not full, should leave now. Until it could be
    /// posted, it may as well grow.
    fn should_seal(&self, stream: Stream, held: bool) -> bool {
        let queue = &self.outgoing[stream];
        if !queue.can_seal() || (stream == Stream::Data && held) {
            return false;
        }
        if self.is_mirrored(stream) {
            // It is enough that one lane has caught up. An earlier message may count as unsent,
            // because the first lane that it went on is lost, and yet be on this one.
            return (self.lanes.active())
                .any(|(_, lane)| lane.accepts(stream) && self.next_mirror(lane).is_none());
        }
        // A large data message also waits while its lane awaits a completion: it would only queue
        // behind that send, and the completion is the cue to let it go. So batches grow with the
        // load, and need no timer.
        let batches = stream == Stream::Data && self.plan.framing != Framing::Plain;
        queue.first_unsent().is_none()
            && (self.best_lane(stream, 0))
                .is_some_and(|(_, lane)| !(batches && lane.sends.awaits_completion()))
    }

    /// The stream's message that should go on this lane next.
    fn next_payload(&self, index: usize, lane: &Lane<D, Flow<D>>, stream: Stream) -> Option<Seq> {
        if self.is_mirrored(stream) {
            return self.next_mirror(lane).filter(|_| lane.accepts(stream));
        }
        let queue = &self.outgoing[stream];
        let unsent = queue.first_unsent()?;
        let message = queue.get(unsent)?;
        if self.flushing && message.has_drbds_pages() {
            return None;
        }
        let (best, _) = self.best_lane(stream, message.blocks.len())?;
        (best == index).then_some(unsent)
    }

    /// Stages the lane's most urgent work request: control, a grant, data, or a probe. Returns
    /// `None` if there is nothing that it can take.
    fn stage_next(&mut self, index: usize) -> Option<Result<(), Errno>> {
        let lane =
            (self.lanes.get(index)).filter(|lane| lane.is_active() && lane.sends.has_room())?;
        // The C transport's first grant tells its page size only if ours has not arrived before it.
        if !self.plan.failover && !lane.is_understood() {
            return None;
        }
        if let Some(seq) = self.next_payload(index, lane, Stream::Control) {
            return self.stage_payload(index, Stream::Control, seq);
        }
        let data = self.next_payload(index, lane, Stream::Data);
        let lane = self.lanes.get_mut(index)?;
        match (lane.flow.credits.grant(lane.flow.plan.window), data) {
            (Some(grant), _) => Some(lane.stage_grant(grant)),
            (None, Some(seq)) => self.stage_payload(index, Stream::Data, seq),
            (None, None) if lane.sends.signal_due => {
                (lane.flow.credits.probe()).map(|probe| lane.stage_grant(probe))
            }
            (None, None) => None,
        }
    }

    fn stage_payload(
        &mut self,
        index: usize,
        stream: Stream,
        seq: Seq,
    ) -> Option<Result<(), Errno>> {
        let (lane, queue) = (self.lanes.get_mut(index)?, &mut self.outgoing[stream]);
        let staged = lane.stage_payload(stream, seq, queue.get(seq)?);
        if staged == Ok(true) {
            // A mirrored message is booked on the first lane that it goes on.
            if queue.first_unsent() == Some(seq) {
                queue.posted(seq, index);
            }
            if stream == Stream::Control {
                lane.flow.next_control = seq.plus(1);
            }
        }
        Some(staged.map(drop))
    }

    pub(super) fn stage_all(&mut self, held: bool) {
        // What one lane takes can make another the least busy, or let the open message leave.
        let mut progress = true;
        while core::mem::take(&mut progress) {
            for stream in Stream::BOTH {
                if self.should_seal(stream, held) {
                    self.outgoing[stream].seal();
                }
            }
            for index in self.lanes.indices() {
                while let Some(staged) = self.stage_next(index) {
                    progress = true;
                    self.lanes
                        .get_mut(index)
                        .and_then(|lane| lane.check(staged));
                }
            }
        }
    }
}
