// SPDX-License-Identifier: GPL-2.0-only

//! A message on its way from a lane to DRBD.

use crate::{
    driver::Driver,
    stream::Stream,
    wire::frame::Layout, //
};
use core::ops::Range;

/// A message that has arrived, and what is left to read of it.
///
/// Its lane lacks a buffer, and the peer a credit, until it goes to
/// [`Session::recycle`](crate::Session::recycle).
#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
pub struct Incoming<D: Driver> {
    pub(super) stream: Stream,
    pub(super) buffer: D::Buffer,
    pub(super) layout: Layout,
    /// How many bytes it counts as while it is unread.
    pub(super) len: usize,
}

impl<D: Driver> Incoming<D> {
    /// Moves on to the next run of stream bytes.
    pub fn next_piece(&mut self) -> Option<Range<usize>> {
        self.layout.next(D::contents(&self.buffer))
    }

    /// The bytes of one of its pieces.
    pub fn bytes(&self, piece: Range<usize>) -> &[u8] {
        D::contents(&self.buffer).get(piece).unwrap_or_default()
    }
}
