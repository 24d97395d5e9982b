# SPDX-License-Identifier: GPL-2.0-only
"""The manual's commands that are not drbd-rdma's, run as they are written."""

import pytest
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


def loses_a_state_packet(cluster):
    """Reconnects, while the thread that commits the connect loses the CPU as soon as it sends."""
    a, b = cluster.nodes
    cluster.disconnect(b)
    a.wait_for("a new sender thread", lambda: cluster.states(a) == ["Connecting"])
    a.run("echo full >/sys/kernel/debug/sched/preempt; chrt --idle -p 0 $(pgrep drbd_s_r0)")
    busy = [a.start("until [ -e $STOP ]; do :; done") for _ in range(3)]
    cluster.connect(b)
    cluster.wait_connected()
    a.run("chrt --other -p 0 $(pgrep drbd_s_r0)")
    for job in busy:
        job.stop()
    return "peer-disk:Outdated" in a.run("sleep 2; drbdadm status")


def test_a_connected_peer_that_stays_outdated_is_found_and_mended(lab):
    cluster = installed(lab)
    a, b = cluster.nodes
    # This is what move and switch call. They meet the race only by chance.
    mend = "from admin import lost_state; lost_state.mend(['r0'])"
    for remedy in (
        manual("troubleshooting", "A connected peer that stays Outdated")[0],
        f'cd /usr/local/share/drbd-transport-rdma; python3 -c "{mend}"',
    ):
        # The race hits in about a third of these connects.
        if not any(loses_a_state_packet(cluster) for _ in range(30)):
            lab.finish()
            pytest.skip("DRBD's race could not be provoked")
        a.run("dd if=/dev/urandom of=/dev/drbd0 bs=4k count=3 oflag=direct")
        assert cluster.digests(a) != cluster.digests(b)
        assert "takes it for Outdated, and sends it no writes" in failure(a, "drbd-rdma doctor")
        assert 'peer_name="alfa"} 12288' in b.run("drbd-rdma status --prometheus | grep unsynced")
        a.run(remedy, timeout=60)
        cluster.settle()
        assert cluster.digests(a) == cluster.digests(b)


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
