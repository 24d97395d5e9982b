// SPDX-License-Identifier: GPL-2.0-only

//! Puts a case where safe code cannot choose to be, over `glue.c`.

#![expect(unsafe_code, reason = "only the test build has this")]

#[cfg(CONFIG_KPROBES)]
use kernel::prelude::*;

extern "C" {
    fn glue_set_reclaiming(reclaiming: bool);
    #[cfg(CONFIG_KPROBES)]
    fn glue_interpose(func: unsafe extern "C" fn(*mut c_void), data: *mut c_void) -> c_int;
    #[cfg(CONFIG_KPROBES)]
    fn glue_stop_interposing();
}

/// Runs `f` as memory reclaim would. Lockdep reports any allocation in it that could recurse.
pub(super) fn as_if_reclaiming<T>(f: impl FnOnce() -> T) -> T {
    // SAFETY: This only tells lockdep.
    unsafe { glue_set_reclaiming(true) };
    let result = f();
    // SAFETY: As above.
    unsafe { glue_set_reclaiming(false) };
    result
}

/// Runs `call`, and `interlude` in the middle of its `rdma_resolve_addr`: when the id is in the
/// state `ADDR_QUERY`, and its request is not yet queued.
#[cfg(CONFIG_KPROBES)]
pub(super) fn interrupt_resolution<T, F: FnMut()>(
    call: impl FnOnce() -> T,
    mut interlude: F,
) -> Result<T> {
    /// # Safety
    ///
    /// `data` must point to an `F` that is not otherwise in use.
    unsafe extern "C" fn enter<F: FnMut()>(data: *mut c_void) {
        // SAFETY: The caller vouches for it.
        unsafe { (*data.cast::<F>())() }
    }

    let data = core::ptr::from_mut(&mut interlude).cast();
    // SAFETY: Only this task calls `enter`, at most once, and before we stop that below. Cases run
    // one at a time, so the probe is not in use.
    kernel::error::to_result(unsafe { glue_interpose(enter::<F>, data) })?;
    let result = call();
    // SAFETY: The probe is registered.
    unsafe { glue_stop_interposing() };
    Ok(result)
}
