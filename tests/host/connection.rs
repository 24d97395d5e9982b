// SPDX-License-Identifier: GPL-2.0-only

//! A connection, with the threads, locks and signals that a transport meets in DRBD.

use crate::{
    breach,
    c,
    packet::{
        ControlPacket,
        Header,
        ACK,
        HELLO,
        PING,
        PONG, //
    },
    spinlock::SpinLockBh,
    sys::{
        self,
        Pages,
        Thread, //
    },
    transport::{
        Path,
        Transport,
        CONTROL,
        DATA, //
    }, //
};
use core::{
    fmt,
    net::SocketAddrV4, //
};
use kernel::{
    new_condvar,
    new_mutex,
    prelude::*,
    static_lock_class,
    sync::{
        atomic::{
            Atomic,
            Full,
            Relaxed, //
        },
        rcu,
        Arc,
        CondVar,
        Mutex, //
    },
    time::msecs_to_jiffies, //
};

/// How many writes may be unacknowledged.
const DEPTH: u32 = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Closed,
    Connecting,
    Connected,
    Broken,
}

/// What starts afresh with each connect.
#[derive(Default)]
struct Progress {
    sent: u32,
    acknowledged: u32,
    ping_due: bool,
    ping_sent: bool,
    pong_due: bool,
    /// The part of a control packet that has come. Release 0.2.0 delivers such parts.
    partial: ([u8; 12], usize),
}

#[derive(Default)]
struct State {
    phase: Phase,
    wanted: bool,
    exiting: bool,
    threads: KVec<Thread<Connection>>,
    progress: Progress,
    /// Writes that were asked for and are not yet acknowledged.
    pending: u32,
    written: u64,
    verified: u64,
    connects: u64,
}

impl State {
    /// Ends the current connect. As in DRBD, the receiver and the sender get a signal.
    fn interrupt(&mut self) {
        if matches!(self.phase, Phase::Connecting | Phase::Connected) {
            self.phase = Phase::Broken;
            self.threads.iter().take(2).for_each(Thread::signal);
        }
    }

    fn may_write(&self) -> bool {
        let in_flight = self.progress.sent - self.progress.acknowledged;
        self.phase == Phase::Connected && in_flight < self.pending.min(DEPTH)
    }
}

#[pin_data]
pub(crate) struct Connection {
    pub(crate) transport: Transport,
    ping_interval: u32,
    ping_timeout: u32,
    /// Stands for DRBD's `conf_update`. The order is this, `data`, `control`.
    #[pin]
    paths: Mutex<KVec<Path>>,
    #[pin]
    data: Mutex<Pages>,
    #[pin]
    control: Mutex<Pages>,
    #[pin]
    state: SpinLockBh<State>,
    #[pin]
    changed: CondVar,
    charged: Atomic<isize>,
    in_control: Atomic<bool>,
    splits: Atomic<bool>,
}

impl Connection {
    /// Creates a connection with DRBD's default timeouts times `slowness`.
    pub(crate) fn new(slowness: u32) -> Result<Arc<Self>> {
        let mut conf = c::drbd_settings {
            name: *b"peer\0\0\0\0\0\0\0\0\0\0\0\0",
            sndbuf_size: 0,
            rcvbuf_size: 0,
            rdma_ctrl_sndbuf_size: 0,
            rdma_ctrl_rcvbuf_size: 0,
            timeout: 60 * slowness,
            ping_int: 10,
            ping_timeo: 5 * slowness,
            connect_int: 10,
            tls: 0,
        };
        let (ping_interval, ping_timeout) = (conf.ping_int * 1000, conf.ping_timeo * 100);
        let this = try_pin_init!(Self {
            transport: Transport::new()?,
            ping_interval,
            ping_timeout,
            paths <- new_mutex!(KVec::new()),
            data <- new_mutex!(Pages::new(0)?),
            control <- new_mutex!(Pages::new(0)?),
            state <- SpinLockBh::new(State::default(), c"standin::state", static_lock_class!()),
            changed <- new_condvar!(),
            charged: Atomic::new(0),
            in_control: Atomic::new(false),
            splits: Atomic::new(false),
        });
        let this = Arc::pin_init(this, GFP_KERNEL)?;
        // SAFETY: This is the first call, and `destroy` comes before the connection is dropped.
        unsafe { this.transport.init(Arc::as_ptr(&this).cast(), &mut conf) }?;
        Self::spawn(&this).inspect_err(|_| this.destroy())?;
        Ok(this)
    }

    fn spawn(this: &Arc<Self>) -> Result {
        let threads = KVec::with_capacity(3, GFP_KERNEL)?;
        this.state.lock().threads = threads;
        for (name, work) in [
            (c"standin_r", Self::receiver as fn(&Self)),
            (c"standin_s", Self::sender),
            (c"standin_p", Self::pinger),
        ] {
            let thread = Thread::spawn(name, work, this)?;
            this.state.lock().threads.push_within_capacity(thread)?;
        }
        Ok(())
    }

    pub(crate) fn destroy(&self) {
        self.set_wanted(false);
        let threads = self.update(|state| {
            state.exiting = true;
            core::mem::take(&mut state.threads)
        });
        drop(threads);
        self.close(c::drbd_tr_free_op::DESTROY_TRANSPORT);
        self.paths
            .lock()
            .drain_all()
            .for_each(|path| self.transport.remove_path(path));
    }

    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state.lock());
        self.changed.notify_all();
        result
    }

    /// Waits until `ready` has an answer, or the threads are to exit.
    fn wait<T>(&self, ready: impl Fn(&mut State) -> Option<T>) -> Option<T> {
        let mut state = self.state.lock();
        while !state.exiting {
            sys::flush_signals();
            if let Some(answer) = ready(&mut state) {
                return Some(answer);
            }
            let _ = self.changed.wait_interruptible(&mut state);
        }
        None
    }

    pub(crate) fn is_wanted(&self) -> bool {
        self.state.lock().phase == Phase::Connecting
    }

    pub(crate) fn set_wanted(&self, wanted: bool) {
        self.update(|state| {
            state.wanted = wanted;
            if !wanted {
                state.interrupt();
            }
        });
    }

    pub(crate) fn write(&self, count: u32) {
        self.update(|state| state.pending = state.pending.saturating_add(count));
    }

    pub(crate) fn add_path(&self, local: SocketAddrV4, peer: SocketAddrV4) -> Result {
        let mut paths = self.paths.lock();
        paths.reserve(1, GFP_KERNEL)?;
        Ok(paths.push_within_capacity(self.transport.add_path(local, peer)?)?)
    }

    pub(crate) fn remove_path(&self, local: SocketAddrV4, peer: SocketAddrV4) -> Result {
        let mut paths = self.paths.lock();
        let index = paths
            .iter()
            .position(|path| path.addresses == (local, peer))
            .ok_or(ENOENT)?;
        if !self.transport.may_remove_path(&paths[index]) {
            return Err(EBUSY);
        }
        self.transport.remove_path(paths.remove(index)?);
        Ok(())
    }

    pub(crate) fn charge(&self, bytes: usize) {
        self.charged.add(bytes as isize, Relaxed);
    }

    pub(crate) fn release(&self, mut pages: Pages) {
        let bytes = pages.bytes().len() as isize;
        if self.charged.fetch_add(-bytes, Relaxed) < bytes {
            breach("more pages were freed than allocated");
        }
    }

    fn close(&self, op: c::drbd_tr_free_op) {
        let _locks = (self.paths.lock(), self.data.lock(), self.control.lock());
        self.transport.free(op);
        self.update(|state| state.phase = Phase::Closed);
        if self.charged.load(Relaxed) != 0 {
            breach("pages are still in use after a close");
        }
    }

    /// From now on, an acknowledgement's header and payload are two sends, and the transport has to
    /// deliver the peer's packets whole.
    pub(crate) fn split_acknowledgements(&self) {
        self.splits.store(true, Relaxed);
    }

    fn send_control(&self, command: u16, number: u32) -> Result {
        let (bytes, len) = ControlPacket { command, number }.encode();
        let size = match self.splits.load(Relaxed) {
            true => ControlPacket::HEADER,
            false => len,
        };
        let mut buffer = self.control.lock();
        (bytes[..len].chunks(size))
            .try_for_each(|part| self.transport.send(CONTROL, &mut buffer, part, 0))
    }

    /// Connects, and receives until something goes wrong.
    fn serve(&self) -> Result {
        let prepared = {
            let _paths = self.paths.lock();
            self.transport.prepare_connect()
        };
        self.transport.flush_leftovers(&mut self.data.lock());
        let connected = prepared.and_then(|()| self.transport.connect());
        let paths = self.paths.lock();
        self.transport.finish_connect();
        drop(paths);
        let resolver =
            connected.inspect_err(|&error| self.state.lock().wanted &= error == EAGAIN)?;

        self.transport.flush_leftovers(&mut self.data.lock());
        self.transport
            .set_timeout(DATA, Some(4 * self.ping_timeout));
        self.transport
            .set_timeout(CONTROL, Some(self.ping_interval));
        self.transport.send(
            DATA,
            &mut self.data.lock(),
            Header::new(HELLO, resolver.into()).as_bytes(),
            0,
        )?;
        if self.receive_header(HELLO)?.number == u32::from(resolver) {
            breach("both nodes, or neither, resolve conflicts");
        }
        self.transport.set_timeout(DATA, None);
        self.update(|state| {
            (state.phase == Phase::Connecting)
                .then(|| (state.phase, state.connects) = (Phase::Connected, state.connects + 1))
        })
        .ok_or(EPIPE)?;

        (0..).try_for_each(|number| {
            self.receive_write(number)?;
            self.state.lock().verified += 1;
            self.send_control(ACK, number)
        })
    }

    fn receiver(&self) {
        let start = |state: &mut State| {
            state
                .wanted
                .then(|| (state.phase, state.progress) = (Phase::Connecting, Progress::default()))
        };
        while self.wait(start).is_some() {
            let _ = self.serve();
            self.update(State::interrupt);
            self.close(c::drbd_tr_free_op::CLOSE_CONNECTION);
            let mut state = self.state.lock();
            if state.wanted {
                sys::flush_signals();
                let _ = self
                    .changed
                    .wait_interruptible_timeout(&mut state, msecs_to_jiffies(1000));
            }
        }
    }

    fn sender(&self) {
        let next = || {
            let mut state = self.state.lock();
            state.may_write().then(|| {
                state.progress.sent += 1;
                state.progress.sent - 1
            })
        };
        while self.wait(|state| state.may_write().then_some(())).is_some() {
            let mut buffer = self.data.lock();
            self.transport.hint(c::drbd_tr_hints::CORK);
            if core::iter::from_fn(next)
                .try_for_each(|number| self.send_write(&mut buffer, number))
                .is_err()
            {
                self.update(State::interrupt);
            }
            self.transport.hint(c::drbd_tr_hints::UNCORK);
        }
    }

    fn pinger(&self) {
        let due = |State {
                       progress, phase, ..
                   }: &mut State| match *phase {
            Phase::Connected if core::mem::take(&mut progress.pong_due) => Some(PONG),
            Phase::Connected if core::mem::take(&mut progress.ping_due) => Some(PING),
            _ => None,
        };
        while let Some(kind) = self.wait(due) {
            if kind == PING {
                self.transport.set_timeout(CONTROL, Some(self.ping_timeout));
                self.state.lock().progress.ping_sent = true;
            }
            let _ = self.send_control(kind, 0);
        }
    }

    /// Handles a call from the transport's control side, which must come alone and before the close.
    fn control_call(&self, handle: impl FnOnce(&mut State)) {
        let _atomic = rcu::read_lock();
        if self.in_control.xchg(true, Full) {
            breach("control calls overlap");
        }
        self.update(|state| match state.phase {
            Phase::Closed => breach("a control call after the close"),
            Phase::Broken => {}
            _ => handle(state),
        });
        self.in_control.store(false, Relaxed);
    }

    pub(crate) fn control_event(&self, event: c::drbd_tr_event) {
        self.control_call(|state| match event {
            c::drbd_tr_event_TIMEOUT if !state.progress.ping_sent => state.progress.ping_due = true,
            _ => state.interrupt(),
        });
    }

    pub(crate) fn control_data(&self, bytes: &[u8]) {
        let mut answered = false;
        self.control_call(
            |State {
                 progress,
                 pending,
                 written,
                 ..
             }| {
                for &byte in bytes {
                    let (store, len) = &mut progress.partial;
                    store[*len] = byte;
                    *len += 1;
                    let Some(packet) = ControlPacket::decode(&store[..*len]) else {
                        if *len == store.len() {
                            *len = 0;
                            breach("a control packet is malformed");
                        }
                        continue;
                    };
                    *len = 0;
                    match packet.command {
                        ACK if packet.number == progress.acknowledged
                            && packet.number < progress.sent =>
                        {
                            progress.acknowledged += 1;
                            (*pending, *written) = (*pending - 1, *written + 1);
                        }
                        PING => progress.pong_due = true,
                        PONG => (progress.ping_sent, answered) = (false, true),
                        _ => breach("the control stream is out of step"),
                    }
                }
                if progress.partial.1 > 0 && self.splits.load(Relaxed) {
                    breach("a control packet is not whole");
                }
            },
        );
        if answered {
            self.transport
                .set_timeout(CONTROL, Some(self.ping_interval));
        }
    }

    pub(crate) fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let paths = self
            .paths
            .lock()
            .iter()
            .filter(|path| path.is_established())
            .count();
        let State {
            phase,
            pending,
            written,
            verified,
            connects,
            ..
        } = *self.state.lock();
        writeln!(
            f,
            "phase: {phase:?}\npaths_up: {paths}\nconnects: {connects}"
        )?;
        writeln!(
            f,
            "pending: {pending}\nwritten: {written}\nverified: {verified}"
        )
    }
}
