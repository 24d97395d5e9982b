// SPDX-License-Identifier: GPL-2.0-only

//! What a transport can call. Each function checks the caller's side of the contract.
//!
//! They are all unsafe for one reason: the pointers must be what the contract says.

#![expect(clippy::missing_safety_doc, reason = "it is given once, above")]

use crate::{
    breach,
    c,
    connection::Connection,
    sys::Pages,
    transport::BioList, //
};
use kernel::{
    bindings,
    page::PAGE_SIZE,
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Full, //
        },
        rcu, //
    },
    task::might_sleep, //
};

/// The address of the registered class, or 0.
static CLASS: Atomic<usize> = Atomic::new(0);

/// Copies the registered class, and takes a reference to its module.
pub(crate) fn get_class() -> Result<c::drbd_transport_class> {
    let _guard = rcu::read_lock();
    // SAFETY: A class, and its module, stay for a grace period after they have been unregistered.
    unsafe {
        let class = CLASS.load(Acquire) as *const c::drbd_transport_class;
        let class = class.as_ref().ok_or(ENODEV)?;
        bindings::try_module_get(class.module)
            .then_some(*class)
            .ok_or(ENODEV)
    }
}

/// Gives up the reference that came with `class`.
pub(crate) fn put_class(class: &c::drbd_transport_class) {
    // SAFETY: `get_class` has taken it.
    unsafe { bindings::module_put(class.module) }
}

unsafe fn owner<'a>(transport: *mut c::drbd_transport) -> &'a Connection {
    // SAFETY: The connection outlives its transport's last call.
    unsafe { &*(*transport).owner.cast() }
}

#[no_mangle]
unsafe extern "C" fn drbd_register_transport_class(
    class: *mut c::drbd_transport_class,
    version: c_int,
    size: c_int,
) -> c_int {
    if (version as u32, size as usize)
        != (
            c::DRBD_TRANSPORT_API_VERSION,
            size_of::<c::drbd_transport>(),
        )
    {
        return EINVAL.to_errno();
    }
    // SAFETY: The class is valid, and its operations start with the 21 pointers that are required.
    let ops: [usize; 21] = unsafe { core::mem::transmute_copy(&(*class).ops) };
    if ops.contains(&0) {
        breach("an operation is missing");
        return EINVAL.to_errno();
    }
    #[cfg(api_24)]
    // SAFETY: The class is valid.
    if unsafe { (*class).drain_before_close } {
        breach("the transport asks to be drained before a close, but limits the size of a receive");
        return EINVAL.to_errno();
    }
    CLASS
        .cmpxchg(0, class as usize, Full)
        .map_or(EEXIST.to_errno(), |_| 0)
}

#[no_mangle]
unsafe extern "C" fn drbd_unregister_transport_class(class: *mut c::drbd_transport_class) {
    if CLASS.cmpxchg(class as usize, 0, Full).is_err() {
        breach("a class that is not registered was unregistered");
    }
    // SAFETY: The function has no requirements.
    unsafe { bindings::synchronize_rcu() };
}

#[no_mangle]
unsafe extern "C" fn drbd_alloc_pages(
    transport: *mut c::drbd_transport,
    _: c_uint,
    size: c_uint,
) -> *mut c::page {
    might_sleep();
    let order = (size as usize / PAGE_SIZE).checked_ilog2().unwrap_or(0);
    let Ok(mut pages) = Pages::new(order).or_else(|_| Pages::new(0)) else {
        return core::ptr::null_mut();
    };
    // SAFETY: The transport is valid.
    unsafe { owner(transport) }.charge(pages.bytes().len());
    core::mem::ManuallyDrop::new(pages).as_ptr()
}

#[no_mangle]
unsafe extern "C" fn drbd_free_page(transport: *mut c::drbd_transport, page: *mut c::page) {
    // SAFETY: The transport is valid, and the caller gives up the page.
    match unsafe { (owner(transport), Pages::from_raw(page)) } {
        (connection, Some(pages)) => connection.release(pages),
        _ => breach("a null page was freed"),
    }
}

#[no_mangle]
unsafe extern "C" fn drbd_bio_add_page(
    _: *mut c::drbd_transport,
    list: *mut c::bio_list,
    page: *mut c::page,
    len: c_uint,
    offset: c_uint,
) -> c_int {
    // SAFETY: The list is the one that we have passed to `recv_bio`.
    let list = unsafe { &mut *list.cast::<BioList>() };
    if offset != 0 || list.iter().any(|(pages, _)| pages.as_ptr() == page) {
        breach("a page was added twice, or not at offset 0");
        return EINVAL.to_errno();
    }
    if list.reserve(1, GFP_KERNEL).is_err() {
        return ENOMEM.to_errno();
    }
    // SAFETY: On success, which is now certain, the caller gives up the page.
    let _ = unsafe { Pages::from_raw(page) }
        .map(|pages| list.push_within_capacity((pages, len as usize)));
    len as c_int
}

#[no_mangle]
unsafe extern "C" fn drbd_control_data_ready(
    transport: *mut c::drbd_transport,
    buffer: *mut c::drbd_const_buffer,
) {
    if !crate::sys::is_in_rcu_section() {
        breach("control data came outside an RCU read-side section");
    }
    // SAFETY: The transport and the buffer are valid.
    unsafe {
        owner(transport).control_data(core::slice::from_raw_parts(
            (*buffer).buffer,
            (*buffer).avail as usize,
        ))
    }
}

#[no_mangle]
unsafe extern "C" fn drbd_control_event(
    transport: *mut c::drbd_transport,
    event: c::drbd_tr_event,
) {
    // SAFETY: The transport is valid.
    unsafe { owner(transport) }.control_event(event)
}

#[no_mangle]
unsafe extern "C" fn drbd_path_event(transport: *mut c::drbd_transport, path: *mut c::drbd_path) {
    might_sleep();
    // SAFETY: The path is valid. If it is not, slab poisoning makes this comparison fail.
    if unsafe { (*path).transport } != transport {
        breach("an event for a path that is not the transport's");
    }
}

#[no_mangle]
unsafe extern "C" fn drbd_stream_send_timed_out(
    _: *mut c::drbd_transport,
    _: c::drbd_stream,
) -> bool {
    true
}

#[no_mangle]
unsafe extern "C" fn drbd_should_abort_listening(transport: *mut c::drbd_transport) -> bool {
    crate::sys::flush_signals();
    // SAFETY: The transport is valid.
    !unsafe { owner(transport) }.is_wanted()
}
