// SPDX-License-Identifier: GPL-2.0-only

//! What an id's handle, its C callbacks and its reaper have in common.

use crate::{
    c,
    channel::queues::{
        Completions,
        Queues, //
    },
    cm::{
        id::state::Requested,
        reaper::Reaper, //
    },
    Failure,
    Id,
    PrivateData, //
};
use core::ptr::NonNull;
use kernel::{
    new_mutex,
    prelude::*,
    static_lock_class,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
        Mutex, //
    }, //
};
use support::{
    compat::{
        SpinLockIrq,
        ENOTCONN,
        ESHUTDOWN, //
    },
    executor::{
        Spawner,
        Waker, //
    },
    gfp,
    Deque,
    SpinLockBh, //
};

/// A `struct rdma_cm_id`.
#[derive(Clone, Copy)]
pub(crate) struct RawId(pub(crate) NonNull<c::rdma_cm_id>);

// SAFETY: An id is not tied to a task.
unsafe impl Send for RawId {}

/// The last step that the connection manager has reported. An id only moves forward.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Progress {
    #[default]
    None,
    AddrResolved,
    RouteResolved,
    Established,
}

/// The sum of an id's events. Being a summary, it cannot overflow.
///
/// It holds no caller's type, and nothing in it sleeps when dropped.
#[derive(Default)]
pub(crate) struct Events {
    pub(crate) id: Option<RawId>,
    pub(crate) progress: Progress,
    /// Once set, this never changes, and the reaper is on its way.
    pub(crate) failure: Option<Failure>,
    pub(crate) released: bool,
    /// It stands for a request that the owner has accepted.
    pub(crate) accepted: bool,
    /// A message has come before the end of that handshake, and the core has yet to be told.
    overtaken: bool,
    pub(crate) private_data: PrivateData,
    pub(crate) waker: Option<Waker>,
    /// A listener's requests that have not been claimed.
    pub(crate) requests: Deque<Id<Requested>>,
    /// How many more of a listener's requests may be neither accepted nor released.
    pub(crate) backlog: usize,
    /// The listener against whose backlog this id counts.
    pub(crate) listener: Option<Arc<Shared>>,
}

impl Events {
    pub(crate) fn wake(&self) {
        if let Some(waker) = &self.waker {
            waker.wake();
        }
    }
}

/// What carries the messages.
#[derive(Default)]
pub(crate) struct Resources {
    pub(crate) queues: Option<Queues>,
    pub(crate) completions: Completions,
}

/// # Invariants
///
/// - An id in `events` is valid, and its context is this `Shared`. Only the reaper takes it out,
///   with the gate held and after a failure is set. So it stays valid for whoever holds the gate.
/// - The reaper holds a reference from before there is an id until `rdma_destroy_id` has returned.
///   So the context is valid in every callback.
/// - Queues are only put in by a call that has entered the gate before any failure. Only the reaper
///   takes them out, after passing the gate, and it drops them before the id. Whatever is left does
///   not sleep on drop.
#[pin_data]
pub(crate) struct Shared {
    #[pin]
    pub(crate) gate: Mutex<()>,
    #[pin]
    pub(crate) channel: SpinLockBh<Resources>,
    #[pin]
    pub(crate) events: SpinLockIrq<Events>,
    pub(crate) spawner: Spawner,
    reaper: Waker,
    /// Whether `events` has a failure. This and the next field are only written under that lock. The
    /// data path reads them without it.
    has_failed: Atomic<bool>,
    /// At its last event, the port was down or had lost the local address.
    pub(crate) port_is_down: Atomic<bool>,
    /// A completion has been signalled since the last poll began, or that poll has left some.
    pub(crate) has_completions: Atomic<bool>,
}

impl Shared {
    /// Makes the state for an id to come, and starts its reaper.
    pub(crate) fn new(spawner: &Spawner, waker: Option<Waker>) -> Result<Arc<Self>> {
        let job = spawner.reserve()?;
        let reaper = job.waker();
        let events = Events {
            waker,
            ..Events::default()
        };
        let init = pin_init!(Self {
            gate <- new_mutex!((), "rdma::gate"),
            channel <- SpinLockBh::new(Resources::default(), c"rdma::channel", static_lock_class!()),
            events <- SpinLockIrq::new(events, c"rdma::events", static_lock_class!()),
            spawner: spawner.clone(),
            reaper,
            has_failed: Atomic::new(false),
            port_is_down: Atomic::new(false),
            has_completions: Atomic::new(false),
        });
        let shared = Arc::pin_init(init, gfp()?)?;
        job.start_waiting(Reaper::new(shared.clone()))?;
        Ok(shared)
    }

    /// The context pointer for C objects, all of which the reaper destroys.
    pub(crate) fn context(self: &Arc<Self>) -> *mut c_void {
        Arc::as_ptr(self).cast_mut().cast()
    }

    /// Takes charge of the id that `create` makes with the context that it is given.
    pub(crate) fn adopt(
        self: &Arc<Self>,
        create: impl FnOnce(*mut c_void) -> Result<*mut c::rdma_cm_id>,
    ) -> Result {
        // If there is no failure yet, the reaper has still to pass the gate, and will find the id.
        let _gate = self.gate.lock();
        self.status().map_err(|_| ESHUTDOWN)?;
        let id = NonNull::new(create(self.context())?).ok_or(EINVAL)?;
        self.events.lock().id = Some(RawId(id));
        Ok(())
    }

    pub(crate) fn status(&self) -> Result<(), Failure> {
        self.events.lock().failure.map_or(Ok(()), Err)
    }

    /// As [`Self::status`], but without a lock while all is well. It may miss a failure on another CPU,
    /// which then wakes the owner.
    pub(crate) fn recent_status(&self) -> Result<(), Failure> {
        match self.has_failed.load(Relaxed) {
            true => self.status(),
            false => Ok(()),
        }
    }

    /// Runs `f` inside the gate, unless the id has failed. The pointer is valid until it returns.
    pub(crate) fn enter<T>(&self, f: impl FnOnce(*mut c::rdma_cm_id) -> Result<T>) -> Result<T> {
        let _gate = self.gate.lock();
        let id = {
            let events = self.events.lock();
            events.id.filter(|_| events.failure.is_none())
        };
        support::no_io(|| f(id.ok_or(ENOTCONN)?.0.as_ptr()))
    }

    /// Ends the id, unless it has already ended. This can be called in any context.
    pub(crate) fn fail(&self, failure: Failure) {
        let mut events = self.events.lock();
        if events.failure.is_none() {
            events.failure = Some(failure);
            self.has_failed.store(true, Relaxed);
            events.wake();
            self.reaper.wake();
        }
    }

    /// Wakes the owner. This can be called in any context.
    pub(crate) fn note_completion(&self) {
        self.has_completions.store(true, Relaxed);
        let mut events = self.events.lock();
        events.wake();
        if events.accepted && events.progress < Progress::Established {
            events.overtaken = true;
            self.reaper.wake();
        }
    }

    /// Ends the handshake if a message has overtaken its last step, which may be lost. The core would
    /// repeat its reply only after seconds, and no `COMM_EST` comes to a queue pair that can send.
    ///
    /// The completion handler cannot do this: its driver may hold locks that come after the core's.
    pub(crate) fn notify_if_overtaken(&self) {
        let overtaken = core::mem::take(&mut self.events.lock().overtaken);
        if overtaken {
            let event = c::ib_event_type_IB_EVENT_COMM_EST;
            // SAFETY: The id is valid inside the gate, and the call checks its state.
            let _ = self.enter(|id| Ok(unsafe { c::rdma_notify(id, event) }));
        }
    }

    /// Makes room in the backlog of the listener that this id came from.
    pub(crate) fn leave_backlog(&self) {
        let listener = self.events.lock().listener.take();
        if let Some(listener) = listener {
            listener.events.lock().backlog += 1;
        }
    }
}
