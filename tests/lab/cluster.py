# SPDX-License-Identifier: GPL-2.0-only
"""What a scenario can do with replicating nodes, on DRBD or on the stand-in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from . import LabError, idleness, profiles, siw_faults
from .c_hang import excuse_for
from .excuses import C_HANG, C_NODE, EXCUSES, SIW_LOCKS, SIW_MESSAGE
from .guest import TimedOut
from .modules import Build
from .node import Node, Rack, UncleanLog, each, parse_fields

PORT = 7789
# In place of a transport: our test build, which sends no greeting, so that its peer takes it for C.
IMITATED_C = "imitated-c"


class Cluster(ABC):
    """Nodes that each run one of the transports `rust`, `c` or `tcp`. The first one writes."""

    c_on_trial = False

    def __init__(
        self,
        rack: Rack,
        build: Build,
        transports: Sequence[str],
        parameters: str = "",
        adapter: str = "",
    ) -> None:
        self.rack = rack
        self.links = rack.links
        self.build = build
        self.nodes = rack.nodes(len(transports))
        self.a, self.b = self.nodes[:2]
        self.slowness = rack.kernel.slowness
        self.parameters = parameters
        self.adapter = adapter
        self.outsiders: list[Node] = []
        each(self.nodes, lambda node: self.load(node, transports[node.index]))

    def load(self, node: Node, transport: str) -> None:
        parameters = f"{self.parameters} {profiles.parameter(self.adapter, node.index)}"
        if transport == IMITATED_C:
            transport, parameters = "rust", f"{parameters} imitate_c=1"
        node.load(transport, self.build, parameters if transport == "rust" else "")

    def outsider(self) -> Node:
        """One more node, with our transport, that is not in the configuration."""
        node = self.rack.nodes(len(self.nodes) + 1)[-1]
        self.load(node, "rust")
        self.outsiders.append(node)
        return node

    @abstractmethod
    def configure(self, *, links: int = 1) -> None:
        """Sets up every node, with a path on each of the first `links`, but connects none."""

    @abstractmethod
    def connect(self, node: Node) -> None: ...

    @abstractmethod
    def disconnect(self, node: Node, *, force: bool = False) -> None: ...

    @abstractmethod
    def change_path(self, node: Node, verb: str, link: int) -> None:
        """Does `add` or `del` for the path on a link."""

    @abstractmethod
    def down(self, node: Node) -> None:
        """Takes down whatever is configured on a node."""

    @abstractmethod
    def is_connected(self, node: Node) -> bool: ...

    @abstractmethod
    def paths_up(self, node: Node) -> int:
        """How many paths the host believes to be established."""

    @abstractmethod
    def connects(self, node: Node) -> int:
        """How often the host has seen the connection come up."""

    @abstractmethod
    def start_writing(self) -> Callable[[], None]:
        """Starts checked writes, and returns a function that ends them."""

    @abstractmethod
    def replicated(self) -> int:
        """A number that grows as writes reach the second node."""

    @abstractmethod
    def settle(self) -> None:
        """Waits until all nodes are connected and have all writes."""

    @abstractmethod
    def check_data(self) -> None:
        """Fails if replicas that should be equal are not."""

    def up(self, *, links: int = 1) -> None:
        self.configure(links=links)
        self.join(links)

    def join(self, links: int = 1) -> None:
        # Two C transports that dial at once reject each other, and then retry in step.
        if [node.runs for node in self.nodes].count("c") > 1:
            for node in self.nodes:
                self.connect(node)
        else:
            each(self.nodes, self.connect)
        self.wait_connected()
        self.wait_paths(links)

    def reconnect(self, links: int = 1) -> None:
        """Connects the nodes that were told to disconnect, and waits for all."""
        self.join(links)

    def wait_connected(self, timeout: float = 40) -> None:
        for node in self.nodes:
            self.wait_state(node, connected=True, timeout=timeout)

    def wait_state(self, node: Node, *, connected: bool, timeout: float = 40) -> float:
        what = "a connection" if connected else "the connection to drop"
        return node.wait_for(what, lambda: self.is_connected(node) == connected, timeout)

    def wait_paths(self, count: int, timeout: float = 30) -> None:
        wanted = count * (len(self.nodes) - 1)
        ours = [node for node in self.nodes if node.runs == "rust"]
        self.a.wait_for(
            f"{count} paths", lambda: all(self.paths_up(n) == wanted for n in ours), timeout
        )

    def wait_progress(self, timeout: float = 30) -> None:
        """Waits until more writes have been replicated."""
        start = self.replicated()
        self.a.wait_for("writes to advance", lambda: self.replicated() > start, timeout)

    def write(self) -> None:
        """Replicates some checked writes."""
        stop = self.start_writing()
        self.wait_progress()
        stop()
        self.settle()

    def fail_over(self) -> None:
        """Cuts and mends the first of two paths under writes, and fails if the host notices."""
        stop = self.start_writing()
        self.wait_progress()
        self.links[0].cut = True
        self.wait_paths(1)
        self.wait_progress()
        self.links[0].mend()
        self.wait_paths(2)
        stop()
        self.settle()
        if self.connects(self.a) != 1:
            raise LabError("the connection has dropped")

    def complaints(self) -> list[str]:
        """The warnings of our module on all nodes, except those that soft-iWARP has caused."""
        found = [line for node in self.nodes for line in node.complaints()]
        for node in self.nodes:
            for resource in siw_faults.overlooked(node.messages()):
                EXCUSES.grant(SIW_MESSAGE, f"{node.name}: {resource}")
                found = siw_faults.without_overlooked(found, resource)
        return found

    def check_clean(self) -> None:
        """Takes everything down, and fails unless the nodes are as they were before."""
        ours = [node for node in self.nodes + self.outsiders if node.alive and node.runs == "rust"]
        each(ours, lambda node: idleness.check_idle(node, peers=len(self.nodes) - 1))
        for link in self.links:
            link.mend()
        self.check_data()
        self._on_the_living(self.down)
        self._on_the_living(self.finish)

    def _on_the_living(self, work: Callable[[Node], None]) -> None:
        living = [node for node in self.nodes + self.outsiders if node.alive]
        each(living, lambda node: self.judge(node, work))

    def judge(self, node: Node, work: Callable[[Node], None]) -> None:
        """Does something that involves only this node. If a C node fails at that, it is blamed."""
        excusable = node.runs == "c" and not self.c_on_trial
        try:
            work(node)
        except LabError as error:
            if not excusable:
                raise
            self.blame(node, error)

    def blame(self, node: Node, error: LabError) -> None:
        """Counts a failure of a C node, and ends that. Only known hangs are excused."""
        if not isinstance(error, TimedOut):
            EXCUSES.grant(C_NODE, " ".join(str(error).splitlines()[:2]))
        elif stack := excuse_for(error):
            EXCUSES.grant(C_HANG, f"{node.name}: {stack}")
        else:
            raise error
        node.kill()

    @staticmethod
    def finish(node: Node) -> None:
        """Unloads a transport that has nothing configured, and fails unless all is clean."""
        if node.runs == "rust":
            node.check_released()
            idleness.check_never_spun(node)
        if node.runs == "c":
            node.wait_unused(20)
        node.unload()
        try:
            node.check_log()
        except UncleanLog:
            if not siw_faults.has_only_lock_report(node.refused_log):
                raise
            EXCUSES.grant(SIW_LOCKS, node.name)
            node.kill()


class Standin(Cluster):
    """Two nodes with the stand-in, which checks every write as it arrives."""

    FILE = "/sys/kernel/debug/drbd_standin/connection"

    def _tell(self, node: Node, command: str) -> None:
        node.run(f"echo {command} >{self.FILE}", timeout=10)

    def _state(self, node: Node) -> dict[str, str]:
        return parse_fields(node.run(f"cat {self.FILE}"))

    def configure(self, *, links: int = 1) -> None:
        for node in self.nodes:
            self._tell(node, f"new {self.slowness}")
            for link in range(links):
                self.change_path(node, "add", link)

    def connect(self, node: Node) -> None:
        self._tell(node, "connect")

    def disconnect(self, node: Node, *, force: bool = False) -> None:
        self._tell(node, "disconnect")
        self.wait_state(node, connected=False)

    def change_path(self, node: Node, verb: str, link: int) -> None:
        peer = self.nodes[1 - node.index]
        self._tell(node, f"{verb}-path {node.ip(link)}:{PORT} {peer.ip(link)}:{PORT}")

    def down(self, node: Node) -> None:
        self._tell(node, "down")

    def split_acknowledgements(self, node: Node) -> None:
        self._tell(node, "split-acks")

    def is_connected(self, node: Node) -> bool:
        return self._state(node).get("phase") == "Connected"

    def paths_up(self, node: Node) -> int:
        return int(self._state(node)["paths_up"])

    def connects(self, node: Node) -> int:
        return int(self._state(node)["connects"])

    def start_writing(self) -> Callable[[], None]:
        job = self.a.start(
            f"""while [ ! -e $STOP ]; do
                if grep -q '^pending: .\\?.$' {self.FILE}; then echo write 100 >{self.FILE}; fi
                sleep 0.1
            done"""
        )

        def stop() -> None:
            job.stop()

        return stop

    def replicated(self) -> int:
        return int(self._state(self.b)["verified"])

    def settle(self) -> None:
        self.wait_connected()
        self.a.wait_for("all writes", lambda: self._state(self.a)["pending"] == "0", 60)

    def check_data(self) -> None:
        """A write with a wrong checksum is an assertion in the log."""
