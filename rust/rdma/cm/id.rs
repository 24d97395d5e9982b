// SPDX-License-Identifier: GPL-2.0-only

//! The handle of an id, and what it can do in every state.

use super::{
    private_data::PrivateData,
    shared::{
        Handle,
        Shared, //
    },
    state::Pending, //
};
use crate::{
    c,
    Failure, //
};
use core::{
    marker::PhantomData,
    time::Duration, //
};
use kernel::{
    error::to_result,
    prelude::*,
    sync::Arc, //
};
use support::{
    executor::Waker,
    fault::{
        self,
        Site, //
    },
    Thread, //
};

/// A `struct rdma_cm_id` in state `S`, with the queues and mappings that belong to it.
///
/// [`Cm::bind`](crate::Cm::bind) makes one. Each step takes the id, and returns it in its next
/// [state](crate::state). The [crate's page](crate) has the map of the states, and a first example.
///
/// Dropping an id closes it. That neither sleeps nor allocates, and is safe in any context:
/// `rdma_disconnect` and `rdma_destroy_id` follow on the reaper's thread.
///
/// # Examples
///
/// Any `?` here drops the id, which rejects the request and releases all that has been built.
///
/// ```
/// use core::time::Duration;
/// use rdma::{state::Listening, ConnParam, Connection, Failure, Id, QpCap};
/// use support::Thread;
///
/// fn accept_one(thread: Thread, listener: &Id<Listening>, cap: QpCap) -> Result<Connection, Failure> {
///     let request = listener.wait_for_request(thread, Duration::MAX)?;
///     let id = request.create_qp(thread, cap, 0)?;
///     id.add_buffer(thread, 4096)?;
///     id.accept_and_wait(thread, ConnParam::default(), Duration::from_secs(5))
/// }
/// ```
pub struct Id<S> {
    shared: Handle,
    _state: PhantomData<fn() -> S>,
}

/// What [`Id::advance`] has found.
///
/// # Examples
///
/// A job calls this each time that its id wakes it.
///
/// ```
/// use rdma::{state::Connecting, Connection, Failure, Id, Step};
///
/// enum Call {
///     Ringing(Id<Connecting>),
///     Up(Connection),
/// }
///
/// fn look(id: Id<Connecting>) -> Result<Call, Failure> {
///     match id.advance() {
///         Step::Waiting(id) => Ok(Call::Ringing(id)),
///         Step::Done(connection) => Ok(Call::Up(connection)),
///         Step::Failed(_, failure) => Err(failure),
///     }
/// }
/// ```
#[must_use = "dropping the id closes it"]
pub enum Step<S: Pending> {
    /// The event has not come yet.
    Waiting(Id<S>),
    /// The event has come. The id may have failed since then, as it may at any time.
    Done(Id<S::Next>),
    /// The id has failed instead. It still has the [private data](Id::private_data) of a reject.
    Failed(Id<S>, Failure),
}

impl<S> Id<S> {
    pub(crate) fn new(shared: Handle) -> Self {
        Self {
            shared,
            _state: PhantomData,
        }
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    /// Makes one of the C calls that set up a connection.
    pub(crate) fn call<T>(
        &self,
        thread: Thread,
        f: impl FnOnce(*mut c::rdma_cm_id) -> Result<T>,
    ) -> Result<T> {
        fault::point(Site::Setup)?;
        self.shared.enter(thread, f)
    }

    /// Ends a step: moves on if `result` is good, and otherwise tells what went wrong first.
    pub(crate) fn step<T>(self, result: Result<(), impl Into<Failure>>) -> Result<Id<T>, Failure> {
        match result {
            Ok(()) => Ok(Id::new(self.shared)),
            Err(error) => self.status().and(Err(error.into())),
        }
    }

    /// Tells why a call on this id has failed. Once the id has ended, any call gives `ENOTCONN`,
    /// and the reason is what ended it.
    pub fn explain<T>(&self, result: Result<T>) -> Result<T, Failure> {
        result.or_else(|error| self.status().and(Err(error.into())))
    }

    /// Whether the id is still alive.
    pub fn status(&self) -> Result<(), Failure> {
        self.shared.recent_status()
    }

    /// Starts to close the id, as dropping it would.
    pub fn close(&self) {
        self.shared.fail(Failure::Closed);
    }

    /// Whether all that the id held, such as its port, is free again.
    pub fn is_released(&self) -> bool {
        self.shared.events.lock().released
    }

    /// Has the id wake a job whenever something happens to it, and wakes that job once now.
    ///
    /// A new id wakes nobody. A caller that only uses the calls that wait needs no waker.
    pub fn set_waker(&self, waker: &Waker) {
        self.shared.events.lock().waker = Some(waker.clone());
        waker.wake();
    }

    /// What came with the peer's request, reply or reject, whichever was last.
    pub fn private_data(&self) -> PrivateData {
        self.shared.events.lock().private_data
    }

    /// Sets the IP type of service: `rdma_set_service_type`. Call it before the route is resolved.
    ///
    /// On RoCE only the requester's value counts. On iWARP the accepting side takes its listener's.
    pub fn set_service_type(&self, thread: Thread, type_of_service: u8) -> Result {
        self.call(thread, |id| {
            // SAFETY: The id is valid inside the gate. The call only stores a number, under a lock.
            unsafe { c::rdma_set_service_type(id, type_of_service.into()) };
            Ok(())
        })
    }

    /// Sets how long the device waits for an acknowledgement before it sends again:
    /// `rdma_set_ack_timeout`. Call it before the route is resolved, or the request is accepted.
    ///
    /// The time is rounded down to 4.096 microseconds times a power of two. irdma and erdma ignore it,
    /// and so does iWARP, which has TCP's own.
    pub fn set_ack_timeout(&self, thread: Thread, timeout: Duration) -> Result {
        let units = u64::try_from(timeout.as_nanos() >> 12).unwrap_or(u64::MAX);
        let exponent = units.checked_ilog2().unwrap_or(0).clamp(1, 31) as u8;
        self.call(thread, |id| {
            // SAFETY: The id is valid inside the gate. The call only stores a number, under a lock.
            to_result(unsafe { c::rdma_set_ack_timeout(id, exponent) })
        })
    }
}

impl<S: Pending> Id<S> {
    /// Moves on if the event has come: `ADDR_RESOLVED`, `ROUTE_RESOLVED` or `ESTABLISHED`.
    pub fn advance(self) -> Step<S> {
        let outcome = self.shared.events.lock().outcome_of(S::GOAL);
        match outcome {
            None => Step::Waiting(self),
            Some(Ok(())) => Step::Done(Id::new(self.shared)),
            Some(Err(failure)) => Step::Failed(self, failure),
        }
    }

    /// Sleeps until [`Self::advance`] would move on, for at most `limit`.
    pub fn wait(&self, thread: Thread, limit: Duration) -> Result<(), Failure> {
        (self.shared).wait_for(thread, limit, |events| events.outcome_of(S::GOAL))
    }

    pub(crate) fn wait_and_advance(
        self,
        thread: Thread,
        limit: Duration,
    ) -> Result<Id<S::Next>, Failure> {
        self.wait(thread, limit).map(|()| Id::new(self.shared))
    }
}
