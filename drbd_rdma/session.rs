// SPDX-License-Identifier: GPL-2.0-only

//! A session: one DRBD connection, from a connect to the next close.
//!
//! Its [`State`] is behind one mutex, and whoever holds that posts whatever has become possible:
//! DRBD's senders (`writer`), its receiver (`reader`), and the session's own job (`poller`), which
//! collects completions, delivers the control stream and keeps time. All of them work on the
//! [`Traffic`], which exists from the moment that the first lane has joined.

mod alarm;
mod lane;
mod outbox;
mod poller;
mod reader;
mod traffic;
mod writer;

use crate::{
    attempt::{
        add_buffers,
        EARLY_BUFFERS, //
    },
    cause::Cause,
    connector::Mailbox,
    log::{
        Level,
        Tag, //
    },
    path::Path,
    Services, //
};
use alarm::{
    Alarm,
    Span, //
};
use core::{
    fmt,
    time::Duration, //
};
use drbd::{
    Control,
    Settings,
    Stats, //
};
use kernel::{
    new_condvar,
    new_mutex,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
        CondVar,
        CondVarTimeoutResult,
        Mutex, //
    }, //
};
use lane::Lane;
use poller::Poller;
use proto::{
    Buffers,
    DeviceLimits,
    Framing,
    Greeting,
    Identity,
    Peer,
    PerStream,
    Refusal,
    Sizes,
    Stream,
    Terms, //
};
use rdma::{
    Connection,
    Tuning, //
};
use reader::Reader;
use support::{
    compat::ECONNRESET,
    executor::Waker,
    gfp,
    time,
    Latch, //
};
use traffic::Traffic;

/// The longest that a close waits for accepted sends to reach the peer.
const LINGER: Duration = Duration::from_secs(3);

pub(crate) fn buffers(settings: &Settings) -> Buffers {
    Buffers {
        send: PerStream::new(settings.send_buffer, settings.control_send_buffer),
        receive: PerStream::new(settings.receive_buffer, settings.control_receive_buffer),
    }
}

/// Why a session has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    /// DRBD has closed it.
    Closed,
    ByPeer,
    Failed,
}

struct State {
    identity: Identity,
    traffic: Option<KBox<Traffic>>,
    /// DRBD is closing the session, and waits until this time for the logs to empty.
    closing: Option<Duration>,
    end: Option<End>,
    /// The poller has its timer set for the next tick.
    ticking: bool,
}

impl State {
    /// The traffic of a session that has not ended.
    fn live(&mut self) -> Result<&mut Traffic> {
        self.traffic
            .as_deref_mut()
            .filter(|_| self.end.is_none())
            .ok_or(ECONNRESET)
    }

    /// How the session has ended, once nothing more can arrive.
    fn outcome(&self) -> Option<End> {
        self.end.filter(|_| {
            self.traffic
                .as_ref()
                .is_none_or(|traffic| traffic.has_no_lanes())
        })
    }
}

/// What DRBD asks about where it cannot sleep.
struct Gauges {
    connected: Atomic<bool>,
    unread: Atomic<usize>,
    unacknowledged: Atomic<usize>,
    capacity: Atomic<usize>,
}

#[pin_data]
pub(crate) struct Session {
    pub(crate) settings: Settings,
    pub(crate) sizes: Sizes,
    pub(crate) tuning: Tuning,
    tag: Tag,
    control: Control,
    poller: Waker,
    gauges: Gauges,
    alarm: Alarm,
    /// DRBD has set the data stream's timeout, as it does under that stream's mutex, between
    /// emptying its send buffers and its handshake.
    in_use: Atomic<bool>,
    receive_timeout: Span,
    send_timeout: Span,
    #[pin]
    reader: Mutex<Reader>,
    #[pin]
    state: Mutex<State>,
    /// The first lane has joined, there is data to read, or nothing more can arrive.
    #[pin]
    readable: CondVar,
    /// A log has room, or the session has ended.
    #[pin]
    writable: CondVar,
    /// The session has ended, and its queue pairs have stopped.
    #[pin]
    finished: Latch,
}

impl Session {
    pub(crate) fn start(
        services: &Services,
        settings: &Settings,
        limits: DeviceLimits,
        control: Control,
    ) -> Result<Arc<Self>> {
        // A block must be a page for the receiver to pass it on.
        let large = services.extension && kernel::page::PAGE_SIZE == proto::BLOCK;
        let sizes = Sizes::new(buffers(settings), limits, large);
        let state = State {
            identity: Identity::new(support::random(), sizes.offer()),
            traffic: None,
            closing: None,
            end: None,
            ticking: false,
        };
        let job = services.io.reserve()?;
        let (poller, reader) = (job.waker(), Reader::new()?);
        let session = pin_init!(Self {
            settings: *settings,
            sizes,
            tuning: Tuning {
                type_of_service: services.type_of_service,
                // A lost ping must be sent again, twice if need be, before DRBD gives up on it.
                ack_timeout: (settings.ping_timeout / 3).max(Duration::from_millis(70)),
            },
            tag: Tag::new(settings),
            control,
            poller,
            gauges: Gauges {
                connected: Atomic::new(false),
                unread: Atomic::new(0),
                unacknowledged: Atomic::new(0),
                capacity: Atomic::new(0),
            },
            alarm: Alarm::new(),
            in_use: Atomic::new(false),
            receive_timeout: Span::new(None),
            send_timeout: Span::new(Some(settings.timeout)),
            reader <- new_mutex!(reader, "drbd_rdma::reader"),
            state <- new_mutex!(state, "drbd_rdma::state"),
            readable <- new_condvar!(),
            writable <- new_condvar!(),
            finished <- Latch::new(),
        });
        let session = Arc::pin_init(session, gfp()?)?;
        job.start(Poller::new(session.clone()))?;
        Ok(session)
    }

    /// How long each phase of an attempt may take.
    pub(crate) fn patience(&self) -> Duration {
        (self.settings.ping_timeout * 4).max(Duration::from_secs(2))
    }

    pub(crate) fn identity(&self) -> Identity {
        self.state.lock().identity.clone()
    }

    pub(crate) fn greet(&self, refusal: Option<Refusal>) -> Greeting {
        self.state.lock().identity.greet(refusal)
    }

    /// Makes a lane of a new connection. Its loss will be posted to `mailbox`.
    pub(crate) fn join(
        &self,
        connection: Connection,
        theirs: Option<&Greeting>,
        dialled: bool,
        path: &Arc<Path>,
        mailbox: &Arc<Mailbox>,
    ) -> Result<Terms, Cause> {
        // Memory is allocated first, so that I/O on other lanes does not wait for it.
        let identity = self.identity();
        let plan = self.sizes.plan(&identity.agree(theirs, dialled)?);
        add_buffers(&connection, plan.framing, plan.buffers() - EARLY_BUFFERS)?;
        connection.set_waker(&self.poller);
        let lane =
            Lane::new(connection, &plan, path.clone(), mailbox.clone()).map_err(Cause::Error)?;
        let traffic = identity
            .terms()
            .is_none()
            .then(|| Traffic::new(plan))
            .transpose()
            .map_err(Cause::Error)?;

        let mut state = self.state.lock();
        if state.end.is_some() || state.closing.is_some() {
            return Err(Cause::Closed);
        }
        let terms = state.identity.agree(theirs, dialled)?;
        if state.traffic.is_none() {
            state.identity.settle(terms);
            state.traffic = traffic;
            self.gauges.connected.store(true, Relaxed);
            self.gauges.capacity.store(
                plan.log.data * plan.framing.blocks() * proto::BLOCK,
                Relaxed,
            );
            self.explain_limits(terms.framing);
        }
        state.live().map_err(|_| Cause::Closed)?.add_lane(lane)?;
        self.poller.wake();
        self.readable.notify_all();
        Ok(terms)
    }

    fn explain_limits(&self, framing: Framing) {
        let Settings {
            send_buffer,
            receive_buffer,
            ..
        } = self.settings;
        for (option, asked) in [
            ("sndbuf-size", send_buffer),
            ("rcvbuf-size", receive_buffer),
        ] {
            if let Some(used) = self.sizes.limit(asked, framing) {
                let end = if used < asked as usize {
                    "most"
                } else {
                    "least"
                };
                self.tag.say(
                    Level::Info,
                    format_args!("using {} KiB for {option} {asked}: that is the {end} for this peer and device", used / 1024),
                );
            }
        }
    }

    /// Waits for the first lane. A signal, the session's end and `should_abort` give `EAGAIN`.
    pub(crate) fn wait_until_joined(&self, should_abort: impl Fn() -> bool) -> Result<Terms> {
        let second = time::to_jiffies(Duration::from_secs(1));
        let mut state = self.state.lock();
        while state.end.is_none() {
            if let Some(terms) = state.identity.terms() {
                return Ok(terms);
            }
            let waited = self.readable.wait_interruptible_timeout(&mut state, second);
            if should_abort() || matches!(waited, CondVarTimeoutResult::Signal { .. }) {
                break;
            }
        }
        Err(EAGAIN)
    }

    /// Closes the lane of the connector with this mailbox.
    pub(crate) fn close_lane(&self, mailbox: &Arc<Mailbox>, cause: Cause) {
        if let Ok(traffic) = self.state.lock().live() {
            traffic.close_lane_of(mailbox, cause);
        }
    }

    /// Does the same when the lane's sends have completed, because its path is being removed.
    pub(crate) fn dismiss_lane(&self, mailbox: &Arc<Mailbox>) {
        if let Ok(traffic) = self.state.lock().live() {
            traffic.dismiss_lane_of(mailbox);
        }
        self.poller.wake();
    }

    /// The peer has rejected a request with this greeting.
    pub(crate) fn refused_by(&self, theirs: &Greeting) {
        let mut state = self.state.lock();
        if state.identity.is_outlived_by(theirs)
            && state.live().is_ok_and(|traffic| !traffic.is_moving(1))
        {
            self.end(&mut state, End::ByPeer);
        }
    }

    /// Has DRBD start over with fresh settings and sizes, unless that would break a connection.
    pub(crate) fn restart_unless_joined(&self) -> bool {
        let mut state = self.state.lock();
        let restart = state.traffic.is_none();
        if restart {
            self.end(&mut state, End::Failed);
        }
        restart
    }

    fn end(&self, state: &mut State, end: End) {
        state.end.get_or_insert(end);
        self.gauges.connected.store(false, Relaxed);
        if let Some(traffic) = &mut state.traffic {
            traffic.close_lanes();
        }
        self.writable.notify_all();
        self.poller.wake();
    }

    /// Posts what can be posted, and has the poller keep time if that leaves anything to watch.
    fn pump(&self, state: &mut State) {
        if self.post(state) && !core::mem::replace(&mut state.ticking, true) {
            self.poller.wake();
        }
    }

    /// Posts what can be posted, updates the gauges, and tells whether there is anything to watch.
    fn post(&self, state: &mut State) -> bool {
        let Some(traffic) = &mut state.traffic else {
            return false;
        };
        traffic.pump();
        self.gauges.unread.store(traffic.unread(), Relaxed);
        self.gauges
            .unacknowledged
            .store(traffic.unacknowledged(), Relaxed);
        !traffic.is_idle() && state.end.is_none()
    }

    /// Sends what has been accepted, if the peer is there to take it, and disconnects.
    pub(crate) fn close(&self) {
        let mut state = self.state.lock();
        state.closing = Some(time::now() + LINGER);
        if let Ok(traffic) = state.live() {
            traffic.flush();
        }
        drop(state);
        self.poller.wake();
        // Nothing depends on the wait but order: whatever is left holds its own references.
        self.finished.wait(2 * LINGER);
    }

    pub(crate) fn is_over(&self) -> bool {
        self.state.lock().end.is_some()
    }

    /// This does not sleep.
    pub(crate) fn is_connected(&self) -> bool {
        self.gauges.connected.load(Relaxed)
    }

    /// This does not sleep.
    pub(crate) fn stats(&self) -> Stats {
        Stats {
            unread: self.gauges.unread.load(Relaxed),
            unacknowledged: self.gauges.unacknowledged.load(Relaxed),
            capacity: self.gauges.capacity.load(Relaxed),
        }
    }

    /// This does not sleep.
    pub(crate) fn set_timeout(&self, stream: Stream, timeout: Option<Duration>) {
        match stream {
            Stream::Data => {
                self.receive_timeout.set(timeout);
                self.in_use.store(true, Relaxed);
            }
            Stream::Control => {
                self.alarm.set(timeout);
                self.poller.wake();
            }
        }
    }

    pub(crate) fn set_send_timeout(&self, timeout: Duration) {
        self.send_timeout.set(Some(timeout));
    }

    /// Writes the session's part of the debugfs file.
    pub(crate) fn show(&self, out: &mut dyn fmt::Write) -> fmt::Result {
        let Some(terms) = self.state.lock().identity.terms() else {
            return Ok(());
        };
        let (peer, features) = match (terms.peer, terms.framing) {
            (Peer::C, _) => ("c", "none"),
            (_, Framing::Plain) => ("rust", "failover"),
            (_, Framing::Large(_)) => ("rust", "failover,large-messages"),
        };
        writeln!(out, "peer_implementation: {peer}\nfeatures: {features}")?;
        writeln!(
            out,
            "resolver: {}",
            if terms.resolver { "yes" } else { "no" }
        )
    }

    /// Writes what the debugfs file says about a path's lane.
    pub(crate) fn show_lane(&self, path: &Arc<Path>, out: &mut dyn fmt::Write) -> fmt::Result {
        let credits = self
            .state
            .lock()
            .traffic
            .as_ref()
            .and_then(|traffic| traffic.credits_of(path));
        let Some((ours, theirs)) = credits else {
            return Ok(());
        };
        writeln!(
            out,
            "data_credits: {}\ncontrol_credits: {}",
            ours.data, ours.control
        )?;
        writeln!(
            out,
            "peer_data_credits: {}\npeer_control_credits: {}",
            theirs.data, theirs.control
        )
    }
}
