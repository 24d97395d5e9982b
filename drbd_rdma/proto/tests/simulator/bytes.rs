// SPDX-License-Identifier: GPL-2.0-only

//! Stands in for DRBD: writes a known pattern to both streams, and checks what it reads.

use crate::common::{
    message::{unpack, Message},
    node::{Load, Node},
};
use proto::{Framing, PerStream, Stream, BLOCK, MAX_WINDOW};
use std::collections::VecDeque;

/// The bytes of a stream from the offset `start`. Neighbouring blocks differ everywhere.
fn pattern(start: usize, len: usize) -> Vec<u8> {
    (start..start + len)
        .map(|at| (at % 251 + at / 65521) as u8)
        .collect()
}

pub struct Bytes {
    framing: Framing,
    open: PerStream<Message>,
    logs: PerStream<VecDeque<Message>>,
    /// What is left of a write that has had to wait for room.
    pub blocked: PerStream<usize>,
    pub written: PerStream<usize>,
    pub read: PerStream<usize>,
}

impl Bytes {
    pub fn new(framing: Framing) -> Self {
        let [data, control] = Stream::BOTH.map(|stream| Message::new(framing, stream));
        Self {
            framing,
            open: PerStream::new(data, control),
            logs: PerStream::default(),
            blocked: PerStream::default(),
            written: PerStream::default(),
            read: PerStream::default(),
        }
    }

    /// Goes on with the blocked write, or else starts one of `len` bytes.
    pub fn write(node: &mut Node<MAX_WINDOW, Self>, stream: Stream, len: usize) {
        if node.load.blocked[stream] == 0 {
            node.load.blocked[stream] = len;
        } else if !node.has_room(stream) {
            return;
        }
        let all = pattern(node.load.written[stream], node.load.blocked[stream]);
        let mut rest = &all[..];
        node.load.open[stream].fill(&mut rest);
        while !rest.is_empty() && node.seal(stream) {
            node.load.open[stream].fill(&mut rest);
        }
        node.load.written[stream] += all.len() - rest.len();
        node.load.blocked[stream] = rest.len();
    }

    pub fn check(&mut self, stream: Stream, wire: &[u8]) {
        let (bytes, _) = unpack(self.framing, wire).unwrap();
        let at = self.read[stream];
        assert!(
            bytes == pattern(at, bytes.len()),
            "{stream:?} is wrong from {at}"
        );
        self.read[stream] += bytes.len();
    }

    /// Whether all that has been written is known to have reached the peer.
    pub fn is_flushed(&self) -> bool {
        (Stream::BOTH.into_iter())
            .all(|s| self.blocked[s] == 0 && !self.is_open(s) && self.logs[s].is_empty())
    }
}

impl Load for Bytes {
    type Body = Vec<u8>;

    fn is_open(&self, stream: Stream) -> bool {
        !self.open[stream].packer.is_empty()
    }

    fn seal(&mut self, stream: Stream) {
        let sealed = std::mem::replace(&mut self.open[stream], Message::new(self.framing, stream));
        self.logs[stream].push_back(sealed);
    }

    fn release(&mut self, stream: Stream) {
        self.logs[stream].pop_front().unwrap();
    }

    fn post(
        &self,
        stream: Stream,
        place: usize,
        piggyback: impl FnOnce() -> PerStream<u32>,
    ) -> (Vec<u8>, bool) {
        let message = &self.logs[stream][place];
        (message.post(piggyback), message.packer.len() >= BLOCK)
    }

    fn credits(&self, body: &Vec<u8>) -> PerStream<u32> {
        unpack(self.framing, body).unwrap().1
    }
}
