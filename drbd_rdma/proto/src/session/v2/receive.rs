// SPDX-License-Identifier: GPL-2.0-only

//! What comes back from the links: messages, and the loss of a lane.

use super::{
    idle_buffers,
    Bytes,
    Goodbye,
    Presence, //
};
use crate::{
    config::timeouts::Timeouts,
    driver::{
        Driver,
        LaneEvent,
        Link,
        Need,
        Received, //
    },
    error::{
        PathError,
        Violation,
        FLUSHED, //
    },
    session::{
        incoming::Incoming,
        lane::Lane,
        streams::Pass,
        End, //
    },
    stream::Stream,
    wire::trailer::Trailer, //
};
use core::time::Duration;

/// The most buffers that a lane gains in one pass, so that the pass stays short.
const GROWTH: usize = 32;

impl<D: Driver> Bytes<D> {
    /// Returns `None` if there is no such lane.
    pub(super) fn poll_link(
        &mut self,
        index: usize,
        timeouts: &Timeouts,
        pass: &mut Pass,
    ) -> Option<()> {
        let lane = self.lanes.get_mut(index)?;
        let polled = lane.poll();
        pass.more |= polled.more;
        // On a slow link, the peer's software answers less often than its device.
        pass.acknowledged |= polled.sent > 0 && lane.flow.window.in_flight().bytes > 0;
        // The unread buffers of lost lanes stay in the inbox. Without this limit, each lane that
        // replaces one would add as much again.
        if self.incoming.data.memory() > self.plan.receive {
            lane.flow.pool.cap();
        }
        while let Some(received) = self.lanes.get_mut(index)?.link.next_received() {
            if let Err(violation) = self.receive(index, received, timeouts, pass) {
                self.lanes.get_mut(index)?.close(violation.into());
                pass.end = Some(End::Failed);
            }
        }
        if polled.finished {
            pass.end = pass.end.or(self.remove_lane(index));
        }
        self.grow_pool(index)
    }

    fn receive(
        &mut self,
        index: usize,
        Received { buffer, len, .. }: Received<D::Buffer>,
        timeouts: &Timeouts,
        pass: &mut Pass,
    ) -> Result<(), Violation> {
        let Some(lane) = self.lanes.get_mut(index) else {
            return Ok(());
        };
        lane.link.note(LaneEvent::Received(len));
        // Nothing that arrives on a failed lane has been acknowledged, so the peer will send it
        // again. It is only of use if the peer has closed the session, and is trusted no further:
        // soft-RoCE in Linux 7.0 repeats completions if a queue pair fails in mid-packet.
        if !lane.is_active()
            && (lane.error() != Some(PathError::Disconnected) || pass.end.is_some())
        {
            return Ok(());
        }
        let message = D::contents(&buffer).get(..len).ok_or(Violation::Frame)?;
        let (trailer, layout) = Trailer::parse(message)?;
        let trip = lane.book(&trailer, layout.len(), &self.plan)?;
        if trip.is_some() && lane.flow.asked_parting {
            self.goodbye = Goodbye::Heard;
        }

        let done = match trailer.stretch {
            None => Some(buffer),
            // Each lane has all of the control stream that has not been acknowledged.
            Some((Stream::Control, offset)) if offset > self.incoming.control.received() => {
                return Err(Violation::TooFarAhead)
            }
            Some((stream, offset)) => {
                let message = Incoming {
                    stream,
                    buffer,
                    len: layout.len(),
                    layout,
                };
                let duplicate = self.incoming[stream].insert(&self.driver, offset, message)?;
                duplicate.map(|message| message.buffer)
            }
        };
        if let Some(buffer) = done {
            lane.recycle(buffer, &self.plan);
        }
        let acknowledged = self.note(&trailer)?;
        (self.lanes.get_mut(index).into_iter()).for_each(Lane::note_valid_message);
        pass.acknowledged |= acknowledged;
        // An answer may have widened the window.
        pass.released |= acknowledged || trip.is_some();
        trip.and_then(|trip| self.judge(index, trip, timeouts));
        Ok(())
    }

    /// Takes note of what a message says about the session, and tells whether that makes room.
    fn note(&mut self, trailer: &Trailer) -> Result<bool, Violation> {
        if trailer.parts {
            self.peer = Presence::Parting;
        }
        if trailer.lost != 0 {
            let lanes = self.lanes.all_mut();
            let lost = lanes.filter(|lane| lane.flow.peer_name == trailer.lost);
            lost.for_each(|lane| lane.close(PathError::Superseded));
        }
        let control = self
            .outgoing
            .control
            .acknowledge(trailer.received.control)?;
        let data = self.outgoing.data.acknowledge(trailer.received.data)?;
        self.next_data = self.next_data.max(trailer.received.data);
        Ok(control || data)
    }

    /// Gives a lane more buffers, if the peer wishes that and there is room for what they will bring.
    fn grow_pool(&mut self, index: usize) -> Option<()> {
        let lane = self.lanes.get(index).filter(|lane| lane.is_active())?;
        let count = Some(lane.flow.pool.shortfall(&self.plan).min(GROWTH)).filter(|&n| n > 0)?;
        let present: usize = self.lanes.all().map(|lane| lane.flow.pool.count()).sum();
        // Lanes that join later bring buffers too, and must not depend on memory being at hand.
        let all = count + present + idle_buffers(&self.plan);
        let room = (Stream::BOTH.into_iter())
            .all(|stream| self.incoming[stream].reserve(&self.driver, all));
        let lane = self.lanes.get_mut(index)?;
        if !room {
            lane.flow.pool.cap();
            return None;
        }
        (0..count).try_for_each(|_| {
            lane.flow
                .pool
                .grow(&mut lane.link, Need::Optional, &self.plan)
                .then_some(())
        })
    }

    /// Drops a lane whose queue pair has stopped, and tells whether that ends the session.
    fn remove_lane(&mut self, index: usize) -> Option<End> {
        let parting = self.peer == Presence::Parting;
        let (mut lane, error) = self.lanes.remove(index, true, |error| match error {
            // On iWARP, a disconnect can show in the queues first.
            PathError::Completion(FLUSHED) if parting => PathError::Disconnected,
            _ => error,
        })?;
        self.names.retire(lane.flow.name);
        let resends = self.resend_unless_acknowledged(lane.flow.data_end);
        // Our disconnect may not get through, and the peer would go on sending here.
        if !matches!(
            error,
            PathError::Closed | PathError::Disconnected | PathError::Superseded
        ) {
            for other in self.lanes.all_mut() {
                other.flow.lost = lane.flow.name;
            }
        }
        let end = if self.lanes.is_empty() {
            self.lose_last_lane(error)
        } else {
            self.legacy = lane.flow.standing.legacy(error).or(self.legacy.take());
            None
        };
        if resends && end.is_none() && error.cause().is_some() {
            lane.link.note(LaneEvent::Resent);
        }
        end
    }

    /// Tells whether the session ends with its last lane, or waits for another.
    fn lose_last_lane(&mut self, error: PathError) -> Option<End> {
        self.legacy = None;
        match error {
            _ if self.peer == Presence::Parting => return Some(End::ByPeer),
            PathError::Disconnected => self.peer = Presence::Absent(Duration::ZERO),
            _ if error.is_transient() => {}
            // Whatever has gone wrong with a queue pair, a new one may do better.
            PathError::Completion(_) | PathError::Call(_) => self.peer = Presence::Doubtful,
            _ => return Some(End::Failed),
        }
        None
    }
}
