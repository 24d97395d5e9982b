# SPDX-License-Identifier: GPL-2.0-only
"""Three nodes go down at once, so a `down` can come just as a connection restarts."""

import pytest

from lab.node import each


def go_down_at_once(cluster, rounds):
    """Stops early if a C node has been excused, because that ends the node."""
    cluster.up(links=2, megabytes=4)
    cluster.write()
    for _ in range(rounds):
        each(cluster.nodes, lambda node: cluster.judge(node, cluster.down))
        if not all(node.alive for node in cluster.nodes):
            return
        each(cluster.nodes, lambda node: node.run("drbdadm up r0"))
        cluster.wait_connected()
    cluster.settle()


def test_three_of_our_nodes_go_down_at_once(lab):
    cluster = lab.drbd(*[lab.options.transport] * 3)
    go_down_at_once(cluster, lab.scale(2, 60))


@pytest.mark.full
def test_two_of_our_nodes_and_a_c_node_go_down_at_once(lab):
    go_down_at_once(lab.drbd("rust", "rust", "c"), lab.scale(2, 30))
