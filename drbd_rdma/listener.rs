// SPDX-License-Identifier: GPL-2.0-only

//! Listeners: one for each namespace, address and port, shared by all paths that start there.
//!
//! A listener lives while any path subscribes to it. Its id does not have to: it is rebuilt when the
//! device goes or changes, and bound as soon as there is one.

use crate::{
    cause::Cause,
    connector::Mailbox,
    log::{
        Level,
        RateLimit, //
    },
    path::Path,
    Services, //
};
use core::{
    fmt,
    net::SocketAddr,
    time::Duration, //
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        Arc,
        Mutex, //
    }, //
};
use proto::{
    Greeting,
    Refusal, //
};
use rdma::{
    state::{
        Listening,
        Requested, //
    },
    Cm,
    Id, //
};
use support::{
    executor::{
        Job,
        Next,
        Waker, //
    },
    gfp,
    Name,
    Net, //
};

/// How many requests may be waiting for an answer. DRBD has at most 31 peers.
const BACKLOG: u16 = 64;

const REBIND_PAUSE: Duration = Duration::from_millis(500);

/// A path that takes the requests from its peer's address.
struct Route {
    path: Arc<Path>,
    mailbox: Arc<Mailbox>,
}

impl Route {
    fn is_for(&self, mut source: SocketAddr) -> bool {
        source.set_port(self.path.drbd.peer.port());
        source == self.path.drbd.peer && !self.mailbox.is_stopped()
    }
}

#[derive(Default)]
struct Routes {
    all: KVec<Route>,
    /// The device that a connector has last found the address on.
    device: Option<Name>,
}

#[pin_data]
struct Listener {
    net: Net,
    address: SocketAddr,
    job: Waker,
    #[pin]
    routes: Mutex<Routes>,
}

/// All listeners of the module.
#[pin_data]
pub(crate) struct Listeners {
    #[pin]
    all: Mutex<KVec<Arc<Listener>>>,
}

impl Listeners {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let listeners = pin_init!(Self { all <- new_mutex!(KVec::new(), "drbd_rdma::listeners") });
        Arc::pin_init(listeners, gfp()?)
    }

    pub(crate) fn count(&self) -> usize {
        self.all.lock().len()
    }
}

/// Has requests for a path sent to its mailbox, until it is dropped. That takes a mutex.
pub(crate) struct Subscription {
    listener: Arc<Listener>,
    mailbox: Arc<Mailbox>,
}

impl Subscription {
    pub(crate) fn new(
        services: &Services,
        net: &Net,
        path: &Arc<Path>,
        mailbox: &Arc<Mailbox>,
    ) -> Result<Self, Cause> {
        let address = path.drbd.local;
        let mut all = services.listeners.all.lock();
        let listener = match all.iter().find(|l| l.net == *net && l.address == address) {
            Some(listener) => listener.clone(),
            None => Self::start(services, net, address, &mut all).map_err(Cause::Error)?,
        };
        let mut routes = listener.routes.lock();
        if routes.all.iter().any(|route| route.is_for(path.drbd.peer)) {
            return Err(Cause::PeerClaimed);
        }
        let route = Route {
            path: path.clone(),
            mailbox: mailbox.clone(),
        };
        gfp()
            .and_then(|flags| Ok(routes.all.push(route, flags)?))
            .map_err(Cause::Error)?;
        drop(routes);
        listener.job.wake();
        Ok(Self {
            listener,
            mailbox: mailbox.clone(),
        })
    }

    fn start(
        services: &Services,
        net: &Net,
        address: SocketAddr,
        all: &mut KVec<Arc<Listener>>,
    ) -> Result<Arc<Listener>> {
        all.reserve(1, gfp()?)?;
        let doorman = services.setup.reserve()?;
        let job = doorman.waker();
        let listener = pin_init!(Listener {
            net: net.clone(),
            address,
            job,
            routes <- new_mutex!(Routes::default(), "drbd_rdma::routes"),
        });
        let listener = Arc::pin_init(listener, gfp()?)?;
        doorman.start(Doorman {
            listener: listener.clone(),
            listeners: services.listeners.clone(),
            cm: services.cm.clone(),
            id: None,
            stranger: None,
            rate_limit: RateLimit::new(),
        })?;
        all.push_within_capacity(listener.clone())?;
        Ok(listener)
    }

    /// Tells the listener which device has its address now. No event says when that moves.
    pub(crate) fn found_on(&self, device: Name) {
        if self.listener.routes.lock().device.replace(device) != Some(device) {
            self.listener.job.wake();
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut routes = self.listener.routes.lock();
        routes
            .all
            .retain(|route| !Arc::ptr_eq(&route.mailbox, &self.mailbox));
        self.listener.job.wake();
    }
}

/// The job of a [`Listener`].
struct Doorman {
    listener: Arc<Listener>,
    listeners: Arc<Listeners>,
    cm: Cm,
    /// The id and, unless the address is a wildcard, its device.
    id: Option<(Id<Listening>, Option<Name>)>,
    /// The last address that no path was waiting for.
    stranger: Option<SocketAddr>,
    rate_limit: RateLimit,
}

impl Doorman {
    fn listen(&mut self, waker: &Waker) -> Result<(), Cause> {
        let Listener { net, address, .. } = &*self.listener;
        let id = self.cm.bind(net, *address, waker).map_err(Cause::of_bind)?;
        let device = id.device().ok().map(|device| device.name);
        self.listener.routes.lock().device = device;
        self.id = Some((id.listen(BACKLOG)?, device));
        Ok(())
    }

    fn dispatch(&mut self, request: Id<Requested>) {
        let Ok(mut source) = request.peer() else {
            return;
        };
        let routes = self.listener.routes.lock();
        if let Some(route) = routes.all.iter().find(|route| route.is_for(source)) {
            return route.mailbox.post_request(request);
        }
        let mut waiting = routes
            .all
            .iter()
            .filter(|route| !route.mailbox.is_stopped());
        let Some(first) = waiting.next() else { return };
        let refusal = Greeting {
            refusal: Some(Refusal::Stranger),
            ..Greeting::default()
        };
        request.reject(&refusal.encode());

        source.set_port(0);
        if self.stranger.replace(source) != Some(source) && self.rate_limit.allows() {
            let (source, local, expected) =
                (source.ip(), self.listener.address, Peers(&routes.all));
            first.path.tag.say(
                Level::Warning,
                format_args!(
                    "refused {source} on {local}, which expects {expected}; is that peer disconnected here, or an address wrong?"
                ),
            );
        }
    }

    /// Leaves the list if there is still nobody to listen for.
    fn retire(&self) -> bool {
        let mut all = self.listeners.all.lock();
        let unwanted = self.listener.routes.lock().all.is_empty();
        if unwanted {
            all.retain(|listener| !Arc::ptr_eq(listener, &self.listener));
        }
        unwanted
    }
}

impl Job for Doorman {
    fn run(&mut self, waker: &Waker) -> Next {
        if let Some((id, device)) = &self.id {
            let routes = self.listener.routes.lock();
            if routes.all.is_empty() || (device.is_some() && *device != routes.device) {
                id.close();
            }
            drop(routes);
            if let Some(request) = id.next_request() {
                self.dispatch(request);
                return Next::Again;
            }
            // The port is only free for the next id when this one is gone.
            if !id.is_released() {
                return Next::Woken;
            }
            self.id = None;
        }
        if self.retire() {
            return Next::Done;
        }
        match self.listen(waker) {
            Ok(()) => Next::Again,
            Err(cause) => {
                let routes = self.listener.routes.lock();
                routes.all.iter().for_each(|route| route.path.report(cause));
                Next::After(REBIND_PAUSE)
            }
        }
    }
}

/// Lists the peer addresses of some routes.
struct Peers<'a>(&'a [Route]);

impl fmt::Display for Peers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        self.0.iter().try_for_each(|route| {
            write!(
                f,
                "{}{}",
                core::mem::replace(&mut separator, " or "),
                route.path.drbd.peer.ip()
            )
        })
    }
}
