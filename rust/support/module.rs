// SPDX-License-Identifier: GPL-2.0-only

//! Other modules, and this one's parameters.
//!
//! Parameters are declared in C, because those of the kernel crate's `module!` cannot be text, and do not
//! appear in `/sys/module`.

use crate::{
    c,
    Name,
    Thread, //
};
use core::ptr::NonNull;
use kernel::{
    bindings,
    container_of,
    error::to_result,
    prelude::*, //
};

/// # Invariants
///
/// The module has finished loading, and we hold a reference to it.
struct Loaded(NonNull<bindings::module>);

impl Loaded {
    fn find(_: Thread, name: &CStr) -> Option<Self> {
        // SAFETY: Our own module is in the set of all modules, unless there is no sysfs to hold that.
        let all = NonNull::new(unsafe { c::shim_module_kset() })?;
        // SAFETY: The set lives for ever, and the name is only read.
        let found = unsafe { bindings::kset_find_obj(all.as_ptr(), name.as_char_ptr()) };
        let found = NonNull::new(found)?.as_ptr();
        // SAFETY: Each member of the set is part of a `module_kobject`, whose module is null for
        // code that is built in. A module is not freed before our reference to its kobject is put.
        unsafe {
            let module = NonNull::new((*container_of!(found, bindings::module_kobject, kobj)).mod_)
                // A reference does not stop a module from going if it fails to load.
                .filter(|module| {
                    (&raw const (*module.as_ptr()).state).read_volatile()
                        == bindings::module_state_MODULE_STATE_LIVE
                        && c::shim_try_module_get(module.as_ptr())
                });
            bindings::kobject_put(found);
            module.map(Self)
        }
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: We hold the reference.
        unsafe { c::shim_module_put(self.0.as_ptr()) }
    }
}

/// Whether a module of this name is loaded, and was built outside the kernel's tree.
pub fn is_out_of_tree(thread: Thread, name: &CStr) -> bool {
    Loaded::find(thread, name).is_some_and(|module| {
        // SAFETY: The module is valid.
        let taints = unsafe { (&raw const (*module.0.as_ptr()).taints).read_volatile() };
        taints & (1 << bindings::TAINT_OOT_MODULE) != 0
    })
}

/// The version of the module of this name, if that is loaded and has one.
pub fn version(thread: Thread, name: &CStr) -> Option<Name> {
    let module = Loaded::find(thread, name)?;
    // SAFETY: The field is null or a C string, and neither changes until the module is unloaded.
    unsafe {
        let version = (*module.0.as_ptr()).version;
        (!version.is_null()).then(|| Name::new(CStr::from_char_ptr(version).to_bytes()))
    }
}

/// The value of a `bool`, `int` or `uint` that this module has declared with C's `module_param`.
///
/// The error is `ENOENT` for an unknown name, and `EINVAL` for another type.
pub fn parameter(name: &CStr) -> Result<i64> {
    let mut value = 0;
    // SAFETY: `name` is a C string, and `value` is valid for writes.
    to_result(unsafe { c::shim_module_parameter(name.as_char_ptr(), &mut value) })?;
    Ok(value)
}

/// The text that this module has declared with C's `module_param_string`. The errors are those of
/// [`parameter`], and `E2BIG` for a text that is longer than a [`Name`].
pub fn text_parameter(name: &CStr) -> Result<Name> {
    let mut text = Name::new(&[]).to_bytes();
    // SAFETY: `name` is a C string, and `text` is valid for writes of its length.
    to_result(unsafe {
        c::shim_module_text_parameter(name.as_char_ptr(), text.as_mut_ptr().cast(), text.len())
    })?;
    Ok(Name::new(&text))
}
