// SPDX-License-Identifier: GPL-2.0-only

//! The bytes that come with a step of the handshake.

use core::ops::Deref;

/// A copy of the private data of a request, reply or reject, with any padding that it came with.
///
/// It dereferences to its bytes.
#[derive(Clone, Copy)]
pub struct PrivateData {
    bytes: [u8; u8::MAX as usize],
    len: u8,
}

impl PrivateData {
    pub(crate) fn new(data: &[u8]) -> Self {
        Self {
            bytes: core::array::from_fn(|at| data.get(at).copied().unwrap_or(0)),
            len: data.len().try_into().unwrap_or(u8::MAX),
        }
    }
}

impl Default for PrivateData {
    fn default() -> Self {
        Self::new(&[])
    }
}

impl Deref for PrivateData {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.bytes.get(..self.len.into()).unwrap_or_default()
    }
}
