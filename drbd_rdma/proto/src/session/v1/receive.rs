// SPDX-License-Identifier: GPL-2.0-only

//! What comes back from the links: the completions of sends, messages, and the loss of a lane.

use super::Messages;
use crate::{
    driver::{
        Driver,
        LaneEvent,
        Link,
        Received, //
    },
    error::{
        PathError,
        Violation,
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

impl<D: Driver> Messages<D> {
    /// Returns `None` if there is no such lane.
    pub(super) fn poll_link(&mut self, index: usize, pass: &mut Pass) -> Option<()> {
        let lane = self.lanes.get_mut(index)?;
        let polled = lane.poll();
        pass.more |= polled.more;
        for (stream, seq) in (0..polled.sent).filter_map(|_| lane.complete()) {
            self.outgoing[stream].delivered(seq);
        }
        while let Some(received) = self.lanes.get_mut(index)?.link.next_received() {
            if let Err(violation) = self.receive(index, received) {
                self.lanes.get_mut(index)?.close(violation.into());
                pass.end = Some(End::Failed);
            }
        }
        if polled.finished {
            pass.end = pass.end.or(self.remove_lane(index));
        }
        Some(())
    }

    fn receive(&mut self, index: usize, received: Received<D::Buffer>) -> Result<(), Violation> {
        let Received {
            buffer,
            len,
            immediate,
        } = received;
        let Some(lane) = self.lanes.get_mut(index) else {
            return Ok(());
        };
        lane.link.note(LaneEvent::Received(len));
        // After a violation, nothing that follows on the lane can be trusted.
        if lane.has_violated() {
            return Ok(());
        }
        let first = lane.is_new();
        let body = D::contents(&buffer).get(..len).ok_or(Violation::Frame)?;
        match Immediate::decode(immediate.ok_or(Violation::Stream)?)? {
            immediate if lane.is_echo(immediate) => {}
            Immediate::Grant if len == RDMA2_GRANT && !self.plan.failover => {
                return Err(Violation::Rdma2)
            }
            Immediate::Grant => {
                let grant = Grant::decode(body)?;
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
        if first {
            lane.link.note(LaneEvent::Understood);
        }
        Ok(())
    }

    /// Drops a lane whose queue pair has stopped, and tells whether that ends the session.
    ///
    /// Only now may its messages be sent again: until then, the device could still complete them.
    fn remove_lane(&mut self, index: usize) -> Option<End> {
        let failover = self.plan.failover;
        let (mut lane, error) = self.lanes.remove(index, failover, |error| match error {
            // The C transport's messages and buffers are as long as its pages, and so are ours.
            PathError::Completion(TOO_LONG_FOR_US | TOO_LONG_FOR_THE_PEER) if !failover => {
                PathError::PageSize
            }
            _ => error,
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
