# SPDX-License-Identifier: GPL-2.0-only
"""The sample module, built as its users would build it, and the documentation of its crates."""

from dataclasses import dataclass
from pathlib import Path

from . import LAB, REPO, tools
from .kernels import JOBS, KERNELS, Kernel
from .steps import Step


@dataclass(frozen=True)
class Sample:
    kernel: Kernel
    # The make variable RUST.
    runtime: str

    @property
    def folder(self) -> Path:
        return LAB / f"modules/sample-{self.kernel.name}-{self.runtime}"

    @property
    def module(self) -> Path:
        return self.folder / "rdma_echo.ko"

    def make(self, *variables: str) -> None:
        step = Step(self.folder.name, f"building the sample ({self.kernel.name}, {self.runtime})")
        step.run(
            self.kernel.with_toolchain(
                *("make", "-C", REPO, JOBS, "external", "SOURCE=samples", f"OUT={self.folder}"),
                *(f"KDIR={self.kernel.build}", *self.kernel.make_flags, f"RUST={self.runtime}"),
                *(f"CRATES={tools.RUNTIME_CRATES}", "KRUSTFLAGS=-Dwarnings", *variables),
            )
        )


def make_for_tests(chosen: Kernel) -> None:
    """The tests need rdma-core's programs, and only Debian's kernels have the drivers for those."""
    kernel = chosen.or_stock
    for runtime in ("kernel", "own") if kernel.has_rust else ("own",):
        Sample(kernel, runtime).make()


def document(folder: Path) -> None:
    """Runs rustdoc, and fails on a warning. Our own runtime needs no kernel source for that."""
    KERNELS["stock"].prepare()
    Sample(KERNELS["stock"], "own").make(f"DOC={folder}")
