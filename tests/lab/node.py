# SPDX-License-Identifier: GPL-2.0-only
"""Guests with software RDMA, a transport module to load, and a kernel log to answer for."""

import contextlib
import dataclasses
import re
import socket
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from . import LabError, drbd_utils, vendor
from .guest import MTU, Guest, in_guest
from .kernels import Kernel
from .modules import NAME, Build, find_drbd
from .network import Switch, wire

T = TypeVar("T")

NAMES = ("alfa", "bravo", "charlie")
DRIVERS = {"rxe": "rdma_rxe", "siw": "siw"}
SUBNETS = ("192.0.2", "198.51.100")

STATE = f"/sys/kernel/debug/{NAME}/state"
# The numbers in that file that do not count something alive.
NOT_ALIVE = ("memory_limit_bytes", "job_runs", "setup_runs_peak")

TROUBLE = re.compile(
    r"Oops|BUG[: ]|WARNING:|Call Trace|KASAN|possible .*(deadlock|locking)|blocked for more than"
    r"|soft lockup|rcu.* stall|ASSERTION|in_use = -?\d+, expected 0|kmemleak: \d+ new"
)


class UncleanLog(LabError):
    """The kernel has complained."""


def parse_fields(text: str) -> dict[str, str]:
    return dict(re.findall(r"(?m)^(\w+): (.*)$", text))


def each(nodes: Iterable["Node"], work: Callable[["Node"], T]) -> list[T]:
    """Does `work` on all nodes at once."""
    with ThreadPoolExecutor(len(NAMES)) as pool:
        return list(pool.map(work, nodes))


class Node(Guest):
    """A guest with a device of `driver`, rxe or siw, on each link.

    `runs` names its transport: rust, c, tcp or none. With `has_vendor_stack`, its RDMA core is
    the vendor's.
    """

    def __init__(
        self,
        index: int,
        kernel: Kernel,
        ends: list[socket.socket],
        logs: Path,
        cpus: int,
        root: Path,
        driver: str,
        has_vendor_stack: bool,
    ) -> None:
        self.has_vendor_stack = has_vendor_stack
        self.index = index
        self.driver = driver
        self.runs = ""
        # The log that has failed its check, and has been cleared by that.
        self.refused_log = ""
        self._host: Path | None = None
        nics = [(self.mac(index, link), end) for link, end in enumerate(ends)]
        super().__init__(NAMES[index], kernel, nics, logs / f"{NAMES[index]}.console", cpus, root)

    @staticmethod
    def mac(index: int, link: int) -> str:
        return f"52:54:00:00:{link:02x}:{index + 1:02x}"

    def ip(self, link: int = 0) -> str:
        return f"{SUBNETS[link]}.{self.index + 1}"

    def ip6(self, link: int = 0) -> str:
        return f"2001:db8:{link + 1}::{self.index + 1}"

    def _install_vendor_stack(self) -> None:
        files = " ".join(in_guest(file) for file in vendor.find_modules(self.kernel))
        self.run(f"cd /lib/modules/*; mkdir updates; ln -s {files} updates; depmod", timeout=60)

    def set_up(self) -> None:
        if self.has_vendor_stack:
            self._install_vendor_stack()
        script = [f"modprobe -a virtio_net {DRIVERS[self.driver]} rdma_cm", "ip link set lo up"]
        for link in range(len(SUBNETS)):
            script += [
                f"echo 0 >/proc/sys/net/ipv6/conf/eth{link}/accept_dad",
                f"ip link set eth{link} mtu {MTU} up",
                f"ip address add {self.ip(link)}/24 dev eth{link}",
                f"ip address add {self.ip6(link)}/64 dev eth{link}",
                self.add_device_command(link),
            ]
        self.run("\n".join(script), timeout=90)
        self.check_log()

    def device(self, link: int = 0) -> str:
        return f"{self.driver}{link}"

    def add_device_command(self, link: int) -> str:
        return f"rdma link add {self.device(link)} type {self.driver} netdev eth{link}"

    def add_device(self, link: int = 0) -> None:
        self.run(self.add_device_command(link))

    def delete_device(self, link: int = 0) -> None:
        self.run(f"rdma link delete {self.device(link)}", timeout=5)

    def packets(self) -> int:
        """How many packets have passed both interfaces, in either direction."""
        return sum(map(int, self.run("cat /sys/class/net/eth?/statistics/[rt]x_packets").split()))

    def pages_in_use(self) -> int:
        """Pages that are neither free, nor cache, nor slab, nor a process's."""
        text = self.run("cat /proc/meminfo /proc/zoneinfo")
        sizes = {key: int(value) // 4 for key, value in re.findall(r"(?m)^(\w+): +(\d+) kB", text)}
        known = "MemFree Buffers Cached Slab AnonPages PageTables KernelStack".split()
        free_on_cpus = sum(map(int, re.findall(r"(?m)^ +count: +(\d+)", text)))
        return sizes["MemTotal"] - sum(sizes[key] for key in known) - free_on_cpus

    def load_host(self, build: Build) -> None:
        """Loads DRBD or the stand-in, whichever `build` is for."""
        if build.standin:
            file = build.folder / "drbd_standin.ko"
        else:
            file = find_drbd(self.kernel) / "drbd.ko"
        if self._host != file:
            needed = "modprobe -qa lru_cache libcrc32c tls || true;"
            unload = f"rmmod {self._host.stem};" if self._host else needed
            self.run(f"{unload} insmod {in_guest(file)}")
            self._host = file

    def load(
        self, which: str, build: Build, parameters: str = "", host: Build | None = None
    ) -> None:
        """Loads a transport by its path, because ours and DRBD's have the same name.

        `host` is the build whose stand-in is used, if that is not `build`.
        """
        self.load_host(host or build)
        if which == "rust":
            file = dataclasses.replace(build, for_vendor=self.has_vendor_stack).module
        else:
            file = find_drbd(self.kernel) / (
                "drbd_transport_tcp.ko" if which == "tcp" else f"{NAME}.ko"
            )
        version = self.run(
            f"insmod {in_guest(file)} {parameters}; cat /sys/module/{file.stem}/version"
        )
        if version.startswith("rust-") != (which == "rust"):
            raise LabError(f"{self.name}: wanted the {which} transport, but runs {version}")
        self.runs = which

    def install(self, build: Build) -> None:
        """Puts DRBD where modprobe finds it, and then ours beside it, as a user would."""
        drbd = in_guest(find_drbd(self.kernel))
        if drbd_utils.is_present():
            self.run(f"cp -r --remove-destination {in_guest(drbd_utils.TREE)}/usr /")
        self.run(
            f"""cd /lib/modules/*; mkdir -p updates
            ln -s {drbd}/drbd.ko {drbd}/{NAME}.ko {drbd}/drbd_transport_tcp.ko updates
            depmod; make -C {in_guest(build.source)} install OUT={in_guest(build.folder)}""",
            timeout=60,
        )

    def unload(self) -> None:
        if self.runs:
            self.run(f"rmmod {'drbd_transport_tcp' if self.runs == 'tcp' else NAME}", timeout=10)
        self.runs = ""

    def module_state(self) -> dict[str, str]:
        """The keys of our module's `state` file in debugfs."""
        return parse_fields(self.run(f"cat {STATE}"))

    def census(self) -> dict[str, int]:
        """What our module has alive."""
        fields = self.module_state()
        return {
            key: int(value)
            for key, value in fields.items()
            if value.isdigit() and key not in NOT_ALIVE
        }

    def inject(self, site: str, nth: int) -> None:
        """Has the test build fail the nth step of this kind from now."""
        self.run(f"echo {site} {nth} >/sys/kernel/debug/{NAME}/inject")

    def fail_adapter(self, device: str = "all") -> None:
        """Injects a failure of a device's queue pairs, if it has a profile."""
        self.run(f"echo {device} >/sys/module/{NAME}/parameters/fail_adapter")

    def has_injected(self) -> bool:
        """Whether every failure that was asked for has happened."""
        return not self.run(f"cat /sys/kernel/debug/{NAME}/inject")

    def log(self) -> str:
        """The kernel log since the last check."""
        return self.run("dmesg")

    def messages(self, levels: str = "info,warn,err") -> list[str]:
        """What our module has logged since the last check."""
        return re.findall(rf"(?m)\] {NAME}: (.*)$", self.run(f"dmesg --level={levels}"))

    def complaints(self) -> list[str]:
        return self.messages("warn,err")

    def expect_message(self, pattern: str) -> None:
        """Waits for a message, unless the node runs a transport that we cannot speak for."""
        if self.runs == "rust":
            self.wait_for_message(pattern)

    def wait_for_message(self, pattern: str, timeout: float = 20) -> str:
        def matching() -> list[str]:
            return [line for line in self.messages() if re.search(pattern, line)]

        self.wait_for(f"a message like '{pattern}'", matching, timeout)
        return matching()[0]

    def check_leaks(self) -> None:
        """Fails if memory has been lost since the boot, on a kernel that can tell. This is slow."""
        # kmemleak reports an object only when it is 5 s old, and has been seen unchanged twice.
        file = "/sys/kernel/debug/kmemleak"
        scan = f"for _ in 1 2; do sleep 3; echo scan >{file}; done; cat {file}"
        if self.kernel.name == "kasan" and (leaks := self.run(scan)):
            raise LabError(f"{self.name}: kmemleak has found:\n{leaks[:6000]}")

    def check_log(self) -> None:
        """Fails if the kernel has complained, or has turned lockdep off. Clears the log."""
        log = self.run("grep -s debug_locks: /proc/lockdep_stats || true; dmesg --read-clear")
        with self.console.with_suffix(".log").open("a") as file:
            print(log, file=file)
        if found := TROUBLE.search(log) or re.search(r"debug_locks: +0", log):
            self.refused_log = log
            start = log.rfind("\n", 0, found.start()) + 1
            raise UncleanLog(
                f"{self.name}: the kernel log is not clean:\n{log[start : start + 6000]}"
            )

    def save_evidence(self) -> None:
        """Saves the tasks' stacks, the connections' state and the jobs' output, if it can."""
        with contextlib.suppress(LabError):
            state = self.run(
                """echo t >/proc/sysrq-trigger
                set +e; drbdsetup status --verbose --statistics; rdma resource show qp
                tail -n 100 /sys/kernel/debug/drbd/resources/*/connections/*/transport /tmp/job*.out
                true""",
                timeout=10,
            )
            self.console.with_suffix(".state").write_text(state)
            self.check_log()

    def rdma_resources(self) -> str:
        """Lists the ids, queues and domains that exist, each with its owner."""
        return self.run("for kind in cm_id qp cq pd; do rdma resource show $kind; done")

    def check_released(self) -> None:
        """Fails unless our module, with nothing configured, holds nothing."""
        self.wait_for(f"{NAME} to release everything", lambda: not any(self.census().values()), 5)
        held = self.rdma_resources()
        if "drbd" in held:
            raise LabError(f"{self.name}: RDMA resources are left:\n{held}")
        self.wait_unused()

    def wait_unused(self, timeout: float = 2) -> None:
        """DRBD puts its references to a transport after a grace period."""
        users = f"cat /sys/module/{NAME}/refcnt"
        self.wait_for(f"the last user of {NAME} to go", lambda: self.run(users) == "0", timeout)


class Rack:
    """Up to three nodes on two links. Use it as a context manager.

    With `direct`, two nodes are wired to each other without switches, which is faster.
    `vendor_nodes` has the indexes of the nodes that run the vendor's RDMA stack. `first` gives
    the first node another kernel and root than the others.
    """

    def __init__(
        self,
        kernel: Kernel,
        logs: Path,
        cpus: int = 1,
        direct: bool = False,
        root: Path | None = None,
        driver: str = "rxe",
        vendor_nodes: tuple[int, ...] = (),
        first: tuple[Kernel, Path] | None = None,
    ) -> None:
        self.vendor_nodes = vendor_nodes
        self.kernel = kernel
        self.driver = driver
        self.logs = logs
        self.links = [Switch() for _ in SUBNETS]
        self._cpus = cpus
        self._root = root or kernel.architecture.root
        self._first = first or (kernel, self._root)
        self._direct = direct
        self._nodes: dict[int, Node] = {}
        logs.mkdir(parents=True, exist_ok=True)
        for old in logs.iterdir():
            old.unlink()

    def __enter__(self) -> "Rack":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def nodes(self, count: int) -> list[Node]:
        """The first `count` nodes. Those that are new, or have been killed, are booted."""
        dead = [i for i in range(count) if i not in self._nodes or not self._nodes[i].alive]
        wires = [wire() for _ in SUBNETS] if dead and self._direct else []
        if wires:
            # A direct wire does not outlive either of its ends, so both nodes start afresh.
            for node in self._nodes.values():
                node.kill()
            dead = [0, 1]
        for index in dead:
            ends = [pair[index] for pair in wires] or [
                switch.plug(Node.mac(index, link)) for link, switch in enumerate(self.links)
            ]
            kernel, root = (self.kernel, self._root) if index else self._first
            self._nodes[index] = Node(
                index,
                kernel,
                ends,
                self.logs,
                self._cpus,
                root,
                self.driver,
                index in self.vendor_nodes,
            )
        each([self._nodes[index] for index in dead], Node.set_up)
        return [self._nodes[index] for index in range(count)]

    def check_leaks(self) -> None:
        each([node for node in self._nodes.values() if node.alive], Node.check_leaks)

    def stall(self, seconds: float, link: int = 0) -> None:
        self.links[link].cut = True
        time.sleep(seconds)
        self.links[link].cut = False

    def close(self) -> None:
        for node in self._nodes.values():
            node.kill()
        for switch in self.links:
            switch.close()
