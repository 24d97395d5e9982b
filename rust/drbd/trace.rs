// SPDX-License-Identifier: GPL-2.0-only

//! The tracepoints of the trace system `drbd_rdma`.
//!
//! C header: `bindings/drbd/trace.h`

use crate::Path;
use core::fmt::Arguments;
use kernel::ffi::c_void;
use support::Name;

/// A pointer to an [`Arguments`], as `%pA` takes it.
type Text = *const c_void;

extern "C" {
    fn shim_trace_dial(resource: Text, peer: Text, path: Text, detail: Text);
    fn shim_trace_fail(resource: Text, peer: Text, path: Text, detail: Text);
    fn shim_trace_up(resource: Text, peer: Text, path: Text, detail: Text);
    fn shim_trace_down(resource: Text, peer: Text, path: Text, detail: Text);
    fn shim_trace_stall(resource: Text, peer: Text, path: Text, detail: Text);
}

/// Something that has happened to a path.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// An attempt to connect starts.
    Dial,
    /// An attempt has failed, or a connection has been lost.
    Fail,
    /// The path has come up.
    Up,
    /// It is no longer up.
    Down,
    /// Traffic is waiting.
    Stall,
}

impl Event {
    /// Records the event, if its tracepoint is on. This does not sleep, and nor may `detail`, which
    /// is formatted twice, with preemption off.
    pub fn trace(self, resource: &Name, peer: &Name, path: &Path, detail: Arguments<'_>) {
        let tracepoint = match self {
            Self::Dial => shim_trace_dial,
            Self::Fail => shim_trace_fail,
            Self::Up => shim_trace_up,
            Self::Down => shim_trace_down,
            Self::Stall => shim_trace_stall,
        };
        let fire = |fields: [Arguments<'_>; 4]| {
            let [resource, peer, path, detail] = fields
                .each_ref()
                .map(|text| core::ptr::from_ref(text).cast());
            // SAFETY: Each pointer is to an `Arguments`, as `%pA` needs, and is only used during
            // the call. A text that changes between its measuring and its copy is cut to fit.
            unsafe { tracepoint(resource, peer, path, detail) }
        };
        fire([
            format_args!("{resource}"),
            format_args!("{peer}"),
            format_args!("{} - {}", path.local, path.peer),
            detail,
        ]);
    }
}
