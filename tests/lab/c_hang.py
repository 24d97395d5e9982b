# SPDX-License-Identifier: GPL-2.0-only
"""The two hangs of DRBD 9.3.3's C transport that the lab excuses.

Its event handler can destroy the id whose event it handles. `rdma_destroy_id` then waits for
`handler_mutex`, which that handler holds.

DRBD ends a connection's receiver thread with a signal. `dtr_prepare_connect` discards pending
signals. If a `down` comes just as the connection restarts, the receiver therefore goes on to sleep
in `dtr_connect`, and `drbdsetup` waits for the receiver for ever.
"""

from itertools import pairwise

from .guest import TimedOut

# How del_connection waits for a thread. Tail calls can leave the outer functions off the stack.
WAITS = {
    (callee, "del_connection")
    for callee in ("_drbd_thread_stop", "wait_for_completion", "__wait_for_common")
}


def excuse_for(hang: TimedOut) -> str | None:
    """The stack of the task that hangs, if the tasks show one of these hangs."""
    for task in hang.tasks:
        if task.state == "D" and {"rdma_destroy_id", "dtr_cma_event_handler"} <= {*task.stack}:
            return str(task)
    receivers = [task for task in hang.tasks if task.name.startswith("drbd_r_")]
    # Every receiver that waits for its peer sleeps in dtr_connect, so that alone proves nothing.
    connecting = [task for task in receivers if "dtr_connect" in task.stack]
    awaited = any(WAITS & {*pairwise(task.stack)} for task in hang.tasks)
    # If another receiver is stuck or spins, drbdsetup may be waiting for that one.
    if connecting and awaited and all(task.state == "S" for task in receivers):
        return str(connecting[0])
    return None
