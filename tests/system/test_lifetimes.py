# SPDX-License-Identifier: GPL-2.0-only
"""Teardown at the worst moment. What these look for shows as an unclean end."""

import math
import re
import time

import pytest

from lab.drbd import CHECKED
from lab.modules import NAME
from lab.node import each

HEAVY = "--rw=write --bs=256k --iodepth=16"

# What the rest of a guest's kernel may come to hold during a test.
NOISE_PAGES = 512


def page_counter(cluster, node):
    """Counts an idle node's pages, once the buffers that a load has added are gone again."""

    def buffers():
        return int(cluster.transport(node)[1][0]["buffer_bytes"]) if node.runs == "rust" else 0

    def count():
        node.wait_for("the buffers to shrink", lambda: buffers() <= idle, pause=0.2)
        return node.pages_in_use()

    idle = buffers()
    return count


def test_up_and_down_with_the_peer_away_leaves_no_attempt_behind(lab):
    cluster = lab.drbd()
    cluster.configure()
    cluster.down(cluster.b)
    cluster.down(cluster.a)
    for _ in range(lab.scale(4, 150)):
        cluster.a.run("drbdadm up r0")
        lab.pause(0.2)
        cluster.a.run("drbdadm down r0", timeout=10)
    for node in cluster.nodes:
        node.run("drbdadm up r0")
    cluster.wait_connected()


@pytest.mark.full
def test_the_peer_is_deleted_and_added_while_it_keeps_dialling(lab):
    cluster = lab.drbd()
    cluster.up(net={"connect-int": 1})
    a = cluster.a
    for _ in range(lab.scale(4, 40)):
        a.run("drbdsetup del-peer --force r0 1", timeout=10)
        if a.runs == "rust":
            a.check_released()
        lab.pause(0.3)
        a.run("drbdadm adjust r0")
        lab.pause(0.5)
    cluster.reconnect()
    cluster.write()


@pytest.mark.parametrize("answer", ["late", pytest.param("never", marks=pytest.mark.full)])
def test_down_cancels_a_request_at_once_whenever_its_answer_comes(lab, answer):
    cluster = lab.drbd()
    cluster.configure(net={"ping-timeout": 300})
    a, link = cluster.a, cluster.links[0]
    a.run(f"ip neighbour replace {cluster.b.ip()} lladdr {a.mac(1, 0)} dev eth0")
    link.cut, link.delay = answer == "never", 1
    cluster.connect(a)
    a.wait_for("a request", lambda: "state CONNECT " in a.run("rdma resource show cm_id"))
    cluster.down(a)
    if a.runs == "rust":
        a.check_released()
    # The connection manager gives up after 16 tries of about 5 s each.
    time.sleep(lab.scale(6, 90) if answer == "never" else 3)
    link.mend()
    a.run(f"ip neighbour delete {cluster.b.ip()} dev eth0; drbdadm up r0")
    cluster.reconnect()


@pytest.mark.full
def test_a_forced_disconnect_races_with_the_send_timeout(lab):
    cluster = lab.drbd()
    timeout = 2 * math.isqrt(cluster.slowness)
    cluster.up(net={"timeout": 10 * timeout, "ko-count": 2, "sndbuf-size": "512k"})
    stop = cluster.start_writing(HEAVY)
    offsets = lab.scale((-0.2, 0, 0.2), (-0.4, -0.2, -0.1, -0.05, 0, 0.05, 0.1, 0.2, 0.4))
    # The first round waits to see the timeout, and so shows that the others have one to race with.
    for offset in (None, *offsets):
        cluster.wait_progress()
        cluster.links[0].cut = True
        if offset is None:
            cluster.a.wait_for("the timeout", lambda: "sending time expired" in cluster.a.log())
        else:
            time.sleep(timeout + offset)
        each(cluster.nodes, lambda node: cluster.disconnect(node, force=True))
        cluster.links[0].mend()
        cluster.reconnect()
    stop()
    cluster.settle()


@pytest.mark.parametrize("command", ["disconnect", pytest.param("down", marks=pytest.mark.full)])
def test_a_resync_is_interrupted_on_either_node_and_resumes(lab, command):
    cluster = lab.drbd()
    cluster.up_to_resync()
    for node in cluster.nodes:
        cluster.wait_resync()
        node.run(f"drbdadm {command} r0", timeout=10)
        node.run("drbdadm adjust r0")
        cluster.reconnect()
    cluster.settle()


def test_a_forced_disconnect_just_after_the_path_is_up(lab):
    cluster = lab.drbd()
    cluster.configure()
    for _ in range(lab.scale(3, 40)):
        for node in cluster.nodes:
            cluster.connect(node)
        first, second = lab.random.sample(cluster.nodes, 2)
        first.wait_for("the path", lambda: cluster.paths_up(first), pause=0)  # noqa: B023
        lab.pause(0.5)
        cluster.disconnect(first, force=True)
        cluster.disconnect(second, force=True)
    cluster.join()


def test_both_nodes_go_down_in_a_resync_and_unload_at_once(lab):
    cluster = lab.drbd()
    for _ in range(lab.scale(1, 5)):
        cluster.up_to_resync()
        cluster.wait_resync()
        # DRBD puts its reference to the module after a grace period.
        script = f"drbdsetup down r0; until rmmod {NAME} 2>/dev/null; do :; done"
        each(cluster.nodes, lambda node: node.run(script, timeout=15))  # noqa: B023
        each(cluster.nodes, lambda node: cluster.load(node, node.runs))


@pytest.mark.full
def test_a_hundred_times_max_buffers_leaks_no_page(lab):
    cluster = lab.drbd()
    cluster.up(megabytes=8, net={"max-buffers": 32})
    counters = [page_counter(cluster, node) for node in cluster.nodes]

    def pages_after_a_round():
        cluster.fio(f"--rw=write --bs=32k --iodepth=2 {CHECKED}")
        cluster.wait_resync()
        cluster.settle()
        return [count() for count in counters]

    before, *_, after = (pages_after_a_round() for _ in range(lab.scale(2, 6)))
    assert max(new - old for old, new in zip(before, after, strict=True)) < NOISE_PAGES
    assert cluster.connects(cluster.a) == 1


@pytest.mark.full
def test_forced_disconnects_with_data_unread_return_every_buffer(lab):
    cluster = lab.drbd()
    # At this limit DRBD's receiver sleeps in the middle of a request, while more of them arrive.
    cluster.up(megabytes=4, net={"max-buffers": 32})
    pages = page_counter(cluster, cluster.b)

    def pages_after(rounds):
        stop = cluster.start_writing(HEAVY)
        for _ in range(rounds):
            cluster.wait_progress()
            cluster.disconnect(cluster.b, force=True)
            cluster.reconnect()
        stop()
        cluster.settle()
        return pages()

    cluster.fio("--rw=write --bs=64k")
    before = pages()
    assert pages_after(lab.scale(4, 200)) - before < NOISE_PAGES


@pytest.mark.full
def test_the_peer_disconnects_and_connects_rapidly_under_heavy_writes(lab):
    cluster = lab.drbd()
    cluster.up(megabytes=4)
    stop = cluster.start_writing(HEAVY)
    cluster.wait_progress()
    for _ in range(lab.scale(4, 60)):
        cluster.disconnect(cluster.b, force=True)
        cluster.connect(cluster.b)
        lab.pause(1.2)
    cluster.reconnect()
    cluster.wait_progress()
    stop()
    cluster.settle()


@pytest.mark.stock
def test_a_connect_can_follow_a_forced_disconnect_at_once_though_the_link_is_silent(lab):
    """DRBD waits for the close for one second, and refuses to connect until it is done."""
    cluster = lab.drbd()
    cluster.up(megabytes=4, net={"ping-timeout": 30})
    stop = cluster.start_writing(HEAVY)
    for _ in range(lab.scale(1, 5)):
        cluster.wait_progress()
        cluster.links[0].cut = True
        cluster.a.run("drbdadm disconnect --force r0 && drbdadm connect r0")
        cluster.links[0].mend()
        cluster.wait_connected()
        cluster.wait_paths(1)
    stop()
    cluster.settle()


def test_a_close_outlasts_a_device_that_is_slow_to_stop(lab):
    """The delay is injected. Until the queue pair has stopped, it could read DRBD's pages."""
    cluster = lab.drbd(testing=True)
    cluster.up(megabytes=4)
    a, delay = cluster.a, f"/sys/module/{NAME}/parameters/slow_stop_ms"
    a.run(f"echo 9000 >{delay}; drbdadm disconnect --force r0")
    a.wait_for("the close", lambda: cluster.states(a) == ["StandAlone"])
    assert a.census()["queue_pairs"] == 0
    assert a.wait_for_message("waiting for an RDMA device to stop its queue pair")
    a.run(f"echo 0 >{delay}")


def transactions(node, message):
    """The numbers of the two-phase commits that DRBD has logged after `message`."""
    return re.findall(rf"{message} (\d+)", node.log())


@pytest.mark.parametrize(
    "load", ["idle", pytest.param("writing", marks=pytest.mark.full), "queued"]
)
def test_a_clean_disconnect_over_a_slow_link_logs_no_error(lab, load):
    """With the peer's small `rcvbuf-size`, the commit is queued behind some of DRBD's pages."""
    cluster = lab.drbd()
    cluster.up(megabytes=4, net={"rcvbuf-size": "512k"} if load == "queued" else {})
    cluster.links[0].delay = 0.03
    job = [HEAVY] if load == "queued" else []
    stop = (lambda: None) if load == "idle" else cluster.start_writing(*job)
    if load != "idle":
        cluster.wait_progress()
    for turn in range(lab.scale(2, 20)):
        leaver, peer = cluster.nodes[turn % 2], cluster.nodes[1 - turn % 2]
        cluster.disconnect(leaver)
        cluster.wait_state(peer, connected=False, timeout=2)
        # The commit is the last thing sent before the close.
        last = transactions(leaver, "Committing cluster-wide state change")[-1]
        assert last in transactions(peer, "Committing remote state change")
        for node in cluster.nodes:
            assert not node.complaints()
            # DRBD expires its timer when the last connection goes, even in the midst of committing.
            timed_out = transactions(node, "Two-phase commit")
            assert set(timed_out) <= set(transactions(node, "Committing remote state change"))
        cluster.reconnect()
    stop()
    cluster.settle()


@pytest.mark.full
@pytest.mark.stock
@pytest.mark.parametrize("state", ["idle", "writing", "resyncing", "dialling"])
def test_down_returns_in_seconds_when_the_link_has_just_been_cut(lab, state):
    cluster = lab.drbd()
    if state == "resyncing":
        cluster.up_to_resync()
        cluster.wait_resync()
    elif state == "dialling":
        cluster.configure()
    else:
        cluster.up()
    stop = cluster.start_writing(HEAVY) if state == "writing" else lambda: None
    if state == "writing":
        cluster.wait_progress()
    cluster.links[0].cut = True
    if state == "dialling":
        cluster.connect(cluster.b)
    # DRBD asks the peer's leave, and waits for ping-int before it finds that there is none.
    cluster.b.run("drbdadm down r0", timeout=15)
    stop()
    cluster.a.run("drbdadm down r0", timeout=15)


@pytest.mark.full
def test_a_renamed_resource_goes_on_and_can_be_taken_down(lab):
    cluster = lab.drbd()
    cluster.up()
    cluster.a.run("drbdsetup rename-resource r0 renamed")
    cluster.disconnect(cluster.b, force=True)
    cluster.a.expect_message("^r0 bravo: .*closed by the peer")
    cluster.reconnect()
    cluster.write()
