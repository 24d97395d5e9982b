// SPDX-License-Identifier: GPL-2.0-only

//! The job of a session: it collects completions, delivers the control stream, and keeps time.
//!
//! It runs as a bottom half, so nothing here sleeps.

use super::session::SharedSession;
use drbd::{
    Control,
    Settings, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use proto::{
    Config,
    End,
    Instant,
    Stream, //
};
use support::{
    executor::{
        Job,
        Next,
        Spawner,
        Waker, //
    },
    time, //
};

/// The most control messages that are delivered in one pass, so that completions do not wait long.
const BUDGET: usize = 64;

/// Starts a session, with its poller.
pub(crate) fn start(
    spawner: &Spawner,
    settings: &Settings,
    config: Config,
    control: Control,
) -> Result<Arc<SharedSession>> {
    let job = spawner.reserve()?;
    let shared = SharedSession::new(settings, config, job.waker())?;
    job.start(Poller {
        shared: shared.clone(),
        control,
        rung: None,
    })?;
    Ok(shared)
}

struct Poller {
    shared: Arc<SharedSession>,
    control: Control,
    /// The deadline for which the alarm has last rung. It rings once for each.
    rung: Option<Instant>,
}

impl Poller {
    /// Delivers control messages, and tells whether there may be more.
    ///
    /// The session is not locked meanwhile, because DRBD acts on each packet before it returns.
    fn deliver(&self) -> bool {
        if !self.control.is_ready() {
            return false;
        }
        let mut done = None;
        for delivered in 0..=BUDGET {
            let next = self.shared.with(|session| {
                done.take()
                    .into_iter()
                    .for_each(|done| session.recycle(done));
                (delivered < BUDGET).then(|| session.take(Stream::Control))?
            });
            let Some(mut message) = next else {
                return delivered == BUDGET;
            };
            self.shared.alarm.restart();
            while let Some(piece) = message.next_piece() {
                self.control.deliver(message.bytes(piece));
            }
            done = Some(message);
        }
        true
    }

    /// Rings the alarm if it is due, and otherwise tells when it will be.
    fn ring(&mut self, now: Instant) -> Option<Instant> {
        let deadline = (self.shared.alarm.deadline()).filter(|&due| Some(due) != self.rung)?;
        if now < deadline {
            return Some(deadline);
        }
        self.rung = Some(deadline);
        self.control.timed_out();
        None
    }

    /// Tells all who wait that nothing more will come.
    fn finish(&self, end: End) {
        self.shared.readable.notify_all();
        self.shared.finished.complete_all();
        if end != End::Closed {
            self.control.closed();
        }
    }
}

impl Job for Poller {
    fn run(&mut self, _: &Waker) -> Next {
        // The time is read first, so that whatever had come by then is seen before the alarm rings.
        let now = Instant(time::now());
        let more = self.shared.with(|session| session.poll_links()) | self.deliver();
        let (tick, outcome) = self
            .shared
            .with(|session| (session.advance(now), session.outcome()));
        if let Some(end) = outcome.filter(|_| !more) {
            self.finish(end);
            return Next::Done;
        }
        match [self.ring(now), tick].into_iter().flatten().min() {
            _ if more => Next::Again,
            Some(due) => Next::After(due.since(now)),
            None => Next::Woken,
        }
    }
}
