// SPDX-License-Identifier: GPL-2.0-only

//! Sending and receiving.

use crate::{
    channel::{
        queues::Queues,
        receive::Arrival, //
    },
    cm::{
        id::state::{
            sealed::Sealed,
            Established,
            Ready, //
        },
        shared::Resources, //
    },
    Buffer,
    Id,
    Message,
    Received, //
};
use kernel::{
    alloc::Flags,
    prelude::*,
    sync::{
        atomic::{
            Full,
            Relaxed, //
        },
        Arc, //
    }, //
};
use support::{
    compat::ENOTCONN,
    gfp,
    gfp_at_hand,
    Deque,
    Fragment,
    Node,
    Page, //
};

/// An established connection: an id whose `struct ib_qp` is ready to send.
///
/// [`Id::map`] and [`Id::send`] may sleep. `try_map`, `unmap`, `node`, `receive_into`, `try_send`,
/// `keep_mapped`, `post`, `has_news` and `poll` do not,
/// and can be called from a bottom half, but not with interrupts off. An
/// error while staging or posting closes the connection.
///
/// # Examples
///
/// One run of a job that answers each message with its length. It gives up on the peer if the
/// send queue is full, where `samples/echo.rs` waits for room.
///
/// ```
/// use rdma::{Connection, Message, Received};
/// use support::{executor::Next, Deque};
///
/// fn serve(connection: &Connection, arrivals: &mut Deque<Received>) -> Result<Next> {
///     let polled = connection.poll(arrivals);
///     if polled.finished {
///         return Ok(Next::Done);
///     }
///     while let Some(Received { buffer, len, .. }) = arrivals.pop() {
///         connection.receive_into(buffer)?;
///         let answer = Message::Send {
///             immediate: len.try_into()?,
///             fragments: &[],
///             bytes: &[],
///         };
///         connection.send(&answer, true)?;
///     }
///     // All buffers and answers share one doorbell.
///     connection.post(false)?;
///     Ok(if polled.more { Next::Again } else { Next::Woken })
/// }
/// ```
pub type Connection = Id<Established>;

/// The states in which an id can take receive buffers.
pub trait HasQueues: Sealed {}
impl<S> HasQueues for Ready<S> {}
impl HasQueues for Established {}

/// What [`Connection::poll`] has found.
#[derive(Clone, Copy, Debug)]
pub struct Polled {
    /// How many more messages the peer's device has acknowledged. They complete in order. On iWARP
    /// this only says that our own device has finished with them.
    pub sent: usize,
    /// There may be more to collect. If not, the next completion wakes the owner.
    pub more: bool,
    /// The connection has ended and all is collected. The device has let go of every message,
    /// and those not counted as sent may or may not have arrived.
    pub finished: bool,
}

impl<S: HasQueues> Id<S> {
    fn with_queues<T>(&self, step: impl FnOnce(&mut Queues) -> Result<T>) -> Result<T> {
        let result = (self.shared().channel.lock().queues.as_mut()).map_or(Err(ENOTCONN), step);
        result.inspect_err(|&error| self.shared().fail(error.into()))
    }

    /// Makes a receive buffer of `pages`, for this connection only: `ib_dma_map_page`. Each is one
    /// segment, however large. A failure does the connection no harm.
    pub fn map(&self, pages: KVec<Page>) -> Result<Buffer> {
        self.map_with(pages, gfp()?)
    }

    /// Makes a receive buffer as [`Self::map`] does, unless that would take a wait.
    pub fn try_map(&self, pages: KVec<Page>) -> Result<Buffer> {
        self.map_with(pages, gfp_at_hand()?)
    }

    fn map_with(&self, pages: KVec<Page>, flags: Flags) -> Result<Buffer> {
        let mappings = KVec::with_capacity(pages.len(), flags)?;
        self.status().map_err(|_| ENOTCONN)?;
        let mut resources = self.shared().channel.lock();
        let queues = resources.queues.as_mut().ok_or(ENOTCONN)?;
        Ok(Buffer {
            pages: queues.receive.map(pages, mappings)?,
            owner: self.shared().clone(),
        })
    }

    /// Where the device's buffers should lie.
    pub fn node(&self) -> Node {
        (self.shared().channel.lock().queues.as_ref()).map_or(Node::ANY, |queues| queues.node)
    }

    /// Frees a buffer, and makes room for another. One of another connection's is only dropped.
    pub fn unmap(&self, buffer: Buffer) {
        if let (true, Some(queues)) = (self.owns(&buffer), &mut self.shared().channel.lock().queues)
        {
            queues.receive.unmap(buffer.pages);
        }
    }

    /// Whether `buffer` is one of this connection's. This does not sleep.
    pub fn owns(&self, buffer: &Buffer) -> bool {
        Arc::ptr_eq(self.shared(), &buffer.owner)
    }

    /// Hands in a buffer, for `ib_post_recv` at the latest with the next connect, accept or post.
    pub fn receive_into(&self, buffer: Buffer) -> Result {
        if !self.owns(&buffer) {
            return Err(EINVAL);
        }
        self.with_queues(|queues| queues.push_receive(buffer.pages))
    }

    pub(crate) fn post_buffers(&self) -> Result {
        self.with_queues(Queues::post_receives)
    }
}

impl Connection {
    /// Stages a message. It leaves at the latest with the next [`Self::post`].
    ///
    /// Unless it is to `signal`, its success is only reported with that of a later one that does.
    /// It keeps its place in the queue until [`Polled::sent`] has counted it, even if the peer has
    /// answered it. A full queue is an error.
    pub fn send(&self, message: &Message<'_>, signal: bool) -> Result {
        let list = match message.fragment_count() {
            0 => Ok(KVec::new()),
            count => gfp().and_then(|flags| Ok(KVec::with_capacity(count, flags)?)),
        };
        self.with_queues(|queues| queues.push_send(message, list?, signal))
    }

    /// Stages a send as [`Self::send`] does, but needs no immediate data, and empties `fragments`.
    ///
    /// If those cannot be mapped at the moment, nothing is staged, the connection goes on, and the
    /// result is false. That is an ordinary state where memory is bounced.
    pub fn try_send(
        &self,
        immediate: Option<u32>,
        fragments: &mut KVec<Fragment>,
        bytes: &[&[u8]],
        signal: bool,
    ) -> Result<bool> {
        self.with_queues(|queues| queues.try_push_send(immediate, fragments, bytes, signal))
            .inspect_err(|_| fragments.clear())
    }

    /// Maps `memory` until the connection ends. A send of a part of it then needs no mapping of its own.
    /// There is room for two such mappings. A failure does the connection no harm.
    pub fn keep_mapped(&self, memory: Fragment) -> Result {
        let mut resources = self.shared().channel.lock();
        resources
            .queues
            .as_mut()
            .ok_or(ENOTCONN)?
            .keep_mapped(memory)
    }

    /// Whether [`Self::poll`] is known to have something to report. If not, any news wakes the owner.
    pub fn has_news(&self) -> bool {
        self.shared().has_completions.load(Relaxed) || self.status().is_err()
    }

    /// Posts the buffers and messages that are waiting: `ib_post_recv`, and then `ib_post_send`. The
    /// last message can be made to signal.
    pub fn post(&self, signal_last: bool) -> Result {
        self.with_queues(|queues| queues.post(signal_last))
    }

    /// Collects a bounded batch of completions, and moves as many messages as fit to `received`.
    ///
    /// This is `ib_poll_cq` and, once the queue is empty, `ib_req_notify_cq`. What arrived before a
    /// failure can still be collected after it.
    pub fn poll(&self, received: &mut Deque<Received>) -> Polled {
        // The barrier makes sure that this poll sees each completion whose signal it clears.
        self.shared().has_completions.xchg(false, Full);
        let mut resources = self.shared().channel.lock();
        let Resources {
            queues,
            completions,
        } = &mut *resources;
        let more = match queues.as_mut().map(|queues| queues.poll(completions)) {
            Some(Ok(more)) => more,
            Some(Err(failure)) => {
                self.shared().fail(failure);
                false
            }
            None => false,
        };
        while !received.is_full() {
            let Some(Arrival {
                pages,
                len,
                immediate,
            }) = completions.filled.pop()
            else {
                break;
            };
            let owner = self.shared().clone();
            let _ = received.push(Received {
                buffer: Buffer { owner, pages },
                len,
                immediate,
            });
        }
        let finished = completions.stopped && completions.filled.is_empty();
        if finished {
            // An unread buffer keeps all this alive, perhaps for long.
            completions.filled = Deque::default();
        }
        let more = more || !completions.filled.is_empty();
        if more {
            self.shared().has_completions.store(true, Relaxed);
        }
        Polled {
            sent: core::mem::take(&mut completions.sent),
            more,
            finished,
        }
    }
}
