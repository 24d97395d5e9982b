// SPDX-License-Identifier: GPL-2.0-only

//! The receive queue and its buffers.
//!
//! A buffer's pages are with the caller, in a `Buffer`, or with the queue, from the moment it is
//! handed in until its completion. Its mappings are always with the queue, and have their own page
//! references. So the reaper can unmap a buffer that the caller holds, or has dropped or forgotten.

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
use crate::{
    c,
    counts::{
        Counted,
        BUFFERS, //
    }, //
};
use kernel::{
    alloc::Flags,
    dma::DataDirection,
    error::to_result,
    prelude::*, //
};
use support::{
    collect,
    fault::{
        self,
        Site, //
    },
    gfp,
    Deque,
    Page,
    Thread, //
};

/// The work request id of every receive. Sends have even ones.
pub(crate) const WR_ID: u64 = 1;

/// # Invariants
///
/// Once a queue has mapped these pages, and for as long as it can be posted to, its entry `slot` holds the
/// mappings of exactly these pages.
pub(crate) struct Pages {
    slot: u16,
    pages: KVec<Page>,
}

/// What a new buffer needs, allocated before the queue is locked.
///
/// A queue has a place for every buffer that it may get, and an idle one has few buffers. So the places
/// hold only pointers.
pub(crate) struct Unmapped(KBox<Pages>, KBox<Entry>);

impl Unmapped {
    pub(crate) fn new(pages: KVec<Page>, flags: Flags) -> Result<Self> {
        let entry = Entry {
            mappings: KVec::with_capacity(pages.len(), flags)?,
            filled: 0,
            _counted: Counted::new(&BUFFERS),
        };
        let pages = Pages { slot: 0, pages };
        Ok(Self(KBox::new(pages, flags)?, KBox::new(entry, flags)?))
    }
}

impl Pages {
    pub(crate) fn all(&self) -> &[Page] {
        &self.pages
    }

    /// Swaps one of the pages with `page`. `queue` is the one that has mapped them, unless that is gone.
    pub(crate) fn exchange(
        &mut self,
        queue: Option<&mut ReceiveQueue>,
        index: usize,
        page: &mut Page,
    ) -> Result {
        let ours = self.pages.get_mut(index);
        let ours = ours
            .filter(|ours| ours.size() == page.size())
            .ok_or(EINVAL)?;
        if let Some(queue) = queue {
            queue.remap(self.slot, index, page)?;
        }
        // INVARIANT: The entry has just been changed to match.
        core::mem::swap(ours, page);
        Ok(())
    }
}

/// A message that the owner has not yet collected.
pub(crate) struct Arrival {
    pub(crate) pages: KBox<Pages>,
    pub(crate) len: usize,
    pub(crate) immediate: Option<u32>,
}

struct Entry {
    mappings: KVec<Mapping>,
    /// How many bytes the CPU has been given.
    filled: usize,
    _counted: Counted,
}

impl Entry {
    fn at(entries: &mut [Option<KBox<Self>>], slot: u16) -> Option<&mut Self> {
        entries.get_mut(usize::from(slot))?.as_deref_mut()
    }

    /// The mappings that hold those bytes, and how many each does.
    fn used(&self) -> impl Iterator<Item = (&Mapping, usize)> {
        self.mappings.iter().scan(self.filled, |left, mapping| {
            let size = mapping.size().min(*left);
            *left -= size;
            (size > 0).then_some((mapping, size))
        })
    }
}

/// # Invariants
///
/// - `queued` holds the pages of every posted or staged request, in order, and the last
///   `chain.len()` of them are the staged ones. `segments` has their segments.
/// - There are at most `cap.max_recv_wr` entries, so the device's queue cannot overflow.
/// - `free` lists the slots that have no entry.
pub(crate) struct ReceiveQueue {
    mapper: Mapper,
    cap: QpCap,
    entries: KVVec<Option<KBox<Entry>>>,
    free: KVVec<u16>,
    queued: Deque<KBox<Pages>>,
    chain: KVec<c::ib_recv_wr>,
    segments: KVVec<c::ib_sge>,
}

impl ReceiveQueue {
    pub(crate) fn new(thread: Thread, mapper: Mapper, cap: QpCap) -> Result<Self> {
        let mut slots = 0..=u16::MAX;
        Ok(Self {
            mapper,
            cap,
            entries: collect(thread, cap.max_recv_wr, || Ok(None))?,
            free: collect(thread, cap.max_recv_wr, || slots.next().ok_or(EINVAL))?,
            queued: Deque::new(thread, cap.max_recv_wr)?,
            chain: KVec::with_capacity(CHAIN, gfp(thread)?)?,
            segments: KVVec::with_capacity(CHAIN * cap.max_recv_sge, gfp(thread)?)?,
        })
    }

    pub(crate) fn chain_is_full(&self) -> bool {
        self.chain.len() >= CHAIN
    }

    /// Whether the device has returned every buffer that it was given.
    pub(crate) fn is_drained(&self) -> bool {
        self.queued.len() == self.chain.len()
    }

    /// Makes a buffer of this queue.
    pub(crate) fn map(&mut self, Unmapped(mut pages, mut entry): Unmapped) -> Result<KBox<Pages>> {
        if !(1..=self.cap.max_recv_sge).contains(&pages.all().len()) {
            return Err(EINVAL);
        }
        for page in pages.all() {
            entry.mappings.push_within_capacity(self.map_page(page)?)?;
        }
        pages.slot = self.free.pop().ok_or(EINVAL)?;
        let place = self.entries.get_mut(usize::from(pages.slot));
        *place.ok_or(EINVAL)? = Some(entry);
        Ok(pages)
    }

    /// Frees a buffer of this queue.
    pub(crate) fn unmap(&mut self, pages: KBox<Pages>) {
        if let Some(entry) = self.entries.get_mut(usize::from(pages.slot)) {
            *entry = None;
            // There is room for every slot.
            let _ = self.free.push_within_capacity(pages.slot);
        }
    }

    fn map_page(&self, page: &Page) -> Result<Mapping> {
        self.mapper
            .map(page.share(0..page.size())?, DataDirection::FromDevice)
    }

    fn remap(&mut self, slot: u16, index: usize, page: &Page) -> Result {
        let mapping = self.map_page(page)?;
        let entry = Entry::at(&mut self.entries, slot).ok_or(EINVAL)?;
        *entry.mappings.get_mut(index).ok_or(EINVAL)? = mapping;
        Ok(())
    }

    /// Stages a buffer of this queue. After an error the queue must not be posted to again.
    pub(crate) fn push(&mut self, pages: KBox<Pages>) -> Result {
        let entry = Entry::at(&mut self.entries, pages.slot).ok_or(EINVAL)?;
        for (mapping, size) in entry.used() {
            mapping.give_to_device(0, size);
        }
        entry.filled = 0;
        for mapping in &entry.mappings {
            self.segments
                .push_within_capacity(mapping.segment(0, mapping.size()))?;
        }
        let mut request = c::ib_recv_wr::default();
        request.__bindgen_anon_1.wr_id = WR_ID;
        request.num_sge = entry.mappings.len() as c_int;
        self.chain.push_within_capacity(request)?;
        self.queued.push(pages).map_err(|_| ENOSPC)
    }

    /// Posts what is staged, with one doorbell.
    ///
    /// # Safety
    ///
    /// `qp` must be the queue pair that this queue was made for, and be destroyed before it.
    pub(crate) unsafe fn post(&mut self, qp: *mut c::ib_qp) -> Result {
        if self.chain.is_empty() {
            return Ok(());
        }
        let mut next = core::ptr::null_mut();
        let mut segment = self.segments.as_mut_ptr_range().end;
        for request in self.chain.iter_mut().rev() {
            segment = segment.wrapping_sub(request.num_sge as usize);
            (request.sg_list, request.next) = (segment, next);
            next = request;
        }
        fault::point(Site::Post)?;
        let mut bad = core::ptr::null();
        // SAFETY: The requests and their segments are valid during the call. The pages that they
        // name are in `queued`, where nobody can read them, until they complete or `qp` is gone.
        let result = to_result(unsafe { c::shim_ib_post_recv(qp, next, &mut bad) });
        // Part of a refused chain may be posted, so all of it has to count as such.
        self.chain.clear();
        self.segments.clear();
        result
    }

    /// Takes back the oldest posted buffer, into which the device has written `len` bytes.
    pub(crate) fn complete(&mut self, len: usize) -> Option<KBox<Pages>> {
        if self.is_drained() {
            return None;
        }
        let pages = self.queued.pop()?;
        let entry = Entry::at(&mut self.entries, pages.slot)?;
        entry.filled = len;
        for (mapping, size) in entry.used() {
            mapping.give_to_cpu(size);
        }
        Some(pages)
    }
}
