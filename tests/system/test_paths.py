# SPDX-License-Identifier: GPL-2.0-only
"""Links that fail, and paths that come and go."""

import time

import pytest


@pytest.mark.quick
@pytest.mark.stock
def test_two_paths_ride_out_alternating_cuts(lab):
    cluster = lab.cluster()
    cluster.up(links=2)
    stop = cluster.start_writing()
    for cut in range(lab.scale(2, 20)):
        link = cluster.links[cut % 2]
        link.cut = True
        cluster.wait_paths(1)
        # What had arrived before the cut does not count as progress.
        time.sleep(0.5)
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


@pytest.mark.stock
@pytest.mark.reboot
def test_a_ninth_path_waits_for_a_free_place(lab):
    cluster = lab.drbd()
    a, b = cluster.nodes

    def address(node, path):
        return f"{node.ip()}{path}"

    def attempts():
        return [path["attempts"] for n in (a, b) for path in cluster.transport(n)[1]]

    for node in (a, b):
        node.run("\n".join(f"ip address add {address(node, n)}/24 dev eth0" for n in range(9)))
    cluster.up(links=8, address=address)
    cluster.path_links.append(8)
    for node in (a, b):
        cluster.adjust(node)
        node.wait_for_message(f"{address(node, 8)}:7789 - .*: 8 other paths are up")
    before = attempts()
    # That is three of the longest pauses.
    time.sleep(3)
    assert attempts() == before

    cluster.path_links.remove(0)
    for node in (a, b):
        cluster.adjust(node)
    a.wait_for_message(f"{address(a, 8)}:7789 - .*: up on {a.device()}")
    cluster.wait_paths(8)
    cluster.write()
    assert cluster.connects(a) == 1


def test_a_path_that_shares_its_addresses_and_one_port_leaves_the_other_alone(lab):
    cluster = lab.drbd()
    a, b = cluster.nodes
    cluster.up()
    a.run(f"drbdsetup new-path r0 1 {a.ip()}:7789 {b.ip()}:7790")
    b.run(f"drbdsetup new-path r0 0 {b.ip()}:7790 {a.ip()}:7789")
    for node in (a, b):
        assert ":7790" in node.wait_for_message("another path has the same two addresses")
    cluster.write()
    for node in (a, b):
        first, second = cluster.transport(node)[1]
        assert (first["state"], first["reconnects"], second["attempts"]) == ("up", "0", "0")


def write_over_a_fast_and_a_slow_path(cluster):
    cluster.links[1].delay = 0.05
    cluster.up(links=2)
    cluster.write()
    cluster.write()
    assert cluster.connects(cluster.a) == 1


def test_streams_stay_in_order_over_a_slow_path(lab):
    write_over_a_fast_and_a_slow_path(lab.cluster())


def test_plain_streams_stay_in_order_while_their_sequence_numbers_wrap(lab):
    cluster, before_the_wrap = lab.drbd(protocol="plain"), 20
    for node in cluster.nodes:
        node.inject("sequence", 2**30 - before_the_wrap)
    write_over_a_fast_and_a_slow_path(cluster)
    sent = sum(int(path["sent_bytes"]) for path in cluster.transport(cluster.a)[1])
    # A plain message holds at most a page, and grants and control add little.
    assert sent > 2 * before_the_wrap * int(cluster.a.run("getconf PAGESIZE"))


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


@pytest.mark.stock
def test_both_paths_are_cut_under_writes_and_one_comes_back(lab):
    cluster = lab.cluster()
    cluster.up(links=2)
    stop = cluster.start_writing()
    cluster.wait_progress()
    for link in cluster.links:
        link.cut = True
    for node in cluster.nodes:
        cluster.wait_state(node, connected=False, timeout=15)
    time.sleep(lab.scale(0, 20))
    cluster.links[1].mend()
    cluster.wait_connected()
    cluster.wait_progress()
    stop()
    cluster.settle()
    assert len(cluster.a.messages()) <= 10
    # Soft-iWARP holds on to a dial until TCP's next try, which can be a minute away.
    cluster.links[0].mend()
    cluster.wait_paths(2, timeout=90 if lab.driver == "siw" else 30)
    assert cluster.connects(cluster.a) == 2


@pytest.mark.full
@pytest.mark.stock
@pytest.mark.parametrize("ours", [0, 1])
def test_a_cut_path_to_a_c_peer_ends_the_connection_if_writes_are_in_doubt(lab, ours):
    cluster = lab.drbd(*["c", "rust", "c"][1 - ours : 3 - ours])
    # Pings may pass on the other path, and with this DRBD would wait for a write for ever.
    cluster.up(links=2, net={"ko-count": 0})
    stop = cluster.start_writing()
    cluster.wait_progress()
    cluster.links[0].cut = True
    cluster.wait_state(cluster.nodes[ours], connected=False)
    # As the secondary, ours may have had nothing under way.
    if cluster.nodes[ours] is cluster.a:
        assert cluster.a.wait_for_message("C transport does not detect duplicates")
    cluster.wait_connected(timeout=90)
    cluster.wait_progress()
    stop()
    cluster.settle()


@pytest.mark.parametrize(
    ("peer", "links", "connects"),
    [
        ("rust", 2, 1),
        pytest.param("rust", 1, 1, marks=pytest.mark.full),
        pytest.param("c", 1, 2, marks=pytest.mark.full),
    ],
)
def test_an_injected_failure_of_a_post_in_a_resync_leaves_no_gap(lab, peer, links, connects):
    cluster = lab.drbd(lab.options.transport, peer, testing=True)
    cluster.up_to_resync(links=links)
    cluster.wait_resync()
    cluster.a.inject("post", 3)
    cluster.a.wait_for_message("an RDMA call or an allocation failed")
    cluster.a.wait_for("a reconnect", lambda: cluster.connects(cluster.a) >= connects)
    cluster.settle()
    assert cluster.connects(cluster.a) == connects


@pytest.mark.parametrize("protocol", ["native", pytest.param("plain", marks=pytest.mark.full)])
def test_injected_mapping_failures_only_delay_writes(lab, protocol):
    cluster = lab.drbd(testing=True, protocol=protocol)
    cluster.up()
    stop = cluster.start_writing("--rw=write --bs=256k --iodepth=4")
    for nth in range(1, lab.scale(4, 40)):
        for node in cluster.nodes:
            node.inject("mapping", nth)
            node.wait_for("the failure", node.has_injected)
    stop()
    cluster.settle()
    assert not cluster.complaints()
    assert cluster.transport(cluster.a)[1][0]["reconnects"] == "0"
