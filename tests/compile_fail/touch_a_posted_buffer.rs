// SPDX-License-Identifier: GPL-2.0-only

//! While the device may write to a buffer, nobody can read it.
//!
//! error[E0505]: cannot move out of `buffer` because it is borrowed

use rdma::{
    Buffer,
    Connection, //
};

pub fn peek(connection: &Connection, buffer: Buffer) -> Option<u8> {
    let byte = buffer.page(0)?.first();
    #[cfg(not(misuse))]
    let byte = byte.copied();
    connection.receive_into(buffer).ok()?;
    byte.map(|byte| byte + 1)
}
