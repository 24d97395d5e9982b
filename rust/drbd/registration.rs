// SPDX-License-Identifier: GPL-2.0-only

//! Making a transport known to DRBD.

use crate::{
    c,
    ops::Ops,
    slot::Slot,
    Transport, //
};
use core::marker::PhantomData;
use kernel::{
    error::to_result,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Full, //
        },
        Arc, //
    },
    types::Opaque, //
};
use support::{
    gfp,
    module,
    Name, //
};

/// DRBD's `init` is not told its class, and connections point to it for as long as they hold the
/// module. So there is one class in a module, and it is registered once.
struct Class {
    claimed: Atomic<bool>,
    raw: Opaque<c::drbd_transport_class>,
    /// A `Slot<T::Context>`, for the one `T` that has claimed the class.
    context: Slot<()>,
}

// SAFETY: `raw` is written by whoever claims the class, and after that only by DRBD, under its lock.
unsafe impl Sync for Class {}

static CLASS: Class = Class {
    claimed: Atomic::new(false),
    raw: Opaque::zeroed(),
    context: Slot::new(),
};

pub(crate) fn class() -> *mut c::drbd_transport_class {
    CLASS.raw.get()
}

/// # Safety
///
/// The class must have been claimed for `T`.
pub(crate) unsafe fn context<T: Transport>() -> &'static Slot<T::Context> {
    // SAFETY: A slot is a thin pointer whatever it holds, and this one is only used as this type.
    unsafe { &*core::ptr::from_ref(&CLASS.context).cast() }
}

/// The registration of `T` with DRBD. Dropping it sleeps.
///
/// # Invariants
///
/// The class is claimed for `T`, and registered.
pub struct Registration<T: Transport>(PhantomData<T>);

impl<T: Transport> Registration<T> {
    /// Registers `T`. A module can try this once.
    ///
    /// The error is `EEXIST` if the name is taken, and `EINVAL` if DRBD is another release than
    /// the one whose headers this was built with.
    pub fn new(module: &'static ThisModule, context: T::Context) -> Result<Self> {
        // The API version, which is all that DRBD checks, does not cover the layout of `net_conf`.
        if module::version(c"drbd").is_some_and(|loaded| loaded != Name::new(c::REL_VERSION)) {
            return Err(EINVAL);
        }
        let context = Arc::new(context, gfp()?)?;
        if CLASS.claimed.xchg(true, Full) {
            return Err(EBUSY);
        }
        // SAFETY: We have just claimed the class, and DRBD does not know it yet.
        let slot = unsafe {
            class().write(Ops::<T>::class(module));
            self::context::<T>()
        };
        slot.replace(Some(context));
        let version = c::DRBD_TRANSPORT_API_VERSION as c_int;
        let size = size_of::<c::drbd_transport>() as c_int;
        // SAFETY: The class is complete, and lives as long as the module.
        to_result(unsafe { c::drbd_register_transport_class(class(), version, size) })
            .inspect_err(|_| drop(slot.replace(None)))?;
        Ok(Self(PhantomData))
    }
}

impl<T: Transport> Drop for Registration<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariants.
        unsafe {
            c::drbd_unregister_transport_class(class());
            context::<T>().replace(None);
        }
    }
}
