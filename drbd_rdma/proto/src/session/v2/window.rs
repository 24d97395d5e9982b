// SPDX-License-Identifier: GPL-2.0-only

//! A lane's round trips, and how many bytes it may have in flight.
//!
//! Control shares a queue pair with data, so whatever is in flight beyond what the link holds only
//! makes pings late. The window therefore grows only while it is what holds data back, and round
//! trips are still about as short as on an idle link.

use crate::{
    config::plan::BytePlan,
    error::Violation,
    time::Instant,
    wire::trailer::Tally, //
};
use core::time::Duration;

/// A delay that says nothing about queues, because waking a thread can take as long.
const JITTER: Duration = Duration::from_micros(250);

/// A message that has asked for an answer. A lane has one at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Question {
    /// How many messages the lane had sent, with this one.
    number: u16,
    asked: Instant,
    /// It had next to nothing of ours to queue behind.
    alone: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Window {
    size: usize,
    sent: Tally,
    /// What the peer has said that it has seen of that.
    seen: Tally,
    question: Option<Question>,
    /// The window has been full since the last answer.
    was_full: bool,
    /// The round trip of the link itself.
    idle_trip: Option<Duration>,
    last_trip: Duration,
    average_trip: Option<Duration>,
}

/// Moves `average` an eighth of the way to `sample`.
fn smooth(average: Option<Duration>, sample: Duration) -> Duration {
    average.map_or(sample, |average| {
        (average - average / 8).saturating_add(sample / 8)
    })
}

impl Window {
    pub(super) fn new(plan: &BytePlan) -> Self {
        Self {
            size: plan.first_window,
            sent: Tally::default(),
            seen: Tally::default(),
            question: None,
            was_full: false,
            idle_trip: None,
            last_trip: Duration::ZERO,
            average_trip: None,
        }
    }

    pub(super) fn size(&self) -> usize {
        self.size
    }

    pub(super) fn round_trip(&self) -> Option<Duration> {
        self.average_trip
    }

    pub(super) fn sent(&self) -> Tally {
        self.sent
    }

    pub(super) fn in_flight(&self) -> Tally {
        self.sent.since(self.seen)
    }

    /// How many more bytes may be sent. A message may overshoot that.
    pub(super) fn room(&self) -> usize {
        self.size.saturating_sub(self.in_flight().bytes as usize)
    }

    /// Whether the peer has seen the message that made `sent` this many.
    pub(super) fn has_seen(&self, number: u16) -> bool {
        self.sent.messages.wrapping_sub(number) >= self.in_flight().messages
    }

    pub(super) fn has_question(&self) -> bool {
        self.question.is_some()
    }

    /// Whether the last round trip has taken more than `times` that of an idle link.
    fn is_slower_than(&self, times: u32) -> bool {
        (self.idle_trip)
            .is_some_and(|idle| self.last_trip > idle.saturating_add(JITTER).saturating_mul(times))
    }

    /// Whether messages spend more time in queues than on the link.
    pub(super) fn is_congested(&self) -> bool {
        self.is_slower_than(2)
    }

    /// Counts a message with this many stream bytes, and the time if it asks for an answer.
    pub(super) fn send(&mut self, bytes: usize, asked: Option<Instant>) {
        let alone = self.in_flight().messages <= 1 && bytes == 0;
        self.sent.add(bytes);
        self.was_full |= self.room() == 0;
        if let Some(asked) = asked {
            self.question = Some(Question {
                number: self.sent.messages,
                asked,
                alone,
            });
        }
    }

    /// The peer has `seen` this much. Returns whether that answers the question.
    pub(super) fn confirm(
        &mut self,
        seen: Tally,
        now: impl FnOnce() -> Instant,
        plan: &BytePlan,
    ) -> Result<bool, Violation> {
        let (news, in_flight) = (seen.since(self.seen), self.in_flight());
        if news.messages > in_flight.messages || news.bytes > in_flight.bytes {
            return Err(Violation::Acknowledgement);
        }
        self.seen = seen;
        let Some(question) = self.question.filter(|asked| self.has_seen(asked.number)) else {
            return Ok(false);
        };
        self.question = None;
        self.measure(now().since(question.asked), question.alone);
        self.resize(plan);
        Ok(true)
    }

    fn measure(&mut self, trip: Duration, alone: bool) {
        self.last_trip = trip;
        self.average_trip = Some(smooth(self.average_trip, trip));
        // A link can get longer, but only a message that had it to itself can show that.
        self.idle_trip = Some(match self.idle_trip {
            Some(idle) if idle < trip && !alone => idle,
            Some(idle) if idle < trip => smooth(Some(idle), trip),
            _ => trip,
        });
    }

    fn resize(&mut self, plan: &BytePlan) {
        let size = match core::mem::take(&mut self.was_full) {
            _ if self.is_slower_than(4) => self.size - self.size / 4,
            true if !self.is_congested() => 2 * self.size,
            _ => self.size,
        };
        self.size = size.min(plan.unacknowledged.data).max(plan.first_window);
    }
}
