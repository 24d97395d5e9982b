// SPDX-License-Identifier: GPL-2.0-only

//! The clock, and conversions between `Duration` and the jiffies that timers take.

use crate::c;
use core::time::Duration;
use kernel::time::Jiffies;

const HZ: u64 = c::CONFIG_HZ as u64;
const NANOS_PER_JIFFY: u64 = 1_000_000_000_u64.div_ceil(HZ);

pub(crate) fn jiffies() -> u64 {
    // SAFETY: The function has no requirements.
    unsafe { c::shim_get_jiffies_64() }
}

/// The monotonic time: `ktime_get`. Deadlines and round trips are both measured with this clock.
pub fn now() -> Duration {
    // SAFETY: The function has no requirements.
    Duration::from_nanos(unsafe { kernel::bindings::ktime_get() } as u64)
}

/// The length of so many jiffies.
pub fn from_jiffies(jiffies: u64) -> Duration {
    Duration::new(jiffies / HZ, (jiffies % HZ * NANOS_PER_JIFFY) as u32)
}

/// The fewest jiffies that cover `span`, but at most 2^29, which is six days at 1000 Hz.
pub fn to_jiffies(span: Duration) -> Jiffies {
    let part = u64::from(span.subsec_nanos()).div_ceil(NANOS_PER_JIFFY);
    let all = span.as_secs().saturating_mul(HZ).saturating_add(part);
    all.min(1 << 29) as Jiffies
}
