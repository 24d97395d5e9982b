// SPDX-License-Identifier: GPL-2.0-only

//! A request can only be sent when the route is resolved.
//!
//! error[E0599]: the method `create_qp` exists for struct `Id<ResolvingRoute>`, but its trait bounds

use rdma::{
    state::*,
    ConnParam,
    Id,
    QpCap, //
};
use support::Thread;

pub fn dial(thread: Thread, id: Id<ResolvingRoute>, cap: QpCap) -> Option<Id<Connecting>> {
    #[cfg(not(misuse))]
    let rdma::Step::Done(id) = id.advance() else {
        return None;
    };
    let id = id.create_qp(thread, cap, 0).ok()?;
    id.connect(thread, ConnParam::default()).ok()
}
