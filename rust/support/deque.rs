// SPDX-License-Identifier: GPL-2.0-only

//! A queue that never allocates once it exists.

use crate::collect;
use kernel::prelude::*;

/// A first-in, first-out queue of fixed capacity. Dropping it does not sleep, unless a `T` does.
pub struct Deque<T> {
    slots: KVec<Option<T>>,
    head: usize,
    len: usize,
}

impl<T> Default for Deque<T> {
    /// A queue with no room at all.
    fn default() -> Self {
        Self {
            slots: KVec::new(),
            head: 0,
            len: 0,
        }
    }
}

impl<T> Deque<T> {
    /// An empty queue with room for `capacity` items.
    pub fn new(capacity: usize) -> Result<Self> {
        Ok(Self {
            slots: collect(capacity, || Ok(None))?,
            head: 0,
            len: 0,
        })
    }

    /// How many items there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether no more fit.
    pub fn is_full(&self) -> bool {
        self.len == self.slots.len()
    }

    /// The slot that is `place` behind the head, for a `place` up to the capacity.
    fn slot(&self, place: usize) -> usize {
        let slot = self.head + place;
        slot.checked_sub(self.slots.len()).unwrap_or(slot)
    }

    /// Adds an item at the back, or gives it back if the queue is full.
    pub fn push(&mut self, item: T) -> Result<(), T> {
        let slot = self.slot(self.len);
        match self.slots.get_mut(slot) {
            Some(slot @ None) => *slot = Some(item),
            _ => return Err(item),
        }
        self.len += 1;
        Ok(())
    }

    /// Removes the item at the front.
    pub fn pop(&mut self) -> Option<T> {
        let item = self.slots.get_mut(self.head)?.take()?;
        self.head = self.slot(1);
        self.len -= 1;
        Some(item)
    }

    /// The item that is `place` behind the front.
    pub fn get(&self, place: usize) -> Option<&T> {
        let slot = (place < self.len).then(|| self.slot(place))?;
        self.slots.get(slot)?.as_ref()
    }
}
