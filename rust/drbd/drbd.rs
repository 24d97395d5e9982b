// SPDX-License-Identifier: GPL-2.0-only

//! The safe side of DRBD 9's transport interface, `drbd_transport.h`.
//!
//! Implement [`Transport`] and [`register`] it. DRBD then makes one transport for each
//! connection, and takes it through this cycle again and again:
//!
//! ```text
//! prepare_connect -> connect -> send and receive -> close
//! ```
//!
//! Nothing that DRBD owns is lent beyond a call. What a transport may keep, [`Path`] and
//! [`Control`], is revoked when DRBD is done with it, and from then on does nothing. So a late
//! event can neither touch freed memory nor hit the next connection.
//!
//! DRBD's listener registry is not offered. It hands out listeners of other transport classes and
//! other network namespaces, and cannot rebuild one whose device has gone.

mod api;
mod class;
mod connection;
mod control;
mod ops;
mod packets;
mod path;
mod payload;
mod receive;
mod registration;
mod settings;
mod slot;
mod trace;
mod transport;

pub use connection::{
    ConnectWait,
    Sending, //
};
pub use control::Control;
pub use packets::BadPacket;
pub use path::Path;
pub use payload::Payload;
pub use receive::{
    Bios,
    DrbdPage,
    ReceiveError,
    Sink, //
};
pub use registration::register;
pub use settings::Settings;
pub use trace::Event;
pub use transport::{
    Hint,
    Role,
    Stats,
    Stream,
    Transport, //
};

use drbd_bindings as c;
