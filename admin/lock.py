# SPDX-License-Identifier: GPL-2.0-only
"""The lock that lets only one command at a time change a node."""

import fcntl
import os
from pathlib import Path

from . import AdminError, wait_until

FILE = Path("/run/drbd-rdma.lock")


def take(seconds: float) -> int:
    """Returns a descriptor. The lock is held until that is closed, or the process ends."""
    descriptor = os.open(FILE, os.O_WRONLY | os.O_CREAT, 0o600)

    def got_it() -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    if not wait_until(got_it, seconds):
        os.close(descriptor)
        raise AdminError("another switch or move is under way")
    return descriptor
