// SPDX-License-Identifier: GPL-2.0-only

//! While the device may write to a buffer, nobody can free it.
//!
//! error[E0382]: use of moved value: `buffer`

use rdma::{
    Buffer,
    Connection, //
};

pub fn post(connection: &Connection, buffer: Buffer) -> bool {
    let posted = connection.receive_into(buffer);
    #[cfg(misuse)]
    drop(buffer);
    posted.is_ok()
}
