// SPDX-License-Identifier: GPL-2.0-only

//! The trait that a transport implements, and the plain types in its methods.

use crate::{
    connection::{
        ConnectWait,
        Sending, //
    },
    control::Control,
    path::Path,
    payload::Payload,
    receive::{
        Bios,
        ReceiveError,
        Sink, //
    },
    settings::Settings, //
};
use core::{
    fmt,
    time::Duration, //
};
use kernel::prelude::*;
use support::Thread;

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
/// A method that is given a [`Thread`] may sleep, and allocates without starting I/O. DRBD calls the
/// methods up to [`Self::close`] one at a time, except that paths can change during a connect.
pub trait Transport: Send + Sync + Sized + 'static {
    /// What `transport` in `drbd.conf` must say.
    const NAME: &'static CStr;
    /// What all connections share.
    type Context: Send + Sync;
    /// What the transport keeps for a path.
    type Path: Send + Sync;

    /// Creates the transport of a new connection.
    fn new(thread: Thread, context: &Self::Context, settings: &Settings) -> Result<Self>;
    /// Takes new settings, or refuses them: `net_conf_change`.
    fn reconfigure(&self, thread: Thread, settings: &Settings) -> Result;
    /// Takes a new path, and starts it if connecting or connected.
    fn add_path(&self, thread: Thread, path: Path) -> Result<Self::Path>;
    /// Whether the connection can do without a path.
    fn may_remove_path(&self, thread: Thread, path: &Self::Path) -> bool;
    /// Stops a path. Paths that are left when the transport goes are just dropped, after it.
    fn remove_path(&self, thread: Thread, path: Self::Path);
    /// Starts to listen and dial. `EDESTADDRREQ` means that there are no paths.
    fn prepare_connect(&self, thread: Thread, control: Control) -> Result;
    /// Waits until both streams are usable. After `EAGAIN` DRBD tries again, and after other errors not.
    fn connect(&self, thread: Thread, waiter: &ConnectWait<'_>) -> Result<Role>;
    /// Ends the connection or the attempt, if there is one: `free` with `CLOSE_CONNECTION`. A signal
    /// may be pending.
    fn close(&self, thread: Thread);

    /// Queues all of `payload`: `send_page` and `send_bio`. Sends on one stream come one at a time.
    fn send(
        &self,
        thread: Thread,
        stream: Stream,
        payload: &mut Payload<'_>,
        sender: &Sending<'_>,
    ) -> Result;
    /// Takes a hint.
    fn hint(&self, thread: Thread, stream: Stream, hint: Hint);
    /// Fills `sink` from the data stream: `recv`. `EAGAIN` must leave the stream as it was.
    fn receive(&self, thread: Thread, sink: &mut Sink<'_>, wait: bool) -> Result<(), ReceiveError>;
    /// Fills `bios` from the data stream: `recv_bio`.
    fn receive_bios(&self, thread: Thread, bios: &mut Bios<'_>) -> Result<(), ReceiveError>;

    /// Limits receives on the data stream, or restarts the control stream's idle timer: `set_rcvtimeo`.
    ///
    /// This must not sleep, and is also called from within [`Control::deliver`].
    fn set_timeout(&self, stream: Stream, timeout: Option<Duration>);
    /// What [`Self::set_timeout`] has last set for this connection: `get_rcvtimeo`. This must not sleep.
    fn timeout(&self, stream: Stream) -> Option<Duration>;
    /// Whether a send could succeed: `stream_ok`. This must not sleep.
    fn is_connected(&self) -> bool;
    /// Reports on the buffers. This must not sleep.
    fn stats(&self) -> Stats;
    /// Describes the connection for DRBD's debugfs: `debugfs_show`.
    fn show(&self, thread: Thread, out: &mut dyn fmt::Write) -> fmt::Result;
}
