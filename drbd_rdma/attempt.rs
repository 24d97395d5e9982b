// SPDX-License-Identifier: GPL-2.0-only

//! One try at a connection, made by dialling or by answering. Dropping it releases all it holds.

use crate::{
    cause::Cause,
    path::Path,
    session::Session, //
};
use core::time::Duration;
use kernel::prelude::*;
use proto::{
    DeviceLimits,
    Framing,
    Greeting,
    Refusal,
    Sizes, //
};
use rdma::{
    state::{
        Connecting,
        Ready,
        Requested,
        ResolvingAddr,
        ResolvingRoute,
        Routed,
        WantsQueues, //
    },
    Capacity,
    Cm,
    Connection,
    Device,
    Failure,
    HasQueues,
    Id, //
};
use support::{
    collect,
    executor::Waker,
    Name,
    Net,
    Page, //
};

/// The buffers that are posted before the connection is up. The peer's first grant needs one.
pub(crate) const EARLY_BUFFERS: usize = 2;

/// Gives `id` this many new receive buffers.
pub(crate) fn add_buffers<S: HasQueues>(
    id: &Id<S>,
    framing: Framing,
    count: usize,
) -> Result<(), Failure> {
    let add = |_| id.receive_into(id.map(collect(framing.pages(), Page::new)?)?);
    id.explain((0..count).try_for_each(add))
}

fn capacity(sizes: &Sizes) -> Capacity {
    Capacity {
        sends: sizes.send_queue(),
        send_segments: sizes.send_segments(),
        receives: sizes.receive_queue(),
        receive_segments: sizes.framing().pages(),
    }
}

/// Checks that `device` can carry a lane of the session.
fn check(device: Device, session: &Session, path: &Path) -> Result<(), Cause> {
    path.set_device(device);
    let limits = DeviceLimits {
        requests: device.max_requests,
        segments: device.max_segments,
    };
    #[cfg(testing)]
    let limits = crate::testing::device_limits(limits);
    if device.iwarp {
        return Err(Cause::Iwarp(device.name));
    }
    if !session.sizes.fit(limits) {
        if Sizes::can_shrink_to(limits) {
            path.set_limits(limits);
            session.restart_unless_joined();
        }
        return Err(Cause::SmallDevice(device.name));
    }
    Ok(())
}

fn equip<S: WantsQueues>(
    id: Id<S>,
    framing: Framing,
    session: &Session,
    path: &Path,
) -> Result<Id<Ready<S>>, Cause> {
    check(id.explain(id.device())?, session, path)?;
    let id = id.create_qp(capacity(&session.sizes))?;
    add_buffers(&id, framing, EARLY_BUFFERS)?;
    Ok(id)
}

pub(crate) enum Attempt {
    ResolvingAddr(Id<ResolvingAddr>),
    ResolvingRoute(Id<ResolvingRoute>),
    /// We have sent a request.
    Calling(Id<Connecting>),
    /// We have accepted a request with this greeting.
    Answering(Id<Connecting>, Option<Greeting>),
}

/// Where [`Attempt::advance`] has got to.
pub(crate) enum Step {
    Waiting(Attempt),
    /// The route is known: go on with [`Attempt::call`].
    Routed(Id<Routed>),
    Established {
        connection: Connection,
        theirs: Option<Greeting>,
        dialled: bool,
    },
}

impl Attempt {
    /// Starts to dial from the path's own address, and tells which device has that.
    pub(crate) fn dial(
        cm: &Cm,
        net: &Net,
        session: &Session,
        path: &Path,
        waker: &Waker,
    ) -> Result<(Self, Option<Name>), Cause> {
        let mut source = path.drbd.local;
        source.set_port(0);
        let id = cm.bind(net, source, waker).map_err(Cause::of_bind)?;
        let device = id.device().ok();
        device.map_or(Ok(()), |device| check(device, session, path))?;
        id.explain(id.tune(&session.tuning))?;
        let id = id.resolve_addr(path.drbd.peer, Self::limit(session))?;
        Ok((Self::ResolvingAddr(id), device.map(|device| device.name)))
    }

    /// How long the connection manager gets for each resolution.
    fn limit(session: &Session) -> Duration {
        session.patience() / 2
    }

    pub(crate) fn call(id: Id<Routed>, session: &Session, path: &Path) -> Result<Self, Cause> {
        let id = equip(id, session.sizes.framing(), session, path)?;
        Ok(Self::Calling(id.connect(&session.greet(None).encode())?))
    }

    pub(crate) fn answer(
        id: Id<Requested>,
        theirs: Option<Greeting>,
        framing: Framing,
        session: &Session,
        path: &Path,
    ) -> Result<Self, Cause> {
        id.explain(id.tune(&session.tuning))?;
        let id = equip(id, framing, session, path)?;
        Ok(Self::Answering(
            id.accept(&session.greet(None).encode())?,
            theirs,
        ))
    }

    /// Why the attempt has failed, if it has.
    fn status(&self, session: &Session) -> Result<(), Cause> {
        match self {
            Self::ResolvingAddr(id) => Ok(id.status()?),
            Self::ResolvingRoute(id) => Ok(id.status()?),
            Self::Calling(id) => id.status().map_err(|failure| {
                let (Failure::Rejected(_), Ok(Some(theirs))) =
                    (failure, Greeting::decode(&id.private_data()))
                else {
                    return failure.into();
                };
                session.refused_by(&theirs);
                theirs.refusal.unwrap_or(Refusal::Busy).into()
            }),
            // The peer takes back its request when it yields to ours.
            Self::Answering(id, _) => id.status().map_err(|failure| match failure {
                Failure::Rejected(_) => Refusal::Busy.into(),
                _ => failure.into(),
            }),
        }
    }

    /// Takes the attempt as far as the events so far allow.
    pub(crate) fn advance(self, session: &Session) -> Result<Step, Cause> {
        self.status(session)?;
        Ok(match self {
            Self::ResolvingAddr(id) => Step::Waiting(match id.advance() {
                Ok(id) => Self::ResolvingRoute(id.resolve_route(Self::limit(session))?),
                Err(id) => Self::ResolvingAddr(id),
            }),
            Self::ResolvingRoute(id) => match id.advance() {
                Ok(id) => Step::Routed(id),
                Err(id) => Step::Waiting(Self::ResolvingRoute(id)),
            },
            Self::Calling(id) => match id.advance() {
                Ok(connection) => Step::Established {
                    theirs: Greeting::decode_offer(&connection.private_data())?,
                    connection,
                    dialled: true,
                },
                Err(id) => Step::Waiting(Self::Calling(id)),
            },
            Self::Answering(id, theirs) => match id.advance() {
                Ok(connection) => Step::Established {
                    connection,
                    theirs,
                    dialled: false,
                },
                Err(id) => Step::Waiting(Self::Answering(id, theirs)),
            },
        })
    }

    /// What to say if the attempt has run out of time.
    pub(crate) fn overdue(&self) -> Cause {
        match self {
            Self::ResolvingAddr(_) => Cause::NoAnswer,
            Self::ResolvingRoute(_) => Cause::RouteFailed(ETIMEDOUT),
            Self::Calling(_) | Self::Answering(..) => Cause::Unanswered,
        }
    }
}
