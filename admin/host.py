# SPDX-License-Identifier: GPL-2.0-only
"""A host that runs shell commands: this one, or another by root's ssh."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import AdminError, attempt, disk

SSH = ("ssh", "-o", "ConnectTimeout=30", "-o", "ServerAliveInterval=20", "--")


@dataclass(frozen=True)
class Host:
    # What ssh is given, or None for this host.
    destination: str | None

    def __str__(self) -> str:
        return self.destination or "this host"

    def run(self, command: str, what: str | None = None) -> str:
        """A complaint names `what`, in place of a command that is too long to read."""
        shell = (*SSH, self.destination) if self.destination else ("sh", "-c")
        succeeded, output = attempt(*shell, command)
        if not succeeded:
            raise AdminError(f"on {self}, {what or repr(command)} has failed: {output}")
        return output

    def status(self) -> dict[str, Any]:
        report: dict[str, Any] = json.loads(self.run("drbd-rdma status --json"))
        return report

    def read_disk(self, question: str, device: str, size: int) -> str:
        """Runs `disk.py` there. It is sent along, because the host may have another release."""
        program = Path(disk.__file__).read_text()
        command = shlex.join(["python3", "-I", "-c", program, question, device, str(size)])
        return self.run(command, f"reading {device}")
