// SPDX-License-Identifier: GPL-2.0-only

//! A device's own events, which tell of a pulled cable long before any retry has run out.

use crate::{
    c,
    cm::shared::Shared,
    Connection,
    Failure,
    Status, //
};
use kernel::{
    container_of,
    prelude::*,
    sync::atomic::Relaxed,
    types::Opaque, //
};
use support::gfp;

struct Registration {
    handler: Opaque<c::ib_event_handler>,
    id: *mut c::rdma_cm_id,
    shared: *const Shared,
}

/// Passes the events of an id's port to that id, until this is dropped.
///
/// # Invariants
///
/// The registration is from `KBox::into_raw`, and its handler is registered. Its id and its
/// `Shared` outlive this.
pub(crate) struct PortWatch(*mut Registration);

impl PortWatch {
    /// # Safety
    ///
    /// `id` must be valid and have finished resolution. It and the [`Shared`] whose `context` this
    /// is must outlive the result.
    pub(crate) unsafe fn new(id: *mut c::rdma_cm_id, context: *mut c_void) -> Result<Self> {
        let registration = Registration {
            handler: Opaque::new(c::ib_event_handler {
                // SAFETY: The caller vouches for the id.
                device: unsafe { (*id).device },
                handler: Some(on_device_event),
                ..Default::default()
            }),
            id,
            shared: context.cast(),
        };
        let registration = KBox::into_raw(KBox::new(registration, gfp()?)?);
        // SAFETY: The handler names a valid device, and stays where it is until it is unregistered.
        unsafe {
            c::ib_register_event_handler(Opaque::cast_into(&raw const (*registration).handler))
        };
        Ok(Self(registration))
    }
}

impl Drop for PortWatch {
    fn drop(&mut self) {
        // SAFETY: By the invariants. Unregistering waits for a handler that is running.
        unsafe {
            c::ib_unregister_event_handler(Opaque::cast_into(&raw const (*self.0).handler));
            drop(KBox::from_raw(self.0));
        }
    }
}

/// # Safety
///
/// `handler` must be that of a [`PortWatch`], and `event` valid.
unsafe extern "C" fn on_device_event(handler: *mut c::ib_event_handler, event: *mut c::ib_event) {
    // SAFETY: By the invariants of the watch, all of these live until this function has returned.
    let (id, shared, event) = unsafe {
        let registration = &*container_of!(Opaque::cast_from(handler), Registration, handler);
        (registration.id, &*registration.shared, &*event)
    };
    match event.event {
        c::ib_event_type_IB_EVENT_DEVICE_FATAL => shared.fail(Failure::Completion(Status::FATAL)),
        c::ib_event_type_IB_EVENT_PORT_ERR
        | c::ib_event_type_IB_EVENT_PORT_ACTIVE
        | c::ib_event_type_IB_EVENT_GID_CHANGE => {
            // Events can overtake each other, so each is only a cue to look.
            let events = shared.events.lock();
            // SAFETY: The id is valid, its port and source no longer change, and neither call sleeps.
            let is_down = unsafe { c::shim_rdma_port_is_down(id) || c::shim_rdma_gid_is_gone(id) };
            shared.port_is_down.store(is_down, Relaxed);
            events.wake();
        }
        _ => {}
    }
}

impl Connection {
    /// Whether the port is down, or has lost the local address. A change wakes the owner.
    ///
    /// That does not end the connection, which may outlast a short fault. This does not sleep.
    pub fn is_port_down(&self) -> bool {
        self.shared().port_is_down.load(Relaxed)
    }
}
