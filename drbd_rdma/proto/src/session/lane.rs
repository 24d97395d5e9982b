// SPDX-License-Identifier: GPL-2.0-only

//! A lane: the queue pair that one path contributes to a session, with the session's state for it.

use super::send_queue::SendQueue;
use crate::{
    error::{
        Errno,
        PathError, //
    },
    link::{
        LaneEvent,
        Link,
        Polled,
        WorkRequest, //
    },
    platform::{
        Modelled,
        Platform, //
    },
    stream::PerStream, //
};
use core::time::Duration;

/// The smallest MTU that RoCE has on Ethernet. A message up to this size says nothing about the MTU.
pub(super) const SMALLEST_MTU: usize = 1024;

/// Identifies a lane. A session never uses the same id twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LaneId(pub(super) u64);

/// The numbers that describe a lane at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LaneFigures {
    /// How many messages we may send.
    pub credits: PerStream<u32>,
    /// How many messages the peer may send.
    pub peer_credits: PerStream<u32>,
    /// The memory in the lane's receive buffers.
    pub buffer_bytes: usize,
    /// How many bytes the lane may have in flight. Only a native lane has such a limit.
    pub window: Option<usize>,
    /// The smoothed RTT to the peer's software. Only a native lane measures it.
    pub round_trip: Option<Duration>,
    /// The lane has been reported as lagging, and has not recovered.
    pub lagging: bool,
}

/// What there is to show about a lane.
pub struct LaneStatus<'a, P: Platform> {
    /// The lane's queue pair.
    pub link: &'a P::Link,
    /// The lane's numbers.
    pub figures: LaneFigures,
}

/// The state of a lane. Its completions are collected in every state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum State {
    /// Only in this state is anything posted.
    Active,
    /// The lane's path has been removed. The lane waits this much longer for its sends to complete.
    Draining(Duration),
    /// The connection has ended. The lane is removed when its queue pair has stopped.
    Closing,
}

/// What the lane knows about messages that are longer than [`SMALLEST_MTU`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum LargePackets {
    Untried,
    Tried,
    Delivered,
}

/// What the shared code needs from a protocol's part of a lane.
pub(super) trait LaneOps<P: Platform>: Modelled + Sized {
    /// Whether the other lanes can send again what a lost lane has not delivered.
    const FAILS_OVER: bool;

    /// Whether the lane is waiting for an acknowledgement.
    fn awaits_ack(lane: &Lane<P, Self>) -> bool;

    fn figures(&self) -> LaneFigures;
}

#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
pub(super) struct Lane<P: Platform, F> {
    pub(super) id: LaneId,
    /// We have sent the connection request, and the peer has accepted it.
    pub(super) dialled: bool,
    pub(super) link: P::Link,
    pub(super) state: State,
    /// Why this node has closed the connection, if it has.
    error: Option<PathError>,
    pub(super) sends: SendQueue,
    /// How long the lane has waited for the peer's first valid message, until that message arrives.
    pub(super) wait_for_first_message: Option<Duration>,
    /// The time since the last sign of life, in whole ticks.
    pub(super) quiet: Duration,
    /// The part of `quiet` in which the lane has waited for an acknowledgement.
    pub(super) stuck: Duration,
    pub(super) large_packets: LargePackets,
    /// The protocol's state for flow control on this lane.
    pub(super) flow: F,
}

impl<P: Platform, F: LaneOps<P>> Lane<P, F> {
    pub(super) fn new(link: P::Link, sends: SendQueue, flow: F) -> Self {
        Self {
            id: LaneId::default(),
            dialled: false,
            link,
            state: State::Active,
            error: None,
            sends,
            wait_for_first_message: Some(Duration::ZERO),
            quiet: Duration::ZERO,
            stuck: Duration::ZERO,
            large_packets: LargePackets::Untried,
            flow,
        }
    }

    pub(super) fn status(&self) -> LaneStatus<'_, P> {
        LaneStatus {
            link: &self.link,
            figures: self.flow.figures(),
        }
    }

    pub(super) fn is_active(&self) -> bool {
        matches!(self.state, State::Active)
    }

    /// Ends the connection. If it has already ended, the earlier reason is kept, unless the new
    /// reason is a bad message from the peer.
    pub(super) fn close(&mut self, error: PathError) {
        self.state = State::Closing;
        if self.link.status().is_ok() || error.is_bad_message() {
            self.error = Some(error);
            self.link.close();
        }
    }

    /// Takes the result of a call on the link, and ends the connection if the call has failed.
    pub(super) fn check<T>(&mut self, result: Result<T, Errno>) -> Option<T> {
        result
            .inspect_err(|&errno| self.close(PathError::Call(errno)))
            .ok()
    }

    /// Why the connection has ended, if it has.
    pub(super) fn error(&self) -> Option<PathError> {
        self.error.or_else(|| self.link.status().err())
    }

    pub(super) fn has_had_bad_message(&self) -> bool {
        self.error.is_some_and(PathError::is_bad_message)
    }

    /// Whether the peer has sent a valid message on this lane.
    pub(super) fn has_first_message(&self) -> bool {
        self.wait_for_first_message.is_none()
    }

    pub(super) fn note_valid_message(&mut self) {
        if self.wait_for_first_message.take().is_some() {
            self.link.note(LaneEvent::FirstMessage);
        }
    }

    pub(super) fn note_sign_of_life(&mut self) {
        (self.quiet, self.stuck) = (Duration::ZERO, Duration::ZERO);
    }

    /// Adds a work request to the chain. If the link fails, the connection ends.
    pub(super) fn stage_request(
        &mut self,
        request: WorkRequest<'_, impl Iterator<Item = Result<P::Fragment, Errno>>>,
    ) -> Staged {
        let result = self.sends.stage(&mut self.link, request);
        match self.check(result) {
            Some(true) => Staged::Done,
            Some(false) => Staged::NoMapping,
            None => Staged::Failed,
        }
    }

    /// Posts the chain, if there is one.
    pub(super) fn post(&mut self) {
        let result = self.sends.post(&mut self.link);
        self.check(result);
    }

    /// Collects a batch of completions, and notices if the connection has ended.
    pub(super) fn poll(&mut self) -> Polled {
        let polled = self.link.poll();
        self.sends.complete(polled.sent);
        if self.error().is_some() {
            self.state = State::Closing;
        }
        polled
    }
}

/// What has come of trying to stage a message on a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Staged {
    /// The message is in the chain.
    Done,
    /// There was no message that the lane could take.
    Nothing,
    /// The message could not be mapped. The lane takes no data until a send completes, or a tick comes.
    NoMapping,
    /// The link has failed, and the lane is closing.
    Failed,
}
