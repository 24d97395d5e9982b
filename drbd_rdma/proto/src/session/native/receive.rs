// SPDX-License-Identifier: GPL-2.0-only

//! What the native protocol does with the messages that arrive.

use super::{
    idle_buffers,
    Goodbye,
    Native,
    PeerState, //
};
use crate::{
    config::timeouts::Timeouts,
    error::{
        PathError,
        Violation, //
    },
    link::{
        LaneEvent,
        Link,
        Received, //
    },
    need::Need,
    platform::Platform,
    segment,
    session::{
        incoming::Incoming,
        lane::Lane,
        ops::{
            End,
            Pass, //
        }, //
    },
    stream::Stream,
    wire::native::Trailer, //
};

/// The most memory that a lane gains in one pass of the poller. The kernel may zero that memory, and the
/// session is locked meanwhile.
const GROWTH_PER_PASS: usize = 256 << 10;

impl<P: Platform> Native<P> {
    /// Collects and handles a batch of one lane's completions.
    pub(super) fn poll_link(&mut self, index: usize, timeouts: &Timeouts, pass: &mut Pass) {
        let Some(lane) = self.lanes.get_mut(index) else {
            return;
        };
        let polled = lane.poll();
        pass.more |= polled.more;
        let Lane { flow, link, .. } = lane;
        flow.ack_request.on_completed(polled.sent, || link.now());
        // A completion counts as progress too. On a slow link, it comes long before the peer's message.
        pass.acknowledged |= polled.sent > 0 && lane.flow.in_flight.get().bytes > 0;
        self.limit_growth(index);
        let mut has_heard = false;
        while let Some(received) = self
            .lanes
            .get_mut(index)
            .and_then(|lane| lane.link.next_received())
        {
            has_heard = true;
            if let Err(violation) = self.receive(index, received, timeouts, pass) {
                self.lanes
                    .get_mut(index)
                    .into_iter()
                    .for_each(|lane| lane.close(violation.into()));
                pass.end = Some(End::Failed);
            }
        }
        if has_heard {
            self.note_heard_on(index);
        }
        if polled.finished {
            pass.end = pass.end.or(self.remove_lane(index));
        }
    }

    fn receive(
        &mut self,
        index: usize,
        Received { buffer, len, .. }: Received<P::Buffer>,
        timeouts: &Timeouts,
        pass: &mut Pass,
    ) -> Result<(), Violation> {
        let Some(lane) = self.lanes.get_mut(index) else {
            return Ok(());
        };
        lane.link.note(LaneEvent::Received(len));
        // A failed lane's messages are not trusted: soft-RoCE in Linux 7.0 repeats completions if a
        // queue pair fails in the middle of a packet. We never acknowledge them, so the peer sends their
        // bytes again. The exception is a peer that has disconnected, because it may send nothing more.
        if !lane.is_active()
            && (lane.error() != Some(PathError::Disconnected) || pass.end.is_some())
        {
            return Ok(());
        }
        let end =
            segment::last_bytes::<P, { Trailer::LEN }>(&buffer, len).ok_or(Violation::Frame)?;
        let (trailer, layout) = Trailer::parse_end(len - Trailer::LEN, &end)?;
        if !trailer.allows_length(layout.len()) {
            // The peer is not at fault. It sends these bytes again when it has lost the lane too.
            lane.close(PathError::WrongLength);
            return Ok(());
        }
        let ack = lane.on_received(&trailer, layout.len(), &self.plan)?;
        if ack.as_ref().is_some_and(|ack| ack.of_goodbye) {
            self.goodbye = Goodbye::Acknowledged;
        }

        let unneeded_buffer = match trailer.position {
            None => Some(buffer),
            // Control can have no gap, because each lane carries all unacknowledged control bytes.
            Some((Stream::Control, offset)) if offset > self.incoming.control.received() => {
                return Err(Violation::TooFarAhead)
            }
            Some((stream, offset)) => {
                let message = Incoming::new(stream, buffer, layout);
                let duplicate = self.incoming[stream].insert(&self.platform, offset, message)?;
                duplicate.map(|message| message.buffer)
            }
        };
        if let Some(buffer) = unneeded_buffer {
            lane.recycle(buffer, &self.plan);
        }
        let acknowledged = self.apply_to_session(&trailer)?;
        (self.lanes.get_mut(index).into_iter()).for_each(Lane::note_valid_message);
        pass.acknowledged |= acknowledged;
        // A new sample of the RTT may have made the window larger, and with it the writers' room.
        pass.released |= acknowledged || ack.is_some();
        if let Some(ack) = ack {
            self.add_up_windows();
            self.check_sample(index, &ack.sample, timeouts);
        }
        Ok(())
    }

    /// Takes what a trailer says about the session. Returns whether it acknowledges new stream bytes.
    fn apply_to_session(&mut self, trailer: &Trailer) -> Result<bool, Violation> {
        if trailer.goodbye {
            self.peer = PeerState::Closing;
        }
        if trailer.lost_lane != 0 {
            let lost = self
                .lanes
                .all_mut()
                .filter(|lane| lane.flow.peer_name == trailer.lost_lane);
            lost.for_each(|lane| lane.close(PathError::Superseded));
        }
        let control = self
            .outgoing
            .control
            .acknowledge(trailer.received.control)?;
        let data = self.outgoing.data.acknowledge(trailer.received.data)?;
        // Data that we were about to send again may have arrived after all.
        self.next_data = self.next_data.max(trailer.received.data);
        Ok(control || data)
    }

    /// The unread buffers of lost lanes stay in the inbox. Without this limit, each lane that replaces a
    /// lost one would add as many again.
    fn limit_growth(&mut self, index: usize) {
        let is_full = self.incoming.data.memory() > self.plan.receive;
        if let Some(lane) = self.lanes.get_mut(index).filter(|_| is_full) {
            lane.flow.pool.stop_growing();
        }
    }

    /// Gives a lane more receive buffers, if it has fewer than its pool's target. The lane's next
    /// message grants them to the peer. Returns whether it can gain more in another pass.
    pub(super) fn grow_pool(&mut self, index: usize) -> bool {
        self.limit_growth(index);
        let lane = self.lanes.get(index).filter(|lane| lane.is_active());
        let Some(missing) = lane.and_then(|lane| lane.flow.pool.shortfall(&self.plan)) else {
            return false;
        };
        let count = missing
            .count
            .min((GROWTH_PER_PASS >> missing.size.trailing_zeros()).max(1));
        // Either inbox must have a place for a message in every buffer. That includes the first buffers
        // of lanes that join later, because those lanes must work even if no memory is available.
        let present: usize = self.lanes.all().map(|lane| lane.flow.pool.count()).sum();
        let places = count + present + idle_buffers(&self.plan);
        let has_places = (Stream::BOTH.into_iter())
            .all(|stream| self.incoming[stream].reserve(&self.platform, places));
        let Some(Lane { flow, link, .. }) = self.lanes.get_mut(index) else {
            return false;
        };
        if !has_places {
            flow.pool.stop_growing();
        }
        (0..count).all(|_| flow.pool.grow(link, Need::Optional, &self.plan))
            && count < missing.count
    }
}
