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
mod path;
mod payload;
mod receive;
mod registration;
mod settings;
mod slot;
mod trace;

pub use control::Control;
pub use path::Path;
pub use payload::Payload;
pub use receive::{
    Bios,
    Charged,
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

/// One of a connection's two byte streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// DRBD's receiver thread reads this one.
    Data,
    /// The transport pushes this one, through [`Control`].
    Control,
}

/// What DRBD says about the sends to come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    /// More will follow until [`Hint::Uncork`].
    Cork,
    /// That was all for now.
    Uncork,
    /// What has been sent so far is urgent.
    Push,
}

/// Which node breaks ties. The two nodes of a connection must differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// This one.
    Resolver,
    /// The peer.
    Follower,
}

/// How full the data stream's buffers are, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stats {
    /// Received and not yet read.
    pub unread: usize,
    /// Accepted and not yet acknowledged. Above half of `capacity`, resync holds back.
    pub unacknowledged: usize,
    /// How much could be.
    pub capacity: usize,
}

/// The transport of one connection. Dropping it is `DESTROY_TRANSPORT`.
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
    /// Takes new settings, or refuses them.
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
    fn connect(&self, waiter: &Connecting<'_>) -> Result<Role>;
    /// Ends the connection or the attempt, if there is one. A signal may be pending.
    fn close(&self);

    /// Queues all of `payload`. Sends on one stream come one at a time.
    fn send(&self, stream: Stream, payload: &mut Payload<'_>, sender: &Sending<'_>) -> Result;
    /// Takes a hint.
    fn hint(&self, stream: Stream, hint: Hint);
    /// Fills `sink` from the data stream. `EAGAIN` must leave the stream as it was.
    fn receive(&self, sink: &mut Sink<'_>, wait: bool) -> Result<(), ReceiveError>;
    /// Fills `bios` from the data stream.
    fn receive_bios(&self, bios: &mut Bios<'_>) -> Result<(), ReceiveError>;

    /// Limits receives on the data stream, or restarts the control stream's idle timer.
    ///
    /// This must not sleep, and is also called from within [`Control::deliver`].
    fn set_timeout(&self, stream: Stream, timeout: Option<Duration>);
    /// Whether a send could succeed. This must not sleep.
    fn is_connected(&self) -> bool;
    /// Reports on the buffers. This must not sleep.
    fn stats(&self) -> Stats;
    /// Describes the connection for DRBD's debugfs.
    fn show(&self, out: &mut dyn fmt::Write) -> fmt::Result;
}

/// A connection, borrowed for one call on one thread.
///
/// # Invariants
///
/// The pointer is valid for `'a`, and the connection has its `net_conf`.
#[derive(Clone, Copy)]
struct Connection<'a>(*mut c::drbd_transport, PhantomData<&'a ()>);

impl Connection<'_> {
    fn assign_flag(self, bit: c_uint, value: bool) {
        // SAFETY: The transport is valid, and these flags are ours to change, atomically.
        unsafe { support_bindings::shim_assign_bit(bit as c_long, &raw mut (*self.0).flags, value) }
    }
}

/// What [`Transport::connect`] may ask of DRBD.
pub struct Connecting<'a>(Connection<'a>);

impl Connecting<'_> {
    /// Whether to stop waiting for the peer. This clears pending signals.
    pub fn should_abort(&self) -> bool {
        // SAFETY: The transport is valid, and we are on the receiver thread, inside `connect`.
        unsafe { c::drbd_should_abort_listening(self.0 .0) }
    }
}

/// What [`Transport::send`] may know and ask of DRBD.
pub struct Sending<'a> {
    connection: Connection<'a>,
    stream: c::drbd_stream,
    flags: c_uint,
}

impl Sending<'_> {
    /// Whether another send follows at once.
    pub fn more(&self) -> bool {
        self.flags & c::MSG_MORE != 0
    }

    /// Whether the send may wait for room.
    pub fn may_wait(&self) -> bool {
        self.flags & c::MSG_DONTWAIT == 0
    }

    /// Reports that the send has waited for [`Settings::timeout`], and asks whether to give up.
    pub fn timed_out(&self) -> bool {
        // SAFETY: The transport is valid, and we are inside a send on this stream.
        unsafe { c::drbd_stream_send_timed_out(self.connection.0, self.stream) }
    }

    /// Tells DRBD's statistics whether sends are waiting.
    pub fn set_congested(&self, congested: bool) {
        self.connection.assign_flag(c::NET_CONGESTED, congested);
    }
}
