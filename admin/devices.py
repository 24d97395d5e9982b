# SPDX-License-Identifier: GPL-2.0-only
"""RDMA devices, as sysfs shows them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import read, run

CLASSES = Path("/sys/class")

# Each driver has its own names for what it counts. These are the words in those that mean trouble.
TROUBLE = re.compile(r"(?i)err|drop|discard|out_of|retr|timeout|dup|rnr|nak|downed|cnp|ecn")


@dataclass(frozen=True)
class Port:
    folder: Path

    @classmethod
    def named(cls, device: str, number: int) -> "Port":
        return cls(CLASSES / f"infiniband/{device}/ports/{number}")

    @property
    def device(self) -> str:
        return self.folder.parents[1].name

    @property
    def state(self) -> str:
        return read(self.folder / "state").rpartition(" ")[2]

    @property
    def iwarp(self) -> bool:
        return "RNIC" in read(self.folder.parents[1] / "node_type")

    @property
    def soft_iwarp(self) -> bool:
        return read(self.folder.parents[1] / "node_desc") == "Software iWARP stack"

    @property
    def adapter(self) -> Path | None:
        """The PCI function behind it. A device in software has none."""
        function = self.folder.parents[1] / "device"
        return function if (function / "dma_mask_bits").exists() else None

    def error_counters(self) -> dict[str, int]:
        files = sorted([*self.folder.glob("counters/*"), *self.folder.glob("hw_counters/*")])
        values = {file.name: read(file) for file in files if TROUBLE.search(file.name)}
        return {name: int(value) for name, value in values.items() if value.isdigit()}

    def cannot_connect(self) -> bool:
        """Whether the queue pair by which the connection manager talks has failed."""
        link = f"{self.device}/{self.folder.name}"
        pairs = json.loads(run("rdma", "--json", "resource", "show", "qp", "link", link) or "[]")
        return any((pair.get("type"), pair.get("state")) == ("GSI", "ERR") for pair in pairs)


def _infiniband_ports(interface: Path) -> Iterator[Path]:
    """Those of an interface of IP over InfiniBand, or of the ones that a bond is made of."""
    for device in interface.glob("device/infiniband/*"):
        yield from device.glob(f"ports/{int((interface / 'dev_port').read_text()) + 1}")
    for lower in sorted(interface.glob("lower_*")):
        yield from _infiniband_ports(lower)


def find_port(interface: str, classes: Path = CLASSES) -> Port | None:
    """The RDMA port that serves an interface, a VLAN or a bond. Of several, an active one."""
    by_gid = [
        port
        for port in sorted(classes.glob("infiniband/*/ports/*"))
        if any(read(entry) == interface for entry in port.glob("gid_attrs/ndevs/*"))
    ]
    ports = [*map(Port, by_gid or _infiniband_ports(classes / "net" / interface))]
    return max(ports, key=lambda port: port.state == "ACTIVE") if ports else None
