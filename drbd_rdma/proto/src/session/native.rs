// SPDX-License-Identifier: GPL-2.0-only

//! The native protocol, which two of our nodes speak.
//!
//! Each stream is a sequence of bytes with offsets. Bytes are cut into a message only when a lane is
//! about to send them, so that the message fits that lane's device and the peer's next buffer. The
//! sender keeps all bytes until the peer's *software* has acknowledged them. So if a device fails and
//! drops messages, their bytes can be sent again on another lane, and may be cut differently there.
//!
//! Two separate limits apply to the data on a lane. The *window* counts bytes in flight. The sender
//! sets it from the round-trip time, and it is not on the wire. *Credits* count the peer's receive
//! buffers, so they do the job of TCP's receive window. They grow in these steps:
//!
//! 1. The sender states in each trailer how many buffers it needs, and of which size (`demand`).
//! 2. The receiver posts more buffers, and grants them in its next trailer on that lane (`pool`).
//! 3. The sender adds the grant to its `credits`.
//!
//! | File | Job |
//! |---|---|
//! | `outbox`, `inbox` | one stream's bytes, until they are acknowledged, and until they are read |
//! | `credits`, `demand` | the peer's buffers on a lane: those that we may fill, and those that we ask for |
//! | `pool` | our own receive buffers on a lane |
//! | `in_flight` | what a lane has sent, and the peer has not acknowledged |
//! | `ack_request` | when a lane asks the peer for an acknowledgement |
//! | `rtt` | the round-trip time (RTT) that those acknowledgements measure |
//! | `base_check`, `unused` | when a busy lane and an unused lane are measured again |
//! | `window` | how many bytes a lane may have in flight |
//! | `lag` | whether a lane keeps up with the other lanes |
//! | `names` | the names by which the peer is told about a lost lane |
//! | `lane` | all of these for one lane, and the trailers that carry them |
//! | `balance` | which lane gets the next data |
//! | `lateness` | whether an acknowledgement is late, compared with the other lanes |
//! | `transmit` | what is posted, and when |
//! | `receive` | what an arriving message changes |
//! | `failover` | when a silent lane is closed, and how a lost lane's data is sent again |

mod ack_request;
mod balance;
mod base_check;
mod credits;
mod demand;
mod failover;
mod in_flight;
mod inbox;
mod lag;
pub(super) mod lane;
mod lateness;
mod names;
mod outbox;
mod pool;
mod receive;
mod rtt;
mod transmit;
mod unused;
mod window;

use super::{
    incoming::Incoming,
    lane::Lane,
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
        native::NativePlan,
        queues::MAX_LANES,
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
    },
    time::Instant, //
};
use core::time::Duration;
use credits::Purpose;
use inbox::Inbox;
use lag::Lag;
use lane::NativeLane;
use names::Names;
use outbox::Outbox;
use unused::LastChoice;

/// How far this node has got with telling the peer that it is closing the session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Goodbye {
    /// The session is not closing.
    NotNeeded,
    /// Every message has the goodbye flag, and the peer has acknowledged none of those messages yet.
    Sending,
    Acknowledged,
}

/// What we know about the peer's session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum PeerState {
    Present,
    /// The peer has said goodbye.
    Closing,
    /// The last lane has failed, and the fault may be on either node.
    Unknown,
    /// The peer has disconnected the last lane this long ago, without a goodbye. It may have had a
    /// fault of its own, and may be dialling again.
    Disconnected(Duration),
}

#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
pub(super) struct Native<P: Platform> {
    platform: P,
    plan: NativePlan,
    lanes: Lanes<P, NativeLane>,
    /// The sum of the lanes' windows.
    windows: usize,
    names: Names,
    outgoing: PerStream<Outbox<P>>,
    incoming: PerStream<Inbox<P>>,
    /// The offset of the data that is to be sent next, on any lane. It moves back when data must be
    /// sent again. It jumps forward when the peer acknowledges a later offset.
    next_data: u64,
    last_choice: LastChoice,
    /// When the current turn of `transmit` started, if it has data and several lanes to choose from.
    /// All its choices use this time, so they agree with each other.
    time_of_turn: Option<Instant>,
    /// Whether each stream's last write has run out of room.
    writer_waits: PerStream<bool>,
    /// The backoff with which the next new lane starts. It is set when the session loses a suspect lane
    /// while other lanes remain.
    ///
    /// A path that loses many packets is closed as silent, and reconnects at once. So the next lane is
    /// most likely on the same path, and would lag just as much.
    inherited_backoff: Option<Lag>,
    goodbye: Goodbye,
    peer: PeerState,
}

/// The number of buffers of [`MAX_LANES`] idle lanes. An inbox always has room for that many messages.
fn idle_buffers(plan: &NativePlan) -> usize {
    MAX_LANES * (plan.idle.count + 1)
}

impl<P: Platform> Native<P> {
    pub(super) fn new(platform: &P, plan: &NativePlan) -> Result<P::Box<Self>, Errno> {
        let outgoing = |stream| Outbox::new(platform, plan.chunk[stream]);
        let incoming = || Inbox::new(platform, idle_buffers(plan));
        platform.boxed(Self {
            platform: platform.clone(),
            plan: *plan,
            lanes: Lanes::new(),
            windows: 0,
            names: Names::default(),
            outgoing: PerStream::new(outgoing(Stream::Data)?, outgoing(Stream::Control)?),
            incoming: PerStream::new(incoming()?, incoming()?),
            next_data: 0,
            last_choice: LastChoice::default(),
            time_of_turn: None,
            writer_waits: PerStream::default(),
            inherited_backoff: None,
            goodbye: Goodbye::NotNeeded,
            peer: PeerState::Present,
        })
    }

    /// How many bytes of a stream may be unacknowledged. For data that is twice the lanes' windows, so
    /// that a lane never waits for the writer. More would only make DRBD's requests queue here. The
    /// plan's limit applies to both streams.
    fn capacity(&self, stream: Stream) -> usize {
        let useful = match stream {
            Stream::Data => 2 * self.windows.max(self.plan.first_window),
            Stream::Control => usize::MAX,
        };
        useful.min(self.plan.unacknowledged[stream])
    }

    /// A lane has joined or gone, or has taken a sample of its RTT.
    fn add_up_windows(&mut self) {
        self.windows = 0;
        for lane in self.lanes.all() {
            self.windows += lane.flow.window.size();
        }
    }

    fn is_closing(&self) -> bool {
        self.goodbye != Goodbye::NotNeeded
    }

    /// The number of data bytes that are waiting to be sent.
    fn unsent_data(&self) -> usize {
        self.outgoing.data.len_from(self.next_data)
    }

    /// Schedules an acknowledgement request on each lane that has sent stream bytes since its last
    /// request.
    fn request_acks(&mut self) {
        for lane in self.lanes.all_mut() {
            lane.flow.ack_request.for_sent_bytes();
        }
    }
}

impl<P: Platform> SessionOps<P> for Native<P> {
    type Flow = NativeLane;

    fn lanes(&self) -> &Lanes<P, NativeLane> {
        &self.lanes
    }

    fn lanes_mut(&mut self) -> &mut Lanes<P, NativeLane> {
        &mut self.lanes
    }

    fn add_lane(&mut self, mut lane: BoxedLane<P, NativeLane>) -> Result<(), PathError> {
        let in_use = |name| self.lanes.all().any(|other| other.flow.name == name);
        lane.flow.name = self.names.next(in_use);
        if self.peer != PeerState::Closing {
            self.peer = PeerState::Present;
        }
        if let Some(lag) = self.inherited_backoff.take() {
            lane.flow.lag = lag;
        }
        (self.outgoing.data.own_chunks()).for_each(|chunk| lane.link.keep_mapped(chunk));
        // The new lane can replace a silent lane. So we request acknowledgements now, to find out
        // whether an existing lane is silent.
        self.request_acks();
        self.lanes.add(lane).inspect(|()| self.add_up_windows())
    }

    fn write(&mut self, stream: Stream, payload: &mut impl Payload<P>) -> Written {
        let (capacity, outbox) = (self.capacity(stream), &mut self.outgoing[stream]);
        let end_of_turn = outbox.len() + self.plan.largest;
        let may_share = stream == Stream::Data;
        outbox.write(
            &self.platform,
            payload,
            capacity.min(end_of_turn),
            may_share,
        );
        let written = match payload.remaining() {
            0 => Written::All,
            _ if (end_of_turn..capacity).contains(&outbox.len()) => Written::Turn,
            _ => Written::Blocked,
        };
        self.writer_waits[stream] = written == Written::Blocked;
        written
    }

    fn transmit(&mut self, hold: Hold) -> bool {
        let more = self.stage_all(hold);
        self.lanes.all_mut().for_each(Lane::post);
        more
    }

    fn poll_links(&mut self, config: &Config, scope: Scope) -> Pass {
        let mut pass = Pass::default();
        self.lanes.close_lanes_on_dead_ports();
        let polls_all = scope == Scope::All || self.lanes.is_single();
        for index in self.lanes.indices() {
            if polls_all
                || self
                    .lanes
                    .get(index)
                    .is_some_and(|lane| lane.link.has_news())
            {
                self.poll_link(index, &config.timeouts, &mut pass);
            }
            pass.is_growing |= self.grow_pool(index);
        }
        if self
            .lanes
            .all()
            .all(|lane| lane.flow.has_idle_buffers(&self.plan))
        {
            for stream in Stream::BOTH {
                self.outgoing[stream].shrink(&self.platform);
                self.incoming[stream].shrink(&self.platform);
            }
        }
        pass.readable = self.incoming.data.is_ready();
        pass
    }

    fn take(&mut self, stream: Stream) -> Option<Incoming<P>> {
        self.incoming[stream].take()
    }

    fn recycle(&mut self, message: Incoming<P>) {
        if let Some(lane) = self.lanes.owner_of(&message.buffer) {
            lane.recycle(message.buffer, &self.plan);
        }
    }

    fn tick(&mut self, timeouts: &Timeouts) -> Option<End> {
        let data_waits = self.unsent_data() > 0;
        for lane in self.lanes.all_mut() {
            if data_waits && !lane.flow.credits.allow(Purpose::Data) {
                lane.link.note(LaneEvent::Starved(TICK));
            }
        }
        self.lanes.age(timeouts);
        self.request_acks();
        for lane in self.lanes.all_mut() {
            lane.flow.tick(&self.plan);
        }
        if self.incoming.data.age_gap() > timeouts.gap {
            self.lanes.close_all(PathError::Gap);
            return Some(End::Failed);
        }
        self.inherited_backoff.iter_mut().for_each(Lag::tick);
        self.inherited_backoff
            .take_if(|lag| !lag.has_backoff_left());
        self.check_outstanding_requests(timeouts);
        self.close_silent_lane(timeouts);
        let PeerState::Disconnected(age) = &mut self.peer else {
            return None;
        };
        *age = age.saturating_add(TICK);
        (*age > timeouts.comeback).then_some(End::ByPeer)
    }

    fn is_idle(&self) -> bool {
        self.is_flushed()
            && !self.incoming.data.has_gap()
            && !matches!(self.peer, PeerState::Disconnected(_))
            && self.inherited_backoff.is_none()
            && !self.lanes.need_watching()
            && self.lanes.all().all(|lane| lane.flow.is_idle(&self.plan))
    }

    fn flush(&mut self) {
        self.goodbye = Goodbye::Sending;
        self.outgoing.data.end_before_pages(self.next_data);
        for lane in self.lanes.all_mut() {
            lane.flow.ack_request.for_goodbye();
        }
    }

    fn is_flushed(&self) -> bool {
        self.outgoing.data.len() + self.outgoing.control.len() == 0
            && self.goodbye != Goodbye::Sending
    }

    fn has_unposted_pages(&self) -> bool {
        self.outgoing.data.first_page(self.next_data).is_some()
    }

    fn suspects_peer_gone(&self) -> bool {
        matches!(self.peer, PeerState::Unknown | PeerState::Disconnected(_))
    }

    fn occupancy(&self) -> Occupancy {
        Occupancy {
            unread: self.incoming.data.bytes(),
            unacknowledged: self.outgoing.data.len(),
            capacity: self.capacity(Stream::Data),
        }
    }
}
