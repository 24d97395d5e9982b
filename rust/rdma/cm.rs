// SPDX-License-Identifier: GPL-2.0-only

//! Connection management: the life of a `struct rdma_cm_id`.
//!
//! The guarantee rests on three files: `event` has the connection manager's only callback, `shared`
//! is all that any callback touches, and `reaper` is the only place where an id is destroyed.
//!
//! C header: `include/rdma/rdma_cm.h`

pub(crate) mod device;
mod event;
pub(crate) mod handshake;
pub(crate) mod id;
mod listener;
pub(crate) mod private_data;
mod reaper;
mod resolve;
pub(crate) mod shared;
pub(crate) mod stack;
pub mod state;
#[cfg(testing)]
mod testing;
