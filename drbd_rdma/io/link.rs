// SPDX-License-Identifier: GPL-2.0-only

//! A lane's queue pair, behind the trait [`proto::Link`].

use super::{
    allocation::Allocator,
    bounce::BouncedSends,
    vector::Vector, //
};
use crate::{
    budget::{
        Charge,
        Loan, //
    },
    diagnostics::{
        messages::Notice,
        trace::Trace, //
    },
    error::{
        self,
        to_kernel,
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
    Segment,
    WorkRequest,
    CANNOT_MAP,
    POLL_BATCH, //
};
use rdma::{
    state::HasQueues,
    Connection,
    Id,
    Received,
    SendWr,
    Staging, //
};
use support::{
    gfp,
    time,
    Deque,
    Fragment,
    Thread, //
};

static_assert!(proto::SMALL <= rdma::MAX_BYTES);
static_assert!(POLL_BATCH <= rdma::POLL_BATCH);

/// About what a driver and the RDMA layer keep for each place in a send queue, and in a receive queue.
const SEND_BYTES: usize = 2 * rdma::MAX_BYTES;
const RECEIVE_BYTES: usize = 384;

/// Reserves the memory of these queues, and of the buffer that a link starts out with.
pub(crate) fn charge_for(queues: Queues) -> Result<Charge> {
    let bytes = queues.sends * SEND_BYTES + queues.receives * RECEIVE_BYTES + PAGE_SIZE;
    Charge::new(bytes, Need::Essential)
}

/// Gives `id`, which has these `queues`, a new receive buffer. `size` is a power of two, and at least a
/// page. If the buffer cannot be had, `id` is unharmed.
pub(crate) fn add_buffer<S: HasQueues>(
    id: &Id<S>,
    queues: Queues,
    size: usize,
    need: Need,
) -> Result {
    let segments = Segment::of_new_buffer(size, PAGE_SIZE, queues.receive_segments);
    let (allocator, node) = (Allocator::for_need(need)?, id.node());
    let mut pages = KVec::with_capacity(segments.len(), allocator.flags()?)?;
    for Segment { size, .. } in segments {
        pages.push_within_capacity(allocator.page(size, node)?)?;
    }
    id.receive_into(match allocator {
        Allocator::Waiting(thread) => id.map(thread, pages),
        Allocator::AtHand => id.try_map(pages).map_err(|_| to_kernel(CANNOT_MAP)),
    }?)
}

/// What a queue pair takes of the things that all connections share.
pub(crate) struct Claims {
    pub(crate) memory: Charge,
    pub(crate) vector: Vector,
}

/// A receive buffer that a message has filled.
pub(crate) struct Buffer {
    pub(super) mapped: rdma::Buffer,
    loan: Loan,
}

impl Buffer {
    pub(super) fn size(&self) -> usize {
        self.loan.bytes()
    }
}

pub(crate) struct Link {
    /// Asking about its device sleeps, so that is done with a clone, outside the session's lock.
    pub(crate) connection: Arc<Connection>,
    queues: Queues,
    /// For the queues and the receive buffers.
    charge: Charge,
    _vector: Vector,
    /// The fragments of the send that is being staged.
    fragments: KVec<Fragment>,
    /// Only a device that needs bounce buffers has this.
    bounced_sends: Option<BouncedSends>,
    /// The messages of one pass. There are few, so that one lane cannot starve the others.
    received: Deque<Received>,
    pub(crate) path: Arc<Path>,
    /// Where the lane's first message and its loss are reported.
    mailbox: Arc<Mailbox>,
}

impl Link {
    pub(crate) fn new(
        thread: Thread,
        connection: Connection,
        queues: Queues,
        bounce_pool: Option<usize>,
        claims: Claims,
        path: Arc<Path>,
        mailbox: Arc<Mailbox>,
    ) -> Result<Self> {
        let mut charge = claims.memory;
        bounce_pool.inspect(|&pool| charge.set_bounce_pool(pool));
        let bounced_sends = bounce_pool.map(|pool| BouncedSends::new(thread, queues.sends, pool));
        Ok(Self {
            connection: Arc::new(connection, gfp(thread)?)?,
            queues,
            charge,
            _vector: claims.vector,
            fragments: KVec::with_capacity(queues.segments, gfp(thread)?)?,
            bounced_sends: bounced_sends.transpose()?,
            received: Deque::new(thread, POLL_BATCH)?,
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
        Instant(time::now())
    }

    fn is_port_down(&self) -> bool {
        self.connection.is_port_down()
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
        // A completion gives the bounce buffers back, which all lanes share.
        let signal = signal || (self.bounced_sends.is_some() && !self.fragments.is_empty());
        let (connection, fragments) = (&self.connection, &mut self.fragments);
        let send = |fragments| {
            let message = SendWr {
                fragments: Some(fragments),
                bytes: request.bytes,
                immediate: request.immediate,
                signaled: signal,
            };
            match connection.send(message)? {
                Staging::Staged => Ok(true),
                Staging::CannotMap => Ok(false),
                // The session counts the places in the queue.
                Staging::QueueFull => Err(ENOSPC),
            }
        };
        let staged = match &mut self.bounced_sends {
            None => send(fragments),
            Some(sends) => {
                let bytes = fragments.iter().map(Fragment::size).sum();
                sends.admit(bytes, || send(fragments))
            }
        };
        // A send that was not admitted must not keep DRBD's pages.
        self.fragments.clear();
        staged.map_err(to_proto)
    }

    fn keep_mapped(&mut self, memory: Fragment) {
        // Bounce buffers are scarce. If the mapping fails, each send maps its own part.
        if self.bounced_sends.is_none() {
            let _ = self.connection.keep_mapped(memory);
        }
    }

    fn has_used_its_share(&self) -> bool {
        (self.bounced_sends.as_ref()).is_some_and(BouncedSends::has_refused)
    }

    fn post(&mut self, signal_last: bool) -> Result<(), Errno> {
        self.connection.post(signal_last).map_err(to_proto)
    }

    fn has_news(&self) -> bool {
        self.connection.has_news()
    }

    fn poll(&mut self) -> proto::Polled {
        let rdma::Polled {
            sent,
            more,
            finished,
        } = self.connection.poll(&mut self.received);
        (self.bounced_sends.iter_mut()).for_each(|sends| sends.complete(sent));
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
        let buffer = Buffer {
            loan: self.charge.lend(buffer.page_sizes().sum()),
            mapped: buffer,
        };
        Some(proto::Received {
            buffer,
            len,
            immediate,
        })
    }

    fn owns(&self, buffer: &Buffer) -> bool {
        self.connection.owns(&buffer.mapped)
    }

    fn give_back(&mut self, buffer: Buffer) -> Result<(), Errno> {
        self.charge.take_back(buffer.loan);
        self.connection
            .receive_into(buffer.mapped)
            .map_err(to_proto)
    }

    fn add_buffer(&mut self, size: usize, need: Need) -> Result<(), Errno> {
        let size = size.max(PAGE_SIZE).next_power_of_two();
        self.charge.add(size, need).map_err(to_proto)?;
        add_buffer(&self.connection, self.queues, size, need)
            .inspect_err(|_| self.charge.release(size))
            .map_err(to_proto)
    }

    fn discard(&mut self, buffer: Buffer) {
        let size = self.charge.take_back(buffer.loan);
        self.charge.release(size);
        self.connection.unmap(buffer.mapped);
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
            LaneEvent::FirstMessage => self.mailbox.waker().wake(),
            LaneEvent::Starved(span) => {
                counters.stalled_ms.add(span.as_millis() as usize);
                self.path.trace(Trace::Starved);
            }
            LaneEvent::Stuck(span) => self.path.trace(Trace::Stuck(span)),
            LaneEvent::Lagging(span) => self.path.say(Notice::Lagging(span)),
            LaneEvent::Recovered => self.path.say(Notice::Recovered),
            LaneEvent::Resent => counters.resends.add(1),
            LaneEvent::Ended(ending) => self.path.note_ending(ending),
            LaneEvent::LargePacketsLost => self.path.report(PathError::LargePacketsLost),
            LaneEvent::Lost(error) => {
                // The lane of a removed path can outlive its connector.
                if !self.mailbox.put_loss(error) {
                    self.path.report(error);
                }
            }
            LaneEvent::InDoubt => self.path.say(Notice::InDoubt),
        }
    }
}
