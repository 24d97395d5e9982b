// SPDX-License-Identifier: GPL-2.0-only

//! A session behind its lock, with what the threads that share it wait on.

use super::{
    memory::Kernel,
    timeouts::{
        AtomicDuration,
        IdleTimer, //
    }, //
};
use crate::{
    diagnostics::{
        counters::Counter,
        debugfs::LaneSnapshot,
        log::Tag,
        messages::Notice, //
    },
    error::to_kernel,
    path::Path, //
};
use core::{
    ops::{
        Deref,
        DerefMut, //
    },
    time::Duration, //
};
use drbd::{
    Settings,
    Stats, //
};
use kernel::{
    new_condvar,
    new_mutex,
    page::PAGE_SIZE,
    prelude::*,
    static_lock_class,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        lock::Guard,
        Arc,
        CondVar,
        CondVarTimeoutResult,
        Mutex, //
    },
    time::Jiffies, //
};
use proto::{
    timeouts,
    Config,
    Instant,
    Occupancy,
    Protocol,
    Reader,
    Sizes,
    Stream,
    Terms,
    Wakeups, //
};
use support::{
    executor::Waker,
    gfp,
    time,
    SpinLockBh,
    SpinLockBhBackend,
    Thread,
    TimedCompletion, //
};

pub(crate) type Session = proto::Session<Kernel>;

/// Who waits for the session.
#[derive(Clone, Copy)]
pub(super) enum Waiter {
    /// It waits until the session is connected, there is data to read, or nothing more can arrive.
    Reader,
    /// It waits until there is room to write, or the session has ended.
    Writer,
}

/// What the lock protects: the session, and how many of each [`Waiter`] sleep.
pub(crate) struct Protected {
    session: Session,
    readers: usize,
    writers: usize,
    /// What the [`Gauges`] hold.
    published: (bool, Occupancy),
}

impl Protected {
    fn sleepers(&mut self, waiter: Waiter) -> &mut usize {
        match waiter {
            Waiter::Reader => &mut self.readers,
            Waiter::Writer => &mut self.writers,
        }
    }
}

impl Deref for Protected {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl DerefMut for Protected {
    fn deref_mut(&mut self) -> &mut Session {
        &mut self.session
    }
}

/// The session, while it is locked.
pub(crate) type Locked<'a> = Guard<'a, Protected, SpinLockBhBackend>;

/// Copies of what is read with interrupts off, where the session's lock cannot be taken.
/// [`SharedSession::with`] updates them.
struct Gauges {
    connected: Atomic<bool>,
    unread: Atomic<usize>,
    unacknowledged: Atomic<usize>,
    capacity: Atomic<usize>,
}

impl Gauges {
    fn set(&self, (connected, occupancy): (bool, Occupancy)) {
        self.connected.store(connected, Relaxed);
        self.unread.store(occupancy.unread, Relaxed);
        self.unacknowledged.store(occupancy.unacknowledged, Relaxed);
        self.capacity.store(occupancy.capacity, Relaxed);
    }
}

#[pin_data]
pub(crate) struct SharedSession {
    /// DRBD's settings when the session started.
    pub(crate) settings: Settings,
    /// The sizes that the session has made of them.
    pub(crate) sizes: Sizes,
    pub(crate) poller: Waker,
    /// For how long DRBD has slept in allocations, because it was over `max-buffers`.
    pub(crate) throttled_ms: Counter,
    gauges: Gauges,
    pub(super) idle_timer: IdleTimer,
    /// DRBD's handshake has begun. Any earlier send is left over from the last connection.
    ///
    /// The sign is that DRBD sets the data stream's timeout. It does that under the stream's mutex,
    /// after it has emptied its send buffers.
    pub(super) handshake_begun: Atomic<bool>,
    pub(super) receive_timeout: AtomicDuration,
    pub(super) send_timeout: AtomicDuration,
    #[pin]
    pub(super) reader: Mutex<Reader<Kernel>>,
    #[pin]
    session: SpinLockBh<Protected>,
    #[pin]
    pub(super) readable: CondVar,
    #[pin]
    writable: CondVar,
    /// The session has ended, and its queue pairs have stopped.
    #[pin]
    pub(super) finished: TimedCompletion,
}

impl SharedSession {
    pub(super) fn new(
        thread: Thread,
        settings: &Settings,
        config: Config,
        poller: Waker,
    ) -> Result<Arc<Self>> {
        let reader = Reader::new(&Kernel, PAGE_SIZE).map_err(to_kernel)?;
        let session = Protected {
            session: Session::new(config, support::random()),
            readers: 0,
            writers: 0,
            published: Default::default(),
        };
        let this = pin_init!(Self {
            settings: *settings,
            sizes: config.sizes,
            poller,
            throttled_ms: Counter::default(),
            gauges: Gauges {
                connected: Atomic::new(false),
                unread: Atomic::new(0),
                unacknowledged: Atomic::new(0),
                capacity: Atomic::new(0),
            },
            idle_timer: IdleTimer::new(),
            handshake_begun: Atomic::new(false),
            receive_timeout: AtomicDuration::new(None),
            send_timeout: AtomicDuration::new(Some(settings.timeout)),
            reader <- new_mutex!(reader, "drbd_rdma::reader"),
            session <- SpinLockBh::new(session, c"drbd_rdma::session", static_lock_class!()),
            readable <- new_condvar!(),
            writable <- new_condvar!(),
            finished <- TimedCompletion::new(),
        });
        Arc::pin_init(this, gfp(thread)?)
    }

    /// Runs `f`, which must not sleep, with the session locked. Then wakes the threads that the session
    /// asks for.
    pub(crate) fn with<T>(&self, f: impl FnOnce(&mut Locked<'_>) -> T) -> T {
        let mut session = self.session.lock();
        let result = f(&mut session);
        let wakeups = self.publish(&mut session);
        // Whoever is woken wants the lock.
        drop(session);
        self.wake(wakeups);
        result
    }

    /// Waits inside [`Self::with`]. What has been done so far takes effect first.
    pub(super) fn wait(
        &self,
        waiter: Waiter,
        session: &mut Locked<'_>,
        limit: Jiffies,
    ) -> CondVarTimeoutResult {
        self.wake(self.publish(session));
        let condition = match waiter {
            Waiter::Reader => &self.readable,
            Waiter::Writer => &self.writable,
        };
        *session.sleepers(waiter) += 1;
        let result = condition.wait_interruptible_timeout(session, limit);
        *session.sleepers(waiter) -= 1;
        result
    }

    fn publish(&self, session: &mut Protected) -> Wakeups {
        let current = (session.is_connected(), session.occupancy());
        if session.published != current {
            session.published = current;
            self.gauges.set(current);
        }
        let mut wakeups = session.take_wakeups();
        wakeups.reader &= session.readers > 0;
        wakeups.writers &= session.writers > 0;
        // The poller is woken under the lock. It then runs as soon as the lock is released, and needs no
        // thread to start it.
        if wakeups.poller {
            self.poller.wake();
        }
        wakeups
    }

    fn wake(&self, wakeups: Wakeups) {
        if wakeups.reader {
            self.readable.notify_all();
        }
        if wakeups.writers {
            self.writable.notify_all();
        }
    }

    /// Waits for the peer's first message. A signal, the session's end and `should_abort` give `EAGAIN`.
    pub(crate) fn wait_until_connected(&self, should_abort: impl Fn() -> bool) -> Result<Terms> {
        // Nothing wakes us when `should_abort` becomes true, so we look once a second.
        let second = time::to_jiffies(Duration::from_secs(1));
        loop {
            let joined = self.with(|session| match session.final_terms() {
                _ if session.is_over() => Err(EAGAIN),
                Some(terms) => Ok(Some(terms)),
                None => match self.wait(Waiter::Reader, session, second) {
                    CondVarTimeoutResult::Signal { .. } => Err(EAGAIN),
                    _ => Ok(None),
                },
            })?;
            match joined {
                Some(terms) => return Ok(terms),
                None if should_abort() => return Err(EAGAIN),
                None => {}
            }
        }
    }

    /// Sends what has been accepted, while the peer acknowledges it, and disconnects.
    ///
    /// This returns only when every queue pair has stopped, however long a device takes over that.
    /// Until then the device may read DRBD's pages, which DRBD releases next.
    pub(crate) fn close(&self, thread: Thread) {
        self.with(|session| session.close(Instant(time::now())));
        if !self.finished.wait(thread, timeouts::SLOW_CLOSE) {
            Tag::new(&self.settings).say(Notice::SlowClose);
            while !self.finished.wait(thread, timeouts::SLOW_CLOSE) {}
        }
    }

    pub(crate) fn is_over(&self) -> bool {
        self.session.lock().is_over()
    }

    pub(crate) fn terms(&self) -> Option<Terms> {
        self.session.lock().final_terms()
    }

    /// The path's lane, if it has one.
    pub(crate) fn lane_of(&self, thread: Thread, path: &Arc<Path>) -> Option<LaneSnapshot> {
        let (figures, connection) = self.with(|session| {
            let mut lanes = session.lanes();
            let lane = lanes.find(|lane| Arc::ptr_eq(&lane.link.path, path))?;
            Some((lane.figures, lane.link.connection.clone()))
        })?;
        Some(LaneSnapshot {
            figures,
            device: connection.device(thread).ok(),
            type_of_service: connection.type_of_service(thread),
        })
    }

    /// Whether a send could succeed. This does not sleep.
    pub(crate) fn takes_sends(&self) -> bool {
        self.handshake_begun.load(Relaxed) && self.gauges.connected.load(Relaxed)
    }

    /// How full the data stream's buffers are. This does not sleep.
    pub(crate) fn stats(&self) -> Stats {
        Stats {
            unread: self.gauges.unread.load(Relaxed),
            unacknowledged: self.gauges.unacknowledged.load(Relaxed),
            capacity: self.gauges.capacity.load(Relaxed),
        }
    }

    /// Limits receives of data, or restarts the control stream's idle timer. This does not sleep.
    pub(crate) fn set_timeout(&self, stream: Stream, timeout: Option<Duration>) {
        match stream {
            Stream::Data => {
                self.receive_timeout.set(timeout);
                self.handshake_begun.store(true, Relaxed);
            }
            Stream::Control => {
                self.idle_timer.set(timeout);
                self.poller.wake();
            }
        }
    }

    /// What [`Self::set_timeout`] has last set. This does not sleep.
    pub(crate) fn timeout(&self, stream: Stream) -> Option<Duration> {
        match stream {
            Stream::Data => self.receive_timeout.get(),
            Stream::Control => self.idle_timer.timeout(),
        }
    }

    /// Logs each buffer setting that is out of range for this protocol.
    pub(crate) fn report_buffer_limits(&self, protocol: Protocol) {
        let options = [
            ("sndbuf-size", self.settings.send_buffer),
            ("rcvbuf-size", self.settings.receive_buffer),
        ];
        for ((option, asked), limit) in options.into_iter().zip(self.sizes.limits(protocol)) {
            if let Some(used) = limit {
                Tag::new(&self.settings).say(Notice::BufferLimit {
                    option,
                    asked,
                    used,
                });
            }
        }
    }

    /// Sets how long a send waits for room before DRBD is asked whether to go on.
    pub(crate) fn set_send_timeout(&self, timeout: Duration) {
        self.send_timeout.set(Some(timeout));
    }
}
