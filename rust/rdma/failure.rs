// SPDX-License-Identifier: GPL-2.0-only

//! Why an id has ended.

use crate::c;
use core::fmt;
use kernel::prelude::*;
use support::compat::{
    EADDRNOTAVAIL,
    ECONNREFUSED,
    ECONNRESET,
    EHOSTUNREACH,
    ESHUTDOWN, //
};

/// The first thing that went wrong with an id. Any failure closes it.
///
/// The names in capitals are those of `enum rdma_cm_event_type`. The operator `?` turns an [`Error`]
/// into a `Failure`, and a `Failure` into the nearest errno.
///
/// # Examples
///
/// ```
/// use rdma::{Failure, Rejection};
///
/// fn is_worth_another_try(failure: Failure) -> bool {
///     matches!(failure, Failure::Unreachable | Failure::Rejected(Rejection::NoListener))
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The owner closed it, or the stack was dropped.
    Closed,
    /// `ADDR_ERROR`: the peer's address could not be resolved.
    Address(Error),
    /// `ROUTE_ERROR`, or the same outcome as the result of the call.
    Route(Error),
    /// `UNREACHABLE`: nobody answered the request, or the peer's link-layer address has changed.
    Unreachable,
    /// `CONNECT_ERROR`: the reply came, but the queue pair could not be readied.
    Connect(Error),
    /// `REJECTED`. See [`Id::private_data`](crate::Id::private_data) for what the peer said.
    Rejected(Rejection),
    /// `DISCONNECTED`: the peer closed the connection.
    Disconnected,
    /// `DEVICE_REMOVAL`.
    DeviceRemoved,
    /// `ADDR_CHANGE`: a bond has moved to another interface.
    AddressChanged,
    /// A work request has failed, or the device has reported a fatal event for the queues.
    Completion(WcStatus),
    /// A call has failed. A wait gives `ETIMEDOUT` when its time is up, and `EINTR` for a signal.
    Call(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Call(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Address(error)
            | Failure::Route(error)
            | Failure::Connect(error)
            | Failure::Call(error) => error,
            Failure::Closed => ESHUTDOWN,
            Failure::Unreachable => EHOSTUNREACH,
            Failure::Rejected(_) => ECONNREFUSED,
            Failure::Disconnected => ECONNRESET,
            Failure::DeviceRemoved => ENODEV,
            Failure::AddressChanged => EADDRNOTAVAIL,
            Failure::Completion(_) => EIO,
        }
    }
}

/// Why a request was rejected: an `enum ib_cm_rej_reason`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    /// Nothing listens on that port.
    NoListener,
    /// The listener's owner refused, or the listener is for another address.
    Refused,
    /// The peer stopped waiting for our answer.
    Abandoned,
    /// Another of InfiniBand's reasons, or of iWARP's negative errnos.
    Other(i32),
}

impl Rejection {
    pub(crate) fn new(status: c_int) -> Self {
        match status as c::ib_cm_rej_reason {
            c::ib_cm_rej_reason_IB_CM_REJ_INVALID_SERVICE_ID => Self::NoListener,
            c::ib_cm_rej_reason_IB_CM_REJ_CONSUMER_DEFINED => Self::Refused,
            c::ib_cm_rej_reason_IB_CM_REJ_TIMEOUT => Self::Abandoned,
            _ if status == ECONNREFUSED.to_errno() => Self::NoListener,
            _ if status == ECONNRESET.to_errno() => Self::Refused,
            _ => Self::Other(status),
        }
    }
}

/// The status of a failed work request: an `enum ib_wc_status`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WcStatus(pub(crate) c::ib_wc_status);

impl WcStatus {
    /// The device gave up waiting for the peer's acknowledgement.
    pub const RETRY_EXC_ERR: Self = Self(c::ib_wc_status_IB_WC_RETRY_EXC_ERR);

    /// What stands for a fatal event, which has no status of its own.
    pub const FATAL_ERR: Self = Self(c::ib_wc_status_IB_WC_FATAL_ERR);

    /// The status with this number. One that the kernel does not know is shown as such.
    pub const fn from_raw(status: u32) -> Self {
        Self(status)
    }

    /// Its number.
    pub const fn as_raw(self) -> u32 {
        self.0
    }
}

impl fmt::Display for WcStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: For any value, the function returns a static C string.
        let text = unsafe { CStr::from_char_ptr(c::ib_wc_status_msg(self.0)) };
        f.write_str(text.to_str().unwrap_or_default())
    }
}
