// SPDX-License-Identifier: GPL-2.0-only

//! Two nodes and the queue pairs between them, for the models and the simulator.
//!
//! [`net::Net`] stands in for the kernel's session and the devices. The caller picks the order of
//! events, and supplies a [`node::Load`] that stands in for DRBD.

#![allow(dead_code, reason = "each test program uses a part")]

pub mod c_flow;
pub mod message;
pub mod net;
pub mod node;
