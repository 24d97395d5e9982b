// SPDX-License-Identifier: GPL-2.0-only

//! The buffers and queue pairs that go with a [`Flow`], which decides what becomes of them.

use super::{
    lane::Lane,
    outbox::Outbox,
    End, //
};
use crate::{
    cause::Cause,
    connector::Mailbox,
    log::Level,
    path::Path, //
};
use core::time::Duration;
use drbd::{
    Event,
    Payload, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use proto::{
    Arrival,
    Fate,
    Flow,
    Framing,
    Grant,
    Kind,
    Layout,
    PerStream,
    Piece,
    Plan,
    Send,
    Seq,
    Stream,
    Trouble,
    Violation,
    MAX_LANES, //
};
use rdma::{
    Buffer,
    Received, //
};
use support::{
    collect,
    gfp,
    Deque, //
};

/// How often a session that is not idle looks at its lanes.
pub(super) const TICK: Duration = Duration::from_millis(250);

/// The most messages that are taken from a lane in one pass.
const BATCH: usize = 32;

/// How long the lane of a removed path may wait for its sends to complete.
const LEAVING_TICKS: u32 = 8;

/// A message that has arrived, and what is left to read of it.
pub(super) struct Incoming {
    pub(super) buffer: Buffer,
    layout: Layout,
    len: usize,
}

impl Incoming {
    pub(super) fn next_piece(&mut self) -> Option<Piece> {
        self.layout.next(|index| self.buffer.page(index))
    }

    pub(super) fn bytes(&self, piece: &Piece) -> &[u8] {
        let page = self.buffer.page(piece.page);
        page.and_then(|page| page.get(piece.range.clone()))
            .unwrap_or_default()
    }
}

/// What a pass over the lanes has found.
#[derive(Default)]
pub(super) struct Pass {
    /// There may be more completions.
    pub(super) more: bool,
    /// A log has more room.
    pub(super) released: bool,
    pub(super) end: Option<End>,
}

pub(super) struct Traffic {
    plan: Plan,
    flow: KBox<Flow>,
    lanes: [Option<KBox<Lane>>; MAX_LANES],
    outboxes: PerStream<Outbox>,
    /// Messages that wait for their turn, by sequence number.
    inboxes: PerStream<KVVec<Option<Incoming>>>,
    arrivals: Deque<Received>,
    unread: usize,
    /// DRBD's sender has more data to come.
    pub(super) corked: bool,
}

/// A `Flow` is too large to be on the stack while anything else is called.
#[inline(never)]
fn new_flow(room: KBox<core::mem::MaybeUninit<Flow>>, plan: Plan) -> KBox<Flow> {
    #[cfg(not(testing))]
    let first = Seq::FIRST;
    #[cfg(testing)]
    let first = Seq::new(crate::testing::first_sequence_number());
    KBox::write(room, Flow::new(plan, first))
}

/// Tells the administrator what a lane is waiting for at this tick, if anything.
fn note_stalls(flow: &Flow, index: usize, path: &Path) {
    if flow.is_starved(index) {
        path.counters.stalled_ms.add(TICK.subsec_millis() as usize);
        path.trace(Event::Stall, format_args!("no credit"));
    }
    // A send that was waiting at the last tick, too, has waited for at least a whole one.
    if let ticks @ 1.. = flow.stuck(index) {
        let millis = TICK.saturating_mul(ticks).as_millis() as u64;
        path.trace(
            Event::Stall,
            format_args!("no acknowledgement for {millis} ms"),
        );
    }
}

impl Traffic {
    pub(super) fn new(plan: Plan) -> Result<KBox<Self>> {
        let inbox = |stream| collect(plan.horizon(stream), || Ok(None));
        let traffic = Self {
            plan,
            flow: new_flow(KBox::new_uninit(gfp()?)?, plan),
            lanes: Default::default(),
            outboxes: PerStream::new(
                Outbox::new(&plan, Stream::Data)?,
                Outbox::new(&plan, Stream::Control)?,
            ),
            inboxes: PerStream::new(inbox(Stream::Data)?, inbox(Stream::Control)?),
            arrivals: Deque::new(BATCH)?,
            unread: 0,
            corked: false,
        };
        Ok(KBox::new(traffic, gfp()?)?)
    }

    fn lanes(&self) -> impl Iterator<Item = (usize, &Lane)> {
        self.lanes
            .iter()
            .enumerate()
            .filter_map(|(index, lane)| Some((index, lane.as_deref()?)))
    }

    fn lane(&mut self, index: usize) -> Option<&mut Lane> {
        self.lanes.get_mut(index)?.as_deref_mut()
    }

    fn find(&self, wanted: impl Fn(&Lane) -> bool) -> Option<usize> {
        self.lanes()
            .find(|(_, lane)| wanted(lane))
            .map(|(index, _)| index)
    }

    pub(super) fn add_lane(&mut self, lane: KBox<Lane>) -> Result<(), Cause> {
        let slot = self.flow.join().and_then(|index| self.lanes.get_mut(index));
        *slot.ok_or(Cause::TooManyPaths)? = Some(lane);
        Ok(())
    }

    fn close_lane(&mut self, index: usize, cause: Cause) {
        self.flow.retire(index);
        if let Some(lane) = self.lane(index) {
            lane.close(cause);
        }
    }

    pub(super) fn close_lanes(&mut self) {
        (0..MAX_LANES).for_each(|index| self.close_lane(index, Cause::Closed));
    }

    pub(super) fn close_lane_of(&mut self, mailbox: &Arc<Mailbox>, cause: Cause) {
        if let Some(index) = self.find(|lane| Arc::ptr_eq(&lane.mailbox, mailbox)) {
            self.close_lane(index, cause);
        }
    }

    pub(super) fn dismiss_lane_of(&mut self, mailbox: &Arc<Mailbox>) {
        if let Some(index) = self.find(|lane| Arc::ptr_eq(&lane.mailbox, mailbox)) {
            self.flow.retire(index);
            if let Some(lane) = self.lane(index) {
                lane.leaving = Some(LEAVING_TICKS);
            }
        }
    }

    pub(super) fn has_no_lanes(&self) -> bool {
        self.lanes().next().is_none()
    }

    /// Whether any lane has been waiting for a completion for no more than `ticks`.
    pub(super) fn is_moving(&self, ticks: u32) -> bool {
        self.lanes()
            .any(|(index, _)| self.flow.stuck(index) <= ticks)
    }

    /// Whether there is nothing for [`Self::tick`] to watch.
    pub(super) fn is_idle(&self) -> bool {
        self.flow.is_idle()
            && self.is_flushed()
            && self.lanes().all(|(_, lane)| lane.leaving.is_none())
    }

    pub(super) fn is_flushed(&self) -> bool {
        self.outboxes.data.len() + self.outboxes.control.len() == 0
    }

    pub(super) fn unacknowledged(&self) -> usize {
        self.outboxes.data.len()
    }

    pub(super) fn unread(&self) -> usize {
        self.unread
    }

    pub(super) fn credits_of(&self, path: &Arc<Path>) -> Option<(PerStream<u32>, PerStream<u32>)> {
        self.flow
            .credits(self.find(|lane| Arc::ptr_eq(&lane.path, path))?)
    }

    /// Takes as much of `payload` as there is room for.
    pub(super) fn write(&mut self, stream: Stream, payload: &mut Payload<'_>) -> Result {
        self.outboxes[stream].write(payload, &mut self.flow)
    }

    /// Says whether the stream's open message should wait for more.
    pub(super) fn hold(&mut self, stream: Stream, held: bool) {
        self.outboxes[stream].held = held;
    }

    /// Nothing more will be written.
    pub(super) fn flush(&mut self) {
        Stream::BOTH
            .into_iter()
            .for_each(|stream| self.hold(stream, false));
        self.flow.flush();
    }

    /// Stages all that one lane can take, and tells whether that was anything.
    fn fill(&mut self, index: usize) -> Result<bool> {
        let Some(Some(lane)) = self.lanes.get_mut(index) else {
            return Ok(false);
        };
        let mut any = false;
        while let Some((send, signal)) = self.flow.next(index) {
            any = true;
            let Send::Payload(stream, seq) = send else {
                lane.stage_own(send, signal)?;
                continue;
            };
            let body = self
                .flow
                .place(stream, seq)
                .and_then(|place| self.outboxes[stream].get(place));
            let body = body.ok_or(EINVAL)?;
            let credits = (self.plan.framing != Framing::Plain && body.packer.tail() > 0)
                .then(|| Framing::credits(self.flow.piggyback(index)));
            let credits = credits.as_ref().map_or(&[][..], |credits| credits);
            lane.stage_payload(send, Kind::Payload(stream, seq), body, credits, signal)?;
        }
        Ok(any)
    }

    /// Posts all that can be posted, as one chain on each lane.
    pub(super) fn pump(&mut self) {
        let mut progress = true;
        while core::mem::take(&mut progress) {
            for stream in Stream::BOTH {
                self.outboxes[stream].feed(&mut self.flow);
            }
            for index in 0..MAX_LANES {
                progress |= self.fill(index).unwrap_or_else(|error| {
                    self.close_lane(index, Cause::Error(error));
                    true
                });
            }
        }
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            let Some(lane) = lane else { continue };
            let Some(pinning) = lane.chain.take() else {
                continue;
            };
            if lane
                .connection
                .post(self.flow.end_chain(index, pinning))
                .is_err()
            {
                self.flow.retire(index);
            }
        }
    }

    fn arrive(&mut self, index: usize, received: Received) -> Result<(), Violation> {
        let Received {
            buffer,
            len,
            immediate,
        } = received;
        let kind = Kind::decode(immediate.ok_or(Violation::Stream)?)?;
        if self.flow.is_echo(index, kind) {
            return Ok(());
        }
        let (stream, seq) = match kind {
            Kind::Payload(stream, seq) => (stream, seq),
            Kind::Grant => {
                let body = buffer
                    .page(0)
                    .and_then(|page| page.get(..len))
                    .ok_or(Violation::Grant)?;
                self.flow.granted(index, Grant::decode(body)?)?;
                self.repost(index, buffer);
                return Ok(());
            }
        };
        let (layout, credits) = Layout::parse(self.plan.framing, len, |page| buffer.page(page))?;
        let inbox = &mut self.inboxes[stream];
        let slot = seq.slot(inbox.len());
        match (
            self.flow.arrived(index, stream, seq, credits)?,
            inbox.get_mut(slot),
        ) {
            (Arrival::Fresh, Some(slot)) => {
                *slot = Some(Incoming {
                    buffer,
                    layout,
                    len,
                });
                self.unread += if stream == Stream::Data { len } else { 0 };
            }
            _ => self.recycle(stream, buffer),
        }
        Ok(())
    }

    fn repost(&mut self, index: usize, buffer: Buffer) {
        if self
            .lane(index)
            .is_some_and(|lane| lane.connection.receive_into(buffer).is_err())
        {
            self.flow.retire(index);
        }
    }

    /// Gives a buffer that has been read back to its lane, if that is still there.
    pub(super) fn recycle(&mut self, stream: Stream, buffer: Buffer) {
        if let Some(index) = self.find(|lane| lane.connection.owns(&buffer)) {
            self.repost(index, buffer);
            self.flow.emptied(index, stream);
        }
    }

    pub(super) fn is_ready(&self, stream: Stream) -> bool {
        self.flow.is_ready(stream)
    }

    /// Takes the stream's next message, if it has arrived.
    pub(super) fn take(&mut self, stream: Stream) -> Option<Incoming> {
        let inbox = &mut self.inboxes[stream];
        let slot = self.flow.take(stream)?.slot(inbox.len());
        let message = inbox.get_mut(slot)?.take()?;
        self.unread -= if stream == Stream::Data {
            message.len
        } else {
            0
        };
        Some(message)
    }

    fn poll_lane(&mut self, index: usize, pass: &mut Pass) -> Option<()> {
        let lane = self.lanes.get_mut(index)?.as_mut()?;
        let polled = lane.connection.poll(&mut self.arrivals);
        pass.more |= polled.more;
        for send in (0..polled.sent).map_while(|_| lane.complete()) {
            self.flow.sent(index, send);
        }
        if lane.cause().is_some() {
            self.flow.retire(index);
        }
        while let Some(received) = self.arrivals.pop() {
            let lane = self.lane(index)?;
            lane.path.counters.received_messages.add(1);
            lane.path.counters.received_bytes.add(received.len);
            // After a violation, nothing that follows on the lane can be trusted.
            if !lane.is_condemned() {
                if let Err(violation) = self.arrive(index, received) {
                    self.lane(index)?.condemn(violation);
                    pass.end = Some(End::Failed);
                }
            }
        }
        if polled.finished {
            pass.end = pass.end.or(self.remove_lane(index));
        }
        Some(())
    }

    /// Drops a lane whose queue pair has stopped, and tells whether that ends the session.
    fn remove_lane(&mut self, index: usize) -> Option<End> {
        let lane = self.lanes.get_mut(index)?.take()?;
        let cause = lane.cause().unwrap_or(Cause::Closed);
        lane.path.report(cause);
        if lane.suspects_mtu() && self.flow.stuck(index) > 1 {
            lane.path.report(Cause::LargePacketsLost);
        }
        lane.mailbox.post_loss(cause);
        match (self.flow.remove(index, cause.is_transient()), cause) {
            (Fate::Continues, _) => None,
            (_, Cause::Closed) => Some(End::Failed),
            (Fate::Ended, Cause::Disconnected) => Some(End::ByPeer),
            (Fate::Ended, _) => Some(End::Failed),
            (Fate::InDoubt, _) => {
                lane.path.say(
                    Level::Warning,
                    format_args!("dropping the connection: sends were lost with this path, and the peer's C transport cannot take them twice"),
                );
                Some(End::Failed)
            }
        }
    }

    /// Collects a batch of completions from each lane.
    pub(super) fn poll(&mut self) -> Pass {
        let mut pass = Pass::default();
        for index in 0..MAX_LANES {
            self.poll_lane(index, &mut pass);
        }
        for stream in Stream::BOTH {
            pass.released |= self.outboxes[stream].release(&mut self.flow);
        }
        pass
    }

    /// Lets a [`TICK`] pass, and tells whether that ends the session. See [`Flow::tick`].
    pub(super) fn tick(&mut self, patience: u32, gap_patience: u32) -> Option<End> {
        // Should DRBD wait for an answer while it is corked, this is what gets the question out.
        self.hold(Stream::Data, false);
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            let Some(lane) = lane else { continue };
            note_stalls(&self.flow, index, &lane.path);
            lane.leaving = lane.leaving.map(|ticks| ticks.saturating_sub(1));
            if lane
                .leaving
                .is_some_and(|ticks| ticks == 0 || self.flow.queued(index) == 0)
            {
                lane.close(Cause::Closed);
            }
        }
        match self.flow.tick(patience, gap_patience)? {
            Trouble::Silent(index) => {
                self.close_lane(index, Cause::Silent);
                None
            }
            Trouble::Gap => {
                (0..MAX_LANES).for_each(|index| self.close_lane(index, Cause::Gap));
                Some(End::Failed)
            }
        }
    }
}
