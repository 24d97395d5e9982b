# SPDX-License-Identifier: GPL-2.0-only
"""What carries over to adapters, because it is counted and not timed."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import mode

from lab.drbd import Drbd
from lab.modules import NAME
from lab.node import Node, Rack, each

from . import guests
from .jobs import BULK, OURS, RELEASED, Turn

TRACING = "/sys/kernel/debug/tracing"
EVENTS = "sched:sched_waking workqueue:workqueue_execute_start syscalls:sys_enter_pwrite64"
LINE = re.compile(r"(?m)\[\d+\] ..(?P<context>.).. +(?P<time>[\d.]+): (?P<event>.*)$")
START = "the write"
# Writes are twice this many seconds apart, so all that one causes is over before the next.
GAP = 0.03


@dataclass(frozen=True)
class Costs:
    """Each list has the primary's, and then the secondary's."""

    contender: str
    # The threads that are woken on the way of a 4 KiB write.
    threads: list[list[str]]
    mappings_per_mib: list[float]


def _steps(trace: str) -> Iterator[tuple[float, str]]:
    """The writes, and who is woken. A work item is named by its function, if a thread runs it."""
    for line in LINE.finditer(trace):
        when, event = float(line["time"]), line["event"]
        work = re.search(r"function (\S+)(?: \[(\w+)\])?", event)
        if event.startswith("sys_pwrite64"):
            yield when, START
        elif thread := re.search(r"comm=(drbd\S+|fio)", event):
            yield when, thread[1]
        elif work and line["context"] == "." and work[2] != "rdma_rxe":
            yield when, "transport" if work[2] == NAME else work[1]


def _threads(trace: str, last: str) -> list[str]:
    """The commonest way from a write, or from a pause, to `last`."""
    ways: list[tuple[str, ...]] = []
    way: list[str] = []
    before = 0.0
    for when, name in _steps(trace):
        if name == START or when > before + GAP:
            way = []
        before = when
        if name != START and name not in way:
            way.append(name)
            if name == last and len(way) > 1:
                ways.append(tuple(way))
    return list(mode(ways))


def _trace_writes(cluster: Drbd) -> list[list[str]]:
    each(
        cluster.nodes, lambda node: node.run(f"cd {TRACING}; echo >trace; echo {EVENTS} >set_event")
    )
    cluster.fio(
        f"--ioengine=psync --rw=randwrite --bs=4k --thinktime={2000 * GAP:.0f}ms --number_ios=40"
    )
    traces = each(cluster.nodes, lambda node: node.run(f"cd {TRACING}; echo >set_event; cat trace"))
    return [_threads(traces[0], "fio"), _threads(traces[1], "drbd_send_acks_wf")]


def _count_mappings(cluster: Drbd) -> list[float]:
    probe = f"""cd {TRACING}; echo 'p:map {NAME}:shim_ib_dma_map_page' >kprobe_events
        echo kprobes:map >set_event"""
    collect = f"cd {TRACING}; echo >set_event; cat kprobe_profile; echo >kprobe_events"
    cluster.a.run("echo 8 >/proc/sys/vm/nr_hugepages")
    each(cluster.nodes, lambda node: node.run(probe))
    mib = cluster.fio(f"{BULK} --iomem=mmaphuge")["write"]["io_bytes"] / 2**20
    return each(cluster.nodes, lambda node: int(node.run(collect).split()[1]) / mib)


def costs(rack: Rack, turn: Turn) -> Costs:
    cluster = guests.start(rack, turn)
    threads = _trace_writes(cluster)
    # In the C transport, a mapping on soft-RoCE is no call that could be counted.
    mappings = _count_mappings(cluster) if turn.contender in (OURS, RELEASED) else []
    cluster.check_clean()
    return Costs(turn.contender, threads, mappings)


@dataclass(frozen=True)
class Footprint:
    """What a connection with one path costs the node that it costs more, DRBD's share included."""

    contender: str
    resources: int
    mib_each: float
    mib_each_after_a_burst: float
    seconds: float


def _kernel_mib(node: Node) -> float:
    fields = re.findall(r"(?:SUnreclaim|KernelStack): +(\d+)", node.run("cat /proc/meminfo"))
    return (4 * node.pages_in_use() + sum(map(int, fields))) / 1024


def footprint(rack: Rack, turn: Turn, resources: int) -> Footprint:
    def mib_each() -> float:
        now = each(cluster.nodes, _kernel_mib)
        return max(after - first for after, first in zip(now, before, strict=True)) / resources

    cluster = Drbd(rack, guests.build_of(turn.contender), turn.transports)
    cluster.configure(resources=resources, megabytes=2, net={"ping-timeout": 30})
    # A RAM disk allocates on the first write.
    fill = f"""for disk in $(seq 0 2 {2 * resources - 1}); do
        dd if=/dev/zero of=/dev/ram$disk bs=2M count=1 oflag=direct; done"""
    each(cluster.nodes, lambda node: node.run(fill, timeout=30 + resources))
    before, began = each(cluster.nodes, _kernel_mib), time.monotonic()
    for node in cluster.nodes:
        cluster.connect(node)
    cluster.wait_connected(timeout=40 + resources)
    seconds = time.monotonic() - began
    # What an attempt that lost the race holds is freed within a moment.
    time.sleep(1)
    idle = mib_each()
    cluster.promote()
    cluster.fio(BULK)
    # Buffers go within 4 seconds of their last use.
    time.sleep(5)
    after_a_burst = mib_each()
    cluster.check_clean()
    return Footprint(turn.contender, resources, idle, after_a_burst, seconds)
