// SPDX-License-Identifier: GPL-2.0-only

//! The data channel: a reliable queue pair, its buffers, and their DMA mappings.
//!
//! This folder knows nothing of an id's life. It reports what the device signals through the trait in
//! `signals`. Whoever owns its `Queues` has to keep the device alive.
//!
//! C header: `include/rdma/ib_verbs.h`

pub(crate) mod capacity;
mod dma;
mod port;
pub(crate) mod queues;
pub(crate) mod receive;
pub(crate) mod send;
pub(crate) mod signals;
