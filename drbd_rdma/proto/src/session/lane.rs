// SPDX-License-Identifier: GPL-2.0-only

//! A lane: the queue pair that a path contributes to a session.

use super::{
    credits::Credits,
    retransmit::Outgoing,
    ring::Ring, //
};
use crate::{
    config::sizes::Plan,
    driver::{
        Driver,
        LaneEvent,
        Link,
        WorkRequest, //
    },
    error::{
        Errno,
        PathError,
        Violation, //
    },
    stream::{
        PerStream,
        Stream, //
    },
    wire::{
        frame::SMALL,
        grant::Grant,
        immediate::Immediate,
        seq::Seq, //
    }, //
};
use core::time::Duration;

/// The smallest MTU that RoCE has on Ethernet. A message up to this size says nothing about the MTU.
const SMALLEST_MTU: usize = 1024;

/// Names a lane. A session never uses one twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LaneId(pub(super) u64);

/// What there is to show about a lane.
pub struct LaneStatus<'a, D: Driver> {
    /// Its queue pair.
    pub link: &'a D::Link,
    /// What we may send.
    pub credits: PerStream<u32>,
    /// What the peer may send.
    pub peer_credits: PerStream<u32>,
}

/// Where a lane stands. In every state, its completions and arrivals count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum State {
    /// Only in this state is anything posted.
    Active,
    /// Its path has been removed, and it may wait this much longer for its sends to complete.
    Draining(Duration),
    /// Its connection has ended. The lane goes when the queue pair has stopped.
    Closing,
}

/// What a place in the send queue holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Posted {
    Payload {
        stream: Stream,
        seq: Seq,
        len: usize,
    },
    Grant,
    Probe,
}

/// The work requests that have been staged, and will share a doorbell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Chain {
    Empty,
    Copies,
    /// Someone may be waiting for the pages of these blocks. Leaving a single block unsignalled
    /// would not be measurably faster.
    Blocks,
}

/// What the lane knows about messages of more than [`SMALLEST_MTU`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum LargePackets {
    Untried,
    Tried,
    Delivered,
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
pub(super) struct Lane<D: Driver> {
    pub(super) id: LaneId,
    pub(super) link: D::Link,
    pub(super) state: State,
    /// Why we have closed the connection, if it was us.
    error: Option<PathError>,
    pub(super) credits: Credits,
    send_queue: Ring<D, Posted>,
    /// How many at the end of the send queue follow the last that asked for a completion.
    unsignalled: usize,
    signal_interval: usize,
    chain: Chain,
    /// The next work request must ask for a completion. If there is none, a probe is sent.
    pub(super) signal_due: bool,
    /// The next control message to mirror here.
    pub(super) next_control: Seq,
    /// How long ago a send last completed, counted in ticks.
    pub(super) quiet: Duration,
    /// For how much of that time a completion has been awaited.
    pub(super) stuck: Duration,
    large_packets: LargePackets,
    last_arrival: LastArrival,
}

impl<D: Driver> Lane<D> {
    /// `link` has all of its buffers.
    pub(super) fn new(driver: &D, link: D::Link, plan: &Plan) -> Result<D::Box<Self>, Errno> {
        driver.boxed(Self {
            id: LaneId::default(),
            link,
            state: State::Active,
            error: None,
            credits: Credits::new(plan.window),
            send_queue: Ring::new(driver, plan.send_queue)?,
            unsignalled: 0,
            signal_interval: plan.signal_interval(),
            chain: Chain::Empty,
            signal_due: false,
            next_control: Seq::FIRST,
            quiet: Duration::ZERO,
            stuck: Duration::ZERO,
            large_packets: LargePackets::Untried,
            last_arrival: LastArrival(None),
        })
    }

    pub(super) fn status(&self) -> LaneStatus<'_, D> {
        LaneStatus {
            link: &self.link,
            credits: self.credits.ours,
            peer_credits: self.credits.theirs,
        }
    }

    pub(super) fn is_active(&self) -> bool {
        self.state == State::Active
    }

    /// Ends the connection. If that has already ended, the earlier reason stands, unless this one
    /// is a violation.
    pub(super) fn close(&mut self, error: PathError) {
        self.state = State::Closing;
        if self.link.status().is_ok() || matches!(error, PathError::Violation(_)) {
            self.error = Some(error);
            self.link.close();
        }
    }

    /// Why the connection has ended, if it has.
    pub(super) fn error(&self) -> Option<PathError> {
        self.error.or_else(|| self.link.status().err())
    }

    pub(super) fn has_violated(&self) -> bool {
        matches!(self.error, Some(PathError::Violation(_)))
    }

    /// Whether messages longer than [`SMALLEST_MTU`] have been posted, and none has got through.
    pub(super) fn suspects_mtu(&self) -> bool {
        self.large_packets == LargePackets::Tried
    }

    /// How many work requests are in the send queue.
    pub(super) fn queued(&self) -> usize {
        self.send_queue.len()
    }

    pub(super) fn has_room(&self) -> bool {
        !self.send_queue.is_full()
    }

    /// Whether a work request in the send queue has asked for a completion.
    pub(super) fn awaits_completion(&self) -> bool {
        self.queued() > self.unsignalled
    }

    /// Finds out soon whether all that has been posted has arrived.
    pub(super) fn ask_for_completions(&mut self) {
        self.signal_due |= self.unsignalled > 0;
    }

    fn stage(
        &mut self,
        posted: Posted,
        request: WorkRequest<'_, D::Fragment>,
    ) -> Result<(), Errno> {
        self.send_queue.push(posted);
        self.chain = self.chain.max(Chain::Copies);
        self.unsignalled += 1;
        let signal =
            core::mem::take(&mut self.signal_due) || self.unsignalled >= self.signal_interval;
        if signal {
            self.unsignalled = 0;
        }
        self.link.stage(request, signal)
    }

    pub(super) fn stage_probe(&mut self) -> Result<(), Errno> {
        self.stage(Posted::Probe, WorkRequest::Probe)
    }

    pub(super) fn stage_grant(&mut self, grant: Grant) -> Result<(), Errno> {
        let request = WorkRequest::Send {
            immediate: Immediate::Grant.encode(),
            fragments: &[],
            bytes: &[&grant.encode()],
        };
        self.stage(Posted::Grant, request)
    }

    /// Pays for a message and stages it: its blocks, its tail, and any credits that it has room for.
    pub(super) fn stage_payload(
        &mut self,
        stream: Stream,
        seq: Seq,
        message: &Outgoing<D>,
    ) -> Result<(), Errno> {
        self.credits.spend(stream);
        let trailer = message.packer.trailer(|| self.credits.announce());
        let trailer = trailer.as_ref().map_or(&[][..], |trailer| trailer);
        let tail = message
            .tail
            .get(..message.packer.tail())
            .unwrap_or_default();
        // A control message always fits the link's own memory. It has to: once it has been
        // delivered on one lane its tail is reused, while another lane may still be sending it.
        let (shared, copied) = match tail.len() + trailer.len() > SMALL {
            true => (Some(D::share(&message.tail, tail.len())?), &[][..]),
            false => (None, tail),
        };
        let len = message.packer.len() + trailer.len();
        if len > SMALLEST_MTU {
            self.large_packets = self.large_packets.max(LargePackets::Tried);
        }
        if !message.blocks.is_empty() {
            self.chain = Chain::Blocks;
        }
        let request = WorkRequest::Send {
            immediate: Immediate::Payload(stream, seq).encode(),
            fragments: &[&message.blocks, shared.as_slice()],
            bytes: &[copied, trailer],
        };
        self.stage(Posted::Payload { stream, seq, len }, request)
    }

    /// Posts the chain, if there is one. Its end asks for a completion if the session is `eager`
    /// to know, or if it holds blocks.
    pub(super) fn post(&mut self, eager: bool) {
        let signal = match core::mem::replace(&mut self.chain, Chain::Empty) {
            Chain::Empty => return,
            Chain::Copies => eager,
            Chain::Blocks => true,
        };
        if signal {
            self.unsignalled = 0;
        }
        if let Err(errno) = self.link.post(signal) {
            self.close(PathError::Call(errno));
        }
    }

    /// The peer's device has acknowledged the oldest work request. If that was a message of a
    /// stream, this tells which.
    pub(super) fn complete(&mut self) -> Option<(Stream, Seq)> {
        let posted = self.send_queue.pop()?;
        (self.quiet, self.stuck) = (Duration::ZERO, Duration::ZERO);
        match posted {
            Posted::Payload { stream, seq, len } => {
                if len > SMALLEST_MTU {
                    self.large_packets = LargePackets::Delivered;
                }
                self.link.note(LaneEvent::Sent(len));
                return Some((stream, seq));
            }
            Posted::Grant => self.link.note(LaneEvent::Sent(Grant::LEN)),
            Posted::Probe => {}
        }
        None
    }

    /// Notes an arrival, and tells whether the device has only repeated the last one.
    ///
    /// Soft-RoCE in Linux 7.0 does that to every posted buffer if a queue pair fails in mid-packet.
    /// Nothing is lost by ignoring these: a lane that no longer sends has no use for credits, and a
    /// payload with the same number is a duplicate.
    pub(super) fn is_echo(&mut self, immediate: Immediate) -> bool {
        self.last_arrival.0.replace(immediate) == Some(immediate) && !self.is_active()
    }

    /// Books a message that the peer has paid for with a credit of `payer`, and that brings `credits`.
    pub(super) fn book(&mut self, payer: Stream, credits: PerStream<u32>) -> Result<(), Violation> {
        self.credits.fill(payer)?;
        self.credits.add(credits)
    }

    /// Gives the link back a buffer that a message of `payer` had filled.
    pub(super) fn recycle(&mut self, payer: Stream, buffer: D::Buffer) {
        self.credits.empty(payer);
        if let Err(errno) = self.link.give_back(buffer) {
            self.close(PathError::Call(errno));
        }
    }
}
