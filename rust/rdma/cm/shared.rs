// SPDX-License-Identifier: GPL-2.0-only

//! What an id's handle, its C callbacks and its reaper have in common.

use super::{
    private_data::PrivateData,
    state::sealed::Progress, //
};
use crate::{
    c,
    channel::{
        queues::{
            Completions,
            Queues, //
        },
        signals::Signals, //
    },
    Failure,
    WcStatus, //
};
use core::{
    ops::Deref,
    ptr::NonNull,
    time::Duration, //
};
use kernel::{
    new_condvar,
    new_mutex,
    prelude::*,
    static_lock_class,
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
    time,
    Deque,
    SpinLockBh,
    Thread, //
};

/// A `struct rdma_cm_id`.
#[derive(Clone, Copy)]
pub(crate) struct RawId(pub(crate) NonNull<c::rdma_cm_id>);

// SAFETY: An id is not tied to a task.
unsafe impl Send for RawId {}

/// The owner's reference to an id. Dropping it closes the id, and does not sleep.
pub(crate) struct Handle(pub(crate) Arc<Shared>);

impl Deref for Handle {
    type Target = Arc<Shared>;

    fn deref(&self) -> &Arc<Shared> {
        &self.0
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // Without a handle the owner has nothing to look at, and need not hear of the release.
        self.events.lock().waker = None;
        self.fail(Failure::Closed);
    }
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
    /// How many threads are in [`Shared::wait_for`].
    sleepers: usize,
    /// A listener's requests that have not been claimed.
    pub(crate) requests: Deque<Handle>,
    /// How many more of a listener's requests may be neither accepted nor released.
    pub(crate) backlog: usize,
    /// The listener against whose backlog this id counts.
    pub(crate) listener: Option<Arc<Shared>>,
}

impl Events {
    /// Whether the id has got as far as `goal`, or has failed before that. It is `None` until then.
    pub(crate) fn outcome_of(&self, goal: Progress) -> Option<Result<(), Failure>> {
        (self.progress >= goal)
            .then_some(Ok(()))
            .or(self.failure.map(Err))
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
    /// The sleepers of `events` wait on this.
    #[pin]
    changed: CondVar,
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
    /// Makes the state for an id to come. `reaper` wakes the job that will release the id.
    pub(crate) fn new(thread: Thread, spawner: &Spawner, reaper: Waker) -> Result<Arc<Self>> {
        let init = pin_init!(Self {
            gate <- new_mutex!((), "rdma::gate"),
            channel <- SpinLockBh::new(Resources::default(), c"rdma::channel", static_lock_class!()),
            events <- SpinLockIrq::new(Events::default(), c"rdma::events", static_lock_class!()),
            changed <- new_condvar!("rdma::changed"),
            spawner: spawner.clone(),
            reaper,
            has_failed: Atomic::new(false),
            port_is_down: Atomic::new(false),
            has_completions: Atomic::new(false),
        });
        Arc::pin_init(init, gfp(thread)?)
    }

    /// The context pointer for C objects, all of which the reaper destroys.
    pub(crate) fn context(self: &Arc<Self>) -> *mut c_void {
        Arc::as_ptr(self).cast_mut().cast()
    }

    /// Takes charge of the id that `create` makes with the context that it is given.
    pub(crate) fn adopt(
        self: &Arc<Self>,
        _: Thread,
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
    pub(crate) fn enter<T>(
        &self,
        _: Thread,
        f: impl FnOnce(*mut c::rdma_cm_id) -> Result<T>,
    ) -> Result<T> {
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
            self.wake(&events);
            self.reaper.wake();
        }
    }

    /// Wakes the owner's job, and any thread that waits. This can be called in any context.
    pub(crate) fn wake(&self, events: &Events) {
        if let Some(waker) = &events.waker {
            waker.wake();
        }
        if events.sleepers > 0 {
            self.changed.notify_all();
        }
    }

    /// Sleeps until `look` has a result, the time is up, or a signal comes.
    pub(crate) fn wait_for<T>(
        &self,
        _: Thread,
        limit: Duration,
        mut look: impl FnMut(&mut Events) -> Option<Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let deadline = time::now().saturating_add(limit);
        let mut events = self.events.lock();
        let mut is_interrupted = false;
        loop {
            let left = deadline.saturating_sub(time::now());
            match look(&mut events) {
                Some(result) => return result,
                None if is_interrupted => return Err(EINTR.into()),
                None if left.is_zero() => return Err(ETIMEDOUT.into()),
                None => {}
            }
            events.sleepers += 1;
            let end =
                (self.changed).wait_interruptible_timeout(&mut events, time::to_jiffies(left));
            events.sleepers -= 1;
            is_interrupted = matches!(end, CondVarTimeoutResult::Signal { .. });
        }
    }

    /// Runs `step` on the queues. Its failure ends the id.
    pub(crate) fn with_queues<T>(&self, step: impl FnOnce(&mut Queues) -> Result<T>) -> Result<T> {
        let result = (self.channel.lock().queues.as_mut()).map_or(Err(ENOTCONN), step);
        result.inspect_err(|&error| self.fail(error.into()))
    }

    /// Ends the handshake if a message has overtaken its last step, which may be lost. The core would
    /// repeat its reply only after seconds, and no `COMM_EST` comes to a queue pair that can send.
    ///
    /// The completion handler cannot do this: its driver may hold locks that come after the core's.
    pub(crate) fn notify_if_overtaken(&self, thread: Thread) {
        let overtaken = core::mem::take(&mut self.events.lock().overtaken);
        if overtaken {
            let event = c::ib_event_type_IB_EVENT_COMM_EST;
            // SAFETY: The id is valid inside the gate, and the call checks its state.
            let _ = self.enter(thread, |id| Ok(unsafe { c::rdma_notify(id, event) }));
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

impl Signals for Shared {
    fn note_completion(&self) {
        self.has_completions.store(true, Relaxed);
        let mut events = self.events.lock();
        self.wake(&events);
        if events.accepted && events.progress < Progress::Established {
            events.overtaken = true;
            self.reaper.wake();
        }
    }

    fn note_fatal_event(&self) {
        self.fail(Failure::Completion(WcStatus::FATAL_ERR));
    }

    fn note_port_event(&self, is_down: impl FnOnce() -> bool) {
        let events = self.events.lock();
        self.port_is_down.store(is_down(), Relaxed);
        self.wake(&events);
    }
}
