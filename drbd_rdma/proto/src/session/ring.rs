// SPDX-License-Identifier: GPL-2.0-only

//! A queue in the driver's memory.

use crate::{
    driver::{
        Driver,
        Modelled, //
    },
    error::Errno, //
};

/// A first-in, first-out queue of fixed capacity.
#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq))]
pub(super) struct Ring<D: Driver, T: Modelled> {
    slots: D::Vec<Option<T>>,
    head: usize,
    len: usize,
}

impl<D: Driver, T: Modelled> Ring<D, T> {
    pub(super) fn new(driver: &D, capacity: usize) -> Result<Self, Errno> {
        Ok(Self {
            slots: driver.collect(capacity, || Ok(None))?,
            head: 0,
            len: 0,
        })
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
