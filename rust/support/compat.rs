// SPDX-License-Identifier: GPL-2.0-only

//! What the kernel crate has in Linux 7.3, for the crates that lack it.
//!
//! No other Rust code asks which kernel it is built for. Import these names from here, where they
//! shadow the prelude's. `scripts/probes.sh` sets the options that start with `has_`.

#[cfg(has_socket_errors)]
pub use kernel::error::code::*;
#[cfg(has_spinlock_irq)]
pub use kernel::sync::SpinLockIrq;
#[cfg(not(has_socket_errors))]
pub use socket_errors::*;
#[cfg(not(has_spinlock_irq))]
pub use spinlock_irq::*;

/// Waits for a grace period of RCU.
pub fn synchronize_rcu(_: crate::Thread) {
    // SAFETY: The function has no requirements.
    unsafe { kernel::bindings::synchronize_rcu() }
}

#[cfg(not(has_socket_errors))]
mod socket_errors {
    use kernel::{
        bindings,
        error::Error, //
    };

    macro_rules! errors {
        ($($name:ident)*) => {$(
            #[doc = concat!("C's `", stringify!($name), "`.")]
            // SAFETY: An `Error` is a negative errno and, being of the same size, nothing else.
            // Only a constant can be matched on, and no public constructor is `const`.
            pub const $name: Error = unsafe { core::mem::transmute(-(bindings::$name as i32)) };
        )*};
    }

    errors!(EADDRINUSE EADDRNOTAVAIL EAFNOSUPPORT ECONNREFUSED ECONNRESET);
    errors!(EDESTADDRREQ EHOSTUNREACH ENOTCONN EOPNOTSUPP ESHUTDOWN);
}

#[cfg(not(has_spinlock_irq))]
mod spinlock_irq {
    use crate::c;
    use kernel::{
        bindings,
        prelude::*,
        sync::lock::{
            spinlock::SpinLockBackend,
            Backend,
            Lock, //
        }, //
    };

    /// A spinlock that can be taken in any context, because it keeps interrupts off while held.
    pub type SpinLockIrq<T> = Lock<T, SpinLockIrqBackend>;

    /// The backend of [`SpinLockIrq`].
    ///
    /// Guards can be dropped in any order, so they cannot each carry saved flags as in C. The CPU
    /// counts them, and the last one restores what the first one has found.
    pub struct SpinLockIrqBackend;

    // SAFETY: `SpinLockBackend` ensures mutual exclusion. `relock` is the default, which calls `lock`.
    unsafe impl Backend for SpinLockIrqBackend {
        type State = <SpinLockBackend as Backend>::State;
        type GuardState = ();

        unsafe fn init(
            ptr: *mut Self::State,
            name: *const c_char,
            key: *mut bindings::lock_class_key,
        ) {
            // SAFETY: The requirements are the caller's own.
            unsafe { SpinLockBackend::init(ptr, name, key) }
        }

        unsafe fn lock(ptr: *mut Self::State) {
            // SAFETY: The caller vouches for the lock, and `unlock` undoes both steps.
            unsafe {
                c::shim_irq_disable_nested();
                SpinLockBackend::lock(ptr)
            }
        }

        unsafe fn try_lock(ptr: *mut Self::State) -> Option<()> {
            // SAFETY: As in `lock`, and a failure undoes the first step at once.
            unsafe {
                c::shim_irq_disable_nested();
                let locked = SpinLockBackend::try_lock(ptr);
                if locked.is_none() {
                    c::shim_irq_enable_nested();
                }
                locked
            }
        }

        unsafe fn unlock(ptr: *mut Self::State, guard_state: &()) {
            // SAFETY: The caller holds the lock, and so has not left the CPU on which it was counted.
            unsafe {
                SpinLockBackend::unlock(ptr, guard_state);
                c::shim_irq_enable_nested();
            }
        }

        unsafe fn assert_is_held(ptr: *mut Self::State) {
            // SAFETY: The requirements are the caller's own.
            unsafe { SpinLockBackend::assert_is_held(ptr) }
        }
    }
}
