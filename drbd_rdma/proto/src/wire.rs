// SPDX-License-Identifier: GPL-2.0-only

//! What goes on the wire, and how it is read back. All numbers are big-endian.
//!
//! Whatever is decoded here comes from a peer, and is checked.

pub(crate) mod frame;
pub(crate) mod grant;
pub(crate) mod greeting;
pub(crate) mod immediate;
pub(crate) mod seq;
pub(crate) mod trailer;

/// The format of a session's messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Wire {
    /// Numbered messages with immediate data: the C transport's, or wire version 1.
    V1(frame::Framing),
    /// Stretches of the streams, each with a trailer.
    V2,
}

/// Takes a field off the start of `bytes`.
fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (field, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*field)
}
