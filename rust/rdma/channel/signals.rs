// SPDX-License-Identifier: GPL-2.0-only

//! The callbacks of a connection's queues.

use crate::c;
use kernel::prelude::*;

/// Takes what a device signals about one connection. Each method may run in a hard interrupt.
pub(crate) trait Signals: Sync {
    /// The completion queue has a new entry.
    fn note_completion(&self);

    /// The queues or the whole device have failed. Some drivers then flush nothing until they are polled.
    fn note_fatal_event(&self);

    /// The port may have changed. `is_down` looks at it.
    fn note_port_event(&self, is_down: impl FnOnce() -> bool);
}

/// The `ib_comp_handler` of every completion queue.
///
/// # Safety
///
/// `context` must point to an `S` that outlives the queue.
pub(super) unsafe extern "C" fn on_completion<S: Signals>(_: *mut c::ib_cq, context: *mut c_void) {
    // SAFETY: The caller vouches for it. Like every user of verbs, we rely on the queue's destruction
    // not to fail.
    unsafe { &*context.cast::<S>() }.note_completion();
}

/// The event handler of every queue pair and completion queue.
///
/// # Safety
///
/// `event` must be valid, and `context` must point to an `S` that outlives the queue.
pub(super) unsafe extern "C" fn on_queue_event<S: Signals>(
    event: *mut c::ib_event,
    context: *mut c_void,
) {
    // SAFETY: The caller vouches for both. Like every user of verbs, we rely on the driver to wait for
    // this handler when the queue is destroyed.
    let (kind, signals) = unsafe { ((*event).event, &*context.cast::<S>()) };
    if matches!(
        kind,
        c::ib_event_type_IB_EVENT_CQ_ERR
            | c::ib_event_type_IB_EVENT_QP_FATAL
            | c::ib_event_type_IB_EVENT_QP_REQ_ERR
            | c::ib_event_type_IB_EVENT_QP_ACCESS_ERR
    ) {
        signals.note_fatal_event();
    }
}
