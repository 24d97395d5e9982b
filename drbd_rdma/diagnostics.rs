// SPDX-License-Identifier: GPL-2.0-only

//! All that an administrator sees. Nothing here changes what the transport does.

pub(crate) mod counters;
pub(crate) mod debugfs;
pub(crate) mod log;
pub(crate) mod messages;
pub(crate) mod trace;
