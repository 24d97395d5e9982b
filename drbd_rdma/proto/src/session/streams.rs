// SPDX-License-Identifier: GPL-2.0-only

//! A session's two streams and the lanes that carry them, which exist once the first lane has joined.
//!
//! What is done with them is in three files: `transmit`, `receive` and `health`.

use super::{
    lane::{
        Lane,
        LaneId, //
    },
    reorder::ReorderBuffer,
    retransmit::RetransmitQueue, //
};
use crate::{
    config::sizes::{
        Plan,
        MAX_LANES, //
    },
    driver::Driver,
    error::{
        Errno,
        PathError, //
    },
    stream::{
        PerStream,
        Stream, //
    },
    wire::seq::Seq, //
};

#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
pub(super) struct Streams<D: Driver> {
    pub(super) plan: Plan,
    /// A lane's place here is its *index*, which a later lane may get too.
    pub(super) lanes: D::Vec<Option<D::Box<Lane<D>>>>,
    last_id: LaneId,
    pub(super) outgoing: PerStream<D::Box<RetransmitQueue<D>>>,
    pub(super) incoming: PerStream<ReorderBuffer<D>>,
    /// DRBD has said that more data will follow, until it says otherwise.
    pub(super) corked: bool,
    /// The open data message waits for DRBD's next write, unless it is full.
    pub(super) held: bool,
    /// The session is closing, and wants to know promptly when all has reached the peer.
    pub(super) flushing: bool,
}

impl<D: Driver> Streams<D> {
    pub(super) fn new(driver: &D, plan: Plan, first: Seq) -> Result<D::Box<Self>, Errno> {
        let outgoing = |stream| RetransmitQueue::new(driver, &plan, stream, first);
        let incoming = |stream| ReorderBuffer::new(driver, plan.reorder_window[stream], first);
        driver.boxed(Self {
            plan,
            lanes: driver.collect(MAX_LANES, || Ok(None))?,
            last_id: LaneId::default(),
            outgoing: PerStream::new(outgoing(Stream::Data)?, outgoing(Stream::Control)?),
            incoming: PerStream::new(incoming(Stream::Data)?, incoming(Stream::Control)?),
            corked: false,
            held: false,
            flushing: false,
        })
    }

    pub(super) fn all_lanes(&self) -> impl Iterator<Item = &Lane<D>> {
        self.lanes.iter().filter_map(Option::as_deref)
    }

    pub(super) fn all_lanes_mut(&mut self) -> impl Iterator<Item = &mut Lane<D>> {
        self.lanes.iter_mut().filter_map(Option::as_deref_mut)
    }

    /// The lanes that can be posted on, with their indices.
    pub(super) fn active_lanes(&self) -> impl Iterator<Item = (usize, &Lane<D>)> {
        let lanes = self.lanes.iter().enumerate();
        lanes.filter_map(|(index, lane)| {
            Some((index, lane.as_deref().filter(|lane| lane.is_active())?))
        })
    }

    pub(super) fn lane_mut(&mut self, index: usize) -> Option<&mut Lane<D>> {
        self.lanes.get_mut(index)?.as_deref_mut()
    }

    pub(super) fn add_lane(&mut self, mut lane: D::Box<Lane<D>>) -> Result<LaneId, PathError> {
        // With a second lane, a silent one has to be noticed, and that takes completions.
        self.all_lanes_mut().for_each(Lane::ask_for_completions);
        let free = self.lanes.iter_mut().find(|slot| slot.is_none());
        let slot = free.ok_or(PathError::TooManyPaths)?;
        self.last_id.0 += 1;
        lane.id = self.last_id;
        lane.next_control = self.outgoing.control.oldest();
        *slot = Some(lane);
        Ok(self.last_id)
    }

    pub(super) fn close_lanes(&mut self, error: PathError) {
        self.all_lanes_mut().for_each(|lane| lane.close(error));
    }

    /// Whether all that has been written has reached the peer.
    pub(super) fn is_flushed(&self) -> bool {
        Stream::BOTH
            .iter()
            .all(|&stream| self.outgoing[stream].bytes() == 0)
    }
}
