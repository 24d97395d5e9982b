# SPDX-License-Identifier: GPL-2.0-only
"""What `doctor` has to say."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum


class Level(IntEnum):
    """The numbers are the exit statuses of a monitoring plugin."""

    OK = 0
    # It works, or is not in use, but costs speed or safety.
    WARNING = 1
    PROBLEM = 2


@dataclass(frozen=True)
class Finding:
    level: Level
    text: str
    # The connections that it is about, each as a resource and a peer.
    connections: tuple[str, ...] = ()
    # The nodes on which it was found, if several nodes were asked.
    nodes: tuple[str, ...] = ()

    def __str__(self) -> str:
        nodes = f"on {', '.join(self.nodes)}" * bool(self.nodes)
        return ": ".join(filter(None, [nodes, ", ".join(self.connections), self.text]))


def ok(text: str, *about: object) -> Finding:
    return Finding(Level.OK, text, tuple(map(str, about)))


def warning(text: str, *about: object) -> Finding:
    return Finding(Level.WARNING, text, tuple(map(str, about)))


def problem(text: str, *about: object) -> Finding:
    return Finding(Level.PROBLEM, text, tuple(map(str, about)))


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """Says once what holds for many connections, and names them all."""
    names: dict[tuple[Level, str], dict[str, None]] = defaultdict(dict)
    for finding in findings:
        names[finding.level, finding.text] |= dict.fromkeys(finding.connections)
    return [Finding(level, text, tuple(about)) for (level, text), about in names.items()]


def of_nodes(findings: Mapping[str, list[Finding]]) -> list[Finding]:
    """Takes each node's findings, and says once what holds on several nodes."""
    nodes: dict[Finding, list[str]] = defaultdict(list)
    for node, own in findings.items():
        for finding in own:
            nodes[finding].append(node)
    return [replace(finding, nodes=tuple(names)) for finding, names in nodes.items()]


def worst(findings: list[Finding]) -> Level:
    return max((finding.level for finding in findings), default=Level.OK)
