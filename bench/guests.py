# SPDX-License-Identifier: GPL-2.0-only
"""The measurements that are made in the lab's guests."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass

from lab import LabError
from lab.drbd import Drbd
from lab.modules import Build
from lab.node import Node, Rack, each

from .jobs import BARE_LINK, READS, RESYNC, TWO_PATHS, WRITES, Sample, Turn

MEGABYTES = 48
SECONDS = 2


def start(rack: Rack, transports: list[str]) -> Drbd:
    cluster = Drbd(rack, Build(rack.kernel, standin=False), transports)
    # The C transport needs this timeout in an emulator, so all get it.
    cluster.up(megabytes=MEGABYTES, net={"ping-timeout": 30})
    # A RAM disk allocates on the first write, and the activity log starts cold.
    fill = f"dd if=/dev/zero of=/dev/ram0 bs=1M count={MEGABYTES} oflag=direct"
    each(cluster.nodes, lambda node: node.run(fill))
    cluster.a.run(
        f"for at in $(seq 0 4 {MEGABYTES - 1}); do"
        " dd if=/dev/zero of=/dev/drbd0 bs=4k count=1 seek=${at}M oflag=direct,seek_bytes; done"
    )
    return cluster


def _fio(cluster: Drbd, job: str, turn: Turn, options: str) -> Sample:
    before = cluster.a.packets()
    result = cluster.fio(f"{options} --time_based --runtime={SECONDS}")
    return Sample.of_fio(job, turn, result, cluster.a.packets() - before)


def _resync(cluster: Drbd, turn: Turn) -> Sample:
    """The kernel log has the times, so nothing needs to poll while it runs."""
    log = cluster.b.run(
        """drbdadm invalidate r0; drbdadm wait-sync r0
        until dmesg | grep -q 'Resync done'; do sleep 0.1; done; dmesg""",
        timeout=120,
    )
    began, done = (
        float(re.findall(rf"\[ *([\d.]+)\].*{event}", log)[-1])
        for event in ("Began resync", "Resync done")
    )
    cluster.settle()
    return Sample(RESYNC, turn, MEGABYTES / (done - began))


def measure(rack: Rack, turn: Turn, jobs: list[str]) -> Iterator[Sample]:
    cluster = start(rack, turn.transports)
    a = cluster.a
    yield from (_fio(cluster, job, turn, WRITES[job]) for job in WRITES if job in jobs)
    if RESYNC in jobs:
        yield _resync(cluster, turn)
    if READS in jobs:
        a.run("drbdadm detach r0")
        yield _fio(cluster, READS, turn, "--rw=read --bs=1m --iodepth=4")
        a.run("drbdadm attach r0")
        a.wait_for("its disk", lambda: "UpToDate" in a.run("drbdsetup dstate 0").split("/")[0])
        cluster.settle()
    # DRBD's TCP transport uses one path at a time.
    if TWO_PATHS in jobs and a.runs != "tcp":
        for node in cluster.nodes:
            cluster.change_path(node, "add", 1)
        a.wait_for("two paths", lambda: [*map(cluster.paths_up, cluster.nodes)] == [2, 2])
        yield _fio(cluster, TWO_PATHS, turn, WRITES["1 MiB sequential, depth 4"])
    if cluster.connects(a) != 1:
        raise LabError(f"the connection of '{turn.contender}' did not last")
    cluster.check_clean()


def bare_link(rack: Rack, turn: Turn) -> Sample:
    """RDMA writes of 1 MiB by perftest, with no DRBD and no disk."""
    a, b = rack.nodes(2)
    # perftest spins, and would take a third of the only CPU from soft-RoCE's own threads.
    perftest = f"chrt --idle 0 ib_write_bw --rdma_cm -d rxe0 -F -s {1 << 20} -t 4 -n {MEGABYTES}"
    each([a, b], lambda node: node.run("modprobe rdma_ucm"))
    server = b.start(perftest)
    b.wait_for("perftest", lambda: "LISTEN" in b.run("rdma resource show cm_id"))
    rate = a.run(f"{perftest} --output=bandwidth {b.ip()}", timeout=60).split()[-1]
    server.wait()
    return Sample(BARE_LINK, turn, float(rate))


@dataclass(frozen=True)
class Footprint:
    """What connecting costs, DRBD's own share included."""

    contender: str
    resources: int
    mib_each: float
    seconds: float


def _kernel_mib(node: Node) -> float:
    fields = re.findall(r"(?:SUnreclaim|KernelStack): +(\d+)", node.run("cat /proc/meminfo"))
    return (4 * node.pages_in_use() + sum(map(int, fields))) / 1024


def footprint(rack: Rack, turn: Turn, resources: int) -> Footprint:
    cluster = Drbd(rack, Build(rack.kernel, standin=False), turn.transports)
    cluster.configure(resources=resources, megabytes=2, net={"ping-timeout": 30})
    before, began = _kernel_mib(cluster.a), time.monotonic()
    for node in cluster.nodes:
        cluster.connect(node)
    cluster.wait_connected(timeout=40 + resources)
    seconds = time.monotonic() - began
    # What an attempt that lost the race holds is freed within a moment.
    time.sleep(1)
    used = _kernel_mib(cluster.a) - before
    cluster.check_clean()
    return Footprint(turn.contender, resources, used / resources, seconds)
