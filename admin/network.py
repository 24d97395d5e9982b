# SPDX-License-Identifier: GPL-2.0-only
"""Whether RDMA could get from one of this node's addresses to a peer's."""

import functools
import json
from dataclasses import dataclass
from ipaddress import IPv4Interface, IPv4Network, IPv6Interface, IPv6Network, ip_interface

from . import attempt, devices, modules, run
from .definitions import Address, Route
from .modules import TITLES

Network = IPv4Network | IPv6Network

# No RDMA packet is larger than this.
LARGEST_PACKET = 4096 + 96
SMALL_PACKET = 84


@dataclass(frozen=True)
class Interface:
    name: str
    mtu: int
    addresses: tuple[IPv4Interface | IPv6Interface, ...]

    @property
    def is_bond(self) -> bool:
        folder = devices.CLASSES / "net" / self.name
        return any([*folder.glob("bonding"), *folder.glob("lower_*/bonding")])

    def scoped(self, address: Address) -> str:
        """The address, as a program has to be given it."""
        needs_scope = address.version == 6 and address.is_link_local
        return f"{address}%{self.name}" if needs_scope else str(address)


@dataclass(frozen=True)
class Verdict:
    fine: bool
    text: str
    # The local port, if it works, but no answer comes back through it.
    silent_port: str | None = None
    # Whether the fault is on this node, and so is the same for every peer.
    local: bool = False


def parse_interfaces(listing: str) -> list[Interface]:
    """Takes the output of `ip -json address`."""
    return [
        Interface(
            link["ifname"],
            link["mtu"],
            tuple(ip_interface(f"{a['local']}/{a['prefixlen']}") for a in link["addr_info"]),
        )
        for link in json.loads(listing)
    ]


@functools.cache
def interfaces() -> list[Interface]:
    return parse_interfaces(run("ip", "-json", "address"))


def addresses_in(network: Network, some: list[Interface]) -> list[Address]:
    return [own.ip for each in some for own in each.addresses if own.ip in network]


def interface_with(address: Address) -> Interface | None:
    having = (each for each in interfaces() if any(own.ip == address for own in each.addresses))
    return next(having, None)


def _answers(interface: Interface, route: Route, size: int) -> bool:
    """Whether a ping of this size, with its IP header, gets through in one piece."""
    payload = size - (28 if route.local.version == 4 else 48)
    options = ("-c", "1", "-w", "2", "-i", "0.5", "-M", "do", "-s", str(payload))
    source, target = map(interface.scoped, (route.local, route.peer))
    return attempt("ping", *options, "-I", source, target)[0]


def answers_a_ping(route: Route) -> bool:
    interface = interface_with(route.local)
    return bool(interface and _answers(interface, route, SMALL_PACKET))


def _fault_of_device(interface: str, port: devices.Port) -> str | None:
    if port.iwarp and modules.MASK.exists():
        return f"{port.device} is an iWARP device, which {TITLES['c']} cannot use"
    if port.state != "ACTIVE":
        return f"the port of {port.device} is {port.state}; check the link of {interface}"
    if not port.cannot_connect():
        return None
    again = (
        f"rdma link delete {port.device}; rdma link add {port.device} type rxe netdev {interface}"
    )
    remedy = "load its driver again" if port.adapter else f"run '{again}'"
    return f"{port.device} cannot connect, because its GSI queue pair is in state ERR; {remedy}"


def iwarp_pairing(route: Route) -> str | None:
    """What the peer must have, if this end is iWARP. A node cannot see its peer's device."""
    port = port_for(route.local)
    if not port or not port.iwarp:
        return None
    kind = "soft-iWARP" if port.soft_iwarp else "an iWARP adapter"
    return (
        f"{port.device} is {kind}, and the peer's device must be of the same kind; soft-iWARP can"
        " hang or crash its kernel if it connects to an adapter"
    )


def port_for(address: Address) -> devices.Port | None:
    interface = interface_with(address)
    return devices.find_port(interface.name) if interface else None


def examine(route: Route, in_use: bool) -> Verdict:
    """Whether RDMA could take this route. A route that is `in_use` need not answer a ping."""
    if not (interface := interface_with(route.local)):
        text = f"no interface has {route.local}; add the address, or correct drbd.conf"
        return Verdict(False, text, local=True)
    name = interface.name
    if not (port := devices.find_port(name)):
        text = (
            f"{name} has no RDMA device; load its adapter's RDMA driver and turn RoCE on or, for"
            f" soft-RoCE, run 'rdma link add rxe_{name} type rxe netdev {name}'"
        )
        return Verdict(False, text, local=True)
    if fault := _fault_of_device(name, port):
        return Verdict(False, fault, local=True)

    size = min(interface.mtu, LARGEST_PACKET)
    if _answers(interface, route, size):
        active = " with ".join(filter(None, ["active", port.roce_version]))
        text = f"{port.device} on {name} is {active}, and packets of {size} bytes get through"
        return Verdict(True, text)
    if _answers(interface, route, SMALL_PACKET):
        text = (
            f"small packets get through, but none of {size} bytes; give {name}, the peer's"
            f" interface and every switch between them the same MTU ({interface.mtu} here)"
        )
        return Verdict(False, text)
    if in_use:
        text = "the path is up, but pings are filtered, so its MTU could not be checked"
        return Verdict(True, text)
    remedy = "check that the peer is up, and check the address and the link"
    silent_port = f"{name} ({port.device} port {port.folder.name})"
    return Verdict(False, f"{route.peer} does not answer a ping; {remedy}", silent_port)
