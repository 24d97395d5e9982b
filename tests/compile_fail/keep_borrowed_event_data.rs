// SPDX-License-Identifier: GPL-2.0-only

//! The connection manager's own copy of an event is never lent out. Ours cannot be outlived.
//!
//! error[E0597]: `data` does not live long enough

use rdma::{
    state::Requested,
    Id, //
};

pub fn greeting_len(request: &Id<Requested>) -> usize {
    let kept = {
        let data = request.private_data();
        #[cfg(misuse)]
        let data = &*data;
        data
    };
    kept.len()
}
