// SPDX-License-Identifier: GPL-2.0-only

//! Lets an in-kernel test change the network around it. Only the test build has this.

use crate::{
    c,
    Thread, //
};
use kernel::{
    fmt,
    prelude::*,
    str::CString, //
};

/// Runs a shell command as root, and fails unless it succeeds.
pub fn run(_: Thread, command: fmt::Arguments<'_>) -> Result {
    let command = CString::try_from_fmt(command)?;
    let pointer = |text: &CStr| text.as_char_ptr().cast_mut();
    let end = core::ptr::null_mut();
    let mut argv = [pointer(c"sh"), pointer(c"-ec"), pointer(&command), end];
    let mut envp = [pointer(c"PATH=/usr/sbin:/usr/bin"), end];
    // SAFETY: Both arrays end in null, and their strings are only read. The call waits for the
    // process, so they all outlive it.
    let status = unsafe {
        c::call_usermodehelper(
            c"/bin/sh".as_char_ptr(),
            argv.as_mut_ptr(),
            envp.as_mut_ptr(),
            c::UMH_WAIT_PROC as c_int,
        )
    };
    (status == 0).then_some(()).ok_or(EIO)
}
