// SPDX-License-Identifier: GPL-2.0-only

//! Sending and receiving.
//!
//! Nothing here allocates but [`Id::map`]. An error while staging or posting closes the connection.

use crate::{
    id::state::{
        sealed::Sealed,
        Established,
        Ready, //
    },
    queues::Queues,
    receive::Filled,
    shared::Gated,
    Buffer,
    Id,
    Message,
    Received, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use support::{
    compat::ENOTCONN,
    Deque,
    Page, //
};

/// An established connection.
pub type Connection = Id<Established>;

/// The states in which an id can take receive buffers.
pub trait HasQueues: Sealed {}
impl<S> HasQueues for Ready<S> {}
impl HasQueues for Established {}

/// What [`Connection::poll`] has found.
#[derive(Clone, Copy, Debug)]
pub struct Polled {
    /// How many more messages the peer's device has acknowledged. They complete in order.
    pub sent: usize,
    /// There may be more to collect. If not, the next completion wakes the owner.
    pub more: bool,
    /// The connection has ended and all is collected. The device has let go of every message,
    /// and those not counted as sent may or may not have arrived.
    pub finished: bool,
}

impl<S: HasQueues> Id<S> {
    fn with_queues(&self, step: impl FnOnce(&mut Queues) -> Result) -> Result {
        let result = (self.shared().gate.lock().queues.as_mut()).map_or(Err(ENOTCONN), step);
        result.inspect_err(|&error| self.shared().fail(error.into()))
    }

    /// Makes a receive buffer of `pages`, for this connection only.
    pub fn map(&self, pages: KVec<Page>) -> Result<Buffer> {
        let map = |_, gated: &mut Gated| gated.queues.as_mut().ok_or(ENOTCONN)?.receive.map(pages);
        Ok(Buffer {
            pages: self.shared().enter(map)?,
            owner: self.shared().clone(),
        })
    }

    /// Whether `buffer` is one of this connection's. This does not sleep.
    pub fn owns(&self, buffer: &Buffer) -> bool {
        Arc::ptr_eq(self.shared(), &buffer.owner)
    }

    /// Hands in a buffer. It is posted at the latest with the next connect, accept or post.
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
    pub fn send(&self, message: &Message<'_>, signal: bool) -> Result {
        self.with_queues(|queues| queues.push_send(message, signal))
    }

    /// Posts the buffers and messages that are waiting. The last message can be made to signal.
    pub fn post(&self, signal_last: bool) -> Result {
        self.with_queues(|queues| queues.post(signal_last))
    }

    /// Collects a bounded batch of completions, and moves as many messages as fit to `received`.
    ///
    /// What arrived before a failure can still be collected after it.
    pub fn poll(&self, received: &mut Deque<Received>) -> Polled {
        let mut gated = self.shared().gate.lock();
        let Gated { queues, harvest } = &mut *gated;
        let more = match queues.as_mut().map(|queues| queues.poll(harvest)) {
            Some(Ok(more)) => more,
            Some(Err(failure)) => {
                self.shared().fail(failure);
                false
            }
            None => false,
        };
        while !received.is_full() {
            let Some(Filled {
                pages,
                len,
                immediate,
            }) = harvest.filled.pop()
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
        Polled {
            sent: core::mem::take(&mut harvest.sent),
            more: more || !harvest.filled.is_empty(),
            finished: harvest.stopped && harvest.filled.is_empty(),
        }
    }
}
