// SPDX-License-Identifier: GPL-2.0-only

//! What a session is lent: memory, queue pairs, and the bytes to send.
//!
//! The module implements these traits with pages and verbs, and the tests with vectors. A session
//! calls its links itself, and does not return what to post, because a work request borrows from
//! the retransmit queue, and a failure in the middle of a chain changes what comes next.

use crate::error::{
    Errno,
    PathError, //
};
use core::{
    ops::DerefMut,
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

/// The types that a session is made of. It allocates only before a lane joins.
pub trait Driver: Modelled + Sized {
    /// Holds what is too large to be moved about on a kernel stack.
    type Box<T: Modelled>: Modelled + DerefMut<Target = T>;
    /// A vector that never grows beyond the capacity that it was made with.
    type Vec<T: Modelled>: Modelled + DerefMut<Target = [T]>;
    /// Memory that the session writes to.
    type Bytes: Modelled + DerefMut<Target = [u8]>;
    /// A reference to memory that a device can read.
    type Fragment: Modelled;
    /// A receive buffer.
    type Buffer: Modelled;
    /// A connected queue pair.
    type Link: Modelled + Link<Fragment = Self::Fragment, Buffer = Self::Buffer>;

    /// Moves `value` to the heap.
    fn boxed<T: Modelled>(&self, value: T) -> Result<Self::Box<T>, Errno>;

    /// Allocates an empty vector.
    fn vec<T: Modelled>(&self, capacity: usize) -> Result<Self::Vec<T>, Errno>;

    /// Adds an item, unless the vector is full.
    fn push<T: Modelled>(vec: &mut Self::Vec<T>, item: T) -> Result<(), Errno>;

    /// Removes the last item.
    fn pop<T: Modelled>(vec: &mut Self::Vec<T>) -> Option<T>;

    /// Allocates `len` bytes, at most a page. If that is more than [`SMALL`](crate::SMALL), they can
    /// be shared.
    fn bytes(&self, len: usize) -> Result<Self::Bytes, Errno>;

    /// Makes a fragment of the first `len` of `bytes`.
    fn share(bytes: &Self::Bytes, len: usize) -> Result<Self::Fragment, Errno>;

    /// One of a receive buffer's pages, which a message fills in order.
    fn page(buffer: &Self::Buffer, index: usize) -> Option<&[u8]>;

    /// Allocates a vector of `count` things from `make`.
    fn collect<T: Modelled>(
        &self,
        count: usize,
        mut make: impl FnMut() -> Result<T, Errno>,
    ) -> Result<Self::Vec<T>, Errno> {
        let mut vec = self.vec(count)?;
        (0..count).try_for_each(|_| Self::push(&mut vec, make()?))?;
        Ok(vec)
    }
}

/// The bytes of one of DRBD's sends, which are consumed from the front.
pub trait Payload<D: Driver> {
    /// How many are left.
    fn remaining(&self) -> usize;

    /// Takes the next `len` without copying them, if that is possible and allowed.
    fn share(&mut self, len: usize) -> Option<D::Fragment>;

    /// Copies the next ones to `out`, which is no longer than what is left.
    fn read(&mut self, out: &mut [u8]);
}

/// Something for a send queue.
pub enum WorkRequest<'a, F> {
    /// A send with immediate data.
    Send {
        /// The immediate data, in host byte order.
        immediate: u32,
        /// The start of the body, which the link keeps references to.
        fragments: &'a [&'a [F]],
        /// The rest of the body, which the link copies: at most [`SMALL`](crate::SMALL) in all.
        bytes: &'a [&'a [u8]],
    },
    /// An RDMA write of nothing, which the peer's device acknowledges and its software never sees.
    Probe,
}

/// What [`Link::poll`] has found.
#[derive(Clone, Copy, Debug)]
pub struct Polled {
    /// How many more work requests the peer's device has acknowledged. They complete in order.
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

/// What a session tells a link's owner, for counters, traces and the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaneEvent {
    /// A message of this length has reached the peer.
    Sent(usize),
    /// A message of this length has arrived.
    Received(usize),
    /// Sealed data has waited for a credit for this much longer.
    Starved(Duration),
    /// No completion has come for this long.
    Stuck(Duration),
    /// Something that explains the loss which follows.
    Diagnosis(PathError),
    /// The lane is gone. Its path's [`Dialler`](crate::Dialler) has to be told.
    Lost(PathError),
    /// The loss ends the session: sends were lost too, and the C transport cannot take them twice.
    InDoubt,
}

/// A connected queue pair, with all of its receive buffers.
pub trait Link {
    /// See [`Driver::Fragment`].
    type Fragment;
    /// See [`Driver::Buffer`].
    type Buffer;

    /// Why the connection has ended, if it has.
    fn status(&self) -> Result<(), PathError>;

    /// Starts to disconnect. Some later [`Self::poll`] is `finished`.
    fn close(&mut self);

    /// Adds a work request to the chain. Unless it is to `signal`, it only completes with a later
    /// one that does.
    fn stage(
        &mut self,
        request: WorkRequest<'_, Self::Fragment>,
        signal: bool,
    ) -> Result<(), Errno>;

    /// Posts the buffers that have been given back, and then the chain.
    fn post(&mut self, signal_last: bool) -> Result<(), Errno>;

    /// Collects a batch of completions.
    fn poll(&mut self) -> Polled;

    /// The next message that [`Self::poll`] has collected.
    fn next_received(&mut self) -> Option<Received<Self::Buffer>>;

    /// Whether `buffer` has come from this link.
    fn owns(&self, buffer: &Self::Buffer) -> bool;

    /// Takes back one of its buffers.
    fn give_back(&mut self, buffer: Self::Buffer) -> Result<(), Errno>;

    /// Takes note of what has happened to the lane.
    fn note(&mut self, event: LaneEvent);
}
