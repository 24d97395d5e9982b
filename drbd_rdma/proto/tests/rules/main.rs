// SPDX-License-Identifier: GPL-2.0-only

//! The protocol's rules one by one: examples, and properties over seeded random input.

mod flow;
mod framing;
mod identity;
#[path = "../common/message.rs"]
mod message;
mod parsing;
mod path;
mod peer_input;
mod sizes;
mod tick;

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
