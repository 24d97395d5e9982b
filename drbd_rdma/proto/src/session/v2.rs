// SPDX-License-Identifier: GPL-2.0-only

//! The streams as bytes with offsets: wire version 2.
//!
//! Bytes are only cut into messages when a lane is about to send them, to fit that lane's device
//! and the peer's next buffer. They are kept until the peer's *software* has acknowledged them, so
//! whatever a failing device drops can be sent again, and cut differently.
//!
//! | File | Job |
//! |---|---|
//! | `outbox`, `inbox` | one stream's bytes, until they are acknowledged, and until they are read |
//! | `credits`, `wish` | the peer's buffers on a lane: those that we may fill, and those that we ask for |
//! | `pool` | our own buffers on a lane |
//! | `window` | a lane's round trips, and how much it may have in flight |
//! | `standing` | whether a lane keeps up with the others |
//! | `names` | the names by which the peer is told of a lost lane |
//! | `flow` | all these for one lane, and the trailers that they go into |
//! | `balance` | which lane gets the next data |
//! | `transmit`, `receive` | what is posted and when, and what is made of arrivals and losses |

mod balance;
mod credits;
mod flow;
mod inbox;
mod names;
mod outbox;
mod pool;
mod receive;
mod standing;
mod transmit;
mod window;
mod wish;

pub(super) use flow::Flow;

use super::{
    incoming::Incoming,
    lane::Lane,
    lanes::{
        BoxedLane,
        Lanes, //
    },
    streams::{
        Pass,
        Streams, //
    },
    End,
    Occupancy,
    Written, //
};
use crate::{
    config::{
        plan::BytePlan,
        sizes::MAX_LANES,
        timeouts::{
            Timeouts,
            TICK, //
        },
        Config, //
    },
    driver::{
        Driver,
        LaneEvent,
        Link,
        Payload, //
    },
    error::{
        Errno,
        PathError, //
    },
    stream::{
        PerStream,
        Stream, //
    }, //
};
use core::time::Duration;
use credits::Purpose;
use inbox::Inbox;
use names::Names;
use outbox::Outbox;
use standing::Standing;

/// How far this node has got with closing the session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Goodbye {
    Unsaid,
    /// Every message says it.
    Said,
    Heard,
}

/// What is known of the peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Presence {
    Present,
    /// It has said goodbye.
    Parting,
    /// The last lane has failed, and the fault may be at either end.
    Doubtful,
    /// It has disconnected the last lane this long ago, without a goodbye. It may have had a fault
    /// of its own, and be dialling again.
    Absent(Duration),
}

#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
pub(super) struct Bytes<D: Driver> {
    driver: D,
    plan: BytePlan,
    lanes: Lanes<D, Flow>,
    names: Names,
    outgoing: PerStream<Outbox<D>>,
    incoming: PerStream<Inbox<D>>,
    /// The offset of the data that is to be sent next.
    next_data: u64,
    /// Whether each stream's last write has run out of room.
    writer_waits: PerStream<bool>,
    /// The rest of a lane that has been lost while it lagged. A path that loses many packets falls
    /// silent and is back at once, so the next lane to join is most likely the same, and no better.
    legacy: Option<Standing>,
    goodbye: Goodbye,
    peer: Presence,
}

/// The buffers of as many idle lanes as there can be. An inbox always has room for them.
fn idle_buffers(plan: &BytePlan) -> usize {
    MAX_LANES * (plan.idle.count + 1)
}

impl<D: Driver> Bytes<D> {
    pub(super) fn new(driver: &D, plan: &BytePlan) -> Result<D::Box<Self>, Errno> {
        let outgoing = |stream| Outbox::new(driver, plan.chunk[stream]);
        let incoming = || Inbox::new(driver, idle_buffers(plan));
        driver.boxed(Self {
            driver: driver.clone(),
            plan: *plan,
            lanes: Lanes::new(driver)?,
            names: Names::default(),
            outgoing: PerStream::new(outgoing(Stream::Data)?, outgoing(Stream::Control)?),
            incoming: PerStream::new(incoming()?, incoming()?),
            next_data: 0,
            writer_waits: PerStream::default(),
            legacy: None,
            goodbye: Goodbye::Unsaid,
            peer: Presence::Present,
        })
    }

    /// How much of a stream may be unacknowledged. For data that is twice the windows, so that a
    /// lane never waits for the writer, and more would only make DRBD's requests queue.
    fn capacity(&self, stream: Stream) -> usize {
        let windows: usize = self.lanes.all().map(|lane| lane.flow.window.size()).sum();
        let useful = match stream {
            Stream::Data => 2 * windows.max(self.plan.first_window),
            Stream::Control => usize::MAX,
        };
        useful.min(self.plan.unacknowledged[stream])
    }

    /// If a lane's data, which ends at `end`, is not all acknowledged, rewinds to the oldest
    /// unacknowledged byte and returns true. Nothing records which lane took which bytes, so all of
    /// them go again.
    fn resend_unless_acknowledged(&mut self, end: u64) -> bool {
        let acknowledged = self.outgoing.data.acknowledged();
        if end > acknowledged {
            self.next_data = acknowledged;
            self.withhold_pages_if_closing();
        }
        end > acknowledged
    }

    fn withhold_pages_if_closing(&mut self) {
        if self.goodbye != Goodbye::Unsaid {
            self.outgoing.data.end_before_pages(self.next_data);
        }
    }

    /// How much data has yet to be sent.
    fn backlog(&self) -> usize {
        self.outgoing.data.len_from(self.next_data)
    }
}

impl<D: Driver> Streams<D> for Bytes<D> {
    type Flow = Flow;

    fn lanes(&self) -> &Lanes<D, Flow> {
        &self.lanes
    }

    fn lanes_mut(&mut self) -> &mut Lanes<D, Flow> {
        &mut self.lanes
    }

    fn add_lane(&mut self, mut lane: BoxedLane<D, Flow>) -> Result<(), PathError> {
        let in_use = |name| self.lanes.all().any(|other| other.flow.name == name);
        lane.flow.name = self.names.next(in_use);
        if self.peer != Presence::Parting {
            self.peer = Presence::Present;
        }
        if let Some(standing) = self.legacy.take() {
            lane.flow.standing = standing;
        }
        self.lanes.add(lane)
    }

    fn write(&mut self, stream: Stream, payload: &mut impl Payload<D>) -> Result<Written, Errno> {
        let (capacity, outbox) = (self.capacity(stream), &mut self.outgoing[stream]);
        let turn = outbox.len() + self.plan.largest;
        outbox.write(
            &self.driver,
            payload,
            capacity.min(turn),
            stream == Stream::Data,
        );
        let written = match payload.remaining() {
            0 => Written::All,
            _ if (turn..capacity).contains(&outbox.len()) => Written::Turn,
            _ => Written::Blocked,
        };
        self.writer_waits[stream] = written == Written::Blocked;
        Ok(written)
    }

    fn transmit(&mut self, held: bool) -> bool {
        let more = self.stage_all(held);
        self.lanes.all_mut().for_each(Lane::post);
        more
    }

    fn poll_links(&mut self, config: &Config) -> Pass {
        let mut pass = Pass::default();
        self.lanes.leave_cut_lanes();
        for index in self.lanes.indices() {
            self.poll_link(index, &config.timeouts, &mut pass);
        }
        if self
            .lanes
            .all()
            .all(|lane| lane.flow.is_at_its_least(&self.plan))
        {
            for stream in Stream::BOTH {
                self.outgoing[stream].shrink(&self.driver);
                self.incoming[stream].shrink(&self.driver);
            }
        }
        pass.readable = self.incoming.data.is_ready();
        pass
    }

    fn take(&mut self, stream: Stream) -> Option<Incoming<D>> {
        self.incoming[stream].take()
    }

    fn recycle(&mut self, message: Incoming<D>) {
        if let Some(lane) = self.lanes.owner_of(&message.buffer) {
            lane.recycle(message.buffer, &self.plan);
        }
    }

    fn tick(&mut self, timeouts: &Timeouts) -> Option<End> {
        let data_waits = self.backlog() > 0;
        for lane in self.lanes.all_mut() {
            if data_waits && !lane.flow.credits.allow(Purpose::Data) {
                lane.link.note(LaneEvent::Starved(TICK));
            }
        }
        self.lanes.age(timeouts);
        for lane in self.lanes.all_mut() {
            lane.flow.tick(&self.plan);
        }
        if self.incoming.data.age_gap() > timeouts.gap {
            self.lanes.close_all(PathError::Gap);
            return Some(End::Failed);
        }
        self.legacy.iter_mut().for_each(Standing::tick);
        self.legacy.take_if(|standing| !standing.has_rest_left());
        self.compare_lanes(timeouts);
        self.lanes.close_silent_lane(timeouts, timeouts.idle, true);
        let Presence::Absent(age) = &mut self.peer else {
            return None;
        };
        *age = age.saturating_add(TICK);
        (*age > timeouts.comeback).then_some(End::ByPeer)
    }

    fn is_idle(&self) -> bool {
        self.is_flushed()
            && !self.incoming.data.has_gap()
            && !matches!(self.peer, Presence::Absent(_))
            && self.legacy.is_none()
            && !self.lanes.need_watching()
            && self.lanes.all().all(|lane| lane.flow.is_idle(&self.plan))
    }

    fn flush(&mut self) {
        self.goodbye = Goodbye::Said;
        self.withhold_pages_if_closing();
        for lane in self.lanes.all_mut() {
            lane.flow.wants_answer = true;
        }
    }

    fn is_flushed(&self) -> bool {
        self.outgoing.data.len() + self.outgoing.control.len() == 0 && self.goodbye != Goodbye::Said
    }

    fn has_unposted_pages(&self) -> bool {
        self.outgoing.data.first_page(self.next_data).is_some()
    }

    fn suspects_peer_gone(&self) -> bool {
        matches!(self.peer, Presence::Doubtful | Presence::Absent(_))
    }

    fn occupancy(&self) -> Occupancy {
        Occupancy {
            unread: self.incoming.data.bytes(),
            unacknowledged: self.outgoing.data.len(),
            capacity: self.capacity(Stream::Data),
        }
    }
}
