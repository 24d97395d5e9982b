# SPDX-License-Identifier: GPL-2.0-only
"""Removes a peer from the running DRBD, and adds it again as drbd.conf says."""

import shlex
from dataclasses import replace

from . import AdminError, attempt, modules, parting, resources, run, wait_until
from .config import DRY_RUN
from .resources import Peer

# The commands of drbdsetup whose arguments start with a resource and a peer's node id.
OF_A_PEER = (
    *("new-peer", "del-peer", "new-path", "del-path", "connect", "disconnect"),
    *("net-options", "peer-device-options"),
)


def adjustments(name: str) -> list[list[str]]:
    """The commands that `drbdadm adjust` would run, without those that only wait."""
    commands = map(shlex.split, run(*DRY_RUN, "adjust", name).splitlines())
    return [command for command in commands if not command[1].startswith("wait-")]


def _peer_of(command: list[str]) -> int | None:
    return int(command[3]) if command[1] in OF_A_PEER else None


def out_of_line(name: str) -> list[int | None]:
    """The node ids of the peers that differ from drbd.conf. None stands for anything else."""
    return list(dict.fromkeys(map(_peer_of, adjustments(name))))


def remove(name: str, peer: Peer, seconds: int) -> None:
    target = name, str(peer.node_id)
    # Without force, DRBD asks the peers, and refuses if one would be left without data.
    force = ["--force"] * (not peer.connected)
    run("drbdsetup", "disconnect", *force, *target)
    title = f"{name}:{peer.name}"
    parting.wait_until_alone(title, lambda: run("drbdsetup", "cstate", *target), seconds)
    run("drbdsetup", "del-peer", *force, *target)


def remove_if_replaced(name: str, node_id: int, is_left: bool, seconds: int) -> bool:
    """Removes a peer if drbd.conf has another transport for it, and tells whether it has.

    With `is_left`, the peer has already removed this node.
    """
    if not any(each[1] == "del-peer" and _peer_of(each) == node_id for each in adjustments(name)):
        return False
    resource = resources.named([name]).get(name)
    if not (peer := resource and resource.peer(node_id)):
        return False

    def states() -> dict[str, str]:
        return {name: run("drbdsetup", "cstate", name, str(node_id))}

    if peer.over_rdma and modules.loaded_kind() == "c":
        wait_until(lambda: not parting.restarting(states), seconds)
    remove(name, replace(peer, state="Connecting") if is_left else peer, seconds)
    return True


def bring_in_line(name: str, node_id: int) -> None:
    """Does the part of `drbdadm adjust` that is about this peer."""
    commands = [each for each in adjustments(name) if _peer_of(each) == node_id]
    if any(command[1] in ("disconnect", "del-peer") for command in commands):
        raise AdminError(f"'drbdadm adjust {name}' would drop a connection that should stay")
    for command in commands:
        succeeded, complaint = attempt(*command)
        # The whole command could hold a secret.
        if not succeeded:
            raise AdminError(f"'drbdsetup {' '.join(command[1:4])}' has failed: {complaint}")
