// SPDX-License-Identifier: GPL-2.0-only

//! The owner of all ids.

use super::{
    event,
    id::Id,
    reaper,
    state::Bound, //
};
use crate::c;
use core::net::SocketAddr;
use kernel::{
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*, //
};
use support::{
    executor::{
        Executor,
        Runs,
        Spawner, //
    },
    fault::{
        self,
        Site, //
    },
    module::is_out_of_tree,
    no_io,
    Loading,
    Net,
    SockAddr,
    Thread, //
};

/// The RDMA side of a module.
///
/// Dropping it is the unload sequence: it releases every id that was made through it, whoever holds
/// or has forgotten the handle, and returns when no callback can run any more. That sleeps, so a stack is
/// not `Send`, and no job can be given one. Usually the module [keeps](Self::keep_in) it. Like any
/// registration with the kernel, it must not be forgotten by a module that is then unloaded.
///
/// # Examples
///
/// ```
/// use rdma::{Cm, Stack};
/// use support::Loading;
///
/// fn start_rdma(module: &mut Loading) -> Result<Cm> {
///     Stack::new(module.thread(), c"example_reap")?.keep_in(module)
/// }
/// ```
pub struct Stack {
    reapers: Executor,
}

impl Stack {
    /// Creates the reapers' work queue, with this name.
    ///
    /// The bindings describe either the kernel's own RDMA core or a vendor's, which has other
    /// structures under the same symbols. If the other kind is loaded, the error is `ENOEXEC`. Two
    /// builds of a vendor's core are told apart by their symbol versions, when the module is loaded.
    pub fn new(thread: Thread, name: &CStr) -> Result<Self> {
        if [c"ib_core", c"rdma_cm"]
            .into_iter()
            .any(|name| is_out_of_tree(thread, name) != c::SHIM_VENDOR_STACK)
        {
            return Err(ENOEXEC);
        }
        Executor::new(thread, name).map(|reapers| Self { reapers })
    }

    /// A handle for making ids.
    pub fn cm(&self) -> Cm {
        Cm(self.reapers.spawner())
    }

    /// Has the stack last until the module is unloaded, and returns its [`Self::cm`].
    pub fn keep_in(self, module: &mut Loading) -> Result<Cm> {
        self.reapers.keep_in(module).map(Cm)
    }
}

/// Makes ids, for as long as its [`Stack`] exists. It can be cloned, and given to jobs.
///
/// # Examples
///
/// ```
/// use core::net::Ipv4Addr;
/// use rdma::{state::Listening, Cm, Failure, Id};
/// use support::{Net, Thread};
///
/// fn listen_everywhere(thread: Thread, cm: &Cm, port: u16) -> Result<Id<Listening>, Failure> {
///     let id = cm.bind(thread, &Net::initial(), (Ipv4Addr::UNSPECIFIED, port).into())?;
///     id.listen(thread, 8)
/// }
/// ```
#[derive(Clone)]
pub struct Cm(Spawner);

impl Cm {
    /// How often the reapers of its stack have run.
    pub fn reaper_runs(&self) -> Runs {
        self.0.runs()
    }

    /// Makes an id with this local address.
    ///
    /// This is `rdma_create_id` for a reliable connection in `RDMA_PS_TCP`, and `rdma_bind_addr`.
    /// Port 0 picks a free port. With a wildcard address, the route to the peer picks the device. For
    /// another address, the error is `ENODEV` if no RDMA device has it.
    pub fn bind(&self, thread: Thread, net: &Net, local: SocketAddr) -> Result<Id<Bound>> {
        let id = Id::new(reaper::start(thread, &self.0)?);
        id.shared().adopt(thread, |context| {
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
        id.call(thread, |raw| {
            // SAFETY: The id is valid inside the gate, and the address is only read.
            to_result(unsafe { c::rdma_bind_addr(raw, local.as_mut_ptr()) })
        })?;
        Ok(id)
    }
}
