# SPDX-License-Identifier: GPL-2.0-only
"""The interfaces that CHANGELOG.md says have been removed since a release."""

import re
from collections.abc import Mapping, Set

from . import LabError

KINDS = (
    "make target",
    "make variable",
    "command",
    "option",
    "module parameter",
    "debugfs key",
    "tracepoint field",
    "JSON key",
    "metric",
    "metric label",
)

ROW = re.compile(r"\| (.+?) \| `([^`]+)` \| \S.* \|")

# The name of an interface, and its type. The type is empty for a kind that has none.
Interface = tuple[str, str]


def removals(changelog: str, release: str) -> dict[str, set[str]]:
    """The names of each kind in the tables under "### Removed", in all sections above `release`."""
    later, *earlier = re.split(rf"(?m)^## {re.escape(release)}$", changelog)
    if not earlier:
        raise LabError(f"the changelog has no heading '## {release}'")
    listed: dict[str, set[str]] = {kind: set() for kind in KINDS}
    for table in re.findall(r"(?ms)^### Removed$(.*?)(?=^#|\Z)", later):
        # A table starts with its header and a rule.
        for line in table.strip().splitlines()[2:]:
            if not ((row := ROW.fullmatch(line)) and row[1] in KINDS):
                raise LabError(
                    f"the changelog's line '{line}' is not '| kind | `name` | what to do |',"
                    f" with one of these kinds: {', '.join(KINDS)}"
                )
            listed[row[1]].add(row[2])
    return listed


def check(
    listed: Mapping[str, Set[str]], kind: str, before: Set[Interface], now: Set[Interface]
) -> None:
    """Fails unless exactly the listed names are gone. A change of type counts as a removal."""
    if not before:
        raise LabError(f"no {kind} was found in the release")
    gone = {name for name, _ in before - now}
    faults = [
        *(f"the {kind} `{name}` is gone, but is not listed" for name in gone - listed[kind]),
        *(f"the {kind} `{name}` is listed, but was not removed" for name in listed[kind] - gone),
    ]
    if faults:
        raise LabError(f"the removals in CHANGELOG.md are wrong: {'; '.join(sorted(faults))}")
