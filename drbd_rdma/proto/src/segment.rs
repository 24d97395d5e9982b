// SPDX-License-Identifier: GPL-2.0-only

//! The *segments* of a receive buffer: its contiguous parts, which a message fills in order.
//!
//! DRBD can be given a whole segment in place of a copy, but not a part of one. A receive queue is first
//! in, first out, so any buffer may get a write of any size. Therefore each segment is as large as all
//! earlier segments together:
//!
//! ```text
//! | 16 KiB | 16 KiB |     32 KiB      |              64 KiB               |
//! ```
//!
//! A write of 16, 32 or 64 KiB then fills whole segments, and its lead and trailer fall into the next.
//! The peer does not know about segments.

use crate::{
    platform::Platform,
    wire::BLOCK, //
};

/// A smaller segment is not worth handing on, because a copy costs less than a new page and its mapping.
pub(crate) const SMALLEST_SEGMENT: usize = 4 * BLOCK;

/// One segment of a receive buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// Its place among the buffer's segments.
    pub index: usize,
    /// The position of its first byte in the buffer.
    pub start: usize,
    /// Its size, which is a power of two.
    pub size: usize,
}

impl Segment {
    /// The segments for a new buffer of `size` bytes, on a queue pair that takes `most` in a receive.
    /// `size` is a power of two, and at least a page.
    pub fn of_new_buffer(
        size: usize,
        page_size: usize,
        most: usize,
    ) -> impl ExactSizeIterator<Item = Self> {
        let smallest = SMALLEST_SEGMENT.max(page_size);
        let halvings = size
            .trailing_zeros()
            .saturating_sub(smallest.trailing_zeros()) as usize;
        let count = (halvings + 1).min(most.max(1));
        (0..count).map(move |index| Self::nth(size >> (count - 1), index))
    }

    /// The segment of `buffer` that holds the byte at `position`.
    pub(crate) fn at<P: Platform>(buffer: &P::Buffer, position: usize) -> Self {
        let first = P::size(buffer) >> P::segments(buffer).saturating_sub(1);
        let index = match position < first {
            true => 0,
            false => first.leading_zeros() - position.leading_zeros() + 1,
        };
        Self::nth(first, index as usize)
    }

    /// The segment at `index` in a buffer whose first segment has the size `first`.
    fn nth(first: usize, index: usize) -> Self {
        let size = first << index.saturating_sub(1);
        let start = if index == 0 { 0 } else { size };
        Self { index, start, size }
    }

    /// The position after its last byte.
    pub(crate) fn end(&self) -> usize {
        self.start + self.size
    }
}

/// The bytes of `buffer` from `position` to the end of their segment. They may go on beyond the message.
pub(crate) fn bytes_from<P: Platform>(buffer: &P::Buffer, position: usize) -> &[u8] {
    if P::segments(buffer) == 1 {
        return P::contents(buffer, 0).get(position..).unwrap_or_default();
    }
    let segment = Segment::at::<P>(buffer, position);
    (P::contents(buffer, segment.index).get(position - segment.start..)).unwrap_or_default()
}

/// The last `N` of the first `len` bytes of `buffer`. They may lie in two segments.
pub(crate) fn last_bytes<P: Platform, const N: usize>(
    buffer: &P::Buffer,
    len: usize,
) -> Option<[u8; N]> {
    let start = len.checked_sub(N).filter(|_| len <= P::size(buffer))?;
    let head = bytes_from::<P>(buffer, start);
    head.first_chunk().copied().or_else(|| {
        let tail = bytes_from::<P>(buffer, start + head.len()).get(..N - head.len())?;
        let mut bytes = [0; N];
        (bytes.iter_mut().zip(head.iter().chain(tail))).for_each(|(to, from)| *to = *from);
        Some(bytes)
    })
}
