// SPDX-License-Identifier: GPL-2.0-only

//! The calls down to a transport, through its real table of operations.
//!
//! What the contract says must not sleep is called under the RCU read lock, where the debug kernel
//! would notice.

use crate::{
    breach,
    c,
    exports,
    sys,
    sys::Pages, //
};
use core::{
    net::SocketAddrV4,
    ptr, //
};
use kernel::{
    bindings,
    error::to_result,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        rcu, //
    },
    time::msecs_to_jiffies, //
};

pub(crate) const DATA: c::drbd_stream = c::drbd_stream::DATA_STREAM;
pub(crate) const CONTROL: c::drbd_stream = c::drbd_stream::CONTROL_STREAM;

/// What `recv_bio` fills: allocations, and how much of each is used.
pub(crate) type BioList = KVec<(Pages, usize)>;

/// Calls an operation. Registration has checked that they are all there.
macro_rules! call {
    ($self:ident.$op:ident($($argument:expr),*)) => {
        // SAFETY: We hold the module, the objects are of its class, and our callers keep to the contract.
        $self.class.ops.$op.map(|op| unsafe { op($($argument),*) }).unwrap_or_default()
    };
}

/// Zeroed memory for a `T` and whatever the transport keeps behind it.
struct Object<T>(*mut T);

impl<T> Object<T> {
    fn new(size: c_int, base: T) -> Result<Self> {
        let words = (size as usize).max(size_of::<T>()).div_ceil(8);
        let raw = KVec::from_elem(0u64, words, GFP_KERNEL)?
            .into_raw_parts()
            .0
            .cast::<T>();
        // SAFETY: The memory is large enough, and aligned for pointers, which is all that `T` needs.
        unsafe { raw.write(base) };
        Ok(Self(raw))
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // SAFETY: The memory is from `kmalloc`.
        unsafe { bindings::kfree(self.0.cast()) }
    }
}

pub(crate) struct Path {
    pub(crate) addresses: (SocketAddrV4, SocketAddrV4),
    object: Object<c::drbd_path>,
}

// SAFETY: The transport takes calls about a path from any task.
unsafe impl Send for Path {}

fn has_bit(flags: *mut c_ulong, bit: c_uint) -> bool {
    // SAFETY: The word is valid, and only ever changed atomically.
    unsafe { Atomic::<c_ulong>::from_ptr(flags) }.load(Relaxed) & (1 << bit) != 0
}

impl Path {
    pub(crate) fn is_established(&self) -> bool {
        // SAFETY: The path is valid.
        let flags = unsafe { &raw mut (*self.object.0).flags };
        has_bit(flags, c::drbd_tr_path_flag_TR_ESTABLISHED)
    }
}

fn sockaddr(address: SocketAddrV4) -> [u8; 128] {
    let mut bytes = [0; 128];
    bytes[..2].copy_from_slice(&(bindings::AF_INET as u16).to_ne_bytes());
    bytes[2..4].copy_from_slice(&address.port().to_be_bytes());
    bytes[4..8].copy_from_slice(&address.ip().octets());
    bytes
}

/// An instance of the registered class, with a reference to its module.
pub(crate) struct Transport {
    class: c::drbd_transport_class,
    object: Object<c::drbd_transport>,
}

// SAFETY: The transport takes calls from any task.
unsafe impl Send for Transport {}
// SAFETY: Our callers hold the locks that the contract asks for.
unsafe impl Sync for Transport {}

impl Transport {
    pub(crate) fn new() -> Result<Self> {
        let class = exports::get_class()?;
        let base = c::drbd_transport {
            class: ptr::null_mut(),
            log_prefix: c"standin".as_char_ptr(),
            flags: 0,
            owner: ptr::null(),
        };
        let object =
            Object::new(class.instance_size, base).inspect_err(|_| exports::put_class(&class))?;
        Ok(Self { class, object })
    }

    fn raw(&self) -> *mut c::drbd_transport {
        self.object.0
    }

    /// # Safety
    ///
    /// This must be the first call, and `owner` what `exports` expects, until [`Self::free`] destroys.
    pub(crate) unsafe fn init(&self, owner: *const c_void, conf: &mut c::drbd_settings) -> Result {
        // SAFETY: Nobody else has the object yet.
        unsafe { (*self.raw()).owner = owner };
        to_result(call!(self.init(self.raw())))?;
        // SAFETY: As above.
        if unsafe { (*self.raw()).class }.is_null() {
            breach("init did not set the class");
        }
        to_result(call!(self.net_conf_change(self.raw(), conf)))
    }

    pub(crate) fn add_path(&self, local: SocketAddrV4, peer: SocketAddrV4) -> Result<Path> {
        let base = c::drbd_path {
            my_addr: sockaddr(local),
            peer_addr: sockaddr(peer),
            net: sys::init_net(),
            transport: self.raw(),
            flags: 0,
        };
        let object = Object::new(self.class.path_instance_size, base)?;
        to_result(call!(self.add_path(object.0)))?;
        Ok(Path {
            addresses: (local, peer),
            object,
        })
    }

    pub(crate) fn may_remove_path(&self, path: &Path) -> bool {
        call!(self.may_remove_path(path.object.0))
    }

    pub(crate) fn remove_path(&self, path: Path) {
        call!(self.remove_path(path.object.0));
        if path.is_established() {
            breach("a removed path is still established");
        }
    }

    pub(crate) fn prepare_connect(&self) -> Result {
        to_result(call!(self.prepare_connect(self.raw())))
    }

    /// Returns whether this node resolves conflicts.
    pub(crate) fn connect(&self) -> Result<bool> {
        to_result(call!(self.connect(self.raw())))?;
        // SAFETY: The transport is valid.
        let flags = unsafe { &raw mut (*self.raw()).flags };
        Ok(has_bit(flags, c::RESOLVE_CONFLICTS))
    }

    pub(crate) fn finish_connect(&self) {
        call!(self.finish_connect(self.raw()));
    }

    pub(crate) fn free(&self, op: c::drbd_tr_free_op) {
        call!(self.free(self.raw(), op));
        if self.is_ok(DATA) {
            breach("a stream is fine after a close");
        }
    }

    pub(crate) fn hint(&self, hint: c::drbd_tr_hints) {
        call!(self.hint(self.raw(), DATA, hint));
    }

    fn is_ok(&self, stream: c::drbd_stream) -> bool {
        let _atomic = rcu::read_lock();
        let mut stats = c::drbd_transport_stats::default();
        call!(self.stats(self.raw(), &mut stats));
        call!(self.stream_ok(self.raw(), stream))
    }

    pub(crate) fn set_timeout(&self, stream: c::drbd_stream, millis: Option<u32>) {
        let jiffies = millis.map_or(c_long::MAX, |millis| msecs_to_jiffies(millis) as c_long);
        let _atomic = rcu::read_lock();
        call!(self.set_rcvtimeo(self.raw(), stream, jiffies));
        if stream == DATA && call!(self.get_rcvtimeo(self.raw(), stream)) != jiffies {
            breach("get_rcvtimeo does not return what was set");
        }
    }

    fn sent(&self, result: c_int) -> Result {
        if result > 0 {
            breach("a send returned a count");
        }
        to_result(result)
    }

    /// Sends `bytes` from the middle of `buffer`, and then spoils them there.
    pub(crate) fn send(
        &self,
        stream: c::drbd_stream,
        buffer: &mut Pages,
        bytes: &[u8],
        flags: c_uint,
    ) -> Result {
        if !self.is_ok(stream) {
            return Err(EPIPE);
        }
        buffer.bytes()[40..][..bytes.len()].copy_from_slice(bytes);
        let result =
            call!(self.send_page(self.raw(), stream, buffer.as_ptr(), 40, bytes.len(), flags));
        buffer.bytes()[40..][..bytes.len()].fill(0xee);
        self.sent(result)
    }

    /// Offers bytes of the last connection, although the stream is not fine yet.
    pub(crate) fn flush_leftovers(&self, buffer: &mut Pages) {
        if self.is_ok(DATA) {
            breach("a packet could get ahead of the handshake");
        }
        let result = call!(self.send_page(self.raw(), DATA, buffer.as_ptr(), 0, 40, 0));
        if self.sent(result).is_ok() {
            breach("a new connection has taken bytes of the last one");
        }
    }

    pub(crate) fn send_bio(&self, vectors: &mut [bindings::bio_vec], flags: c_uint) -> Result {
        let mut bio = bindings::bio {
            bi_io_vec: vectors.as_mut_ptr(),
            bi_vcnt: vectors.len().try_into()?,
            ..Default::default()
        };
        let size = vectors.iter().map(|vector| vector.bv_len).sum();
        bio.bi_iter.bi_size = size;
        let result = call!(self.send_bio(self.raw(), &mut bio, flags));
        if { bio.bi_iter.bi_size } != size {
            breach("send_bio moved the bio's iterator");
        }
        self.sent(result)
    }

    fn received(&self, result: c_int, size: usize) -> Result {
        to_result(result)?;
        if result != 0 && result as usize != size {
            breach("a receive returned a part");
        }
        (result as usize == size).then_some(()).ok_or(EPIPE)
    }

    /// Fills `out`, directly if `flags` has `CALLER_BUFFER`.
    pub(crate) fn receive(&self, out: &mut [u8], flags: c_uint) -> Result {
        let mut buffer = out.as_mut_ptr().cast();
        let result = call!(self.recv(self.raw(), DATA, &mut buffer, out.len(), flags as c_int));
        self.received(result, out.len())?;
        // SAFETY: On success `buffer` has that many bytes. It may be `out` itself.
        unsafe { ptr::copy(buffer.cast(), out.as_mut_ptr(), out.len()) };
        Ok(())
    }

    #[cfg(api_22)]
    pub(crate) fn receive_bios(&self, list: &mut BioList, size: usize) -> Result {
        let result = call!(self.recv_bio(self.raw(), ptr::from_mut(list).cast(), size));
        self.received(result, size)
    }

    #[cfg(not(api_22))]
    pub(crate) fn receive_bios(&self, list: &mut BioList, size: usize) -> Result {
        let mut misalign_bits = c_uint::MAX;
        let bios = ptr::from_mut(list).cast();
        let result = call!(self.recv_bio(self.raw(), bios, size, &mut misalign_bits));
        self.received(result, size)?;
        // Any offset but 0 has been refused already.
        let all_but_last = list.iter().rev().skip(1);
        if misalign_bits as usize != all_but_last.fold(0, |bits, (_, len)| bits | len) {
            breach("misalign_bits does not describe the vectors");
        }
        Ok(())
    }
}

impl Drop for Transport {
    fn drop(&mut self) {
        exports::put_class(&self.class);
    }
}
