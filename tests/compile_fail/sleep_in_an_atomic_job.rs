// SPDX-License-Identifier: GPL-2.0-only

//! A call that sleeps takes a `Thread`. An atomic job is given none, and cannot bring one along.
//!
//! error[E0061]: this method takes 3 arguments but 2 arguments were supplied
//! error[E0277]: `*mut ()` cannot be sent between threads safely

use core::net::SocketAddr;
use rdma::Cm;
use support::{
    executor::Next,
    Net, //
};

pub struct Binder {
    cm: Cm,
    address: SocketAddr,
}

#[cfg(not(misuse))]
impl support::executor::Job for Binder {
    fn run(&mut self, thread: support::Thread) -> Next {
        let _ = self.cm.bind(thread, &Net::initial(), self.address);
        Next::Done
    }
}

#[cfg(misuse)]
impl support::executor::AtomicJob for Binder {
    fn run(&mut self) -> Next {
        let _ = self.cm.bind(&Net::initial(), self.address);
        Next::Done
    }
}

#[cfg(misuse)]
pub struct Smuggler(Binder, support::Thread);

#[cfg(misuse)]
impl support::executor::AtomicJob for Smuggler {
    fn run(&mut self) -> Next {
        let _ = self.0.cm.bind(self.1, &Net::initial(), self.0.address);
        Next::Done
    }
}
