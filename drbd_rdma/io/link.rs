// SPDX-License-Identifier: GPL-2.0-only

//! A lane's queue pair, as the protocol takes it.

use crate::{
    budget::Charge,
    diagnostics::{
        messages::Notice,
        trace::Trace, //
    },
    error::{
        self,
        to_proto, //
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
    Errno,
    Instant,
    LaneEvent,
    Need,
    PathError,
    Queues,
    WorkRequest, //
};
use rdma::{
    Buffer,
    Connection,
    HasQueues,
    Id,
    Received, //
};
use support::{
    collect,
    gfp,
    time,
    Deque,
    Fragment,
    Page, //
};

static_assert!(proto::SMALL <= rdma::MAX_BYTES);

/// The most messages that are taken from a lane in one pass, so that one cannot starve the others.
const BATCH: usize = 32;

/// About what a driver and the RDMA layer keep for each place in a send queue, and in a receive queue.
const SEND_BYTES: usize = 2 * rdma::MAX_BYTES;
const RECEIVE_BYTES: usize = 384;

/// Reserves the memory of these queues, and of the buffer that a link starts out with.
pub(crate) fn charge_for(queues: Queues) -> Result<Charge> {
    let bytes = queues.sends * SEND_BYTES + queues.receives * RECEIVE_BYTES + PAGE_SIZE;
    Charge::new(bytes, Need::Essential)
}

/// Gives `id` a new receive buffer of at least `size`. If that cannot be had, `id` is unharmed.
pub(crate) fn add_buffer<S: HasQueues>(id: &Id<S>, size: usize, need: Need) -> Result {
    id.receive_into(match need {
        Need::Essential => id.map(collect(1, || Page::with_size(size, id.node()))?),
        Need::Optional | Need::Smaller => id.try_map(Page::at_hand(size, id.node())?),
    }?)
}

pub(crate) struct Link {
    /// Asking about its device sleeps, so that is done with a clone, outside the session's lock.
    pub(crate) connection: Arc<Connection>,
    queues: Queues,
    /// For the queues and the receive buffers.
    charge: Charge,
    /// Those of the send that is being staged.
    fragments: KVec<Fragment>,
    received: Deque<Received>,
    pub(crate) path: Arc<Path>,
    /// Where the lane's loss is reported.
    mailbox: Arc<Mailbox>,
}

impl Link {
    pub(crate) fn new(
        connection: Connection,
        queues: Queues,
        charge: Charge,
        path: Arc<Path>,
        mailbox: Arc<Mailbox>,
    ) -> Result<Self> {
        Ok(Self {
            connection: Arc::new(connection, gfp()?)?,
            queues,
            charge,
            fragments: KVec::with_capacity(queues.segments, gfp()?)?,
            received: Deque::new(BATCH)?,
            path,
            mailbox,
        })
    }
}

impl proto::Link for Link {
    type Fragment = Fragment;
    type Buffer = Buffer;

    fn queues(&self) -> Queues {
        self.queues
    }

    fn now(&self) -> Instant {
        Instant(time::precise())
    }

    fn is_cut(&self) -> bool {
        self.connection.is_cut()
    }

    fn status(&self) -> Result<(), PathError> {
        self.connection.status().map_err(error::of_failure)
    }

    fn close(&mut self) {
        self.connection.close();
    }

    fn stage(
        &mut self,
        request: WorkRequest<'_, impl Iterator<Item = Result<Fragment, Errno>>>,
        signal: bool,
    ) -> Result<bool, Errno> {
        self.fragments.clear();
        for fragment in request.fragments {
            (self.fragments.push_within_capacity(fragment?)).map_err(to_proto)?;
        }
        self.connection
            .try_send(
                request.immediate,
                &mut self.fragments,
                request.bytes,
                signal,
            )
            .map_err(to_proto)
    }

    fn post(&mut self, signal_last: bool) -> Result<(), Errno> {
        self.connection.post(signal_last).map_err(to_proto)
    }

    fn poll(&mut self) -> proto::Polled {
        let rdma::Polled {
            sent,
            more,
            finished,
        } = self.connection.poll(&mut self.received);
        proto::Polled {
            sent,
            more,
            finished,
        }
    }

    fn next_received(&mut self) -> Option<proto::Received<Buffer>> {
        let Received {
            buffer,
            len,
            immediate,
        } = self.received.pop()?;
        Some(proto::Received {
            buffer,
            len,
            immediate,
        })
    }

    fn owns(&self, buffer: &Buffer) -> bool {
        self.connection.owns(buffer)
    }

    fn give_back(&mut self, buffer: Buffer) -> Result<(), Errno> {
        self.connection.receive_into(buffer).map_err(to_proto)
    }

    fn add_buffer(&mut self, size: usize, need: Need) -> Result<(), Errno> {
        let size = size.max(PAGE_SIZE).next_power_of_two();
        self.charge.add(size, need).map_err(to_proto)?;
        add_buffer(&self.connection, size, need)
            .inspect_err(|_| self.charge.release(size))
            .map_err(to_proto)
    }

    fn discard(&mut self, buffer: Buffer) {
        self.charge.release(buffer.page(0).map_or(0, <[u8]>::len));
        self.connection.unmap(buffer);
    }

    #[inline]
    fn note(&mut self, event: LaneEvent) {
        let counters = &self.path.counters;
        match event {
            LaneEvent::Sent(len) => {
                counters.sent_messages.add(1);
                counters.sent_bytes.add(len);
            }
            LaneEvent::Received(len) => {
                counters.received_messages.add(1);
                counters.received_bytes.add(len);
            }
            LaneEvent::Understood => self.path.acquit_peer(),
            LaneEvent::Starved(span) => {
                counters.stalled_ms.add(span.as_millis() as usize);
                self.path.trace(Trace::Starved);
            }
            LaneEvent::Stuck(span) => self.path.trace(Trace::Stuck(span)),
            LaneEvent::Lagging(span) => self.path.say(Notice::Lagging(span)),
            LaneEvent::Recovered => self.path.say(Notice::Recovered),
            LaneEvent::Resent => counters.resends.add(1),
            LaneEvent::Ended(ending) => self.path.note_ending(ending),
            LaneEvent::Diagnosis(error) => self.path.report(error),
            LaneEvent::Lost(error) => self.mailbox.put_loss(error),
            LaneEvent::InDoubt => self.path.say(Notice::InDoubt),
        }
    }
}
