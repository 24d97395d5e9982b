// SPDX-License-Identifier: GPL-2.0-only

//! A session's traffic: what to send on which lane, and what to do when a lane fails.
//!
//! Between our own nodes a data message travels on one lane, and again on another if that lane
//! fails before the send completes. A control message travels on every lane, so that DRBD's ping
//! never waits for a silent one. The C transport cannot cope with duplicates, so towards it each
//! message is sent once, and the session ends if one is in doubt.

use crate::{
    credit::Credits,
    inbound::Inbound,
    outbound::{
        Entry,
        Outbound, //
    },
    Arrival,
    Framing,
    Grant,
    Kind,
    PerStream,
    Plan,
    Seq,
    Stream,
    Violation,
    MAX_WINDOW, //
};

/// The most lanes that a session can have.
pub const MAX_LANES: usize = 8;

/// Something to post on a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Send {
    /// A message of a stream's log.
    Payload(Stream, Seq),
    /// A credit message.
    Grant(Grant),
    /// A request that the peer's adapter acknowledges and its software never sees.
    Probe,
}

/// What becomes of a session that has lost a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It carries on, if need be without a lane until a path is back.
    Continues,
    /// That was the last lane.
    Ended,
    /// A message may or may not have reached a peer that must not get it twice.
    InDoubt,
}

/// What the passing of time has shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// This lane is stuck while another works, and should be closed.
    Silent(usize),
    /// A message that later ones are waiting for has not come.
    Gap,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Lane {
    credits: Credits,
    /// Nothing more is posted on a retired lane.
    retired: bool,
    /// Requests in the send queue.
    queued: usize,
    /// How many of them follow the last one that asked for a completion.
    unsignalled: usize,
    probe_due: bool,
    /// The next control message to mirror here.
    control: Seq,
    /// Ticks since a send completed.
    quiet: u32,
    /// Ticks for which a completion has been awaited.
    stuck: u32,
    /// The last message that has arrived.
    latest: Option<Kind>,
}

/// The state of a session's two streams and its lanes. Logs hold up to `N` messages.
///
/// Lanes are named by their index, below [`MAX_LANES`]. Calls for an absent lane do nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Flow<const N: usize = MAX_WINDOW> {
    plan: Plan,
    lanes: [Option<Lane>; MAX_LANES],
    outbound: PerStream<Outbound<N>>,
    inbound: PerStream<Inbound<N>>,
    /// The missing message of each stream, and for how many ticks it has been missed.
    gaps: PerStream<Option<(Seq, u32)>>,
    flushing: bool,
}

impl<const N: usize> Flow<N> {
    /// Starts a session. `first` is [`Seq::FIRST`] everywhere but in tests of the wrap.
    pub fn new(plan: Plan, first: Seq) -> Self {
        Self {
            plan,
            lanes: Default::default(),
            outbound: PerStream::new(Outbound::new(first), Outbound::new(first)),
            inbound: PerStream::new(Inbound::new(first), Inbound::new(first)),
            gaps: PerStream::default(),
            flushing: false,
        }
    }

    fn lane(&self, index: usize) -> Option<&Lane> {
        self.lanes.get(index)?.as_ref()
    }

    fn lane_mut(&mut self, index: usize) -> Option<&mut Lane> {
        self.lanes.get_mut(index)?.as_mut()
    }

    fn active(&self) -> impl Iterator<Item = (usize, &Lane)> {
        let lanes = self.lanes.iter().enumerate();
        lanes.filter_map(|(index, lane)| Some((index, lane.as_ref().filter(|l| !l.retired)?)))
    }

    /// How many lanes are in use.
    pub fn lanes(&self) -> usize {
        self.active().count()
    }

    /// Adds a lane whose whole window is posted, and returns its index.
    pub fn join(&mut self) -> Option<usize> {
        self.confirm();
        let index = self.lanes.iter().position(Option::is_none)?;
        *self.lanes.get_mut(index)? = Some(Lane {
            credits: Credits::new(self.plan.window),
            retired: false,
            queued: 0,
            unsignalled: 0,
            probe_due: false,
            control: self.outbound.control.oldest(),
            quiet: 0,
            stuck: 0,
            latest: None,
        });
        Some(index)
    }

    /// Stops sending on a lane. Its completions and arrivals still count.
    pub fn retire(&mut self, index: usize) {
        if let Some(lane) = self.lane_mut(index) {
            lane.retired = true;
        }
    }

    /// Forgets a lane whose queue pair has stopped, after all its completions have been reported.
    ///
    /// A `transient` loss is one that a new queue pair may mend without the peer giving up.
    pub fn remove(&mut self, index: usize, transient: bool) -> Fate {
        self.lanes.get_mut(index).and_then(Option::take);
        let in_doubt = Stream::BOTH.map(|stream| self.outbound[stream].recall(index as u8));
        let last = self.lanes.iter().all(Option::is_none);
        if last && !(self.plan.failover && transient) {
            Fate::Ended
        } else if in_doubt.contains(&true) && !self.plan.failover {
            Fate::InDoubt
        } else {
            Fate::Continues
        }
    }

    /// Whether the stream's log can take another message.
    pub fn has_room(&self, stream: Stream) -> bool {
        self.outbound[stream].len() < self.plan.log[stream].min(N)
    }

    /// Whether a message that was added to the stream's log now would leave at once.
    pub fn is_hungry(&self, stream: Stream) -> bool {
        if !self.has_room(stream) {
            false
        } else if self.is_mirrored(stream) {
            // A message that is unsent because its lane was lost may be on another already.
            self.active()
                .any(|(_, lane)| self.accepts(lane, stream) && self.next_mirror(lane).is_none())
        } else {
            self.outbound[stream].first_unsent().is_none() && self.best_lane(stream).is_some()
        }
    }

    /// Whether a data message that is not full should go on filling for now.
    ///
    /// It should while its lane awaits a completion: it would only queue behind that send, and the
    /// completion is the cue to let it go. So batches grow with the load, and need no timer.
    pub fn should_gather(&self) -> bool {
        let lane = self
            .best_lane(Stream::Data)
            .and_then(|index| self.lane(index));
        self.plan.framing != Framing::Plain
            && lane.is_some_and(|lane| lane.queued > lane.unsignalled)
    }

    /// Whether the stream's open message, though not full, should go to the log now.
    pub fn should_seal(&self, stream: Stream) -> bool {
        self.is_hungry(stream) && !(stream == Stream::Data && self.should_gather())
    }

    /// Adds a message to the stream's log, if there is room.
    pub fn push(&mut self, stream: Stream) -> bool {
        let room = self.has_room(stream);
        if room {
            self.outbound[stream].push();
        }
        room
    }

    /// Removes the oldest message from the stream's log, if the peer has it.
    pub fn pop(&mut self, stream: Stream) -> bool {
        self.outbound[stream].pop()
    }

    /// Where a message stands in the stream's log, counted from the oldest.
    pub fn place(&self, stream: Stream, seq: Seq) -> Option<usize> {
        self.outbound[stream].place(seq)
    }

    fn accepts(&self, lane: &Lane, stream: Stream) -> bool {
        // Data leaves room for control, and both leave room for a grant.
        let reserve = match stream {
            Stream::Data => 2 + self.plan.send_queue / 16,
            Stream::Control => 1,
        };
        lane.credits.can_send(stream) && lane.queued + reserve < self.plan.send_queue
    }

    /// The least busy lane that can take a message. Small differences are ignored, so that
    /// neighbouring messages share a doorbell and light traffic stays in order.
    fn best_lane(&self, stream: Stream) -> Option<usize> {
        self.active()
            .filter(|(_, lane)| self.accepts(lane, stream))
            .min_by_key(|(_, lane)| lane.queued.checked_div(self.plan.run()))
            .map(|(index, _)| index)
    }

    fn is_mirrored(&self, stream: Stream) -> bool {
        stream == Stream::Control && self.plan.failover
    }

    /// The first control message that has been neither delivered nor posted on `lane`.
    fn next_mirror(&self, lane: &Lane) -> Option<Seq> {
        let log = &self.outbound.control;
        log.find(lane.control, |entry| entry != Entry::Delivered)
    }

    fn next_payload(&mut self, index: usize, stream: Stream) -> Option<Send> {
        let unsent = self.outbound[stream].first_unsent();
        let seq = if self.is_mirrored(stream) {
            let lane = self.lane(index).filter(|lane| self.accepts(lane, stream))?;
            self.next_mirror(lane)?
        } else {
            unsent.filter(|_| self.best_lane(stream) == Some(index))?
        };
        if unsent == Some(seq) {
            self.outbound[stream].post(seq, index as u8);
        }
        let lane = self.lane_mut(index)?;
        lane.credits.spend(stream);
        if stream == Stream::Control {
            lane.control = seq.plus(1);
        }
        Some(Send::Payload(stream, seq))
    }

    /// The next thing to post on a lane, and whether it must ask for a completion.
    ///
    /// The lane's emptied buffers must be posted again before it is. Once this returns `None`,
    /// call [`Self::end_chain`].
    pub fn next(&mut self, index: usize) -> Option<(Send, bool)> {
        let plan = self.plan;
        self.lane(index)
            .filter(|lane| !lane.retired && lane.queued < plan.send_queue)?;
        let send = (self.next_payload(index, Stream::Control))
            .or_else(|| {
                self.lane_mut(index)?
                    .credits
                    .grant(plan.window)
                    .map(Send::Grant)
            })
            .or_else(|| self.next_payload(index, Stream::Data))
            .or_else(|| self.lane(index)?.probe_due.then_some(Send::Probe))?;

        let lane = self.lane_mut(index)?;
        lane.queued += 1;
        lane.unsignalled += 1;
        let signal = core::mem::take(&mut lane.probe_due) || lane.unsignalled >= plan.run();
        if signal {
            lane.unsignalled = 0;
        }
        Some((send, signal))
    }

    /// Tells whether the last request of a chain must ask for a completion after all.
    ///
    /// A chain is `pinning` if it holds pages that someone may be waiting for.
    pub fn end_chain(&mut self, index: usize, pinning: bool) -> bool {
        let signal = pinning || self.flushing || !self.plan.failover || self.lanes() > 1;
        if let (true, Some(lane)) = (signal, self.lane_mut(index)) {
            lane.unsignalled = 0;
        }
        signal
    }

    /// The credits to put into a large message that is being posted on a lane.
    pub fn piggyback(&mut self, index: usize) -> PerStream<u32> {
        self.lane_mut(index)
            .map(|lane| lane.credits.announce())
            .unwrap_or_default()
    }

    /// The peer's adapter has acknowledged the lane's oldest request, which was `send`.
    pub fn sent(&mut self, index: usize, send: Send) {
        if let Some(lane) = self.lane_mut(index) {
            lane.queued = lane.queued.saturating_sub(1);
            (lane.quiet, lane.stuck) = (0, 0);
        }
        if let Send::Payload(stream, seq) = send {
            self.outbound[stream].set(seq, Entry::Delivered);
        }
    }

    /// Asks for the completions of all that has been posted without one.
    fn confirm(&mut self) {
        for lane in self.lanes.iter_mut().flatten() {
            lane.probe_due |= lane.unsignalled > 0;
        }
    }

    /// The session is about to close: find out promptly when the logs have reached the peer.
    pub fn flush(&mut self) {
        self.flushing = true;
        self.confirm();
    }

    /// Notes an arrival, and tells whether the device has only repeated the last one.
    ///
    /// Soft-RoCE in Linux 7.0 does that to every posted buffer if a queue pair fails in mid-packet.
    /// Nothing is lost by ignoring these: a retired lane has no use for credits, and a payload with
    /// the same number is a duplicate.
    pub fn is_echo(&mut self, index: usize, kind: Kind) -> bool {
        self.lane_mut(index)
            .is_some_and(|lane| lane.latest.replace(kind) == Some(kind) && lane.retired)
    }

    /// A credit message has arrived. Its buffer counts as emptied.
    pub fn granted(&mut self, index: usize, grant: Grant) -> Result<(), Violation> {
        self.paid(index, grant.payer, grant.credits)?;
        self.emptied(index, grant.payer);
        Ok(())
    }

    /// A message of `stream` has arrived, with `credits` for us. Its buffer stays filled, even if
    /// it is a duplicate, until [`Self::emptied`].
    pub fn arrived(
        &mut self,
        index: usize,
        stream: Stream,
        seq: Seq,
        credits: PerStream<u32>,
    ) -> Result<Arrival, Violation> {
        self.paid(index, stream, credits)?;
        self.inbound[stream].arrive(seq, self.plan.horizon(stream))
    }

    fn paid(&mut self, index: usize, payer: Stream, gift: PerStream<u32>) -> Result<(), Violation> {
        let credits = &mut self.lane_mut(index).ok_or(Violation::NoCredit)?.credits;
        credits.fill(payer)?;
        credits.add(gift)
    }

    /// Whether [`Self::take`] would return a message.
    pub fn is_ready(&self, stream: Stream) -> bool {
        self.inbound[stream].is_ready()
    }

    /// Takes the stream's next message, if it has arrived.
    pub fn take(&mut self, stream: Stream) -> Option<Seq> {
        self.inbound[stream].take()
    }

    /// A buffer that was filled on this lane can be posted again.
    pub fn emptied(&mut self, index: usize, stream: Stream) {
        if let Some(lane) = self.lane_mut(index) {
            lane.credits.empty(stream);
        }
    }

    /// Lets one tick pass. A lane may be stuck for `patience` ticks, and a gap last `gap_patience`.
    ///
    /// If every lane is stuck, it is for DRBD's own timeouts to judge the stall. Those are shorter
    /// than `gap_patience`, which is what a lane gets if giving it up would end the session.
    pub fn tick(&mut self, patience: u32, gap_patience: u32) -> Option<Trouble> {
        self.confirm();
        for lane in self.lanes.iter_mut().flatten() {
            lane.quiet = lane.quiet.saturating_add(1);
            lane.stuck = lane
                .stuck
                .saturating_add((lane.queued > lane.unsignalled).into());
        }
        for stream in Stream::BOTH {
            let ticks = |seq| match self.gaps[stream] {
                Some((same, ticks)) if same == seq => ticks.saturating_add(1),
                _ => 1,
            };
            self.gaps[stream] = self.inbound[stream].gap().map(|seq| (seq, ticks(seq)));
            if self.gaps[stream].is_some_and(|(_, ticks)| ticks > gap_patience) {
                return Some(Trouble::Gap);
            }
        }
        if self.lanes() < 2 {
            return None;
        }
        let (worst, stuck) = (self.active().map(|(index, lane)| (index, lane.stuck)))
            .max_by_key(|&(_, stuck)| stuck)?;
        if !self.plan.failover {
            // The peer has a gap and waits for ever, while DRBD's pings pass on the other lane.
            return (stuck > gap_patience).then_some(Trouble::Silent(worst));
        }

        // Idle lanes are probed now and then, and on every tick while another is in doubt.
        for lane in self.lanes.iter_mut().flatten() {
            lane.probe_due |= lane.queued == 0 && (stuck > 1 || lane.quiet >= patience);
        }
        let alternative = self.active().any(|(_, lane)| lane.quiet <= stuck / 2);
        (stuck > patience && alternative).then_some(Trouble::Silent(worst))
    }

    /// How many requests are in a lane's send queue.
    pub fn queued(&self, index: usize) -> usize {
        self.lane(index).map_or(0, |lane| lane.queued)
    }

    /// For how many ticks a lane has been waiting for a completion.
    pub fn stuck(&self, index: usize) -> u32 {
        self.lane(index).map_or(0, |lane| lane.stuck)
    }

    /// Whether data is waiting that this lane has no credit for.
    pub fn is_starved(&self, index: usize) -> bool {
        self.outbound.data.first_unsent().is_some()
            && (self.lane(index)).is_some_and(|lane| !lane.credits.can_send(Stream::Data))
    }

    /// Whether [`Self::tick`] has nothing to watch.
    pub fn is_idle(&self) -> bool {
        let quiet = |s| self.outbound[s].len() == 0 && self.inbound[s].gap().is_none();
        let mut lanes = self.lanes.iter().flatten();
        Stream::BOTH.into_iter().all(quiet)
            && lanes.next().is_none_or(|lane| lane.queued == 0)
            && lanes.next().is_none()
    }

    /// A lane's credits: ours, then the peer's.
    pub fn credits(&self, index: usize) -> Option<(PerStream<u32>, PerStream<u32>)> {
        self.lane(index)
            .map(|lane| (lane.credits.ours, lane.credits.theirs))
    }
}
