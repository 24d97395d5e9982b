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
TROUBLE = re.compile(r"(?i)err|drop|discard|out.of|retr|timeout|\brto\b|dup|rnr|nak|downed|cnp|ecn")
# An interface's `type` for IP over InfiniBand.
ARPHRD_INFINIBAND = "32"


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
    def infiniband(self) -> bool:
        return read(self.folder / "link_layer") == "InfiniBand"

    @property
    def roce_version(self) -> str | None:
        """The one that the connection manager takes by default. Both ends need the same."""
        if self.infiniband or self.iwarp:
            return None
        types = {read(entry) for entry in self.folder.glob("gid_attrs/types/*")}
        return "RoCE v2" if "RoCE v2" in types else "RoCE v1" if "IB/RoCE v1" in types else None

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


def _ports_of_the_adapter(interface: Path, every: Path) -> Iterator[Path]:
    """Those of an interface's own adapter, or of the interfaces that it is made of."""
    for device in interface.glob("device/infiniband/*"):
        yield from device.glob(f"ports/{int((interface / 'dev_port').read_text()) + 1}")
    lower = sorted(interface.glob("lower_*"))
    # A partition such as ib0.8001 names its parent only by the parent's index.
    parent = read(interface / "iflink")
    if read(interface / "type") == ARPHRD_INFINIBAND and parent != read(interface / "ifindex"):
        lower += [other for other in every.iterdir() if read(other / "ifindex") == parent]
    for each in lower:
        yield from _ports_of_the_adapter(each, every)


def find_port(interface: str, classes: Path = CLASSES) -> Port | None:
    """The RDMA port that serves an interface, a VLAN or a bond. Of several, an active one."""
    ports = [
        Port(port)
        for port in sorted(classes.glob("infiniband/*/ports/*"))
        if any(read(entry) == interface for entry in port.glob("gid_attrs/ndevs/*"))
    ]
    if not ports:
        # A RoCE port serves only the interfaces in its table. With RoCE off, that table is empty.
        behind = map(Port, _ports_of_the_adapter(classes / "net" / interface, classes / "net"))
        ports = [port for port in behind if port.infiniband or port.iwarp]
    return max(ports, key=lambda port: port.state == "ACTIVE") if ports else None
