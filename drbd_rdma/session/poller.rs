// SPDX-License-Identifier: GPL-2.0-only

//! The job of a session: completions, the control stream, and time.

use super::{
    traffic::{
        Incoming,
        TICK, //
    },
    End,
    Session,
    State, //
};
use core::time::Duration;
use kernel::sync::Arc;
use proto::Stream;
use support::{
    executor::{
        Job,
        Next,
        Waker, //
    },
    time, //
};

/// The most control messages that are delivered in one pass.
const BUDGET: usize = 64;

fn ticks(span: Duration) -> u32 {
    u32::try_from(span.as_millis())
        .unwrap_or(u32::MAX)
        .div_ceil(TICK.subsec_millis())
}

pub(super) struct Poller {
    session: Arc<Session>,
    next_tick: Option<Duration>,
    /// The deadline for which the alarm has last rung. It rings once.
    rung: Option<Duration>,
}

impl Poller {
    pub(super) fn new(session: Arc<Session>) -> Self {
        Self {
            session,
            next_tick: None,
            rung: None,
        }
    }

    /// Collects completions, and tells whether there may be more.
    fn collect(&self) -> bool {
        let session = &*self.session;
        let mut state = session.state.lock();
        let Some(traffic) = &mut state.traffic else {
            return false;
        };
        let pass = traffic.poll();
        let readable = traffic.is_ready(Stream::Data);
        if let Some(end) = pass.end {
            session.end(&mut state, end);
        }
        drop(state);
        if readable {
            session.readable.notify_all();
        }
        if pass.released {
            session.writable.notify_all();
        }
        pass.more
    }

    /// Delivers control messages, and tells whether there may be more.
    fn deliver(&self) -> bool {
        let session = &*self.session;
        if !session.control.is_ready() {
            return false;
        }
        let mut done: Option<Incoming> = None;
        for budget in (0..=BUDGET).rev() {
            let mut state = session.state.lock();
            let Some(traffic) = &mut state.traffic else {
                return false;
            };
            if let Some(done) = done {
                traffic.recycle(Stream::Control, done.buffer);
            }
            let Some(mut message) = (budget > 0)
                .then(|| traffic.take(Stream::Control))
                .flatten()
            else {
                return budget == 0;
            };
            drop(state);
            session.alarm.restart();
            while let Some(piece) = message.next_piece() {
                session.control.deliver(message.bytes(&piece));
            }
            done = Some(message);
        }
        true
    }

    /// Watches the lanes and the close, and tells whether the session has to end.
    fn watch(&self, state: &mut State, now: Duration) -> Option<End> {
        let settings = &self.session.settings;
        let closing = state.closing;
        let Ok(traffic) = state.live() else {
            return closing.map(|_| End::Closed);
        };
        if let Some(deadline) = closing {
            if traffic.is_flushed()
                || !traffic.is_moving(ticks(settings.ping_timeout))
                || now >= deadline
            {
                return Some(End::Closed);
            }
        }
        self.next_tick.filter(|&due| now >= due)?;
        // A silent lane must be replaced well before a send or a two-phase commit times out.
        let patience = (settings.ping_timeout * 2)
            .min(settings.timeout / 2)
            .max(2 * TICK);
        let longest_stall = settings.ping_interval + settings.ping_timeout + settings.timeout;
        traffic.tick(ticks(patience), ticks(longest_stall))
    }

    /// Rings the alarm if it is due, and tells when it will be if not.
    fn ring(&mut self, now: Duration) -> Option<Duration> {
        let deadline = self
            .session
            .alarm
            .deadline()
            .filter(|&due| Some(due) != self.rung)?;
        if now < deadline {
            return Some(deadline);
        }
        self.rung = Some(deadline);
        self.session.control.timed_out();
        None
    }
}

impl Job for Poller {
    fn run(&mut self, _: &Waker) -> Next {
        // The time is read first, so that whatever had come by then is seen before the alarm rings.
        let now = time::now();
        let more = self.collect() | self.deliver();

        let session = &*self.session;
        let mut state = session.state.lock();
        if let Some(end) = self.watch(&mut state, now).filter(|_| state.end.is_none()) {
            session.end(&mut state, end);
        }
        state.ticking = session.post(&mut state);
        let pending = self.next_tick.filter(|&due| now < due);
        self.next_tick = state.ticking.then(|| pending.unwrap_or(now + TICK));
        let outcome = state.outcome();
        drop(state);

        match outcome {
            Some(end) if !more => {
                session.readable.notify_all();
                session.finished.open();
                if end != End::Closed {
                    session.control.closed();
                }
                Next::Done
            }
            _ => {
                let due = self.ring(now).into_iter().chain(self.next_tick).min();
                match due {
                    _ if more => Next::Again,
                    Some(due) => Next::After(due.saturating_sub(now)),
                    None => Next::Woken,
                }
            }
        }
    }
}
