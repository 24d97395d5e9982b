// SPDX-License-Identifier: GPL-2.0-only

//! A queue that never allocates once it exists.

use crate::{
    collect,
    Thread, //
};
use kernel::prelude::*;

/// The largest piece of a queue. The kernel does not try hard to find more contiguous memory for a
/// caller that may start no I/O, and memory from `vmalloc` could not be freed in every context.
const PIECE_BYTES: usize = 32 << 10;

/// A first-in, first-out queue of fixed capacity. Dropping it does not sleep, unless a `T` does.
pub struct Deque<T> {
    /// The slots. Each piece but the last has [`Self::PIECE`] of them.
    pieces: KVec<KVec<Option<T>>>,
    capacity: usize,
    head: usize,
    len: usize,
}

impl<T> Default for Deque<T> {
    /// A queue with no room at all.
    fn default() -> Self {
        Self {
            pieces: KVec::new(),
            capacity: 0,
            head: 0,
            len: 0,
        }
    }
}

impl<T> Deque<T> {
    /// The slots in a piece. It is a power of two, so that finding a slot takes no division.
    const PIECE: usize = PIECE_BYTES.div_ceil(size_of::<Option<T>>().next_power_of_two());

    /// An empty queue with room for `capacity` items.
    pub fn new(thread: Thread, capacity: usize) -> Result<Self> {
        let mut left = capacity;
        let pieces = collect(thread, capacity.div_ceil(Self::PIECE), || {
            let slots = left.min(Self::PIECE);
            left -= slots;
            collect(thread, slots, || Ok(None))
        })?;
        Ok(Self {
            pieces,
            capacity,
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
        self.len == self.capacity
    }

    /// The slot that is `place` behind the head, for a `place` up to the capacity.
    fn slot(&self, place: usize) -> usize {
        let slot = self.head + place;
        slot.checked_sub(self.capacity).unwrap_or(slot)
    }

    fn slot_mut(&mut self, slot: usize) -> Option<&mut Option<T>> {
        (self.pieces.get_mut(slot / Self::PIECE)?).get_mut(slot % Self::PIECE)
    }

    /// Adds an item at the back, or gives it back if the queue is full.
    pub fn push(&mut self, item: T) -> Result<(), T> {
        let slot = self.slot(self.len);
        match self.slot_mut(slot) {
            Some(slot @ None) => *slot = Some(item),
            _ => return Err(item),
        }
        self.len += 1;
        Ok(())
    }

    /// Removes the item at the front.
    pub fn pop(&mut self) -> Option<T> {
        let item = self.slot_mut(self.head)?.take()?;
        self.head = self.slot(1);
        self.len -= 1;
        Some(item)
    }

    /// The item that is `place` behind the front.
    pub fn get(&self, place: usize) -> Option<&T> {
        let slot = (place < self.len).then(|| self.slot(place))?;
        let piece = self.pieces.get(slot / Self::PIECE)?;
        piece.get(slot % Self::PIECE)?.as_ref()
    }
}
