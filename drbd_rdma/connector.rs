// SPDX-License-Identifier: GPL-2.0-only

//! The job that gets a path a lane, and another whenever that is lost.

use crate::{
    attempt::{
        Attempt,
        Step, //
    },
    cause::Cause,
    listener::Subscription,
    log::Level,
    path::Path,
    session::Session,
    Services, //
};
use core::time::Duration;
use drbd::Event;
use kernel::{
    new_spinlock,
    prelude::*,
    sync::{
        Arc,
        SpinLock, //
    }, //
};
use proto::{
    Due,
    Framing,
    Greeting,
    Pace,
    Peer,
    Refusal, //
};
use rdma::{
    state::Requested,
    Connection,
    Id, //
};
use support::{
    executor::{
        Job,
        Next,
        Waker, //
    },
    gfp,
    time,
    Net, //
};

/// The longest pause while the rest of the connection is up, or when trying again costs nothing.
const SHORT_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Mail {
    stopped: bool,
    request: Option<Id<Requested>>,
    lost: Option<Cause>,
}

/// How others reach a connector. None of this sleeps.
#[pin_data]
pub(crate) struct Mailbox {
    waker: Waker,
    #[pin]
    mail: SpinLock<Mail>,
}

impl Mailbox {
    fn post(&self, change: impl FnOnce(&mut Mail)) {
        change(&mut self.mail.lock());
        self.waker.wake();
    }

    /// A request from the peer. It replaces, and so rejects, one that is still waiting.
    pub(crate) fn post_request(&self, request: Id<Requested>) {
        self.post(|mail| mail.request = (!mail.stopped).then_some(request));
    }

    /// The session has dropped the path's lane.
    pub(crate) fn post_loss(&self, cause: Cause) {
        self.post(|mail| mail.lost = Some(cause));
    }

    pub(crate) fn stop(&self) {
        self.post(|mail| (mail.stopped, mail.request) = (true, None));
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.mail.lock().stopped
    }
}

pub(crate) struct Connector {
    services: Services,
    net: Net,
    session: Arc<Session>,
    path: Arc<Path>,
    mailbox: Arc<Mailbox>,
    subscription: Option<Subscription>,
    machine: proto::Path,
    attempt: Option<Attempt>,
}

impl Connector {
    /// Starts a path. It goes on until the path is handed to someone else.
    pub(crate) fn start(
        services: &Services,
        net: Net,
        session: &Arc<Session>,
        path: &Arc<Path>,
    ) -> Result {
        let job = services.setup.reserve()?;
        let waker = job.waker();
        let mailbox = pin_init!(Mailbox {
            waker,
            mail <- new_spinlock!(Mail::default(), "drbd_rdma::mail"),
        });
        let mailbox = Arc::pin_init(mailbox, gfp()?)?;
        path.hand_to(Some(mailbox.clone()));
        let connector = Self {
            services: services.clone(),
            net,
            session: session.clone(),
            path: path.clone(),
            mailbox,
            subscription: None,
            machine: proto::Path::default(),
            attempt: None,
        };
        job.start(connector).inspect_err(|_| path.hand_to(None))
    }

    fn pace(&self) -> Pace {
        Pace {
            patience: self.session.patience(),
            longest_pause: self.session.settings.connect_interval,
        }
    }

    /// However an attempt or a lane ends, it ends here.
    fn fail(&mut self, cause: Cause) {
        self.attempt = None;
        self.path.trace(Event::Fail, format_args!("{cause}"));
        self.path.report(cause);
        self.path.set_up(&self.mailbox, false);
        let mut pace = self.pace();
        if cause.is_local() || self.session.is_connected() {
            pace.longest_pause = pace.longest_pause.min(SHORT_PAUSE);
        }
        self.machine
            .failed(time::now(), pace, support::random() as u8);
    }

    fn dial(&mut self, waker: &Waker) -> Result<(), Cause> {
        let Self {
            services,
            net,
            session,
            path,
            mailbox,
            ..
        } = self;
        path.counters.attempts.add(1);
        let number = path.counters.attempts.get();
        path.trace(Event::Dial, format_args!("attempt {number}"));
        let subscription = match &mut self.subscription {
            Some(subscription) => subscription,
            none => none.insert(Subscription::new(services, net, path, mailbox)?),
        };
        let (attempt, device) = Attempt::dial(&services.cm, net, session, path, waker)?;
        device.inspect(|&device| subscription.found_on(device));
        self.attempt = Some(attempt);
        Ok(())
    }

    /// Decides on a request. If it is to be accepted, this returns its greeting and framing.
    fn judge(&mut self, request: &Id<Requested>) -> Result<(Option<Greeting>, Framing), Cause> {
        let theirs = Greeting::decode_offer(&request.private_data())?;
        request.status().map_err(|_| Refusal::Busy)?;
        let identity = self.session.identity();
        if self.machine.is_superseded_by(&identity, theirs.as_ref()) {
            self.session.close_lane(&self.mailbox, Cause::Superseded);
        }
        let ours = request.explain(request.port_mtu())?;
        let device = request.explain(request.device())?;
        if let Some(theirs) = device.path_mtu.filter(|&theirs| theirs > ours) {
            return Err(Cause::Mtu { theirs, ours });
        }
        let terms = self
            .machine
            .requested(&identity, theirs.as_ref(), time::now(), self.pace())?;
        Ok((theirs, terms.framing))
    }

    fn answer(&mut self, request: Id<Requested>, waker: &Waker) -> Result<(), Cause> {
        match self.judge(&request) {
            Ok((theirs, framing)) => {
                // Our own attempt has to go first: the peer must never see both succeed.
                self.attempt = None;
                request.set_waker(waker);
                self.attempt = Some(Attempt::answer(
                    request,
                    theirs,
                    framing,
                    &self.session,
                    &self.path,
                )?);
            }
            Err(cause) => {
                let refusal = match cause {
                    Cause::Refused(refusal) => refusal,
                    Cause::Mtu { .. } => Refusal::Mtu,
                    _ => Refusal::Busy,
                };
                request.reject(&self.session.greet(Some(refusal)).encode());
                self.path.report(cause);
            }
        }
        Ok(())
    }

    fn join(
        &mut self,
        connection: Connection,
        theirs: Option<Greeting>,
        dialled: bool,
    ) -> Result<(), Cause> {
        let device = connection.explain(connection.device())?;
        let terms = self.session.join(
            connection,
            theirs.as_ref(),
            dialled,
            &self.path,
            &self.mailbox,
        )?;
        self.machine.established(theirs.as_ref());
        self.path.counters.connects.add(1);
        self.path.set_up(&self.mailbox, true);
        let how = match (terms.peer, terms.framing) {
            (Peer::C, _) => "the peer runs the C transport",
            (_, Framing::Plain) => "with failover and plain messages",
            (_, Framing::Large(_)) => "with failover and large messages",
        };
        let announce = |news| {
            self.path.trace(Event::Up, news);
            self.path.say(Level::Info, news);
        };
        announce(format_args!("up on {}, {how}", device.name));
        Ok(())
    }

    fn advance(&mut self) -> Result<(), Cause> {
        let Some(attempt) = self.attempt.take() else {
            return Ok(());
        };
        match attempt.advance(&self.session)? {
            Step::Waiting(attempt) => self.attempt = Some(attempt),
            Step::Routed(id) => {
                self.attempt = Some(Attempt::call(id, &self.session, &self.path)?);
                self.machine.calling(time::now(), self.pace());
            }
            Step::Established {
                connection,
                theirs,
                dialled,
            } => self.join(connection, theirs, dialled)?,
        }
        Ok(())
    }

    fn step(&mut self, waker: &Waker) -> Result<Next, Cause> {
        let lost = self.mailbox.mail.lock().lost.take();
        lost.map_or(Ok(()), Err)?;
        if self.session.is_over() {
            (self.attempt, self.subscription) = (None, None);
            return Ok(Next::Woken);
        }
        self.advance()?;
        let request = self.mailbox.mail.lock().request.take();
        if let Some(request) = request {
            self.answer(request, waker)?;
        }
        match self.machine.poll(time::now(), self.pace()) {
            Due::Dial => self.dial(waker).map(|()| Next::Again),
            Due::GiveUp => Err(self
                .attempt
                .as_ref()
                .map_or(Cause::Closed, Attempt::overdue)),
            Due::Wait(span) => Ok(span.map_or(Next::Woken, Next::After)),
        }
    }
}

impl Job for Connector {
    fn run(&mut self, waker: &Waker) -> Next {
        if self.mailbox.is_stopped() {
            self.session.dismiss_lane(&self.mailbox);
            return Next::Done;
        }
        self.step(waker).unwrap_or_else(|cause| {
            self.fail(cause);
            Next::Again
        })
    }
}
