// SPDX-License-Identifier: GPL-2.0-only

//! One node: its flow, what DRBD writes to it, and the messages that wait for DRBD to read them.

use super::c_flow::CFlow;
use proto::{Flow, PerStream, Plan, Seq, Stream};
use std::fmt::Debug;

/// Stands in for DRBD and the outboxes.
pub trait Load {
    /// A message on the wire.
    type Body: Clone + Debug + std::hash::Hash + Eq;

    /// Whether the stream has an open message that may leave.
    fn is_open(&self, stream: Stream) -> bool;
    /// Moves the open message to the end of the log.
    fn seal(&mut self, stream: Stream);
    /// Drops the oldest message of the log.
    fn release(&mut self, stream: Stream);
    /// Makes the body of a message of the log, and tells whether it holds blocks.
    fn post(
        &self,
        stream: Stream,
        place: usize,
        piggyback: impl FnOnce() -> PerStream<u32>,
    ) -> (Self::Body, bool);
    /// The credits that ride on a message.
    fn credits(&self, body: &Self::Body) -> PerStream<u32>;
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(clippy::large_enum_variant, reason = "most nodes are ours")]
pub enum Engine<const N: usize> {
    Ours(Plan, Flow<N>),
    C(CFlow),
}

/// Calls a method that both engines have.
macro_rules! call {
    ($engine:expr, $method:ident($($argument:expr),*)) => {
        match &mut $engine {
            $crate::common::node::Engine::Ours(_, flow) => flow.$method($($argument),*),
            $crate::common::node::Engine::C(flow) => flow.$method($($argument),*),
        }
    };
}
pub(crate) use call;

/// A message that has arrived and has not been read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Incoming<B> {
    pub seq: Seq,
    /// The path whose lane owns the buffer, for as long as that lane exists.
    pub path: Option<usize>,
    pub body: B,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node<const N: usize, L: Load> {
    pub engine: Engine<N>,
    pub load: L,
    /// The message that the reader expects, which is counted apart from the flow.
    pub next: PerStream<Seq>,
    /// In order of sequence number.
    pub inboxes: PerStream<Vec<Incoming<L::Body>>>,
}

impl<const N: usize, L: Load> Node<N, L> {
    pub fn new(engine: Engine<N>, load: L, first: Seq) -> Self {
        Self {
            engine,
            load,
            next: PerStream::new(first, first),
            inboxes: PerStream::default(),
        }
    }

    pub fn has_room(&self, stream: Stream) -> bool {
        match &self.engine {
            Engine::Ours(_, flow) => flow.has_room(stream),
            Engine::C(flow) => flow.has_room(stream),
        }
    }

    /// Moves the open message to the log, if there is room.
    pub fn seal(&mut self, stream: Stream) -> bool {
        let sealed = self.has_room(stream) && call!(self.engine, push(stream));
        if sealed {
            self.load.seal(stream);
        }
        sealed
    }

    /// Seals the open messages that should leave now.
    pub fn feed(&mut self) {
        for stream in Stream::BOTH {
            let due = match &self.engine {
                Engine::Ours(_, flow) => flow.should_seal(stream),
                Engine::C(flow) => flow.is_hungry(stream),
            };
            if due && self.load.is_open(stream) {
                self.seal(stream);
            }
        }
    }

    pub fn release(&mut self) {
        for stream in Stream::BOTH {
            while call!(self.engine, pop(stream)) {
                self.load.release(stream);
            }
        }
    }

    pub fn is_ready(&self, stream: Stream) -> bool {
        match &self.engine {
            Engine::Ours(_, flow) => flow.is_ready(stream),
            Engine::C(_) => self.inboxes[stream].first().map(|m| m.seq) == Some(self.next[stream]),
        }
    }

    /// Takes the message that [`Self::is_ready`], unless that is not the one whose turn it is.
    pub fn take(&mut self, stream: Stream) -> Option<Incoming<L::Body>> {
        let seq = match &mut self.engine {
            Engine::Ours(_, flow) => flow.take(stream)?,
            Engine::C(_) => self.next[stream],
        };
        if seq != self.next[stream] || self.inboxes[stream].first()?.seq != seq {
            return None;
        }
        self.next[stream] = seq.plus(1);
        Some(self.inboxes[stream].remove(0))
    }

    /// Keeps a message for the reader, unless it has been seen before.
    pub fn keep(&mut self, stream: Stream, message: Incoming<L::Body>) -> Option<()> {
        let (inbox, next) = (&mut self.inboxes[stream], self.next[stream]);
        let ahead = Some(message.seq.since(next)?);
        let place = inbox.binary_search_by_key(&ahead, |m| m.seq.since(next));
        inbox.insert(place.err()?, message);
        Some(())
    }

    pub fn incoming(&mut self) -> impl Iterator<Item = &mut Incoming<L::Body>> {
        self.inboxes
            .data
            .iter_mut()
            .chain(&mut self.inboxes.control)
    }
}
