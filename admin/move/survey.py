# SPDX-License-Identifier: GPL-2.0-only
"""What a resource needs on all its nodes, and what stands in the way."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from .. import AdminError, hazards, release
from ..cluster import compare
from ..cluster.nodes import Cluster
from ..definitions import Connection, Endpoint, Route, spelled_as_in
from ..linstor import Pair
from ..network import Network
from ..resources import Peer, Resource


@dataclass(frozen=True)
class Goal:
    # "rdma" or "tcp".
    transport: str
    # Each connection gets a path in this network, unless it has one.
    network: Network | None = None


@dataclass(frozen=True)
class Need:
    """What one connection needs. Its addresses are as the pair's first host sees them."""

    pair: Pair
    connection: Connection
    # Whether its transport changes. If it runs, it is then removed and made again.
    reconnects: bool
    is_down: bool
    new_path: tuple[Endpoint, Endpoint] | None
    # Whether anything has to be done, also if that is only to a file.
    is_due: bool

    @property
    def new_route(self) -> Route | None:
        return Route(*(end.address for end in self.new_path)) if self.new_path else None


def peer_in(view: Resource, host: str) -> Peer:
    return next(peer for peer in view.peers if peer.name == host)


def needs_a_role_change(name: str, views: Mapping[str, Resource], pair: Pair) -> str | None:
    """`views` has the resource as each node sees it. A Primary knows its own quorum best."""
    primaries = {host for host, view in views.items() if view.role == "Primary"}
    for host in sorted(primaries & {*pair}):
        if not hazards.may_part(views[host], host, primaries, pair):
            [other] = {*pair} - {host}
            return (
                f"{host} is Primary, and may not lose {other} even for a moment, because of quorum,"
                f" data, fencing or a second Primary; stop what uses {name} on {host}, make it"
                " Secondary, and move again; 'drbd-rdma plan' shows if another node can be Primary"
                " meanwhile"
            )
    return None


class Survey:
    """One resource. Look at `obstacles` first: the rest makes sense only without any."""

    def __init__(self, cluster: Cluster, name: str, goal: Goal) -> None:
        self.cluster, self.name, self.goal = cluster, name, goal
        self.definitions = cluster.definitions(name)
        self.hosts = sorted({h for each in self.definitions.values() for h in each.hosts.values()})
        self.by_linstor = any(each.by_linstor for each in self.definitions.values())
        self.views = {
            host: cluster.nodes[host].running[name].as_defined(definition)
            for host, definition in self.definitions.items()
            if name in cluster.nodes[host].running
        }
        # An interrupted run can have left an older note on some nodes.
        notes = (cluster.nodes[host].unfinished.get(name) for host in self.definitions)
        spelled = (sorted(spelled_as_in(self.hosts, h) for h in pair) for pair in notes if pair)
        self.unfinished = {(first, second) for first, second in spelled}
        self.needs: list[Need] = []
        # Why some of its connections are not in `needs`.
        self.left_out: list[str] = []

    def _need(self, pair: Pair) -> Need | None:
        ends = [self.definitions[a].connection_to(b) for a, b in (pair, pair[::-1])]
        if not (first := ends[0]) or not all(ends):
            return None
        peers = [peer_in(self.views[a], b) for a, b in (pair, pair[::-1]) if self.views]
        written = all(end and end.over_rdma == (self.goal.transport == "rdma") for end in ends)
        reconnects = not (written and all(peer.is_on(self.goal.transport) for peer in peers))
        new_path = None
        if network := self.goal.network:
            have = (any(r.local in network for r in end.routes) for end in ends if end)
            if not all(have):
                ports = first.paths[0].local_end.port, first.paths[0].peer_end.port
                own, theirs = (self.cluster.address(host, network) for host in pair)
                new_path = Endpoint(own, ports[0]), Endpoint(theirs, ports[1])
        is_due = reconnects or bool(new_path) or pair in self.unfinished
        is_down = not all(peer.connected for peer in peers)
        return Need(pair, first, reconnects, is_down, new_path, is_due)

    def _place(self, need: Need) -> tuple[bool, ...]:
        """Connections that are down or half done come first, and those of a Primary last."""
        roles = [self.views[host].role for host in need.pair if host in self.views]
        return not need.is_down, need.pair not in self.unfinished, "Primary" in roles

    def _of_the_files(self) -> Iterator[str]:
        for reason in {each.unsupported for each in self.definitions.values()} - {None}:
            yield f"{reason}; drbd-rdma cannot change such a resource"
        for host in self.hosts:
            if host in self.cluster.silent:
                yield self.cluster.silent[host]
            elif host not in self.definitions:
                yield f"the files of {host} do not define it; make the nodes' files the same"
            elif (other := self.cluster.nodes[host].release) != release():
                yield f"{host} has drbd-rdma {other}; install {release()} on every node"
            elif self.views and host not in self.views:
                yield f"it is not up on {host}; start it there"

    def _of_the_state(self) -> Iterator[str]:
        changing = [{*pair} for pair in self.unfinished]
        for text in compare.conflicts(self.definitions, self.hosts, changing):
            yield f"{text}; make the files the same"
        for need in self.needs if self.goal.transport == "rdma" else []:
            if need.connection.tls:
                yield f"{' to '.join(need.pair)} has 'tls yes', which RDMA does not support"
        # The way back has to be open when it is RDMA that does not work. After an interruption,
        # the first steps repair the resource, and the later ones wait until it is in sync.
        repairs = self.goal.transport == "tcp" and any(need.is_down for need in self.needs)
        for host, view in self.views.items():
            if not (repairs or self.unfinished):
                yield from map(str, hazards.unsettled(view, host))
                continue
            for peer in view.peers:
                if peer.state == "StandAlone" and {host, peer.name} not in changing:
                    yield f"{host} has been disconnected from {peer.name}; connect it first"

    def _of_the_roles(self) -> list[str]:
        live = (each for each in self.needs if each.reconnects and not each.is_down)
        found = [*filter(None, (needs_a_role_change(self.name, self.views, n.pair) for n in live))]
        down = [each for each in self.needs if each.is_down and each.is_due]
        if found and down and not self.by_linstor:
            # These cost nothing, and the resource needs them most.
            self.needs, self.left_out = down, found
            return []
        return found

    def obstacles(self) -> list[str]:
        """Also fills in `needs`, in the order in which the connections are best changed."""
        if found := list(self._of_the_files()):
            return [] if self._has_arrived() else found
        try:
            needs = filter(None, map(self._need, itertools.combinations(self.hosts, 2)))
            self.needs = sorted(needs, key=self._place)
        except AdminError as error:
            return [str(error)]
        if not self.is_due:
            return []
        return list(dict.fromkeys([*self._of_the_state(), *self._of_the_roles()]))

    def _has_arrived(self) -> bool:
        """Whether a resource that cannot be changed does not need it either."""
        connections = [c for each in self.definitions.values() for c in each.connections]
        complete = not self.unfinished and not {*self.hosts} & {*self.cluster.silent}
        on_it = all(each.over_rdma == (self.goal.transport == "rdma") for each in connections)
        return complete and on_it and not self.goal.network

    @property
    def is_due(self) -> bool:
        return any(need.is_due for need in self.needs)
