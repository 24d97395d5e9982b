// SPDX-License-Identifier: GPL-2.0-only

//! What the native protocol keeps for one lane. Its sign of life is any message from the peer.

use super::{
    ack_request::{
        Ack,
        AckRequest, //
    },
    base_check::BaseCheck,
    credits::{
        Credits,
        Purpose,
        RESERVED, //
    },
    demand::Demand,
    in_flight::InFlight,
    lag::Lag,
    outbox::Limits,
    pool::Pool,
    rtt::{
        RttEstimator,
        RttSample, //
    },
    unused::Unused,
    window::{
        Window,
        ACK_INTERVAL, //
    }, //
};
use crate::{
    config::{
        native::NativePlan,
        timeouts::CLOSE_PATIENCE, //
    },
    error::{
        Errno,
        Violation, //
    },
    link::{
        LaneEvent,
        Link,
        WorkRequest, //
    },
    platform::Platform,
    session::{
        lane::{
            Lane,
            LaneFigures,
            LaneOps,
            LargePackets,
            Staged,
            SMALLEST_MTU, //
        },
        lanes::BoxedLane,
        send_queue::SendQueue, //
    },
    stream::PerStream,
    time::Instant,
    wire::{
        native::{
            BufferSet,
            Counts,
            Trailer, //
        },
        BLOCK, //
    }, //
};

/// At least one in this many sends asks for a completion. A send keeps its pages and their DMA
/// mappings until then, or until the request that the next tick makes.
const SIGNAL_INTERVAL: usize = 8;

/// For how many ticks messages stay small after a mapping has failed. The first tick can come at once,
/// and it is also the tick that lets the lane try again.
const SMALL_MESSAGE_TICKS: u8 = 2;

/// A single write of one block has fewer bytes than this in flight.
const SEVERAL_WRITES: u32 = 8 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::session) struct NativeLane {
    pub(super) credits: Credits,
    /// The buffers that we ask the peer for. The peer's demand is in `pool`.
    demand: Demand,
    pub(super) pool: Pool,
    pub(super) in_flight: InFlight,
    pub(super) ack_request: AckRequest,
    pub(super) rtt: RttEstimator,
    base_check: BaseCheck,
    pub(super) unused: Unused,
    pub(super) window: Window,
    pub(super) lag: Lag,

    /// The most fragments in a send. One more segment is needed for the lead and the trailer.
    most_fragments: usize,
    /// For how many more ticks messages stay small, because a mapping has failed.
    small_message_ticks: u8,
    /// False on a lane that we have accepted, until the peer's first message. iWARP requires the node
    /// that has dialled to send first, and we follow that rule on every kind of device.
    may_send: bool,
    /// The offset of the control bytes that this lane sends next.
    pub(super) next_control: u64,
    /// The offset after the highest data byte that this lane has ever sent. It does not move back when
    /// data is sent again.
    pub(super) data_end: u64,
    /// The last data message on this lane could have taken another write, but none was waiting.
    pub(super) last_data_was_small: bool,
    /// When the lane last sent data or heard from the peer, while the session had several lanes.
    pub(super) last_progress: Instant,
    /// The number of the first message that was longer than [`SMALLEST_MTU`].
    first_large: u16,

    /// What has arrived on this lane.
    received: Counts,
    /// The stream bytes that have arrived since our last message on this lane.
    unreported: usize,
    /// The peer has requested an acknowledgement, and we have sent nothing on this lane since.
    owes_ack: bool,

    /// Our name for this lane on the wire. The lane gets it when it joins.
    pub(super) name: u16,
    /// The peer's name for this lane, or 0 before the peer's first message.
    pub(super) peer_name: u16,
    /// Our name for a lost lane that this lane's next message must report to the peer, or 0. If another
    /// loss must be reported before that message is sent, its name replaces this one.
    pub(super) lost_lane: u16,
}

impl NativeLane {
    /// Makes a lane of `link`, with the receive buffers of an idle lane.
    pub(in crate::session) fn lane<P: Platform>(
        platform: &P,
        mut link: P::Link,
        plan: &NativePlan,
        dialled: bool,
    ) -> Result<BoxedLane<P, Self>, Errno> {
        let queues = link.queues();
        let flow = Self {
            credits: Credits::new(),
            demand: Demand::new(plan.idle),
            pool: Pool::new(&mut link, plan)?,
            in_flight: InFlight::default(),
            ack_request: AckRequest::new(),
            rtt: RttEstimator::default(),
            base_check: BaseCheck::NOT_DUE,
            unused: Unused::default(),
            window: Window::new(plan),
            lag: Lag::new(),
            most_fragments: queues.segments.saturating_sub(1),
            small_message_ticks: 0,
            may_send: dialled,
            next_control: 0,
            data_end: 0,
            last_data_was_small: false,
            last_progress: link.now(),
            first_large: 0,
            received: Counts::default(),
            unreported: 0,
            owes_ack: false,
            name: 0,
            peer_name: 0,
            lost_lane: 0,
        };
        let interval = SIGNAL_INTERVAL.min(queues.sends / 3).max(1);
        platform.boxed(Lane::new(
            link,
            SendQueue::new(queues.sends, interval),
            flow,
        ))
    }

    pub(super) fn tick(&mut self, plan: &NativePlan) {
        self.small_message_ticks = self.small_message_ticks.saturating_sub(1);
        self.pool.tick();
        self.lag.tick();
        if self.demand.tick(plan.idle) {
            self.ack_request.for_shrinking();
        }
    }

    /// Whether the lane needs no ticks.
    pub(super) fn is_idle(&self, plan: &NativePlan) -> bool {
        self.ack_request.is_idle()
            && self.small_message_ticks == 0
            && self.pool.is_idle()
            && self.demand.get() == plan.idle
    }

    /// Whether neither node needs more buffers on this lane than an idle lane has.
    pub(super) fn has_idle_buffers(&self, plan: &NativePlan) -> bool {
        self.demand.get() == plan.idle && self.pool.count() <= plan.idle.count + 1
    }

    /// How many more bytes the window allows. A lane that drains has no room.
    pub(super) fn window_room(&self) -> usize {
        match self.base_check.is_draining() {
            true => 0,
            false => self.window.room(&self.in_flight),
        }
    }

    fn on_sample(&mut self, sample: &RttSample, plan: &NativePlan) {
        let predicted = self.rtt.predict(sample.in_flight.bytes);
        self.rtt.update(sample);
        self.base_check.on_sample(sample, predicted, &self.rtt);
        if !sample.was_alone {
            self.window.on_sample(sample, &self.rtt, plan);
        }
    }

    /// Whether several writes are in flight, and the RTT shows that they queue.
    pub(super) fn is_queueing(&self) -> bool {
        self.in_flight.get().bytes >= SEVERAL_WRITES && self.rtt.shows_queueing()
    }

    /// Whether the sends between two regular completions could take so long that a push or a close would
    /// give up.
    pub(super) fn may_be_slow(&self) -> bool {
        const BYTES: u32 = SIGNAL_INTERVAL as u32 * (128 << 10);
        !self.rtt.knows_rate() || self.rtt.predict(BYTES) > CLOSE_PATIENCE / 4
    }

    /// Whether the lane is sending small writes, and they queue.
    pub(super) fn has_small_writes_queueing(&self) -> bool {
        self.last_data_was_small && self.is_queueing()
    }

    /// Whether the link will still be busy when the oldest message in flight has been acknowledged. The
    /// later messages must last for two base RTTs: one for that acknowledgement, and one as a margin.
    pub(super) fn will_stay_busy(&self) -> bool {
        let Counts { messages, bytes } = self.in_flight.get();
        let later = bytes - bytes.checked_div(messages.into()).unwrap_or(0);
        later as usize / 2 > self.rtt.bytes_per_base_rtt()
    }

    /// Raises the demand before the lane sends a message of `len` stream bytes, after which `unsent`
    /// bytes are left. The demand covers the messages in flight, this message, and as many of the
    /// unsent bytes as the window has room for. So a larger window allows a larger demand.
    pub(super) fn raise_demand(&mut self, len: usize, unsent: usize, plan: &NativePlan) {
        let waiting = unsent.min(self.window_room()).div_ceil(len.max(1));
        let messages = usize::from(self.in_flight.get().messages) + 1 + waiting;
        self.demand.raise_to(BufferSet {
            // The peer keeps back up to a third of the credits, to return them together.
            count: messages + messages / 2 + RESERVED,
            size: (len + Trailer::LEN).next_power_of_two().min(plan.largest),
        });
    }

    /// Whether the lane should send a message without stream bytes, and has the credits for it.
    pub(super) fn wants_empty_message(&self) -> bool {
        let is_due = self.pool.is_grant_due()
            || self.owes_ack
            || self.unreported >= ACK_INTERVAL
            || self.lost_lane != 0
            || self.ack_request.is_due()
            || self.demand.has_buffers_to_use_up();
        let purpose = match self.pool.unannounced().count {
            0 => Purpose::Control,
            _ => Purpose::Grant,
        };
        is_due && self.credits.allow(purpose)
    }
}

impl<P: Platform> LaneOps<P> for NativeLane {
    const FAILS_OVER: bool = true;

    /// The lane also counts as waiting if it has no credit to send its request. The peer should already
    /// have returned credits.
    fn awaits_ack(lane: &Lane<P, Self>) -> bool {
        lane.flow.ack_request.is_waiting()
    }

    fn figures(&self) -> LaneFigures {
        let usable = |credits: usize| {
            let for_purpose = |purpose| (credits + 1).saturating_sub(purpose as usize) as u32;
            PerStream::new(for_purpose(Purpose::Data), for_purpose(Purpose::Control))
        };
        LaneFigures {
            credits: usable(self.credits.count()),
            peer_credits: usable(self.pool.theirs()),
            buffer_bytes: self.pool.bytes(),
            window: Some(self.window.size()),
            round_trip: self.rtt.smoothed(),
            lagging: self.lag.is_reported(),
        }
    }
}

impl<P: Platform> Lane<P, NativeLane> {
    /// Whether the lane is active, may send, and has a place in its send queue.
    pub(super) fn can_stage(&self) -> bool {
        self.is_active() && self.flow.may_send && self.sends.has_room()
    }

    /// What the next data message may hold. On a long link, the places in the send queue and the credits
    /// run out before the window does, so the lane then saves messages.
    pub(super) fn data_limits(&self) -> Limits {
        let credits = &self.flow.credits;
        Limits {
            room: match self.flow.small_message_ticks {
                0 => credits.room(),
                _ => credits.room().min(BLOCK),
            },
            fragments: self.flow.most_fragments,
            saves_messages: self.sends.is_filling() || credits.count() <= Purpose::Data as usize,
        }
    }

    /// Stages a message with `len` stream bytes. The caller has filled in the fields of `trailer` that
    /// are about the session. This function fills in those that are about the lane.
    pub(super) fn stage(
        &mut self,
        trailer: Trailer,
        len: usize,
        lead: &[u8],
        bulk: impl Iterator<Item = Result<P::Fragment, Errno>>,
    ) -> Staged {
        let trailer = Trailer {
            lead: lead.len() as u16,
            length_check: Trailer::check_for(len),
            requests_ack: self.flow.ack_request.is_due(),
            received_on_lane: self.flow.received,
            grant: self.flow.pool.unannounced(),
            demand: self.flow.demand.get(),
            lane: self.flow.name,
            lost_lane: self.flow.lost_lane,
            ..trailer
        };
        // A lane always requests an acknowledgement with or after its last stream bytes. That send asks
        // for a completion, which frees the DMA mappings of all earlier sends.
        self.sends.signal_due = trailer.requests_ack;
        let staged = self.stage_request(WorkRequest {
            immediate: None,
            fragments: bulk,
            bytes: &[lead, &trailer.encode()],
        });
        match staged {
            Staged::Done => self.on_staged(&trailer, len),
            Staged::NoMapping => self.on_mapping_failed(),
            Staged::Nothing | Staged::Failed => {}
        }
        staged
    }

    fn on_staged(&mut self, trailer: &Trailer, len: usize) {
        let flow = &mut self.flow;
        flow.credits.spend();
        flow.pool.announce();
        flow.in_flight.on_sent(len, trailer.has_data());
        if trailer.requests_ack && !flow.in_flight.has_data() {
            flow.base_check = BaseCheck::NOT_DUE;
        }
        flow.window.on_sent(&flow.in_flight);
        flow.ack_request
            .on_sent(trailer, len, &flow.in_flight, self.sends.len(), || {
                self.link.now()
            });
        flow.demand.on_sent(trailer.requests_ack);
        (flow.owes_ack, flow.unreported, flow.lost_lane) = (false, 0, 0);
        let len = len + Trailer::LEN;
        if len > SMALLEST_MTU && self.large_packets == LargePackets::Untried {
            self.large_packets = LargePackets::Tried;
            flow.first_large = flow.in_flight.last_number();
        }
        self.link.note(LaneEvent::Sent(len));
    }

    fn on_mapping_failed(&mut self) {
        if !self.link.has_used_its_share() {
            self.flow.small_message_ticks = SMALL_MESSAGE_TICKS;
        }
        if self.sends.has_unsignalled() {
            self.flow.ack_request.for_mappings();
        }
    }

    /// Takes what an arriving message with `len` stream bytes says about this lane. Returns the
    /// acknowledgement of our outstanding request, if the message is that.
    pub(super) fn on_received(
        &mut self,
        trailer: &Trailer,
        len: usize,
        plan: &NativePlan,
    ) -> Result<Option<Ack>, Violation> {
        self.note_sign_of_life();
        let flow = &mut self.flow;
        flow.pool.fill(trailer.demand)?;
        flow.credits.add(trailer.grant)?;
        flow.in_flight.on_ack(trailer.received_on_lane)?;
        let data_len = if trailer.has_data() { len } else { 0 };
        let ack = flow
            .ack_request
            .on_received(data_len, &flow.in_flight, || self.link.now());
        if let Some(ack) = &ack {
            flow.on_sample(&ack.sample, plan);
            flow.demand.on_ack(flow.credits.count());
        }
        if flow.base_check.is_draining() {
            match flow.in_flight.has_data() {
                true => flow.ack_request.for_sent_bytes(),
                false => flow.ack_request.for_probe(),
            }
        }
        flow.received.add(len);
        flow.unreported = flow.unreported.saturating_add(len);
        flow.owes_ack |= trailer.requests_ack;
        flow.may_send = true;
        flow.peer_name = trailer.lane;
        if self.large_packets == LargePackets::Tried
            && flow.in_flight.is_acknowledged(flow.first_large)
        {
            self.large_packets = LargePackets::Delivered;
        }
        Ok(ack)
    }

    /// Gives the link back a buffer that has been read.
    pub(super) fn recycle(&mut self, buffer: P::Buffer, plan: &NativePlan) {
        let result = self.flow.pool.recycle::<P>(&mut self.link, buffer, plan);
        self.check(result);
    }
}
