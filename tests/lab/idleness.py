# SPDX-License-Identifier: GPL-2.0-only
"""Whatever our module waits for, it must be idle meanwhile. This is judged by counting job runs."""

from . import LabError
from .node import STATE, Node

# The most job runs in a second for a path that only waits.
RUNS_PER_PATH = 10
# What one failed attempt to connect takes, which can fall into a window however short that is.
RUNS_PER_ATTEMPT = 12
# The most runs of one set-up job within a second, however busy its path. One that spins has
# thousands.
PEAK = 200


def count_runs(node: Node, seconds: float) -> tuple[int, float]:
    """The job runs while the guest sleeps, and how long that took by the guest's own clock."""
    sample = f"cut -d' ' -f1 /proc/uptime; sed -n 's/^job_runs: //p' {STATE}"
    start, before, end, after = node.run(f"{sample}; sleep {seconds}; {sample}").split()
    return int(after) - int(before), float(end) - float(start)


def check_idle(node: Node, peers: int) -> None:
    """Fails unless the module comes to rest in the state that a test has left it in."""
    state = node.module_state()
    # Release 0.2.0 does not count.
    if "job_runs" not in state:
        return
    paths = max(1, int(state["listeners"])) * peers
    counts = []

    def rests() -> bool:
        runs, seconds = count_runs(node, 0.2)
        counts.append(f"{runs} job runs in {seconds:.2f} s")
        return runs <= paths * (RUNS_PER_PATH * seconds + RUNS_PER_ATTEMPT)

    try:
        # A resync may still be running.
        node.wait_for("the module to rest", rests, timeout=20)
    except LabError as error:
        error.add_note(f"The last counts: {', '.join(counts[-3:])}")
        raise


def check_never_spun(node: Node) -> None:
    """Fails if a set-up job has spun at any time since the module was loaded."""
    peak = int(node.module_state().get("setup_runs_peak", 0))
    if peak > PEAK:
        raise LabError(f"{node.name}: one job has run {peak} times within a second")
