// SPDX-License-Identifier: GPL-2.0-only

//! The formats on the wire. All numbers are big-endian.
//!
//! Everything that is decoded here comes from a peer, so every decoder checks its input.

pub(crate) mod greeting;
pub(crate) mod layout;
pub(crate) mod native;
pub(crate) mod plain;

/// The unit of bulk data, and the smallest page size.
pub const BLOCK: usize = 4096;

/// The longest control message that we send. It is also the most bytes of a send that a link copies.
pub const SMALL: usize = 1024;

/// Takes a field off the start of `bytes`.
fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (field, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*field)
}

/// Writes a field to the start of `room`, and returns the room after it.
fn put<const N: usize>(room: &mut [u8], field: [u8; N]) -> &mut [u8] {
    room.split_first_chunk_mut()
        .map_or(&mut [], |(place, rest)| {
            *place = field;
            rest
        })
}
