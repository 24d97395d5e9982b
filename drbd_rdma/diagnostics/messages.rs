// SPDX-License-Identifier: GPL-2.0-only

//! Every text that the module logs, and how loudly. `docs/troubleshooting.md` has the remedies.

use crate::{
    budget,
    error::to_kernel, //
};
use core::{
    fmt,
    net::{
        IpAddr,
        SocketAddr, //
    },
    time::Duration, //
};
use kernel::page::PAGE_SIZE;
use proto::{
    PathError,
    Protocol,
    Refusal,
    Terms,
    Violation,
    MAX_LANES, //
};
use rdma::WcStatus;
use support::Name;

/// How much attention a message calls for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    /// It happens in a healthy cluster.
    Info,
    /// Something is wrong, and we are working round it or trying again.
    Warning,
    /// The peer or the configuration is broken.
    Error,
}

/// A line for the kernel log.
#[derive(Clone, Copy)]
pub(crate) enum Notice<'a> {
    // Why the module does not load.
    OtherRdmaStack,
    BadTypeOfService,
    NameTaken,
    OtherDrbd,

    // About a connection.
    Tls,
    NewBufferSizes,
    NewPacketTimeout,
    SlowClose,
    /// A buffer `option` is out of range. Both sizes are in bytes.
    BufferLimit {
        option: &'static str,
        asked: u32,
        used: usize,
    },
    /// A listener has had a request from an address that none of its paths has.
    UnknownAddress {
        source: IpAddr,
        local: SocketAddr,
        expected: &'a dyn fmt::Display,
    },

    // About a path.
    Up {
        device: Name,
        terms: Terms,
    },
    /// The peer has dialled, and its type of service is not our parameter's.
    TypeOfService {
        used: u8,
        wanted: u8,
    },
    Error(PathError),
    /// An acknowledgement has taken this long.
    Lagging(Duration),
    Recovered,
    InDoubt,
}

/// Whether an error is worth a line. The other errors occur in every close, and when requests cross.
pub(crate) fn is_worth_reporting(error: PathError) -> bool {
    !matches!(error, PathError::Closed | PathError::Refused(Refusal::Busy))
}

impl Notice<'_> {
    pub(crate) fn level(&self) -> Level {
        match self {
            Self::NewBufferSizes
            | Self::NewPacketTimeout
            | Self::BufferLimit { .. }
            | Self::Up { .. }
            | Self::Recovered => Level::Info,
            Self::SlowClose
            | Self::UnknownAddress { .. }
            | Self::TypeOfService { .. }
            | Self::Lagging(_)
            | Self::InDoubt => Level::Warning,
            Self::OtherRdmaStack
            | Self::BadTypeOfService
            | Self::NameTaken
            | Self::OtherDrbd
            | Self::Tls => Level::Error,
            Self::Error(error) => match error {
                PathError::NoListener
                | PathError::Rejected
                | PathError::Refused(Refusal::Stale)
                | PathError::Disconnected => Level::Info,
                PathError::Violation(_)
                | PathError::Gap
                | PathError::Iwarp(_)
                | PathError::OldWireVersion
                | PathError::PageSize
                | PathError::LargerPages(_) => Level::Error,
                _ => Level::Warning,
            },
        }
    }
}

impl fmt::Display for Notice<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match *self {
            Self::OtherRdmaStack => {
                "this module was built for another RDMA stack than the one that is loaded; rebuild the module, or reboot if the stack has just been changed"
            }
            Self::BadTypeOfService => "the option tos must be 0 to 255, or -1; correct it in /etc/modprobe.d",
            Self::NameTaken => "another transport is registered as \"rdma\"; unload that module first",
            Self::OtherDrbd => "this module was built for another DRBD than the one that is loaded; rebuild the module",
            Self::Tls => "refusing 'tls yes': RDMA traffic would not be encrypted; remove the option, or use 'transport tcp'",
            Self::NewBufferSizes => "the new buffer sizes apply from the next connect",
            Self::NewPacketTimeout => {
                "the new ping-timeout applies now; but each path keeps its old timeout for lost packets until it reconnects"
            }
            Self::SlowClose => "the disconnect is waiting for an RDMA device to stop its queue pair; check the driver's messages",
            Self::BufferLimit { option, asked, used } => {
                let (end, used) = (if used < asked as usize { "most" } else { "least" }, used / 1024);
                return write!(f, "using {used} KiB for {option} {asked}: that is the {end} for this peer");
            }
            Self::UnknownAddress { source, local, expected } => {
                return write!(f, "refused {source} on {local}, which expects {expected}; check whether this node was told to disconnect from that peer, and compare the addresses in drbd.conf")
            }
            Self::Up { device, terms } => {
                write!(f, "up on {device}, ")?;
                match terms.protocol() {
                    Protocol::Plain => "the peer runs the C transport",
                    Protocol::Native => "with failover and wire version 2",
                }
            }
            Self::TypeOfService { used, wanted } => {
                return write!(f, "packets carry tos {used} and not {wanted}, because the peer opened the connection; set the same tos on both nodes")
            }
            Self::Error(error) => return Explanation(error).fmt(f),
            Self::Lagging(span) => {
                let millis = span.as_millis() as u64;
                return write!(f, "acknowledgements take up to {millis} ms, far longer than on another path, so this path gets no data for now; check it for packet loss or delay")
            }
            Self::Recovered => "this path keeps up again, and carries its share of the data",
            Self::InDoubt => {
                "dropping the connection: sends were lost with this path; they cannot be repeated, because the peer's C transport does not detect duplicates"
            }
        };
        f.write_str(text)
    }
}

fn describe(violation: Violation) -> &'static str {
    match violation {
        Violation::Greeting => "malformed private data",
        Violation::Stream => "a message for no known stream",
        Violation::Grant => "a malformed credit message",
        Violation::CreditOverflow => "an impossible number of credits",
        Violation::NoCredit => "a message without a credit",
        Violation::TooFarAhead => "a sequence number far ahead",
        Violation::Frame => "a malformed message",
        Violation::Acknowledgement => "an acknowledgement of something that was never sent",
        Violation::ControlPacket => "a control packet that DRBD cannot handle",
        Violation::Rdma2 => {
            "the first message of transport rdma2; set 'transport rdma' on both nodes"
        }
    }
}

/// Says what an error means, and what to check.
pub(crate) struct Explanation(pub(crate) PathError);

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self.0 {
            PathError::NoAddress => "no interface has the local address; waiting for it to appear",
            PathError::NoScope => "a link-local address needs its interface; write it as [fe80::1%eth0]",
            PathError::NoDevice => "no RDMA device has the local address; waiting for one (see 'rdma link')",
            PathError::PortInUse => "another service has the local port; stop it or choose another port",
            PathError::PeerClaimed => {
                "another path has the same two addresses and one of the same ports; give each path its own port on both nodes"
            }
            PathError::Iwarp(name) => {
                let name = Name::new(&name);
                return write!(f, "{name} is an iWARP device, and the peer runs the C transport, which cannot use iWARP; run the Rust transport on the peer too")
            }
            PathError::SmallDevice(name) => {
                let name = Name::new(&name);
                return write!(f, "the queues of {name} are too small for any connection; use another device")
            }
            PathError::TooManyPaths => {
                return write!(f, "{MAX_LANES} other paths are up, which is the maximum; this path waits until one of them goes down")
            }
            PathError::MemoryLimit => {
                let limit = budget::limit() >> 20;
                return write!(f, "waiting for memory: other connections use up the module's memory_limit of {limit} MiB; raise it, or take other resources down")
            }
            PathError::DeviceRemoved => "the RDMA device was removed; waiting for it to return",
            PathError::PortDown => "the device's port is down, or has lost the local address; using another path",
            PathError::NamespaceGone => "the network namespace has been deleted; this path has stopped connecting",
            PathError::AddressChanged => "the bond has changed its active interface; reconnecting",
            PathError::Call(errno) => {
                let error = to_kernel(errno);
                return write!(f, "an RDMA call or an allocation failed ({error:?}); trying again")
            }
            PathError::Closed => "closed by this node",
            PathError::NoRoute(errno) => {
                let error = to_kernel(errno);
                return write!(f, "no route to the peer through the RDMA device ({error:?}); check 'ip route'")
            }
            PathError::NoAnswer => "nobody answers for the peer's address; check that the peer is up, and check the link and the address",
            PathError::RouteFailed(errno) => {
                let error = to_kernel(errno);
                return write!(f, "no RDMA route to the peer ({error:?}); check the MTU, or the subnet manager")
            }
            PathError::Unanswered => {
                "the peer's RDMA stack does not answer; check the link, its RDMA device, and any firewall (RoCE: UDP port 4791)"
            }
            PathError::Mtu { theirs, ours } => {
                return write!(f, "the peer's RDMA MTU is {theirs} and ours {ours}; connecting with the smaller MTU")
            }
            PathError::LargePacketsLost => {
                "small packets got through and large ones never did; check the MTU on both nodes and on every switch"
            }
            PathError::Silent => "this path gets no acknowledgements, while another path works; check the link",
            PathError::WrongLength => {
                "a message has arrived with the wrong length, and will be sent again; soft-RoCE can cause this when packets are delayed, so check the link"
            }
            PathError::Completion(status) => {
                let status = WcStatus::from_raw(status);
                return write!(f, "the device reports \"{status}\"; check the link, unless an address or a bond has just changed")
            }
            PathError::NoListener => {
                "the peer has no RDMA listener on that port; check that its resource is up, uses this port, and is not set to tcp"
            }
            PathError::Rejected => "the peer has refused the connection; if this lasts, check that both nodes have the same addresses",
            PathError::Refused(Refusal::Busy) => "the peer is busy with the same path",
            PathError::Refused(Refusal::Stale) => "one node is still closing an earlier connection; trying again",
            PathError::Refused(Refusal::UnknownAddress) => {
                "the peer does not expect this local address; check whether the peer was told to disconnect, and compare the addresses in drbd.conf"
            }
            PathError::Refused(Refusal::Mtu) => "the peer's MTU is smaller than ours; waiting for the peer to connect with its MTU",
            PathError::OldWireVersion => {
                "refusing the peer, which speaks only wire version 1; if it has release 0.2.0, remove the option extension=off and reload the module on every node; if it has 0.1.0, run 'drbd-rdma switch c' there"
            }
            PathError::Disconnected => "closed by the peer",
            PathError::Superseded => "the peer has lost this path; reconnecting",
            PathError::PageSize => {
                let ours = PAGE_SIZE / 1024;
                return write!(f, "the peer's C transport needs the same page size on both nodes, and this node has {ours} KiB; run the Rust transport on the peer too")
            }
            PathError::LargerPages(theirs) => {
                let (theirs, ours) = (theirs / 1024, PAGE_SIZE / 1024);
                return write!(f, "the peer's C transport seems to have a page size of {theirs} KiB, but this node has {ours} KiB, so the peer would read wrong data; run the Rust transport on the peer too")
            }
            PathError::NotDrbd => {
                "the peer has connected, but has sent no valid first message, and may not be DRBD; check which program uses that port on the peer"
            }
            PathError::Violation(rdma2 @ Violation::Rdma2) => {
                return write!(f, "the peer has sent {}", describe(rdma2))
            }
            PathError::Violation(violation) => {
                return write!(f, "the peer has broken the protocol with {}", describe(violation))
            }
            PathError::Gap => "the peer has broken the protocol by leaving out a message; report this with the logs of both nodes",
        };
        f.write_str(text)
    }
}
