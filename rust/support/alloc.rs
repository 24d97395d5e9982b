// SPDX-License-Identifier: GPL-2.0-only

//! Allocation below a block device.

use crate::{
    c,
    fault, //
};
use kernel::{
    alloc::{
        Allocator,
        Flags, //
    },
    prelude::*, //
};

/// The flags for an allocation that may sleep.
///
/// Every allocation of the module asks here first, so that the test build can fail each in turn.
/// Otherwise this cannot fail. Inside [`no_io`], the flags mean `GFP_NOIO`.
#[inline]
pub fn gfp() -> Result<Flags> {
    fault::point(fault::Site::Allocation)?;
    Ok(GFP_KERNEL)
}

/// A vector of `count` things from `make`, with no room to spare.
pub fn collect<T, A: Allocator>(
    count: usize,
    mut make: impl FnMut() -> Result<T>,
) -> Result<Vec<T, A>> {
    let mut all = Vec::with_capacity(count, gfp()?)?;
    for _ in 0..count {
        all.push_within_capacity(make()?)?;
    }
    Ok(all)
}

/// Runs `f` so that none of its allocations starts I/O, not even those of the C code it calls.
#[inline]
pub fn no_io<T>(f: impl FnOnce() -> T) -> T {
    // SAFETY: This only sets a flag of the current task.
    let saved = unsafe { c::shim_memalloc_noio_save() };
    let result = f();
    // SAFETY: `saved` is from the matching call on this task.
    unsafe { c::shim_memalloc_noio_restore(saved) };
    result
}
