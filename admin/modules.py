# SPDX-License-Identifier: GPL-2.0-only
"""The two modules that are called drbd_transport_rdma, and which of them modprobe takes."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from . import attempt, run

NAME = "drbd_transport_rdma"
TCP = "drbd_transport_tcp"
FOLDER = "drbd-rdma-rust"
KERNELS = Path("/lib/modules")
# This masks the installed file of the same name, which makes depmod prefer our folder.
MASK = Path("/etc/depmod.d/zz-drbd-transport-rdma.conf")
# The note in which the linker has put a hash of the module. Stripping and signing keep it.
BUILD_ID = Path(f"/sys/module/{NAME}/notes/.note.gnu.build-id")

TITLES = {"rust": "the Rust transport", "c": "DRBD's C transport"}
STACKS = {"kernel": "the kernel's own RDMA stack", "vendor": "a vendor's RDMA stack"}


def running_kernel() -> str:
    return os.uname().release


def newest_kernel() -> str:
    """The one that a boot loader takes by default."""
    present = [own.parent.name for own in KERNELS.glob("*/kernel")]
    return max([running_kernel(), *present], key=lambda name: [*map(int, re.findall(r"\d+", name))])


def chosen() -> str:
    return "c" if MASK.exists() else "rust"


def kind_of(version: str) -> str:
    return "rust" if version.startswith("rust-") else "c"


def loaded_version(name: str = NAME) -> str | None:
    try:
        return Path(f"/sys/module/{name}/version").read_text().strip()
    except FileNotFoundError:
        return None


def loaded_kind() -> str | None:
    version = loaded_version()
    return kind_of(version) if version else None


@dataclass(frozen=True)
class Module:
    """A module's file, and what modinfo says about it."""

    fields: dict[str, str]

    @classmethod
    def find(cls, what: str, kernel: str) -> "Module | None":
        """`what` is a file, or a name that is looked up as modprobe would."""
        found, output = attempt("modinfo", "-k", kernel, what)
        return cls(dict(re.findall(r"(?m)^(\w+): +(.*)$", output))) if found else None

    @property
    def file(self) -> str:
        return self.fields["filename"]

    @property
    def version(self) -> str:
        return self.fields.get("version", "")

    @property
    def kind(self) -> str:
        return kind_of(self.version)

    def obstacle(self, kernel: str, drbd: str | None) -> str | None:
        """Why the module cannot be loaded into that kernel and that DRBD, if that can be told."""
        built_for = self.fields.get("vermagic", "").partition(" ")[0]
        if built_for != kernel:
            return f"{self.file} was built for Linux {built_for}, not {kernel}; rebuild it"
        built_for = self.fields.get("built_for_drbd", self.version)
        if drbd and built_for != drbd:
            return f"{self.file} was built for DRBD {built_for}, not {drbd}; rebuild it"
        # Release 0.2.0 lacks the field, and knows only the kernel's stack.
        built_for = self.fields.get("built_for_rdma", "kernel")
        if self.kind == "rust" and built_for != (stack := rdma_stack(kernel)):
            return (
                f"{self.file} was built for {STACKS[built_for]}, but Linux {kernel} loads"
                f" {STACKS[stack]}; rebuild it"
            )
        if signatures_are_enforced() and not self._is_trusted():
            return (
                f"the kernel only loads modules that are signed with a trusted key, and {self.file}"
                " has no such signature; install the module again with SIGN_KEY and SIGN_CERT, and"
                " enrol that key"
            )
        return None

    def is_loaded(self) -> bool:
        """Whether the loaded transport is this one. Builds of ours can differ under one version."""
        if loaded_kind() != self.kind:
            return False
        return self.kind == "c" or BUILD_ID.read_bytes() in Path(self.file).read_bytes()

    def _is_trusted(self) -> bool:
        signer = self.fields.get("signer")
        return bool(signer and signer in Path("/proc/keys").read_text(errors="replace"))


def rdma_stack(kernel: str) -> str:
    """Which kind of RDMA core that kernel loads: "kernel" or "vendor"."""
    core = Module.find("rdma_cm", kernel)
    is_vendors = core and core.file.startswith("/") and core.fields.get("intree") != "Y"
    return "vendor" if is_vendors else "kernel"


def signatures_are_enforced() -> bool:
    flag = Path("/sys/module/module/parameters/sig_enforce")
    lockdown = Path("/sys/kernel/security/lockdown")
    return (flag.exists() and flag.read_text().startswith("Y")) or (
        lockdown.exists() and "[none]" not in lockdown.read_text()
    )


def next_to_load(kernel: str) -> Module | None:
    return Module.find(NAME, kernel)


def installed(kind: str, kernel: str) -> Module | None:
    """The module of this kind, whether or not modprobe would take it."""
    files = []
    for folder, subfolders, names in os.walk(KERNELS / kernel):
        subfolders[:] = sorted({*subfolders} - {"build", "source"})
        files += [f"{folder}/{name}" for name in names if name.startswith(f"{NAME}.ko")]
    candidates = [next_to_load(kernel), *(Module.find(file, kernel) for file in files)]
    return next((module for module in candidates if module and module.kind == kind), None)


def must_unload_for(kind: str) -> bool:
    """Whether a transport is loaded that is not the installed one of this kind."""
    module = installed(kind, running_kernel())
    return bool(loaded_kind()) and not (module.is_loaded() if module else loaded_kind() == kind)


def load(transport: str) -> None:
    """Loads the module of a transport that has this name in drbd.conf."""
    run("modprobe", f"drbd_transport_{transport}")


def kernels_with_ours() -> list[str]:
    return sorted(folder.parent.name for folder in KERNELS.glob(f"*/{FOLDER}"))


def prefer(kind: str) -> None:
    """Makes modprobe take this kind from now on, with every kernel. This can take minutes."""
    module = next_to_load(running_kernel())
    if module and module.kind == kind and chosen() == kind:
        return
    if kind == "rust":
        MASK.unlink(missing_ok=True)
    else:
        MASK.parent.mkdir(exist_ok=True)
        MASK.write_text(f"# 'drbd-rdma switch rust' removes this file.\nexclude {FOLDER}\n")
    for kernel in kernels_with_ours():
        run("depmod", kernel)
