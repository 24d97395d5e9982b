// SPDX-License-Identifier: GPL-2.0-only

//! What a session is lent: memory, queue pairs, and the bytes to send.
//!
//! The module implements these traits with pages and verbs, and the tests with vectors. A session
//! calls its links itself, and does not return what to post, because a work request borrows from
//! the retransmit queue, and a failure in the middle of a chain changes what comes next.

use crate::{
    config::sizes::Queues,
    error::{
        Errno,
        PathError, //
    },
    time::Instant, //
};
use core::{
    ops::{
        DerefMut,
        Range, //
    },
    time::Duration, //
};

/// Can be part of a state that the model checker copies and compares. The module asks for nothing.
#[cfg(not(MODULE))]
pub trait Modelled: Clone + core::fmt::Debug + Eq + core::hash::Hash {}
#[cfg(not(MODULE))]
impl<T: Clone + core::fmt::Debug + Eq + core::hash::Hash> Modelled for T {}

/// On a host, this is what the model checker needs. The module asks for nothing.
#[cfg(MODULE)]
pub trait Modelled {}
#[cfg(MODULE)]
impl<T> Modelled for T {}

/// [`Link::poll`] collects at least this many completions, if there are as many.
pub const POLL_BATCH: usize = 32;

/// How much an allocation matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// A lane cannot do without it. It is made before the lane joins, and may wait for memory.
    Essential,
    /// It would make things faster. It is made under the session's lock, and fails rather than wait.
    Optional,
    /// The same, but it replaces something larger, and so is allowed whatever the limit on memory.
    Smaller,
}

/// The types that a session is made of.
pub trait Driver: Modelled + Clone + Sized {
    /// Holds what is too large to be moved about on a kernel stack.
    type Box<T: Modelled>: Modelled + DerefMut<Target = T>;
    /// A vector that never grows beyond the capacity that it was made with.
    type Vec<T: Modelled>: Modelled + DerefMut<Target = [T]>;
    /// Memory that the session writes to.
    type Bytes: Modelled + DerefMut<Target = [u8]>;
    /// A reference to memory that a device can read.
    type Fragment: Modelled;
    /// A receive buffer, which is contiguous.
    type Buffer: Modelled;
    /// A connected queue pair.
    type Link: Modelled + Link<Fragment = Self::Fragment, Buffer = Self::Buffer>;

    /// Moves `value` to the heap.
    fn boxed<T: Modelled>(&self, value: T) -> Result<Self::Box<T>, Errno>;

    /// Allocates an empty vector.
    fn vec<T: Modelled>(&self, capacity: usize, need: Need) -> Result<Self::Vec<T>, Errno>;

    /// Adds an item, unless the vector is full.
    fn push<T: Modelled>(vec: &mut Self::Vec<T>, item: T) -> Result<(), Errno>;

    /// Removes the last item.
    fn pop<T: Modelled>(vec: &mut Self::Vec<T>) -> Option<T>;

    /// Allocates `len` contiguous bytes. If that is more than [`SMALL`](crate::SMALL), they can be
    /// shared.
    fn bytes(&self, len: usize, need: Need) -> Result<Self::Bytes, Errno>;

    /// Makes a fragment of a part of `bytes`.
    fn share(bytes: &Self::Bytes, range: Range<usize>) -> Result<Self::Fragment, Errno>;

    /// Makes a fragment of a part of another.
    fn slice(fragment: &Self::Fragment, range: Range<usize>) -> Result<Self::Fragment, Errno>;

    /// How long a message a receive buffer can take.
    fn size(buffer: &Self::Buffer) -> usize;

    /// What a receive buffer holds: its message, and perhaps more.
    fn contents(buffer: &Self::Buffer) -> &[u8];

    /// Allocates a vector of `count` things from `make`.
    fn collect<T: Modelled>(
        &self,
        count: usize,
        mut make: impl FnMut() -> Result<T, Errno>,
    ) -> Result<Self::Vec<T>, Errno> {
        let mut vec = self.vec(count, Need::Essential)?;
        (0..count).try_for_each(|_| Self::push(&mut vec, make()?))?;
        Ok(vec)
    }
}

/// The bytes of one of DRBD's sends, which are consumed from the front.
pub trait Payload<D: Driver> {
    /// How many are left.
    fn remaining(&self) -> usize;

    /// How many of the next ones [`Self::share`] could take. It is 0 if DRBD wants them copied.
    fn shareable(&self) -> usize;

    /// Takes the next `len` without copying them, if that is possible and allowed.
    fn share(&mut self, len: usize) -> Option<D::Fragment>;

    /// Copies the next ones to `out`, which is no longer than what is left.
    fn read(&mut self, out: &mut [u8]);
}

/// A send.
pub struct WorkRequest<'a, Fragments> {
    /// The immediate data, in host byte order, if it has any.
    pub immediate: Option<u32>,
    /// The start of the body, which the link keeps until the send has completed.
    pub fragments: Fragments,
    /// The rest of the body, which the link copies: at most [`SMALL`](crate::SMALL) in all.
    pub bytes: &'a [&'a [u8]],
}

/// What [`Link::poll`] has found.
#[derive(Clone, Copy, Debug)]
pub struct Polled {
    /// How many more sends have completed, which they do in order.
    pub sent: usize,
    /// There may be more to collect at once.
    pub more: bool,
    /// The queue pair has stopped, and this was the last to collect.
    pub finished: bool,
}

/// A message that has arrived, and has not been looked at.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Received<B> {
    /// The buffer that holds it.
    pub buffer: B,
    /// Its length.
    pub len: usize,
    /// Its immediate data, in host byte order, if it has any.
    pub immediate: Option<u32>,
}

/// How a lane has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// One of the nodes has closed it while it worked.
    Deliberate,
    /// It has failed, and another takes over.
    Failover,
    /// It has failed, and none can.
    Failure,
}

/// What a session tells a link's owner, for counters, traces and the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaneEvent {
    /// A message of this length has been sent.
    Sent(usize),
    /// A message of this length has arrived.
    Received(usize),
    /// The peer's first message is valid. Its path's [`Dialler`](crate::Dialler) has to be woken.
    Understood,
    /// Data has waited for a credit for this much longer.
    Starved(Duration),
    /// No sign of life has come for this long.
    Stuck(Duration),
    /// The lane lags behind another, and carries no data for now. An answer has taken this long.
    Lagging(Duration),
    /// It has been keeping up again for a while.
    Recovered,
    /// Data that it had taken is sent again, because it has failed or lags.
    Resent,
    /// How the loss which follows has come about.
    Ended(Ending),
    /// Something that explains that loss.
    Diagnosis(PathError),
    /// The lane is gone. Its path's [`Dialler`](crate::Dialler) has to be told.
    Lost(PathError),
    /// The loss ends the session: sends were lost too, and the C transport cannot take them twice.
    InDoubt,
}

/// A connected queue pair. It starts out with one small receive buffer, for the peer's first message.
pub trait Link {
    /// See [`Driver::Fragment`].
    type Fragment;
    /// See [`Driver::Buffer`].
    type Buffer;

    /// The sizes of its queues.
    fn queues(&self) -> Queues;

    /// The time, by which round trips are measured.
    fn now(&self) -> Instant;

    /// Whether the device says that its port is down, or has lost the connection's address.
    fn is_cut(&self) -> bool;

    /// Why the connection has ended, if it has.
    fn status(&self) -> Result<(), PathError>;

    /// Starts to disconnect. Some later [`Self::poll`] is `finished`.
    fn close(&mut self);

    /// Adds a work request to the chain. Unless it is to `signal`, it only completes with a later
    /// one that does.
    ///
    /// This returns false, and does nothing, if the fragments cannot be mapped at the moment.
    fn stage(
        &mut self,
        request: WorkRequest<'_, impl Iterator<Item = Result<Self::Fragment, Errno>>>,
        signal: bool,
    ) -> Result<bool, Errno>;

    /// Whether the last [`Self::stage`] returned false only because the link's sends have used up
    /// their share of the bounce buffers. Smaller messages would then be of no use.
    fn has_used_its_share(&self) -> bool;

    /// Posts the buffers that have been given back, and then the chain.
    fn post(&mut self, signal_last: bool) -> Result<(), Errno>;

    /// Collects a [batch](POLL_BATCH) of completions.
    fn poll(&mut self) -> Polled;

    /// The next message that [`Self::poll`] has collected.
    fn next_received(&mut self) -> Option<Received<Self::Buffer>>;

    /// Whether `buffer` has come from this link.
    fn owns(&self, buffer: &Self::Buffer) -> bool;

    /// Takes back one of its buffers.
    fn give_back(&mut self, buffer: Self::Buffer) -> Result<(), Errno>;

    /// Makes another receive buffer of at least `size`, which counts as given back. A failure does
    /// the connection no harm.
    fn add_buffer(&mut self, size: usize, need: Need) -> Result<(), Errno>;

    /// Frees one of its buffers.
    fn discard(&mut self, buffer: Self::Buffer);

    /// Takes note of what has happened to the lane.
    fn note(&mut self, event: LaneEvent);
}
