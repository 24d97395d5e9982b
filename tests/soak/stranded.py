# SPDX-License-Identifier: GPL-2.0-only
"""DRBD 9.3.3 can leave a node waiting for a resync that its peer has not agreed to."""

import re

from lab.drbd import Drbd
from lab.node import Node


def is_stranded(drbd: Drbd, node: Node) -> bool:
    """Whether a handshake since the last check chose to reconcile, and no resync followed."""
    log = node.log()
    for peer in drbd.nodes:
        about_peer = "\n".join(re.findall(rf"drbd0 {peer.name}: (.*)", log))
        for connection in about_peer.split("drbd_sync_handshake:"):
            if "to reconcile equal-UUID peers" in connection and "Began resync" not in connection:
                return True
    return False


def rescue(drbd: Drbd, node: Node) -> None:
    """Reconnects to one peer at a time: with another one away, the fault could recur."""
    for peer in drbd.nodes:
        if peer is not node:
            node.run(f"drbdadm disconnect --force r0:{peer.name}; drbdadm connect r0:{peer.name}")
            drbd.wait_connected(60)
