// SPDX-License-Identifier: GPL-2.0-only

//! Sending and receiving.

use crate::{
    channel::{
        queues::Completions,
        receive::Unmapped, //
    },
    cm::{
        shared::Resources,
        state::{
            Established,
            HasQueues, //
        }, //
    },
    Buffer,
    Failure,
    Id,
    Received,
    SendWr,
    Staging, //
};
use core::time::Duration;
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
    collect,
    compat::ENOTCONN,
    gfp,
    gfp_at_hand,
    time,
    Deque,
    Fragment,
    Node,
    Page,
    Thread, //
};

/// An established connection: an id whose `struct ib_qp` is ready to send.
///
/// [`send`](Id::send) and [`receive_into`](Id::receive_into) stage work, and [`post`](Id::post) hands all
/// of it to the device with one doorbell. A thread can then wait in [`receive`](Id::receive). A job calls
/// [`poll`](Id::poll) each time that the connection [wakes](Id::set_waker) it.
///
/// The methods that take no [`Thread`] can be called from a bottom half, but not with interrupts off. An
/// error while staging or posting closes the connection. Dropping the connection does not wait for sends.
///
/// # Examples
///
/// A job that answers each message with its length. It gives up on the peer if the send queue is full,
/// where `samples/echo.rs` waits for room.
///
/// ```
/// use rdma::{Connection, Received, SendWr};
/// use support::{executor::{Job, Next, Spawner}, Deque, Thread};
///
/// struct Measurer {
///     connection: Connection,
///     arrivals: Deque<Received>,
/// }
///
/// fn start(thread: Thread, spawner: &Spawner, connection: Connection) -> Result {
///     let job = spawner.reserve(thread)?;
///     connection.set_waker(&job.waker());
///     let arrivals = Deque::new(thread, 8)?;
///     job.start(thread, Measurer { connection, arrivals })
/// }
///
/// impl Measurer {
///     fn serve(&mut self) -> Result<Next> {
///         let polled = self.connection.poll(&mut self.arrivals);
///         while let Some(Received { buffer, len, .. }) = self.arrivals.pop() {
///             self.connection.receive_into(buffer)?;
///             let answer = SendWr { bytes: &[&len.to_be_bytes()], ..SendWr::default() };
///             self.connection.send(answer)?.into_result()?;
///         }
///         // This fails once the connection has ended, and so ends the job.
///         self.connection.post(true)?;
///         Ok(if polled.more { Next::Again } else { Next::Woken })
///     }
/// }
///
/// impl Job for Measurer {
///     fn run(&mut self, _: Thread) -> Next {
///         self.serve().unwrap_or(Next::Done)
///     }
/// }
/// ```
pub type Connection = Id<Established>;

/// What [`Id::poll`] has found.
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
    /// Gives the connection a new receive buffer in one piece, of `size` bytes or more.
    ///
    /// This is [`Self::map`] and [`Self::receive_into`]. Each message needs a buffer that can hold it, so
    /// add some before you connect or accept. On iWARP, a message that finds none ends the connection.
    pub fn add_buffer(&self, thread: Thread, size: usize) -> Result {
        let pages = collect(thread, 1, || Page::with_size(thread, size, self.node()))?;
        self.receive_into(self.map(thread, pages)?)
    }

    /// Makes a receive buffer of `pages`, for this connection only: `ib_dma_map_page`. Each is one
    /// segment, however large. A failure does the connection no harm.
    pub fn map(&self, thread: Thread, pages: KVec<Page>) -> Result<Buffer> {
        self.map_with(pages, gfp(thread)?)
    }

    /// Makes a receive buffer as [`Self::map`] does, unless that would take a wait.
    pub fn try_map(&self, pages: KVec<Page>) -> Result<Buffer> {
        self.map_with(pages, gfp_at_hand()?)
    }

    fn map_with(&self, pages: KVec<Page>, flags: Flags) -> Result<Buffer> {
        let unmapped = Unmapped::new(pages, flags)?;
        self.status().map_err(|_| ENOTCONN)?;
        let mut resources = self.shared().channel.lock();
        let queues = resources.queues.as_mut().ok_or(ENOTCONN)?;
        Ok(Buffer {
            pages: queues.receive.map(unmapped)?,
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

    /// Whether `buffer` is one of this connection's.
    pub fn owns(&self, buffer: &Buffer) -> bool {
        Arc::ptr_eq(self.shared(), &buffer.owner)
    }

    /// Hands in a buffer, for `ib_post_recv` at the latest with the next connect, accept or post.
    pub fn receive_into(&self, buffer: Buffer) -> Result {
        if !self.owns(&buffer) {
            return Err(EINVAL);
        }
        self.shared()
            .with_queues(|queues| queues.push_receive(buffer.pages))
    }
}

impl Connection {
    /// Stages a message, if there is room for it. It leaves at the latest with the next [`Self::post`].
    ///
    /// A message keeps its place in the queue until a poll has seen its completion, even if the peer has
    /// answered it. Only signaled sends have completions, so a full queue must hold at least one.
    pub fn send(&self, mut request: SendWr<'_>) -> Result<Staging> {
        let result = (self.shared()).with_queues(|queues| queues.push_send(&mut request));
        if let Some(fragments) = request.fragments {
            fragments.clear();
        }
        result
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

    /// Posts the buffers and messages that are waiting: `ib_post_recv`, and then `ib_post_send`. With
    /// `signal_last`, the last message is signaled.
    pub fn post(&self, signal_last: bool) -> Result {
        self.shared().with_queues(|queues| queues.post(signal_last))
    }

    /// Collects a bounded batch of completions, and moves as many messages as fit to `received`.
    ///
    /// `received` can have any size. If messages do not fit, [`Polled::more`] is set.
    ///
    /// This is `ib_poll_cq` and, once the queue is empty, `ib_req_notify_cq`. What arrived before a
    /// failure can still be collected after it.
    pub fn poll(&self, received: &mut Deque<Received>) -> Polled {
        self.poll_with(|completions| {
            while !received.is_full() {
                let Some(arrival) = completions.filled.pop() else {
                    break;
                };
                let _ = received.push(Received::new(self.shared(), arrival));
            }
            core::mem::take(&mut completions.sent)
        })
    }

    /// Polls, and lets `take` remove completions. `take` returns the number of sends to report.
    fn poll_with(&self, take: impl FnOnce(&mut Completions) -> usize) -> Polled {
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
        let sent = take(completions);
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
            sent,
            more,
            finished,
        }
    }

    /// Sleeps until [`Self::poll`] may have something to report, for at most `limit`. That includes the
    /// end of the connection. After a timeout or a signal, the connection goes on.
    pub fn wait_for_news(&mut self, thread: Thread, limit: Duration) -> Result<(), Failure> {
        let shared = self.shared();
        // The reaper takes the id out after it has stored the last completions.
        shared.wait_for(thread, limit, |events| {
            (shared.has_completions.load(Relaxed) || events.id.is_none()).then_some(Ok(()))
        })
    }

    /// Sleeps until a message has arrived, for at most `limit`, and takes it. This does not post.
    ///
    /// Messages that have arrived before a failure come first. After a timeout or a signal, the
    /// connection goes on. Sends that complete meanwhile make room in the queue, and the next
    /// [`Self::poll`] counts them.
    pub fn receive(&mut self, thread: Thread, limit: Duration) -> Result<Received, Failure> {
        let deadline = time::now().saturating_add(limit);
        let result = loop {
            let mut arrival = None;
            let polled = self.poll_with(|completions| {
                arrival = completions.filled.pop();
                0
            });
            let waited = match arrival {
                Some(arrival) => break Ok(Received::new(self.shared(), arrival)),
                None if polled.finished => self.shared().status(),
                None => self.wait_for_news(thread, deadline.saturating_sub(time::now())),
            };
            if let Err(failure) = waited {
                break Err(failure);
            }
        };
        // The sends that have completed are still news for a poll.
        if self.shared().channel.lock().completions.sent > 0 {
            self.shared().has_completions.store(true, Relaxed);
        }
        result
    }

    /// Whether the port is down, or has lost the local address. A change wakes the owner.
    ///
    /// That does not end the connection, which may outlast a short fault.
    pub fn is_port_down(&self) -> bool {
        self.shared().port_is_down.load(Relaxed)
    }
}
