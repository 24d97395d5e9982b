// SPDX-License-Identifier: GPL-2.0-only

//! The bytes of one stream, from DRBD's send until the peer has acknowledged them.
//!
//! The bytes are kept as *extents*. An extent is either *shared*, which is a reference to DRBD's own
//! pages, or it has been *copied* into one of our *chunks*. The outbox always owns two chunks, so the
//! stream moves even if no memory is available. More chunks are allocated under load.

use crate::{
    error::{
        Errno,
        Violation, //
    },
    need::Need,
    platform::{
        Payload,
        Platform, //
    },
    segment::SMALLEST_SEGMENT,
    session::ring::Ring,
    wire::{
        native::MAX_LEAD,
        BLOCK, //
    }, //
};

/// A smaller write is copied. That costs less than pinning and mapping its pages. The copy also lies
/// next to its header and to the neighbouring writes, so a batch of small writes is one segment.
const WORTH_SHARING: usize = 4 * BLOCK;

/// The size of the largest chunk.
const LARGEST_CHUNK: usize = 32 * BLOCK;

/// The number of chunks that the outbox always owns. One can fill while the other travels.
const OWN_CHUNKS: usize = 2;

/// The most further chunks that are kept for reuse while there is load. A new chunk may have to be zeroed.
const KEPT_CHUNKS: usize = 4;

/// The outbox always has room for this many extents.
const FEWEST_EXTENTS: usize = 64;

#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
enum Source<P: Platform> {
    Shared(P::Fragment),
    /// The number of a chunk, and the position in that chunk at which the extent starts.
    Copied(u64, usize),
}

#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
struct Extent<P: Platform> {
    /// The stream offset of the extent's first byte.
    start: u64,
    len: usize,
    source: Source<P>,
}

impl<P: Platform> Extent<P> {
    fn end(&self) -> u64 {
        self.start + self.len as u64
    }

    fn is_shared(&self) -> bool {
        matches!(self.source, Source::Shared(_))
    }
}

#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
struct Chunk<P: Platform> {
    bytes: P::Bytes,
    used: usize,
    /// The stream offset after the chunk's last byte.
    end: u64,
    /// The chunk is one of the [`OWN_CHUNKS`].
    own: bool,
}

/// What a message may hold.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// The most stream bytes.
    pub(super) room: usize,
    pub(super) fragments: usize,
    /// Few messages matter more than sparing the peer a copy.
    pub(super) saves_messages: bool,
}

/// The range of stream bytes that goes into one message.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Span {
    pub(super) start: u64,
    pub(super) lead: usize,
    /// The length, including the lead.
    pub(super) len: usize,
    /// Some of the bytes are in DRBD's pages.
    pub(super) has_pages: bool,
    /// The place of the extent in which the range starts.
    place: usize,
}

impl Span {
    pub(super) fn end(&self) -> u64 {
        self.start + self.len as u64
    }

    /// How many bytes of the next extent to add to this message. The extent has `left` bytes, and is either
    /// shared or copied.
    ///
    /// The peer can give a segment of its buffer to DRBD without a copy if the segment holds only whole
    /// blocks of one write. So shared pages are cut at a multiple of [`BLOCK`], and do not share a bulk with
    /// copied bytes. The next write's header is copied, so it starts a new message. A lane that has to save
    /// messages fills half of each message first.
    fn bulk_from(&self, is_shared: bool, left: usize, limits: Limits) -> usize {
        let free = limits.room - self.len;
        let starts_new_message = match limits.saves_messages {
            false => self.len > self.lead && is_shared != self.has_pages,
            true => !is_shared && self.has_pages && self.len >= limits.room / 2,
        };
        if starts_new_message {
            0
        } else if is_shared && left > free && (free >= BLOCK || self.len > 0) {
            free / BLOCK * BLOCK
        } else {
            left.min(free)
        }
    }

    /// The message has run out of fragments in the middle of a write. If the peer would have to copy its
    /// last pages, because they fill too little of a segment, they are left for the next message.
    fn end_with_a_segment(&mut self) {
        let bulk = self.len - self.lead;
        let end = bulk.next_power_of_two();
        if bulk > SMALLEST_SEGMENT && bulk < end - end / 4 {
            self.len = self.lead + end / 2;
        }
    }
}

#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
pub(super) struct Outbox<P: Platform> {
    extents: Ring<P, Extent<P>>,
    chunks: Ring<P, Chunk<P>>,
    /// The number of the first chunk in `chunks`.
    first_chunk: u64,
    /// The [`OWN_CHUNKS`] that are not in use.
    spare: P::Vec<P::Bytes>,
    /// The [`KEPT_CHUNKS`].
    kept: P::Vec<P::Bytes>,
    acknowledged: u64,
    /// No byte from this offset on has ever been sent.
    sent: u64,
    /// No byte from this offset on will be sent. Until a close, this is the end of the last write.
    end: u64,
}

impl<P: Platform> Outbox<P> {
    pub(super) fn new(platform: &P, chunk: usize) -> Result<Self, Errno> {
        Ok(Self {
            extents: Ring::new(platform, FEWEST_EXTENTS)?,
            chunks: Ring::new(platform, OWN_CHUNKS)?,
            first_chunk: 0,
            spare: platform.collect(OWN_CHUNKS, || platform.bytes(chunk, Need::Essential))?,
            kept: platform.vec(KEPT_CHUNKS, Need::Essential)?,
            acknowledged: 0,
            sent: 0,
            end: 0,
        })
    }

    /// All of each of the [`OWN_CHUNKS`].
    pub(super) fn own_chunks(&self) -> impl Iterator<Item = P::Fragment> + '_ {
        let in_use = self.chunks.iter_from(0).filter(|chunk| chunk.own);
        let all = self.spare.iter().chain(in_use.map(|chunk| &chunk.bytes));
        all.filter_map(|bytes| P::share(bytes, 0..bytes.len()).ok())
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

    /// Takes as much of `payload` as there is memory for, until the outbox holds `capacity` bytes.
    /// The last extent is not cut, so it may go beyond that by one vector of a bio or one chunk.
    pub(super) fn write(
        &mut self,
        platform: &P,
        payload: &mut impl Payload<P>,
        capacity: usize,
        may_share: bool,
    ) {
        let mut sharing = may_share && self.extents.back_mut().is_some_and(|last| last.is_shared());
        while payload.remaining() > 0
            && self.len() < capacity
            && self.extents.reserve(platform, self.extents.len() + 1)
        {
            sharing |= may_share && payload.remaining() >= WORTH_SHARING;
            let run = if sharing { payload.shareable() } else { 0 };
            if let Some(fragment) = (run >= BLOCK).then(|| payload.share(run)).flatten() {
                self.append(run, Source::Shared(fragment));
                continue;
            }
            // If only this short run is in the way of sharing, copy no more than the run.
            let len = if run > 0 { run } else { payload.remaining() };
            if self.copy(platform, payload, len).is_none() {
                break;
            }
        }
    }

    /// The offset of the first byte from `offset` on that lies in DRBD's pages.
    pub(super) fn first_page(&self, offset: u64) -> Option<u64> {
        let mut extents = self.extents.iter_from(self.place_of(offset));
        Some(extents.find(|extent| extent.is_shared())?.start.max(offset))
    }

    /// Ends the stream before [`Self::first_page`]. Nothing may be written afterwards.
    pub(super) fn end_before_pages(&mut self, offset: u64) {
        self.end = self
            .first_page(offset)
            .map_or(self.end, |page| page.min(self.end));
    }

    /// Frees the memory that the outbox has gained and does not use.
    pub(super) fn shrink(&mut self, platform: &P) {
        while !self.kept.is_empty() {
            P::pop(&mut self.kept);
        }
        self.extents.shrink(platform);
        self.chunks.shrink(platform);
    }

    fn append(&mut self, len: usize, source: Source<P>) {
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
    fn copy(&mut self, platform: &P, payload: &mut impl Payload<P>, len: usize) -> Option<()> {
        if (self.chunks.back_mut()).is_none_or(|chunk| chunk.used == chunk.bytes.len()) {
            self.add_chunk(platform, len)?;
        }
        let number = self.first_chunk + self.chunks.len() as u64 - 1;
        let chunk = self.chunks.back_mut()?;
        let (at, len) = (chunk.used, len.min(chunk.bytes.len() - chunk.used));
        payload.read(chunk.bytes.get_mut(at..at + len)?);
        (chunk.used, chunk.end) = (at + len, self.end + len as u64);
        self.append(len, Source::Copied(number, at));
        Some(())
    }

    /// Starts a chunk for `wanted` bytes, or for as many of them as memory is available for.
    fn add_chunk(&mut self, platform: &P, wanted: usize) -> Option<()> {
        self.chunks
            .reserve(platform, self.chunks.len() + 1)
            .then_some(())?;
        let spare = P::pop(&mut self.spare);
        let own = spare.is_some();
        let largest = (wanted.next_power_of_two()).clamp(LARGEST_CHUNK / 4, LARGEST_CHUNK);
        let bytes = spare.or_else(|| P::pop(&mut self.kept)).or_else(|| {
            let mut sizes = [largest, largest / 4, BLOCK].into_iter();
            sizes.find_map(|size| platform.bytes(size, Need::Optional).ok())
        })?;
        self.chunks.push(Chunk {
            bytes,
            used: 0,
            end: self.end,
            own,
        });
        Some(())
    }

    /// Releases all bytes before `offset`. Returns whether any of them were unacknowledged so far.
    ///
    /// Their memory is reused at once, although a lane may still be sending some of them a second time.
    /// That lane then sends wrong bytes. They do no harm, because the peer skips every offset that it
    /// has acknowledged.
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
            // An own chunk has come from `spare`, so there is room for it. Another is freed if there is none.
            let unused = if chunk.own {
                &mut self.spare
            } else {
                &mut self.kept
            };
            let _ = P::push(unused, chunk.bytes);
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

    /// Cuts the longest message that starts at the unacknowledged offset `start`.
    ///
    /// ```text
    /// extents:  | header (copied) | pages (shared) | pages (shared)   | next header (copied) |
    /// message:  | lead            | fragment 1     | fragment 2 |
    ///           ^ start                                         ^ the last whole block within room
    /// ```
    pub(super) fn span(&self, start: u64, limits: Limits) -> Span {
        let mut span = Span {
            start,
            place: self.place_of(start),
            ..Span::default()
        };
        let mut fragments = limits.fragments;
        for extent in
            (self.extents.iter_from(span.place)).take_while(|extent| extent.start < self.end)
        {
            let left = (extent.end() - span.end()) as usize;
            // The link copies a lead, so that needs no fragment.
            let is_lead =
                span.len == 0 && !extent.is_shared() && (left <= MAX_LEAD || fragments == 0);
            if is_lead {
                span.lead = left.min(MAX_LEAD).min(limits.room);
                span.len = span.lead;
            } else if fragments > 0 {
                let len = span.bulk_from(extent.is_shared(), left, limits);
                span.len += len;
                span.has_pages |= extent.is_shared() && len > 0;
                fragments -= 1;
            } else if span.has_pages && extent.is_shared() && !limits.saves_messages {
                span.end_with_a_segment();
            }
            if span.end() < extent.end() {
                break;
            }
        }
        span
    }

    fn chunk(&self, number: u64) -> Option<&P::Bytes> {
        let place = number.checked_sub(self.first_chunk)?;
        Some(&self.chunks.get(place as usize)?.bytes)
    }

    /// The bytes of a message's lead.
    pub(super) fn lead(&self, span: &Span) -> &[u8] {
        let find = || {
            let extent = self.extents.get(span.place)?;
            let Source::Copied(number, at) = extent.source else {
                return None;
            };
            let at = at + (span.start - extent.start) as usize;
            self.chunk(number)?.get(at..at + span.lead)
        };
        find().unwrap_or_default()
    }

    /// The fragments of a message's bulk.
    pub(super) fn bulk(&self, span: Span) -> impl Iterator<Item = Result<P::Fragment, Errno>> + '_ {
        let (start, end) = (span.start + span.lead as u64, span.end());
        self.extents
            .iter_from(span.place)
            .take_while(move |extent| extent.start < end)
            .filter(move |extent| start < end && extent.end() > start)
            .filter_map(move |extent| {
                let within = |offset: u64| offset.saturating_sub(extent.start) as usize;
                let (from, to) = (within(start), within(end).min(extent.len));
                Some(match &extent.source {
                    Source::Shared(fragment) => P::slice(fragment, from..to),
                    Source::Copied(number, at) => {
                        P::share(self.chunk(*number)?, at + from..at + to)
                    }
                })
            })
    }

    /// Notes that a message has been staged.
    pub(super) fn note_sent(&mut self, span: &Span) {
        self.sent = self.sent.max(span.end());
    }
}
