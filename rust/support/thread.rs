// SPDX-License-Identifier: GPL-2.0-only

//! The proof that a caller may sleep.

use crate::c;
use core::marker::PhantomData;
use kernel::prelude::*;

/// Shows that the code which holds it runs on a thread, and not in an interrupt or a bottom half.
///
/// Every function of these crates that can sleep takes a `Thread` or a [`Loading`](crate::Loading), or
/// belongs to a value that only a thread can hold. All other functions do not sleep. A `Thread` is not
/// `Send`, so it cannot be stored in a job or in a `static`.
///
/// | Where the code runs | How it gets a `Thread` |
/// |---|---|
/// | a module's init function | [`Loading::thread`](crate::Loading::thread) |
/// | a [`Job`](crate::executor::Job) | as an argument |
/// | any other thread, such as one in an `ioctl` | [`Thread::current`] |
/// | an [`AtomicJob`](crate::executor::AtomicJob) | it cannot |
///
/// As everywhere in kernel Rust, the types do not stop a thread from sleeping while it holds a
/// spinlock. They also do not cover the kernel crate's own sleeping calls, such as `Mutex::lock`.
///
/// # Examples
///
/// ```
/// use support::{Node, Page, Thread};
///
/// /// Waits for memory only if the caller is a thread.
/// fn any_page() -> Result<Page> {
///     match Thread::current() {
///         Ok(thread) => Page::new(thread),
///         Err(_) => Page::at_hand(1, Node::ANY),
///     }
/// }
/// ```
#[derive(Clone, Copy)]
pub struct Thread(PhantomData<*mut ()>);

impl Thread {
    /// Checks the current context. The error is `EAGAIN` in an interrupt, in a bottom half, and
    /// wherever else the kernel knows that it cannot sleep.
    #[inline]
    pub fn current() -> Result<Self> {
        // SAFETY: The function has no requirements.
        match unsafe { c::shim_may_sleep() } {
            true => Ok(Self(PhantomData)),
            false => Err(EAGAIN),
        }
    }

    /// Makes the proof without a check, for a callback from C.
    ///
    /// # Safety
    ///
    /// The caller must run on a thread, and not in an interrupt or a bottom half.
    #[inline]
    pub unsafe fn new_unchecked() -> Self {
        Self(PhantomData)
    }
}
