# SPDX-License-Identifier: GPL-2.0-only
"""The Debian trixie root, which holds the toolchain and is the guests' file system."""

import os
import re
import shutil
from pathlib import Path

from . import LAB, REPO, LabError
from .steps import Command, Step, cached, digest

ROOT = LAB / "root"
SUITE = "trixie"

HOST_PACKAGES = {
    "mmdebstrap": "/usr/bin/mmdebstrap",
    "bubblewrap": "/usr/bin/bwrap",
    "uidmap": "/usr/bin/newuidmap",
    "debian-archive-keyring": "/usr/share/keyrings/debian-archive-keyring.gpg",
}

# Backports are only added afterwards: trixie's own rustc is the one that built the stock kernel.
PACKAGES = """
    gcc libc6-dev make bc bison flex libelf-dev libdw-dev libssl-dev pahole xz-utils zstd cpio patch
    rustc rust-src rustfmt rust-clippy cargo bindgen clang lld llvm
    qemu-system-x86 busybox-static kmod mount iproute2 procps e2fsprogs drbd-utils fio git
    perftest linux-perf ibverbs-providers python3-pytest python3-pip mypy shellcheck ca-certificates
    python3-matplotlib debhelper dkms lintian openssl iputils-ping linux-base gcc-14-for-host
""".split()

# What a command that downloads needs to see the network as the host does.
NETWORK_FILES = ["/etc/resolv.conf", "/etc/hosts", "/etc/ssl/certs/ca-certificates.crt"]
PASSED_VARIABLES = re.compile(r"(?i)(https?|no)_proxy|TERM|PIP_INDEX_URL")


def inside(
    *command: str | Path, network: bool = False, env: dict[str, str] | None = None
) -> Command:
    """Wraps `command` so that it runs in the root, with the lab and the checkout in place.

    It gets a PID namespace of its own, so nothing that it starts can outlive it or its caller.
    """
    if os.environ.get("IN_LAB"):
        return ["env", *(f"{name}={value}" for name, value in (env or {}).items()), *command]
    variables = {
        **{name: value for name, value in os.environ.items() if PASSED_VARIABLES.fullmatch(name)},
        "PATH": f"/usr/sbin:/usr/bin:{LAB}/tools/bin",
        "HOME": "/tmp",
        "LANG": "C.UTF-8",
        "IN_LAB": "1",
        "LAB": str(LAB),
        "CARGO_HOME": str(LAB / "cargo"),
        "CARGO_TARGET_DIR": str(LAB / "cargo/target"),
        "PYTHONPATH": f"{REPO}/tests:{REPO}",
        "PYTHONPYCACHEPREFIX": str(LAB / "pycache"),
        **(env or {}),
    }
    argv: list[str | Path] = ["bwrap", "--die-with-parent", "--unshare-pid", "--clearenv"]
    for name, value in variables.items():
        argv += ["--setenv", name, value]
    for name in ("usr", "etc", "var"):
        argv += ["--ro-bind", ROOT / name, f"/{name}"]
    for name in ("bin", "sbin", "lib", "lib64"):
        argv += ["--symlink", f"usr/{name}", f"/{name}"]
    argv += ["--proc", "/proc", "--dev", "/dev", "--dev-bind-try", "/dev/kvm", "/dev/kvm"]
    argv += ["--tmpfs", "/tmp", "--bind", LAB, LAB, "--bind", REPO, REPO, "--chdir", REPO]
    if network:
        for name in NETWORK_FILES:
            argv += ["--ro-bind-try", name, name]
    else:
        argv += ["--unshare-net"]
    return [*argv, *command]


def mirror(apt: Path) -> str | None:
    """The Debian mirror that the apt configuration in `apt` uses, if it uses one."""
    for source in sorted([*apt.glob("sources.list"), *apt.glob("sources.list.d/*")]):
        found = re.search(r"(?m)^(?:deb|URIs:).*?(\S+://\S+/debian)/?\s", source.read_text())
        if found:
            return found[1]
    return None


def _install_host_packages() -> None:
    missing = [name for name, path in HOST_PACKAGES.items() if not Path(path).exists()]
    if not missing:
        return
    if os.geteuid():
        raise LabError(f"lab: first run: sudo apt-get install {' '.join(missing)}")
    step = Step("host", f"installing {', '.join(missing)} on the host")
    step.run(["apt-get", "update"])
    step.run(["apt-get", "install", "--yes", "--no-install-recommends", *missing])


def _bootstrap(step: Step) -> None:
    shutil.rmtree(ROOT, ignore_errors=True)
    ROOT.mkdir()
    # Unpacking a tar stream makes every file the caller's own, so no step needs privileges.
    bootstrap = 'mmdebstrap --format=tar "$@" | tar -x -C "$0" --no-same-owner --exclude="./dev/*"'
    host_mirror = mirror(Path("/etc/apt"))
    step.run(
        [
            *("bash", "-o", "pipefail", "-c", bootstrap, ROOT),
            "--verbose",
            "--variant=apt",
            f"--include={','.join(PACKAGES)}",
            f"--keyring={HOST_PACKAGES['debian-archive-keyring']}",
            "--dpkgopt=path-exclude=/usr/share/doc/*",
            "--dpkgopt=path-exclude=/usr/share/locale/*",
            "--dpkgopt=force-unsafe-io",
            *(SUITE, "-"),
            *([host_mirror] if host_mirror else []),
        ]
    )
    for name in NETWORK_FILES:
        mount_point = ROOT / name.lstrip("/")
        if mount_point.is_symlink():
            mount_point.unlink()
        mount_point.touch()
    # No drbdadm of the lab may report to DRBD's usage counter.
    (ROOT / "etc/drbd.d/global_common.conf").write_text("global { usage-count no; }\n")


def prepare() -> str:
    """Makes sure that the root exists, and returns a key that changes with its compilers."""
    if not os.environ.get("IN_LAB"):
        _install_host_packages()
    title = f"making a Debian {SUITE} root (about 2 minutes)"
    cached("root", title, digest(SUITE, *PACKAGES), _bootstrap)
    status = (ROOT / "var/lib/dpkg/status").read_text()
    compiler = r"(?ms)^Package: (?:rustc|gcc|clang)$.*?^Version: (\S+)"
    return digest(*re.findall(compiler, status))
