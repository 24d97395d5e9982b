// SPDX-License-Identifier: GPL-2.0-only

//! The queue pairs between two nodes. Each event is handled as the kernel's `Traffic` handles it.
//!
//! Either end can drop a lane at any time. What it had posted may then still arrive or not, and
//! what had arrived may have been acknowledged or not.

use super::node::{call, Engine, Incoming, Load, Node};
use proto::{Arrival, Fate, Send, Stream, Violation};
use std::collections::VecDeque;

/// Something that must never happen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    Violation(Violation),
    NoBuffer,
    SendQueueOverfilled,
    /// A duplicate has been kept for the reader, which is what the C transport does with any.
    Duplicate,
    OutOfOrder,
    ProbeTowardsC,
    EmptyGrant,
}

/// One node's end of a path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum End {
    #[default]
    Absent,
    Open(usize),
    Retired(usize),
    /// Removed, while the other node still has its end.
    Gone,
}

impl End {
    pub fn lane(self) -> Option<usize> {
        match self {
            Self::Open(lane) | Self::Retired(lane) => Some(lane),
            Self::Absent | Self::Gone => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Request<B> {
    send: Send,
    signal: bool,
    body: Option<B>,
}

/// An end, and its send queue.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Half<B> {
    pub end: End,
    travelling: VecDeque<Request<B>>,
    /// Arrived at the peer, and not yet completed here.
    landed: VecDeque<(Send, bool)>,
}

impl<B> Default for Half<B> {
    fn default() -> Self {
        Self {
            end: End::Absent,
            travelling: VecDeque::new(),
            landed: VecDeque::new(),
        }
    }
}

/// What an arrival was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Landing {
    Fresh,
    Duplicate,
    Grant,
    Probe,
}

/// Nodes are named by their side, 0 or 1.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Net<const N: usize, L: Load> {
    pub nodes: [Node<N, L>; 2],
    pub paths: Vec<[Half<L::Body>; 2]>,
}

impl<const N: usize, L: Load> Net<N, L> {
    pub fn new(nodes: [Node<N, L>; 2], paths: usize) -> Self {
        let paths = (0..paths).map(|_| Default::default()).collect();
        Self { nodes, paths }
    }

    pub fn end(&self, side: usize, path: usize) -> End {
        self.paths[path][side].end
    }

    pub fn join(&mut self, side: usize, path: usize) -> Result<(), Fault> {
        let lane = call!(self.nodes[side].engine, join()).expect("a free lane");
        self.paths[path][side].end = End::Open(lane);
        self.pump(side)
    }

    pub fn retire(&mut self, side: usize, path: usize) -> Result<(), Fault> {
        let lane = self.end(side, path).lane().unwrap();
        call!(self.nodes[side].engine, retire(lane));
        self.paths[path][side].end = End::Retired(lane);
        self.pump(side)
    }

    /// Drops a lane for a transient cause.
    pub fn remove(&mut self, side: usize, path: usize) -> Result<Fate, Fault> {
        let lane = self.end(side, path).lane().unwrap();
        let (node, halves) = (&mut self.nodes[side], &mut self.paths[path]);
        for message in node.incoming() {
            message.path.take_if(|owner| *owner == path);
        }
        halves[side].end = End::Gone;
        halves[side].landed.clear();
        if halves[1 - side].end.lane().is_none() {
            *halves = Default::default();
        }
        let fate = call!(node.engine, remove(lane, true));
        if fate == Fate::Continues {
            self.pump(side)?;
        }
        Ok(fate)
    }

    /// Stages all that one lane can take, and tells whether that was anything.
    fn fill(&mut self, side: usize, path: usize, chain: &mut Option<bool>) -> Result<bool, Fault> {
        let (Node { engine, load, .. }, half) =
            (&mut self.nodes[side], &mut self.paths[path][side]);
        let Some(lane) = half.end.lane() else {
            return Ok(false);
        };
        let before = half.travelling.len();
        while let Some((send, signal)) = call!(*engine, next(lane)) {
            let pinning = chain.get_or_insert(false);
            let body = match send {
                Send::Payload(stream, seq) => {
                    let place = call!(*engine, place(stream, seq)).ok_or(Fault::OutOfOrder)?;
                    let (body, blocks) =
                        load.post(stream, place, || call!(*engine, piggyback(lane)));
                    *pinning |= blocks;
                    Some(body)
                }
                Send::Grant(grant) if grant.credits == Default::default() => {
                    return Err(Fault::EmptyGrant)
                }
                Send::Grant(_) | Send::Probe => None,
            };
            half.travelling.push_back(Request { send, signal, body });
            let queued = half.travelling.len() + half.landed.len();
            if matches!(engine, Engine::Ours(plan, _) if queued > plan.send_queue) {
                return Err(Fault::SendQueueOverfilled);
            }
        }
        Ok(half.travelling.len() > before)
    }

    /// Posts all that a node can post, as one chain on each lane.
    pub fn pump(&mut self, side: usize) -> Result<(), Fault> {
        let mut chains = [None; proto::MAX_LANES];
        let mut progress = true;
        while std::mem::take(&mut progress) {
            self.nodes[side].feed();
            for (path, chain) in chains.iter_mut().enumerate().take(self.paths.len()) {
                progress |= self.fill(side, path, chain)?;
            }
        }
        for (halves, chain) in self.paths.iter_mut().zip(chains) {
            if let (Some(lane), Some(pinning)) = (halves[side].end.lane(), chain) {
                let signal = call!(self.nodes[side].engine, end_chain(lane, pinning));
                halves[side].travelling.back_mut().unwrap().signal |= signal;
            }
        }
        Ok(())
    }

    pub fn can_arrive(&self, side: usize, path: usize) -> bool {
        self.end(side, path).lane().is_some() && !self.paths[path][1 - side].travelling.is_empty()
    }

    /// The peer's oldest travelling request reaches `side`.
    pub fn arrive(&mut self, side: usize, path: usize) -> Result<Landing, Fault> {
        let lane = self.end(side, path).lane().unwrap();
        let (node, sender) = (&mut self.nodes[side], &mut self.paths[path][1 - side]);
        let Request { send, signal, body } = sender.travelling.pop_front().unwrap();
        if sender.end != End::Gone {
            sender.landed.push_back((send, signal));
        }
        // The spare buffer is for a peer that overdraws, so it does not count.
        let filled = node.incoming().filter(|m| m.path == Some(path)).count();
        let full = matches!(node.engine, Engine::Ours(plan, _) if filled >= plan.buffers() - 1);
        let landing = match send {
            Send::Probe if matches!(node.engine, Engine::C(_)) => return Err(Fault::ProbeTowardsC),
            Send::Probe => return Ok(Landing::Probe),
            _ if full => return Err(Fault::NoBuffer),
            Send::Grant(grant) => {
                call!(node.engine, granted(lane, grant)).map_err(Fault::Violation)?;
                Landing::Grant
            }
            Send::Payload(stream, seq) => {
                let (path, body) = (Some(path), body.unwrap());
                let credits = node.load.credits(&body);
                let arrival = call!(node.engine, arrived(lane, stream, seq, credits));
                if arrival.map_err(Fault::Violation)? == Arrival::Fresh {
                    node.keep(stream, Incoming { seq, path, body })
                        .ok_or(Fault::Duplicate)?;
                    Landing::Fresh
                } else {
                    call!(node.engine, emptied(lane, stream));
                    Landing::Duplicate
                }
            }
        };
        self.pump(side)?;
        Ok(landing)
    }

    pub fn can_complete(&self, side: usize, path: usize) -> bool {
        self.paths[path][side]
            .landed
            .iter()
            .any(|&(_, signal)| signal)
    }

    /// The oldest signalled request completes, and with it all before it.
    pub fn complete(&mut self, side: usize, path: usize) -> Result<(), Fault> {
        let (node, half) = (&mut self.nodes[side], &mut self.paths[path][side]);
        while let Some((send, signal)) = half.landed.pop_front() {
            call!(node.engine, sent(half.end.lane().unwrap(), send));
            if signal {
                break;
            }
        }
        node.release();
        self.pump(side)
    }

    /// DRBD reads the message that is ready, and its buffer is posted again.
    pub fn read(&mut self, side: usize, stream: Stream) -> Result<L::Body, Fault> {
        let message = self.nodes[side].take(stream).ok_or(Fault::OutOfOrder)?;
        if let Some(lane) = message.path.and_then(|path| self.end(side, path).lane()) {
            call!(self.nodes[side].engine, emptied(lane, stream));
        }
        self.pump(side)?;
        Ok(message.body)
    }
}
