// SPDX-License-Identifier: GPL-2.0-only

//! What a session needs from its protocol. `plain` and `native` implement it.

use super::{
    incoming::Incoming,
    lane::LaneOps,
    lanes::{
        BoxedLane,
        Lanes, //
    }, //
};
use crate::{
    config::{
        timeouts::Timeouts,
        Config, //
    },
    error::PathError,
    platform::{
        Payload,
        Platform, //
    },
    stream::Stream, //
};

/// Why a session has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum End {
    /// DRBD has closed the session.
    Closed,
    /// The peer has closed the session.
    ByPeer,
    /// The session could not go on.
    Failed,
}

/// Whether the last data message waits for DRBD's next write, so that both leave together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Hold {
    Never,
    /// DRBD has corked the stream. A native lane holds the message only while it has more data in flight.
    WhileBusy,
    /// The next write follows at once.
    Always,
}

/// How much of a write the session has taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    /// The whole write.
    All,
    /// As much as fits one turn with the session's lock, so that acknowledgements need not wait long.
    /// The writer can go on at once.
    Turn,
    /// As much as there is room for. The writer can go on when writers are woken.
    Blocked,
}

/// How full the data stream's buffers are, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Occupancy {
    /// The bytes that have arrived, and that the reader has not taken yet.
    pub unread: usize,
    /// The bytes that have been written, and that the peer has not acknowledged yet.
    pub unacknowledged: usize,
    /// The most bytes that can be unacknowledged.
    pub capacity: usize,
}

/// Which links a pass polls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    All,
    /// The links without [news](crate::Link::has_news) may be left out.
    WithNews,
}

/// What one pass over the links has found.
#[derive(Default)]
pub(super) struct Pass {
    /// There may be more completions.
    pub(super) more: bool,
    /// A lane can gain more receive buffers in another pass.
    pub(super) is_growing: bool,
    /// There is data to read.
    pub(super) readable: bool,
    /// There is more room to write.
    pub(super) released: bool,
    /// The peer, or its device, has acknowledged stream bytes.
    pub(super) acknowledged: bool,
    /// The session cannot go on.
    pub(super) end: Option<End>,
}

/// The two streams of a session and the lanes that carry them, under one protocol.
pub(super) trait SessionOps<P: Platform> {
    /// What the protocol keeps for each lane.
    type Flow: LaneOps<P>;

    fn lanes(&self) -> &Lanes<P, Self::Flow>;

    fn lanes_mut(&mut self) -> &mut Lanes<P, Self::Flow>;

    fn add_lane(&mut self, lane: BoxedLane<P, Self::Flow>) -> Result<(), PathError>;

    /// Takes the start of `payload`, or all of it.
    fn write(&mut self, stream: Stream, payload: &mut impl Payload<P>) -> Written;

    /// Posts what can be posted, as one chain on each lane. Returns whether something is left for
    /// another turn.
    fn transmit(&mut self, hold: Hold) -> bool;

    /// Collects a batch of completions from each link.
    fn poll_links(&mut self, config: &Config, scope: Scope) -> Pass;

    /// Takes the stream's next message, if it has arrived.
    fn take(&mut self, stream: Stream) -> Option<Incoming<P>>;

    /// Gives the buffer of a message that has been read back to its lane, if the lane still exists.
    fn recycle(&mut self, message: Incoming<P>);

    /// Lets a [`TICK`](crate::timeouts::TICK) pass. Returns the end of the session, if it has come.
    fn tick(&mut self, timeouts: &Timeouts) -> Option<End>;

    /// Whether [`Self::tick`] has nothing to do.
    fn is_idle(&self) -> bool;

    /// Starts to close: nothing more will be written, and [`Self::is_flushed`] should become true soon.
    ///
    /// From now on DRBD may release its pages at any time. So the data stream ends before the first of
    /// those pages that has not been posted.
    fn flush(&mut self);

    /// Whether all that can still be sent has reached the peer.
    fn is_flushed(&self) -> bool;

    /// Whether some of DRBD's pages have been written, and are waiting to be posted.
    fn has_unposted_pages(&self) -> bool;

    /// Whether the last lane has been lost in a way that suggests that the peer's session has ended.
    fn suspects_peer_gone(&self) -> bool;

    fn occupancy(&self) -> Occupancy;
}
