// SPDX-License-Identifier: GPL-2.0-only

//! DRBD 9's RDMA transport.
//!
//! Each DRBD connection has a [`transport::Rdma`] with its [`path::Path`]s. From a connect to the
//! next close it also has a [`session::Session`], which carries the two streams. For each path a
//! [`connector`] job dials, takes requests from a [`listener`], and adds what comes of that to the
//! session as a lane. What to do is decided in the `proto` crate, and carried out here.
//!
//! # Locks
//!
//! From outermost to innermost, after any of DRBD's own:
//!
//! 1. a transport's configuration, then a path's mailbox slot, then the mutex of its `drbd::Path`;
//! 2. the list of listeners, then a listener's routes;
//! 3. a session's reader, then its state;
//! 4. the gate of an RDMA id;
//! 5. spinlocks. A mailbox's comes before an id's inbox, because mail can drop an id.
//!
//! The control stream is delivered with none of them held, under the mutex of `drbd::Control` and
//! in an RCU read-side section. DRBD calls back from there, so only spinlocks may follow.

#![deny(unsafe_code)]
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used)]

mod attempt;
mod cause;
mod connector;
mod listener;
mod log;
mod path;
mod session;
#[cfg(testing)]
#[path = "../tests/kunit/mod.rs"]
mod testing;
mod transport;

use core::fmt;
use kernel::{
    debugfs,
    prelude::*,
    sync::Arc, //
};
use listener::Listeners;
use rdma::{
    Census,
    Cm,
    Stack, //
};
use support::{
    compat,
    executor::{
        Executor,
        Spawner, //
    },
    gfp, //
};

module! {
    type: Module,
    name: "drbd_transport_rdma",
    description: "RDMA transport for DRBD 9, in Rust",
    license: "GPL",
    params: {
        tos: i32 {
            default: -1,
            description: "IP type of service, 0 to 255 (default: -1, the port's own)",
        },
    },
}

/// What all connections share.
#[derive(Clone)]
struct Services {
    cm: Cm,
    /// Runs connectors and listeners, which may wait for the RDMA core.
    setup: Spawner,
    /// Runs pollers, which I/O depends on, and which so must never queue behind those.
    io: Spawner,
    listeners: Arc<Listeners>,
    extension: bool,
    type_of_service: Option<u8>,
}

/// What [`Services`] run on. Dropping it ends all their jobs, and then releases all RDMA resources.
struct Runtime {
    setup: Executor,
    io: Executor,
    stack: Stack,
}

impl Runtime {
    fn new() -> Result<Self> {
        Ok(Self {
            setup: Executor::new(c"drbd_rdma_setup")?,
            io: Executor::new(c"drbd_rdma_io")?,
            stack: Stack::new(c"drbd_rdma_reap")?,
        })
    }

    fn services(&self) -> Result<Services> {
        let type_of_service = match compat::parameter(&module_parameters::tos) {
            -1 => None,
            tos => {
                Some(u8::try_from(tos).inspect_err(|_| pr_err!("tos must be 0 to 255, or -1\n"))?)
            }
        };
        Ok(Services {
            cm: self.stack.cm(),
            setup: self.setup.spawner(),
            io: self.io.spawner(),
            listeners: Listeners::new()?,
            extension: compat::bool_parameter(c"extension")?,
            type_of_service,
        })
    }
}

fn show_module(services: &Services, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let census = Census::take();
    writeln!(
        f,
        "extension: {}",
        if services.extension { "on" } else { "off" }
    )?;
    writeln!(f, "listeners: {}", services.listeners.count())?;
    writeln!(f, "ids: {}", census.ids)?;
    writeln!(f, "queue_pairs: {}", census.queue_pairs)?;
    writeln!(f, "buffers: {}", census.buffers)?;
    #[cfg(testing)]
    writeln!(f, "mappings: {}", census.mappings)?;
    Ok(())
}

/// The fields are dropped in this order, which is the unload sequence.
struct Module {
    _registration: drbd::Registration<transport::Rdma>,
    _state: Pin<KBox<debugfs::File<Services>>>,
    #[cfg(testing)]
    _hooks: testing::Hooks,
    _runtime: Runtime,
}

impl kernel::Module for Module {
    fn init(module: &'static ThisModule) -> Result<Self> {
        let runtime = Runtime::new().inspect_err(|&error| {
            if error == ENOEXEC {
                pr_err!("the RDMA core is not the kernel's own: vendor stacks such as MLNX_OFED are not supported\n")
            }
        })?;
        let services = runtime.services()?;
        let directory = debugfs::Dir::new(c"drbd_transport_rdma");
        let state = directory.read_callback_file(c"state", services.clone(), &show_module);
        let state = KBox::pin_init(state, gfp()?)?;
        #[cfg(testing)]
        let hooks = testing::Hooks::new(&directory)?;
        let registration =
            drbd::Registration::new(module, services).inspect_err(|&error| match error {
                EEXIST => pr_err!("another transport is registered as \"rdma\": unload it first\n"),
                EINVAL => {
                    pr_err!("built for another DRBD: rebuild against the one that is loaded\n")
                }
                _ => {}
            })?;
        Ok(Self {
            _registration: registration,
            _state: state,
            #[cfg(testing)]
            _hooks: hooks,
            _runtime: runtime,
        })
    }
}
