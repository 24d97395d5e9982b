# SPDX-License-Identifier: GPL-2.0-only
"""`make bench ONLY=cost`: the instructions that each transport spends on a write.

One guest holds both nodes, as two resources that are each other's peer. Its clock advances by one
nanosecond for each instruction, so `perf` samples by instructions, and a busy host changes nothing.
"""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from admin.pair import FIO
from lab import LabError
from lab.architectures import CountingAmd64
from lab.cluster import PORT
from lab.kernels import KERNELS
from lab.modules import Build
from lab.node import Node, Rack
from lab.steps import say

from . import stacks
from .jobs import COST_JOBS, TCP, CostJob, Turn
from .stacks import Symbols

KERNEL = dataclasses.replace(KERNELS["stock"], architecture=CountingAmd64())
MEGABYTES = 48
# The instructions between two samples. Samples can fall into step with the writes, and then always
# hit the same code. So the writes are divided among several periods.
PERIODS = (41_011, 47_017, 53_003, 61_001)
RECORD = "perf record -q -a -g -e cpu-clock:kI -m 8M -B -N --no-bpf-event"


@dataclass(frozen=True)
class Instructions:
    """What one write has cost both nodes together."""

    job: str
    turn: Turn
    by_owner: dict[str, float]
    # The part of the transport's instructions that copy.
    copying: float
    copied_bytes: float
    # The transport's instructions, by the innermost function.
    functions: dict[str, float]


def _on_both_nodes(commands: str) -> str:
    return f"for id in 0 1; do peer=$((1 - id)); {commands}; done"


def _add_path(node: Node, link: int) -> None:
    ends = f"{node.ip(link)}:$(({PORT} + id)) {node.ip(link)}:$(({PORT} + peer))"
    node.run(_on_both_nodes(f"drbdsetup new-path r$id $peer {ends}"))


def _wait_for_paths(node: Node, count: int) -> None:
    established = "drbdsetup events2 --now | grep -c established:yes"
    node.run(f"until [ $({established}) = {2 * count} ]; do sleep 1; done", timeout=120)


def _start(node: Node, transport: str) -> None:
    """Resource r0 becomes the primary, and r1 its secondary."""
    disks = "/dev/ram$id /dev/ram$((id + 2))"
    create = f"""drbdmeta --force $id v09 /dev/ram$((id + 2)) flex-external create-md 1
        drbdsetup new-resource r$id $id; drbdsetup new-minor r$id $id 0
        drbdsetup attach $id {disks} flexible
        drbdsetup new-peer r$id $peer --_name=peer --transport={transport} --protocol=C"""
    node.run(f"modprobe brd rd_nr=4 rd_size={MEGABYTES << 10}; {_on_both_nodes(create)}", 120)
    _add_path(node, 0)
    node.run(_on_both_nodes("drbdsetup connect r$id $peer; sleep 1"))
    # A RAM disk allocates on the first write, and the activity log starts cold.
    node.run(
        f"""drbdsetup wait-connect-resource r0
        drbdsetup new-current-uuid 0 --clear-bitmap; drbdsetup primary r0
        dd if=/dev/zero of=/dev/drbd0 bs=1M count={MEGABYTES} oflag=direct""",
        timeout=300,
    )


def _count(node: Node, symbols: Symbols, job: CostJob, turn: Turn) -> Instructions:
    def fio(writes: int) -> str:
        return f"{FIO} --filename=/dev/drbd0 {job.options} --io_size={writes * job.kib}k"

    # The first writes let the buffers grow. A long pause would let them shrink again.
    part = fio(job.writes // len(PERIODS))
    recordings = (f"{RECORD} -c {period} -o /tmp/{period}.data -- {part}" for period in PERIODS)
    node.run(f"rm -f /tmp/*.data; ({'; '.join([part, *recordings])}) >/dev/null", timeout=600)
    by_owner: dict[str, float] = defaultdict(float)
    copying: dict[str, float] = defaultdict(float)
    functions: dict[str, float] = defaultdict(float)
    for period in PERIODS:
        script = node.run(f"perf script -i /tmp/{period}.data -F ip 2>/dev/null", timeout=300)
        for stack in symbols.stacks(script):
            owner, weight = stacks.owner_of(stack), period / job.writes
            by_owner[owner] += weight
            if stacks.is_copying(stack):
                copying[owner] += weight
            if owner == stacks.TRANSPORT:
                functions[stack[0].function] += weight
    if not copying[stacks.DISK] or not functions:
        raise LabError(f"perf has not seen '{turn.contender}' and the RAM disks at work")
    return Instructions(
        job.name,
        turn,
        dict(by_owner),
        copying[stacks.TRANSPORT],
        # Each of the two RAM disks copies a write once, which gives the instructions for a byte.
        copied_bytes=2 * (job.kib << 10) * copying[stacks.TRANSPORT] / copying[stacks.DISK],
        functions=dict(sorted(functions.items(), key=lambda item: -item[1])),
    )


def _run(contender: str, build: Build, rounds: int, logs: Path) -> list[Instructions]:
    say(f"bench: counting the instructions of '{contender}'")
    with Rack(KERNEL, logs / f"cost-{contender.replace(' ', '-')}") as rack:
        [node] = rack.nodes(1)
        node.load(Turn(0, contender).transports[0], build)
        _start(node, "tcp" if contender == TCP else "rdma")
        symbols = Symbols(node.run("grep -i ' [tw] ' /proc/kallsyms | grep -v __pfx_", timeout=120))
        found, paths = [], 1
        # The other transports use one path at a time for such a job.
        for job in (job for job in COST_JOBS if job.paths == 1 or node.runs == "rust"):
            if job.paths > paths:
                _add_path(node, paths)
                _wait_for_paths(node, paths := job.paths)
            found += [_count(node, symbols, job, Turn(n, contender)) for n in range(rounds)]
        if node.log().count("conn( Connecting -> Connected )") != 2:
            raise LabError(f"the connection of '{contender}' did not last")
        node.check_log()
        return found


def measure(builds: dict[str, Build], rounds: int, logs: Path) -> Iterator[Instructions]:
    """Each contender has its own guest, and the guests run side by side."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for found in pool.map(lambda name: _run(name, builds[name], rounds, logs), builds):
            yield from found
