// SPDX-License-Identifier: GPL-2.0-only

//! How stream bytes lie in a message of wire version 1.
//!
//! A plain message is just the bytes. A large message puts whole blocks first, which the
//! sender need not copy, and everything else in a tail shorter than a block:
//!
//! ```text
//! message = block* tail?
//! tail    = record* data-credits:u16 control-credits:u16
//! record  = blocks:u16 length:u16 byte{length}
//! ```
//!
//! A record stands for the next `blocks` blocks followed by its own bytes. Blocks that no record
//! claims come last.

use crate::{
    error::Violation,
    stream::{
        PerStream,
        Stream, //
    }, //
};
use core::ops::Range;

/// The unit of bulk data, and the longest plain message between our own nodes.
pub const BLOCK: usize = 4096;

/// The longest control message that we send, and the most bytes of a message that a link copies.
pub const SMALL: usize = 1024;

/// The size of a record's header, and of the credits that end a tail.
const PAIR: usize = 4;

fn pair(first: usize, second: usize) -> [u8; PAIR] {
    (((first as u32) << 16) | (second as u32 & 0xffff)).to_be_bytes()
}

fn pair_at(bytes: &[u8], at: usize) -> Option<(usize, usize)> {
    let both = u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?);
    Some(((both >> 16) as usize, (both & 0xffff) as usize))
}

/// The two formats of wire version 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Framing {
    /// The C transport's.
    Plain,
    /// Ours, with up to this many blocks in a message.
    Large(u8),
}

impl Framing {
    /// The most blocks in a message.
    pub fn blocks(self) -> usize {
        match self {
            Self::Plain => 1,
            Self::Large(blocks) => blocks.into(),
        }
    }
}

/// Fills one message. The caller keeps the blocks, and the tail's buffer: a block for data,
/// and [`SMALL`] for control.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Packer {
    framing: Framing,
    stream: Stream,
    /// The size of a block.
    block: usize,
    blocks: usize,
    /// The blocks that have been added since the last record began.
    unclaimed: usize,
    tail: usize,
    /// Where the last record starts, and how many blocks it claims.
    record: Option<(usize, usize)>,
}

impl Packer {
    /// Starts an empty message. Only a plain one can have another `block` than [`BLOCK`].
    pub fn new(framing: Framing, stream: Stream, block: usize) -> Self {
        Self {
            framing,
            stream,
            block,
            blocks: 0,
            unclaimed: 0,
            tail: 0,
            record: None,
        }
    }

    /// The size of a block.
    pub fn block(&self) -> usize {
        self.block
    }

    /// The length of the tail so far. A large message's credits are added when it is posted.
    pub fn tail(&self) -> usize {
        self.tail
    }

    /// The length of the message so far.
    pub fn len(&self) -> usize {
        self.blocks * self.block + self.tail
    }

    /// Whether nothing has been added.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes that follow the tail, if this message has room for `credits`.
    ///
    /// A window is at most [`MAX_WINDOW`](crate::MAX_WINDOW), so 16 bits are enough for each stream.
    pub fn credit_bytes(&self, credits: impl FnOnce() -> PerStream<u32>) -> Option<[u8; PAIR]> {
        let PerStream { data, control } =
            (self.framing != Framing::Plain && self.tail > 0).then(credits)?;
        Some(pair(data as usize, control as usize))
    }

    /// Whether the next of `remaining` bytes should travel as a block.
    pub fn wants_block(&self, remaining: usize) -> bool {
        self.stream == Stream::Data && remaining >= self.block
    }

    /// Whether another block fits, if a large message may have no more than `most`.
    pub fn has_room_for_block(&self, most: usize) -> bool {
        match self.framing {
            Framing::Plain => self.is_empty(),
            Framing::Large(blocks) => self.blocks < most.min(blocks.into()),
        }
    }

    /// Adds a block that fits.
    pub fn push_block(&mut self) {
        self.blocks += 1;
        self.unclaimed += 1;
    }

    /// Adds as many as fit of `wanted` bytes, and returns the part of `tail` to write them to.
    pub fn push_bytes<'a>(&mut self, tail: &'a mut [u8], wanted: usize) -> Option<&'a mut [u8]> {
        let (limit, header) = match (self.framing, self.stream) {
            // The C transport's reader depends on where data messages end.
            (Framing::Plain, Stream::Data) if !self.is_empty() => return None,
            (Framing::Plain, Stream::Data) => (self.block, 0),
            (Framing::Plain, Stream::Control) => (SMALL, 0),
            (Framing::Large(_), stream) => (
                PerStream::new(BLOCK - 1, SMALL)[stream] - PAIR,
                PAIR * usize::from(self.record.is_none() || self.unclaimed > 0),
            ),
        };
        let start = self.tail + header;
        let end = limit.min(start.saturating_add(wanted));
        if end <= start || end > tail.len() {
            return None;
        }
        if header > 0 {
            self.record = Some((self.tail, core::mem::take(&mut self.unclaimed)));
        }
        if let Some((at, blocks)) = self.record {
            *tail.get_mut(at..)?.first_chunk_mut()? = pair(blocks, end - at - PAIR);
        }
        self.tail = end;
        tail.get_mut(start..end)
    }
}

/// Walks over the *pieces* of a received message, in stream order. Each is a run of stream bytes,
/// given as its range in the message.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// What has not been visited of the blocks.
    blocks: Range<usize>,
    /// The records that have not been visited.
    records: Range<usize>,
    /// The bytes of the record that is being visited. They come before any further blocks.
    bytes: Range<usize>,
}

impl Layout {
    /// The layout of a message with two pieces, of which either may be empty.
    pub(crate) fn new(first: Range<usize>, second: Range<usize>) -> Self {
        Self {
            blocks: second,
            records: 0..0,
            bytes: first,
        }
    }

    /// Checks a whole message, and returns its layout and the credits that it carries.
    pub fn parse(framing: Framing, message: &[u8]) -> Result<(Self, PerStream<u32>), Violation> {
        match framing {
            _ if message.is_empty() => None,
            Framing::Plain => Some((Self::new(0..0, 0..message.len()), PerStream::default())),
            Framing::Large(most) => Self::check_large(most.into(), message),
        }
        .ok_or(Violation::Frame)
    }

    fn check_large(most_blocks: usize, message: &[u8]) -> Option<(Self, PerStream<u32>)> {
        let mut unclaimed = Some(message.len() / BLOCK).filter(|&blocks| blocks <= most_blocks)?;
        let tail = unclaimed * BLOCK;
        let mut layout = Self::new(0..0, 0..tail);
        if tail == message.len() {
            return Some((layout, PerStream::default()));
        }
        let end = (message.len().checked_sub(PAIR)).filter(|&end| end > 0)?;
        let (data, control) = pair_at(message, end)?;
        let mut at = tail;
        while at < end {
            let (blocks, bytes) = pair_at(message, at).filter(|&(_, bytes)| bytes > 0)?;
            unclaimed = unclaimed.checked_sub(blocks)?;
            at += PAIR + bytes;
        }
        layout.records = tail..end;
        (at == end).then_some((layout, PerStream::new(data as u32, control as u32)))
    }

    /// The next piece, which is never empty. `message` must not have changed since it was checked.
    pub fn next(&mut self, message: &[u8]) -> Option<Range<usize>> {
        if self.bytes.is_empty() && !self.records.is_empty() {
            let (blocks, bytes) = pair_at(message, self.records.start)?;
            let start = self.records.start + PAIR;
            self.bytes = start..start + bytes;
            self.records.start = self.bytes.end;
            if blocks > 0 {
                let first = self.blocks.start;
                self.blocks.start += blocks * BLOCK;
                return Some(first..self.blocks.start);
            }
        }
        [&mut self.bytes, &mut self.blocks]
            .into_iter()
            .find(|piece| !Range::is_empty(piece))
            .map(core::mem::take)
    }

    /// Whether there is no further piece.
    pub(crate) fn is_finished(&self) -> bool {
        self.blocks.is_empty() && self.records.is_empty() && self.bytes.is_empty()
    }

    /// The stream bytes of a layout that [`Self::new`] has made.
    pub(crate) fn len(&self) -> usize {
        self.bytes.len() + self.blocks.len()
    }

    /// Leaves out the first `count` of those.
    pub(crate) fn skip(&mut self, count: usize) {
        let first = count.min(self.bytes.len());
        self.bytes.start += first;
        self.blocks.start += (count - first).min(self.blocks.len());
    }
}
