// SPDX-License-Identifier: GPL-2.0-only

//! What a dialler is lent: one path's view of the RDMA connection manager, and of its session.

use crate::{
    driver::{
        Driver,
        Modelled, //
    },
    error::PathError,
    session::{
        setup::Joined,
        Session, //
    },
    time::Instant,
    wire::{
        greeting::Greeting,
        Wire, //
    }, //
};
use core::{
    ops::Deref,
    time::Duration, //
};

/// How far the search for the peer has got.
pub enum Resolution<M: ConnectionManager> {
    /// It goes on.
    Waiting(M::Resolving),
    /// There is a route.
    Routed(M::Routed),
}

/// How far a connection has got since our request or reply.
pub enum Handshake<M: ConnectionManager> {
    /// The peer has not answered.
    Waiting(M::Connecting),
    /// It is up. If we have dialled, the private data is that of the peer's reply.
    Established(M::Connection, M::PrivateData),
    /// It has failed. If the peer has rejected it, the private data is that of the reject.
    Failed(PathError, M::PrivateData),
}

/// The largest packet payloads at the two ends of a request.
#[derive(Clone, Copy, Debug)]
pub struct Mtus {
    /// What the requester will send, if it has said.
    pub theirs: Option<usize>,
    /// What our port takes.
    pub ours: usize,
}

/// What there is to know about the peer's request.
pub struct RequestDetails<M: ConnectionManager> {
    /// What has come with it.
    pub private_data: M::PrivateData,
    /// Whether it has been withdrawn, or has failed, while it waited.
    pub ended: bool,
    /// The MTUs, or why the port could not be asked.
    pub mtus: Result<Mtus, PathError>,
}

/// What a dialler tells its path, for counters, traces, the log and DRBD.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DialEvent {
    /// It starts an attempt.
    Dialling,
    /// It has refused the peer's request. Its own attempt or lane is unharmed.
    Refused(PathError),
    /// The path has a lane, on which the peer has sent a valid message.
    Up(Joined),
    /// The attempt has failed, or the lane has been lost.
    Down(PathError),
}

/// Carries out a [`Dialler`](crate::Dialler)'s steps. Dropping any of the first five types releases
/// all that it holds, and rejects or disconnects if need be.
pub trait ConnectionManager: Sized {
    /// An id that is looking for the peer's address, or for a route.
    type Resolving: Modelled;
    /// An id that has a route.
    type Routed;
    /// The id of the peer's request.
    type Request;
    /// An id that has sent a request or a reply.
    type Connecting: Modelled;
    /// An id that is connected.
    type Connection;
    /// The bytes that have come with a request, reply or reject.
    type PrivateData: Deref<Target = [u8]>;
    /// What the session is made of.
    type Driver: Driver;

    /// The time.
    fn now(&self) -> Instant;

    /// A random number.
    fn random(&self) -> u8;

    /// What allocates for the session.
    fn driver(&self) -> &Self::Driver;

    /// Runs `f` on the session. I/O waits meanwhile, so `f` is brief.
    fn session<T>(&mut self, f: impl FnOnce(&mut Session<Self::Driver>) -> T) -> T;

    /// Makes sure that the peer's requests are passed to the dialler.
    fn listen(&mut self) -> Result<(), PathError>;

    /// Starts to look for the peer. The address and the route each have `limit`.
    fn resolve(&mut self, limit: Duration) -> Result<Self::Resolving, PathError>;

    /// Takes that search as far as the events so far allow.
    fn poll_resolution(
        &mut self,
        id: Self::Resolving,
        limit: Duration,
    ) -> Result<Resolution<Self>, PathError>;

    /// What to blame if that search has run out of time.
    fn overdue(id: &Self::Resolving) -> PathError;

    /// Makes the queues of [`Session::queues_on`], and sends a request. The greeting is made last,
    /// so that it is as fresh as can be.
    fn connect(
        &mut self,
        id: Self::Routed,
        greeting: impl FnOnce(&mut Self) -> [u8; Greeting::LEN],
    ) -> Result<Self::Connecting, PathError>;

    /// Looks at the peer's request.
    fn inspect(&mut self, request: &Self::Request) -> RequestDetails<Self>;

    /// Makes queues for `wire`, and accepts the request, likewise.
    fn accept(
        &mut self,
        request: Self::Request,
        wire: Wire,
        greeting: impl FnOnce(&mut Self) -> [u8; Greeting::LEN],
    ) -> Result<Self::Connecting, PathError>;

    /// Rejects the request.
    fn reject(&mut self, request: Self::Request, private_data: &[u8]);

    /// Looks whether the peer has answered our request or reply.
    fn poll_handshake(&mut self, id: Self::Connecting) -> Handshake<Self>;

    /// Makes a link of a connection, if its device can carry `wire`.
    fn link(
        &mut self,
        connection: Self::Connection,
        wire: Wire,
    ) -> Result<<Self::Driver as Driver>::Link, PathError>;

    /// Takes note of what has happened to the path.
    fn note(&mut self, event: DialEvent);
}
