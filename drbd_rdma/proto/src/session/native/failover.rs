// SPDX-License-Identifier: GPL-2.0-only

//! When a silent lane is closed, and what happens when a lane is lost.
//!
//! A lane that fails is first closed, and removed only when its queue pair has stopped. Then:
//!
//! - **Data** is sent again if the peer has not acknowledged all that the lane has sent. The outbox
//!   still has those bytes. The session moves `next_data` back to the oldest unacknowledged byte, and
//!   the remaining lanes send everything from there. If no lane remains and the session goes on, the
//!   data waits for a new lane. The peer's inbox skips what it already has.
//! - **Control** needs nothing, because every lane sends every unacknowledged control byte. A lane that
//!   joins later starts at the oldest unacknowledged control byte.
//! - The other lanes report the lost lane's name to the peer, which may not have noticed the loss.
//!   There is no report after a deliberate close or a disconnect, or if the lane was superseded.
//!
//! The path's [`Dialler`](crate::Dialler) makes a new lane.
//!
//! `lateness` also sends data again, when a lane starts a backoff. So the data of a silent lane can move
//! to the other lanes before that lane is closed.

use super::{
    Native,
    PeerState, //
};
use crate::{
    config::timeouts::{
        Timeouts,
        TICK, //
    },
    error::{
        PathError,
        FLUSHED, //
    },
    link::{
        LaneEvent,
        Link, //
    },
    platform::Platform,
    session::ops::End, //
};
use core::time::Duration;

impl<P: Platform> Native<P> {
    /// Closes a lane that is stuck while another lane works, and sends the probes that show this.
    ///
    /// If all lanes are stuck, the fault is with the peer or the whole network. No lane is closed then,
    /// and DRBD's own timeouts decide.
    pub(super) fn close_silent_lane(&mut self, timeouts: &Timeouts) {
        let Some((index, stuck)) = self.lanes.most_stuck() else {
            return;
        };
        // A lane is probed if it has been quiet for `timeouts.idle`. All lanes are probed at every tick
        // while one lane has been stuck for more than a tick.
        for lane in self.lanes.all_mut() {
            if stuck > TICK || lane.quiet >= timeouts.idle {
                lane.flow.ack_request.for_probe();
            }
        }
        // The other lane must have worked in the second half of the wait. A lane that fell silent soon
        // after the first one has probably met the same fault. A stuck lane cannot count as its own
        // alternative, because its `quiet` is at least its `stuck`.
        let another_works = self.lanes.active().any(|(_, lane)| lane.quiet <= stuck / 2);
        if let Some(lane) = self
            .lanes
            .get_mut(index)
            .filter(|_| stuck > timeouts.silence && another_works)
        {
            lane.close(PathError::Silent);
        }
    }

    /// Moves `next_data` back to the oldest unacknowledged byte (go-back-N) and returns true, unless
    /// the peer has acknowledged all data before `data_end`. That is the offset after the highest data
    /// byte that a lost or lagging lane has sent. This function posts nothing: `transmit` does that.
    ///
    /// Nothing records which lane has sent which bytes. So all unacknowledged data is sent again,
    /// including the data that other lanes have in flight. During a close, only the data before the
    /// first unacknowledged byte in DRBD's pages is sent again.
    pub(super) fn resend_unless_acknowledged(&mut self, data_end: u64) -> bool {
        let acknowledged = self.outgoing.data.acknowledged();
        if data_end <= acknowledged {
            return false;
        }
        self.next_data = acknowledged;
        if self.is_closing() {
            // DRBD may release its pages during a close, so they must not be posted again.
            self.outgoing.data.end_before_pages(acknowledged);
        }
        true
    }

    /// Drops a lane whose queue pair has stopped. Returns the end of the session, if this causes it.
    pub(super) fn remove_lane(&mut self, index: usize) -> Option<End> {
        let peer_is_closing = self.peer == PeerState::Closing;
        let (mut lane, error) = self.lanes.remove(index, |error| match error {
            // On iWARP, the peer's disconnect can first show as a flushed work request.
            PathError::Completion(FLUSHED) if peer_is_closing => PathError::Disconnected,
            _ => error,
        })?;
        self.add_up_windows();
        self.names.retire(lane.flow.name);
        let resends = self.resend_unless_acknowledged(lane.flow.data_end);
        // After a failure, our disconnect may not reach the peer, which would go on using the lane.
        if !matches!(
            error,
            PathError::Closed | PathError::Disconnected | PathError::Superseded
        ) {
            for other in self.lanes.all_mut() {
                other.flow.lost_lane = lane.flow.name;
            }
        }
        let end = if self.lanes.is_empty() {
            self.on_last_lane_lost(error)
        } else {
            self.inherited_backoff = lane
                .flow
                .lag
                .for_successor(error)
                .or(self.inherited_backoff.take());
            self.recover_last_lane();
            None
        };
        // A normal close has no `cause`. Its data is sent again too, but is not reported as resent.
        if resends && end.is_none() && error.cause().is_some() {
            lane.link.note(LaneEvent::Resent);
        }
        end
    }

    /// Returns the end of the session, or `None` if the session waits for a new lane.
    fn on_last_lane_lost(&mut self, error: PathError) -> Option<End> {
        self.inherited_backoff = None;
        match error {
            _ if self.peer == PeerState::Closing => return Some(End::ByPeer),
            PathError::Disconnected => self.peer = PeerState::Disconnected(Duration::ZERO),
            _ if error.is_transient() => {}
            // Whatever has gone wrong with this queue pair, a new one may work.
            PathError::Completion(_) | PathError::Call(_) => self.peer = PeerState::Unknown,
            _ => return Some(End::Failed),
        }
        None
    }
}
