// SPDX-License-Identifier: GPL-2.0-only

//! A lane's queue pair, as the protocol takes it.

use crate::{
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

/// Allocates at least `size` contiguous bytes, for a device.
pub(super) fn allocate(size: usize, need: Need) -> Result<Page> {
    match need {
        Need::Essential => Page::with_size(size),
        Need::Optional => Page::at_hand(size),
    }
}

/// Gives `id` a new receive buffer of at least `size`. If that cannot be had, `id` is unharmed.
pub(crate) fn add_buffer<S: HasQueues>(id: &Id<S>, size: usize, need: Need) -> Result {
    id.receive_into(id.map(collect(1, || allocate(size, need))?)?)
}

pub(crate) struct Link {
    pub(crate) connection: Connection,
    queues: Queues,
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
        path: Arc<Path>,
        mailbox: Arc<Mailbox>,
    ) -> Result<Self> {
        Ok(Self {
            connection,
            queues,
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
        add_buffer(&self.connection, size, need).map_err(to_proto)
    }

    fn discard(&mut self, buffer: Buffer) {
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
            LaneEvent::Diagnosis(error) => self.path.report(error),
            LaneEvent::Lost(error) => self.mailbox.put_loss(error),
            LaneEvent::InDoubt => self.path.say(Notice::InDoubt),
        }
    }
}
