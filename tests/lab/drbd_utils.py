# SPDX-License-Identifier: GPL-2.0-only
"""A newer drbd-utils than Debian's, which the user has installed into the lab."""

import subprocess

from . import LAB

TREE = LAB / "drbd-utils"
PROGRAMS = TREE / "usr/sbin"


def is_present() -> bool:
    return (PROGRAMS / "drbdadm").exists()


def describe() -> str:
    drbdadm = PROGRAMS / "drbdadm" if is_present() else "drbdadm"
    facts = subprocess.run([drbdadm, "--version"], capture_output=True, text=True, check=False)
    version = facts.stdout.rpartition("DRBDADM_VERSION=")[2].strip()
    if is_present():
        return f"drbd-utils {version}, from $LAB/drbd-utils"
    return f"Debian's drbd-utils {version}, because $LAB/drbd-utils has none"
