// SPDX-License-Identifier: GPL-2.0-only

//! The bytes of one stream, from DRBD's send until the peer has acknowledged them.
//!
//! They are kept as *extents*. One is either a reference to DRBD's own pages, or a range in one of
//! our *chunks*, into which it has been copied. Two chunks are always there, so the stream moves
//! even if no memory is to be had. More are allocated while there is a use for them.

use crate::{
    driver::{
        Driver,
        Need,
        Payload, //
    },
    error::{
        Errno,
        Violation, //
    },
    session::ring::Ring,
    wire::{
        frame::BLOCK,
        trailer::MOST_LEAD, //
    }, //
};

/// A smaller write is copied. That costs less than pinning and mapping its pages, and it then lies
/// next to its header and its neighbours, so that a batch of them is one segment.
const WORTH_SHARING: usize = 4 * BLOCK;

/// The most that is allocated as one chunk.
const LARGEST_CHUNK: usize = 32 * BLOCK;

/// The chunks that are always there. One can fill while the other travels.
const OWN_CHUNKS: usize = 2;

/// The extents that there is always room for.
const FEWEST_EXTENTS: usize = 64;

#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
enum Source<D: Driver> {
    Shared(D::Fragment),
    /// The number of a chunk, and where in that the extent starts.
    Copied(u64, usize),
}

#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
struct Extent<D: Driver> {
    /// Its offset in the stream.
    start: u64,
    len: usize,
    source: Source<D>,
}

impl<D: Driver> Extent<D> {
    fn end(&self) -> u64 {
        self.start + self.len as u64
    }

    fn is_shared(&self) -> bool {
        matches!(self.source, Source::Shared(_))
    }
}

#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
struct Chunk<D: Driver> {
    bytes: D::Bytes,
    used: usize,
    /// The offset in the stream that follows its last byte.
    end: u64,
    /// It is one of the [`OWN_CHUNKS`].
    own: bool,
}

/// A stretch of the stream that makes one message.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cut {
    pub(super) start: u64,
    pub(super) lead: usize,
    /// Its length, with the lead.
    pub(super) len: usize,
    /// Some of it is in DRBD's pages.
    pub(super) shares: bool,
    /// The place of the extent that it starts in.
    place: usize,
}

impl Cut {
    pub(super) fn end(&self) -> u64 {
        self.start + self.len as u64
    }
}

#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
pub(super) struct Outbox<D: Driver> {
    extents: Ring<D, Extent<D>>,
    chunks: Ring<D, Chunk<D>>,
    /// The number of the first in `chunks`.
    first_chunk: u64,
    /// Those of the [`OWN_CHUNKS`] that are not in use.
    spare: D::Vec<D::Bytes>,
    acknowledged: u64,
    /// No byte from this offset on has ever been sent.
    sent: u64,
    /// No byte from this offset on will be sent. Until a close, it follows the last that was written.
    end: u64,
}

impl<D: Driver> Outbox<D> {
    pub(super) fn new(driver: &D, chunk: usize) -> Result<Self, Errno> {
        Ok(Self {
            extents: Ring::new(driver, FEWEST_EXTENTS)?,
            chunks: Ring::new(driver, OWN_CHUNKS)?,
            first_chunk: 0,
            spare: driver.collect(OWN_CHUNKS, || driver.bytes(chunk, Need::Essential))?,
            acknowledged: 0,
            sent: 0,
            end: 0,
        })
    }

    /// The offset before which the peer has everything.
    pub(super) fn acknowledged(&self) -> u64 {
        self.acknowledged
    }

    /// How many bytes have been written from `offset` on.
    pub(super) fn len_from(&self, offset: u64) -> usize {
        self.end.saturating_sub(offset) as usize
    }

    /// How many bytes have been written and not acknowledged.
    pub(super) fn len(&self) -> usize {
        self.len_from(self.acknowledged)
    }

    /// Takes as much of `payload` as there is memory for, until it holds `capacity`. It may go a
    /// little beyond that, so as not to cut an extent.
    pub(super) fn write(
        &mut self,
        driver: &D,
        payload: &mut impl Payload<D>,
        capacity: usize,
        may_share: bool,
    ) {
        let mut sharing = may_share && self.extents.back_mut().is_some_and(|last| last.is_shared());
        while payload.remaining() > 0
            && self.len() < capacity
            && self.extents.reserve(driver, self.extents.len() + 1)
        {
            sharing |= may_share && payload.remaining() >= WORTH_SHARING;
            let run = if sharing { payload.shareable() } else { 0 };
            if let Some(fragment) = (run >= BLOCK).then(|| payload.share(run)).flatten() {
                self.append(run, Source::Shared(fragment));
                continue;
            }
            // An odd piece of a write that can be shared is copied by itself.
            let len = if run > 0 { run } else { payload.remaining() };
            if self.copy(driver, payload, len).is_none() {
                break;
            }
        }
    }

    /// The offset of the first byte from `offset` on that lies in DRBD's pages.
    pub(super) fn first_page(&self, offset: u64) -> Option<u64> {
        let mut extents = self.extents_from(self.place_of(offset));
        Some(extents.find(|extent| extent.is_shared())?.start.max(offset))
    }

    /// Ends the stream before that byte. Nothing may be written afterwards.
    pub(super) fn end_before_pages(&mut self, offset: u64) {
        self.end = self
            .first_page(offset)
            .map_or(self.end, |page| page.min(self.end));
    }

    /// Gives up the room that it has gained, if it is empty.
    pub(super) fn shrink(&mut self, driver: &D) {
        self.extents.shrink(driver);
        self.chunks.shrink(driver);
    }

    fn append(&mut self, len: usize, source: Source<D>) {
        let start = self.end;
        self.end += len as u64;
        match (self.extents.back_mut(), &source) {
            (
                Some(Extent {
                    len: last_len,
                    source: Source::Copied(last_chunk, _),
                    ..
                }),
                Source::Copied(chunk, _),
            ) if last_chunk == chunk => *last_len += len,
            _ => self.extents.push(Extent { start, len, source }),
        }
    }

    /// Copies up to `len` bytes, unless there is no memory.
    fn copy(&mut self, driver: &D, payload: &mut impl Payload<D>, len: usize) -> Option<()> {
        if (self.chunks.back_mut()).is_none_or(|chunk| chunk.used == chunk.bytes.len()) {
            self.add_chunk(driver, len)?;
        }
        let number = self.first_chunk + self.chunks.len() as u64 - 1;
        let chunk = self.chunks.back_mut()?;
        let (at, len) = (chunk.used, len.min(chunk.bytes.len() - chunk.used));
        payload.read(chunk.bytes.get_mut(at..at + len)?);
        (chunk.used, chunk.end) = (at + len, self.end + len as u64);
        self.append(len, Source::Copied(number, at));
        Some(())
    }

    /// Starts a chunk for `wanted` bytes, or for as many of them as memory is at hand for.
    fn add_chunk(&mut self, driver: &D, wanted: usize) -> Option<()> {
        self.chunks
            .reserve(driver, self.chunks.len() + 1)
            .then_some(())?;
        let spare = D::pop(&mut self.spare);
        let own = spare.is_some();
        let largest = (wanted.next_power_of_two()).clamp(LARGEST_CHUNK / 4, LARGEST_CHUNK);
        let bytes = spare.or_else(|| {
            let mut sizes = [largest, largest / 4, BLOCK].into_iter();
            sizes.find_map(|size| driver.bytes(size, Need::Optional).ok())
        })?;
        self.chunks.push(Chunk {
            bytes,
            used: 0,
            end: self.end,
            own,
        });
        Some(())
    }

    /// Lets go of all before `offset`, and tells whether that is news.
    ///
    /// A lane may still be sending some of it a second time, and its memory is reused at once. But
    /// the peer skips what it has acknowledged, whatever that has become.
    pub(super) fn acknowledge(&mut self, offset: u64) -> Result<bool, Violation> {
        if offset > self.sent {
            return Err(Violation::Acknowledgement);
        }
        if offset <= self.acknowledged {
            return Ok(false);
        }
        self.acknowledged = offset;
        while (self.extents.pop_if(|extent| extent.end() <= offset)).is_some() {}
        while let Some(chunk) = self.chunks.pop_if(|chunk| chunk.end <= offset) {
            self.first_chunk += 1;
            if chunk.own {
                // It goes back to where it came from, so there is room.
                let _ = D::push(&mut self.spare, chunk.bytes);
            }
        }
        Ok(true)
    }

    /// The place of the extent that holds the byte at `offset`.
    fn place_of(&self, offset: u64) -> usize {
        let (mut low, mut high) = (0, self.extents.len());
        while low < high {
            let middle = low + (high - low) / 2;
            match self.extents.get(middle) {
                Some(extent) if extent.end() <= offset => low = middle + 1,
                _ => high = middle,
            }
        }
        low
    }

    fn extents_from(&self, place: usize) -> impl Iterator<Item = &Extent<D>> {
        (place..).map_while(|place| self.extents.get(place))
    }

    /// The longest message from `start` on that has up to `room` bytes, and up to `fragments`.
    /// `start` has not been acknowledged.
    pub(super) fn cut(&self, start: u64, room: usize, mut fragments: usize) -> Cut {
        let mut cut = Cut {
            start,
            place: self.place_of(start),
            ..Cut::default()
        };
        for extent in (self.extents_from(cut.place)).take_while(|extent| extent.start < self.end) {
            let (left, free) = ((extent.end() - cut.end()) as usize, room - cut.len);
            let len = match extent.source {
                Source::Copied(..) if cut.len == 0 && (left <= MOST_LEAD || fragments == 0) => {
                    cut.lead = left.min(MOST_LEAD).min(free);
                    cut.lead
                }
                _ if fragments == 0 => break,
                // The next write gets a message of its own, so that the peer can hand on this
                // buffer as it is.
                Source::Copied(..) if cut.shares && cut.len >= room / 2 => break,
                // Whole blocks, for the same reason, unless the buffer has no room for one.
                Source::Shared(_) if left > free && (free >= BLOCK || cut.len > 0) => {
                    free / BLOCK * BLOCK
                }
                _ => left.min(free),
            };
            if cut.len + len > cut.lead {
                fragments -= 1;
            }
            cut.shares |= extent.is_shared() && len > 0;
            cut.len += len;
            if len < left {
                break;
            }
        }
        cut
    }

    fn chunk(&self, number: u64) -> Option<&D::Bytes> {
        let place = number.checked_sub(self.first_chunk)?;
        Some(&self.chunks.get(place as usize)?.bytes)
    }

    /// The bytes of a cut's lead.
    pub(super) fn lead(&self, cut: &Cut) -> &[u8] {
        let find = || {
            let extent = self.extents.get(cut.place)?;
            let Source::Copied(number, at) = extent.source else {
                return None;
            };
            let at = at + (cut.start - extent.start) as usize;
            self.chunk(number)?.get(at..at + cut.lead)
        };
        find().unwrap_or_default()
    }

    /// The fragments of the rest of it.
    pub(super) fn bulk(&self, cut: Cut) -> impl Iterator<Item = Result<D::Fragment, Errno>> + '_ {
        let (start, end) = (cut.start + cut.lead as u64, cut.end());
        self.extents_from(cut.place)
            .take_while(move |extent| extent.start < end)
            .filter(move |extent| start < end && extent.end() > start)
            .filter_map(move |extent| {
                let within = |offset: u64| offset.saturating_sub(extent.start) as usize;
                let (from, to) = (within(start), within(end).min(extent.len));
                Some(match &extent.source {
                    Source::Shared(fragment) => D::slice(fragment, from..to),
                    Source::Copied(number, at) => {
                        D::share(self.chunk(*number)?, at + from..at + to)
                    }
                })
            })
    }

    /// Notes that a cut has been staged.
    pub(super) fn note_sent(&mut self, cut: &Cut) {
        self.sent = self.sent.max(cut.end());
    }
}
