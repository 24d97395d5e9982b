# SPDX-License-Identifier: GPL-2.0-only
"""`drbd-rdma report`: what a bug report needs, without secrets.

drbd.conf is left out, because handlers can hold passwords. `drbdsetup show` has what is in force.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from . import AdminError, attempt, boot, doctor, modules, read, release, state, without_secrets
from .definitions import Filter

COMMANDS = (
    "uname -srvm",
    "cat /etc/os-release /proc/drbd",
    f"modinfo {modules.NAME}",
    f"grep -r . /sys/module/{modules.NAME}/parameters",
    "drbdadm --version",
    "rdma link show",
    "rdma dev show",
    "rdma resource show",
    "rdma statistic show",
    "ip -details -statistics address",
    "ip -4 route",
    "ip -6 route",
    "cat /proc/meminfo",
)
# drbdsetup would load DRBD.
OF_A_LOADED_DRBD = ("drbdsetup status --verbose --statistics", "drbdsetup show")

RELEVANT = re.compile(r"(?i)drbd|rdma|infiniband|iommu|dmar|swiotlb|rxe|siw|mlx|bnxt|qed|hns|hfi")
CRASH = re.compile(r"WARNING:|BUG:|Oops|blocked for more than")
# Enough for registers and a stack.
CRASH_LINES = 70
LOG_LINES = 2000


def excerpt(log: str) -> str:
    """The end of what concerns DRBD and RDMA, and every crash."""
    kept, until = [], 0
    for number, line in enumerate(log.splitlines()):
        until = number + CRASH_LINES if CRASH.search(line) else until
        if number < until or RELEVANT.search(line):
            kept.append(line)
    return "\n".join(kept[-LOG_LINES:])


def _kernel_log() -> str:
    """Programs write to that log too. Those of an initramfs quote parts of boot parameters."""
    return attempt("dmesg", "--kernel")[1]


def _sections() -> Iterator[tuple[str, Callable[[], str]]]:
    def output_of(command: str) -> Callable[[], str]:
        return lambda: attempt(*command.split())[1]

    yield "doctor", lambda: "\n".join(doctor.text(doctor.examine(Filter())))
    yield "status", lambda: state.collect(Filter(), rates=True).as_json()
    for command in (*COMMANDS, *(OF_A_LOADED_DRBD if modules.loaded_version("drbd") else ())):
        yield command, output_of(command)
    command_line = read(Path("/proc/cmdline"))
    yield "boot options", lambda: " ".join(boot.harmless(command_line))
    yield "dmesg", lambda: excerpt(boot.without_parameters(_kernel_log(), command_line))


def gather() -> Iterator[str]:
    yield f"drbd-rdma {release()}. This report has names and addresses, but no secrets."
    for title, source in _sections():
        try:
            found = source()
        except (AdminError, OSError) as error:
            found = str(error)
        yield f"\n==== {title}\n{without_secrets(found)}"
