# SPDX-License-Identifier: GPL-2.0-only
"""Changes one connection in the text of a file.

Each change starts again from the administrator's own text, and writes all that `move` has changed
so far. So the last change of the way back leaves exactly that text.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from .. import AdminError
from ..definitions import Definition, Endpoint
from . import marks
from .sections import Hosts, Override, ResourceText


@dataclass(frozen=True)
class Change:
    resource: str
    pair: tuple[str, str]
    # "rdma", or the name of a TCP transport. The way to TCP removes the paths that were added.
    transport: str
    # The two ends of a path to add, in the order of `pair`.
    path: tuple[Endpoint, Endpoint] | None = None


def _difference(before: ResourceText, after: ResourceText, hosts: Hosts) -> Override:
    transport = after.transport(hosts)
    added = after.paths(hosts)[len(before.paths(hosts)) :]
    return Override(None if transport == before.transport(hosts) else transport, tuple(added))


def _history(
    text: str, name: str, ids: Mapping[str, int]
) -> tuple[ResourceText, dict[Hosts, Override]]:
    """The administrator's own text, and how each connection differs from it."""
    now = ResourceText(text, name)
    with suppress(AdminError, LookupError):
        before = ResourceText(marks.take_back(text, name), name)
        overrides = {hosts: _difference(before, now, hosts) for hosts in before.holders}
        if before.with_overrides(overrides, ids) == text:
            return before, overrides
    # Somebody has edited the marked lines. Nothing of that may be lost, so they all stay.
    edited = ResourceText(marks.accept(text, name), name)
    return edited, dict.fromkeys(edited.holders, Override())


def rewrite(text: str, definition: Definition, change: Change) -> str:
    ids = {host: number for number, host in definition.hosts.items()}
    original, overrides = _history(text, change.resource, ids)
    pair = [original.spelled(host) for host in change.pair]
    if (hosts := frozenset(pair)) not in overrides:
        # A node's file need not have the connections between other nodes.
        return text
    to_rdma, written = change.transport == "rdma", original.transport(hosts)
    was_rdma = (definition.inherited_transport if written is None else written) == "rdma"
    paths = overrides[hosts].added_paths if to_rdma else ()
    if change.path:
        ends = zip(pair, change.path, strict=True)
        path = tuple(f'host "{host}" address {end.in_drbd_conf()};' for host, end in ends)
        paths += (path,) * (path not in paths)
    overrides[hosts] = Override(None if was_rdma == to_rdma else change.transport, paths)
    return original.with_overrides(overrides, ids)
