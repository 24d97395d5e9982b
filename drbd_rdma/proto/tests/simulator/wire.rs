// SPDX-License-Identifier: GPL-2.0-only

//! A link that takes time, and may lose packets.

use crate::random::Random;
use proto::BLOCK;
use std::time::Duration;

/// What RoCE adds to each packet of a block, with Ethernet's own framing.
const OVERHEAD: usize = 82;

/// How long a device waits before it repeats a packet, with DRBD's default timeouts.
const RESEND: Duration = Duration::from_millis(134);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Wire {
    pub gigabits: f64,
    pub round_trip: Duration,
    /// The share of packets that are lost.
    pub loss: f64,
}

pub const fn wire(gigabits: f64, round_trip_us: u64) -> Wire {
    Wire {
        gigabits,
        round_trip: Duration::from_micros(round_trip_us),
        loss: 0.0,
    }
}

impl Wire {
    /// How long a message of `len` bytes keeps the wire busy, if no packet is lost.
    pub fn time_for(&self, len: usize) -> Duration {
        let bits = 8 * (len + len.div_ceil(BLOCK) * OVERHEAD);
        Duration::from_nanos((bits as f64 / self.gigabits) as u64)
    }

    /// The time that lost packets add to that. A lost packet is missed when the next one arrives. It
    /// takes a timeout if no packet follows, or if the complaint or the repeat is lost too.
    fn time_for_losses(&self, len: usize, queued: bool, random: &mut Random) -> Duration {
        let packets = len.div_ceil(BLOCK) * usize::from(self.loss > 0.0);
        let mut is_lost = |chance| random.fraction() < chance;
        let stalls = (1..=packets).map(|packet| match is_lost(self.loss) {
            true if (packet == packets && !queued) || is_lost(2.0 * self.loss) => RESEND,
            true => self.round_trip,
            false => Duration::ZERO,
        });
        stalls.sum()
    }
}

/// One direction of a path. It carries messages in their order.
#[derive(Clone, Copy, Default)]
pub struct Direction {
    busy_until: Duration,
    last_arrival: Duration,
    /// The sends since the last one that has asked for a completion.
    pub unsignalled: usize,
    /// The bytes that have been sent.
    pub bytes: usize,
}

impl Direction {
    /// Takes a message of `len` bytes, and returns when it arrives.
    pub fn send(&mut self, wire: Wire, len: usize, now: Duration, random: &mut Random) -> Duration {
        let losses = wire.time_for_losses(len, self.busy_until > now, random);
        self.busy_until = self.busy_until.max(now) + wire.time_for(len) + losses;
        self.last_arrival = self.last_arrival.max(self.busy_until + wire.round_trip / 2);
        self.unsignalled += 1;
        self.bytes += len;
        self.last_arrival
    }
}
