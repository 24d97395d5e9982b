# SPDX-License-Identifier: GPL-2.0-only
"""The resource that `trial` overwrites. A named one is accepted only if it holds no data."""

import json
import re
import shlex
from dataclasses import dataclass

from . import AdminError, disk, parting, wait_until
from .cluster.host import Host

# How long DRBD gets to end a connection.
PARTING_SECONDS = 60


@dataclass(frozen=True)
class Scratch:
    name: str
    # The DRBD device on the first host.
    device: str
    # The backing disk of each host.
    disks: tuple[str, ...]
    # How many bytes may be written.
    size: int
    # The file that describes a resource which `trial` has made. A named one is in drbd.conf.
    config: str | None = None

    def drbdadm(self, words: str) -> str:
        """The command that does this to the resource."""
        option = f"--config-file={self.config} " if self.config else ""
        return f"drbdadm {option}{words} {shlex.quote(self.name)}"

    def _states(self, host: Host) -> dict[str, str]:
        [status] = json.loads(host.run(f"drbdsetup status --json {shlex.quote(self.name)}"))
        return {peer["name"]: peer["connection-state"] for peer in status["connections"]}

    def remove_peer(self, host: Host) -> None:
        """The other host may have just left, and then this host's connection is restarting."""
        for peer in self._states(host):
            name = f"{self.name}:{peer}"
            # One that never settles has to go all the same, and then the second wait protects.
            wait_until(lambda: not parting.restarting(lambda: self._states(host)), PARTING_SECONDS)
            host.run(self.drbdadm("disconnect"))
            parting.wait_until_alone(
                f"{name} on {host}", lambda: host.run(self.drbdadm("cstate")), PARTING_SECONDS
            )
            host.run(self.drbdadm("del-peer"))


def _on(host: Host, name: str) -> Scratch:
    """Takes the devices from the kernel, because drbd.conf may have been edited since."""
    quoted = shlex.quote(name)
    match json.loads(host.run(f"drbdsetup status --json -- {quoted}")):
        case [{"connections": [_], "role": role, "devices": [volume]}] if name != "all":
            if role != "Secondary":
                raise AdminError(f"{name} is in use on {host}; it must be Secondary")
            if volume["disk-state"] != "UpToDate":
                raise AdminError(f"{name} is not UpToDate on {host}")
        case _:
            raise AdminError(f"{name} has to be one resource, with one volume, on two hosts")
    # The trial ends with an adjust, which must do nothing but add the peer again.
    pending = host.run(f"drbdadm --dry-run adjust {quoted}").splitlines()
    if any(line.split()[1:2] != ["connect"] for line in pending):
        raise AdminError(f"{name} on {host} differs from drbd.conf; run 'drbdadm adjust' first")
    backing = re.findall(r'(?m)^\s*disk\s+"(.*)";$', host.run(f"drbdsetup show {quoted}"))[0]
    sectors = int(host.run(f"cat /sys/class/block/drbd{volume['minor']}/size"))
    return Scratch(name, f"/dev/drbd{volume['minor']}", (backing,), sectors * 512)


def _ends(host: Host, name: str) -> set[tuple[str, ...]]:
    """The two addresses of each path."""
    commands = host.run(f"drbdadm --dry-run new-path {shlex.quote(name)}")
    return {tuple(line.split()[4:6]) for line in commands.splitlines()}


def named(hosts: list[Host], name: str) -> Scratch:
    """An idle resource on just these two hosts. Its data is for `refuse_unless_blank` to judge."""
    first, second = (_on(host, name) for host in hosts)
    if _ends(hosts[0], name) != {ends[::-1] for ends in _ends(hosts[1], name)}:
        raise AdminError(f"{hosts[1]} is not the peer of {name} on {hosts[0]}")
    if first.size != second.size:
        raise AdminError(f"{name} has different sizes on the two hosts; connect them first")
    return Scratch(name, first.device, first.disks + second.disks, first.size)


def refuse_unless_blank(hosts: list[Host], scratch: Scratch) -> None:
    """Reads all of both disks. Signatures cannot tell: encrypted data, for one, may have none."""
    for host, device in zip(hosts, scratch.disks, strict=True):
        if (start := host.call(disk.first_foreign, device, scratch.size)) is not None:
            raise AdminError(
                f"{scratch.name} holds data on {host}, at byte {start} of {device}, so nothing was"
                " changed; leave out the resource name, and the trial makes its own resource"
            )
