// SPDX-License-Identifier: GPL-2.0-only

//! Fuzzes everything that reads what a peer sends.

#![no_main]

#[expect(dead_code, reason = "the fuzzer only receives")]
#[path = "../../tests/common/message.rs"]
mod message;
#[path = "../../tests/rules/peer_input.rs"]
mod peer_input;

libfuzzer_sys::fuzz_target!(|input: &[u8]| peer_input::check(input));
