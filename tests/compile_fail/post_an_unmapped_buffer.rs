// SPDX-License-Identifier: GPL-2.0-only

//! Only mapped memory can be posted.
//!
//! error[E0308]: mismatched types
//! expected `Buffer`, found `Vec<Page, Kmalloc>`

use kernel::prelude::*;
use rdma::Connection;
use support::Page;

pub fn post(connection: &Connection, pages: KVec<Page>) -> Result {
    #[cfg(not(misuse))]
    let pages = connection.try_map(pages)?;
    connection.receive_into(pages)
}
