# SPDX-License-Identifier: GPL-2.0-only
"""The lab's kernels, all from trixie-backports: Debian's own, and two built with checks."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import LAB, REPO, LabError, root
from .steps import Step, cached, digest

SERIES = "7.3"
HERE = Path(__file__).parent
DEBS = LAB / "kernels/debs"
SOURCE = LAB / "kernels/source"
JOBS = f"-j{os.cpu_count()}"

# A guest sees only these modules, so the kernel's own drbd.ko (8.4) can never be loaded.
BOOT_MODULES = "virtio_pci virtio_console 9pnet_virtio 9p overlay".split()
GUEST_MODULES = """
    virtio_net rdma_rxe rdma_cm rdma_ucm siw brd loop ext4 veth dummy bonding
    lru_cache crc32c hmac sha256 tls
""".split()


@dataclass(frozen=True)
class Kernel:
    name: str
    # How much longer than on `stock` a test may take, and the factor on DRBD's timeouts.
    slowness: int
    configs: tuple[str, ...] = ()
    make_flags: tuple[str, ...] = ()
    boot_options: str = ""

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
        return bool(self.configs)

    def prepare(self) -> str:
        """Makes sure that this kernel can boot and build modules, and returns its key."""
        key = cached("source", f"fetching Linux {SERIES}", digest(root.prepare(), SERIES), _fetch)
        if self.configs:
            title = f"building the {self.name} kernel (10 to 25 minutes on 2 cores)"
            key = cached(self.name, title, digest(key, *self._options()), self._compile)
        else:
            title = "regenerating the stock kernel's Rust metadata (about 2 minutes)"
            key = cached(self.name, title, key, self._unpack)
        init = (HERE / "initramfs.sh").read_text()
        boot_key = digest(key, init, *BOOT_MODULES, *GUEST_MODULES)
        cached(f"{self.name}-boot", f"packing the {self.name} initramfs", boot_key, self._pack)
        return key

    def _options(self) -> list[str]:
        text = "".join((HERE / name).read_text() for name in self.configs)
        return re.findall(r"(?m)^(?:# )?CONFIG_.*", text)

    def _compile(self, step: Step) -> None:
        make = ("make", "-C", str(SOURCE), f"O={self.build}", *self.make_flags)
        config = self.build / ".config"
        step.run(root.inside(*make, "tinyconfig"))
        with config.open("a") as file:
            print(*self._options(), sep="\n", file=file)
        step.run(root.inside(*make, "olddefconfig"))
        lost = {line for line in self._options() if "=" in line} - {*config.read_text().split("\n")}
        if lost:
            raise LabError(f"lab: the {self.name} kernel refused {', '.join(sorted(lost))}")
        step.run(root.inside(*make, JOBS, "bzImage", "modules"))
        shutil.rmtree(self.home / "usr", ignore_errors=True)
        step.run(root.inside(*make, f"INSTALL_MOD_PATH={self.home}/usr", "modules_install"))
        shutil.copy(self.build / "arch/x86/boot/bzImage", self.image)

    def _unpack(self, step: Step) -> None:
        shutil.rmtree(self.home / "usr", ignore_errors=True)
        self.home.mkdir(exist_ok=True)
        for deb in DEBS.glob("linux-*+deb*.deb"):
            step.run(root.inside("dpkg-deb", "--extract", deb, self.home))
        headers = next(self.home.glob("usr/src/linux-headers-*-amd64"))
        step.run(root.inside(REPO / "scripts/add-rust-metadata", headers, SOURCE, self.build))
        shutil.copy(next(self.home.glob("usr/lib/modules/*/vmlinuz*")), self.image)

    def _pack(self, step: Step) -> None:
        lists = (" ".join(BOOT_MODULES), " ".join(GUEST_MODULES))
        step.run(root.inside("sh", HERE / "initramfs.sh", self.home, *lists))


def _fetch(step: Step) -> None:
    """Downloads the newest release of the series: its source, and Debian's build of it."""
    shutil.rmtree(DEBS, ignore_errors=True)
    (DEBS / "lists/partial").mkdir(parents=True)
    mirror = root.mirror(root.ROOT / "etc/apt")
    (DEBS / "sources.list").write_text(f"deb {mirror} {root.SUITE}-backports main\n")
    options = [
        f"-oDir::Etc::SourceList={DEBS}/sources.list",
        f"-oDir::State::Lists={DEBS}/lists",
        f"-oDir::Cache={DEBS}",
        "-oAPT::Sandbox::User=root",
    ]
    step.run(root.inside("apt-get", *options, "update", "--error-on=any", network=True))

    query = root.inside("apt-cache", *options, "pkgnames", f"linux-kbuild-{SERIES}")
    names = subprocess.run(query, capture_output=True, text=True, check=False).stdout.split()
    if not names:
        raise LabError(f"lab: {root.SUITE}-backports no longer has Linux {SERIES}")
    newest = max(names, key=lambda name: [int(n) for n in re.findall(r"\d+", name)])
    release = newest.removeprefix("linux-kbuild-")
    packages = [newest, f"linux-source-{SERIES}", f"linux-headers-{release}-common"]
    packages += [
        f"linux-{part}-{release}-amd64"
        for part in ("base", "headers", "modules", "binary-unsigned")
    ]
    download = ("env", "-C", str(DEBS), "apt-get", *options, "download", *packages)
    step.run(root.inside(*download, network=True))

    shutil.rmtree(SOURCE, ignore_errors=True)
    SOURCE.mkdir()
    unpack = (
        'dpkg-deb --fsys-tarfile "$0" | tar -xO --wildcards "*/linux-source-*.tar.xz"'
        ' | xz -dT0 | tar -x -C "$1" --strip-components=1 --no-same-owner'
    )
    source = next(DEBS.glob("linux-source-*.deb"))
    step.run(root.inside("bash", "-o", "pipefail", "-c", unpack, source, SOURCE))


KERNELS = {
    kernel.name: kernel
    for kernel in (
        Kernel("stock", 1),
        Kernel("debug", 4, ("debug.config",), boot_options="slab_debug=FZP"),
        Kernel("kasan", 16, ("debug.config", "kasan.config"), ("LLVM=1",)),
    )
}
