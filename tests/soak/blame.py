# SPDX-License-Identifier: GPL-2.0-only
"""What in a C node's own log shows that a failure is that node's."""

import re

from lab import LabError
from lab.node import TROUBLE, Node
from lab.postmortem import find_crash

# DRBD does not try again after such an error of its transport. Those two only mean a signal.
GIVEN_UP = r"Failed to initiate connection, err=-(?!512\b|4\b)"
EVIDENCE = re.compile(rf".*({TROUBLE.pattern}|{GIVEN_UP}).*")


def find_evidence(log: str) -> str | None:
    found = EVIDENCE.search(log)
    return found[0].strip() if found else None


def evidence_against(node: Node) -> str | None:
    """Looks at the log since its last check. Of a guest that has died, only the console is left."""
    try:
        return find_evidence(node.log() + node.refused_log)
    except LabError:
        return find_crash(node.console.read_text(errors="replace"))
