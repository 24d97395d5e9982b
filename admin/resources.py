# SPDX-License-Identifier: GPL-2.0-only
"""What the loaded DRBD says about its resources."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from . import AdminError, modules, run
from .definitions import Definition

# DRBD's word for a connection that is in drbd.conf, but not in the kernel.
UNCONFIGURED = "Unconfigured"


@dataclass(frozen=True)
class Disk:
    state: str
    # Whether the node is meant to have none.
    client: bool = False
    # Whether DRBD counts the node towards quorum.
    counts: bool = True
    # For a peer's disk, DRBD's replication state towards it.
    replication: str = "Established"
    # For a peer's disk, how much this node has marked as out of sync with it.
    out_of_sync_kib: int = 0


@dataclass(frozen=True)
class Peer:
    name: str
    node_id: int
    role: str
    state: str
    disks: Mapping[int, Disk]
    net: Mapping[str, Any]

    @property
    def connected(self) -> bool:
        return self.state == "Connected"

    @property
    def over_rdma(self) -> bool:
        return self.net.get("transport") == "rdma"

    def is_on(self, transport: str) -> bool:
        """Takes "rdma" or "tcp"."""
        return self.state != UNCONFIGURED and self.over_rdma == (transport == "rdma")


@dataclass(frozen=True)
class Resource:
    name: str
    role: str
    disks: Mapping[int, Disk]
    peers: list[Peer]
    options: Mapping[str, Any] = field(default_factory=dict)
    node_id: int = 0

    def peer(self, node_id: int) -> Peer | None:
        return next((peer for peer in self.peers if peer.node_id == node_id), None)

    def as_defined(self, definition: Definition) -> "Resource":
        """Names each peer after its host, and adds those that only drbd.conf has."""
        absent = [
            Peer(each.peer, each.peer_id, "Unknown", UNCONFIGURED, {}, {})
            for each in definition.connections
            if not self.peer(each.peer_id)
        ]
        peers = (
            replace(p, name=definition.hosts.get(p.node_id, p.name)) for p in self.peers + absent
        )
        return replace(self, peers=list(peers))

    @property
    def rdma_peers(self) -> list[Peer]:
        return [peer for peer in self.peers if peer.over_rdma]

    def is_on(self, transport: str) -> bool:
        return all(peer.is_on(transport) for peer in self.peers)

    def primaries(self, own: str) -> set[str]:
        """Their names, if this node's is `own`."""
        roles = {own: self.role} | {peer.name: peer.role for peer in self.peers}
        return {name for name, role in roles.items() if role == "Primary"}

    def disks_by_node(self, own: str) -> dict[str, Mapping[int, Disk]]:
        return {own: self.disks} | {peer.name: peer.disks for peer in self.peers}

    def with_disks(self, own: str) -> list[str]:
        nodes = self.disks_by_node(own).items()
        return [name for name, disks in nodes if not any(disk.client for disk in disks.values())]


def _peer(status: dict[str, Any], settings: dict[str, Any]) -> Peer:
    net = settings.get("net", {})
    options = {
        volume["volume_nr"]: volume.get("disk", {}) for volume in settings.get("volumes", [])
    }
    disks = {}
    for device in status["peer_devices"]:
        volume, client = device["volume"], device["peer-client"]
        breaks_ties = options.get(volume, {}).get("peer-tiebreaker", True)
        counts = net.get("allow-remote-read", True) and (breaks_ties or not client)
        sync = device["replication-state"], device.get("out-of-sync", 0)
        disks[volume] = Disk(device["peer-disk-state"], client, counts, *sync)
    role, state = status["peer-role"], status["connection-state"]
    return Peer(status["name"], status["peer-node-id"], role, state, disks, net)


def _resource(status: dict[str, Any], settings: dict[str, Any]) -> Resource:
    by_id = {peer["_peer_node_id"]: peer for peer in settings.get("connections", [])}
    peers = [_peer(peer, by_id.get(peer["peer-node-id"], {})) for peer in status["connections"]]
    disks = {d["volume"]: Disk(d["disk-state"], d["client"]) for d in status["devices"]}
    options = settings.get("options", {})
    return Resource(status["name"], status["role"], disks, peers, options, status["node-id"])


def parse(status: str, show: str) -> list[Resource]:
    """Takes the JSON of drbdsetup's two commands."""
    # drbdsetup does not escape what is in a secret.
    show = re.sub(r'(?m)("shared-secret": ").*(",?)$', r"\1\2", show)
    try:
        settings = {each["resource"]: each for each in json.loads(show)}
        return [_resource(each, settings.get(each["name"], {})) for each in json.loads(status)]
    except (ValueError, KeyError) as error:
        raise AdminError(f"what drbdsetup prints is not understood: {error!r}") from None


def _ask(name: str) -> list[Resource]:
    status = run("drbdsetup", "status", "--json", "--statistics", name)
    return parse(status, run("drbdsetup", "show", "--json", name))


def everything() -> list[Resource]:
    """The resources that are up."""
    # drbdsetup would load DRBD.
    return _ask("all") if modules.loaded_version("drbd") else []


def named(names: list[str]) -> dict[str, Resource]:
    """Those of these resources that are up."""
    if len(names) == 1 and modules.loaded_version("drbd"):
        # Asking for all would take long on a node with many resources. One that is down fails.
        with suppress(AdminError):
            return {each.name: each for each in _ask(*names)}
    return {each.name: each for each in everything() if each.name in names}


def using_rdma() -> list[Resource]:
    """Those that have a peer over RDMA."""
    return [each for each in everything() if each.rdma_peers] if modules.loaded_version() else []
