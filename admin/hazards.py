# SPDX-License-Identifier: GPL-2.0-only
"""What could go wrong if nodes were apart for a few seconds.

The rules for quorum follow DRBD's `calc_quorum`, and err on the safe side.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from . import lost_state, modules
from .resources import Disk, Peer, Resource

CURRENT = "UpToDate"
UNKNOWN = Disk("DUnknown")
# The DRBD that these rules, and the log lines in `causes`, were checked against.
CHECKED_DRBD = "9.3"


@dataclass(frozen=True)
class Hazard:
    text: str
    of_quorum: bool = False
    # Whether it ends by itself, with a resync or a verify.
    passes: bool = False

    def __str__(self) -> str:
        return self.text

    def about(self, resource: str) -> "Hazard":
        return replace(self, text=f"{resource}: {self}")


def doubts() -> list[str]:
    version = modules.loaded_version("drbd")
    if not version or version.startswith(f"{CHECKED_DRBD}."):
        return []
    return [f"Note: the checks of quorum follow DRBD {CHECKED_DRBD}, but this is DRBD {version}."]


def _votes_needed(setting: str, voters: int) -> int:
    words = {"off": 0, "majority": voters // 2 + 1, "all": voters}
    return words[setting] if setting in words else int(setting)


def _has_quorum(resource: Resource, everyone: list[Disk], together: list[Disk]) -> bool:
    """Whether the nodes that stay together are enough, even if the others might be Primary."""
    everyone, together = ([disk for disk in each if disk.counts] for each in (everyone, together))
    voters, votes = (sum(not disk.client for disk in disks) for disks in (everyone, together))
    needed = _votes_needed(resource.options.get("quorum", "off"), voters)
    copies = _votes_needed(resource.options.get("quorum-minimum-redundancy", "off"), voters)
    clients, clients_present = len(everyone) - voters, len(together) - votes
    tie_broken = voters % 2 == 0 and votes == needed - 1 and 2 * clients_present > clients
    current = sum(disk.state == CURRENT for disk in together)
    return not needed or ((votes >= needed or tie_broken) and current >= copies)


def _is_syncing(peer: Peer, volume: int) -> bool:
    return peer.connected and peer.disks.get(volume, UNKNOWN).replication != "Established"


def _for_this_node(resource: Resource, volume: int, own: Disk) -> Iterator[Hazard]:
    def disk(peer: Peer) -> Disk:
        return peer.disks.get(volume, UNKNOWN)

    connected = [peer for peer in resource.peers if peer.connected]
    syncing = [peer for peer in connected if _is_syncing(peer, volume)]
    # Before the first sync, no node has data that another could depend on.
    peers_have_data = any(disk(peer).state == CURRENT for peer in connected)
    if own.state != CURRENT and peers_have_data and (resource.role == "Primary" or not own.client):
        remedy = "wait until it is UpToDate" if syncing else "attach or resync its disk first"
        yield Hazard(
            f"volume {volume} is {own.state} here, so this node depends on a peer for data;"
            f" {'make another node Primary' if own.client else remedy}",
            passes=bool(syncing) and not own.client,
        )
    if resource.role == "Primary":
        kept = [own, *(disk(peer) for peer in connected if not peer.over_rdma)]
        if not _has_quorum(resource, [own, *map(disk, resource.peers)], kept):
            yield Hazard(
                f"this node is Primary, and depends on its peers for the quorum of volume {volume};"
                " make this node Secondary first",
                of_quorum=True,
            )
    # If a connection ends just as its resync does, DRBD can leave two UpToDate disks different.
    for peer in syncing:
        yield Hazard(
            f"volume {volume} is {disk(peer).replication} towards {peer.name}; wait until that"
            " resync or verify has finished, and 'drbdadm status' no longer shows it",
            passes=True,
        )


def _for_a_peer(
    resource: Resource, volume: int, peer: Peer, view: Resource | None
) -> Iterator[Hazard]:
    """Without the peer's own `view`, its other connections are taken to be as this node's are."""
    seen = view or resource
    everyone = [
        seen.disks.get(volume, UNKNOWN),
        *(p.disks.get(volume, UNKNOWN) for p in seen.peers),
    ]
    staying = [p for p in seen.peers if p.connected and p.node_id != resource.node_id]
    others = everyone[:1] * bool(view) + [p.disks.get(volume, UNKNOWN) for p in staying]
    passes = any(_is_syncing(each, volume) for each in seen.peers)
    disk = peer.disks.get(volume, UNKNOWN)
    has_data, needs_data = resource.disks[volume].state == CURRENT, not disk.client
    if (
        has_data
        and (needs_data or peer.role == "Primary")
        and all(other.state != CURRENT for other in others)
    ):
        yield Hazard(
            f"{peer.name} is {disk.state}, and depends on this node for the data of"
            f" volume {volume}; another node that {peer.name} can reach must be UpToDate first",
            passes=passes,
        )
    if peer.role == "Primary" and not _has_quorum(seen, everyone, others):
        yield Hazard(
            f"{peer.name} is Primary, and depends on this node for the quorum of volume {volume};"
            f" make {peer.name} Secondary first, or connect it to another node",
            of_quorum=True,
            passes=passes,
        )


def _left_out(resource: Resource, own: str) -> Iterator[Hazard]:
    for replica in lost_state.suspects(resource):
        text = f"{own} takes {replica.peer} for Outdated, and sends it no writes"
        yield Hazard(f"{text}; on {own}, {replica.remedy}")


def _remedy_for_marks(resource: Resource, own: str, peer: Peer, volume: int) -> str:
    if resource.role == peer.role:
        return (
            "both are Primary, so find out which has the right data, make the other Secondary,"
            f" and on the first, {lost_state.remedy(resource.name, 'PEER', volume)}"
        )
    source, target = (own, peer.name) if resource.role == "Primary" else (peer.name, own)
    return f"on {source}, {lost_state.remedy(resource.name, target, volume)}"


def _out_of_sync(resource: Resource, own: str) -> Iterator[Hazard]:
    """DRBD can lose writes in a reconnect. The Primary and its peer then have marks that stay."""
    for peer in (peer for peer in resource.peers if "Primary" in (resource.role, peer.role)):
        for volume, disk in peer.disks.items():
            both = {disk.state, resource.disks[volume].state}
            if disk.out_of_sync_kib and both == {CURRENT} and not _is_syncing(peer, volume):
                yield Hazard(
                    f"{disk.out_of_sync_kib} KiB of volume {volume} differ between {own} and"
                    f" {peer.name}, and DRBD does not resync them;"
                    f" {_remedy_for_marks(resource, own, peer, volume)}"
                )


def of_leaving(
    resource: Resource, own: str, views: Mapping[int, Resource] | None = None
) -> list[Hazard]:
    """The reasons for this node not to leave its RDMA peers, each with its remedy.

    `views` has the resource as the peers see it, by their node ids, as far as that is known.
    """
    # A reconnect would erase the marks of writes that a peer has missed.
    found = [*_left_out(resource, own), *_out_of_sync(resource, own)]
    for volume, disk in resource.disks.items():
        found += _for_this_node(resource, volume, disk)
        for peer in (peer for peer in resource.rdma_peers if peer.connected):
            found += _for_a_peer(resource, volume, peer, (views or {}).get(peer.node_id))
    for peer in resource.rdma_peers:
        primaries = [resource.role, peer.role].count("Primary")
        fencing = peer.net.get("fencing", "dont-care")
        if primaries == 2:
            text = (
                f"both this node and {peer.name} are Primary, so a disconnect would cause a split"
                " brain; make one of them Secondary first"
            )
            found.append(Hazard(text))
        elif primaries and fencing != "dont-care":
            text = (
                f"the connection to {peer.name} has 'fencing {fencing}', which could fence a node;"
                " make all nodes Secondary, or turn fencing off for now"
            )
            found.append(Hazard(text))
    return [hazard.about(resource.name) for hazard in found]


def unsettled(resource: Resource, own: str) -> Iterator[Hazard]:
    """What keeps a resource from being connected to all its peers, and in sync with them."""
    connected = [peer for peer in resource.peers if peer.connected]
    for peer in (peer for peer in resource.peers if not peer.connected):
        yield Hazard(f"the connection from {own} to {peer.name} is {peer.state}; connect it first")
    yield from _left_out(resource, own)
    for volume, disk in resource.disks.items():
        disks = {own: disk} | {peer.name: peer.disks.get(volume, UNKNOWN) for peer in connected}
        for name, each in disks.items():
            if each.replication != "Established":
                # The other states last a moment, unless something is wrong.
                passes = each.replication.startswith(("Sync", "PausedSync", "Verify"))
                text = f"volume {volume} is {each.replication} from {own} to {name}"
                yield Hazard(f"{text}; wait until that has ended", passes=passes)
        # A new resource has no data, and waits for its first Primary.
        if any(each.state == CURRENT for each in disks.values()):
            for name, each in disks.items():
                if each.state != CURRENT and not each.client:
                    text = f"volume {volume} is {each.state} on {name}"
                    yield Hazard(f"{text}; it must be UpToDate first")


def not_in_sync(resource: Resource, own: str) -> list[Hazard]:
    """As `unsettled`, but also with the blocks that differ. Each hazard names the resource."""
    found = (*unsettled(resource, own), *_out_of_sync(resource, own))
    return [hazard.about(resource.name) for hazard in found]


def may_part(resource: Resource, own: str, primaries: set[str], pair: tuple[str, str]) -> bool:
    """Whether two nodes may disconnect, if all are connected and in sync, and these are Primary."""
    if not (affected := primaries & {*pair}):
        return True
    fenced = any(peer.net.get("fencing", "dont-care") != "dont-care" for peer in resource.peers)
    if fenced or len(primaries) > 1:
        return False
    [primary], [lost] = affected, {*pair} - affected
    for volume in resource.disks:
        disks = {n: d.get(volume, UNKNOWN) for n, d in resource.disks_by_node(own).items()}
        disks = {n: d if d.client else replace(d, state=CURRENT) for n, d in disks.items()}
        kept = [disk for name, disk in disks.items() if name != lost]
        if disks[primary].client:
            # LINSTOR does not connect diskless nodes to each other.
            kept = [disks[primary], *(disk for disk in kept if not disk.client)]
        # While a diskless peer is added again, it counts for a moment as a missing vote.
        rejoining = disks | {lost: replace(disks[lost], client=False)}
        if all(disk.client for disk in kept) or not all(
            _has_quorum(resource, [*each.values()], kept) for each in (disks, rejoining)
        ):
            return False
    return True
