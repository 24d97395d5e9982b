// SPDX-License-Identifier: GPL-2.0-only

//! The owner of all ids, and the count of what is alive.

use crate::{
    c,
    event,
    id::state::Bound,
    shared::Shared,
    Id, //
};
use core::net::SocketAddr;
use kernel::{
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    }, //
};
use support::{
    executor::{
        Executor,
        Spawner,
        Waker, //
    },
    fault::{
        self,
        Site, //
    },
    module,
    no_io,
    Net,
    SockAddr, //
};

/// The RDMA side of a module.
///
/// Dropping it is the unload sequence: it releases every id that was made through it, whoever holds
/// or has forgotten the handle, and returns when no callback can run any more. That sleeps. Like
/// any registration with the kernel, it must not be forgotten by a module that is then unloaded.
pub struct Stack {
    reapers: Executor,
}

impl Stack {
    /// Creates the reapers' work queue, with this name.
    ///
    /// The bindings describe the kernel's own RDMA core. A vendor's has other structures under the
    /// same symbols, which only a kernel with symbol versions would notice, so it gives `ENOEXEC`.
    pub fn new(name: &CStr) -> Result<Self> {
        if [c"ib_core", c"rdma_cm"]
            .into_iter()
            .any(module::is_out_of_tree)
        {
            return Err(ENOEXEC);
        }
        Executor::new(name).map(|reapers| Self { reapers })
    }

    /// A handle for making ids.
    pub fn cm(&self) -> Cm {
        Cm(self.reapers.spawner())
    }
}

/// Makes ids, for as long as its [`Stack`] exists.
#[derive(Clone)]
pub struct Cm(Spawner);

impl Cm {
    /// Makes an id with this local address, which wakes `waker` whenever something happens to it.
    ///
    /// Port 0 picks a free port. The error is `ENODEV` if no RDMA device has the address.
    pub fn bind(&self, net: &Net, local: SocketAddr, waker: &Waker) -> Result<Id<Bound>> {
        let id = Id::new(Shared::new(&self.0, Some(waker.clone()))?);
        id.shared().adopt(|context| {
            fault::point(Site::Setup)?;
            // SAFETY: `net` is alive, and the id takes its own reference. `adopt` promises that
            // `context` is what the callback needs.
            from_err_ptr(no_io(|| unsafe {
                c::shim_rdma_create_id(
                    net.as_ptr(),
                    Some(event::on_cm_event),
                    context,
                    c::rdma_ucm_port_space_RDMA_PS_TCP,
                    c::ib_qp_type_IB_QPT_RC,
                )
            }))
        })?;
        let mut local = SockAddr::from(local);
        // SAFETY: The id is valid inside the gate, and the address is only read.
        id.call(|raw| to_result(unsafe { c::rdma_bind_addr(raw, local.as_mut_ptr()) }))?;
        Ok(id)
    }
}

/// How much is alive, in all stacks of the module.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Census {
    /// Ids that are not yet released.
    pub ids: usize,
    /// Queue pairs, each with its completion queue and protection domain.
    pub queue_pairs: usize,
    /// Mapped receive buffers.
    pub buffers: usize,
    /// DMA mappings. Only the test build pays for counting them.
    #[cfg(testing)]
    pub mappings: usize,
}

pub(crate) static IDS: Atomic<usize> = Atomic::new(0);
pub(crate) static QUEUE_PAIRS: Atomic<usize> = Atomic::new(0);
pub(crate) static BUFFERS: Atomic<usize> = Atomic::new(0);
#[cfg(testing)]
pub(crate) static MAPPINGS: Atomic<usize> = Atomic::new(0);

impl Census {
    /// Counts. This does not sleep.
    pub fn take() -> Self {
        Self {
            ids: IDS.load(Relaxed),
            queue_pairs: QUEUE_PAIRS.load(Relaxed),
            buffers: BUFFERS.load(Relaxed),
            #[cfg(testing)]
            mappings: MAPPINGS.load(Relaxed),
        }
    }
}

/// Adds one to a counter for as long as it exists.
pub(crate) struct Counted(&'static Atomic<usize>);

impl Counted {
    pub(crate) fn new(counter: &'static Atomic<usize>) -> Self {
        counter.add(1, Relaxed);
        Self(counter)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.add(1_usize.wrapping_neg(), Relaxed);
    }
}
