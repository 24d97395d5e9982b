// SPDX-License-Identifier: GPL-2.0-only

//! Ways for the test build to bring about what the public interface cannot.

use crate::{
    c,
    cm::event,
    Id, //
};
use kernel::{
    error::to_result,
    prelude::*, //
};

impl<S> Id<S> {
    /// Calls the real event callback with a made-up `ROUTE_ERROR`, which only InfiniBand can raise.
    pub(crate) fn inject_route_error(&self) -> Result {
        let mut event = c::rdma_cm_event {
            event: c::rdma_cm_event_type_RDMA_CM_EVENT_ROUTE_ERROR,
            status: ETIMEDOUT.to_errno(),
            ..Default::default()
        };
        // SAFETY: The id is valid inside the gate, and we take its mutex as the callback requires.
        self.shared().enter(|id| unsafe {
            c::rdma_lock_handler(id);
            let result = event::on_cm_event(id, &mut event);
            c::rdma_unlock_handler(id);
            to_result(result)
        })
    }

    /// Puts the queue pair of a connecting id into the error state, behind the layer's back.
    pub fn break_queue_pair(&self) -> Result {
        self.shared().enter(|id| {
            // SAFETY: The id is valid inside the gate, and the call checks its state.
            to_result(unsafe { c::rdma_disconnect(id) })
        })
    }
}
