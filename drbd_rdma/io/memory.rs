// SPDX-License-Identifier: GPL-2.0-only

//! The kernel's memory, behind the trait [`Platform`].

use super::{
    allocation::Allocator,
    link::{
        Buffer,
        Link, //
    }, //
};
use crate::{
    budget::Charge,
    error::to_proto, //
};
use core::ops::{
    Deref,
    DerefMut,
    Range, //
};
use kernel::{
    page::PAGE_SIZE,
    prelude::*, //
};
use proto::{
    Errno,
    Modelled,
    Need,
    Platform, //
};
use support::{
    Fragment,
    Node,
    Page, //
};

/// Memory that a session writes to.
pub(crate) enum Bytes {
    /// These are few enough for a link to copy.
    Small(KVec<u8>),
    /// This many at the start of a page, which a device can be given.
    Paged {
        page: Page,
        len: usize,
        _charge: Charge,
    },
}

impl Bytes {
    fn new(len: usize, need: Need) -> Result<Self> {
        let allocator = Allocator::for_need(need)?;
        if len <= proto::SMALL {
            return Ok(Self::Small(KVec::from_elem(0, len, allocator.flags()?)?));
        }
        Ok(Self::Paged {
            _charge: Charge::new(len.max(PAGE_SIZE), need)?,
            page: allocator.page(len, Node::ANY)?,
            len,
        })
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Small(bytes) => bytes,
            Self::Paged { page, len, .. } => page.bytes().get(..*len).unwrap_or_default(),
        }
    }
}

impl DerefMut for Bytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Small(bytes) => bytes,
            Self::Paged { page, len, .. } => page.bytes_mut().get_mut(..*len).unwrap_or_default(),
        }
    }
}

/// A session's vector.
pub(crate) enum Items<T> {
    /// It may be too large to be contiguous.
    Essential(KVVec<T>),
    /// It has been made under the session's lock, where `vmalloc` is forbidden.
    AtHand(KVec<T>),
}

impl<T> Deref for Items<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::Essential(items) => items,
            Self::AtHand(items) => items,
        }
    }
}

impl<T> DerefMut for Items<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        match self {
            Self::Essential(items) => items,
            Self::AtHand(items) => items,
        }
    }
}

/// The [`Platform`] that the module runs on.
#[derive(Clone)]
pub(crate) struct Kernel;

impl Platform for Kernel {
    type Box<T: Modelled> = KBox<T>;
    type Vec<T: Modelled> = Items<T>;
    type Bytes = Bytes;
    type Fragment = Fragment;
    type Buffer = Buffer;
    type Link = Link;

    fn boxed<T: Modelled>(&self, value: T) -> Result<KBox<T>, Errno> {
        let flags = Allocator::for_need(Need::Essential).and_then(Allocator::flags);
        KBox::new(value, flags.map_err(to_proto)?).map_err(to_proto)
    }

    fn vec<T: Modelled>(&self, capacity: usize, need: Need) -> Result<Items<T>, Errno> {
        let flags = Allocator::for_need(need)
            .and_then(Allocator::flags)
            .map_err(to_proto)?;
        match need {
            Need::Essential => KVVec::with_capacity(capacity, flags).map(Items::Essential),
            Need::Optional | Need::Smaller => {
                KVec::with_capacity(capacity, flags).map(Items::AtHand)
            }
        }
        .map_err(to_proto)
    }

    fn push<T: Modelled>(vec: &mut Items<T>, item: T) -> Result<(), Errno> {
        match vec {
            Items::Essential(items) => items.push_within_capacity(item),
            Items::AtHand(items) => items.push_within_capacity(item),
        }
        .map_err(to_proto)
    }

    fn pop<T: Modelled>(vec: &mut Items<T>) -> Option<T> {
        match vec {
            Items::Essential(items) => items.pop(),
            Items::AtHand(items) => items.pop(),
        }
    }

    fn bytes(&self, len: usize, need: Need) -> Result<Bytes, Errno> {
        Bytes::new(len, need).map_err(to_proto)
    }

    fn share(bytes: &Bytes, range: Range<usize>) -> Result<Fragment, Errno> {
        match bytes {
            Bytes::Small(_) => Err(EINVAL),
            Bytes::Paged { page, .. } => page.share(range),
        }
        .map_err(to_proto)
    }

    fn slice(fragment: &Fragment, range: Range<usize>) -> Result<Fragment, Errno> {
        fragment.slice(range).map_err(to_proto)
    }

    fn size(buffer: &Buffer) -> usize {
        buffer.size()
    }

    fn segments(buffer: &Buffer) -> usize {
        buffer.mapped.page_sizes().len()
    }

    fn contents(buffer: &Buffer, segment: usize) -> &[u8] {
        buffer.mapped.page(segment).unwrap_or_default()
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
