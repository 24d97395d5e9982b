# SPDX-License-Identifier: GPL-2.0-only
"""Writes what `move` has changed about a resource's connections into the resource's own text.

A connection can be written in three ways: as a `connection` section, as a part of a
`connection-mesh`, or not at all if the resource has two hosts. Only the first can have its own
transport and several paths, so the others are written out when that is needed.
"""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from .. import AdminError
from ..definitions import spelled_as_in
from . import marks, syntax
from .marks import Edit
from .syntax import Statement

# The names of a connection's two hosts.
Hosts = frozenset[str]


@dataclass(frozen=True)
class Override:
    """How a connection differs from what the administrator wrote."""

    transport: str | None = None
    # Each as the statements in its `path` section.
    added_paths: tuple[tuple[str, ...], ...] = ()


class ResourceText:
    """One resource in the text of a file."""

    def __init__(self, text: str, name: str) -> None:
        self.text, self.name = text, name
        found = [each for each in syntax.parse(text).all("resource") if each.words[1:] == [name]]
        if len(found) != 1:
            raise AdminError(f"the section of resource {name} was not found")
        self.section = found[0]
        self.hosts = [host.words[1] for host in self.section.all("on")]
        # The section that defines each connection. None stands for the unwritten one.
        self.holders: dict[Hosts, Statement | None] = {}
        for mesh in self.section.all("connection-mesh"):
            self.holders |= {frozenset(pair): mesh for pair in self._pairs_in(mesh)}
        self.holders |= {self._hosts_in(each): each for each in self.section.all("connection")}
        self.holders = self.holders or {frozenset(self.hosts): None}
        first = self.section.children[0].start
        outer, inner = (marks.indent_at(text, place) for place in (self.section.start, first))
        self._step = inner.removeprefix(outer) or "    "

    def spelled(self, host: str) -> str:
        """A host's name as its `on` section has it."""
        return spelled_as_in(self.hosts, host)

    def _hosts_in(self, connection: Statement) -> Hosts:
        path = connection.find("path") or connection
        return frozenset(self.spelled(host.words[1]) for host in path.all("host"))

    def _pairs_in(self, mesh: Statement) -> list[tuple[str, str]]:
        return list(itertools.combinations(map(self.spelled, mesh.all("hosts")[0].words[1:]), 2))

    def transport(self, hosts: Hosts) -> str | None:
        """The connection's transport, if the resource's own text sets one."""
        places = (each for each in (self.holders[hosts], self.section) if each)
        values = (each.value("net", "transport") for each in places)
        return next((value for value in values if value is not None), None)

    def paths(self, hosts: Hosts) -> list[tuple[str, ...]]:
        """The statements of each `path` section. A connection without one has a single path."""
        holder = self.holders[hosts]
        sections = holder.all("path") if holder else []
        return [tuple(map(self._source, each.children)) for each in sections] or [()]

    def _source(self, statement: Statement) -> str:
        return self.text[statement.start : statement.end].replace("\r\n", "\n")

    def _block(self, title: str, lines: list[str]) -> list[str]:
        return [f"{title} {{", *(f"{self._step}{line}" for line in lines), "}"]

    def _replace(self, statement: Statement, lines: list[str]) -> Edit:
        indent = marks.indent_at(self.text, statement.start)
        return Edit(statement.start, statement.end, f"\n{indent}".join(lines))

    def _append(self, section: Statement, lines: list[str]) -> Edit:
        """Adds lines at the end of a section."""
        brace, outer = section.end - 1, marks.indent_at(self.text, section.start)
        line_start = self.text.rfind("\n", 0, brace) + 1
        added = "".join(f"{outer}{self._step}{line}\n" for line in lines)
        if not self.text[line_start:brace].strip():
            return Edit(line_start, line_start, added)
        end = len(self.text[:brace].rstrip(" \t"))
        one_line = f" {lines[0]} " if len(lines) == 1 else f"\n{added}{outer}"
        return Edit(end, brace, one_line)

    def _set_transport(self, section: Statement, transport: str) -> tuple[list[Edit], list[str]]:
        """Returns edits, and the lines that are still to be added to the section."""
        line = f"transport {transport};"
        if present := section.find("net", "transport"):
            return [self._replace(present, [line])], []
        if net := section.find("net"):
            return [self._append(net, [line])], []
        return [], [f"net {{ {line} }}"]

    def _paths(self, paths: list[tuple[str, ...]]) -> list[str]:
        return [line for path in paths for line in self._block("path", [*path])]

    def _written_out(self, pair: tuple[str, str], net: list[Statement], new: Override) -> list[str]:
        """A `connection` section for a connection that had none. `net` has the mesh's options."""
        first = tuple(f'host "{host}";' for host in pair)
        lines = self._paths([first, *new.added_paths]) if new.added_paths else [*first]
        options = [
            self._source(o) for o in net if not (new.transport and "transport" in o.words[:1])
        ]
        options += [f"transport {new.transport};"] * bool(new.transport)
        return self._block("connection", lines + (self._block("net", options) if options else []))

    def _of_connection(self, section: Statement, new: Override) -> Iterator[Edit]:
        edits, lines = self._set_transport(section, new.transport) if new.transport else ([], [])
        yield from edits
        if new.added_paths and (hosts := section.all("host")):
            # A connection cannot have both hosts of its own and `path` sections.
            yield self._replace(hosts[0], [])
            first = tuple(map(self._source, hosts))
            yield self._replace(hosts[1], self._paths([first, *new.added_paths]))
        else:
            lines = self._paths([*new.added_paths]) + lines
        if lines:
            yield self._append(section, lines)

    def _for_all(self, transport: str) -> Iterator[Edit]:
        """Once all connections have the same transport, the resource's `net` section says so."""
        edits, lines = self._set_transport(self.section, transport)
        yield from edits
        if lines:
            yield self._append(self.section, lines)
        for holder in self.section.all("connection", "connection-mesh"):
            if holder.value("net", "transport") not in (None, transport):
                yield from self._set_transport(holder, transport)[0]

    def _edits(self, overrides: Mapping[Hosts, Override], ids: Mapping[str, int]) -> Iterator[Edit]:
        transports = {overrides[hosts].transport or self.transport(hosts) for hosts in self.holders}
        has_paths = any(each.added_paths for each in overrides.values())
        if len(transports) == 1 and not has_paths and (transport := transports.pop()):
            yield from self._for_all(transport)
            return
        for section in self.section.all("connection"):
            yield from self._of_connection(section, overrides[self._hosts_in(section)])
        for mesh in self.section.all("connection-mesh"):
            pairs = {pair: overrides[frozenset(pair)] for pair in self._pairs_in(mesh)}
            if {*pairs.values()} != {Override()}:
                net = [option for each in mesh.all("net") for option in each.children]
                sections = (self._written_out(pair, net, new) for pair, new in pairs.items())
                yield self._replace(mesh, [*itertools.chain(*sections)])
        if None in self.holders.values():
            # drbdadm makes up node ids only for a resource without a `connection` section.
            for host in (each for each in self.section.all("on") if not each.find("node-id")):
                yield self._append(host, [f"node-id {ids[spelled_as_in(ids, host.words[1])]};"])
            pair = self.hosts[0], self.hosts[1]
            yield self._append(self.section, self._written_out(pair, [], *overrides.values()))

    def with_overrides(self, overrides: Mapping[Hosts, Override], ids: Mapping[str, int]) -> str:
        """The whole file. `overrides` has every connection, and `ids` each host's node id."""
        if {*overrides.values()} == {Override()}:
            return self.text
        return marks.apply(self.text, self.name, [*self._edits(overrides, ids)])
