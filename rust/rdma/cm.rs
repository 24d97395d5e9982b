// SPDX-License-Identifier: GPL-2.0-only

//! Connection management: the life of a `struct rdma_cm_id`.
//!
//! The guarantee rests on three files: `event` has the connection manager's only callback, `shared`
//! is all that any callback touches, and `reaper` is the only place where an id is destroyed.
//!
//! C header: [`include/rdma/rdma_cm.h`](srctree/include/rdma/rdma_cm.h)

pub(crate) mod device;
pub(crate) mod event;
pub(crate) mod failure;
pub(crate) mod id;
mod listener;
pub(crate) mod port;
mod reaper;
pub(crate) mod shared;
pub(crate) mod stack;
#[cfg(testing)]
mod testing;
