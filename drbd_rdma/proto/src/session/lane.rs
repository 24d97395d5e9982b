// SPDX-License-Identifier: GPL-2.0-only

//! A lane: the queue pair that a path contributes to a session.

use super::send_queue::SendQueue;
use crate::{
    driver::{
        Driver,
        LaneEvent,
        Link,
        Modelled,
        Polled, //
    },
    error::{
        Errno,
        PathError, //
    },
    stream::PerStream, //
};
use core::time::Duration;

/// The smallest MTU that RoCE has on Ethernet. A message up to this size says nothing about the MTU.
pub(super) const SMALLEST_MTU: usize = 1024;

/// Names a lane. A session never uses one twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LaneId(pub(super) u64);

/// The figures of a lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LaneFigures {
    /// How many messages we may send.
    pub credits: PerStream<u32>,
    /// How many the peer may.
    pub peer_credits: PerStream<u32>,
    /// The memory in its receive buffers.
    pub buffer_bytes: usize,
    /// How many bytes it may have in flight. Only wire version 2 counts them.
    pub window: Option<usize>,
    /// How long the peer's software takes to answer, on average. Only wire version 2 measures that.
    pub round_trip: Option<Duration>,
    /// It has been reported for lagging behind another, and has not recovered.
    pub lagging: bool,
}

/// What there is to show about a lane.
pub struct LaneStatus<'a, D: Driver> {
    /// Its queue pair.
    pub link: &'a D::Link,
    /// Its figures.
    pub figures: LaneFigures,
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

/// What the lane knows about messages of more than [`SMALLEST_MTU`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum LargePackets {
    Untried,
    Tried,
    Delivered,
}

/// The part of a lane that depends on the wire version. Each has its own sign of life.
pub(super) trait Flow<D: Driver>: Modelled + Sized {
    /// Whether the lane of a removed path waits for its sends to complete.
    const DRAINS: bool;

    /// Whether the lane has asked for a sign of life, and not had it.
    fn awaits(lane: &Lane<D, Self>) -> bool;

    /// Has the lane find out soon whether what it has sent has arrived, unless it knows.
    fn confirm(lane: &mut Lane<D, Self>);

    /// Has the lane ask for a sign of life, if it is idle.
    fn probe(lane: &mut Lane<D, Self>);

    fn figures(&self) -> LaneFigures;
}

#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
pub(super) struct Lane<D: Driver, F> {
    pub(super) id: LaneId,
    /// The request that has made it was ours.
    pub(super) dialled: bool,
    pub(super) link: D::Link,
    pub(super) state: State,
    /// Why we have closed the connection, if it was us.
    error: Option<PathError>,
    pub(super) sends: SendQueue,
    /// For how long it has waited for the peer's first valid message, until that comes.
    pub(super) unheard: Option<Duration>,
    /// How long ago it last had a sign of life, counted in ticks.
    pub(super) quiet: Duration,
    /// For how much of that time one has been awaited.
    pub(super) stuck: Duration,
    pub(super) large_packets: LargePackets,
    pub(super) flow: F,
}

impl<D: Driver, F: Flow<D>> Lane<D, F> {
    pub(super) fn new(link: D::Link, sends: SendQueue, flow: F) -> Self {
        Self {
            id: LaneId::default(),
            dialled: false,
            link,
            state: State::Active,
            error: None,
            sends,
            unheard: Some(Duration::ZERO),
            quiet: Duration::ZERO,
            stuck: Duration::ZERO,
            large_packets: LargePackets::Untried,
            flow,
        }
    }

    pub(super) fn status(&self) -> LaneStatus<'_, D> {
        LaneStatus {
            link: &self.link,
            figures: self.flow.figures(),
        }
    }

    pub(super) fn is_active(&self) -> bool {
        self.state == State::Active
    }

    /// Ends the connection. If that has already ended, the earlier reason stands, unless this one
    /// is a bad message.
    pub(super) fn close(&mut self, error: PathError) {
        self.state = State::Closing;
        if self.link.status().is_ok() || error.is_bad_message() {
            self.error = Some(error);
            self.link.close();
        }
    }

    /// Ends the connection if a call on its link has failed.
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
    pub(super) fn is_understood(&self) -> bool {
        self.unheard.is_none()
    }

    pub(super) fn note_valid_message(&mut self) {
        if self.unheard.take().is_some() {
            self.link.note(LaneEvent::Understood);
        }
    }

    pub(super) fn note_sign_of_life(&mut self) {
        (self.quiet, self.stuck) = (Duration::ZERO, Duration::ZERO);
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
