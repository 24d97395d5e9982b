# SPDX-License-Identifier: GPL-2.0-only
"""One change to the connection between two hosts, with the checks before and after it."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from .. import AdminError, hazards, lost_state, paths, peers, resources, run, unfinished, waiting
from ..cluster.nodes import Cluster, on_each
from ..conf import files
from ..conf.rewrite import Change
from ..console import announce, stop_if_asked
from ..definitions import Route
from ..hazards import Hazard
from ..linstor import Command, Pair
from ..resources import Resource
from .survey import Survey, needs_a_role_change, peer_in

# Each resource that is up, as each node sees it.
Views = dict[str, dict[str, Resource]]


@dataclass(frozen=True)
class Run:
    cluster: Cluster
    # "rdma" or "tcp".
    transport: str
    # The name of the folder for this run's copies of files.
    name: str
    seconds: int

    @property
    def old_transport(self) -> str:
        return "tcp" if self.transport == "rdma" else "rdma"


def look(cluster: Cluster, surveys: list[Survey]) -> Views:
    names = [each.name for each in surveys]
    hosts = sorted({host for each in surveys for host in each.views})
    found = on_each(hosts, lambda host: cluster.hosts[host].call(resources.named, names))
    for each in surveys:
        if down := [host for host in each.views if each.name not in found[host]]:
            raise AdminError(f"{each.name} has been taken down on {down[0]}")
    return {
        each.name: {h: found[h][each.name].as_defined(each.definitions[h]) for h in each.views}
        for each in surveys
        if each.views
    }


def _unsettled(views: Views) -> list[Hazard]:
    return [
        hazard
        for by_host in views.values()
        for host, view in by_host.items()
        for hazard in hazards.not_in_sync(view, host)
    ]


def _mend_lost_states(cluster: Cluster, views: Views) -> bool:
    """Tells whether it has tried to mend any."""
    suspected: dict[str, list[str]] = {}
    for name, by_host in views.items():
        for host in (host for host, view in by_host.items() if lost_state.suspects(view)):
            suspected.setdefault(host, []).append(name)
    said = [
        line
        for host, names in suspected.items()
        for line in cluster.hosts[host].call(lost_state.mend, names)
    ]
    for line in said:
        announce(line)
    return bool(said)


def settle(this: Run, surveys: list[Survey]) -> Views:
    """Waits until these resources are connected and in sync everywhere, and returns their state."""
    views: Views = {}
    # Each resync restarts the time limit, so a repair is not repeated.
    has_mended = False

    def unsettled() -> list[Hazard]:
        nonlocal has_mended
        views.update(look(this.cluster, surveys))
        if not has_mended and (has_mended := _mend_lost_states(this.cluster, views)):
            views.update(look(this.cluster, surveys))
        return _unsettled(views)

    waiting.until_none(unsettled, this.seconds)
    return views


def note(this: Run, surveys: list[Survey], pair: Pair | None) -> None:
    """Notes on all their nodes which connection of these resources is changing, if any."""

    def on(host: str) -> None:
        own = [each.name for each in surveys if host in each.hosts]
        this.cluster.hosts[host].call(unfinished.note, own, pair)

    on_each({host for each in surveys for host in each.hosts}, on)


@dataclass
class Step(ABC):
    surveys: list[Survey]
    pair: Pair
    # Whether the connection drops for a moment.
    reconnects: bool
    new_route: Route | None

    @abstractmethod
    def _change(self, this: Run) -> None: ...

    @abstractmethod
    def _take_back(self, this: Run) -> None:
        """Gives the connection the transport that it had."""

    def _ends(self, views: Views) -> Iterator[tuple[str, str, resources.Peer]]:
        for name, by_host in views.items():
            for host, other in (self.pair, self.pair[::-1]):
                yield name, host, peer_in(by_host[host], other)

    def _wait_for_a_safe_moment(self, this: Run) -> bool:
        """Tells whether the connection works now, for any of the resources."""
        views = look(this.cluster, self.surveys)
        down = {name for name, _, peer in self._ends(views) if not peer.connected}
        # A connection that is down has nothing to lose.
        if live := [each for each in self.surveys if each.name in views.keys() - down]:
            views = {each.name: views[each.name] for each in live}
            for name, by_host in (settle(this, live) if _unsettled(views) else views).items():
                if reason := needs_a_role_change(name, by_host, self.pair):
                    raise AdminError(f"{name}: {reason}")
        return bool(live)

    def _wait_until_connected(self, this: Run, transport: str | None) -> None:
        """None accepts any transport."""
        over = f" over {transport.upper()}" if transport else ""

        def missing() -> list[Hazard]:
            return [
                Hazard(f"{name} on {host} is not connected to {peer.name}{over}")
                for name, host, peer in self._ends(look(this.cluster, self.surveys))
                if not (peer.connected and (not transport or peer.is_on(transport)))
            ]

        waiting.until_none(missing, this.seconds)

    def _wait_for_the_new_path(self, this: Run, route: Route) -> None:
        def missing() -> list[Hazard]:
            host = this.cluster.hosts[self.pair[0]]
            return [
                Hazard(f"the new path {route} of {each.name} is not up; see 'drbd-rdma doctor'")
                for each in self.surveys
                if each.views and route not in host.call(paths.established, each.name)
            ]

        waiting.until_none(missing, this.seconds)

    def carry_out(self, this: Run) -> None:
        worked = self.reconnects and self._wait_for_a_safe_moment(this)
        stop_if_asked()
        about = ", ".join(each.name for each in self.surveys)
        announce(f"{about}: changing the connection between {' and '.join(self.pair)}.")
        note(this, self.surveys, self.pair)
        try:
            self._change(this)
            self._wait_until_connected(this, this.transport)
        except AdminError as error:
            if not (worked or (self.reconnects and this.transport == "rdma")):
                raise
            old = this.old_transport
            announce(f"{error}\nPutting this connection back on {old.upper()}.")
            self._take_back(this)
            self._wait_until_connected(this, None)
            note(this, self.surveys, None)
            raise AdminError(f"{error}; the connection is back on {old.upper()}") from None
        if self.new_route:
            self._wait_for_the_new_path(this, self.new_route)


@dataclass
class FileStep(Step):
    """For one resource whose files the administrator owns."""

    change: Change
    # From each host's preview: the digest that its file has after this step.
    digests: dict[str, str] = field(default_factory=dict)

    def _apply(self, this: Run, change: Change, digests: dict[str, str]) -> None:
        [survey], hosts = self.surveys, this.cluster.hosts
        definitions = survey.definitions

        def edit(host: str) -> None:
            hosts[host].call(files.apply, definitions[host], change, digests.get(host), this.name)

        # A second run looks at the files of the two ends, so those are written last.
        on_each(definitions.keys() - {*self.pair}, edit)
        on_each(self.pair, edit)
        if not survey.views:
            return
        ends = [(hosts[a], definitions[b].own_id) for a, b in (self.pair, self.pair[::-1])]
        is_left = False
        for host, peer in ends:
            is_left = host.call(peers.remove_if_replaced, survey.name, peer, is_left, this.seconds)
        # Two C transports that start to dial at the same moment can reject each other for long.
        for host, peer in ends:
            host.call(peers.bring_in_line, survey.name, peer)

    def _change(self, this: Run) -> None:
        self._apply(this, self.change, self.digests)

    def _take_back(self, this: Run) -> None:
        [need] = (each for each in self.surveys[0].needs if each.pair == self.pair)
        old = need.connection.transport_for(this.old_transport)
        self._apply(this, replace(self.change, transport=old, path=None), {})


def tell_linstor(commands: list[Command]) -> None:
    for command in commands:
        announce(f"  {shlex.join(command)}")
        run(*command)


@dataclass
class LinstorStep(Step):
    commands: list[Command]
    way_back: list[Command]

    def _change(self, this: Run) -> None:
        tell_linstor(self.commands)

    def _take_back(self, this: Run) -> None:
        tell_linstor(self.way_back)
