# SPDX-License-Identifier: GPL-2.0-only
"""What `doctor` has to say."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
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

    def __str__(self) -> str:
        return f"{', '.join(self.connections)}: {self.text}" if self.connections else self.text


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
