// SPDX-License-Identifier: GPL-2.0-only

//! What comes back from the links: the completions of sends, and messages.

use super::{
    lane::State,
    reorder::Incoming,
    streams::Streams,
    End, //
};
use crate::{
    config::sizes::MAX_LANES,
    driver::{
        Driver,
        LaneEvent,
        Link,
        Received, //
    },
    error::Violation,
    stream::Stream,
    wire::{
        frame::Layout,
        grant::Grant,
        immediate::Immediate, //
    }, //
};

/// What a pass over the links has found.
#[derive(Default)]
pub(super) struct Pass {
    /// There may be more completions.
    pub(super) more: bool,
    /// A retransmit queue has more room.
    pub(super) released: bool,
    /// The session cannot go on.
    pub(super) end: Option<End>,
}

impl<D: Driver> Streams<D> {
    /// Collects a batch of completions from each link.
    pub(super) fn poll_links(&mut self) -> Pass {
        let mut pass = Pass::default();
        for index in 0..MAX_LANES {
            self.poll_link(index, &mut pass);
        }
        for stream in Stream::BOTH {
            pass.released |= self.outgoing[stream].release();
        }
        pass
    }

    /// Returns `None` if there is no such lane.
    fn poll_link(&mut self, index: usize, pass: &mut Pass) -> Option<()> {
        let lane = self.lanes.get_mut(index)?.as_mut()?;
        let polled = lane.link.poll();
        pass.more |= polled.more;
        for (stream, seq) in (0..polled.sent).filter_map(|_| lane.complete()) {
            self.outgoing[stream].delivered(seq);
        }
        if lane.error().is_some() {
            lane.state = State::Closing;
        }
        while let Some(received) = self.lane_mut(index)?.link.next_received() {
            if let Err(violation) = self.receive(index, received) {
                self.lane_mut(index)?.close(violation.into());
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
        let Some(Some(lane)) = self.lanes.get_mut(index) else {
            return Ok(());
        };
        lane.link.note(LaneEvent::Received(len));
        // After a violation, nothing that follows on the lane can be trusted.
        if lane.has_violated() {
            return Ok(());
        }
        match Immediate::decode(immediate.ok_or(Violation::Stream)?)? {
            immediate if lane.is_echo(immediate) => {}
            Immediate::Grant => {
                let body = D::page(&buffer, 0).and_then(|page| page.get(..len));
                let grant = Grant::decode(body.ok_or(Violation::Grant)?)?;
                lane.book(grant.payer, grant.credits)?;
                lane.recycle(grant.payer, buffer);
            }
            Immediate::Payload(stream, seq) => {
                let (layout, credits) =
                    Layout::parse(self.plan.framing, len, |page| D::page(&buffer, page))?;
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
        Ok(())
    }

    /// Gives the buffer of a message that has been read back to its lane, if that is still there.
    pub(super) fn recycle(&mut self, message: Incoming<D>) {
        if let Some(lane) = self
            .all_lanes_mut()
            .find(|lane| lane.link.owns(&message.buffer))
        {
            lane.recycle(message.stream, message.buffer);
        }
    }
}
