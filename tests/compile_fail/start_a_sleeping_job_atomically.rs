// SPDX-License-Identifier: GPL-2.0-only

//! A job that takes a `Thread` runs only on an executor with threads.
//!
//! error[E0277]: the trait bound `Sleeper: AtomicJob` is not satisfied

use kernel::prelude::*;
use support::{
    executor::{
        Executor,
        Job,
        Next, //
    },
    Loading,
    Thread, //
};

struct Sleeper;

impl Job for Sleeper {
    fn run(&mut self, _: Thread) -> Next {
        Next::Done
    }
}

pub fn init(module: &mut Loading) -> Result {
    let thread = module.thread();
    #[cfg(not(misuse))]
    let executor = Executor::new(thread, c"threads")?;
    #[cfg(misuse)]
    let executor = Executor::atomic(thread, c"atomic")?;
    let job = executor.keep_in(module)?.reserve(thread)?;
    job.start(thread, Sleeper)
}
