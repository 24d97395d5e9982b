// SPDX-License-Identifier: GPL-2.0-only

//! DMA mappings. They never leave this crate, so none can outlive its device.

use crate::c;
use kernel::{
    bindings::DMA_ATTR_SKIP_CPU_SYNC,
    dma::DataDirection,
    error::to_result,
    prelude::*, //
};
use support::{
    fault::{
        self,
        Site, //
    },
    Fragment, //
};

/// Makes mappings for one queue pair.
///
/// # Invariants
///
/// `device` outlives this and every mapping that it makes.
#[derive(Clone, Copy)]
pub(crate) struct Mapper {
    device: *mut c::ib_device,
    lkey: u32,
}

impl Mapper {
    /// # Safety
    ///
    /// `pd` must be valid, and its device must outlive the mapper, its copies and their mappings.
    pub(crate) unsafe fn new(pd: *mut c::ib_pd) -> Self {
        // SAFETY: The caller vouches for `pd`, and these fields are constant.
        let (device, lkey) = unsafe { ((*pd).device, (*pd).local_dma_lkey) };
        Self { device, lkey }
    }

    /// Maps a fragment, which then belongs to the device. A shortage of addresses gives `ENOMEM`.
    pub(crate) fn map(self, fragment: Fragment, direction: DataDirection) -> Result<Mapping> {
        fault::point(Site::Mapping)?;
        let direction = match direction {
            // The DMA core has a `BUG_ON` for this one.
            DataDirection::None => return Err(EINVAL),
            valid => valid as c::dma_data_direction,
        };
        let (page, offset, size) = (fragment.page(), fragment.offset(), fragment.size());
        // SAFETY: The device is valid, and a fragment is a range within a live folio.
        let address = unsafe {
            let address = c::shim_ib_dma_map_page(self.device, page, offset, size, direction);
            to_result(c::shim_ib_dma_mapping_error(self.device, address)).map(|()| address)
        }?;
        Ok(Mapping {
            mapper: self,
            address,
            direction,
            fragment,
            #[cfg(testing)]
            _counted: crate::counts::Counted::new(&crate::counts::MAPPINGS),
        })
    }
}

/// A fragment that is mapped until this is dropped, and whose page lives at least as long.
pub(crate) struct Mapping {
    mapper: Mapper,
    address: u64,
    direction: c::dma_data_direction,
    fragment: Fragment,
    #[cfg(testing)]
    _counted: crate::counts::Counted,
}

impl Mapping {
    pub(crate) fn size(&self) -> usize {
        self.fragment.size()
    }

    /// Whether the device sees what the CPU writes only after [`Self::give_to_device`].
    pub(crate) fn needs_sync(&self) -> bool {
        // SAFETY: The device is valid, and this is the address of a live mapping of it.
        unsafe { c::shim_ib_dma_need_sync(self.mapper.device, self.address) }
    }

    /// Where `part` starts in the mapping, if the mapping covers all of it.
    pub(crate) fn offset_of(&self, part: &Fragment) -> Option<usize> {
        let offset = part.offset().checked_sub(self.fragment.offset())?;
        (part.page() == self.fragment.page() && offset + part.size() <= self.size())
            .then_some(offset)
    }

    /// The segment for as much of `size` bytes from `offset` as the mapping covers.
    pub(crate) fn segment(&self, offset: usize, size: usize) -> c::ib_sge {
        let offset = offset.min(self.size());
        c::ib_sge {
            addr: self.address + offset as u64,
            length: size.min(self.size() - offset) as u32,
            lkey: self.mapper.lkey,
        }
    }

    /// Makes what the device has written to the first `size` bytes visible to the CPU.
    pub(crate) fn give_to_cpu(&self, size: usize) {
        let (device, size) = (self.mapper.device, size.min(self.size()));
        // SAFETY: The range lies within a live mapping of this device and direction.
        unsafe { c::shim_ib_dma_sync_single_for_cpu(device, self.address, size, self.direction) }
    }

    /// Gives a range that the CPU has used back to the device, and returns its segment.
    pub(crate) fn give_to_device(&self, offset: usize, size: usize) -> c::ib_sge {
        let segment = self.segment(offset, size);
        let (device, size) = (self.mapper.device, segment.length as usize);
        // SAFETY: The range lies within a live mapping of this device and direction.
        unsafe {
            c::shim_ib_dma_sync_single_for_device(device, segment.addr, size, self.direction)
        };
        segment
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let (device, direction) = (self.mapper.device, self.direction);
        // A caller may be reading a received page right now, so unmapping must not write to it, as
        // a bounce buffer would. `ib_dma_unmap_page` has no way to say so.
        let attrs = DMA_ATTR_SKIP_CPU_SYNC as c_ulong;
        // SAFETY: The device is valid, and these are the address, size and direction of the
        // mapping. An unmap may have `DMA_ATTR_SKIP_CPU_SYNC` even if the map did not.
        unsafe {
            if !c::shim_ib_uses_virt_dma(device) {
                c::shim_dma_unmap_page_attrs(device, self.address, self.size(), direction, attrs);
            }
        }
    }
}
