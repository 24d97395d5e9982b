// SPDX-License-Identifier: GPL-2.0-only

//! Ways for the test build to bring about what the public interface cannot.

use super::{
    event,
    id::Id, //
};
use crate::c;
use kernel::{
    error::to_result,
    prelude::*, //
};
use support::{
    fault::{
        self,
        Site, //
    },
    Thread, //
};

impl<S> Id<S> {
    /// If a test has asked for it, calls the real event callback with a made-up `ROUTE_ERROR`, which only
    /// InfiniBand can raise.
    pub(crate) fn inject_route_error(&self, thread: Thread) -> Option<Result> {
        fault::point(Site::RouteEvent).err()?;
        let mut event = c::rdma_cm_event {
            event: c::rdma_cm_event_type_RDMA_CM_EVENT_ROUTE_ERROR,
            status: ETIMEDOUT.to_errno(),
            ..Default::default()
        };
        // SAFETY: The id is valid inside the gate, and we take its mutex as the callback requires.
        Some(self.shared().enter(thread, |id| unsafe {
            c::rdma_lock_handler(id);
            let result = event::on_cm_event(id, &mut event);
            c::rdma_unlock_handler(id);
            to_result(result)
        }))
    }

    /// Puts the queue pair of a connecting id into the error state, behind the layer's back.
    pub fn break_queue_pair(&self, thread: Thread) -> Result {
        self.shared().enter(thread, |id| {
            // SAFETY: The id is valid inside the gate, and the call checks its state.
            to_result(unsafe { c::rdma_disconnect(id) })
        })
    }
}
