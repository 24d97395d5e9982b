# SPDX-License-Identifier: GPL-2.0-only
"""The records for what drbd.conf defines: resources, connections and paths."""

import fnmatch
from collections.abc import Iterable
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path

from . import AdminError

Address = IPv4Address | IPv6Address

LINSTOR = Path("/var/lib/linstor.d")


@dataclass(frozen=True)
class Filter:
    """Whether a resource is wanted. Without patterns, all are."""

    patterns: list[str] = field(default_factory=list)

    def __call__(self, name: str) -> bool:
        return any(fnmatch.fnmatchcase(name, pattern) for pattern in self.patterns or ["*"])

    def choose(self, names: Iterable[str]) -> list[str]:
        """Fails if a pattern matches none of the names, because that is probably a typing error."""
        names = list(dict.fromkeys(names))
        for pattern in (each for each in self.patterns if not fnmatch.filter(names, each)):
            known = f"the resources are {', '.join(names)}" if names else "there is none at all"
            raise AdminError(f"no resource is named {pattern}; {known}")
        return [name for name in names if self(name)]


def spelled_as_in(names: Iterable[str], host: str) -> str:
    """The name for the same host. As for drbdadm, case and a missing domain make no difference."""
    for name in names:
        one, other = name.lower(), host.lower()
        if one == other or one == other.partition(".")[0] or other == one.partition(".")[0]:
            return name
    return host


def address_of(endpoint: str) -> Address:
    """Takes `192.0.2.1:7789` or `[fe80::1%eth0]:7789`."""
    address = ip_address(endpoint.rpartition(":")[0].strip("[]").partition("%")[0])
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address


@dataclass(frozen=True)
class Route:
    """The two addresses of a path. Many resources share few of these."""

    local: Address
    peer: Address

    @classmethod
    def between(cls, local: str, peer: str) -> "Route":
        return cls(address_of(local), address_of(peer))

    def __str__(self) -> str:
        return f"{self.local} - {self.peer}"


@dataclass(frozen=True)
class Endpoint:
    address: Address
    port: int

    @classmethod
    def parse(cls, word: str) -> "Endpoint":
        """Takes an argument of drbdsetup, which starts with its family, as in `ipv4:`."""
        return cls(address_of(word.partition(":")[2]), int(word.rpartition(":")[2]))

    def in_drbd_conf(self) -> str:
        written = f"ipv6 [{self.address}]" if self.address.version == 6 else self.address
        return f"{written}:{self.port}"


@dataclass(frozen=True)
class PathEnds:
    local_end: Endpoint
    peer_end: Endpoint

    @property
    def route(self) -> Route:
        return Route(self.local_end.address, self.peer_end.address)


@dataclass(frozen=True)
class Connection:
    resource: str
    # DRBD's name for it. That is the peer's host name, unless the connection has its own name.
    peer: str
    peer_id: int
    # The options of its `net` section, the secret included.
    options: dict[str, str] = field(default_factory=dict, repr=False)
    paths: list[PathEnds] = field(default_factory=list)
    # DRBD then only connects to a proxy on its own host.
    through_proxy: bool = False

    @property
    def over_rdma(self) -> bool:
        return self.options.get("transport") == "rdma"

    @property
    def tls(self) -> bool:
        return self.options.get("tls") == "yes"

    def transport_for(self, kind: str) -> str:
        """The name that gives this connection "rdma" or "tcp". `tcp` turns load balancing off."""
        if kind == "rdma":
            return kind
        return "lb-tcp" if self.options.get("load-balance-paths") == "yes" else "tcp"

    @property
    def routes(self) -> list[Route]:
        return [] if self.through_proxy else [path.route for path in self.paths]

    def __str__(self) -> str:
        return f"{self.resource} {self.peer}"


@dataclass(frozen=True)
class Definition:
    """A resource that this node takes part in."""

    name: str
    file: str
    own_id: int
    # The names by node id. A host that has no single name is left out.
    hosts: dict[int, str]
    connections: list[Connection]
    # Why its transport cannot be changed for it, if that is so.
    unsupported: str | None = None
    stacked: bool = False
    # The transport in its `net` section, with what that inherits; and what it inherits alone.
    transport: str | None = None
    inherited_transport: str | None = None
    # The options in the `disk` section of its first connection.
    resync_options: dict[str, str] = field(default_factory=dict)
    # Equal for equal settings, whatever their layout and comments.
    digest: str = ""

    @property
    def by_linstor(self) -> bool:
        return Path(self.file).parent == LINSTOR

    def connection_to(self, host: str) -> Connection | None:
        return next((c for c in self.connections if self.hosts.get(c.peer_id) == host), None)


def routes_of(some: Iterable[Connection]) -> list[Route]:
    return list(dict.fromkeys(route for connection in some for route in connection.routes))
