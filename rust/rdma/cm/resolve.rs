// SPDX-License-Identifier: GPL-2.0-only

//! Finding the peer: its address, and then a route.

use super::{
    id::Id,
    state::{
        AddrResolved,
        Bound,
        ResolvingAddr,
        ResolvingRoute,
        Routed, //
    }, //
};
use crate::{
    c,
    Failure, //
};
use core::{
    net::SocketAddr,
    time::Duration, //
};
use kernel::{
    error::to_result,
    prelude::*, //
};
use support::{
    SockAddr,
    Thread, //
};

fn millis(limit: Duration) -> c_ulong {
    limit.as_millis().clamp(1, i32::MAX as u128) as c_ulong
}

impl Id<Bound> {
    /// Starts to look for `peer`, for at most `limit`: `rdma_resolve_addr`.
    pub fn resolve_addr(
        self,
        thread: Thread,
        peer: SocketAddr,
        limit: Duration,
    ) -> Result<Id<ResolvingAddr>, Failure> {
        let mut peer = SockAddr::from(peer);
        // SAFETY: The id is valid inside the gate, and the address is copied.
        let result = self.call(thread, |id| unsafe {
            let no_source = core::ptr::null_mut();
            to_result(c::rdma_resolve_addr(
                id,
                no_source,
                peer.as_mut_ptr(),
                millis(limit),
            ))
        });
        self.step(result.map_err(Failure::Address))
    }

    /// Resolves the address of `peer` and then the route, and waits for both. Each has `limit`.
    pub fn resolve_and_wait(
        self,
        thread: Thread,
        peer: SocketAddr,
        limit: Duration,
    ) -> Result<Id<Routed>, Failure> {
        // The RDMA core keeps the time. It can report success at the very end of `limit`.
        self.resolve_addr(thread, peer, limit)?
            .wait_and_advance(thread, Duration::MAX)?
            .resolve_route(thread, limit)?
            .wait_and_advance(thread, Duration::MAX)
    }
}

impl Id<AddrResolved> {
    /// Starts to look for a route, for at most `limit`: `rdma_resolve_route`.
    pub fn resolve_route(
        self,
        thread: Thread,
        limit: Duration,
    ) -> Result<Id<ResolvingRoute>, Failure> {
        #[cfg(testing)]
        if let Some(result) = self.inject_route_error(thread) {
            return self.step(result);
        }
        let result = self.call(thread, |id| {
            // SAFETY: The id is valid inside the gate.
            to_result(unsafe { c::rdma_resolve_route(id, millis(limit)) })
        });
        self.step(result.map_err(Failure::Route))
    }
}
