// SPDX-License-Identifier: GPL-2.0-only

//! What a path's [`Dialler`](crate::Dialler) asks of the session: to add its lane, or to let it go.
//!
//! A connection becomes a lane in three steps, so that the session need not be locked while memory
//! is allocated, and I/O on other lanes goes on: [`Session::admit`], [`Admission::equip`] and
//! [`Session::join`].

use super::{
    lane::{
        Lane,
        LaneId,
        State, //
    },
    streams::Streams,
    End,
    Session, //
};
use crate::{
    config::{
        sizes::{
            DeviceLimits,
            Plan,
            Sizes,
            MAX_LANES, //
        },
        timeouts::{
            DRAIN,
            TICK, //
        }, //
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
        Terms, //
    },
    wire::{
        greeting::Greeting,
        seq::Seq, //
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

/// Why a device cannot carry a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unfit {
    /// The attempt's error.
    pub error: PathError,
    /// A later session can use the device, if it is sized for these limits.
    pub next_limits: Option<DeviceLimits>,
}

/// A session's consent to a connection.
pub struct Admission {
    /// The sizes for its lane.
    pub plan: Plan,
    theirs: Option<Greeting>,
    dialled: bool,
    /// The first sequence number, if the session has yet to make its streams.
    first: Option<Seq>,
}

/// A lane with all of its memory, ready to join.
pub struct Candidate<D: Driver> {
    lane: Option<D::Box<Lane<D>>>,
    streams: Option<D::Box<Streams<D>>>,
    theirs: Option<Greeting>,
    dialled: bool,
}

/// What has come of [`Session::join`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Joined {
    /// The new lane.
    pub lane: LaneId,
    /// The session's terms.
    pub terms: Terms,
    /// Whether this lane has settled them.
    pub first: bool,
}

impl Admission {
    /// Allocates what the lane needs. `link` has [`Plan::buffers`] receive buffers.
    pub fn equip<D: Driver>(self, driver: &D, link: D::Link) -> Result<Candidate<D>, Errno> {
        Ok(Candidate {
            lane: Some(Lane::new(driver, link, &self.plan)?),
            streams: (self
                .first
                .map(|first| Streams::new(driver, self.plan, first)))
            .transpose()?,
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

    /// Checks that `device` can carry a lane. If it is too small, a session that has no lane yet
    /// ends, so that DRBD starts one that fits.
    pub fn check_device(&mut self, device: &Device) -> Result<(), Unfit> {
        let (error, next_limits) = if device.iwarp {
            (PathError::Iwarp(device.name), None)
        } else if self.config.sizes.fit(device.limits) {
            return Ok(());
        } else {
            let usable = Sizes::can_shrink_to(device.limits);
            (
                PathError::SmallDevice(device.name),
                usable.then_some(device.limits),
            )
        };
        if next_limits.is_some() {
            self.restart_unless_joined();
        }
        Err(Unfit { error, next_limits })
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
            self.identity.settle(terms);
            self.streams = candidate.streams.take();
        }
        let (streams, lane) = self
            .live()
            .zip(candidate.lane.take())
            .ok_or(PathError::Closed)?;
        let lane = streams.add_lane(lane)?;
        (self.wakeups.poller, self.wakeups.reader) = (true, true);
        Ok(Joined { lane, terms, first })
    }

    fn find_lane(&mut self, id: LaneId) -> Option<&mut Lane<D>> {
        self.live()?.all_lanes_mut().find(|lane| lane.id == id)
    }

    /// Closes a lane, if it is still there.
    pub fn close_lane(&mut self, id: LaneId, error: PathError) {
        if let Some(lane) = self.find_lane(id) {
            lane.close(error);
        }
    }

    /// Stops sending on a lane whose path has been removed, and closes it once its sends complete.
    pub fn drain_lane(&mut self, id: LaneId) {
        if let Some(lane) = self.find_lane(id).filter(|lane| lane.is_active()) {
            lane.state = State::Draining(DRAIN);
            self.wakeups.poller = true;
        }
    }

    /// The peer has rejected one of our requests with this greeting.
    ///
    /// If that shows it to be in a new session, ours is dead. But a reject can be late, or come from
    /// another node at a wrong address, so a lane that still works outweighs it.
    pub fn refused_by(&mut self, theirs: &Greeting) {
        if self.identity.is_outlived_by(theirs)
            && self.live().is_some_and(|streams| !streams.is_moving(TICK))
        {
            self.end(End::ByPeer);
        }
    }
}
