// SPDX-License-Identifier: GPL-2.0-only

//! Stream bytes into messages and out again, as the kernel's outbox and reader do it.

use proto::{Framing, Layout, Packer, PerStream, Stream, Violation, BLOCK};

/// A message that is being filled or sent.
#[derive(Clone)]
pub struct Message {
    pub packer: Packer,
    framing: Framing,
    blocks: Vec<u8>,
    tail: Vec<u8>,
}

impl Message {
    pub fn new(framing: Framing, stream: Stream) -> Self {
        Self {
            packer: Packer::new(framing, stream),
            framing,
            blocks: Vec::new(),
            tail: vec![0; BLOCK],
        }
    }

    /// Takes as much from the front of `bytes` as fits.
    pub fn fill(&mut self, bytes: &mut &[u8]) {
        while !bytes.is_empty() {
            let taken = if self.packer.wants_block(bytes.len()) {
                if !self.packer.has_room_for_block() {
                    return;
                }
                self.blocks.extend_from_slice(&bytes[..BLOCK]);
                self.packer.push_block();
                BLOCK
            } else if let Some(room) = self.packer.push_bytes(&mut self.tail, bytes.len()) {
                room.copy_from_slice(&bytes[..room.len()]);
                room.len()
            } else {
                return;
            };
            assert!(taken > 0, "the packer offers room for nothing");
            *bytes = &bytes[taken..];
        }
    }

    /// The bytes on the wire. `piggyback` is only called if the message can carry credits.
    pub fn post(&self, piggyback: impl FnOnce() -> PerStream<u32>) -> Vec<u8> {
        let mut wire = [&self.blocks, &self.tail[..self.packer.tail()]].concat();
        assert_eq!(wire.len(), self.packer.len());
        if self.framing != Framing::Plain && self.packer.tail() > 0 {
            wire.extend(Framing::credits(piggyback()));
        }
        wire
    }
}

/// Receives `wire` into a dirty buffer, and returns its stream bytes and its credits.
pub fn unpack(framing: Framing, wire: &[u8]) -> Result<(Vec<u8>, PerStream<u32>), Violation> {
    let mut buffer = vec![0xa5; framing.pages() * BLOCK];
    let fitting = wire.len().min(buffer.len());
    buffer[..fitting].copy_from_slice(&wire[..fitting]);
    let page = |index| buffer.chunks(BLOCK).nth(index);

    let (mut layout, credits) = Layout::parse(framing, wire.len(), page)?;
    let mut bytes = Vec::new();
    while let Some(piece) = layout.next(page) {
        assert!(!piece.range.is_empty(), "an empty piece");
        let end = piece.page * BLOCK + piece.range.end;
        assert!(end <= wire.len(), "a piece beyond the message");
        bytes.extend_from_slice(&page(piece.page).unwrap()[piece.range]);
        assert!(bytes.len() <= wire.len(), "more bytes than were sent");
    }
    Ok((bytes, credits))
}
