// SPDX-License-Identifier: GPL-2.0-only

//! Giving an id its queues, and connecting it.

use super::{
    id::Id,
    shared::Resources,
    state::{
        Connecting,
        Established,
        Ready,
        Requested,
        Routed,
        WantsQueues, //
    }, //
};
use crate::{
    c,
    channel::queues::{
        Completions,
        Queues, //
    },
    Failure,
    QpCap,
    Rejection, //
};
use core::time::Duration;
use kernel::{
    error::to_result,
    prelude::*,
    sync::Arc, //
};
use support::{
    compat::{
        ECONNREFUSED,
        EHOSTUNREACH, //
    },
    Thread, //
};

/// What a side asks for when it connects or accepts: a `struct rdma_conn_param`.
///
/// iWARP takes only the private data. The default has none, and the most retries.
///
/// # Examples
///
/// ```
/// use rdma::ConnParam;
///
/// /// The connection fails at once if the peer has no receive buffer.
/// fn strict(greeting: &[u8]) -> ConnParam<'_> {
///     ConnParam { private_data: greeting, rnr_retry_count: 0, ..ConnParam::default() }
/// }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct ConnParam<'a> {
    /// Bytes for the peer's [`Id::private_data`]. A request has room for 56, and a reply for 196.
    pub private_data: &'a [u8],
    /// How often a device repeats a packet that is not acknowledged, up to 7. The requester's number
    /// holds for both sides. rxe takes 7 to mean for ever.
    pub retry_count: u8,
    /// How often the peer repeats a send for which we have no buffer, up to 7. 7 means for ever.
    pub rnr_retry_count: u8,
    /// How long the peer waits before that, as an `enum ib_rnr_timeout`: `rdma_set_min_rnr_timer`.
    /// The default is 12, which is 0.64 ms. The RDMA core's own default is 0, which is 655 ms.
    pub min_rnr_timer: u8,
}

impl Default for ConnParam<'_> {
    fn default() -> Self {
        Self {
            private_data: &[],
            retry_count: 7,
            rnr_retry_count: 7,
            min_rnr_timer: 12,
        }
    }
}

impl ConnParam<'_> {
    /// The result points to the private data.
    fn to_raw(self) -> Result<c::rdma_conn_param> {
        if self.retry_count > 7 || self.rnr_retry_count > 7 || self.min_rnr_timer > 31 {
            return Err(EINVAL);
        }
        let mut raw = c::rdma_conn_param {
            private_data: self.private_data.as_ptr().cast(),
            private_data_len: self.private_data.len().try_into()?,
            responder_resources: 1,
            initiator_depth: 1,
            retry_count: self.retry_count,
            rnr_retry_count: self.rnr_retry_count,
            ..Default::default()
        };
        // SAFETY: The function only stores a number in `raw`.
        unsafe { c::shim_conn_param_set_min_rnr_timer(&mut raw, self.min_rnr_timer) };
        Ok(raw)
    }
}

impl<S: WantsQueues> Id<S> {
    /// Creates a queue pair with its own protection domain and completion queue: `ib_alloc_pd`,
    /// `ib_create_cq` and `rdma_create_qp`.
    ///
    /// `comp_vector` chooses the interrupt for the completions, modulo the number that the device has.
    /// Pass 0 if it does not matter.
    pub fn create_qp(
        self,
        thread: Thread,
        cap: QpCap,
        comp_vector: usize,
    ) -> Result<Id<Ready<S>>, Failure> {
        let shared = self.shared();
        let result = shared.enter(thread, |id| {
            let completions = Completions::new(thread, cap)?;
            // SAFETY: We are inside the gate of an id that has a device and, as its state shows, no
            // queue pair. The queues go where the reaper will find them, and it drops them before the id
            // and before its reference to `shared`.
            let queues = unsafe { Queues::new(thread, id, Arc::as_ptr(shared), cap, comp_vector) }?;
            *shared.channel.lock() = Resources {
                queues: Some(queues),
                completions,
            };
            Ok(())
        });
        self.step(result)
    }
}

impl<S> Id<Ready<S>> {
    /// Posts the buffers that are waiting, and then makes the C call that sends `param`.
    fn send_param(
        &self,
        thread: Thread,
        param: ConnParam<'_>,
        send: impl FnOnce(*mut c::rdma_cm_id, &mut c::rdma_conn_param) -> c_int,
    ) -> Result {
        let mut raw = param.to_raw()?;
        self.shared().with_queues(Queues::post_receives)?;
        self.call(thread, |id| {
            // SAFETY: The id is valid inside the gate. The call only stores a number, under a lock.
            to_result(unsafe { c::rdma_set_min_rnr_timer(id, param.min_rnr_timer) })?;
            to_result(send(id, &mut raw))
        })
    }
}

impl Id<Ready<Routed>> {
    /// Posts the buffers that are waiting, and sends the request: `rdma_connect`.
    pub fn connect(self, thread: Thread, param: ConnParam<'_>) -> Result<Id<Connecting>, Failure> {
        // SAFETY: The id is valid inside the gate, and the data is copied. We do not hold the
        // `handler_mutex` that this takes, since no caller's code with a `Thread` ever does.
        let result = self.send_param(thread, param, |id, raw| unsafe { c::rdma_connect(id, raw) });
        // Soft-iWARP opens its TCP connection within the call, and so has no event for these.
        self.step(result.map_err(|error| match error {
            ECONNREFUSED => Failure::Rejected(Rejection::NoListener),
            EHOSTUNREACH | ETIMEDOUT => Failure::Unreachable,
            _ => error.into(),
        }))
    }

    /// Connects, and waits for at most `limit` until the peer has accepted.
    ///
    /// To read the private data of a reject, use [`Self::connect`] and [`Id::wait`] instead.
    pub fn connect_and_wait(
        self,
        thread: Thread,
        param: ConnParam<'_>,
        limit: Duration,
    ) -> Result<Id<Established>, Failure> {
        self.connect(thread, param)?.wait_and_advance(thread, limit)
    }
}

impl Id<Ready<Requested>> {
    /// Posts the buffers that are waiting, and accepts the request: `rdma_accept`.
    pub fn accept(self, thread: Thread, param: ConnParam<'_>) -> Result<Id<Connecting>, Failure> {
        self.shared().events.lock().accepted = true;
        // SAFETY: The id is valid inside the gate, and the data is copied. `rdma_accept` wants the
        // `handler_mutex`, which we do not hold yet, since no caller's code with a `Thread` ever does.
        let result = self.send_param(thread, param, |id, raw| unsafe {
            c::rdma_lock_handler(id);
            let result = c::rdma_accept(id, raw);
            c::rdma_unlock_handler(id);
            result
        });
        self.shared().leave_backlog();
        self.step(result)
    }

    /// Accepts, and waits for at most `limit` until the peer has confirmed that.
    pub fn accept_and_wait(
        self,
        thread: Thread,
        param: ConnParam<'_>,
        limit: Duration,
    ) -> Result<Id<Established>, Failure> {
        self.accept(thread, param)?.wait_and_advance(thread, limit)
    }
}
