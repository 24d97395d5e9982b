// SPDX-License-Identifier: GPL-2.0-only

//! What a session makes of DRBD's settings.

pub(crate) mod sizes;
pub mod timeouts;

use crate::wire::seq::Seq;

/// All that is fixed when a session starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Config {
    /// How large its queues are.
    pub sizes: sizes::Sizes,
    /// How long it waits.
    pub timeouts: timeouts::Timeouts,
    /// The number of each stream's first message: [`Seq::FIRST`], except in tests of the wrap.
    pub first: Seq,
}
