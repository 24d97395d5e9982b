# SPDX-License-Identifier: GPL-2.0-only
"""`drbd-rdma trial`: a first run on two hosts. It checks data and failover, and compares speed."""

import itertools
import signal
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from . import AdminError, disk, output, paths, run, scratch, temporary, wait_until
from .cluster.host import Host
from .console import confirm, hold_signals, say
from .definitions import Route
from .pair import WRITES, Pair, state_of, transport_of
from .paths import PathState
from .scratch import Scratch

MIB = 2**20
# The most of the device that the checks write and compare.
CHECKED_MIB = 1024
CHECKED = (
    "--rw=randwrite --bsrange=4k-1m --iodepth=16 --refill_buffers --randrepeat=0"
    f" {disk.STAMPED} --verify_fatal=1 --verify_state_save=0"
)
CONTENDERS = {"Rust": "rust", "C": "c", "TCP": "tcp"}
# How long a person, or a path, is waited for.
PATIENCE = 180

# What fio says about the writes of one run.
Results = dict[tuple[str, str], list[dict[str, Any]]]


@dataclass(frozen=True)
class Request:
    peer: str
    # None if the trial is to make its own. The next three are for that one.
    resource: str | None
    routes: list[Route]
    mib: int
    port: int
    rounds: int
    seconds: int
    pull: bool
    yes: bool
    output: Path


def _other_users(hosts: list[Host], resource: str | None) -> str:
    """The other resources that use RDMA. The transport cannot be unloaded under them."""
    users = {path.resource for host in hosts for path in state_of(host).paths}
    return ", ".join(sorted(users - {resource}))


def _report_of(host: Host) -> str:
    try:
        return f"\n######## {host}\n{host.run('drbd-rdma report')}"
    except AdminError as error:
        return f"\n######## {error}"


class Trial:
    def __init__(self, pair: Pair) -> None:
        self.pair, self.scratch, self.resource = pair, pair.scratch, pair.scratch.name
        self.mib = min(CHECKED_MIB, self.scratch.size // MIB)
        self.lines: list[str] = []
        self.has_failed = False

    def note(self, line: str) -> None:
        self.lines.append(line)
        say(line)

    def paths(self) -> list[PathState]:
        return [path for path in paths.current() if path.resource == self.resource]

    def wait_for(self, what: str, condition: Callable[[list[PathState]], bool]) -> None:
        if not wait_until(lambda: condition(self.paths()), PATIENCE):
            raise AdminError(f"timed out while waiting for {what}")

    def wait_for_all_paths(self) -> None:
        self.wait_for("every path to be up", lambda own: all(p.is_up for p in own))

    def wait_for_writes(self) -> None:
        before = {path.local: path.sent_bytes or 0 for path in self.paths()}
        self.wait_for(
            "writes to continue",
            lambda own: sum((p.sent_bytes or 0) - before.get(p.local, 0) for p in own) > MIB,
        )

    def _connects(self) -> list[str]:
        """The last time that DRBD has logged this connection as made."""
        lines = self.pair.writer.run("dmesg").splitlines()
        return [x for x in lines if f"drbd {self.resource} " in x and "-> Connected )" in x][-1:]

    def _digests(self) -> set[str]:
        disks = zip(self.pair.hosts, self.scratch.disks, strict=True)
        return {host.call(disk.digest, device, self.mib * MIB) for host, device in disks}

    def _write_during(self, disturbance: Callable[[], None]) -> None:
        """Writes and reads back until that is over, and then compares the two disks."""
        before, over = self._connects(), threading.Event()

        def write() -> None:
            self.pair.fio(f"{CHECKED} --size={self.mib}m")
            while not over.is_set():
                self.pair.fio(f"{CHECKED} --size={self.mib}m")

        with ThreadPoolExecutor() as pool:
            writer = pool.submit(write)
            try:
                disturbance()
            finally:
                over.set()
                writer.result()
        # A resync would hide what has been lost.
        if self._connects() not in (before, []):
            raise AdminError("the connection has dropped")
        if len(self._digests()) > 1:
            raise AdminError("THE TWO DISKS DIFFER")

    def _remove_each_path(self) -> None:
        on_writer = self.pair.writer.run
        for command in on_writer(self.scratch.drbdadm("--dry-run new-path")).splitlines():
            self.wait_for_writes()
            on_writer(command.replace("new-path", "del-path", 1))
            self.wait_for_writes()
            on_writer(command)
            self.wait_for_all_paths()

    def _have_a_cable_pulled(self) -> None:
        self.wait_for_writes()
        say("Now pull the cable of one path.")
        self.wait_for("a path to fail", lambda own: any(not p.is_up for p in own))
        self.wait_for_writes()
        say("Now plug it in again.")
        self.wait_for_all_paths()

    def _use(self, transport: str) -> None:
        unloads = transport != "tcp" and self.pair.modules != [transport] * 2
        if unloads and (others := _other_users(self.pair.hosts, self.resource)):
            raise AdminError(f"the RDMA transport cannot be changed, because {others} uses it")
        self.pair.use(transport)

    def _check(self, title: str, disturbance: Callable[[], None]) -> None:
        try:
            self._use("rust")
            # What is read back then comes from the peer's disk, before a later pass covers it.
            self.pair.writer.run(
                f"drbdsetup disk-options {self.scratch.device} --read-balancing=prefer-remote"
            )
            self.wait_for_all_paths()
            # Random writes leave gaps, in which the disks may never have been equal.
            self.pair.fio(f"--rw=write --bs=1m --iodepth=4 --size={self.mib}m {disk.FILLED}")
            self._write_during(disturbance)
            self.note(f"passed   {title}")
        except AdminError as error:
            self.has_failed = True
            self.note(f"FAILED   {title}: {error}")

    def check(self, *, pull: bool) -> None:
        self._check(f"data: {self.mib} MiB are read back, and equal on both disks", lambda: None)
        for title, disturbance, wanted in (
            ("failover: each path is removed in turn, under writes", self._remove_each_path, True),
            ("failover: a cable is pulled, under writes", self._have_a_cable_pulled, pull),
        ):
            if self.has_failed:
                self.note(f"skipped  {title}: a check has failed")
            elif len(self.paths()) < 2:
                self.note(f"skipped  {title}: there is only one path")
            elif not wanted:
                self.note(f"skipped  {title}: this check needs --pull")
            else:
                self._check(title, disturbance)

    def _measure(self, rounds: int, seconds: int) -> Results:
        results: Results = defaultdict(list)
        names = list(CONTENDERS)
        # The device can grow when it connects, but only this much is known to hold no data.
        common = f"--size={self.scratch.size} {disk.FILLED} --time_based --runtime={seconds}"
        for number in range(1, rounds + 1):
            for name in list(names):
                say(f"Round {number} of {rounds}: {name}")
                try:
                    self._use(CONTENDERS[name])
                    for job, options in WRITES.items():
                        done = self.pair.fio(f"{options} {common}")
                        results[job, name].append(done["write"])
                except AdminError as error:
                    names.remove(name)
                    self.has_failed |= name == "Rust"
                    self.note(f"FAILED   speed of {name}: {error}")
            # A different one starts each round.
            names = names[1:] + names[:1]
        return results

    def compare(self, rounds: int, seconds: int) -> None:
        if others := _other_users(self.pair.hosts, self.resource):
            self.note(f"skipped  speed: it would unload the transport, which {others} uses")
            return
        results = self._measure(rounds, seconds)
        self.note(f"\nWrites, as medians of {rounds} runs of {seconds} s:")
        for line in _table(results):
            self.note(line)


def _table(results: Results) -> Iterator[str]:
    yield f"{'Job':27}{'Transport':10}{'MiB/s':>10}{'IOPS':>10}{'p99, ms':>10}"
    for job, name in itertools.product(WRITES, CONTENDERS):
        if runs := results.get((job, name)):
            rate, iops = (median(each[key] for each in runs) for key in ("bw_bytes", "iops"))
            p99 = median(each["clat_ns"]["percentile"]["99.000000"] for each in runs)
            yield f"{job:27}{name:10}{rate / MIB:10.1f}{iops:10.0f}{p99 / 1e6:10.3f}"


def _obstacles(hosts: list[Host], request: Request) -> Iterator[str]:
    """All of them, so that one run is enough to learn what has to be done."""

    def check_transport(host: Host) -> None:
        if transport_of(host) != "rust" and (others := _other_users(hosts, request.resource)):
            remedy = "run 'drbd-rdma switch rust' there"
            raise AdminError(f"{host} has the C transport, and {others} uses RDMA; {remedy}")

    checks: list[Callable[[], object]] = [
        partial(output.check, request.output),
        partial(run, "fio", "--version"),
        *(partial(check_transport, host) for host in hosts),
    ]
    room: list[str] = []
    if request.resource:
        checks.append(partial(scratch.named, hosts, request.resource))
    else:
        checks += [partial(room.extend, temporary.obstacles(host, request.mib)) for host in hosts]
        checks += [partial(temporary.routes_to, hosts[1])] * (not request.routes)
    for check in checks:
        try:
            check()
        except AdminError as error:
            yield str(error)
    yield from room


def _agree_on_scratch(hosts: list[Host], request: Request) -> AbstractContextManager[Scratch]:
    """Shows what will be written to, and asks. Nothing has been changed when this returns."""
    if name := request.resource:
        say(f"If {name} holds no data, the trial overwrites it on this host and on {request.peer}.")
    else:
        routes = request.routes or temporary.routes_to(hosts[1])
        say(
            f"This makes the resource {temporary.NAME}, in {request.mib} MiB of memory on this host"
            f" and on {request.peer}, with these paths: {', '.join(map(str, routes))}."
        )
    if others := _other_users(hosts, name):
        cable = ", and the loss of a cable," * request.pull
        say(f"The trial shares the links{cable} with {others}. It does not measure speed.")
    else:
        say("The trial changes the RDMA transport of both hosts several times, and restores it.")
    if not request.yes:
        confirm()
    if not name:
        return temporary.made(hosts, routes, request.mib, request.port)
    # The resource may have been used while the question was open.
    found = scratch.named(hosts, name)
    say(f"Reading both disks of {name}, to check that they hold no data.")
    scratch.refuse_unless_blank(hosts, found)
    return nullcontext(found)


def trial(request: Request) -> int:
    """Returns the exit status."""
    hosts = [Host(None), Host(request.peer)]
    if obstacles := list(dict.fromkeys(_obstacles(hosts, request))):
        raise AdminError("\n  ".join(["the trial cannot start:", *obstacles]))
    agreed = _agree_on_scratch(hosts, request)
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with agreed as resource, Pair(hosts, resource) as pair:
        this, reports = Trial(pair), []
        try:
            this.check(pull=request.pull)
            # This is when the counters have most to tell.
            reports = [*map(_report_of, hosts)]
            if not this.has_failed:
                this.compare(request.rounds, request.seconds)
        finally:
            hold_signals()
            output.emit([*this.lines, *reports], request.output, private=True)
    say(f"\nThe report is in {request.output}.")
    return int(this.has_failed)
