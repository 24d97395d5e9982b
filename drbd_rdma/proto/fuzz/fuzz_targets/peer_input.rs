// SPDX-License-Identifier: GPL-2.0-only

//! Fuzzes everything that reads what a peer sends.

#![no_main]

#[path = "../../tests/common/mod.rs"]
mod common;
#[path = "../../tests/rules/peer_input.rs"]
mod peer_input;
#[expect(dead_code, reason = "the rules use the rest")]
#[path = "../../tests/rules/solo.rs"]
mod solo;

libfuzzer_sys::fuzz_target!(|input: &[u8]| peer_input::check(input));
