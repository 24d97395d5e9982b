// SPDX-License-Identifier: GPL-2.0-only

//! What the test build adds to the module: hooks, adapter profiles and, where the kernel has
//! KUnit built in, suites on real rxe devices.
//!
//! Every case ends by checking that all ids, queue pairs, buffers and mappings are gone.

/// Fails a case. Unlike KUnit's own assertions, this lets destructors run.
#[cfg(CONFIG_KUNIT = "y")]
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
#[cfg(CONFIG_KUNIT = "y")]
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

mod adapter;
#[cfg(CONFIG_KUNIT = "y")]
mod blocking;
#[cfg(CONFIG_KUNIT = "y")]
mod cm_events;
#[cfg(CONFIG_KUNIT = "y")]
mod data;
#[cfg(CONFIG_KUNIT = "y")]
mod glue;
mod hooks;
#[cfg(CONFIG_KUNIT = "y")]
mod hostile;
#[cfg(CONFIG_KUNIT = "y")]
mod injection;
#[cfg(CONFIG_KUNIT = "y")]
mod misbehaving_native_peer;
#[cfg(CONFIG_KUNIT = "y")]
mod misbehaving_peer;
#[cfg(CONFIG_KUNIT = "y")]
mod overtaking;
#[cfg(CONFIG_KUNIT = "y")]
mod retries;
#[cfg(CONFIG_KUNIT = "y")]
mod rig;

pub(crate) use adapter::Adapter;
pub(crate) use hooks::{
    adjust_config,
    device_limits,
    inject_control_packet,
    Hooks, //
};
