// SPDX-License-Identifier: GPL-2.0-only

//! What becomes of DRBD's timeouts.

use crate::common::node::DRBD_DEFAULTS;
use proto::{DrbdTimeouts, Timeouts};
use std::time::Duration;

#[test]
fn they_follow_ping_timeout_within_their_bounds() {
    for (ping_timeout, timeout, expected) in [
        (500, 6000, [2000, 1000, 166, 1000, 16500]),
        (100, 6000, [2000, 1000, 70, 500, 16250]),
        (3000, 5100, [12000, 6000, 1000, 2750, 18250]),
    ] {
        let [ping_timeout, timeout] = [ping_timeout, timeout].map(Duration::from_millis);
        let t = Timeouts::new(DrbdTimeouts {
            ping_timeout,
            timeout,
            ..DRBD_DEFAULTS
        });
        let all = [t.attempt, t.resolution(), t.packet, t.silence, t.gap];
        assert_eq!(all.map(|span| span.as_millis()), expected);
        assert_eq!(t.longest_pause, DRBD_DEFAULTS.connect_interval);
    }
}
