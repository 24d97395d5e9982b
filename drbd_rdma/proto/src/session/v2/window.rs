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
pub(super) const JITTER: Duration = Duration::from_micros(250);

/// The fewest bytes in flight with which a round trip says something about the rate.
pub(super) const LOADED: u32 = 64 << 10;

/// More bytes than a lone write of one block has in flight.
const CROWD: u32 = 8 << 10;

/// The time from a question to its answer, or until now.
#[derive(Clone, Copy, Debug)]
pub(super) struct Trip {
    pub(super) took: Duration,
    /// The bytes that were in flight with the question.
    pub(super) ahead: u32,
}

/// A message that has asked for an answer. A lane has one at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Question {
    asked: Instant,
    /// The bytes that were in flight with it.
    ahead: u32,
    /// The messages that were in flight with it, itself included.
    company: u16,
    /// It had next to nothing of ours to queue behind.
    alone: bool,
}

impl Question {
    /// Whether no queue of ours explains a `trip`, where an idle link takes `idle`. A small message
    /// cannot hold up the next for much longer than its own round trip.
    fn is_inexplicable(&self, trip: Duration, idle: Duration) -> bool {
        let each = idle.saturating_add(JITTER).saturating_mul(4);
        self.ahead < LOADED && trip > each.saturating_mul(u32::from(self.company) + 1)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Window {
    size: usize,
    sent: Tally,
    /// What the peer has said that it has seen of that.
    seen: Tally,
    question: Option<Question>,
    /// How many messages the lane had sent with its latest question.
    asked_with: u16,
    /// The window has been full since the last answer.
    was_full: bool,
    /// The round trip of the link itself.
    idle_trip: Option<Duration>,
    last_trip: Duration,
    /// `last_trip` was longer than our own load explains.
    puzzled: bool,
    average_trip: Option<Duration>,
    /// What each [`LOADED`] in flight adds to a round trip, on average.
    pace: Option<Duration>,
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
            asked_with: 0,
            was_full: false,
            idle_trip: None,
            last_trip: Duration::ZERO,
            puzzled: false,
            average_trip: None,
            pace: None,
        }
    }

    pub(super) fn size(&self) -> usize {
        self.size
    }

    pub(super) fn round_trip(&self) -> Option<Duration> {
        self.average_trip
    }

    pub(super) fn last_trip(&self) -> Option<Duration> {
        self.idle_trip.and(Some(self.last_trip))
    }

    /// The round trip to expect with `bytes` in flight. If this lane has never carried enough to
    /// tell, it is taken to be as fast as `like`.
    pub(super) fn forecast(&self, bytes: u32, like: &Self) -> Duration {
        let pace = self.pace.or(like.pace).unwrap_or_default();
        let queue = pace.saturating_mul(bytes / (LOADED / 16)) / 16;
        self.idle_trip.unwrap_or_default().saturating_add(queue)
    }

    /// Lets the lane start afresh, as what it has delivered lately says nothing about its future.
    pub(super) fn forget_pace(&mut self) {
        self.pace = None;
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

    /// How long the question has waited, if there is one.
    pub(super) fn pending(&self, now: Instant) -> Option<Trip> {
        self.question.map(|question| Trip {
            took: now.since(question.asked),
            ahead: question.ahead,
        })
    }

    /// How many messages have followed the last question, if that has been answered.
    pub(super) fn unasked(&self) -> Option<u16> {
        (!self.has_question()).then(|| self.sent.messages.wrapping_sub(self.asked_with))
    }

    /// Whether the last round trip has taken more than `times` that of an idle link.
    fn is_slower_than(&self, times: u32) -> bool {
        (self.idle_trip)
            .is_some_and(|idle| self.last_trip > idle.saturating_add(JITTER).saturating_mul(times))
    }

    /// Whether several writes are in flight, and queues make the round trip half as long again.
    pub(super) fn is_crowded(&self) -> bool {
        self.in_flight().bytes >= CROWD
            && (self.idle_trip)
                .is_some_and(|idle| self.last_trip.saturating_sub(idle) > JITTER.max(idle / 2))
    }

    /// Counts a message with this many stream bytes, and the time if it asks for an answer.
    pub(super) fn send(&mut self, bytes: usize, asked: Option<Instant>) {
        let alone = self.in_flight().messages <= 1 && bytes == 0;
        self.sent.add(bytes);
        self.was_full |= self.room() == 0;
        if let Some(asked) = asked {
            self.asked_with = self.sent.messages;
            self.question = Some(Question {
                asked,
                ahead: self.in_flight().bytes,
                company: self.in_flight().messages,
                alone,
            });
        }
    }

    /// The peer has `seen` this much. Returns the round trip, if that answers the question.
    pub(super) fn confirm(
        &mut self,
        seen: Tally,
        now: impl FnOnce() -> Instant,
        plan: &BytePlan,
    ) -> Result<Option<Trip>, Violation> {
        let (news, in_flight) = (seen.since(self.seen), self.in_flight());
        if news.messages > in_flight.messages || news.bytes > in_flight.bytes {
            return Err(Violation::Acknowledgement);
        }
        self.seen = seen;
        let Some(question) = self.question.filter(|_| self.has_seen(self.asked_with)) else {
            return Ok(None);
        };
        self.question = None;
        let (took, ahead) = (now().since(question.asked), question.ahead);
        self.measure(took, &question);
        if let Some(idle) = self.idle_trip.filter(|_| ahead >= LOADED) {
            let pace = took.saturating_sub(idle).saturating_mul(16) / (ahead / (LOADED / 16));
            self.pace = Some(smooth(self.pace, pace));
        }
        self.resize(plan);
        Ok(Some(Trip { took, ahead }))
    }

    fn measure(&mut self, trip: Duration, question: &Question) {
        let puzzling = (self.idle_trip).is_some_and(|idle| question.is_inexplicable(trip, idle));
        let longer = (puzzling && self.puzzled).then_some(trip.min(self.last_trip));
        (self.last_trip, self.puzzled) = (trip, puzzling);
        self.average_trip = Some(smooth(self.average_trip, trip));
        // A link can get longer. That shows in a message that had it to itself, or in two round
        // trips that our own load cannot account for.
        self.idle_trip = Some(match longer.or(self.idle_trip) {
            Some(idle) if idle < trip && !question.alone => idle,
            Some(idle) if idle < trip => smooth(Some(idle), trip),
            _ => trip,
        });
    }

    fn resize(&mut self, plan: &BytePlan) {
        let size = match core::mem::take(&mut self.was_full) {
            _ if self.is_slower_than(4) => self.size - self.size / 4,
            true if !self.is_slower_than(2) => 2 * self.size,
            _ => self.size,
        };
        self.size = size.min(plan.unacknowledged.data).max(plan.first_window);
    }
}
