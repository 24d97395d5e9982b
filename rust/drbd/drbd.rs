// SPDX-License-Identifier: GPL-2.0-only

//! The safe side of DRBD 9's transport interface, `drbd_transport.h`.
//!
//! Implement [`Transport`] and keep a [`Registration`]. DRBD then makes one transport for each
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
pub use registration::Registration;
pub use settings::Settings;
pub use trace::Event;

use core::{
    fmt,
    marker::PhantomData,
    time::Duration, //
};
use drbd_bindings as c;
use kernel::prelude::*;

/// Another name for [`DrbdPage`].
#[deprecated = "use `DrbdPage`"]
pub type Charged<'a> = DrbdPage<'a>;

/// Another name for [`ConnectWait`].
#[deprecated = "use `ConnectWait`"]
pub type Connecting<'a> = ConnectWait<'a>;

/// One of a connection's two byte streams: `enum drbd_stream`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// DRBD's receiver thread reads this one.
    Data,
    /// The transport pushes this one, through [`Control`].
    Control,
}

/// What DRBD says about the sends to come: `enum drbd_tr_hints`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    /// More will follow until [`Hint::Uncork`].
    Cork,
    /// That was all for now.
    Uncork,
    /// What has been sent so far is urgent.
    Push,
}

/// Which node breaks ties: the flag `RESOLVE_CONFLICTS`. The two nodes of a connection must differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// This one.
    Resolver,
    /// The peer.
    Follower,
}

/// How full the data stream's buffers are, in bytes: `struct drbd_transport_stats`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stats {
    /// Received and not yet read.
    pub unread: usize,
    /// Accepted and not yet acknowledged. Above half of `capacity`, resync holds back.
    pub unacknowledged: usize,
    /// The most that can be accepted and not yet acknowledged.
    pub capacity: usize,
}

/// The transport of one connection: `struct drbd_transport_ops`. Dropping it is `DESTROY_TRANSPORT`.
///
/// Methods may sleep unless they say otherwise, and allocate without starting I/O. DRBD calls the
/// ones up to [`Self::close`] one at a time, except that paths can change during a connect.
pub trait Transport: Send + Sync + Sized + 'static {
    /// What `transport` in `drbd.conf` must say.
    const NAME: &'static CStr;
    /// What all connections share.
    type Context: Send + Sync;
    /// What the transport keeps for a path.
    type Path: Send + Sync;

    /// Creates the transport of a new connection.
    fn new(context: &Self::Context, settings: &Settings) -> Result<Self>;
    /// Takes new settings, or refuses them: `net_conf_change`.
    fn reconfigure(&self, settings: &Settings) -> Result;
    /// Takes a new path, and starts it if connecting or connected.
    fn add_path(&self, path: Path) -> Result<Self::Path>;
    /// Whether the connection can do without a path.
    fn may_remove_path(&self, path: &Self::Path) -> bool;
    /// Stops a path. Paths that are left when the transport goes are just dropped, after it.
    fn remove_path(&self, path: Self::Path);
    /// Starts to listen and dial. `EDESTADDRREQ` means that there are no paths.
    fn prepare_connect(&self, control: Control) -> Result;
    /// Waits until both streams are usable. After `EAGAIN` DRBD tries again, and after other errors not.
    fn connect(&self, waiter: &ConnectWait<'_>) -> Result<Role>;
    /// Ends the connection or the attempt, if there is one: `free` with `CLOSE_CONNECTION`. A signal
    /// may be pending.
    fn close(&self);

    /// Queues all of `payload`: `send_page` and `send_bio`. Sends on one stream come one at a time.
    fn send(&self, stream: Stream, payload: &mut Payload<'_>, sender: &Sending<'_>) -> Result;
    /// Takes a hint. This may sleep.
    fn hint(&self, stream: Stream, hint: Hint);
    /// Fills `sink` from the data stream: `recv`. `EAGAIN` must leave the stream as it was.
    fn receive(&self, sink: &mut Sink<'_>, wait: bool) -> Result<(), ReceiveError>;
    /// Fills `bios` from the data stream: `recv_bio`.
    fn receive_bios(&self, bios: &mut Bios<'_>) -> Result<(), ReceiveError>;

    /// Limits receives on the data stream, or restarts the control stream's idle timer: `set_rcvtimeo`.
    ///
    /// This must not sleep, and is also called from within [`Control::deliver`].
    fn set_timeout(&self, stream: Stream, timeout: Option<Duration>);
    /// Whether a send could succeed: `stream_ok`. This must not sleep.
    fn is_connected(&self) -> bool;
    /// Reports on the buffers. This must not sleep.
    fn stats(&self) -> Stats;
    /// Describes the connection for DRBD's debugfs: `debugfs_show`.
    fn show(&self, out: &mut dyn fmt::Write) -> fmt::Result;
}

/// A connection's `struct drbd_transport`, borrowed for one call on one thread.
///
/// # Invariants
///
/// The pointer is valid for `'a`, and the connection has its `net_conf`.
#[derive(Clone, Copy)]
struct TransportRef<'a>(*mut c::drbd_transport, PhantomData<&'a ()>);

/// Sets or clears a bit atomically, as C's macro of the same name does.
///
/// # Safety
///
/// `flags` must be valid for atomic access, and `bit` lie within it.
unsafe fn assign_bit(bit: c_uint, flags: *mut c_ulong, value: bool) {
    // SAFETY: The requirements are the caller's own.
    unsafe {
        match value {
            true => kernel::bindings::set_bit(bit as c_ulong, flags),
            false => kernel::bindings::clear_bit(bit as c_ulong, flags),
        }
    }
}

impl TransportRef<'_> {
    fn assign_flag(self, bit: c_uint, value: bool) {
        // SAFETY: The transport is valid, and these flags are ours to change, atomically.
        unsafe { assign_bit(bit, &raw mut (*self.0).flags, value) }
    }
}

/// What [`Transport::connect`] may ask of DRBD.
pub struct ConnectWait<'a>(TransportRef<'a>);

impl ConnectWait<'_> {
    /// Whether to stop waiting for the peer: `drbd_should_abort_listening`. This clears pending signals.
    pub fn should_abort(&self) -> bool {
        // SAFETY: The transport is valid, and we are on the receiver thread, inside `connect`.
        unsafe { c::drbd_should_abort_listening(self.0 .0) }
    }
}

/// What [`Transport::send`] may know and ask of DRBD.
pub struct Sending<'a> {
    connection: TransportRef<'a>,
    stream: c::drbd_stream,
    flags: c_uint,
}

impl Sending<'_> {
    /// Whether another send follows at once: `MSG_MORE`.
    pub fn more(&self) -> bool {
        self.flags & c::MSG_MORE != 0
    }

    /// Whether the send may wait for room: no `MSG_DONTWAIT`.
    pub fn may_wait(&self) -> bool {
        self.flags & c::MSG_DONTWAIT == 0
    }

    /// Reports that the send has waited for [`Settings::timeout`], and asks whether to give up:
    /// `drbd_stream_send_timed_out`.
    pub fn timed_out(&self) -> bool {
        // SAFETY: The transport is valid, and we are inside a send on this stream.
        unsafe { c::drbd_stream_send_timed_out(self.connection.0, self.stream) }
    }

    /// Tells DRBD's statistics whether sends are waiting: the flag `NET_CONGESTED`.
    pub fn set_congested(&self, congested: bool) {
        self.connection.assign_flag(c::NET_CONGESTED, congested);
    }
}
