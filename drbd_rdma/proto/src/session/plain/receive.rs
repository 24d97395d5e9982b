// SPDX-License-Identifier: GPL-2.0-only

//! What the plain protocol does with completions, arriving messages, and the loss of a lane.

use super::{
    inbox::Inbox,
    lane::PlainLane,
    Plain, //
};
use crate::{
    config::Config,
    error::{
        PathError,
        Violation,
        RETRIES_EXCEEDED,
        TOO_LONG_FOR_THE_PEER,
        TOO_LONG_FOR_US, //
    },
    link::{
        LaneEvent,
        Link,
        Received, //
    },
    platform::Platform,
    session::{
        incoming::Incoming,
        lane::Lane,
        ops::{
            End,
            Pass, //
        }, //
    },
    stream::{
        PerStream,
        Stream, //
    },
    wire::{
        layout::Layout,
        plain::{
            grant::Grant,
            immediate::Immediate, //
        }, //
    }, //
};

/// The length of a grant of DRBD's transport `rdma2`, which starts like the C transport's grant.
const RDMA2_GRANT: usize = 20;

/// A more exact reason for the loss of a lane. The peer has sent no greeting, so it should be the C
/// transport, but only a valid first message proves that.
fn explain_loss(error: PathError, has_first_message: bool) -> PathError {
    match error {
        // These errors have a cause of their own, whoever the peer is.
        PathError::Completion(RETRIES_EXCEEDED) | PathError::Violation(Violation::Rdma2) => error,
        PathError::Unanswered
        | PathError::Disconnected
        | PathError::Completion(_)
        | PathError::Violation(_)
            if !has_first_message =>
        {
            PathError::NotDrbd
        }
        // On both nodes, messages and buffers are as long as a page.
        PathError::Completion(TOO_LONG_FOR_US | TOO_LONG_FOR_THE_PEER) => PathError::PageSize,
        _ => error,
    }
}

impl<P: Platform> Plain<P> {
    /// Collects and handles a batch of one lane's completions.
    pub(super) fn poll_link(&mut self, index: usize, config: &Config, pass: &mut Pass) {
        let Some(lane) = self.lanes.get_mut(index) else {
            return;
        };
        let polled = lane.poll();
        pass.more |= polled.more;
        for _ in 0..polled.sent {
            if let Some(Immediate::Payload(stream, seq)) = lane.complete() {
                self.outgoing[stream].note_delivered(seq);
                pass.acknowledged = true;
            }
        }
        while let Some(received) = lane.link.next_received() {
            if let Err(error) = Self::receive(lane, &mut self.incoming, received, config) {
                lane.close(error);
                // Another program at the address of one path must not harm the other paths.
                if lane.has_first_message() || matches!(error, PathError::LargerPages(_)) {
                    pass.end = Some(End::Failed);
                }
            }
        }
        if polled.finished {
            pass.end = pass.end.or(self.remove_lane(index));
        }
    }

    fn receive(
        lane: &mut Lane<P, PlainLane<P>>,
        incoming: &mut PerStream<Inbox<P>>,
        received: Received<P::Buffer>,
        config: &Config,
    ) -> Result<(), PathError> {
        let Received {
            buffer,
            len,
            immediate,
        } = received;
        lane.link.note(LaneEvent::Received(len));
        if lane.has_had_bad_message() {
            return Ok(());
        }
        let body = P::contents(&buffer, 0).get(..len).ok_or(Violation::Frame)?;
        match Immediate::decode(immediate.ok_or(Violation::Stream)?)? {
            immediate if lane.is_echo(immediate) => {}
            Immediate::Grant if len == RDMA2_GRANT => return Err(Violation::Rdma2.into()),
            Immediate::Grant => {
                let grant = Grant::decode(body)?;
                if config.check_page_size && !lane.has_first_message() {
                    if let Some(size) = config.sizes.larger_page_size(grant.credits) {
                        return Err(PathError::LargerPages(size));
                    }
                }
                lane.flow.credits.fill(grant.payer)?;
                lane.flow.credits.add(grant.credits)?;
                lane.recycle(grant.payer, buffer);
            }
            Immediate::Payload(..) if len == 0 => return Err(Violation::Frame.into()),
            Immediate::Payload(stream, seq) => {
                lane.flow.credits.fill(stream)?;
                let message = Incoming::new(stream, buffer, Layout::new(0..len, 0..0));
                if let Some(duplicate) = incoming[stream].insert(seq, message)? {
                    lane.recycle(stream, duplicate.buffer);
                }
            }
        }
        lane.note_valid_message();
        Ok(())
    }

    /// Drops a lane whose queue pair has stopped. Returns the end of the session, if this causes it.
    fn remove_lane(&mut self, index: usize) -> Option<End> {
        let has_first_message = self.lanes.get(index)?.has_first_message();
        let (mut lane, error) = self
            .lanes
            .remove(index, |error| explain_loss(error, has_first_message))?;
        if self.lanes.is_empty() {
            return Some(match error {
                PathError::Disconnected => End::ByPeer,
                _ => End::Failed,
            });
        }
        let in_doubt = Stream::BOTH
            .into_iter()
            .any(|stream| self.outgoing[stream].has_message_on(index));
        if in_doubt && error != PathError::Closed {
            lane.link.note(LaneEvent::InDoubt);
        }
        in_doubt.then_some(End::Failed)
    }
}
