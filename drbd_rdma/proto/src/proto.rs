// SPDX-License-Identifier: GPL-2.0-only

//! The transport's protocols, with no I/O.
//!
//! This crate has no kernel types, locks, clock or allocator, so the same source runs in the module
//! and in tests on a host. The caller passes in events and the time. The caller also implements the
//! traits through which this crate uses memory, queue pairs and the connection manager.
//!
//! | Type | Decides | Works through |
//! |---|---|---|
//! | [`Dialler`] | when a path dials, and which connection becomes its lane | a [`ConnectionManager`] |
//! | [`Listener`] | when an address is bound again, and when it is given up | a [`ListenManager`] |
//! | [`Session`] | what is sent on which lane, what is read next, and when to give up | a [`Platform`] and its [`Link`]s |
//! | [`Reader`] | nothing: it turns the data stream's messages back into bytes | |
//! | [`Sizes`], [`Timeouts`] | the sizes and timeouts that follow from DRBD's settings | |
//!
//! A session speaks one of two [`Protocol`]s. `session/plain/` has that of the C transport, and
//! `session/native/` has ours. The rest of `session/` is common to both. `wire/` has the formats, which
//! `docs/protocol.md` describes. `docs/architecture.md` has the glossary.
//!
//! `examples/two_sessions.rs` joins two sessions, and moves a write from one to the other:
//!
//! ```text
//! cargo run --example two_sessions
//! ```

// Kbuild passes `no_std` to every crate by itself.
#![cfg_attr(all(not(test), not(MODULE)), no_std)]
#![forbid(unsafe_code)]
#![cfg_attr(not(test), deny(clippy::indexing_slicing, clippy::unwrap_used))]

mod config;
mod dial;
mod error;
mod identity;
mod link;
mod listen;
mod need;
mod platform;
mod protocol;
mod segment;
mod session;
mod stream;
mod time;
mod wire;

pub use config::{
    buffers::Buffers,
    native::NativePlan,
    plain::{
        PlainPlan,
        MAX_WINDOW, //
    },
    queues::{
        DeviceLimits,
        Queues,
        MAX_LANES, //
    },
    sizes::{
        Plan,
        Sizes, //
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
    Terms, //
};
pub use link::{
    Ending,
    LaneEvent,
    Link,
    Polled,
    Received,
    WorkRequest,
    POLL_BATCH, //
};
pub use listen::{
    ListenManager,
    Listener,
    NextRun, //
};
pub use need::Need;
pub use platform::{
    Modelled,
    Payload,
    Platform, //
};
pub use protocol::Protocol;
pub use segment::Segment;
pub use session::{
    incoming::Incoming,
    lane::{
        LaneFigures,
        LaneId,
        LaneStatus, //
    },
    ops::{
        End,
        Occupancy,
        Written, //
    },
    reader::Reader,
    setup::{
        Admission,
        Candidate,
        Device,
        Joined, //
    },
    Hint,
    NotConnected,
    Session,
    Wakeups, //
};
pub use stream::{
    PerStream,
    Stream, //
};
pub use time::Instant;
pub use wire::{
    greeting::{
        Greeting,
        WIRE_VERSION, //
    },
    layout::Layout,
    native::{
        BufferSet,
        Counts,
        Trailer, //
    },
    plain::{
        grant::Grant,
        immediate::Immediate,
        seq::Seq, //
    },
    BLOCK,
    SMALL, //
};
