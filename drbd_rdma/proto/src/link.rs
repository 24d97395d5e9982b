// SPDX-License-Identifier: GPL-2.0-only

//! A link: a connected queue pair, as a session uses it.
//!
//! The module implements [`Link`] with verbs, and the tests with vectors. A session calls its links
//! itself, instead of returning what to post. There are two reasons: a work request borrows bytes from
//! the session, and a failure in the middle of a chain changes what must be posted next.

use crate::{
    config::queues::Queues,
    error::{
        Errno,
        PathError, //
    },
    need::Need,
    time::Instant, //
};
use core::time::Duration;

/// [`Link::poll`] collects at least this many completions, if there are as many.
pub const POLL_BATCH: usize = 32;

/// A send.
pub struct WorkRequest<'a, Fragments> {
    /// The immediate data, in host byte order, if the send has any.
    pub immediate: Option<u32>,
    /// The start of the body. The link keeps these fragments until the send has completed.
    pub fragments: Fragments,
    /// The end of the body, which the link copies. It has at most [`SMALL`](crate::SMALL) bytes.
    pub bytes: &'a [&'a [u8]],
}

/// What [`Link::poll`] has found.
#[derive(Clone, Copy, Debug)]
pub struct Polled {
    /// How many more sends have completed. Sends complete in order.
    pub sent: usize,
    /// There may be more completions to collect at once.
    pub more: bool,
    /// The queue pair has stopped, and all its completions have been collected.
    pub finished: bool,
}

/// A message that has arrived, and has not been checked yet.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Received<B> {
    /// The buffer that holds the message.
    pub buffer: B,
    /// The length of the message.
    pub len: usize,
    /// The immediate data, in host byte order, if the message has any.
    pub immediate: Option<u32>,
}

/// How a lane has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// One of the nodes has closed the lane while it worked.
    Deliberate,
    /// The lane has failed, and another lane takes over.
    Failover,
    /// The lane has failed, and no other lane can take over.
    Failure,
}

/// What a session tells the owner of a link, for counters, tracepoints and the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaneEvent {
    /// A message of this length has been sent.
    Sent(usize),
    /// A message of this length has arrived.
    Received(usize),
    /// The peer's first valid message has arrived. The path's [`Dialler`](crate::Dialler) must be
    /// woken.
    FirstMessage,
    /// Data has waited this much longer for a credit.
    Starved(Duration),
    /// The lane has waited for an acknowledgement for this long.
    Stuck(Duration),
    /// The lane is much slower than another, and gets no data for a while. An acknowledgement has taken
    /// this long.
    Lagging(Duration),
    /// The lane was lagging, and is healthy again.
    Recovered,
    /// Data that was sent on this lane is sent again, because the lane has failed or lags.
    Resent,
    /// How the lane has ended. [`Self::Lost`] follows.
    Ended(Ending),
    /// The lane that has ended has delivered small messages, but never a large one.
    LargePacketsLost,
    /// The lane is gone. The path's [`Dialler`](crate::Dialler) must be told.
    Lost(PathError),
    /// The loss ends the session. Some sends may or may not have arrived, and the C transport cannot
    /// take a message twice.
    InDoubt,
}

/// A connected queue pair. It starts out with one small receive buffer, for the peer's first message.
pub trait Link {
    /// See [`Platform::Fragment`](crate::Platform::Fragment).
    type Fragment;
    /// See [`Platform::Buffer`](crate::Platform::Buffer).
    type Buffer;

    /// The sizes of the link's queues.
    fn queues(&self) -> Queues;

    /// The current time, for measuring round trips.
    fn now(&self) -> Instant;

    /// Whether the device says that its port is down, or that it has lost the connection's address.
    fn is_port_down(&self) -> bool;

    /// Why the connection has ended, if it has.
    fn status(&self) -> Result<(), PathError>;

    /// Starts to disconnect. A later [`Self::poll`] will report `finished`.
    fn close(&mut self);

    /// Adds a work request to the *chain*: the requests that the next [`Self::post`] gives to the
    /// device together. A request without `signal` completes only with a later request that has it.
    ///
    /// Returns false, and does nothing, if the fragments cannot be mapped at the moment.
    fn stage(
        &mut self,
        request: WorkRequest<'_, impl Iterator<Item = Result<Self::Fragment, Errno>>>,
        signal: bool,
    ) -> Result<bool, Errno>;

    /// Many sends will be parts of `memory`, so the link may map it once for all of them.
    fn keep_mapped(&mut self, memory: Self::Fragment);

    /// Whether the last [`Self::stage`] returned false only because the link's sends have used up
    /// their share of the bounce buffers. Smaller messages would not help then.
    fn has_used_its_share(&self) -> bool;

    /// Posts the receive buffers that have been given back, and then the chain.
    fn post(&mut self, signal_last: bool) -> Result<(), Errno>;

    /// Whether [`Self::poll`] is known to have something to report. An interrupt may still be on its way.
    fn has_news(&self) -> bool;

    /// Collects a [batch](POLL_BATCH) of completions.
    fn poll(&mut self) -> Polled;

    /// The next message that [`Self::poll`] has collected.
    fn next_received(&mut self) -> Option<Received<Self::Buffer>>;

    /// Whether `buffer` belongs to this link.
    fn owns(&self, buffer: &Self::Buffer) -> bool;

    /// Takes back one of the link's buffers, to be posted again.
    fn give_back(&mut self, buffer: Self::Buffer) -> Result<(), Errno>;

    /// Makes another receive buffer of at least `size`, to be posted like one that was given back.
    /// It has the segments of [`Segment::of_new_buffer`](crate::Segment::of_new_buffer). A failure does
    /// not harm the connection.
    fn add_buffer(&mut self, size: usize, need: Need) -> Result<(), Errno>;

    /// Frees one of the link's buffers.
    fn discard(&mut self, buffer: Self::Buffer);

    /// Takes note of something that has happened to the lane.
    fn note(&mut self, event: LaneEvent);
}
