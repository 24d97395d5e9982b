// SPDX-License-Identifier: GPL-2.0-only

//! What a session makes of DRBD's settings.

mod c_pages;
pub(crate) mod plan;
pub(crate) mod sizes;
pub mod timeouts;

use crate::wire::seq::Seq;

/// What a session works with. Only its timeouts can change once it has started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Config {
    /// How large its queues are.
    pub sizes: sizes::Sizes,
    /// How long it waits.
    pub timeouts: timeouts::Timeouts,
    /// Whether a C peer is refused if it seems to have larger pages than this node.
    pub check_page_size: bool,
    /// The number of each stream's first message in wire version 1: [`Seq::FIRST`], except in
    /// tests of the wrap.
    pub first: Seq,
}
