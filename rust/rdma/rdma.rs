// SPDX-License-Identifier: GPL-2.0-only

//! Reliable RDMA connections for kernel drivers: rdma_cm and verbs, without their traps.
//!
//! A driver that uses this crate needs no `unsafe`, and has no teardown code. The crate [`support`] has
//! the pages, jobs and module entry point that it builds on. `docs/rdma-layer.md` shows how to build such
//! a module, and `samples/echo.rs` is a complete one.
//!
//! # A first message
//!
//! This module connects when it is loaded, sends a message, and waits for the answer.
//!
//! ```
//! use core::{net::Ipv4Addr, time::Duration};
//! use kernel::prelude::*;
//! use rdma::{ConnParam, QpCap, SendWr, Stack};
//! use support::{Loading, Net};
//!
//! support::module! {
//!     init: init,
//!     name: "hello",
//!     description: "Sends one message over RDMA",
//!     license: "GPL",
//! }
//!
//! const LIMIT: Duration = Duration::from_secs(5);
//! const CAP: QpCap = QpCap {
//!     max_send_wr: 1,
//!     max_recv_wr: 1,
//!     max_send_sge: 1,
//!     max_recv_sge: 1,
//!     max_inline_data: 0,
//! };
//!
//! fn init(module: &mut Loading) -> Result {
//!     // Each call that may sleep takes this proof that its caller is a thread.
//!     let thread = module.thread();
//!     // The stack releases whatever is left when the module is unloaded.
//!     let cm = Stack::new(thread, c"hello_reap")?.keep_in(module)?;
//!
//!     // Find the peer, and the device that leads to it.
//!     let id = cm.bind(thread, &Net::initial(), (Ipv4Addr::UNSPECIFIED, 0).into())?;
//!     let id = id.resolve_and_wait(thread, ([192, 0, 2, 2], 7471).into(), LIMIT)?;
//!
//!     // Make the queues and a buffer for the answer, and connect.
//!     let id = id.create_qp(thread, CAP, 0)?;
//!     id.add_buffer(thread, 4096)?;
//!     let mut connection = id.connect_and_wait(thread, ConnParam::default(), LIMIT)?;
//!
//!     // Stage the message, and hand it to the device.
//!     connection.send(SendWr { bytes: &[b"hello"], ..SendWr::default() })?.into_result()?;
//!     connection.post(true)?;
//!
//!     let answer = connection.receive(thread, LIMIT)?;
//!     pr_info!("the answer is {:?}\n", answer.bytes());
//!     // Dropping the connection disconnects it.
//!     Ok(())
//! }
//! ```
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
//! `~~>` is [`Id::advance`], which moves on once the connection manager has reported the step. In any
//! state, [`Id::status`] tells whether the id has failed.
//!
//! # Waiting, or being woken
//!
//! There are no callbacks. An [`Id`] records what has happened to it, and its owner looks. The owner can
//! be a thread that sleeps, or a [job](support::executor) that the id [wakes](Id::set_waker).
//!
//! | Step | A thread calls | A job calls |
//! |---|---|---|
//! | before all else | nothing | [`Id::set_waker`] |
//! | find the peer | [`Id::resolve_and_wait`] | [`Id::resolve_addr`], [`Id::resolve_route`], [`Id::advance`] |
//! | connect | [`Id::connect_and_wait`] | [`Id::connect`], [`Id::advance`] |
//! | take a request | [`Id::wait_for_request`] | [`Id::next_request`] |
//! | accept | [`Id::accept_and_wait`] | [`Id::accept`], [`Id::advance`] |
//! | receive | [`Id::receive`] | [`Id::poll`] |
//!
//! A method of an id sleeps only if it takes a [`Thread`](support::Thread). A job should not use the calls
//! that wait, because its executor's other jobs and the module's unload may then have to wait too.
//!
//! # The guarantee
//!
//! For every safe caller: none of its code runs as a thread that holds an id's `handler_mutex`;
//! such a thread never destroys an id; and however an attempt ends, its RDMA resources are released
//! exactly once. A bottom half can interrupt such a thread, as it can any other. But it has no
//! [`Thread`](support::Thread), and so can neither wait for that mutex nor destroy an id.
//!
//! Dropping an id only marks it, so that is safe in any context. A reaper on a queue of its own takes it
//! apart. It does the same, without waiting for the owner, when the id fails, its device is removed, or
//! the [`Stack`] is dropped. From then on the handle's methods fail.
//!
//! # What it does not do
//!
//! The channel is one for messages, and no general verbs layer. It has:
//!
//! - no memory registration, and no RDMA read or write: no peer gets a key;
//! - no scatterlists: each page or folio is mapped by itself;
//! - no completion for each send, only their count;
//! - no posting or polling with interrupts off;
//! - no port space but `RDMA_PS_TCP`;
//! - no shared protection domain, completion queue or receive queue. That would take a new design,
//!   since here it is the id that keeps the device for all of them.
//!
//! # Inside the crate
//!
//! `channel/` has the verbs objects. `cm/` has the ids, which own those. `connection.rs` and `buffer.rs`
//! give the owner of an id its access to them.
//!
//! Each id has a *gate*, a mutex that is held during each of the owner's calls into rdma_cm, and
//! that the reaper takes to wait for them. It comes before `handler_mutex`. Its *channel* is a
//! spinlock around its queues, which keeps bottom halves off. Its *events* lock is the innermost
//! spinlock, and the one that the C callbacks take. For a connection request they also allocate,
//! and start a reaper under its executor's spinlock. None of these locks is ever held while a
//! caller's code runs.

mod buffer;
mod channel;
mod cm;
mod connection;
mod counts;
mod failure;

pub use buffer::{
    Buffer,
    Received, //
};
pub use channel::{
    capacity::{
        QpCap,
        POLL_BATCH, //
    },
    send::{
        SendWr,
        Staging,
        MAX_BYTES, //
    }, //
};
pub use cm::{
    device::{
        Device,
        DriverId, //
    },
    handshake::ConnParam,
    id::{
        Id,
        Step, //
    },
    private_data::PrivateData,
    stack::{
        Cm,
        Stack, //
    },
    state, //
};
pub use connection::{
    Connection,
    Polled, //
};
pub use counts::LiveCounts;
pub use failure::{
    Failure,
    Rejection,
    WcStatus, //
};

use rdma_bindings as c;
