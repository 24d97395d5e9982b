# SPDX-License-Identifier: GPL-2.0-only
"""The fio jobs on two real hosts, which are reached by ssh and changed over by drbd-rdma."""

import json
import shlex
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass

from lab import LabError
from lab.drbd import FIO

from .jobs import WRITES, Sample, Turn


@dataclass(frozen=True)
class Host:
    destination: str

    def run(self, command: str) -> str:
        ssh = ["ssh", self.destination, command]
        result = subprocess.run(ssh, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if result.returncode:
            output = (result.stdout + result.stderr).decode(errors="replace")
            raise LabError(f"{self.destination}: {command}: {output}")
        return result.stdout.decode()


class Pair:
    """Two hosts with a scratch resource. As a context manager, it restores their transports."""

    def __init__(self, destinations: list[str], resource: str, seconds: int) -> None:
        self.hosts = [Host(destination) for destination in destinations]
        self.resource = shlex.quote(resource)
        self.seconds = seconds
        for host in self.hosts:
            if host.run(f"drbdadm role {self.resource}").strip() != "Secondary":
                raise LabError(f"{resource} is in use on {host.destination}; it must be Secondary")
        states = [json.loads(host.run("drbd-rdma status --json")) for host in self.hosts]
        if not all(any(path["resource"] == resource for path in s["paths"]) for s in states):
            raise LabError(f"{resource} does not use RDMA on both hosts")
        self.found = [state["loaded"]["transport"] for state in states]
        self.running = list(self.found)

    def __enter__(self) -> "Pair":
        return self

    def __exit__(self, *_: object) -> None:
        self._use(self.found)

    def _use(self, transports: list[str]) -> None:
        for index, (host, transport) in enumerate(zip(self.hosts, transports, strict=True)):
            if self.running[index] != transport:
                host.run(f"drbd-rdma switch --yes {transport} && drbdadm wait-sync {self.resource}")
                self.running[index] = transport

    def measure(self, turn: Turn, jobs: list[str]) -> Iterator[Sample]:
        self._use(turn.transports)
        primary = self.hosts[0]
        device = primary.run(f"drbdadm sh-dev {self.resource}").split()[0]
        fio = (
            f"{FIO} --filename={device} --output-format=json --time_based --runtime={self.seconds}"
        )
        primary.run(f"drbdadm primary {self.resource}")
        try:
            for job in (job for job in WRITES if job in jobs):
                output = primary.run(f"{fio} {WRITES[job]}")
                yield Sample.of_fio(job, turn, json.loads(output[output.index("{") :])["jobs"][0])
        finally:
            primary.run(f"drbdadm secondary {self.resource}")
