# SPDX-License-Identifier: GPL-2.0-only
"""`drbd-rdma trial`: a first run on two hosts. It checks data and failover, and compares speed."""

import itertools
import shlex
import signal
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from . import AdminError, paths, wait_until
from .console import confirm, hold_signals, say
from .pair import WRITES, Host, Pair
from .paths import Fields

MIB = 2**20
# The most of the device that the checks write and compare.
CHECKED_MIB = 1024
CHECKED = (
    "--rw=randwrite --bsrange=4k-1m --iodepth=16 --refill_buffers --randrepeat=0"
    " --verify=crc32c --verify_fatal=1 --verify_state_save=0"
)
CONTENDERS = {"Rust": "rust", "C": "c", "TCP": "tcp"}
# How long a person, or a path, is waited for.
PATIENCE = 180


def _refuse_unless_alone(pair: Pair, resource: str) -> None:
    users = {path["resource"] for host in pair.hosts for path in host.status()["paths"]}
    if others := ", ".join(sorted(users - {resource})):
        raise AdminError(f"the trial unloads the RDMA transport, which is in use by {others}")


def _report_of(host: Host) -> str:
    try:
        return f"\n######## {host}\n{host.run('drbd-rdma report')}"
    except AdminError as error:
        return f"\n######## {error}"


class Trial:
    def __init__(self, pair: Pair, resource: str) -> None:
        self.pair, self.resource = pair, resource
        size = int(
            pair.writer.run(f"cat /sys/class/block/$(basename $(realpath {pair.device}))/size")
        )
        self.mib = min(CHECKED_MIB, size * 512 // MIB)
        self.lines: list[str] = []
        self.has_failed = False

    def note(self, line: str) -> None:
        self.lines.append(line)
        say(line)

    def paths(self) -> list[Fields]:
        return [path for path in paths.current() if path["resource"] == self.resource]

    def wait_for(self, what: str, condition: Callable[[list[Fields]], bool]) -> None:
        if not wait_until(lambda: condition(self.paths()), PATIENCE):
            raise AdminError(f"waited in vain for {what}")

    def wait_for_all_paths(self) -> None:
        self.wait_for("every path to be up", lambda own: all(p["state"] == "up" for p in own))

    def wait_for_writes(self) -> None:
        before = {path["local"]: path["sent_bytes"] for path in self.paths()}
        self.wait_for(
            "writes to go on",
            lambda own: sum(p["sent_bytes"] - before.get(p["local"], 0) for p in own) > MIB,
        )

    def _connects(self) -> list[str]:
        """The last time that DRBD has logged this connection as made."""
        lines = self.pair.writer.run("dmesg").splitlines()
        return [x for x in lines if f"drbd {self.resource} " in x and "-> Connected )" in x][-1:]

    def _digest(self, host: Host) -> str:
        name = self.pair.resource
        read = f"dd if=$(drbdadm sh-ll-dev {name} | head -1) bs=1M count={self.mib} iflag=direct"
        return host.run(f"bash -o pipefail -c {shlex.quote(f'{read} status=none | sha256sum')}")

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
        if len({self._digest(host) for host in self.pair.hosts}) > 1:
            raise AdminError("THE TWO DISKS DIFFER")

    def _remove_each_path(self) -> None:
        run = self.pair.writer.run
        for command in run(f"drbdadm --dry-run new-path {self.pair.resource}").splitlines():
            self.wait_for_writes()
            run(command.replace("new-path", "del-path", 1))
            self.wait_for_writes()
            run(command)
            self.wait_for_all_paths()

    def _have_a_cable_pulled(self) -> None:
        self.wait_for_writes()
        say("Now pull the cable of one path.")
        self.wait_for("a path to fail", lambda own: any(p["state"] != "up" for p in own))
        self.wait_for_writes()
        say("Now plug it in again.")
        self.wait_for_all_paths()

    def _use(self, transport: str) -> None:
        if self.pair.modules != [transport] * 2:
            _refuse_unless_alone(self.pair, self.resource)
        self.pair.use([transport] * 2)

    def _check(self, title: str, disturbance: Callable[[], None]) -> None:
        try:
            self._use("rust")
            # What is read back then comes from the peer's disk, before a later pass covers it.
            self.pair.writer.run(
                f"drbdsetup disk-options {self.pair.device} --read-balancing=prefer-remote"
            )
            self.wait_for_all_paths()
            # Random writes leave gaps, in which the disks may never have been equal.
            self.pair.fio(f"--rw=write --bs=1m --iodepth=4 --size={self.mib}m")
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
                self.note(f"skipped  {title}: that takes --pull")
            else:
                self._check(title, disturbance)

    def _measure(self, rounds: int, seconds: int) -> dict[tuple[str, str], list[Fields]]:
        results = defaultdict(list)
        names = list(CONTENDERS)
        for number in range(1, rounds + 1):
            for name in list(names):
                say(f"Round {number} of {rounds}: {name}")
                try:
                    self._use(CONTENDERS[name])
                    for job, options in WRITES.items():
                        done = self.pair.fio(f"{options} --time_based --runtime={seconds}")
                        results[job, name].append(done["write"])
                except AdminError as error:
                    names.remove(name)
                    self.has_failed |= name == "Rust"
                    self.note(f"FAILED   speed of {name}: {error}")
            # A different one starts each round.
            names = names[1:] + names[:1]
        return results

    def compare(self, rounds: int, seconds: int) -> None:
        results = self._measure(rounds, seconds)
        self.note(f"\nWrites, as medians of {rounds} times {seconds} s:")
        for line in _table(results):
            self.note(line)


def _table(results: dict[tuple[str, str], list[Fields]]) -> Iterator[str]:
    yield f"{'Job':27}{'Transport':10}{'MiB/s':>10}{'IOPS':>10}{'p99, ms':>10}"
    for job, name in itertools.product(WRITES, CONTENDERS):
        if runs := results.get((job, name)):
            rate, iops = (median(run[key] for run in runs) for key in ("bw_bytes", "iops"))
            p99 = median(run["clat_ns"]["percentile"]["99.000000"] for run in runs)
            yield f"{job:27}{name:10}{rate / MIB:10.1f}{iops:10.0f}{p99 / 1e6:10.3f}"


def trial(
    resource: str, peer: str, output: Path, rounds: int, seconds: int, *, pull: bool, yes: bool
) -> int:
    """Returns the exit status."""
    pair = Pair([Host(None), Host(peer)], resource)
    pair.writer.run("fio --version")
    _refuse_unless_alone(pair, resource)
    say(f"This DESTROYS THE DATA of {resource}, on this host and on {peer}.")
    if not yes:
        confirm()
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    run, reports = Trial(pair, resource), []
    with output.open("w") as file, pair:
        try:
            run.check(pull=pull)
            # This is when the counters have most to tell.
            reports = [*map(_report_of, pair.hosts)]
            if not run.has_failed:
                run.compare(rounds, seconds)
        finally:
            hold_signals()
            print(*run.lines, *reports, sep="\n", file=file, flush=True)
    say(f"\nThe report is in {output}.")
    return int(run.has_failed)
