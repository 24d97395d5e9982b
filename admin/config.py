# SPDX-License-Identifier: GPL-2.0-only
"""What drbd.conf says about connections. It is drbdadm that reads the file."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address

from . import AdminError, attempt, run

Address = IPv4Address | IPv6Address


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
class Connection:
    resource: str
    peer: str
    over_rdma: bool
    tls: bool
    routes: list[Route] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.resource} {self.peer}"


def parse(commands: str) -> list[Connection]:
    """Takes the commands of an `up`."""
    found: dict[tuple[str, str], Connection] = {}
    for line in commands.splitlines():
        match shlex.split(line):
            case [_, "new-peer", resource, node, *words]:
                options = dict(word.partition("=")[::2] for word in words)
                found[resource, node] = Connection(
                    resource,
                    options.get("--_name", node),
                    over_rdma=options.get("--transport") == "rdma",
                    tls=options.get("--tls") in ("", "yes"),
                )
            case [_, "new-path", resource, node, local, peer, *_] if (resource, node) in found:
                # Each starts with its family, as in `ipv4:`.
                ends = (word.partition(":")[2] for word in (local, peer))
                found[resource, node].routes.append(Route.between(*ends))
    return list(found.values())


def connections() -> list[Connection]:
    parsed, output = attempt("drbdadm", "--dry-run", "up", "all")
    if parsed:
        return parse(output)
    if "no resources defined" in output:
        return []
    # It quotes what it cannot parse, which may be a secret.
    places = "".join(f"{place}: " for place in re.findall(r"(?m)^([^\s:]+:\d+):", output)[:1])
    raise AdminError(f"drbdadm cannot use drbd.conf: {places}see 'drbdadm --dry-run up all'")


def hosts() -> dict[str, int]:
    """How many each resource has, whether or not this node connects to them."""
    _, *parts = re.split(r'(?m)^resource "?([^\s"]+)', run("drbdadm", "dump", "all"))
    counts = (len(re.findall(r"(?m)^\s+node-id\s", body)) for body in parts[1::2])
    return dict(zip(parts[::2], counts, strict=True))


def routes_of(some: Iterable[Connection]) -> list[Route]:
    return list(dict.fromkeys(route for connection in some for route in connection.routes))
