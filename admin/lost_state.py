# SPDX-License-Identifier: GPL-2.0-only
"""A race in DRBD's connect, after which a Primary sends no writes to a peer that is UpToDate.

The node with the lower id commits the connect. An Outdated peer that needs no resync then becomes
UpToDate, and says so. If that packet arrives before the first node has applied its own commit, DRBD
ignores it. A reconnect is no remedy, because it erases the marks of the writes that were left out.
"""

from dataclasses import dataclass

from . import attempt, resources, wait_until
from .resources import Peer, Resource

# A state packet that has not been lost arrives within this time, also on a busy link.
ARRIVAL_SECONDS = 5


def remedy(resource: str, peer: str, volume: int) -> str:
    """How a user overwrites the marked blocks of a peer."""
    return f"run 'drbdadm invalidate-remote --reset-bitmap=no {resource}:{peer}/{volume}'"


@dataclass(frozen=True)
class Replica:
    """A volume of a peer."""

    resource: str
    peer: str
    node_id: int
    volume: int

    @property
    def remedy(self) -> str:
        return remedy(self.resource, self.peer, self.volume)


def _may_be_primary(peer: Peer) -> bool:
    return peer.role == "Primary" or (
        not peer.connected and peer.net.get("allow-two-primaries", False)
    )


def suspects(resource: Resource) -> list[Replica]:
    """The replicas that this node takes for Outdated, though it would resync such a replica.

    Only a sole Primary with the data can tell. A node that has lost any Primary is really Outdated.
    """
    if resource.role != "Primary" or any(map(_may_be_primary, resource.peers)):
        return []
    return [
        Replica(resource.name, peer.name, peer.node_id, volume)
        for peer in resource.peers
        for volume, disk in peer.disks.items()
        if (disk.state, disk.replication) == ("Outdated", "Established")
        and resource.disks[volume].state == "UpToDate"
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


def _resync(replica: Replica) -> str:
    target = replica.resource, str(replica.node_id), str(replica.volume)
    started, complaint = attempt("drbdsetup", "invalidate-remote", *target, "--reset-bitmap=no")
    fault = f"{replica.resource}: DRBD sends no writes of volume {replica.volume} to {replica.peer}"
    if not started:
        return f"{fault}, and has refused a resync: {complaint}; {replica.remedy}"
    return f"{fault}, because it takes that peer for Outdated; resyncing what the peer has missed."


def mend(names: list[str]) -> list[str]:
    """Resyncs such replicas of these resources, and returns a line about each."""
    return [*map(_resync, confirmed([*resources.named(names).values()]))] if names else []
