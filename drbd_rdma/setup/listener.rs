// SPDX-License-Identifier: GPL-2.0-only

//! Listeners: one for each namespace, address and port, shared by all paths that start there.
//!
//! A listener lives while any path subscribes to it. Its id does not have to: it is rebuilt when the
//! device goes or changes. [`proto::Listener`] decides when.

use crate::{
    diagnostics::{
        log::RateLimit,
        messages::Notice, //
    },
    error,
    mailbox::Mailbox,
    path::Path, //
};
use core::{
    fmt,
    net::{
        IpAddr,
        SocketAddr, //
    }, //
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
    Instant,
    ListenManager,
    NextRun,
    PathError, //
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
        Spawner,
        Waker, //
    },
    gfp,
    time,
    Name,
    Net,
    Thread, //
};

/// How many requests may be waiting for an answer. DRBD has at most 31 peers.
const BACKLOG: u16 = 64;

/// Whether `address` is link-local, and does not say on which link.
fn lacks_scope(address: SocketAddr) -> bool {
    matches!(address, SocketAddr::V6(v6) if v6.ip().is_unicast_link_local() && v6.scope_id() == 0)
}

/// A path that takes the requests from its peer's address.
struct Subscriber {
    path: Arc<Path>,
    mailbox: Arc<Mailbox>,
}

impl Subscriber {
    /// A request comes from whichever port was free, and without a scope: that is the listener's.
    fn expects(&self, source: IpAddr) -> bool {
        source == self.path.drbd.peer.ip() && !self.mailbox.is_stopped()
    }

    /// Whether a listener on either node could confuse a request of `other` with a request of this
    /// path. That node would then close this path's working lane.
    fn collides_with(&self, other: &drbd::Path) -> bool {
        let (ours, mut local) = (&self.path.drbd, other.local);
        let shares_a_port =
            local.port() == ours.local.port() || other.peer.port() == ours.peer.port();
        local.set_port(ours.local.port());
        shares_a_port && local == ours.local && self.expects(other.peer.ip())
    }
}

#[derive(Default)]
struct Subscribers {
    all: KVec<Subscriber>,
    /// The device that a connector has last found the address on.
    device: Option<Name>,
}

#[pin_data]
struct Listener {
    net: Net,
    address: SocketAddr,
    job: Waker,
    #[pin]
    subscribers: Mutex<Subscribers>,
}

impl Listener {
    fn has_rival_of(&self, path: &drbd::Path) -> bool {
        let subscribers = &self.subscribers.lock().all;
        subscribers.iter().any(|other| other.collides_with(path))
    }
}

/// All listeners of the module.
#[pin_data]
pub(crate) struct Listeners {
    cm: Cm,
    spawner: Spawner,
    type_of_service: Option<u8>,
    #[pin]
    all: Mutex<KVec<Arc<Listener>>>,
}

impl Listeners {
    pub(super) fn new(
        thread: Thread,
        cm: Cm,
        spawner: Spawner,
        type_of_service: Option<u8>,
    ) -> Result<Arc<Self>> {
        let listeners = pin_init!(Self {
            cm,
            spawner,
            type_of_service,
            all <- new_mutex!(KVec::new(), "drbd_rdma::listeners"),
        });
        Arc::pin_init(listeners, gfp(thread)?)
    }

    pub(crate) fn count(&self) -> usize {
        self.all.lock().len()
    }

    /// Has the requests for `path` put into `mailbox`, by a new listener if there is none.
    pub(super) fn subscribe(
        self: &Arc<Self>,
        thread: Thread,
        net: &Net,
        path: &Arc<Path>,
        mailbox: &Arc<Mailbox>,
    ) -> Result<Subscription, PathError> {
        let address = path.drbd.local;
        if lacks_scope(address) {
            return Err(PathError::NoScope);
        }
        let mut all = self.all.lock();
        if all
            .iter()
            .any(|l| l.net == *net && l.has_rival_of(&path.drbd))
        {
            return Err(PathError::PeerClaimed);
        }
        let listener = match all.iter().find(|l| l.net == *net && l.address == address) {
            Some(listener) => listener.clone(),
            None => self
                .start(thread, net, address, &mut all)
                .map_err(error::of_call)?,
        };
        let mut subscribers = listener.subscribers.lock();
        let subscriber = Subscriber {
            path: path.clone(),
            mailbox: mailbox.clone(),
        };
        gfp(thread)
            .and_then(|flags| Ok(subscribers.all.push(subscriber, flags)?))
            .map_err(error::of_call)?;
        drop(subscribers);
        listener.job.wake();
        Ok(Subscription {
            listener,
            mailbox: mailbox.clone(),
        })
    }

    fn start(
        self: &Arc<Self>,
        thread: Thread,
        net: &Net,
        address: SocketAddr,
        all: &mut KVec<Arc<Listener>>,
    ) -> Result<Arc<Listener>> {
        all.reserve(1, gfp(thread)?)?;
        let reserved = self.spawner.reserve(thread)?;
        let job = reserved.waker();
        let listener = pin_init!(Listener {
            net: net.clone(),
            address,
            job,
            subscribers <- new_mutex!(Subscribers::default(), "drbd_rdma::subscribers"),
        });
        let listener = Arc::pin_init(listener, gfp(thread)?)?;
        let job = ListenerJob {
            state: proto::Listener::default(),
            listener: listener.clone(),
            listeners: self.clone(),
            strangers: Strangers {
                last: None,
                rate_limit: RateLimit::new(),
            },
        };
        reserved.start(thread, job)?;
        all.push_within_capacity(listener.clone())?;
        Ok(listener)
    }
}

/// A path's claim on its peer's requests. Dropping it takes a mutex.
pub(super) struct Subscription {
    listener: Arc<Listener>,
    mailbox: Arc<Mailbox>,
}

impl Subscription {
    /// Tells the listener which device has its address now. No event says when that moves.
    pub(super) fn found_on(&self, device: Name) {
        if self.listener.subscribers.lock().device.replace(device) != Some(device) {
            self.listener.job.wake();
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut subscribers = self.listener.subscribers.lock();
        (subscribers.all).retain(|subscriber| !Arc::ptr_eq(&subscriber.mailbox, &self.mailbox));
        self.listener.job.wake();
    }
}

/// An id that listens.
struct Bound {
    id: Id<Listening>,
    /// Its device, unless the address is a wildcard.
    device: Option<Name>,
}

/// Limits the log lines about requests that no path is waiting for.
struct Strangers {
    last: Option<IpAddr>,
    rate_limit: RateLimit,
}

impl Strangers {
    fn is_worth_a_line(&mut self, source: IpAddr) -> bool {
        self.last.replace(source) != Some(source) && self.rate_limit.allows()
    }
}

/// Binds a [`Listener`]'s ids, and hands out their requests, during one run of its job.
struct Port<'a> {
    thread: Thread,
    listener: &'a Arc<Listener>,
    listeners: &'a Listeners,
    strangers: &'a mut Strangers,
}

impl Port<'_> {
    fn dispatch(&mut self, request: Id<Requested>) {
        let Ok(source) = request.peer(self.thread).map(|peer| peer.ip()) else {
            return;
        };
        let subscribers = &self.listener.subscribers.lock().all;
        if let Some(subscriber) = subscribers
            .iter()
            .find(|subscriber| subscriber.expects(source))
        {
            return subscriber.mailbox.put_request(request);
        }
        // If every path is on its way out, the address may well be known, so we reject without a reason.
        let Some(first) = subscribers
            .iter()
            .find(|subscriber| !subscriber.mailbox.is_stopped())
        else {
            return;
        };
        request.reject(self.thread, &Greeting::UNKNOWN_ADDRESS.encode());

        if self.strangers.is_worth_a_line(source) {
            first.path.tag.say(Notice::UnknownAddress {
                source,
                local: self.listener.address,
                expected: &Peers(subscribers),
            });
        }
    }
}

impl ListenManager for Port<'_> {
    type Id = Bound;

    fn now(&self) -> Instant {
        Instant(time::now())
    }

    fn listen(&mut self) -> Result<Bound, PathError> {
        let Listener {
            net, address, job, ..
        } = &**self.listener;
        let id = (self.listeners.cm.bind(self.thread, net, *address)).map_err(error::of_bind)?;
        // On iWARP, what is accepted takes its type of service from here.
        if let Some(type_of_service) = self.listeners.type_of_service {
            (id.set_service_type(self.thread, type_of_service)).map_err(error::of_call)?;
        }
        let device = id.device(self.thread).ok().map(|device| device.name);
        self.listener.subscribers.lock().device = device;
        let id = id.listen(self.thread, BACKLOG).map_err(error::of_failure)?;
        id.set_waker(job);
        Ok(Bound { id, device })
    }

    fn is_obsolete(&self, Bound { device, .. }: &Bound) -> bool {
        let subscribers = self.listener.subscribers.lock();
        subscribers.all.is_empty() || (device.is_some() && *device != subscribers.device)
    }

    fn close(&mut self, bound: &Bound) {
        bound.id.close();
    }

    fn dispatch_request(&mut self, bound: &Bound) -> bool {
        let request = bound.id.next_request();
        request.map(|request| self.dispatch(request)).is_some()
    }

    fn is_released(&self, bound: &Bound) -> bool {
        bound.id.is_released()
    }

    fn leave_if_unwanted(&mut self) -> bool {
        let mut all = self.listeners.all.lock();
        let unwanted = self.listener.subscribers.lock().all.is_empty();
        if unwanted {
            all.retain(|listener| !Arc::ptr_eq(listener, self.listener));
        }
        unwanted
    }

    fn report(&mut self, error: PathError) {
        let subscribers = self.listener.subscribers.lock();
        (subscribers.all.iter()).for_each(|subscriber| subscriber.path.report(error));
    }
}

struct ListenerJob {
    state: proto::Listener<Bound>,
    listener: Arc<Listener>,
    listeners: Arc<Listeners>,
    strangers: Strangers,
}

impl Job for ListenerJob {
    fn run(&mut self, thread: Thread) -> Next {
        let mut port = Port {
            thread,
            listener: &self.listener,
            listeners: &self.listeners,
            strangers: &mut self.strangers,
        };
        match self.state.run(&mut port) {
            NextRun::Again => Next::Again,
            NextRun::At(due) => Next::After(due.since(port.now())),
            NextRun::Woken => Next::Woken,
            NextRun::Done => Next::Done,
        }
    }
}

/// Lists the addresses that some subscribers expect.
struct Peers<'a>(&'a [Subscriber]);

impl fmt::Display for Peers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .iter()
            .enumerate()
            .try_for_each(|(index, subscriber)| {
                let separator = if index == 0 { "" } else { " or " };
                write!(f, "{separator}{}", subscriber.path.drbd.peer.ip())
            })
    }
}
