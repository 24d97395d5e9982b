// SPDX-License-Identifier: GPL-2.0-only

//! The streams as numbered messages: the C transport's protocol, and wire version 1.
//!
//! All sizes are fixed, and counted in messages. A message counts as delivered when its send has
//! completed, which says that the peer's device has it.

mod credits;
mod flow;
mod receive;
mod reorder;
mod retransmit;
mod transmit;

pub(super) use flow::Flow;

use super::{
    incoming::Incoming,
    lane::Flow as _,
    lanes::{
        BoxedLane,
        Lanes, //
    },
    streams::{
        Pass,
        Streams, //
    },
    End,
    Occupancy,
    Written, //
};
use crate::{
    config::{
        plan::MessagePlan,
        timeouts::{
            Timeouts,
            TICK, //
        },
        Config, //
    },
    driver::{
        Driver,
        LaneEvent,
        Link,
        Payload, //
    },
    error::{
        Errno,
        PathError, //
    },
    stream::{
        PerStream,
        Stream, //
    },
    wire::seq::Seq, //
};
use reorder::ReorderBuffer;
use retransmit::RetransmitQueue;

#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
pub(super) struct Messages<D: Driver> {
    plan: MessagePlan,
    lanes: Lanes<D, Flow<D>>,
    outgoing: PerStream<D::Box<RetransmitQueue<D>>>,
    incoming: PerStream<ReorderBuffer<D>>,
    /// The session is closing, and wants to know promptly when all has reached the peer. None of
    /// DRBD's pages is posted any more.
    flushing: bool,
}

impl<D: Driver> Messages<D> {
    pub(super) fn new(driver: &D, plan: &MessagePlan, first: Seq) -> Result<D::Box<Self>, Errno> {
        let outgoing = |stream| RetransmitQueue::new(driver, plan, stream, first);
        let incoming = |stream| ReorderBuffer::new(driver, plan.reorder_window[stream], first);
        driver.boxed(Self {
            plan: *plan,
            lanes: Lanes::new(driver)?,
            outgoing: PerStream::new(outgoing(Stream::Data)?, outgoing(Stream::Control)?),
            incoming: PerStream::new(incoming(Stream::Data)?, incoming(Stream::Control)?),
            flushing: false,
        })
    }

    /// What keeps the streams from ever moving again, if anything does.
    fn find_dead_end(&mut self, timeouts: &Timeouts) -> Option<PathError> {
        let gaps = Stream::BOTH.map(|stream| self.incoming[stream].age_gap());
        if gaps.into_iter().any(|age| age > timeouts.gap) {
            return Some(PathError::Gap);
        }
        // A sealed message cannot be cut again for a device that has joined since.
        let queue = &self.outgoing.data;
        let blocks = queue.get(queue.first_unsent()?)?.blocks.len();
        let widest = self.lanes.all().map(|lane| lane.flow.most_blocks).max()?;
        (blocks > widest).then_some(PathError::TooManySegments)
    }
}

impl<D: Driver> Streams<D> for Messages<D> {
    type Flow = Flow<D>;

    fn lanes(&self) -> &Lanes<D, Flow<D>> {
        &self.lanes
    }

    fn lanes_mut(&mut self) -> &mut Lanes<D, Flow<D>> {
        &mut self.lanes
    }

    fn add_lane(&mut self, mut lane: BoxedLane<D, Flow<D>>) -> Result<(), PathError> {
        lane.flow.next_control = self.outgoing.control.oldest();
        self.outgoing.data.limit_blocks(lane.flow.most_blocks);
        self.lanes.add(lane)
    }

    fn write(&mut self, stream: Stream, payload: &mut impl Payload<D>) -> Result<Written, Errno> {
        self.outgoing[stream].write(payload)?;
        Ok(match payload.remaining() {
            0 => Written::All,
            _ => Written::Blocked,
        })
    }

    fn transmit(&mut self, held: bool) -> bool {
        self.stage_all(held);
        // A completion costs an interrupt. It is worth that if a close waits for it, if a send in
        // doubt would end the session, or if it can tell a silent lane from a working one.
        let eager = self.flushing || !self.plan.failover || self.lanes.active().count() > 1;
        for lane in self.lanes.all_mut() {
            if eager {
                lane.sends.signal_chain();
            }
            lane.post();
        }
        false
    }

    fn poll_links(&mut self, config: &Config) -> Pass {
        let mut pass = Pass::default();
        self.lanes.leave_cut_lanes();
        for index in self.lanes.indices() {
            self.poll_link(index, config, &mut pass);
        }
        for stream in Stream::BOTH {
            pass.released |= self.outgoing[stream].release();
        }
        pass.readable = self.incoming.data.is_ready();
        pass
    }

    fn take(&mut self, stream: Stream) -> Option<Incoming<D>> {
        self.incoming[stream].take()
    }

    fn recycle(&mut self, message: Incoming<D>) {
        if let Some(lane) = self.lanes.owner_of(&message.buffer) {
            lane.recycle(message.stream, message.buffer);
        }
    }

    fn tick(&mut self, timeouts: &Timeouts) -> Option<End> {
        if self.outgoing.data.first_unsent().is_some() {
            self.lanes
                .all_mut()
                .filter(|lane| !lane.flow.credits.can_send(Stream::Data))
                .for_each(|lane| lane.link.note(LaneEvent::Starved(TICK)));
        }
        self.lanes.age(timeouts);
        if let Some(error) = self.find_dead_end(timeouts) {
            self.lanes.close_all(error);
            return Some(End::Failed);
        }
        self.lanes
            .close_silent_lane(timeouts, timeouts.silence, self.plan.failover);
        None
    }

    fn is_idle(&self) -> bool {
        self.is_flushed()
            && !(self.incoming.data.has_gap() || self.incoming.control.has_gap())
            && !self.lanes.need_watching()
            && self.lanes.all().all(|lane| lane.sends.len() == 0)
    }

    fn flush(&mut self) {
        self.flushing = true;
        self.lanes.all_mut().for_each(Flow::confirm);
    }

    fn is_flushed(&self) -> bool {
        let data = &self.outgoing.data;
        (data.bytes() == 0 || (self.flushing && data.starts_with_unposted_pages()))
            && self.outgoing.control.bytes() == 0
    }

    fn has_unposted_pages(&self) -> bool {
        self.outgoing.data.has_unposted_pages()
    }

    /// Such a loss has already ended the session.
    fn suspects_peer_gone(&self) -> bool {
        false
    }

    fn occupancy(&self) -> Occupancy {
        Occupancy {
            unread: self.incoming.data.bytes(),
            unacknowledged: self.outgoing.data.bytes(),
            capacity: self.plan.in_flight.data * self.plan.framing.blocks() * self.plan.block,
        }
    }
}
