# SPDX-License-Identifier: GPL-2.0-only
"""What costs speed or safety, though everything works."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from . import devices, modules, network, read
from .definitions import Connection, routes_of
from .devices import Port
from .findings import Finding, warning
from .network import Interface
from .paths import PathState

# DRBD sleeps for 100 ms each time, so this is not a single burst.
THROTTLED_MS = 1000


def of_adapter(port: Port, root: Path = Path("/")) -> Iterator[Finding]:
    if not port.adapter:
        return
    if read(port.adapter / "iommu_group/type") == "DMA":
        yield warning(
            f"the IOMMU is strict for {port.device}, which makes each unmapping slow;"
            " boot with 'iommu.strict=0', or with 'iommu.passthrough=1' if you trust the adapter"
        )
    forced = re.search(r"\bswiotlb=(\S*,)?force\b", read(root / "proc/cmdline"))
    if forced or read(root / "sys/kernel/debug/swiotlb/io_tlb_used") not in ("", "0"):
        yield warning(
            f"the kernel uses bounce buffers, so all traffic of {port.device} may be copied;"
            " boot without 'swiotlb=force', or give a confidential guest a larger 'swiotlb='"
        )


def of_arp(own: Interface, every: list[Interface], root: Path = Path("/")) -> Iterator[Finding]:
    """By default, Linux answers for any of its addresses on any interface."""

    def is_set(interface: str, setting: str) -> bool:
        folder = root / "proc/sys/net/ipv4/conf"
        return any(read(folder / name / setting) not in ("", "0") for name in ("all", interface))

    subnets = {address.network for address in own.addresses if address.version == 4}
    for other in every:
        shares = other != own and any(address.network in subnets for address in other.addresses)
        if shares and not (is_set(other.name, "arp_ignore") or is_set(other.name, "arp_filter")):
            pair = " and ".join(sorted([own.name, other.name]))
            yield warning(
                f"{pair} are on one subnet, and either may answer ARP for the other, which sends"
                " RDMA to the wrong port; give each its own subnet, or set"
                " net.ipv4.conf.all.arp_ignore=1 and route by source address"
            )


def of_connection(own: list[PathState], tos: str) -> Iterator[Finding]:
    """Takes the running paths of one connection, and the module's parameter."""
    about, first = " ".join(own[0].connection), own[0]
    for path in own:
        if path.is_up and tos not in ("", "-1", str(path.tos)):
            yield warning(
                f"packets carry tos {path.tos} and not {tos}, and so may leave the lossless"
                " class; set the same 'tos' on both nodes",
                about,
            )
    if (first.throttled_ms or 0) >= THROTTLED_MS:
        remedy = "raise it, to 40000 for example"
        yield warning(f"'max-buffers' is too low for the load, so DRBD sleeps; {remedy}", about)
    if len(own) > 1 and (first.peer_implementation or first.implementation or "c") == "c":
        remedy = "run 'drbd-rdma switch rust' on both nodes"
        yield warning(f"no failover, because a node runs {modules.TITLES['c']}; {remedy}", about)


def of_redundancy(connection: Connection) -> Iterator[Finding]:
    used = [network.interface_with(route.local) for route in connection.routes]
    if len(set(used)) == 1 and used[0] and not used[0].is_bond:
        remedy = "add a path on another port with 'drbd-rdma move --add-network'"
        yield warning(f"no failover, because all paths use {used[0].name}; {remedy}", connection)


def check(configured: list[Connection], running: list[PathState]) -> Iterator[Finding]:
    for connection in configured:
        yield from of_redundancy(connection)
    for route in routes_of(configured):
        if interface := network.interface_with(route.local):
            if route.local.version == 4:
                yield from of_arp(interface, network.interfaces())
            if port := devices.find_port(interface.name):
                yield from of_adapter(port)
    connections = defaultdict(list)
    for path in running:
        connections[path.connection].append(path)
    tos = read(Path(f"/sys/module/{modules.NAME}/parameters/tos"))
    for own in connections.values():
        yield from of_connection(own, tos)
