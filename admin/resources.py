# SPDX-License-Identifier: GPL-2.0-only
"""What the loaded DRBD says about its resources."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from . import modules, run


@dataclass(frozen=True)
class Disk:
    state: str
    # Whether the node is meant to have none.
    client: bool = False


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


@dataclass(frozen=True)
class Resource:
    name: str
    role: str
    disks: Mapping[int, Disk]
    peers: list[Peer]
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def rdma_peers(self) -> list[Peer]:
        return [peer for peer in self.peers if peer.over_rdma]


def _parse(status: dict[str, Any], settings: dict[str, Any]) -> Resource:
    nets = {peer["_peer_node_id"]: peer.get("net", {}) for peer in settings.get("connections", [])}
    peers = [
        Peer(
            peer["name"],
            peer["peer-node-id"],
            peer["peer-role"],
            peer["connection-state"],
            {
                d["volume"]: Disk(d["peer-disk-state"], d["peer-client"])
                for d in peer["peer_devices"]
            },
            nets.get(peer["peer-node-id"], {}),
        )
        for peer in status["connections"]
    ]
    disks = {d["volume"]: Disk(d["disk-state"], d["client"]) for d in status["devices"]}
    return Resource(status["name"], status["role"], disks, peers, settings.get("options", {}))


def using_rdma() -> list[Resource]:
    """The resources that are up, and have a peer over RDMA."""
    # drbdsetup would load DRBD.
    if not modules.loaded_version():
        return []
    settings = {each["resource"]: each for each in json.loads(run("drbdsetup", "show", "--json"))}
    statuses = json.loads(run("drbdsetup", "status", "--json"))
    resources = [_parse(status, settings.get(status["name"], {})) for status in statuses]
    return [resource for resource in resources if resource.rdma_peers]
