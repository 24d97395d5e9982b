// SPDX-License-Identifier: GPL-2.0-only

//! One session from a seed: random settings, random traffic and mishaps, and then calm.

use crate::{
    bytes::Bytes,
    common::{
        c_flow::{CFlow, CSizes},
        net::{End, Fault, Landing, Net},
        node::{Engine, Node},
    },
};
use proto::{
    Buffers, DeviceLimits, Fate, Flow, Identity, PerStream, Seq, Sizes, Stream, Trouble, BLOCK,
    MAX_WINDOW,
};

const STEPS_PER_TICK: usize = 400;
const PATIENCE: u32 = 4;
const GAP_PATIENCE: u32 = 66;

/// SplitMix64, written out so that a seed means the same for ever.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((z ^ (z >> 31)) % limit as u64) as usize
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn sizes(&mut self) -> Sizes {
        let [a, b, c, d] = [(); 4].map(|()| self.pick(&[0, 0, 1, 100 << 10, 1 << 20, 128 << 20]));
        let buffers = Buffers {
            send: PerStream::new(a, b),
            receive: PerStream::new(c, d),
        };
        let limits = DeviceLimits {
            requests: self.pick(&[17, 100, 16384, 16384]),
            segments: self.pick(&[1, 4, 32, 32]),
        };
        Sizes::new(buffers, limits, true)
    }
}

/// What has come to pass, which shows that the runs are not idle.
#[derive(Debug, Default)]
pub struct Tally {
    pub bytes: usize,
    pub wraps: usize,
    pub duplicates: usize,
    pub probes: usize,
    pub silent_lanes: usize,
}

pub struct Run<'a> {
    random: Random,
    net: Net<MAX_WINDOW, Bytes>,
    /// Lanes are only lost between our own nodes. The models cover a loss towards C.
    failover: bool,
    /// For how many more ticks nothing moves on each path.
    silences: Vec<usize>,
    /// For how many more ticks each side reads no data.
    stalls: [usize; 2],
    tally: &'a mut Tally,
}

impl<'a> Run<'a> {
    pub fn new(seed: u64, tally: &'a mut Tally) -> Self {
        let mut random = Random(seed);
        let (failover, paths) = (random.below(4) > 0, 1 + random.below(4));
        let first = Seq::new(u32::MAX - random.below(100) as u32);
        let sizes = [random.sizes(), random.sizes()];
        let identity = |side: usize| Identity::new(1 + side as u64, sizes[side].offer());
        let nodes = [0, 1].map(|side| {
            let theirs = failover.then(|| identity(1 - side).greet(None));
            let plan = sizes[side].plan(&identity(side).agree(theirs.as_ref(), true).unwrap());
            let engine = if failover || side == 0 {
                Engine::Ours(plan, Flow::new(plan, first))
            } else {
                Engine::C(CFlow::new(CSizes::DEFAULT, first))
            };
            Node::new(engine, Bytes::new(plan.framing), first)
        });
        Self {
            random,
            net: Net::new(nodes, paths),
            failover,
            silences: vec![0; paths],
            stalls: [0; 2],
            tally,
        }
    }

    fn remove(&mut self, side: usize, path: usize) -> Result<(), Fault> {
        assert_eq!(self.net.remove(side, path)?, Fate::Continues);
        Ok(())
    }

    /// Moves a few requests of one lane along, or else takes it a step towards its replacement.
    fn carry(&mut self, side: usize, path: usize) -> Result<(), Fault> {
        match (self.net.end(side, path), self.net.end(1 - side, path)) {
            (End::Retired(_), _) => return self.remove(side, path),
            _ if self.silences[path] > 0 => return Ok(()),
            (End::Absent, End::Absent | End::Open(_)) => return self.net.join(side, path),
            (End::Open(_), End::Gone) if self.random.below(2) == 0 => {
                return self.net.retire(side, path)
            }
            _ => {}
        }
        for _ in 0..self.random.below(16) {
            if self.net.can_complete(side, path) && self.random.below(2) == 0 {
                self.net.complete(side, path)?;
            } else if self.net.can_arrive(side, path) {
                let landing = self.net.arrive(side, path)?;
                self.tally.duplicates += usize::from(landing == Landing::Duplicate);
                self.tally.probes += usize::from(landing == Landing::Probe);
            }
        }
        Ok(())
    }

    fn read(&mut self, side: usize, stream: Stream) -> Result<(), Fault> {
        let stalled = stream == Stream::Data && self.stalls[side] > 0;
        while !stalled && self.net.nodes[side].is_ready(stream) && self.random.below(16) > 0 {
            let wire = self.net.read(side, stream)?;
            let node = &mut self.net.nodes[side];
            node.load.check(stream, &wire);
            self.tally.bytes += wire.len();
            self.tally.wraps += usize::from(node.next[stream].get() == 0);
        }
        Ok(())
    }

    fn step(&mut self, busy: bool) -> Result<(), Fault> {
        let (side, stream) = (self.random.below(2), self.random.pick(&Stream::BOTH));
        let path = self.random.below(self.silences.len());
        match self.random.below(4) {
            0 => {
                let len = match (stream, self.random.below(4)) {
                    (Stream::Data, 0) => BLOCK * self.random.pick(&[1, 1, 2, 20]),
                    (_, 1) => 1 + self.random.below(2 * BLOCK),
                    _ => 1 + self.random.below(64),
                };
                Bytes::write(
                    &mut self.net.nodes[side],
                    stream,
                    if busy { len } else { 0 },
                );
                self.net.pump(side)
            }
            1 => self.read(side, stream),
            _ => self.carry(side, path),
        }
    }

    fn tick(&mut self, side: usize) -> Result<(), Fault> {
        let Engine::Ours(_, flow) = &mut self.net.nodes[side].engine else {
            return Ok(());
        };
        match (!flow.is_idle())
            .then(|| flow.tick(PATIENCE, GAP_PATIENCE))
            .flatten()
        {
            None => self.net.pump(side),
            Some(Trouble::Gap) => panic!("a gap has lasted"),
            Some(Trouble::Silent(lane)) => {
                let mut paths = 0..self.silences.len();
                let path = paths.find(|&path| self.net.end(side, path) == End::Open(lane));
                self.tally.silent_lanes += 1;
                self.net.retire(side, path.unwrap())
            }
        }
    }

    fn mishap(&mut self) -> Result<(), Fault> {
        let (side, path) = (self.random.below(2), self.random.below(self.silences.len()));
        match self.random.below(12) {
            0 if self.stalls[side] == 0 => self.stalls[side] = self.random.below(5),
            1 if self.silences[path] == 0 => self.silences[path] = self.random.below(12),
            2 | 3 if self.failover && matches!(self.net.end(side, path), End::Open(_)) => {
                return self.net.retire(side, path)
            }
            _ => {}
        }
        Ok(())
    }

    /// Runs for one tick.
    fn advance(&mut self, busy: bool) -> Result<(), Fault> {
        (0..STEPS_PER_TICK).try_for_each(|_| self.step(busy))?;
        for ticks in self.silences.iter_mut().chain(&mut self.stalls) {
            *ticks = ticks.saturating_sub(1);
        }
        (0..2).try_for_each(|side| self.tick(side))
    }

    fn is_done(&self) -> bool {
        let [a, b] = self.net.nodes.each_ref().map(|node| &node.load);
        a.is_flushed() && b.is_flushed() && (a.read, b.read) == (b.written, a.written)
    }

    pub fn play(mut self, ticks: usize) -> Result<(), Fault> {
        for _ in 0..ticks {
            let busy = self.random.below(5) > 0;
            self.advance(busy)?;
            self.mishap()?;
        }
        for _ in 0..100 {
            if self.is_done() {
                return Ok(());
            }
            self.advance(false)?;
        }
        panic!("the streams have not drained");
    }
}
