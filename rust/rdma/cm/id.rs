// SPDX-License-Identifier: GPL-2.0-only

//! The handle of an id, and the steps that lead to a connection.

use crate::{
    c,
    channel::queues::{
        Completions,
        Queues, //
    },
    cm::shared::{
        Progress,
        Resources,
        Shared, //
    },
    Capacity,
    Failure,
    Rejection, //
};
use core::{
    marker::PhantomData,
    mem::ManuallyDrop,
    net::SocketAddr,
    ops::Deref,
    time::Duration, //
};
use kernel::{
    error::to_result,
    prelude::*,
    sync::Arc, //
};
use state::*;
use support::{
    compat::{
        ECONNREFUSED,
        EHOSTUNREACH, //
    },
    executor::Waker,
    fault::{
        self,
        Site, //
    },
    SockAddr, //
};

/// The states of an [`Id`].
pub mod state {
    use core::marker::PhantomData;

    /// It has a local address.
    pub enum Bound {}
    /// It is looking for the peer's link-layer address.
    pub enum ResolvingAddr {}
    /// It has found that.
    pub enum AddrResolved {}
    /// It is looking for a route.
    pub enum ResolvingRoute {}
    /// It has a route.
    pub enum Routed {}
    /// It listens.
    pub enum Listening {}
    /// It stands for a peer's request. Dropping it rejects that.
    pub enum Requested {}
    /// It was [`Routed`] or [`Requested`], and now has queues.
    pub struct Ready<S>(PhantomData<S>);
    /// It has sent a request or a reply.
    pub enum Connecting {}
    /// It is connected.
    pub enum Established {}

    pub(crate) mod sealed {
        pub trait Sealed {}
    }

    impl sealed::Sealed for Routed {}
    impl sealed::Sealed for Requested {}
    impl<S> sealed::Sealed for Ready<S> {}
    impl sealed::Sealed for Established {}

    /// The states in which the device and the route are known.
    pub trait Resolved: sealed::Sealed {}
    impl Resolved for Routed {}
    impl Resolved for Requested {}
    impl Resolved for Established {}

    /// The states in which queues can be created.
    pub trait WantsQueues: Resolved {}
    impl WantsQueues for Routed {}
    impl WantsQueues for Requested {}
}

/// A copy of the private data of a request, reply or reject, with any padding that it came with.
#[derive(Clone, Copy)]
pub struct PrivateData {
    bytes: [u8; u8::MAX as usize],
    len: u8,
}

impl PrivateData {
    pub(crate) fn new(data: &[u8]) -> Self {
        Self {
            bytes: core::array::from_fn(|at| data.get(at).copied().unwrap_or(0)),
            len: data.len().try_into().unwrap_or(u8::MAX),
        }
    }
}

impl Default for PrivateData {
    fn default() -> Self {
        Self::new(&[])
    }
}

impl Deref for PrivateData {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.bytes.get(..self.len.into()).unwrap_or_default()
    }
}

/// How a connection behaves on the wire.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// The IP type of service, if not the port's default. On RoCE only the requester's counts, and
    /// on iWARP the accepting side takes its listener's.
    pub type_of_service: Option<u8>,
    /// How long to wait for an acknowledgement before sending again. It is rounded down to 4.096
    /// microseconds times a power of two. A device gives up after seven tries, and rxe never does.
    /// irdma and erdma ignore it, and so does iWARP, which has TCP's own.
    pub ack_timeout: Duration,
}

/// A `struct rdma_cm_id` in state `S`, with the queues and mappings that belong to it.
///
/// Dropping it closes it. That neither sleeps nor allocates, and is safe in any context:
/// `rdma_disconnect` and `rdma_destroy_id` follow on the reaper's thread. See [`Cm::bind`] for an
/// example of dialling, and [`Id::listen`] for one of accepting.
///
/// [`Cm::bind`]: crate::Cm::bind
pub struct Id<S> {
    shared: Arc<Shared>,
    _state: PhantomData<fn() -> S>,
}

impl<S> Drop for Id<S> {
    fn drop(&mut self) {
        // Without a handle the owner has nothing to look at, and need not hear of the release.
        self.shared.events.lock().waker = None;
        self.close();
    }
}

impl<S> Id<S> {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            _state: PhantomData,
        }
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    pub(crate) fn into_state<T>(self) -> Id<T> {
        let this = ManuallyDrop::new(self);
        // SAFETY: `this` is never used or dropped again, so this moves the field out.
        Id::new(unsafe { core::ptr::read(&this.shared) })
    }

    /// Makes one of the C calls that set up a connection.
    pub(crate) fn call<T>(&self, f: impl FnOnce(*mut c::rdma_cm_id) -> Result<T>) -> Result<T> {
        fault::point(Site::Setup)?;
        self.shared.enter(f)
    }

    /// Ends a step: moves on if `result` is good, and otherwise tells what went wrong first.
    pub(crate) fn step<T>(self, result: Result<(), impl Into<Failure>>) -> Result<Id<T>, Failure> {
        match result {
            Ok(()) => Ok(self.into_state()),
            Err(error) => self.status().and(Err(error.into())),
        }
    }

    /// Tells why a call on this id has failed. Once the id has ended, any call gives `ENOTCONN`,
    /// and the reason is what ended it. This does not sleep.
    pub fn explain<T>(&self, result: Result<T>) -> Result<T, Failure> {
        result.or_else(|error| self.status().and(Err(error.into())))
    }

    fn advance_to<T>(self, progress: Progress) -> Result<Id<T>, Self> {
        let reached = self.shared.events.lock().progress >= progress;
        match reached {
            true => Ok(self.into_state()),
            false => Err(self),
        }
    }

    /// Whether the id is still alive. This does not sleep.
    pub fn status(&self) -> Result<(), Failure> {
        self.shared.recent_status()
    }

    /// Starts to close the id, as dropping it would. This does not sleep.
    pub fn close(&self) {
        self.shared.fail(Failure::Closed);
    }

    /// Whether all that the id held, such as its port, is free again. This does not sleep.
    pub fn is_released(&self) -> bool {
        self.shared.events.lock().released
    }

    /// Changes whom the id wakes, and wakes them. This does not sleep.
    pub fn set_waker(&self, waker: &Waker) {
        self.shared.events.lock().waker = Some(waker.clone());
        waker.wake();
    }

    /// What came with the peer's request, reply or reject, whichever was last. This does not sleep.
    pub fn private_data(&self) -> PrivateData {
        self.shared.events.lock().private_data
    }

    /// Applies `tuning` with `rdma_set_service_type` and `rdma_set_ack_timeout`, and shortens
    /// `rdma_set_min_rnr_timer`. To take full effect, it must come before the route or the accept.
    pub fn tune(&self, tuning: &Tuning) -> Result {
        let units = u64::try_from(tuning.ack_timeout.as_nanos() >> 12).unwrap_or(u64::MAX);
        let exponent = units.checked_ilog2().unwrap_or(0).clamp(1, 31) as u8;
        // SAFETY: The id is valid inside the gate. These calls only store numbers, under a lock.
        self.call(|id| unsafe {
            if let Some(tos) = tuning.type_of_service {
                c::rdma_set_service_type(id, tos.into());
            }
            to_result(c::rdma_set_ack_timeout(id, exponent))?;
            to_result(c::rdma_set_min_rnr_timer(id, RNR_PAUSE))
        })
    }
}

/// How long a sender waits when it finds no receive buffer. This is the code for 0.64 ms, where the
/// default is a thousand times as long.
const RNR_PAUSE: u8 = 12;

fn millis(limit: Duration) -> c_ulong {
    limit.as_millis().clamp(1, i32::MAX as u128) as c_ulong
}

impl Id<Bound> {
    /// Starts to look for `peer`, for at most `limit`: `rdma_resolve_addr`.
    pub fn resolve_addr(
        self,
        peer: SocketAddr,
        limit: Duration,
    ) -> Result<Id<ResolvingAddr>, Failure> {
        let mut peer = SockAddr::from(peer);
        // SAFETY: The id is valid inside the gate, and the address is copied.
        let result = self.call(|id| unsafe {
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
}

impl Id<ResolvingAddr> {
    /// Moves on if `ADDR_RESOLVED` has come, and otherwise gives the id back. This does not sleep.
    pub fn advance(self) -> Result<Id<AddrResolved>, Self> {
        self.advance_to(Progress::AddrResolved)
    }
}

impl Id<AddrResolved> {
    /// Starts to look for a route, for at most `limit`: `rdma_resolve_route`.
    pub fn resolve_route(self, limit: Duration) -> Result<Id<ResolvingRoute>, Failure> {
        #[cfg(testing)]
        if fault::point(Site::RouteEvent).is_err() {
            let result = self.inject_route_error();
            return self.step(result);
        }
        // SAFETY: The id is valid inside the gate.
        let result = self.call(|id| to_result(unsafe { c::rdma_resolve_route(id, millis(limit)) }));
        self.step(result.map_err(Failure::Route))
    }
}

impl Id<ResolvingRoute> {
    /// Moves on if `ROUTE_RESOLVED` has come, and otherwise gives the id back. This does not sleep.
    pub fn advance(self) -> Result<Id<Routed>, Self> {
        self.advance_to(Progress::RouteResolved)
    }
}

impl<S: WantsQueues> Id<S> {
    /// Creates a queue pair with its own protection domain and completion queue: `ib_alloc_pd`,
    /// `ib_create_cq` and `rdma_create_qp`.
    pub fn create_qp(self, capacity: Capacity) -> Result<Id<Ready<S>>, Failure> {
        let result = self.shared.enter(|id| {
            let completions = Completions::new(capacity)?;
            // SAFETY: We are inside the gate of an id that has a device and, as its state shows, no
            // queue pair. The queues go where the reaper will find them.
            let queues = Some(unsafe { Queues::new(id, self.shared.context(), capacity) }?);
            *self.shared.channel.lock() = Resources {
                queues,
                completions,
            };
            Ok(())
        });
        self.step(result)
    }
}

/// Connection parameters that borrow `private_data`. A send that finds no buffer is retried for ever.
fn parameters(private_data: &[u8]) -> Result<c::rdma_conn_param> {
    let mut parameters = c::rdma_conn_param {
        private_data: private_data.as_ptr().cast(),
        private_data_len: private_data.len().try_into()?,
        responder_resources: 1,
        initiator_depth: 1,
        retry_count: 7,
        rnr_retry_count: 7,
        ..Default::default()
    };
    // SAFETY: The function only stores a number in `parameters`.
    unsafe { c::shim_conn_param_set_min_rnr_timer(&mut parameters, RNR_PAUSE) };
    Ok(parameters)
}

impl Id<Ready<Routed>> {
    /// Posts the buffers that are waiting, and sends the request: `rdma_connect`. There is room for
    /// 56 bytes of private data.
    pub fn connect(self, private_data: &[u8]) -> Result<Id<Connecting>, Failure> {
        let result = self.post_buffers().and_then(|()| {
            let mut parameters = parameters(private_data)?;
            // SAFETY: The id is valid inside the gate, and the data is copied. We do not hold the
            // `handler_mutex` that this takes, since no caller's code ever does.
            self.call(|id| to_result(unsafe { c::rdma_connect(id, &mut parameters) }))
        });
        // Soft-iWARP opens its TCP connection within the call, and so has no event for these.
        self.step(result.map_err(|error| match error {
            ECONNREFUSED => Failure::Rejected(Rejection::NoListener),
            EHOSTUNREACH | ETIMEDOUT => Failure::Unreachable,
            _ => error.into(),
        }))
    }
}

impl Id<Ready<Requested>> {
    /// Posts the buffers that are waiting, and accepts the request: `rdma_accept`. There is room for
    /// 196 bytes of private data.
    pub fn accept(self, private_data: &[u8]) -> Result<Id<Connecting>, Failure> {
        let result = self.post_buffers().and_then(|()| {
            let mut parameters = parameters(private_data)?;
            self.shared.events.lock().accepted = true;
            // SAFETY: The id is valid inside the gate, and the data is copied. `rdma_accept` wants
            // the `handler_mutex`, which we do not hold yet, since no caller's code ever does.
            self.call(|id| unsafe {
                c::rdma_lock_handler(id);
                let result = c::rdma_accept(id, &mut parameters);
                c::rdma_unlock_handler(id);
                to_result(result)
            })
        });
        self.shared.leave_backlog();
        self.step(result)
    }
}

impl Id<Connecting> {
    /// Moves on if `ESTABLISHED` has come, and otherwise gives the id back. This does not sleep.
    pub fn advance(self) -> Result<Id<Established>, Self> {
        self.advance_to(Progress::Established)
    }
}
