# SPDX-License-Identifier: GPL-2.0-only
"""Runs the benchmark, prints its table, and keeps every sample as JSON."""

import argparse
import json
import re
import statistics
import sys
from dataclasses import asdict, dataclass

from lab import LAB, LabError
from lab.drbd import Drbd
from lab.kernels import KERNELS
from lab.modules import Build
from lab.node import Rack
from lab.steps import say

TRANSPORTS = ("rust", "c", "tcp")
JOBS = {
    "4 KiB random, depth 1": "--rw=randwrite --bs=4k --iodepth=1",
    "4 KiB random, depth 32": "--rw=randwrite --bs=4k --iodepth=32",
    "1 MiB sequential, depth 4": "--rw=write --bs=1m --iodepth=4",
}
SECONDS = 3


@dataclass(frozen=True)
class Sample:
    job: str
    transport: str
    iops: float
    packets_per_write: float


def measure(rack: Rack, transport: str, jobs: list[str]) -> list[Sample]:
    cluster = Drbd(rack, Build(rack.kernel, standin=False), [transport] * 2)
    # The C transport needs this timeout in an emulator, so all three get it.
    cluster.up(megabytes=64, net={"ping-timeout": 30})
    # A RAM disk allocates on the first write, and the activity log starts cold.
    for node in cluster.nodes:
        node.run("dd if=/dev/zero of=/dev/ram0 bs=1M count=64 oflag=direct")
    cluster.fio("--rw=write:4092k --bs=4k --number_ios=16")
    samples = []
    for job in jobs:
        before = cluster.a.packets()
        result = cluster.fio(f"{JOBS[job]} --time_based --runtime={SECONDS}")["write"]
        per_write = (cluster.a.packets() - before) / result["total_ios"]
        samples.append(Sample(job, transport, result["iops"], per_write))
    if cluster.connects(cluster.a) != 1:
        raise LabError(f"the connection over {transport} did not last")
    cluster.check_clean()
    return samples


def report(samples: list[Sample], jobs: list[str]) -> None:
    """Rates drift, so each is compared with the C transport's of the same round."""
    print("| Job | Transport | IOPS | Ratio to C: median (range) | Packets per write |")
    print("|---|---|---|---|---|")
    for job in jobs:
        runs = {t: [s for s in samples if (s.job, s.transport) == (job, t)] for t in TRANSPORTS}
        for transport, mine in runs.items():
            ratios = [ours.iops / c.iops for ours, c in zip(mine, runs["c"], strict=True)]
            ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
            iops = statistics.median(sample.iops for sample in mine)
            per_write = statistics.median(sample.packets_per_write for sample in mine)
            cells = (job, transport, f"{iops:.0f}", ratio * (transport != "c"), f"{per_write:.1f}")
            print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", help="run the jobs whose names match this")
    options = parser.parse_args()
    jobs = [job for job in JOBS if re.search(options.only, job)]
    if not jobs or options.rounds < 1:
        parser.error(f"nothing to run; the jobs are: {'; '.join(JOBS)}")

    samples = []
    with Rack(KERNELS["stock"], LAB / "results/bench", direct=True) as rack:
        for turn in range(options.rounds):
            say(f"bench: round {turn + 1} of {options.rounds}")
            first = turn % len(TRANSPORTS)
            for transport in TRANSPORTS[first:] + TRANSPORTS[:first]:
                samples += measure(rack, transport, jobs)
    report(samples, jobs)
    results = LAB / "results/bench/samples.json"
    results.write_text(json.dumps([asdict(sample) for sample in samples], indent=1))
    print(f"\nThese are figures for soft-RoCE in virtual machines. The samples are in {results}")


try:
    main()
except LabError as error:
    sys.exit(f"bench: {error}")
