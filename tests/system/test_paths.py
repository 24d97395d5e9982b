# SPDX-License-Identifier: GPL-2.0-only
"""Links and devices that fail, and paths that come and go."""

import pytest


@pytest.mark.stock
def test_two_paths_ride_out_alternating_cuts(lab):
    cluster = lab.cluster()
    cluster.up(links=2)
    stop = cluster.start_writing()
    for cut in range(lab.scale(2, 20)):
        link = cluster.links[cut % 2]
        link.cut = True
        cluster.wait_paths(1)
        cluster.wait_progress()
        link.mend()
        cluster.wait_paths(2)
    stop()
    cluster.settle()
    assert [cluster.connects(node) for node in cluster.nodes] == [1, 1]


@pytest.mark.stock
def test_a_stall_within_drbds_timeouts_is_ridden_out(lab):
    cluster = lab.cluster()
    cluster.up()
    stop = cluster.start_writing()
    for seconds in (0.3, 3):
        cluster.wait_progress()
        cluster.rack.stall(seconds)
    cluster.wait_progress()
    stop()
    cluster.settle()
    assert cluster.connects(cluster.a) == 1


@pytest.mark.stock
def test_the_only_path_is_cut_and_comes_back(lab):
    cluster = lab.cluster()
    cluster.up()
    stop = cluster.start_writing()
    cluster.wait_progress()
    cluster.links[0].cut = True
    cluster.wait_state(cluster.a, connected=False, timeout=15)
    cluster.links[0].mend()
    cluster.wait_connected()
    cluster.wait_progress()
    stop()
    cluster.settle()
    assert cluster.connects(cluster.a) == 2


def test_streams_stay_in_order_over_a_slow_path_and_across_the_wrap(lab):
    cluster = lab.cluster(testing=True)
    for node in cluster.nodes:
        node.inject("sequence", 2**30 - 20)
    cluster.links[1].delay = 0.05
    cluster.up(links=2)
    cluster.write()
    cluster.write()
    assert cluster.connects(cluster.a) == 1


def test_paths_are_added_and_removed_under_writes(lab):
    cluster = lab.cluster()
    cluster.up()
    stop = cluster.start_writing()
    for node in cluster.nodes:
        cluster.change_path(node, "add", 1)
    cluster.wait_paths(2)
    for node in cluster.nodes:
        cluster.change_path(node, "del", 0)
    cluster.wait_paths(1)
    cluster.wait_progress()
    stop()
    cluster.settle()
    assert cluster.connects(cluster.a) == 1


@pytest.mark.reboot
def test_the_device_is_removed_under_writes_and_comes_back(lab):
    cluster = lab.cluster()
    cluster.up()
    stop = cluster.start_writing()
    cluster.wait_progress()
    cluster.a.delete_device()
    cluster.wait_state(cluster.a, connected=False, timeout=5)
    assert cluster.a.wait_for_message("no RDMA device has the local address")
    cluster.a.add_device()
    cluster.wait_connected(timeout=60)
    stop()
    cluster.settle()
