// SPDX-License-Identifier: GPL-2.0-only

//! The two kinds of job.

use crate::Thread;
use core::time::Duration;

/// When a job wants to run next.
///
/// A job also runs whenever it is woken, and may run for no reason. So a job that waits for a time
/// must read the clock, and not take a run for its deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// As soon as others have had their turn.
    Again,
    /// After this long at the latest.
    After(Duration),
    /// When it is woken.
    Woken,
    /// Never. The job is dropped.
    Done,
}

/// A job that runs on a thread, and so may sleep. It runs inside [`no_io`](crate::no_io).
///
/// Under memory pressure an executor has a single thread, so no job may wait for another.
/// The [module's page](crate::executor) has an example.
pub trait Job: Send + 'static {
    /// Does what there is to do.
    fn run(&mut self, thread: Thread) -> Next;

    /// The executor is going away, and the job will be dropped without being done.
    fn cancel(&mut self, _thread: Thread) {}
}

/// A job that runs in a bottom half, right after the interrupt that has woken it.
///
/// It has no [`Thread`], so it cannot call anything in these crates that sleeps. It must not use the
/// kernel crate's sleeping calls either, also when it is dropped. The compiler does not check those.
///
/// # Examples
///
/// ```
/// use support::{executor::{AtomicJob, Executor, Next, Waker}, Loading};
///
/// struct Counter(u64);
///
/// impl AtomicJob for Counter {
///     fn run(&mut self) -> Next {
///         self.0 += 1;
///         Next::Woken
///     }
/// }
///
/// fn start(module: &mut Loading) -> Result<Waker> {
///     let thread = module.thread();
///     let spawner = Executor::atomic(thread, c"example")?.keep_in(module)?;
///     let job = spawner.reserve(thread)?;
///     let waker = job.waker();
///     job.start(thread, Counter(0))?;
///     Ok(waker)
/// }
/// ```
pub trait AtomicJob: Send + 'static {
    /// Does what there is to do.
    fn run(&mut self) -> Next;

    /// The executor is going away, and the job will be dropped without being done.
    fn cancel(&mut self) {}
}
