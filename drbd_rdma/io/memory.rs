// SPDX-License-Identifier: GPL-2.0-only

//! The kernel's memory, as the protocol takes it.

use super::link::{
    allocate,
    Link, //
};
use crate::error::to_proto;
use core::ops::{
    Deref,
    DerefMut,
    Range, //
};
use kernel::{
    alloc::Flags,
    prelude::*, //
};
use proto::{
    Driver,
    Errno,
    Modelled,
    Need, //
};
use rdma::Buffer;
use support::{
    gfp,
    gfp_at_hand,
    Fragment,
    Page, //
};

fn flags(need: Need) -> Result<Flags> {
    match need {
        Need::Essential => gfp(),
        Need::Optional => gfp_at_hand(),
    }
}

/// Memory that a session writes to.
pub(crate) enum Bytes {
    /// These are few enough for a link to copy.
    Small(KVec<u8>),
    /// This many at the start of a page, which a device can be given.
    Paged(Page, usize),
}

impl Bytes {
    fn new(len: usize, need: Need) -> Result<Self> {
        match len {
            ..=proto::SMALL => Ok(Self::Small(KVec::from_elem(0, len, flags(need)?)?)),
            _ => Ok(Self::Paged(allocate(len, need)?, len)),
        }
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Small(bytes) => bytes,
            Self::Paged(page, len) => page.bytes().get(..*len).unwrap_or_default(),
        }
    }
}

impl DerefMut for Bytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Small(bytes) => bytes,
            Self::Paged(page, len) => page.bytes_mut().get_mut(..*len).unwrap_or_default(),
        }
    }
}

/// The [`Driver`] that the module runs on.
#[derive(Clone)]
pub(crate) struct Kernel;

impl Driver for Kernel {
    type Box<T: Modelled> = KBox<T>;
    type Vec<T: Modelled> = KVVec<T>;
    type Bytes = Bytes;
    type Fragment = Fragment;
    type Buffer = Buffer;
    type Link = Link;

    fn boxed<T: Modelled>(&self, value: T) -> Result<KBox<T>, Errno> {
        KBox::new(value, gfp().map_err(to_proto)?).map_err(to_proto)
    }

    fn vec<T: Modelled>(&self, capacity: usize, need: Need) -> Result<KVVec<T>, Errno> {
        KVVec::with_capacity(capacity, flags(need).map_err(to_proto)?).map_err(to_proto)
    }

    fn push<T: Modelled>(vec: &mut KVVec<T>, item: T) -> Result<(), Errno> {
        vec.push_within_capacity(item).map_err(to_proto)
    }

    fn pop<T: Modelled>(vec: &mut KVVec<T>) -> Option<T> {
        vec.pop()
    }

    fn bytes(&self, len: usize, need: Need) -> Result<Bytes, Errno> {
        Bytes::new(len, need).map_err(to_proto)
    }

    fn share(bytes: &Bytes, range: Range<usize>) -> Result<Fragment, Errno> {
        match bytes {
            Bytes::Small(_) => Err(EINVAL),
            Bytes::Paged(page, _) => page.share(range),
        }
        .map_err(to_proto)
    }

    fn slice(fragment: &Fragment, range: Range<usize>) -> Result<Fragment, Errno> {
        fragment.slice(range).map_err(to_proto)
    }

    fn size(buffer: &Buffer) -> usize {
        Self::contents(buffer).len()
    }

    fn contents(buffer: &Buffer) -> &[u8] {
        buffer.page(0).unwrap_or_default()
    }
}

impl proto::Payload<Kernel> for drbd::Payload<'_> {
    fn remaining(&self) -> usize {
        self.remaining()
    }

    fn shareable(&self) -> usize {
        self.shareable()
    }

    fn share(&mut self, len: usize) -> Option<Fragment> {
        self.share(len)
    }

    fn read(&mut self, out: &mut [u8]) {
        self.read(out);
    }
}
