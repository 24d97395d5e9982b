// SPDX-License-Identifier: GPL-2.0-only

//! Pages that a device can go on reading after their owner has let go.

use crate::{
    c,
    raw_gfp, //
};
use core::{
    ops::Range,
    ptr::NonNull,
    slice, //
};
use kernel::{
    page::PAGE_SIZE,
    prelude::*, //
};

/// A `struct page` whose contents belong to the holder. Dropping it does not sleep.
///
/// Unlike the kernel crate's, it is counted with `get_page` and `put_page`, and lends its bytes.
///
/// # Examples
///
/// ```
/// use support::{Fragment, Page};
///
/// /// The fragment keeps the page alive after its `Page` has gone.
/// fn header() -> Result<Fragment> {
///     let mut page = Page::new()?;
///     page.bytes_mut().iter_mut().take(16).for_each(|byte| *byte = 0xff);
///     page.share(0..16)
/// }
/// ```
///
/// # Invariants
///
/// This owns a reference to a page of order 0. Nothing else touches it but a device that was given
/// a [`Fragment`]. Whoever lets a device write to one must keep the `Page` out of reach meanwhile.
/// Like all memory that devices fill, the contents count as initialised whatever they are.
pub struct Page(NonNull<c::page>);

// SAFETY: A page is not tied to a task.
unsafe impl Send for Page {}
// SAFETY: A shared `Page` allows only reading the contents and taking references.
unsafe impl Sync for Page {}

impl Page {
    /// Allocates a page of zeroes.
    pub fn new() -> Result<Self> {
        let flags = raw_gfp()? | kernel::bindings::__GFP_ZERO;
        // SAFETY: The flags are valid.
        let page = unsafe { kernel::bindings::alloc_pages(flags, 0) };
        // INVARIANT: The page is new.
        NonNull::new(page).map(Self).ok_or(ENOMEM)
    }

    /// Takes over a reference to a page.
    ///
    /// # Safety
    ///
    /// `page` must meet the invariants.
    pub unsafe fn from_raw(page: NonNull<c::page>) -> Self {
        Self(page)
    }

    /// The `struct page`, which is alive for as long as `self`.
    pub fn as_ptr(&self) -> *mut c::page {
        self.0.as_ptr()
    }

    fn address(&self) -> *mut u8 {
        // SAFETY: The page is alive, and without high memory every page has an address.
        unsafe { c::shim_page_address(self.0.as_ptr()) }.cast()
    }

    /// The contents.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: By the invariants, only the holder of `&mut self` could change them.
        unsafe { slice::from_raw_parts(self.address(), PAGE_SIZE) }
    }

    /// The contents. A device that is still reading a [`Fragment`] may see old or new bytes.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: By the invariants, no other Rust code can reach them.
        unsafe { slice::from_raw_parts_mut(self.address(), PAGE_SIZE) }
    }

    /// A part of the page, to give to a device.
    pub fn share(&self, range: Range<usize>) -> Result<Fragment> {
        // SAFETY: We hold a reference to the page.
        unsafe { Fragment::pin(self.0, range) }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        // SAFETY: We own a reference.
        unsafe { c::shim_put_page(self.0.as_ptr()) }
    }
}

/// A range of one page, like a `struct bio_vec`, kept alive for a device.
///
/// It gives no access to the contents. Dropping it does not sleep.
///
/// # Invariants
///
/// This owns a reference to `page`, and the range is not empty and lies within it.
pub struct Fragment {
    page: NonNull<c::page>,
    offset: u32,
    size: u32,
}

// SAFETY: A page reference is not tied to a task.
unsafe impl Send for Fragment {}
// SAFETY: A shared `Fragment` allows only taking references, which is atomic.
unsafe impl Sync for Fragment {}

impl Fragment {
    /// Takes a new reference to a part of `page`.
    ///
    /// # Safety
    ///
    /// `page` must be alive, and of a kind that a reference keeps so: not a slab's, for instance.
    pub unsafe fn pin(page: NonNull<c::page>, range: Range<usize>) -> Result<Self> {
        if range.is_empty() || range.end > PAGE_SIZE {
            return Err(EINVAL);
        }
        // SAFETY: The caller vouches for the page.
        unsafe { c::shim_get_page(page.as_ptr()) };
        // INVARIANT: We have just checked the range and taken the reference.
        Ok(Self {
            page,
            offset: range.start as u32,
            size: range.len() as u32,
        })
    }

    /// The page, which is alive for as long as `self`.
    pub fn page(&self) -> *mut c::page {
        self.page.as_ptr()
    }

    /// Where the range starts within the page.
    pub fn offset(&self) -> usize {
        self.offset as usize
    }

    /// The length of the range.
    pub fn size(&self) -> usize {
        self.size as usize
    }
}

impl Clone for Fragment {
    fn clone(&self) -> Self {
        // SAFETY: We own a reference, so the page is alive.
        unsafe { c::shim_get_page(self.page()) };
        // INVARIANT: The copy owns the new reference.
        Self { ..*self }
    }
}

impl Drop for Fragment {
    fn drop(&mut self) {
        // SAFETY: We own a reference.
        unsafe { c::shim_put_page(self.page()) }
    }
}
