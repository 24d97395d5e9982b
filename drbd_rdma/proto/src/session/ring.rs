// SPDX-License-Identifier: GPL-2.0-only

//! A queue in the driver's memory.

use crate::{
    driver::{
        Driver,
        Modelled,
        Need, //
    },
    error::Errno, //
};

/// A first-in, first-out queue that only changes its size when it is told to.
#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq))]
pub(super) struct Ring<D: Driver, T: Modelled> {
    slots: D::Vec<Option<T>>,
    head: usize,
    len: usize,
    /// The capacity that it was made with.
    least: usize,
}

impl<D: Driver, T: Modelled> Ring<D, T> {
    pub(super) fn new(driver: &D, capacity: usize) -> Result<Self, Errno> {
        Ok(Self {
            slots: driver.collect(capacity, || Ok(None))?,
            head: 0,
            len: 0,
            least: capacity,
        })
    }

    /// Makes room for `capacity` items if memory is at hand, and tells whether there is that room.
    pub(super) fn reserve(&mut self, driver: &D, capacity: usize) -> bool {
        capacity <= self.slots.len() || self.resize(driver, capacity.next_power_of_two())
    }

    /// Goes back to its first size, if it is empty and memory for that is at hand.
    pub(super) fn shrink(&mut self, driver: &D) {
        if self.len == 0 && self.slots.len() > self.least {
            self.resize(driver, self.least);
        }
    }

    fn resize(&mut self, driver: &D, capacity: usize) -> bool {
        let Ok(mut slots) = driver.vec(capacity, Need::Optional) else {
            return false;
        };
        let len = self.len;
        // The vector has been made for this many.
        (0..capacity).for_each(|_| _ = D::push(&mut slots, self.pop()));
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

    /// All items, in no particular order.
    pub(super) fn items_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.slots.iter_mut().flatten()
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
impl<D: Driver, T: Modelled> core::hash::Hash for Ring<D, T> {
    fn hash<H: core::hash::Hasher>(&self, state: &mut H) {
        (0..=self.len).for_each(|place| self.get(place).hash(state));
    }
}
