// SPDX-License-Identifier: GPL-2.0-only

//! The memory that a session runs on, and the bytes that DRBD gives it to send.
//!
//! The module implements these traits with pages, and the tests with vectors.

use crate::{
    error::Errno,
    link::Link,
    need::Need, //
};
use core::ops::{
    DerefMut,
    Range, //
};

/// A type that can be part of a state which the model checker copies and compares.
#[cfg(not(MODULE))]
pub trait Modelled: Clone + core::fmt::Debug + Eq + core::hash::Hash {}
#[cfg(not(MODULE))]
impl<T: Clone + core::fmt::Debug + Eq + core::hash::Hash> Modelled for T {}

/// On a host, this trait has the bounds that the model checker needs. The module needs none.
#[cfg(MODULE)]
pub trait Modelled {}
#[cfg(MODULE)]
impl<T> Modelled for T {}

/// The types that a session is made of, and their allocator.
pub trait Platform: Modelled + Clone + Sized {
    /// Holds a value that is too large to be moved about on a kernel stack.
    type Box<T: Modelled>: Modelled + DerefMut<Target = T>;
    /// A vector that never grows beyond the capacity that it was made with.
    type Vec<T: Modelled>: Modelled + DerefMut<Target = [T]>;
    /// Memory that the session writes to.
    type Bytes: Modelled + DerefMut<Target = [u8]>;
    /// A reference to memory that a device can read.
    type Fragment: Modelled;
    /// A receive buffer, which consists of [`Segment`](crate::Segment)s.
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

    /// Allocates `len` contiguous bytes. Only if `len` is more than [`SMALL`](crate::SMALL) can
    /// [`Self::share`] be used on them.
    fn bytes(&self, len: usize, need: Need) -> Result<Self::Bytes, Errno>;

    /// Makes a fragment of a part of `bytes`.
    fn share(bytes: &Self::Bytes, range: Range<usize>) -> Result<Self::Fragment, Errno>;

    /// Makes a fragment of a part of another fragment.
    fn slice(fragment: &Self::Fragment, range: Range<usize>) -> Result<Self::Fragment, Errno>;

    /// The length of the longest message that a receive buffer can take.
    fn size(buffer: &Self::Buffer) -> usize;

    /// The number of segments in a receive buffer.
    fn segments(buffer: &Self::Buffer) -> usize;

    /// The bytes of one segment of a receive buffer. They may go on beyond the buffer's message.
    fn contents(buffer: &Self::Buffer, segment: usize) -> &[u8];

    /// Allocates a vector, and fills it with `count` items from `make`.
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

/// The bytes of one of DRBD's sends. The session consumes them from the front.
pub trait Payload<P: Platform> {
    /// The number of bytes that are left.
    fn remaining(&self) -> usize;

    /// How many of the next bytes [`Self::share`] could take. It is 0 if DRBD wants them copied.
    fn shareable(&self) -> usize;

    /// Takes the next `len` bytes without copying them, if that is possible and allowed.
    fn share(&mut self, len: usize) -> Option<P::Fragment>;

    /// Copies the next bytes to `out`, which is no longer than what is left.
    fn read(&mut self, out: &mut [u8]);
}
