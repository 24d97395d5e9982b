# SPDX-License-Identifier: GPL-2.0-only
"""From TCP to RDMA and back, by the steps that drbd-rdma prints."""

import itertools
import re

import pytest
from administering import ON_INSTALLED_NODES, failure, install, installed, keep_busy

from lab.node import each

pytestmark = ON_INSTALLED_NODES


class Site:
    """A resource with two volumes, in the form in which LINSTOR writes it."""

    def __init__(self, cluster, folder):
        self.cluster, self.folder = cluster, folder
        # By a pair of nodes, or by None for the whole resource.
        self.transports = {}

    def option(self, level):
        return f"transport {self.transports[level]};" if level in self.transports else ""

    def write(self, viewer):
        text = f"""resource "r0" {{
            options {{ quorum majority; on-no-quorum io-error; }}
            disk {{ c-plan-ahead 0; resync-rate 1G; }}
            net {{ cram-hmac-alg sha256; shared-secret "Qm9v+a2s/x"; ping-timeout 30; connect-int 2;
                {self.option(None)} }}
        """
        volumes = " ".join(
            f"volume {n} {{ disk /dev/ram{2 * n}; meta-disk /dev/ram{2 * n + 1};"
            f" device minor {n}; }}"
            for n in (0, 1)
        )
        for node in self.cluster.nodes:
            text += f'on "{node.name}" {{ {volumes} node-id {node.index}; }}\n'
        for peer in (node for node in self.cluster.nodes if node is not viewer):
            hosts = (f'host "{n.name}" address ipv4 {n.ip()}:7000;' for n in (viewer, peer))
            net = self.option(frozenset([viewer.name, peer.name]))
            text += f"connection {{ net {{ {net} }} {' '.join(hosts)} }}\n"
        viewer.run(
            f"""echo 'global {{ usage-count no; }} include "{self.folder}/r0.res";' >/etc/drbd.conf
            mkdir -p {self.folder}; echo '{text} }}' >{self.folder}/r0.res"""
        )

    def mock_linstor(self, command):
        """Does what LINSTOR's satellites do when a property changes: they rewrite, and adjust."""
        match command.split():
            case [_, "resource-connection", "set-property", a, b, "r0", key, *value]:
                level = frozenset([a, b])
            case [_, "resource-definition", "set-property", "r0", key, *value]:
                level = None
        assert key == "DrbdOptions/Net/transport"
        self.transports.pop(level, None)
        if value:
            [self.transports[level]] = value
        each(self.cluster.nodes, lambda node: (self.write(node), node.run("drbdadm adjust r0")))

    def follow(self, plan):
        nodes = {node.name: node for node in self.cluster.nodes}
        if edit := re.search(r"1\. On every node, make 'transport (\w+);'", plan):
            self.transports[None] = edit[1]
            each(self.cluster.nodes, self.write)
        for where, command in re.findall(r"(?m)^ +(\w+)# (.*)", plan):
            if where == "controller":
                self.mock_linstor(command)
            else:
                nodes[where].run(command, timeout=90)


@pytest.mark.parametrize("folder", ["/var/lib/linstor.d", "/etc/drbd.d"], ids=["linstor", "own"])
def test_three_nodes_with_quorum_go_from_tcp_to_rdma_and_back_under_a_file_system(lab, folder):
    cluster = lab.drbd("rust", "rust", "rust")
    a, b, c = cluster.nodes
    site = Site(cluster, folder)
    cluster.write_config = site.write
    install(cluster)
    # The harness takes the two volumes for two resources.
    cluster.configure(resources=2, megabytes=32)
    each(cluster.nodes, cluster.connect)
    cluster.wait_connected()
    cluster.promote()
    writers = [keep_busy(a, f"/dev/drbd{minor}") for minor in (0, 1)]

    for adviser, transport in ((a, "rdma"), (c, "tcp")):
        cluster.wait_progress()
        plan = adviser.run(f"drbd-rdma plan {transport}", timeout=60)
        assert ("linstor" in plan) == ("linstor" in folder)
        site.follow(plan)
        for node in cluster.nodes:
            assert cluster.is_connected(node)
            assert not node.run("drbdadm --dry-run adjust r0")
            shown = node.run("cat /sys/kernel/debug/drbd/resources/r0/connections/*/transport")
            assert re.findall(r"transport_type: (\w+)", shown) == [transport] * 2
    cluster.wait_progress()

    for writer in writers:
        assert not writer.done()
        assert "err= 0" in writer.stop()
    cluster.settle()
    assert not re.search(r"I/O error|quorum\( yes -> no \)", a.log())
    assert cluster.digests(a) == cluster.digests(b) == cluster.digests(c)
    for node, disk in itertools.product((b, c), (0, 2)):
        node.run(f"e2fsck -fn /dev/ram{disk}")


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
