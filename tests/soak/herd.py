# SPDX-License-Identifier: GPL-2.0-only
"""Three nodes that can be reset, change their transport, and take turns as the primary."""

from collections import Counter

from lab import LabError
from lab.c_hang import excuse_for
from lab.drbd import Drbd
from lab.excuses import C_HANG, C_NODE, EXCUSES
from lab.guest import Job, TimedOut
from lab.modules import Build
from lab.node import Node, Rack, each

from .blame import evidence_against
from .stranded import is_stranded, rescue

LEDGER = "python3 -BS /src/tests/soak/ledger.py"

STRANDED = "DRBD's handshake stranded a node, which was reconnected"
SPOILT = "DRBD dropped a bitmap, and the replica was resynced"


class Herd(Drbd):
    """`a` is the primary. At most one node runs the C transport, and that is a secondary."""

    def __init__(self, rack: Rack, parameters: str, adapter: str = "") -> None:
        build = Build(rack.kernel, standin=False, testing=bool(adapter))
        super().__init__(rack, build, ["rust"] * 3, parameters, adapter)
        self.tally: Counter[str] = Counter()
        # The seed of the writes that are yet to be checked, and their counts once those are final.
        self.seed = ""
        self.counts: list[int] | None = None
        self.up(links=2, megabytes=max(4, 32 // self.slowness))

    def secondary(self, which: int) -> Node:
        return [node for node in self.nodes if node is not self.a][which]

    def hand_over(self, node: Node) -> None:
        if self.a.alive:
            self.a.run("drbdadm secondary r0")
        node.run("drbdadm primary r0", timeout=60)
        self.a = node

    def reset(self, node: Node) -> None:
        """Stops a guest dead. Its RAM disks go with it."""
        if node.alive:
            self.judge(node, Node.check_log)
        node.kill()

    def revive(self) -> None:
        """Boots the nodes that have been killed, with our transport and empty disks."""
        dead = [node.index for node in self.nodes if not node.alive]
        self.nodes = self.rack.nodes(len(self.nodes))
        for node in (self.nodes[index] for index in dead):
            self.load(node, "rust")
            self.create(node)
            self.connect(node)

    def _leave(self, node: Node) -> None:
        for peer in self.nodes:
            if peer is not node:
                node.run(f"drbdsetup del-peer --force r0 {peer.index}")
        self.finish(node)

    def change_module(self, node: Node) -> None:
        other = "c" if node.runs == "rust" else "rust"
        self.judge(node, self._leave)
        if not node.alive:
            return self.revive()
        self.load(node, other)
        self.net["ping-timeout"] = self.ping_timeout()
        each(self.nodes, lambda one: self.judge(one, self.adjust))
        self.revive()

    def c_node(self) -> Node | None:
        return next((node for node in self.nodes if node.runs == "c"), None)

    def recover(self) -> None:
        """Waits until all is as before. Our transport gets no help, but C's may need it."""
        self.revive()
        if node := self.c_node():
            try:
                self.adjust(node)
                self.settle_or_rescue(180)
            except LabError as error:
                if not self._ours_are_connected():
                    raise
                self.blame(node, error)
                self.revive()
        self.settle_or_rescue(180)
        if not self.c_node():
            self.wait_paths(2, 60)

    def _ours_are_connected(self) -> bool:
        ours = [node for node in self.nodes if node.runs == "rust"]
        return all(node.alive for node in ours) and all(
            self.a.run(f"drbdsetup cstate r0 {node.index}") == "Connected"
            for node in ours
            if node is not self.a
        )

    def blame(self, node: Node, error: LabError) -> None:
        """Excuses a C node, if its log or its stacks speak against it, and ours lost nothing."""
        if isinstance(error, TimedOut):
            kind, evidence = C_HANG, excuse_for(error)
        else:
            kind, evidence = C_NODE, evidence_against(node)
        if not evidence:
            raise error
        node.kill()
        if self.seed:
            self.check_current_replicas()
        EXCUSES.grant(kind, f"{node.name}: {evidence}")

    def settle_or_rescue(self, timeout: float) -> None:
        """Helps only a node that DRBD has stranded, and only if every connection is up."""
        try:
            self.settle(timeout)
        except LabError:
            stranded = [node for node in self.nodes if is_stranded(self, node)]
            if not (stranded and all(map(self.is_connected, self.nodes))):
                raise
            for node in stranded:
                EXCUSES.grant(STRANDED, node.name)
                rescue(self, node)
            self.settle(180)

    def start_ledger(self, seed: str, seconds: int) -> Job:
        self.seed, self.counts = seed, None
        self.a.run("rm -f /tmp/ledger")
        job = self.a.start(f"{LEDGER} write {seed} {self.megabytes} {seconds}")
        self.a.wait_for("the first write", lambda: any(self.acknowledged()), 60, pause=0.2)
        return job

    def acknowledged(self) -> list[int]:
        return [int(count) for count in self.a.run("cat /tmp/ledger 2>&- || true").split()]

    def close_ledger(self) -> None:
        """Notes the writes that have been acknowledged so far as the ones that must survive."""
        self.counts = self.acknowledged()

    def _check_replicas(self, nodes: list[Node], counts: list[int]) -> int:
        command = f"{LEDGER} check {self.seed} {self.megabytes} {' '.join(map(str, counts))}"
        [size] = set(each(nodes, lambda node: int(node.run(command, timeout=120))))
        return size

    def check_current_replicas(self) -> None:
        """Checks the ledger on the primary, and on the nodes that it calls UpToDate."""
        counts, forgotten = self.counts or self.acknowledged(), self.forgotten()
        nodes = [node for node in self.up_to_date() if node.alive and node not in forgotten]
        self._check_replicas(nodes, counts)

    def check_ledger(self) -> None:
        """A replica is excused only for the one loss that DRBD's own log owns up to."""
        for node in self.forgotten():
            if self.digests(node) != self.digests(self.a):
                self.check_current_replicas()
                EXCUSES.grant(SPOILT, node.name)
                self.a.run(f"drbdsetup invalidate-remote r0 {node.index} 0")
                self.settle(180)
        counts = self.counts or self.acknowledged()
        size = self._check_replicas(self.nodes, counts)
        self.check_data()
        self.seed = ""
        self.tally["acknowledged writes"] += sum(counts)
        self.tally["KiB in them"] += size >> 10
