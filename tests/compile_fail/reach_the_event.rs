// SPDX-License-Identifier: GPL-2.0-only

//! The handler, and so the connection manager's own event, is out of reach. What a caller gets of
//! an event is a copy, which may outlive the id.
//!
//! error[E0603]: module `cm` is private

use core::ops::Deref;
use rdma::{
    state::Requested,
    Id, //
};

pub fn greeting(request: Id<Requested>) -> impl Deref<Target = [u8]> + 'static {
    #[cfg(misuse)]
    let _ = rdma::cm::event::on_cm_event;
    request.private_data()
}
