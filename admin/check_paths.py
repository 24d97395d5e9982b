# SPDX-License-Identifier: GPL-2.0-only
"""Whether each RDMA path that DRBD has works, and whether the disks at its ends are equal."""

from collections.abc import Iterator

from .findings import Finding, problem, warning
from .paths import PathState

NO_CAUSE = "run 'drbd-rdma doctor' on the peer too, and read 'dmesg'"


def check(running: list[PathState]) -> Iterator[Finding]:
    for path in running:
        about, state = " ".join(path.connection), path.connection_state
        # While DRBD stands alone, nothing dials, and the path's last error is an old one.
        own = path.last_error if state != "StandAlone" else None
        if state != "Connected" and (path.connection_error or not own):
            yield problem(f"DRBD is {state}: {path.connection_error or NO_CAUSE}", about)
        elif state != "Connected":
            yield problem(f"DRBD is {state}: {path.route}: {own}", about)
        elif not path.is_up:
            yield problem(f"{path.route}: the path is down: {own or NO_CAUSE}", about)
        elif path.lags:
            remedy = "check its link for loss or delay"
            yield warning(f"{path.route}: the path lags, and carries little data; {remedy}", about)


def of_disks(earlier: list[PathState], later: list[PathState]) -> Iterator[Finding]:
    """Takes the paths at two times, because DRBD can mark blocks for just a moment."""
    before = {path.connection for path in earlier if path.unsynced_bytes}
    for path in (path for path in later if path.unsynced_bytes and path.connection in before):
        yield problem(
            f"both disks are UpToDate, but {path.unsynced_bytes >> 10} KiB differ, and DRBD"
            " does not resync them; on the node that has the right data, usually the last"
            f" Primary, run 'drbdadm invalidate-remote --reset-bitmap=no {path.resource}:PEER',"
            " where PEER is the other node's name",
            " ".join(path.connection),
        )
