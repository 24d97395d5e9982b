// SPDX-License-Identifier: GPL-2.0-only

//! Threads and pages, over `glue.c`.

use core::ptr::NonNull;
use kernel::{
    bindings::{
        net,
        page,
        task_struct, //
    },
    error::from_err_ptr,
    prelude::*,
    sync::Arc, //
};

#[expect(improper_ctypes, reason = "the structures are only pointed to")]
extern "C" {
    fn glue_kthread_run(
        func: unsafe extern "C" fn(*mut c_void) -> c_int,
        data: *mut c_void,
        name: *const c_char,
    ) -> *mut task_struct;
    fn glue_kthread_stop(task: *mut task_struct);
    fn glue_allow_signal();
    fn glue_send_signal(task: *mut task_struct);
    fn glue_flush_signals();
    fn glue_is_in_rcu_section() -> bool;
    fn glue_init_net() -> *mut net;
    fn glue_alloc_pages(order: c_uint) -> *mut page;
    fn glue_put_page(page: *mut page);
    fn glue_page_address(page: *mut page) -> *mut u8;
    fn glue_page_size(page: *mut page) -> usize;
    fn glue_crc32(crc: u32, bytes: *const u8, len: usize) -> u32;
}

pub(crate) fn crc32(crc: u32, bytes: &[u8]) -> u32 {
    // SAFETY: The slice is valid.
    unsafe { glue_crc32(crc, bytes.as_ptr(), bytes.len()) }
}

pub(crate) fn flush_signals() {
    // SAFETY: Only our own kernel threads call this, or code that they have called.
    unsafe { glue_flush_signals() }
}

/// Only a kernel with lockdep ever says no.
pub(crate) fn is_in_rcu_section() -> bool {
    // SAFETY: The function has no requirements.
    unsafe { glue_is_in_rcu_section() }
}

pub(crate) fn init_net() -> *mut net {
    // SAFETY: This only takes the address of a static.
    unsafe { glue_init_net() }
}

type Work<T> = (fn(&T), Arc<T>);

/// A kernel thread that takes `SIGHUP`. Dropping it waits until its function has returned.
pub(crate) struct Thread<T> {
    task: *mut task_struct,
    _work: KBox<Work<T>>,
}

// SAFETY: The task reference is not tied to a task, and the rest is an `Arc<T>`.
unsafe impl<T: Send + Sync> Send for Thread<T> {}

impl<T: Send + Sync> Thread<T> {
    pub(crate) fn spawn(name: &CStr, work: fn(&T), data: &Arc<T>) -> Result<Self> {
        /// # Safety
        ///
        /// `work` must point to a thread's `_work`.
        unsafe extern "C" fn main<T>(work: *mut c_void) -> c_int {
            // SAFETY: This is a kernel thread, and the box is kept until it has ended.
            let (work, data) = unsafe {
                glue_allow_signal();
                &*work.cast::<Work<T>>()
            };
            work(data);
            0
        }
        let work = KBox::new((work, data.clone()), GFP_KERNEL)?;
        let pointer = core::ptr::from_ref(&*work).cast_mut().cast();
        // SAFETY: `pointer` is what `main` needs, and the name is copied.
        let task = unsafe { glue_kthread_run(main::<T>, pointer, name.as_char_ptr()) };
        let task = from_err_ptr(task)?;
        Ok(Self { task, _work: work })
    }

    /// Breaks the thread out of an interruptible wait. This does not sleep.
    pub(crate) fn signal(&self) {
        // SAFETY: We hold a reference to the task.
        unsafe { glue_send_signal(self.task) }
    }
}

impl<T> Drop for Thread<T> {
    fn drop(&mut self) {
        // SAFETY: We hold a reference to the task, which this gives up.
        unsafe { glue_kthread_stop(self.task) }
    }
}

/// A reference to a single or compound page, whose contents are the holder's.
pub(crate) struct Pages(NonNull<page>);

// SAFETY: Pages are not tied to a task.
unsafe impl Send for Pages {}

impl Pages {
    pub(crate) fn new(order: u32) -> Result<Self> {
        // SAFETY: Any order is valid, if perhaps too large.
        NonNull::new(unsafe { glue_alloc_pages(order) })
            .map(Self)
            .ok_or(ENOMEM)
    }

    /// # Safety
    ///
    /// The caller must give up a reference to `page`, and its claim to the contents.
    pub(crate) unsafe fn from_raw(page: *mut page) -> Option<Self> {
        NonNull::new(page).map(Self)
    }

    pub(crate) fn as_ptr(&self) -> *mut page {
        self.0.as_ptr()
    }

    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: The pages are alive and ours, and without high memory they have an address.
        unsafe {
            core::slice::from_raw_parts_mut(
                glue_page_address(self.as_ptr()),
                glue_page_size(self.as_ptr()),
            )
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: We own a reference.
        unsafe { glue_put_page(self.as_ptr()) }
    }
}
