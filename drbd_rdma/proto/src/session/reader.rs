// SPDX-License-Identifier: GPL-2.0-only

//! The data stream as plain bytes, wherever its messages end.
//!
//! A message is read *piece* by piece: each is a contiguous run of stream bytes. DRBD may ask
//! for a header that spans two pieces, and be unwilling to wait for the second. It must then get
//! nothing, and find the stream as it was. So the first part is moved to the *stash*, which lets
//! its message go back to the lane:
//!
//! ```text
//!   read already | stash |  rest of the piece  | later pieces | later messages
//!                         `------- the current message ------'
//! ```

use super::incoming::Incoming;
use crate::{
    error::Errno,
    need::Need,
    platform::Platform,
    segment::Segment,
    wire::BLOCK, //
};
use core::ops::Range;

/// Reads the data stream. It is separate from the session, so that copying does not need the
/// session's lock.
///
/// The methods take a function `source`. It gets the message that has been read to its end, if there is
/// one, and returns the next message. If `source` fails, the method returns that error.
#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
pub struct Reader<P: Platform> {
    message: Option<Incoming<P>>,
    /// What is left of the message's current piece.
    piece: Range<usize>,
    /// The stash is one page long.
    stash: P::Bytes,
    stashed: Range<usize>,
}

impl<P: Platform> Reader<P> {
    /// A reader at the start of the stream.
    pub fn new(platform: &P, page_size: usize) -> Result<Self, Errno> {
        Ok(Self {
            message: None,
            piece: 0..0,
            stash: platform.bytes(page_size, Need::Essential)?,
            stashed: 0..0,
        })
    }

    /// Moves on until the current piece has bytes.
    fn refill<E>(
        &mut self,
        source: &mut impl FnMut(Option<Incoming<P>>) -> Result<Incoming<P>, E>,
    ) -> Result<(), E> {
        while self.piece.is_empty() {
            match self.message.as_mut().and_then(Incoming::next_piece) {
                Some(piece) => self.piece = piece,
                None => self.message = Some(source(self.message.take())?),
            }
        }
        Ok(())
    }

    /// Consumes up to `most` bytes of the current piece.
    fn consume<'a>(
        message: &'a Option<Incoming<P>>,
        piece: &mut Range<usize>,
        most: usize,
    ) -> &'a [u8] {
        let bytes = message
            .as_ref()
            .map_or(&[][..], |message| message.bytes(piece.clone()));
        let bytes = bytes.get(..most).unwrap_or(bytes);
        piece.start += bytes.len();
        bytes
    }

    /// Makes sure that `wanted` bytes, or a page if that is less, can be read without the source.
    /// This consumes nothing, even if it fails.
    pub fn prefetch<E>(
        &mut self,
        wanted: usize,
        source: &mut impl FnMut(Option<Incoming<P>>) -> Result<Incoming<P>, E>,
    ) -> Result<(), E> {
        let wanted = wanted.min(self.stash.len());
        while self.stashed.len() < wanted {
            self.refill(source)?;
            let have = self.stashed.len();
            if have + self.piece.len() >= wanted {
                break;
            }
            self.stash.copy_within(self.stashed.clone(), 0);
            let bytes = Self::consume(&self.message, &mut self.piece, wanted);
            self.stashed = 0..have + bytes.len();
            // Together they are shorter than `wanted`, so they fit.
            if let Some(room) = self.stash.get_mut(have..self.stashed.end) {
                room.copy_from_slice(bytes);
            }
        }
        Ok(())
    }

    /// Consumes the stream's next bytes: at least one, and up to `most`.
    pub fn next<E>(
        &mut self,
        most: usize,
        source: &mut impl FnMut(Option<Incoming<P>>) -> Result<Incoming<P>, E>,
    ) -> Result<&[u8], E> {
        if !self.stashed.is_empty() {
            let start = self.stashed.start;
            self.stashed.start += most.min(self.stashed.len());
            return Ok(self
                .stash
                .get(start..self.stashed.start)
                .unwrap_or_default());
        }
        self.refill(source)?;
        Ok(Self::consume(&self.message, &mut self.piece, most))
    }

    /// Fills `out` from the stream.
    pub fn read_exact<E>(
        &mut self,
        mut out: &mut [u8],
        source: &mut impl FnMut(Option<Incoming<P>>) -> Result<Incoming<P>, E>,
    ) -> Result<(), E> {
        while !out.is_empty() {
            let bytes = self.next(out.len(), source)?;
            let (filled, rest) = out.split_at_mut(bytes.len());
            filled.copy_from_slice(bytes);
            out = rest;
        }
        Ok(())
    }

    /// How many of the stream's next bytes have arrived, and are contiguous in memory.
    pub fn contiguous(&self) -> usize {
        match self.stashed.len() {
            0 => self.piece.len(),
            stashed => stashed,
        }
    }

    /// The segment that holds the stream's next bytes, and its buffer, if the segment is worth taking
    /// in place of a copy. The caller must then call [`Self::skip_piece`].
    ///
    /// The bytes must start the segment, be whole blocks, and all be `wanted`. Nothing else in the
    /// segment is unread then, because a lead lies after its bulk and is read first. DRBD counts the whole
    /// segment against `max-buffers`, so at most a quarter of the buffer up to there may be unused.
    pub fn whole_segment(&mut self, wanted: usize) -> Option<(&mut P::Buffer, Segment)> {
        let (buffer, piece) = (&mut self.message.as_mut()?.buffer, &self.piece);
        let segment = Segment::at::<P>(buffer, piece.start);
        let is_whole = self.stashed.is_empty()
            && piece.start == segment.start
            && (1..=wanted).contains(&piece.len())
            && piece.len() % BLOCK == 0
            && piece.end >= segment.end() - segment.end() / 4;
        is_whole.then_some((buffer, segment))
    }

    /// Consumes the rest of the current piece.
    pub fn skip_piece(&mut self) {
        self.piece = 0..0;
    }
}
