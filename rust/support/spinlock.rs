// SPDX-License-Identifier: GPL-2.0-only

//! A spinlock that threads share with bottom halves.

use kernel::{
    bindings::lock_class_key,
    prelude::*,
    sync::lock::{
        spinlock::SpinLockBackend,
        Backend,
        Lock, //
    }, //
};

// The stand-in includes this file, and has other bindings.
extern "C" {
    fn shim_local_bh_disable();
    fn shim_local_bh_enable();
}

/// A spinlock that keeps bottom halves off while it is held: `spin_lock_bh`.
///
/// It must not be taken with interrupts off.
pub type SpinLockBh<T> = Lock<T, SpinLockBhBackend>;

/// The backend of [`SpinLockBh`].
pub struct SpinLockBhBackend;

// SAFETY: `SpinLockBackend` ensures mutual exclusion. `relock` is the default, which calls `lock`.
unsafe impl Backend for SpinLockBhBackend {
    type State = <SpinLockBackend as Backend>::State;
    type GuardState = ();

    unsafe fn init(ptr: *mut Self::State, name: *const c_char, key: *mut lock_class_key) {
        // SAFETY: The requirements are the caller's own.
        unsafe { SpinLockBackend::init(ptr, name, key) }
    }

    unsafe fn lock(ptr: *mut Self::State) {
        // SAFETY: The caller vouches for the lock, and `unlock` undoes both steps.
        unsafe {
            shim_local_bh_disable();
            SpinLockBackend::lock(ptr)
        }
    }

    unsafe fn try_lock(ptr: *mut Self::State) -> Option<()> {
        // SAFETY: As in `lock`, and a failure undoes the first step at once.
        unsafe {
            shim_local_bh_disable();
            let locked = SpinLockBackend::try_lock(ptr);
            if locked.is_none() {
                shim_local_bh_enable();
            }
            locked
        }
    }

    unsafe fn unlock(ptr: *mut Self::State, guard_state: &()) {
        // SAFETY: The caller holds the lock. The kernel counts how often bottom halves have been
        // turned off, so guards can be dropped in any order.
        unsafe {
            SpinLockBackend::unlock(ptr, guard_state);
            shim_local_bh_enable();
        }
    }

    unsafe fn assert_is_held(ptr: *mut Self::State) {
        // SAFETY: The requirements are the caller's own.
        unsafe { SpinLockBackend::assert_is_held(ptr) }
    }
}
