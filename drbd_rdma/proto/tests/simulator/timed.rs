// SPDX-License-Identifier: GPL-2.0-only

//! Two nodes with default settings on links that take time, and a DRBD that writes with protocol C.
//!
//! Time is simulated, so the results are the same on every run. Processors are infinitely fast, but
//! each step from an interrupt or from one thread to another takes [`HOP`].

use crate::common::{
    host::Write,
    node::{default_config, greeting, Node},
    queue_pair::{Events, Name, Packet},
};
use proto::{
    Instant, LaneEvent,
    Stream::{Control, Data},
    BLOCK,
};
use std::{collections::BTreeMap, time::Duration};

const HOP: Duration = Duration::from_micros(5);
const HEADER: usize = 40;
const ACK: usize = 32;

/// What RoCE adds to each packet of a block, with Ethernet's own framing.
const OVERHEAD: usize = 82;

/// How long a device waits before it repeats a packet, with DRBD's default timeouts.
const RESEND: Duration = Duration::from_millis(134);

#[derive(Clone, Copy, Debug)]
pub struct Wire {
    pub gigabits: f64,
    pub round_trip: Duration,
    /// The share of packets that are lost.
    pub loss: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub size: usize,
    pub depth: usize,
}

/// One direction of a path.
#[derive(Clone, Copy, Default)]
struct Direction {
    busy_until: Duration,
    last_arrival: Duration,
    unsignalled: usize,
    bytes: usize,
}

enum Event {
    Arrive { path: usize, packet: Packet },
    Complete { path: usize, count: usize },
    Poll,
    Read,
}

/// What has been done in some time.
#[derive(Debug)]
pub struct Outcome {
    pub writes: usize,
    pub gigabits: f64,
    /// Each path's part of what side 0 has sent.
    pub shares: Vec<f64>,
}

/// Side 0 writes.
pub struct Timed {
    pub wires: Vec<Wire>,
    nodes: [Node; 2],
    directions: Vec<[Direction; 2]>,
    job: Job,
    now: Duration,
    /// By their time, and then in the order in which they were made. Each is for one side.
    events: BTreeMap<(Duration, u64), (usize, Event)>,
    serial: u64,
    random: u64,
    polling: [bool; 2],
    /// DRBD's sends so far. Each write takes two.
    sends: usize,
    /// The bytes of data, and of acknowledgements, that have been read.
    data_read: usize,
    acks_read: usize,
    acks_sent: usize,
}

impl Timed {
    pub fn new(wires: &[Wire], job: Job) -> Self {
        let nodes = [true, false].map(|dials| {
            let mut node = Node::new(default_config(), Some(greeting(2)));
            (node.dials, node.events) = (dials, Events::recorded());
            for path in 0..wires.len() {
                node.join(Name { path, serial: 0 }).unwrap();
            }
            node
        });
        Self {
            wires: wires.to_vec(),
            nodes,
            directions: vec![Default::default(); wires.len()],
            job,
            now: Duration::ZERO,
            events: BTreeMap::new(),
            serial: 0,
            random: 1,
            polling: [false; 2],
            sends: 0,
            data_read: 0,
            acks_read: 0,
            acks_sent: 0,
        }
    }

    /// What side 0 has had to say about lanes that lag, since this was last asked.
    pub fn reports(&self) -> Vec<LaneEvent> {
        let mut events = self.nodes[0].events.take();
        events.retain(|event| matches!(event, LaneEvent::Lagging(_) | LaneEvent::Recovered));
        events
    }

    pub fn run(&mut self, span: Duration) -> Outcome {
        let (end, before) = (self.now + span, self.acks_read / ACK);
        self.directions
            .iter_mut()
            .for_each(|both| both[0].bytes = 0);
        while self.now < end {
            self.step(end);
        }
        let writes = self.acks_read / ACK - before;
        let bytes = self.directions.iter().map(|both| both[0].bytes as f64);
        Outcome {
            writes,
            gigabits: (8 * writes * self.job.size) as f64 / span.as_nanos() as f64,
            shares: (bytes.clone().map(|part| part / bytes.clone().sum::<f64>())).collect(),
        }
    }

    fn step(&mut self, end: Duration) {
        self.write();
        self.carry();
        let timers = self
            .nodes
            .iter()
            .filter_map(|node| node.timer)
            .map(|Instant(due)| due);
        let next = self.events.keys().next().map(|&(due, _)| due);
        let due = timers.chain(next).fold(end, Duration::min).max(self.now);
        self.nodes
            .iter_mut()
            .for_each(|node| node.wait(due - self.now));
        self.now = due;
        if next == Some(due) {
            let (_, (side, event)) = self.events.pop_first().unwrap();
            self.handle(side, event);
        }
    }

    fn schedule(&mut self, due: Duration, side: usize, event: Event) {
        self.serial += 1;
        self.events.insert((due, self.serial), (side, event));
    }

    fn handle(&mut self, side: usize, event: Event) {
        let node = &mut self.nodes[side];
        match event {
            Event::Arrive { path, packet } => node.link(path).unwrap().receive(packet),
            Event::Complete { path, count } => node.link(path).unwrap().acknowledged += count,
            Event::Poll => {
                self.polling[side] = false;
                node.poll();
                while let Some(bytes) = node.read_message(Control) {
                    self.acks_read += bytes.len();
                }
                return self.schedule(self.now + HOP, side, Event::Read);
            }
            Event::Read => {
                while let Some(bytes) = node.read_message(Data) {
                    self.data_read += bytes.len();
                }
                return;
            }
        }
        if !std::mem::replace(&mut self.polling[side], true) {
            self.schedule(self.now + HOP, side, Event::Poll);
        }
    }

    /// DRBD's threads send what they have.
    fn write(&mut self) {
        let [primary, secondary] = &mut self.nodes;
        while primary.writes.data.remaining == 0
            && self.sends / 2 < self.acks_read / ACK + self.job.depth
        {
            let header = self.sends % 2 == 0;
            primary.writes.data = Write {
                remaining: if header { HEADER } else { self.job.size },
                unaligned: header,
                more: header,
                ..primary.writes.data
            };
            self.sends += 1;
            primary.resume(Data);
        }
        let stored = self.data_read / (HEADER + self.job.size);
        if secondary.writes.control.remaining == 0 {
            secondary.writes.control.remaining = ACK * (stored - self.acks_sent);
            self.acks_sent = stored;
            secondary.resume(Control);
        }
    }

    fn is_lost(&mut self, chance: f64) -> bool {
        self.random = (self.random.wrapping_mul(6364136223846793005)).wrapping_add(1);
        ((self.random >> 40) as f64) < chance * f64::from(1 << 24)
    }

    /// How long a message keeps its wire busy. A lost packet is missed when the next arrives. It
    /// takes a timeout if none follows, or if the complaint or the repeat is lost too.
    fn time_on(&mut self, wire: Wire, len: usize, queued: bool) -> Duration {
        let packets = len.div_ceil(BLOCK);
        let bits = 8 * (len + packets * OVERHEAD);
        let stalls = (1..=packets).map(|packet| match self.is_lost(wire.loss) {
            true if (packet == packets && !queued) || self.is_lost(2.0 * wire.loss) => RESEND,
            true => wire.round_trip,
            false => Duration::ZERO,
        });
        stalls.sum::<Duration>() + Duration::from_nanos((bits as f64 / wire.gigabits) as u64)
    }

    /// The devices take what has been posted.
    fn carry(&mut self) {
        for (path, side) in (0..self.wires.len()).flat_map(|path| [(path, 0), (path, 1)]) {
            let wire = self.wires[path];
            let link = self.nodes[side].link(path).unwrap();
            assert_eq!(link.error, None, "side {side} has given up path {path}");
            for work in std::mem::take(&mut link.posted) {
                let (packet, mut way) = (work.packet, self.directions[path][side]);
                let time = self.time_on(wire, packet.body.len(), way.busy_until > self.now);
                way.busy_until = way.busy_until.max(self.now) + time;
                way.last_arrival = way.last_arrival.max(way.busy_until + wire.round_trip / 2);
                way.bytes += packet.body.len();
                way.unsignalled += 1;
                self.schedule(way.last_arrival, 1 - side, Event::Arrive { path, packet });
                if work.signal {
                    let count = std::mem::take(&mut way.unsignalled);
                    let due = way.last_arrival + wire.round_trip / 2;
                    self.schedule(due, side, Event::Complete { path, count });
                }
                self.directions[path][side] = way;
            }
        }
    }
}
