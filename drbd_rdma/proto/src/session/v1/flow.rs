// SPDX-License-Identifier: GPL-2.0-only

//! What a lane sends and has been sent. Its sign of life is the completion of a send.

use super::{
    credits::Credits,
    retransmit::Outgoing, //
};
use crate::{
    config::plan::{
        MessagePlan,
        EXTRA_SEGMENTS, //
    },
    driver::{
        Driver,
        LaneEvent,
        Link,
        Need,
        WorkRequest, //
    },
    error::{
        Errno,
        Violation, //
    },
    session::{
        lane::{
            self,
            Lane,
            LaneFigures,
            LargePackets,
            SMALLEST_MTU, //
        },
        lanes::BoxedLane,
        ring::Ring,
        send_queue::SendQueue, //
    },
    stream::{
        PerStream,
        Stream, //
    },
    wire::{
        frame::{
            Framing,
            SMALL, //
        },
        grant::Grant,
        immediate::Immediate,
        seq::Seq, //
    }, //
};

/// What a place in the send queue holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Posted {
    Payload {
        stream: Stream,
        seq: Seq,
        len: usize,
    },
    Grant,
}

/// The immediate data of the last message that has arrived. See [`Lane::is_echo`].
#[derive(Clone, Debug, PartialEq, Eq)]
struct LastArrival(Option<Immediate>);

/// It only matters with a faulty device, so it does not tell the model checker's states apart.
#[cfg(not(MODULE))]
impl core::hash::Hash for LastArrival {
    fn hash<H: core::hash::Hasher>(&self, _: &mut H) {}
}

#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
pub(in crate::session) struct Flow<D: Driver> {
    /// The session's plan, as far as this lane's device can follow it.
    pub(super) plan: MessagePlan,
    /// The most blocks that the device can send in a message.
    pub(super) most_blocks: usize,
    pub(super) credits: Credits,
    posted: Ring<D, Posted>,
    /// The next control message to mirror here.
    pub(super) next_control: Seq,
    last_arrival: LastArrival,
}

impl<D: Driver> Flow<D> {
    /// Makes a lane of `link`.
    pub(in crate::session) fn lane(
        driver: &D,
        mut link: D::Link,
        plan: &MessagePlan,
    ) -> Result<BoxedLane<D, Self>, Errno> {
        let queues = link.queues();
        let plan = plan.within(queues);
        // The link's first buffer takes a plain message, and so is one of them.
        let (most_blocks, buffers) = match plan.framing {
            Framing::Plain => (1, plan.buffers() - 1),
            Framing::Large(_) => (
                queues.segments.saturating_sub(EXTRA_SEGMENTS),
                plan.buffers(),
            ),
        };
        (0..buffers).try_for_each(|_| link.add_buffer(plan.buffer_size(), Need::Essential))?;
        // Buffers are posted with the next send, and towards the C transport the peer sends first.
        if !plan.failover {
            link.post(false)?;
        }
        let flow = Self {
            plan,
            most_blocks,
            credits: Credits::new(plan.window),
            posted: Ring::new(driver, plan.send_queue)?,
            next_control: Seq::FIRST,
            last_arrival: LastArrival(None),
        };
        let sends = SendQueue::new(plan.send_queue, plan.signal_interval());
        driver.boxed(Lane::new(link, sends, flow))
    }
}

impl<D: Driver> lane::Flow<D> for Flow<D> {
    const DRAINS: bool = true;

    fn awaits(lane: &Lane<D, Self>) -> bool {
        lane.sends.awaits_completion()
    }

    fn confirm(lane: &mut Lane<D, Self>) {
        lane.sends.signal_due |= lane.sends.has_unsignalled();
    }

    fn probe(lane: &mut Lane<D, Self>) {
        if lane.sends.len() == 0 {
            lane.sends.signal_due = true;
        }
    }

    fn figures(&self) -> LaneFigures {
        LaneFigures {
            credits: self.credits.ours,
            peer_credits: self.credits.theirs,
            buffer_bytes: self.plan.buffers() * self.plan.buffer_size(),
            ..LaneFigures::default()
        }
    }
}

impl<D: Driver> Lane<D, Flow<D>> {
    /// Whether the lane has the credit and the room for a message.
    pub(super) fn accepts(&self, stream: Stream) -> bool {
        self.flow.credits.can_send(stream) && self.sends.accepts(stream)
    }

    /// Stages a grant that has been paid for.
    pub(super) fn stage_grant(&mut self, grant: Grant) -> Result<(), Errno> {
        let request = WorkRequest {
            immediate: Some(Immediate::Grant.encode()),
            fragments: core::iter::empty(),
            bytes: &[&grant.encode()],
        };
        self.sends.stage(&mut self.link, request)?;
        self.flow.posted.push(Posted::Grant);
        Ok(())
    }

    /// Stages a message and pays for it: its blocks, its tail, and any credits that it has room for.
    /// Returns whether the link has taken it.
    pub(super) fn stage_payload(
        &mut self,
        stream: Stream,
        seq: Seq,
        message: &Outgoing<D>,
    ) -> Result<bool, Errno> {
        let mut credits = self.flow.credits.clone();
        credits.spend(stream);
        let returned = message.packer.credit_bytes(|| credits.announce());
        let returned = returned.as_ref().map_or(&[][..], |bytes| bytes);
        let tail = message
            .tail
            .get(..message.packer.tail())
            .unwrap_or_default();
        // A control message always fits the link's own memory. It has to: once it has been
        // delivered on one lane its tail is reused, while another lane may still be sending it.
        let (shared, copied) = match tail.len() + returned.len() > SMALL {
            true => (Some(D::share(&message.tail, 0..tail.len())), &[][..]),
            false => (None, tail),
        };
        let whole = |block| D::slice(block, 0..message.packer.block());
        let request = WorkRequest {
            immediate: Some(Immediate::Payload(stream, seq).encode()),
            fragments: message.blocks.iter().map(whole).chain(shared),
            bytes: &[copied, returned],
        };
        if !self.sends.stage(&mut self.link, request)? {
            // Completions free mappings. Towards the C transport every chain asks for one anyway.
            self.sends.signal_due |= self.flow.plan.failover && self.sends.has_unsignalled();
            return Ok(false);
        }
        let len = message.packer.len() + returned.len();
        self.flow.credits = credits;
        self.flow.posted.push(Posted::Payload { stream, seq, len });
        if len > SMALLEST_MTU {
            self.large_packets = self.large_packets.max(LargePackets::Tried);
        }
        // Someone may be waiting for the pages of the blocks.
        if !message.blocks.is_empty() {
            self.sends.signal_chain();
        }
        Ok(true)
    }

    /// The peer's device has acknowledged the oldest work request. If that was a message of a
    /// stream, this tells which.
    pub(super) fn complete(&mut self) -> Option<(Stream, Seq)> {
        let posted = self.flow.posted.pop()?;
        self.note_sign_of_life();
        let Posted::Payload { stream, seq, len } = posted else {
            self.link.note(LaneEvent::Sent(Grant::LEN));
            return None;
        };
        if len > SMALLEST_MTU {
            self.large_packets = LargePackets::Delivered;
        }
        self.link.note(LaneEvent::Sent(len));
        Some((stream, seq))
    }

    /// Notes an arrival, and tells whether the device has only repeated the last one.
    ///
    /// Soft-RoCE in Linux 7.0 does that to every posted buffer if a queue pair fails in mid-packet.
    /// Nothing is lost by ignoring these: a lane that no longer sends has no use for credits, and a
    /// payload with the same number is a duplicate.
    pub(super) fn is_echo(&mut self, immediate: Immediate) -> bool {
        self.flow.last_arrival.0.replace(immediate) == Some(immediate) && !self.is_active()
    }

    /// Books a message that the peer has paid for with a credit of `payer`, and that brings `credits`.
    pub(super) fn book(&mut self, payer: Stream, credits: PerStream<u32>) -> Result<(), Violation> {
        self.flow.credits.fill(payer)?;
        self.flow.credits.add(credits)
    }

    /// Gives the link back a buffer that a message of `payer` had filled.
    pub(super) fn recycle(&mut self, payer: Stream, buffer: D::Buffer) {
        self.flow.credits.empty(payer);
        // The link's first buffer is too small for a large message. No node sends one of those
        // before its first grant.
        if D::size(&buffer) < self.flow.plan.buffer_size() {
            return self.link.discard(buffer);
        }
        let result = self.link.give_back(buffer);
        self.check(result);
    }
}
