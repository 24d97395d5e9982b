# SPDX-License-Identifier: GPL-2.0-only
"""A cluster on real DRBD, driven by drbdadm."""

import itertools
import json
import re
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from admin.pair import FIO, parse_fio

from . import LabError, early_state
from .cluster import PORT, Cluster
from .excuses import EARLY_STATE, EXCUSES
from .guest import Job
from .node import Node, each, parse_fields

DEVICE = "/dev/drbd0"

CHECKED = "--verify=crc32c --verify_fatal=1 --verify_state_save=0"

# DRBD 9.3.3 does this over any transport, if it loses a peer just as a resync ends.
FORGETS = re.compile(
    r"(\w+): self \S+ bits:[1-9].*\n.*\1: peer .*\n"
    r".*\1: uuid_compare\(\)=no-sync by rule=reconnected"
)


class Drbd(Cluster):
    """Resources r0, r1 and so on, on RAM disks. External metadata lets disks be compared."""

    configured = False
    # The reconnects that have been excused, each as a node, a connection and a serial number.
    _excused: frozenset[tuple[str, str, int]] = frozenset()

    def configure(
        self,
        *,
        links: int = 1,
        net: Mapping[str, object] | None = None,
        megabytes: int = 16,
        resources: int = 1,
        diskless: Sequence[Node] = (),
        address: Callable[[Node, int], str] | None = None,
        mute: Node | None = None,
        options: str = "",
    ) -> None:
        """`address` gives a node's IP address on a link.

        The `mute` node dials the wrong ports, and so can only answer: a listener looks at nothing
        but a request's IP address.
        """
        self.configured = True
        self.path_links = list(range(links))
        self.resources = resources
        self.diskless = diskless
        self.address = address or Node.ip
        self.mute = mute
        self.options = options
        self.net: dict[str, object] = {
            "transport": "tcp" if self.a.runs == "tcp" else "rdma",
            "verify-alg": "crc32c",
            "connect-int": 2,
        }
        # On the stock kernel these are DRBD's defaults.
        self.net |= {"timeout": min(600, 60 * self.slowness), "ping-timeout": self.ping_timeout()}
        self.net |= net or {}
        self.megabytes = megabytes
        each(self.nodes, self.create)

    def ping_timeout(self) -> int:
        """The C transport gives a send half of this, and needs more than the default here."""
        return max(5 * self.slowness, 30 * any(node.runs == "c" for node in self.nodes))

    def create(self, node: Node) -> None:
        """Gives a node empty disks, and everything but a connection."""
        self.write_config(node)
        node.run(
            f"""rmmod brd 2>/dev/null || true
            modprobe brd rd_nr={2 * self.resources} rd_size={self.megabytes * 1024}
            {"" if node in self.diskless else "drbdadm create-md --force --max-peers=2 all"}
            drbdadm --dry-run up all | grep -v '^drbdsetup connect' | sh -e""",
            timeout=30 + 3 * self.resources,
        )

    def endpoint(self, viewer: Node, node: Node, link: int, resource: int = 0) -> str:
        address = self.address(node, link)
        port = PORT + resource + 1000 * (viewer is self.mute and node is not viewer)
        return f"ipv6 [{address}]:{port}" if ":" in address else f"{address}:{port}"

    def write_config(self, viewer: Node) -> None:
        # The harness keeps the deadlines, which depend on the kernel.
        text = "global { usage-count no; cmd-timeout-short 0; cmd-timeout-medium 0; }\n"
        for resource in range(self.resources):
            text += f"resource r{resource} {{\n"
            text += f" options {{ {self.options} }}\n"
            text += " disk { c-plan-ahead 0; resync-rate 1G; }\n"
            text += f" net {{ {' '.join(f'{key} {value};' for key, value in self.net.items())} }}\n"
            for node in self.nodes:
                disk = f"disk /dev/ram{2 * resource}; meta-disk /dev/ram{2 * resource + 1};"
                volume = "disk none;" if node in self.diskless else disk
                volume += f" device minor {resource};"
                text += f" on {node.name} {{ node-id {node.index}; {volume} }}\n"
            for pair in itertools.combinations(self.nodes, 2):
                text += " connection {\n"
                for link in self.path_links:
                    hosts = (
                        f"host {n.name} address {self.endpoint(viewer, n, link, resource)};"
                        for n in pair
                    )
                    text += f"  path {{ {' '.join(hosts)} }}\n"
                text += " }\n"
            text += "}\n"
        viewer.run(f"printf %s {shlex.quote(text)} >/etc/drbd.conf")

    def adjust(self, node: Node, net: Mapping[str, object] | None = None) -> None:
        self.net |= net or {}
        self.write_config(node)
        node.run("drbdadm adjust all")

    def up(self, *, links: int = 1, **settings: Any) -> None:
        """Connects the nodes, declares their empty disks equal, and promotes the first."""
        self.configure(links=links, **settings)
        self.join(links)
        self.promote()

    def join(self, links: int = 1) -> None:
        super().join(links * self.resources)
        for node in (node for node in self.nodes if early_state.is_due(node.log())):
            self._wait_for_early_reconnect(node)
            self.wait_connected()
            self.wait_paths(links * self.resources)

    def _wait_for_early_reconnect(self, node: Node) -> None:
        """Lets DRBD's own reconnect happen now, and not in the middle of a scenario.

        It does not come if DRBD has lifted its timeout just after the warning.
        """
        # DRBD's timeout has as many seconds as `ping-timeout` has tenths.
        deadline = time.monotonic() + 2 * int(str(self.net["ping-timeout"]))
        while early_state.is_due(node.log()) and time.monotonic() < deadline:
            time.sleep(1)
        self._excuse_early_states(node)

    def promote(self) -> None:
        owner = next(node for node in self.nodes if node not in self.diskless)
        for resource in range(self.resources):
            owner.run(f"drbdsetup new-current-uuid {resource} --clear-bitmap")
        self.settle()
        self.a.run("drbdadm primary all", timeout=30 + self.resources)

    def up_to_resync(self, *, links: int = 1, **settings: Any) -> None:
        """Connects the nodes, of which only the first has data. The resync takes some seconds."""
        self.configure(links=links, **{"megabytes": 64 // self.slowness} | settings)
        self.a.run(
            f"""dd if=/dev/urandom of=/dev/ram0 bs=1M count={self.megabytes} oflag=direct
            drbdadm primary --force r0; drbdadm secondary r0""",
            timeout=60,
        )
        self.join(links)

    def wait_resync(self) -> None:
        """Waits until resync data flows to the second node, which starts over if it has it all."""
        start = self.replicated()

        def flows() -> bool:
            nonlocal start
            if self._is_settled(self.b):
                start = self.replicated()
                self.b.run("drbdadm invalidate r0")
            return self.replicated() > start

        self.b.wait_for("resync data", flows)

    def reconnect(self, links: int = 1) -> None:
        # drbdadm fails on a node that is already trying to connect.
        for node in self.nodes:
            if "StandAlone" in self.states(node):
                self.connect(node)
        self.wait_connected()
        self.wait_paths(links)

    def connect(self, node: Node) -> None:
        node.run("drbdadm connect all", timeout=30 + self.resources)

    def disconnect(self, node: Node, *, force: bool = False) -> None:
        node.run(f"drbdadm disconnect {'--force' * force} all", timeout=10)
        node.wait_for("the disconnect", lambda: set(self.states(node)) == {"StandAlone"}, 10)

    def change_path(self, node: Node, verb: str, link: int) -> None:
        for peer in self.nodes:
            if peer is not node:
                node.run(self.path_command(node, peer, verb, link))

    @staticmethod
    def path_command(node: Node, peer: Node, verb: str, link: int) -> str:
        command = "new-path" if verb == "add" else "del-path"
        addresses = f"{node.ip(link)}:{PORT} {peer.ip(link)}:{PORT}"
        return f"drbdsetup {command} r0 {peer.index} {addresses}"

    def down(self, node: Node) -> None:
        if self.configured:
            # A C peer can lose the commit of its own disconnect. DRBD then waits for its next ping.
            lost_commit = 30 * any(other.runs == "c" for other in self.nodes)
            node.run("drbdsetup down all", timeout=10 + self.resources + lost_commit)

    def status(self, node: Node) -> list[dict[str, Any]]:
        resources: list[dict[str, Any]] = json.loads(
            node.run("drbdsetup status --json --statistics")
        )
        return resources

    def _connections(self, node: Node) -> list[dict[str, Any]]:
        return [
            connection for resource in self.status(node) for connection in resource["connections"]
        ]

    def states(self, node: Node) -> list[str]:
        return [connection["connection-state"] for connection in self._connections(node)]

    def is_connected(self, node: Node) -> bool:
        return set(self.states(node)) == {"Connected"}

    def paths_up(self, node: Node) -> int:
        return node.run("drbdsetup events2 --now").count("established:yes")

    def connects(self, node: Node) -> int:
        """A reconnect that DRBD's own race has caused is excused, and does not count."""
        count = node.log().count("conn( Connecting -> Connected )")
        for other in self.nodes:
            if count > 1 and other.alive:
                lost = self._excuse_early_states(other)
                count -= sum(other is node or each.endswith(f":{node.name}") for each in lost)
        return count

    def _excuse_early_states(self, node: Node) -> list[str]:
        lost = early_state.reconnects(node.log())
        for serial, connection in enumerate(lost):
            if (node.name, connection, serial) not in self._excused:
                self._excused |= {(node.name, connection, serial)}
                EXCUSES.grant(EARLY_STATE, f"{node.name}: {connection}")
        return lost

    def transport(self, node: Node) -> tuple[dict[str, str], list[dict[str, str]]]:
        """What our module shows in debugfs about r0's first connection, and about each path."""
        peer = next(other for other in self.nodes if other is not node)
        text = node.run(
            f"cat /sys/kernel/debug/drbd/resources/r0/connections/{peer.name}/transport"
        )
        connection, *paths = re.split(r"(?m)^(?=path: )", text)
        return parse_fields(connection), [parse_fields(path) for path in paths]

    def _devices(self) -> str:
        return ":".join(f"/dev/drbd{minor}" for minor in range(self.resources))

    def received(self, node: Node) -> int:
        """The KiB of block data that a node has got from its peers."""
        return sum(peer["received"] for c in self._connections(node) for peer in c["peer_devices"])

    def fio(self, job: str, node: Node | None = None, timeout: float = 120) -> dict[str, Any]:
        output = (node or self.a).run(
            f"{FIO} --filename={self._devices()} --output-format=json {job}", timeout
        )
        return parse_fio(output)

    def start_fio(self, job: str, node: Node | None = None) -> Job:
        """Runs until it is stopped: fio leaves at its next look for the trigger file."""
        return (node or self.a).start(
            f"{FIO} --filename={self._devices()} {job} --time_based --runtime=1d"
            " --trigger-file=$STOP --aux-path=/tmp"
        )

    def start_writing(
        self, job: str = "--rw=randwrite --bsrange=512-128k --iodepth=16", node: Node | None = None
    ) -> Callable[[], None]:
        # On coming round to the start again, fio would read a block that it is still writing,
        # unless told not to.
        running = self.start_fio(
            f"{job} {CHECKED} --verify_backlog=64 --refill_buffers --serialize_overlap=1", node
        )

        def stop() -> None:
            running.stop()

        return stop

    def replicated(self) -> int:
        return sum(
            int(resource["devices"][0].get("written", 0)) for resource in self.status(self.b)
        )

    def _is_settled(self, node: Node) -> bool:
        peers = [
            peer for connection in self._connections(node) for peer in connection["peer_devices"]
        ]
        return self.is_connected(node) and all(
            peer["replication-state"] == "Established"
            and peer["peer-disk-state"] in ("UpToDate", "Diskless")
            and not (peer["pending"] or peer["unacked"])
            for peer in peers
        )

    def settle(self, timeout: float = 90) -> None:
        for node in self.nodes:
            node.wait_for("equal disks", lambda: self._is_settled(node), timeout)  # noqa: B023

    def digests(self, node: Node) -> list[str]:
        disks = " ".join(f"/dev/ram{2 * resource}" for resource in range(self.resources))
        script = (
            f"for disk in {disks}; do dd if=$disk bs=1M iflag=direct status=none | md5sum; done"
        )
        return node.run(script, timeout=30 + self.resources).splitlines()

    def up_to_date(self) -> list[Node]:
        """The nodes whose disks the first node calls UpToDate."""
        if not (self.configured and self.a.alive and (status := self.status(self.a))):
            return []
        current = [self.a] * (status[0]["devices"][0]["disk-state"] == "UpToDate")
        for connection in status[0]["connections"]:
            if connection["peer_devices"][0]["peer-disk-state"] == "UpToDate":
                current.append(self.nodes[connection["peer-node-id"]])
        return current

    def check_data(self) -> None:
        """Compares the disks that should be equal."""
        current = self.up_to_date()
        if len(current) > 1 and len(set(map(tuple, each(current, self.digests)))) > 1:
            known = ", and DRBD has dropped a bitmap (see docs/troubleshooting.md)"
            raise LabError(f"replicas that are UpToDate differ{known * bool(self.forgotten())}")

    def forgotten(self) -> list[Node]:
        """The peers for which the first node's DRBD has dropped a bitmap that was not empty."""
        names = FORGETS.findall(self.a.log())
        return [node for node in self.nodes if node.name in names]
