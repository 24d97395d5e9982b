// SPDX-License-Identifier: GPL-2.0-only

//! An attempt to connect a path, from the moment that it has a queue pair until it becomes a link.

use crate::{
    budget::Charge,
    error::{
        self,
        of_failure, //
    },
    io::{
        link::{
            add_buffer,
            charge_for,
            Claims,
            Link, //
        },
        session::SharedSession,
        vector::Vector, //
    },
    mailbox::Mailbox,
    path::Path, //
};
use kernel::{
    page::PAGE_SIZE,
    prelude::*,
    sync::Arc, //
};
use proto::{
    DeviceLimits,
    Need,
    PathError,
    Protocol,
    Queues, //
};
use rdma::{
    state::{
        Ready,
        Resolved,
        WantsQueues, //
    },
    Connection,
    Device,
    DriverId,
    Id,
    QpCap, //
};
use support::Thread;

/// The longest message that is sent inline.
const INLINE_BYTES: u16 = 192;

/// The drivers that are known to send inline for the kernel. bnxt_re accepts, and loses the bytes.
const INLINE_DRIVERS: [DriverId; 2] = [DriverId::MLX5, DriverId::RXE];

/// The result of a call on `id`. If the id has ended, the error is the reason for that.
pub(super) fn explain<S, T>(id: &Id<S>, result: Result<T>) -> Result<T, PathError> {
    id.explain(result).map_err(of_failure)
}

/// The id's device, and the queues for a lane on that device, if it can carry one.
fn choose_queues<S: Resolved>(
    thread: Thread,
    id: &Id<S>,
    shared: &SharedSession,
    path: &Path,
    protocol: Option<Protocol>,
) -> Result<(Device, Queues), PathError> {
    let device = explain(id, id.device(thread))?;
    path.set_device(device);
    let limits = DeviceLimits {
        requests: device.max_qp_wr,
        segments: device.max_send_sge,
        receive_segments: device.max_recv_sge,
    };
    #[cfg(testing)]
    let limits = crate::testing::device_limits(limits);
    let described = proto::Device {
        name: device.name.to_bytes(),
        iwarp: device.iwarp,
        limits,
    };
    let queues = shared.with(|session| session.queues_on(&described, protocol))?;
    Ok((device, queues))
}

/// What an attempt holds besides its id. Dropping it gives back the attempt's share of the memory limit.
pub(crate) struct Attempt {
    device: Device,
    queues: Queues,
    /// We have sent the request, so the connection's private data is the peer's reply.
    pub(super) dialled: bool,
    claims: Claims,
    /// Reserves the memory for the lane's buffers. So if the limit on memory has been reached, the attempt
    /// fails before the handshake, and does not disturb the peer.
    _buffer_reservation: Charge,
}

impl Attempt {
    /// Gives `id` its queue pair and its first receive buffer.
    ///
    /// `requested` is the protocol of the peer's request, or `None` if we dial. In that case memory is
    /// reserved for the `expected` protocol.
    pub(super) fn new<S: WantsQueues>(
        thread: Thread,
        id: Id<S>,
        shared: &SharedSession,
        path: &Path,
        requested: Option<Protocol>,
        expected: Protocol,
    ) -> Result<(Id<Ready<S>>, Self), PathError> {
        let (device, queues) = choose_queues(thread, &id, shared, path, requested)?;
        let buffers = shared.sizes.minimum(requested.unwrap_or(expected));
        let attempt = Self {
            device,
            queues,
            dialled: requested.is_none(),
            claims: Claims {
                memory: charge_for(queues).map_err(error::of_call)?,
                vector: Vector::least_used(device.local_comp_vectors),
            },
            _buffer_reservation: Charge::new(buffers, Need::Essential).map_err(error::of_call)?,
        };
        let inlines = INLINE_DRIVERS.contains(&device.driver);
        let cap = QpCap {
            max_send_wr: queues.sends,
            max_recv_wr: queues.receives,
            max_send_sge: queues.segments,
            max_recv_sge: queues.receive_segments,
            max_inline_data: if inlines { INLINE_BYTES } else { 0 },
        };
        let vector = attempt.claims.vector.number();
        let id = id.create_qp(thread, cap, vector).map_err(of_failure)?;
        // The other buffers wait until the protocol is known, so an attempt that fails has none.
        explain(&id, add_buffer(&id, queues, PAGE_SIZE, Need::Essential))?;
        Ok((id, attempt))
    }

    /// If the device speaks iWARP, the error for a peer that runs the C transport.
    pub(super) fn iwarp_error(&self) -> Option<PathError> {
        (self.device.iwarp).then(|| PathError::Iwarp(self.device.name.to_bytes()))
    }

    /// Makes a link of the attempt's connection, if the device can carry `protocol`.
    pub(super) fn into_link(
        self,
        thread: Thread,
        connection: Connection,
        protocol: Protocol,
        shared: &SharedSession,
        path: Arc<Path>,
        mailbox: Arc<Mailbox>,
    ) -> Result<Link, PathError> {
        // If we have dialled, we have only just learnt the protocol. This reason is checked first,
        // because such a peer disconnects at once.
        if let Some(error) = self.iwarp_error().filter(|_| protocol == Protocol::Plain) {
            return Err(error);
        }
        connection.status().map_err(of_failure)?;
        let bounce_pool = self.device.bounce_pool;
        let queues = bounce_pool.map_or(self.queues, |pool| {
            shared.sizes.within_bounce_pool(self.queues, protocol, pool)
        });
        // From here on, the poller handles completions and failures.
        connection.set_waker(&shared.poller);
        Link::new(
            thread,
            connection,
            queues,
            bounce_pool,
            self.claims,
            path,
            mailbox,
        )
        .map_err(error::of_call)
    }
}
