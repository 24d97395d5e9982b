# SPDX-License-Identifier: GPL-2.0-only
"""Whether the links under the RDMA paths work. One broken cable or host gives one finding."""

from collections import defaultdict
from collections.abc import Iterator

from . import network
from .definitions import Connection, Route, routes_of
from .findings import Finding, ok, problem, warning
from .paths import PathState


class Links:
    """Takes the connections that drbd.conf gives RDMA, and the paths that DRBD has."""

    def __init__(self, configured: list[Connection], running: list[PathState]) -> None:
        self._configured = configured
        self._paths = {(*path.connection, path.route): path for path in running}
        in_use = {path.route for path in running if path.is_up}
        routes = routes_of(configured)
        self._verdicts = {route: network.examine(route, route in in_use) for route in routes}

    def explains(self, path: PathState) -> bool:
        """Whether the path is down because of a fault that `findings` reports."""
        verdict = self._verdicts.get(path.route)
        return bool(verdict and not verdict.fine and not path.is_up and not path.connection_error)

    def _users(self, routes: list[Route]) -> list[Connection]:
        return [each for each in self._configured if {*each.routes} & {*routes}]

    def _problem(self, text: str, routes: list[Route]) -> Finding:
        users = self._users(routes)
        states = {key[:2]: path.connection_state for key, path in self._paths.items()}
        away = (
            c.peer for c in users if states.get((c.resource, c.peer), "Connected") != "Connected"
        )
        if names := ", ".join(dict.fromkeys(away)):
            text += f"; until then, nothing is replicated to {names}"
        return problem(text, *users)

    def _of_silence(self) -> Iterator[Finding]:
        silent = {route: v.silent_port for route, v in self._verdicts.items() if v.silent_port}
        for peer in dict.fromkeys(each.peer for each in self._configured):
            routes = routes_of(each for each in self._configured if each.peer == peer)
            ports = {silent.get(route) for route in routes}
            # Several cables seldom fail at once.
            if len(ports) > 1 and None not in ports:
                addresses = ", ".join(str(route.peer) for route in routes)
                text = f"{peer} answers a ping on none of {addresses}; check that it is up"
                yield self._problem(text, routes)
                silent = {route: port for route, port in silent.items() if route not in routes}
        by_port = defaultdict(list)
        for route, port in silent.items():
            by_port[port].append(route)
        for port, routes in by_port.items():
            addresses = " or ".join(str(route.peer) for route in routes)
            others = any(v.fine and r.local == routes[0].local for r, v in self._verdicts.items())
            remedy = (
                "this port reaches other peers, so check the cable at the far end"
                if others
                else "check the cable of this port, and then the switch and the far end"
            )
            yield self._problem(
                f"{port} gets no answer to a ping from {addresses}; {remedy}", routes
            )

    def _of_a_good_route(self, route: Route, text: str) -> Iterator[Finding]:
        for connection in self._users([route]):
            if path := self._paths.get((connection.resource, connection.peer, route)):
                yield from [ok(f"{route}: {text}", connection)] * path.is_healthy
            elif any(key[:2] == (connection.resource, connection.peer) for key in self._paths):
                remedy = "run 'drbdadm adjust'"
                yield warning(f"{route}: not in use, though {text}; {remedy}", connection)

    def findings(self) -> Iterator[Finding]:
        faults = defaultdict(list)
        for route, verdict in self._verdicts.items():
            if pairing := network.iwarp_pairing(route):
                yield ok(pairing)
            if verdict.fine:
                yield from self._of_a_good_route(route, verdict.text)
            elif not verdict.silent_port:
                faults[verdict.text if verdict.local else f"{route}: {verdict.text}"].append(route)
        yield from (self._problem(text, routes) for text, routes in faults.items())
        yield from self._of_silence()
