// SPDX-License-Identifier: GPL-2.0-only

//! The life of the profiles in `adapter.c`.

#![expect(unsafe_code, reason = "only the test build has this")]

use kernel::{
    error::to_result,
    prelude::*, //
};

extern "C" {
    fn adapter_init() -> c_int;
    fn adapter_exit();
}

/// The device for which profiles map memory. The module has one, which outlives all mappings.
pub(crate) struct Adapter(());

impl Adapter {
    /// Fails if the parameter `adapter` names no profile.
    pub(crate) fn new() -> Result<Self> {
        // SAFETY: This is only called when the module is loaded, before any other function there.
        to_result(unsafe { adapter_init() }).map(|()| Self(()))
    }
}

impl Drop for Adapter {
    fn drop(&mut self) {
        // SAFETY: `adapter_init` has succeeded, and the module has released every id.
        unsafe { adapter_exit() }
    }
}
