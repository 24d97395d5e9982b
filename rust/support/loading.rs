// SPDX-License-Identifier: GPL-2.0-only

//! Loading a module, and what the module keeps until it is unloaded.
//!
//! The state of a kernel crate's `Module` must be `Send`, so safe code could move it into an atomic
//! job, and drop it there. An [`Executor`](crate::executor::Executor) sleeps when it is dropped. So a
//! module does not own such things. It gives them to [`Loading`], which never gives them back.

use crate::{
    gfp,
    Thread, //
};
use kernel::{
    prelude::*,
    sync::atomic::{
        Atomic,
        Full, //
    }, //
};

/// A module that is being loaded. [`module!`](crate::module!) passes it to the init function.
///
/// What the module [keeps](Self::keep) is dropped when the module is unloaded, or when the init function
/// fails. The last thing kept is dropped first, as with C's `devm_` functions.
///
/// # Examples
///
/// ```
/// use support::Loading;
///
/// support::module! {
///     init: init,
///     name: "example",
///     description: "Says goodbye",
///     license: "GPL",
/// }
///
/// struct Goodbye;
///
/// impl Drop for Goodbye {
///     fn drop(&mut self) {
///         pr_info!("unloading\n");
///     }
/// }
///
/// fn init(module: &mut Loading) -> Result {
///     module.keep(Goodbye)
/// }
/// ```
pub struct Loading {
    thread: Thread,
    this: &'static ThisModule,
    kept: Kept,
}

impl Loading {
    /// The thread that loads the module.
    pub fn thread(&self) -> Thread {
        self.thread
    }

    /// Keeps `value` until the module is unloaded. It is then dropped on a thread.
    pub fn keep(&mut self, value: impl Send + 'static) -> Result {
        self.keep_new(|_| Ok(value))
    }

    /// Keeps what `make` returns, which is given `THIS_MODULE`. Nothing can fail after `make`. That suits
    /// a registration, which others may use at once.
    pub fn keep_new<T: Send + 'static>(
        &mut self,
        make: impl FnOnce(&'static ThisModule) -> Result<T>,
    ) -> Result {
        let flags = gfp(self.thread)?;
        self.kept.0.reserve(1, flags)?;
        let room = KBox::new_uninit(flags)?;
        let value: KBox<T> = KBox::write(room, make(self.this)?);
        Ok(self.kept.0.push_within_capacity(value)?)
    }
}

/// The state of a loaded module. Only [`module!`](crate::module!) uses it.
#[doc(hidden)]
pub struct Kept(KVec<KBox<dyn Send>>);

// SAFETY: A shared `Kept` gives no access to anything.
unsafe impl Sync for Kept {}

impl Kept {
    /// Runs `init`. Only the first call in a module does that, and any other fails with `EBUSY`.
    ///
    /// # Safety
    ///
    /// The first call must come from the kernel's module loader, and its result must go only to that.
    pub unsafe fn load(
        this: &'static ThisModule,
        init: fn(&mut Loading) -> Result,
    ) -> Result<Self> {
        static LOADED: Atomic<bool> = Atomic::new(false);
        if LOADED.xchg(true, Full) {
            return Err(EBUSY);
        }
        let mut module = Loading {
            // SAFETY: The loader runs on a thread.
            thread: unsafe { Thread::new_unchecked() },
            this,
            kept: Self(KVec::new()),
        };
        init(&mut module).map(|()| module.kept)
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        while self.0.pop().is_some() {}
    }
}

/// Declares a module, in place of the kernel crate's `module!`. [`Loading`] has an example.
///
/// `init` names a `fn(&mut Loading) -> Result`. `name` must be the module's name in `Kbuild`.
#[macro_export]
macro_rules! module {
    (init: $init:path, name: $name:tt, description: $about:tt, license: $license:tt $(,)?) => {
        struct LoadedModule {
            _kept: $crate::Kept,
        }

        impl ::kernel::Module for LoadedModule {
            #[allow(unsafe_code)]
            fn init(this: &'static ::kernel::ThisModule) -> ::kernel::error::Result<Self> {
                let init = $init;
                // SAFETY: A module has one entry point, and the macro below makes this function that.
                // So no other code of the module runs before the loader calls it.
                unsafe { $crate::Kept::load(this, init) }.map(|_kept| Self { _kept })
            }
        }

        ::kernel::prelude::module! {
            type: LoadedModule,
            name: $name,
            description: $about,
            license: $license,
        }
    };
}
