// SPDX-License-Identifier: GPL-2.0-only

//! The protocol's rules one by one: examples, and properties over seeded random input.

mod allocation;
mod closing;
#[path = "../common/mod.rs"]
mod common;
mod copies;
mod dial;
mod duo;
mod framing;
mod growth;
mod health;
mod identity;
mod lanes;
mod listen;
mod native;
mod page_sizes;
mod parsing;
mod peer_input;
mod receive;
mod sizes;
mod solo;
mod stalls;
mod strangers;
mod timeouts;
mod transmit;
mod wakeups;
mod wrapping;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run, and no files left behind.
fn seeded(cases: u32) -> Config {
    Config {
        cases,
        failure_persistence: None,
        rng_seed: RngSeed::Fixed(1),
        max_shrink_iters: 200,
        ..Config::default()
    }
}
