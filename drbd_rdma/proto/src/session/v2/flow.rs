// SPDX-License-Identifier: GPL-2.0-only

//! What a lane sends and has been sent. Its sign of life is any message from the peer's software.

use super::{
    credits::{
        Credits,
        Purpose,
        RESERVED, //
    },
    pool::Pool,
    standing::Standing,
    window::{
        Trip,
        Window,
        LOADED, //
    },
    wish::Wish, //
};
use crate::{
    config::plan::BytePlan,
    driver::{
        Driver,
        LaneEvent,
        Link,
        WorkRequest, //
    },
    error::{
        Errno,
        Violation, //
    },
    session::{
        lane::{
            self,
            Lane,
            LaneFigures,
            LargePackets,
            SMALLEST_MTU, //
        },
        lanes::BoxedLane,
        send_queue::SendQueue, //
    },
    stream::PerStream,
    wire::trailer::{
        Stock,
        Tally,
        Trailer, //
    }, //
};

/// The most sends in a row of which only the last asks for a completion. Until that, they keep
/// their mappings.
const SIGNAL_INTERVAL: usize = 8;

/// How far a lane has got with having the peer free the buffers of a load that has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Shrinking {
    /// The peer has yet to be asked. Its answer will announce all the buffers that it has.
    Due,
    Asked,
    /// This many are left to use up.
    Left(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::session) struct Flow {
    pub(super) credits: Credits,
    pub(super) window: Window,
    pub(super) standing: Standing,
    pub(super) pool: Pool,
    wish: Wish,
    shrinking: Shrinking,
    /// The most fragments in a send, which leaves one segment for the lead and the trailer.
    pub(super) most_fragments: usize,
    /// For how many more ticks messages are kept small, because a mapping has failed.
    pub(super) pinched: u8,
    /// On iWARP the node that has dialled must send first, so on every lane it does.
    may_send: bool,

    /// The offset of the control bytes to mirror here next.
    pub(super) next_control: u64,
    /// The offset that follows all the data that has been sent here.
    pub(super) data_end: u64,
    /// The last data that was sent here was all there was, and did not fill its message.
    pub(super) trickling: bool,
    /// The number of the first message that was longer than [`SMALLEST_MTU`].
    first_large: u16,

    /// Stream bytes have been sent since the last question.
    pub(super) unconfirmed: bool,
    /// The next message should ask for an answer, once the last question has had one.
    pub(super) wants_answer: bool,
    /// The last question has also said goodbye.
    pub(super) asked_parting: bool,
    owes_answer: bool,
    /// What has arrived.
    seen: Tally,
    /// The stream bytes that have arrived since the last question.
    received_since_asked: usize,
    /// Our name for this lane on the wire, which it gets when it joins.
    pub(super) name: u16,
    /// The peer's name for this lane, or 0 before its first message.
    pub(super) peer_name: u16,
    /// Our name for a lane of whose loss the peer has yet to be told, or 0.
    pub(super) lost: u16,
}

impl Flow {
    /// Makes a lane of `link`.
    pub(in crate::session) fn lane<D: Driver>(
        driver: &D,
        mut link: D::Link,
        plan: &BytePlan,
        dialled: bool,
    ) -> Result<BoxedLane<D, Self>, Errno> {
        let queues = link.queues();
        let flow = Self {
            credits: Credits::new(),
            window: Window::new(plan),
            standing: Standing::new(),
            pool: Pool::new(&mut link, plan)?,
            wish: Wish::new(plan.idle),
            shrinking: Shrinking::Left(0),
            most_fragments: queues.segments.saturating_sub(1),
            pinched: 0,
            may_send: dialled,
            next_control: 0,
            data_end: 0,
            trickling: false,
            first_large: 0,
            unconfirmed: false,
            // The first message measures the round trip.
            wants_answer: true,
            asked_parting: false,
            owes_answer: false,
            seen: Tally::default(),
            received_since_asked: 0,
            name: 0,
            peer_name: 0,
            lost: 0,
        };
        let interval = SIGNAL_INTERVAL.min(queues.sends / 3).max(1);
        driver.boxed(Lane::new(
            link,
            SendQueue::new(queues.sends, interval),
            flow,
        ))
    }

    pub(super) fn tick(&mut self, plan: &BytePlan) {
        self.pinched = self.pinched.saturating_sub(1);
        self.pool.tick();
        self.standing.tick();
        if self.wish.tick(plan.idle) {
            (self.shrinking, self.wants_answer) = (Shrinking::Due, true);
        }
    }

    /// Whether ticks would change nothing.
    pub(super) fn is_idle(&self, plan: &BytePlan) -> bool {
        !(self.unconfirmed || self.wants_answer || self.window.has_question())
            && self.pinched == 0
            && self.pool.is_idle()
            && self.wish.get() == plan.idle
    }

    /// Whether neither side has asked for more buffers than an idle lane has.
    pub(super) fn is_at_its_least(&self, plan: &BytePlan) -> bool {
        self.wish.get() == plan.idle && self.pool.count() <= plan.idle.count + 1
    }

    /// Whether the answer to the last question has had to queue behind the peer's data.
    pub(super) fn has_crossed_data(&self) -> bool {
        self.received_since_asked >= LOADED as usize
    }

    /// Raises the wish to what it takes to send messages of `len`, with `backlog` more to follow.
    pub(super) fn note_demand(&mut self, len: usize, backlog: usize, plan: &BytePlan) {
        let waiting = backlog.min(self.window.room()).div_ceil(len.max(1));
        let messages = usize::from(self.window.in_flight().messages) + 1 + waiting;
        self.wish.note(Stock {
            // Credits return a third at a time.
            count: messages + messages / 2 + RESERVED,
            size: (len + Trailer::LEN).next_power_of_two().min(plan.largest),
        });
    }

    /// Whether a message is due even if there are no stream bytes for it, and can be paid for.
    pub(super) fn has_news(&self) -> bool {
        let due = self.pool.is_grant_due()
            || self.owes_answer
            || self.lost != 0
            || (self.wants_answer && !self.window.has_question())
            || matches!(self.shrinking, Shrinking::Left(1..));
        let purpose = match self.pool.unannounced().count {
            0 => Purpose::Control,
            _ => Purpose::Grant,
        };
        due && self.credits.allow(purpose)
    }
}

impl<D: Driver> lane::Flow<D> for Flow {
    /// What a closed lane has lost is sent again on the others.
    const DRAINS: bool = false;

    /// A question that cannot be paid for counts too: the credits for it are overdue.
    fn awaits(lane: &Lane<D, Self>) -> bool {
        lane.flow.wants_answer || lane.flow.window.has_question()
    }

    fn confirm(lane: &mut Lane<D, Self>) {
        lane.flow.wants_answer |= lane.flow.unconfirmed;
    }

    fn probe(lane: &mut Lane<D, Self>) {
        lane.flow.wants_answer |= !lane.flow.window.has_question();
    }

    fn figures(&self) -> LaneFigures {
        let usable = |credits: usize| {
            let above = |purpose| (credits + 1).saturating_sub(purpose as usize) as u32;
            PerStream::new(above(Purpose::Data), above(Purpose::Control))
        };
        LaneFigures {
            credits: usable(self.credits.count()),
            peer_credits: usable(self.pool.theirs()),
            buffer_bytes: self.pool.bytes(),
            window: Some(self.window.size()),
            round_trip: self.window.round_trip(),
            lagging: self.standing.is_reported(),
        }
    }
}

impl<D: Driver> Lane<D, Flow> {
    /// Whether anything at all can be staged.
    pub(super) fn is_open(&self) -> bool {
        self.is_active() && self.flow.may_send && self.sends.has_room()
    }

    /// Stages a message of `len` stream bytes, and tells whether the link has taken it. What
    /// `trailer` says about this lane is filled in here.
    pub(super) fn stage(
        &mut self,
        trailer: Trailer,
        len: usize,
        lead: &[u8],
        bulk: impl Iterator<Item = Result<D::Fragment, Errno>>,
    ) -> Result<bool, Errno> {
        let trailer = Trailer {
            lead: lead.len() as u16,
            asks: self.flow.wants_answer && !self.flow.window.has_question(),
            seen: self.flow.seen,
            grant: self.flow.pool.unannounced(),
            wish: self.flow.wish.get(),
            lane: self.flow.name,
            lost: self.flow.lost,
            ..trailer
        };
        // A lane falls idle after a question, and then has nothing mapped.
        self.sends.signal_due = trailer.asks;
        let request = WorkRequest {
            immediate: None,
            fragments: bulk,
            bytes: &[lead, &trailer.encode()],
        };
        let staged = self.sends.stage(&mut self.link, request)?;
        if staged {
            self.note_staged(&trailer, len);
        } else {
            if !self.link.has_used_its_share() {
                self.flow.pinched = 2;
            }
            self.flow.wants_answer |= self.sends.has_unsignalled();
        }
        Ok(staged)
    }

    fn note_staged(&mut self, trailer: &Trailer, len: usize) {
        let flow = &mut self.flow;
        flow.credits.spend();
        flow.pool.announce();
        flow.window.send(len, trailer.asks.then(|| self.link.now()));
        (flow.owes_answer, flow.lost) = (false, 0);
        flow.unconfirmed = !trailer.asks && (flow.unconfirmed || len > 0);
        if trailer.asks {
            (flow.wants_answer, flow.asked_parting) = (false, trailer.parts);
            flow.received_since_asked = 0;
        }
        flow.shrinking = match flow.shrinking {
            Shrinking::Due if trailer.asks => Shrinking::Asked,
            Shrinking::Left(count) => Shrinking::Left(count.saturating_sub(1)),
            other => other,
        };
        let len = len + Trailer::LEN;
        if len > SMALLEST_MTU && self.large_packets == LargePackets::Untried {
            self.large_packets = LargePackets::Tried;
            flow.first_large = flow.window.sent().messages;
        }
        self.link.note(LaneEvent::Sent(len));
    }

    /// Books what a message with `len` stream bytes says about this lane. Returns the round trip, if
    /// that answers our question.
    pub(super) fn book(
        &mut self,
        trailer: &Trailer,
        len: usize,
        plan: &BytePlan,
    ) -> Result<Option<Trip>, Violation> {
        self.note_sign_of_life();
        let flow = &mut self.flow;
        flow.pool.fill(trailer.wish)?;
        flow.credits.add(trailer.grant)?;
        let trip = flow
            .window
            .confirm(trailer.seen, || self.link.now(), plan)?;
        flow.seen.add(len);
        flow.received_since_asked = flow.received_since_asked.saturating_add(len);
        flow.owes_answer |= trailer.asks;
        flow.may_send = true;
        if trip.is_some() && flow.shrinking == Shrinking::Asked {
            flow.shrinking = Shrinking::Left(flow.credits.count());
        }
        if self.large_packets == LargePackets::Tried && flow.window.has_seen(flow.first_large) {
            self.large_packets = LargePackets::Delivered;
        }
        flow.peer_name = trailer.lane;
        Ok(trip)
    }

    /// Gives the link back a buffer that has been read.
    pub(super) fn recycle(&mut self, buffer: D::Buffer, plan: &BytePlan) {
        let result = self.flow.pool.recycle::<D>(&mut self.link, buffer, plan);
        self.check(result);
    }
}
