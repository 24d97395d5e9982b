// SPDX-License-Identifier: GPL-2.0-only

//! Other modules.

use crate::c;
use kernel::{
    bindings,
    container_of,
    prelude::*, //
};

/// Whether a module of this name is loaded, and was built outside the kernel's tree.
pub fn is_out_of_tree(name: &CStr) -> bool {
    // SAFETY: Our own module is in the set of all modules, unless there is no sysfs to hold that.
    let Some(all) = core::ptr::NonNull::new(unsafe { c::shim_module_kset() }) else {
        return false;
    };
    // SAFETY: The set lives for ever, and the name is only read.
    let found = unsafe { bindings::kset_find_obj(all.as_ptr(), name.as_char_ptr()) };
    if found.is_null() {
        return false;
    }
    // SAFETY: Each member of the set is part of a `module_kobject`, whose module is null for code
    // that is built in. A module is not freed before our reference to its kobject has been put.
    unsafe {
        let module = (*container_of!(found, bindings::module_kobject, kobj)).mod_;
        let taints = if module.is_null() {
            0
        } else {
            (&raw const (*module).taints).read_volatile()
        };
        bindings::kobject_put(found);
        taints & (1 << bindings::TAINT_OOT_MODULE) != 0
    }
}
