// SPDX-License-Identifier: GPL-2.0-only

//! The RDMA connection manager, as one path's dialler takes it.

use super::{
    listener::Subscription,
    services::Services, //
};
use crate::{
    diagnostics::{
        log::Tag,
        messages::Notice,
        trace::Trace, //
    },
    error::{
        self,
        of_failure,
        to_proto, //
    },
    io::{
        link::Link,
        memory::Kernel,
        session::{
            Session,
            SharedSession, //
        }, //
    },
    mailbox::Mailbox,
    path::Path, //
};
use core::time::Duration;
use kernel::{
    prelude::*,
    sync::Arc, //
};
use proto::{
    ConnectionManager,
    DeviceLimits,
    DialEvent,
    Framing,
    Greeting,
    Handshake,
    Instant,
    Joined,
    Mtus,
    PathError,
    Plan,
    RequestDetails,
    Resolution, //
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
    Connection,
    Device,
    Failure,
    HasQueues,
    Id,
    PrivateData,
    Tuning, //
};
use support::{
    collect,
    time,
    Name,
    Net,
    Page, //
};

/// The buffers that are posted before the connection is up. The peer's first grant needs one.
/// The rest wait until the framing is known, and are never allocated for an attempt that fails.
const EARLY_BUFFERS: usize = 2;

/// Gives `id` this many new receive buffers.
pub(crate) fn add_buffers<S: HasQueues>(
    id: &Id<S>,
    framing: Framing,
    count: usize,
) -> Result<(), Failure> {
    let add = |_| id.receive_into(id.map(collect(framing.pages(), Page::new)?)?);
    id.explain((0..count).try_for_each(add))
}

/// The result of a call on `id`, which blames whatever has ended the id, if anything has.
fn explain<S, T>(id: &Id<S>, result: Result<T>) -> Result<T, PathError> {
    id.explain(result).map_err(of_failure)
}

/// An id that is looking for the peer.
pub(crate) enum Resolving {
    Address(Id<ResolvingAddr>),
    Route(Id<ResolvingRoute>),
}

pub(super) struct Manager {
    pub(super) services: Services,
    pub(super) net: Net,
    pub(super) shared: Arc<SharedSession>,
    pub(super) path: Arc<Path>,
    pub(super) mailbox: Arc<Mailbox>,
    /// Brings the peer's requests. It is made with the first attempt that can.
    pub(super) subscription: Option<Subscription>,
    /// The device of the latest lane.
    pub(super) device: Option<Name>,
}

impl Manager {
    fn tune<S>(&self, id: &Id<S>) -> Result<(), PathError> {
        let tuning = Tuning {
            type_of_service: self.services.parameters.type_of_service,
            ack_timeout: self.shared.with(|session| session.config().timeouts.packet),
        };
        explain(id, id.tune(&tuning))
    }

    /// Checks that `device` can carry a lane of the session.
    fn check(&self, device: Device) -> Result<(), PathError> {
        self.path.set_device(device);
        let limits = DeviceLimits {
            requests: device.max_requests,
            segments: device.max_segments,
        };
        #[cfg(testing)]
        let limits = crate::testing::device_limits(limits);
        let device = proto::Device {
            name: device.name.to_bytes(),
            iwarp: device.iwarp,
            limits,
        };
        // The limits are noted under the lock, since DRBD may start the next session at once.
        self.shared.with(|session| {
            session.check_device(&device).map_err(|unfit| {
                unfit
                    .next_limits
                    .inspect(|&limits| self.path.set_limits(limits));
                unfit.error
            })
        })
    }

    fn make_queues<S: WantsQueues>(
        &self,
        id: Id<S>,
        framing: Framing,
    ) -> Result<Id<Ready<S>>, PathError> {
        self.check(explain(&id, id.device())?)?;
        let sizes = &self.shared.sizes;
        let capacity = Capacity {
            sends: sizes.send_queue(),
            send_segments: sizes.send_segments(),
            receives: sizes.receive_queue(),
            receive_segments: sizes.framing().pages(),
        };
        let id = id.create_qp(capacity).map_err(of_failure)?;
        add_buffers(&id, framing, EARLY_BUFFERS).map_err(of_failure)?;
        Ok(id)
    }

    fn announce(&self, Joined { terms, first, .. }: Joined) {
        if first {
            self.report_buffer_limits(terms.framing);
        }
        self.path.counters.connects.add(1);
        self.path.set_established(&self.mailbox, true);
        if let Some(device) = self.device {
            self.path.trace(Trace::Up { device, terms });
            self.path.say(Notice::Up { device, terms });
        }
    }

    fn report_buffer_limits(&self, framing: Framing) {
        let SharedSession {
            settings, sizes, ..
        } = &*self.shared;
        for (option, asked) in [
            ("sndbuf-size", settings.send_buffer),
            ("rcvbuf-size", settings.receive_buffer),
        ] {
            if let Some(used) = sizes.limit(asked, framing) {
                Tag::new(settings).say(Notice::BufferLimit {
                    option,
                    asked,
                    used,
                });
            }
        }
    }
}

impl ConnectionManager for Manager {
    type Resolving = Resolving;
    type Routed = Id<Routed>;
    type Request = Id<Requested>;
    type Connecting = Id<Connecting>;
    type Connection = Connection;
    type PrivateData = PrivateData;
    type Driver = Kernel;

    fn now(&self) -> Instant {
        Instant(time::now())
    }

    fn random(&self) -> u8 {
        support::random() as u8
    }

    fn driver(&self) -> &Kernel {
        &Kernel
    }

    fn session<T>(&mut self, f: impl FnOnce(&mut Session) -> T) -> T {
        self.shared.with(|session| f(session))
    }

    fn listen(&mut self) -> Result<(), PathError> {
        if self.subscription.is_none() {
            let listeners = &self.services.listeners;
            self.subscription = Some(listeners.subscribe(&self.net, &self.path, &self.mailbox)?);
        }
        Ok(())
    }

    fn resolve(&mut self, limit: Duration) -> Result<Resolving, PathError> {
        let (services, net, path, mailbox) = (&self.services, &self.net, &self.path, &self.mailbox);
        // The configured port is the listener's.
        let mut source = path.drbd.local;
        source.set_port(0);
        let id = (services.cm.bind(net, source, mailbox.waker())).map_err(error::of_bind)?;
        // A wildcard address has no device until the route is known.
        let device = id.device().ok();
        device.map_or(Ok(()), |device| self.check(device))?;
        self.tune(&id)?;
        let id = id.resolve_addr(path.drbd.peer, limit).map_err(of_failure)?;
        if let Some((subscription, device)) = self.subscription.as_ref().zip(device) {
            subscription.found_on(device.name);
        }
        Ok(Resolving::Address(id))
    }

    fn poll_resolution(
        &mut self,
        id: Resolving,
        limit: Duration,
    ) -> Result<Resolution<Self>, PathError> {
        match id {
            Resolving::Address(id) => id.status().and_then(|()| match id.advance() {
                Ok(id) => Ok(Resolution::Waiting(Resolving::Route(
                    id.resolve_route(limit)?,
                ))),
                Err(id) => Ok(Resolution::Waiting(Resolving::Address(id))),
            }),
            Resolving::Route(id) => id.status().map(|()| match id.advance() {
                Ok(id) => Resolution::Routed(id),
                Err(id) => Resolution::Waiting(Resolving::Route(id)),
            }),
        }
        .map_err(of_failure)
    }

    fn overdue(id: &Resolving) -> PathError {
        match id {
            Resolving::Address(_) => PathError::NoAnswer,
            Resolving::Route(_) => PathError::RouteFailed(to_proto(ETIMEDOUT)),
        }
    }

    fn connect(
        &mut self,
        id: Id<Routed>,
        framing: Framing,
        greeting: impl FnOnce(&mut Self) -> [u8; Greeting::LEN],
    ) -> Result<Id<Connecting>, PathError> {
        let id = self.make_queues(id, framing)?;
        id.connect(&greeting(self)).map_err(of_failure)
    }

    fn inspect(&mut self, request: &Id<Requested>) -> RequestDetails<Self> {
        let mtus = request.port_mtu().and_then(|ours| {
            let theirs = request.device()?.path_mtu;
            Ok(Mtus { theirs, ours })
        });
        RequestDetails {
            private_data: request.private_data(),
            ended: request.status().is_err(),
            mtus: explain(request, mtus),
        }
    }

    fn accept(
        &mut self,
        request: Id<Requested>,
        framing: Framing,
        greeting: impl FnOnce(&mut Self) -> [u8; Greeting::LEN],
    ) -> Result<Id<Connecting>, PathError> {
        request.set_waker(self.mailbox.waker());
        self.tune(&request)?;
        let id = self.make_queues(request, framing)?;
        id.accept(&greeting(self)).map_err(of_failure)
    }

    fn reject(&mut self, request: Id<Requested>, private_data: &[u8]) {
        request.reject(private_data);
    }

    fn poll_handshake(&mut self, id: Id<Connecting>) -> Handshake<Self> {
        if let Err(failure) = id.status() {
            return Handshake::Failed(of_failure(failure), id.private_data());
        }
        match id.advance() {
            Ok(connection) => {
                let private_data = connection.private_data();
                Handshake::Established(connection, private_data)
            }
            Err(id) => Handshake::Waiting(id),
        }
    }

    fn link(&mut self, connection: Connection, plan: &Plan) -> Result<Link, PathError> {
        self.device = Some(explain(&connection, connection.device())?.name);
        add_buffers(&connection, plan.framing, plan.buffers() - EARLY_BUFFERS)
            .map_err(of_failure)?;
        // From here on, completions and failures are for the poller to see.
        connection.set_waker(&self.shared.poller);
        Link::new(connection, self.path.clone(), self.mailbox.clone()).map_err(error::of_call)
    }

    fn note(&mut self, event: DialEvent) {
        match event {
            DialEvent::Dialling => {
                self.path.counters.attempts.add(1);
                self.path
                    .trace(Trace::Dial(self.path.counters.attempts.get()));
            }
            DialEvent::Refused(error) => self.path.report(error),
            DialEvent::Up(joined) => self.announce(joined),
            DialEvent::Down(error) => {
                self.path.trace(Trace::Fail(error));
                self.path.report(error);
                self.path.set_established(&self.mailbox, false);
            }
        }
    }
}
