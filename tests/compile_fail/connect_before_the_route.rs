// SPDX-License-Identifier: GPL-2.0-only

//! A request can only be sent when the route is resolved.
//!
//! error[E0599]: the method `create_qp` exists for struct `Id<ResolvingRoute>`, but its trait bounds

use rdma::{
    state::*,
    Capacity,
    Id, //
};

pub fn dial(id: Id<ResolvingRoute>, capacity: Capacity) -> Option<Id<Connecting>> {
    #[cfg(not(misuse))]
    let id = id.advance().ok()?;
    id.create_qp(capacity).ok()?.connect(&[]).ok()
}
