// SPDX-License-Identifier: GPL-2.0-only

//! A request is accepted once.
//!
//! error[E0382]: use of moved value: `request`

use rdma::{
    state::*,
    ConnParam,
    Id, //
};
use support::Thread;

pub fn answer(thread: Thread, request: Id<Ready<Requested>>) -> Option<Id<Connecting>> {
    #[cfg(misuse)]
    let _first = request.accept(thread, ConnParam::default());
    request.accept(thread, ConnParam::default()).ok()
}
