// SPDX-License-Identifier: GPL-2.0-only

//! One of our nodes: a session, and the threads that call it.

use super::{
    host::{pattern, Host, Write},
    queue_pair::{Events, Name, QueuePair},
};
use proto::{
    timeouts::TICK, Buffers, Config, DeviceLimits, DrbdTimeouts, Framing, Greeting, Identity,
    Incoming, Instant, LaneId, PathError, PerStream, Plan, Seq, Session, Sizes, Stream, Timeouts,
    BLOCK, SMALL,
};
use std::time::Duration;

pub const DRBD_DEFAULTS: DrbdTimeouts = DrbdTimeouts {
    timeout: Duration::from_secs(6),
    ping_interval: Duration::from_secs(10),
    ping_timeout: Duration::from_millis(500),
    connect_interval: Duration::from_secs(10),
};

pub fn default_config() -> Config {
    Config {
        sizes: Sizes::new(Buffers::default(), DeviceLimits::NONE, BLOCK, true),
        timeouts: Timeouts::new(DRBD_DEFAULTS),
        first: Seq::FIRST,
    }
}

/// The first greeting of a session with this number and the default sizes.
pub fn greeting(session: u64) -> Greeting {
    Identity::new(session, default_config().sizes.offer()).greet(None)
}

/// The length of a write that makes exactly one message, if a large one holds one block.
pub fn message_len(framing: Framing, stream: Stream) -> usize {
    match (framing, stream) {
        (Framing::Plain, Stream::Data) => 1,
        (Framing::Plain, Stream::Control) => SMALL,
        (Framing::Large(_), Stream::Data) => BLOCK + 1,
        (Framing::Large(_), Stream::Control) => SMALL - 8,
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub session: Session<Host>,
    /// The peer's greeting.
    theirs: Option<Greeting>,
    /// Sizes that no settings give, for small state spaces.
    plan: Option<Plan>,
    pub now: Instant,
    /// When the poller wants to run.
    pub timer: Option<Instant>,
    /// Each stream's latest write. What remains of it waits to be woken.
    pub writes: PerStream<Write>,
    /// The reader has been woken since it last found nothing.
    pub readable: bool,
    pub events: Events,
}

impl Node {
    /// A node whose session has the number 1.
    pub fn new(config: Config, theirs: Option<Greeting>) -> Self {
        Self {
            session: Session::new(config, 1),
            theirs,
            plan: None,
            now: Instant::default(),
            timer: None,
            writes: PerStream::default(),
            readable: false,
            events: Events::default(),
        }
    }

    pub fn with_plan(config: Config, plan: Plan) -> Self {
        Self {
            plan: Some(plan),
            ..Self::new(config, plan.failover.then(|| greeting(2)))
        }
    }

    /// Calls the session, and then runs whoever that has woken.
    pub fn call<T>(&mut self, f: impl FnOnce(&mut Session<Host>) -> T) -> T {
        let result = f(&mut self.session);
        let wakeups = self.session.take_wakeups();
        self.readable |= wakeups.reader;
        if wakeups.writers {
            Stream::BOTH
                .into_iter()
                .for_each(|stream| self.resume(stream));
        }
        if wakeups.poller {
            self.poll();
        }
        result
    }

    /// The poller runs, because of a completion or its timer.
    pub fn poll(&mut self) {
        let (mut timer, now) = (None, self.now);
        let more = self.call(Session::poll_links);
        self.call(|session| timer = session.advance(now));
        self.timer = timer;
        if more {
            self.poll();
        }
    }

    /// Lets a tick's time pass.
    pub fn tick(&mut self) {
        self.now = self.now + TICK;
        if self.timer.is_some_and(|due| due <= self.now) {
            self.poll();
        }
    }

    pub fn close(&mut self) {
        let now = self.now;
        self.call(|session| session.close(now));
    }

    pub fn join(&mut self, name: Name) -> Result<LaneId, PathError> {
        let mut admission = self.session.admit(self.theirs, true)?;
        admission.plan = self.plan.unwrap_or(admission.plan);
        let mut link = QueuePair::new(name, &admission.plan);
        link.events = self.events.clone();
        let mut candidate = admission.equip(&Host, link).unwrap();
        Ok(self.call(|session| session.join(&mut candidate))?.lane)
    }

    pub fn link(&mut self, path: usize) -> Option<&mut QueuePair> {
        self.session.links_mut().find(|link| link.name.path == path)
    }

    /// Goes on with the stream's write.
    pub fn resume(&mut self, stream: Stream) {
        let write = &mut self.writes[stream];
        let more = write.more;
        if write.remaining > 0 && self.session.write(stream, write, more).is_ok() {
            self.call(|_| ());
        }
    }

    /// Reads the stream's next message, if it has arrived. Returns its stream bytes.
    pub fn read_message(&mut self, stream: Stream) -> Option<Vec<u8>> {
        let mut message: Incoming<Host> = self.session.take(stream)?;
        let mut bytes = Vec::new();
        while let Some(piece) = message.next_piece() {
            bytes.extend_from_slice(message.bytes(&piece));
        }
        self.call(|session| session.recycle(message));
        // It is the poller that reads control.
        if stream == Stream::Control {
            self.poll();
        }
        Some(bytes)
    }
}

/// Whether `bytes` are what a stream has at `offset`.
pub fn is_pattern(offset: usize, bytes: &[u8]) -> bool {
    let mut blocks = bytes.chunks(BLOCK).zip((offset..).step_by(BLOCK));
    blocks.all(|(block, at)| block == pattern(at, block.len()))
}
