// SPDX-License-Identifier: GPL-2.0-only

//! The host's memory, as a session takes it.
//!
//! The model checker copies and hashes a whole session for each step, so copies are made lazily.

use super::queue_pair::{Buffer, QueuePair};
use proto::{Errno, Modelled, Need, Payload, Platform, BLOCK};
use std::{
    cell::Cell,
    fmt,
    hash::{Hash, Hasher},
    ops::{Deref, DerefMut, Range},
    sync::{Arc, LazyLock},
};

const ENOMEM: Errno = Errno(-12);
const ENOSPC: Errno = Errno(-28);

/// A prime, so that the blocks of a stream differ.
const PERIOD: usize = 65521;

/// The bytes that every stream has at `offset`. There are at most 1 MiB of them.
pub fn pattern(offset: usize, len: usize) -> &'static [u8] {
    static TABLE: LazyLock<Vec<u8>> = LazyLock::new(|| {
        (0..PERIOD + (1 << 20))
            .map(|at| (at % PERIOD % 251) as u8)
            .collect()
    });
    &TABLE[offset % PERIOD..][..len]
}

thread_local! {
    /// The largest allocation that is to be had without a wait.
    pub static AT_HAND: Cell<usize> = const { Cell::new(usize::MAX) };
    /// What the module would have charged for the bytes that have been allocated.
    pub static CHARGED: Cell<usize> = const { Cell::new(0) };
    /// The module has reached its limit on memory.
    pub static AT_THE_LIMIT: Cell<bool> = const { Cell::new(false) };
    /// The allocation with this number fails, whatever its need. The next one has the number 1, and
    /// 0 means that none fails.
    pub static FAILING_ALLOCATION: Cell<usize> = const { Cell::new(0) };
}

pub fn allocate(size: usize, need: Need) -> Result<(), Errno> {
    let countdown = FAILING_ALLOCATION.replace(FAILING_ALLOCATION.get().saturating_sub(1));
    (countdown != 1 && (need == Need::Essential || size <= AT_HAND.get()))
        .then_some(())
        .ok_or(ENOMEM)
}

/// A vector of fixed capacity.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct List<T> {
    items: Arc<Vec<T>>,
    capacity: usize,
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<T: Clone> DerefMut for List<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        Arc::make_mut(&mut self.items).as_mut_slice()
    }
}

/// Memory that starts out dirty.
#[derive(Clone, PartialEq, Eq)]
pub struct Bytes {
    written: Option<Arc<Vec<u8>>>,
    len: usize,
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        static DIRT: [u8; 1 << 17] = [0xa5; 1 << 17];
        self.written
            .as_ref()
            .map_or(&DIRT[..self.len], |bytes| bytes)
    }
}

impl DerefMut for Bytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        let bytes = self.written.take().unwrap_or_else(|| self.to_vec().into());
        Arc::make_mut(self.written.insert(bytes)).as_mut_slice()
    }
}

/// Contents do not tell states apart: those that matter follow from a message's number, and the
/// rest are left over from earlier messages.
impl Hash for Bytes {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.len)
    }
}

/// A part of a message.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Fragment {
    /// This range of the pattern.
    Shared(Range<usize>),
    Copied(Bytes, Range<usize>),
}

impl Fragment {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Shared(range) => pattern(range.start, range.len()),
            Self::Copied(bytes, range) => &bytes[range.clone()],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Host;

impl Platform for Host {
    type Box<T: Modelled> = Box<T>;
    type Vec<T: Modelled> = List<T>;
    type Bytes = Bytes;
    type Fragment = Fragment;
    type Buffer = Buffer;
    type Link = QueuePair;

    fn boxed<T: Modelled>(&self, value: T) -> Result<Box<T>, Errno> {
        allocate(size_of::<T>(), Need::Essential).map(|()| Box::new(value))
    }

    fn vec<T: Modelled>(&self, capacity: usize, need: Need) -> Result<List<T>, Errno> {
        allocate(capacity * size_of::<T>(), need)?;
        let items = Arc::default();
        Ok(List { items, capacity })
    }

    fn push<T: Modelled>(list: &mut List<T>, item: T) -> Result<(), Errno> {
        let room = list.len() < list.capacity;
        room.then(|| Arc::make_mut(&mut list.items).push(item))
            .ok_or(ENOSPC)
    }

    fn pop<T: Modelled>(list: &mut List<T>) -> Option<T> {
        Arc::make_mut(&mut list.items).pop()
    }

    fn bytes(&self, len: usize, need: Need) -> Result<Bytes, Errno> {
        allocate(len, need)?;
        if len > proto::SMALL {
            CHARGED.set(CHARGED.get() + len.max(BLOCK));
        }
        Ok(Bytes { written: None, len })
    }

    fn share(bytes: &Bytes, range: Range<usize>) -> Result<Fragment, Errno> {
        assert!(bytes.len > proto::SMALL, "small bytes cannot be shared");
        assert!(!range.is_empty());
        Ok(Fragment::Copied(bytes.clone(), range))
    }

    fn slice(fragment: &Fragment, part: Range<usize>) -> Result<Fragment, Errno> {
        let mut fragment = fragment.clone();
        let (Fragment::Shared(range) | Fragment::Copied(_, range)) = &mut fragment;
        assert!(!part.is_empty() && part.end <= range.len());
        *range = range.start + part.start..range.start + part.end;
        Ok(fragment)
    }

    fn size(buffer: &Buffer) -> usize {
        buffer.size
    }

    fn segments(buffer: &Buffer) -> usize {
        buffer.segments.len()
    }

    /// They end where the message does, so that reading beyond that is caught.
    fn contents(buffer: &Buffer, segment: usize) -> &[u8] {
        let body = &buffer.packet.body;
        let start = |index| (buffer.segments.iter().take(index).sum::<usize>()).min(body.len());
        &body[start(segment)..start(segment + 1)]
    }
}

/// One of DRBD's sends: a stretch of the pattern.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Write {
    pub offset: usize,
    pub remaining: usize,
    /// Its blocks have to be copied.
    pub unaligned: bool,
    /// They lie in folios of `BLOCK << order`.
    pub order: u8,
    /// Another follows at once.
    pub more: bool,
}

impl Write {
    /// Consumes `len` bytes, and returns their offset.
    pub fn advance(&mut self, len: usize) -> usize {
        self.remaining -= len;
        self.offset += len;
        self.offset - len
    }
}

impl Payload<Host> for Write {
    fn remaining(&self) -> usize {
        self.remaining
    }

    fn shareable(&self) -> usize {
        usize::from(!self.unaligned) * self.remaining.min(BLOCK << self.order)
    }

    fn share(&mut self, len: usize) -> Option<Fragment> {
        (len <= self.shareable()).then(|| Fragment::Shared(self.advance(len)..self.offset))
    }

    fn read(&mut self, out: &mut [u8]) {
        assert!(!out.is_empty(), "room for nothing");
        out.copy_from_slice(pattern(self.advance(out.len()), out.len()));
    }
}
