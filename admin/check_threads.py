# SPDX-License-Identifier: GPL-2.0-only
"""Whether a resource is limited by the one CPU to which DRBD binds its threads by default."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import paths, read
from .findings import Finding, warning

# The share of one CPU from which a resource's threads often have to wait for each other.
BUSY = 0.7
# Before Linux 5.17, /proc shows no more of a thread's name, which starts like "drbd_r_".
SHORT_NAME = 15 - len("drbd_r_")


@dataclass(frozen=True)
class Thread:
    """A sender, a receiver or a worker of DRBD's, which may run on only one CPU."""

    resource: str
    cpu: int
    seconds_run: float


def bound_threads(proc: Path = Path("/proc")) -> dict[str, Thread]:
    """The threads, by their process ids."""
    found = {}
    for folder in proc.glob("[0-9]*"):
        if name := re.fullmatch(r"drbd_[srw]_(.+)", read(folder / "comm")):
            cpu = re.search(r"(?m)^Cpus_allowed_list:\s+(\d+)$", read(folder / "status"))
            # This is the field `stime`. A thread that has just ended has no fields.
            ticks = read(folder / "stat").rpartition(")")[2].split()[12:13]
            if cpu and ticks:
                seconds = int(ticks[0]) / os.sysconf("SC_CLK_TCK")
                found[folder.name] = Thread(name[1], int(cpu[1]), seconds)
    return found


def of_samples(
    resources: list[str], before: dict[str, Thread], after: dict[str, Thread], seconds: float
) -> Iterator[Finding]:
    shares: dict[tuple[str, int], float] = defaultdict(float)
    for pid in before.keys() & after.keys():
        thread = after[pid]
        shares[thread.resource, thread.cpu] += (
            thread.seconds_run - before[pid].seconds_run
        ) / seconds

    def shown(resource: str) -> str:
        has_full_name = any(thread.resource == resource for thread in after.values())
        return resource if has_full_name else resource[:SHORT_NAME]

    for (name, cpu), share in sorted(shares.items()):
        matching = [each for each in resources if name == shown(each)]
        if matching and share >= BUSY:
            yield warning(
                f"DRBD's threads of {' or '.join(matching)} may run only on CPU {cpu}, and use"
                f" {min(share, 1):.0%} of it; give them several CPUs with 'cpu-mask' in the"
                " resource's 'options' section"
            )


def check(resources: list[str]) -> Iterator[Finding]:
    if resources and (os.cpu_count() or 1) > 1 and (before := bound_threads()):
        start = time.monotonic()
        time.sleep(paths.SAMPLE_SECONDS)
        yield from of_samples(resources, before, bound_threads(), time.monotonic() - start)
