// SPDX-License-Identifier: GPL-2.0-only

//! The way up to DRBD for the control stream.

use crate::{
    c,
    packets::{
        Assembler,
        BadPacket, //
    }, //
};
use kernel::{
    prelude::*,
    static_lock_class,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Release, //
        },
        rcu,
        Arc, //
    }, //
};
use support::{
    gfp,
    Page,
    SpinLockBh,
    Thread, //
};

struct State {
    /// Counts closes.
    epoch: u64,
    /// DRBD writes to some of the packets that it is given, so it gets a copy.
    store: Page,
    /// What the store holds of this epoch's stream.
    assembler: Assembler,
}

/// # Invariants
///
/// `transport` is valid for whoever holds `state` and finds the epoch equal to their [`Control`]'s.
#[pin_data]
pub(crate) struct ControlState {
    transport: *mut c::drbd_transport,
    /// Holding it also serialises the calls, for which DRBD has no lock of its own.
    #[pin]
    state: SpinLockBh<State>,
    /// DRBD has reset its side of the stream after a connect.
    ready: Atomic<bool>,
}

// SAFETY: DRBD takes these calls from any task, and from bottom halves.
unsafe impl Send for ControlState {}
// SAFETY: The pointer is only used under the lock.
unsafe impl Sync for ControlState {}

impl ControlState {
    pub(crate) fn new(thread: Thread, transport: *mut c::drbd_transport) -> Result<Arc<Self>> {
        let state = State {
            epoch: 0,
            store: Page::new(thread)?,
            assembler: Assembler::default(),
        };
        let shared = pin_init!(Self {
            transport,
            state <- SpinLockBh::new(state, c"drbd::control", static_lock_class!()),
            ready: Atomic::new(false),
        });
        Arc::pin_init(shared, gfp(thread)?)
    }

    /// Makes the handle for a new connect.
    ///
    /// # Safety
    ///
    /// The transport must stay valid until [`Self::revoke`] has been called.
    pub(crate) unsafe fn lend(self: &Arc<Self>) -> Control {
        self.revoke();
        self.ready.store(false, Release);
        let epoch = self.state.lock().epoch;
        Control(Some((self.clone(), epoch)))
    }

    pub(crate) fn set_ready(&self) {
        self.ready.store(true, Release);
    }

    /// Disarms every handle, and waits for a call in progress.
    pub(crate) fn revoke(&self) {
        let mut state = self.state.lock();
        (state.epoch, state.assembler) = (state.epoch + 1, Assembler::default());
    }
}

/// Tells DRBD about the control stream, from one `prepare_connect` to the next `close`.
///
/// Calls take a spinlock that `close` takes too, and can be made from a bottom half, but not with
/// interrupts off. They do nothing until [`Self::is_ready`].
pub struct Control(Option<(Arc<ControlState>, u64)>);

impl Control {
    /// A handle to nobody.
    #[cfg(testing)]
    pub fn detached() -> Self {
        Self(None)
    }

    /// Whether DRBD can take control packets. It can once it has reset its side of the stream after
    /// a connect, and shows that by setting the control timeout.
    pub fn is_ready(&self) -> bool {
        self.0
            .as_ref()
            .is_some_and(|(shared, _)| shared.ready.load(Acquire))
    }

    fn call<T>(&self, f: impl FnOnce(*mut c::drbd_transport, &mut State) -> T) -> Option<T> {
        let (shared, epoch) = self.0.as_ref()?;
        let mut state = shared.state.lock();
        (state.epoch == *epoch && self.is_ready()).then(|| {
            // DRBD's handlers count on being called as from a softirq: they look up volumes
            // without a lock or a reference, and `del-minor` frees those after a grace period.
            let _section = rcu::read_lock();
            f(shared.transport, &mut state)
        })
    }

    /// Hands over the next bytes of the stream, which may be cut anywhere. DRBD acts on each packet
    /// that they complete before this returns: `drbd_control_data_ready`.
    ///
    /// After an error nothing more is delivered, and the caller has to end the connection.
    pub fn deliver(&self, bytes: &[u8]) -> Result<(), BadPacket> {
        let feed = |transport, state: &mut State| {
            (state.assembler).feed(state.store.bytes_mut(), bytes, |packets| {
                let mut buffer = c::drbd_const_buffer {
                    buffer: packets.as_mut_ptr(),
                    avail: packets.len() as c_uint,
                };
                // SAFETY: The transport is valid and calls are serialised. The bytes are DRBD's
                // during the call. They are whole packets, so DRBD keeps none of them, and none
                // is one for which it would call a null handler.
                unsafe { c::drbd_control_data_ready(transport, &mut buffer) }
            })
        };
        self.call(feed).unwrap_or(Ok(()))
    }

    fn event(&self, event: c::drbd_tr_event) {
        // SAFETY: The transport is valid.
        self.call(|transport, _| unsafe { c::drbd_control_event(transport, event) });
    }

    /// Reports that nothing has come for as long as the control timeout: the event `TIMEOUT`.
    pub fn timed_out(&self) {
        self.event(c::drbd_tr_event_TIMEOUT);
    }

    /// Reports that the connection is gone: the event `CLOSED_BY_PEER`.
    pub fn closed(&self) {
        self.event(c::drbd_tr_event_CLOSED_BY_PEER);
    }
}
