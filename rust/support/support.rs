// SPDX-License-Identifier: GPL-2.0-only

//! What the kernel crate lacks for a module that uses RDMA, or works below a block device.
//!
//! - [`Thread`]: the proof that a caller may sleep.
//! - [`module!`] and [`Loading`]: a module's init function, and what it keeps until the unload.
//! - [`executor`]: work queues of our own, with timers and an unload that waits.
//! - [`Page`] and [`Fragment`]: reference-counted pages, for I/O without copies.
//! - [`gfp`], [`collect`] and [`no_io`]: allocation that cannot recurse into block I/O.
//! - [`Net`], [`WeakNet`] and [`SockAddr`]: network namespaces and addresses.
//! - [`compat`]: what only the newest supported kernel has.
//! - [`SpinLockBh`], [`Deque`], [`TimedCompletion`], [`Name`], [`module`](mod@module), [`time`] and [`random`].

#[cfg(CONFIG_HIGHMEM)]
compile_error!("kernels with CONFIG_HIGHMEM are not supported: pages must have an address");

mod alloc;
pub mod compat;
mod completion;
mod deque;
pub mod executor;
pub mod fault;
mod loading;
mod meter;
pub mod module;
mod name;
mod net;
mod page;
#[cfg(testing)]
pub mod shell;
mod spinlock;
mod thread;
pub mod time;

pub use alloc::{
    collect,
    gfp,
    gfp_at_hand,
    no_io,
    raw_gfp,
    total_memory, //
};
pub use completion::TimedCompletion;
pub use deque::Deque;
pub use loading::{
    Kept,
    Loading, //
};
pub use name::Name;
pub use net::{
    Net,
    SockAddr,
    WeakNet, //
};
pub use page::{
    Fragment,
    Node,
    Page, //
};
pub use spinlock::{
    SpinLockBh,
    SpinLockBhBackend, //
};
pub use thread::Thread;

use support_bindings as c;

/// A random number: `get_random_u64`.
pub fn random() -> u64 {
    // SAFETY: The function has no requirements.
    unsafe { c::get_random_u64() }
}
