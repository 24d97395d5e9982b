// SPDX-License-Identifier: GPL-2.0-only

//! A request is accepted once.
//!
//! error[E0382]: use of moved value: `request`

use rdma::{
    state::*,
    Id, //
};

pub fn answer(request: Id<Ready<Requested>>) -> Option<Id<Connecting>> {
    #[cfg(misuse)]
    let _first = request.accept(&[]);
    request.accept(&[]).ok()
}
