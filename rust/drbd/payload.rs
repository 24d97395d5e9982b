// SPDX-License-Identifier: GPL-2.0-only

//! The bytes of a send.

use core::{
    marker::PhantomData,
    ptr::NonNull, //
};
use kernel::prelude::*;
use support::Fragment;
use support_bindings as c;

#[derive(Clone, Copy)]
enum Source {
    /// The rest is here, in one piece.
    Memory(*const u8),
    /// The rest is what this iterator has left.
    Bio(*mut c::bio, c::bvec_iter),
}

/// What DRBD wants sent, to be consumed from the front during the call.
///
/// An application may be changing the bytes, so they can be copied or given to a device, but are
/// never lent as a slice.
///
/// # Invariants
///
/// `source` has `remaining` bytes that are readable for `'a`. If `shareable`, it is a bio whose
/// pages may be kept by taking references.
pub struct Payload<'a> {
    source: Source,
    remaining: usize,
    shareable: bool,
    _call: PhantomData<&'a ()>,
}

impl Payload<'_> {
    /// # Safety
    ///
    /// `size` bytes from `offset` in `page` must be readable for the payload's lifetime.
    pub(crate) unsafe fn from_page(page: *mut c::page, offset: usize, size: usize) -> Self {
        // SAFETY: The page is alive, and without high memory every page has an address.
        let start = unsafe { c::shim_page_address(page) }.cast::<u8>();
        Self {
            source: Source::Memory(start.wrapping_add(offset)),
            remaining: size,
            shareable: false,
            _call: PhantomData,
        }
    }

    /// # Safety
    ///
    /// `bio` must have data, and stay as it is for the payload's lifetime. For `shareable`, see the
    /// invariants.
    pub(crate) unsafe fn from_bio(bio: *mut c::bio, shareable: bool) -> Self {
        // SAFETY: The caller vouches for the bio. We move a copy of its iterator.
        let iter = unsafe { (*bio).bi_iter };
        Self {
            source: Source::Bio(bio, iter),
            remaining: iter.bi_size as usize,
            shareable,
            _call: PhantomData,
        }
    }

    /// How many bytes are left.
    pub fn remaining(&self) -> usize {
        self.remaining
    }

    /// The next bytes of a bio, as far as they are contiguous.
    fn segment(&self) -> Option<c::bio_vec> {
        match self.source {
            Source::Bio(bio, iter) if self.remaining > 0 => {
                // SAFETY: The bio is valid, and the iterator is not at its end.
                Some(unsafe { c::shim_bio_iter_run(bio, iter) })
            }
            _ => None,
        }
    }

    /// Moves on by `size` bytes, which must lie within the current segment.
    fn advance(&mut self, size: usize) {
        self.remaining -= size;
        match &mut self.source {
            Source::Memory(start) => *start = start.wrapping_add(size),
            // SAFETY: The bio is valid, and the step stays within one of its vectors.
            Source::Bio(bio, iter) => unsafe {
                c::shim_bio_advance_iter_single(*bio, iter, size as c_uint)
            },
        }
    }

    /// How many of the next bytes [`Self::share`] could take.
    pub fn shareable(&self) -> usize {
        let segment = self.segment().filter(|_| self.shareable);
        segment.map_or(0, |segment| {
            // SAFETY: The page is alive.
            let end = unsafe { c::shim_folio_bytes_from(segment.bv_page) };
            (end.saturating_sub(segment.bv_offset as usize)).min(segment.bv_len as usize)
        })
    }

    /// Takes the next `size` bytes without copying, if DRBD allows that and they lie in one folio.
    pub fn share(&mut self, size: usize) -> Option<Fragment> {
        let segment = self
            .segment()
            .filter(|segment| self.shareable && segment.bv_len as usize >= size)?;
        let start = segment.bv_offset as usize;
        let page = NonNull::new(segment.bv_page)?;
        // SAFETY: By the invariants, the page is alive and may be kept.
        let fragment = unsafe { Fragment::pin(page, start..start + size) }.ok()?;
        self.advance(size);
        Some(fragment)
    }

    /// Copies the next bytes to `out`, and tells how many: all that fit.
    pub fn read(&mut self, out: &mut [u8]) -> usize {
        let wanted = out.len().min(self.remaining);
        let mut done = 0;
        while done < wanted {
            let (start, available) = match (self.source, self.segment()) {
                (Source::Memory(start), _) => (start, self.remaining),
                (_, Some(segment)) => {
                    // SAFETY: The page is alive, and without high memory every page has an address.
                    let page = unsafe { c::shim_page_address(segment.bv_page) }.cast::<u8>();
                    (
                        page.wrapping_add(segment.bv_offset as usize).cast_const(),
                        segment.bv_len as usize,
                    )
                }
                _ => break,
            };
            let size = available.min(wanted - done);
            // SAFETY: The source has `size` bytes by the invariants, and `out` has room for them.
            // It is C that copies, because for Rust a concurrent write would be undefined.
            unsafe {
                kernel::bindings::memcpy(out.as_mut_ptr().add(done).cast(), start.cast(), size)
            };
            self.advance(size);
            done += size;
        }
        done
    }
}
