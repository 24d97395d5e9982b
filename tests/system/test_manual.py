# SPDX-License-Identifier: GPL-2.0-only
"""The manual's commands that are not drbd-rdma's, run as they are written."""

from administering import ON_INSTALLED_NODES, failure, installed, manual

from lab.modules import NAME

pytestmark = ON_INSTALLED_NODES


def test_a_replica_that_differs_unnoticed_is_found_and_mended(lab):
    cluster = installed(lab)
    a, b = cluster.nodes
    cluster.write()
    written = cluster.digests(a)
    b.run("dd if=/dev/urandom of=/dev/ram0 bs=4k seek=9 count=3 oflag=direct")
    verify, copy = manual("troubleshooting", "Writes that are never resynced")[0].splitlines()

    a.run(verify)
    a.wait_for("the verify", lambda: "Online verify found 3 " in a.log(), 60)
    assert "12 KiB differ, and DRBD does not resync" in failure(a, "drbd-rdma doctor")
    assert 'peer_name="bravo"} 12288' in a.run("drbd-rdma status --prometheus | grep unsynced")
    a.run(copy)
    a.wait_for("the resync", lambda: "Resync done" in a.log())
    assert cluster.digests(a) == cluster.digests(b) == written


def test_a_reconnect_to_one_peer_shows_in_the_trace(lab):
    cluster = installed(lab)
    b = cluster.b
    enable, show = manual("monitoring", "Tracepoints")[0].splitlines()
    b.run(enable)
    b.run(manual("troubleshooting", "A resync that never starts")[0])
    cluster.wait_connected()
    assert "drbd_rdma_up: r0 alfa: " in b.run(show)


def test_the_recipe_for_lossless_roce_marks_the_packets(lab):
    cluster = lab.drbd()
    for node in cluster.nodes:
        node.install(cluster.build)
        node.run(manual("hardware", "Lossless RoCE")[0])
        node.run(f"rmmod {NAME}; modprobe {NAME}")
    cluster.up()
    assert [cluster.transport(node)[1][0]["tos"] for node in cluster.nodes] == ["106", "106"]
