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
            Link, //
        },
        session::SharedSession, //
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
    Capacity,
    Connection,
    Device,
    Id, //
};

/// The result of a call on `id`. If the id has ended, the error is the reason for that.
pub(super) fn explain<S, T>(id: &Id<S>, result: Result<T>) -> Result<T, PathError> {
    id.explain(result).map_err(of_failure)
}

/// The id's device, and the queues for a lane on that device, if it can carry one.
fn choose_queues<S: Resolved>(
    id: &Id<S>,
    shared: &SharedSession,
    path: &Path,
    protocol: Option<Protocol>,
) -> Result<(Device, Queues), PathError> {
    let device = explain(id, id.device())?;
    path.set_device(device);
    let limits = DeviceLimits {
        requests: device.max_requests,
        segments: explain(id, id.max_send_segments())?,
        receive_segments: explain(id, id.max_receive_segments())?,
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
    queue_charge: Charge,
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
        id: Id<S>,
        shared: &SharedSession,
        path: &Path,
        requested: Option<Protocol>,
        expected: Protocol,
    ) -> Result<(Id<Ready<S>>, Self), PathError> {
        let (device, queues) = choose_queues(&id, shared, path, requested)?;
        let buffers = shared.sizes.minimum(requested.unwrap_or(expected));
        let attempt = Self {
            device,
            queues,
            dialled: requested.is_none(),
            queue_charge: charge_for(queues).map_err(error::of_call)?,
            _buffer_reservation: Charge::new(buffers, Need::Essential).map_err(error::of_call)?,
        };
        let capacity = Capacity {
            sends: queues.sends,
            send_segments: queues.segments,
            receives: queues.receives,
            receive_segments: queues.receive_segments,
        };
        let id = id.create_qp(capacity).map_err(of_failure)?;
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
            connection,
            queues,
            bounce_pool,
            self.queue_charge,
            path,
            mailbox,
        )
        .map_err(error::of_call)
    }
}
