// SPDX-License-Identifier: GPL-2.0-only

//! Where received bytes go.

use crate::{
    c,
    connection::TransportRef, //
};
use core::{
    marker::PhantomData,
    mem::ManuallyDrop,
    ptr::NonNull, //
};
use kernel::{
    error::to_result,
    page::PAGE_SIZE,
    prelude::*, //
};
use support::{
    Page,
    Thread, //
};

/// Why a receive did not complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReceiveError {
    /// The peer has closed the connection.
    Closed,
    /// `EAGAIN` if it was not to wait any longer, `EINTR` for a signal, or something else.
    Failed(Error),
}

impl From<Error> for ReceiveError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// A buffer of DRBD's, to be filled from the front. It may be an application's, and is not read.
///
/// # Invariants
///
/// `remaining` bytes at `next` are writable for `'a`.
pub struct Sink<'a> {
    next: *mut u8,
    remaining: usize,
    _call: PhantomData<&'a mut ()>,
}

impl Sink<'_> {
    /// # Safety
    ///
    /// The arguments must meet the invariants.
    pub(crate) unsafe fn from_raw(next: *mut u8, remaining: usize) -> Self {
        Self {
            next,
            remaining,
            _call: PhantomData,
        }
    }

    /// How many bytes are still wanted.
    pub fn remaining(&self) -> usize {
        self.remaining
    }

    /// Adds as much of `bytes` as is wanted.
    pub fn write(&mut self, bytes: &[u8]) {
        let size = bytes.len().min(self.remaining);
        // SAFETY: By the invariant there is room. It is C that copies, because for Rust a
        // concurrent access would be undefined.
        unsafe { kernel::bindings::memcpy(self.next.cast(), bytes.as_ptr().cast(), size) };
        self.next = self.next.wrapping_add(size);
        self.remaining -= size;
    }
}

/// A page from `drbd_alloc_pages`, single or compound, on its way into a bio. It counts against
/// the connection's `max-buffers`.
pub struct DrbdPage<'a> {
    connection: TransportRef<'a>,
    page: ManuallyDrop<Page>,
}

impl DrbdPage<'_> {
    /// The page.
    ///
    /// DRBD counts pages and does not know them apart, so it can be swapped for one of the same
    /// size that is already filled. That is how data gets into a bio without a copy. One of another
    /// size does memory no harm, but leaves DRBD's count wrong.
    pub fn page(&mut self) -> &mut Page {
        &mut self.page
    }

    /// The contents, which start out as whatever was there.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.page.bytes_mut()
    }
}

impl Drop for DrbdPage<'_> {
    fn drop(&mut self) {
        // SAFETY: The connection is valid, and we own a reference to the page.
        unsafe { c::drbd_free_page(self.connection.0, self.page.as_ptr()) }
    }
}

/// The `struct bio_list` of a write, to be filled from the front.
///
/// # Examples
///
/// ```
/// use drbd::Bios;
/// use support::Thread;
///
/// fn receive_zeroes(thread: Thread, bios: &mut Bios<'_>) -> Result {
///     while bios.remaining() > 0 {
///         let mut page = bios.allocate(thread, bios.remaining())?;
///         page.bytes_mut().fill(0);
///         bios.push(page)?;
///     }
///     Ok(())
/// }
/// ```
///
/// # Invariants
///
/// `list` is the one that DRBD has passed to `recv_bio`, which lasts for `'a`.
pub struct Bios<'a> {
    pub(crate) connection: TransportRef<'a>,
    pub(crate) list: *mut c::bio_list,
    pub(crate) remaining: usize,
    /// The length of the vector that was added last.
    pub(crate) last_len: c_uint,
    /// The OR of every vector's offset, which is 0, and of every length but the last. By this DRBD
    /// tells whether it has to copy the data for the backing device.
    pub(crate) misalign_bits: c_uint,
}

impl<'a> Bios<'a> {
    /// How many bytes are still wanted.
    pub fn remaining(&self) -> usize {
        self.remaining
    }

    /// Allocates `size` bytes, rounded down to a power of two, or else a single page.
    ///
    /// While the connection is over its `max-buffers`, each call first sleeps for 100 ms.
    pub fn allocate(&self, thread: Thread, size: usize) -> Result<DrbdPage<'a>> {
        let flags = support::raw_gfp(thread)?;
        let size = size.clamp(PAGE_SIZE, PAGE_SIZE << 8) as c_uint;
        // SAFETY: The connection is valid, and has its `net_conf`.
        let page = unsafe { c::drbd_alloc_pages(self.connection.0, flags, size) };
        let page = NonNull::new(page).ok_or(ENOMEM)?;
        // SAFETY: The page is alive, and ours alone: DRBD only reuses one that nobody else holds.
        let page = ManuallyDrop::new(unsafe { Page::from_raw(page) });
        Ok(DrbdPage {
            connection: self.connection,
            page,
        })
    }

    /// Appends as much of `memory` as is wanted: `drbd_bio_add_page`.
    pub fn push(&mut self, memory: DrbdPage<'a>) -> Result {
        self.push_part(memory, usize::MAX)
    }

    /// Appends no more than its first `most` bytes. Unless they are the last that are wanted, they
    /// should be whole blocks of the backing device.
    pub fn push_part(&mut self, memory: DrbdPage<'a>, most: usize) -> Result {
        let size = memory.page.size().min(most).min(self.remaining);
        if size == 0 || memory.connection.0 != self.connection.0 {
            return Err(EINVAL);
        }
        // SAFETY: The connection and the list are valid. The memory is one allocation, charged to
        // this connection and added once, at offset 0.
        to_result(unsafe {
            c::drbd_bio_add_page(
                self.connection.0,
                self.list,
                memory.page.as_ptr(),
                size as c_uint,
                0,
            )
        })?;
        // The bio has taken over the reference and the charge.
        core::mem::forget(memory);
        self.remaining -= size;
        self.misalign_bits |= core::mem::replace(&mut self.last_len, size as c_uint);
        Ok(())
    }
}
