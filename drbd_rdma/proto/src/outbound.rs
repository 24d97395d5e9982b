// SPDX-License-Identifier: GPL-2.0-only

//! One stream's log: the messages that are not yet known to have reached the peer.

use crate::Seq;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Entry {
    Unsent,
    /// Posted on this lane.
    Posted(u8),
    Delivered,
}

/// A log of up to `N` messages, where `N` is a power of two.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Outbound<const N: usize> {
    oldest: Seq,
    len: usize,
    /// No message before this one is unsent.
    cursor: Seq,
    entries: [Entry; N],
}

impl<const N: usize> Outbound<N> {
    pub(crate) fn new(first: Seq) -> Self {
        Self {
            oldest: first,
            len: 0,
            cursor: first,
            entries: [Entry::Unsent; N],
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn oldest(&self) -> Seq {
        self.oldest
    }

    /// The place of `seq` in the log, if it is there.
    pub(crate) fn place(&self, seq: Seq) -> Option<usize> {
        seq.since(self.oldest).filter(|&place| place < self.len)
    }

    /// Adds a message. The caller has checked that there is room.
    pub(crate) fn push(&mut self) {
        self.len += 1;
    }

    /// Notes what has become of a message, unless it has already left the log.
    pub(crate) fn set(&mut self, seq: Seq, to: Entry) {
        if let (Some(_), Some(entry)) = (self.place(seq), self.entries.get_mut(seq.slot(N))) {
            *entry = to;
        }
    }

    /// Finds the first message at or after `from` whose entry is `wanted`.
    pub(crate) fn find(&self, from: Seq, wanted: impl Fn(Entry) -> bool) -> Option<Seq> {
        (from.since(self.oldest).unwrap_or(0)..self.len)
            .map(|place| self.oldest.plus(place))
            .find(|seq| self.entries.get(seq.slot(N)).copied().is_some_and(&wanted))
    }

    pub(crate) fn first_unsent(&self) -> Option<Seq> {
        self.find(self.cursor, |entry| entry == Entry::Unsent)
    }

    /// Notes that `seq`, which no unsent message precedes, is posted on `lane`.
    pub(crate) fn post(&mut self, seq: Seq, lane: u8) {
        self.set(seq, Entry::Posted(lane));
        self.cursor = seq.plus(1);
    }

    /// Makes what was posted on `lane` unsent again, and tells if there was any.
    pub(crate) fn recall(&mut self, lane: u8) -> bool {
        let mut any = false;
        for entry in &mut self.entries {
            if *entry == Entry::Posted(lane) {
                *entry = Entry::Unsent;
                any = true;
            }
        }
        self.cursor = self.oldest;
        any
    }

    /// Removes the oldest message if it has been delivered.
    pub(crate) fn pop(&mut self) -> bool {
        match self.entries.get_mut(self.oldest.slot(N)) {
            Some(entry) if *entry == Entry::Delivered => {
                *entry = Entry::Unsent;
                self.oldest = self.oldest.plus(1);
                self.len -= 1;
                true
            }
            _ => false,
        }
    }
}
