// SPDX-License-Identifier: GPL-2.0-only

//! Where the stream bytes lie in a received message.

use core::ops::Range;

/// The unread *pieces* of a received message. A piece is a contiguous run of stream bytes, given as
/// its range in the message. A plain message has one run of bytes, and a native message has up to two.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Layout {
    first: Range<usize>,
    second: Range<usize>,
}

impl Layout {
    /// The pieces are given in stream order. Either of them may be empty.
    pub(crate) fn new(first: Range<usize>, second: Range<usize>) -> Self {
        Self { first, second }
    }

    /// Takes the next piece, which is never empty.
    pub fn take_piece(&mut self) -> Option<Range<usize>> {
        self.take_piece_until(|_| usize::MAX)
    }

    /// As [`Self::take_piece`], but `limit` gets the piece's start, and returns a later position at which
    /// the piece ends at the latest.
    pub(crate) fn take_piece_until(
        &mut self,
        limit: impl FnOnce(usize) -> usize,
    ) -> Option<Range<usize>> {
        let mut runs = [&mut self.first, &mut self.second].into_iter();
        let run = runs.find(|run| !Range::is_empty(run))?;
        let piece = run.start..run.end.min(limit(run.start));
        run.start = piece.end;
        Some(piece)
    }

    /// The number of stream bytes that are left.
    pub(crate) fn len(&self) -> usize {
        self.first.len() + self.second.len()
    }

    /// Drops the next `count` stream bytes.
    pub(crate) fn skip(&mut self, count: usize) {
        let of_first = count.min(self.first.len());
        self.first.start += of_first;
        self.second.start += (count - of_first).min(self.second.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skip_drops_the_first_bytes_of_the_stream_wherever_they_lie() {
        let positions = [5, 6, 7, 0, 1, 2, 3, 4];
        for count in 0..=positions.len() + 1 {
            let mut layout = Layout::new(5..8, 0..5);
            layout.skip(count);
            let left = core::iter::from_fn(|| layout.take_piece()).flatten();
            assert!(left.eq(positions.into_iter().skip(count)), "{count}");
        }
    }
}
