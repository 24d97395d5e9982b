// SPDX-License-Identifier: GPL-2.0-only

//! Jobs: state machines that run on a work queue of our own when they are woken.
//!
//! A job owns its state and is never run twice at once, so that state needs no lock. Others hold
//! only a [`Waker`], which owns none of it. There is no handle whose drop waits for a job, so there
//! is no way for a job to wait for itself: it ends by returning [`Next::Done`].
//!
//! A [`Job`] runs on a thread, and may sleep. An [`AtomicJob`] runs in a bottom half.
//!
//! The kernel crate's `workqueue` can neither create a queue nor cancel work, and so cannot be used
//! by a module that must make progress during reclaim, and be unloaded.
//!
//! # Examples
//!
//! ```
//! use core::time::Duration;
//! use support::{executor::{Executor, Job, Next}, Loading, Thread};
//!
//! struct Countdown(u32);
//!
//! impl Job for Countdown {
//!     fn run(&mut self, _: Thread) -> Next {
//!         self.0 -= 1;
//!         if self.0 == 0 { Next::Done } else { Next::After(Duration::from_secs(1)) }
//!     }
//! }
//!
//! fn init(module: &mut Loading) -> Result {
//!     let thread = module.thread();
//!     let spawner = Executor::new(thread, c"example")?.keep_in(module)?;
//!     spawner.reserve(thread)?.start(thread, Countdown(3))
//! }
//! ```

mod job;
mod queue;

use crate::{
    c,
    gfp,
    Loading,
    Thread, //
};
use core::marker::PhantomData;
use kernel::{
    list::ListArc,
    prelude::*,
    sync::Arc, //
};
use queue::{
    AnyJob,
    Pool,
    Queue,
    Task, //
};

pub use crate::meter::Runs;
pub use job::{
    AtomicJob,
    Job,
    Next, //
};

/// Whether atomic executors run on tasklets, as they do before Linux 6.10.
pub const USES_TASKLETS: bool = c::SHIM_USES_TASKLETS;

/// The kind of executor that runs [`Job`]s.
pub enum Threads {}

/// The kind of executor that runs [`AtomicJob`]s.
pub enum BottomHalves {}

/// A `struct workqueue_struct` that makes progress during memory reclaim.
///
/// Dropping it cancels and drops the remaining jobs, and returns when none of their code is running
/// any more. That sleeps, so an executor is not `Send`, and no job can be given one. Usually the module
/// [keeps](Self::keep_in) it. Like any registration with the kernel, it must not be forgotten by a
/// module that is then unloaded.
pub struct Executor<K = Threads> {
    queue: Queue,
    _not_send: PhantomData<(Thread, K)>,
}

impl Executor<Threads> {
    /// Creates a queue with threads: `WQ_UNBOUND` and `WQ_MEM_RECLAIM`.
    pub fn new(thread: Thread, name: &CStr) -> Result<Self> {
        Self::create(thread, name, false)
    }
}

impl Executor<BottomHalves> {
    /// Creates a queue without threads: `WQ_BH`, or [tasklets](USES_TASKLETS). A job runs in a bottom
    /// half of the CPU that has woken it.
    pub fn atomic(thread: Thread, name: &CStr) -> Result<Self> {
        Self::create(thread, name, true)
    }
}

impl<K> Executor<K> {
    fn create(thread: Thread, name: &CStr, atomic: bool) -> Result<Self> {
        Ok(Self {
            // SAFETY: An executor cannot leave this thread, which runs none of its jobs. The queue can
            // only go on to `Loading::keep`, and is then dropped by the module's init or exit.
            queue: unsafe { Queue::new(thread, name, atomic) }?,
            _not_send: PhantomData,
        })
    }

    /// A handle for starting jobs.
    pub fn spawner(&self) -> Spawner<K> {
        Spawner(self.queue.pool(), PhantomData)
    }

    /// Has the executor last until the module is unloaded, and returns its [`Self::spawner`].
    pub fn keep_in(self, module: &mut Loading) -> Result<Spawner<K>> {
        let spawner = self.spawner();
        module.keep(self.queue).map(|()| spawner)
    }
}

/// Starts jobs on an [`Executor`], for as long as that exists.
pub struct Spawner<K = Threads>(Arc<Pool>, PhantomData<K>);

impl<K> Clone for Spawner<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<K> Spawner<K> {
    /// Prepares for a job, so that the job can be built around its own waker.
    pub fn reserve(&self, thread: Thread) -> Result<Reserved<K>> {
        Ok(Reserved(self.0.reserve(thread)?, PhantomData))
    }

    /// How often the executor's jobs have run. This needs interrupts on.
    pub fn runs(&self) -> Runs {
        self.0.runs()
    }
}

/// A job that is yet to be started. Waking it does nothing so far.
pub struct Reserved<K = Threads>(ListArc<Task>, PhantomData<K>);

impl<K> Reserved<K> {
    /// The job's waker.
    pub fn waker(&self) -> Waker {
        Waker(self.0.clone_arc())
    }
}

impl Reserved<Threads> {
    /// Starts the job, which runs once without being woken. If that fails, the job is dropped without
    /// having been run or cancelled.
    pub fn start(self, thread: Thread, job: impl Job) -> Result {
        let waker = self.waker();
        self.start_waiting(thread, job).map(|()| waker.wake())
    }

    /// As `start`, but the job first runs when it is woken after this call.
    pub fn start_waiting(self, thread: Thread, job: impl Job) -> Result {
        let job = KBox::new(job, gfp(thread)?)?;
        Task::start(self.0, AnyJob::Thread(job))
    }
}

impl Reserved<BottomHalves> {
    /// Starts the job, which runs once without being woken. If that fails, the job is dropped without
    /// having been run or cancelled.
    pub fn start(self, thread: Thread, job: impl AtomicJob) -> Result {
        let (waker, job) = (self.waker(), KBox::new(job, gfp(thread)?)?);
        Task::start(self.0, AnyJob::Atomic(job)).map(|()| waker.wake())
    }
}

/// Makes a job run, by queueing its `struct work_struct`.
///
/// It can be used, cloned and dropped in any context, also after the job has ended.
#[derive(Clone)]
pub struct Waker(Arc<Task>);

impl Waker {
    /// Has the job run soon. If it is running, it will run again.
    pub fn wake(&self) {
        self.0.wake();
    }
}
