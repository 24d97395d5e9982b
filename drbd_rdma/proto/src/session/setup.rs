// SPDX-License-Identifier: GPL-2.0-only

//! What a path's [`Dialler`](crate::Dialler) asks of the session: to add its lane, or to let it go.
//!
//! A connection becomes a lane in three steps, so that the session need not be locked while memory
//! is allocated, and I/O on other lanes goes on: [`Session::admit`], [`Admission::equip`] and
//! [`Session::join`].

use super::{
    lane::LaneId,
    lanes::BoxedLane,
    streams::{
        on_either,
        AnyStreams,
        Streams, //
    },
    v1,
    v2,
    End,
    Session, //
};
use crate::{
    config::{
        plan::Plan,
        sizes::{
            DeviceLimits,
            Queues,
            MAX_LANES, //
        },
        timeouts::TICK, //
    },
    driver::Driver,
    error::{
        DeviceName,
        Errno,
        PathError,
        Refusal, //
    },
    identity::{
        Identity,
        Peer,
        Terms, //
    },
    wire::{
        greeting::Greeting,
        seq::Seq,
        Wire, //
    }, //
};

/// What matters about the device that an attempt is on.
#[derive(Clone, Copy, Debug)]
pub struct Device {
    /// Its name.
    pub name: DeviceName,
    /// Whether it speaks iWARP.
    pub iwarp: bool,
    /// What it can do.
    pub limits: DeviceLimits,
}

/// A session's consent to a connection.
pub struct Admission {
    /// The sizes for its lane.
    pub plan: Plan,
    /// The format that they are for.
    pub wire: Wire,
    theirs: Option<Greeting>,
    dialled: bool,
    /// The first sequence number, if the session has yet to make its streams.
    first: Option<Seq>,
}

enum AnyLane<D: Driver> {
    V1(BoxedLane<D, v1::Flow<D>>),
    V2(BoxedLane<D, v2::Flow>),
}

/// A lane with all of its memory, ready to join.
pub struct Candidate<D: Driver> {
    lane: Option<AnyLane<D>>,
    streams: Option<AnyStreams<D>>,
    theirs: Option<Greeting>,
    dialled: bool,
}

/// What has come of [`Session::join`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Joined {
    /// The new lane.
    pub lane: LaneId,
    /// The session's terms.
    pub terms: Terms,
    /// Whether this lane has settled them.
    pub first: bool,
}

impl Admission {
    /// Allocates what the lane needs, its receive buffers included.
    pub fn equip<D: Driver>(self, driver: &D, link: D::Link) -> Result<Candidate<D>, Errno> {
        let (lane, streams) = match &self.plan {
            Plan::V1(plan) => (
                AnyLane::V1(v1::Flow::lane(driver, link, plan)?),
                (self.first)
                    .map(|first| v1::Messages::new(driver, plan, first).map(AnyStreams::V1)),
            ),
            Plan::V2(plan) => (
                AnyLane::V2(v2::Flow::lane(driver, link, plan, self.dialled)?),
                (self.first).map(|_| v2::Bytes::new(driver, plan).map(AnyStreams::V2)),
            ),
        };
        Ok(Candidate {
            lane: Some(lane),
            streams: streams.transpose()?,
            theirs: self.theirs,
            dialled: self.dialled,
        })
    }
}

impl<D: Driver> Session<D> {
    pub(crate) fn identity(&self) -> &Identity {
        &self.identity
    }

    /// The greeting for our next request, reply or reject.
    pub fn greet(&mut self, refusal: Option<Refusal>) -> Greeting {
        self.identity.greet(refusal)
    }

    /// The queues for a lane on `device`, if that can carry one. `wire` is what the peer has just
    /// agreed to, if anything.
    pub fn queues_on(&self, device: &Device, wire: Option<Wire>) -> Result<Queues, PathError> {
        let sizes = &self.config.sizes;
        let wire = wire.or(self.terms().map(|terms| terms.wire));
        if device.iwarp && wire.unwrap_or(sizes.offer().wire(sizes.offer())) != Wire::V2 {
            return Err(PathError::Iwarp(device.name));
        }
        (sizes.queues(device.limits, wire)).ok_or(PathError::SmallDevice(device.name))
    }

    /// Checks that there is a place for another lane.
    pub(crate) fn check_room(&self) -> Result<(), PathError> {
        (self.lanes().count() < MAX_LANES)
            .then_some(())
            .ok_or(PathError::TooManyPaths)
    }

    /// Consents to a connection whose request or reply had this greeting. See [`Identity::agree`].
    pub fn admit(&self, theirs: Option<Greeting>, dialled: bool) -> Result<Admission, Refusal> {
        let terms = self.identity.agree(theirs.as_ref(), dialled)?;
        Ok(Admission {
            plan: self.config.sizes.plan(&terms),
            wire: terms.wire,
            theirs,
            dialled,
            first: self.streams.is_none().then_some(self.config.first),
        })
    }

    /// Adds a lane, unless the session has closed or met another peer since its admission.
    ///
    /// What is not needed stays in `candidate`, so that it can be freed without the lock.
    pub fn join(&mut self, candidate: &mut Candidate<D>) -> Result<Joined, PathError> {
        if self.is_over() || self.closing.is_some() {
            return Err(PathError::Closed);
        }
        let terms = self
            .identity
            .agree(candidate.theirs.as_ref(), candidate.dialled)?;
        let first = self.streams.is_none();
        if first {
            // The candidate has no streams if the session has dropped its own since the admission.
            self.streams = Some(candidate.streams.take().ok_or(PathError::Closed)?);
            self.identity.settle(terms);
        }
        self.last_lane.0 += 1;
        let id = self.last_lane;
        match (self.live(), candidate.lane.take()) {
            (Some(AnyStreams::V1(streams)), Some(AnyLane::V1(mut lane))) => {
                (lane.id, lane.dialled) = (id, candidate.dialled);
                streams.add_lane(lane)
            }
            (Some(AnyStreams::V2(streams)), Some(AnyLane::V2(mut lane))) => {
                (lane.id, lane.dialled) = (id, candidate.dialled);
                streams.add_lane(lane)
            }
            _ => Err(PathError::Closed),
        }?;
        self.wakeups.poller = true;
        Ok(Joined {
            lane: id,
            terms,
            first,
        })
    }

    /// Whether the lane is still there, and the peer has sent a valid message on it.
    pub(crate) fn is_understood(&self, id: LaneId) -> bool {
        self.streams.as_ref().is_some_and(|any| {
            on_either!(any, s => s.lanes().all().any(|lane| lane.id == id && lane.is_understood()))
        })
    }

    /// Whether the peer could be any program: it has sent neither a greeting nor a valid message.
    pub(super) fn is_tentative(&self) -> bool {
        !self.heard_peer && self.terms().is_some_and(|terms| terms.peer == Peer::C)
    }

    /// A greeting has come. So a tentative peer is another program, and must not keep the place.
    pub(crate) fn note_greeting(&mut self) {
        let tentative = self.is_tentative();
        if let Some(streams) = self.live().filter(|_| tentative) {
            on_either!(streams, s => s.lanes_mut().close_all(PathError::NotDrbd));
        }
    }

    /// Goes back to waiting for a first lane, if a tentative peer has lost its last. DRBD has not
    /// heard of that peer, and the diallers go on with ever longer pauses.
    pub(super) fn forget_tentative_peer(&mut self) {
        if self.lanes().next().is_none() {
            self.streams = None;
            self.identity.unsettle();
        }
    }

    /// Closes a lane, if it is still there.
    pub fn close_lane(&mut self, id: LaneId, error: PathError) {
        if let Some(streams) = self.live() {
            on_either!(streams, s => s.lanes_mut().close(id, error));
        }
    }

    /// Stops sending on a lane whose path has been removed, and closes it once that loses nothing.
    pub fn drain_lane(&mut self, id: LaneId) {
        if let Some(streams) = self.live() {
            on_either!(streams, s => s.lanes_mut().drain(id));
            self.wakeups.poller = true;
        }
    }

    /// The peer has rejected one of our requests with this greeting.
    ///
    /// If that shows it to be in a new session, ours is dead. But a reject can be late, or come from
    /// another node at a wrong address, so a lane that still works outweighs it.
    pub fn refused_by(&mut self, theirs: &Greeting) {
        let stuck = |any: &mut AnyStreams<D>| on_either!(any, s => !s.lanes().is_moving(TICK));
        if self.identity.is_outlived_by(theirs) && self.live().is_some_and(stuck) {
            self.end(End::ByPeer);
        }
    }

    /// Nothing at the peer has expected one of our requests. If it has just left us without a
    /// word, that settles why.
    pub fn found_nobody(&mut self) {
        if (self.live()).is_some_and(|any| on_either!(any, s => s.suspects_peer_gone())) {
            self.end(End::ByPeer);
        }
    }
}
