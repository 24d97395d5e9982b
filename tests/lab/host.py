# SPDX-License-Identifier: GPL-2.0-only
"""A copy of the lab's root that plays a user's host: things can be installed, and it can boot."""

import shutil
import subprocess
from pathlib import Path

from . import LabError
from .kernels import DEBS, KERNELS
from .modules import NAME, find_drbd
from .root import ROOT

KERNEL = KERNELS["stock"]

ENTER = """for tree in dev proc; do mount --rbind /$tree "$0/$tree"; done
exec chroot "$0" env -i PATH=/usr/local/sbin:/usr/sbin:/usr/bin HOME=/root sh -ec "$1" """


class Host:
    """It has Debian's stock kernel and its headers. Use it as a context manager."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.release = KERNEL.modules.name
        shutil.rmtree(root, ignore_errors=True)
        subprocess.run(["cp", "-a", "--reflink=auto", ROOT, root], check=True)
        # Commands run on the lab's host, which is too slow in a guest, so the kernel is pretended.
        uname = root / "usr/local/sbin/uname"
        uname.write_text(
            f'#!/bin/sh\n[ "$*" = -r ] && echo {self.release} || /usr/bin/uname "$@"\n'
        )
        uname.chmod(0o755)
        (root / "var/lib/man-db/auto-update").unlink(missing_ok=True)
        self.install(*DEBS.glob("linux-*+deb*.deb"))

    def __enter__(self) -> "Host":
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.root)

    def attempt(self, command: str) -> tuple[int, str]:
        enter = ["unshare", "--map-root-user", "--mount", "sh", "-ec", ENTER, str(self.root)]
        result = subprocess.run(
            [*enter, f"exec 2>&1; cd; {command}"], stdout=subprocess.PIPE, text=True, check=False
        )
        return result.returncode, result.stdout.strip()

    def run(self, command: str) -> str:
        status, output = self.attempt(command)
        if status:
            raise LabError(f"host: {command}: exit status {status}\n{output[-4000:]}")
        return output

    def install(self, *packages: Path) -> str:
        for package in packages:
            shutil.copy(package, self.root / "root")
        return self.run(f"dpkg -i {' '.join(package.name for package in packages)}")

    def pack_drbd(self, folder: Path, *, sources: bool = True, mark: bytes = b"") -> Path:
        """Packs the lab's DRBD as DKMS leaves it. A `mark` makes it another build."""
        built, tree = find_drbd(KERNEL), folder / "drbd"
        shutil.rmtree(tree, ignore_errors=True)
        modules = tree / "usr/lib/modules" / self.release / "updates/dkms"
        modules.mkdir(parents=True)
        for name in ("drbd.ko", f"{NAME}.ko"):
            subprocess.run(
                ["strip", "--strip-debug", "-o", modules / name, built / name], check=True
            )
        with (modules / "drbd.ko").open("ab") as file:
            file.write(mark)
        version = subprocess.getoutput(f"modinfo -F version {modules}/drbd.ko")
        if sources:
            products = shutil.ignore_patterns("build-*", "compat.*h", "drbd-kernel-compat")
            shutil.copytree(
                built.parent, tree / f"usr/src/drbd-{version}-1/src/drbd", ignore=products
            )
        (tree / "DEBIAN").mkdir()
        (tree / "DEBIAN/control").write_text(
            f"Package: drbd-of-the-lab\nVersion: {version}\nArchitecture: all\n"
            "Maintainer: the lab\nDescription: the lab's DRBD\n"
        )
        (tree / "DEBIAN/postinst").write_text(f"#!/bin/sh\ndepmod {self.release}\n")
        (tree / "DEBIAN/postinst").chmod(0o755)
        subprocess.run(["dpkg-deb", "-Znone", "--root-owner-group", "--build", tree], check=True)
        return tree.with_suffix(".deb")
