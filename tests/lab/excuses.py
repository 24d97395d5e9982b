# SPDX-License-Identifier: GPL-2.0-only
"""The one record of failures that are not ours, and that a run has let pass."""

from . import LabError
from .steps import say

C_NODE = "a node with the C transport failed beside ours"
C_HANG = "a node with the C transport hung in one of its known ways"
REPEATED_PACKET = "soft-RoCE repeated a packet of a message, and the path had to reconnect"
EARLY_STATE = "DRBD kept the timeout of its handshake, and reconnected when it was idle"
SIW_LOCKS = "lockdep reported how soft-iWARP locks a socket, and turned itself off"
SIW_MESSAGE = "soft-iWARP overlooked the first message of a connection"


class Excuses:
    """Each excuse is shown when it is granted, and again in the summary."""

    def __init__(self) -> None:
        # How often one kind may be granted, if that is limited.
        self.limit: int | None = None
        self.granted: dict[str, list[str]] = {}

    def grant(self, kind: str, evidence: str) -> None:
        earlier = self.granted.get(kind, [])
        if self.limit is not None and len(earlier) >= self.limit:
            raise LabError(f"more than {self.limit} times, {kind}: {evidence}")
        self.granted[kind] = [*earlier, evidence]
        say(f"lab: excused: {kind}: {evidence}")

    def summary(self) -> str:
        lines = [f"{sum(map(len, self.granted.values()))} failures were excused"]
        for kind, cases in self.granted.items():
            lines += [f"  {len(cases)} times, {kind}:", *(f"    {case}" for case in cases)]
        return "\n".join(lines)


EXCUSES = Excuses()
