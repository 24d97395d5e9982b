// SPDX-License-Identifier: GPL-2.0-only

//! Making a transport known to DRBD.

use crate::{
    c,
    class,
    ops::Ops,
    Transport, //
};
use core::marker::PhantomData;
use kernel::{
    error::to_result,
    prelude::*,
    sync::Arc, //
};
use support::{
    gfp,
    module,
    Loading,
    Name,
    Thread, //
};

/// Registers `T` with DRBD, until the module is unloaded. A module can try this once.
///
/// The error is `EEXIST` if the name is taken, and `EINVAL` if DRBD is another release than
/// the one whose headers this was built with.
pub fn register<T: Transport>(module: &mut Loading, context: T::Context) -> Result {
    let thread = module.thread();
    // The API version, which is all that DRBD checks, does not cover the layout of `net_conf`.
    if module::version(thread, c"drbd").is_some_and(|loaded| loaded != Name::new(c::REL_VERSION)) {
        return Err(EINVAL);
    }
    let context = Arc::new(context, gfp(thread)?)?;
    module.keep_new(|this| Registration::<T>::new(thread, this, context))
}

/// # Invariants
///
/// The class is claimed for `T`, and registered. Only [`Loading`] holds this, and drops it on a thread.
struct Registration<T: Transport>(PhantomData<T>);

impl<T: Transport> Registration<T> {
    fn new(thread: Thread, this: &'static ThisModule, context: Arc<T::Context>) -> Result<Self> {
        if !class::claim() {
            return Err(EBUSY);
        }
        // SAFETY: We have just claimed the class, and DRBD does not know it yet.
        let slot = unsafe {
            class::raw().write(Ops::<T>::class(this));
            class::context::<T>()
        };
        slot.replace(thread, Some(context));
        let version = c::DRBD_TRANSPORT_API_VERSION as c_int;
        let size = size_of::<c::drbd_transport>() as c_int;
        // SAFETY: The class is complete, and lives as long as the module.
        to_result(unsafe { c::drbd_register_transport_class(class::raw(), version, size) })
            .inspect_err(|_| drop(slot.replace(thread, None)))?;
        Ok(Self(PhantomData))
    }
}

impl<T: Transport> Drop for Registration<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariants.
        unsafe {
            c::drbd_unregister_transport_class(class::raw());
            class::context::<T>().replace(Thread::new_unchecked(), None);
        }
    }
}
