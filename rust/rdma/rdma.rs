// SPDX-License-Identifier: GPL-2.0-only

//! Reliable RDMA connections for kernel drivers: rdma_cm and verbs, without their traps.
//!
//! `cm/` takes an [`Id`] from [`Cm::bind`] to a [`Connection`], and `channel/` carries messages on it.
//!
//! # The guarantee
//!
//! For every safe caller: none of its code runs on a thread that holds an id's `handler_mutex`;
//! such a thread never destroys an id; and however an attempt ends, its RDMA resources are released
//! exactly once.
//!
//! There are no callbacks. An [`Id`] records what has happened to it and wakes its owner's job,
//! which then looks. Dropping an id only marks it, so that is safe in any context. A reaper on a
//! queue of its own takes it apart, and does the same, without waiting for the owner, when the id
//! fails, its device is removed, or the [`Stack`] is dropped. From then on the handle's methods fail.
//!
//! # The life of an id
//!
//! ```text
//! Cm::bind -> Bound --resolve_addr--> ResolvingAddr ~~> AddrResolved --resolve_route-->
//!               |                                                            |
//!             listen       Ready<Routed> <--create_qp-- Routed <~~ ResolvingRoute
//!               v                |
//!           Listening         connect
//!               |                v
//!         next_request       Connecting ~~> Established
//!               v                ^
//!           Requested          accept
//!               |                |
//!               +--create_qp--> Ready<Requested>
//! ```
//!
//! `~~>` is `advance`, which succeeds once the connection manager has reported the step.
//! In any state, [`Id::status`] tells whether the id has failed. Unless a method says otherwise,
//! it may sleep. `samples/echo.rs` is a complete user.
//!
//! # What it does not do
//!
//! The channel is one for messages, and no general verbs layer. It has:
//!
//! - no memory registration, and no RDMA read or write of data: no peer gets a key;
//! - no scatterlists: each page or folio is mapped by itself;
//! - no completion for each send, only their count;
//! - no posting or polling with interrupts off;
//! - no choice of retry counts, port space or completion vector, which is one of the device's node;
//! - no shared protection domain, completion queue or receive queue. That would take a new design,
//!   since here it is the id that keeps the device for all of them.
//!
//! # Locks
//!
//! Each id has a *gate*, a mutex that is held during each of the owner's calls into rdma_cm, and
//! that the reaper takes to wait for them. It comes before `handler_mutex`. Its *channel* is a
//! spinlock around its queues, which keeps bottom halves off. Its *events* lock is the innermost
//! spinlock, and the one that the C callbacks take. For a connection request they also allocate,
//! and start a reaper under its executor's spinlock. None of these locks is ever held while a
//! caller's code runs.
//!
//! A bottom half can interrupt a thread that holds `handler_mutex`, as it can any other. It cannot
//! sleep, and so can neither wait for that mutex nor destroy an id.

mod channel;
mod cm;
mod counts;

#[cfg(testing)]
pub use channel::vector::Vector;
pub use channel::{
    connection::{
        Connection,
        HasQueues,
        Polled, //
    },
    queues::{
        Capacity,
        POLL_BATCH, //
    },
    receive::{
        Buffer,
        Received, //
    },
    send::{
        Message,
        MAX_BYTES, //
    }, //
};
pub use cm::{
    device::Device,
    failure::{
        Failure,
        Rejection,
        Status, //
    },
    id::{
        state,
        Id,
        PrivateData,
        Tuning, //
    },
    stack::{
        Cm,
        Stack, //
    }, //
};
pub use counts::LiveCounts;

use rdma_bindings as c;
