// SPDX-License-Identifier: GPL-2.0-only

//! The work queue and the work items behind an executor. All of its `unsafe` code is here.

use super::job::{
    AtomicJob,
    Job,
    Next, //
};
use crate::{
    c,
    compat::ESHUTDOWN,
    gfp,
    meter::{
        Meter,
        Runs, //
    },
    no_io,
    time,
    SpinLockBh,
    Thread, //
};
use core::{
    cell::UnsafeCell,
    ptr::NonNull, //
};
use kernel::{
    container_of,
    list::{
        impl_list_arc_safe,
        impl_list_item,
        List,
        ListArc,
        ListLinks, //
    },
    prelude::*,
    static_lock_class,
    sync::{
        Arc,
        ArcBorrow,
        UniqueArc, //
    },
    types::Opaque, //
};

pub(super) enum AnyJob {
    Thread(KBox<dyn Job>),
    Atomic(KBox<dyn AtomicJob>),
}

#[pin_data]
pub(super) struct Pool {
    /// Valid until the [`Queue`] is dropped.
    queue: NonNull<c::shim_queue>,
    /// Its jobs run in a bottom half.
    atomic: bool,
    #[pin]
    tasks: SpinLockBh<Tasks>,
}

struct Tasks {
    open: bool,
    list: List<Task>,
    /// The runs of the jobs that have left the list.
    past_runs: Runs,
}

// SAFETY: Any task may use a work queue.
unsafe impl Send for Pool {}
// SAFETY: A work queue has its own locks, and so has the list.
unsafe impl Sync for Pool {}

/// # Invariants
///
/// - `work` and `timer` are initialised.
/// - `work` is enabled only between the task's entry into its pool's list and the end of
///   [`Task::stop`]. Whoever takes the task off the list has stopped it before letting go of it.
/// - While `work` is enabled or running, only the work function touches `job`.
/// - A task of an atomic pool never has an [`AnyJob::Thread`].
#[pin_data]
pub(super) struct Task {
    #[pin]
    work: Opaque<c::shim_work>,
    #[pin]
    timer: Opaque<c::timer_list>,
    #[pin]
    links: ListLinks,
    pool: Arc<Pool>,
    meter: Meter,
    /// From `Arc::as_ptr`, which alone can lead back to the reference count. Set before the start.
    this: UnsafeCell<*const Task>,
    job: UnsafeCell<Option<AnyJob>>,
}

impl_list_arc_safe! {
    impl ListArcSafe<0> for Task { untracked; }
}
impl_list_item! {
    impl ListItem<0> for Task { using ListLinks { self.links }; }
}

// SAFETY: The job is `Send`, and the C objects are not tied to a task.
unsafe impl Send for Task {}
// SAFETY: By the invariants `job` has one user at a time. The C objects have their own locks.
unsafe impl Sync for Task {}

impl Task {
    fn new(pool: Arc<Pool>) -> impl PinInit<Self> {
        // Lockdep must not take what threads hold for something that bottom halves wait for.
        let (name, key) = match pool.atomic {
            true => (c"support::atomic_job", static_lock_class!()),
            false => (c"support::job", static_lock_class!()),
        };
        pin_init!(Self {
            // SAFETY: `slot` is valid for writes, and pinned. The name and the key are static.
            work <- Opaque::ffi_init(move |slot| unsafe {
                c::shim_work_init(slot, Some(Self::on_work), name.as_char_ptr(), key.as_ptr())
            }),
            // SAFETY: `slot` is valid for writes, and pinned.
            timer <- Opaque::ffi_init(|slot| unsafe {
                c::shim_timer_setup(slot, Some(Self::on_timer))
            }),
            links <- ListLinks::new(),
            pool,
            meter: Meter::new(),
            this: UnsafeCell::new(core::ptr::null()),
            job: UnsafeCell::new(None),
        })
    }

    /// Gives a reserved task its job, which first runs when it is next woken.
    pub(super) fn start(reserved: ListArc<Self>, job: AnyJob) -> Result {
        let task = reserved.clone_arc();
        if task.pool.atomic && matches!(job, AnyJob::Thread(_)) {
            return Err(EINVAL);
        }
        let mut tasks = task.pool.tasks.lock();
        if !tasks.open {
            return Err(ESHUTDOWN);
        }
        // SAFETY: The work has never been enabled, and `reserved` is the only way to enable it.
        unsafe { (*task.this.get(), *task.job.get()) = (Arc::as_ptr(&task), Some(job)) };
        tasks.list.push_back(reserved);
        // SAFETY: The work is initialised. The task is listed, and cannot leave while we hold the lock.
        unsafe { c::shim_work_enable(task.work.get()) };
        Ok(())
    }

    pub(super) fn wake(&self) {
        // SAFETY: Queueing a disabled item does nothing, and does not touch the queue. The queue is
        // only destroyed when all its items are disabled.
        unsafe { c::shim_work_queue(self.pool.queue.as_ptr(), self.work.get()) };
    }

    /// Makes sure that the timer is idle, and that the work item is not queued and cannot be queued
    /// again. A run that the queue has already picked up may still come.
    fn stop(&self) {
        // SAFETY: Both are initialised, and the timer can finish while we wait: a bottom half only
        // interrupts another with `PREEMPT_RT`, where the wait blocks. The queue still exists,
        // because its destruction waits for both callers.
        unsafe {
            c::timer_shutdown_sync(self.timer.get());
            c::shim_work_disable(self.work.get());
        }
    }

    /// # Safety
    ///
    /// `timer` must be the timer of a task that has not been stopped.
    unsafe extern "C" fn on_timer(timer: *mut c::timer_list) {
        // SAFETY: The task lives until it is stopped, which waits for this function.
        unsafe { &*container_of!(Opaque::cast_from(timer), Self, timer) }.wake();
    }

    /// # Safety
    ///
    /// Only the work queue may call this.
    unsafe extern "C" fn on_work(work: *mut c::work_struct) {
        let work = work.cast::<c::shim_work>();
        // SAFETY: `work` is the first field of a `shim_work`, which is inside a task, and that inside
        // an `Arc`. The list's reference is only dropped at the end of this function, or after
        // waiting for it.
        let task = unsafe {
            ArcBorrow::from_raw(
                *(*container_of!(Opaque::cast_from(work), Self, work))
                    .this
                    .get(),
            )
        };
        let task = Arc::<Self>::from(task);
        task.meter.count_run(!task.pool.atomic);
        // SAFETY: We are the work function, which never runs twice at once.
        let job = unsafe { &mut *task.job.get() };
        let next = no_io(|| match job {
            // SAFETY: By the invariants, this job's queue has threads.
            Some(AnyJob::Thread(job)) => job.run(unsafe { Thread::new_unchecked() }),
            Some(AnyJob::Atomic(job)) => job.run(),
            None => Next::Done,
        });
        match next {
            Next::Again => task.wake(),
            Next::After(span) => {
                let expires = (time::jiffies() as c_ulong).wrapping_add(time::to_jiffies(span));
                // SAFETY: The timer is initialised. Once it is shut down, this does nothing.
                unsafe { c::timer_reduce(task.timer.get(), expires) };
            }
            Next::Woken => {}
            Next::Done => {
                task.stop();
                no_io(|| *job = None);
                let mut tasks = task.pool.tasks.lock();
                tasks.past_runs = tasks.past_runs.with(task.meter.read());
                // SAFETY: A task is in no list but its pool's.
                unsafe { tasks.list.remove(&task) };
            }
        }
    }
}

impl Pool {
    pub(super) fn reserve(self: &Arc<Self>, thread: Thread) -> Result<ListArc<Task>> {
        Ok(UniqueArc::pin_init(Task::new(self.clone()), gfp(thread)?)?.into())
    }

    pub(super) fn runs(&self) -> Runs {
        let tasks = self.tasks.lock();
        (tasks.list.iter()).fold(tasks.past_runs, |runs, task| runs.with(task.meter.read()))
    }

    fn close_and_pop(&self) -> Option<ListArc<Task>> {
        let mut tasks = self.tasks.lock();
        tasks.open = false;
        tasks.list.pop_front()
    }
}

/// Owns the work queue of a pool. Dropping it ends all jobs.
pub(super) struct Queue(Arc<Pool>);

impl Queue {
    /// # Safety
    ///
    /// The result must be dropped on a thread, and not by one of its own jobs.
    pub(super) unsafe fn new(thread: Thread, name: &CStr, atomic: bool) -> Result<Self> {
        let pool = UniqueArc::new_uninit(gfp(thread)?)?;
        // SAFETY: `name` is a C string, of which a copy is made.
        let queue = unsafe { c::shim_queue_create(name.as_char_ptr(), atomic) };
        let queue = NonNull::new(queue).ok_or(ENOMEM)?;
        let Ok(pool) = pool.pin_init_with(pin_init!(Pool {
            queue,
            atomic,
            tasks <- SpinLockBh::new(
                Tasks { open: true, list: List::new(), past_runs: Runs::default() },
                c"support::tasks",
                static_lock_class!(),
            ),
        }));
        Ok(Self(pool.into()))
    }

    pub(super) fn pool(&self) -> Arc<Pool> {
        self.0.clone()
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: The caller of `new` vouches for it.
        let thread = unsafe { Thread::new_unchecked() };
        while let Some(task) = self.0.close_and_pop() {
            task.stop();
            // SAFETY: Once the work is disabled and has finished, nobody else touches the job.
            let job = unsafe {
                c::shim_work_disable_sync(task.work.get());
                (*task.job.get()).take()
            };
            no_io(|| match job {
                Some(AnyJob::Thread(mut job)) => job.cancel(thread),
                Some(AnyJob::Atomic(mut job)) => job.cancel(),
                None => {}
            });
        }
        // SAFETY: Every item is disabled. This waits for those that are still ending by themselves.
        unsafe { c::shim_queue_destroy(self.0.queue.as_ptr()) };
    }
}
