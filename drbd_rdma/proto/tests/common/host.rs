// SPDX-License-Identifier: GPL-2.0-only

//! The host's memory, as a session takes it.
//!
//! The model checker copies and hashes a whole session for each step, so copies are made lazily.

use super::queue_pair::{Buffer, QueuePair};
use proto::{Driver, Errno, Modelled, Payload, BLOCK};
use std::{
    fmt,
    hash::{Hash, Hasher},
    ops::{Deref, DerefMut},
    sync::{Arc, LazyLock},
};

const ENOSPC: Errno = Errno(-28);

/// A prime, so that the blocks of a stream differ.
const PERIOD: usize = 65521;

/// The bytes that every stream has at `offset`. There are at most 64 KiB of them.
pub fn pattern(offset: usize, len: usize) -> &'static [u8] {
    static TABLE: LazyLock<Vec<u8>> = LazyLock::new(|| {
        (0..PERIOD + (1 << 16))
            .map(|at| (at % PERIOD % 251) as u8)
            .collect()
    });
    &TABLE[offset % PERIOD..][..len]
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
        static DIRT: [u8; 1 << 16] = [0xa5; 1 << 16];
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

/// Up to a block of a message.
#[derive(Clone, PartialEq, Eq)]
pub enum Fragment {
    /// A block of the pattern, from this offset.
    Shared(usize),
    Copied(Arc<[u8]>),
}

impl Fragment {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Shared(offset) => pattern(*offset, BLOCK),
            Self::Copied(bytes) => bytes,
        }
    }

    /// What tells it from others: its length, and enough of its end to hold a grant or credits.
    fn summary(&self) -> (usize, &[u8]) {
        let bytes = self.bytes();
        (bytes.len(), &bytes[bytes.len().saturating_sub(16)..])
    }
}

impl Hash for Fragment {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.summary().hash(state);
    }
}

impl fmt::Debug for Fragment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.summary().fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Host;

impl Driver for Host {
    type Box<T: Modelled> = Box<T>;
    type Vec<T: Modelled> = List<T>;
    type Bytes = Bytes;
    type Fragment = Fragment;
    type Buffer = Buffer;
    type Link = QueuePair;

    fn boxed<T: Modelled>(&self, value: T) -> Result<Box<T>, Errno> {
        Ok(Box::new(value))
    }

    fn vec<T: Modelled>(&self, capacity: usize) -> Result<List<T>, Errno> {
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

    fn bytes(&self, len: usize) -> Result<Bytes, Errno> {
        Ok(Bytes { written: None, len })
    }

    fn share(bytes: &Bytes, len: usize) -> Result<Fragment, Errno> {
        assert!(bytes.len > proto::SMALL, "small bytes cannot be shared");
        Ok(Fragment::Copied(bytes[..len].into()))
    }

    fn page(buffer: &Buffer, index: usize) -> Option<&[u8]> {
        buffer.page(index)
    }
}

/// One of DRBD's sends: a stretch of the pattern.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Write {
    pub offset: usize,
    pub remaining: usize,
    /// Its blocks have to be copied.
    pub unaligned: bool,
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

    fn share(&mut self, len: usize) -> Option<Fragment> {
        assert_eq!(len, BLOCK);
        (!self.unaligned).then(|| Fragment::Shared(self.advance(len)))
    }

    fn read(&mut self, out: &mut [u8]) {
        assert!(!out.is_empty(), "room for nothing");
        out.copy_from_slice(pattern(self.advance(out.len()), out.len()));
    }
}
