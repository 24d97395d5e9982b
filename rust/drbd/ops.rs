// SPDX-License-Identifier: GPL-2.0-only

//! The `drbd_transport_ops` table: pointers become references here, and results become errnos.

use crate::{
    api::{
        ReceivesBios,
        RecvBio, //
    },
    c,
    class,
    connection::TransportRef,
    control::ControlState,
    slot::Slot,
    Bios,
    ConnectWait,
    Hint,
    Path,
    Payload,
    ReceiveError,
    Role,
    Sending,
    Settings,
    Sink,
    Stream,
    Transport, //
};
use core::{
    cell::UnsafeCell,
    fmt,
    marker::PhantomData, //
};
use kernel::{
    error::from_result,
    page::PAGE_SIZE,
    prelude::*,
    seq_file::SeqFile,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc, //
    },
    task::MAX_SCHEDULE_TIMEOUT, //
};
use support::{
    compat::{
        ECONNRESET,
        ENOTCONN,
        EOPNOTSUPP, //
    },
    gfp,
    no_io,
    time,
    Name,
    Page,
    Thread, //
};

/// What DRBD allocates, zeroed, for a connection.
///
/// `init` comes before there are any settings, so the instance is made by the first
/// `net_conf_change`. Every operation copes with its absence.
#[repr(C)]
struct RawTransport<T> {
    base: c::drbd_transport,
    instance: Slot<Instance<T>>,
}

/// What DRBD allocates, zeroed, for a path.
#[repr(C)]
struct RawPath<T: Transport> {
    base: c::drbd_path,
    state: Option<KBox<(Path, T::Path)>>,
}

struct Instance<T> {
    transport: T,
    /// A copy of `log_prefix`, which is left dangling when the resource is renamed.
    resource: Name,
    control: Arc<ControlState>,
    /// Where `recv` puts bytes for which DRBD brings no buffer.
    buffer: UnsafeCell<Page>,
    /// Whether the last `connect` has succeeded.
    connected: Atomic<bool>,
    /// Whether a receive has reported the end of this connection.
    closed: Atomic<bool>,
}

// SAFETY: Only `recv` touches `buffer`, and only DRBD's receiver thread calls that.
unsafe impl<T: Sync> Sync for Instance<T> {}

impl<T: Transport> Instance<T> {
    fn close(&self, thread: Thread) {
        self.control.revoke();
        self.transport.close(thread);
    }

    /// The result of a receive of `size` bytes, after which `missing` of them are still wanted.
    fn received(
        &self,
        result: Result<(), ReceiveError>,
        size: usize,
        missing: usize,
    ) -> Result<c_int> {
        match result {
            Ok(()) if missing == 0 => Ok(size.try_into()?),
            Ok(()) => Err(EIO),
            // While it discards a packet, DRBD would take 0 as "try again" for ever.
            Err(ReceiveError::Closed) if self.closed.xchg(true, Relaxed) => Err(ECONNRESET),
            Err(ReceiveError::Closed) => Ok(0),
            Err(ReceiveError::Failed(error)) => Err(error),
        }
    }
}

fn stream_from(raw: c::drbd_stream) -> Stream {
    match raw {
        c::drbd_stream::DATA_STREAM => Stream::Data,
        c::drbd_stream::CONTROL_STREAM => Stream::Control,
    }
}

struct SeqWriter<'a>(&'a SeqFile);

impl fmt::Write for SeqWriter<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.call_printf(format_args!("{text}"));
        Ok(())
    }
}

/// The operations of `T`.
///
/// They are all unsafe for one reason: only DRBD may call them, for objects of the class that was
/// registered for `T`, and as `drbd_transport.h` lays down.
pub(crate) struct Ops<T>(PhantomData<T>);

#[expect(clippy::missing_safety_doc, reason = "it is given once, on the type")]
impl<T: Transport> Ops<T> {
    #[allow(
        clippy::needless_update,
        reason = "only some APIs have optional operations"
    )]
    pub(crate) fn class(module: &'static ThisModule) -> c::drbd_transport_class {
        c::drbd_transport_class {
            name: T::NAME.as_char_ptr(),
            instance_size: size_of::<RawTransport<T>>() as c_int,
            path_instance_size: size_of::<RawPath<T>>() as c_int,
            listener_instance_size: size_of::<c::drbd_listener>() as c_int,
            module: module.as_ptr(),
            ops: c::drbd_transport_ops {
                init: Some(Self::init),
                free: Some(Self::free),
                init_listener: Some(Self::init_listener),
                release_listener: Some(Self::release_listener),
                prepare_connect: Some(Self::prepare_connect),
                connect: Some(Self::connect),
                finish_connect: Some(Self::finish_connect),
                recv: Some(Self::recv),
                recv_bio: Some(RecvBio::of::<Self>()),
                stats: Some(Self::stats),
                net_conf_change: Some(Self::net_conf_change),
                set_rcvtimeo: Some(Self::set_rcvtimeo),
                get_rcvtimeo: Some(Self::get_rcvtimeo),
                send_page: Some(Self::send_page),
                send_bio: Some(Self::send_bio),
                stream_ok: Some(Self::stream_ok),
                hint: Some(Self::hint),
                debugfs_show: Some(Self::debugfs_show),
                add_path: Some(Self::add_path),
                may_remove_path: Some(Self::may_remove_path),
                remove_path: Some(Self::remove_path),
                ..Default::default()
            },
            ..Default::default()
        }
    }

    unsafe fn slot<'a>(raw: *mut c::drbd_transport) -> &'a Slot<Instance<T>> {
        // SAFETY: DRBD has allocated `instance_size` zeroed bytes, which last beyond the call.
        unsafe { &(*raw.cast::<RawTransport<T>>()).instance }
    }

    /// For the operations in which DRBD's own transports sleep.
    unsafe fn thread() -> Thread {
        // SAFETY: DRBD calls those on its own threads, or on that of an administrator's command.
        unsafe { Thread::new_unchecked() }
    }

    /// Runs an operation that may sleep, and turns its result into C's.
    unsafe fn with(
        raw: *mut c::drbd_transport,
        f: impl FnOnce(Thread, &Instance<T>) -> Result<c_int>,
    ) -> c_int {
        // SAFETY: The caller passes on what DRBD has passed.
        let (thread, instance) = unsafe { (Self::thread(), Self::slot(raw).get()) };
        from_result(|| no_io(|| f(thread, &*instance.ok_or(ENOTCONN)?)))
    }

    unsafe extern "C" fn init(raw: *mut c::drbd_transport) -> c_int {
        // SAFETY: The transport is valid, and nobody else can see it yet.
        unsafe { (*raw).class = class::raw() };
        0
    }

    unsafe extern "C" fn net_conf_change(
        raw: *mut c::drbd_transport,
        conf: *mut c::drbd_settings,
    ) -> c_int {
        // SAFETY: DRBD calls this operation on a thread.
        let thread = unsafe { Self::thread() };
        // SAFETY: Both are valid and not being changed. As DRBD is calling us, the class is claimed
        // for `T`.
        let (slot, conf, context) = unsafe { (Self::slot(raw), &*conf, class::context::<T>()) };
        from_result(|| {
            no_io(|| {
                if let Some(instance) = slot.get() {
                    let settings = Settings::new(instance.resource, conf);
                    return instance
                        .transport
                        .reconfigure(thread, &settings)
                        .map(|()| 0);
                }
                // SAFETY: This very command has just set the prefix to the resource's name. DRBD's
                // own log macros count on it from here on; we only do so this once.
                let prefix = unsafe { CStr::from_char_ptr((*raw).log_prefix) };
                let resource = Name::new(prefix.to_bytes());
                let settings = Settings::new(resource, conf);
                let instance = Instance {
                    resource,
                    control: ControlState::new(thread, raw)?,
                    buffer: UnsafeCell::new(Page::new(thread)?),
                    connected: Atomic::new(false),
                    closed: Atomic::new(false),
                    transport: T::new(thread, &*context.get().ok_or(ENODEV)?, &settings)?,
                };
                slot.replace(thread, Some(Arc::new(instance, gfp(thread)?)?));
                Ok(0)
            })
        })
    }

    unsafe extern "C" fn free(raw: *mut c::drbd_transport, op: c::drbd_tr_free_op) {
        // SAFETY: DRBD calls this operation on a thread.
        let thread = unsafe { Self::thread() };
        // SAFETY: DRBD has passed the transport.
        let slot = unsafe { Self::slot(raw) };
        let instance = match op {
            c::drbd_tr_free_op::DESTROY_TRANSPORT => slot.replace(thread, None),
            c::drbd_tr_free_op::CLOSE_CONNECTION => slot.get(),
        };
        no_io(|| instance.map(|instance| instance.close(thread)));
    }

    /// DRBD only calls this on behalf of `drbd_get_listener`, which we never call.
    unsafe extern "C" fn init_listener(
        _: *mut c::drbd_transport,
        _: *const c::sockaddr,
        _: *mut c::net,
        _: *mut c::drbd_listener,
    ) -> c_int {
        EOPNOTSUPP.to_errno()
    }

    unsafe extern "C" fn release_listener(_: *mut c::drbd_listener) {}

    unsafe fn path_state<'a>(raw: *mut c::drbd_path) -> &'a mut Option<KBox<(Path, T::Path)>> {
        // SAFETY: DRBD has allocated `path_instance_size` zeroed bytes, which are `None`, and calls
        // the operations on paths one at a time.
        unsafe { &mut (*raw.cast::<RawPath<T>>()).state }
    }

    unsafe extern "C" fn add_path(raw: *mut c::drbd_path) -> c_int {
        let add = |thread, instance: &Instance<T>| {
            let room = KBox::new_uninit(gfp(thread)?)?;
            // SAFETY: The path is new. We revoke the handle here on failure, and else on removal.
            let (path, state) = unsafe { (Path::from_raw(thread, raw)?, Self::path_state(raw)) };
            let ours = instance
                .transport
                .add_path(thread, path.clone())
                .inspect_err(|_| path.revoke(thread))?;
            *state = Some(KBox::write(room, (path, ours)));
            Ok(0)
        };
        // SAFETY: A path holds its transport.
        unsafe { Self::with((*raw).transport, add) }
    }

    unsafe extern "C" fn may_remove_path(raw: *mut c::drbd_path) -> bool {
        // SAFETY: DRBD calls this operation on a thread.
        let thread = unsafe { Self::thread() };
        // SAFETY: DRBD has passed the path, which holds its transport.
        match unsafe { (Self::slot((*raw).transport).get(), Self::path_state(raw)) } {
            (Some(instance), Some(state)) => {
                no_io(|| instance.transport.may_remove_path(thread, &state.1))
            }
            _ => true,
        }
    }

    unsafe extern "C" fn remove_path(raw: *mut c::drbd_path) {
        // SAFETY: DRBD calls this operation on a thread.
        let thread = unsafe { Self::thread() };
        // SAFETY: DRBD has passed the path, which holds its transport.
        let (instance, state) =
            unsafe { (Self::slot((*raw).transport).get(), Self::path_state(raw)) };
        if let Some((path, ours)) = state.take().map(KBox::into_inner) {
            no_io(|| instance.map(|instance| instance.transport.remove_path(thread, ours)));
            path.revoke(thread);
        }
    }

    unsafe extern "C" fn prepare_connect(raw: *mut c::drbd_transport) -> c_int {
        let prepare = |thread, instance: &Instance<T>| {
            instance.connected.store(false, Relaxed);
            instance.closed.store(false, Relaxed);
            // SAFETY: `free` revokes the handle, and always comes before the transport's end.
            let control = unsafe { instance.control.lend() };
            instance
                .transport
                .prepare_connect(thread, control)
                .map(|()| 0)
        };
        // SAFETY: DRBD has passed the transport.
        unsafe { Self::with(raw, prepare) }
    }

    unsafe extern "C" fn connect(raw: *mut c::drbd_transport) -> c_int {
        let connection = TransportRef(raw, PhantomData);
        let connect = |thread, instance: &Instance<T>| {
            let role = instance
                .transport
                .connect(thread, &ConnectWait(connection))?;
            connection.assign_flag(c::RESOLVE_CONFLICTS, role == Role::Resolver);
            instance.connected.store(true, Relaxed);
            Ok(0)
        };
        // SAFETY: DRBD has passed the transport.
        unsafe { Self::with(raw, connect) }
    }

    /// After some failures DRBD does not call `free`, so a failed attempt is closed here.
    unsafe extern "C" fn finish_connect(raw: *mut c::drbd_transport) {
        // SAFETY: DRBD calls this operation on a thread.
        let thread = unsafe { Self::thread() };
        // SAFETY: DRBD has passed the transport.
        let instance = unsafe { Self::slot(raw) }.get();
        if let Some(instance) = instance.filter(|instance| !instance.connected.load(Relaxed)) {
            no_io(|| instance.close(thread));
        }
    }

    unsafe extern "C" fn recv(
        raw: *mut c::drbd_transport,
        stream: c::drbd_stream,
        buffer: *mut *mut c_void,
        size: usize,
        flags: c_int,
    ) -> c_int {
        let has = |flag| flags as c_uint & flag != 0;
        let receive = |thread, instance: &Instance<T>| {
            // DRBD only asks to grow the buffer after a partial result, which we never give.
            let fits = has(c::CALLER_BUFFER) || size <= PAGE_SIZE;
            if stream_from(stream) != Stream::Data || has(c::GROW_BUFFER) || !fits {
                return Err(EINVAL);
            }
            // SAFETY: `buffer` is valid, and with `CALLER_BUFFER` points to `size` writable bytes.
            // Our own page is large enough, and DRBD has finished with it when it calls again.
            let mut sink = unsafe {
                if !has(c::CALLER_BUFFER) {
                    *buffer = (*instance.buffer.get()).bytes_mut().as_mut_ptr().cast();
                }
                Sink::from_raw((*buffer).cast(), size)
            };
            let result = instance
                .transport
                .receive(thread, &mut sink, !has(c::MSG_DONTWAIT));
            instance.received(result, size, sink.remaining())
        };
        // SAFETY: DRBD has passed the transport.
        unsafe { Self::with(raw, receive) }
    }

    unsafe fn send(
        raw: *mut c::drbd_transport,
        stream: c::drbd_stream,
        mut payload: Payload<'_>,
        flags: c_uint,
    ) -> c_int {
        let sender = Sending {
            connection: TransportRef(raw, PhantomData),
            stream,
            flags,
        };
        let send = |thread, instance: &Instance<T>| {
            instance
                .transport
                .send(thread, stream_from(stream), &mut payload, &sender)
                .map(|()| 0)
        };
        // SAFETY: The caller passes on what DRBD has passed.
        unsafe { Self::with(raw, send) }
    }

    unsafe extern "C" fn send_page(
        raw: *mut c::drbd_transport,
        stream: c::drbd_stream,
        page: *mut c::page,
        offset: c_int,
        size: usize,
        flags: c_uint,
    ) -> c_int {
        // SAFETY: DRBD has passed the transport, and keeps that part of the page during the call.
        unsafe {
            Self::send(
                raw,
                stream,
                Payload::from_page(page, offset as usize, size),
                flags,
            )
        }
    }

    unsafe extern "C" fn send_bio(
        raw: *mut c::drbd_transport,
        bio: *mut c::bio,
        flags: c_uint,
    ) -> c_int {
        let shareable = flags & c::MSG_SPLICE_PAGES != 0;
        // SAFETY: DRBD has passed the transport, and lends the bio for the call. It only sets the
        // flag if every page can be kept by a reference.
        unsafe {
            Self::send(
                raw,
                c::drbd_stream::DATA_STREAM,
                Payload::from_bio(bio, shareable),
                flags,
            )
        }
    }

    unsafe extern "C" fn hint(
        raw: *mut c::drbd_transport,
        stream: c::drbd_stream,
        hint: c::drbd_tr_hints,
    ) -> bool {
        let hint = match hint {
            c::drbd_tr_hints::CORK => Hint::Cork,
            c::drbd_tr_hints::UNCORK => Hint::Uncork,
            c::drbd_tr_hints::NODELAY => Hint::Push,
            _ => return true,
        };
        // SAFETY: DRBD calls this operation on a thread.
        let thread = unsafe { Self::thread() };
        // SAFETY: DRBD has passed the transport.
        let instance = unsafe { Self::slot(raw) }.get();
        no_io(|| {
            instance.map(|instance| instance.transport.hint(thread, stream_from(stream), hint))
        })
        .is_some()
    }

    unsafe extern "C" fn stream_ok(raw: *mut c::drbd_transport, _: c::drbd_stream) -> bool {
        // SAFETY: DRBD has passed the transport.
        unsafe { Self::slot(raw) }.peek(|instance| instance.transport.is_connected()) == Some(true)
    }

    unsafe extern "C" fn stats(raw: *mut c::drbd_transport, out: *mut c::drbd_transport_stats) {
        // SAFETY: DRBD has passed the transport.
        let stats = unsafe { Self::slot(raw) }.peek(|instance| instance.transport.stats());
        let stats = stats.unwrap_or_default();
        let int = |bytes: usize| bytes.try_into().unwrap_or(c_int::MAX);
        let stats = c::drbd_transport_stats {
            unread_received: int(stats.unread),
            unacked_send: int(stats.unacknowledged),
            send_buffer_size: int(stats.capacity),
            send_buffer_used: int(stats.unacknowledged),
        };
        // SAFETY: `out` is valid for writes.
        unsafe { out.write(stats) };
    }

    unsafe extern "C" fn set_rcvtimeo(
        raw: *mut c::drbd_transport,
        stream: c::drbd_stream,
        jiffies: c_long,
    ) {
        let timeout =
            (jiffies != MAX_SCHEDULE_TIMEOUT).then(|| time::from_jiffies(jiffies.max(0) as u64));
        // SAFETY: DRBD has passed the transport.
        unsafe { Self::slot(raw) }.peek(|instance| {
            if stream_from(stream) == Stream::Control && instance.connected.load(Relaxed) {
                instance.control.set_ready();
            }
            instance.transport.set_timeout(stream_from(stream), timeout);
        });
    }

    unsafe extern "C" fn get_rcvtimeo(
        raw: *mut c::drbd_transport,
        stream: c::drbd_stream,
    ) -> c_long {
        // SAFETY: DRBD has passed the transport.
        let slot = unsafe { Self::slot(raw) };
        let timeout = slot.peek(|instance| instance.transport.timeout(stream_from(stream)));
        (timeout.flatten()).map_or(MAX_SCHEDULE_TIMEOUT, |span| {
            time::to_jiffies(span) as c_long
        })
    }

    unsafe extern "C" fn debugfs_show(raw: *mut c::drbd_transport, file: *mut c::seq_file) {
        // SAFETY: DRBD calls this operation on a thread.
        let thread = unsafe { Self::thread() };
        // SAFETY: DRBD has passed the transport, and the file is ours during the call.
        let (instance, file) = unsafe { (Self::slot(raw).get(), SeqFile::from_raw(file)) };
        no_io(|| instance.map(|instance| instance.transport.show(thread, &mut SeqWriter(file))));
    }
}

impl<T: Transport> ReceivesBios for Ops<T> {
    unsafe fn recv_bio(
        raw: *mut c::drbd_transport,
        list: *mut c::bio_list,
        size: usize,
    ) -> (c_int, c_uint) {
        let mut bios = Bios {
            connection: TransportRef(raw, PhantomData),
            list,
            remaining: size,
            last_len: 0,
            misalign_bits: 0,
        };
        let receive = |thread, instance: &Instance<T>| {
            instance.received(
                instance.transport.receive_bios(thread, &mut bios),
                size,
                bios.remaining,
            )
        };
        // SAFETY: The caller passes on what DRBD has passed.
        let result = unsafe { Self::with(raw, receive) };
        (result, bios.misalign_bits)
    }
}
