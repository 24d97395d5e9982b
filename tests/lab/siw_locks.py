# SPDX-License-Identifier: GPL-2.0-only
"""The one report of lockdep that the lab excuses. It is about locks of soft-iWARP and TCP alone.

`siw_qp_llp_data_ready` takes a socket's callback lock with bottom halves enabled. TCP takes the
same class of lock under a socket's spinlock, when it closes a listener that has a connection
waiting. Lockdep reports whichever comes second, and then turns itself off.
"""

import re

from .node import TROUBLE

REPORT = re.compile(
    r"WARNING: (SOFTIRQ-safe -> SOFTIRQ-unsafe lock order|possible irq lock inversion dependency)"
    r" detected\n.*\n.*\n.*\n.*\(clock-AF_INET6?\).*"
    r" at: (inet_child_forget|siw_qp_llp_data_ready)\+(?s:.*?)</TASK>"
)


def is_only_trouble(log: str) -> bool:
    """Whether a kernel log has that report, and is clean otherwise."""
    report = REPORT.search(log)
    if not report or "siw_qp_llp_data_ready" not in report[0]:
        return False
    return not TROUBLE.search(log.replace(report[0], ""))
