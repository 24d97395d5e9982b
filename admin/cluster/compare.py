# SPDX-License-Identifier: GPL-2.0-only
"""Whether the nodes' files agree about a resource."""

from collections.abc import Container, Iterator, Mapping

from ..definitions import Connection, Definition

# DRBD refuses a connection whose two ends differ in one of these. Each has its default here.
MUST_AGREE = {
    "protocol": "C",
    "cram-hmac-alg": "",
    "shared-secret": "",
    "data-integrity-alg": "",
    "allow-two-primaries": "no",
    "after-sb-0pri": "disconnect",
    "after-sb-1pri": "disconnect",
    "after-sb-2pri": "disconnect",
    "tls": "no",
}


def _of_ends(own: Connection, theirs: Connection) -> Iterator[str]:
    for option, default in MUST_AGREE.items():
        if own.options.get(option, default) != theirs.options.get(option, default):
            yield f"'{option}'"
    if own.over_rdma != theirs.over_rdma:
        yield "'transport'"
    if {(p.local_end, p.peer_end) for p in own.paths} != {
        (p.peer_end, p.local_end) for p in theirs.paths
    }:
        yield "the addresses"


def conflicts(
    definitions: Mapping[str, Definition], asked: list[str], changing: Container[set[str]] = ()
) -> Iterator[str]:
    """The differences that keep nodes from connecting, each said once.

    `definitions` has the resource as each of the `asked` nodes defines it, if it does. The
    connections between the pairs of hosts in `changing` are not compared.
    """
    for name, own in definitions.items():
        for connection in own.connections if not own.unsupported else []:
            peer = own.hosts[connection.peer_id]
            if peer not in asked or {name, peer} in changing:
                continue
            theirs = definitions.get(peer)
            back = theirs and theirs.connection_to(name)
            if not theirs or not back:
                yield f"the files of {name} have a connection to {peer}, but not those of {peer}"
            elif name < peer:
                differences = [*_of_ends(connection, back)]
                if (own.own_id, connection.peer_id) != (back.peer_id, theirs.own_id):
                    differences.append("'node-id'")
                if differences:
                    yield f"the files of {name} and {peer} differ in {' and '.join(differences)}"


def variants(definitions: Mapping[str, Definition]) -> list[list[str]]:
    """The nodes, in groups that have the same settings. LINSTOR writes another file for each."""
    groups: dict[str, list[str]] = {}
    for name, definition in definitions.items():
        groups.setdefault("" if definition.by_linstor else definition.digest, []).append(name)
    return list(groups.values())
