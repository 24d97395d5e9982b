# SPDX-License-Identifier: GPL-2.0-only
"""Waiting for DRBD. A resync may take any time, and everything else has a time limit."""

import time
from collections.abc import Callable, Iterator

from . import AdminError, config, hazards, resources
from .cluster.host import own_name
from .console import say, stop_if_asked
from .hazards import Hazard

PAUSE_SECONDS = 0.3
# A resync of some seconds is not worth a line.
QUIET_SECONDS = 5


def _watch(look: Callable[[], list[Hazard]]) -> Iterator[list[Hazard]]:
    """Gives the hazards again and again, until there is none."""
    quiet_until, said = time.monotonic() + QUIET_SECONDS, set[str]()
    while found := look():
        yield found
        stop_if_asked()
        first = str(min(found, key=lambda hazard: not hazard.passes)).partition(";")[0]
        if time.monotonic() > quiet_until and first not in said:
            said.add(first)
            say(f"Waiting, because {first}.")
        time.sleep(PAUSE_SECONDS)


def while_passing(look: Callable[[], list[Hazard]]) -> None:
    """Returns when no hazard is left, or when there is one that waiting does not remove."""
    for found in _watch(look):
        if not all(hazard.passes for hazard in found):
            return


def until_none(look: Callable[[], list[Hazard]], seconds: int) -> None:
    """Fails if a hazard lasts for that long while no resync runs."""
    deadline = time.monotonic() + seconds
    for found in _watch(look):
        if any(hazard.passes for hazard in found):
            deadline = time.monotonic() + seconds
        elif time.monotonic() > deadline:
            raise AdminError(f"after {seconds} s, {found[0]}")


def until_this_node_is_in_sync(seconds: int) -> None:
    """After a boot, this also waits for the RDMA resources of drbd.conf to be up."""
    own = (each for each in config.definitions() if not each.stacked)
    expected = {each.name for each in own if any(c.over_rdma for c in each.connections)}

    def look() -> list[Hazard]:
        up = resources.using_rdma()
        down = expected - {each.name for each in up}
        return [Hazard(f"{name} is not up over RDMA") for name in sorted(down)] + [
            hazard for each in up for hazard in hazards.not_in_sync(each, own_name())
        ]

    until_none(look, seconds)
