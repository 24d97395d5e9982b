// SPDX-License-Identifier: GPL-2.0-only

//! What the test build adds to the module: KUnit suites on real rxe devices, and hooks.
//!
//! Every case ends by checking that all ids, queue pairs, buffers and mappings are gone.

/// Fails a case. Unlike KUnit's own assertions, this lets destructors run.
macro_rules! check {
    ($condition:expr) => {
        if !$condition {
            kernel::pr_err!(
                "{}:{}: failed: {}\n",
                file!(),
                line!(),
                stringify!($condition)
            );
            return Err(crate::testing::rig::Failed);
        }
    };
}

/// Waits until a condition holds, or fails the case.
macro_rules! eventually {
    ($condition:expr) => {{
        let patience = crate::testing::rig::Patience::new();
        while !$condition {
            if !patience.wait(stringify!($condition)) {
                return Err(crate::testing::rig::Failed);
            }
        }
    }};
}

mod cm_events;
mod data;
#[path = "../../samples/echo.rs"]
mod echo;
mod glue;
mod hooks;
mod hostile;
mod injection;
mod misbehaving_peer;
mod overtaking;
mod retries;
mod rig;

pub(crate) use hooks::{
    device_limits,
    first_sequence_number,
    Hooks, //
};
