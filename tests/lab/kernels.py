# SPDX-License-Identifier: GPL-2.0-only
"""The lab's kernels: those that Debian has built, and those that are built here with checks."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from . import LAB, REPO, LabError, root
from .architectures import AMD64, ARM64, Architecture
from .archive import BACKPORTS, Source, SuiteKernel
from .steps import Command, Step, cached, digest

HERE = Path(__file__).parent
JOBS = f"-j{os.cpu_count()}"

# A guest sees only these modules, so the kernel's own drbd.ko (8.4) can never be loaded.
BOOT_MODULES = "virtio_pci virtio_console 9pnet_virtio 9p overlay".split()
GUEST_MODULES = """
    virtio_net rdma_rxe rdma_cm rdma_ucm siw brd loop ext4 veth dummy bonding 8021q
    lru_cache crc32 crc32c libcrc32c hmac sha256 tls
""".split()


@dataclass(frozen=True)
class Kernel:
    name: str
    source: Source
    # How much longer than on `stock` a test may take, and the factor on DRBD's timeouts.
    slowness: int
    configs: tuple[str, ...] = ()
    make_flags: tuple[str, ...] = ()
    boot_options: str = ""
    # The Debian suite whose compilers build for it.
    suite: str = root.SUITE
    architecture: Architecture = AMD64

    @property
    def home(self) -> Path:
        return LAB / "kernels" / self.name

    @property
    def build(self) -> Path:
        """The tree that modules are built against: KDIR."""
        return self.home / "build"

    @property
    def image(self) -> Path:
        return self.home / "vmlinuz"

    @property
    def initramfs(self) -> Path:
        return self.home / "initramfs"

    @property
    def modules(self) -> Path:
        """What becomes /lib/modules/<release> in a guest."""
        return next((self.home / "guest/lib/modules").iterdir())

    @property
    def has_kunit(self) -> bool:
        return "debug.config" in self.configs

    @property
    def has_rust(self) -> bool:
        return not isinstance(self.source, SuiteKernel)

    @property
    def or_stock(self) -> "Kernel":
        """This kernel if it is fast enough for DRBD's default timeouts, and otherwise `stock`."""
        return self if self.slowness == 1 else KERNELS["stock"]

    @property
    def has_siw(self) -> bool:
        return any(self.modules.glob("kernel/siw.ko"))

    @property
    def rxe_has_namespaces(self) -> bool:
        return self.source.series not in ("6.1", "6.12", "7.0")

    def has_option(self, name: str) -> bool:
        return f"\nCONFIG_{name}=y\n" in (self.build / ".config").read_text()

    def with_toolchain(self, *command: str | Path) -> Command:
        return root.inside(*command, suite=self.suite)

    def prepare(self) -> str:
        """Makes sure that this kernel can boot and build modules, and returns its key."""
        self.architecture.prepare()
        key = digest(self.source.fetch(), root.prepare(root.to_build(self.suite), self.suite))
        if self.configs:
            title = f"building the {self.name} kernel (10 to 25 minutes on 2 cores)"
            key = cached(self.name, title, digest(key, *self._options()), self._compile)
        elif self.has_rust:
            title = f"regenerating the {self.name} kernel's Rust metadata (about 2 minutes)"
            key = cached(self.name, title, key, self._unpack_with_metadata)
        else:
            key = cached(self.name, f"unpacking the {self.name} kernel", key, self._unpack)
        init = (HERE / "initramfs.sh").read_text()
        boot_key = digest(key, init, self.architecture.name, *BOOT_MODULES, *GUEST_MODULES)
        cached(f"{self.name}-boot", f"packing the {self.name} initramfs", boot_key, self._pack)
        return key

    def _options(self) -> list[str]:
        text = "".join((HERE / name).read_text() for name in self.configs)
        return re.findall(r"(?m)^(?:# )?CONFIG_.*", text)

    def _compile(self, step: Step) -> None:
        make = ("make", "-C", str(self.source.tree), f"O={self.build}", *self.make_flags)
        config, image = self.build / ".config", self.build / self.architecture.image
        step.run(self.with_toolchain(*make, "tinyconfig"))
        with config.open("a") as file:
            print(*self._options(), sep="\n", file=file)
        step.run(self.with_toolchain(*make, "olddefconfig"))
        lost = {line for line in self._options() if "=" in line} - {*config.read_text().split("\n")}
        if lost:
            raise LabError(f"lab: the {self.name} kernel refused {', '.join(sorted(lost))}")
        step.run(self.with_toolchain(*make, JOBS, image.name, "modules"))
        shutil.rmtree(self.home / "usr", ignore_errors=True)
        step.run(self.with_toolchain(*make, f"INSTALL_MOD_PATH={self.home}/usr", "modules_install"))
        shutil.copy(image, self.image)

    def _extract(self, step: Step) -> Path:
        """Extracts Debian's packages, and returns the folder of the headers."""
        shutil.rmtree(self.home, ignore_errors=True)
        self.home.mkdir(parents=True)
        for deb in self.source.kernel_packages:
            step.run(root.inside("dpkg-deb", "--extract", deb, self.home))
        # Debian 12's packages do not have everything in /usr yet.
        if (self.home / "lib/modules").exists():
            (self.home / "lib/modules").rename(self.home / "usr/lib/modules")
        images = [*self.home.glob("usr/lib/modules/*/vmlinuz*"), *self.home.glob("boot/vmlinuz*")]
        shutil.copy(images[0], self.image)
        return next(self.home.glob("usr/src/linux-headers-*-amd64"))

    def _unpack_with_metadata(self, step: Step) -> None:
        script = REPO / "scripts/add-rust-metadata"
        step.run(self.with_toolchain(script, self._extract(step), self.source.tree, self.build))

    def _unpack(self, step: Step) -> None:
        headers = self._extract(step)
        makefile = headers / "Makefile"
        makefile.write_text(makefile.read_text().replace("/usr/src/", f"{headers.parent}/"))
        self.build.symlink_to(headers)

    def _pack(self, step: Step) -> None:
        if self.has_rust and not any(self.home.glob("usr/lib/modules/*/kernel/**/siw.ko*")):
            self._add_siw(step)
        lists = (" ".join(BOOT_MODULES), " ".join(GUEST_MODULES))
        busybox = self.architecture.root / "usr/bin/busybox"
        step.run(root.inside("sh", HERE / "initramfs.sh", self.home, busybox, *lists))

    def _add_siw(self, step: Step) -> None:
        """Debian leaves out soft-iWARP, so it is built from the kernel's own source."""
        folder = self.home / "siw"
        shutil.copytree(self.source.tree / "drivers/infiniband/sw/siw", folder, dirs_exist_ok=True)
        make = ("make", "-C", self.build, JOBS, f"M={folder}", "CONFIG_RDMA_SIW=m", "modules")
        step.run(self.with_toolchain(*make))
        shutil.copy(folder / "siw.ko", next(self.home.glob("usr/lib/modules/*/kernel")))


NEWEST = Source("newest", BACKPORTS)
DEBUG = ("guest.config", "debug.config")
POISON = "slab_debug=FZP"

KERNELS = {
    kernel.name: kernel
    for kernel in (
        Kernel("stock", NEWEST, 1),
        Kernel("debug", NEWEST, 4, DEBUG, boot_options=POISON),
        Kernel("kasan", NEWEST, 16, (*DEBUG, "kasan.config"), ("LLVM=1",)),
        Kernel("6.12", SuiteKernel("6.12", root.SUITE, "6.12"), 1),
        Kernel("6.12-rt", SuiteKernel("6.12-rt", root.SUITE, "6.12", flavour="-rt"), 2),
        Kernel("6.1", SuiteKernel("6.1", "bookworm", "6.1"), 1, suite="bookworm"),
        Kernel("7.2", Source("7.2", BACKPORTS, "7.2"), 1),
        Kernel(
            "7.0",
            Source("7.0", BACKPORTS, "7.0", binaries=False),
            4,
            (*DEBUG, "modversions.config"),
            boot_options=POISON,
        ),
        Kernel("forky", Source("forky", "forky"), 1, suite="forky"),
        Kernel(
            "arm64",
            NEWEST,
            2,
            ("guest.config", "arm64.config"),
            ("ARCH=arm64", "LLVM=1"),
            architecture=ARM64,
        ),
    )
}

# `make test` runs its few scenarios on these: one for each Rust runtime, and neither is built here.
QUICK_KERNELS = (KERNELS["6.12"], KERNELS["stock"])
