// SPDX-License-Identifier: GPL-2.0-only

//! A queue in memory that the platform has allocated.

use crate::{
    error::Errno,
    need::Need,
    platform::{
        Modelled,
        Platform, //
    }, //
};

/// A first-in, first-out queue that only changes its size when it is told to.
#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq))]
pub(super) struct Ring<P: Platform, T: Modelled> {
    slots: P::Vec<Option<T>>,
    head: usize,
    len: usize,
    /// The capacity that the ring was made with.
    least: usize,
}

impl<P: Platform, T: Modelled> Ring<P, T> {
    pub(super) fn new(platform: &P, capacity: usize) -> Result<Self, Errno> {
        Ok(Self {
            slots: platform.collect(capacity, || Ok(None))?,
            head: 0,
            len: 0,
            least: capacity,
        })
    }

    /// Makes room for `capacity` items if memory is available. Returns whether there is that room.
    pub(super) fn reserve(&mut self, platform: &P, capacity: usize) -> bool {
        capacity <= self.slots.len() || self.resize(platform, capacity.next_power_of_two())
    }

    /// Goes back to the first capacity, if the ring is empty and memory is available.
    pub(super) fn shrink(&mut self, platform: &P) {
        if self.len == 0 && self.slots.len() > self.least {
            self.resize(platform, self.least);
        }
    }

    fn resize(&mut self, platform: &P, capacity: usize) -> bool {
        let Ok(mut slots) = platform.vec(capacity, Need::Optional) else {
            return false;
        };
        let len = self.len;
        // The vector has been made for this many.
        (0..capacity).for_each(|_| _ = P::push(&mut slots, self.pop()));
        (self.slots, self.head, self.len) = (slots, 0, len);
        true
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn is_full(&self) -> bool {
        self.len == self.slots.len()
    }

    /// The slot that is `place` behind the front, for a `place` up to the capacity.
    fn slot(&self, place: usize) -> usize {
        let slot = self.head + place;
        slot.checked_sub(self.slots.len()).unwrap_or(slot)
    }

    /// The item that is `place` behind the front.
    pub(super) fn get(&self, place: usize) -> Option<&T> {
        let slot = (place < self.len).then(|| self.slot(place))?;
        self.slots.get(slot)?.as_ref()
    }

    /// The items from the one that is `place` behind the front.
    pub(super) fn iter_from(&self, place: usize) -> impl Iterator<Item = &T> {
        let start = self.slot(place.min(self.len));
        let (wrapped, straight) = self.slots.split_at_checked(start).unwrap_or_default();
        let slots = straight.iter().chain(wrapped);
        (slots.take(self.len.saturating_sub(place))).map_while(Option::as_ref)
    }

    pub(super) fn get_mut(&mut self, place: usize) -> Option<&mut T> {
        let slot = (place < self.len).then(|| self.slot(place))?;
        self.slots.get_mut(slot)?.as_mut()
    }

    pub(super) fn back_mut(&mut self) -> Option<&mut T> {
        self.get_mut(self.len.checked_sub(1)?)
    }

    /// Exchanges the items at two places.
    pub(super) fn swap(&mut self, one: usize, other: usize) {
        if one.max(other) < self.len {
            let (one, other) = (self.slot(one), self.slot(other));
            self.slots.swap(one, other);
        }
    }

    /// Removes the item at the front, if it is `done`.
    pub(super) fn pop_if(&mut self, done: impl FnOnce(&T) -> bool) -> Option<T> {
        self.get(0).filter(|item| done(item))?;
        self.pop()
    }

    /// Adds an item at the back. The caller has checked that the ring is not full.
    pub(super) fn push(&mut self, item: T) {
        let slot = self.slot(self.len);
        if let Some(slot @ None) = self.slots.get_mut(slot) {
            *slot = Some(item);
            self.len += 1;
        }
    }

    pub(super) fn pop(&mut self) -> Option<T> {
        let item = self.slots.get_mut(self.head)?.take()?;
        self.len -= 1;
        self.head = self.slot(1);
        Some(item)
    }
}

/// Where the front happens to lie does not tell the model checker's states apart.
#[cfg(not(MODULE))]
impl<P: Platform, T: Modelled> core::hash::Hash for Ring<P, T> {
    fn hash<H: core::hash::Hasher>(&self, state: &mut H) {
        (0..=self.len).for_each(|place| self.get(place).hash(state));
    }
}
