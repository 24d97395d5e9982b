// SPDX-License-Identifier: GPL-2.0-only

//! Pages that a device can go on reading after their owner has let go.

use crate::{
    alloc::raw_gfp_at_hand,
    c,
    raw_gfp,
    Thread, //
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

/// The NUMA node that memory should preferably lie on. One that does not exist counts as [`Self::ANY`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node(pub c_int);

impl Node {
    /// That of the CPU which allocates.
    pub const ANY: Self = Self(kernel::bindings::NUMA_NO_NODE);
}

/// A `struct page`, single or compound, whose contents belong to the holder. Dropping it does not sleep.
///
/// Unlike the kernel crate's, it is counted with `get_page` and `put_page`, and lends its bytes.
///
/// # Examples
///
/// ```
/// use support::{Fragment, Page, Thread};
///
/// /// The fragment keeps the page alive after its `Page` has gone.
/// fn header(thread: Thread) -> Result<Fragment> {
///     let mut page = Page::new(thread)?;
///     page.bytes_mut().iter_mut().take(16).for_each(|byte| *byte = 0xff);
///     page.share(0..16)
/// }
/// ```
///
/// # Invariants
///
/// This owns a reference to a single page, or to the head of a compound one, of `size` bytes at
/// `address`. Nothing else touches it but a device that was given a [`Fragment`].
/// Whoever lets a device write to one must keep the `Page` out of reach meanwhile.
/// Like all memory that devices fill, the contents count as initialised whatever they are.
pub struct Page {
    raw: NonNull<c::page>,
    address: *mut u8,
    size: usize,
}

// SAFETY: A page is not tied to a task.
unsafe impl Send for Page {}
// SAFETY: A shared `Page` allows only reading the contents and taking references.
unsafe impl Sync for Page {}

impl Page {
    /// Allocates a page of zeroes.
    pub fn new(thread: Thread) -> Result<Self> {
        Self::with_size(thread, PAGE_SIZE, Node::ANY)
    }

    /// Allocates `size` contiguous zeroes, rounded up to a power of two and to a page.
    pub fn with_size(thread: Thread, size: usize, node: Node) -> Result<Self> {
        Self::allocate(size, node, raw_gfp(thread)? | kernel::bindings::__GFP_ZERO)
    }

    /// As [`Self::with_size`], but fails rather than sleep, and does not zero the contents.
    pub fn at_hand(size: usize, node: Node) -> Result<Self> {
        Self::allocate(size, node, raw_gfp_at_hand()?)
    }

    fn allocate(size: usize, node: Node, flags: c::gfp_t) -> Result<Self> {
        let order = size.div_ceil(PAGE_SIZE).next_power_of_two().ilog2();
        // SAFETY: The flags are valid, and the node and the order are checked.
        let page = unsafe { c::shim_alloc_compound(node.0, flags, order) };
        let page = NonNull::new(page).ok_or(ENOMEM)?;
        // SAFETY: The page is new.
        Ok(unsafe { Self::from_raw(page) })
    }

    /// Takes over a reference to a page.
    ///
    /// # Safety
    ///
    /// `page` must meet the invariants.
    pub unsafe fn from_raw(page: NonNull<c::page>) -> Self {
        // SAFETY: The page is alive, and is not the tail of another.
        let size = unsafe { c::shim_page_size(page.as_ptr()) };
        // SAFETY: The page is alive, and without high memory every page has a fixed address.
        let address = unsafe { c::shim_page_address(page.as_ptr()) }.cast();
        Self {
            raw: page,
            address,
            size,
        }
    }

    /// How many bytes it has.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The `struct page`, which is alive for as long as `self`.
    pub fn as_ptr(&self) -> *mut c::page {
        self.raw.as_ptr()
    }

    /// The contents.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: By the invariants, only the holder of `&mut self` could change them.
        unsafe { slice::from_raw_parts(self.address, self.size) }
    }

    /// The contents. A device that is still reading a [`Fragment`] may see old or new bytes.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: By the invariants, no other Rust code can reach them.
        unsafe { slice::from_raw_parts_mut(self.address, self.size) }
    }

    /// A part of the page, to give to a device.
    pub fn share(&self, range: Range<usize>) -> Result<Fragment> {
        // SAFETY: We hold a reference to the page.
        unsafe { Fragment::pin(self.raw, range) }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        // SAFETY: We own a reference.
        unsafe { c::shim_put_page(self.raw.as_ptr()) }
    }
}

/// A range of one folio, like a `struct bio_vec`, kept alive for a device.
///
/// It gives no access to the contents. Dropping it does not sleep.
///
/// # Invariants
///
/// This owns a reference to the folio of `page`, which keeps that from being split. The range is
/// counted from `page`, is not empty, and lies within the folio.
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
    /// Takes a new reference to a range of `page`, which may go on to the end of its folio.
    ///
    /// # Safety
    ///
    /// `page` must be alive, and of a kind that a reference keeps so: not a slab's, for instance.
    pub unsafe fn pin(page: NonNull<c::page>, range: Range<usize>) -> Result<Self> {
        let (offset, size) = (range.start.try_into()?, range.len().try_into()?);
        // SAFETY: The caller vouches for the page.
        unsafe { c::shim_get_page(page.as_ptr()) };
        // INVARIANT: We have taken the reference, and the fragment is dropped unless the range is good.
        let fragment = Self { page, offset, size };
        // SAFETY: The page is alive.
        let end = unsafe { c::shim_folio_bytes_from(page.as_ptr()) };
        (size > 0 && range.end <= end)
            .then_some(fragment)
            .ok_or(EINVAL)
    }

    /// Takes a new reference to a part of this one.
    pub fn slice(&self, range: Range<usize>) -> Result<Self> {
        if range.is_empty() || range.end > self.size() {
            return Err(EINVAL);
        }
        let offset = (self.offset() + range.start).try_into()?;
        let mut part = self.clone();
        // INVARIANT: The new range is not empty, and lies within the old one.
        (part.offset, part.size) = (offset, range.len() as u32);
        Ok(part)
    }

    /// The page, which is alive for as long as `self`.
    pub fn page(&self) -> *mut c::page {
        self.page.as_ptr()
    }

    /// Where the range starts, counted from the page.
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
