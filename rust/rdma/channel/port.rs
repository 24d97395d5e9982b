// SPDX-License-Identifier: GPL-2.0-only

//! A device's own events, which tell of a pulled cable long before any retry has run out.

use super::signals::Signals;
use crate::c;
use kernel::{
    container_of,
    prelude::*,
    types::Opaque, //
};
use support::{
    gfp,
    Thread, //
};

struct Registration {
    handler: Opaque<c::ib_event_handler>,
    id: *mut c::rdma_cm_id,
    signals: *const c_void,
}

/// Passes the events of an id's port to that id, until this is dropped.
///
/// # Invariants
///
/// The registration is from `KBox::into_raw`, and its handler is registered. Its id, and the
/// [`Signals`] that its handler is for, outlive this.
pub(super) struct PortWatch(*mut Registration);

impl PortWatch {
    /// # Safety
    ///
    /// `id` must be valid and have finished resolution. It and `signals` must outlive the result.
    pub(super) unsafe fn new<S: Signals>(
        thread: Thread,
        id: *mut c::rdma_cm_id,
        signals: *const S,
    ) -> Result<Self> {
        let registration = Registration {
            handler: Opaque::new(c::ib_event_handler {
                // SAFETY: The caller vouches for the id.
                device: unsafe { (*id).device },
                handler: Some(on_device_event::<S>),
                ..Default::default()
            }),
            id,
            signals: signals.cast(),
        };
        let registration = KBox::into_raw(KBox::new(registration, gfp(thread)?)?);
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
/// `handler` must be that of a [`PortWatch`] that was made for an `S`, and `event` valid.
unsafe extern "C" fn on_device_event<S: Signals>(
    handler: *mut c::ib_event_handler,
    event: *mut c::ib_event,
) {
    // SAFETY: By the invariants of the watch, all of these live until this function has returned.
    let (id, signals, event) = unsafe {
        let registration = &*container_of!(Opaque::cast_from(handler), Registration, handler);
        (registration.id, &*registration.signals.cast::<S>(), &*event)
    };
    match event.event {
        c::ib_event_type_IB_EVENT_DEVICE_FATAL => signals.note_fatal_event(),
        c::ib_event_type_IB_EVENT_PORT_ERR
        | c::ib_event_type_IB_EVENT_PORT_ACTIVE
        | c::ib_event_type_IB_EVENT_GID_CHANGE => {
            // Events can overtake each other, so each is only a cue to look.
            // SAFETY: The id is valid, its port and source no longer change, and neither call sleeps.
            signals.note_port_event(|| unsafe {
                c::shim_rdma_port_is_down(id) || c::shim_rdma_gid_is_gone(id)
            });
        }
        _ => {}
    }
}
