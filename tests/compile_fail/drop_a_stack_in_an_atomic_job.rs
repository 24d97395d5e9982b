// SPDX-License-Identifier: GPL-2.0-only

//! Dropping a stack sleeps. An atomic job can neither own one, nor take one from a `static`.
//!
//! error[E0277]: `*mut ()` cannot be sent between threads safely
//! error[E0277]: `*mut ()` cannot be sent between threads safely

use support::{
    executor::{
        AtomicJob,
        Next, //
    },
    SpinLockBh, //
};

#[cfg(not(misuse))]
type Held = rdma::Cm;
#[cfg(misuse)]
type Held = rdma::Stack;

pub struct Dropper(Option<Held>);

impl AtomicJob for Dropper {
    fn run(&mut self) -> Next {
        self.0 = None;
        Next::Done
    }
}

pub static SHARED: Option<&SpinLockBh<Option<Held>>> = None;
