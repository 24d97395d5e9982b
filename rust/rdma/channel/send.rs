// SPDX-License-Identifier: GPL-2.0-only

//! The send queue.
//!
//! A message is *staged* by `stage`, and *posted* with its neighbours by `post`. It is *completed* when
//! the device reports it or a later one. Until then the queue holds its pages and their mappings.

use super::{
    capacity::{
        QpCap,
        CHAIN, //
    },
    dma::{
        Mapper,
        Mapping, //
    }, //
};
use crate::c;
use kernel::{
    dma::DataDirection,
    error::to_result,
    page::PAGE_SIZE,
    prelude::*, //
};
use support::{
    collect,
    fault::{
        self,
        Site, //
    },
    gfp,
    gfp_at_hand,
    Fragment,
    Node,
    Page,
    Thread, //
};

/// The most bytes that a send copies: all of [`SendWr::bytes`] together.
pub const MAX_BYTES: usize = 1024;

/// How many messages can have fragments while no memory is at hand.
const SPARE_LISTS: usize = 4;

/// How many lists for a single mapping are kept for reuse. A small write needs one.
const KEPT_LISTS: usize = 16;

/// A message to send: a `struct ib_send_wr`. Its body is the fragments, followed by the bytes.
///
/// # Examples
///
/// ```
/// use rdma::{Connection, SendWr};
/// use support::{collect, Page, Thread};
///
/// /// Sends a whole page without a copy, and then four more bytes.
/// fn send_page(thread: Thread, connection: &Connection, page: &Page) -> Result {
///     let mut fragments = collect(thread, 1, || page.share(0..page.size()))?;
///     let message = SendWr {
///         fragments: Some(&mut fragments),
///         bytes: &[b"tail"],
///         ..SendWr::default()
///     };
///     connection.send(message)?.into_result()?;
///     connection.post(true)
/// }
/// ```
#[derive(Default)]
pub struct SendWr<'a> {
    /// Pages that the device reads in place. The send empties the vector, whatever its result, and keeps
    /// the pages. Do not change them until [`Polled::sent`](crate::Polled::sent) has counted the send.
    pub fragments: Option<&'a mut KVec<Fragment>>,
    /// Pieces that are copied at once. There is room for [`MAX_BYTES`] in all.
    pub bytes: &'a [&'a [u8]],
    /// Immediate data in host byte order, for `IB_WR_SEND_WITH_IMM`. iWARP has none.
    pub immediate: Option<u32>,
    /// `IB_SEND_SIGNALED`. Without it, the send's completion is only reported with that of a later send.
    pub signaled: bool,
}

/// What has become of a [`SendWr`]. In every case the connection goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "the message may not have been staged"]
pub enum Staging {
    /// The message leaves at the latest with the next [`post`](crate::Id::post).
    Staged,
    /// Not yet: the send queue is full. Try again when [`Polled::sent`](crate::Polled::sent) is not 0.
    QueueFull,
    /// Not yet: the fragments cannot be mapped now. That is common where DMA uses bounce buffers.
    CannotMap,
}

impl Staging {
    /// For a caller that will not try again: "not yet" becomes `ENOSPC` or `ENOMEM`.
    pub fn into_result(self) -> Result {
        match self {
            Self::Staged => Ok(()),
            Self::QueueFull => Err(ENOSPC),
            Self::CannotMap => Err(ENOMEM),
        }
    }
}

/// A fragment of a message, as the device reads it.
enum Part {
    Mapped(Mapping),
    /// It lies in one of the queue's lasting mappings.
    Lasting(c::ib_sge),
}

/// # Invariants
///
/// - `completed <= posted <= staged <= completed + slots.len()`. Message `n` uses slot `n % slots.len()`
///   and the bytes that go with it, and neither is touched between its staging and its completion.
/// - `chain` has a request for each message from `posted` to `staged`, and `segments` has their
///   segments, in the same order.
/// - No mapping ever leaves `lasting`.
pub(crate) struct SendQueue {
    mapper: Mapper,
    /// Each message with fragments gets its list as it is staged, so that an idle queue holds none.
    slots: KVVec<Option<KVec<Part>>>,
    /// The mappings of [`Self::keep_mapped`].
    lasting: [Option<Mapping>; 2],
    /// Empty lists, each with room for the most fragments.
    spare: KVec<KVec<Part>>,
    /// Empty lists, each with room for one fragment.
    kept: KVec<KVec<Part>>,
    /// [`MAX_BYTES`] for each slot, mapped once and for all.
    bytes: KVVec<(Mapping, Page)>,
    chain: KVec<c::ib_send_wr>,
    segments: KVVec<c::ib_sge>,
    max_segments: usize,
    /// Sends with fragments must signal. Soft-iWARP lets TCP keep the pages of any other, which
    /// could still be read after a later completion, when the slot's bytes have been reused.
    signals_fragments: bool,
    pub(crate) max_inline: usize,
    staged: u64,
    posted: u64,
    completed: u64,
}

impl SendQueue {
    pub(crate) fn new(
        thread: Thread,
        mapper: Mapper,
        cap: QpCap,
        node: Node,
        iwarp: bool,
    ) -> Result<Self> {
        let spare = collect(thread, SPARE_LISTS, || {
            Ok(KVec::with_capacity(cap.max_send_sge, gfp(thread)?)?)
        })?;
        let bytes = collect(
            thread,
            cap.max_send_wr.div_ceil(PAGE_SIZE / MAX_BYTES),
            || {
                let page = Page::with_size(thread, PAGE_SIZE, node)?;
                let mapping = mapper.map(page.share(0..PAGE_SIZE)?, DataDirection::ToDevice)?;
                Ok((mapping, page))
            },
        )?;
        Ok(Self {
            mapper,
            slots: collect(thread, cap.max_send_wr, || Ok(None))?,
            lasting: [None, None],
            spare,
            kept: KVec::with_capacity(KEPT_LISTS, gfp(thread)?)?,
            bytes,
            chain: KVec::with_capacity(CHAIN, gfp(thread)?)?,
            segments: KVVec::with_capacity(CHAIN * cap.max_send_sge, gfp(thread)?)?,
            max_segments: cap.max_send_sge,
            signals_fragments: iwarp,
            max_inline: 0,
            staged: 0,
            posted: 0,
            completed: 0,
        })
    }

    fn slot(&self, message: u64) -> usize {
        message.checked_rem(self.slots.len() as u64).unwrap_or(0) as usize
    }

    pub(crate) fn chain_is_full(&self) -> bool {
        self.chain.len() >= CHAIN
    }

    /// Stages a send. After an error the queue must not be posted to again.
    pub(crate) fn stage(&mut self, request: &mut SendWr<'_>) -> Result<Staging> {
        if self.staged - self.completed >= self.slots.len() as u64 {
            return Ok(Staging::QueueFull);
        }
        let mut signal = request.signaled;
        if let Some(fragments) = (request.fragments.as_deref_mut()).filter(|all| !all.is_empty()) {
            let Some((list, is_spare)) = self.list_for(fragments.len()) else {
                return Ok(Staging::CannotMap);
            };
            match self.map(list, fragments.drain_all()) {
                Err(ENOMEM) => return Ok(Staging::CannotMap),
                mapped => mapped?,
            }
            signal |= is_spare || self.signals_fragments;
        }
        self.push(request.immediate, request.bytes, signal)?;
        Ok(Staging::Staged)
    }

    /// An empty list for `count` mappings, if one can be had without a wait, and whether it is a spare
    /// one. A message should then signal, so that it is back soon.
    fn list_for(&mut self, count: usize) -> Option<(KVec<Part>, bool)> {
        if let Some(list) = (count == 1).then(|| self.kept.pop()).flatten() {
            return Some((list, false));
        }
        match gfp_at_hand().and_then(|flags| Ok(KVec::with_capacity(count, flags)?)) {
            Ok(list) => Some((list, false)),
            Err(_) => Some((self.spare.pop()?, true)),
        }
    }

    /// Unmaps what is in a list, and keeps that if it can replace a spare or a kept one.
    fn release(&mut self, mut list: KVec<Part>) {
        list.clear();
        if list.capacity() >= self.max_segments && self.spare.len() < SPARE_LISTS {
            let _ = self.spare.push_within_capacity(list);
        } else if list.capacity() == 1 {
            let _ = self.kept.push_within_capacity(list);
        }
    }

    /// Maps memory for as long as the queue exists.
    pub(crate) fn keep_mapped(&mut self, memory: Fragment) -> Result {
        let free = self.lasting.iter_mut().find(|place| place.is_none());
        *free.ok_or(ENOSPC)? = Some(self.mapper.map(memory, DataDirection::ToDevice)?);
        Ok(())
    }

    fn part_for(&self, fragment: Fragment) -> Result<Part> {
        for mapping in self.lasting.iter().flatten() {
            if let Some(offset) = mapping.offset_of(&fragment) {
                // Two connections can have the same mapping. The kernel's DMA checks cannot tell those
                // apart, and would warn about a needless sync.
                return Ok(Part::Lasting(match mapping.needs_sync() {
                    true => mapping.give_to_device(offset, fragment.size()),
                    false => mapping.segment(offset, fragment.size()),
                }));
            }
        }
        (self.mapper.map(fragment, DataDirection::ToDevice)).map(Part::Mapped)
    }

    /// Maps the fragments of the next message, for which there is room. A failure changes nothing.
    fn map(
        &mut self,
        mut list: KVec<Part>,
        mut fragments: impl Iterator<Item = Fragment>,
    ) -> Result {
        let result = fragments.try_for_each(|fragment| {
            list.push_within_capacity(self.part_for(fragment)?)
                .map_err(|_| E2BIG)
        });
        let slot = self.slot(self.staged);
        match result {
            Ok(()) => *self.slots.get_mut(slot).ok_or(EINVAL)? = Some(list),
            Err(_) => self.release(list),
        }
        result
    }

    /// Stages a send of what has just been mapped, if anything, and of `bytes`.
    fn push(&mut self, immediate: Option<u32>, bytes: &[&[u8]], signal: bool) -> Result {
        let first = self.segments.len();
        let list = self.slots.get(self.slot(self.staged)).ok_or(EINVAL)?;
        let parts = list.as_deref().unwrap_or_default();
        if parts.len() > self.max_segments {
            return Err(E2BIG);
        }
        for part in parts {
            self.segments.push_within_capacity(match part {
                Part::Mapped(mapping) => mapping.segment(0, mapping.size()),
                Part::Lasting(segment) => *segment,
            })?;
        }
        let has_fragments = self.segments.len() > first;
        let mut request = c::ib_send_wr {
            opcode: match immediate {
                Some(_) => c::ib_wr_opcode_IB_WR_SEND_WITH_IMM,
                None => c::ib_wr_opcode_IB_WR_SEND,
            },
            ..Default::default()
        };
        request.ex.imm_data = immediate.unwrap_or(0).to_be();
        if self.push_bytes(bytes, !has_fragments)? {
            request.send_flags = c::ib_send_flags_IB_SEND_INLINE as c_int;
        }
        let segments = self.segments.len() - first;
        request.num_sge = (segments <= self.max_segments)
            .then_some(segments as c_int)
            .ok_or(E2BIG)?;
        // Sends have even ids, to tell their completions from those of receives.
        request.__bindgen_anon_1.wr_id = self.staged << 1;
        if signal {
            request.send_flags |= c::ib_send_flags_IB_SEND_SIGNALED as c_int;
        }
        self.chain.push_within_capacity(request)?;
        self.staged += 1;
        Ok(())
    }

    /// Copies `parts` to the slot, and tells whether they are to be sent inline.
    fn push_bytes(&mut self, parts: &[&[u8]], may_inline: bool) -> Result<bool> {
        let place = self.slot(self.staged) * MAX_BYTES;
        let (mapping, page) = self.bytes.get_mut(place / PAGE_SIZE).ok_or(EINVAL)?;
        let offset = place % PAGE_SIZE;
        let room = page
            .bytes_mut()
            .get_mut(offset..offset + MAX_BYTES)
            .ok_or(EINVAL)?;
        let mut size = 0;
        for part in parts {
            room.get_mut(size..size + part.len())
                .ok_or(E2BIG)?
                .copy_from_slice(part);
            size += part.len();
        }
        if size == 0 {
            return Ok(false);
        }
        let inline = may_inline && size <= self.max_inline;
        self.segments.push_within_capacity(match inline {
            // The driver copies an inline message from its address in the kernel.
            true => c::ib_sge {
                addr: room.as_ptr() as u64,
                ..mapping.segment(offset, size)
            },
            false => mapping.give_to_device(offset, size),
        })?;
        Ok(inline)
    }

    /// Posts what is staged, with one doorbell.
    ///
    /// # Safety
    ///
    /// `qp` must be the queue pair that this queue was made for, and be destroyed before it.
    pub(crate) unsafe fn post(&mut self, qp: *mut c::ib_qp, signal_last: bool) -> Result {
        let Some(last) = self.chain.last_mut() else {
            return Ok(());
        };
        if signal_last {
            last.send_flags |= c::ib_send_flags_IB_SEND_SIGNALED as c_int;
        }
        let mut next = core::ptr::null_mut();
        let mut segment = self.segments.as_mut_ptr_range().end;
        for request in self.chain.iter_mut().rev() {
            segment = segment.wrapping_sub(request.num_sge as usize);
            // irdma takes a first segment from any list that is not null, whatever the count.
            if request.num_sge > 0 {
                request.sg_list = segment;
            }
            request.next = next;
            next = request;
        }
        fault::point(Site::Post)?;
        let mut bad = core::ptr::null();
        // SAFETY: The requests and their segments are valid during the call. By the invariants,
        // the memory that they name stays mapped until they have completed or `qp` is gone.
        to_result(unsafe { c::shim_ib_post_send(qp, next, &mut bad) })?;
        self.posted = self.staged;
        self.chain.clear();
        self.segments.clear();
        Ok(())
    }

    /// Completes the message with this work request id and all before it, and counts them.
    pub(crate) fn complete(&mut self, wr_id: u64) -> usize {
        let first = self.completed;
        // A chain that was refused half-way is not counted as posted, and so stays until the end.
        while self.completed <= wr_id >> 1 && self.completed < self.posted {
            let slot = self.slot(self.completed);
            if let Some(list) = self.slots.get_mut(slot).and_then(Option::take) {
                self.release(list);
            }
            self.completed += 1;
        }
        (self.completed - first) as usize
    }
}
