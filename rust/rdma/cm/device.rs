// SPDX-License-Identifier: GPL-2.0-only

//! What there is to know about an id's device.

use super::{
    id::Id,
    state::{
        Bound,
        Requested,
        Resolved, //
    }, //
};
use crate::c;
use kernel::{
    error::to_result,
    prelude::*, //
};
use support::{
    Name,
    Thread, //
};

/// The driver of a device: an `enum rdma_driver_id`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DriverId(c::rdma_driver_id);

impl DriverId {
    /// NVIDIA's ConnectX-4 and later.
    pub const MLX5: Self = Self(c::rdma_driver_id_RDMA_DRIVER_MLX5);
    /// Soft-RoCE.
    pub const RXE: Self = Self(c::rdma_driver_id_RDMA_DRIVER_RXE);

    /// Its number.
    pub const fn as_raw(self) -> u32 {
        self.0
    }
}

/// A copy of what matters about a `struct ib_device` and one of its ports. It holds no reference.
///
/// # Examples
///
/// ```
/// use rdma::{state::Routed, DriverId, Id, QpCap};
/// use support::Thread;
///
/// fn largest_queues(thread: Thread, id: &Id<Routed>) -> Result<QpCap> {
///     let device = id.device(thread)?;
///     Ok(QpCap {
///         max_send_wr: device.max_qp_wr.min(1024),
///         max_recv_wr: device.max_qp_wr.min(1024),
///         max_send_sge: device.max_send_sge,
///         max_recv_sge: device.max_recv_sge,
///         max_inline_data: if device.driver == DriverId::MLX5 { 64 } else { 0 },
///     })
/// }
/// ```
#[derive(Clone, Copy)]
pub struct Device {
    /// The device's name.
    pub name: Name,
    /// The device's driver.
    pub driver: DriverId,
    /// The number of the port.
    pub port: u32,
    /// Whether the port speaks iWARP, which has no sends with immediate data.
    pub iwarp: bool,
    /// The most requests in each of a connection's two queues, which share a completion queue.
    pub max_qp_wr: usize,
    /// The most segments in a send.
    pub max_send_sge: usize,
    /// The most segments in a receive.
    pub max_recv_sge: usize,
    /// How many of the first completion vectors interrupt a CPU of the device's NUMA node.
    pub local_comp_vectors: usize,
    /// The largest packet payload of the id's route, if it has one.
    pub path_mtu: Option<usize>,
    /// If the device's DMA goes through bounce buffers, the size of their pool. A mapping holds a
    /// part of that for as long as it exists, and all other devices of the host need the pool too.
    pub bounce_pool: Option<usize>,
}

impl Device {
    /// # Safety
    ///
    /// `id` must be valid, and no resolution may be in progress on it.
    unsafe fn of(id: *mut c::rdma_cm_id) -> Result<Self> {
        // SAFETY: These fields only change during resolution and destruction.
        let (device, port, path) = unsafe { ((*id).device, (*id).port_num, (*id).route.path_rec) };
        if device.is_null() {
            return Err(ENODEV);
        }
        // SAFETY: The id keeps its device, whose attributes are constant, and owns its path record.
        // The name is copied, since a rename may change it.
        unsafe {
            let attrs = &(*device).attrs;
            let bounce_pool = c::shim_dma_bounce_pool_size(c::shim_ib_dma_device(device));
            Ok(Self {
                name: Name::new(&(&raw const (*device).name).read_volatile()),
                driver: DriverId(c::shim_ib_driver_id(device)),
                port,
                iwarp: c::shim_rdma_protocol_iwarp(device, port),
                max_qp_wr: attrs.max_qp_wr.min(attrs.max_cqe / 2) as usize,
                max_send_sge: c::shim_ib_max_send_sge(device) as usize,
                max_recv_sge: c::shim_ib_max_recv_sge(device) as usize,
                local_comp_vectors: c::shim_ib_local_vectors(device) as usize,
                path_mtu: path.as_ref().and_then(|path| mtu_bytes(path.mtu.into())),
                bounce_pool: (bounce_pool > 0).then_some(bounce_pool),
            })
        }
    }
}

fn mtu_bytes(mtu: c::ib_mtu) -> Option<usize> {
    // SAFETY: The function takes any value.
    unsafe { c::shim_ib_mtu_enum_to_int(mtu) }.try_into().ok()
}

impl Id<Bound> {
    /// The device that has the id's address. A wildcard address gives `ENODEV`.
    pub fn device(&self, thread: Thread) -> Result<Device> {
        // SAFETY: The id is valid inside the gate, and resolution has not begun.
        self.shared().enter(thread, |id| unsafe { Device::of(id) })
    }
}

impl<S: Resolved> Id<S> {
    /// The device that the id uses.
    pub fn device(&self, thread: Thread) -> Result<Device> {
        // SAFETY: The id is valid inside the gate, and in these states resolution is over.
        self.shared().enter(thread, |id| unsafe { Device::of(id) })
    }

    /// On RoCE, the IP type of service of the id's packets. It is the requester's in both directions.
    pub fn type_of_service(&self, thread: Thread) -> Option<u8> {
        // SAFETY: The id is valid inside the gate, and in these states it has a device, and owns
        // any path record.
        let class = self.shared().enter(thread, |id| unsafe {
            let roce = c::shim_rdma_protocol_roce((*id).device, (*id).port_num);
            let path = (*id).route.path_rec.as_ref().filter(|_| roce);
            Ok(path.map(|path| path.traffic_class))
        });
        class.ok()?
    }
}

impl Id<Requested> {
    /// The largest packet payload that the local port can take, whatever the requester intends:
    /// the `active_mtu` of `ib_query_port`, if that fits the interface. Some drivers leave no room
    /// for headers, and others know nothing of a VLAN's MTU.
    pub fn port_mtu(&self, thread: Thread) -> Result<usize> {
        self.call(thread, |id| {
            let mut attr = c::ib_port_attr::default();
            // SAFETY: The id is valid inside the gate, and a request always has a device.
            to_result(unsafe { c::ib_query_port((*id).device, (*id).port_num, &mut attr) })?;
            // SAFETY: As above, and a request's addresses never change.
            let interface = unsafe { c::shim_rdma_interface_mtu(id) };
            mtu_bytes(attr.active_mtu.min(interface)).ok_or(EINVAL)
        })
    }
}
