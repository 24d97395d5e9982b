// SPDX-License-Identifier: GPL-2.0-only

//! The data channel: messages over an id's reliable queue pair.
//!
//! `connection` has the id's methods. The queues and all mappings live behind the id's channel lock,
//! where the reaper can take them away. The owner only ever holds plain pages, in a `Buffer`.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

pub(crate) mod connection;
mod dma;
pub(crate) mod queues;
pub(crate) mod receive;
pub(crate) mod send;
pub(crate) mod vector;
