// SPDX-License-Identifier: GPL-2.0-only

//! A configured pair of addresses.

use crate::{
    c,
    connection::assign_bit, //
};
use core::{
    net::SocketAddr,
    ptr::NonNull, //
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        Arc,
        Mutex, //
    }, //
};
use support::{
    compat::EAFNOSUPPORT,
    gfp,
    Net,
    SockAddr,
    Thread,
    WeakNet, //
};

/// The family that `drbdsetup` gives to `sdp` and `ssocks` addresses, which are IPv4 otherwise.
const AF_SDP: u16 = 27;

/// An address as DRBD has it, in the one form in which the RDMA core reports a peer's.
fn ip_of(address: &SockAddr) -> Option<SocketAddr> {
    let mut address = match address.family() {
        AF_SDP => address.get_as(support_bindings::AF_INET as u16),
        _ => address.get(),
    }?;
    address.set_ip(address.ip().to_canonical());
    Some(address)
}

/// # Invariants
///
/// A pointer in `raw` is to a valid path, and `established` is its `TR_ESTABLISHED` bit.
struct State {
    raw: Option<NonNull<c::drbd_path>>,
    established: bool,
}

// SAFETY: DRBD takes calls about a path from any task.
unsafe impl Send for State {}

/// A `struct drbd_path`, until DRBD removes it. The methods take a mutex that removal takes too.
#[derive(Clone)]
pub struct Path {
    /// This node's address and port.
    pub local: SocketAddr,
    /// The peer's.
    pub peer: SocketAddr,
    /// DRBD holds no reference to the namespace, which can be freed while the path still exists.
    net: Option<WeakNet>,
    state: Arc<Mutex<State>>,
}

impl Path {
    fn new(
        thread: Thread,
        local: SocketAddr,
        peer: SocketAddr,
        net: Option<WeakNet>,
        raw: Option<NonNull<c::drbd_path>>,
    ) -> Result<Self> {
        let state = new_mutex!(
            State {
                raw,
                established: false
            },
            "drbd::path"
        );
        let state = Arc::pin_init(state, gfp(thread)?)?;
        Ok(Self {
            local,
            peer,
            net,
            state,
        })
    }

    /// # Safety
    ///
    /// `raw` must be a path that is being added, and stay valid until [`Self::revoke`] has been called.
    pub(crate) unsafe fn from_raw(thread: Thread, raw: *mut c::drbd_path) -> Result<Self> {
        // SAFETY: The path is valid, and its addresses never change.
        let (local, peer) = unsafe {
            (
                SockAddr::read(&raw const (*raw).my_addr),
                SockAddr::read(&raw const (*raw).peer_addr),
            )
        };
        let (local, peer) = ip_of(&local).zip(ip_of(&peer)).ok_or(EAFNOSUPPORT)?;
        // SAFETY: The netlink request that is adding the path holds the namespace that it came from.
        let net = unsafe { WeakNet::from_raw((*raw).net) };
        Self::new(thread, local, peer, Some(net), NonNull::new(raw))
    }

    /// A path that DRBD has never heard of.
    #[cfg(testing)]
    pub fn detached(thread: Thread, local: SocketAddr, peer: SocketAddr) -> Result<Self> {
        Self::new(thread, local, peer, None, None)
    }

    pub(crate) fn revoke(&self, _: Thread) {
        self.state.lock().raw = None;
    }

    /// The path's network namespace, unless that or the path is going away.
    ///
    /// DRBD lets a namespace go while it is configured, so hold this only while connecting or connected.
    pub fn net(&self, _: Thread) -> Option<Net> {
        self.state.lock().raw?;
        self.net?.upgrade()
    }

    /// What [`Self::set_established`] has last been told.
    pub fn is_established(&self, _: Thread) -> bool {
        self.state.lock().established
    }

    /// Tells DRBD, and through it user space, whether the path carries traffic: `drbd_path_event`.
    pub fn set_established(&self, _: Thread, established: bool) {
        let mut state = self.state.lock();
        let changed = core::mem::replace(&mut state.established, established) != established;
        if let (true, Some(raw)) = (changed, state.raw.map(NonNull::as_ptr)) {
            let bit = c::drbd_tr_path_flag_TR_ESTABLISHED;
            // SAFETY: The path is valid, and holds its connection. The bit is ours to change.
            unsafe {
                assign_bit(bit, &raw mut (*raw).flags, established);
                c::drbd_path_event((*raw).transport, raw);
            }
        }
    }
}
