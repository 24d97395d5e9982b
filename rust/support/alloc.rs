// SPDX-License-Identifier: GPL-2.0-only

//! Allocation below a block device.

use crate::{
    c,
    fault,
    Thread, //
};
use kernel::{
    alloc::{
        Allocator,
        Flags, //
    },
    prelude::*, //
};

/// The flags for an allocation that may sleep: `GFP_NOIO`, so it is safe wherever it is made.
///
/// Every allocation of the module asks here or in [`gfp_at_hand`] first, so that the test build can
/// fail each in turn. Otherwise this cannot fail.
#[inline]
pub fn gfp(thread: Thread) -> Result<Flags> {
    raw_gfp(thread).map(flags)
}

/// The flags for memory that would be welcome, and is not worth a wait or the kernel's reserves.
#[inline]
pub fn gfp_at_hand() -> Result<Flags> {
    raw_gfp_at_hand().map(flags)
}

fn flags(raw: c::gfp_t) -> Flags {
    // SAFETY: `Flags` are a `gfp_t` and, being of the same size, nothing else. The kernel crate has
    // no constants for ours, and no constructor.
    unsafe { core::mem::transmute::<c::gfp_t, Flags>(raw) }
}

pub(crate) fn raw_gfp_at_hand() -> Result<c::gfp_t> {
    fault::point(fault::Site::Allocation)?;
    Ok(c::SHIM_GFP_AT_HAND)
}

/// [`gfp`], for an allocator in C.
#[inline]
pub fn raw_gfp(_: Thread) -> Result<c::gfp_t> {
    fault::point(fault::Site::Allocation)?;
    Ok(c::SHIM_GFP_NOIO)
}

/// A vector of `count` things from `make`, with no room to spare.
pub fn collect<T, A: Allocator>(
    thread: Thread,
    count: usize,
    mut make: impl FnMut() -> Result<T>,
) -> Result<Vec<T, A>> {
    let mut all = Vec::with_capacity(count, gfp(thread)?)?;
    for _ in 0..count {
        all.push_within_capacity(make()?)?;
    }
    Ok(all)
}

/// Runs `f` so that the allocations of the C code that it calls start no I/O either:
/// `memalloc_noio_save` and `memalloc_noio_restore`.
#[inline]
pub fn no_io<T>(f: impl FnOnce() -> T) -> T {
    // SAFETY: This only sets a flag of the current task. A bottom half borrows that of the task which
    // it has interrupted, and restores it before that goes on.
    let saved = unsafe { c::shim_memalloc_noio_save() };
    let result = f();
    // SAFETY: `saved` is from the matching call on this task.
    unsafe { c::shim_memalloc_noio_restore(saved) };
    result
}

/// How many bytes of memory the kernel manages: `totalram_pages`.
pub fn total_memory() -> usize {
    // SAFETY: The function has no requirements.
    unsafe { c::shim_totalram_pages() }.saturating_mul(kernel::page::PAGE_SIZE)
}
