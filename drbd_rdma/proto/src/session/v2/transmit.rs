// SPDX-License-Identifier: GPL-2.0-only

//! What is posted on which lane, and when.
//!
//! Data travels on one lane. Control is *mirrored* on every lane, so that DRBD's ping never waits
//! for a silent one. Acknowledgements and credits ride on both, and get a message of their own only
//! if they cannot wait.

use super::{
    credits::Purpose,
    outbox::Cut,
    Bytes,
    Flow,
    Goodbye, //
};
use crate::{
    driver::Driver,
    error::Errno,
    session::lane::{
        Flow as _,
        Lane, //
    },
    stream::{
        PerStream,
        Stream, //
    },
    wire::{
        frame::BLOCK,
        trailer::Trailer, //
    }, //
};

/// Where lanes are compared, one message in so many asks for an answer, and on a lane that is in
/// doubt every one that can. A question that rides on data shows what becomes of data.
const SAMPLE_INTERVAL: u16 = 16;

/// The most data messages that are mapped and posted in one turn. An acknowledgement may be waiting
/// for the session meanwhile.
const TURN: usize = 8;

impl<D: Driver> Bytes<D> {
    /// The control bytes that should go on this lane next. They are always copied by the link, so
    /// that an acknowledgement never waits for a mapping.
    fn next_control(&self, lane: &Lane<D, Flow>) -> Option<Cut> {
        let (outbox, credits) = (&self.outgoing.control, &lane.flow.credits);
        let start = lane.flow.next_control.max(outbox.acknowledged());
        let ready = outbox.len_from(start) > 0
            && credits.allow(Purpose::Control)
            && lane.sends.accepts(Stream::Control);
        ready
            .then(|| outbox.cut(start, credits.room(), 0))
            .filter(|cut| cut.len > 0)
    }

    /// The data that should go on this lane next.
    fn next_data(&self, index: usize, lane: &Lane<D, Flow>, held: bool) -> Option<Cut> {
        let (backlog, flow) = (self.backlog(), &lane.flow);
        let room = match flow.pinched {
            0 => flow.credits.room(),
            _ => flow.credits.room().min(BLOCK),
        };
        // Where messages queue anyway, a small one waits until the last has completed, and grows
        // meanwhile. So batches follow the load, need no timer, and cost a long link nothing. It
        // stops at a multiple of what is in flight, so that a batch travels while another returns.
        let gathers = flow.trickling
            && flow.window.is_crowded()
            && lane.sends.awaits_completion()
            && backlog < (self.plan.largest / 2).min(4 * flow.window.in_flight().bytes as usize);
        if backlog == 0 || gathers {
            return None;
        }
        let cut = (self.outgoing.data).cut(self.next_data, room, flow.most_fragments);
        let waits = held && cut.len == backlog;
        (!waits && self.best_lane()? == index).then_some(cut)
    }

    /// What every message says about the session.
    fn trailer(&self) -> Trailer {
        Trailer {
            parts: self.goodbye != Goodbye::Unsaid,
            received: PerStream::from_fn(|stream| self.incoming[stream].received()),
            ..Trailer::default()
        }
    }

    /// Whether someone is waiting for an acknowledgement, which may not come unless it is asked for.
    fn is_impatient(&self) -> bool {
        self.writer_waits.data
            || self.writer_waits.control
            || self.goodbye != Goodbye::Unsaid
            || (self.backlog() > 0 && self.best_lane().is_none())
    }

    fn stage_control(&mut self, index: usize, cut: Cut) -> Option<Result<bool, Errno>> {
        let trailer = Trailer {
            stretch: Some((Stream::Control, cut.start)),
            ..self.trailer()
        };
        let (lane, outbox) = (self.lanes.get_mut(index)?, &mut self.outgoing.control);
        lane.flow.note_demand(cut.len, 0, &self.plan);
        lane.flow.next_control = cut.end();
        outbox.note_sent(&cut);
        Some(lane.stage(trailer, cut.len, outbox.lead(&cut), core::iter::empty()))
    }

    fn stage_data(&mut self, index: usize, cut: Cut) -> Option<Result<bool, Errno>> {
        let trailer = Trailer {
            stretch: Some((Stream::Data, cut.start)),
            ..self.trailer()
        };
        let compared = self.lanes.active().nth(1).is_some();
        let (lane, outbox) = (self.lanes.get_mut(index)?, &mut self.outgoing.data);
        let (flow, rest) = (&mut lane.flow, outbox.len_from(cut.end()));
        let ideal = match rest {
            0 => cut,
            _ => outbox.cut(
                cut.start,
                self.plan.largest - Trailer::LEN,
                flow.most_fragments,
            ),
        };
        flow.note_demand(ideal.len, rest, &self.plan);
        // The message that leaves data waiting asks for the answer, which saves one of its own.
        flow.wants_answer |= rest > 0
            && !flow.window.has_question()
            && (flow.window.room() <= cut.len || flow.credits.count() <= Purpose::Data as usize);
        let interval = if flow.standing.is_blameless() {
            SAMPLE_INTERVAL
        } else {
            0
        };
        flow.wants_answer |= compared && flow.window.unasked() >= Some(interval);

        let staged = lane.stage(trailer, cut.len, outbox.lead(&cut), outbox.bulk(cut));
        if staged == Ok(true) {
            outbox.note_sent(&cut);
            self.next_data = cut.end();
            lane.flow.data_end = lane.flow.data_end.max(cut.end());
            lane.flow.trickling = rest == 0 && cut.len < self.plan.largest / 2;
            // DRBD's pages should be let go of soon, and a message that gathers needs its cue.
            if cut.shares || lane.flow.window.is_crowded() {
                lane.sends.signal_chain();
            }
        }
        Some(staged)
    }

    /// Stages the lane's next stream bytes. Returns `None` if there are none that it can take, or
    /// if they are data and there is no `budget` left for that.
    fn stage_payload(
        &mut self,
        index: usize,
        held: bool,
        budget: &mut usize,
    ) -> Option<Result<bool, Errno>> {
        let lane = self.lanes.get(index).filter(|lane| lane.is_open())?;
        if let Some(cut) = self.next_control(lane) {
            return self.stage_control(index, cut);
        }
        let cut = self.next_data(index, lane, held)?;
        *budget = budget.checked_sub(1)?;
        self.stage_data(index, cut)
    }

    /// Stages a message without stream bytes, if one is due.
    fn stage_news(&mut self, index: usize) -> Option<Result<bool, Errno>> {
        (self.lanes.get(index)).filter(|lane| lane.is_open() && lane.flow.has_news())?;
        let trailer = self.trailer();
        let lane = self.lanes.get_mut(index)?;
        Some(lane.stage(trailer, 0, &[], core::iter::empty()))
    }

    /// Calls `stage` for each lane until it has nothing for that, and tells whether it had anything.
    fn for_each_lane(
        &mut self,
        mut stage: impl FnMut(&mut Self, usize) -> Option<Result<bool, Errno>>,
    ) -> bool {
        let mut any = false;
        for index in self.lanes.indices() {
            while let Some(staged) = stage(self, index) {
                any = true;
                self.lanes
                    .get_mut(index)
                    .and_then(|lane| lane.check(staged));
            }
        }
        any
    }

    /// Stages what can be staged in one turn, and tells whether there may be more.
    pub(super) fn stage_all(&mut self, held: bool) -> bool {
        let mut budget = TURN;
        loop {
            // What one lane takes can make another the least busy.
            while self.for_each_lane(|this, index| this.stage_payload(index, held, &mut budget)) {}
            if self.is_impatient() {
                self.lanes.all_mut().for_each(Flow::confirm);
            }
            // A lane's first message has to go before it can take any stream bytes.
            if !self.for_each_lane(Self::stage_news) {
                return budget == 0 && self.backlog() > 0;
            }
        }
    }
}
