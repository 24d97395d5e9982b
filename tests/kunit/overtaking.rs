// SPDX-License-Identifier: GPL-2.0-only

//! Events that overtake a call into the RDMA core, in a window that a probe holds open.
//!
//! It is KASAN that judges these cases.

#![cfg(CONFIG_KPROBES)]

use kernel::prelude::*;

#[kunit_tests(overtaking)]
mod tests {
    use crate::testing::{
        glue::interrupt_resolution,
        rig::*, //
    };
    use core::time::Duration;
    use kernel::time::{
        delay::fsleep,
        Delta, //
    };
    use rdma::Failure;

    #[test]
    fn removes_the_device_inside_resolve_addr() -> Outcome {
        const SECONDS: u8 = 2;
        Rig::run(|rig| {
            // The core tells a device's ids in the order of their binding. So when the witness has
            // heard, the core has finished with the first id, and has found nothing to cancel.
            let (id, witness) = (rig.bind((NEAR.ip(), 0).into())?, rig.bind(NEAR)?);
            let mut seen = Err(Failed);
            let id = interrupt_resolution(
                || id.resolve_addr(thread(), NOBODY, Duration::from_secs(SECONDS.into())),
                || seen = sh(Rig::DELETE_DEVICES).and_then(|()| failure(&witness)),
            )??;
            check!([seen?, failure(&id)?] == [Failure::DeviceRemoved; 2]);
            // A request that has outlived its id runs when its time is up.
            fsleep(Delta::from_secs(2 * i64::from(SECONDS)));
            Rig::wait_until_devices_are_gone()
        })
    }
}
