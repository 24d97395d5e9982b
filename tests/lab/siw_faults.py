# SPDX-License-Identifier: GPL-2.0-only
"""How a guest shows the two faults of soft-iWARP that the lab excuses."""

import re

from .node import TROUBLE, Node

LOCK_REPORT = re.compile(
    r"WARNING: (SOFTIRQ-safe -> SOFTIRQ-unsafe lock order|possible irq lock inversion dependency)"
    r" detected\n.*\n.*\n.*\n.*\(clock-AF_INET6?\).*"
    r" at: (inet_child_forget|siw_qp_llp_data_ready)\+(?s:.*?)</TASK>"
)
UNANSWERED = "the peer's RDMA stack does not answer"
FLUSHED = 'the device reports "WR flushed"'


def has_only_lock_report(log: str) -> bool:
    """Whether a kernel log is clean, except for one report about locks of soft-iWARP and TCP.

    `siw_qp_llp_data_ready` takes a socket's callback lock with bottom halves enabled. TCP takes the
    same class of lock under a socket's spinlock, when it closes a listener that has a connection
    waiting. Lockdep reports whichever comes second, and then turns itself off.
    """
    report = LOCK_REPORT.search(log)
    if not report or "siw_qp_llp_data_ready" not in report[0]:
        return False
    return not TROUBLE.search(log.replace(report[0], ""))


def overlooked(messages: list[str]) -> list[str]:
    """The resources whose path got no answer, just before it first came up on soft-iWARP.

    `siw_accept` sends its reply before it gives the socket to the queue pair. A message that
    arrives in between is read only when the dialler gives up.
    """
    before: dict[str, str] = {}
    found, been_up = [], set[str]()
    for path, event in re.findall(r"(?m)^(.*?: path .*?): (.*)$", "\n".join(messages)):
        if event.startswith("up on ") and path not in been_up:
            been_up.add(path)
            if event.startswith("up on siw") and before.get(path, "").startswith(UNANSWERED):
                found.append(path.split()[0])
        before[path] = event
    return found


def without_overlooked(complaints: list[str], resource: str) -> list[str]:
    """Leaves out the one line that each end of such a path logs."""
    left = [*complaints]
    for text in (UNANSWERED, FLUSHED):
        lines = (line for line in left if line.startswith(f"{resource} ") and text in line)
        if line := next(lines, None):
            left.remove(line)
    return left


def has_unread_bytes(node: Node, port: int) -> bool:
    """Whether bytes wait in a socket of soft-iWARP for half a second, which is never normal."""
    command = f"ss -Htn state established sport = :{port} | grep -q '^[1-9]'"
    return node.attempt(f"{command} && sleep 0.5 && {command}")[0] == 0
