// SPDX-License-Identifier: GPL-2.0-only

//! DRBD 9's RDMA transport.
//!
//! The `proto` crate decides what to do. This crate gives it the kernel's memory, queue pairs,
//! threads and clock, and tells DRBD and the administrator what has come of it.
//! `docs/architecture.md` has the glossary, and follows a write and a connect through the files.
//!
//! A module only uses those below it:
//!
//! | Module | Job |
//! |---|---|
//! | [`transport`] | DRBD's operations on one connection |
//! | [`setup`] | a job for each path that dials, and the listeners |
//! | [`io`] | a session's lock, waits, queue pairs and poller |
//! | [`path`] | what a path keeps from one session to the next |
//! | [`mailbox`] | requests and losses, on their way to the job of a path |
//! | [`diagnostics`] | texts, the log, tracepoints, counters and debugfs |
//! | [`budget`] | the limit on memory |
//! | [`bounce_share`] | the limits on bounce buffers |
//! | [`quota`] | counting against a limit without a lock |
//! | [`error`] | the kernel's errors in the protocol's terms |
//!
//! # Locks
//!
//! From outermost to innermost, after any of DRBD's own:
//!
//! 1. a transport's configuration, then a path's owner, then the mutex of its `drbd::Path`;
//! 2. the list of listeners, then a listener's subscribers;
//! 3. a session's reader, or the gate of an RDMA id;
//! 4. the session. This and all that follow are spinlocks, because the poller is a bottom half;
//! 5. an id's channel, a path's record, or its mailbox;
//! 6. an id's events.
//!
//! The control stream is delivered with none of them held, under the spinlock of `drbd::Control` and in
//! an RCU read-side section. During the delivery, DRBD calls the transport. That call takes the
//! spinlock `Rdma::session`, which is not lock 4. That spinlock keeps interrupts off, and no lock in
//! the list is taken while it is held.

#![deny(unsafe_code)]
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used)]

mod bounce_share;
mod budget;
mod diagnostics;
mod error;
mod io;
mod mailbox;
mod path;
mod quota;
mod setup;
#[cfg(testing)]
#[path = "../tests/kunit/mod.rs"]
mod testing;
mod transport;

use core::fmt;
use diagnostics::{
    debugfs::JobRuns,
    log,
    messages::Notice, //
};
use kernel::{
    debugfs,
    prelude::*, //
};
use setup::services::{
    Parameters,
    Runtime,
    Services, //
};
use support::{
    gfp,
    module::parameter,
    Loading, //
};

support::module! {
    init: init,
    name: "drbd_transport_rdma",
    description: "RDMA transport for DRBD 9, in Rust",
    license: "GPL",
}

fn parameters() -> Result<Parameters> {
    Ok(Parameters {
        #[cfg(testing)]
        imitate_c: parameter(c"imitate_c")? != 0,
        check_page_size: parameter(c"check_page_size")? != 0,
        type_of_service: match parameter(c"tos")? {
            -1 => None,
            tos => Some(u8::try_from(tos).inspect_err(|_| log::say(Notice::BadTypeOfService))?),
        },
    })
}

fn show_module(services: &Services, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let runs = JobRuns {
        setup: services.setup.runs(),
        pollers: services.io.runs(),
        reapers: services.cm.reaper_runs(),
    };
    let listeners = services.listeners.count();
    diagnostics::debugfs::module(f, listeners, runs)
}

/// The module is unloaded in the opposite order.
fn init(module: &mut Loading) -> Result {
    let thread = module.thread();
    #[cfg(testing)]
    module.keep(testing::Adapter::new()?)?;
    let runtime = Runtime::new(thread).inspect_err(|&error| {
        if error == ENOEXEC {
            log::say(Notice::OtherRdmaStack)
        }
    })?;
    budget::set_limit(parameter(c"memory_limit")?.try_into()?);
    let services = runtime.services(thread, parameters()?)?;
    runtime.keep_in(module)?;
    let directory = debugfs::Dir::new(c"drbd_transport_rdma");
    #[cfg(testing)]
    module.keep(testing::Hooks::new(&directory)?)?;
    let state = directory.read_callback_file(c"state", services.clone(), &show_module);
    module.keep(KBox::pin_init(state, gfp(thread)?)?)?;
    drbd::register::<transport::Rdma>(module, services).inspect_err(|&error| match error {
        EEXIST => log::say(Notice::NameTaken),
        EINVAL => log::say(Notice::OtherDrbd),
        _ => {}
    })
}
