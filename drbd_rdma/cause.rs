// SPDX-License-Identifier: GPL-2.0-only

//! Why a path is down, and what to tell the administrator about it.

use crate::log::Level;
use core::{
    fmt,
    mem::{
        discriminant,
        Discriminant, //
    }, //
};
use kernel::prelude::*;
use proto::{
    Refusal,
    Violation,
    MAX_LANES, //
};
use rdma::{
    Failure,
    Rejection,
    Status, //
};
use support::{
    compat::{
        EADDRINUSE,
        EADDRNOTAVAIL, //
    },
    Name, //
};

/// A [`Cause`] without its details.
pub(crate) type Kind = (Discriminant<Cause>, Option<Discriminant<Refusal>>);

/// Why an attempt has failed, or a lane has been lost.
///
/// There is no conversion from [`Error`], which would blame this node whenever the peer ends an id
/// between two calls. Those go through [`rdma::Id::explain`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    // On this node.
    NoAddress,
    NoDevice,
    PortInUse,
    PeerClaimed,
    Iwarp(Name),
    SmallDevice(Name),
    TooManyPaths,
    DeviceRemoved,
    AddressChanged,
    Error(Error),
    /// We have closed it on purpose.
    Closed,

    // On the way.
    NoRoute(Error),
    NoAnswer,
    RouteFailed(Error),
    Unanswered,
    /// The peer's packets are `theirs` bytes long, and our port takes `ours`.
    Mtu {
        theirs: usize,
        ours: usize,
    },
    LargePacketsLost,
    Silent,
    Completion(Status),

    // At the peer.
    NoListener,
    Rejected,
    Refused(Refusal),
    Disconnected,
    Superseded,
    Violation(Violation),
    Gap,
}

impl From<Violation> for Cause {
    fn from(violation: Violation) -> Self {
        Self::Violation(violation)
    }
}

impl From<Refusal> for Cause {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Failure> for Cause {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Closed => Self::Closed,
            Failure::Address(ETIMEDOUT) => Self::NoAnswer,
            Failure::Address(error) => Self::NoRoute(error),
            Failure::Route(error) => Self::RouteFailed(error),
            Failure::Unreachable => Self::Unanswered,
            Failure::Rejected(Rejection::NoListener) => Self::NoListener,
            Failure::Rejected(Rejection::Abandoned) => Self::Refused(Refusal::Busy),
            Failure::Rejected(_) => Self::Rejected,
            Failure::Disconnected => Self::Disconnected,
            Failure::DeviceRemoved => Self::DeviceRemoved,
            Failure::AddressChanged => Self::AddressChanged,
            Failure::Completion(status) => Self::Completion(status),
            Failure::Connect(error) | Failure::Call(error) => Self::Error(error),
        }
    }
}

impl Cause {
    /// Explains why the local address could not be bound.
    pub(crate) fn of_bind(error: Error) -> Self {
        match error {
            EADDRNOTAVAIL => Self::NoAddress,
            ENODEV => Self::NoDevice,
            EADDRINUSE => Self::PortInUse,
            _ => Self::Error(error),
        }
    }

    /// What makes two causes the same for the log. Each refusal has its own remedy.
    pub(crate) fn kind(self) -> Kind {
        let refusal = match self {
            Self::Refused(refusal) => Some(discriminant(&refusal)),
            _ => None,
        };
        (discriminant(&self), refusal)
    }

    /// How loudly to report this, if at all.
    pub(crate) fn level(self) -> Option<Level> {
        match self {
            Self::Closed | Self::Refused(Refusal::Busy) => None,
            Self::NoListener
            | Self::Rejected
            | Self::Refused(Refusal::Stale)
            | Self::Disconnected => Some(Level::Info),
            Self::Violation(_) | Self::Gap | Self::Iwarp(_) => Some(Level::Error),
            _ => Some(Level::Warning),
        }
    }

    /// Whether a lane lost like this is worth replacing before DRBD hears of it, even if it was the last.
    pub(crate) fn is_transient(self) -> bool {
        matches!(
            self,
            Self::Silent
                | Self::Superseded
                | Self::AddressChanged
                | Self::Unanswered
                | Self::Completion(Status::RETRIES_EXCEEDED)
        )
    }

    /// Whether trying again is free, because nothing has left this node.
    pub(crate) fn is_local(self) -> bool {
        matches!(
            self,
            Self::NoAddress | Self::NoDevice | Self::DeviceRemoved | Self::AddressChanged
        )
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Self::NoAddress => "no interface has the local address; waiting for it to appear",
            Self::NoDevice => "no RDMA device has the local address; waiting for one (see 'rdma link')",
            Self::PortInUse => "another RDMA service has the local port; stop it or choose another port",
            Self::PeerClaimed => {
                "another connection has the same local address, port and peer address; choose another port"
            }
            Self::Iwarp(name) => {
                return write!(f, "{name} is an iWARP device, which cannot send immediate data; use RoCE or InfiniBand")
            }
            Self::SmallDevice(name) => {
                return write!(f, "the queues of {name} are too small; the next connect will use smaller ones if it can")
            }
            Self::TooManyPaths => {
                return write!(f, "{MAX_LANES} other paths are up, which is the most; this one stands by")
            }
            Self::DeviceRemoved => "the RDMA device was removed; waiting for it to return",
            Self::AddressChanged => "the bond has changed its active interface; reconnecting",
            Self::Error(error) => return write!(f, "an RDMA call or an allocation failed ({error:?}); trying again"),
            Self::Closed => "closed by this node",
            Self::NoRoute(error) => {
                return write!(f, "no route to the peer through the RDMA device ({error:?}); check 'ip route'")
            }
            Self::NoAnswer => "nobody answers for the peer's address; is the peer down, or the address wrong?",
            Self::RouteFailed(error) => {
                return write!(f, "no RDMA route to the peer ({error:?}); check the MTU, or the subnet manager")
            }
            Self::Unanswered => {
                "the peer's RDMA stack does not answer; check the link, its RDMA device, and UDP port 4791"
            }
            Self::Mtu { theirs, ours } => {
                return write!(f, "the peer's RDMA MTU is {theirs} and ours {ours}; connecting with the smaller")
            }
            Self::LargePacketsLost => {
                "small packets got through and large ones never did; check the MTU on both nodes and on every switch"
            }
            Self::Silent => "no acknowledgements, while another path works; check the link",
            Self::Completion(status) => {
                return write!(f, "the device reports \"{status}\"; check the link, unless an address or a bond has just changed")
            }
            Self::NoListener => {
                "the peer has no RDMA listener on that port; is its resource down, on another port, or set to tcp?"
            }
            Self::Rejected => "the peer has refused; if this lasts, check that both nodes have the same addresses",
            Self::Refused(Refusal::Busy) => "the peer is busy with the same path",
            Self::Refused(Refusal::Stale) => "one node is still closing an earlier connection; trying again",
            Self::Refused(Refusal::Stranger) => {
                "the peer does not expect this local address; has it been told to disconnect, or do the addresses differ?"
            }
            Self::Refused(Refusal::Mtu) => "the peer's MTU is smaller than ours; waiting for it to connect with its own",
            Self::Disconnected => "closed by the peer",
            Self::Superseded => "the peer has lost this path; reconnecting",
            Self::Violation(violation) => return write!(f, "the peer has broken the protocol with {violation}"),
            Self::Gap => "the peer has broken the protocol by leaving out a message",
        };
        f.write_str(text)
    }
}
