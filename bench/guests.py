# SPDX-License-Identifier: GPL-2.0-only
"""The measurements that are made in the lab's guests."""

import functools
import re
from collections.abc import Iterator

from admin.pair import WRITES
from lab import LabError, released
from lab.drbd import Drbd
from lab.kernels import KERNELS
from lab.modules import Build
from lab.node import Rack, each

from . import slices
from .jobs import (
    ALONE,
    BULK,
    DISTANT,
    ON_SIW,
    OWN_RUNTIME,
    READS,
    RELEASED,
    RESYNC,
    SICK,
    TWO_PATHS,
    Sample,
    Turn,
)

MEGABYTES = 48
SECONDS = 2


@functools.cache
def build_of(contender: str) -> Build:
    kernel = KERNELS["stock"]
    if contender == OWN_RUNTIME:
        build = Build(kernel, standin=False, rust="own")
        build.make()
        return build
    return released.build(kernel) if contender == RELEASED else Build(kernel, standin=False)


def start(rack: Rack, turn: Turn, ping_timeout: int = 30, round_trip: float = 0) -> Drbd:
    """The C transport needs this timeout in an emulator, so its rivals get it too."""
    cluster = Drbd(rack, build_of(turn.contender), turn.transports)
    # The switch delays each direction.
    rack.links[0].delay = round_trip / 2
    cluster.up(megabytes=MEGABYTES, net={"ping-timeout": ping_timeout})
    # A RAM disk allocates on the first write, and the activity log starts cold.
    fill = f"dd if=/dev/zero of=/dev/ram0 bs=1M count={MEGABYTES} oflag=direct"
    each(cluster.nodes, lambda node: node.run(fill))
    cluster.a.run(
        f"for at in $(seq 0 4 {MEGABYTES - 1}); do"
        " dd if=/dev/zero of=/dev/drbd0 bs=4k count=1 seek=${at}M oflag=direct,seek_bytes; done"
    )
    return cluster


def _fio(cluster: Drbd, job: str, turn: Turn, options: str, seconds: int = SECONDS) -> Sample:
    before = cluster.a.packets()
    result = cluster.fio(f"{options} --time_based --runtime={seconds}")
    return Sample.of_fio(job, turn, result, cluster.a.packets() - before)


def _resync(cluster: Drbd, turn: Turn) -> Sample:
    """The kernel log has the times, so nothing needs to poll while it runs."""
    log = cluster.b.run(
        """drbdadm invalidate r0; drbdadm wait-sync r0
        until dmesg | grep -q 'Resync done'; do sleep 0.1; done; dmesg""",
        timeout=240,
    )
    began, done = (
        float(re.findall(rf"\[ *([\d.]+)\].*{event}", log)[-1])
        for event in ("Began resync", "Resync done")
    )
    cluster.settle()
    return Sample(RESYNC, turn, MEGABYTES / (done - began))


def _add_path(cluster: Drbd) -> None:
    for node in cluster.nodes:
        cluster.change_path(node, "add", 1)
    cluster.a.wait_for("two paths", lambda: [*map(cluster.paths_up, cluster.nodes)] == [2, 2])


def _finish(cluster: Drbd, turn: Turn) -> None:
    if cluster.connects(cluster.a) != 1:
        raise LabError(f"the connection of '{turn.contender}' did not last")
    cluster.check_clean()


def _jobs(cluster: Drbd, turn: Turn, jobs: list[str]) -> Iterator[list[Sample]]:
    """What each step has measured."""
    a = cluster.a
    yield from ([_fio(cluster, job, turn, WRITES[job], seconds=4)] for job in WRITES if job in jobs)
    if RESYNC in jobs:
        yield [_resync(cluster, turn)]
    if READS in jobs:
        a.run("drbdadm detach r0")
        yield [_fio(cluster, READS, turn, "--rw=read --bs=1m --iodepth=4")]
        # This takes a full resync.
        a.run("drbdadm attach r0")
        a.wait_for("its disk", lambda: a.run("drbdsetup dstate 0").startswith("UpToDate"), 240)
        cluster.settle()
        yield []
    # DRBD's TCP transport uses one path at a time.
    if TWO_PATHS in jobs and a.runs != "tcp":
        _add_path(cluster)
        yield [_fio(cluster, TWO_PATHS, turn, BULK)]


def side_by_side(racks: dict[str, Rack], number: int, jobs: list[str]) -> Iterator[Sample]:
    """One round of the contenders, each of which has its own rack."""
    clusters = {}
    for contender, rack in racks.items():
        turn = Turn(number, contender)
        clusters[turn] = start(rack, turn)
        slices.set_running(clusters[turn], running=False)
    yield from slices.in_step({each: _jobs(each, turn, jobs) for turn, each in clusters.items()})
    for turn, cluster in clusters.items():
        slices.set_running(cluster, running=True)
        _finish(cluster, turn)


def on_siw(rack: Rack, turn: Turn, jobs: list[str]) -> Iterator[Sample]:
    cluster = start(rack, turn)
    yield from (_fio(cluster, job, turn, ON_SIW[job]) for job in ON_SIW if job in jobs)
    _finish(cluster, turn)


def distant(rack: Rack, turn: Turn, jobs: list[str]) -> Iterator[Sample]:
    cluster = start(rack, turn, round_trip=0.05)
    for job in (job for job in DISTANT if job in jobs):
        yield _fio(cluster, job, turn, DISTANT[job], seconds=3)
    _finish(cluster, turn)


def sick(rack: Rack, turn: Turn, jobs: list[str]) -> Iterator[Sample]:
    """The path falls sick as the job starts, so the time that it takes to notice is counted."""
    alone = None
    for job in (job for job in SICK if job in jobs):
        cluster = start(rack, turn, ping_timeout=5)
        if not alone:
            alone = _fio(cluster, ALONE, turn, BULK, seconds=4)
            yield alone
        _add_path(cluster)
        fault, amount = SICK[job]
        setattr(rack.links[1], fault, amount * (alone.mib_per_s * 2**20 if fault == "rate" else 1))
        yield _fio(cluster, job, turn, BULK, seconds=15)
        _finish(cluster, turn)


def bare_link(rack: Rack, turn: Turn, job: str) -> Sample:
    """RDMA writes of 1 MiB by perftest, with no DRBD and no disk."""
    a, b = rack.nodes(2)
    # perftest spins, and would take a third of the only CPU from the device's own threads.
    options = f"--rdma_cm -d {a.device()} -F -s {1 << 20} -t 4 -n {MEGABYTES}"
    perftest = f"chrt --idle 0 ib_write_bw {options}"
    each([a, b], lambda node: node.run("modprobe rdma_ucm"))
    server = b.start(perftest)
    b.wait_for("perftest", lambda: "LISTEN" in b.run("rdma resource show cm_id"))
    rate = a.run(f"{perftest} --output=bandwidth {b.ip()}", timeout=60).split()[-1]
    server.wait()
    return Sample(job, turn, float(rate))
