// SPDX-License-Identifier: GPL-2.0-only

//! Carrying the streams: the lock, the waits and the verbs around a [`proto::Session`].
//!
//! Whoever holds the session's lock posts whatever has become possible: DRBD's senders (`writer`),
//! its receiver (`reader`), and the session's own job (`poller`).

mod allocation;
mod bounce;
pub(crate) mod link;
pub(crate) mod memory;
pub(crate) mod poller;
pub(crate) mod reader;
pub(crate) mod session;
mod timeouts;
pub(crate) mod vector;
pub(crate) mod writer;
