// SPDX-License-Identifier: GPL-2.0-only

//! The `struct rdma_cm_id` is out of reach, and with it `rdma_destroy_id` and the mutex.
//!
//! error[E0616]: field `shared` of struct `Id` is private
//! error[E0624]: method `call` is private

use rdma::Connection;

pub fn close(connection: &Connection) {
    #[cfg(misuse)]
    let _ = (&connection.shared, Connection::call::<()>);
    connection.close();
}
