// SPDX-License-Identifier: GPL-2.0-only

//! The connection manager's callback.
//!
//! Only `on_cm_event` and what it calls run under `handler_mutex`, apart from one call in
//! `Id::accept`. The callback takes no sleeping lock, and runs none of a caller's code. A connection
//! request may sleep, to allocate its [`Shared`] and its reaper.

use super::{
    private_data::PrivateData,
    reaper,
    shared::{
        RawId,
        Shared, //
    },
    state::sealed::Progress, //
};
use crate::{
    c,
    Failure,
    Rejection, //
};
use core::ptr::NonNull;
use kernel::{
    prelude::*,
    sync::{
        Arc,
        ArcBorrow, //
    }, //
};
use support::{
    compat::{
        ECONNREFUSED,
        ESHUTDOWN, //
    },
    Thread, //
};

/// # Safety
///
/// `event` must be of a kind that has connection parameters, and come from the connection manager.
unsafe fn private_data(event: &c::rdma_cm_event) -> PrivateData {
    // SAFETY: The caller vouches for the variant.
    let conn = unsafe { &event.param.conn };
    if conn.private_data.is_null() {
        return PrivateData::default();
    }
    // SAFETY: The connection manager keeps that many bytes valid during the callback.
    PrivateData::new(unsafe {
        core::slice::from_raw_parts(conn.private_data.cast(), conn.private_data_len.into())
    })
}

/// The `rdma_cm_event_handler` of every id.
///
/// # Safety
///
/// The caller must hold the `handler_mutex` of `id`, whose context must be that of a [`Shared`]
/// which has adopted it or, for a connection request, its listener. `event` must be valid.
pub(super) unsafe extern "C" fn on_cm_event(
    id: *mut c::rdma_cm_id,
    event: *mut c::rdma_cm_event,
) -> c_int {
    // SAFETY: By the invariants of `Shared`, the reaper's `Arc` outlives every callback.
    let (shared, event) = unsafe { (ArcBorrow::<Shared>::from_raw((*id).context.cast()), &*event) };
    // SAFETY: Only called below, for events that have connection parameters.
    let data = || unsafe { private_data(event) };
    let error = || match event.status {
        status @ -4095..0 => Error::from_errno(status),
        _ => EIO,
    };
    let reach = |progress, data: Option<PrivateData>| {
        let mut events = shared.events.lock();
        events.progress = events.progress.max(progress);
        if let Some(data) = data.filter(|data| !data.is_empty()) {
            events.private_data = data;
        }
        shared.wake(&events);
    };

    match event.event {
        c::rdma_cm_event_type_RDMA_CM_EVENT_CONNECT_REQUEST => {
            // SAFETY: For this event `id` is the new child, and we hold its mutex.
            let adopted = support::no_io(|| unsafe { adopt_request(shared.into(), id, data()) });
            // This is the only result but 0 that we ever give: the core rejects and frees the child.
            return adopted.map_or(ECONNREFUSED.to_errno(), |()| 0);
        }
        c::rdma_cm_event_type_RDMA_CM_EVENT_ADDR_RESOLVED => reach(Progress::AddrResolved, None),
        c::rdma_cm_event_type_RDMA_CM_EVENT_ROUTE_RESOLVED => reach(Progress::RouteResolved, None),
        c::rdma_cm_event_type_RDMA_CM_EVENT_ESTABLISHED => {
            reach(Progress::Established, Some(data()))
        }
        c::rdma_cm_event_type_RDMA_CM_EVENT_REJECTED => {
            shared.events.lock().private_data = data();
            shared.fail(Failure::Rejected(Rejection::new(event.status)));
        }
        c::rdma_cm_event_type_RDMA_CM_EVENT_ADDR_ERROR => shared.fail(Failure::Address(error())),
        c::rdma_cm_event_type_RDMA_CM_EVENT_ROUTE_ERROR => shared.fail(Failure::Route(error())),
        c::rdma_cm_event_type_RDMA_CM_EVENT_CONNECT_ERROR => shared.fail(Failure::Connect(error())),
        c::rdma_cm_event_type_RDMA_CM_EVENT_UNREACHABLE => shared.fail(Failure::Unreachable),
        c::rdma_cm_event_type_RDMA_CM_EVENT_DISCONNECTED => shared.fail(Failure::Disconnected),
        c::rdma_cm_event_type_RDMA_CM_EVENT_DEVICE_REMOVAL => shared.fail(Failure::DeviceRemoved),
        c::rdma_cm_event_type_RDMA_CM_EVENT_ADDR_CHANGE => shared.fail(Failure::AddressChanged),
        _ => {}
    }
    0
}

/// Gives a connection request a [`Shared`] of its own, and queues it on its listener.
///
/// On failure the id is untouched, and still the core's.
///
/// # Safety
///
/// `id` must be a new child of `listener`, and the caller must hold its `handler_mutex`.
unsafe fn adopt_request(
    listener: Arc<Shared>,
    id: *mut c::rdma_cm_id,
    data: PrivateData,
) -> Result {
    let raw = RawId(NonNull::new(id).ok_or(EINVAL)?);
    let thread = Thread::current()?;
    {
        let mut events = listener.events.lock();
        events.backlog = events.backlog.checked_sub(1).ok_or(EBUSY)?;
    }
    let request = reaper::start(thread, &listener.spawner)
        .inspect_err(|_| listener.events.lock().backlog += 1)?;
    {
        let mut events = request.events.lock();
        // This only fails while the stack is being dropped, when the backlog no longer matters.
        events.failure.map_or(Ok(()), |_| Err(ESHUTDOWN))?;
        // SAFETY: We hold the mutex under which the core reads the context.
        unsafe { (*id).context = request.context() };
        // INVARIANT: There is no failure yet, so the reaper has still to look for the id.
        events.id = Some(raw);
        events.private_data = data;
        events.listener = Some(listener.clone());
    }
    // The queue is as long as the backlog, but may still hold requests that have been released.
    let mut events = listener.events.lock();
    let refused = events.requests.push(request);
    listener.wake(&events);
    drop(events);
    drop(refused);
    Ok(())
}
