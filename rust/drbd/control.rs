// SPDX-License-Identifier: GPL-2.0-only

//! The way up to DRBD for the control stream.

use crate::c;
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Release},
        Arc, Mutex,
    },
};
use support::gfp;

/// # Invariants
///
/// `transport` is valid for whoever holds `epoch` and finds it equal to their [`Control`]'s.
#[pin_data]
pub(crate) struct Link {
    transport: *mut c::drbd_transport,
    /// Counts closes. Holding it also serialises the calls, for which DRBD has no lock of its own.
    #[pin]
    epoch: Mutex<u64>,
    /// DRBD has reset its side of the stream after a connect.
    ready: Atomic<bool>,
}

// SAFETY: DRBD takes these calls from any task.
unsafe impl Send for Link {}
// SAFETY: The pointer is only used under the mutex.
unsafe impl Sync for Link {}

impl Link {
    pub(crate) fn new(transport: *mut c::drbd_transport) -> Result<Arc<Self>> {
        let link = pin_init!(Self {
            transport,
            epoch <- new_mutex!(0, "drbd::control"),
            ready: Atomic::new(false),
        });
        Arc::pin_init(link, gfp()?)
    }

    /// Makes the handle for a new connect.
    ///
    /// # Safety
    ///
    /// The transport must stay valid until [`Self::revoke`] has been called.
    pub(crate) unsafe fn lend(self: &Arc<Self>) -> Control {
        self.revoke();
        self.ready.store(false, Release);
        let epoch = *self.epoch.lock();
        Control(Some((self.clone(), epoch)))
    }

    pub(crate) fn set_ready(&self) {
        self.ready.store(true, Release);
    }

    /// Disarms every handle, and waits for a call in progress.
    pub(crate) fn revoke(&self) {
        *self.epoch.lock() += 1;
    }
}

/// Tells DRBD about the control stream, from one `prepare_connect` to the next `close`.
///
/// Calls take a mutex that `close` takes too. They do nothing until [`Self::is_ready`].
pub struct Control(Option<(Arc<Link>, u64)>);

impl Control {
    /// A handle to nobody.
    #[cfg(testing)]
    pub fn detached() -> Self {
        Self(None)
    }

    /// Whether DRBD is listening. It starts to just before it first sets the control timeout.
    pub fn is_ready(&self) -> bool {
        self.0
            .as_ref()
            .is_some_and(|(link, _)| link.ready.load(Acquire))
    }

    fn call(&self, f: impl FnOnce(*mut c::drbd_transport)) {
        if let Some((link, epoch)) = &self.0 {
            let current = link.epoch.lock();
            if *current == *epoch && self.is_ready() {
                f(link.transport);
            }
        }
    }

    /// Hands over the next bytes of the stream, which DRBD acts on before this returns.
    pub fn deliver(&self, bytes: &[u8]) {
        for chunk in bytes.chunks(1 << 20) {
            let mut buffer = c::drbd_const_buffer {
                buffer: chunk.as_ptr(),
                avail: chunk.len() as c_uint,
            };
            // SAFETY: The transport is valid and calls are serialised. DRBD only reads the bytes,
            // and copies what it keeps.
            self.call(|transport| unsafe { c::drbd_control_data_ready(transport, &mut buffer) });
        }
    }

    fn event(&self, event: c::drbd_tr_event) {
        // SAFETY: The transport is valid.
        self.call(|transport| unsafe { c::drbd_control_event(transport, event) });
    }

    /// Reports that nothing has come for as long as the control timeout.
    pub fn timed_out(&self) {
        self.event(c::drbd_tr_event_TIMEOUT);
    }

    /// Reports that the connection is gone.
    pub fn closed(&self) {
        self.event(c::drbd_tr_event_CLOSED_BY_PEER);
    }
}
