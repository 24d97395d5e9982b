// SPDX-License-Identifier: GPL-2.0-only

//! A connection's configuration.

use crate::c;
use core::time::Duration;
use support::Name;

/// A copy of what matters to a transport in `struct net_conf`. Sizes are bytes, and 0 is "default".
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Settings {
    /// The name of the resource.
    pub resource: Name,
    /// The name of the peer.
    pub peer: Name,
    /// `sndbuf-size`.
    pub send_buffer: u32,
    /// `rcvbuf-size`.
    pub receive_buffer: u32,
    /// `rdma-ctrl-sndbuf-size`.
    pub control_send_buffer: u32,
    /// `rdma-ctrl-rcvbuf-size`.
    pub control_receive_buffer: u32,
    /// `timeout`: how long a send waits before it asks DRBD whether to go on.
    pub timeout: Duration,
    /// `ping-int`.
    pub ping_interval: Duration,
    /// `ping-timeout`.
    pub ping_timeout: Duration,
    /// `connect-int`.
    pub connect_interval: Duration,
    /// `tls`.
    pub tls: bool,
}

impl Settings {
    pub(crate) fn new(resource: Name, conf: &c::drbd_settings) -> Self {
        let tenths = |tenths: u32| Duration::from_millis(u64::from(tenths.max(1)) * 100);
        let seconds = |seconds: u32| Duration::from_secs(seconds.max(1).into());
        Self {
            resource,
            peer: Name::new(&conf.name),
            send_buffer: conf.sndbuf_size,
            receive_buffer: conf.rcvbuf_size,
            control_send_buffer: conf.rdma_ctrl_sndbuf_size,
            control_receive_buffer: conf.rdma_ctrl_rcvbuf_size,
            timeout: tenths(conf.timeout),
            ping_interval: seconds(conf.ping_int),
            ping_timeout: tenths(conf.ping_timeo),
            connect_interval: seconds(conf.connect_int),
            tls: conf.tls != 0,
        }
    }
}
