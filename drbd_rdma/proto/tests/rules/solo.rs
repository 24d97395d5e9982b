// SPDX-License-Identifier: GPL-2.0-only

//! One of our nodes, whose devices and peer are played by the test. Lanes are named by their path.

use crate::common::{
    host::Write,
    node::{default_config, message_len, Node},
    queue_pair::{Cargo, Events, Name, Packet, QueuePair, Work},
};
use proto::{
    Config, End, Framing, Grant, Immediate, LaneEvent, LaneId, MessagePlan, PathError, PerStream,
    Plan, Seq, Stream, BLOCK,
};

/// Every third send asks for a completion.
pub const OURS: MessagePlan = MessagePlan {
    framing: Framing::Plain,
    failover: true,
    block: BLOCK,
    window: PerStream::new(8, 8),
    in_flight: PerStream::new(40, 9),
    reorder_window: PerStream::new(64, 64),
    send_queue: 32,
    spare_pages: 2,
};

pub const LARGE: MessagePlan = MessagePlan {
    framing: Framing::Large(1),
    ..OURS
};

pub const TOWARDS_C: MessagePlan = MessagePlan {
    failover: false,
    ..OURS
};

/// A work request, without its contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seen {
    Data(u32),
    Control(u32),
    Credits,
    Probe,
}

pub struct Solo {
    pub node: Node,
    plan: MessagePlan,
    serial: usize,
}

impl Solo {
    /// A node with this many lanes, which have nothing queued and plenty of credits.
    pub fn new(plan: MessagePlan, lanes: usize) -> Self {
        Self::with_config(default_config(), plan, lanes)
    }

    pub fn with_config(config: Config, plan: MessagePlan, lanes: usize) -> Self {
        let mut node = Node::with_plan(config, Plan::V1(plan));
        node.events = Events::recorded();
        let mut solo = Self {
            node,
            plan,
            serial: 0,
        };
        (0..lanes).for_each(|path| _ = solo.open(path, 100));
        solo
    }

    pub fn join(&mut self, path: usize) -> Result<LaneId, PathError> {
        self.serial += 1;
        self.node.join(Name {
            path,
            serial: self.serial,
        })
    }

    /// Adds a lane that has nothing queued, and on which we may send `credits` of each stream.
    pub fn open(&mut self, path: usize, credits: u32) -> LaneId {
        let lane = self.join(path).unwrap();
        // Towards the C transport, our first grant waits for the peer's.
        if !self.plan.failover {
            self.grant(path, credits, Stream::Control);
        }
        // Otherwise it has used the only credit, so no probe could bring about its completion.
        let count = self.work(path).len();
        self.acknowledge(path, count);
        if self.plan.failover {
            self.grant(path, credits, Stream::Control);
        }
        self.events();
        lane
    }

    pub fn link(&mut self, path: usize) -> &mut QueuePair {
        self.node.link(path).unwrap()
    }

    pub fn events(&mut self) -> Vec<LaneEvent> {
        self.node.events.take()
    }

    /// Starts a write, and returns how much of it has had to wait.
    pub fn start(&mut self, stream: Stream, write: Write) -> usize {
        let offset = self.node.writes[stream].offset;
        self.node.writes[stream] = Write { offset, ..write };
        self.node.resume(stream);
        self.node.writes[stream].remaining
    }

    pub fn write_bytes(&mut self, stream: Stream, remaining: usize) -> usize {
        self.start(
            stream,
            Write {
                remaining,
                ..Write::default()
            },
        )
    }

    /// Writes this many messages.
    pub fn write(&mut self, stream: Stream, count: usize) {
        for _ in 0..count {
            assert_eq!(
                self.write_bytes(stream, message_len(&Plan::V1(self.plan), stream)),
                0
            );
        }
    }

    /// Takes what has been posted.
    pub fn work(&mut self, path: usize) -> Vec<Work> {
        std::mem::take(&mut self.link(path).posted)
    }

    pub fn posted(&mut self, path: usize) -> Vec<Seen> {
        let see = |Work { packet, .. }| match packet.kind() {
            Immediate::Payload(Stream::Data, seq) => Seen::Data(seq.get()),
            Immediate::Payload(Stream::Control, seq) => Seen::Control(seq.get()),
            Immediate::Grant if packet.cargo() == Cargo::Probe => Seen::Probe,
            Immediate::Grant => Seen::Credits,
        };
        self.work(path).into_iter().map(see).collect()
    }

    pub fn signals(&mut self, path: usize) -> Vec<bool> {
        self.work(path).iter().map(|work| work.signal).collect()
    }

    pub fn acknowledge(&mut self, path: usize, count: usize) {
        self.link(path).acknowledged = count;
        self.node.poll();
    }

    pub fn receive(&mut self, path: usize, packet: Packet) {
        let link = self.node.link(path).unwrap();
        // This peer may overdraw at will.
        if link
            .free
            .front()
            .is_none_or(|&size| size < packet.body.len())
        {
            link.free
                .push_front(packet.body.len().max(self.plan.buffer_size()));
        }
        link.receive(packet);
        self.node.poll();
    }

    pub fn grant(&mut self, path: usize, credits: u32, payer: Stream) {
        let credits = PerStream::new(credits, credits);
        self.receive(path, Packet::grant(Grant { credits, payer }));
    }

    pub fn arrive(&mut self, path: usize, stream: Stream, seq: u32, bytes: &[u8]) {
        let immediate = Immediate::Payload(stream, Seq::new(seq)).encode();
        self.receive(path, Packet::new(Some(immediate), bytes));
    }

    pub fn is_closed(&mut self, path: usize) -> bool {
        self.link(path).error.is_some()
    }

    /// The queue pair stops, for this reason unless it already has one.
    pub fn stop(&mut self, path: usize, error: PathError) {
        self.link(path).stop(error);
        self.node.poll();
    }

    /// Why the session has closed the lane, if it has. The lane is then gone.
    pub fn verdict(&mut self, path: usize) -> Option<PathError> {
        self.is_closed(path)
            .then(|| self.stop(path, PathError::Closed))?;
        self.events()
            .into_iter()
            .rev()
            .find_map(|event| match event {
                LaneEvent::Lost(error) => Some(error),
                _ => None,
            })
    }

    /// How the session has ended, if it has, once its queue pairs have stopped.
    pub fn end(&mut self) -> Option<End> {
        self.node.session.is_over().then_some(())?;
        for link in self.node.session.links_mut() {
            assert!(link.error.is_some(), "a lane has outlived its session");
            link.stopped = true;
        }
        self.node.poll();
        self.node.session.outcome()
    }

    pub fn unacknowledged(&self) -> usize {
        self.node.session.occupancy().unacknowledged
    }
}
