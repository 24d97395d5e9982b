# SPDX-License-Identifier: GPL-2.0-only
"""A race in DRBD's connect, after which a Primary sends no writes to a peer that is UpToDate.

The node with the lower id commits the connect. An Outdated peer that needs no resync then becomes
UpToDate, and says so. If that packet arrives before the first node has applied its own commit, DRBD
ignores it. A reconnect is no remedy, because it would not resync the writes that were left out.
"""

from dataclasses import dataclass

from . import resources, run, wait_until
from .resources import Resource

# A state packet that has not been lost arrives within this time, also on a busy link.
ARRIVAL_SECONDS = 5


@dataclass(frozen=True)
class Replica:
    """A volume of a peer."""

    resource: str
    peer: str
    node_id: int
    volume: int

    @property
    def remedy(self) -> str:
        target = f"{self.resource}:{self.peer}/{self.volume}"
        return f"run 'drbdadm invalidate-remote --reset-bitmap=no {target}'"


def suspects(resource: Resource) -> list[Replica]:
    """The replicas that this node takes for Outdated, though it would resync such a replica.

    Only a Primary with the data can tell. The peer of another node can really be Outdated.
    """
    return [
        Replica(resource.name, peer.name, peer.node_id, volume)
        for peer in resource.peers
        for volume, disk in peer.disks.items()
        if (disk.state, disk.replication) == ("Outdated", "Established")
        and (resource.role, resource.disks[volume].state) == ("Primary", "UpToDate")
    ]


def confirmed(seen: list[Resource]) -> list[Replica]:
    """Those suspects of these resources whose state packet does not arrive."""
    left = [replica for resource in seen for replica in suspects(resource)]

    def has_arrived() -> bool:
        now = resources.named(sorted({replica.resource for replica in left})).values()
        left[:] = [replica for each in now for replica in suspects(each) if replica in left]
        return not left

    if left:
        wait_until(has_arrived, ARRIVAL_SECONDS)
    return left


def mend(names: list[str]) -> list[str]:
    """Resyncs the blocks that such replicas of these resources have missed, and says which."""
    said = []
    for each in confirmed([*resources.named(names).values()]):
        target = each.resource, str(each.node_id), str(each.volume)
        run("drbdsetup", "invalidate-remote", *target, "--reset-bitmap=no")
        said.append(
            f"{each.resource}: DRBD has missed that volume {each.volume} is UpToDate on"
            f" {each.peer}; resyncing the blocks that were written since."
        )
    return said
