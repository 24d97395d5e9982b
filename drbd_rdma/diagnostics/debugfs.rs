// SPDX-License-Identifier: GPL-2.0-only

//! The text of the two debugfs files. Scripts read it, so a key never goes or changes its meaning.
//!
//! `docs/operating.md` explains each key, and `admin/status.py` parses them.

use super::{
    counters::Counters,
    messages::Explanation, //
};
use core::{
    fmt::{
        self,
        Write, //
    },
    time::Duration, //
};
use proto::{
    Framing,
    PathError,
    Peer,
    PerStream,
    Terms, //
};
use rdma::{
    Device,
    LiveCounts, //
};

/// Writes the module's own file.
pub(crate) fn module(out: &mut dyn Write, extension: bool, listeners: usize) -> fmt::Result {
    let live = LiveCounts::take();
    writeln!(out, "extension: {}", if extension { "on" } else { "off" })?;
    writeln!(out, "listeners: {listeners}")?;
    writeln!(out, "ids: {}", live.ids)?;
    writeln!(out, "queue_pairs: {}", live.queue_pairs)?;
    writeln!(out, "buffers: {}", live.buffers)?;
    #[cfg(testing)]
    writeln!(out, "mappings: {}", live.mappings)?;
    Ok(())
}

/// Writes the start of a connection's file. A [`PathSection`] for each path follows.
pub(crate) fn connection(out: &mut dyn Write, terms: Option<Terms>) -> fmt::Result {
    writeln!(out, "implementation: rust")?;
    let Some(terms) = terms else { return Ok(()) };
    let (peer, features) = match (terms.peer, terms.framing) {
        (Peer::C, _) => ("c", "none"),
        (_, Framing::Plain) => ("rust", "failover"),
        (_, Framing::Large(_)) => ("rust", "failover,large-messages"),
    };
    writeln!(out, "peer_implementation: {peer}")?;
    writeln!(out, "features: {features}")?;
    writeln!(
        out,
        "resolver: {}",
        if terms.resolver { "yes" } else { "no" }
    )
}

/// Where a path stands.
#[derive(Clone, Copy)]
pub(crate) enum PathState {
    Up,
    Connecting,
    /// DRBD has not asked to connect.
    Stopped,
}

/// A path, as it is at one moment.
pub(crate) struct PathSnapshot<'a> {
    pub(crate) addresses: &'a drbd::Path,
    pub(crate) state: PathState,
    pub(crate) device: Option<Device>,
    pub(crate) counters: &'a Counters,
    /// What last went wrong, and how long ago.
    pub(crate) last_error: Option<(PathError, Duration)>,
}

/// A path's part of its connection's file.
pub(crate) struct PathSection<'a> {
    pub(crate) index: usize,
    pub(crate) path: PathSnapshot<'a>,
    pub(crate) type_of_service: Option<u8>,
    /// If the path has a lane: our credits, and the peer's.
    pub(crate) credits: Option<(PerStream<u32>, PerStream<u32>)>,
}

impl fmt::Display for PathSection<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let PathSnapshot {
            addresses,
            state,
            device,
            counters,
            last_error,
        } = &self.path;
        let state = match state {
            PathState::Up => "up",
            PathState::Connecting => "connecting",
            PathState::Stopped => "stopped",
        };
        writeln!(out, "\npath: {}", self.index)?;
        writeln!(out, "local: {}", addresses.local)?;
        writeln!(out, "peer: {}", addresses.peer)?;
        writeln!(out, "state: {state}")?;
        if let Some(device) = device {
            writeln!(out, "device: {}", device.name)?;
            writeln!(out, "port: {}", device.port)?;
            writeln!(out, "mtu: {}", device.path_mtu.unwrap_or(0))?;
        }
        for (key, value) in [
            ("attempts", counters.attempts.get()),
            ("reconnects", counters.connects.get().saturating_sub(1)),
            ("sent_messages", counters.sent_messages.get()),
            ("sent_bytes", counters.sent_bytes.get()),
            ("received_messages", counters.received_messages.get()),
            ("received_bytes", counters.received_bytes.get()),
            ("stalled_ms", counters.stalled_ms.get()),
        ] {
            writeln!(out, "{key}: {value}")?;
        }
        if let Some((error, age)) = *last_error {
            writeln!(out, "last_error: {}", Explanation(error))?;
            writeln!(out, "last_error_age_s: {}", age.as_secs())?;
        }
        match self.type_of_service {
            Some(tos) => writeln!(out, "tos: {tos}"),
            None => writeln!(out, "tos: default"),
        }?;
        if let Some((ours, theirs)) = self.credits {
            writeln!(out, "data_credits: {}", ours.data)?;
            writeln!(out, "control_credits: {}", ours.control)?;
            writeln!(out, "peer_data_credits: {}", theirs.data)?;
            writeln!(out, "peer_control_credits: {}", theirs.control)?;
        }
        Ok(())
    }
}
