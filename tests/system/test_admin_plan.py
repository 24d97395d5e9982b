# SPDX-License-Identifier: GPL-2.0-only
"""From TCP to RDMA and back, by the steps that drbd-rdma prints."""

import re

import pytest
from administering import ON_INSTALLED_NODES, failure, installed
from moving import Linstor, OwnFiles

pytestmark = ON_INSTALLED_NODES


def follow(site, plan):
    nodes = {node.name: node for node in site.nodes} | {"controller": site.cluster.a}
    for line in plan.splitlines():
        if "make 'transport rdma;' the only transport of r0" in line:
            edit = "sed -i '$i net { transport rdma; }' /etc/drbd.d/r0.res"
        elif "remove each 'transport rdma;' of r0" in line:
            edit = "sed -i '/transport rdma;/d' /etc/drbd.d/r0.res"
        else:
            edit = None
        for node in site.nodes if edit else []:
            node.run(edit)
        if command := re.fullmatch(r" +(\w+)# (.*)", line):
            nodes[command[1]].run(command[2], timeout=90)


@pytest.mark.parametrize(("kind", "resources"), [(Linstor, 2), (OwnFiles, 1)])
def test_three_nodes_with_quorum_go_from_tcp_to_rdma_and_back_under_a_file_system(
    lab, kind, resources
):
    site = kind(lab, resources)
    site.start()
    settings = site.settings()
    # Only the first node has LINSTOR's client.
    advisers = site.nodes[0], site.nodes[0 if kind is Linstor else 2]
    for adviser, transport in zip(advisers, ("rdma", "tcp"), strict=True):
        follow(site, adviser.run(f"drbd-rdma plan {transport}", timeout=60))
        site.check_on(transport, paths=1)
    assert site.settings() == settings
    if kind is Linstor:
        site.check_left_nothing()
    site.finish()


def test_a_probe_and_the_plan_find_what_would_keep_a_tcp_resource_from_moving(lab):
    cluster = installed(lab, links=1, net={"transport": "tcp"})
    a, b = cluster.nodes
    assert "no RDMA exchange; run 'drbd-rdma probe --listen'" in failure(a, "drbd-rdma probe")
    listener = b.start("drbd-rdma probe --listen --seconds 60")
    b.wait_for("rping", lambda: "LISTEN" in b.run("rdma resource show cm_id"))
    assert "RDMA reads and writes of 32768 bytes arrive intact" in a.run("drbd-rdma probe")

    cluster.links[0].largest_frame = 1514
    assert "small RDMA packets get through, but no full ones" in failure(a, "drbd-rdma probe")
    assert re.search(r"r0: cannot move to RDMA\n.*none of 4192", failure(a, "drbd-rdma plan"))
    assert "Listening on 192.0.2.2" in listener.wait(90)
