// SPDX-License-Identifier: GPL-2.0-only

//! The kernel's log, and panics.
//!
//! A kernel without `CONFIG_RUST` does not know the format `%pA`, by which C prints Rust's
//! [`fmt::Arguments`]. So text is formatted into a buffer first.

use crate::{
    bindings as c,
    ffi::{
        c_char,
        c_int,
        c_void, //
    }, //
};
use core::{
    arch::asm,
    fmt,
    panic::PanicInfo,
    slice, //
};

/// The kernel cuts a line of its log at about this many bytes.
const LONGEST_LINE: usize = 1024;

/// Copies as much of a text as fits, and counts all of it.
struct Truncating<'a> {
    buffer: &'a mut [u8],
    len: usize,
}

impl fmt::Write for Truncating<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = self.buffer.get_mut(self.len..).unwrap_or_default();
        let fits = room.len().min(text.len());
        room[..fits].copy_from_slice(&text.as_bytes()[..fits]);
        self.len = self.len.saturating_add(text.len());
        Ok(())
    }
}

/// Formats as much of `text` as fits into `buffer`, and returns the length of all of it.
pub(crate) fn format_into(buffer: &mut [u8], text: fmt::Arguments<'_>) -> usize {
    let mut writer = Truncating { buffer, len: 0 };
    // If a value fails to format itself, the text so far is still of use.
    let _ = fmt::write(&mut writer, text);
    writer.len
}

/// Does for C what `snprintf(buffer, size, "%pA", text)` does on a kernel with Rust.
///
/// # Safety
///
/// `buffer` must be valid for writing `size` bytes, and `text` must point to a [`fmt::Arguments`].
#[no_mangle]
unsafe extern "C" fn runtime_snprintf(
    buffer: *mut c_char,
    size: usize,
    text: *const c_void,
) -> c_int {
    let room = match size.checked_sub(1) {
        None => &mut [],
        // SAFETY: The caller vouches for the buffer, whose bytes are initialised first. The slice
        // leaves out the last byte, so the result always ends in a null byte.
        Some(len) => unsafe {
            buffer.write_bytes(0, size);
            slice::from_raw_parts_mut(buffer, len)
        },
    };
    // SAFETY: The caller vouches for the pointer.
    let text = unsafe { *text.cast::<fmt::Arguments<'_>>() };
    format_into(room, text).try_into().unwrap_or(c_int::MAX - 1)
}

/// Logs a text at a level from 0 to 7, behind the module's name.
// The buffer must not become a part of every caller's stack frame.
#[inline(never)]
pub fn log(level: u8, text: fmt::Arguments<'_>) {
    let mut buffer = [0; LONGEST_LINE];
    let len = format_into(&mut buffer, text).min(LONGEST_LINE);
    // SAFETY: At most `len` bytes are read, and the buffer has that many.
    unsafe { c::runtime_printk(level.min(7), buffer.as_ptr(), len as c_int) }
}

/// Logs an error, behind the module's name.
#[macro_export]
macro_rules! pr_err {
    ($($text:tt)*) => { $crate::print::log(3, ::core::format_args!($($text)*)) };
}

/// Logs a warning, behind the module's name.
#[macro_export]
macro_rules! pr_warn {
    ($($text:tt)*) => { $crate::print::log(4, ::core::format_args!($($text)*)) };
}

/// Logs a piece of information, behind the module's name.
#[macro_export]
macro_rules! pr_info {
    ($($text:tt)*) => { $crate::print::log(6, ::core::format_args!($($text)*)) };
}

/// Logs the panic, and causes an oops. A call of `BUG()` in C would do the same, but objtool cannot
/// be told that such a function of ours does not return.
#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    log(0, format_args!("{info}\n"));
    // SAFETY: The instruction traps. The kernel has no entry for it in its table of warnings, so it
    // ends the task, or in a bottom half the whole system. Nothing resumes here.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("ud2", options(noreturn, nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("brk #0x800", options(noreturn, nostack));
    }
}
