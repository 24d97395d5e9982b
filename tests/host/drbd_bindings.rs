// SPDX-License-Identifier: GPL-2.0-only

//! The interface between the stand-in and the transport, in place of `bindings/drbd`.
//!
//! It has the names that `rust/drbd` uses and nothing more. The layouts are its own, and so is the
//! API version, which a real drbd.ko refuses. `api_22`, `api_23` or `api_24` gives it the shape of
//! that API.

#![allow(
    clippy::upper_case_acronyms,
    missing_docs,
    non_camel_case_types,
    non_upper_case_globals,
    improper_ctypes
)]
// The stand-in includes this file as a private module, and uses only its own half.
#![allow(dead_code, unreachable_pub)]

pub use kernel::bindings::{
    bio,
    module,
    net,
    page,
    seq_file, //
};
use kernel::ffi::{
    c_char,
    c_int,
    c_long,
    c_uint,
    c_ulong,
    c_void, //
};

pub const DRBD_TRANSPORT_API_VERSION: u32 = match (cfg!(api_22), cfg!(api_23)) {
    (true, _) => 9022,
    (_, true) => 9023,
    _ => 9024,
};
pub const REL_VERSION: &[u8] = b"stand-in\0";

pub const CALLER_BUFFER: u32 = 1 << 0;
pub const GROW_BUFFER: u32 = 1 << 1;
pub const MSG_DONTWAIT: u32 = 1 << 2;
pub const MSG_MORE: u32 = 1 << 3;
pub const MSG_SPLICE_PAGES: u32 = 1 << 4;

pub const NET_CONGESTED: c_uint = 0;
pub const RESOLVE_CONFLICTS: c_uint = 1;
pub const drbd_tr_path_flag_TR_ESTABLISHED: c_uint = 0;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub enum drbd_stream {
    DATA_STREAM,
    CONTROL_STREAM,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub enum drbd_tr_hints {
    CORK,
    UNCORK,
    NODELAY,
    QUICKACK,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub enum drbd_tr_free_op {
    CLOSE_CONNECTION,
    DESTROY_TRANSPORT,
}

pub type drbd_tr_event = c_uint;
pub const drbd_tr_event_CLOSED_BY_PEER: drbd_tr_event = 0;
pub const drbd_tr_event_TIMEOUT: drbd_tr_event = 1;

pub type sockaddr = c_void;
pub type bio_list = c_void;
pub type drbd_listener = c_void;

#[repr(C)]
pub struct drbd_settings {
    pub name: [c_char; 16],
    pub sndbuf_size: u32,
    pub rcvbuf_size: u32,
    pub rdma_ctrl_sndbuf_size: u32,
    pub rdma_ctrl_rcvbuf_size: u32,
    pub timeout: u32,
    pub ping_int: u32,
    pub ping_timeo: u32,
    pub connect_int: u32,
    pub tls: c_char,
}

#[repr(C)]
pub struct drbd_transport {
    pub class: *mut drbd_transport_class,
    pub log_prefix: *const c_char,
    pub flags: c_ulong,
    /// The stand-in's connection.
    pub owner: *const c_void,
}

#[repr(C)]
pub struct drbd_path {
    pub my_addr: [u8; 128],
    pub peer_addr: [u8; 128],
    pub net: *mut net,
    pub transport: *mut drbd_transport,
    pub flags: c_ulong,
}

#[derive(Default)]
#[repr(C)]
pub struct drbd_transport_stats {
    pub unread_received: c_int,
    pub unacked_send: c_int,
    pub send_buffer_size: c_int,
    pub send_buffer_used: c_int,
}

#[repr(C)]
pub struct drbd_const_buffer {
    pub buffer: *const u8,
    pub avail: c_uint,
}

type T = *mut drbd_transport;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct drbd_transport_ops {
    pub init: Option<unsafe extern "C" fn(T) -> c_int>,
    pub net_conf_change: Option<unsafe extern "C" fn(T, *mut drbd_settings) -> c_int>,
    pub free: Option<unsafe extern "C" fn(T, drbd_tr_free_op)>,
    pub add_path: Option<unsafe extern "C" fn(*mut drbd_path) -> c_int>,
    pub may_remove_path: Option<unsafe extern "C" fn(*mut drbd_path) -> bool>,
    pub remove_path: Option<unsafe extern "C" fn(*mut drbd_path)>,
    pub init_listener:
        Option<unsafe extern "C" fn(T, *const sockaddr, *mut net, *mut drbd_listener) -> c_int>,
    pub release_listener: Option<unsafe extern "C" fn(*mut drbd_listener)>,
    pub prepare_connect: Option<unsafe extern "C" fn(T) -> c_int>,
    pub connect: Option<unsafe extern "C" fn(T) -> c_int>,
    pub finish_connect: Option<unsafe extern "C" fn(T)>,
    pub send_page:
        Option<unsafe extern "C" fn(T, drbd_stream, *mut page, c_int, usize, c_uint) -> c_int>,
    pub send_bio: Option<unsafe extern "C" fn(T, *mut bio, c_uint) -> c_int>,
    pub hint: Option<unsafe extern "C" fn(T, drbd_stream, drbd_tr_hints) -> bool>,
    pub recv: Option<unsafe extern "C" fn(T, drbd_stream, *mut *mut c_void, usize, c_int) -> c_int>,
    #[cfg(api_22)]
    pub recv_bio: Option<unsafe extern "C" fn(T, *mut bio_list, usize) -> c_int>,
    #[cfg(not(api_22))]
    pub recv_bio: Option<unsafe extern "C" fn(T, *mut bio_list, usize, *mut c_uint) -> c_int>,
    pub set_rcvtimeo: Option<unsafe extern "C" fn(T, drbd_stream, c_long)>,
    pub get_rcvtimeo: Option<unsafe extern "C" fn(T, drbd_stream) -> c_long>,
    pub stream_ok: Option<unsafe extern "C" fn(T, drbd_stream) -> bool>,
    pub stats: Option<unsafe extern "C" fn(T, *mut drbd_transport_stats)>,
    pub debugfs_show: Option<unsafe extern "C" fn(T, *mut seq_file)>,
    /// The only one that may be missing.
    #[cfg(not(api_22))]
    pub set_rx_alignment: Option<unsafe extern "C" fn(T, c_uint)>,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct drbd_transport_class {
    pub name: *const c_char,
    pub module: *mut module,
    pub instance_size: c_int,
    pub path_instance_size: c_int,
    pub listener_instance_size: c_int,
    #[cfg(api_24)]
    pub drain_before_close: bool,
    pub ops: drbd_transport_ops,
    pub list: usize,
}

/// All zeroes, as bindgen would make it.
impl Default for drbd_transport_class {
    fn default() -> Self {
        // SAFETY: Each field is a number, a `bool`, a raw pointer or an optional function.
        unsafe { core::mem::zeroed() }
    }
}

extern "C" {
    pub fn drbd_register_transport_class(
        class: *mut drbd_transport_class,
        version: c_int,
        size: c_int,
    ) -> c_int;
    pub fn drbd_unregister_transport_class(class: *mut drbd_transport_class);
    pub fn drbd_alloc_pages(transport: T, flags: c_uint, size: c_uint) -> *mut page;
    pub fn drbd_free_page(transport: T, page: *mut page);
    pub fn drbd_bio_add_page(
        transport: T,
        list: *mut bio_list,
        page: *mut page,
        len: c_uint,
        offset: c_uint,
    ) -> c_int;
    pub fn drbd_control_data_ready(transport: T, buffer: *mut drbd_const_buffer);
    pub fn drbd_control_event(transport: T, event: drbd_tr_event);
    pub fn drbd_path_event(transport: T, path: *mut drbd_path);
    pub fn drbd_stream_send_timed_out(transport: T, stream: drbd_stream) -> bool;
    pub fn drbd_should_abort_listening(transport: T) -> bool;
}
