// SPDX-License-Identifier: GPL-2.0-only

//! One of our nodes: a session, and the threads that call it.

use super::{
    host::{pattern, Host, Write},
    queue_pair::{Events, Name, QueuePair},
};
use proto::{
    timeouts::TICK, Buffers, Config, DeviceLimits, DrbdTimeouts, Greeting, Identity, Incoming,
    Instant, LaneId, PathError, PerStream, Plan, Queues, Seq, Session, Sizes, Stream, Timeouts,
    Written, BLOCK, SMALL,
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
        sizes: Sizes::new(Buffers::default(), BLOCK),
        timeouts: Timeouts::new(DRBD_DEFAULTS),
        check_page_size: true,
        first: Seq::FIRST,
    }
}

/// The first greeting of a session with this number.
pub fn greeting(session: u64) -> Greeting {
    Identity::new(session).greet(None)
}

/// The length of a write that makes exactly one message. Two such writes never fit one message.
pub fn message_len(plan: &Plan, stream: Stream) -> usize {
    let lengths = match plan {
        Plan::Plain(_) => PerStream::new(1, SMALL),
        Plan::Native(_) => PerStream::new(3000, 600),
    };
    lengths[stream]
}

/// Queues that are just enough for `plan`.
fn queues_for(plan: &Plan) -> Queues {
    match plan {
        Plan::Plain(plan) => Queues {
            sends: plan.send_queue,
            segments: 1,
            receives: plan.buffers() + 1,
            receive_segments: 1,
        },
        Plan::Native(plan) => Queues {
            sends: plan.idle.count - 1,
            segments: 3,
            receives: plan.receive / plan.idle.size + 2,
            receive_segments: 3,
        },
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub session: Session<Host>,
    /// The peer's greeting.
    theirs: Option<Greeting>,
    /// Sizes that no settings give, for small state spaces.
    pub plan: Option<Plan>,
    /// What the device of its next lane can do: requests, and segments in a send or a receive.
    pub limits: (usize, usize),
    pub page_size: usize,
    /// Whether it is this node that dials.
    pub dials: bool,
    pub now: Instant,
    /// When the poller wants to run.
    pub timer: Option<Instant>,
    /// Each stream's latest write. What remains of it waits to be woken.
    pub writes: PerStream<Write>,
    /// The reader has been woken since it last found nothing.
    pub readable: bool,
    pub is_closing: bool,
    pub events: Events,
}

impl Node {
    /// A node whose session has the number 1.
    pub fn new(config: Config, theirs: Option<Greeting>) -> Self {
        Self {
            session: Session::new(config, 1),
            theirs,
            plan: None,
            limits: (usize::MAX, usize::MAX),
            page_size: BLOCK,
            dials: true,
            now: Instant::default(),
            timer: None,
            writes: PerStream::default(),
            readable: false,
            is_closing: false,
            events: Events::default(),
        }
    }

    pub fn with_plan(config: Config, plan: Plan) -> Self {
        let to_c = matches!(plan, Plan::Plain(_));
        Self {
            plan: Some(plan),
            ..Self::new(config, (!to_c).then(|| greeting(2)))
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
        let more = self.call(|session| session.poll_links_with_news(now));
        self.call(|session| timer = session.advance(now));
        self.timer = timer;
        if more {
            self.poll();
        }
    }

    /// Lets a tick's time pass.
    pub fn tick(&mut self) {
        self.wait(TICK);
    }

    pub fn wait(&mut self, span: Duration) {
        self.now = self.now + span;
        self.session
            .links_mut()
            .for_each(|link| link.now = self.now);
        if self.timer.is_some_and(|due| due <= self.now) {
            self.poll();
        }
    }

    pub fn close(&mut self) {
        let now = self.now;
        self.is_closing = true;
        self.call(|session| session.close(now));
    }

    pub fn join(&mut self, name: Name) -> Result<LaneId, PathError> {
        let mut admission = self.session.admit(self.theirs, self.dials)?;
        admission.plan = self.plan.unwrap_or(admission.plan);
        let (sizes, (requests, segments)) = (self.session.config().sizes, self.limits);
        let queues = (self.plan.as_ref().map(queues_for)).or(sizes.queues(
            DeviceLimits {
                requests,
                segments,
                receive_segments: segments,
            },
            Some(admission.protocol),
        ));
        let mut link = QueuePair::new(name, queues.unwrap(), self.page_size);
        (link.events, link.now) = (self.events.clone(), self.now);
        let mut candidate = admission.equip(&Host, link).map_err(PathError::of_call)?;
        Ok(self.call(|session| session.join(&mut candidate))?.lane)
    }

    pub fn link(&mut self, path: usize) -> Option<&mut QueuePair> {
        self.session.links_mut().find(|link| link.name.path == path)
    }

    /// Goes on with the stream's write.
    pub fn resume(&mut self, stream: Stream) {
        while self.writes[stream].remaining > 0 {
            let (more, write) = (self.writes[stream].more, &mut self.writes[stream]);
            let Ok(written) = self.session.write(stream, write, more) else {
                break;
            };
            self.call(|_| ());
            if written != Written::Turn {
                break;
            }
        }
    }

    /// Reads the stream's next message, if it has arrived. Returns its stream bytes.
    pub fn read_message(&mut self, stream: Stream) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_pieces(stream, |piece| bytes.extend_from_slice(piece))?;
        Some(bytes)
    }

    /// Passes each piece of the stream's next message to `read`, if the message has arrived.
    pub fn read_pieces(&mut self, stream: Stream, mut read: impl FnMut(&[u8])) -> Option<()> {
        let mut message: Incoming<Host> = self.session.take(stream)?;
        while let Some(piece) = message.next_piece() {
            read(message.bytes(piece));
        }
        self.call(|session| session.recycle(message));
        // It is the poller that reads control.
        if stream == Stream::Control {
            self.poll();
        }
        Some(())
    }
}

/// Whether `bytes` are what a stream has at `offset`.
pub fn is_pattern(offset: usize, bytes: &[u8]) -> bool {
    let mut blocks = bytes.chunks(BLOCK).zip((offset..).step_by(BLOCK));
    blocks.all(|(block, at)| block == pattern(at, block.len()))
}
