// SPDX-License-Identifier: GPL-2.0-only

//! Files in debugfs.
//!
//! As in C, a failure to create a folder or a file is not reported. It is just missing then.

use crate::{
    bindings as c,
    error::from_result,
    prelude::*,
    seq_file::SeqFile,
    sync::Arc,
    uaccess::UserSliceReader, //
};
use core::{
    cell::Cell,
    fmt,
    marker::PhantomPinned,
    ptr, //
};

/// A folder or a file. Dropping it removes it, and waits for the reads and writes in progress.
///
/// # Invariants
///
/// The pointer is null, an error, or an entry of debugfs that only this value will remove.
struct Entry(Cell<*mut c::dentry>);

// SAFETY: Any task may remove an entry.
unsafe impl Send for Entry {}
// SAFETY: The pointer is set only while one task builds the owner, and the callbacks of a file that
// may run by then do not read it.
unsafe impl Sync for Entry {}

impl Drop for Entry {
    fn drop(&mut self) {
        // SAFETY: By the invariant. The function ignores null and errors.
        unsafe { c::runtime_debugfs_remove(self.0.get()) }
    }
}

/// A folder at the top of debugfs. It is removed when its last handle and its last file are gone.
#[derive(Clone)]
pub struct Dir(Option<Arc<Entry>>);

/// The value of a callback's type.
///
/// Callbacks are not stored as `dyn Fn`. rustc 1.85 gives a function that is called in that way
/// another CFI type than the call expects, and a kernel with CFI then panics.
///
/// # Safety
///
/// A `&'static F` must have existed.
unsafe fn callback<F: Sync>() -> &'static F {
    const { assert!(size_of::<F>() == 0, "a callback must capture nothing") };
    // SAFETY: A value of the type exists for ever, and any task may use it. It has no bytes, so every
    // aligned pointer is valid for it.
    unsafe { ptr::NonNull::dangling().as_ref() }
}

/// A file that owns the value which its callbacks get. Dropping it removes the file.
///
/// The fields are dropped in their order, so no callback runs any more when the value goes.
#[pin_data]
#[repr(C)]
pub struct File<T: 'static> {
    /// This is the first field, so the pointer that C passes to a callback is that of the file.
    callbacks: c::runtime_file,
    entry: Entry,
    _folder: Dir,
    #[pin]
    value: T,
    #[pin]
    _pinned: PhantomPinned,
}

impl<T> File<T> {
    /// # Safety
    ///
    /// Only debugfs may call this, for the entry of a `File<T>` and from its `show` operation. A
    /// `&'static S` must have existed.
    unsafe extern "C" fn on_show<S>(raw: *const c::runtime_file, out: *mut c::seq_file)
    where
        S: Fn(&T, &mut fmt::Formatter<'_>) -> fmt::Result + Sync + 'static,
    {
        struct Shown<'a, T, S>(&'a T, &'a S);

        impl<T, S: Fn(&T, &mut fmt::Formatter<'_>) -> fmt::Result> fmt::Display for Shown<'_, T, S> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.1(self.0, f)
            }
        }

        let file = raw.cast::<Self>();
        // SAFETY: The entry exists only while the value is valid, and its removal waits for this call.
        // The caller vouches for `S`.
        let shown = unsafe { Shown(&(*file).value, callback::<S>()) };
        // SAFETY: During `show`, the output belongs to this task.
        unsafe { SeqFile::from_raw(out) }.call_printf(format_args!("{shown}"));
    }

    /// # Safety
    ///
    /// Only debugfs may call this, for the entry of a `File<T>`. A `&'static W` must have existed.
    unsafe extern "C" fn on_write<W>(
        raw: *const c::runtime_file,
        text: *const c_void,
        len: usize,
    ) -> c_int
    where
        W: Fn(&T, &mut UserSliceReader) -> Result + Sync + 'static,
    {
        let file = raw.cast::<Self>();
        // SAFETY: As in `on_show`.
        let (value, write) = unsafe { (&(*file).value, callback::<W>()) };
        from_result(|| write(value, &mut UserSliceReader::new(text, len)).map(|()| 0))
    }
}

impl Dir {
    /// Creates a folder.
    pub fn new(name: &CStr) -> Self {
        // SAFETY: The name is a C string, of which a copy is made.
        let entry = unsafe { c::runtime_debugfs_create_dir(name.as_char_ptr()) };
        Self(Arc::new(Entry(Cell::new(entry)), GFP_KERNEL).ok())
    }

    /// Creates a file whose contents `show` writes. As in the kernel, a callback must capture nothing.
    pub fn read_callback_file<'a, T: Send + Sync + 'static, S>(
        &'a self,
        name: &'a CStr,
        value: impl PinInit<T> + 'a,
        show: &'static S,
    ) -> impl PinInit<File<T>> + 'a
    where
        S: Fn(&T, &mut fmt::Formatter<'_>) -> fmt::Result + Send + Sync,
    {
        self.file(name, 0o400, value, show, &|_, _| Err(EINVAL))
    }

    /// Creates a file whose contents `show` writes, and which gives what is written to `write`.
    pub fn read_write_callback_file<'a, T: Send + Sync + 'static, S, W>(
        &'a self,
        name: &'a CStr,
        value: impl PinInit<T> + 'a,
        show: &'static S,
        write: &'static W,
    ) -> impl PinInit<File<T>> + 'a
    where
        S: Fn(&T, &mut fmt::Formatter<'_>) -> fmt::Result + Send + Sync,
        W: Fn(&T, &mut UserSliceReader) -> Result + Send + Sync,
    {
        self.file(name, 0o600, value, show, write)
    }

    fn file<'a, T: Send + Sync + 'static, S, W>(
        &'a self,
        name: &'a CStr,
        mode: c::umode_t,
        value: impl PinInit<T> + 'a,
        _: &'static S,
        _: &'static W,
    ) -> impl PinInit<File<T>> + 'a
    where
        S: Fn(&T, &mut fmt::Formatter<'_>) -> fmt::Result + Send + Sync,
        W: Fn(&T, &mut UserSliceReader) -> Result + Send + Sync,
    {
        let fields = pin_init!(File::<T> {
            callbacks: c::runtime_file {
                show: Some(File::<T>::on_show::<S>),
                write: Some(File::<T>::on_write::<W>),
            },
            entry: Entry(Cell::new(ptr::null_mut())),
            _folder: self.clone(),
            value <- value,
            _pinned: PhantomPinned,
        });
        fields.pin_chain(move |file| {
            if let Some(folder) = &self.0 {
                let raw = ptr::from_ref::<File<T>>(&file).cast_mut().cast();
                // SAFETY: The name is copied, and the file keeps its folder alive. The file is
                // complete and pinned, and removes the entry before any of it is dropped. C only
                // reads through `raw`. Any task may run the callbacks, because `T` is `Sync`.
                let entry = unsafe {
                    c::runtime_debugfs_create_file(name.as_char_ptr(), mode, folder.0.get(), raw)
                };
                file.entry.0.set(entry);
            }
            Ok(())
        })
    }
}
