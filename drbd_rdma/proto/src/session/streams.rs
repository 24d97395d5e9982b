// SPDX-License-Identifier: GPL-2.0-only

//! A session's two streams and the lanes that carry them, which exist once the first lane has joined.
//!
//! There is one implementation for each wire version, and they have the lanes' health in common.

use super::{
    incoming::Incoming,
    lane::Flow,
    lanes::{
        BoxedLane,
        Lanes, //
    },
    v1,
    v2,
    End,
    Occupancy,
    Written, //
};
use crate::{
    config::{
        timeouts::Timeouts,
        Config, //
    },
    driver::{
        Driver,
        Payload, //
    },
    error::{
        Errno,
        PathError, //
    },
    stream::Stream, //
};

/// What a pass over the links has found.
#[derive(Default)]
pub(super) struct Pass {
    /// There may be more completions.
    pub(super) more: bool,
    /// There is data to read.
    pub(super) readable: bool,
    /// There is more room to write.
    pub(super) released: bool,
    /// The peer, or its device, has acknowledged stream bytes.
    pub(super) acknowledged: bool,
    /// The session cannot go on.
    pub(super) end: Option<End>,
}

/// What a session needs of a wire version.
pub(super) trait Streams<D: Driver> {
    type Flow: Flow<D>;

    fn lanes(&self) -> &Lanes<D, Self::Flow>;

    fn lanes_mut(&mut self) -> &mut Lanes<D, Self::Flow>;

    fn add_lane(&mut self, lane: BoxedLane<D, Self::Flow>) -> Result<(), PathError>;

    /// Takes the start of `payload`, or all of it.
    fn write(&mut self, stream: Stream, payload: &mut impl Payload<D>) -> Result<Written, Errno>;

    /// Posts what can be posted, as one chain on each lane, and tells whether it has left some for
    /// another turn. While data is `held`, only full messages of it leave.
    fn transmit(&mut self, held: bool) -> bool;

    /// Collects a batch of completions from each link.
    fn poll_links(&mut self, config: &Config) -> Pass;

    /// Takes the stream's next message, if it has arrived.
    fn take(&mut self, stream: Stream) -> Option<Incoming<D>>;

    /// Gives the buffer of a message that has been read back to its lane, if that is still there.
    fn recycle(&mut self, message: Incoming<D>);

    /// Lets a [`TICK`](crate::timeouts::TICK) pass, and tells whether that ends the session.
    fn tick(&mut self, timeouts: &Timeouts) -> Option<End>;

    /// Whether [`Self::tick`] has nothing to watch.
    fn is_idle(&self) -> bool;

    /// Nothing more will be written, and the session wants to know when all has reached the peer.
    ///
    /// DRBD may now release its pages at any time. So the data stream ends before the first of them
    /// that would still have to be posted.
    fn flush(&mut self);

    /// Whether all that can still be sent has reached the peer.
    fn is_flushed(&self) -> bool;

    /// Whether some of DRBD's pages have been written, and are waiting to be posted.
    fn has_unposted_pages(&self) -> bool;

    /// Whether the last lane has been lost in a way that the end of the peer's session would explain.
    fn suspects_peer_gone(&self) -> bool;

    fn occupancy(&self) -> Occupancy;
}

#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
pub(super) enum AnyStreams<D: Driver> {
    V1(D::Box<v1::Messages<D>>),
    V2(D::Box<v2::Bytes<D>>),
}

/// Evaluates an expression on the [`Streams`] in an [`AnyStreams`], whichever they are.
macro_rules! on_either {
    ($any:expr, $streams:ident => $expression:expr) => {
        match $any {
            $crate::session::streams::AnyStreams::V1($streams) => $expression,
            $crate::session::streams::AnyStreams::V2($streams) => $expression,
        }
    };
}
pub(super) use on_either;
