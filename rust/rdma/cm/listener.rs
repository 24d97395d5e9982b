// SPDX-License-Identifier: GPL-2.0-only

//! Listening, and the requests that come of it.

use super::{
    id::Id,
    shared::Events,
    state::{
        Bound,
        Listening,
        Requested, //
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
    compat::EAFNOSUPPORT,
    Deque,
    SockAddr,
    Thread, //
};

/// Takes a listener's next request, or tells why there will be none.
fn take_request(events: &mut Events) -> Option<Result<Id<Requested>, Failure>> {
    // A request that comes while a wildcard listener is closing can miss its device's removal.
    match events.failure {
        None => events.requests.pop().map(Id::new).map(Ok),
        Some(failure) => Some(Err(failure)),
    }
}

impl Id<Bound> {
    /// Starts to listen: `rdma_listen`. While `backlog` requests are neither accepted nor gone, more
    /// are rejected.
    pub fn listen(self, thread: Thread, backlog: u16) -> Result<Id<Listening>, Failure> {
        let requests = Deque::new(thread, backlog.into())?;
        // A request can arrive before the call returns.
        let mut events = self.shared().events.lock();
        (events.requests, events.backlog) = (requests, backlog.into());
        drop(events);
        let result = self.call(thread, |id| {
            // SAFETY: The id is valid inside the gate.
            to_result(unsafe { c::rdma_listen(id, backlog.into()) })
        });
        self.step(result)
    }
}

impl Id<Listening> {
    /// Takes the id of a `CONNECT_REQUEST`, if one has come. It wakes nobody until [`Id::set_waker`].
    pub fn next_request(&self) -> Option<Id<Requested>> {
        take_request(&mut self.shared().events.lock())?.ok()
    }

    /// Sleeps until a request has come, for at most `limit`, and takes it. After a timeout or a signal,
    /// the id goes on listening.
    pub fn wait_for_request(
        &self,
        thread: Thread,
        limit: Duration,
    ) -> Result<Id<Requested>, Failure> {
        self.shared().wait_for(thread, limit, take_request)
    }
}

impl Id<Requested> {
    /// Where the request comes from.
    pub fn peer(&self, thread: Thread) -> Result<SocketAddr> {
        self.shared().enter(thread, |id| {
            // SAFETY: The id is valid inside the gate, and a request's addresses never change.
            let peer = unsafe { SockAddr::read(&raw const (*id).route.addr.dst_addr) };
            peer.get().ok_or(EAFNOSUPPORT)
        })
    }

    /// Rejects the request, as dropping it would, but with up to 148 bytes to say why: `rdma_reject`.
    pub fn reject(self, thread: Thread, private_data: &[u8]) {
        let reason = c::ib_cm_rej_reason_IB_CM_REJ_CONSUMER_DEFINED as u8;
        // If this fails, the reaper's reject goes out instead.
        let _ = self.shared().enter(thread, |id| {
            let len = private_data.len().try_into()?;
            // SAFETY: The id is valid inside the gate, and the data is copied.
            to_result(unsafe { c::rdma_reject(id, private_data.as_ptr().cast(), len, reason) })
        });
    }
}
