// SPDX-License-Identifier: GPL-2.0-only

//! The RDMA connection manager, as one path's dialler takes it.

use super::{
    listener::Subscription,
    services::Services, //
};
use crate::{
    budget::Charge,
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
        link::{
            add_buffer,
            charge_for,
            Link, //
        },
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
    page::PAGE_SIZE,
    prelude::*,
    sync::Arc, //
};
use proto::{
    ConnectionManager,
    DeviceLimits,
    DialEvent,
    Greeting,
    Handshake,
    Instant,
    Joined,
    Mtus,
    Need,
    PathError,
    Queues,
    Refusal,
    RequestDetails,
    Resolution,
    Wire, //
};
use rdma::{
    state::{
        Connecting,
        Ready,
        Requested,
        Resolved,
        ResolvingAddr,
        ResolvingRoute,
        Routed,
        WantsQueues, //
    },
    Capacity,
    Connection,
    Device,
    Id,
    PrivateData,
    Tuning, //
};
use support::{
    time,
    Net, //
};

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
    pub(super) attempt: Attempt,
}

/// What is known of the latest attempt that has got as far as its queues.
#[derive(Default)]
pub(super) struct Attempt {
    on: Option<(Device, Queues)>,
    /// The request is ours, so the private data of its connection is the peer's reply.
    dialled: bool,
    /// The format of the last that has got as far as a link.
    wire: Option<Wire>,
    /// The charge for the queues, and a deposit for the buffers to come, until the attempt fails or
    /// has a link. So it is before the handshake that an attempt finds the limit on memory reached.
    memory: Option<(Charge, Charge)>,
    /// What its packets carry, once it is connected.
    type_of_service: Option<u8>,
    /// The peer has rejected the last request without a greeting.
    rejected: bool,
}

impl Manager {
    fn tune<S>(&self, id: &Id<S>) -> Result<(), PathError> {
        let tuning = Tuning {
            type_of_service: self.services.parameters.type_of_service,
            ack_timeout: self.shared.with(|session| session.config().timeouts.packet),
        };
        explain(id, id.tune(&tuning))
    }

    /// The id's device, and the queues for a lane on that, if it can carry one.
    fn survey<S: Resolved>(
        &self,
        id: &Id<S>,
        wire: Option<Wire>,
    ) -> Result<(Device, Queues), PathError> {
        let device = explain(id, id.device())?;
        self.path.set_device(device);
        let limits = DeviceLimits {
            requests: device.max_requests,
            segments: explain(id, id.max_send_segments())?,
        };
        #[cfg(testing)]
        let limits = crate::testing::device_limits(limits);
        let described = proto::Device {
            name: device.name.to_bytes(),
            iwarp: device.iwarp,
            limits,
        };
        let queues = self
            .shared
            .with(|session| session.queues_on(&described, wire))?;
        Ok((device, queues))
    }

    fn make_queues<S: WantsQueues>(
        &mut self,
        id: Id<S>,
        wire: Option<Wire>,
    ) -> Result<Id<Ready<S>>, PathError> {
        let &mut (_, queues) = self.attempt.on.insert(self.survey(&id, wire)?);
        // An attempt that has yielded to this one gives back its share first.
        self.attempt.memory = None;
        let sizes = &self.shared.sizes;
        let hoped_for = sizes.offer().wire(sizes.offer());
        let buffers = sizes.minimum(wire.or(self.attempt.wire).unwrap_or(hoped_for));
        let memory = charge_for(queues)
            .and_then(|charge| Ok((charge, Charge::new(buffers, Need::Essential)?)));
        self.attempt.memory = Some(memory.map_err(error::of_call)?);
        let capacity = Capacity {
            sends: queues.sends,
            send_segments: queues.segments,
            receives: queues.receives,
            receive_segments: 1,
        };
        let id = id.create_qp(capacity).map_err(of_failure)?;
        // The other buffers wait until the format is known, so an attempt that fails has none.
        explain(&id, add_buffer(&id, PAGE_SIZE, Need::Essential))?;
        Ok(id)
    }

    /// If the attempt is on iWARP, the error for a peer that lacks wire version 2.
    fn iwarp_error(&self) -> Option<PathError> {
        let (device, _) = self.attempt.on.filter(|(device, _)| device.iwarp)?;
        Some(PathError::Iwarp(device.name.to_bytes()))
    }

    /// What to make of a handshake's failure. On iWARP, release 0.1.0 rejects every request without
    /// a word. Any node does that once in a while, when it is closing.
    fn interpret(&mut self, error: PathError, private_data: &[u8]) -> PathError {
        let no_greeting = Greeting::decode(private_data) == Ok(None);
        // On iWARP the C transport accepts, fails to send, and can disconnect before we have looked.
        if self.attempt.dialled && no_greeting && error == PathError::Disconnected {
            return self.iwarp_error().unwrap_or(error);
        }
        let wordless = no_greeting && error == PathError::Rejected;
        let again = core::mem::replace(&mut self.attempt.rejected, wordless);
        match self.iwarp_error().filter(|_| wordless) {
            Some(iwarp) if again => iwarp,
            Some(_) => Refusal::Busy.into(),
            None => error,
        }
    }

    fn announce(&self, Joined { terms, first, .. }: Joined) {
        if first {
            self.report_buffer_limits(terms.wire);
        }
        self.path.counters.connects.add(1);
        self.path.set_established(&self.mailbox, true);
        let Some((Device { name: device, .. }, _)) = self.attempt.on else {
            return;
        };
        self.path.trace(Trace::Up { device, terms });
        self.path.say(Notice::Up { device, terms });
        let tos = (self.attempt.type_of_service).zip(self.services.parameters.type_of_service);
        if let Some((used, wanted)) = tos.filter(|(used, wanted)| used != wanted) {
            self.path.say(Notice::TypeOfService { used, wanted });
        }
    }

    fn report_buffer_limits(&self, wire: Wire) {
        let SharedSession {
            settings, sizes, ..
        } = &*self.shared;
        let options = [
            ("sndbuf-size", settings.send_buffer),
            ("rcvbuf-size", settings.receive_buffer),
        ];
        for ((option, asked), limit) in options.into_iter().zip(sizes.limits(wire)) {
            if let Some(used) = limit {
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
        device.inspect(|&device| self.path.set_device(device));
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
        greeting: impl FnOnce(&mut Self) -> [u8; Greeting::LEN],
    ) -> Result<Id<Connecting>, PathError> {
        self.attempt.dialled = true;
        let id = self.make_queues(id, None)?;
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
        wire: Wire,
        greeting: impl FnOnce(&mut Self) -> [u8; Greeting::LEN],
    ) -> Result<Id<Connecting>, PathError> {
        self.attempt.dialled = false;
        request.set_waker(self.mailbox.waker());
        self.tune(&request)?;
        let id = self.make_queues(request, Some(wire))?;
        id.accept(&greeting(self)).map_err(of_failure)
    }

    fn reject(&mut self, request: Id<Requested>, private_data: &[u8]) {
        request.reject(private_data);
    }

    fn poll_handshake(&mut self, id: Id<Connecting>) -> Handshake<Self> {
        if let Err(failure) = id.status() {
            let private_data = id.private_data();
            return Handshake::Failed(
                self.interpret(of_failure(failure), &private_data),
                private_data,
            );
        }
        match id.advance() {
            Ok(connection) => {
                let private_data = connection.private_data();
                Handshake::Established(connection, private_data)
            }
            Err(id) => Handshake::Waiting(id),
        }
    }

    fn link(&mut self, connection: Connection, wire: Wire) -> Result<Link, PathError> {
        // If we have dialled, the format has only just been settled. This reason comes first, because
        // such a peer disconnects at once, and the survey would then report only that.
        if let Some(error) = self.iwarp_error().filter(|_| wire != Wire::V2) {
            return Err(error);
        }
        let (device, _) = self.survey(&connection, Some(wire))?;
        let (_, queues) = self.attempt.on.ok_or(PathError::Closed)?;
        let queues = (device.bounce_pool).map_or(queues, |pool| {
            self.shared.sizes.within_bounce_pool(queues, wire, pool)
        });
        self.attempt.type_of_service = connection.type_of_service();
        (self.attempt.wire, self.attempt.rejected) = (Some(wire), false);
        // From here on, completions and failures are for the poller to see.
        connection.set_waker(&self.shared.poller);
        let (charge, _deposit) = self.attempt.memory.take().ok_or(PathError::Closed)?;
        Link::new(
            connection,
            queues,
            device.bounce_pool,
            charge,
            self.path.clone(),
            self.mailbox.clone(),
        )
        .map_err(error::of_call)
    }

    fn note(&mut self, event: DialEvent) {
        match event {
            DialEvent::Dialling => {
                self.path.counters.attempts.add(1);
                self.path
                    .trace(Trace::Dial(self.path.counters.attempts.get()));
            }
            DialEvent::Refused(error) => self.path.note_error(error),
            DialEvent::Up(joined) => self.announce(joined),
            DialEvent::Down(error) => {
                self.attempt.memory = None;
                self.path.trace(Trace::Fail(error));
                self.path.note_error(error);
                self.path.set_established(&self.mailbox, false);
            }
        }
    }
}
