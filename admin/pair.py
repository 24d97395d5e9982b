# SPDX-License-Identifier: GPL-2.0-only
"""Two hosts with a scratch resource, whose transport is changed without touching drbd.conf."""

import json
import shlex
from dataclasses import dataclass
from typing import Any

from . import AdminError, attempt
from .switch import LOCK

FIO = "fio --name=job --direct=1 --ioengine=libaio --eta=never"
WRITES = {
    "4 KiB random, depth 1": "--rw=randwrite --bs=4k --iodepth=1",
    "4 KiB random, depth 32": "--rw=randwrite --bs=4k --iodepth=32",
    "1 MiB sequential, depth 4": "--rw=write --bs=1m --iodepth=4",
}
CONNECT_SECONDS = 60
SSH = ("ssh", "-o", "ConnectTimeout=30", "-o", "ServerAliveInterval=20", "--")


def parse_fio(output: str) -> dict[str, Any]:
    """The result of the only job. fio may print notes before its JSON."""
    result: dict[str, Any] = json.loads(output[output.index("{") :])["jobs"][0]
    return result


@dataclass(frozen=True)
class Host:
    # What ssh is given, or None for this host.
    destination: str | None

    def __str__(self) -> str:
        return self.destination or "this host"

    def run(self, command: str) -> str:
        shell = (*SSH, self.destination) if self.destination else ("sh", "-c")
        succeeded, output = attempt(*shell, command)
        if not succeeded:
            raise AdminError(f"on {self}, '{command}' has failed: {output}")
        return output

    def status(self) -> dict[str, Any]:
        report: dict[str, Any] = json.loads(self.run("drbd-rdma status --json"))
        return report


class Pair:
    """The first host writes. As a context manager, it leaves both as it has found them."""

    def __init__(self, hosts: list[Host], resource: str) -> None:
        self.hosts, self.writer = hosts, hosts[0]
        self.resource = shlex.quote(resource)
        first, second = (self._ends(host, resource) for host in hosts)
        if first != {ends[::-1] for ends in second}:
            raise AdminError(f"{hosts[1]} is not the peer of {resource} on {hosts[0]}")
        self.found = [self._transport(host) for host in hosts]
        self.modules = list(self.found)
        self.device = self.writer.run(f"drbdadm sh-dev {self.resource}").split()[0]

    def _ends(self, host: Host, name: str) -> set[tuple[str, ...]]:
        """The two addresses of each path, if the resource is fit to be used."""
        match json.loads(host.run(f"drbdsetup status --json {self.resource}")):
            case [{"connections": [_], "role": role, "devices": devices}] if name != "all":
                if role != "Secondary":
                    raise AdminError(f"{name} is in use on {host}; it must be Secondary")
                if any(device["disk-state"] != "UpToDate" for device in devices):
                    raise AdminError(f"{name} is not UpToDate on {host}")
            case _:
                raise AdminError(f"{name} has to be one resource, on two hosts and no more")
        commands = host.run(f"drbdadm --dry-run new-path {self.resource}")
        return {tuple(line.split()[4:6]) for line in commands.splitlines()}

    @staticmethod
    def _transport(host: Host) -> str:
        status = host.status()
        if not status["next"] or status.get("switch_pending", True):
            raise AdminError(f"{host} does not run what is installed; see 'drbd-rdma doctor' there")
        return str(status["next"]["transport"])

    def __enter__(self) -> "Pair":
        return self

    def __exit__(self, *_: object) -> None:
        complaints = []
        for index, (host, transport) in enumerate(zip(self.hosts, self.found, strict=True)):
            try:
                self._empty(index, transport)
                host.run(f"drbdadm adjust {self.resource}")
            except AdminError as error:
                remedy = f"'drbd-rdma switch {transport}' and 'drbdadm adjust {self.resource}'"
                complaints.append(f"{error}\n{host} HAS NOT BEEN RESTORED: run {remedy} there")
        if complaints:
            raise AdminError("\n".join(complaints))

    def _empty(self, index: int, transport: str) -> None:
        """Takes a host's peer away, and gives it the module for this transport."""
        host, name = self.hosts[index], self.resource
        host.run(f"drbdadm secondary {name}")
        host.run(f"drbdadm disconnect {name}; drbdadm del-peer {name} || true")
        if transport not in ("tcp", self.modules[index]):
            # If this is interrupted, the switch goes on, and its outcome is not known.
            self.modules[index] = ""
            host.run(f"flock {LOCK} true && drbd-rdma switch --yes {transport}")
            self.modules[index] = transport

    def use(self, transports: list[str]) -> None:
        """Connects by `rust`, `c` or `tcp` on each host, and makes the first Primary."""
        name = self.resource
        for index, transport in enumerate(transports):
            self._empty(index, transport)
        for host, transport in zip(self.hosts, transports, strict=True):
            # Whatever the resource has inherited, a failure must not fence a host.
            options = f"--transport={'tcp' if transport == 'tcp' else 'rdma'} --protocol=C"
            edit = f"sed -E 's/ --(transport|protocol|fencing)=[^ ]+//g; s/$/ {options}/'"
            host.run(
                f"drbdadm --dry-run new-peer {name} | {edit} | sh -e"
                f" && drbdadm new-path {name} && drbdadm peer-device-options {name}"
                f" && drbdadm connect {name}"
            )
        self.writer.run(
            f"timeout {CONNECT_SECONDS} drbdadm wait-connect {name} && drbdadm wait-sync {name}"
            f" && drbdadm cstate {name} | grep -x Connected && drbdadm primary {name}"
        )

    def fio(self, job: str) -> dict[str, Any]:
        output = self.writer.run(f"{FIO} --filename={self.device} --output-format=json {job}")
        return parse_fio(output)
