// SPDX-License-Identifier: GPL-2.0-only

//! Carries out the steps of one path's dialler on the RDMA connection manager.

use super::{
    attempt::{
        explain,
        Attempt, //
    },
    listener::Subscription,
    services::Services, //
};
use crate::{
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
    DialEvent,
    Greeting,
    Handshake,
    Instant,
    Mtus,
    PathError,
    Protocol,
    RequestDetails,
    Resolution, //
};
use rdma::{
    state::{
        Connecting,
        Requested,
        ResolvingAddr,
        ResolvingRoute,
        Routed, //
    },
    ConnParam,
    Connection,
    Id,
    PrivateData,
    Step, //
};
use support::{
    time,
    Net,
    Thread, //
};

/// An id that is looking for the peer.
pub(crate) enum Resolving {
    Address(Id<ResolvingAddr>),
    Route(Id<ResolvingRoute>),
}

/// The parameters of a request or a reply. The peer's device gets all the retries that there are. A send
/// that finds no receive buffer is retried for ever, after 0.64 ms.
fn parameters(private_data: &[u8]) -> ConnParam<'_> {
    ConnParam {
        private_data,
        retry_count: 7,
        rnr_retry_count: 7,
        min_rnr_timer: 12,
    }
}

/// What a path's connector keeps from one run to the next, besides its dialler.
pub(super) struct Context {
    pub(super) services: Services,
    pub(super) net: Net,
    pub(super) shared: Arc<SharedSession>,
    pub(super) path: Arc<Path>,
    pub(super) mailbox: Arc<Mailbox>,
    /// Brings the peer's requests. The first attempt that can listen makes it.
    pub(super) subscription: Option<Subscription>,
    /// The protocol of the path's last connection, which the next one will most likely have too.
    pub(super) expected_protocol: Protocol,
}

/// One run of a connector.
pub(super) struct Manager<'a> {
    pub(super) thread: Thread,
    pub(super) context: &'a mut Context,
}

impl Manager<'_> {
    fn tune<S>(&self, id: &Id<S>) -> Result<(), PathError> {
        if let Some(type_of_service) = self.context.services.parameters.type_of_service {
            explain(id, id.set_service_type(self.thread, type_of_service))?;
        }
        let timeout = self
            .context
            .shared
            .with(|session| session.config().timeouts.packet);
        explain(id, id.set_ack_timeout(self.thread, timeout))
    }
}

impl ConnectionManager for Manager<'_> {
    type Resolving = Resolving;
    type Routed = Id<Routed>;
    type Request = Id<Requested>;
    type Connecting = (Id<Connecting>, Attempt);
    type Connection = (Connection, Attempt);
    type PrivateData = PrivateData;
    type Platform = Kernel;

    fn now(&self) -> Instant {
        Instant(time::now())
    }

    fn random(&self) -> u8 {
        support::random() as u8
    }

    fn platform(&self) -> &Kernel {
        &Kernel
    }

    fn session<T>(&mut self, f: impl FnOnce(&mut Session) -> T) -> T {
        self.context.shared.with(|session| f(session))
    }

    fn listen(&mut self) -> Result<(), PathError> {
        let Context {
            services,
            net,
            path,
            mailbox,
            subscription,
            ..
        } = &mut *self.context;
        if subscription.is_none() {
            *subscription = Some(
                services
                    .listeners
                    .subscribe(self.thread, net, path, mailbox)?,
            );
        }
        Ok(())
    }

    fn resolve(&mut self, limit: Duration) -> Result<Resolving, PathError> {
        // Two nodes that take each other for the C transport would both give up their own requests.
        #[cfg(testing)]
        if self.context.services.parameters.imitate_c {
            return Err(proto::Refusal::Busy.into());
        }
        let Context {
            services,
            net,
            path,
            mailbox,
            subscription,
            ..
        } = &*self.context;
        // The configured port is the listener's.
        let mut source = path.drbd.local;
        source.set_port(0);
        let id = (services.cm.bind(self.thread, net, source)).map_err(error::of_bind)?;
        id.set_waker(mailbox.waker());
        // A wildcard address has no device until the route is known.
        let device = id.device(self.thread).ok();
        device.inspect(|&device| path.set_device(device));
        self.tune(&id)?;
        let id = id
            .resolve_addr(self.thread, path.drbd.peer, limit)
            .map_err(of_failure)?;
        if let Some((subscription, device)) = subscription.as_ref().zip(device) {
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
            Resolving::Address(id) => match id.advance() {
                Step::Waiting(id) => Ok(Resolving::Address(id)),
                Step::Done(id) => id.resolve_route(self.thread, limit).map(Resolving::Route),
                Step::Failed(_, failure) => Err(failure),
            }
            .map(Resolution::Waiting),
            Resolving::Route(id) => match id.advance() {
                Step::Waiting(id) => Ok(Resolution::Waiting(Resolving::Route(id))),
                Step::Done(id) => Ok(Resolution::Routed(id)),
                Step::Failed(_, failure) => Err(failure),
            },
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
    ) -> Result<Self::Connecting, PathError> {
        let Context {
            shared,
            path,
            expected_protocol,
            ..
        } = &*self.context;
        let (id, attempt) = Attempt::new(self.thread, id, shared, path, None, *expected_protocol)?;
        let id = id.connect(self.thread, parameters(&greeting(self)));
        Ok((id.map_err(of_failure)?, attempt))
    }

    fn inspect(&mut self, request: &Id<Requested>) -> RequestDetails<Self> {
        let mtus = request.port_mtu(self.thread).and_then(|ours| {
            let theirs = request.device(self.thread)?.path_mtu;
            Ok(Mtus { theirs, ours })
        });
        let private_data = request.private_data();
        #[cfg(testing)]
        let private_data = match self.context.services.parameters.imitate_c {
            true => PrivateData::default(),
            false => private_data,
        };
        RequestDetails {
            private_data,
            ended: request.status().is_err(),
            mtus: explain(request, mtus),
        }
    }

    fn accept(
        &mut self,
        request: Id<Requested>,
        protocol: Protocol,
        greeting: impl FnOnce(&mut Self) -> [u8; Greeting::LEN],
    ) -> Result<Self::Connecting, PathError> {
        let Context {
            shared,
            path,
            mailbox,
            ..
        } = &*self.context;
        request.set_waker(mailbox.waker());
        self.tune(&request)?;
        let (id, attempt) =
            Attempt::new(self.thread, request, shared, path, Some(protocol), protocol)?;
        #[cfg(testing)]
        if self.context.services.parameters.imitate_c {
            let id = id.accept(self.thread, parameters(&[]));
            return Ok((id.map_err(of_failure)?, attempt));
        }
        let id = id.accept(self.thread, parameters(&greeting(self)));
        Ok((id.map_err(of_failure)?, attempt))
    }

    fn reject(&mut self, request: Id<Requested>, private_data: &[u8]) {
        request.reject(self.thread, private_data);
    }

    fn poll_handshake(&mut self, (id, attempt): Self::Connecting) -> Handshake<Self> {
        let (failure, private_data) = match id.advance() {
            Step::Waiting(id) => return Handshake::Waiting((id, attempt)),
            Step::Done(connection) => match (connection.status(), connection.private_data()) {
                (Ok(()), reply) => return Handshake::Established((connection, attempt), reply),
                (Err(failure), reply) => (failure, reply),
            },
            Step::Failed(id, failure) => (failure, id.private_data()),
        };
        let error = of_failure(failure);
        // On iWARP the C transport accepts, fails to send, and can disconnect before we have looked.
        let c_has_left = attempt.dialled
            && error == PathError::Disconnected
            && Greeting::decode(&private_data) == Ok(None);
        let iwarp_error = attempt.iwarp_error().filter(|_| c_has_left);
        Handshake::Failed(iwarp_error.unwrap_or(error), private_data)
    }

    fn link(
        &mut self,
        (connection, attempt): Self::Connection,
        protocol: Protocol,
    ) -> Result<Link, PathError> {
        self.context.expected_protocol = protocol;
        let Context {
            shared,
            path,
            mailbox,
            ..
        } = &*self.context;
        attempt.into_link(
            self.thread,
            connection,
            protocol,
            shared,
            path.clone(),
            mailbox.clone(),
        )
    }

    fn note(&mut self, event: DialEvent) {
        let Context {
            services,
            shared,
            path,
            mailbox,
            ..
        } = &*self.context;
        match event {
            DialEvent::Dialling => path.note_dialling(),
            DialEvent::Refused(error) => path.note_error(error),
            DialEvent::Up(joined) => {
                if joined.first {
                    shared.report_buffer_limits(joined.terms.protocol());
                }
                path.note_up(self.thread, mailbox, joined.terms);
                if let Some(wanted) = services.parameters.type_of_service {
                    let lane = shared.lane_of(self.thread, path);
                    path.check_type_of_service(lane.and_then(|lane| lane.type_of_service), wanted);
                }
            }
            DialEvent::Down(error) => path.note_down(self.thread, mailbox, error),
        }
    }
}
