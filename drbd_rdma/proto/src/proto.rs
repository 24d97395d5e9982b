// SPDX-License-Identifier: GPL-2.0-only

//! The transport's protocol, with no I/O.
//!
//! This crate has no kernel types, locks, clock or allocator, so the same source runs in the module
//! and in tests on a host. Events and the time go in. Memory, queue pairs and the connection
//! manager are lent through four traits, whose methods only do as they are told.
//!
//! | Type | Decides | Works on |
//! |---|---|---|
//! | [`Dialler`] | when a path dials, and which request becomes its lane | a [`ConnectionManager`] |
//! | [`Listener`] | when an address is bound again, and when it is given up | a [`ListenManager`] |
//! | [`Session`] | what is sent on which lane, what is read next, and when to give up | a [`Driver`] and its [`Link`]s |
//! | [`Reader`] | nothing: it turns the data stream's messages back into bytes | |
//! | [`Sizes`], [`Timeouts`] | the sizes and timeouts that follow from DRBD's settings | |
//!
//! `wire/` has the formats. `docs/protocol.md` describes all this from the wire's point of view, and
//! `docs/architecture.md` has the glossary.

// Kbuild passes `no_std` to every crate by itself.
#![cfg_attr(all(not(test), not(MODULE)), no_std)]
#![forbid(unsafe_code)]
#![cfg_attr(not(test), deny(clippy::indexing_slicing, clippy::unwrap_used))]

mod config;
mod dial;
mod driver;
mod error;
mod identity;
mod listen;
mod session;
mod stream;
mod time;
mod wire;

pub use config::{
    plan::{
        BytePlan,
        MessagePlan,
        Plan, //
    },
    sizes::{
        Buffers,
        DeviceLimits,
        Queues,
        Sizes,
        MAX_BLOCKS,
        MAX_LANES,
        MAX_WINDOW, //
    },
    timeouts::{
        self,
        DrbdTimeouts,
        Timeouts, //
    },
    Config, //
};
pub use dial::{
    manager::{
        ConnectionManager,
        DialEvent,
        Handshake,
        Mtus,
        RequestDetails,
        Resolution, //
    },
    Dialler,
    Input,
    Phase, //
};
pub use driver::{
    Driver,
    Ending,
    LaneEvent,
    Link,
    Modelled,
    Need,
    Payload,
    Polled,
    Received,
    WorkRequest,
    POLL_BATCH, //
};
pub use error::{
    Cause,
    DeviceName,
    Errno,
    PathError,
    Refusal,
    Violation,
    CANNOT_MAP,
    FLUSHED,
    OUT_OF_MEMORY,
    OVER_THE_LIMIT,
    RETRIES_EXCEEDED,
    TOO_LONG_FOR_THE_PEER,
    TOO_LONG_FOR_US, //
};
pub use identity::{
    Identity,
    Peer,
    Terms, //
};
pub use listen::{
    ListenManager,
    Listener,
    NextRun, //
};
pub use session::{
    incoming::Incoming,
    lane::{
        LaneFigures,
        LaneId,
        LaneStatus, //
    },
    reader::Reader,
    setup::{
        Admission,
        Candidate,
        Device,
        Joined, //
    },
    End,
    Hint,
    Occupancy,
    Session,
    Wakeups,
    WriteError,
    Written, //
};
pub use stream::{
    PerStream,
    Stream, //
};
pub use time::Instant;
pub use wire::{
    frame::{
        Framing,
        Layout,
        Packer,
        BLOCK,
        SMALL, //
    },
    grant::Grant,
    greeting::{
        Greeting,
        Offer, //
    },
    immediate::Immediate,
    seq::Seq,
    trailer::{
        Stock,
        Tally,
        Trailer, //
    },
    Wire, //
};
