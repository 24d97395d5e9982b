# SPDX-License-Identifier: GPL-2.0-only
"""What the loaded DRBD says about its resources."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from . import AdminError, modules, run


@dataclass(frozen=True)
class Disk:
    state: str
    # Whether the node is meant to have none.
    client: bool = False
    # Whether DRBD counts the node towards quorum.
    counts: bool = True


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
        disks[volume] = Disk(device["peer-disk-state"], client, counts)
    role, state = status["peer-role"], status["connection-state"]
    return Peer(status["name"], status["peer-node-id"], role, state, disks, net)


def _resource(status: dict[str, Any], settings: dict[str, Any]) -> Resource:
    by_id = {peer["_peer_node_id"]: peer for peer in settings.get("connections", [])}
    peers = [_peer(peer, by_id.get(peer["peer-node-id"], {})) for peer in status["connections"]]
    disks = {d["volume"]: Disk(d["disk-state"], d["client"]) for d in status["devices"]}
    return Resource(status["name"], status["role"], disks, peers, settings.get("options", {}))


def parse(status: str, show: str) -> list[Resource]:
    """Takes the JSON of drbdsetup's two commands."""
    # drbdsetup does not escape what is in a secret.
    show = re.sub(r'(?m)("shared-secret": ").*(",?)$', r"\1\2", show)
    try:
        settings = {each["resource"]: each for each in json.loads(show)}
        return [_resource(each, settings.get(each["name"], {})) for each in json.loads(status)]
    except (ValueError, KeyError) as error:
        raise AdminError(f"what drbdsetup prints is not understood: {error!r}") from None


def using_rdma() -> list[Resource]:
    """The resources that are up, and have a peer over RDMA."""
    # drbdsetup would load DRBD.
    if not modules.loaded_version():
        return []
    everything = parse(run("drbdsetup", "status", "--json"), run("drbdsetup", "show", "--json"))
    return [resource for resource in everything if resource.rdma_peers]
