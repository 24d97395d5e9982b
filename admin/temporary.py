# SPDX-License-Identifier: GPL-2.0-only
"""The resource that `trial` makes for itself. Its disks are in memory, and go when it goes down."""

import re
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from . import AdminError, devices, network
from .cluster.host import Host
from .definitions import Address, Endpoint, Route
from .network import Interface
from .scratch import Scratch

NAME = "drbd-rdma-trial"
CONFIG = f"/run/{NAME}.conf"
# Near the highest that DRBD allows, and far from those that people and LINSTOR choose.
MINOR = 1048000
MIB = 2**20

# The C transport gives a send half of ping-timeout, and drops a loaded link with the default.
RESOURCE = """global {{ usage-count no; }}
resource {name} {{
    options {{ auto-promote no; }}
    net {{ transport rdma; max-buffers 40000; ping-timeout 30; connect-int 2; }}
    volume 0 {{ device minor {minor}; disk {disk}; meta-disk internal; }}
    on "{names[0]}" {{ node-id 0; }}
    on "{names[1]}" {{ node-id 1; }}
    connection {{
{paths}    }}
}}
"""


def shared_subnets(own: list[Interface], theirs: list[Interface]) -> list[Route]:
    """A route for each of `own` that is on a subnet with the peer. Each port is used once."""
    routes: dict[Interface, Route] = {}
    # Both hosts can have the same address on a bridge for containers.
    mine = {address.ip for interface in own for address in interface.addresses}
    for interface in own:
        candidates = (
            (other, Route(local.ip, peer.ip))
            for local in sorted(interface.addresses, key=lambda address: address.version)
            for other in theirs
            for peer in other.addresses
            if peer.ip in local.network and not peer.is_link_local and peer.ip not in mine
        )
        if found := next((each for each in candidates if each[0] not in routes), None):
            routes[found[0]] = found[1]
    return list(routes.values())


def routes_to(peer: Host) -> list[Route]:
    own = [each for each in network.interfaces() if devices.find_port(each.name)]
    if routes := shared_subnets(own, peer.call(network.interfaces)):
        return routes
    raise AdminError(
        f"no RDMA port of this host is on a subnet with {peer}; see 'rdma link', or name the two"
        " addresses with --path"
    )


def obstacles(host: Host, mib: int) -> Iterator[str]:
    """Why a host has no room for the resource."""
    # drbdsetup would load DRBD.
    up = host.run("test ! -e /proc/drbd || drbdsetup events2 --now")
    if re.search(rf" (name:{NAME}|minor:{MINOR}) ", up):
        yield (
            f"{host} already has the resource {NAME} or its minor {MINOR}; if a trial was"
            f" killed, run 'drbdsetup down {NAME}' there"
        )
    available = int(host.run("grep MemAvailable /proc/meminfo").split()[1]) // 1024
    if mib > available // 2:
        yield (
            f"{host} has {available} MiB of memory available, and the trial takes at most"
            " half of that for its disk; choose a smaller --size"
        )


def describe(names: list[str], disk: str, routes: list[Route], port: int) -> str:
    if odd := [name for name in names if not re.fullmatch(r"[\w.-]+", name)]:
        raise AdminError(f"drbd.conf cannot hold the host name {odd[0]!r}")

    def end(name: str, address: Address) -> str:
        return f'host "{name}" address {Endpoint(address, port).in_drbd_conf()};'

    paths = "".join(
        f"        path {{ {end(names[0], route.local)} {end(names[1], route.peer)} }}\n"
        for route in routes
    )
    return RESOURCE.format(name=NAME, minor=MINOR, disk=disk, names=names, paths=paths)


def _make_disk(host: Host, mib: int) -> str:
    """A loop device that nobody else has. The RAM disks of brd may be in use, and hold data."""
    # DRBD's metadata takes 1 MiB for each 32 GiB, and a little more.
    size = (mib + mib // 16384 + 1) * MIB
    script = (
        f"mount -n -t tmpfs -o size={size} {NAME} /tmp && fallocate -l {size} /tmp/{NAME}"
        f" && losetup --find --show /tmp/{NAME}"
    )
    # The mount is private, and so only the loop device keeps its memory.
    return host.run(f"modprobe -a drbd loop && unshare --mount sh -c {shlex.quote(script)}")


def _take_down(host: Host, scratch: Scratch) -> None:
    try:
        scratch.remove_peer(host)
        host.run(scratch.drbdadm("down"))
        # drbdadm remembers each minor's disk.
        host.run(f"rm -f /var/lib/drbd/drbd-minor-{MINOR}.lkbd")
    except AdminError as error:
        raise AdminError(
            f"{error}\n{NAME} is left on {host}; run 'drbdsetup down {NAME}'"
        ) from None


@contextmanager
def made(hosts: list[Host], routes: list[Route], mib: int, port: int) -> Iterator[Scratch]:
    """The resource has its disks on both hosts, and no peer yet."""
    # A question may have been open for long, and nothing that is undone here may be another's.
    for obstacle in (each for host in hosts for each in obstacles(host, mib)):
        raise AdminError(obstacle)
    names, disks = [host.run("uname -n") for host in hosts], []
    scratch = Scratch(NAME, f"/dev/drbd{MINOR}", (), mib * MIB, CONFIG)
    with ExitStack() as undo:
        for host in hosts:
            disks.append(disk := _make_disk(host, mib))
            try:
                text = shlex.quote(describe(names, disk, routes, port))
                host.run(f"printf %s {text} >{CONFIG}", f"writing {CONFIG}")
                undo.callback(host.run, f"rm {CONFIG}")
                host.run(scratch.drbdadm("new-resource"))
                undo.callback(_take_down, host, scratch)
                for words in ("new-minor", "--force create-md", "attach"):
                    host.run(scratch.drbdadm(words))
            finally:
                # While DRBD has the device open, this only makes it go when DRBD closes it.
                host.run(f"losetup --detach {disk}")
        yield Scratch(NAME, scratch.device, tuple(disks), scratch.size, CONFIG)
