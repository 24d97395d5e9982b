// SPDX-License-Identifier: GPL-2.0-only

//! How stream bytes lie in a message.
//!
//! A plain message is just the bytes. A large message puts whole blocks first, so that each lands
//! in a page of its own and need not be copied, and everything else in a tail shorter than a block:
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

/// The unit of bulk data, and the longest plain message.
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

/// The message format of a session.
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

    /// The pages in a receive buffer.
    pub fn pages(self) -> usize {
        self.blocks() + usize::from(self != Self::Plain)
    }
}

/// Fills one message. The caller keeps the blocks, and the tail's buffer: [`BLOCK`] bytes for data,
/// and [`SMALL`] for control.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Packer {
    framing: Framing,
    stream: Stream,
    blocks: usize,
    /// The blocks that have been added since the last record began.
    unclaimed: usize,
    tail: usize,
    /// Where the last record starts, and how many blocks it claims.
    record: Option<(usize, usize)>,
}

impl Packer {
    /// Starts an empty message.
    pub fn new(framing: Framing, stream: Stream) -> Self {
        Self {
            framing,
            stream,
            blocks: 0,
            unclaimed: 0,
            tail: 0,
            record: None,
        }
    }

    /// The length of the tail so far. A large message's credits are added when it is posted.
    pub fn tail(&self) -> usize {
        self.tail
    }

    /// The length of the message so far.
    pub fn len(&self) -> usize {
        self.blocks * BLOCK + self.tail
    }

    /// Whether nothing has been added.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes that follow the tail, if this message has room for `credits`.
    ///
    /// A window is at most [`MAX_WINDOW`](crate::MAX_WINDOW), so 16 bits are enough for each stream.
    pub fn trailer(&self, credits: impl FnOnce() -> PerStream<u32>) -> Option<[u8; PAIR]> {
        let PerStream { data, control } =
            (self.framing != Framing::Plain && self.tail > 0).then(credits)?;
        Some(pair(data as usize, control as usize))
    }

    /// Whether the next of `remaining` bytes should travel as a block.
    pub fn wants_block(&self, remaining: usize) -> bool {
        self.stream == Stream::Data && remaining >= BLOCK
    }

    /// Whether another block fits.
    pub fn has_room_for_block(&self) -> bool {
        match self.framing {
            Framing::Plain => self.is_empty(),
            Framing::Large(blocks) => self.blocks < blocks.into(),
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
            (Framing::Plain, Stream::Data) => (BLOCK, 0),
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

/// A run of stream bytes within one page of a receive buffer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Piece {
    /// The index of the page.
    pub page: usize,
    /// The bytes of that page. The range is never empty.
    pub range: Range<usize>,
}

/// Walks over the pieces of a received message, in stream order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// The blocks that have not been visited. The page after them holds the tail.
    blocks: Range<usize>,
    /// The records that have not been visited.
    records: Range<usize>,
    /// How many blocks precede `bytes`, in the record that is being visited.
    claimed: usize,
    bytes: Range<usize>,
}

impl Layout {
    /// Checks a message of `len` bytes, and returns its layout and the credits that it carries.
    ///
    /// `page` gives the contents of the receive buffer's pages.
    pub fn parse<'a>(
        framing: Framing,
        len: usize,
        page: impl Fn(usize) -> Option<&'a [u8]>,
    ) -> Result<(Self, PerStream<u32>), Violation> {
        Self::check(framing, len, page).ok_or(Violation::Frame)
    }

    fn check<'a>(
        framing: Framing,
        len: usize,
        page: impl Fn(usize) -> Option<&'a [u8]>,
    ) -> Option<(Self, PerStream<u32>)> {
        let mut layout = Self {
            blocks: 0..0,
            records: 0..0,
            claimed: 0,
            bytes: 0..0,
        };
        let mut credits = PerStream::default();
        if framing == Framing::Plain {
            layout.bytes = 0..page(0)?.get(..len)?.len();
            return (len > 0).then_some((layout, credits));
        }

        let mut unclaimed = len / BLOCK;
        layout.blocks = 0..unclaimed;
        let tail = page(unclaimed)?.get(..len % BLOCK)?;
        if !tail.is_empty() {
            layout.records.end = tail.len().checked_sub(PAIR)?;
            let (data, control) = pair_at(tail, layout.records.end)?;
            credits = PerStream::new(data as u32, control as u32);
        }
        let mut at = 0;
        while at < layout.records.end {
            let (blocks, bytes) = pair_at(tail, at).filter(|&(_, bytes)| bytes > 0)?;
            unclaimed = unclaimed.checked_sub(blocks)?;
            at += PAIR + bytes;
        }
        (at == layout.records.end && at + layout.blocks.end > 0).then_some((layout, credits))
    }

    /// The next piece. The tail must not have changed since [`Self::parse`].
    pub fn next<'a>(&mut self, page: impl Fn(usize) -> Option<&'a [u8]>) -> Option<Piece> {
        let tail = self.blocks.end;
        if self.bytes.is_empty() && !self.records.is_empty() {
            let (blocks, bytes) = pair_at(page(tail)?, self.records.start)?;
            let start = self.records.start + PAIR;
            (self.claimed, self.bytes) = (blocks, start..start + bytes);
            self.records.start = self.bytes.end;
        }
        if self.claimed == 0 && !self.bytes.is_empty() {
            let range = core::mem::take(&mut self.bytes);
            return Some(Piece { page: tail, range });
        }
        self.claimed = self.claimed.saturating_sub(1);
        let range = 0..BLOCK;
        self.blocks.next().map(|page| Piece { page, range })
    }
}
