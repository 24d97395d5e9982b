// SPDX-License-Identifier: GPL-2.0-only

//! When a lane asks the peer for an acknowledgement.
//!
//! Every trailer has two cumulative acknowledgements. `received_on_lane` counts what has arrived on
//! this lane, and makes room in the window. `received` has the stream offsets, and frees bytes in the
//! outbox. So while both nodes have something to send, acknowledgements cost nothing. A lane that
//! cannot wait for the peer's next message sets the flag `requests_ack` in one of its own, and the peer
//! then answers at once. The time from that request to its acknowledgement is a sample of the lane's
//! RTT.
//!
//! A lane has at most one request outstanding:
//!
//! ```text
//! Idle --a reason--> Due --the next message--> Sent --acknowledged--> Idle
//!                     ^                          |
//!                     +--acknowledged, but a new reason has come up meanwhile
//! ```

use super::{
    in_flight::InFlight,
    rtt::RttSample, //
};
use crate::{
    time::Instant,
    wire::native::{
        Counts,
        Trailer, //
    }, //
};
use core::time::Duration;

/// With several lanes, a lane asks for a sample of the RTT after this many messages or bytes. A request
/// in a data message measures what happens to data, which an empty probe would not.
const SAMPLE_INTERVAL: (u16, usize) = (16, 64 << 10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum State {
    Idle,
    /// The next message will request an acknowledgement. It is sent even if it has no stream bytes.
    Due,
    /// A request is outstanding. If it is `due_again`, another will follow its acknowledgement.
    Sent {
        request: Request,
        due_again: bool,
    },
}

/// An outstanding request: the lane's state when it was sent, and what has happened since.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Request {
    sent_at: Instant,
    /// What the lane had in flight, the request included.
    in_flight: Counts,
    /// None of those messages had data.
    was_alone: bool,
    /// The request had the goodbye flag.
    said_goodbye: bool,
    /// The sends that have yet to complete, up to and including the request's own.
    sends_left: usize,
    completed_at: Option<Instant>,
    /// The data bytes that have arrived on the lane since.
    bytes_received: usize,
    /// When another lane last heard from the peer. At first, this is `sent_at`.
    heard_at: Instant,
    /// The longest time between two values of `heard_at`.
    longest_silence: Duration,
}

impl Request {
    fn sample(&self, now: Instant) -> RttSample {
        RttSample {
            rtt: now.since(self.sent_at),
            in_flight: self.in_flight,
            was_alone: self.was_alone,
            until_completion: self.completed_at.unwrap_or(now).since(self.sent_at),
            peer_bytes: self.bytes_received,
            longest_silence: self.longest_silence.max(now.since(self.heard_at)),
        }
    }
}

/// The acknowledgement of a request.
pub(super) struct Ack {
    pub(super) sample: RttSample,
    /// The request had the goodbye flag, so the peer now knows that we are closing.
    pub(super) of_goodbye: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct AckRequest {
    state: State,
    /// The number of the last message that has requested an acknowledgement.
    last_number: u16,
    /// The stream bytes that have been sent after that message.
    later_bytes: usize,
}

impl AckRequest {
    /// A lane's first message requests an acknowledgement, so that the lane gets its first RTT.
    pub(super) fn new() -> Self {
        Self {
            state: State::Due,
            last_number: 0,
            later_bytes: 0,
        }
    }

    /// Whether the next message should request an acknowledgement.
    pub(super) fn is_due(&self) -> bool {
        matches!(self.state, State::Due)
    }

    /// Whether a request is due or outstanding.
    pub(super) fn is_waiting(&self) -> bool {
        !matches!(self.state, State::Idle)
    }

    /// Whether there is no request, and the next tick would not make one.
    pub(super) fn is_idle(&self) -> bool {
        !self.is_waiting() && self.later_bytes == 0
    }

    /// Makes sure that a new request is sent. An outstanding request is not enough.
    fn require_new(&mut self) {
        match &mut self.state {
            State::Sent { due_again, .. } => *due_again = true,
            state => *state = State::Due,
        }
    }

    /// Someone wants to know whether the stream bytes that have been sent have arrived.
    pub(super) fn for_sent_bytes(&mut self) {
        if self.later_bytes > 0 {
            self.require_new();
        }
    }

    /// The session is closing, and waits until the peer has acknowledged a goodbye.
    pub(super) fn for_goodbye(&mut self) {
        self.require_new();
    }

    /// Our demand has fallen. The acknowledgement will announce the buffers that we must use up.
    pub(super) fn for_shrinking(&mut self) {
        self.require_new();
    }

    /// A mapping has failed. A request asks for a completion too, which frees earlier mappings.
    pub(super) fn for_mappings(&mut self) {
        self.require_new();
    }

    /// Any acknowledgement will do: it shows that the lane works, gives a sample of the RTT, and makes
    /// room in the window. So an outstanding request is enough.
    pub(super) fn for_probe(&mut self) {
        if !self.is_waiting() {
            self.state = State::Due;
        }
    }

    /// Probes, if a data message of `len` bytes is about to complete the [`SAMPLE_INTERVAL`].
    pub(super) fn for_sample(&mut self, len: usize, in_flight: &InFlight) {
        let (messages, bytes) = SAMPLE_INTERVAL;
        if in_flight.sent_after(self.last_number) >= messages || self.later_bytes + len >= bytes {
            self.for_probe();
        }
    }

    /// A message with `len` stream bytes has been staged, and `in_flight` already counts it. So
    /// does `sends`, which is the length of the send queue.
    pub(super) fn on_sent(
        &mut self,
        trailer: &Trailer,
        len: usize,
        in_flight: &InFlight,
        sends: usize,
        now: impl FnOnce() -> Instant,
    ) {
        if !trailer.requests_ack {
            self.later_bytes = self.later_bytes.saturating_add(len);
            return;
        }
        let sent_at = now();
        let request = Request {
            sent_at,
            in_flight: in_flight.get(),
            was_alone: !in_flight.has_data(),
            said_goodbye: trailer.goodbye,
            sends_left: sends,
            completed_at: None,
            bytes_received: 0,
            heard_at: sent_at,
            longest_silence: Duration::ZERO,
        };
        self.state = State::Sent {
            request,
            due_again: false,
        };
        (self.last_number, self.later_bytes) = (in_flight.last_number(), 0);
    }

    /// The oldest `count` sends have completed.
    pub(super) fn on_completed(&mut self, count: usize, now: impl FnOnce() -> Instant) {
        if let State::Sent { request, .. } = &mut self.state {
            request.sends_left = request.sends_left.saturating_sub(count);
            if request.sends_left == 0 {
                request.completed_at.get_or_insert_with(now);
            }
        }
    }

    /// A message with `len` data bytes has arrived, and `in_flight` has taken its acknowledgement.
    /// Returns that acknowledgement if it covers the outstanding request.
    pub(super) fn on_received(
        &mut self,
        len: usize,
        in_flight: &InFlight,
        now: impl FnOnce() -> Instant,
    ) -> Option<Ack> {
        let State::Sent { request, due_again } = &mut self.state else {
            return None;
        };
        request.bytes_received = request.bytes_received.saturating_add(len);
        if !in_flight.is_acknowledged(self.last_number) {
            return None;
        }
        let ack = Ack {
            sample: request.sample(now()),
            of_goodbye: request.said_goodbye,
        };
        self.state = if *due_again { State::Due } else { State::Idle };
        Some(ack)
    }

    /// Another lane has heard from the peer, so both hosts are running.
    pub(super) fn on_heard_elsewhere(&mut self, now: Instant) {
        if let State::Sent { request, .. } = &mut self.state {
            request.longest_silence = request.sample(now).longest_silence;
            request.heard_at = now;
        }
    }

    /// Whether a request has been sent, and not acknowledged.
    pub(super) fn is_outstanding(&self) -> bool {
        matches!(self.state, State::Sent { .. })
    }

    /// If a request is outstanding, the sample that its acknowledgement would give now.
    pub(super) fn outstanding(&self, now: Instant) -> Option<RttSample> {
        match self.state {
            State::Sent { request, .. } => Some(request.sample(now)),
            State::Idle | State::Due => None,
        }
    }
}
