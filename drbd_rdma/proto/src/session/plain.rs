// SPDX-License-Identifier: GPL-2.0-only

//! The plain protocol, which the C transport speaks.
//!
//! Each stream is a sequence of numbered messages of at most one page. A message counts as delivered
//! when its send has completed, which shows that the peer's device has it.
//!
//! There is no failover. The C transport cannot take a message twice, so a message is never sent
//! again. If a lane is lost while one of its messages is unacknowledged, the session ends.
//!
//! | File | Job |
//! |---|---|
//! | `outbox`, `inbox` | one stream's messages, until they are delivered, and until they are read |
//! | `credits` | a lane's credits, in both directions |
//! | `lane` | what the protocol keeps for one lane |
//! | `transmit` | what is posted on which lane |
//! | `receive` | completions, arrivals, and the loss of a lane |

mod credits;
mod inbox;
pub(super) mod lane;
mod outbox;
mod receive;
mod transmit;

use super::{
    incoming::Incoming,
    lanes::{
        BoxedLane,
        Lanes, //
    },
    ops::{
        End,
        Hold,
        Occupancy,
        Pass,
        Scope,
        SessionOps,
        Written, //
    }, //
};
use crate::{
    config::{
        plain::PlainPlan,
        timeouts::{
            Timeouts,
            TICK, //
        },
        Config, //
    },
    error::{
        Errno,
        PathError, //
    },
    link::{
        LaneEvent,
        Link, //
    },
    platform::{
        Payload,
        Platform, //
    },
    stream::{
        PerStream,
        Stream, //
    }, //
};
use inbox::Inbox;
use lane::PlainLane;
use outbox::Outbox;

#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
pub(super) struct Plain<P: Platform> {
    plan: PlainPlan,
    lanes: Lanes<P, PlainLane<P>>,
    outgoing: PerStream<P::Box<Outbox<P>>>,
    incoming: PerStream<Inbox<P>>,
    /// Whether a lane sends nothing before the peer's first grant has arrived. That grant tells the
    /// peer's page size only if the peer has not received our grant before.
    waits_for_first_grant: bool,
    /// The session is closing, so none of DRBD's pages is posted any more.
    flushing: bool,
}

impl<P: Platform> Plain<P> {
    pub(super) fn new(
        platform: &P,
        plan: &PlainPlan,
        config: &Config,
    ) -> Result<P::Box<Self>, Errno> {
        let outgoing = |stream| Outbox::new(platform, plan, stream, config.first);
        let incoming = |stream| Inbox::new(platform, plan.reorder_window[stream], config.first);
        platform.boxed(Self {
            plan: *plan,
            lanes: Lanes::new(),
            outgoing: PerStream::new(outgoing(Stream::Data)?, outgoing(Stream::Control)?),
            incoming: PerStream::new(incoming(Stream::Data)?, incoming(Stream::Control)?),
            waits_for_first_grant: config.check_page_size,
            flushing: false,
        })
    }

    /// Closes a lane that has been stuck for as long as a gap may last. The wait is that long because
    /// the close ends the session. DRBD would not notice such a lane by itself: its pings pass on
    /// another lane, while the data waits for ever.
    fn close_silent_lane(&mut self, timeouts: &Timeouts) {
        let silent = self
            .lanes
            .most_stuck()
            .filter(|&(_, stuck)| stuck > timeouts.gap);
        if let Some(lane) = silent.and_then(|(index, _)| self.lanes.get_mut(index)) {
            lane.close(PathError::Silent);
        }
    }
}

impl<P: Platform> SessionOps<P> for Plain<P> {
    type Flow = PlainLane<P>;

    fn lanes(&self) -> &Lanes<P, PlainLane<P>> {
        &self.lanes
    }

    fn lanes_mut(&mut self) -> &mut Lanes<P, PlainLane<P>> {
        &mut self.lanes
    }

    fn add_lane(&mut self, lane: BoxedLane<P, PlainLane<P>>) -> Result<(), PathError> {
        self.lanes.add(lane)
    }

    fn write(&mut self, stream: Stream, payload: &mut impl Payload<P>) -> Written {
        self.outgoing[stream].write(payload);
        match payload.remaining() {
            0 => Written::All,
            _ => Written::Blocked,
        }
    }

    fn transmit(&mut self, hold: Hold) -> bool {
        self.stage_all(hold != Hold::Never);
        for lane in self.lanes.all_mut() {
            // Losing a lane with an unacknowledged send ends the session, so we want to know soon.
            lane.sends.signal_chain();
            lane.post();
        }
        false
    }

    fn poll_links(&mut self, config: &Config, _: Scope) -> Pass {
        let mut pass = Pass::default();
        self.lanes.close_lanes_on_dead_ports();
        for index in self.lanes.indices() {
            self.poll_link(index, config, &mut pass);
        }
        for stream in Stream::BOTH {
            pass.released |= self.outgoing[stream].release();
        }
        pass.readable = self.incoming.data.is_ready();
        pass
    }

    fn take(&mut self, stream: Stream) -> Option<Incoming<P>> {
        self.incoming[stream].take()
    }

    fn recycle(&mut self, message: Incoming<P>) {
        if let Some(lane) = self.lanes.owner_of(&message.buffer) {
            lane.recycle(message.stream, message.buffer);
        }
    }

    fn tick(&mut self, timeouts: &Timeouts) -> Option<End> {
        if self.outgoing.data.first_unsent().is_some() {
            self.lanes
                .all_mut()
                .filter(|lane| !lane.flow.credits.can_send(Stream::Data))
                .for_each(|lane| lane.link.note(LaneEvent::Starved(TICK)));
        }
        self.lanes.age(timeouts);
        let gaps = Stream::BOTH.map(|stream| self.incoming[stream].age_gap());
        if gaps.into_iter().any(|age| age > timeouts.gap) {
            self.lanes.close_all(PathError::Gap);
            return Some(End::Failed);
        }
        self.close_silent_lane(timeouts);
        None
    }

    fn is_idle(&self) -> bool {
        self.is_flushed()
            && !(self.incoming.data.has_gap() || self.incoming.control.has_gap())
            && !self.lanes.need_watching()
            && self.lanes.all().all(|lane| lane.sends.len() == 0)
    }

    fn flush(&mut self) {
        self.flushing = true;
    }

    fn is_flushed(&self) -> bool {
        let data = &self.outgoing.data;
        (data.bytes() == 0 || (self.flushing && data.starts_with_unposted_page()))
            && self.outgoing.control.bytes() == 0
    }

    fn has_unposted_pages(&self) -> bool {
        self.outgoing.data.has_unposted_pages()
    }

    /// A plain session ends with its last lane, so it never has to guess.
    fn suspects_peer_gone(&self) -> bool {
        false
    }

    fn occupancy(&self) -> Occupancy {
        Occupancy {
            unread: self.incoming.data.bytes(),
            unacknowledged: self.outgoing.data.bytes(),
            capacity: self.plan.in_flight.data * self.plan.page_size,
        }
    }
}
