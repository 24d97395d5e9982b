// SPDX-License-Identifier: GPL-2.0-only

//! Short names that can be copied about.

use core::fmt::{
    self,
    Write, //
};

/// A copy of a C string of up to 64 bytes, such as the name of a device.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Name([u8; 64]);

impl Name {
    /// Copies the start of `bytes`. The name ends at the first NUL, if there is one.
    pub fn new(bytes: &[u8]) -> Self {
        let mut bytes = bytes.iter().copied().take_while(|&byte| byte != 0).fuse();
        Self(core::array::from_fn(|_| bytes.next().unwrap_or(0)))
    }

    /// The name, if it is UTF-8.
    pub fn to_str(&self) -> Option<&str> {
        core::str::from_utf8(self.0.split(|&byte| byte == 0).next()?).ok()
    }

    /// The name, padded with zeroes.
    pub fn to_bytes(self) -> [u8; 64] {
        self.0
    }
}

impl fmt::Display for Name {
    /// Shows anything that could break a line or a field of a log as `?`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = self.0.into_iter().take_while(|&byte| byte != 0);
        bytes.try_for_each(|byte| {
            f.write_char(if byte.is_ascii_graphic() {
                byte.into()
            } else {
                '?'
            })
        })
    }
}
