// SPDX-License-Identifier: GPL-2.0-only

//! What comes back from the links: the completions of sends, messages, and the loss of a lane.

use super::Messages;
use crate::{
    config::Config,
    driver::{
        Driver,
        LaneEvent,
        Link,
        Received, //
    },
    error::{
        PathError,
        Violation,
        RETRIES_EXCEEDED,
        TOO_LONG_FOR_THE_PEER,
        TOO_LONG_FOR_US, //
    },
    session::{
        incoming::Incoming,
        streams::Pass,
        End, //
    },
    stream::Stream,
    wire::{
        frame::Layout,
        grant::Grant,
        immediate::Immediate, //
    }, //
};

/// The length of a credit message of `rdma2`, which starts as the C transport's does.
const RDMA2_GRANT: usize = 20;

/// Why a lane has been lost whose peer has sent no greeting, and so should be the C transport.
/// `understood` says whether that peer has sent a valid message.
fn explain_loss_to_c(error: PathError, understood: bool) -> PathError {
    match error {
        // These have a cause of their own, whoever the peer is.
        PathError::Completion(RETRIES_EXCEEDED) | PathError::Violation(Violation::Rdma2) => error,
        PathError::Unanswered
        | PathError::Disconnected
        | PathError::Completion(_)
        | PathError::Violation(_)
            if !understood =>
        {
            PathError::NotDrbd
        }
        // The C transport's messages and buffers are as long as its pages, and so are ours.
        PathError::Completion(TOO_LONG_FOR_US | TOO_LONG_FOR_THE_PEER) => PathError::PageSize,
        _ => error,
    }
}

impl<D: Driver> Messages<D> {
    /// Returns `None` if there is no such lane.
    pub(super) fn poll_link(
        &mut self,
        index: usize,
        config: &Config,
        pass: &mut Pass,
    ) -> Option<()> {
        let lane = self.lanes.get_mut(index)?;
        let polled = lane.poll();
        pass.more |= polled.more;
        for (stream, seq) in (0..polled.sent).filter_map(|_| lane.complete()) {
            self.outgoing[stream].delivered(seq);
            pass.acknowledged = true;
        }
        while let Some(received) = self.lanes.get_mut(index)?.link.next_received() {
            if let Err(error) = self.receive(index, received, config) {
                let lane = self.lanes.get_mut(index)?;
                lane.close(error);
                // Another program at the address of one path must not harm the other paths.
                if lane.is_understood() || matches!(error, PathError::LargerPages(_)) {
                    pass.end = Some(End::Failed);
                }
            }
        }
        if polled.finished {
            pass.end = pass.end.or(self.remove_lane(index));
        }
        Some(())
    }

    fn receive(
        &mut self,
        index: usize,
        received: Received<D::Buffer>,
        config: &Config,
    ) -> Result<(), PathError> {
        let Received {
            buffer,
            len,
            immediate,
        } = received;
        let Some(lane) = self.lanes.get_mut(index) else {
            return Ok(());
        };
        lane.link.note(LaneEvent::Received(len));
        if lane.has_had_bad_message() {
            return Ok(());
        }
        let body = D::contents(&buffer).get(..len).ok_or(Violation::Frame)?;
        match Immediate::decode(immediate.ok_or(Violation::Stream)?)? {
            immediate if lane.is_echo(immediate) => {}
            Immediate::Grant if len == RDMA2_GRANT && !self.plan.failover => {
                return Err(Violation::Rdma2.into())
            }
            Immediate::Grant => {
                let grant = Grant::decode(body)?;
                if config.check_page_size && !self.plan.failover && !lane.is_understood() {
                    if let Some(size) = config.sizes.larger_page_size(grant.credits) {
                        return Err(PathError::LargerPages(size));
                    }
                }
                lane.book(grant.payer, grant.credits)?;
                lane.recycle(grant.payer, buffer);
            }
            Immediate::Payload(stream, seq) => {
                let (layout, credits) = Layout::parse(self.plan.framing, body)?;
                lane.book(stream, credits)?;
                let message = Incoming {
                    stream,
                    buffer,
                    layout,
                    len,
                };
                if let Some(duplicate) = self.incoming[stream].insert(seq, message)? {
                    lane.recycle(stream, duplicate.buffer);
                }
            }
        }
        lane.note_valid_message();
        Ok(())
    }

    /// Drops a lane whose queue pair has stopped, and tells whether that ends the session.
    ///
    /// Only now may its messages be sent again: until then, the device could still complete them.
    fn remove_lane(&mut self, index: usize) -> Option<End> {
        let failover = self.plan.failover;
        let understood = self.lanes.get(index)?.is_understood();
        let (mut lane, error) = self.lanes.remove(index, failover, |error| match failover {
            true => error,
            false => explain_loss_to_c(error, understood),
        })?;
        let recalled = Stream::BOTH.map(|stream| self.outgoing[stream].recall(index));
        if self.lanes.is_empty() && !(failover && error.is_transient()) {
            Some(if error == PathError::Disconnected {
                End::ByPeer
            } else {
                End::Failed
            })
        } else if recalled.contains(&true) && !failover {
            if error != PathError::Closed {
                lane.link.note(LaneEvent::InDoubt);
            }
            Some(End::Failed)
        } else {
            if recalled.contains(&true) && error.cause().is_some() {
                lane.link.note(LaneEvent::Resent);
            }
            None
        }
    }
}
