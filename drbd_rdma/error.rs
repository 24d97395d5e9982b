// SPDX-License-Identifier: GPL-2.0-only

//! Translates the errors of the kernel and the RDMA layer into the protocol's, and back.

use kernel::prelude::*;
use proto::{
    Errno,
    PathError,
    Refusal, //
};
use rdma::{
    Failure,
    Rejection,
    WcStatus, //
};
use support::compat::{
    EADDRINUSE,
    EADDRNOTAVAIL, //
};

static_assert!(proto::OVER_THE_LIMIT.0 == -(kernel::bindings::EDQUOT as i32));
static_assert!(proto::OUT_OF_MEMORY.0 == -(kernel::bindings::ENOMEM as i32));
static_assert!(proto::CANNOT_MAP.0 == -(kernel::bindings::ENOBUFS as i32));
static_assert!(proto::RETRIES_EXCEEDED == WcStatus::RETRY_EXC_ERR.as_raw());

pub(crate) fn to_proto(error: impl Into<Error>) -> Errno {
    Errno(error.into().to_errno())
}

pub(crate) fn to_kernel(errno: Errno) -> Error {
    Error::from_errno(errno.0)
}

/// Why an id has ended.
///
/// The error of a call on an id has to come through [`rdma::Id::explain`]. Taken at face value, it
/// would blame this node whenever the peer ends the id between two calls.
pub(crate) fn of_failure(failure: Failure) -> PathError {
    match failure {
        Failure::Closed => PathError::Closed,
        Failure::Address(ETIMEDOUT) => PathError::NoAnswer,
        Failure::Address(error) => PathError::NoRoute(to_proto(error)),
        Failure::Route(error) => PathError::RouteFailed(to_proto(error)),
        Failure::Unreachable => PathError::Unanswered,
        Failure::Rejected(Rejection::NoListener) => PathError::NoListener,
        Failure::Rejected(Rejection::Abandoned) => PathError::Refused(Refusal::Busy),
        Failure::Rejected(_) => PathError::Rejected,
        Failure::Disconnected => PathError::Disconnected,
        Failure::DeviceRemoved => PathError::DeviceRemoved,
        Failure::AddressChanged => PathError::AddressChanged,
        Failure::Completion(status) => PathError::Completion(status.as_raw()),
        // On iWARP the port is one of TCP's, and is only taken when the id listens.
        Failure::Call(EADDRINUSE) => PathError::PortInUse,
        Failure::Connect(error) | Failure::Call(error) => of_call(error),
    }
}

/// A call that has nothing to do with the peer has failed.
pub(crate) fn of_call(error: Error) -> PathError {
    PathError::of_call(to_proto(error))
}

/// Why the local address could not be bound.
pub(crate) fn of_bind(error: Error) -> PathError {
    match error {
        EADDRNOTAVAIL => PathError::NoAddress,
        ENODEV => PathError::NoDevice,
        EADDRINUSE => PathError::PortInUse,
        _ => of_call(error),
    }
}
