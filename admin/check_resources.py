# SPDX-License-Identifier: GPL-2.0-only
"""Whether DRBD runs the connections that drbd.conf defines, and replicates over them."""

from collections.abc import Iterator

from . import lost_state
from .definitions import Connection, Definition
from .findings import Finding, ok, problem, warning
from .resources import Peer, Resource

NOT_STARTED = (
    "the resource is not up; run 'drbdadm up', and check that systemd or your cluster manager"
    " starts it at boot"
)
GO_ON = "run 'drbd-rdma move' again, or go on with the steps of 'drbd-rdma plan'"
HALF_DONE = (
    f"a move between TCP and RDMA is half done; {GO_ON}; do not run 'drbdadm adjust', which could"
    " drop all connections at once"
)


def without_rdma(own: list[Definition], has_others: bool) -> Finding:
    """What to say about a node that has no connection over RDMA."""
    if own:
        return problem("no connection uses RDMA; 'drbd-rdma move' changes that")
    if has_others:
        return ok("no resource has this node as a host, so it has nothing to do")
    return problem("there is no connection to check; give a resource 'transport rdma;'")


def _of_connection(connection: Connection, peer: Peer | None, moving: bool) -> Iterator[Finding]:
    if connection.over_rdma and connection.tls:
        remedy = "remove that option, or use 'transport tcp'"
        yield problem(f"RDMA does not support 'tls yes'; {remedy}", connection)
    if connection.over_rdma and connection.through_proxy:
        yield problem("DRBD Proxy needs TCP; remove 'transport rdma'", connection)
    if not peer:
        remedy = GO_ON if moving else "run 'drbdadm adjust'"
        yield problem(f"the resource is up without this peer; {remedy}", connection)
    elif not peer.over_rdma and not peer.connected and (moving or peer.state != "StandAlone"):
        remedy = GO_ON if moving else "check that the peer is up, and is not set to rdma"
        yield problem(f"DRBD is {peer.state}, over TCP; {remedy}", connection)


def check(own: list[Definition], up: list[Resource], unfinished: list[str]) -> Iterator[Finding]:
    """`unfinished` has the resources that an interrupted move was changing."""
    running = {resource.name: resource for resource in up}
    for definition in own:
        if not (resource := running.get(definition.name)):
            yield from (problem(NOT_STARTED, c) for c in definition.connections if c.over_rdma)
            continue
        peers = [(each, resource.peer(each.peer_id)) for each in definition.connections]
        apart = any(peer and peer.over_rdma != each.over_rdma for each, peer in peers)
        if moving := apart or definition.name in unfinished:
            yield warning(HALF_DONE, *definition.connections)
        for connection, peer in peers:
            yield from _of_connection(connection, peer, moving)


def of_lost_states(up: list[Resource]) -> Iterator[Finding]:
    for replica in lost_state.confirmed(up):
        yield problem(
            "the peer is connected, but this Primary takes it for Outdated, and sends it no writes;"
            f" {replica.remedy}",
            f"{replica.resource} {replica.peer}",
        )
