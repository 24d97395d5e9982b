// SPDX-License-Identifier: GPL-2.0-only

//! A place for an `Arc` that can be emptied while it is being read.

use core::{
    marker::PhantomData,
    ptr::with_exposed_provenance, //
};
use kernel::sync::{
    atomic::{
        Acquire,
        Atomic,
        Full, //
    },
    rcu,
    Arc,
    ArcBorrow, //
};
use support::{
    compat::synchronize_rcu,
    Thread, //
};

/// Holds an `Arc<T>` or nothing. All zeroes are an empty slot, and there is no destructor, so it
/// can live in memory that DRBD allocates and frees.
///
/// # Invariants
///
/// The address is 0, or the exposed one of a pointer from `Arc::into_raw`. That reference is only
/// dropped a grace period after the address has left the slot.
#[repr(transparent)]
pub(crate) struct Slot<T>(Atomic<usize>, PhantomData<*mut T>);

// SAFETY: A shared slot gives out what a shared `Arc<T>` would, and moves one between threads.
unsafe impl<T: Send + Sync> Sync for Slot<T> {}

impl<T> Slot<T> {
    pub(crate) const fn new() -> Self {
        Self(Atomic::new(0), PhantomData)
    }

    /// Runs `f`, which must not sleep, on the contents.
    pub(crate) fn peek<R>(&self, f: impl FnOnce(ArcBorrow<'_, T>) -> R) -> Option<R> {
        let _guard = rcu::read_lock();
        let pointer = with_exposed_provenance::<T>(self.0.load(Acquire));
        // SAFETY: By the invariant, the reference outlives this read-side critical section. As
        // everywhere in kernel Rust, that `f` does not sleep in it is a rule that types cannot hold.
        (!pointer.is_null()).then(|| f(unsafe { ArcBorrow::from_raw(pointer) }))
    }

    pub(crate) fn get(&self) -> Option<Arc<T>> {
        self.peek(|contents| contents.into())
    }

    /// Changes the contents. If there were any, this sleeps.
    pub(crate) fn replace(&self, thread: Thread, new: Option<Arc<T>>) -> Option<Arc<T>> {
        let new = new.map_or(core::ptr::null(), Arc::into_raw);
        let old = with_exposed_provenance::<T>(self.0.xchg(new.expose_provenance(), Full));
        (!old.is_null()).then(|| {
            synchronize_rcu(thread);
            // SAFETY: By the invariant. We took the pointer out, and no reader has it any more.
            unsafe { Arc::from_raw(old) }
        })
    }
}
