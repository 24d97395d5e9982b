// SPDX-License-Identifier: GPL-2.0-only

//! The table of a session's lanes.

use super::lane::{
    Lane,
    LaneId,
    LaneOps,
    State, //
};
use crate::{
    config::{
        queues::MAX_LANES,
        timeouts::DRAIN, //
    },
    error::PathError,
    link::Link,
    platform::Platform, //
};
use core::ops::Range;

/// A lane with all of its memory.
pub(super) type BoxedLane<P, F> = <P as Platform>::Box<Lane<P, F>>;

#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
pub(super) struct Lanes<P: Platform, F: LaneOps<P>> {
    /// A lane's place here is its *index*, which a later lane may get too.
    slots: [Option<BoxedLane<P, F>>; MAX_LANES],
    /// The slots from here on are empty. This keeps the loops of the data path short.
    used: usize,
}

impl<P: Platform, F: LaneOps<P>> Lanes<P, F> {
    pub(super) fn new() -> Self {
        Self {
            slots: [const { None }; MAX_LANES],
            used: 0,
        }
    }

    /// Whether there is at most one lane, at index 0. This is a quick test for the data path.
    pub(super) fn is_single(&self) -> bool {
        self.used <= 1
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all().next().is_none()
    }

    /// The indices that may have a lane.
    pub(super) fn indices(&self) -> Range<usize> {
        0..self.used
    }

    fn used(&self) -> &[Option<BoxedLane<P, F>>] {
        self.slots.get(..self.used).unwrap_or_default()
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Lane<P, F>> {
        self.used().iter().filter_map(Option::as_deref)
    }

    pub(super) fn all_mut(&mut self) -> impl Iterator<Item = &mut Lane<P, F>> {
        let used = self.slots.get_mut(..self.used).unwrap_or_default();
        used.iter_mut().filter_map(Option::as_deref_mut)
    }

    /// The lanes that can be posted on, with their indices.
    pub(super) fn active(&self) -> impl Iterator<Item = (usize, &Lane<P, F>)> {
        self.used().iter().enumerate().filter_map(|(index, lane)| {
            Some((index, lane.as_deref().filter(|lane| lane.is_active())?))
        })
    }

    pub(super) fn get(&self, index: usize) -> Option<&Lane<P, F>> {
        self.slots.get(index)?.as_deref()
    }

    pub(super) fn get_mut(&mut self, index: usize) -> Option<&mut Lane<P, F>> {
        self.slots.get_mut(index)?.as_deref_mut()
    }

    /// The lane that a buffer has come from, if the lane still exists.
    pub(super) fn owner_of(&mut self, buffer: &P::Buffer) -> Option<&mut Lane<P, F>> {
        self.all_mut().find(|lane| lane.link.owns(buffer))
    }

    pub(super) fn add(&mut self, lane: BoxedLane<P, F>) -> Result<(), PathError> {
        let free = self.slots.iter_mut().find(|slot| slot.is_none());
        let slot = free.ok_or(PathError::TooManyPaths)?;
        *slot = Some(lane);
        self.recount();
        Ok(())
    }

    pub(super) fn take(&mut self, index: usize) -> Option<BoxedLane<P, F>> {
        let lane = self.slots.get_mut(index)?.take();
        self.recount();
        lane
    }

    fn recount(&mut self) {
        self.used = (self.slots.iter().rposition(Option::is_some)).map_or(0, |last| last + 1);
    }

    /// Closes a lane, if it still exists.
    pub(super) fn close(&mut self, id: LaneId, error: PathError) {
        let found = self.all_mut().filter(|lane| lane.id == id);
        found.for_each(|lane| lane.close(error));
    }

    /// Closes the lane that a buffer has come from. If that lane is gone, closes the first lane.
    pub(super) fn blame(&mut self, buffer: &P::Buffer, error: PathError) {
        let lane = self.all_mut().min_by_key(|lane| !lane.link.owns(buffer));
        lane.into_iter().for_each(|lane| lane.close(error));
    }

    pub(super) fn close_all(&mut self, error: PathError) {
        self.all_mut().for_each(|lane| lane.close(error));
    }

    /// Closes the lane of a removed path. Without failover, the lane first waits for its sends.
    pub(super) fn drain(&mut self, id: LaneId) {
        for lane in (self.all_mut()).filter(|lane| lane.id == id && lane.is_active()) {
            match F::FAILS_OVER {
                true => lane.close(PathError::Closed),
                false => lane.state = State::Draining(DRAIN),
            }
        }
    }
}
