# SPDX-License-Identifier: GPL-2.0-only
"""What is measured, for whom, and in which order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from admin.pair import WRITES
from lab import released
from lab.steps import say

BULK = WRITES["1 MiB sequential, depth 4"]
RESYNC = "resync"
READS = "1 MiB diskless reads, depth 4"
TWO_PATHS = "1 MiB sequential, two paths"
BARE_LINK = "bare link"
DISTANT = {
    "50 ms round trip, 4 KiB, depth 4": "--rw=randwrite --bs=4k --iodepth=4",
    "50 ms round trip, 4 KiB, depth 8": "--rw=randwrite --bs=4k --iodepth=8",
    "50 ms round trip, 128 KiB, depth 1": "--rw=write --bs=128k --iodepth=1",
}
ALONE = "1 MiB, the good path alone"
# What is done to the other path's switch.
SICK = {
    "1 MiB, with a path that loses 5 %": ("loss", 0.05),
    "1 MiB, with a path that delays by 200 ms": ("delay", 0.2),
    # This amount is a share of the rate that the good path has alone.
    "1 MiB, with a path of a fiftieth of the rate": ("rate", 1 / 50),
}
ON_SIW = {f"siw, {job}": options for job, options in WRITES.items()}
BARE_SIW = "siw, bare link"
COUNTS = "wake-ups and mappings"
SCALE = "1, 10 and 100 resources"
COST = "cost"

OURS, C, CONTROL, MIXED, TCP = ("ours", "C", "C again", "mixed", "TCP")
RELEASED = released.VERSION
CONTENDERS = (OURS, RELEASED, C, CONTROL, MIXED, TCP)
PERFTEST = "perftest"
OWN_RUNTIME = "ours, own runtime"


@dataclass(frozen=True)
class CostJob:
    """Writes whose instructions are counted. There are enough for a few thousand samples."""

    name: str
    kib: int
    depth: int
    writes: int
    paths: int = 1

    @property
    def options(self) -> str:
        order = "randwrite --norandommap" if self.kib == 4 else "write"
        return f"--rw={order} --bs={self.kib}k --iodepth={self.depth}"


COST_JOBS = (
    CostJob("4 KiB, depth 1", 4, 1, 2400),
    CostJob("4 KiB, depth 32", 4, 32, 4800),
    CostJob("64 KiB, depth 8", 64, 8, 640),
    CostJob("1 MiB, depth 4", 1024, 4, 64),
    CostJob("4 KiB, depth 1, two paths", 4, 1, 2400, paths=2),
)


def reference(job: str, contender: str) -> tuple[str, str]:
    """The job and the contender that a rate is compared with."""
    if job == ALONE or job in SICK:
        return ALONE, contender
    return job, TCP if job in DISTANT or job in ON_SIW else C


@dataclass(frozen=True)
class Turn:
    round: int
    contender: str

    @property
    def transports(self) -> list[str]:
        """The primary's, and the secondary's."""
        if self.contender == MIXED:
            return ["c", "rust"] if self.round % 2 else ["rust", "c"]
        modules = {OURS: "rust", OWN_RUNTIME: "rust", RELEASED: "rust", TCP: "tcp"}
        return [modules.get(self.contender, "c")] * 2


def turns(rounds: int, contenders: Sequence[str]) -> Iterator[Turn]:
    """A different contender starts each round."""
    for number in range(rounds):
        say(f"bench: round {number + 1} of {rounds}")
        first = number % len(contenders)
        yield from (Turn(number, each) for each in [*contenders[first:], *contenders[:first]])


@dataclass(frozen=True)
class Sample:
    job: str
    turn: Turn
    mib_per_s: float
    p99_ms: float | None = None
    packets_per_request: float | None = None

    @classmethod
    def of_fio(cls, job: str, turn: Turn, result: dict[str, Any], packets: int) -> "Sample":
        done = max(result["read"], result["write"], key=lambda way: way["total_ios"])
        p99 = done["clat_ns"]["percentile"]["99.000000"] / 1e6
        return cls(job, turn, done["bw_bytes"] / 2**20, p99, packets / done["total_ios"])
