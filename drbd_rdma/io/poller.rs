// SPDX-License-Identifier: GPL-2.0-only

//! The job of a session: it collects completions, delivers the control stream, and keeps time.
//!
//! It runs as a bottom half, so nothing here sleeps.

use super::{
    memory::Kernel,
    session::{
        Session,
        SharedSession, //
    }, //
};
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
    Incoming,
    Instant,
    Stream,
    Violation, //
};
use support::{
    executor::{
        AtomicJob,
        BottomHalves,
        Next,
        Spawner, //
    },
    time,
    Thread, //
};

/// The most control messages that are delivered in one pass, so that completions do not wait long.
const BUDGET: usize = 64;

/// Starts a session, with its poller.
pub(crate) fn start(
    thread: Thread,
    spawner: &Spawner<BottomHalves>,
    settings: &Settings,
    config: Config,
    control: Control,
) -> Result<Arc<SharedSession>> {
    let job = spawner.reserve(thread)?;
    let shared = SharedSession::new(thread, settings, config, job.waker())?;
    let poller = Poller {
        shared: shared.clone(),
        control,
        reported: None,
    };
    job.start(thread, poller)?;
    Ok(shared)
}

struct Poller {
    shared: Arc<SharedSession>,
    control: Control,
    /// The last deadline of the idle timer that has been reported to DRBD. Each is reported once.
    reported: Option<Instant>,
}

/// What the poller does when it has released the session's lock.
enum Step {
    Deliver(Incoming<Kernel>),
    /// The pass is over.
    Finish(Pass),
}

struct Pass {
    /// Control messages may be left.
    is_cut_short: bool,
    /// All that had arrived by this time has been collected.
    passed: Instant,
    tick: Option<Instant>,
    outcome: Option<End>,
}

impl Poller {
    /// Takes the next control message if the pass has `budget` left, or else ends the pass. Doing both
    /// with the lock held once means that no message is left when the session has an outcome.
    fn step(&self, session: &mut Session, now: Instant, budget: usize) -> Step {
        let may_deliver = budget > 0 && self.control.is_ready();
        match may_deliver.then(|| session.take(Stream::Control)).flatten() {
            Some(message) => Step::Deliver(message),
            None => Step::Finish(Pass {
                is_cut_short: budget == 0,
                passed: session.collected_until(now),
                tick: session.advance(now),
                outcome: session.outcome(),
            }),
        }
    }

    /// The session is not locked meanwhile, because DRBD acts on each packet before it returns.
    fn deliver(&self, message: &mut Incoming<Kernel>) {
        self.shared.idle_timer.restart();
        while let Some(piece) = message.next_piece() {
            if self.control.deliver(message.bytes(piece)).is_err() {
                return (self.shared)
                    .with(|session| session.refuse(message, Violation::ControlPacket));
            }
        }
    }

    /// Tells DRBD if the idle timer had expired by the time `passed`. Otherwise returns its deadline.
    fn check_idle_timer(&mut self, passed: Instant) -> Option<Instant> {
        let deadline =
            (self.shared.idle_timer.deadline()).filter(|&due| Some(due) != self.reported)?;
        if passed < deadline {
            return Some(deadline);
        }
        self.reported = Some(deadline);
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

impl AtomicJob for Poller {
    fn run(&mut self) -> Next {
        // The time is read first, so that whatever had come by then is seen before a timeout counts.
        // That can take several passes.
        let now = Instant(time::now());
        let mut budget = BUDGET;
        let may_time_out = (self.shared.idle_timer.deadline()).is_some_and(|due| now >= due);
        let (more, mut step) = self.shared.with(|session| {
            let more = match may_time_out {
                true => session.poll_links(),
                false => session.poll_links_with_news(now),
            };
            (more, self.step(session, now, budget))
        });
        let pass = loop {
            let mut message = match step {
                Step::Deliver(message) => message,
                Step::Finish(pass) => break pass,
            };
            self.deliver(&mut message);
            budget -= 1;
            step = self.shared.with(|session| {
                session.recycle(message);
                self.step(session, now, budget)
            });
        };
        let more = more || pass.is_cut_short;
        if let Some(end) = pass.outcome.filter(|_| !more) {
            self.finish(end);
            return Next::Done;
        }
        match [self.check_idle_timer(pass.passed), pass.tick]
            .into_iter()
            .flatten()
            .min()
        {
            _ if more => Next::Again,
            Some(due) => Next::After(due.since(now)),
            None => Next::Woken,
        }
    }

    /// DRBD has let go of the module, and a close must not wait for a poller that is gone.
    fn cancel(&mut self) {
        self.shared.finished.complete_all();
    }
}
