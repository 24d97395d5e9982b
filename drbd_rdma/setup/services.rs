// SPDX-License-Identifier: GPL-2.0-only

//! What all connections share: the work queues, the RDMA stack, the listeners and the parameters.

use super::listener::Listeners;
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    Cm,
    Stack, //
};
use support::{
    executor::{
        BottomHalves,
        Executor,
        Spawner, //
    },
    Loading,
    Thread, //
};

/// The module's parameters.
#[derive(Clone, Copy)]
pub(crate) struct Parameters {
    /// Whether this node pretends to be the C transport, so that tests can run the plain protocol.
    #[cfg(testing)]
    pub(crate) imitate_c: bool,
    /// Whether a C peer is refused if it seems to have larger pages.
    pub(crate) check_page_size: bool,
    pub(crate) type_of_service: Option<u8>,
}

#[derive(Clone)]
pub(crate) struct Services {
    pub(crate) cm: Cm,
    /// Runs connectors and listeners, which may wait for the RDMA core.
    pub(crate) setup: Spawner,
    /// Runs pollers, as bottom halves: no thread stands between an interrupt and DRBD.
    pub(crate) io: Spawner<BottomHalves>,
    pub(crate) listeners: Arc<Listeners>,
    pub(crate) parameters: Parameters,
}

/// What [`Services`] run on. Dropping it ends all their jobs, and then releases all RDMA resources.
pub(crate) struct Runtime {
    setup: Executor,
    io: Executor<BottomHalves>,
    stack: Stack,
}

impl Runtime {
    pub(crate) fn new(thread: Thread) -> Result<Self> {
        Ok(Self {
            setup: Executor::new(thread, c"drbd_rdma_setup")?,
            io: Executor::atomic(thread, c"drbd_rdma_io")?,
            stack: Stack::new(thread, c"drbd_rdma_reap")?,
        })
    }

    pub(crate) fn services(&self, thread: Thread, parameters: Parameters) -> Result<Services> {
        Ok(Services {
            cm: self.stack.cm(),
            setup: self.setup.spawner(),
            io: self.io.spawner(),
            listeners: Listeners::new(
                thread,
                self.stack.cm(),
                self.setup.spawner(),
                parameters.type_of_service,
            )?,
            parameters,
        })
    }

    /// Leaves the drop to the module's unload, which takes the fields in the same order.
    pub(crate) fn keep_in(self, module: &mut Loading) -> Result {
        self.stack.keep_in(module)?;
        self.io.keep_in(module)?;
        self.setup.keep_in(module).map(drop)
    }
}
