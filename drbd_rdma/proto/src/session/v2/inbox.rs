// SPDX-License-Identifier: GPL-2.0-only

//! Puts one stream's bytes back in order, whichever lanes they came on and however they were cut.

use crate::{
    driver::Driver,
    error::{
        Errno,
        Violation, //
    },
    session::{
        health::Gap,
        incoming::Incoming,
        ring::Ring, //
    }, //
};
use core::time::Duration;

/// Further ahead than any setting of the peer's lets it send.
const TOO_FAR: u64 = 1 << 30;

#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
pub(super) struct Inbox<D: Driver> {
    /// The messages that can be read, and then those behind a gap, by their offsets.
    messages: Ring<D, (u64, Incoming<D>)>,
    /// How many can be read. What each repeats of those before it has been cut off.
    ready: usize,
    /// The offset before which everything has arrived.
    received: u64,
    /// The length of all messages.
    bytes: usize,
    /// The size of their buffers.
    memory: usize,
    gap: Gap,
}

impl<D: Driver> Inbox<D> {
    pub(super) fn new(driver: &D, capacity: usize) -> Result<Self, Errno> {
        Ok(Self {
            messages: Ring::new(driver, capacity)?,
            ready: 0,
            received: 0,
            bytes: 0,
            memory: 0,
            gap: Gap::default(),
        })
    }

    pub(super) fn received(&self) -> u64 {
        self.received
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn memory(&self) -> usize {
        self.memory
    }

    /// Makes room for `count` more messages if memory is at hand, and tells whether there is that.
    pub(super) fn reserve(&mut self, driver: &D, count: usize) -> bool {
        self.messages.reserve(driver, self.messages.len() + count)
    }

    /// Gives up the room that it has gained, if it is empty.
    pub(super) fn shrink(&mut self, driver: &D) {
        self.messages.shrink(driver);
    }

    /// Keeps a message until it is read, or gives it back if all of it has come before.
    pub(super) fn insert(
        &mut self,
        driver: &D,
        offset: u64,
        message: Incoming<D>,
    ) -> Result<Option<Incoming<D>>, Violation> {
        if offset >= self.received + TOO_FAR {
            return Err(Violation::TooFarAhead);
        }
        if offset + message.len as u64 <= self.received {
            return Ok(Some(message));
        }
        // Only the unread messages of many lost lanes can take up the room of those that are there.
        if !self.reserve(driver, 1) {
            return Err(Violation::TooFarAhead);
        }
        self.bytes += message.len;
        self.memory += D::size(&message.buffer);
        let mut place = self.messages.len();
        self.messages.push((offset, message));
        while place > self.ready && (self.messages.get(place - 1)).is_some_and(|m| m.0 > offset) {
            self.messages.swap(place - 1, place);
            place -= 1;
        }
        while let Some((offset, message)) = self.messages.get_mut(self.ready) {
            let Some(repeated) = self.received.checked_sub(*offset) else {
                break;
            };
            message.layout.skip(repeated as usize);
            self.received += message.layout.len() as u64;
            self.ready += 1;
        }
        Ok(None)
    }

    /// Whether [`Self::take`] would return a message.
    pub(super) fn is_ready(&self) -> bool {
        self.ready > 0
    }

    /// Takes the next message. If it only repeats others, it has no pieces.
    pub(super) fn take(&mut self) -> Option<Incoming<D>> {
        self.ready = self.ready.checked_sub(1)?;
        let (_, message) = self.messages.pop()?;
        self.bytes -= message.len;
        self.memory -= D::size(&message.buffer);
        Some(message)
    }

    /// Whether later bytes are waiting for missing ones.
    pub(super) fn has_gap(&self) -> bool {
        self.messages.len() > self.ready
    }

    /// Lets a tick pass, and tells for how long the reader has lacked the same bytes. While it has
    /// others to read, the peer may be waiting for their buffers.
    pub(super) fn age_gap(&mut self) -> Duration {
        let missing = (self.has_gap() && !self.is_ready()).then_some(self.received);
        self.gap.age(missing)
    }
}
