// SPDX-License-Identifier: GPL-2.0-only

//! Every decision of the transport's protocol, with no I/O.
//!
//! This crate has no kernel types, locks, clock or allocator, so the same source runs in the module
//! and in tests on a host. The kernel side feeds it events and carries out what it answers.
//!
//! A *session* is one DRBD connection, from a connect to the next close. A *path* is a configured
//! pair of addresses, and a *lane* is the queue pair that a path contributes to a session.
//!
//! - [`Path`] decides when to dial, and which of two crossing requests survives.
//! - [`Identity`] writes our [`Greeting`], and turns the peer's into the session's [`Terms`].
//! - [`Sizes`] turns DRBD's settings and those terms into a [`Plan`].
//! - [`Flow`] runs the session: credits, ordering, the choice of lane, and failover.
//! - [`Packer`] and [`Layout`] put stream bytes into messages and find them again.
//!
//! `docs/protocol.md` describes the same from the wire's point of view.

// Kbuild passes `no_std` to every crate by itself.
#![cfg_attr(all(not(test), not(MODULE)), no_std)]
#![forbid(unsafe_code)]
#![cfg_attr(not(test), deny(clippy::indexing_slicing, clippy::unwrap_used))]

mod credit;
mod flow;
mod frame;
mod greeting;
mod inbound;
mod outbound;
mod path;
mod seq;
mod sizes;
mod violation;
mod wire;

pub use flow::{
    Fate,
    Flow,
    Send,
    Trouble,
    MAX_LANES, //
};
pub use frame::{
    Framing,
    Layout,
    Packer,
    Piece,
    BLOCK,
    SMALL, //
};
pub use greeting::{
    Greeting,
    Identity,
    Offer,
    Peer,
    Refusal,
    Terms, //
};
pub use inbound::Arrival;
pub use path::{
    Due,
    Pace,
    Path,
    Phase, //
};
pub use seq::Seq;
pub use sizes::{
    Buffers,
    DeviceLimits,
    Plan,
    Sizes,
    MAX_BLOCKS,
    MAX_WINDOW, //
};
pub use violation::Violation;
pub use wire::{
    Grant,
    Kind,
    PerStream,
    Stream, //
};
