# SPDX-License-Identifier: GPL-2.0-only
"""`drbd-rdma probe`: tries RDMA on the routes of drbd.conf, whatever their transport."""

from collections.abc import Mapping

from . import AdminError, config, rping
from .cluster.nodes import Cluster, on_each
from .console import say
from .definitions import Address, Filter, Route, routes_of
from .findings import Finding, of_nodes, problem
from .network import Network

# Routes by the two hosts that they join. The first host has the local address.
Links = Mapping[tuple[str, str], list[Route]]

# The listeners of a cluster's probe end with it. This limit matters only if it is killed.
LISTENING_SECONDS = 600

NO_PATHS = "drbd.conf has no path of this node that RDMA could take"


def _own_routes(wanted: Filter) -> list[Route]:
    definitions = {each.name: each for each in config.definitions()}
    own = (c for name in wanted.choose(definitions) for c in definitions[name].connections)
    if not (routes := routes_of(own)):
        raise AdminError(NO_PATHS)
    for note in rping.prepare(routes):
        say(note)
    return routes


def listen(wanted: Filter, port: int, seconds: int) -> None:
    """Answers on each of this node's addresses, until that time has passed."""
    addresses = list(dict.fromkeys(route.local for route in _own_routes(wanted)))
    listening = rping.listen(addresses, port, seconds)
    for address in (each for each in addresses if each not in listening):
        say(f"Cannot listen on {address}; see 'drbd-rdma plan', or try another --port.")
    if not listening:
        raise AdminError("cannot listen on any address")
    where = ", ".join(map(str, listening))
    say(f"Listening on {where} for {seconds} s. Run 'drbd-rdma probe' on a peer.")
    rping.wait()


def probe(wanted: Filter, port: int) -> list[Finding]:
    return [rping.examine(route, port, peer_listens=False) for route in _own_routes(wanted)]


def of_links(cluster: Cluster, links: Links, port: int) -> dict[str, dict[Route, Finding]]:
    """Starts the listeners, and probes each route from its first host. Returns what each found."""
    outgoing: dict[str, list[Route]] = {host: [] for pair in links for host in pair}
    incoming: dict[str, list[Route]] = {host: [] for host in outgoing}
    for (first, second), routes in links.items():
        outgoing[first] += routes
        incoming[second] += [Route(route.peer, route.local) for route in routes]

    def prepare(name: str) -> list[str]:
        return cluster.hosts[name].call(rping.prepare, outgoing[name] + incoming[name])

    def start(name: str) -> list[Address]:
        addresses = list(dict.fromkeys(route.local for route in incoming[name]))
        return cluster.hosts[name].call(rping.listen, addresses, port, LISTENING_SECONDS)

    def examine(name: str, route: Route) -> Finding:
        return cluster.hosts[name].call(rping.examine, route, port, True)

    for name, notes in on_each(outgoing, prepare).items():
        for note in notes:
            say(f"{name}: {note}")
    try:
        on_each(incoming, start)
        # One at a time, so that no exchange loses packets to another.
        return {name: {r: examine(name, r) for r in routes} for name, routes in outgoing.items()}
    finally:
        on_each(incoming, lambda name: cluster.hosts[name].call(rping.stop))


def probe_cluster(wanted: Filter, port: int, networks: list[Network]) -> list[Finding]:
    """Also tries the `networks`, between the same hosts as the routes of drbd.conf."""
    cluster = Cluster(wanted)
    links: dict[tuple[str, str], dict[Route, None]] = {}
    for name in cluster.resources(wanted):
        for host, definition in cluster.definitions(name).items():
            for connection in definition.connections:
                peer = definition.hosts.get(connection.peer_id, "")
                if host < peer and peer in cluster.nodes and connection.routes:
                    added = [
                        Route(*(cluster.address(h, n) for h in (host, peer))) for n in networks
                    ]
                    links.setdefault((host, peer), {}).update(
                        dict.fromkeys(connection.routes + added)
                    )
    silent = [problem(f"{reason}; its links were not probed") for reason in cluster.silent.values()]
    if not links and not silent:
        raise AdminError(NO_PATHS)
    found = of_links(cluster, {pair: [*routes] for pair, routes in links.items()}, port)
    return [*of_nodes({name: [*each.values()] for name, each in found.items()}), *silent]
