// SPDX-License-Identifier: GPL-2.0-only

//! One session from a seed: random settings, random traffic and mishaps, calm, and a close.

use crate::common::{
    c_node::{CNode, CSizes},
    host::{Host, Write, AT_HAND},
    net::{End, Fault, Landing, Net, Transport},
    node::{default_config, greeting, Node},
    queue_pair::Call,
};
use crate::random::Random;
use proto::{
    Buffers, Config, Hint, PerStream, Platform, Protocol, Reader, Seq, Sizes, Stream, BLOCK,
};

const STEPS_PER_TICK: usize = 400;

impl Random {
    fn sizes(&mut self, page_size: usize) -> Sizes {
        let [a, b, c, d] = [(); 4].map(|()| self.pick(&[0, 0, 1, 100 << 10, 1 << 20, 128 << 20]));
        let buffers = Buffers {
            send: PerStream::new(a, b),
            receive: PerStream::new(c, d),
        };
        Sizes::new(buffers, page_size)
    }

    fn limits(&mut self) -> (usize, usize) {
        (
            self.pick(&[18, 100, 16384, 16384]),
            self.pick(&[2, 4, 13, 32]),
        )
    }
}

/// What has come to pass, which shows that the runs are not idle.
#[derive(Debug, Default)]
pub struct Tally {
    pub bytes: usize,
    pub wraps: usize,
    pub duplicates: usize,
    pub silent_lanes: usize,
    pub removed_paths: usize,
    pub whole_segments: usize,
    pub discards: usize,
    pub shortages: usize,
    pub stashes: usize,
}

/// What goes wrong in a run, besides readers that stall.
#[derive(Clone, Copy, PartialEq)]
enum Mishaps {
    /// Paths fall silent, and lanes are lost.
    Losses,
    /// Paths are removed and added again. With losses too, the last lane could go, and the session.
    Removals,
    /// The peer is C, and paths only fall silent. The models cover a loss towards C.
    Silences,
}

pub struct Run<'a> {
    random: Random,
    net: Net,
    /// Each side's reader of the data stream, and its page size.
    readers: [(Reader<Host>, usize); 2],
    mishaps: Mishaps,
    /// For how many more ticks nothing moves on each path.
    silences: Vec<usize>,
    /// For how many more ticks each side reads no data.
    stalls: [usize; 2],
    /// The path that is being removed.
    removal: Option<usize>,
    closing: bool,
    /// How many control messages are left for side 0 to read before the numbers wrap.
    until_wrap: usize,
    tally: &'a mut Tally,
}

impl<'a> Run<'a> {
    pub fn new(seed: u64, tally: &'a mut Tally) -> Self {
        use Mishaps::*;
        let mut random = Random(seed);
        let (mishaps, paths) = (
            random.pick(&[Silences, Removals, Losses, Losses, Losses]),
            1 + random.below(4),
        );
        let until_wrap = 1 + random.below(100);
        let first = Seq::new(0u32.wrapping_sub(until_wrap as u32));
        let large = if mishaps == Silences {
            BLOCK
        } else {
            16 * BLOCK
        };
        let pages = [(); 2].map(|()| random.pick(&[BLOCK, BLOCK, BLOCK, large]));
        let sizes = pages.map(|page_size| random.sizes(page_size));
        let nodes = [0, 1].map(|side| {
            let config = Config {
                sizes: sizes[side],
                first,
                ..default_config()
            };
            let mut node = match (mishaps, side) {
                (Silences, 0) => Node::new(config, None),
                (Silences, _) => return Transport::C(CNode::new(CSizes::DEFAULT, first)),
                _ => Node::new(config, Some(greeting(2))),
            };
            (node.page_size, node.dials, node.limits) = (pages[side], side == 0, random.limits());
            Transport::Ours(node)
        });
        AT_HAND.set(usize::MAX);
        Self {
            random,
            net: Net::new(nodes, paths),
            readers: pages.map(|page_size| (Reader::new(&Host, page_size).unwrap(), page_size)),
            mishaps,
            silences: vec![0; paths],
            stalls: [0; 2],
            removal: None,
            closing: false,
            until_wrap,
            tally,
        }
    }

    fn is_native(&self) -> bool {
        let terms = self.net.nodes[0]
            .ours()
            .and_then(|node| node.session.terms());
        terms.is_some_and(|terms| terms.protocol() == Protocol::Native)
    }

    /// Moves a few work requests of one lane along, or else takes it a step towards its replacement.
    fn carry(&mut self, side: usize, path: usize) -> Result<(), Fault> {
        match (self.net.end(side, path), self.net.end(1 - side, path)) {
            (End::Failed, _) => return self.net.stop(side, path),
            _ if self.silences[path] > 0 => return Ok(()),
            (End::Absent, End::Absent | End::Open) if !self.closing => {
                self.removal.take_if(|removed| *removed == path);
                if self.is_native() {
                    let limits = self.random.limits();
                    self.net.on(side, |node| node.limits = limits)?;
                }
                return self.net.join(side, path);
            }
            (End::Open, End::Gone) if self.random.below(2) == 0 => {
                return self.net.stop(side, path)
            }
            _ => {}
        }
        for _ in 0..self.random.below(16) {
            if self.net.can_complete(side, path) && self.random.below(2) == 0 {
                self.net.complete(side, path)?;
            } else if self.net.can_arrive(side, path) {
                let landing = self.net.arrive(side, path)?;
                self.tally.duplicates += usize::from(landing == Landing::Duplicate);
            }
        }
        Ok(())
    }

    /// DRBD asks one of our nodes for some data, without waiting. Returns whether it has got that.
    fn receive(&mut self, side: usize) -> Result<bool, Fault> {
        let (reader, page_size) = &mut self.readers[side];
        let coming = self.net.written(1 - side, Stream::Data) - self.net.read[side].data;
        let wanted = self
            .random
            .pick(&[8, 40, 1000, BLOCK, BLOCK, *page_size])
            .min(coming);
        let (mut got, tally) = (None, &mut *self.tally);
        self.net.on(side, |node| {
            if wanted == 0 || !node.readable {
                return;
            }
            let mut calls = 0;
            let source = &mut |done: Option<_>| {
                calls += 1;
                done.into_iter()
                    .for_each(|done| node.call(|session| session.recycle(done)));
                let next = node.session.take(Stream::Data);
                node.readable = next.is_some();
                next.ok_or(())
            };
            if reader.prefetch(wanted, source).is_ok() {
                let (mut bytes, len) = (vec![0; wanted], reader.contiguous());
                match reader.whole_segment(coming).filter(|_| wanted >= BLOCK) {
                    Some((buffer, segment)) => {
                        bytes = Host::contents(buffer, segment.index)[..len].to_vec();
                        reader.skip_piece();
                        tally.whole_segments += 1;
                    }
                    _ => reader
                        .read_exact(&mut bytes, &mut |_| Err("not prefetched"))
                        .unwrap(),
                }
                got = Some(bytes);
            }
            tally.stashes += usize::from(calls > 1);
        })?;
        got.map_or(Ok(false), |bytes| {
            self.net.check(side, Stream::Data, &bytes).map(|()| true)
        })
    }

    fn read(&mut self, side: usize, stream: Stream) -> Result<(), Fault> {
        let stalled = stream == Stream::Data && self.stalls[side] > 0;
        while !stalled && self.random.below(64) > 0 {
            let got = match (stream, &self.net.nodes[side]) {
                (Stream::Data, Transport::Ours(_)) => self.receive(side)?,
                _ => self.net.read(side, stream)?,
            };
            if !got {
                break;
            }
            if (side, stream) == (0, Stream::Control) {
                self.tally.wraps += usize::from(self.until_wrap == 1);
                self.until_wrap = self.until_wrap.saturating_sub(1);
            }
        }
        Ok(())
    }

    fn write(&mut self, side: usize, stream: Stream) -> Result<(), Fault> {
        let remaining = match (stream, self.random.below(4)) {
            (Stream::Data, 0) => BLOCK * self.random.pick(&[1, 1, 2, 20, 70]),
            (_, 1) => 1 + self.random.below(2 * BLOCK),
            _ => 1 + self.random.below(64),
        };
        let (unaligned, more) = (self.random.below(3) == 0, self.random.below(4) == 0);
        match self.net.can_write(side, stream) {
            true => self.net.write(
                side,
                stream,
                Write {
                    offset: 0,
                    remaining,
                    unaligned,
                    order: self.random.pick(&[0, 0, 2, 9]),
                    more,
                },
            ),
            false => Ok(()),
        }
    }

    fn step(&mut self, busy: bool) -> Result<(), Fault> {
        let (side, stream) = (self.random.below(2), self.random.pick(&Stream::BOTH));
        let path = self.random.below(self.silences.len());
        match self.random.below(41) {
            0..10 if busy => self.write(side, stream),
            10..20 => self.read(side, stream),
            20 if busy => {
                let hint = self.random.pick(&[Hint::Cork, Hint::Uncork, Hint::Push]);
                self.net
                    .on(side, |node| node.call(|session| session.hint(hint)))
            }
            _ => self.carry(side, path),
        }
    }

    fn tick(&mut self, side: usize) -> Result<(), Fault> {
        let before: Vec<_> = (0..self.silences.len())
            .map(|path| self.net.end(side, path))
            .collect();
        self.net.on(side, |node| {
            node.session.links_mut().for_each(|link| link.broken = None);
            node.tick();
        })?;
        for (path, was) in before.into_iter().enumerate() {
            if was != self.net.end(side, path) && self.removal != Some(path) && !self.closing {
                self.tally.silent_lanes += 1;
                self.net.lose_disconnect(side, path);
            }
        }
        Ok(())
    }

    fn all_paths_are_up(&self) -> bool {
        (0..self.silences.len())
            .all(|path| [0, 1].map(|side| self.net.end(side, path)) == [End::Open; 2])
    }

    fn mishap(&mut self) -> Result<(), Fault> {
        let (side, path) = (self.random.below(2), self.random.below(self.silences.len()));
        let removable =
            self.silences.len() > 1 && self.removal.is_none() && self.all_paths_are_up();
        match (self.random.below(12), self.mishaps) {
            (0, _) if self.stalls[side] == 0 => self.stalls[side] = self.random.below(5),
            (1, Mishaps::Losses | Mishaps::Silences) if self.silences[path] == 0 => {
                self.silences[path] = self.random.below(12)
            }
            (2 | 3, Mishaps::Losses) if self.net.end(side, path) == End::Open => {
                return self.net.fail(side, path)
            }
            (4, Mishaps::Losses)
                if self.is_native()
                    && self.net.is_whole(path)
                    && self.net.can_arrive(side, path) =>
            {
                self.tally.discards += 1;
                return self.net.swallow(side, path);
            }
            (5, _) => AT_HAND.set(self.random.pick(&[0, 4 * BLOCK, usize::MAX])),
            (6, _) if self.net.end(side, path) == End::Open => {
                self.tally.shortages += 1;
                return self.net.on(side, |node| {
                    node.link(path).unwrap().broken = Some(Call::Map)
                });
            }
            (2 | 3, Mishaps::Removals) if removable => {
                self.removal = Some(path);
                self.tally.removed_paths += 1;
                return self.net.drain(side, path);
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
        (0..2).try_for_each(|side| self.tick(side))?;
        assert!(
            self.closing || !self.net.nodes.iter().any(Transport::is_over),
            "the session has ended"
        );
        Ok(())
    }

    fn all_is_read(&self) -> bool {
        (0..2).all(|side| {
            self.net.read[1 - side] == PerStream::from_fn(|stream| self.net.written(side, stream))
        })
    }

    /// Writes nothing more until `reached` holds.
    fn calm_until(&mut self, what: &str, reached: impl Fn(&Self) -> bool) -> Result<(), Fault> {
        for _ in 0..100 {
            if reached(self) {
                return Ok(());
            }
            self.advance(false)?;
        }
        let ends = Vec::from_iter(
            (0..self.silences.len()).map(|path| [0, 1].map(|side| self.net.end(side, path))),
        );
        let written = [0, 1].map(|side| Stream::BOTH.map(|stream| self.net.written(side, stream)));
        panic!(
            "never {what}: {written:?} written, {:?} read, {ends:?}",
            self.net.read
        );
    }

    pub fn play(mut self, ticks: usize) -> Result<(), Fault> {
        for _ in 0..ticks {
            let busy = self.random.below(5) > 0;
            self.advance(busy)?;
            self.mishap()?;
        }
        self.calm_until("drained", |run| {
            let settled = run.removal.is_none() && run.silences.iter().all(|&ticks| ticks == 0);
            run.all_is_read() && run.all_paths_are_up() && settled
        })?;
        // A lane that has been silent is stuck until a send completes, and a close gives up on it.
        self.advance(false)?;

        // What is written just before a close has to arrive too.
        self.stalls = [0; 2];
        Stream::BOTH
            .into_iter()
            .try_for_each(|stream| self.write(0, stream))?;
        self.calm_until("written", |run| {
            Stream::BOTH
                .iter()
                .all(|&stream| run.net.can_write(0, stream))
        })?;
        // DRBD pushes its last packet, and that waits for its pages to be posted.
        (self.net).on(0, |node| node.call(|session| session.hint(Hint::Push)))?;
        self.calm_until("posted", |run| {
            (run.net.nodes[0].ours()).is_none_or(|node| !node.session.has_unposted_pages())
        })?;
        self.closing = true;
        self.net.on(0, Node::close)?;
        self.calm_until("closed", |run| {
            run.all_is_read() && run.net.nodes.iter().all(Transport::is_over)
        })?;
        self.tally.bytes += self
            .net
            .read
            .iter()
            .map(|read| read.data + read.control)
            .sum::<usize>();
        Ok(())
    }
}
