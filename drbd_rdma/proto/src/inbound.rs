// SPDX-License-Identifier: GPL-2.0-only

//! Puts one stream's messages back in order, whichever lanes they came on.

use crate::{
    Seq,
    Violation, //
};

/// What to do with a message that has arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// Keep it until its turn comes.
    Fresh,
    /// Drop it: it has already come on another lane.
    Duplicate,
}

/// Tracks up to `8 * N` messages that have arrived and are not yet taken. `N` is a power of two.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Inbound<const N: usize> {
    next: Seq,
    waiting: usize,
    arrived: [u8; N],
}

impl<const N: usize> Inbound<N> {
    pub(crate) fn new(first: Seq) -> Self {
        Self {
            next: first,
            waiting: 0,
            arrived: [0; N],
        }
    }

    fn bit(seq: Seq) -> (usize, u8) {
        let slot = seq.slot(8 * N);
        (slot / 8, 1 << (slot % 8))
    }

    fn has(&self, seq: Seq) -> bool {
        let (byte, mask) = Self::bit(seq);
        self.arrived.get(byte).is_some_and(|bits| bits & mask != 0)
    }

    fn toggle(&mut self, seq: Seq) {
        let (byte, mask) = Self::bit(seq);
        if let Some(bits) = self.arrived.get_mut(byte) {
            *bits ^= mask;
        }
    }

    /// Notes a message, which must be fewer than `horizon` ahead of the one whose turn it is.
    pub(crate) fn arrive(&mut self, seq: Seq, horizon: usize) -> Result<Arrival, Violation> {
        match seq.since(self.next) {
            Some(ahead) if ahead >= horizon.min(8 * N) => Err(Violation::TooFarAhead),
            Some(_) if !self.has(seq) => {
                self.toggle(seq);
                self.waiting += 1;
                Ok(Arrival::Fresh)
            }
            _ => Ok(Arrival::Duplicate),
        }
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.has(self.next)
    }

    /// Takes the message whose turn it is, if it has arrived.
    pub(crate) fn take(&mut self) -> Option<Seq> {
        let seq = self.next;
        self.is_ready().then(|| {
            self.toggle(seq);
            self.waiting -= 1;
            self.next = seq.plus(1);
            seq
        })
    }

    /// The missing message for which later ones are waiting.
    pub(crate) fn gap(&self) -> Option<Seq> {
        (self.waiting > 0 && !self.is_ready()).then_some(self.next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_taken_once_and_in_order_across_the_wrap() {
        let first = Seq::new(u32::MAX);
        let mut inbound = Inbound::<2>::new(first);
        assert_eq!(inbound.gap(), None);
        for ahead in (1..16).rev() {
            assert_eq!(inbound.arrive(first.plus(ahead), 16), Ok(Arrival::Fresh));
        }
        assert_eq!(inbound.arrive(first.plus(1), 16), Ok(Arrival::Duplicate));
        assert_eq!((inbound.take(), inbound.gap()), (None, Some(first)));
        assert_eq!(inbound.arrive(first, 16), Ok(Arrival::Fresh));
        assert_eq!(inbound.gap(), None);
        for ahead in 0..16 {
            assert_eq!(inbound.take(), Some(first.plus(ahead)));
        }
        assert_eq!(inbound.arrive(first, 16), Ok(Arrival::Duplicate));
        assert_eq!((inbound.take(), inbound.gap()), (None, None));
    }

    #[test]
    fn a_number_beyond_the_horizon_or_the_bitmap_is_refused() {
        let mut inbound = Inbound::<1>::new(Seq::FIRST);
        assert_eq!(inbound.arrive(Seq::new(5), 4), Err(Violation::TooFarAhead));
        assert_eq!(inbound.arrive(Seq::new(9), 99), Err(Violation::TooFarAhead));
        assert_eq!(inbound.arrive(Seq::new(4), 4), Ok(Arrival::Fresh));
    }
}
