// SPDX-License-Identifier: GPL-2.0-only

//! What differs between DRBD's transport APIs. The types in its headers choose, not a version.
//!
//! | | API 22 | API 23 | API 24 |
//! |---|---|---|---|
//! | `recv_bio` | three arguments | a fourth, for [`Bios::misalign_bits`] | the same |
//! | `set_rx_alignment` | absent | optional, and left out: every vector starts at offset 0 | the same |
//! | `drain_before_close` | absent | absent | false: only TCP resets a connection that has unread data |
//!
//! The bindings call the settings struct `drbd_settings`, whatever its name and place.
//!
//! [`Bios::misalign_bits`]: crate::Bios::misalign_bits

use crate::{
    c,
    ops::Ops,
    Transport, //
};
use kernel::prelude::*;

/// A type that `drbd_transport_ops::recv_bio` has had.
pub(crate) trait RecvBio {
    /// The operation of `T`.
    fn of<T: Transport>() -> Self;
}

type Api22 = unsafe extern "C" fn(*mut c::drbd_transport, *mut c::bio_list, usize) -> c_int;
type Api23 =
    unsafe extern "C" fn(*mut c::drbd_transport, *mut c::bio_list, usize, *mut c_uint) -> c_int;

impl RecvBio for Api22 {
    fn of<T: Transport>() -> Self {
        recv_bio_22::<T>
    }
}

impl RecvBio for Api23 {
    fn of<T: Transport>() -> Self {
        recv_bio_23::<T>
    }
}

/// # Safety
///
/// As for all [`Ops`].
unsafe extern "C" fn recv_bio_22<T: Transport>(
    raw: *mut c::drbd_transport,
    list: *mut c::bio_list,
    size: usize,
) -> c_int {
    // SAFETY: We pass on what DRBD has passed.
    unsafe { Ops::<T>::recv_bio(raw, list, size) }.0
}

/// # Safety
///
/// As for all [`Ops`].
unsafe extern "C" fn recv_bio_23<T: Transport>(
    raw: *mut c::drbd_transport,
    list: *mut c::bio_list,
    size: usize,
    misalign_bits: *mut c_uint,
) -> c_int {
    // SAFETY: We pass on what DRBD has passed.
    let (result, bits) = unsafe { Ops::<T>::recv_bio(raw, list, size) };
    // SAFETY: DRBD has passed a place for them.
    unsafe { misalign_bits.write(bits) };
    result
}
