// SPDX-License-Identifier: GPL-2.0-only

//! A session's lanes. `health` judges them.

use super::lane::{
    Flow,
    Lane,
    LaneId,
    State, //
};
use crate::{
    config::{
        sizes::MAX_LANES,
        timeouts::DRAIN, //
    },
    driver::{
        Driver,
        Link, //
    },
    error::{
        Errno,
        PathError, //
    }, //
};
use core::ops::Range;

/// A lane with all of its memory.
pub(super) type BoxedLane<D, F> = <D as Driver>::Box<Lane<D, F>>;

#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
pub(super) struct Lanes<D: Driver, F: Flow<D>> {
    /// A lane's place here is its *index*, which a later lane may get too.
    slots: D::Vec<Option<BoxedLane<D, F>>>,
    /// The slots from here on are empty. The data path looks at all before it, many times.
    used: usize,
}

impl<D: Driver, F: Flow<D>> Lanes<D, F> {
    pub(super) fn new(driver: &D) -> Result<Self, Errno> {
        Ok(Self {
            slots: driver.collect(MAX_LANES, || Ok(None))?,
            used: 0,
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all().next().is_none()
    }

    /// The indices that may have a lane.
    pub(super) fn indices(&self) -> Range<usize> {
        0..self.used
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Lane<D, F>> {
        self.slots
            .iter()
            .take(self.used)
            .filter_map(Option::as_deref)
    }

    pub(super) fn all_mut(&mut self) -> impl Iterator<Item = &mut Lane<D, F>> {
        self.slots
            .iter_mut()
            .take(self.used)
            .filter_map(Option::as_deref_mut)
    }

    /// The lanes that can be posted on, with their indices.
    pub(super) fn active(&self) -> impl Iterator<Item = (usize, &Lane<D, F>)> {
        let lanes = self.slots.iter().take(self.used).enumerate();
        lanes.filter_map(|(index, lane)| {
            Some((index, lane.as_deref().filter(|lane| lane.is_active())?))
        })
    }

    pub(super) fn get(&self, index: usize) -> Option<&Lane<D, F>> {
        self.slots.get(index)?.as_deref()
    }

    pub(super) fn get_mut(&mut self, index: usize) -> Option<&mut Lane<D, F>> {
        self.slots.get_mut(index)?.as_deref_mut()
    }

    /// The lane that a buffer has come from, if that is still there.
    pub(super) fn owner_of(&mut self, buffer: &D::Buffer) -> Option<&mut Lane<D, F>> {
        self.all_mut().find(|lane| lane.link.owns(buffer))
    }

    pub(super) fn add(&mut self, lane: BoxedLane<D, F>) -> Result<(), PathError> {
        // With a second lane, a silent one has to be noticed.
        self.all_mut().for_each(F::confirm);
        let free = self.slots.iter_mut().find(|slot| slot.is_none());
        let slot = free.ok_or(PathError::TooManyPaths)?;
        *slot = Some(lane);
        self.recount();
        Ok(())
    }

    pub(super) fn take(&mut self, index: usize) -> Option<BoxedLane<D, F>> {
        let lane = self.slots.get_mut(index)?.take();
        self.recount();
        lane
    }

    fn recount(&mut self) {
        self.used = (self.slots.iter().rposition(Option::is_some)).map_or(0, |last| last + 1);
    }

    /// Closes a lane, if it is still there.
    pub(super) fn close(&mut self, id: LaneId, error: PathError) {
        let found = self.all_mut().filter(|lane| lane.id == id);
        found.for_each(|lane| lane.close(error));
    }

    /// Closes the lane that a buffer has come from or, if that is gone, the first.
    pub(super) fn blame(&mut self, buffer: &D::Buffer, error: PathError) {
        let lane = self.all_mut().min_by_key(|lane| !lane.link.owns(buffer));
        lane.into_iter().for_each(|lane| lane.close(error));
    }

    pub(super) fn close_all(&mut self, error: PathError) {
        self.all_mut().for_each(|lane| lane.close(error));
    }

    /// Lets go of the lane of a removed path.
    pub(super) fn drain(&mut self, id: LaneId) {
        for lane in (self.all_mut()).filter(|lane| lane.id == id && lane.is_active()) {
            match F::DRAINS {
                true => lane.state = State::Draining(DRAIN),
                false => lane.close(PathError::Closed),
            }
        }
    }
}
