// SPDX-License-Identifier: GPL-2.0-only

//! The states of an [`Id`](crate::Id).

use core::marker::PhantomData;
use sealed::{
    Goal,
    Progress,
    Sealed, //
};

/// The id has a local address.
pub enum Bound {}
/// The id is looking for the peer's link-layer address.
pub enum ResolvingAddr {}
/// The id has found the peer's link-layer address.
pub enum AddrResolved {}
/// The id is looking for a route.
pub enum ResolvingRoute {}
/// The id has a route.
pub enum Routed {}
/// The id listens.
pub enum Listening {}
/// The id stands for a peer's request. Dropping it rejects the request.
pub enum Requested {}
/// The id was [`Routed`] or [`Requested`], and now has queues.
pub struct Ready<S>(PhantomData<S>);
/// The id has sent a request or a reply.
pub enum Connecting {}
/// The id is connected.
pub enum Established {}

pub(crate) mod sealed {
    pub trait Sealed {}

    /// The last step that the connection manager has reported. An id only moves forward.
    #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
    pub enum Progress {
        #[default]
        None,
        AddrResolved,
        RouteResolved,
        Established,
    }

    pub trait Goal {
        const GOAL: Progress;
    }
}

impl Sealed for Routed {}
impl Sealed for Requested {}
impl<S> Sealed for Ready<S> {}
impl Sealed for Established {}

/// The states in which the device and the route are known.
pub trait Resolved: Sealed {}
impl Resolved for Routed {}
impl Resolved for Requested {}
impl Resolved for Established {}

/// The states in which queues can be created.
pub trait WantsQueues: Resolved {}
impl WantsQueues for Routed {}
impl WantsQueues for Requested {}

/// The states in which an id can take receive buffers.
pub trait HasQueues: Sealed {}
impl<S> HasQueues for Ready<S> {}
impl HasQueues for Established {}

/// The states in which an id waits for an event of the connection manager.
pub trait Pending: Goal {
    /// The state that the event leads to.
    type Next;
}

macro_rules! pending {
    ($state:ident, $event:ident, $next:ident) => {
        impl Goal for $state {
            const GOAL: Progress = Progress::$event;
        }

        impl Pending for $state {
            type Next = $next;
        }
    };
}

pending!(ResolvingAddr, AddrResolved, AddrResolved);
pending!(ResolvingRoute, RouteResolved, Routed);
pending!(Connecting, Established, Established);
