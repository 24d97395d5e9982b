# SPDX-License-Identifier: GPL-2.0-only
"""The modules that guests load: ours, built here, and DRBD's, which the user may have supplied."""

import gzip
import os
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from . import LAB, REPO, LabError, tools, vendor
from .kernels import JOBS, Kernel
from .steps import Step

NAME = "drbd_transport_rdma"
STANDIN_APIS = (22, 23, 24)

# The make variables RUST and POLLER, which apply to every build of a run.
RUNTIME = os.environ.get("LAB_RUST", "")
POLLER = os.environ.get("LAB_POLLER", "")


class NoDrbd(LabError):
    """There is no usable DRBD 9 for a kernel. The message says why."""


def find_drbd(kernel: Kernel) -> Path:
    """The folder with the drbd.ko that was built for this kernel."""
    tree = LAB / "drbd" / kernel.name
    built = sorted({path.parent.resolve() for path in tree.glob("**/drbd.ko")})
    if not built:
        raise NoDrbd(f"no DRBD 9 built in $LAB/drbd/{kernel.name}")

    def options(text: str) -> list[str]:
        return re.findall(r"(?m)^CONFIG_.*", text)

    wanted = options((kernel.build / ".config").read_text())
    for folder in built:
        saved = folder / ".kernel.config.gz"
        same_release = (
            f"vermagic={kernel.modules.name} ".encode() in (folder / "drbd.ko").read_bytes()
        )
        config = gzip.decompress(saved.read_bytes()).decode() if saved.exists() else ""
        if same_release and options(config) == wanted:
            return folder
    raise NoDrbd(f"the DRBD 9 in $LAB/drbd/{kernel.name} is stale: it is for another kernel build")


def has_drbd(kernel: Kernel) -> bool:
    try:
        find_drbd(kernel)
    except NoDrbd:
        return False
    return True


@dataclass(frozen=True)
class Build:
    """One way to build the module."""

    kernel: Kernel
    standin: bool
    testing: bool = False
    source: Path = REPO
    parent: Path = LAB / "modules"
    # The transport API that the stand-in plays.
    api: int = STANDIN_APIS[-1]
    # It is for the vendor's RDMA stack in the lab.
    for_vendor: bool = False
    # The make variable RUST.
    rust: str = RUNTIME

    @property
    def runtime(self) -> str:
        """The lab never leaves this choice to the build, so a test knows what it has run."""
        return self.rust or ("kernel" if self.kernel.has_rust else "own")

    @property
    def name(self) -> str:
        parts = (
            self.kernel.name,
            "own" * (self.kernel.has_rust and self.runtime == "own"),
            POLLER,
            "vendor" * self.for_vendor,
            f"standin{self.api}" * self.standin,
            "test" * self.testing,
        )
        return "-".join(filter(None, parts))

    @property
    def folder(self) -> Path:
        return self.parent / self.name

    @property
    def module(self) -> Path:
        return self.folder / f"{NAME}.ko"

    def command(self) -> list[str | Path]:
        host = f"STANDIN={self.api}" if self.standin else f"DRBD={LAB}/drbd/{self.kernel.name}"
        return [
            *("make", "-C", self.source, JOBS, f"KDIR={self.kernel.build}"),
            *(f"OUT={self.folder}", host, *self.kernel.make_flags),
            *(f"RUST={self.runtime}", f"CRATES={tools.RUNTIME_CRATES}", f"POLLER={POLLER}"),
            *(["TESTING=1"] if self.testing else []),
            *([f"OFED={vendor.tree_of(self.kernel)}"] if self.for_vendor else []),
        ]

    def make(self, *variables: str) -> None:
        step = Step(f"module-{self.name}", f"building the module ({self.name})")
        step.run(self.kernel.with_toolchain(*self.command(), *variables))


def make_all(builds: Iterable[Build], *variables: str) -> None:
    """Builds side by side, because most steps of one build can use only one core."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda build: build.make(*variables), dict.fromkeys(builds)))
