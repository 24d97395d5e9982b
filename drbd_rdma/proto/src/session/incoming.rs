// SPDX-License-Identifier: GPL-2.0-only

//! A message on its way from a lane to DRBD.

use crate::{
    platform::Platform,
    segment::{
        self,
        Segment, //
    },
    stream::Stream,
    wire::layout::Layout, //
};
use core::ops::Range;

/// A message that has arrived, and the part of it that is still unread.
///
/// Pass it to [`Session::recycle`](crate::Session::recycle) after reading. Until then its lane lacks a
/// receive buffer, and the peer lacks a credit.
#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
pub struct Incoming<P: Platform> {
    pub(super) stream: Stream,
    pub(super) buffer: P::Buffer,
    pub(super) layout: Layout,
    /// The number of stream bytes that the message had when it arrived.
    pub(super) len: usize,
}

impl<P: Platform> Incoming<P> {
    pub(super) fn new(stream: Stream, buffer: P::Buffer, layout: Layout) -> Self {
        Self {
            stream,
            buffer,
            len: layout.len(),
            layout,
        }
    }

    /// Takes the message's next *piece*: the range of a contiguous run of stream bytes.
    pub fn next_piece(&mut self) -> Option<Range<usize>> {
        (self.layout).take_piece_until(|start| Segment::at::<P>(&self.buffer, start).end())
    }

    /// The bytes of one of the message's pieces.
    pub fn bytes(&self, piece: Range<usize>) -> &[u8] {
        let bytes = segment::bytes_from::<P>(&self.buffer, piece.start);
        bytes.get(..piece.len()).unwrap_or_default()
    }
}
