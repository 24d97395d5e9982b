# SPDX-License-Identifier: GPL-2.0-only
"""What differs between the guests' architectures: the emulator, the boot and the file system."""

import os
import re
from abc import ABC, abstractmethod
from pathlib import Path

from . import LAB, root
from .steps import Step, cached


def has_kvm() -> bool:
    """/dev/kvm can be there and still hang a guest, unless the CPU can virtualise."""
    flags = Path("/proc/cpuinfo").read_text()
    return bool(re.search(r"\b(vmx|svm)\b", flags)) and os.access("/dev/kvm", os.R_OK | os.W_OK)


def tsc_khz() -> int:
    """The rate of the host's time stamp counter, which is also that of a guest's.

    A guest that measures it on a busy host can be out by a factor of 50, and so is then its clock.
    """
    bogomips = re.findall(r"(?m)^bogomips\s*: (\S+)", Path("/proc/cpuinfo").read_text())[0]
    return round(float(bogomips) * 500)


class Architecture(ABC):
    # As Debian calls it.
    name: str
    # The kernel, within its build tree.
    image: str
    # The guests' file system.
    root: Path

    @abstractmethod
    def prepare(self) -> None:
        """Makes sure that the emulator and the file system are there."""

    @abstractmethod
    def emulator(self) -> list[str]:
        """The start of QEMU's command line."""

    @abstractmethod
    def boot_options(self, cpus: int) -> str: ...


class Amd64(Architecture):
    name = "amd64"
    image = "arch/x86/boot/bzImage"
    root = root.ROOT

    def prepare(self) -> None:
        root.prepare(root.FOR_DEMO)

    def emulator(self) -> list[str]:
        return [
            "qemu-system-x86_64",
            "-accel",
            *(["kvm", "-cpu", "host"] if has_kvm() else ["tcg"]),
        ]

    def boot_options(self, cpus: int) -> str:
        # The clock's watchdog waits for another CPU with interrupts off. Early in the boot, that
        # CPU can be in stop_machine(), and the deadline is in jiffies, which have stopped.
        watchdog = " tsc=nowatchdog" * (cpus > 1)
        return f"console=ttyS0 acpi=noirq tsc_early_khz={tsc_khz()}{watchdog}"


class CountingAmd64(Amd64):
    """Its guest's clock advances by one nanosecond for each instruction, and skips idle time."""

    def emulator(self) -> list[str]:
        return ["qemu-system-x86_64", "-accel", "tcg", "-icount", "shift=0,sleep=off"]

    def boot_options(self, cpus: int) -> str:
        return "console=ttyS0 acpi=noirq tsc_early_khz=1000000"


class Arm64(Architecture):
    name = "arm64"
    image = "arch/arm64/boot/Image"
    root = LAB / "root-arm64"

    PACKAGES = """
        base-files bash busybox-static coreutils dash diffutils drbd-utils e2fsprogs findutils fio
        grep hostname iproute2 kmod mount procps python3 sed util-linux
    """.split()

    def prepare(self) -> None:
        root.prepare([*root.EVERYTHING, "qemu-system-arm"])
        title = "making a Debian root for arm64 guests (about 2 minutes)"
        cached(self.root.name, title, " ".join(self.PACKAGES), self._unpack)

    def _unpack(self, step: Step) -> None:
        """The host cannot run the packages' scripts, and a guest needs nothing that they do."""
        options = ("--variant=extract", f"--architectures={self.name}")
        root.bootstrap(self.root, root.SUITE, self.PACKAGES, step, *options)

    def emulator(self) -> list[str]:
        # Later processors have pointer authentication, which is very slow to emulate.
        return ["qemu-system-aarch64", "-machine", "virt", "-cpu", "neoverse-n1", "-accel", "tcg"]

    def boot_options(self, cpus: int) -> str:
        return "console=ttyAMA0"


AMD64, ARM64 = Amd64(), Arm64()
